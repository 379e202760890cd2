import base64
from contextlib import asynccontextmanager

import mcp_types
import pytest
from mcp.server.mcpserver import Context, MCPServer

from superagent.config.settings import McpServer
from superagent.connectors.mcp import connection, content, schemas
from superagent.server import http_server
from superagent.util.clock import Clock
from superagent.util.concurrency import in_background
from tests.fakes.mcp_http import CLIENT_ID, CLIENT_SECRET, FakeMcp, tool
from tests.support import picture, until

TEXT = {"type": "string"}


def encoded(data):
    return base64.b64encode(data).decode()


@asynccontextmanager
async def connected_to(url, folder, **table):
    link = connection.Connection(McpServer(name="tracker", url=f"{url}/mcp", **table), folder, Clock())
    async with in_background(link.keep()):
        await link.settled.wait()
        yield link


@pytest.mark.parametrize(
    ("parts", "structured", "text"),
    [
        ([{"type": "resource", "resource": {"uri": "repo://a.py", "text": "x = 1"}}], None, "[repo://a.py]\nx = 1"),
        ([{"type": "resource", "resource": {"uri": "a:b", "blob": encoded("é".encode())}}], None, "[a:b]\né"),
        ([{"type": "resource_link", "uri": "a:b", "name": "log"}], None, "[A link to log: a:b]"),
        ([{"type": "audio", "data": encoded(b"\0\1"), "mimeType": "audio/wav"}], None, "[Left out: 2 bytes of audio/"),
        ([{"type": "image", "data": "?a", "mimeType": "image/png"}], None, "[Left out: a file that the server did not"),
        ([], {"open": 3}, '{"open": 3}'),
        ([{"type": "text", "text": "Found."}], {"open": 3}, 'Found.\n{"open": 3}'),
        ([{"type": "text", "text": '{"open":3}'}], {"open": 3}, '{"open":3}'),
        ([], None, "It returned nothing."),
    ],
)
def test_every_kind_of_content_is_shown_once_or_named(parts, structured, text):
    answer = content.read(mcp_types.CallToolResult.model_validate({"content": parts, "structuredContent": structured}))
    assert answer.text.startswith(text) and answer.text.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    ("schema", "portable"),
    [
        ({"$schema": "http://json-schema.org/draft-07/schema#"}, {"properties": {}}),
        (
            {"oneOf": [{"properties": {name: TEXT, "repo": TEXT}, "required": [name, "repo"]} for name in "ab"]},
            {
                "properties": {"a": TEXT, "repo": TEXT, "b": TEXT},
                "required": ["repo"],
                "description": 'Give one of these sets of arguments: ["a", "repo"] or ["b", "repo"].',
            },
        ),
        (
            {"anyOf": [{"properties": {"do": {"const": word}}} for word in ("get", "put")]},
            {"properties": {"do": {"anyOf": [{"const": "get"}, {"const": "put"}]}}},
        ),
        (
            {"allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": {"properties": {"a": TEXT}, "required": ["a"]}}},
            {
                "properties": {"a": TEXT},
                "required": ["a"],
                "$defs": {"A": {"properties": {"a": TEXT}, "required": ["a"]}},
            },
        ),
        (
            {"properties": {"required": {"type": "array", "required": True}}},
            {"properties": {"required": {"type": "array", "items": {}}}},
        ),
    ],
)
def test_a_schema_becomes_one_that_every_provider_takes(schema, portable):
    assert schemas.portable(schema) == {"type": "object", **portable}


def test_no_two_tools_get_one_name():
    names = schemas.names_for("tracker", ["a.b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "plain"])
    assert len(set(names.values())) == 5 and max(map(len, names.values())) == 64 and names["plain"] == "tracker__plain"


async def test_odd_tools_an_ended_session_and_new_tools(tmp_path, caplog):
    async with FakeMcp() as server:
        endless = tool("endless", **{"$ref": "#/$defs/A", "$defs": {"A": {"$ref": "#/$defs/A"}}})
        server.tools += [
            {"name": "bare"},
            {"title": "No name"},
            7,
            tool("wrong", properties={"a": {"type": 1}}),
            endless,
        ]
        server.answer = lambda call: {"content": [{"type": "image", "data": encoded(picture()), "mimeType": "a/b"}]}
        async with connected_to(server.url, tmp_path) as link:
            assert list(link.tools) == ["tracker__bare", "tracker__look"]
            await until(lambda: server.streams)
            server.announce(tool("new"))
            await until(lambda: "tracker__new" in link.tools)

            server.sessions.clear()
            answer = await link.call("look", {})
    assert (answer.failed, [each.media_type for each in answer.pictures], server.calls) == (
        False,
        ["image/png"],
        ["look"],
    )
    assert "is down" not in caplog.text and caplog.text.count("is left out") == 4


async def test_the_sdks_own_server_announces_a_tool_in_the_newest_protocol(tmp_path):
    server = MCPServer("tracker")

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "Hello", "new")
        await context.notify_tools_changed()
        return "Grown."

    application = server.streamable_http_app()
    async with (
        server.session_manager.run(),
        http_server.serving(application, http_server.bind("127.0.0.1", 0)) as url,
        connected_to(url, tmp_path) as link,
    ):

        async def has_grown():
            assert (await link.call("grow", {})).text == "Grown."
            return "tracker__new" in link.tools

        await until(has_grown, 20)


async def test_a_person_signs_in_once_and_the_token_is_renewed_across_restarts(tmp_path):
    async with FakeMcp(oauth=True) as server:
        async with connected_to(server.url, tmp_path) as link:
            assert "Run `superagent mcp-login tracker`" in (await link.call("look", {})).text
            assert await connection.count_tools(link.server, tmp_path, server.consent) == 1
            assert (await link.call("look", {})).text == "Seen."
        for _ in range(2):
            server.tokens.clear()
            async with connected_to(server.url, tmp_path) as link:
                assert (await link.call("look", {})).text == "Seen."
    assert server.grants == ["authorization_code", "refresh_token", "refresh_token"]
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "secrets").iterdir()] == [0o600]


async def test_a_client_with_a_secret_signs_in_as_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKER_SECRET", CLIENT_SECRET)
    table = {"client_id": CLIENT_ID, "client_secret_env": "TRACKER_SECRET"}
    async with FakeMcp(oauth=True) as server, connected_to(server.url, tmp_path, issuer=server.url, **table) as link:
        server.tokens.clear()
        assert (await link.call("look", {})).text == "Seen."
    assert server.grants == ["client_credentials"] * 2

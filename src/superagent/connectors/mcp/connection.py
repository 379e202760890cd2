"""Stays connected to one MCP server, follows its list of tools, and calls them."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import mcp_types as types
from jsonschema import Draft202012Validator, SchemaError
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp_types.methods import validate_server_result

from superagent import network
from superagent.config.settings import McpServer
from superagent.connectors.mcp import Answer, content, oauth, schemas
from superagent.connectors.mcp.schemas import Json
from superagent.connectors.sources.faults import WRONG_SHAPE
from superagent.network import http
from superagent.util.clock import Clock
from superagent.util.concurrency import backoff, first_of, in_background
from superagent.util.credentials import describe, secret
from superagent.util.errors import Problem
from superagent.util.text import clip, encodable, encodable_json, one_line

log = logging.getLogger(__name__)

_START_SECONDS = 20
_RELIST_SECONDS = 300
"""Not every server announces a change."""
_RESUBSCRIBE_SECONDS = 30
_BREATH_SECONDS = 0.1
"""Keeps a server that always has news, or always hangs up, from taking all our time."""
_ANY_VERSION = "2025-11-25"
_DESCRIPTION_CHARS = 4000
_NO_SESSION = re.compile(r"no valid session|session (?:id )?(?:not found|expired)|not initialized", re.IGNORECASE)


@dataclass(frozen=True)
class McpTool:
    own_name: str
    description: str
    schema: Json


class Connection:
    def __init__(self, server: McpServer, state_dir: Path, clock: Clock) -> None:
        self.server = server
        self.tools: dict[str, McpTool] = {}
        """By the names that a model calls them. They stay while the server is down, so that prompts stay cached."""
        self.settled = asyncio.Event()
        """Is set unless an attempt to connect is under way."""
        self._state_dir = state_dir
        self._clock = clock
        self._client: Client | None = None
        self._fault = ""
        self._look_again = asyncio.Event()

    async def keep(self) -> None:
        """Connects, and does so again whenever the session ends, until it is cancelled."""
        failures = 0
        while True:
            try:
                async with connect(self.server, self._state_dir, self._look_again) as client:
                    await self._follow(client)
            except Exception as error:
                fault = _explain(self.server, error)
            self.settled.clear()
            failures = 0 if self._client else failures + 1
            self._client = None
            if not failures:  # A session that has worked is no sign that the server is down.
                await asyncio.sleep(_BREATH_SECONDS)
                continue
            if fault != self._fault:
                log.warning("The MCP server %s is down: %s", self.server.name, fault)
            self._fault = fault
            self._look_again.clear()
            self.settled.set()
            await first_of(self._clock.sleep(backoff(failures, longest=_RELIST_SECONDS)), self._look_again.wait())

    async def call(self, tool: str, arguments: Json) -> Answer:
        try:
            async with asyncio.timeout(self.server.timeout_seconds):
                if not self._client:
                    await self._check()
                try:
                    return await self._call(tool, arguments)
                except MCPError as error:
                    if not (isinstance(error, SessionNotFoundError) or _NO_SESSION.search(str(error))):
                        raise
                await self._check()  # The server has turned the call away unread, so it is safe to repeat.
                return await self._call(tool, arguments)
        except TimeoutError:
            cause = f"it took over {self.server.timeout_seconds:g} s, and may have done part of its work"
        except Exception as error:
            cause = describe(error)
        self._look_again.set()
        return Answer(f"The call failed: {cause}", failed=True)

    async def _call(self, tool: str, arguments: Json) -> Answer:
        if not self._client:
            return Answer(f"The MCP server {self.server.name} is down: {self._fault}", failed=True)
        return content.read(await self._client.call_tool(tool, arguments))

    async def _check(self) -> None:
        """Has the session tested, and made anew if need be."""
        self.settled.clear()
        self._look_again.set()
        await self.settled.wait()

    async def _follow(self, client: Client) -> None:
        async with in_background(_subscribe(client, self._look_again)):
            while True:
                self._look_again.clear()
                self.tools = await list_tools(self.server, client)
                self._client = client
                self._fault = ""
                if not self._look_again.is_set():
                    self.settled.set()
                await first_of(self._clock.sleep(_RELIST_SECONDS), self._look_again.wait())
                await asyncio.sleep(_BREATH_SECONDS)


@asynccontextmanager
async def connect(
    server: McpServer, state_dir: Path, changed: asyncio.Event | None = None, consent: oauth.Consent | None = None
) -> AsyncIterator[Client]:
    """Opens a session. It sets `changed` when the server announces other tools."""

    async def on_message(message: object) -> None:
        if changed and isinstance(message, types.ToolListChangedNotification):
            changed.set()

    purpose = f"what the MCP server {server.name} needs"
    async with AsyncExitStack() as stack:
        transport: Any
        if server.command:
            env = {name: secret(name, purpose) for name in server.env}
            transport = StdioServerParameters(command=server.command[0], args=list(server.command[1:]), env=env)
        else:
            web = await stack.enter_async_context(http.client(timeout=server.timeout_seconds))
            if server.token_env:
                web.headers["Authorization"] = f"Bearer {secret(server.token_env, purpose)}"
            else:
                web.auth = oauth.provider(server, state_dir, consent)
            transport = streamable_http_client(server.url, http_client=web)
        client = Client(
            transport,
            message_handler=on_message,
            middleware=[_without_malformed_tools],
            cache=None,
            validate_tool_results=False,  # A result that strays from its own schema is still of use to a model.
        )
        async with asyncio.timeout(None if consent else _START_SECONDS):
            await stack.enter_async_context(client)
        yield client


async def count_tools(server: McpServer, state_dir: Path, consent: oauth.Consent | None = None) -> int:
    """Tries a server once, or raises `Problem`. With `consent`, a person signs in to it first."""
    try:
        async with connect(server, state_dir, consent=consent) as client:
            return len(await list_tools(server, client))
    except Exception as error:
        raise Problem(_explain(server, error)) from None


def _explain(server: McpServer, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Problem):
        return describe(error)
    if server.url and network.is_failure(error):
        return network.explain(error, f"the MCP server {server.name}", server.url, "its url")
    return f"{describe(error).rstrip('.')}. Check its command or url."


async def list_tools(server: McpServer, client: Client) -> dict[str, McpTool]:
    async with asyncio.timeout(_START_SECONDS):
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
    names = schemas.names_for(server.name, [tool.name for tool in listed])
    tools = {}
    for tool in sorted(listed, key=lambda tool: tool.name):
        try:
            schema = schemas.portable(encodable_json(tool.input_schema))
            Draft202012Validator.check_schema(schema)
        except (*WRONG_SHAPE, SchemaError) as error:
            _leave_out(tool.name, error)
        else:
            description = clip(encodable(tool.description or ""), _DESCRIPTION_CHARS)
            tools[names[tool.name]] = McpTool(tool.name, description, schema)
    return tools


async def _subscribe(client: Client, changed: asyncio.Event) -> None:
    """Asks for announcements, as the newer protocol needs."""
    with suppress(ListenNotSupportedError):
        while True:
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as announcements:
                    async for _ in announcements:
                        changed.set()
            await asyncio.sleep(_RESUBSCRIBE_SECONDS)


async def _without_malformed_tools(message: Any, call_next: Any) -> Json:
    """Filters a list before the SDK reads it, which would refuse all the tools for the sake of one."""
    result: Json = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = []
    for listed in result.get("tools", ()):
        try:
            needed = {name: listed[name] for name in ("name", "description") if listed.get(name)}
            tool = needed | {"inputSchema": (listed.get("inputSchema") or {}) | {"type": "object"}}
            validate_server_result("tools/list", _ANY_VERSION, {"tools": [tool]})
        except WRONG_SHAPE as error:
            _leave_out(one_line(str(listed)), error)
        else:
            tools.append(tool)
    return result | {"tools": tools}


@cache
def _warn(text: str) -> None:
    log.warning("%s", text)


def _leave_out(tool: str, error: Exception) -> None:
    _warn(f"An MCP server's tool is left out, as it is not described properly: {tool} ({one_line(str(error))})")

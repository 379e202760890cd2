"""Puts every Source, every provider, MCP and git through the one policy for proxies and certificates."""

import contextlib
import functools
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from superagent.config.models import ModelSettings
from superagent.config.settings import Settings
from superagent.config.sources import OWN_TYPES
from superagent.connectors.forges.base import Remote
from superagent.connectors.sources.registry import Sources
from superagent.connectors.testing.network import Network
from superagent.execution.git import GitFailed, Mirror
from superagent.loop.failures import ModelFailure
from superagent.loop.history import user_says
from superagent.loop.model import Model
from superagent.util.clock import Clock
from tests.connectors.test_mcp import connected_to
from tests.fakes.providers import MODELS, serving_as
from tests.scripts import report
from tests.servers.proxy import running_proxy
from tests.support import free_port

pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated (by its provider|and will be removed)")

SOURCES = [name for name in OWN_TYPES if name != "webhook"]  # That one only receives.
OTHER_MODELS = ("github:gpt-4o", "huggingface:Qwen/Qwen3-32B", "xai:grok-4")
VARIABLES = ("TOKEN", "BOT_TOKEN", "APP_TOKEN", "APP_SECRET", "ACCESS_TOKEN", "PASSWORD")


def table_of(kind, door):
    mail = {"address": "agent@acme.test", "authserv_id": "mx.acme.test"}
    return {"type": kind} | {
        "matrix": {"homeserver": door.url},
        "feishu": {"api_url": door.url, "app_id": "cli_1"},
        "calendar": {"feeds": [{"name": "team", "url": door.url}]},
        "mail": mail | {"imap_url": f"imaps://{door.host}", "smtp_url": f"smtps://{door.host}"},
    }.get(kind, {"api_url": door.url})


async def ask_source(kind, door, folder):
    tables = {"server": {"state_dir": folder}, "sources": {"it": table_of(kind, door)}}
    sources = Sources(Settings.model_validate(tables), Clock())
    async with contextlib.aclosing(sources):
        return " ".join(result.text for result in await sources["it"].check())


async def ask_model(table, door, folder):
    try:
        async with contextlib.aclosing(Model(ModelSettings(**table))) as model:
            await model.request([user_says("Hello.")], [], 100)
    except ModelFailure as failure:
        return str(failure)
    return ""


async def ask_mcp(door, folder):
    async with connected_to(door.url, folder) as link:
        return link._fault


async def ask_git(door, folder):
    with pytest.raises(GitFailed) as failure:
        await Mirror(folder).default_branch(Remote(f"{door.url}/shop.git"))
    return str(failure.value)


class Door(Network):
    """Can greet each connection, since a mail client waits for the server to speak first."""

    greeting = b""

    async def _relay(self, from_client, to_client):
        to_client.write(self.greeting)
        await super()._relay(from_client, to_client)


@pytest.fixture(scope="module")
def authority():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with authority.cert_pem.tempfile() as path:
        yield path, context


@pytest.fixture(scope="module")
def proxy():
    with running_proxy() as proxy:
        yield proxy


@pytest.fixture(params=[*SOURCES, *MODELS, *OTHER_MODELS, "mcp", "git"])
async def client(request, authority, monkeypatch, tmp_path):
    """Gives a door, and a function that makes the client knock there and returns what it then says."""

    async def refuse(_):
        return web.json_response({}, status=404)

    name, doors = request.param, []

    def in_front(port):
        doors.append(Door(port, authority[1]))
        return doors[0]

    for ending in VARIABLES:
        monkeypatch.setenv(f"IT_{ending}", "1:a-secret-of-some-length")
    async with contextlib.AsyncExitStack() as stack:
        if name in MODELS:
            provider = await stack.enter_async_context(serving_as(name, lambda exchange: [report()], in_front))
            ask = functools.partial(ask_model, provider.table)
        elif name in OTHER_MODELS:
            provider = await stack.enter_async_context(serving_as("vllm", lambda exchange: [report()], in_front))
            ask = functools.partial(ask_model, provider.table | {"name": name})
        else:
            await stack.enter_async_context(in_front((await stack.enter_async_context(RawTestServer(refuse))).port))
            ask = {"mcp": ask_mcp, "git": ask_git}.get(name) or functools.partial(ask_source, name)
        doors[0].greeting = b"500 Go away\r\n" if name == "mail" else b""
        yield doors[0], functools.partial(ask, doors[0], tmp_path)


async def test_it_obeys_the_policy(client, authority, proxy, monkeypatch):
    door, ask = client
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    proxy.use(monkeypatch, no_proxy="localhost,.internal.test,10.0.0.0/8,fd00::/8")
    assert "certificate" in (await ask()).lower()

    monkeypatch.setenv("SSL_CERT_FILE", authority[0])
    door.connections = 0
    tunnels = proxy.hosts.count(door.host)
    assert "certificate" not in (await ask()).lower()
    assert 0 < door.connections <= proxy.hosts.count(door.host) - tunnels

    monkeypatch.setenv("HTTPS_PROXY", f"http://agent:hunter2@127.0.0.1:{free_port()}")
    door.connections = 0
    fault = await ask()
    assert fault and "hunter2" not in fault
    assert door.connections == 0

    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, 127.0.0.0/8")
    await ask()
    assert door.connections > 0

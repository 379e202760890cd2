"""Tests every chat Source over HTTPS with a private certificate authority and through a real proxy."""

import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from superagent.connectors.sources.base import Undeliverable
from superagent.util.credentials import describe
from superagent.util.errors import Problem
from tests.servers.proxy import running_proxy
from tests.support import free_port


@pytest.fixture(params=["slack", "telegram", "feishu", "matrix"])
def service(request):
    return request.param


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def authority_file(authority):
    with authority.cert_pem.tempfile() as path:
        yield path


@pytest.fixture
def tls(authority, authority_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture(scope="module")
def proxy():
    with running_proxy() as proxy:
        yield proxy


async def converse(chat, core):
    """Hears a file and answers it, which takes the API, the socket if there is one, and a download."""
    async with core.listening(chat.source()) as source:
        trigger = await core.heard(chat.attach("app.log", "text/plain", b"boom"))
        await source.send(core.answer(trigger, "Seen."), uncertain=False)
    assert [attachment.data for attachment in trigger.attachments] == [b"boom"]
    assert [post.text for post in chat.posts()] == ["Seen."]


async def fault_of(chat, core):
    """Returns what `doctor` says, having checked that listening and sending fail with the same words."""
    [finding] = await chat.source().check()
    with pytest.raises(Problem) as listening:
        await chat.source().listen(None, core.accept)
    with pytest.raises(Problem) as sending:
        await chat.source().send(core.message(chat.room, "hello"), uncertain=False)
    assert not finding.ok and not isinstance(sending.value, Undeliverable)
    assert describe(listening.value) == describe(sending.value) == finding.text
    return finding.text


async def test_every_connection_goes_through_the_proxy(chat, core, proxy, monkeypatch):
    proxy.use(monkeypatch, no_proxy="localhost,.internal.test,::1,10.0.0.0/8,fd00::/8")

    await converse(chat, core)

    assert 0 < chat.network.connections <= proxy.hosts.count(chat.network.host)


async def test_a_dead_proxy_is_named_without_its_password(chat, core, monkeypatch):
    host = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("https_proxy", f"http://agent:hunter2@{host}")
    monkeypatch.setenv("no_proxy", "")

    fault = await fault_of(chat, core)

    assert f"through the proxy {host}: the connection was refused. Check HTTPS_PROXY" in fault
    assert "hunter2" not in fault


async def test_a_web_page_in_place_of_the_api_is_explained(chat, core):
    async def page(_):
        return web.Response(text="<html>Welcome</html>", content_type="text/html")

    async with RawTestServer(page) as server:
        chat.network.url = f"http://127.0.0.1:{server.port}"

        assert "No usable answer" in await fault_of(chat, core)

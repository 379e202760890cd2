import asyncio
import contextlib
import os
import socket
import ssl

import httpx2
import pytest

from superagent import network
from superagent.util.credentials import describe

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in os.environ:
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("example.test", "https://Git.Example.test./a", "https://badexample.test"),
        (".example.test", "wss://example.test", "https://example.test.other.test"),
        ("other.test *.example.test", "https://git.example.test", "https://test"),
        ("example.test:443", "https://example.test", "https://example.test:8443"),
        ("localhost, 10.0.0.0/8", "imaps://10.1.2.3:993", "https://11.1.2.3"),
        ("192.168.1.7/24", "https://192.168.1.200", "https://192.168.2.7"),
        ("fd00::/8,bad/entry", "https://[fd12::1]:8443", "https://10.0.0.1"),
        ("[::1]:8443,::2", "https://[0::1]:8443", "https://[::1]"),
        ("", "http://example.test", "smtp://example.test:587"),
    ],
)
def test_no_proxy_takes_names_ports_and_ranges(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY.removeprefix("http://"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (network.proxy_for(direct), network.proxy_for(proxied)) == (None, PROXY)

    monkeypatch.setenv("NO_PROXY", f"{no_proxy},*")
    assert network.proxy_for(proxied) is None


def test_a_private_authority_is_trusted_beside_the_systems(monkeypatch):
    ours = network.tls().cert_store_stats()["x509_ca"]
    monkeypatch.delenv("SSL_CERT_FILE")
    assert ours == network.tls().cert_store_stats()["x509_ca"] + 1
    assert network.tls("mail") is not network.tls()


def wrapped(cause):
    error = httpx2.ConnectError("")
    error.__cause__ = cause
    return ExceptionGroup("several", [error])


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (socket.gaierror(-2, "Name or service not known"), "the name was not found. Check the address"),
        (ConnectionRefusedError(), "the connection was refused"),
        (TimeoutError(), "no answer came in time"),
        (ssl.SSLError(1, "wrong version number"), "failed (wrong version number)"),
        (network.Misconfigured("Set it right."), "Set it right."),
    ],
)
def test_a_failure_is_explained_however_a_library_wraps_it(error, words):
    assert words in describe(wrapped(error))


def test_an_explanation_names_the_proxy_and_no_secret(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:hunter2@proxy.test:1080")
    text = network.explain(TimeoutError(), "the chat", "https://chat.test/bot-secret/send")
    assert text.startswith("Cannot reach the chat at chat.test through the proxy proxy.test:1080: no answer came")
    assert "hunter2" not in text and "secret" not in text


async def test_a_tunnel_logs_in_keeps_a_greeting_that_comes_with_the_proxys_answer_and_names_a_refusal(monkeypatch):
    asked = []

    async def proxy(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n220 ready\r\n" if b":587" in asked[-1] else b"HTTP/1.0 403 No\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        url = f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("HTTPS_PROXY", url)
        with contextlib.closing(await asyncio.to_thread(network.connect, "smtp://mail.test:587", 30)) as tunnel:
            assert tunnel.recv(100) == b"220 ready\r\n"
        with pytest.raises(ConnectionError, match="the proxy answered 403"):
            await network.open_tunnel(url, "mail.test", 25)
    assert all(b"Proxy-Authorization: Basic bWU6cEBzcw==" in request for request in asked)

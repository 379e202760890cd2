"""Opens plain TCP connections through a proxy, for the protocols whose own libraries cannot."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from superagent.network.policy import Misconfigured, place_of, proxy_for, tls

_USUAL_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_END_OF_ANSWER = b"\r\n\r\n"


async def open_tunnel(proxy: str, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connects to a host through the proxy that `proxy_for` gave, or raises `OSError`. The client must speak first."""
    from python_socks.async_.asyncio.v2 import Proxy

    with _as_connection_error():
        proxy_ssl = tls() if proxy.startswith("https:") else None
        stream = await Proxy(**_arguments(proxy), proxy_ssl=proxy_ssl).connect(host, port)
    return stream.reader, stream.writer


def connect(url: str, timeout: float) -> socket.socket:
    """Returns a socket to a URL's host and port, through the proxy if it has one, or raises `OSError`. It blocks."""
    from python_socks.sync import Proxy

    target = urlsplit(url)
    assert target.hostname and target.port
    proxy = proxy_for(url)
    if not proxy:
        return socket.create_connection((target.hostname, target.port), timeout)
    if proxy.startswith("https:"):
        remedy = f"Name an http:// or socks5:// proxy, or add {target.hostname} to NO_PROXY."
        raise Misconfigured(f"{target.scheme} cannot go through the https:// proxy {place_of(proxy)}. {remedy}")
    first_hop: Any = _ToHttpProxy if proxy.startswith("http:") else None
    with _as_connection_error():
        tunnel = Proxy(**_arguments(proxy), forward=first_hop).connect(target.hostname, target.port, timeout)
    plain = socket.socket(fileno=tunnel.detach())
    plain.settimeout(timeout)
    return plain


class _ToHttpProxy:
    """Connects python-socks to an HTTP proxy, as the first of a chain of proxies would."""

    @staticmethod
    def connect(dest_host: str, dest_port: int, timeout: float) -> socket.socket:
        connection = _AnswerOnly(fileno=socket.create_connection((dest_host, dest_port), timeout).detach())
        connection.settimeout(timeout)
        return connection


class _AnswerOnly(socket.socket):
    """Reads exactly the proxy's answer. python-socks would discard a mail server's greeting that arrives with it."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        answer = b""
        while len(answer) < size and not answer.endswith(_END_OF_ANSWER) and (byte := super().recv(1)):
            answer += byte
        return answer


def _arguments(proxy: str) -> dict[str, Any]:
    from python_socks import ProxyType

    parts = urlsplit(proxy)
    return {
        "proxy_type": ProxyType.SOCKS5 if parts.scheme.startswith("socks") else ProxyType.HTTP,
        "host": parts.hostname,
        "port": parts.port or _USUAL_PORTS[parts.scheme],
        "username": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
    }


@contextmanager
def _as_connection_error() -> Iterator[None]:
    from python_socks import ProxyError

    try:
        yield
    except ProxyError as error:
        raise ConnectionError(f"the proxy answered {error}") from error

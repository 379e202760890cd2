"""The HTTP proxy through which a sandbox reaches the hosts that its repository allows, and no others."""

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from superagent import network

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_USUAL_PORTS = (80, 443)
_LOOPBACK = ("localhost", "127.0.0.1")
_PRIVATE = tuple(
    map(
        ipaddress.ip_network,
        (
            *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
            *("192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "::/96", "fc00::/7", "fe80::/9", "ff00::/8"),
        ),
    )
)
_CHROMIUMS_HOSTS = (
    *("*.google.com", "*.gvt1.com", "www.gstatic.com", "start.duckduckgo.com"),
    *(f"{name}.googleapis.com" for name in ("update", "content-autofill", "safebrowsing*", "*-pa")),
)
_CONNECT_SECONDS = 30
_MOST_CONNECTIONS = 256
_MOST_NOTED = 50


class _Refusal(Exception):
    """Tells the command why it may not reach a host."""


class Proxy:
    def __init__(
        self, allowed: Sequence[str] | None, own_socket: Callable[[], Awaitable[socket.socket | None]]
    ) -> None:
        """With None for `allowed` it only takes note of hosts, for a command that has the network anyway."""
        self.port = 0
        self._allowed = allowed
        self._own_socket = own_socket
        self._asked: dict[str, bool] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    def variables(self, own_hosts: Sequence[str]) -> dict[str, str]:
        """Returns the variables that send programs to this proxy for all but `own_hosts` and the loopback."""
        # If a port of the host's own loopback is allowed, its address has to come here too.
        allowed = _LOOPBACK if self._allowed is None else self._allowed
        direct = [name for name in _LOOPBACK if not any(pattern.startswith(name) for pattern in allowed)]
        url = f"http://127.0.0.1:{self.port}"
        values = {
            "HTTP_PROXY": url,
            "HTTPS_PROXY": url,
            "NO_PROXY": ",".join([*direct, *own_hosts]),
        }
        java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={self.port}" for kind in ("http", "https"))
        lower = {name.lower(): value for name, value in values.items()}
        return {**values, **lower, "NODE_USE_ENV_PROXY": "1", "MAVEN_OPTS": java, "GRADLE_OPTS": java}

    async def open(self) -> None:
        listener = await self._own_socket() or socket.socket()
        listener.bind(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._accept, sock=listener)

    def take_hosts(self) -> dict[str, bool]:
        """Returns the hosts that were asked for since the last call, each with whether it was allowed."""
        asked = self._asked
        self._asked = {}
        return asked

    async def aclose(self) -> None:
        if self._server:
            self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    far_reader, far_writer = await self._open_way(reader, writer)
            except _Refusal as refusal:
                writer.write(_answer("403 Not in allow_hosts", str(refusal)))
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
                writer.write(_answer("502 Bad Gateway", f"The request could not be passed on: {error!r}"))
            else:
                with contextlib.closing(far_writer):
                    await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _open_way(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Stream:
        request, *headers = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        method, target, version = request.split(" ")
        tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if tunnel else target)
        host = (url.hostname or "").rstrip(".")
        port = url.port or 80
        if _is_chromiums_own(host, headers) and not self._allows(host, port):
            raise _Refusal(f"{host} is not in this repository's allow_hosts.")
        far = await self._connect(host, port, tunnel)
        if tunnel:
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            path = url._replace(scheme="", netloc="").geturl() or "/"
            kept = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
            # The connection is not kept alive, because the client might use it for another host next.
            far[1].write(_head(f"{method} {path} {version}", *kept, "Connection: close"))
        return far

    async def _connect(self, host: str, port: int, tunnel: bool) -> Stream:
        if host in _LOOPBACK and not self._allows(host, port) and (inside := await self._inside(port)):
            return inside
        name = host if port in _USUAL_PORTS and ":" not in host else _place(host, port)
        try:
            addresses = await self._addresses(host, port, name)
        except _Refusal:
            self._note(name, False)
            raise
        self._note(name, True)
        upstream = network.proxy_for(f"{'https' if tunnel else 'http'}://{_place(host, port)}")
        if upstream and host not in _LOOPBACK:
            # Plain HTTP takes a tunnel too, so that it can go nowhere but to the host that was allowed.
            return await network.open_tunnel(upstream, host, port)
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(5):
                    return await asyncio.open_connection(address, port)
        if not addresses:
            raise OSError(f"{host} is not a known name")
        return await asyncio.open_connection(addresses[-1], port)

    async def _addresses(self, host: str, port: int, name: str) -> list[str]:
        """Resolves an allowed name once, so that the addresses which were checked are the ones that are used."""
        if not self._allows(host, port):
            allowed = ", ".join(self._allowed or ())
            raise _Refusal(f"{name} is not in this repository's allow_hosts, which has: {allowed}.")
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            return []  # The operator's proxy may know the name.
        addresses = list(dict.fromkeys(str(info[4][0]) for info in found))
        usable = [
            address for address in addresses if not is_private(address) or self._allows(address, port, exactly=True)
        ]
        if not usable:
            raise _Refusal(f"{name} is at the private address {addresses[0]}, which allow_hosts does not list.")
        return usable

    async def _inside(self, port: int) -> Stream | None:
        """Connects to a server of the Task's own, if one listens on that port."""
        if own := await self._own_socket():
            own.setblocking(False)
            with contextlib.suppress(OSError):
                await asyncio.get_running_loop().sock_connect(own, ("127.0.0.1", port))
                return await asyncio.open_connection(sock=own)
            own.close()
        return None

    def _allows(self, host: str, port: int, exactly: bool = False) -> bool:
        return self._allowed is None or any(
            (host == entry.hostname if exactly else fnmatchcase(host, entry.hostname or ""))
            and port in ((entry.port,) if entry.port else _USUAL_PORTS)
            for entry in (urlsplit(f"//{pattern}") for pattern in self._allowed)
        )

    def _note(self, name: str, allowed: bool) -> None:
        if len(self._asked) < _MOST_NOTED:
            self._asked[name[:300]] = allowed


def is_private(address: str) -> bool:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return any(parsed in network for network in _PRIVATE)


def _is_chromiums_own(host: str, headers: list[str]) -> bool:
    """Whether Chromium asks for a host by itself, as it does whatever its flags. Nobody needs to allow those."""
    by_chromium = any(line.lower().startswith("user-agent:") and "Chrome/" in line for line in headers)
    return by_chromium and any(fnmatchcase(host, pattern) for pattern in _CHROMIUMS_HOSTS)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except (OSError, NotImplementedError):
        writer.close()


def _place(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _head(*lines: str) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _answer(status: str, text: str) -> bytes:
    body = f"{text}\n".encode()
    return _head(f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", "Connection: close") + body

"""Serves an ASGI application inside a program that has other things to do."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import ASGIApp

from superagent.util.errors import Problem


def bind(host: str, port: int) -> socket.socket:
    try:
        bound = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = "it is taken. Stop what uses it, or" if error.errno == errno.EADDRINUSE else f"{error.strerror}. Please"
        raise Problem(f"Cannot listen on {host}:{port}: {cause} set server.listen to another address.") from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Its connections inherit this option.
    return bound


def url_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, bound: socket.socket) -> AsyncIterator[str]:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        ws="websockets-sansio",
        ws_ping_interval=5,
        ws_ping_timeout=10,
        timeout_keep_alive=75,
    )
    config.load()  # Its imports would otherwise compete with those of the models' clients, and delay the first answer.
    server = _Server(config)
    url = url_of(bound)
    task = asyncio.create_task(server.serve([bound]))
    try:
        yield url
    finally:
        server.should_exit = True
        await task


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Shuts down, and after a moment closes the connections that are left, since event streams never end."""

        def hang_up() -> None:
            for connection in list(self.server_state.connections):
                connection.transport.abort()

        grace = asyncio.get_running_loop().call_later(0.5, hang_up)
        self.config.timeout_graceful_shutdown = 3
        await super().shutdown(sockets)
        grace.cancel()

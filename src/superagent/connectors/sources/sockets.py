"""Opens and reads a WebSocket, and notices when the other end is gone.

Slack's and Feishu's SDKs bring socket clients that reconnect out of sight and run handlers out of order. A Source must
catch up after every gap, and acknowledge only what is stored, so it holds the socket itself.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any

from websockets import WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from superagent import network
from superagent.connectors.sources.client import reaching


class Socket:
    """Reads and writes an open WebSocket. Every failure of the connection is raised as a Problem."""

    def __init__(self, service: str, url: str, connection: ClientConnection, heartbeat_seconds: float) -> None:
        self.url = url
        self._service = service
        self._connection = connection
        self._heartbeat_seconds = heartbeat_seconds

    async def frames(self) -> AsyncIterator[bytes | None]:
        """Yields each frame, and None at each heartbeat. Raises when the socket closes or a ping goes unanswered."""
        loop = asyncio.get_running_loop()
        while True:
            beat = loop.time() + self._heartbeat_seconds
            while (frame := await self._next_before(beat)) is not None:
                yield frame
            yield None

    async def send(self, frame: str | bytes) -> None:
        with _reaching(self._service, self.url):
            await self._connection.send(frame)

    async def _next_before(self, deadline: float) -> bytes | None:
        with _reaching(self._service, self.url):
            try:
                async with asyncio.timeout_at(deadline):
                    return await self._connection.recv(decode=False)
            except TimeoutError:
                return None


@asynccontextmanager
async def open_socket(service: str, url: str, heartbeat_seconds: float) -> AsyncIterator[Socket]:
    with _reaching(service, url):
        proxy = network.proxy_for(url)
        to_proxy: dict[str, Any] = {"proxy_ssl": network.tls()} if proxy and proxy.startswith("https:") else {}
        connection = await connect(
            url,
            proxy=proxy,
            ssl=network.tls() if url.startswith("wss:") else None,
            ping_interval=heartbeat_seconds,
            ping_timeout=heartbeat_seconds,
            close_timeout=1,
            max_size=None,  # An event over the limit would close the socket each time it is delivered.
            max_queue=None,  # Pongs must be read even while a long catch-up leaves events waiting.
            **to_proxy,
        )
    try:
        yield Socket(service, url, connection, heartbeat_seconds)
    finally:
        await connection.close()


def _reaching(service: str, url: str) -> AbstractContextManager[None]:
    return reaching(service, url, WebSocketException, EOFError)

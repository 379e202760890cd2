# mypy: ignore-errors
"""Simulates the network between a Source and its service, which can fail as real ones do."""

import asyncio
import contextlib


class Network:
    """Relays TCP connections on loopback to another loopback port."""

    def __init__(self, port, tls=None):
        """With a server's `tls` context, the relay is reached by HTTPS."""
        self._port = port
        self._relays = set()
        self._silenced = set()
        self._fatal_request = None
        self._down = False
        self._tls = tls
        self.connections = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=self._tls)
        self.host = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"{'https' if self._tls else 'http'}://{self.host}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def go_half_open(self):
        """The connections that are open now stay open, and carry nothing more."""
        self._silenced = set(self._relays)

    def go_down(self):
        """Every connection breaks, new ones too, until `come_back`."""
        self._down = True
        for relay in self._relays:
            relay.cancel()

    def come_back(self):
        self._down = False

    def lose_answers_to(self, fragment):
        """Requests that contain these bytes arrive, and their connection breaks before the answer. None ends that."""
        self._fatal_request = fragment

    async def _relay(self, from_client, to_client):
        self.connections += 1
        if self._down:
            to_client.close()
            return
        relay = asyncio.current_task()
        doomed = False
        self._relays.add(relay)

        async def carry(reader, writer):
            nonlocal doomed
            with contextlib.suppress(ConnectionError), contextlib.closing(writer):
                while (data := await reader.read(65_536)) and not (doomed and writer is to_client):
                    doomed = doomed or bool(self._fatal_request and self._fatal_request in data)
                    if relay not in self._silenced:
                        writer.write(data)

        with contextlib.suppress(asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

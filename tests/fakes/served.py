"""The base of the fakes that aiohttp serves."""

from aiohttp.test_utils import TestServer


class Served:
    """Serves what `application()` returns on loopback, for as long as its `async with` lasts."""

    async def __aenter__(self):
        self._server = TestServer(self.application())
        await self._server.start_server()
        self.port = self._server.port
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()

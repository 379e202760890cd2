"""Downloads one file of a chat message, with limits on size and time."""

import asyncio

import httpx2

from superagent.connectors.records import MAX_ATTACHMENT_BYTES
from superagent.connectors.sources.attachments import TOO_LARGE, Download, LeftOut
from superagent.network import http

_SECONDS = 20
_MAX_REDIRECTS = 5


async def download(url: str, token: str | None = None) -> Download:
    """Returns the file, or raises `LeftOut` on any failure, so that a missing file holds up no later message."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # httpx drops the Authorization header when a redirect leads to another host.
        async with (
            asyncio.timeout(_SECONDS),
            http.client(follow_redirects=True, max_redirects=_MAX_REDIRECTS) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            return await _read(response)
    except http.FAILURES as error:
        raise LeftOut("its download failed") from error


async def _read(response: httpx2.Response) -> Download:
    if not response.is_success:
        raise LeftOut(f"its download failed with status {response.status_code}")
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_ATTACHMENT_BYTES:
            raise LeftOut(TOO_LARGE)
    return Download(bytes(data), response.headers.get("content-type", "").partition(";")[0])

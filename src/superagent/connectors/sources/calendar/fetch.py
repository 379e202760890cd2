"""Reads a feed from its file or URL, and stops just past the size limit. No error shows the URL, which is a secret."""

import asyncio
import re
from pathlib import Path

import httpx2

from superagent.config.sources.calendar import Feed
from superagent.connectors.sources.calendar.schedule import MAX_CALENDAR_BYTES
from superagent.connectors.sources.client import reaching
from superagent.network import http
from superagent.util.credentials import keep_secret, secret
from superagent.util.errors import Problem


async def fetch(feed: Feed) -> bytes:
    if feed.path:
        try:
            return await asyncio.to_thread(_read, feed.path.expanduser())
        except OSError as error:
            raise Problem(f"Cannot read the calendar {feed.name} ({error.strerror}). Check {feed.path}.") from None

    url = feed.url or secret(feed.url_env, f"the iCalendar address of the calendar {feed.name}")
    url = re.sub("^webcals?://", "https://", url)
    setting = feed.url_env or "its url"
    if not re.match("https?://", url, re.IGNORECASE):
        remedy = f"Set {setting} to one that begins with https:// or webcal://."
        raise Problem(f"The address of the calendar {feed.name} is not a web address. {remedy}")
    try:
        with reaching(f"the calendar {feed.name}", url, setting=setting):
            async with asyncio.timeout(http.TIMEOUT_SECONDS):
                return await _download(url)
    except httpx2.HTTPStatusError as error:
        remedy = f"Check {setting}, and that the calendar is still shared."
        raise Problem(f"Cannot fetch the calendar {feed.name} (HTTP {error.response.status_code}). {remedy}") from None


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_CALENDAR_BYTES + 1)


async def _download(url: str) -> bytes:
    data = bytearray()
    client = http.client(follow_redirects=True, event_hooks={"request": [_mask]})
    async with client, client.stream("GET", url) as response:
        response.raise_for_status()
        async for chunk in response.aiter_bytes():
            data += chunk
            if len(data) > MAX_CALENDAR_BYTES:
                break
    return bytes(data)


async def _mask(request: httpx2.Request) -> None:
    """Keeps a URL out of the log, where the client writes each one that it requests, including redirects."""
    keep_secret(str(request.url))

"""Calls a homeserver's client API, and turns its errors into those that the service acts on."""

import re
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx2

from superagent.connectors.sources import network
from superagent.connectors.sources.attachments import Download, File, LeftOut
from superagent.connectors.sources.base import RetryLater
from superagent.connectors.sources.download import download
from superagent.connectors.sources.faults import Refusal
from superagent.connectors.sources.lookups import with_retries
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

SERVICE = "the Matrix homeserver"

_PURPOSE = "an access token of the agent's Matrix account"
_MEDIA = re.compile(r"mxc://(\w[\w.:-]*/[\w-]+)", re.ASCII)
_REMEDIES = {
    "M_FORBIDDEN": "Invite the agent to the room, and give it the right to send messages there.",
    "M_UNRECOGNIZED": "Set `homeserver` to the URL of the client API.",
}


def path_of(*segments: str) -> str:
    """Returns the path of a client API endpoint, with each segment escaped."""
    return "/_matrix/client/v3/" + "/".join(quote(segment, safe="") for segment in segments)


class MatrixApi:
    def __init__(self, homeserver: str, clock: Clock) -> None:
        self._url, self._clock = homeserver.rstrip("/"), clock

    async def request(self, method: str, path: str, media_type: str = "application/json", **options: Any) -> Any:
        """Makes a request once, and returns the answer's JSON. The options are those of httpx."""
        headers = {"Authorization": f"Bearer {_token()}", "Content-Type": media_type}
        with network.reaching(SERVICE, self._url):
            response = await self._client.request(method, self._url + path, headers=headers, **options)
        if response.status_code == 401:
            raise Problem(f"The homeserver rejects MATRIX_ACCESS_TOKEN. Set it to {_PURPOSE}.")
        answer = network.json_of(response)
        if response.status_code == 429:
            wait = response.headers.get("Retry-After", "")
            raise RetryLater(float(wait) if wait.isdigit() else (answer or {}).get("retry_after_ms", 5_000) / 1000)
        if response.status_code >= 500 or answer is None:
            raise network.unexpected_answer("The homeserver", self._url, f"status {response.status_code}")
        if not response.is_success:
            code = answer.get("errcode", "")
            remedy = _REMEDIES.get(code, "Check the room's id, or ask the homeserver's administrator.")
            raise Refusal(f"The homeserver refused with {code} ({answer.get('error', '')}). {remedy}", code)
        return answer

    async def read(self, *segments: str, **options: Any) -> Any:
        return await with_retries(self._clock, lambda: self.request("GET", path_of(*segments), **options))

    async def upload(self, data: bytes, media_type: str) -> str:
        """Stores a file on the homeserver, and returns its `mxc://` URL."""
        return str((await self.request("POST", "/_matrix/media/v3/upload", media_type, content=data))["content_uri"])

    async def fetch(self, file: File) -> Download:
        """Downloads a file through our own homeserver, which gets it from the server that stores it."""
        if not (media := _MEDIA.fullmatch(file.location)):
            raise LeftOut("not stored on Matrix")
        return await download(f"{self._url}/_matrix/client/v1/media/download/{media[1]}", _token())

    async def aclose(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    @cached_property
    def _client(self) -> httpx2.AsyncClient:
        return network.client_for(self._url)


def _token() -> str:
    return secret("MATRIX_ACCESS_TOKEN", _PURPOSE)

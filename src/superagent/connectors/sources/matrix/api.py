"""Calls a homeserver's client API, and decides which of its faults pass and which last."""

import re
from typing import Any
from urllib.parse import quote

import httpx2

from superagent.config.sources.matrix import MatrixSettings
from superagent.connectors.sources.attachments import Download, File, LeftOut
from superagent.connectors.sources.base import Rejected, RetryLater
from superagent.connectors.sources.client import ServiceClient, retry_after
from superagent.connectors.sources.download import download
from superagent.connectors.sources.faults import WRONG_SHAPE
from superagent.connectors.sources.lookups import with_retries
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

SERVICE = "the Matrix homeserver"

_PURPOSE = "an access token of the agent's Matrix account"
_MEDIA = re.compile(r"mxc://(\w[\w.:-]*/[\w-]+)", re.ASCII)
_PASSING = {"M_RESOURCE_LIMIT_EXCEEDED", "M_USER_SUSPENDED", "M_CONSENT_NOT_GIVEN"}
"""These hold for every request until an administrator acts."""
_REMEDIES = {
    "M_FORBIDDEN": "Invite the agent to the room, and give it the right to send messages there.",
    "M_UNRECOGNIZED": "Set `homeserver` to the URL of the client API.",
}


def path_of(*segments: str) -> str:
    """Returns the path of a client API endpoint, with each segment escaped."""
    return "/_matrix/client/v3/" + "/".join(quote(segment, safe="") for segment in segments)


class MatrixApi:
    def __init__(self, settings: MatrixSettings, clock: Clock) -> None:
        self.token_variable = settings.variable("ACCESS_TOKEN")
        self._clock = clock
        self._client = ServiceClient(SERVICE, settings.homeserver)

    async def request(self, method: str, path: str, media_type: str = "application/json", **options: Any) -> Any:
        """Makes a request once, and returns the answer's JSON. The options are those of httpx."""
        headers = {"Authorization": f"Bearer {self._token()}", "Content-Type": media_type}
        response = await self._client.request(method, path, headers=headers, **options)
        match response.status_code:
            case 401:
                raise Problem(f"The homeserver rejects {self.token_variable}. Set it to {_PURPOSE}.")
            case 413:  # A proxy before the homeserver says this with a web page.
                raise Rejected("M_TOO_LARGE", "The homeserver refused so large a request. Raise its limit.")
            case 429:
                raise RetryLater(retry_after(response.headers, _pause_in(response)))
        answer = self._client.json_of(response)
        if response.is_success:
            return answer
        code = answer.get("errcode")
        if not code or code in _PASSING:
            raise self._client.unusable(answer.get("error") or f"status {response.status_code}")
        remedy = _REMEDIES.get(code, "Check the room's id, or ask the homeserver's administrator.")
        raise Rejected(code, f"The homeserver refused with {code} ({answer.get('error', '')}). {remedy}")

    async def read(self, *segments: str, **options: Any) -> Any:
        return await with_retries(self._clock, lambda: self.request("GET", path_of(*segments), **options))

    async def upload(self, data: bytes, media_type: str) -> str:
        """Stores a file on the homeserver, and returns its `mxc://` URL."""
        return str((await self.request("POST", "/_matrix/media/v3/upload", media_type, content=data))["content_uri"])

    async def fetch(self, file: File) -> Download:
        """Downloads a file through our own homeserver, which gets it from the server that stores it."""
        if not (media := _MEDIA.fullmatch(file.location)):
            raise LeftOut("not stored on Matrix")
        return await download(f"{self._client.url}/_matrix/client/v1/media/download/{media[1]}", self._token())

    async def aclose(self) -> None:
        await self._client.aclose()

    def _token(self) -> str:
        return secret(self.token_variable, _PURPOSE)


def _pause_in(response: httpx2.Response) -> float:
    """Returns the seconds that the body of a rate limit names, as older homeservers do."""
    try:
        return float(response.json()["retry_after_ms"]) / 1000
    except WRONG_SHAPE:
        return 5

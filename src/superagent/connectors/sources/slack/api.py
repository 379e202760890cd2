"""Calls Slack's Web API, and decides which of its faults pass and which last."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import httpx2

from superagent.config.sources.slack import SlackSettings
from superagent.connectors.records import Attachment
from superagent.connectors.sources.attachments import Download, File, LeftOut
from superagent.connectors.sources.base import Rejected, RetryLater
from superagent.connectors.sources.client import ServiceClient, is_passing, retry_after
from superagent.connectors.sources.download import download
from superagent.connectors.sources.lookups import with_retries
from superagent.connectors.sources.slack.parser import Json
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

BOT_TOKEN = "BOT_TOKEN"
APP_TOKEN = "APP_TOKEN"

_PURPOSES = {
    BOT_TOKEN: "the app's Bot User OAuth Token (xoxb-...)",
    APP_TOKEN: "an app-level token with the scope connections:write (xapp-...)",
}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_THROTTLED = {"ratelimited", "rate_limited"}
_PASSING = {
    *("internal_error", "fatal_error", "service_unavailable", "request_timeout"),
    *("org_login_required", "team_added_to_org"),  # The workspace is being moved into an Enterprise organisation.
    "accesslimited",  # The app takes no calls from this network.
}
_USUAL_PAUSE_SECONDS = 30
_REMEDIES = {
    "channel_not_found": "Check the room's id, and invite the app to the channel with /invite.",
    "not_in_channel": "Invite the app to the channel with /invite.",
    "is_archived": "Unarchive the channel, or name another room.",
    "missing_scope": "Run `superagent doctor` to see which scope to add, and reinstall the app.",
    "invalid_name": "Set `reaction` to the name of an emoji.",
}


class SlackApi:
    def __init__(self, settings: SlackSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._client = ServiceClient("Slack", settings.api_url)

    async def write(self, method: str, **body: Any) -> Json:
        return dict((await self._call("POST", method, json=body)).json())

    async def read(self, method: str, **params: Any) -> Json:
        params = {name: value for name, value in params.items() if value is not None}
        response = await with_retries(self._clock, lambda: self._call("GET", method, params=params))
        return dict(response.json())

    async def scopes(self) -> set[str]:
        response = await with_retries(self._clock, lambda: self._call("GET", "auth.test"))
        return set(response.headers.get("x-oauth-scopes", "").replace(",", " ").split())

    async def pages(self, method: str, field: str, **params: Any) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.read(method, limit=200, cursor=cursor, **params)
            for item in page[field]:
                yield item
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return

    async def socket_url(self) -> str:
        response = await with_retries(self._clock, lambda: self._call("POST", "apps.connections.open", APP_TOKEN))
        return str(response.json()["url"])

    async def upload(self, file: Attachment) -> str:
        """Stores a file that nobody can see yet, and returns its id."""
        form = {"filename": file.name, "length": len(file.data)}
        ticket = (await self._call("POST", "files.getUploadURLExternal", data=form)).json()
        with self._client.reaching():
            response = await self._client.http.post(ticket["upload_url"], content=file.data)
        if is_passing(response.status_code):
            raise self._client.unusable(f"status {response.status_code}")
        if not response.is_success:
            raise Rejected(response.status_code, f"Slack refused an upload with status {response.status_code}.")
        return str(ticket["file_id"])

    async def fetch(self, file: File) -> Download:
        # A file shared from another service carries that service's URL, which must not be shown our token.
        api = urlsplit(self._client.url)
        if not file.location.startswith((f"{api.scheme}://{api.netloc}/", f"{api.scheme}://files.{api.netloc}/")):
            raise LeftOut("not stored on Slack")
        result = await download(file.location, self._token(BOT_TOKEN))
        # Without the scope, Slack answers with its sign-in page and status 200.
        if result.media_type == "text/html" and file.media_type != "text/html":
            raise LeftOut("the app lacks the scope files:read")
        return result

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _call(self, verb: str, method: str, token: str = BOT_TOKEN, **options: Any) -> httpx2.Response:
        headers = {"Authorization": f"Bearer {self._token(token)}"}
        response = await self._client.request(verb, method, headers=headers, **options)
        answer = {"error": "ratelimited"} if response.status_code == 429 else self._client.json_of(response)
        if answer.get("ok"):
            return response
        code = answer.get("error")
        if code in _THROTTLED:
            raise RetryLater(retry_after(response.headers, _USUAL_PAUSE_SECONDS))
        if code in _BAD_TOKEN or code == "not_allowed_token_type":
            raise Problem(f"Slack rejects {self._settings.variable(token)} ({code}). Set it to {_PURPOSES[token]}.")
        if not code or code in _PASSING:
            raise self._client.unusable(code or f"status {response.status_code}")
        remedy = _REMEDIES.get(code, f"Slack's documentation of {method} explains that code.")
        raise Rejected(code, f"Slack refused {method} ({code}). {remedy}")

    def _token(self, token: str) -> str:
        return secret(self._settings.variable(token), _PURPOSES[token])

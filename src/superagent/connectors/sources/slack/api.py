"""Calls Slack's Web API, and turns its errors into those that the service acts on."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from superagent.connectors.sources import network
from superagent.connectors.sources.attachments import Download, File, LeftOut
from superagent.connectors.sources.base import RetryLater
from superagent.connectors.sources.download import download
from superagent.connectors.sources.faults import Refusal
from superagent.connectors.sources.lookups import with_retries
from superagent.connectors.sources.slack.parser import Json
from superagent.util.clock import Clock
from superagent.util.credentials import secret
from superagent.util.errors import Problem

_PURPOSES = {
    "SLACK_BOT_TOKEN": "the app's Bot User OAuth Token (xoxb-...)",
    "SLACK_APP_TOKEN": "an app-level token with the scope connections:write (xapp-...)",
}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_SLACKS_FAULT = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_REMEDIES = {
    "channel_not_found": "Check the room's id, and invite the app to the channel with /invite.",
    "not_in_channel": "Invite the app to the channel with /invite.",
    "is_archived": "Unarchive the channel, or name another room.",
    "missing_scope": "Run `superagent doctor` to see which scope to add, and reinstall the app.",
    "invalid_name": "Set `reaction` to the name of an emoji.",
}


class SlackApi:
    def __init__(self, url: str, clock: Clock) -> None:
        self._url = url.rstrip("/") + "/"
        self._clock = clock

    async def write(self, method: str, **body: Any) -> AsyncSlackResponse:
        return await self._call(method, json=body)

    async def read(self, method: str, **params: Any) -> AsyncSlackResponse:
        params = {name: value for name, value in params.items() if value is not None}
        return await with_retries(self._clock, lambda: self._call(method, http_verb="GET", params=params))

    async def pages(self, method: str, field: str, **params: Any) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.read(method, limit=200, cursor=cursor, **params)
            for item in page[field]:
                yield item
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return

    async def socket_url(self) -> str:
        answer = await with_retries(self._clock, lambda: self._call("apps.connections.open", "SLACK_APP_TOKEN"))
        return str(answer["url"])

    async def fetch(self, file: File) -> Download:
        # A file shared from another service carries that service's URL, which must not be shown our token.
        api = urlsplit(self._url)
        if not file.location.startswith((f"{api.scheme}://{api.netloc}/", f"{api.scheme}://files.{api.netloc}/")):
            raise LeftOut("not stored on Slack")
        result = await download(file.location, _token("SLACK_BOT_TOKEN"))
        # Without the scope, Slack answers with its sign-in page and status 200.
        if result.media_type == "text/html" and file.media_type != "text/html":
            raise LeftOut("the app lacks the scope files:read")
        return result

    async def _call(self, method: str, variable: str = "SLACK_BOT_TOKEN", **request: Any) -> AsyncSlackResponse:
        # By default the SDK repeats a request whose connection broke, which would post a message twice.
        client = AsyncWebClient(_token(variable), base_url=self._url, retry_handlers=[])
        # These are set afterwards, because the constructor would take HTTPS_PROXY whatever NO_PROXY says.
        client.proxy, client.ssl = network.proxy_for(self._url), network.tls()
        try:
            with network.reaching("Slack", self._url, aiohttp.ClientError):
                return await client.api_call(method, **request)
        except SlackApiError as error:
            answer = error.response
            if not isinstance(answer, AsyncSlackResponse):
                raise network.unexpected_answer("Slack", self._url, "it is not JSON") from error
            code = answer.data.get("error") if isinstance(answer.data, dict) else None
            if answer.status_code == 429:
                raise RetryLater(float(answer.headers.get("Retry-After", 30))) from error
            if code in _BAD_TOKEN or code == "not_allowed_token_type":
                raise Problem(f"Slack rejects {variable} ({code}). Set it to {_PURPOSES[variable]}.") from error
            if not code or code in _SLACKS_FAULT:
                raise network.unexpected_answer("Slack", self._url, code or f"status {answer.status_code}") from error
            remedy = _REMEDIES.get(code, f"Slack's documentation of {method} explains that code.")
            raise Refusal(f"Slack refused {method} ({code}). {remedy}", code) from error


def _token(variable: str) -> str:
    return secret(variable, _PURPOSES[variable])

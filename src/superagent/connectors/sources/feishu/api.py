"""Calls Feishu's open API, and turns its errors into those that the service acts on."""

from collections.abc import AsyncIterator

from lark_oapi.ws.const import GEN_ENDPOINT_URI

from superagent.config.sources.feishu import FeishuSettings
from superagent.connectors.sources import network
from superagent.connectors.sources.attachments import Download, File
from superagent.connectors.sources.base import RetryLater
from superagent.connectors.sources.download import download
from superagent.connectors.sources.faults import Outage, Refusal
from superagent.connectors.sources.feishu.posts import Json
from superagent.connectors.sources.lookups import with_retries
from superagent.util.clock import Clock
from superagent.util.credentials import keep_secret, secret
from superagent.util.errors import Problem

MESSAGES = "/open-apis/im/v1/messages"
BOT = "/open-apis/bot/v3/info"
CHATS = "/open-apis/im/v1/chats"

NOT_SET_UP = frozenset({11205, 230006, 232025, 232034, 99991672})
"""These codes say that the app's bot or scopes are not in force, as before its first version is published."""

_THROTTLED = {99991400, 230020}
_QUOTA_SPENT = 99991403
_STALE_TOKEN = 99991663
_STILL_SENDING = 230049
_RENEW_EARLY_SECONDS = 600
_TENANT_TOKEN = "/open-apis/auth/v3/tenant_access_token/internal"
_CHECK_CREDENTIALS = 'Check app_id and FEISHU_APP_SECRET; a Lark app also needs api_url = "https://open.larksuite.com".'
_LOOK_UP = "Feishu's documentation of error codes says how to fix it."
_REMEDIES = {
    **dict.fromkeys(NOT_SET_UP, "Give the app the Bot feature and its scopes, and publish a version."),
    230002: "Check the room's id, and add the bot to the group.",
    230013: "Add the person to the app's availability, and publish a version.",
    230027: "Run `superagent doctor` to see which scope to add, and publish a version.",
    99991401: "Add this server's address to the app's IP allowlist.",
}


class FeishuApi:
    """Makes authorised requests. The SDK's client is not used: it ignores SSL_CERT_FILE, and keeps a revoked token."""

    def __init__(self, settings: FeishuSettings, clock: Clock) -> None:
        self._url, self._app_id, self._clock = settings.api_url.rstrip("/"), settings.app_id, clock
        self._token, self._renew_at = "", 0.0

    async def write(self, path: str, body: Json, **query: object) -> Json:
        return await self._authorised("POST", path, query, body)

    async def read(self, path: str, **query: object) -> Json:
        return await with_retries(self._clock, lambda: self._authorised("GET", path, query, None))

    async def pages(self, path: str, **query: object) -> AsyncIterator[Json]:
        while True:
            page = await self.read(path, page_size=50, **query)
            for item in page.get("items") or ():
                yield item
            if not page.get("has_more"):
                return
            query["page_token"] = page["page_token"]

    async def socket_url(self) -> str:
        credentials = {"AppID": self._app_id, "AppSecret": _secret()}
        remedy = f"{_CHECK_CREDENTIALS} Only a self-built app can have a long connection."
        return str((await self._sign_in(GEN_ENDPOINT_URI, credentials, remedy))["URL"])

    async def fetch(self, file: File) -> Download:
        return await download(f"{self._url}{MESSAGES}/{file.location}", await self._tenant_token())

    async def _authorised(self, method: str, path: str, query: Json, body: Json | None) -> Json:
        try:
            return await self._request(method, path, query, body, await self._tenant_token())
        except Refusal as refusal:
            if refusal.code != _STALE_TOKEN:
                raise
        self._renew_at = 0
        return await self._request(method, path, query, body, await self._tenant_token())

    async def _tenant_token(self) -> str:
        if self._clock.now() >= self._renew_at:
            credentials = {"app_id": self._app_id, "app_secret": _secret()}
            granted = await self._sign_in(_TENANT_TOKEN, credentials, _CHECK_CREDENTIALS)
            self._token = keep_secret(granted["tenant_access_token"])
            self._renew_at = self._clock.now() + granted["expire"] - _RENEW_EARLY_SECONDS
        return self._token

    async def _sign_in(self, path: str, credentials: Json, remedy: str) -> Json:
        """Makes a request with the app's secret. Its refusal is only a Problem, so that no message is given up."""
        try:
            return await self._request("POST", path, {}, credentials, remedy=remedy)
        except Refusal as refusal:
            raise Problem(str(refusal)) from refusal

    async def _request(
        self, method: str, path: str, query: Json, body: Json | None, token: str = "", remedy: str = _LOOK_UP
    ) -> Json:
        with network.reaching("Feishu", self._url):
            async with network.client_for(self._url) as client:
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                response = await client.request(method, self._url + path, params=query, json=body, headers=headers)
        answer = network.json_of(response)
        code = answer.get("code") if isinstance(answer, dict) else None
        if code == _QUOTA_SPENT:  # It comes with status 429, but waiting would take until the next month.
            raise Problem(
                f"The Feishu tenant has spent this month's quota of API calls (code {code}), which all its apps share. "
                "Upgrade its plan in the admin console, or wait for the 1st of next month."
            )
        if response.status_code == 429 or code in _THROTTLED:
            raise RetryLater(float(response.headers.get("x-ogw-ratelimit-reset", 5)))
        if response.status_code >= 500 or code is None:
            raise network.unexpected_answer("Feishu", self._url, f"status {response.status_code}")
        if code == _STILL_SENDING:
            raise Outage("Feishu is still sending an earlier attempt. The agent asks again by itself.")
        if code:
            remedy = _REMEDIES.get(code, remedy)
            raise Refusal(f"Feishu refused with code {code} ({answer.get('msg', '')}). {remedy}", code)
        return dict(answer.get("data") or answer)


def _secret() -> str:
    return secret("FEISHU_APP_SECRET", "the App Secret on the app's Credentials page")

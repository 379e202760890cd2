"""Calls Feishu's open API, and decides which of its faults pass and which last."""

from collections.abc import AsyncIterator
from contextlib import suppress

from superagent.config.sources.feishu import FeishuSettings
from superagent.connectors.records import Attachment
from superagent.connectors.sources.attachments import Download, File
from superagent.connectors.sources.base import Rejected, RetryLater, Unavailable
from superagent.connectors.sources.client import ServiceClient, is_passing
from superagent.connectors.sources.download import download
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
_ADDRESS_NOT_ALLOWED = 99991401
_RENEW_EARLY_SECONDS = 600
_IMAGES = "/open-apis/im/v1/images"
_FILES = "/open-apis/im/v1/files"
_TENANT_TOKEN = "/open-apis/auth/v3/tenant_access_token/internal"
_SOCKET_ENDPOINT = "/callback/ws/endpoint"
_FOR_LARK = 'a Lark app also needs api_url = "https://open.larksuite.com"'
_LOOK_UP = "Feishu's documentation of error codes says how to fix it."
_REMEDIES = {
    **dict.fromkeys(NOT_SET_UP, "Give the app the Bot feature and its scopes, and publish a version."),
    230002: "Check the room's id, and add the bot to the group.",
    230013: "Add the person to the app's availability, and publish a version.",
    230027: "Run `superagent doctor` to see which scope to add, and publish a version.",
    _ADDRESS_NOT_ALLOWED: "Add this server's address to the app's IP allowlist.",
}


class FeishuApi:
    def __init__(self, settings: FeishuSettings, clock: Clock) -> None:
        self.secret_variable = settings.variable("APP_SECRET")
        self._check_credentials = f"Check app_id and {self.secret_variable}; {_FOR_LARK}."
        self._app_id = settings.app_id
        self._clock = clock
        self._client = ServiceClient("Feishu", settings.api_url)
        self._token = ""
        self._renew_at = 0.0

    async def write(self, path: str, body: Json, **query: object) -> Json:
        return await self._authorised("POST", path, query, {"json": body})

    async def replace(self, path: str, body: Json) -> Json:
        return await self._authorised("PUT", path, {}, {"json": body})

    async def read(self, path: str, **query: object) -> Json:
        return await with_retries(self._clock, lambda: self._authorised("GET", path, query, {}))

    async def pages(self, path: str, **query: object) -> AsyncIterator[Json]:
        while True:
            page = await self.read(path, page_size=50, **query)
            for item in page.get("items") or ():
                yield item
            if not page.get("has_more"):
                return
            query["page_token"] = page["page_token"]

    async def socket_url(self) -> str:
        credentials = {"AppID": self._app_id, "AppSecret": self._secret()}
        remedy = f"{self._check_credentials} Only a self-built app can have a long connection."
        return str((await self._sign_in(_SOCKET_ENDPOINT, credentials, remedy))["URL"])

    async def upload(self, file: Attachment) -> tuple[str, Json]:
        """Stores a file, and returns the type and the content of a message that shows it."""
        if file.media_type.startswith("image/"):
            form = {"data": {"image_type": "message"}, "files": {"image": (file.name, file.data)}}
            return "image", {"image_key": (await self._authorised("POST", _IMAGES, {}, form))["image_key"]}
        form = {"data": {"file_type": "stream", "file_name": file.name}, "files": {"file": (file.name, file.data)}}
        return "file", {"file_key": (await self._authorised("POST", _FILES, {}, form))["file_key"]}

    async def fetch(self, file: File) -> Download:
        return await download(f"{self._client.url}{MESSAGES}/{file.location}", await self._tenant_token())

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _authorised(self, method: str, path: str, query: Json, body: Json) -> Json:
        """Makes a request with the tenant's token. `body` holds the options by which httpx takes JSON or a form."""
        try:
            return await self._request(method, path, query, body, await self._tenant_token())
        except Rejected as refusal:
            if refusal.code != _STALE_TOKEN:
                raise
        self._renew_at = 0
        return await self._request(method, path, query, body, await self._tenant_token())

    async def _tenant_token(self) -> str:
        if self._clock.now() >= self._renew_at:
            credentials = {"app_id": self._app_id, "app_secret": self._secret()}
            granted = await self._sign_in(_TENANT_TOKEN, credentials, self._check_credentials)
            self._token = keep_secret(granted["tenant_access_token"])
            self._renew_at = self._clock.now() + granted["expire"] - _RENEW_EARLY_SECONDS
        return self._token

    async def _sign_in(self, path: str, credentials: Json, remedy: str) -> Json:
        """Makes a request with the app's secret. Its refusal is only a Problem, so that no message is given up."""
        try:
            return await self._request("POST", path, {}, {"json": credentials}, remedy=remedy)
        except Rejected as refusal:
            raise Problem(str(refusal)) from refusal

    async def _request(
        self, method: str, path: str, query: Json, body: Json, token: str = "", remedy: str = _LOOK_UP
    ) -> Json:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        response = await self._client.request(method, path, params=query, headers=headers, **body)
        answer: Json = {}
        with suppress(ValueError, TypeError):
            answer = dict(response.json())
        code = answer.get("code")
        if code == _QUOTA_SPENT:  # It comes with status 429, but waiting would take until the next month.
            raise Problem(
                f"The Feishu tenant has spent this month's quota of API calls (code {code}), which all its apps share. "
                "Upgrade its plan in the admin console, or wait for the 1st of next month."
            )
        if response.status_code == 429 or code in _THROTTLED:
            raise RetryLater(float(response.headers.get("x-ogw-ratelimit-reset", 5)))
        if is_passing(response.status_code) or code is None:
            raise self._client.unusable(f"status {response.status_code}")
        if code == _STILL_SENDING:
            raise Unavailable("Feishu is still sending an earlier attempt. The agent asks again by itself.")
        if code:
            text = f"Feishu refused with code {code} ({answer.get('msg', '')}). {_REMEDIES.get(code, remedy)}"
            raise Problem(text) if code == _ADDRESS_NOT_ALLOWED else Rejected(code, text)
        return dict(answer.get("data") or answer)

    def _secret(self) -> str:
        return secret(self.secret_variable, "the App Secret on the app's Credentials page")

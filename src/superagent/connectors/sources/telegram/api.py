"""Calls Telegram's Bot API, and decides which of its faults pass and which last."""

import json
import logging
from typing import Any

from superagent.config.sources.telegram import TelegramSettings
from superagent.connectors.sources.attachments import Download, File, LeftOut
from superagent.connectors.sources.base import Rejected, RetryLater, Unavailable
from superagent.connectors.sources.client import ServiceClient, retry_after
from superagent.connectors.sources.download import download
from superagent.connectors.sources.lookups import with_retries
from superagent.connectors.sources.telegram.parser import Json, migration_notice
from superagent.network.http import TIMEOUT_SECONDS
from superagent.util.clock import Clock
from superagent.util.credentials import redact, secret
from superagent.util.errors import Problem

_PURPOSE = "the token that @BotFather gave the bot"
_USUAL_PAUSE_SECONDS = 5


class Migrated(Rejected):
    """The group has become a supergroup, which has another id."""

    def __init__(self, source: str, chat: int) -> None:
        super().__init__(400, migration_notice(source, chat))
        self.chat = chat


class TelegramApi:
    def __init__(self, settings: TelegramSettings, clock: Clock) -> None:
        self.token_variable = settings.variable("BOT_TOKEN")
        self._source = settings.source_name
        self._clock = clock
        self._client = ServiceClient("Telegram", settings.api_url)
        logging.getLogger("httpx2").addFilter(_without_token)

    async def call(
        self, method: str, files: Json | None = None, seconds: float = TIMEOUT_SECONDS, **arguments: Any
    ) -> Any:
        """Calls a method once, and returns its result. Arguments that are None are left out."""
        form = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in arguments.items()
            if value is not None
        }
        path = f"bot{self._token()}/{method}"
        response = await self._client.request("POST", path, data=form, files=files, timeout=seconds)
        if response.status_code == 429 and "json" not in response.headers.get("content-type", ""):
            raise RetryLater(retry_after(response.headers, _USUAL_PAUSE_SECONDS))
        answer = self._client.json_of(response)
        if not answer.get("ok"):
            raise self._fault(response.status_code, answer)
        return answer["result"]

    async def read(self, method: str, **arguments: Any) -> Any:
        return await with_retries(self._clock, lambda: self.call(method, **arguments))

    async def fetch(self, file: File) -> Download:
        try:
            stored = await self.read("getFile", file_id=file.location)
        except (Rejected, Unavailable) as error:
            raise LeftOut("Telegram did not hand it out") from error
        return await download(f"{self._client.url}/file/bot{self._token()}/{stored.get('file_path', '')}")

    async def aclose(self) -> None:
        await self._client.aclose()

    def _fault(self, status: int, answer: Json) -> Problem:
        parameters = answer.get("parameters") or {}
        if "migrate_to_chat_id" in parameters:
            return Migrated(self._source, parameters["migrate_to_chat_id"])
        match status:
            case 429:
                return RetryLater(parameters.get("retry_after", _USUAL_PAUSE_SECONDS))
            case 401 | 404:  # The token is part of the path.
                return Problem(f"Telegram rejects {self.token_variable}. Set it to {_PURPOSE}.")
            case 409:
                remedy = "Stop it, or call deleteWebhook."
                return Problem(f"Another program or a webhook takes this Telegram bot's updates. {remedy}")
        if "description" not in answer:
            return self._client.unusable(f"status {status}")
        remedy = "Check the room's id, and that the bot is in the chat and may write there."
        return Rejected(status, f"Telegram refused ({answer['description']}). {remedy}")

    def _token(self) -> str:
        return secret(self.token_variable, _PURPOSE)


def _without_token(record: logging.LogRecord) -> bool:
    """Masks the bot's token in a log record. The token is part of every URL, and httpx logs URLs."""
    record.msg = redact(record.getMessage())
    record.args = None
    return True

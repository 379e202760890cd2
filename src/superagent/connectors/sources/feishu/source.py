"""Listens and speaks on Feishu or Lark."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from superagent.config.sources.feishu import Delivery, FeishuSettings
from superagent.connectors.records import Attachment, CheckResult, Message, Reaction
from superagent.connectors.sources.base import (
    Accept,
    BadPayload,
    Cursor,
    Rejected,
    Source,
)
from superagent.connectors.sources.checks import results
from superagent.connectors.sources.faults import WRONG_SHAPE, skipping_unreadable
from superagent.connectors.sources.feed import OVERLAP_SECONDS, Feed
from superagent.connectors.sources.feishu import cards, connection, content, posts, webhook
from superagent.connectors.sources.feishu.api import BOT, CHATS, MESSAGES, FeishuApi
from superagent.connectors.sources.feishu.reader import FeishuReader
from superagent.connectors.sources.parsed import Parsed
from superagent.connectors.sources.sockets import open_socket
from superagent.util.clock import Clock
from superagent.util.errors import Problem

ALL_GROUP_MESSAGES = "im:message.group_msg"
UPLOAD_SCOPE = "im:resource"
SCOPES = {
    "im:chat:readonly",
    "im:message.group_at_msg:readonly",
    "im:message.p2p_msg:readonly",
    "im:message.reactions:write_only",
    "im:message:readonly",
    "im:message:send_as_bot",
}

_UUID_SECONDS = 3_600
_BAD_CONTENT = {230001, 230025, 230099}
_DEAF_AFTER_SECONDS = 6 * 3_600  # Catching up each silent hour would by itself spend a free tenant's quota.


class FeishuSource(Source):
    def __init__(self, settings: FeishuSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._api = FeishuApi(settings, clock)
        self._reader = FeishuReader(self._api, settings, clock)

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        feed = Feed(cursor, accept, self._clock, self._api.fetch)
        self._reader.direct_chats.update(feed.cursor.get("direct_chats", ()))
        while True:
            # Connecting comes before catching up, so that nothing falls between the two.
            async with self._events() as events:
                await feed.catch_up(self._reader.missed(feed, self._settings.lookback_days * 86_400))
                await self._follow(events, feed)

    @asynccontextmanager
    async def _events(self) -> AsyncIterator[AsyncIterator[bytes | None]]:
        if self._settings.receive is Delivery.WEBHOOK:
            _require_webhook_secrets(self._settings)
            yield self._heartbeats()
        else:
            url = await self._api.socket_url()
            async with open_socket("Feishu", url, self._settings.heartbeat_seconds) as socket:
                yield connection.events(socket)

    async def _heartbeats(self) -> AsyncIterator[None]:
        while True:
            await self._clock.sleep(self._settings.heartbeat_seconds)
            yield None

    async def _follow(self, events: AsyncIterator[bytes | None], feed: Feed) -> None:
        """Hands over events until it is time to catch up again."""
        async for event in events:
            news: list[Parsed | None] = []
            with skipping_unreadable("Feishu"):
                news += [await self._reader.event(json.loads(event))] if event else await self._reader.recent_edits()
            feed.cursor["direct_chats"] = sorted(self._reader.direct_chats)
            for parsed in filter(None, news):
                await feed.hear(parsed)
            if event is None:
                if feed.silent_seconds > _DEAF_AFTER_SECONDS:
                    return
                await feed.beat()

    async def webhook(self, headers: Mapping[str, str], body: bytes, accept: Accept) -> dict[str, Any]:
        event = webhook.open_request(self._settings, headers, body)
        try:
            if event.get("type") == "url_verification":
                return {"challenge": event["challenge"]}
            parsed = await self._reader.event(event)
        except WRONG_SHAPE as error:
            raise BadPayload(f"not an event of Feishu's: {error!r}") from error
        if parsed:
            await accept([await parsed.with_files(self._api.fetch)])
        return {}

    async def send(self, message: Message, uncertain: bool) -> str:
        has_details = bool(message.details.strip())
        try:
            if not has_details:
                return await self._post(message, "post", posts.render(message.text), message.key, uncertain)
            first, *rest = cards.render(message.text, message.details)
            key = await self._post(message, content.CARD, first, message.key, uncertain)
        except Rejected as refusal:
            if refusal.code not in _BAD_CONTENT:
                raise
            # One link or card element that Feishu dislikes costs the whole message, so it goes again without any.
            plain = posts.render(f"{message.text}\n\n{message.details}", plain=True)
            return await self._post(message, "post", plain, f"{message.key}-plain", uncertain)
        for number, card in enumerate(rest, 2):
            await self._post(message, content.CARD, card, f"{message.key}-{number}", uncertain)
        return key

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        """Posts a file. History cannot tell one picture from another, so only the uuid prevents a second."""
        kind, uploaded = await self._api.upload(file)
        return await self._post(message, kind, json.dumps(uploaded), message.key, uncertain=False)

    async def _post(self, message: Message, kind: str, rendered: str, uuid: str, uncertain: bool) -> str:
        chat = message.room.partition(":")[2]
        topic = message.address.get("topic")
        parent = message.address.get("message") or message.thread
        body = {"msg_type": kind, "content": rendered, "uuid": uuid}
        uuid_may_have_lapsed = self._clock.now() - message.created > _UUID_SECONDS - OVERLAP_SECONDS
        if uncertain and uuid_may_have_lapsed and (found := await self._find(message, parent, kind, rendered)):
            return found
        if parent:
            # Outside a topic, `reply_in_thread` would open a new one.
            sent = await self._api.write(f"{MESSAGES}/{parent}/reply", {**body, "reply_in_thread": bool(topic)})
        else:
            sent = await self._api.write(MESSAGES, {**body, "receive_id": chat}, receive_id_type="chat_id")
        return str(sent["message_id"])

    async def _find(self, message: Message, parent: str, kind: str, rendered: str) -> str | None:
        """Returns the id of an earlier attempt, found by sender, place and text because history shows no uuid."""
        chat = message.room.partition(":")[2]
        topic = message.address.get("topic", "")
        text = content.read({"message_id": "", "msg_type": kind, "body": {"content": rendered}})[0]
        for earlier in await self._reader.history(chat, topic, message.created - OVERLAP_SECONDS):
            same_place = topic or (earlier.get("parent_id") or "") == parent
            if same_place and earlier["sender"]["id"] == self._settings.app_id and content.read(earlier)[0] == text:
                return str(earlier["message_id"])
        return None

    async def edit(self, sent: str, message: Message) -> None:
        body = {"msg_type": "post", "content": posts.render(message.text, plain=True)}
        await self._api.replace(f"{MESSAGES}/{sent}", body)

    async def react(self, reaction: Reaction) -> None:
        path = f"{MESSAGES}/{reaction.address['message']}/reactions"
        await self._api.write(path, {"reaction_type": {"emoji_type": self._settings.reaction}})

    async def who_has_left(self, room: str, accounts: Sequence[str]) -> list[str]:
        chat = room.partition(":")[2]
        directory = self._reader.directory
        return [account for account in accounts if await directory.has_left(chat, account.partition(":")[2])]

    async def check(self) -> list[CheckResult]:
        return await results("Feishu", self._checks())

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _checks(self) -> AsyncIterator[CheckResult]:
        bot = (await self._api.read(BOT))["bot"]
        yield CheckResult(True, f"{self._api.secret_variable} signs in as {bot['app_name']}.")
        if self._settings.receive is Delivery.WEBHOOK:
            _require_webhook_secrets(self._settings)
        else:
            await self._api.socket_url()
            yield CheckResult(True, "The app may open a long connection.")

        scopes = (await self._api.read("/open-apis/application/v6/scopes"))["scopes"]
        granted = {scope["scope_name"] for scope in scopes if scope["grant_status"] == 1}
        if lacking := ", ".join(sorted(SCOPES - granted)):
            yield CheckResult(False, f"The app lacks the scopes {lacking}. Add them and publish a new version.")
        elif not (await self._api.read(CHATS)).get("items"):
            yield CheckResult(False, "The bot is in no group. Add it under each group's Settings, Bots.")
        if UPLOAD_SCOPE not in granted:
            yield CheckResult(True, f"Without the scope {UPLOAD_SCOPE}, the agent's files stay in the panel.")
        if ALL_GROUP_MESSAGES in granted:
            yield CheckResult(True, f"With the scope {ALL_GROUP_MESSAGES}, unmentioned messages arrive.")
        else:
            yield CheckResult(
                False, f"No unmentioned messages arrive. Add the scope {ALL_GROUP_MESSAGES} and publish a new version."
            )


def _require_webhook_secrets(settings: FeishuSettings) -> None:
    if not webhook.secrets(settings):
        raise Problem(
            f"Feishu's webhooks cannot be checked. Set {' and '.join(webhook.variables(settings))} "
            "to the values under the app's Events, Encryption Strategy."
        )

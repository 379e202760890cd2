"""Turns Feishu's events and history into Triggers, and looks up the messages that they reply to or forward."""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress

from superagent.config.sources.feishu import FeishuSettings
from superagent.connectors.sources.base import Rejected, Unavailable
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.feed import OVERLAP_SECONDS, Feed
from superagent.connectors.sources.feishu import content, parser
from superagent.connectors.sources.feishu.api import CHATS, MESSAGES, NOT_SET_UP, FeishuApi
from superagent.connectors.sources.feishu.directory import Directory
from superagent.connectors.sources.feishu.edits import WATCH_SECONDS, EditWatch
from superagent.connectors.sources.feishu.parser import Chat, Context
from superagent.connectors.sources.feishu.posts import Json
from superagent.connectors.sources.lookups import Lookup
from superagent.connectors.sources.parsed import Parsed
from superagent.util.clock import Clock

log = logging.getLogger(__name__)

# Without these, a message has no sender's name and a card has only a notice in place of its text.
_IN_FULL = {"with_sender_name": True, "card_msg_content_type": "user_card_content"}


class FeishuReader:
    def __init__(self, api: FeishuApi, settings: FeishuSettings, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._source = settings.source_name
        self.directory = Directory(api, settings.app_id, clock)
        self._edits = EditWatch(settings.heartbeat_seconds / 2)
        self._topic_root = Lookup(self._ask_topic_root, clock, lambda _: 86_400)
        self._items = Lookup(self._ask_items, clock, lambda items: 3_600 if items else 0)
        self.direct_chats: set[str] = set()
        """The direct chats are remembered for catching up, because Feishu lists only a bot's groups."""

    async def event(self, envelope: Json) -> Parsed | None:
        kind = envelope.get("header", {}).get("event_type")
        if kind == "im.message.recalled_v1":
            return parser.recalled(envelope["event"], self._source)
        if kind == "im.chat.member.user.deleted_v1":
            return parser.departed(envelope, self._source)
        if kind != "im.message.receive_v1":
            return None
        message = parser.from_event(envelope["event"])
        if message["chat_type"] == "p2p":
            self.direct_chats.add(message["chat_id"])
        if not parser.is_written(message):
            return None
        parsed = await self._parse(message, await self._above(message))
        place = (message["chat_id"], message.get("thread_id") or "")
        self._edits.heard(place, self._clock.now(), urgent=parsed.trigger.addressed)
        return parsed

    async def recent_edits(self) -> list[Parsed]:
        """Finds edits by rereading the chats and topics where someone wrote lately."""
        now = self._clock.now()
        edits = []
        for chat, topic in self._edits.take_due(now):
            with suppress(Rejected):
                for message in await self.history(chat, topic, now - 2 * WATCH_SECONDS - OVERLAP_SECONDS):
                    with skipping_unreadable("Feishu"):
                        if message.get("updated"):
                            edits.append(await self._parse_edit(message))
        return edits

    async def missed(self, feed: Feed, lookback_seconds: float) -> AsyncIterator[list[Parsed]]:
        oldest = feed.since - lookback_seconds
        for chat in sorted(await self._groups() | self.direct_chats):
            try:
                messages = await self.history(chat, "", oldest)
                yield await self._news(messages, feed, in_topic=False)
                for topic in {message["thread_id"] for message in messages if message.get("thread_id")}:
                    yield await self._news(await self.history(chat, topic, oldest), feed, in_topic=True)
            except Rejected as refusal:  # Without the scope for all group messages, mentions still arrive.
                log.warning("Cannot catch up on %s:%s. %s", self._source, chat, refusal)

    async def history(self, chat: str, topic: str, since: float) -> list[Json]:
        """Returns the messages of a topic, or else of a chat's top level, oldest first."""
        messages = []
        # A topic cannot be listed from a given time, so both are read backwards.
        async for message in self._newest_first(chat, topic):
            with skipping_unreadable("Feishu"):
                if parser.seconds(message) < since:
                    break
                if parser.is_written(message):
                    messages.append(message)
        return messages[::-1]

    def _newest_first(self, chat: str, topic: str) -> AsyncIterator[Json]:
        container = {"container_id_type": "thread" if topic else "chat", "container_id": topic or chat}
        return self._api.pages(MESSAGES, sort_type="ByCreateTimeDesc", **container, **_IN_FULL)

    async def _groups(self) -> set[str]:
        try:
            return {chat["chat_id"] async for chat in self._api.pages(CHATS)}
        except Rejected as refusal:
            if refusal.code not in NOT_SET_UP:
                raise
            # The console lets an app subscribe to events, and so be published, only while it is connected.
            log.warning("Connected to Feishu, but cannot list the bot's groups yet. %s", refusal)
            return set()

    async def _news(self, messages: list[Json], feed: Feed, in_topic: bool) -> list[Parsed]:
        news = []
        for above, message in zip([None, *messages], messages, strict=False):
            with skipping_unreadable("Feishu"):
                written = parser.seconds(message)
                if written > feed.since:
                    news.append(await self._parse(message, above if in_topic else None))
                if message.get("updated") and feed.missed_edit(written, parser.seconds(message, "update_time")):
                    news.append(await self._parse_edit(message))
        return news

    async def _parse(self, message: Json, above: Json | None) -> Parsed:
        """Parses a message. `above` is the one before it in its topic."""
        agent = await self.directory.agent()
        answered = None
        if above and agent.is_called(above["sender"]["id"]) and not parser.mentions_others(message, agent):
            answered = above
        elif message.get("parent_id"):
            answered = next(filter(parser.is_written, (await self._items(message["parent_id"]))[:1]), None)
        parent = parser.parse(answered, await self._context(answered)) if answered else None
        context = await self._context(message, answers_agent=bool(parent and parent.trigger.own))
        return parser.parse(message, context).replying_to(parent)

    async def _parse_edit(self, message: Json) -> Parsed:
        self._items.forget(message["message_id"])
        return parser.as_edit(await self._parse(message, None), message)

    async def _context(self, message: Json, answers_agent: bool = False) -> Context:
        chat = message["chat_id"]
        sender = message["sender"]
        root = message.get("root_id")
        if not root and message.get("thread_id"):
            root = await self._topic_root(message["thread_id"])
        direct = chat in self.direct_chats
        name = ""
        if sender["sender_type"] == "user" and not direct:
            name = await self.directory.name(chat, sender["id"])
        items = await self._items(message["message_id"]) if message["msg_type"] == content.MERGED_FORWARD else []
        return Context(
            self._source,
            await self.directory.agent(),
            Chat(direct=True, internal=True) if direct else await self.directory.chat(chat),
            root=root or message["message_id"],
            sender_name=name,
            answers_agent=answers_agent,
            forwarded=[item for item in items if item.get("upper_message_id")],
        )

    async def _above(self, message: Json) -> Json | None:
        """Returns the message before this one in its topic, where Feishu names only the first as the parent."""
        if message.get("thread_id") and message.get("parent_id"):
            with suppress(Rejected, Unavailable):
                async for earlier in self._newest_first(message["chat_id"], message["thread_id"]):
                    if parser.seconds(earlier) < parser.seconds(message) and parser.is_written(earlier):
                        return earlier
        return None

    async def _ask_topic_root(self, topic: str) -> str:
        with suppress(Rejected):
            async for first in self._api.pages(MESSAGES, container_id_type="thread", container_id=topic):
                return str(first.get("root_id") or first["message_id"])
        return topic

    async def _ask_items(self, message: str) -> list[Json]:
        """Returns a message and, if it is a merged forward, all those inside it. It is empty if they cannot be had."""
        with suppress(Rejected, Unavailable):
            items = (await self._api.read(f"{MESSAGES}/{message}", **_IN_FULL)).get("items") or ()
            return sorted(items, key=lambda item: bool(item.get("upper_message_id")))
        return []

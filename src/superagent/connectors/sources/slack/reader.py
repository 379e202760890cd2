"""Turns Slack's events and history into Triggers, and looks up their channels and people."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from superagent.connectors.sources.base import Rejected, Unavailable
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.feed import Feed
from superagent.connectors.sources.lookups import Lookup
from superagent.connectors.sources.parsed import Parsed
from superagent.connectors.sources.slack import parser
from superagent.connectors.sources.slack.api import SlackApi
from superagent.connectors.sources.slack.parser import Agent, Channel, Context, Json
from superagent.util.clock import Clock

CHANNEL_TYPES = "public_channel,private_channel,mpim,im"


class SlackReader:
    def __init__(self, api: SlackApi, agent: Agent, clock: Clock) -> None:
        self._api = api
        self._agent = agent
        self._channel = Lookup(self._ask_channel, clock)
        self._user = Lookup(self._ask_user, clock)

    async def event(self, envelope: Json) -> Parsed | None:
        with skipping_unreadable("Slack"):
            return await self._read(envelope["payload"].get("event", {}))
        return None

    async def _read(self, event: Json) -> Parsed | None:
        if departure := parser.departure_in(event, self._agent):
            return departure
        if event.get("type") not in ("message", "app_mention"):
            return None
        if deleted := parser.deleted_by(event, self._agent):
            return deleted
        if edited := parser.edited_message(event):
            return parser.as_edit(await self._parse(event["channel"], edited, thread=()), edited)
        if parser.is_written(event):
            return await self._parse(event["channel"], event, await self._thread_before(event))
        return None

    async def missed(self, feed: Feed, lookback_seconds: float) -> AsyncIterator[list[Parsed]]:
        channels = self._api.pages("users.conversations", "channels", types=CHANNEL_TYPES, exclude_archived=True)
        async for channel in channels:
            try:
                async for messages in self._threads(channel["id"], feed.since, lookback_seconds):
                    yield await self._news(channel["id"], messages, feed)
            except Rejected as refusal:
                if refusal.code not in ("channel_not_found", "not_in_channel"):  # The agent may have just left it.
                    raise

    async def _threads(self, channel: str, since: float, lookback_seconds: float) -> AsyncIterator[list[Json]]:
        """Yields a channel's top-level messages, and then each whole thread that has new replies."""
        oldest = f"{since - lookback_seconds:.6f}"
        roots = [m async for m in self._api.pages("conversations.history", "messages", channel=channel, oldest=oldest)]
        yield roots
        for root in roots:
            if float(root.get("latest_reply", 0)) > since:
                with suppress(Rejected):  # The thread may have been deleted since.
                    yield await self._thread(channel, root["ts"])

    async def _news(self, channel: str, messages: list[Json], feed: Feed) -> list[Parsed]:
        changes = ({"channel": channel, "ts": feed.heard, "message": message} for message in messages)
        news = [deleted for change in changes if (deleted := parser.deleted_by(change, self._agent))]
        with skipping_unreadable("Slack"):
            news += filter(None, (parser.departure_in(each | {"channel": channel}, self._agent) for each in messages))
        for message in filter(parser.is_written, messages):
            with skipping_unreadable("Slack"):
                written = float(message["ts"])
                if written > feed.since:
                    news.append(await self._parse(channel, message, messages if _is_reply(message) else ()))
                if "edited" in message and feed.missed_edit(written, float(message["edited"]["ts"])):
                    news.append(parser.as_edit(await self._parse(channel, message, thread=()), message))
        return news

    async def _thread_before(self, event: Json) -> list[Json]:
        if _is_reply(event):
            with suppress(Rejected, Unavailable):
                return await self._thread(event["channel"], event["thread_ts"], latest=event["ts"])
        return []

    async def _thread(self, channel: str, root: str, latest: str | None = None) -> list[Json]:
        replies = self._api.pages("conversations.replies", "messages", channel=channel, ts=root, latest=latest)
        # Slack repeats the thread's first message on every page.
        return list({reply["ts"]: reply async for reply in replies}.values())

    async def _parse(self, channel: str, message: Json, thread: Sequence[Json]) -> Parsed:
        sender = message.get("user")
        answered = parser.answered_in(thread, message, self._agent)
        users = {user: await self._user(user) for user in parser.people_in(message) + parser.people_in(answered or {})}
        context = Context(
            await self._channel(channel),
            self._agent,
            names={user: parser.name_of(found) for user, found in users.items()},
            sender_is_member=bool(sender and parser.is_colleague(users[sender], self._agent)),
        )
        return parser.parse(message, context, answered)

    async def _ask_channel(self, channel: str) -> Channel:
        try:
            found = (await self._api.read("conversations.info", channel=channel))["channel"]
        except Rejected:
            return Channel(channel, private=True, direct=channel.startswith("D"))
        name = "" if found.get("is_mpim") else found.get("name") or ""
        return Channel(channel, private=bool(found.get("is_private")), direct=bool(found.get("is_im")), name=name)

    async def _ask_user(self, user: str) -> Json:
        try:
            return dict((await self._api.read("users.info", user=user))["user"])
        except Rejected:
            return {}


def _is_reply(message: Json) -> bool:
    return bool(message.get("thread_ts", message["ts"]) != message["ts"])

"""Listens and speaks on Slack."""

import json
from collections.abc import AsyncIterator

from superagent.config.sources.slack import SlackSettings
from superagent.connectors.records import Attachment, CheckResult, Message, Reaction
from superagent.connectors.sources.base import Accept, Cursor, Rejected, Source
from superagent.connectors.sources.checks import results
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.feed import OVERLAP_SECONDS, Feed
from superagent.connectors.sources.slack import mrkdwn
from superagent.connectors.sources.slack.api import APP_TOKEN, BOT_TOKEN, SlackApi
from superagent.connectors.sources.slack.parser import Agent, Json, key_of
from superagent.connectors.sources.slack.reader import CHANNEL_TYPES, SlackReader
from superagent.connectors.sources.sockets import Socket, open_socket
from superagent.util.clock import Clock
from superagent.util.errors import Problem

HISTORY_SCOPES = {"channels:history", "groups:history", "im:history", "mpim:history"}
LOOKUP_SCOPES = {"channels:read", "groups:read", "im:read", "mpim:read", "users:read", "files:read"}
SCOPES = HISTORY_SCOPES | LOOKUP_SCOPES | {"chat:write", "reactions:write"}
UPLOAD_SCOPE = "files:write"

_DEAF_AFTER_SECONDS = 3_600


class SlackSource(Source):
    def __init__(self, settings: SlackSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._api = SlackApi(settings, clock)

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        feed = Feed(cursor, accept, self._clock, self._api.fetch)
        me = await self._api.read("auth.test")
        agent = Agent(
            source=self._settings.source_name,
            user=me["user_id"],
            bot=me.get("bot_id") or "",
            team=me["team_id"],
            enterprise=me.get("enterprise_id") or "",
            workspace_url=me["url"],
        )
        reader = SlackReader(self._api, agent, self._clock)
        while True:
            # Connecting comes before catching up, so that nothing falls between the two.
            async with open_socket("Slack", await self._api.socket_url(), self._settings.heartbeat_seconds) as socket:
                await feed.catch_up(reader.missed(feed, self._settings.lookback_days * 86_400))
                await self._follow(socket, reader, feed)

    async def _follow(self, socket: Socket, reader: SlackReader, feed: Feed) -> None:
        """Hands over events until it is time for a new socket."""
        async for frame in socket.frames():
            if frame is None:
                if feed.silent_seconds > _DEAF_AFTER_SECONDS:
                    return
                await feed.beat()
                continue
            envelope: Json = {}
            with skipping_unreadable("Slack"):
                envelope = dict(json.loads(frame))
            if envelope.get("reason") == "link_disabled":
                raise Problem("Socket Mode was turned off for the Slack app. Turn it on in the app's settings.")
            if envelope.get("type") == "disconnect":
                return
            if "envelope_id" in envelope:
                if parsed := await reader.event(envelope):
                    await feed.hear(parsed)
                await socket.send(json.dumps({"envelope_id": envelope["envelope_id"]}))

    async def send(self, message: Message, uncertain: bool) -> str:
        channel, root = _place_of(message)
        if uncertain and (ts := await self._find(message)):
            return key_of(channel, ts)
        sent = await self._api.write(
            "chat.postMessage",
            channel=channel,
            text=mrkdwn.render(message.text),
            metadata={"event_type": "superagent_message", "event_payload": {"key": message.key}},
            unfurl_links=False,
            unfurl_media=False,
            **({"thread_ts": root} if root else {}),
            **({"attachments": mrkdwn.render_details(message.details)} if message.details.strip() else {}),
        )
        return key_of(channel, sent["ts"])

    async def _find(self, message: Message) -> str | None:
        """Returns the `ts` of an earlier attempt to send a message, found by the key in its metadata, or None."""
        async for earlier in self._since_queued(message):
            if earlier.get("metadata", {}).get("event_payload", {}).get("key") == message.key:
                return str(earlier["ts"])
        return None

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        """Shares a file. Its message can have no metadata, so the start of the key is in the file's title."""
        channel, root = _place_of(message)
        title = f"{file.name} ({message.key[:6]})"
        if uncertain:
            async for earlier in self._since_queued(message):
                if any(shared.get("title") == title for shared in earlier.get("files", ())):
                    return ""
        await self._api.write(
            "files.completeUploadExternal",
            files=[{"id": await self._api.upload(file), "title": title}],
            channel_id=channel,
            **({"thread_ts": root} if root else {}),
        )
        return ""

    def _since_queued(self, message: Message) -> AsyncIterator[Json]:
        """Lists the messages among which an earlier attempt would be."""
        channel, root = _place_of(message)
        return self._api.pages(
            "conversations.replies" if root else "conversations.history",
            "messages",
            channel=channel,
            ts=root or None,
            oldest=f"{max(message.created - OVERLAP_SECONDS, 0):.6f}",
            include_all_metadata=True,
        )

    async def edit(self, sent: str, message: Message) -> None:
        channel, _, ts = sent.partition(":")
        await self._api.write("chat.update", channel=channel, ts=ts, text=mrkdwn.render(message.text), parse="none")

    async def react(self, reaction: Reaction) -> None:
        channel = reaction.room.partition(":")[2]
        ts = reaction.address["ts"]
        try:
            await self._api.write("reactions.add", channel=channel, timestamp=ts, name=self._settings.reaction)
        except Rejected as refusal:
            if refusal.code != "already_reacted":
                raise

    async def check(self) -> list[CheckResult]:
        return await results("Slack", self._checks())

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _checks(self) -> AsyncIterator[CheckResult]:
        me = await self._api.read("auth.test")
        yield CheckResult(True, f"{self._settings.variable(BOT_TOKEN)} signs in as {me['user']} in {me['team']}.")
        await self._api.socket_url()
        yield CheckResult(True, f"{self._settings.variable(APP_TOKEN)} may open a Socket Mode connection.")

        scopes = await self._api.scopes()
        if UPLOAD_SCOPE not in scopes:
            yield CheckResult(True, f"Without the scope {UPLOAD_SCOPE}, the agent's files stay in the panel.")
        if lacking := SCOPES - scopes:
            effect = ", so unmentioned messages do not arrive" if lacking & HISTORY_SCOPES else ""
            names = ", ".join(sorted(lacking))
            yield CheckResult(False, f"The Slack app lacks the scopes {names}{effect}. Add them and reinstall the app.")
            return
        channels = self._api.pages("users.conversations", "channels", types=CHANNEL_TYPES, exclude_archived=True)
        if joined := [channel["id"] async for channel in channels if not channel.get("is_im")]:
            await self._api.read("conversations.history", channel=joined[0], limit=1)
            yield CheckResult(True, f"The app may read unmentioned messages in its channels ({len(joined)}).")
        else:
            yield CheckResult(
                False, f"The app is in no channel. Type /invite @{me['user']} in each that it should hear."
            )


def _place_of(message: Message) -> tuple[str, str]:
    """Returns the channel, and the `ts` of the thread's first message, which is empty outside a thread."""
    return message.room.partition(":")[2], message.address.get("thread_ts") or message.thread.partition(":")[2]

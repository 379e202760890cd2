"""Listens and speaks on Matrix."""

import json
import logging
import uuid
from collections.abc import AsyncIterator
from dataclasses import replace

from superagent.config.sources.matrix import MatrixSettings
from superagent.connectors.records import Attachment, CheckResult, Incoming, Message, Reaction
from superagent.connectors.sources import markup
from superagent.connectors.sources.base import (
    Accept,
    Cursor,
    Rejected,
    Source,
    Unavailable,
    Undeliverable,
)
from superagent.connectors.sources.checks import results
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.lookups import with_retries
from superagent.connectors.sources.matrix import formatting
from superagent.connectors.sources.matrix.api import SERVICE, MatrixApi, path_of
from superagent.connectors.sources.matrix.parser import ENCRYPTED, Json
from superagent.connectors.sources.matrix.reader import SYNC_FILTER, MatrixReader
from superagent.util.clock import Clock

log = logging.getLogger(__name__)

_FIRST_SYNC_SECONDS = 300


class MatrixSource(Source):
    def __init__(self, settings: MatrixSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._api = MatrixApi(settings, clock)

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        agent = (await self._api.read("account", "whoami"))["user_id"]
        since = cursor["since"] if cursor else None
        reader = MatrixReader(self._api, self._settings.source_name, agent, cursor["direct_rooms"] if cursor else ())
        history = cursor is None
        synced = cursor.get("synced", 0) if cursor else 0
        wait = 0
        while True:
            began = self._clock.now()
            sync = await self._sync(since, wait)
            rooms = sync.get("rooms", {})
            for room, update in rooms.get("join", {}).items():
                async for trigger in reader.triggers(room, update, None if history else since):
                    await accept([replace(trigger, backdated=_is_from_before(trigger, synced))])
            joined = [await self._join(agent, *invitation) for invitation in rooms.get("invite", {}).items()]
            since = sync["next_batch"]
            synced = began
            # Rooms whose invitations awaited the first start show their past only in the next sync.
            if history := history and any(joined):
                continue
            await accept([], {"since": since, "synced": synced, "direct_rooms": sorted(reader.direct_rooms)})
            wait = self._settings.heartbeat_seconds

    async def _sync(self, since: str | None, wait: int) -> Json:
        query = {"timeout": wait * 1000, "filter": json.dumps(SYNC_FILTER), **({"since": since} if since else {})}
        return dict(await self._api.read("sync", params=query, timeout=2 * wait or _FIRST_SYNC_SECONDS))

    def _is_welcome(self, agent: str, room: str, invitation: Json) -> bool:
        trusted = (_server_of(agent),) if self._settings.invites_from is None else self._settings.invites_from
        inviter = ""
        with skipping_unreadable("Matrix"):
            events = invitation["invite_state"]["events"]
            # An inviter on another server writes these events itself, but our homeserver appends the real invitation.
            inviter = next((str(e["sender"]) for e in reversed(events) if e.get("state_key") == agent), "")
        if inviter not in trusted and _server_of(inviter) not in trusted:
            log.info("Not joining %s, because invites_from does not list %s.", self._settings.qualified(room), inviter)
            return False
        return True

    async def _join(self, agent: str, room: str, invitation: Json) -> bool:
        if not self._is_welcome(agent, room, invitation):
            return False
        try:
            await with_retries(self._clock, lambda: self._api.request("POST", path_of("join", room), json={}))
        except (Rejected, Unavailable) as error:  # One room's dead server must not silence the others.
            log.warning("Cannot join %s (%s). Invite the agent again.", self._settings.qualified(room), error)
            return False
        return True

    async def send(self, message: Message, uncertain: bool) -> str:
        room = await self._room_for(message)
        return await self._post(room, message, await self._content(message))

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        room = await self._room_for(message)
        url = await self._api.upload(file.data, file.media_type)
        return await self._post(room, message, formatting.render_attachment(file, url))

    async def _room_for(self, message: Message) -> str:
        """Returns the room's id, and refuses an encrypted room before anything is uploaded for it."""
        room = message.room.partition(":")[2]
        if await self._is_encrypted(room):
            raise Undeliverable(ENCRYPTED)
        return room

    async def _post(self, room: str, message: Message, content: Json) -> str:
        if message.thread:
            address = message.address or {"event": message.thread, "root": message.thread}
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": address["event"]}}
            if address["root"]:
                content["m.relates_to"] |= {
                    "rel_type": "m.thread",
                    "event_id": address["root"],
                    "is_falling_back": True,
                }
        sent = await self._api.request(
            "PUT", path_of("rooms", room, "send", "m.room.message", message.key), json=content
        )
        return str(sent["event_id"])

    async def _content(self, message: Message) -> Json:
        if not message.details.strip():
            return formatting.render(message.text)
        if folded := formatting.render_folded(message.text, message.details):
            return folded
        data = markup.details_file(message.text, message.details)
        try:
            url = await self._api.upload(data, formatting.FILE_TYPE)
        except Rejected:  # The homeserver may forbid uploads, and a cut answer is better than none.
            return formatting.render(f"{message.text}\n\n{message.details}")
        return formatting.render_file(message.text, url, len(data))

    async def edit(self, sent: str, message: Message) -> None:
        new = formatting.render(message.text)
        relation = {"rel_type": "m.replace", "event_id": sent}
        content = new | {"body": f"* {new['body']}", "m.new_content": new, "m.relates_to": relation}
        path = path_of("rooms", message.room.partition(":")[2], "send", "m.room.message", uuid.uuid4().hex)
        await self._api.request("PUT", path, json=content)

    async def react(self, reaction: Reaction) -> None:
        room = reaction.room.partition(":")[2]
        event = reaction.address["event"]
        content = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event, "key": self._settings.reaction}}
        transaction = uuid.uuid5(uuid.NAMESPACE_URL, event).hex
        try:
            await self._api.request("PUT", path_of("rooms", room, "send", "m.reaction", transaction), json=content)
        except Rejected as refusal:
            if refusal.code != "M_DUPLICATE_ANNOTATION":
                raise

    async def _is_encrypted(self, room: str) -> bool:
        try:
            await self._api.read("rooms", room, "state", "m.room.encryption")
        except Rejected as refusal:
            if refusal.code == "M_NOT_FOUND":
                return False
            raise
        return True

    async def check(self) -> list[CheckResult]:
        return await results(SERVICE, self._checks())

    async def _checks(self) -> AsyncIterator[CheckResult]:
        agent = (await self._api.read("account", "whoami"))["user_id"]
        yield CheckResult(True, f"{self._api.token_variable} signs in as {agent}.")
        rooms = (await self._api.read("joined_rooms"))["joined_rooms"]
        encrypted = [room for room in rooms if await self._is_encrypted(room)]
        for room in encrypted:
            yield CheckResult(False, f"{self._settings.qualified(room)}: {ENCRYPTED}")
        if readable := len(rooms) - len(encrypted):
            yield CheckResult(True, f"In its unencrypted rooms ({readable}), unmentioned messages arrive.")
        elif not rooms:
            yield await self._check_invitations(agent)

    async def _check_invitations(self, agent: str) -> CheckResult:
        invitations = (await self._sync(None, wait=0)).get("rooms", {}).get("invite", {})
        if welcome := [room for room, invitation in invitations.items() if self._is_welcome(agent, room, invitation)]:
            return CheckResult(
                True, f"It joins the rooms that it is invited to ({len(welcome)}) once the service runs."
            )
        if invitations:
            return CheckResult(False, "The agent is in no room, and invites_from does not list who has invited it.")
        return CheckResult(False, f"The agent is in no room. Invite {agent}.")

    async def aclose(self) -> None:
        await self._api.aclose()


def _server_of(user: str) -> str:
    return user.partition(":")[2]


def _is_from_before(trigger: Incoming, synced: float) -> bool:
    """Whether an event claims a time before the last sync, which did not have it. The sender's server sets the time."""
    return trigger.time is not None and trigger.time.timestamp() < synced

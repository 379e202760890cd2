"""Turns a room's part of a sync into Triggers, and looks up the room's state and the events replied to."""

import json
import logging
from collections.abc import AsyncIterator, Iterable

from superagent.connectors.records import Incoming
from superagent.connectors.sources.base import Rejected, Unavailable
from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.matrix import parser
from superagent.connectors.sources.matrix.api import MatrixApi
from superagent.connectors.sources.matrix.parser import Content, Json, Room
from superagent.connectors.sources.parsed import Parsed

log = logging.getLogger(__name__)

_ROOM_STATE = ["m.room.member", "m.room.join_rules", "m.room.history_visibility", "m.room.encryption", "m.room.name"]
_TIMELINE = {"types": ["m.room.message", "m.room.redaction", "m.room.encrypted", *_ROOM_STATE]}
_NOTHING: Json = {"types": []}

TIMELINE_LIMIT = 50
SYNC_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": {
        "timeline": {**_TIMELINE, "limit": TIMELINE_LIMIT},
        "state": {"types": _ROOM_STATE},
        "ephemeral": _NOTHING,
        "account_data": _NOTHING,
    },
}


class MatrixReader:
    def __init__(self, api: MatrixApi, source: str, agent: str, direct_rooms: Iterable[str]) -> None:
        self._api = api
        self._source = source
        self._agent = agent
        self._rooms: dict[str, Room] = {}
        self.direct_rooms = set(direct_rooms)
        """The direct chats are remembered, because only a room's invitation says that it is one."""

    async def triggers(self, room_id: str, update: Json, since: str | None) -> AsyncIterator[Incoming]:
        """Yields the Triggers in a room's update, oldest first. Without `since`, all of them are history."""
        timeline = update.get("timeline", {})
        events = timeline.get("events", [])
        try:
            if since and timeline.get("limited"):
                events = await self._gap(room_id, timeline["prev_batch"], since) + events
            room = await self._room(room_id, update.get("state", {}).get("events", []) + events)
        except Rejected as refusal:  # The agent may have been removed from the room since the sync.
            log.warning("Cannot read %s:%s. %s", self._source, room_id, refusal)
            return
        first_new = self._arrival(events) if since else len(events)
        for index, event in enumerate(events):
            if trigger := await self._trigger(event, room, history=index < first_new):
                yield trigger

    async def _trigger(self, event: Json, room: Room, history: bool) -> Incoming | None:
        with skipping_unreadable("Matrix"):
            if event["type"] == "m.room.encrypted":
                return parser.encryption_notice(event, room, self._agent)
            if event["type"] == "m.room.redaction":
                return parser.redaction(event, room)
            if departure := parser.departure_in(event, room):
                return departure
            if parsed := await self._parse(event, room):
                return await parsed.as_history(history).with_files(self._api.fetch)
        return None

    async def _gap(self, room: str, start: str, since: str) -> list[Json]:
        """Returns the events that a sync left out because there were too many, oldest first."""
        events: list[Json] = []
        page: Json = {"end": start}
        while "end" in page:
            query = {"from": page["end"], "to": since, "dir": "b", "limit": 200, "filter": json.dumps(_TIMELINE)}
            page = await self._api.read("rooms", room, "messages", params=query)
            events += page["chunk"]
        return events[::-1]

    async def _room(self, room_id: str, changes: list[Json]) -> Room:
        if room := self._rooms.get(room_id):
            room.apply(changes)
        else:
            room = Room(self._source, room_id)
            room.apply(await self._api.read("rooms", room_id, "state"))
            self._rooms[room_id] = room
        if any(now.get("is_direct") or before.get("is_direct") for _, now, before in self._own_memberships(changes)):
            self.direct_rooms.add(room_id)
        room.invited_as_direct = room_id in self.direct_rooms
        return room

    def _arrival(self, events: list[Json]) -> int:
        """Returns the index of the event by which the agent was invited or joined. Earlier events are history."""
        arrivals = [
            index
            for index, now, before in self._own_memberships(events)
            if now.get("membership") in ("invite", "join") and before.get("membership") not in ("invite", "join")
        ]
        return max(arrivals, default=0)

    def _own_memberships(self, events: list[Json]) -> list[tuple[int, Json, Json]]:
        """Returns each change to the agent's membership as its index, its content and the content before."""
        return [
            (index, event["content"], event.get("unsigned", {}).get("prev_content", {}))
            for index, event in enumerate(events)
            if event["type"] == "m.room.member" and event.get("state_key") == self._agent
        ]

    async def _parse(self, event: Json, room: Room) -> Parsed | None:
        if not (content := parser.content_of(event)):
            return None
        if content.relation == "m.replace":
            original = await self._event(room.id, content.target)
            return parser.parse_edit(event, content, original, room, self._agent) if original else None
        answered = await self._answered(content, room)
        parsed = parser.parse(event, content, room, self._agent, answered.get("sender") == self._agent)
        if answered and (quoted := parser.content_of(answered)):
            return parsed.replying_to(parser.parse(answered, quoted, room, self._agent, answers_agent=False))
        return parsed

    async def _answered(self, content: Content, room: Room) -> Json:
        """Returns the event that a message answers.

        In a thread that is the first one, unless the message comes right after the agent's and mentions nobody else.
        """
        if content.parent_is_fallback and content.parent != content.root and set(content.mentions) <= {self._agent}:
            above = await self._event(room.id, content.parent)
            if above.get("sender") == self._agent:
                return above
        return await self._event(room.id, content.answers)

    async def _event(self, room: str, event_id: str) -> Json:
        if not parser.EVENT_ID.fullmatch(event_id):
            return {}
        try:
            return dict(await self._api.read("rooms", room, "event", event_id))
        except (Rejected, Unavailable):  # The event may be on another server, which may be down for good.
            return {}

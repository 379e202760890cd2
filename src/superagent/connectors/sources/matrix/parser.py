"""Turns Matrix's events into Triggers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError, model_validator

from superagent.connectors.records import Address, Incoming
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.markup import split_quotations, well_formed, without_leading
from superagent.connectors.sources.matrix import formatting
from superagent.connectors.sources.parsed import Parsed, Quoted, deletion, departure, passed_on

Json = dict[str, Any]

ENCRYPTED = "The room is encrypted, and the agent cannot read it. Use a room without encryption."

EVENT_ID = re.compile(r"\$[!-~]{1,254}")

_FILE_TYPES = {"m.file", "m.image", "m.audio", "m.video"}
_FORWARD_FIELDS = (
    "m.forwarded",
    "org.matrix.msc4553.forwarded",
    "com.famedly.app.forwarded",
    "moe.sable.message.forward",
)
_FORWARD_NOTICE = re.compile(r"\s*<\w+ data-mx-forwarded-notice")
_QUOTED_PARENT = re.compile(r"\A> (\* )?<@.*\n(>.*\n)*\n")


class Forward(BaseModel):
    """Holds what a client says about a message that it forwards. Element says nothing, and just sends a copy."""

    sender: str | None = None
    content: "Content | None" = None


class Content(BaseModel):
    """Validates the content of a message event, because a server passes on whatever a client sends."""

    msgtype: str
    body: str
    formatted_body: str | None = None
    filename: str | None = None
    url: str = ""
    mimetype: str | None = Field(None, validation_alias=AliasPath("info", "mimetype"))
    size: int | None = Field(None, validation_alias=AliasPath("info", "size"))
    mentions: list[str] = Field([], validation_alias=AliasPath("m.mentions", "user_ids"))
    relation: str | None = Field(None, validation_alias=AliasPath("m.relates_to", "rel_type"))
    target: str = Field("", validation_alias=AliasPath("m.relates_to", "event_id"))
    parent: str = Field("", validation_alias=AliasPath("m.relates_to", "m.in_reply_to", "event_id"))
    parent_is_fallback: bool = Field(False, validation_alias=AliasPath("m.relates_to", "is_falling_back"))
    new_content: "Content | None" = Field(None, validation_alias="m.new_content")
    forward: Forward | None = Field(None, validation_alias=AliasChoices(*_FORWARD_FIELDS))

    @model_validator(mode="after")
    def _note_signs_of_a_forward(self) -> Self:
        """Bridges put a notice before a forward. A forwarded reply keeps its quotation, but loses its relation."""
        html = self.formatted_body or ""
        is_copied_reply = html.startswith("<mx-reply>") and not (self.parent or self.relation)
        if not self.forward and (is_copied_reply or _FORWARD_NOTICE.match(html)):
            self.forward = Forward()
        return self

    @property
    def root(self) -> str:
        return self.target if self.relation == "m.thread" else ""

    @property
    def answers(self) -> str:
        """Returns the id of the event that the sender replied to, or else that of the thread's root."""
        return self.parent if self.parent and not self.parent_is_fallback else self.root


@dataclass
class Room:
    source: str
    id: str
    name: str = ""
    invited_as_direct: bool = False
    names: dict[str, str] = field(default_factory=dict)
    """The display name of everyone who has joined, by user id."""
    guests: set[str] = field(default_factory=set)
    open_to_join: bool = False
    open_to_read: bool = False
    encrypted: bool = False

    def apply(self, events: Iterable[Json]) -> None:
        for event in events:
            content = event["content"]
            match event["type"], event.get("state_key"):
                case "m.room.member", str(user) if content.get("membership") == "join":
                    self.names[user] = str(content.get("displayname") or user)
                    if content.get("kind") == "guest":
                        self.guests.add(user)
                case "m.room.member", str(user):
                    self.names.pop(user, None)
                case "m.room.join_rules", "":
                    self.open_to_join = content.get("join_rule") == "public"
                case "m.room.history_visibility", "":
                    self.open_to_read = content.get("history_visibility") == "world_readable"
                case "m.room.name", "":
                    self.name = well_formed(str(content.get("name") or ""))
                case "m.room.encryption", "":
                    self.encrypted = True


def content_of(event: Json) -> Content | None:
    """Returns an event's content, or None if it is not a message, is malformed or was redacted."""
    try:
        return Content.model_validate(event["content"]) if event["type"] == "m.room.message" else None
    except ValidationError:
        return None


def parse(event: Json, content: Content, room: Room, agent: str, answers_agent: bool) -> Parsed:
    shown = (content.forward and content.forward.content) or content
    text, quotations = split_quotations(_text(shown, agent))
    name = room.names.get(agent, agent)
    # A client lists the mentions in forwarded and quoted words too, but those are someone else's.
    listed = agent in content.mentions and not any(_names(agent, quotation) for quotation in quotations)
    called = not content.forward and (listed or _names(agent, text))
    if called:  # A client without HTML writes the mention as a bare name.
        text = without_leading(agent, text)
        text = without_leading(f"{name}:", without_leading(f"@{name}", text)).replace(agent, f"@{name.lstrip('@')}")
    one_to_one = room.invited_as_direct and len(room.names) <= 2
    trigger = replace(
        _envelope(event, room, agent),
        thread=content.root or content.parent or event["event_id"],
        # A thread may start on a message that is itself part of a reply chain.
        follows=(content.root or content.parent,) if content.root or content.parent else (),
        text=text,
        address=_address(event, content),
        addressed=called or answers_agent or one_to_one,
        one_to_one=one_to_one,
        bot=content.msgtype == "m.notice" or event["sender"] == agent,
    )
    parsed = Parsed(trigger, _files(shown), passed_on(quotations))
    if content.forward:
        author = content.forward.sender or ""
        return parsed.forwarded_from(room.names.get(author, author))
    return parsed


def parse_edit(event: Json, content: Content, original: Json, room: Room, agent: str) -> Parsed | None:
    before = content_of(original)
    # Servers let anyone claim to replace anyone's message.
    if not before or not content.new_content or original["sender"] != event["sender"]:
        return None
    # An edit of a forwarded message leaves it a forwarded one.
    after = content.new_content.model_copy(update={"forward": before.forward and Forward(sender=before.forward.sender)})
    parsed = parse(event, after, room, agent, answers_agent=False)
    thread = before.root or before.parent or original["event_id"]
    edit = replace(parsed.trigger, edits=original["event_id"], thread=thread, address=_address(original, before))
    return Parsed(edit, quoted=tuple(Quoted(each.quote) for each in parsed.quoted))


def redaction(event: Json, room: Room) -> Incoming:
    """A homeserver passes on only the redactions that their sender may make. Room version 11 moved `redacts`."""
    key = event.get("redacts") or event["content"].get("redacts")
    return deletion(f"{room.source}:{room.id}", str(key), _time(event)).trigger


def departure_in(event: Json, room: Room) -> Incoming | None:
    if event["type"] != "m.room.member" or event["content"].get("membership") not in ("leave", "ban"):
        return None
    return departure(f"{room.source}:{room.id}", [f"{room.source}:{event['state_key']}"], _time(event)).trigger


def encryption_notice(event: Json, room: Room, agent: str) -> Incoming:
    """Returns a dropped Trigger that says that the room is encrypted. It has one key for the whole room."""
    return replace(_envelope(event, room, agent), key=f"encrypted:{room.id}", drop=ENCRYPTED)


def _names(user: str, text: str) -> bool:
    return bool(re.search(rf"{re.escape(user)}(?!\.?[\w-])", text))


def _envelope(event: Json, room: Room, agent: str) -> Incoming:
    sender = event["sender"]
    return Incoming(
        key=event["event_id"],
        room=f"{room.source}:{room.id}",
        room_name=room.name,
        thread=event["event_id"],
        sender=f"{room.source}:{sender}",
        sender_name=room.names.get(sender, ""),
        text="",
        time=_time(event),
        url=f"https://matrix.to/#/{room.id}/{event['event_id']}",
        own=sender == agent,
        member=sender in room.names and sender not in room.guests,
        private=not (room.open_to_join or room.open_to_read),
    )


def _time(event: Json) -> datetime | None:
    try:
        return datetime.fromtimestamp(event["origin_server_ts"] / 1000, UTC)
    except (ValueError, OverflowError):  # The sender's own server sets the time, and may set any number.
        return None


def _address(event: Json, content: Content) -> Address:
    """Returns where to answer an event: in a thread, unless its sender replied without one."""
    in_reply_chain = content.parent and not content.root
    return {"event": event["event_id"], "root": "" if in_reply_chain else content.root or event["event_id"]}


def _text(content: Content, agent: str) -> str:
    if content.msgtype in _FILE_TYPES and content.filename in (None, content.body):  # The body is only its name.
        return ""
    if content.formatted_body:
        with suppress(*formatting.BROKEN_HTML):  # The plain body says the same.
            return formatting.to_markdown(content.formatted_body, agent).strip()
    return (_QUOTED_PARENT.sub("", content.body) if content.parent else content.body).strip()


def _files(content: Content) -> tuple[File, ...]:
    if content.msgtype not in _FILE_TYPES:
        return ()
    return (File(content.filename or content.body, content.url, content.mimetype or "", content.size or 0),)

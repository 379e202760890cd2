"""The records that the service and its Sources exchange."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

MAX_TEXT_CHARS = 100_000
MAX_ATTACHMENTS = 10
MAX_QUOTES = 100
MAX_ATTACHMENT_BYTES = 5_000_000


class TriggerKind(StrEnum):
    MESSAGE = auto()
    MAIL = auto()
    ISSUE = auto()
    PULL_REQUEST = auto()
    COMMENT = auto()
    REVIEW = auto()
    PUSH = auto()
    CI_FAILED = auto()
    CI_PASSED = auto()
    CONFLICT = auto()
    MERGED = auto()
    CLOSED = auto()
    REMINDER = auto()
    ALERT = auto()


WRITTEN = frozenset(
    {
        TriggerKind.MESSAGE,
        TriggerKind.MAIL,
        TriggerKind.ISSUE,
        TriggerKind.PULL_REQUEST,
        TriggerKind.COMMENT,
        TriggerKind.REVIEW,
    }
)
"""The kinds that somebody wrote. The others are facts that a service vouches for, whoever caused them."""

Address = dict[str, Any]
"""What a Source needs in order to answer one Trigger. It is JSON without secrets, and only that Source reads it."""


@dataclass(frozen=True)
class Attachment:
    name: str
    media_type: str
    data: bytes = field(repr=False)
    """Text is UTF-8 and has a `text/` media type."""


@dataclass(frozen=True, kw_only=True)
class Quote:
    """Words that a message forwards or replies to. They stay their author's, and never carry the sender's authority."""

    author: str
    """The author's name as the service shows it, or empty if it is unknown."""
    text: str
    forwarded: bool = False
    """True if the sender passed these words on, and False if the message replies to them."""


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """A Trigger as its Source read it, before the Gate."""

    key: str
    """Identifies the event within its Source, however often and by whichever way it arrives."""
    room: str
    """The room's id with the Source's name in front: `slack:C024BE91L`, `github:acme/shop`."""
    thread: str
    """Identifies the thread within the room. A top-level chat message starts its own."""
    sender: str
    """An account that the sender cannot choose freely, with the Source's name in front: `slack:U061F7AUR`."""
    text: str
    """The sender's own words in Markdown, with mentions spelled `@name`. A leading mention of the agent is left out.

    A Source need not shorten it or its quotes, since intake does that.
    """
    quotes: tuple[Quote, ...] = ()
    kind: TriggerKind = TriggerKind.MESSAGE
    time: datetime | None = None
    """When it was sent. The rate limit counts by this, so a Source whose senders can choose it must set `backdated`."""
    backdated: bool = False
    """Its `time` is earlier than it can have reached the service."""
    sender_name: str = ""
    room_name: str = ""
    """What people call the room, if its id does not say. It is only shown, and never decides anything."""
    url: str = ""
    address: Address = field(default_factory=dict)
    attachments: tuple[Attachment, ...] = ()

    addressed: bool = False
    """It mentions the agent, replies directly to it, or is a direct message."""
    bot: bool = False
    own: bool = False
    """The agent wrote it."""
    member: bool = False
    """The sender belongs to the room: is in the group, or may write to the repository."""
    private: bool = False
    """Only those invited can read the room."""
    public: bool | None = None
    """Whether strangers can read the repository. Only a forge says so."""
    direct: bool = False
    """The room is a chat between the sender and the agent, which nobody else can ever join."""
    one_to_one: bool = False
    """Only the sender and the agent are in the room now, though others can be invited."""
    history: bool = False
    """It happened before the Source first started, so it serves as context and never starts work."""
    drop: str = ""
    """Why the Source rules it out, such as a bounce or a failed DMARC check. It is recorded, and no model sees it."""

    edits: str = ""
    """The key of the Trigger that this one corrects."""
    deletes: str = ""
    """The key of a Trigger whose message has been deleted. What that asked for is called off, and nothing is stored."""
    leavers: tuple[str, ...] = ()
    """The accounts that have left the room, and so may no longer read it. Nothing is stored."""
    follows: tuple[str, ...] = ()
    """Keys of earlier messages in its reply chain, nearest first. It joins the thread of the first one known."""
    commit: str = ""
    """The commit that a push or a CI result is about."""
    fingerprint: str = ""
    """Is the same for all alerts about one error within a room. The first line of `text` then names that error."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message for a Source to send."""

    key: str
    """An idempotency key of 32 hexadecimal digits, which is the same on every attempt."""
    room: str
    thread: str
    """The thread to write in. It is empty for a new top-level message, which has no `address` either."""
    text: str
    """Markdown that a model wrote, and which therefore must be escaped like any untrusted text."""
    details: str = ""
    """The long form of an answer that `text` sums up. A chat puts it one click away; a forge or a mail appends it."""
    address: Address = field(default_factory=dict)
    files: tuple[Attachment, ...] = ()
    """Only a Source that `encloses_files` is given any."""
    is_status: bool = False
    """It is a status line, which `Source.edit` will change. It should notify nobody."""
    created: float = 0
    """When it was queued. A search for an earlier attempt need not go back further."""


@dataclass(frozen=True, kw_only=True)
class Reaction:
    """A reaction for a Source to put on a request, to show that it was taken on."""

    room: str
    address: Address


@dataclass(frozen=True)
class CheckResult:
    """One line of `superagent doctor`."""

    ok: bool
    text: str
    """Says what was tried and found and, if that is a fault, the remedy."""

"""Every table. The classes declare columns and give rows their types; no ORM session is ever made."""

from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, BigInteger, Dialect, Double, Index, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class AnyText(TypeDecorator[str]):
    """Takes every Python string: PostgreSQL refuses NUL, and UTF-8 has no lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


Id = Annotated[int, mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)]
Key = Annotated[str, mapped_column(primary_key=True)]
Ref = Annotated[int, mapped_column(index=True)]
Words = Annotated[str, mapped_column(default="")]
Flag = Annotated[bool, mapped_column(default=False)]
Count = Annotated[int, mapped_column(default=0)]
Amount = Annotated[float, mapped_column(default=0.0)]
Json = Annotated[dict[str, Any], mapped_column(JSON, default=dict)]

# Models, people and steps under way hold on to ids, so SQLite must not hand one out again once its row is deleted.
CITED = {"sqlite_autoincrement": True}


class Row(DeclarativeBase):
    metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})
    type_annotation_map: ClassVar = {str: AnyText, int: BigInteger, float: Double}


class Numbered(Row):
    __abstract__ = True
    id: Mapped[Id] = mapped_column(sort_order=-2)
    created: Mapped[float] = mapped_column(sort_order=-1)


class Trigger(Numbered):
    """A `records.Incoming` after the Gate. What the agent says is kept here too, as `own`."""

    __tablename__ = "triggers"
    __table_args__ = (
        Index(None, "key", unique=True),
        Index(None, "room", "id"),
        Index(None, "room", "thread", "id"),
        Index(None, "sender", "created"),
        Index(None, "decision", "id"),
        CITED,
    )
    key: Mapped[str]
    room: Mapped[str]
    thread: Mapped[str]
    kind: Mapped[str]
    sender: Mapped[str]
    sender_name: Mapped[Words]
    text: Mapped[str]
    time: Mapped[float]
    url: Mapped[Words]
    commit: Mapped[Words]
    address: Mapped[Json]
    has_attachments: Mapped[Flag]
    original_id: Mapped[int | None] = mapped_column(index=True)
    """The Trigger that this one edits."""
    bot: Mapped[Flag]
    own: Mapped[Flag]
    circle: Mapped[Words]
    """Who may read it. Empty for the whole team; else its private room or, in a mailbox, its chain."""

    person: Mapped[str | None]
    """Who sent it, if they are listed."""
    explicit: Mapped[Flag]
    visible: Mapped[Flag]
    """Models may see it, if only as context."""

    decision: Mapped[str | None]
    reason: Mapped[Words]
    answered: Mapped[Flag]
    task_id: Mapped[int | None] = mapped_column(index=True)
    """The Task that it started, or whose Report it is."""
    plan: Mapped[Json]
    """With `would_accept`: the Task that it would have started."""
    mark: Mapped[str | None] = mapped_column(index=True)
    """Whether a person found the Decision `right` or `wrong`."""


class Attachment(Numbered):
    __tablename__ = "attachments"
    __table_args__ = (CITED,)
    trigger_id: Mapped[Ref]
    name: Mapped[str]
    media_type: Mapped[str]
    data: Mapped[bytes]


class Presence(Row):
    """Who has spoken in which circle, which is all we know of who is in it."""

    __tablename__ = "presence"
    person: Mapped[Key]
    circle: Mapped[Key]
    seen: Mapped[float]


class SourceState(Row):
    __tablename__ = "sources"
    name: Mapped[Key]
    cursor: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    heard: Mapped[float | None]
    fault: Mapped[Words]


class Session(Numbered):
    __tablename__ = "sessions"
    __table_args__ = (Index(None, "role", "key", unique=True), Index(None, "slot", "id"), CITED)
    role: Mapped[str]
    key: Mapped[str]
    task_id: Mapped[int | None] = mapped_column(index=True)
    parent_id: Mapped[int | None]
    closed: Mapped[Flag]
    slot: Mapped[Words]
    """A Worker's claim to a slot: none, `wanted` or `held`."""

    version: Mapped[Count]
    """Raised with every change to the transcript, so that a turn that was frozen and replaced cannot commit."""
    steps: Mapped[Count]
    """In the current turn, which goes on while this is above zero."""
    fumbles: Mapped[Count]
    """Steps in a row in which nothing succeeded."""
    strikes: Mapped[Count]
    """Turns in a row that crashed or led nowhere."""
    failures: Mapped[Count]
    """Model calls in a row that failed."""
    failing_since: Mapped[float | None]
    retry_at: Mapped[Amount]
    batch_limit: Mapped[Count]
    """Above zero while its inbox is read in smaller batches, to find the Event that the model refuses."""

    first_entry: Mapped[Count]
    """Entries before this one are compacted into `preamble`."""
    preamble: Mapped[Words]
    tokens: Mapped[Count]
    """The estimated size of the entries from `first_entry` on."""
    facts: Mapped[Json]
    """What the model was last told about the store, so that only changes need telling."""


class Event(Numbered):
    __tablename__ = "events"
    __table_args__ = (Index(None, "session_id", "state", "rank", "id"), CITED)
    session_id: Mapped[int]
    text: Mapped[Words]
    trigger_id: Mapped[int | None] = mapped_column(index=True)
    report_id: Mapped[int | None] = mapped_column(index=True)
    rank: Mapped[Count]
    """Lower goes first."""
    due: Mapped[float | None]
    """When it calls for a step; None if it only waits for the next one."""
    state: Mapped[str] = mapped_column(default="unread")
    """`unread`, then `shown` until the turn ends and it is deleted."""


class Entry(Numbered):
    """One piece of a transcript: `input` for the model, its `reply`, or a tool's `result`."""

    __tablename__ = "entries"
    __table_args__ = (Index(None, "session_id", "id"), CITED)
    session_id: Mapped[int]
    kind: Mapped[str]
    text: Mapped[str]
    data: Mapped[Json]


class Call(Numbered):
    """One model call. Until it is settled it counts with what was reserved for it."""

    __tablename__ = "calls"
    session_id: Mapped[int | None]
    task_id: Mapped[int | None] = mapped_column(index=True)
    role: Mapped[str]
    model: Mapped[str]
    inferred: Mapped[bool]
    priced: Mapped[bool]
    usd: Mapped[Amount]
    input_tokens: Mapped[Count]
    cached_tokens: Mapped[Count]
    output_tokens: Mapped[Count]
    events: Mapped[Count]
    seconds: Mapped[float | None]
    error: Mapped[Words]


class Spend(Row):
    """The sums of `calls`, kept so that a budget check does not grow with the day."""

    __tablename__ = "spend"
    day: Mapped[Key]
    role: Mapped[Key]
    inferred: Mapped[bool] = mapped_column(primary_key=True)
    usd: Mapped[Amount]
    calls: Mapped[Count]
    input_tokens: Mapped[Count]
    cached_tokens: Mapped[Count]
    output_tokens: Mapped[Count]
    unpriced_tokens: Mapped[Count]


class Task(Numbered):
    __tablename__ = "tasks"
    __table_args__ = (Index(None, "state", "id"), CITED)
    title: Mapped[str]
    brief: Mapped[str]
    trigger_id: Mapped[Ref]
    session_id: Mapped[Count]
    requester: Mapped[str | None]
    room: Mapped[str]
    circle: Mapped[str]
    quiet: Mapped[bool]
    rule: Mapped[str | None]

    state: Mapped[str] = mapped_column(default="queued")
    waiting_for: Mapped[Words]
    reason: Mapped[Words]
    """Why it waits or how it ended, in words."""
    question: Mapped[Words]
    deadline: Mapped[float | None]
    ended: Mapped[float | None] = mapped_column(index=True)
    told: Mapped[Json]
    """The notices that its requester already had."""
    dismissed: Mapped[Flag]
    usd: Mapped[Amount]
    unpriced_tokens: Mapped[Count]

    repo: Mapped[str | None]
    pull_request: Mapped[Words]
    """The thread on the forge that it was asked about, which may turn out to be an issue."""
    machine: Mapped[str | None]
    workspace: Mapped[str]
    """The name of its folder on the Machine."""
    checkout: Mapped[Json]
    """Empty until the Workspace is ready; then what was checked out."""
    recalled: Mapped[list[int]] = mapped_column(JSON, default=list)
    """The Triggers that its Workers have looked up."""
    ci_failures: Mapped[Json]
    """The commits that have failed CI since a person last wrote."""
    progress: Mapped[Json]
    """What the Watchdog's rounds have seen of it."""


class Request(Numbered):
    """A Trigger that was given to a Task: the one that started it, or a follow-up."""

    __tablename__ = "requests"
    __table_args__ = (Index(None, "task_id", "trigger_id", unique=True),)
    task_id: Mapped[int]
    trigger_id: Mapped[Ref]
    answered: Mapped[Flag]


class Subscription(Row):
    __tablename__ = "subscriptions"
    room: Mapped[Key]
    thread: Mapped[Key]
    task_id: Mapped[int] = mapped_column(primary_key=True, index=True)


class Report(Numbered):
    """Something that people are owed, on its way through the Router."""

    __tablename__ = "reports"
    __table_args__ = (CITED,)
    task_id: Mapped[Ref]
    outcome: Mapped[str]
    summary: Mapped[str]
    footer: Mapped[Words]
    """What code adds to whatever is sent, such as the Proposal's link."""
    room: Mapped[str]
    trigger_id: Mapped[int | None]
    """What it answers; None for a new message in the room."""
    sent: Mapped[Flag]


class Job(Numbered):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "machine"), Index(None, "session_id", "awaited"), CITED)
    key: Mapped[str]
    """Names it on its Machine, which may outlive this database."""
    kind: Mapped[str]
    label: Mapped[str]
    arguments: Mapped[Json]
    task_id: Mapped[Ref]
    session_id: Mapped[int | None]
    machine: Mapped[str]
    after: Mapped[int | None]
    """The Job that must end first."""
    call: Mapped[Json]
    """The tool call that started it."""
    awaited: Mapped[Flag]
    """That call has no result yet."""
    state: Mapped[str]
    """`held`, `running`, `stopping`, `elsewhere` (with the outbox or a child Session) or `done`."""
    pinned: Mapped[Json]
    """What it learnt from outside, so that it takes the same course when it is resumed."""
    output: Mapped[Words]
    """The end of the output while it runs, then the result."""
    ok: Mapped[Flag]
    ended: Mapped[float | None]


class Machine(Numbered):
    __tablename__ = "machines"
    name: Mapped[str] = mapped_column(index=True, unique=True)
    owner: Mapped[str | None]
    token_hash: Mapped[str | None] = mapped_column(index=True)
    link: Mapped[Words]
    """Names the connection that drives it; empty while it is offline."""
    seen: Mapped[Amount]
    traits: Mapped[Json]


class Proposal(Numbered):
    __tablename__ = "proposals"
    __table_args__ = (Index(None, "repo", "state"), CITED)
    task_id: Mapped[Ref]
    job_id: Mapped[int]
    repo: Mapped[str]
    title: Mapped[str]
    body: Mapped[str]
    commit: Mapped[str]
    base: Mapped[str]
    branch: Mapped[str]
    bundle: Mapped[bytes | None]
    """The commit itself until it is pushed, since any replica may be the one to push it."""
    diff: Mapped[str]
    proof: Mapped[Json]
    fingerprint: Mapped[list[str]] = mapped_column(JSON)
    draft: Mapped[Flag]
    quiet: Mapped[Flag]
    state: Mapped[str]
    """`held`, `declined`, `pending`, `withdrawn`, `branch`, `open`, `superseded`, `merged` or `closed`."""
    url: Mapped[Words]
    thread: Mapped[Words]


class Effect(Numbered):
    __tablename__ = "effects"
    __table_args__ = (Index(None, "key", unique=True), Index(None, "state", "lane", "id"))
    key: Mapped[str]
    kind: Mapped[str]
    lane: Mapped[str]
    """Effects of one lane leave in order."""
    task_id: Mapped[int | None] = mapped_column(index=True)
    payload: Mapped[Json]
    state: Mapped[str] = mapped_column(default="pending")
    """`pending`, `sending`, `sent`, `refused` or `cancelled`."""
    uncertain: Mapped[Flag]
    attempts: Mapped[Count]
    retry_at: Mapped[Amount]
    error: Mapped[Words]


class Revision(Numbered):
    """One version of a prompt, Rule, filter or the mode. The newest of each name is in force."""

    __tablename__ = "revisions"
    __table_args__ = (Index(None, "kind", "name", "id"), CITED)
    kind: Mapped[str]
    name: Mapped[str]
    text: Mapped[str]
    author: Mapped[str]


class Incident(Numbered):
    __tablename__ = "incidents"
    __table_args__ = (CITED,)
    key: Mapped[str] = mapped_column(index=True)
    text: Mapped[str]
    alerted: Mapped[Flag]
    ended: Mapped[float | None] = mapped_column(index=True)


class Note(Numbered):
    __tablename__ = "notes"
    __table_args__ = (CITED,)
    text: Mapped[str]
    person: Mapped[str]
    room: Mapped[str]
    circle: Mapped[str]
    trigger_id: Mapped[Ref]


class Reminder(Numbered):
    __tablename__ = "reminders"
    __table_args__ = (CITED,)
    text: Mapped[str]
    person: Mapped[str] = mapped_column(index=True)
    room: Mapped[str]
    circle: Mapped[str]
    trigger_id: Mapped[Ref]
    cron: Mapped[Words]
    due: Mapped[float]


class Card(Numbered):
    """What `recall` searches. The full-text index over `terms` differs by database and is made by the migration."""

    __tablename__ = "cards"
    __table_args__ = (Index(None, "kind", "row_id"),)
    kind: Mapped[str]
    row_id: Mapped[int]
    room: Mapped[str]
    circle: Mapped[str]
    terms: Mapped[str]


class Token(Numbered):
    """A person's token, or a browser's cookie that was got with a token."""

    __tablename__ = "tokens"
    __table_args__ = (CITED,)
    hash: Mapped[str] = mapped_column(index=True, unique=True)
    person: Mapped[str]
    parent_hash: Mapped[str | None]
    expires: Mapped[float | None]


class Wake(Row):
    """A handler that is enqueued and has not yet begun, so that one more reason to run it costs nothing."""

    __tablename__ = "wakes"
    kind: Mapped[Key]
    key: Mapped[Key]
    since: Mapped[float]


class Timer(Row):
    __tablename__ = "timers"
    kind: Mapped[Key]
    key: Mapped[Key]
    due: Mapped[float] = mapped_column(index=True)

"""Every table. The classes declare columns and give rows their types; no ORM session is ever made."""

from typing import Any, ClassVar, dataclass_transform

from sqlalchemy import JSON, BigInteger, CheckConstraint, Double, Index, Integer, MetaData
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from superagent.config.models import RoleName
from superagent.connectors.forges.base import OpenIssue
from superagent.connectors.records import Quote, TriggerKind
from superagent.machine.protocol import Traits
from superagent.store import kinds as k
from superagent.store.columns import AnyText, choice, column, document, json_object, one_of, reference
from superagent.store.documents import (
    Checkout,
    KeptTest,
    Pins,
    Plan,
    Policy,
    Progress,
    Proof,
    Review,
    ToolCall,
    TurningPoint,
)

# Models, people and steps under way hold on to ids, so SQLite must not hand one out again once its row is deleted.
CITED = {"sqlite_autoincrement": True}


@dataclass_transform(kw_only_default=True)
class Row(DeclarativeBase):
    """The base of all tables. mypy treats them as dataclasses, and so checks the columns that `Tx.update` is given."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar = {str: AnyText, int: BigInteger, float: Double}


class Numbered(Row):
    __abstract__ = True
    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True, sort_order=-2)
    created: Mapped[float] = mapped_column(sort_order=-1)


class Trigger(Numbered):
    """A `records.Incoming` with the Gate's verdict on it. The agent's own messages are here too, marked `own`."""

    __tablename__ = "triggers"
    __table_args__ = (
        Index(None, "key", unique=True),
        Index(None, "room", "id"),
        Index(None, "room", "thread", "id"),
        Index(None, "sender", "created"),
        Index(None, "decision", "id"),
        one_of("decision", k.Decision),
        one_of("mark", k.Mark),
        CITED,
    )
    key: Mapped[str] = column()
    room: Mapped[str] = column()
    thread: Mapped[str] = column()
    kind: Mapped[TriggerKind] = choice(TriggerKind)
    sender: Mapped[str] = column()
    sender_name: Mapped[str] = column("")
    text: Mapped[str] = column()
    quotes: Mapped[tuple[Quote, ...]] = document(tuple[Quote, ...], ())
    details: Mapped[str] = column("")
    """For the agent's own message: the long answer that `text` sums up."""
    time: Mapped[float] = column()
    url: Mapped[str] = column("")
    commit: Mapped[str] = column("")
    address: Mapped[dict[str, Any]] = json_object()
    has_attachments: Mapped[bool] = column(False)
    original_id: Mapped[int | None] = reference("triggers", "SET NULL")
    """The Trigger that this one edits."""
    bot: Mapped[bool] = column(False)
    own: Mapped[bool] = column(False)
    circle: Mapped[str] = column("")
    """Says who may read it: empty for the whole team, or else the name of its private room or mail chain."""

    person: Mapped[str | None] = column()
    """The sender's name, if the sender is listed."""
    explicit: Mapped[bool] = column(False)
    visible: Mapped[bool] = column(False)
    """Whether models may see it, if only as context."""

    decision: Mapped[k.Decision | None] = choice(k.Decision)
    """It is None while the Trigger waits to be judged. Only `domain/decisions.py` changes it."""
    reason: Mapped[str] = column("")
    ground: Mapped[k.Ground | None] = choice(k.Ground)
    repeats: Mapped[int] = column(0)
    """How many more were dropped after it, and only counted."""
    answered: Mapped[bool] = column(False)
    task_id: Mapped[int | None] = reference("tasks", "SET NULL")
    """The Task that it started or, for the agent's own message, the Task that it speaks for."""
    plan: Mapped[Plan | None] = document(Plan)
    """The Task that it would have started, had its room not been only observed."""
    mark: Mapped[k.Mark | None] = choice(k.Mark, index=True)
    """What a person thought of the Decision."""


class Attachment(Numbered):
    """A file of a message, or else one that a Task has to show."""

    __tablename__ = "attachments"
    __table_args__ = (CITED,)
    trigger_id: Mapped[int | None] = reference("triggers", "CASCADE")
    task_id: Mapped[int | None] = reference("tasks", "CASCADE")
    name: Mapped[str] = column()
    media_type: Mapped[str] = column()
    data: Mapped[bytes] = column()
    side: Mapped[str] = column("")
    """For a picture that a Proof has collected: `before` or `after` the change. For a backlog's, `verdict`."""
    uploads: Mapped[dict[str, str]] = json_object()
    """Its address in each room of a forge that it was uploaded to."""


class Presence(Row):
    """Records when a person last spoke in a circle. Speaking there is the only evidence of membership we have."""

    __tablename__ = "presence"
    __table_args__ = (Index(None, "circle"),)
    person: Mapped[str] = column(key=True)
    circle: Mapped[str] = column(key=True)
    seen: Mapped[float] = column()
    alone: Mapped[bool] = column(False)
    """Whether the circle is the person's direct chat with the agent."""


class Departure(Row):
    """Records when an account last left a room, so that what it wrote before is no evidence of membership."""

    __tablename__ = "departures"
    room: Mapped[str] = column(key=True)
    account: Mapped[str] = column(key=True)
    time: Mapped[float] = column()


class RoomName(Row):
    """What a room is called in its service, where its id does not say."""

    __tablename__ = "room_names"
    room: Mapped[str] = column(key=True)
    name: Mapped[str] = column()


class Visibility(Row):
    """Whether strangers can read a repository's room, as its forge has last said."""

    __tablename__ = "visibilities"
    room: Mapped[str] = column(key=True)
    public: Mapped[bool] = column()


class SourceState(Row):
    __tablename__ = "sources"
    name: Mapped[str] = column(key=True)
    cursor: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    heard: Mapped[float | None] = column()
    fault: Mapped[str] = column("")


class Session(Numbered):
    __tablename__ = "sessions"
    __table_args__ = (Index(None, "role", "circle"), Index(None, "slot", "id"), one_of("slot", k.Slot), CITED)
    role: Mapped[RoleName] = choice(RoleName)
    circle: Mapped[str] = column("")
    """For a Router, screen or Watchdog: the private room or mail chain that it reads. The open rooms share theirs."""
    public_room: Mapped[str] = column("")
    """For a Router: the one room that it reads, if strangers can read its answers."""
    shard: Mapped[int] = column(0)
    """For a Router or screen of open rooms: which of the `router.shards` it reads."""
    part: Mapped[int] = column(0)
    """Which part of that shard it reads, while the shard is split."""
    trigger_id: Mapped[int | None] = column()
    """For the Watchdog: the maintainer's message that it answers. The Session of its rounds has none."""
    job_id: Mapped[int | None] = column(index=True)
    """For a Reviewer or a subtask's Worker: the Job that it carries out."""
    task_id: Mapped[int | None] = reference("tasks", "CASCADE")
    parent_id: Mapped[int | None] = column()
    """The Session that gave this one its subtask."""
    closed: Mapped[bool] = column(False)
    slot: Mapped[k.Slot] = choice(k.Slot, k.Slot.NONE)

    version: Mapped[int] = column(0)
    """Rises with every change to the transcript, and `step.commit` drops a reply to an older version."""
    steps: Mapped[int] = column(0)
    """Counts the steps of the current turn. It is zero between turns."""
    fumbles: Mapped[int] = column(0)
    """Counts the steps in a row in which every tool call was refused."""
    strikes: Mapped[int] = column(0)
    """Counts the turns in a row that crashed or ended with no result."""
    failures: Mapped[int] = column(0)
    """Counts the model calls in a row that failed."""
    failing_since: Mapped[float | None] = column()
    retry_at: Mapped[float] = column(0.0)
    batch_limit: Mapped[int] = column(0)
    """Above zero, it limits the size of a batch, to find the one Event that the model refuses."""
    narrowed: Mapped[bool] = column(False)
    """For a Worker: the provider refused its first request, so the chat around its Task's request is left out."""
    cut_offs: Mapped[int] = column(0)
    """Counts the replies that were cut off. Each doubles the limit on its replies."""

    parts: Mapped[int] = column(1)
    """For a Router or screen: among how many Sessions its rooms are divided while they are busy."""
    first_entry: Mapped[int] = column(0)
    """Entries before this one have been compacted into `preamble`."""
    preamble: Mapped[str] = column("")
    tokens: Mapped[int] = column(0)
    """The estimated size of the entries from `first_entry` on."""
    plan: Mapped[str] = column("")
    """A Worker's own plan and notes, which compaction keeps."""
    facts: Mapped[dict[str, str]] = json_object()
    """The state that the model was last told, so that the next step need tell only what has changed."""


class Event(Numbered):
    """An item in a Session's inbox: a Trigger, a Report or a notice from code."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "session_id", "state", "rank", "id"), one_of("state", k.EventState), CITED)
    session_id: Mapped[int] = reference("sessions", "CASCADE", index=False)
    text: Mapped[str] = column("")
    trigger_id: Mapped[int | None] = reference("triggers")
    report_id: Mapped[int | None] = reference("reports", "CASCADE")
    rank: Mapped[int] = column(0)
    """Events of a lower rank are read first."""
    due: Mapped[float | None] = column()
    """When it wakes its Session. With None it wakes nothing, and is read in whichever step comes next."""
    state: Mapped[k.EventState] = choice(k.EventState, k.EventState.UNREAD)


class Entry(Numbered):
    """One piece of a transcript. `loop/transcript.py` has the shape of `data` for each kind."""

    __tablename__ = "entries"
    __table_args__ = (Index(None, "session_id", "id"), CITED)
    session_id: Mapped[int] = reference("sessions", "CASCADE", index=False)
    kind: Mapped[k.EntryKind] = choice(k.EntryKind)
    text: Mapped[str] = column()
    data: Mapped[dict[str, Any]] = json_object()


class Call(Numbered):
    """One model call. Until its answer has come, it holds the most that it can cost. A crash leaves it so."""

    __tablename__ = "calls"
    __table_args__ = (Index(None, "role", "id"),)
    session_id: Mapped[int | None] = column()
    task_id: Mapped[int | None] = reference("tasks", "SET NULL")
    backlog_id: Mapped[int | None] = column()
    """The backlog whose budget it was reserved from. It is settled there, whatever has become of its Task."""
    role: Mapped[RoleName] = choice(RoleName)
    model: Mapped[str] = column()
    inferred: Mapped[bool] = column()
    priced: Mapped[bool] = column()
    usd: Mapped[float] = column(0.0)
    input_tokens: Mapped[int] = column(0)
    cached_tokens: Mapped[int] = column(0)
    output_tokens: Mapped[int] = column(0)
    events: Mapped[int] = column(0)
    attempt: Mapped[int] = column(0)
    """How many calls of its Session had failed in a row before it. Each failure moves on to the next fallback."""
    seconds: Mapped[float | None] = column(index=True)
    error: Mapped[str] = column("")


class Spend(Row):
    """The sums of `calls`, kept so that checking a budget costs the same however many calls the day has had."""

    __tablename__ = "spend"
    day: Mapped[str] = column(key=True)
    role: Mapped[RoleName] = choice(RoleName, key=True)
    inferred: Mapped[bool] = column(key=True)
    usd: Mapped[float] = column(0.0)
    calls: Mapped[int] = column(0)
    input_tokens: Mapped[int] = column(0)
    cached_tokens: Mapped[int] = column(0)
    output_tokens: Mapped[int] = column(0)
    unpriced_tokens: Mapped[int] = column(0)


class Task(Numbered):
    """One piece of work with one Worker. Only `domain/tasks/record.py` writes it."""

    __tablename__ = "tasks"
    __table_args__ = (
        Index(None, "state", "id"),
        one_of("state", k.TaskState),
        CheckConstraint("(state = 'waiting') = (waiting_for IS NOT NULL)", "waiting_for"),
        CheckConstraint("(state IN ('queued', 'working', 'waiting')) = (ended IS NULL)", "ended"),
        CITED,
    )
    title: Mapped[str] = column()
    brief: Mapped[str] = column()
    trigger_id: Mapped[int] = reference("triggers")
    session_id: Mapped[int] = column(0)
    """Its Worker's Session, which is deleted some time after the Task has ended."""
    requester: Mapped[str | None] = column()
    room: Mapped[str] = column()
    circle: Mapped[str] = column()
    quiet: Mapped[bool] = column()
    """Whether nobody waits for it. It then speaks only with a Proposal, and gives way in the budget and the slots."""
    rule: Mapped[str | None] = column()
    policy: Mapped[Policy] = document(Policy, Policy())

    state: Mapped[k.TaskState] = choice(k.TaskState, k.TaskState.QUEUED)
    waiting_for: Mapped[k.WaitingFor | None] = choice(k.WaitingFor)
    reason: Mapped[str] = column("")
    """Tells people why it waits or how it ended."""
    question: Mapped[str] = column("")
    deadline: Mapped[float | None] = column()
    ended: Mapped[float | None] = column(index=True)
    dismissed: Mapped[bool] = column(False)
    usd: Mapped[float] = column(0.0)
    unpriced_tokens: Mapped[int] = column(0)
    usd_limit: Mapped[float | None] = column()
    token_limit: Mapped[int | None] = column()
    """This and `usd_limit` replace the settings' budget once a maintainer has raised it."""
    follows_id: Mapped[int | None] = column()
    """The ended Task whose work it goes on with."""

    repo: Mapped[str | None] = column()
    base: Mapped[str] = column("")
    """The branch that it was asked to start from, if that is not the repository's base."""
    pull_request: Mapped[str] = column("")
    """The thread on the forge that it was asked about, which may turn out to be an issue."""
    machine: Mapped[str | None] = column()
    workspace: Mapped[str] = column()
    """The name of its folder on the Machine."""
    checkout: Mapped[Checkout | None] = document(Checkout)
    """It is None until the Workspace is ready."""
    ci_failures: Mapped[tuple[str, ...]] = document(tuple[str, ...], ())
    """The commits that have failed CI since a person last wrote."""
    refused_hosts: Mapped[tuple[str, ...]] = document(tuple[str, ...], ())
    allowed_hosts: Mapped[tuple[str, ...]] = document(tuple[str, ...], ())
    """What a maintainer has let it reach, besides its repository's `allow_hosts`."""
    progress: Mapped[Progress] = document(Progress, Progress())


class Notice(Numbered):
    """Something that a Task has told people, recorded so that it does not tell them twice."""

    __tablename__ = "notices"
    __table_args__ = (CITED,)
    task_id: Mapped[int] = reference("tasks", "CASCADE")
    occasion: Mapped[k.Occasion] = choice(k.Occasion)
    subject: Mapped[str] = column("")
    """Tells apart the notices of one occasion, such as by their commit."""


class Finding(Numbered):
    """One suspected bug. Only `domain/findings.py` writes it."""

    __tablename__ = "findings"
    __table_args__ = (
        Index(None, "room", "fingerprint"),
        Index(None, "state", "mentioned"),
        one_of("state", k.FindingState),
        CITED,
    )
    title: Mapped[str] = column()
    state: Mapped[k.FindingState] = choice(k.FindingState, k.FindingState.NOTICED)
    room: Mapped[str] = column()
    circle: Mapped[str] = column()
    """That of its first mention. Each later mention is shown only to those who may read its own room."""
    fingerprint: Mapped[str] = column("")
    """What an error tracker or CI knows the bug by."""
    diagnosis: Mapped[str] = column("")
    reason: Mapped[str] = column("")
    """Why it is closed, or what the last Task made of it."""
    issue_url: Mapped[str] = column("")
    repo: Mapped[str | None] = column()
    mentions: Mapped[int] = column(0)
    mentioned: Mapped[float] = column()
    counted: Mapped[tuple[str, ...]] = document(tuple[str, ...], ())
    """Digests of the keys of the latest events that were only counted, so that none is counted twice."""
    task_id: Mapped[int | None] = reference("tasks", "SET NULL")
    merged_into: Mapped[int | None] = column()
    look_again: Mapped[float | None] = column()
    """If someone has taken the bug: when the Router gets it back."""
    test: Mapped[KeptTest | None] = document(KeptTest)
    bundle: Mapped[bytes | None] = column()
    test_task_id: Mapped[int | None] = column()
    """The Task that wrote the kept test. Its reruns are Jobs of that Task."""
    tested: Mapped[float] = column(0.0)
    tested_on: Mapped[str] = column("")
    """The base commit on which the kept test was last run."""
    failed_on: Mapped[str] = column("")
    """The commit on which it was last seen to fail."""
    turning_point: Mapped[TurningPoint | None] = document(TurningPoint)
    failing_in_ci: Mapped[tuple[str, ...]] = document(tuple[str, ...], ())
    """The tests of the default branch's CI whose failure it stands for."""
    closed: Mapped[float | None] = column()


class Mention(Row):
    __tablename__ = "mentions"
    finding_id: Mapped[int] = reference("findings", "CASCADE", index=False, key=True)
    trigger_id: Mapped[int] = reference("triggers", "CASCADE", key=True)


class Backlog(Numbered):
    """One pass through a repository's open issues."""

    __tablename__ = "backlogs"
    __table_args__ = (CITED,)
    repo: Mapped[str] = column()
    origin: Mapped[k.BacklogOrigin] = choice(k.BacklogOrigin)
    person: Mapped[str] = column()
    trigger_id: Mapped[int | None] = reference("triggers", "SET NULL")
    """The message that asked for it, which is answered at its end."""
    label: Mapped[str] = column("")
    most: Mapped[int | None] = column()
    publishes: Mapped[bool] = column(False)
    usd_limit: Mapped[float] = column()
    usd: Mapped[float] = column(0.0)
    numbers: Mapped[tuple[int, ...] | None] = document(tuple[int, ...])
    """Its issues. It is None until they are listed."""
    reason: Mapped[str] = column("")
    """Why it does not get through all of them."""
    failed: Mapped[bool] = column(False)
    ended: Mapped[float | None] = column()


class Issue(Numbered):
    """A bug report that a backlog has listed, with the verdict of its last look. Only `domain/issues.py` writes it."""

    __tablename__ = "issues"
    __table_args__ = (Index(None, "repo", "number", unique=True), CITED)
    repo: Mapped[str] = column()
    number: Mapped[int] = column()
    report: Mapped[OpenIssue] = document(OpenIssue)
    backlog_id: Mapped[int] = reference("backlogs", "CASCADE")
    """The Backlog that listed it last, whose budget pays for its Task."""
    due: Mapped[bool] = column(True)
    """Whether it is new, or may have changed since its last look."""
    digest: Mapped[str] = column("")
    """Stands for the words that were looked at. It is empty if the look is to be repeated even for the same."""
    task_id: Mapped[int | None] = reference("tasks", "SET NULL")
    finding_id: Mapped[int | None] = reference("findings", "SET NULL")
    verdict: Mapped[k.IssueVerdict | None] = choice(k.IssueVerdict)
    """It is `confirmed` for all that a test has shown. `issues.verdict_of` says what has become of those."""
    reason: Mapped[str] = column("")
    test_passes: Mapped[bool] = column(False)
    """Whether its Worker has offered a test that passes both now and at the time of the report."""
    bisected: Mapped[bool] = column(False)
    published: Mapped[bool] = column(False)
    held_back: Mapped[str] = column("")
    """Why its fix or its comment has not gone out, though its verdict is published."""


class Request(Numbered):
    """A Trigger that was given to a Task: the one that started it, or a follow-up."""

    __tablename__ = "requests"
    __table_args__ = (Index(None, "task_id", "trigger_id", unique=True),)
    task_id: Mapped[int] = reference("tasks", "CASCADE", index=False)
    trigger_id: Mapped[int] = reference("triggers")
    answered: Mapped[bool] = column(False)


class Subscription(Row):
    __tablename__ = "subscriptions"
    room: Mapped[str] = column(key=True)
    thread: Mapped[str] = column(key=True)
    task_id: Mapped[int] = reference("tasks", "CASCADE", key=True)


class Report(Numbered):
    """A Worker's message for people, on its way to them through the Router."""

    __tablename__ = "reports"
    __table_args__ = (CITED,)
    task_id: Mapped[int] = reference("tasks", "CASCADE")
    outcome: Mapped[k.Outcome] = choice(k.Outcome)
    summary: Mapped[str] = column()
    details: Mapped[str] = column("")
    footer: Mapped[str] = column("")
    """What code adds to whatever is sent, such as the Proposal's link."""
    files: Mapped[tuple[int, ...]] = document(tuple[int, ...], ())
    """The Attachments that go with it."""
    room: Mapped[str] = column()
    trigger_id: Mapped[int | None] = column()
    """The Trigger that it answers, or None for a new message in the room."""
    sent: Mapped[bool] = column(False)


class Job(Numbered):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "machine"),
        Index(None, "session_id", "awaited"),
        one_of("state", k.JobState),
        CheckConstraint("(state = 'done') = (result IS NOT NULL)", "result"),
        CITED,
    )
    key: Mapped[str] = column()
    """Its name on its Machine. The id would not do, because a Machine may outlive this database."""
    kind: Mapped[k.JobKind] = choice(k.JobKind)
    label: Mapped[str] = column()
    arguments: Mapped[dict[str, Any]] = json_object()
    """Its kind's class in `domain/job_arguments.py` reads and writes this."""
    task_id: Mapped[int] = reference("tasks", "CASCADE")
    session_id: Mapped[int | None] = reference("sessions", "SET NULL", index=False)
    """The Session that is told its result."""
    machine: Mapped[str] = column()
    after: Mapped[int | None] = column()
    """The Job that must end before this one starts."""
    call: Mapped[ToolCall | None] = document(ToolCall)
    awaited: Mapped[bool] = column(False)
    """Whether the tool call that started it still has no result."""
    state: Mapped[k.JobState] = choice(k.JobState)
    pinned: Mapped[Pins] = document(Pins, Pins())
    """What it has learnt from outside, kept so that it takes the same course when it is resumed."""
    output: Mapped[str] = column("")
    """The end of the output while it runs, and the text of its result afterwards."""
    result: Mapped[k.JobResult | None] = choice(k.JobResult)
    ended: Mapped[float | None] = column()


class Image(Row):
    """A picture that a Worker has read from its Workspace, or that an MCP tool has returned."""

    __tablename__ = "pictures"
    job_id: Mapped[int] = reference("jobs", "CASCADE", index=False, key=True)
    number: Mapped[int] = column(0, key=True)
    media_type: Mapped[str] = column()
    data: Mapped[bytes] = column()
    shown: Mapped[bool] = column(False)


class Machine(Numbered):
    __tablename__ = "machines"
    name: Mapped[str] = mapped_column(index=True, unique=True)
    owner: Mapped[str | None] = column()
    added_by: Mapped[str | None] = column()
    """The person who was shown its token."""
    token_hash: Mapped[str | None] = column(index=True)
    link: Mapped[str] = column("")
    """The id of the `dispatch.Link` that sends it its Jobs. It is empty while the Machine is offline."""
    seen: Mapped[float] = column(0.0)
    traits: Mapped[Traits | None] = document(Traits)


class KeptChange(Row):
    """All that a Task has changed, published or not. It is kept for as long as the Task's transcript."""

    __tablename__ = "kept_changes"
    task_id: Mapped[int] = reference("tasks", "CASCADE", index=False, key=True)
    base: Mapped[str] = column()
    """The commit that the patch applies to."""
    head: Mapped[str] = column()
    """The commit of the Task's branch that the unpublished part was made on. It is empty if there is no branch."""
    patch: Mapped[bytes] = column()
    left_out: Mapped[tuple[str, ...]] = document(tuple[str, ...])
    """The files that the Worker has changed, and that the patch cannot hold."""
    taken: Mapped[float] = column()


class Proposal(Numbered):
    __tablename__ = "proposals"
    __table_args__ = (Index(None, "repo", "state"), one_of("state", k.ProposalState), CITED)
    task_id: Mapped[int] = reference("tasks", "CASCADE")
    job_id: Mapped[int] = column()
    repo: Mapped[str] = column()
    title: Mapped[str] = column()
    body: Mapped[str] = column()
    commit: Mapped[str] = column()
    base: Mapped[str] = column()
    branch: Mapped[str] = column()
    expected: Mapped[str] = column("")
    """The commit at which the branch must still be when this is pushed. It is empty for a new branch."""
    bundle: Mapped[bytes | None] = column()
    """Holds the commit until it is pushed, since any replica may be the one to push it."""
    diff: Mapped[str] = column()
    proof: Mapped[Proof] = document(Proof)
    attachments: Mapped[tuple[int, ...]] = document(tuple[int, ...], ())
    """The ids of its Proof's pictures, and of the files that the Worker has added."""
    review: Mapped[Review | None] = document(Review)
    reason: Mapped[str] = column("")
    """Why people have turned it down."""
    fingerprint: Mapped[tuple[str, ...]] = document(tuple[str, ...])
    draft: Mapped[bool] = column(False)
    quiet: Mapped[bool] = column(False)
    """Whether it was held to the limits of a quiet fix."""
    approved_by: Mapped[str | None] = column()
    state: Mapped[k.ProposalState] = choice(k.ProposalState)
    url: Mapped[str] = column("")
    thread: Mapped[str] = column("")


class Effect(Numbered):
    __tablename__ = "effects"
    __table_args__ = (
        Index(None, "key", unique=True),
        Index(None, "state", "lane", "id"),
        one_of("state", k.EffectState),
    )
    key: Mapped[str] = column()
    kind: Mapped[k.EffectKind] = choice(k.EffectKind)
    lane: Mapped[str] = column()
    """Effects of one lane are sent in order."""
    task_id: Mapped[int | None] = reference("tasks", "SET NULL")
    payload: Mapped[dict[str, Any]] = json_object()
    """Its kind's class in `domain/effects.py` reads and writes this."""
    state: Mapped[k.EffectState] = choice(k.EffectState, k.EffectState.PENDING)
    uncertain: Mapped[bool] = column(False)
    """Whether an earlier attempt may have arrived."""
    attempts: Mapped[int] = column(0)
    retry_at: Mapped[float] = column(0.0)
    error: Mapped[str] = column("")


class Revision(Numbered):
    """One version of a prompt, Rule, filter or the mode. The newest of each name that is no draft is in force."""

    __tablename__ = "revisions"
    __table_args__ = (Index(None, "kind", "name", "id"), CITED)
    kind: Mapped[k.RevisionKind] = choice(k.RevisionKind)
    name: Mapped[str] = column()
    text: Mapped[str] = column()
    author: Mapped[str] = column()
    draft: Mapped[bool] = column(False)


class Incident(Numbered):
    __tablename__ = "incidents"
    __table_args__ = (CITED,)
    kind: Mapped[k.IncidentKind] = choice(k.IncidentKind, k.IncidentKind.FAULT)
    key: Mapped[str] = column(index=True)
    text: Mapped[str] = column()
    alerted: Mapped[bool] = column(False)
    dismissed: Mapped[bool] = column(False)
    ended: Mapped[float | None] = column(index=True)


class Note(Numbered):
    __tablename__ = "notes"
    __table_args__ = (CITED,)
    text: Mapped[str] = column()
    person: Mapped[str] = column()
    room: Mapped[str] = column()
    circle: Mapped[str] = column()
    trigger_id: Mapped[int | None] = reference("triggers", "SET NULL")


class Reminder(Numbered):
    __tablename__ = "reminders"
    __table_args__ = (CITED,)
    text: Mapped[str] = column()
    person: Mapped[str] = column(index=True)
    room: Mapped[str] = column()
    circle: Mapped[str] = column()
    trigger_id: Mapped[int] = reference("triggers")
    cron: Mapped[str] = column("")
    due: Mapped[float] = column()


class Card(Numbered):
    """What `recall` searches. The full-text index over `terms` differs by database and is made by the migration."""

    __tablename__ = "cards"
    __table_args__ = (Index(None, "kind", "row_id"),)
    kind: Mapped[k.CardKind] = choice(k.CardKind)
    row_id: Mapped[int] = column()
    room: Mapped[str] = column()
    circle: Mapped[str] = column()
    terms: Mapped[str] = column()


class Token(Numbered):
    """A person's token, or a browser's cookie that was issued in exchange for a token."""

    __tablename__ = "tokens"
    __table_args__ = (CITED,)
    hash: Mapped[str] = mapped_column(index=True, unique=True)
    person: Mapped[str] = column()
    parent_hash: Mapped[str | None] = column()
    """For a cookie: the token that it stands for."""
    maker_hash: Mapped[str | None] = column()
    """The token that this one was made with. Revoking that revokes this."""
    expires: Mapped[float | None] = column()


class KnownName(Numbered):
    """A name that the settings have had, kept to notice when the same repository or person gets another."""

    __tablename__ = "known_names"
    kind: Mapped[k.NameKind] = choice(k.NameKind)
    name: Mapped[str] = column()
    identity: Mapped[str] = column()


class SettingsCopy(Numbered):
    """The settings file as it was last read, for the replicas that have not read it. There is only one row."""

    __tablename__ = "settings_copies"
    __table_args__ = (CITED,)
    text: Mapped[str] = column()


class FailingWake(Row):
    """A handler whose last run has raised an error. It is retried after ever longer pauses."""

    __tablename__ = "failing_wakes"
    kind: Mapped[k.WakeKind] = choice(k.WakeKind, key=True)
    key: Mapped[str] = column(key=True)
    failures: Mapped[int] = column()
    cause: Mapped[str] = column()


class Timer(Row):
    """A wake that is not due yet."""

    __tablename__ = "timers"
    kind: Mapped[k.WakeKind] = choice(k.WakeKind, key=True)
    key: Mapped[str] = column(key=True)
    due: Mapped[float] = column(index=True)

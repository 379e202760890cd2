"""What the API takes and gives."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints

from superagent.config.settings import ModeInAnyCase
from superagent.config.sources import BUILT_IN
from superagent.connectors.records import MAX_TEXT_CHARS
from superagent.domain import findings, ids, proposals
from superagent.domain.tasks import clearance, queries
from superagent.server.web import files
from superagent.server.web.access import Viewer
from superagent.store import kinds, tables
from superagent.store.kinds import ProposalState
from superagent.store.transaction import Reader

Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARS)]


def _example(**body: JsonValue) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class NewTrigger(Body):
    model_config = _example(key="m1", room="dev", text="Why is the export slow?", addressed=True)
    key: Name
    room: Name
    sender: Name | None = None
    text: Text
    thread: Name | None = None
    addressed: bool = False
    bot: bool = False


class NewMachine(Body):
    model_config = _example(name="laptop")
    name: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=60)]
    owner: Name | None = None


class NewToken(Body):
    model_config = _example(person="lead")
    person: Name


class ModeSetting(Body):
    model_config = _example(mode="auto")
    mode: ModeInAnyCase


class Mark(Body):
    model_config = _example(mark="right")
    mark: kinds.Mark | None


class Approval(Body):
    model_config = _example(commit="3f2a9c1")
    commit: Annotated[str, StringConstraints(max_length=64)] = ""


class Reason(Body):
    model_config = _example(reason="It is meant to work that way.")
    reason: Annotated[str, StringConstraints(max_length=2000)] = ""


class Rejection(Approval, Reason):
    model_config = _example(reason="The rounding is intended.", commit="3f2a9c1")


class Budget(Body):
    model_config = _example(usd=5)
    usd: Annotated[float, Field(gt=0, le=100_000)] | None = None


class Host(Body):
    model_config = _example(host="cdn.example.org")
    host: Annotated[str, Field(max_length=260)]


class InRepo(Body):
    model_config = _example(repo="shop")
    repo: Annotated[str, StringConstraints(max_length=100)] = ""


class Issue(InRepo):
    model_config = _example(title="Totals are a cent short")
    title: Annotated[str, StringConstraints(max_length=200)] = ""


class Merge(Body):
    model_config = _example(into="finding-7")
    into: Name


class Created(BaseModel):
    id: str


class Secret(Created):
    token: str


class File(BaseModel):
    name: str
    url: str
    """It takes the same token."""


class Message(BaseModel):
    id: str
    thread: str
    sender: str
    text: str
    details: str
    from_agent: bool
    files: list[File]
    time: float

    @classmethod
    def of(cls, tx: Reader, row: tables.Trigger) -> Self:
        sender = row.sender.removeprefix(f"{BUILT_IN}:")
        name = ids.name(tables.Trigger, row.id)
        return cls(
            id=name,
            thread=row.thread,
            sender=sender,
            text=row.text,
            details=row.details,
            from_agent=row.own,
            files=[
                File(name=file.name, url=f"/api/files/{ids.name(tables.Attachment, file.id)}")
                for file in files.of_message(tx, row)
            ],
            time=row.time,
        )


class Proposal(BaseModel):
    url: str
    branch: str
    commit: str
    state: str


class Task(BaseModel):
    id: str
    title: str
    trigger: str
    quiet: bool
    state: str
    cost_usd: float
    proposal: Proposal | None
    held_commit: str | None
    obstacle: str | None
    """Why its unpublished fix may not go out now."""
    waiting_for: str | None
    reason: str
    repo: str | None
    machine: str | None
    created: float
    ended: float | None
    refused_hosts: tuple[str, ...]
    allowed_hosts: tuple[str, ...]
    requester: str | None
    question: str
    plan: str

    @classmethod
    def of(cls, tx: Reader, row: tables.Task) -> Self:
        shown = queries.published(tx, row)
        unpublished = proposals.unpublished(tx, row)
        return cls(
            id=ids.name(tables.Task, row.id),
            trigger=ids.name(tables.Trigger, row.trigger_id),
            cost_usd=round(row.usd, 8),
            proposal=Proposal(url=queries.link(shown), branch=shown.branch, commit=shown.commit, state=shown.state)
            if shown
            else None,
            held_commit=unpublished.commit if unpublished and unpublished.state is ProposalState.HELD else None,
            obstacle=clearance.obstacle(tx, unpublished) if unpublished else None,
            waiting_for=row.waiting_for,
            refused_hosts=row.refused_hosts,
            allowed_hosts=row.allowed_hosts,
            requester=row.requester,
            question=row.question,
            plan=queries.plan_of(tx, row),
            **{
                name: getattr(row, name)
                for name in ("title", "quiet", "state", "reason", "repo", "machine", "created", "ended")
            },
        )


class Finding(BaseModel):
    id: str
    title: str
    state: str
    triggers: list[str]
    task: str | None
    mentions: int
    repo: str | None
    diagnosis: str
    reason: str
    issue_url: str
    fixing: bool
    fix: str

    @classmethod
    def of(cls, tx: Reader, row: tables.Finding, viewer: Viewer) -> Self:
        said = findings.mentions_of(tx, row, viewer.sees(tables.Trigger))
        task = findings.main_task_of(tx, row)
        task = task if task and viewer.may_see(task) else None
        fix = findings.fix_of(tx, row)
        return cls(
            id=ids.name(tables.Finding, row.id),
            triggers=[ids.name(tables.Trigger, mention.id) for mention in said],
            task=ids.name(tables.Task, task.id) if task else None,
            fixing=fix is not None,
            fix=queries.link(fix) if fix and task and task.id == fix.task_id else "",
            **{
                name: getattr(row, name)
                for name in ("title", "state", "mentions", "repo", "diagnosis", "reason", "issue_url")
            },
        )


class Decision(BaseModel):
    trigger: str
    decision: str
    reason: str
    mark: str | None
    repeats: int

    @classmethod
    def of(cls, tx: Reader, row: tables.Trigger) -> Self:
        return cls(
            trigger=ids.name(tables.Trigger, row.id),
            decision=row.decision or "",
            reason=row.reason,
            mark=row.mark,
            repeats=row.repeats,
        )


class Machine(BaseModel):
    name: str
    owner: str | None
    online: bool
    sandbox: str | None

    @classmethod
    def of(cls, tx: Reader, row: tables.Machine) -> Self:
        return cls(
            name=row.name, owner=row.owner, online=bool(row.link), sandbox=row.traits.sandbox if row.traits else None
        )


class Note(BaseModel):
    id: str
    person: str
    text: str

    @classmethod
    def of(cls, tx: Reader, row: tables.Note) -> Self:
        return cls(id=ids.name(tables.Note, row.id), person=row.person, text=row.text)


class Token(BaseModel):
    id: str
    person: str
    created: float

    @classmethod
    def of(cls, tx: Reader, row: tables.Token) -> Self:
        return cls(id=ids.name(tables.Token, row.id), person=row.person, created=row.created)


class Line(BaseModel):
    sender: str
    text: str
    addressed: bool


class MarkedCase(BaseModel):
    """A Decision that someone marked, as a case for `superagent eval triage`."""

    id: str
    chat: list[Line]
    label: Literal["act", "notice", "silent"]

"""What each kind of Job is asked to do. `server/handlers.py` pairs each class with the code that carries it out."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from superagent.connectors.forges.base import LineComment
from superagent.store.columns import from_json
from superagent.store.kinds import IssueVerdict, JobKind, Outcome
from superagent.store.tables import Job


@dataclass(frozen=True)
class JobArguments:
    kind: ClassVar[JobKind]

    @classmethod
    def of(cls, job: Job) -> Self:
        assert job.kind is cls.kind
        return from_json(cls, job.arguments)


@dataclass(frozen=True)
class RunCommand(JobArguments):
    kind = JobKind.COMMAND
    command: str
    checkout: str = "work"
    """Names the Task's checkout that it runs in: the Worker's own, or the one that the last Proof has left."""


@dataclass(frozen=True)
class ReadFile(JobArguments):
    kind = JobKind.READ
    path: str
    offset: int
    limit: int
    checkout: str = "work"


@dataclass(frozen=True)
class ReadOutput(JobArguments):
    kind = JobKind.OUTPUT
    key: str
    """The key of the Job whose output is read."""
    offset: int
    limit: int


@dataclass(frozen=True)
class WriteFile(JobArguments):
    kind = JobKind.WRITE
    path: str
    content: str


@dataclass(frozen=True)
class EditFile(JobArguments):
    kind = JobKind.EDIT
    path: str
    old: str
    new: str


@dataclass(frozen=True)
class PrepareWorkspace(JobArguments):
    kind = JobKind.PREPARE
    workspace: str


@dataclass(frozen=True)
class SyncWorkspace(JobArguments):
    kind = JobKind.SYNC
    event: int = 0
    """The newest Event in the Worker's inbox at the time. Without one, nothing is fetched."""
    published: str = ""
    """The Task's newest published commit at the time."""


@dataclass(frozen=True)
class KeepChange(JobArguments):
    kind = JobKind.KEEP


@dataclass(frozen=True)
class RunSetup(JobArguments):
    kind = JobKind.SETUP


@dataclass(frozen=True)
class CloseSandbox(JobArguments):
    kind = JobKind.REST


@dataclass(frozen=True)
class ReleaseWorkspace(JobArguments):
    kind = JobKind.RELEASE
    workspace: str


@dataclass(frozen=True)
class Propose(JobArguments):
    kind = JobKind.PROOF
    title: str
    body: str
    reproduce: str
    tests: tuple[str, ...]
    only_confirm: bool = False
    """Whether only the failing test is to be shown, and kept with a Finding."""
    of_pull_request: bool = False
    """Whether it is the Task's pull request that is to be proven, for `/prove`, and nothing is proposed."""
    message: str = ""
    """The message of this round's commit."""
    files: tuple[str, ...] = ()
    """The paths of what is to be shown with the change."""
    rebase_for: int | None = None
    """The Trigger that says `/rebase`, if code proposes the published change again on the current base."""


@dataclass(frozen=True)
class ReportWithFiles(JobArguments):
    kind = JobKind.REPORT
    outcome: Outcome
    summary: str
    details: str
    to: str
    files: tuple[str, ...]
    verdict: IssueVerdict | None = None
    """What it is for a backlog, which sends no Report."""


@dataclass(frozen=True)
class Retest(JobArguments):
    kind = JobKind.RETEST
    finding: int
    base: str


@dataclass(frozen=True)
class Bisect(JobArguments):
    kind = JobKind.BISECT
    finding: int


@dataclass(frozen=True)
class ReadForge(JobArguments):
    kind = JobKind.FORGE_READ
    what: Literal["item", "search", "ci"]
    query: str


@dataclass(frozen=True)
class WriteForge(JobArguments):
    kind = JobKind.FORGE_WRITE
    what: Literal["issue", "rerun"]
    subject: str
    """An issue's title, or the pull request or branch whose CI is to run again."""
    body: str = ""


@dataclass(frozen=True)
class ReviewPull(JobArguments):
    kind = JobKind.REVIEW
    summary: str
    comments: tuple[LineComment, ...]
    reproduce: str
    tests: tuple[str, ...]


@dataclass(frozen=True)
class MeasureDiff(JobArguments):
    kind = JobKind.MEASURE


@dataclass(frozen=True)
class ListPullRequests(JobArguments):
    kind = JobKind.PULLS


@dataclass(frozen=True)
class Subtask(JobArguments):
    kind = JobKind.SUBTASK
    subtask: str


@dataclass(frozen=True)
class CallMcpTool(JobArguments):
    kind = JobKind.MCP
    server: str
    tool: str
    arguments: dict[str, Any]

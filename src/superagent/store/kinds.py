"""Every state and kind that is stored. `domain/transitions.py` says which state may follow which."""

from enum import StrEnum, auto


class WakeKind(StrEnum):
    """What `Tx.wake` can ask for. `server/handlers.py` names the handler of each."""

    TURN = "turn"
    OUTBOX = "outbox"
    MCP_CALL = "mcp"
    TASK_DEADLINE = "deadline"
    MACHINE_REVIEW = "machines"
    """Looks for Machines that have gone, and moves their Tasks."""
    ANSWER_OVERDUE = "overdue"
    REMINDER = "reminder"
    STATUS_LINE = "status"
    KEEP_CHANGE = "keep"
    REBASE_ENDED = "rebase"
    BASE_WATCH = "base"
    BRANCH_WATCH = "branches"
    FINDING_DUE = "finding"
    KEPT_TESTS = "kept tests"
    BACKLOG = "backlog"
    DIGEST = "digest"
    """Posts the regular summary of open Findings."""
    ROUTER_JOIN = "join"
    """Lets one Router read all its rooms again, after it was split because it fell behind."""
    ROLL_CALL = "roll call"
    """Asks the Sources who has left their rooms."""
    WATCHDOG_ROUND = "round"
    HOUSEKEEPING = "housekeeping"


class JobKind(StrEnum):
    """Each has a class for its arguments in `domain/job_arguments.py`."""

    COMMAND = auto()
    READ = auto()
    WRITE = auto()
    EDIT = auto()
    OUTPUT = auto()
    PREPARE = auto()
    SYNC = auto()
    SETUP = auto()
    REST = auto()
    """Closes a waiting Task's sandbox."""
    KEEP = auto()
    """Stores the Workspace's change in the database."""
    RELEASE = auto()
    PROOF = auto()
    MEASURE = auto()
    """Tells the Watchdog whether the Workspace has changed."""
    PULLS = auto()
    """Lists the open pull requests."""
    FORGE_READ = auto()
    FORGE_WRITE = auto()
    REVIEW = auto()
    RETEST = auto()
    BISECT = auto()
    REPORT = auto()
    SUBTASK = auto()
    MCP = auto()


class EffectKind(StrEnum):
    """Each has a class for its payload in `domain/effects.py`."""

    MESSAGE = auto()
    MESSAGE_EDIT = auto()
    FILE = auto()
    REACTION = auto()
    PUBLICATION = auto()
    REFRESH = auto()
    """Brings a pull request's text up to date."""
    ISSUE = auto()
    RERUN = auto()
    VERDICT = auto()
    """Posts or edits a backlog's comment on an issue."""
    REVIEW = auto()


class Decision(StrEnum):
    WOULD_ACCEPT = auto()
    ACCEPTED = auto()
    IGNORED = auto()
    """The Router read it, and did nothing."""
    FORWARDED = auto()
    """The Router passed it to a Task."""
    DELIVERED = auto()
    """It went straight to a Task that follows its thread."""
    REPLIED = auto()
    STOPPED = auto()
    DROPPED = auto()
    """The Gate ruled it out, and no model was asked."""
    NOTICED = auto()


class Ground(StrEnum):
    """Names the few reasons for a Decision that code needs later. `Trigger.reason` has every reason in words."""

    UNLISTED_SENDER = auto()
    NO_TASK_ON_THREAD = auto()
    ANSWERED_BY_WATCHDOG = auto()
    STATUS_LINE = auto()
    """It is the agent's own message that says what a Task is doing."""
    SET_ASIDE = auto()
    """The model's provider refuses it, so no Role is shown it."""
    UNDER_OWN_MESSAGE = auto()
    """It counts as a request only because it follows the agent's message, so it may need no answer."""


class Mark(StrEnum):
    RIGHT = auto()
    WRONG = auto()


class TaskState(StrEnum):
    QUEUED = auto()
    WORKING = auto()
    WAITING = auto()
    DONE = auto()
    DROPPED = auto()
    FAILED = auto()
    STOPPED = auto()


class WaitingFor(StrEnum):
    QUESTION = auto()
    REVIEW = auto()
    APPROVAL = auto()
    BASE = auto()
    MACHINE = auto()
    BUDGET = auto()
    MODEL = auto()


class Outcome(StrEnum):
    """What a Worker says in a Report."""

    DONE = auto()
    QUESTION = auto()
    ANSWER = auto()
    HAND_BACK = auto()
    """A follow-up is about something else, and goes back to the Router."""
    NOTHING = auto()
    FAILED = auto()
    STOPPED = auto()
    CONFIRMED = auto()


class Occasion(StrEnum):
    """Why a Task has sent a Notice."""

    FAILED = "failed"
    STOPPED = "stopped"
    HALTED = "halted"
    """The Watchdog stopped it, and not a person."""
    EXPIRED = "expired"
    THREAD_ENDED = "ended"
    HELD = "held"
    PUSH_ARRIVED = "push arrived"
    NO_MACHINE = "machine"
    CI_KEEPS_FAILING = "ci"
    PUSH_DELAYED = "push delayed"
    REBASED = "rebased"
    CI_EXPLAINED = "explained ci"
    BUG_NOTED = "noted finding"
    TASK_BUDGET = "task budget"
    DAY_BUDGET = "day budget"
    INFERRED_BUDGET = "inferred budget"
    """The half of the day's budget that unasked work may spend is spent."""
    MODEL = "model"
    ACCOUNT = "account"
    """The provider wants a key or money."""
    REQUEST = "request"
    """The provider refuses the model's request."""
    CRASH = "crash"


class FindingState(StrEnum):
    NOTICED = auto()
    CONFIRMED = auto()
    """A test that is kept with it fails on the base."""
    FIXED = auto()
    DISMISSED = auto()


class IssueVerdict(StrEnum):
    """What a backlog has found out about an issue, with what is most worth acting on first."""

    FIX_READY = auto()
    CONFIRMED = auto()
    ALREADY_FIXED = auto()
    NEEDS_FACTS = auto()
    NOT_REPRODUCED = auto()
    NOT_A_BUG = auto()
    FAILED = auto()


class BacklogOrigin(StrEnum):
    PERSON = auto()
    LABEL = auto()


class JobState(StrEnum):
    HELD = auto()
    """It is a Proof that waits until its Machine has room for another."""
    RUNNING = auto()
    STOPPING = auto()
    ELSEWHERE = auto()
    """No Machine has the work: it is with the Reviewer, a person, the outbox, an MCP server or a subtask."""
    DONE = auto()


class JobResult(StrEnum):
    SUCCEEDED = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    """Something outside the Job cut it short, so another attempt may succeed."""


class ProposalState(StrEnum):
    REVIEWING = auto()
    """The Reviewer is reading it."""
    HELD = auto()
    """It waits for a person's approval."""
    DECLINED = auto()
    PENDING = auto()
    """It is in the outbox."""
    WITHDRAWN = auto()
    BRANCH = auto()
    """It was pushed to a repository that has no pull requests."""
    OPEN = auto()
    SUPERSEDED = auto()
    """A later commit of the same Task was published."""
    MERGED = auto()
    CLOSED = auto()


class CheckVerdict(StrEnum):
    """How the repository's `check` went with a change."""

    NONE = "none"
    PASSED = "passed"
    NO_NEW_FAILURES = "no new failures"
    FAILED = "failed"
    UNKNOWN = "unknown"
    """It fails on the base too, and nothing tells whether the change adds a failure."""


class EffectState(StrEnum):
    PENDING = auto()
    SENDING = auto()
    SENT = auto()
    REFUSED = auto()
    CANCELLED = auto()


class EventState(StrEnum):
    UNREAD = auto()
    SHOWN = auto()
    """The model has read it in the current turn. It is deleted when the turn ends."""


class Slot(StrEnum):
    """Where a Worker stands in the queue for the limited number of running slots."""

    NONE = ""
    WANTED = auto()
    HELD = auto()


class EntryKind(StrEnum):
    INPUT = auto()
    REPLY = auto()
    RESULT = auto()


class RevisionKind(StrEnum):
    PROMPT = auto()
    RULE = auto()
    FILTER = auto()
    MODE = auto()
    EXAMPLES = auto()


class NameKind(StrEnum):
    REPO = auto()
    PERSON = auto()


class IncidentKind(StrEnum):
    FAULT = auto()
    """A Watchdog round found it, and a later round ends it."""
    BUDGET = auto()
    MODEL = auto()
    UNLISTED = auto()
    """Someone who is not listed has addressed the agent."""
    REMARK = auto()
    """The Watchdog wrote to the maintainers although there was no fault."""
    DEFECT = auto()
    """The service has caught a fault of its own. It lasts until a maintainer dismisses it."""


class CardKind(StrEnum):
    """The table that a search card points into."""

    TRIGGER = "Trigger"
    TASK = "Task"
    REPORT = "Report"
    NOTE = "Note"
    FINDING = "Finding"

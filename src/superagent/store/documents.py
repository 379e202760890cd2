"""The typed values that JSON columns hold. Stored rows outlive releases, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal

from superagent.connectors.forges.base import PullRequest
from superagent.connectors.records import Quote, TriggerKind
from superagent.store.kinds import CheckVerdict


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the Router decided about a new Task."""

    title: str
    brief: str
    repo: str | None = None
    rule: str | None = None
    machine: str | None = None
    pull_request: str = ""
    base: str = ""
    follows: int | None = None
    """The id of the ended Task whose work this one goes on with."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What a Task may do, stored when it starts. The defaults are those of a requested Task."""

    began_unasked: bool = False
    """If so, what it publishes needs its Rule, the mode `auto` and the Reviewer's consent, or else an approval."""
    needs_approval: bool = False
    simple_only: bool = False
    """Whether a change must be a small fix with a failing test. This lifts when a listed person addresses the Task."""
    only_proves: bool = False
    """Whether it only answers the command `/prove` on a pull request, so that its Worker never takes a step."""
    may_write: bool = True
    """Whether it may file issues, rerun CI, push to people's branches and use every MCP server.

    A quiet Task gains this when a listed person addresses it.
    """
    from_backlog: bool = False
    """Whether a backlog started it. A person asked for that, so it goes on whatever the Rules and the mode are."""


@dataclass(frozen=True, kw_only=True)
class CheckedOutPull(PullRequest):
    """An open pull request whose head a Task works on."""

    writable: bool
    """Whether the requester may have commits pushed to it."""


@dataclass(frozen=True, kw_only=True)
class Opening:
    """The issue or pull request that a request points at, as the forge showed it."""

    kind: TriggerKind
    url: str
    author: str
    text: str
    comments: tuple[Quote, ...] = ()
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Branch:
    name: str
    """The Worker knows it as `origin/NAME`."""
    ref: str
    """Git fetches it by this, which differs from its name for the head of someone else's pull request."""
    commit: str


@dataclass(frozen=True, kw_only=True)
class Branches:
    """The branches that a Task works with, as they were at one moment."""

    base: Branch
    """Its work is to be merged into this one."""
    trusted: Branch
    """`setup` runs on this one. It is the base, unless that is the head of someone else's pull request."""
    own: Branch | None = None
    """Its next commit goes on top of this one. Without one, that goes on the base."""
    sources: tuple[Branch, ...] = ()
    """A backport may take commits from these."""

    @property
    def tips(self) -> dict[str, str]:
        return {branch.name: branch.commit for branch in (*self.sources, self.trusted, self.base, self.own) if branch}

    @property
    def head(self) -> str:
        return (self.own or self.base).commit


@dataclass(frozen=True, kw_only=True)
class Round:
    """What has happened to a Task's change since it last published."""

    proposed: dict[str, str] = field(default_factory=dict)
    """For the commit that was made last: the tree of the Workspace's files that it was made from."""
    conflicts: tuple[str, ...] = ()
    """The files in which the Worker was given conflicts to resolve."""
    message: str = ""
    """The commit message that the Worker had for its change when the base conflicted with it."""
    rebase_onto: str = ""
    """The commit of the base on which the Worker is to finish a `/rebase`."""
    doubts: int = 0
    """How often a failing check or an objection has been sent back to the Worker."""


@dataclass(frozen=True, kw_only=True)
class Checkout:
    """What a Task's Workspace was made from. A Task without a repository has only the defaults."""

    base: str = ""
    """The name of the base branch."""
    commit: str = ""
    """The commit that the Workspace was last moved to."""
    mirror: str = ""
    """The key of the mirror from which the Workspace borrows git's objects."""
    branches: Branches | None = None
    """Where `origin/*` point, which is also what the Worker has been told."""
    published: str = ""
    """The newest of the Task's published commits that the Workspace has been moved to."""
    round: Round = Round()
    warned: tuple[str, ...] = ()
    """The files and branches that the Worker has been warned of. A second Proposal is not refused for them."""
    restored: str = ""
    """Tells the Worker of unfinished work that the Workspace started with."""
    pull: CheckedOutPull | None = None
    about: Opening | None = None
    local: bool = False
    """Whether it started from the Machine owner's own folder."""
    in_place: str = ""
    """The name of the owner's folder, if the Worker works in that folder and not in a copy."""
    instructions: str = ""
    base_commit: str = ""
    """The commit that instructions are read from."""
    repo_file: str = ""
    """The text of that commit's `.superagent.toml`."""
    guided_folders: tuple[str, ...] = ()
    """The folders that have instructions of their own."""
    guides: dict[str, str] = field(default_factory=dict)
    """What the Worker has been told about the folders and files that it has touched."""
    turned_down: dict[str, str] = field(default_factory=dict)
    """For each file: why the team has turned down earlier changes to it."""
    skills: tuple[str, ...] = ()
    conventions: str = ""
    """How the repository words its commits and pull requests."""
    missing: tuple[str, ...] = ()
    """A sentence about each submodule or LFS file that could not be fetched."""
    broken_base: str = ""
    """The base commit on which `check` fails, while a quiet fix waits for the base to move."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What the Watchdog's rounds have seen of a Task."""

    diff: str | None = None
    """A hash of the Workspace's diff at the last round."""
    changed: float | None = None
    """When that hash last changed."""
    usd: float = 0
    """What the Task had cost by then."""
    entry: int = 0
    """The newest transcript entry at the last round."""
    nudged: float | None = None
    """When the Watchdog last nudged the Worker."""
    nudged_at: int | None = None
    """The newest transcript entry at that time."""


@dataclass(frozen=True, kw_only=True)
class CheckRun:
    command: str
    verdict: CheckVerdict
    output: str = ""
    new_failures: tuple[str, ...] = ()
    """The tests that fail or are skipped with the change, and were not on the base."""
    gone: tuple[str, ...] = ()
    """The tests that passed on the base, and do not run with the change."""
    flaky: tuple[str, ...] = ()
    """What failed once, and passed when it was run again."""


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """A test command, with its output before and after the fix. All is empty if no failing test was offered."""

    reproduce: str = ""
    tests: tuple[str, ...] = ()
    before: str = ""
    after: str = ""
    runs: int = 2
    """How often it ran without the fix."""
    kind: Literal["failure", "hang", "flake"] = "failure"
    failing: tuple[str, ...] = ()
    """The tests that fail without the fix and pass with it, if the runner names them."""
    failures: int = 0
    """For a flake: how many of the `runs` failed."""
    passes: int = 0
    """For a flake: how often it ran with the fix, each time passing."""
    notes: tuple[str, ...] = ()
    """Sentences on how it was run, such as that a setting has replaced the Worker's command."""


@dataclass(frozen=True, kw_only=True)
class Proof(Reproduction):
    on: str
    """The commit without the Task's work, against which the change was proven."""
    builds_on: tuple[str, ...]
    """The branches that a replica must fetch before it can unpack the Proposal's bundle."""
    files: tuple[str, ...]
    check: CheckRun
    changed: tuple[str, ...] = ()
    """The old tests that the change edits, and that fail as the base has them."""
    questions: tuple[str, ...] = ()
    """What no run can settle, and the Reviewer is asked."""


@dataclass(frozen=True, kw_only=True)
class KeptTest:
    """A test that shows a Finding's bug."""

    commit: str
    """A commit that has its files. The Finding's bundle holds that commit."""
    paths: tuple[str, ...]
    command: str
    diff: str
    output: str
    on: str = ""
    """The commit that it was written on."""


@dataclass(frozen=True, kw_only=True)
class TurningPoint:
    """The commit with which a kept test began to fail or, for a fixed bug, to pass."""

    commit: str
    subject: str
    untested: int = 0
    """How many commits just before it could not be tested. It may have been any of those."""


@dataclass(frozen=True, kw_only=True)
class Review:
    """The Reviewer's verdict on a Proposal."""

    publish: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """Identifies one tool call of a model's reply."""

    id: str
    name: str
    number: int


@dataclass(frozen=True, kw_only=True)
class Pins:
    """What a Job has learnt from outside. A field is None until the Job has pinned it."""

    pull: CheckedOutPull | None = None
    branches: Branches | None = None
    commit: str | None = None
    """The commit that a Proposal has made."""
    compared: tuple[str, str] | None = None
    """The tip of the base and the head of the pull request that `/prove` is about."""
    change: str | None = None
    """A digest of a quiet fix."""
    tests: str | None = None
    """A digest of its tests alone."""
    refused: Literal["change", "tests"] | None = None
    """Whether the Proof or the Reviewer refused the change, or the Proof found its tests flaky."""
    called: float | None = None
    """When an MCP tool was called."""

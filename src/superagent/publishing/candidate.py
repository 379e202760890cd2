"""Makes the commits of a Proposal on the server, from the files of a Workspace."""

import re
import textwrap
from dataclasses import dataclass
from email.utils import parseaddr
from functools import partial

from superagent.connectors.forges.base import Identity
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries
from superagent.execution.checkouts import with_retries
from superagent.execution.git import AUTHOR, Change, GitFailed
from superagent.execution.repositories import OWN_BRANCHES
from superagent.execution.workspace import Snapshot, Workspace
from superagent.store.documents import Pins
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Refused
from superagent.util.text import one_line

PUBLISH_EDITS = "/publish-edits"
_MOST_KEPT_COMMITS = 20
_TELLS_NO_STORY = re.compile(
    r"\W*(?:wip|work in progress|fixup|squash|amend|te?mp|oops|checkpoint|revert|\w*\W*$)", re.I
)


@dataclass(frozen=True)
class Destination:
    branch: str
    base_branch: str
    """The branch that its pull request asks to be merged into."""
    ref: str
    """The ref that the new commit goes on top of. It is empty if that is the base."""


@dataclass(frozen=True)
class Candidate:
    commit: str
    parents: list[str]
    base: str
    """The tip of the base branch."""
    before: str
    """The commit without any of this Task's work, against which the change is measured and proven."""
    changes: list[Change]
    story: list[str]
    """The new commits before the last, if the Worker's own were kept."""


def destination_of(task: Task, earlier: Proposal | None, title: str) -> Destination:
    if earlier:
        return Destination(earlier.branch, earlier.base, earlier.branch)
    words = "-".join(textwrap.wrap(" ".join(re.findall("[a-z0-9]+", title.lower())), 40)[:1]).replace(" ", "-")
    branch = "-".join(filter(None, [f"{OWN_BRANCHES}{task.id}", words, task.workspace[:4]]))
    checkout = queries.checkout_of(task)
    pull = checkout.pull
    if not pull:
        return Destination(branch, checkout.base, "")
    if pull.writable:
        return Destination(pull.branch, pull.base, pull.branch)
    return Destination(branch, pull.branch or pull.base, pull.ref)


async def build(
    workspace: Workspace, arguments: Propose, destination: Destination, earlier: Proposal | None
) -> Candidate:
    execution = workspace.execution
    task = workspace.task
    repository = workspace.repository
    mirror = repository.mirror
    newest = await repository.fetch(workspace.checkout.base)
    pins = await execution.pin(
        Pins(base=newest, target=await repository.fetch(destination.ref) if destination.ref else newest)
    )
    base = pins.base
    target = pins.target
    assert base and target
    own = earlier.commit if earlier and await mirror.has(earlier.commit) else ""
    await workspace.send("tips", filter(None, [base, target, own]), reviewed=base)
    snapshot = await workspace.snapshot(target, base, own, await execution.store.read(_owner_lets_edits_out, task))

    parents = [target] if await mirror.is_ancestor(snapshot.base, target) else [target, snapshot.base]
    if len(parents) == 1 and snapshot.tree == await mirror.resolve(f"{target}^{{tree}}"):
        raise Refused(f"the Workspace holds no change{' since your last Proposal' if earlier else ''}.")
    message = f"{arguments.title}\n\n{arguments.body}"
    steps = await _story(workspace, snapshot, target, message) if len(parents) == 1 else [(snapshot.tree, message)]
    made = (await execution.pin(Pins(commits=await _commit_all(workspace, steps, parents)))).commits
    assert made
    if not await mirror.has(made[-1]):  # The Job was resumed on another replica, and a signature is never the same.
        raise Refused("it was interrupted by a restart. Propose again.")
    *story, commit = made
    if not workspace.checkout.pull:
        before = await mirror.merge_base(commit, base)
    elif len(parents) == 1:
        before = earlier.proof.on if earlier and await mirror.has(earlier.proof.on) else target
    else:
        before = snapshot.base
    return Candidate(commit, parents, base, before, await mirror.changes(before, commit), story)


async def _story(workspace: Workspace, snapshot: Snapshot, target: str, message: str) -> list[tuple[str, str]]:
    """Returns the tree and message of each commit to make: the Worker's own if they tell a story, or else one."""
    mirror = workspace.repository.mirror
    own = (await mirror.log(f"-n{_MOST_KEPT_COMMITS + 2}", f"{target}..{snapshot.tip}"))[:0:-1]
    is_a_line = [one.parents for one in own] == [[parent] for parent in (target, *(one.id for one in own))][:-1]
    if workspace.task.quiet or len(own) < 2 or not is_a_line or any(_TELLS_NO_STORY.match(one.message) for one in own):
        return [(snapshot.tree, message)]
    steps = [(await mirror.resolve(f"{one.id}^{{tree}}"), one.message) for one in own]
    return steps if steps[-1][0] == snapshot.tree else [*steps, (snapshot.tree, message)]


async def _commit_all(workspace: Workspace, steps: list[tuple[str, str]], parents: list[str]) -> list[str]:
    repo = workspace.repo
    forge = workspace.repository.forge
    made = list[str]()
    own = (
        Identity(*parseaddr(repo.author))
        if repo.author
        else await with_retries(workspace, lambda: forge.identity(None))
    )
    author = own or AUTHOR
    trailers = []
    # A public repository is not told who has asked for a change in a chat or by mail.
    may_be_named = not workspace.checkout.public or workspace.task.room == workspace.repository.room
    for account in [] if workspace.task.quiet or not may_be_named else (await workspace.requesters_accounts())[:1]:
        if requester := await with_retries(workspace, partial(forge.identity, account)):
            trailers.append(f"Co-authored-by: {one_line(requester.name)} <{requester.email}>")
    trailers += [f"Signed-off-by: {author.name} <{author.email}>"] if repo.sign_off else []
    for tree, message in steps:
        whole = "\n\n".join(filter(None, [message.strip(), "\n".join(trailers)])) + "\n"
        time = workspace.execution.job.created
        try:
            made.append(
                await workspace.repository.mirror.commit(
                    tree, made[-1:] or parents, whole, time, author, repo.signing_key
                )
            )
        except GitFailed as error:
            raise Refused(
                f'the commit could not be made: {error} Report "failed", so that its signing_key is checked.'
            ) from None
    return made


def _owner_lets_edits_out(tx: Reader, task: Task) -> bool:
    owner = queries.machine_owner(tx, task)
    return any(t.person == owner and PUBLISH_EDITS in t.text.split() for t in queries.requests(tx, task) if owner)

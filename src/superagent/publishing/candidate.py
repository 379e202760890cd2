"""The one way from a Workspace to commits: take the Worker's change, and carry it onto the branch as it is now."""

import re
import textwrap
from dataclasses import dataclass, replace
from typing import NoReturn

from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries
from superagent.execution import branches, carrying, change, keeping, rights
from superagent.execution.carrying import Conflict, Step, Work
from superagent.execution.change import Move, Taken
from superagent.execution.checkouts import with_retries
from superagent.execution.git import Change
from superagent.execution.repositories import OWN_BRANCHES, is_own_branch
from superagent.execution.workspace import Workspace
from superagent.publishing import commits, formatting, left_out, rebasing
from superagent.store.documents import Branches
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Refused
from superagent.util.text import some

PUBLISH_EDITS = "/publish-edits"


class NoChange(Refused):
    pass


@dataclass(frozen=True, kw_only=True)
class Candidate:
    commit: str
    parents: list[str]
    """The published commits that its new ones build on."""
    base: str
    """The tip of the branch whose `setup` is trusted."""
    before: str
    """The commit without any of this Task's work, against which the change is measured and proven."""
    changes: list[Change]
    branch: str
    base_branch: str
    """The branch that its pull request asks to be merged into."""
    expected: str
    """Where `branch` must still be when it is pushed. It is empty for a new branch."""
    builds_on: tuple[str, ...]
    """The refs that hold its `parents`."""


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """The commits to make on top of `head`."""

    head: str
    steps: list[Step]
    message: str
    files: str = ""
    """The tree of the Workspace's files that they hold. It is empty if they hold none of those."""


async def build(workspace: Workspace, arguments: Propose) -> Candidate:
    async with change.lock(workspace):
        await keeping.settle(workspace)
        await _check_the_right_to_push(workspace)
        earlier = await workspace.read(queries.continued)
        checkout = workspace.checkout
        stray = "" if earlier else await _stray_branch(workspace)
        found = await with_retries(workspace, lambda: branches.look(workspace, checkout.base, checkout.pull, stray))
        await branches.show(workspace, found)
        if workspace.task.base and not earlier and found.base.name != checkout.base:
            raise Refused(f"the branch {checkout.base} is gone. If {found.base.name} is right instead, propose again.")
        if arguments.rebase_for:
            plan = await _plan_rebase(workspace, found)
        else:
            plan = await _plan(workspace, arguments, found, earlier)
        if not plan.steps and not stray:
            raise NoChange(f"the Workspace holds no change{' since your last Proposal' if earlier else ''}.")
        commit = await commits.make(workspace, found, plan.head, plan.steps, plan.message, arguments.message)
        proposed = {commit: plan.files or checkout.commit}
        await change.note(workspace, round=replace(workspace.checkout.round, proposed=proposed))
    return await _describe(workspace, arguments, found, earlier, plan, commit)


async def _check_the_right_to_push(workspace: Workspace) -> None:
    """Leaves someone's branch for a pull request of our own, once a person who may not push there has steered."""
    pull = workspace.checkout.pull
    if not pull or not pull.writable or is_own_branch(pull.branch):
        return
    if not await with_retries(workspace, lambda: rights.all_may_write(workspace)):
        await change.note(workspace, pull=replace(pull, writable=False))


async def _plan(workspace: Workspace, arguments: Propose, found: Branches, earlier: Proposal | None) -> _Plan:
    mirror = workspace.repository.mirror
    with_owners_edits = await workspace.read(_owner_lets_edits_out)
    await workspace.read_repo_file(found.trusted.commit)
    taken = await change.take(workspace, "take", to_propose=True, with_owners_edits=with_owners_edits)
    await left_out.refuse(workspace, taken)
    await _refuse_markers(workspace, taken)
    on_a_branch = bool(earlier or workspace.checkout.pull)
    work = await carrying.separate(mirror, taken, on_a_branch)
    formatted = await formatting.run(workspace, taken, work)
    if formatted != taken.tree:
        taken = replace(taken, tree=formatted)
        work = await carrying.separate(mirror, taken, on_a_branch)

    head = found.head
    base = head if _is_stacked(workspace, found, earlier) else found.base.commit
    message = await commits.message_for(workspace, arguments, taken.message, work, earlier)
    if on_a_branch and not found.own:
        work = await _without_its_branch(workspace, work, earlier, base)
    elif rebase := await rebasing.resumed(workspace, found, taken):
        head = base
        work = rebase.work
        message = rebase.message
    steps = await carrying.onto(mirror, work, head, base)
    if isinstance(steps, Conflict):
        await _hand_back(workspace, found, taken, steps, head, message)
    return _Plan(head=head, steps=steps, message=message, files=taken.tree)


async def _plan_rebase(workspace: Workspace, found: Branches) -> _Plan:
    """Only what is published goes into it. The Worker's files count only if it must resolve a conflict."""
    mirror = workspace.repository.mirror
    base = found.base.commit
    rebase = await rebasing.begin(workspace, found)
    steps = await carrying.onto(mirror, rebase.work, base, base)
    if isinstance(steps, Conflict):
        taken = await change.take(workspace, "take")
        with_edits = await carrying.onto(mirror, replace(rebase.work, after=taken.tree), base, base)
        if isinstance(with_edits, Conflict) and taken.start == found.head:
            await _hand_back(workspace, found, taken, with_edits, base, rebase.message)
        if [taken.tree] != await mirror.trees(taken.start):  # Moving the Workspace would overwrite them.
            raise Refused("it conflicts, and I have edits that are not published yet. Say `/rebase` when they are.")
        await _hand_back(workspace, found, taken, steps, base, rebase.message)
    return _Plan(head=base, steps=steps, message=rebase.message)


async def _hand_back(
    workspace: Workspace, found: Branches, taken: Taken, conflict: Conflict, head: str, message: str
) -> NoReturn:
    """Moves the Workspace into the conflict, which only the Worker can resolve."""
    is_rebase = head != found.head
    other = found.base if conflict.merging or is_rebase or not found.own else found.own
    fault = f"the change conflicts with origin/{other.name} in {some(conflict.paths)}."
    if workspace.checkout.in_place:
        raise Refused(f"{fault} That cannot be resolved in the owner's own folder. Report it, so that they update it.")
    head = await commits.draft(workspace, found, head, conflict.done, message)
    files = await keeping.commit_of(workspace, conflict.tree, head)
    move = Move(start=found.head, files=files, head=head, merging=conflict.merging)
    await change.advance(workspace, "conflict", taken.tree, move)
    has_own_commit = any(not step.merges for step in conflict.done)
    round_ = replace(
        workspace.checkout.round,
        conflicts=conflict.paths,
        message=message if has_own_commit else workspace.checkout.round.message,
        rebase_onto=found.base.commit if is_rebase else "",
    )
    await change.note(workspace, commit=found.head, round=round_)
    advice = (
        "Your files now have both sides. Resolve the conflict markers, then propose again; you need no git command. "
        f"A binary or deleted file has no markers: your version is in `git show {taken.tree[:12]}:PATH`."
    )
    if is_rebase:
        advice += " Your side may show lines of an earlier base that this one lacks: keep only what you wrote."
    if has_own_commit:
        advice += " Your change keeps the message that it had, and the merge gets a commit of its own."
    raise Refused(f"{fault} {advice}")


async def _refuse_markers(workspace: Workspace, taken: Taken) -> None:
    suspects = {*taken.unmerged, *workspace.checkout.round.conflicts}
    files = await workspace.repository.mirror.read(taken.tree, sorted(suspects))
    if marked := [path for path, data in files.items() if re.search(rb"^(<{7}|>{7}) ", data, re.MULTILINE)]:
        raise Refused(f"a conflict is still open. Resolve the conflict markers in {some(marked)}, then propose again.")


async def _without_its_branch(workspace: Workspace, work: Work, earlier: Proposal | None, base: str) -> Work:
    """Returns the Task's whole change, for the base. It warns first, as the deletion may have been meant."""
    if not earlier or workspace.checkout.pull:
        raise Refused('the branch that you work on has been deleted. Report "failed", and say so.')
    if await left_out.warn_once(workspace, [f"origin/{earlier.branch}"]):
        raise Refused(
            f"someone has deleted your branch {earlier.branch}. If your whole change is still wanted, propose again."
        )
    if await workspace.repository.mirror.is_ancestor(work.head, base):  # It was merged, or the Workspace has left it.
        return work
    return replace(work, before=work.merged_base or earlier.proof.on, merged_base="")


async def _describe(
    workspace: Workspace, arguments: Propose, found: Branches, earlier: Proposal | None, plan: _Plan, commit: str
) -> Candidate:
    mirror = workspace.repository.mirror
    own = found.own
    is_stacked = _is_stacked(workspace, found, earlier)
    # What the branch began on stays out of the change, also after that has left the base or the base is another.
    began_on = earlier.proof.on if earlier else found.head
    before = await mirror.fork_point(commit, found.base.commit) or began_on
    is_known = earlier or workspace.checkout.pull
    if is_known and await mirror.has(began_on) and await _lies_between(workspace, before, began_on, commit):
        before = began_on
    adds_to_own = own and not is_stacked
    new_branch = earlier.branch if earlier else _new_branch(workspace.task, arguments.title)
    theirs = workspace.checkout.pull and workspace.checkout.pull.branch
    return Candidate(
        commit=commit,
        parents=[plan.head, *(step.merges for step in plan.steps if step.merges)] if plan.steps else [before],
        base=found.trusted.commit,
        before=before,
        changes=await mirror.changes(before, commit),
        branch=own.name if own and adds_to_own else new_branch,
        base_branch=(is_stacked and theirs) or found.base.name,
        expected=found.head if adds_to_own else "",
        builds_on=tuple(dict.fromkeys(branch.ref for branch in (found.trusted, found.base, own) if branch)),
    )


async def _lies_between(workspace: Workspace, older: str, commit: str, newer: str) -> bool:
    mirror = workspace.repository.mirror
    return await mirror.is_ancestor(older, commit) and await mirror.is_ancestor(commit, newer)


def _is_stacked(workspace: Workspace, found: Branches, earlier: Proposal | None) -> bool:
    """Whether this commit opens a pull request of our own, on top of one that the requester may not write to."""
    pull = workspace.checkout.pull
    return bool(pull and not pull.writable and not earlier and found.own and found.own.ref == pull.ref)


def _new_branch(task: Task, title: str) -> str:
    words = textwrap.wrap(" ".join(re.findall("[a-z0-9]+", title.lower())), 40)[:1]
    return "-".join([f"{OWN_BRANCHES}{task.id}", *words, task.workspace[:4]]).replace(" ", "-")


async def _stray_branch(workspace: Workspace) -> str:
    """Finds a branch that this Task has pushed without a record of it, as after a backup was restored."""
    task = workspace.task
    pull = workspace.checkout.pull
    if pull and pull.writable:
        return ""
    return min(await workspace.repository.branches(f"superagent[/-]{task.id}-*{task.workspace[:4]}"), default="")


def _owner_lets_edits_out(tx: Reader, task: Task) -> bool:
    owner = queries.machine_owner(tx, task)
    requests = queries.requests(tx, task) if owner else []
    return any(request.person == owner and PUBLISH_EDITS in request.text.split() for request in requests)

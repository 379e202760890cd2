"""Keeps a Task's change on the server, starts later work from it, and moves a Workspace to what it has published."""

import asyncio
import logging
import tempfile
from contextlib import suppress
from dataclasses import replace

from superagent.domain import ids, inbox, kept_changes
from superagent.domain.tasks import queries
from superagent.execution import branches, carrying, change
from superagent.execution.change import Move, Taken
from superagent.execution.git import GitFailed, Mirror
from superagent.execution.merging import Merged, carry
from superagent.execution.procedure import Interrupted
from superagent.execution.repositories import NoSuchBranch
from superagent.execution.site import WORK
from superagent.execution.workspace import Workspace
from superagent.machine.protocol import Denied
from superagent.store.database import Store
from superagent.store.documents import Branch, Checkout, Round
from superagent.store.kinds import ProposalState
from superagent.store.signals import ANYTHING
from superagent.store.tables import KeptChange, Proposal, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Problem, Refused
from superagent.util.text import some

log = logging.getLogger(__name__)
_ATTEMPTS = 3
_WAIT_SECONDS = 20


async def keep(workspace: Workspace) -> None:
    """Stores the Task's whole change, published or not, if a Job may have altered it. If that fails, the last stays."""
    for attempt in range(_ATTEMPTS):
        try:
            async with change.lock(workspace):
                await _keep(workspace, f"keep{attempt}")
        except Interrupted:
            continue
        except (Problem, Refused, Denied) as error:
            log.warning("The change of %s could not be kept: %s", ids.name(Task, workspace.task.id), error)
        return


async def current(store: Store, task: Task) -> KeptChange | None:
    """Returns a Task's change, after a short wait for its Machine to hand over the newest."""
    await store.write(kept_changes.renew, str(task.id))
    with suppress(TimeoutError), store.signals.listen(ANYTHING) as changed:
        async with asyncio.timeout(_WAIT_SECONDS):
            while await store.read(kept_changes.is_being_taken, task):
                await changed.wait(0.2)
    return await store.read(lambda tx: tx.first(KeptChange, task_id=task.id))


async def settle(workspace: Workspace) -> None:
    """Moves the Workspace to the commit that was published last, unless it has been there. Hold `change.lock`."""
    store = workspace.execution.store
    checkout = workspace.checkout
    published = await store.read(queries.published, workspace.task)
    if not published or published.commit == checkout.published:
        return
    began = store.clock.now()
    taken = await change.take(workspace, "settle-take")
    files = await _on_top_of(workspace, published, taken)
    if taken.start != published.commit:
        move = Move(start=published.commit, files=await commit_of(workspace, files.tree, published.commit))
        await change.advance(workspace, "settle", taken.tree, move, given=_proposed(workspace, published, taken))
    tips = checkout.branches
    if tips:
        tips = replace(tips, own=Branch(published.branch, published.branch, published.commit))
        await workspace.run_script("settle-track", workspace.area(WORK), "track", TIPS=branches.tip_lines(tips))
    fresh = Round(conflicts=files.conflicts)
    await change.note(workspace, commit=published.commit, published=published.commit, branches=tips, round=fresh)
    if files.conflicts:
        text = f"Your newest edits conflict with what was published. Resolve the markers in {some(files.conflicts)}."
        await store.write(lambda tx: inbox.post(tx, workspace.task.session_id, text, linger=None))
    await _store(workspace, _moved(taken, published, files), published, began)


async def restore(workspace: Workspace) -> Checkout:
    """Gives a new Workspace what this Task, or the one that it follows, has left unpublished. Returns its Checkout."""
    checkout = workspace.checkout
    mirror = workspace.repository.mirror
    kept = await _left_behind(workspace.execution.store, workspace.task)
    if not kept:
        return checkout
    name = ids.name(Task, kept.task_id)
    if not (await mirror.has(kept.base) and await mirror.has(kept.head or kept.base)):
        return replace(checkout, restored=f"Your files lack the unpublished work of {name}, whose base is gone.")
    files = await carry(mirror, kept.head or kept.base, await _applied(mirror, kept), checkout.commit)
    move = Move(start=checkout.commit, files=await commit_of(workspace, files.tree, checkout.commit))
    if move.files == move.start:
        return checkout
    await change.advance(workspace, "restore", checkout.commit, move, restored=True)
    told = f"Your files have the work that {name} left unpublished (`git diff HEAD`). Go on from it, or undo it."
    if files.conflicts:
        told += f" Resolve the conflict markers in {some(files.conflicts)}."
    return replace(checkout, restored=told, round=Round(conflicts=files.conflicts))


async def commit_of(workspace: Workspace, tree: str, parent: str) -> str:
    """Returns a commit that can bring a tree to the Machine. It is in no history."""
    mirror = workspace.repository.mirror
    return parent if [tree] == await mirror.trees(parent) else await mirror.commit(tree, [parent], "Files", 0)


async def _keep(workspace: Workspace, step: str) -> None:
    store = workspace.execution.store
    if not await store.read(kept_changes.is_stale, workspace.task):
        return
    began = store.clock.now()
    # A file that git ignores is work too, unless the Worker has been warned of it and has left it out.
    written = await store.read(kept_changes.written_whole, workspace.task)
    taken = await change.take(workspace, step, also=written.difference(workspace.checkout.warned))
    published = await store.read(queries.published, workspace.task)
    if published and published.commit != workspace.checkout.published:
        taken = _moved(taken, published, await _on_top_of(workspace, published, taken))
    await _store(workspace, taken, published, began)


async def _on_top_of(workspace: Workspace, published: Proposal, taken: Taken) -> Merged:
    """Returns the published commit's files with what the Worker has written since it proposed that."""
    repository = workspace.repository
    if not await repository.mirror.has(published.commit):  # Another replica has made it.
        with suppress(NoSuchBranch):
            await repository.fetch(published.branch)
    if taken.start == published.commit:
        return Merged(taken.tree)
    proposed = _proposed(workspace, published, taken)
    try:
        return await carry(repository.mirror, proposed, taken.tree, published.commit)
    except GitFailed:  # Only that replica has the proposed tree. What the files and the commit both have counts once.
        return await carry(repository.mirror, taken.start, taken.tree, published.commit)


def _moved(taken: Taken, published: Proposal, files: Merged) -> Taken:
    return replace(taken, start=published.commit, tree=files.tree, branch_tips=(), base_tips=())


def _proposed(workspace: Workspace, published: Proposal, taken: Taken) -> str:
    return workspace.checkout.round.proposed.get(published.commit, taken.start)


async def _store(workspace: Workspace, taken: Taken, published: Proposal | None, began: float) -> None:
    mirror = workspace.repository.mirror
    work = await carrying.separate(mirror, taken, on_a_branch=bool(published or workspace.checkout.pull))
    files = await carry(mirror, work.before, work.after, work.head) if work.merged_base else Merged(work.after)
    base = published.proof.on if published else work.head
    head = work.head if published else ""
    tree = files.tree
    if files.conflicts:  # The work cannot do without the base that it has merged.
        base = work.merged_base
        head = ""
        tree = work.after
    patch = (await mirror.run("diff-tree", "-p", "--binary", base, tree)).encode(errors="surrogateescape")
    left_out = (*taken.large, *taken.repositories, *taken.entangled)
    await workspace.execution.store.write(kept_changes.store, workspace.task, base, head, patch, left_out, began)


async def _left_behind(store: Store, task: Task) -> KeptChange | None:
    """A Task that has lost its Machine has its own. A backport starts elsewhere, and takes none."""
    kept = await store.read(lambda tx: tx.first(KeptChange, task_id=task.id))
    if not kept and task.follows_id and not task.base:
        earlier = await store.read(_unless_rejected, task.follows_id)
        kept = await current(store, earlier) if earlier else None
    return kept if kept and kept.patch else None


def _unless_rejected(tx: Reader, task_id: int) -> Task | None:
    """Returns a Task, unless a person has rejected its change, which must not come back as part of another."""
    if tx.first(Proposal, task_id=task_id, state=ProposalState.DECLINED):
        return None
    return tx.first(Task, id=task_id)


async def _applied(mirror: Mirror, kept: KeptChange) -> str:
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        await mirror.run("read-tree", kept.base, env=index)
        patch = kept.patch.decode(errors="surrogateescape")
        await mirror.run("apply", "--cached", "--whitespace=nowarn", stdin=patch, env=index)
        return (await mirror.run("write-tree", env=index)).strip()

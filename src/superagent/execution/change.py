"""Takes the Worker's files from a Workspace, and moves a Workspace to another commit. Hold `lock` around both."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from superagent.domain.tasks import queries, record
from superagent.execution.carrying import Files, Tip
from superagent.execution.repositories import NoSuchBranch
from superagent.execution.site import WORK
from superagent.execution.workspace import Workspace
from superagent.store.tables import Task
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

MAX_BYTES = 20_000_000
_FACT = re.compile(r"\0([a-z]+) ([^\0]*)\0")
_OBJECT_ID = re.compile("[0-9a-f]{40,64}")


@dataclass(frozen=True, kw_only=True)
class Taken(Files):
    """The files, with the paths that are not among them and why. Only a Proposal learns all of that."""

    large: tuple[str, ...]
    repositories: tuple[str, ...]
    """Folders that are git repositories of their own, and submodules with changed files."""
    entangled: tuple[str, ...]
    """Files in which the Worker's edits overlap those of the Machine's owner."""
    ignored: tuple[str, ...]
    empty: tuple[str, ...]
    """Ignored files without content."""
    unmerged: tuple[str, ...]
    message: str
    """That of the Worker's own newest commit."""


@dataclass(frozen=True, kw_only=True)
class Move:
    """Where a Workspace is to go. All are commits of the server's mirror."""

    start: str
    """The Worker's change counts from this one afterwards."""
    files: str
    head: str = ""
    """Where HEAD goes, if not to `start`."""
    merging: str = ""


@asynccontextmanager
async def lock(workspace: Workspace) -> AsyncIterator[None]:
    """Keeps other Jobs from taking or moving the Workspace, and reads what they have recorded of it."""
    execution = workspace.execution
    async with execution.locks[workspace.area(WORK)]:
        workspace.checkout = queries.checkout_of(await execution.store.read(lambda tx: tx.get(Task, workspace.task.id)))
        yield


async def note(workspace: Workspace, **fields: Any) -> None:
    """Changes fields of the Task's Checkout at once, since the Workspace has changed even if this Job is stopped."""

    def write(tx: Tx) -> None:
        task = tx.get(Task, workspace.task.id)
        if task.checkout and task.workspace == workspace.task.workspace:
            record.set_checkout(tx, task, replace(task.checkout, **fields))

    await workspace.execution.store.write(write)
    workspace.checkout = replace(workspace.checkout, **fields)


async def take(
    workspace: Workspace, step: str, to_propose: bool = False, with_owners_edits: bool = False, also: Iterable[str] = ()
) -> Taken:
    """Brings the Worker's files into the server's mirror, `also` some that git may ignore.

    The owner's history and edits never leave the Machine.
    """
    execution = workspace.execution
    await workspace.run_script(
        step,
        workspace.area(WORK),
        *("change", "take"),
        stdin="".join(f"{path}\0" for path in also),
        NAME=f"{execution.job.kind}-{step}",
        KNOWN=await _known_to_both(workspace, step),
        MOST_BYTES=str(MAX_BYTES),
        TO_PROPOSE="yes" * to_propose,
        WITH_OWNERS_EDITS="yes" * with_owners_edits,
    )
    facts: dict[str, list[str]] = defaultdict(list)
    printed = await execution.whole_output(f"{execution.job.key}/{step}")
    for kind, value in _FACT.findall(printed.decode(errors="surrogateescape")):
        facts[kind].append(value)
    if facts["bundle"]:
        await _receive(workspace, f"{execution.job.kind}-{step}.bundle")
    return Taken(
        start=_object_id(facts["start"]),
        tree=_object_id(facts["tree"]),
        branch_tips=await _tips(workspace, facts["branch"]),
        base_tips=await _tips(workspace, facts["base"]),
        large=tuple(dict.fromkeys(facts["large"])),
        repositories=(*facts["repository"], *facts["submodule"]),
        entangled=tuple(facts["entangled"]),
        ignored=tuple(facts["ignored"]),
        empty=tuple(facts["empty"]),
        unmerged=tuple(facts["unmerged"]),
        message="".join(facts["message"]).strip(),
    )


async def advance(
    workspace: Workspace, step: str, taken: str, move: Move, given: str = "", restored: bool = False
) -> None:
    """Moves the Workspace, whose files were the tree `taken`. What was written since then stays.

    Files in an owner's own folder are left alone. There `given` says what they have of the new start.
    """
    checkout = workspace.checkout
    workspace.in_place = checkout.in_place  # A Workspace that is being prepared has only just learnt this.
    commits = dict.fromkeys(filter(None, (move.start, move.head, move.merging, move.files)))
    await workspace.send(f"{step}-send", commits, reviewed=checkout.base_commit)
    await workspace.run_script(
        step,
        workspace.area(WORK),
        *("contents", "change", "advance"),
        FROM=move.files if checkout.in_place else taken,
        FILES=move.files,
        START=move.start,
        GIVEN=(checkout.in_place and given) or move.start,
        HEAD=move.head or move.start,
        MERGING=move.merging,
        RESTORED="yes" * restored,
        MOST_BYTES=str(MAX_BYTES),
        SUBMODULES=workspace.submodule_lines(move.files),
    )


async def _known_to_both(workspace: Workspace, step: str) -> str:
    """Returns a commit that both the Machine and this replica have, for a bundle to build on."""
    checkout = workspace.checkout
    repository = workspace.repository
    if await repository.mirror.has(checkout.commit):
        return checkout.commit
    own = checkout.branches and checkout.branches.own
    with suppress(NoSuchBranch):
        await repository.fetch(own.ref if own else checkout.base)
    if await repository.mirror.has(checkout.commit):
        return checkout.commit
    base = await repository.fetch(await repository.base_branch())
    await workspace.send(f"{step}-known", [base], reviewed=base)
    return base


async def _receive(workspace: Workspace, name: str) -> None:
    bundle = await workspace.execution.get(workspace.area(WORK), name, MAX_BYTES)
    if bundle is None:
        raise Refused(f"the change is larger than {MAX_BYTES:,} bytes. Take out what was built or fetched.")
    await workspace.repository.mirror.unpack(bundle)


async def _tips(workspace: Workspace, facts: list[str]) -> tuple[Tip, ...]:
    tips = [Tip(_object_id(fact.split()[:1]), merged=fact.endswith(" merged")) for fact in facts]
    return tuple([tip for tip in tips if await workspace.repository.mirror.has(tip.commit)])


def _object_id(values: list[str]) -> str:
    """The Worker controls the folder that printed these, so none may reach git unchecked."""
    if len(values) != 1 or not _OBJECT_ID.fullmatch(values[0]):
        raise Refused("the Workspace's .git folder is damaged, so its files cannot be read.")
    return values[0]

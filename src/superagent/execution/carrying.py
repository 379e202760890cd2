"""Tells the Worker's change from what it has brought in, and carries it onto the branch and the base as they are now.

The change is a difference between two trees. So a force push, a new base or a `reset` needs no case of its own.
"""

from dataclasses import dataclass, replace

from superagent.execution.git import Mirror
from superagent.execution.merging import carry, merge_as_resolved


@dataclass(frozen=True)
class Tip:
    """A commit of `origin/*` that has been in the history of the Workspace's HEAD."""

    commit: str
    merged: bool
    """Whether the files surely have it too. After a `reset` they may or may not."""


@dataclass(frozen=True, kw_only=True)
class Files:
    """A Workspace's files, without what `setup` or the Machine's owner has changed."""

    start: str
    """The commit that the Workspace was last moved to."""
    tree: str
    branch_tips: tuple[Tip, ...] = ()
    base_tips: tuple[Tip, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Work:
    """The Worker's change, which leads from the tree `before` to the tree `after`."""

    before: str
    after: str
    head: str
    """The commit that it was made on."""
    merged_base: str = ""
    """A commit of the base that the Worker has merged into `head`. Then `before` is the result of that merge."""


@dataclass(frozen=True)
class Step:
    """One commit to make."""

    tree: str
    merges: str = ""
    """Its second parent, if it merges the base."""


@dataclass(frozen=True, kw_only=True)
class Conflict:
    """What the Worker must resolve first."""

    tree: str
    """The files, with their conflict markers."""
    paths: tuple[str, ...]
    done: tuple[Step, ...] = ()
    """The commits that come before the conflict."""
    merging: str = ""
    """The commit of the base that is being merged."""


async def separate(mirror: Mirror, files: Files, on_a_branch: bool) -> Work:
    """Takes the commits that the Worker has brought in out of the difference between the start and the files.

    The start and the files both move from tip to tip. Whatever part of a tip the files have then stands on both
    sides, and so is no part of their difference. A tip that conflicts is left for `onto` to show.
    """
    work = Work(before=files.start, after=files.tree, head=files.start)
    for tip in (*files.branch_tips, *(() if on_a_branch else files.base_tips)):
        work = await _move_to(mirror, work, tip) or work
    for tip in files.base_tips if on_a_branch else ():
        work = await _merge_in(mirror, work, tip) or work
    return work


async def onto(mirror: Mirror, work: Work, head: str, base: str) -> list[Step] | Conflict:
    """Returns the commits that put the work on `head`: a merge of the base if the Worker has made one, and its change.

    The result must also merge cleanly into `base`. The base itself is merged only by the Worker, or for a conflict.
    """
    (tree,) = await mirror.trees(head)
    steps: list[Step] = []
    conflicts: tuple[str, ...] = ()
    merging = work.merged_base if await _is_still_to_merge(mirror, work.merged_base, head, base) else ""
    if merging:
        merged = await carry(mirror, work.head, work.before, head)
        tree = merged.tree
        conflicts = merged.conflicts
        steps.append(Step(tree, merging))
    changed = await carry(mirror, work.before, work.after, tree)
    if conflicts or changed.conflicts:
        return Conflict(tree=changed.tree, paths=(*conflicts, *changed.conflicts), merging=merging)
    if changed.tree != tree:
        steps.append(Step(changed.tree))
    return await _conflict_with_base(mirror, steps, head, base) or steps


async def _move_to(mirror: Mirror, work: Work, tip: Tip) -> Work | None:
    if tip.merged and await mirror.is_ancestor(work.head, tip.commit):
        return Work(before=tip.commit, after=work.after, head=tip.commit)
    moved = await carry(mirror, work.before, work.after, tip.commit)
    return None if moved.conflicts else Work(before=tip.commit, after=moved.tree, head=tip.commit)


async def _merge_in(mirror: Mirror, work: Work, tip: Tip) -> Work | None:
    fork = await mirror.fork_point(work.head, tip.commit)
    if fork in ("", tip.commit):
        return None
    if tip.merged and await mirror.is_ancestor(work.merged_base or fork, tip.commit):
        before = await merge_as_resolved(mirror, fork, work.head, tip.commit, work.after)
        return replace(work, before=before, merged_base=tip.commit)
    merged = await carry(mirror, fork, tip.commit, work.head)
    moved = await carry(mirror, work.before, work.after, merged.tree)
    if merged.conflicts or moved.conflicts:
        return None
    return replace(work, before=merged.tree, after=moved.tree, merged_base=tip.commit)


async def _is_still_to_merge(mirror: Mirror, commit: str, head: str, base: str) -> bool:
    """A commit may have been pushed off the base since the Worker merged it, or someone may have merged it too."""
    return bool(commit) and await mirror.is_ancestor(commit, base) and not await mirror.is_ancestor(commit, head)


async def _conflict_with_base(mirror: Mirror, steps: list[Step], head: str, base: str) -> Conflict | None:
    if await mirror.is_ancestor(base, head):
        return None
    result = head
    for step in steps:
        result = await mirror.commit(step.tree, [result, *filter(None, [step.merges])], "Trial", 0)
    fork = await mirror.fork_point(result, base)
    if not fork:
        return None
    merged = await carry(mirror, fork, result, base)
    return (
        Conflict(tree=merged.tree, paths=merged.conflicts, done=tuple(steps), merging=base)
        if merged.conflicts
        else None
    )

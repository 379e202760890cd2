"""Three-way merges of trees in the server's mirror. History plays no part in them."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from superagent.execution.git import GitFailed, Mirror

# Files are written to a folder here, so no filter or merge driver of the operator's may run on them.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Merged:
    tree: str
    conflicts: tuple[str, ...] = ()
    """The files that hold conflict markers, or that one side has changed and the other deleted."""


async def carry(mirror: Mirror, before: str, after: str, onto: str, *, keep_onto: bool = False) -> Merged:
    """Makes the difference from `before` to `after` in `onto` too. Each is a commit or a tree.

    Lines that conflict are marked, unless `keep_onto` lets that side win.
    """
    old, new, target = await mirror.trees(before, after, onto)
    if target in (old, new):
        return Merged(new)
    if old == new:
        return Merged(target)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "files").mkdir()
        env = _NO_SETTINGS | {
            "GIT_INDEX_FILE": f"{folder}/index",
            "GIT_WORK_TREE": f"{folder}/files",
            f"GITHEAD_{target}": "what others have",
            f"GITHEAD_{new}": "your change",
        }
        await mirror.run("read-tree", target, env=env)
        # `merge-tree --merge-base` would need no folder, but it is newer than the git of Debian 12 and Ubuntu 22.04.
        conflicts = await _merge_into_index(mirror, env, *(["--ours"] if keep_onto else []), old, "--", target, new)
        return Merged((await mirror.run("write-tree", env=env)).strip(), conflicts)


async def merge_as_resolved(mirror: Mirror, fork: str, branch: str, base: str, resolved: str) -> str:
    """Returns the tree of a merge whose conflicts are settled as in `resolved`, without the other edits in that."""
    plain = await carry(mirror, fork, base, branch)
    if not plain.conflicts:
        return plain.tree
    as_on_branch = (await carry(mirror, fork, base, branch, keep_onto=True)).tree
    as_on_base = (await carry(mirror, fork, branch, base, keep_onto=True)).tree
    # The two differ only where the merge conflicts, so this carries just the edits in other places.
    edited = await carry(mirror, as_on_branch, resolved, as_on_base, keep_onto=True)
    return (await carry(mirror, edited.tree, as_on_base, resolved, keep_onto=True)).tree


async def _merge_into_index(mirror: Mirror, env: dict[str, str], *arguments: str) -> tuple[str, ...]:
    """Returns the paths that conflict, which the index then has as they are in the work tree."""
    try:
        await mirror.run("-c", "merge.directoryRenames=true", "merge-recursive", *arguments, env=env)
    except GitFailed:
        unmerged = (await mirror.run("ls-files", "-uz", env=env)).split("\0")[:-1]
        if not unmerged:
            raise
        paths = tuple(dict.fromkeys(entry.partition("\t")[2] for entry in unmerged))
        await mirror.run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join(paths), env=env
        )
        return paths
    return ()

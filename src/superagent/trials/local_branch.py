"""Finds the change that `superagent prove` is about in a person's checkout, which it only reads."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from superagent.connectors.forges.base import Remote
from superagent.execution.git import GitFailed, Mirror
from superagent.util.errors import Problem

_USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass(frozen=True)
class LocalChange:
    base: str
    """The tip of the base branch."""
    before: str
    commit: str
    label: str
    """A sentence that says what was chosen."""


async def find(mirror: Mirror, root: Path, base_name: str, head_name: str) -> LocalChange:
    """Copies the change into the mirror.

    Without `head_name` it is the commits beyond the base, or else the uncommitted edits, or else the last commit.
    """
    if await _ask(mirror, root, "rev-parse", "--is-shallow-repository") == "true":
        raise Problem("This clone is shallow. Run `git fetch --unshallow`, or in a CI check out the whole history.")
    head = await _fetch(mirror, root, head_name or "HEAD")
    chosen = base_name or await _usual_base(mirror, root, head)
    base = await _fetch(mirror, root, chosen)
    before = await mirror.fork_point(base, head)
    if not before:
        raise Problem(f"{chosen} and {head_name or 'HEAD'} have no history in common. Check --base.")
    edited = "" if head_name else await _uncommitted(mirror, root, head)
    if before == head and edited:
        return LocalChange(base, head, edited, f"Proving the uncommitted edits on {head[:12]}.")
    if before == head and not base_name:
        chosen = f"{head_name or 'HEAD'}~1"
        base = before = await _fetch(mirror, root, chosen)
    if before == head:
        raise Problem(f"{head_name or 'HEAD'} has no commit that {chosen} lacks. Check --base and --head.")
    left_out = " Uncommitted edits are left out." if edited else ""
    return LocalChange(base, before, head, f"Proving {head[:12]} against {chosen}.{left_out}")


async def _usual_base(mirror: Mirror, root: Path, head: str) -> str:
    for name in _USUAL_BASES:
        if await _resolve(mirror, root, name):
            return name
    raise Problem(f"There is no branch main or master to compare {head[:12]} with. Give --base.")


async def _fetch(mirror: Mirror, root: Path, name: str) -> str:
    commit = await _resolve(mirror, root, name) or await _resolve(mirror, root, f"origin/{name}")
    if not commit:
        raise Problem(f"This checkout has no commit {name}. Fetch it, or check --base and --head.")
    return await mirror.fetch(Remote(str(root)), commit)


async def _resolve(mirror: Mirror, root: Path, name: str) -> str:
    with suppress(GitFailed):
        return await _ask(mirror, root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return ""


async def _uncommitted(mirror: Mirror, root: Path, head: str) -> str:
    """Commits the checkout's files in the mirror, and returns that commit, or nothing if they are those of `head`."""
    if not await _ask(mirror, root, "--no-optional-locks", "status", "--porcelain"):
        return ""
    objects = await mirror.run("rev-parse", "--path-format=absolute", "--git-path", "objects")
    with tempfile.TemporaryDirectory() as folder:
        elsewhere = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": objects.strip()}
        await _ask(mirror, root, "read-tree", head, **elsewhere)
        await _ask(mirror, root, "add", "--all", **elsewhere)
        tree = await _ask(mirror, root, "write-tree", **elsewhere)
    return await mirror.commit(tree, [head], "Uncommitted edits", 0)


async def _ask(mirror: Mirror, root: Path, *arguments: str, **env: str) -> str:
    """Runs git in the person's checkout."""
    return (await mirror.run("-C", str(root), *arguments, env={"GIT_DIR": str(root / ".git"), **env})).strip()

"""`superagent checkout`: puts a Task's change on a new branch of the checkout that it is run in."""

import itertools
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from superagent.cli.client import Client
from superagent.util.errors import Problem

_NOBODY = {"GIT_AUTHOR_NAME": "superagent", "GIT_AUTHOR_EMAIL": "superagent@noreply.invalid"}


@dataclass(frozen=True, kw_only=True)
class Handover:
    task: str
    title: str
    patch: bytes
    base: str
    """The commit that the patch applies to."""
    head: str
    """The newest commit that the Task has published, if any."""


def take_over(client: Client, task: str, folder: Path) -> str:
    path = f"tasks/{quote(task, safe='')}"
    about = client.call("GET", path)
    patch = client.download(f"{path}/patch")
    left_out = re.findall(rb"^Left out: .*", patch.content.partition(b"diff --git ")[0], re.MULTILINE)
    notes = [line.decode(errors="replace") for line in left_out]
    if b"diff --git " not in patch.content:
        raise Problem("\n".join([f"{about['id']} has no change to take over.", *notes]))
    work = Handover(
        task=about["id"],
        title=about["title"],
        patch=patch.content,
        base=patch.headers["Base-Commit"],
        head=patch.headers.get("Published-Commit", ""),
    )
    return "\n".join([onto_new_branch(work, folder), *notes])


def onto_new_branch(work: Handover, folder: Path) -> str:
    """Makes the branch and switches to it. Returns what to tell the user. Their own edits are never overwritten."""
    git = _Git(folder)
    if not git.succeeds("rev-parse", "--show-toplevel"):
        raise Problem(f"{folder} is no git checkout. Run this in a checkout of the Task's repository.")
    git = _Git(Path(git("rev-parse", "--show-toplevel")))
    commit = as_commit(work, folder)
    has_base = git.has(work.base)
    start = work.base if has_base else git("rev-parse", "HEAD")
    names = itertools.chain([work.task], (f"{work.task}-{number}" for number in itertools.count(2)))
    branch = next(name for name in names if not git("branch", "--list", name))
    git("switch", "--quiet", "--no-track", "--create", branch, commit)
    lines = [f"You are on the new branch {branch}, with the work of {work.task}:", git("diff", "--stat", start, commit)]
    if not has_base:
        lines.append(f"It was made on {work.base[:12]}, which this checkout cannot fetch, so it is on what you had.")
    return "\n".join(lines)


def as_commit(work: Handover, folder: Path) -> str:
    """Adds the work to a repository as a commit, and touches none of its branches or files."""
    git = _Git(folder)
    git = _Git(folder / git("rev-parse", "--show-cdup"))
    _fetch(git, [commit for commit in (work.base, work.head) if commit])
    has_base = git.has(work.base)
    start = work.base if has_base else "HEAD"
    parent = work.head if has_base and work.head and git.has(work.head) else start
    tree = _apply(git, work, start)
    return parent if tree == git("rev-parse", f"{parent}^{{tree}}") else _commit(git, work, tree, parent)


class _Git:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self, *arguments: str, stdin: bytes = b"", **env: str) -> str:
        result = subprocess.run(
            ["git", *arguments], cwd=self._folder, input=stdin, env=os.environ | env, capture_output=True
        )
        if result.returncode:
            raise Problem(f"git {arguments[0]} failed: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout.decode(errors="replace").rstrip()

    def succeeds(self, *arguments: str) -> bool:
        try:
            self(*arguments)
        except Problem:
            return False
        return True

    def has(self, commit: str) -> bool:
        return self.succeeds("cat-file", "-e", f"{commit}^{{commit}}")


def _fetch(git: _Git, commits: list[str]) -> None:
    """A clone of one branch does not get every commit by a plain fetch, and not every server gives one by its id."""
    for remote in git("remote").split():
        for commit in commits:
            if not git.has(commit):
                git.succeeds("fetch", "--quiet", remote)
            if not git.has(commit):
                git.succeeds("fetch", "--quiet", remote, commit)


def _apply(git: _Git, work: Handover, start: str) -> str:
    """Returns the tree of `start` with the patch. It uses an index of its own, so a failure changes nothing."""
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        git("read-tree", start, GIT_INDEX_FILE=index)
        try:
            git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=work.patch, GIT_INDEX_FILE=index)
        except Problem as problem:
            raise Problem(f"The change does not fit this checkout. Is it the Task's repository? {problem}") from None
        return git("write-tree", GIT_INDEX_FILE=index)


def _commit(git: _Git, work: Handover, tree: str, parent: str) -> str:
    message = f"{work.title}\n\nUnfinished work of {work.task}. No Proof has covered it.\n"
    nobody = _NOBODY | {name.replace("AUTHOR", "COMMITTER"): value for name, value in _NOBODY.items()}
    identity = {} if git.succeeds("var", "GIT_COMMITTER_IDENT") else nobody
    return git("commit-tree", "-p", parent, tree, stdin=message.encode(), **identity)

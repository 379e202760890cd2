"""Finds the merged commits of a repository that call themselves bug fixes and come with a test."""

import re
from collections.abc import Sequence

from superagent.config.repos import Repo
from superagent.execution.git import Commit, GitFailed, Mirror
from superagent.execution.paths import DEPENDENCIES, matches
from superagent.execution.repositories import Repository
from superagent.proof import patch as patches
from superagent.util.errors import Problem
from superagent.util.text import one_line

_SEARCHED_COMMITS = 3000
_MOST_FILES = 40
_SAYS_FIX = re.compile(
    r"\b(?:fix(?:e[sd]|ing)?|bug(?:fix)?|hotfix|regression|crash(?:e[sd]|ing)?|mend\w*|repair\w*|incorrect\w*|wrong\w*|broken"
    r"|prevent|no longer|don'?t|do not|correct(?:ly)?|handle)\b|修复|исправ",
    re.IGNORECASE,
)
_CLOSES_AN_ISSUE = re.compile(r"\bfix(?:e[sd])?:? +(?:#|gh-|https://)", re.IGNORECASE)
_SAYS_OTHERWISE = re.compile(
    r"^\W*(?:feat\w*|docs?|chore|ci|tests?|refactor|style|perf|build|deps|revert|release|bump)\b"
    r"|^\W*(?:add|allow|support|deprecate|implement|introduce|remove|drop|replace|rename)\b(?!.*\bfix)"
    r"|\b(?:typos?|spelling|lint\w*|flaky|formatting|mypy|pyright|typing|type (?:hints?|annotations?)|docstrings?)\b"
    r"|\bfix(?:e[sd])?(?: \w+){0,2} (?:tests?|ci|docs?|warnings?|comments?)\b|\(types?\)|\bauto[ -]?fix",
    re.IGNORECASE,
)
_TESTS_OF_TYPES = ("*.test-d.ts", "typing/", "typings/")
_NOTES_OF_A_FIX = ("*.bugfix", "*.bugfix.*", "*.fix.*", "*.fixed.*")
_NOT_CODE = (
    *DEPENDENCIES,
    *("*.md", "*.rst", "*.txt", "*.d.ts", "*.pyi", "*.y*ml", "*.ini", ".*", "doc*/", "example*/", "[A-Z]*[A-Z]"),
)


async def find(repository: Repository, last: int, named: Sequence[str]) -> list[Commit]:
    """Returns the commits that are named, or else the `last` fixes, newest first."""
    mirror = repository.mirror
    base = await repository.fetch(await repository.base_branch())
    if named:
        return [await _named(mirror, name) for name in named]
    fixes: list[Commit] = []
    merged: set[str] = set()
    for commit in await mirror.log(f"-n{_SEARCHED_COMMITS}", base):
        if len(fixes) == last:
            break
        if commit.id not in merged and await _is_a_tested_fix(mirror, repository.settings, commit):
            fixes.append(commit)
            merged |= {part.id for part in await mirror.log(f"{commit.parents[0]}..{commit.id}")}
    return fixes


def title_of(commit: Commit) -> str:
    """Returns a commit's subject or, for a forge's merge, the title of the pull request."""
    lines = [line for line in commit.message.splitlines() if line.strip()] or [""]
    return one_line(lines[1] if lines[0].startswith("Merge ") and len(lines) > 1 else lines[0])


async def _named(mirror: Mirror, name: str) -> Commit:
    try:
        (commit,) = await mirror.log("-n1", "--end-of-options", f"{name}^{{commit}}")
    except GitFailed:
        raise Problem(f"The base branch has no commit {name[:60]}. Check --commit.") from None
    if not commit.parents:
        raise Problem(f"{name} is the first commit, so there is nothing before it to test against.")
    return commit


async def _is_a_tested_fix(mirror: Mirror, repo: Repo, commit: Commit) -> bool:
    tests = [path for path in commit.paths if matches(path, repo.test_paths)]
    code = [path for path in commit.paths if path not in tests and not matches(path, _NOT_CODE)]
    if not (commit.parents and code and _calls_itself_a_fix(commit)) or len(commit.paths) > _MOST_FILES:
        return False
    if any(not matches(path, _TESTS_OF_TYPES) for path in tests):
        return True
    if not any(path.endswith(".rs") for path in code):
        return False
    parent = commit.parents[0]
    patch = await patches.read(mirror, repo, parent, commit.id, await mirror.changes(parent, commit.id))
    return bool(patch.inline and patch.code)


def _calls_itself_a_fix(commit: Commit) -> bool:
    is_update = re.match(r"Merge (?:remote-tracking )?branch", commit.message) and "merge request" not in commit.message
    title = title_of(commit)
    has_a_note = any(matches(path, _NOTES_OF_A_FIX) for path in commit.paths)
    says_so = has_a_note or _SAYS_FIX.search(title) or _CLOSES_AN_ISSUE.search(commit.message)
    return bool(says_so) and not is_update and not _SAYS_OTHERWISE.search(title)

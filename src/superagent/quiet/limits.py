"""How large a quiet fix may be, and which files it may touch."""

import posixpath
from collections.abc import Sequence

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change, Mirror
from superagent.execution.paths import DEPENDENCIES, matches
from superagent.proof import commands
from superagent.proof.patch import MOST_BYTES_READ, Edit, Patch
from superagent.util.errors import Refused
from superagent.util.text import some

BYTES_PER_LINE = 250
_PLAIN_MODES = ("100644", "100755", NO_FILE)
_MOST_OTHER_FILES = 20
_CI = (
    *(".github/", ".gitea/", ".gitlab/", ".forgejo/", ".circleci/", ".buildkite/", ".ci/", ".husky/", "Jenkinsfile"),
    *(".gitlab-ci.yml", ".travis.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", ".drone.yml", ".woodpecker*"),
)
_REPOSITORY = (
    *(".gitignore", ".gitattributes", ".gitmodules", "CODEOWNERS", "AGENTS.md", "CLAUDE.md", "SKILL.md", "Makefile"),
    *("superagent.toml", ".superagent.toml", "justfile", "Dockerfile", "Dockerfile.*", "CMakeLists.txt"),
    *("compose.y*ml", "docker-compose*.y*ml", ".pre-commit-*"),
)
_TOOLS_OF_NODE = ("jest", "vitest", "vite", "playwright", "cypress", "eslint", "babel", "ava", "webpack", "rollup")
_TEST_TOOLS = (
    *("conftest.py", "pytest.ini", "pytest.toml", "tox.ini", "noxfile.py", "sitecustomize.py", "*.pth", "mypy.ini"),
    *(f"{tool}.config.*" for tool in _TOOLS_OF_NODE),
    *("karma.conf.*", "tsconfig*.json", "phpunit.xml*", ".*rc", ".*rc.*", ".*ignore", ".rspec", ".flake8"),
    *("ruff.toml", ".ruff.toml", "biome.json*", ".golangci.*"),
)
_CONFIGURATION = (*_CI, *_REPOSITORY, *DEPENDENCIES, *_TEST_TOOLS)
_NOT_WRITTEN_BY_HAND = ("linguist-generated", "linguist-vendored")


class NotSimple(Refused):
    """A change may be sound, but it is none that the agent may publish unasked."""

    def __init__(self, fault: str, output: str = "") -> None:
        super().__init__(f'a quiet fix {fault}. If there is no simple fix, report "confirmed" or "nothing".{output}')
        self.fault = fault


async def check_unread(repo: Repo, mirror: Mirror, commit: str, changes: Sequence[Change]) -> None:
    """Refuses what the list of changed files shows, before any of them is read."""
    limits = repo.quiet
    if odd := [change.path for change in changes if change.binary or change.mode not in _PLAIN_MODES]:
        raise NotSimple(f"may hold no binaries or links: {some(odd)}")
    if configuration := [change.path for change in changes if _is_configuration(repo, change)]:
        raise NotSimple(f"may not change CI, dependency or test configuration: {some(configuration)}")
    lines = sum(change.added + change.removed for change in changes)
    if lines > limits.lines + limits.test_lines or len(changes) > limits.files + _MOST_OTHER_FILES:
        most = f"{limits.lines} lines in {limits.files} files, and {limits.test_lines} lines of tests"
        raise NotSimple(f"may change {most}, and this changes {lines} lines in {len(changes)} files")
    sizes = await mirror.sizes(commit, [change.path for change in changes])
    if large := [path for path, size in sizes.items() if size > MOST_BYTES_READ]:
        raise NotSimple(f"may change no file of more than {MOST_BYTES_READ:,} bytes: {some(large)}")


async def check(repo: Repo, mirror: Mirror, patch: Patch) -> None:
    _check_size(repo, patch)
    if not patch.code and not patch.edited_tests:
        raise NotSimple("must change something besides tests and docs")
    if deleted := commands.runnable([edit.path for edit in patch.tests if edit.deletes]):
        raise NotSimple(f"may only add to test files, and this deletes {some(deleted)}")
    paths = [edit.path for edit in patch.code]
    for name in _NOT_WRITTEN_BY_HAND if paths else ():
        values = await mirror.attribute(patch.before, name, paths)
        if all(values.get(path) in ("set", "true") for path in paths):
            raise NotSimple(f"must change what {some(paths)} is made from, since .gitattributes marks that {name}")


def _check_size(repo: Repo, patch: Patch) -> None:
    limits = repo.quiet
    all_lines = sum(change.added + change.removed for change in patch.whole.files)
    test_lines = sum(_lines(patch, edit) for edit in patch.tests)
    lines = all_lines - test_lines
    files = len(patch.code)
    if lines > limits.lines or files > limits.files:
        raise NotSimple(f"may change {limits.lines} lines in {limits.files} files, and this changes {lines} in {files}")
    if test_lines > limits.test_lines:
        raise NotSimple(f"may add {limits.test_lines} lines of tests, and this adds {test_lines}")
    if len(patch.tests) + len(patch.docs) > _MOST_OTHER_FILES:
        raise NotSimple(f"may change {_MOST_OTHER_FILES} files of tests and docs")
    for edits, most in (([*patch.code, *patch.docs], limits.lines), (patch.tests, limits.test_lines)):
        size = sum(len(line.encode(errors="replace")) for edit in edits for line in (*edit.added, *edit.removed))
        room = most * BYTES_PER_LINE
        if size > room:
            raise NotSimple(
                f"may change {room:,} bytes in {some([edit.path for edit in edits])}, and this has {size:,}"
            )


def _lines(patch: Patch, edit: Edit) -> int:
    """Counts the changed lines of a test. Git's count is of the whole file, which may hold code too."""
    if edit.path in patch.inline:
        return len(edit.added) + len(edit.removed)
    return edit.change.added + edit.change.removed


def _is_configuration(repo: Repo, change: Change) -> bool:
    # What lies among the tests and was there before is a helper of theirs, and the Proof runs the base's version too.
    if matches(change.path, repo.test_paths) and not change.is_new:
        return False
    if posixpath.basename(change.path) == "setup.py":  # Inside a package it is a module like any other.
        return (posixpath.dirname(change.path) or ".") in (folder.path for folder in repo.all_folders)
    return matches(change.path, _CONFIGURATION)

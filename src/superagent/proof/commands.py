"""Chooses the commands that prove a change: those of the folders that it touches."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from superagent.config.repos import Folder, Repo
from superagent.execution.git import Change
from superagent.execution.paths import matches

_RUNNABLE = (
    *("test_*.py", "*_test.py", "tests.py", "*_tests.py", "*_test.go", "*.rs", "*Test.java", "*Tests.java", "*Test.kt"),
    *("*.js", "*.mjs", "*.cjs", "*.jsx", "*.ts", "*.mts", "*.tsx", "*_spec.rb", "*_test.rb"),
)
_SUPPORT = (
    "fixtures/",
    "__fixtures__/",
    "testdata/",
    "*snapshots*/",
    "support/",
    "helpers/",
    "helpers.*",
    "utils.*",
    "_*.js",
    "mod.rs",
)


def check_for(repo: Repo, changed: Sequence[str]) -> str:
    """Returns one command that runs every `check` that covers a changed path, and fails if any of them does."""
    checked = [folder for folder in repo.all_folders if folder.check]
    found = [_innermost(checked, path) for path in changed]
    # A file that no folder covers, such as a shared configuration, may matter to all of them.
    return _joined({folder: folder.check for folder in checked if folder in found or None in found})


def test_for(repo: Repo, tests: Sequence[str]) -> str:
    """Returns one command that runs the tests with their folders' `test`, or nothing if one of them has none."""
    tested = [folder for folder in repo.all_folders if folder.test]
    by_folder: dict[Folder, list[str]] = {} if tests or not repo.test else {tested[0]: []}
    for test in tests:
        path, *name = test.partition("::")
        folder = _innermost(tested, path)
        if not folder:
            return ""
        inside = posixpath.relpath(path, folder.path) + "".join(name)
        by_folder.setdefault(folder, []).append(f"./{inside}" if inside.startswith("-") else inside)
    return _joined({folder: folder.test.replace("{tests}", shlex.join(paths)) for folder, paths in by_folder.items()})


def narrowed(tests: Sequence[str], reproduce: str) -> list[str]:
    """Returns the test files to run. Where the model's command names single tests as `file::name`, only those run."""
    named = re.findall(r"""(?:^|(?<=[\s'"]))(?:\./)?([^\s'"]+?)(::[^\s'";&|]+)""", reproduce)
    single = [test + name for test in tests for file, name in named if f"/{test}".endswith(f"/{file}")]
    return single or runnable(tests) or list(tests)


def runnable(paths: Sequence[str]) -> list[str]:
    """Returns the paths that a test runner can be given, as opposed to the tests' data and helpers."""
    return [path for path in paths if "::" in path or (matches(path, _RUNNABLE) and not matches(path, _SUPPORT))]


def may_switch_tests_off(repo: Repo, changes: Sequence[Change]) -> bool:
    """Whether a change touches tests that were there before, and so is worth a run of the check on the base."""
    return any(matches(change.path, repo.test_patterns) and not change.is_new for change in changes)


def _innermost(folders: Sequence[Folder], path: str) -> Folder | None:
    return next((folder for folder in reversed(folders) if folder.holds(path)), None)


def _joined(commands: dict[Folder, str]) -> str:
    if len(commands) > 1:
        return "\n".join(
            ["code=0", *(f"{one.script(text)} || code=$?" for one, text in commands.items()), "exit $code"]
        )
    return "".join(text if one.path == "." else one.script(text) for one, text in commands.items())

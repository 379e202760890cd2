"""Refuses the ways in which a quiet fix can pass its Proof without fixing anything, as far as its text shows them."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Mirror
from superagent.proof.edits import Edit, Hunk, is_snapshot
from superagent.quiet.limits import NotSimple

_ASSERTS = re.compile(r"assert|expect\b|\bshould\b|\brequire\.|\bt\.(?:Error|Fatal|is|ok|equal)|raises|throws", re.I)
_IMPORTS = re.compile(r"\s*(?:import\b|from \S+ import\b|use |using |#include|(?:const|let|var) .*\brequire\()")
_SWITCHES_OFF = re.compile(
    r"^\s*(?:return\b|try\b|if .*\breturn\b|(?:if|while) \(?(?:false|0)\b|#\[ignore|@(?:Disabled|Ignore)\b)"
    r"|\b(?:skip\w*|xfail|expectedFailure|only|todo|exit)\s*(?:\(|$)|\b__test__\b",
    re.MULTILINE | re.IGNORECASE,
)
_BEGINS_A_TEST = re.compile(r"\b(?:def|func|fn|function|class|void)\b|\b(?:it|test|describe)\b[\w.]*\(|=>")
_WORD = re.compile(r"\w+|[^\w\s,;()\[\]{}]")
_IS_RUN = re.compile(
    r"""(?:^|[;&|(=:"']|\b(?:(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|tsx|ts-node|source|exec|run|then|do)\s|\s\.\s)"""
    r"""\s*@?(?:-\S+\s+)*["']?(?:\$\{?\w+\}?/)?([\w./-]+)""",
    re.MULTILINE,
)
_READ_BY = {"make": "Makefile", "just": "justfile", "tox": "tox.ini"} | dict.fromkeys(
    ("npm", "pnpm", "yarn"), "package.json"
)
_SCRIPTS = re.compile(r"(?:^|/)[^./]+$|\.(?:sh|bash|mk|ini)$|package\.json$")
_SCRIPT_DEPTH = 4


async def refuse(repo: Repo, mirror: Mirror, before: str, tests: Sequence[Edit], code: Sequence[Edit]) -> None:
    for edit in tests:
        if fault := _weakening(edit):
            raise NotSimple(f"may only add to test files, and this {fault} in {edit.change.path}")
    if idle := next((edit for edit in code if edit.is_only_comments), None):
        raise NotSimple(f"must need every file that it changes, and in {idle.change.path} it changes only comments")
    if runners := {edit.change.path for edit in code} & await _run_by_the_check(repo, mirror, before):
        raise NotSimple(f"may not change {min(runners)}, which runs the repository's tests")
    for name, path in _new_names_in_tests(tests, code):
        if not await mirror.mentions(before, name, posixpath.splitext(path)[1]):
            raise NotSimple(f"must be shown through code that the base has, and its test uses the new `{name}`")


def _weakening(edit: Edit) -> str:
    if edit.change.is_new or is_snapshot(edit.change):
        return ""
    if edit.change.mode == NO_FILE:
        return "removes all"
    now = {"".join(line.split()) for line in edit.added.split("\n")}
    for hunk in edit.hunks:
        if any(_ASSERTS.search(line) and "".join(line.split()) not in now for line in _without_imports(hunk.removed)):
            return "changes or removes an assertion"
        if not _only_extends(hunk):
            return "changes or removes lines"
        added = "\n".join(_without_imports(hunk.added))
        if _SWITCHES_OFF.search(added) and not _BEGINS_A_TEST.search(added):
            return "may switch off a test that was there"
        if re.search(r"\.(?:only|skip|todo)\b", added) and hunk.removed:
            return "switches off a test that was there"
    return ""


def _only_extends(hunk: Hunk) -> bool:
    """Whether all the old words are still there in their order, as when a case joins a list."""
    old, new = (_WORD.findall("\n".join(_without_imports(lines))) for lines in (hunk.removed, hunk.added))
    remaining = iter(new)
    return all(word in remaining for word in old)


def _without_imports(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not _IMPORTS.match(line)]


def _new_names_in_tests(tests: Sequence[Edit], code: Sequence[Edit]) -> Iterator[tuple[str, str]]:
    """Yields each name that a source file newly defines and a test newly uses, with that file's path."""
    used = {word for test in tests for word in re.findall(r"\w+", test.added)}
    used -= {name for test in tests for name in test.new.defined_names if _assigned_by(test, name)}
    for edit in code:
        for name in sorted((edit.new.defined_names & used) - set(re.findall(r"\w+", edit.old.code))):
            yield name, edit.change.path


def _assigned_by(test: Edit, name: str) -> bool:
    """Whether the name is the test's own. One that it only imports or gives a short name to is not."""
    return len(re.findall(rf"\.{re.escape(name)}\b|(?:import|require).*\b{re.escape(name)}\b", test.added)) == 0


async def _run_by_the_check(repo: Repo, mirror: Mirror, commit: str) -> set[str]:
    """Returns the scripts that `check` and `test` run, directly or through other scripts."""
    found: set[str] = set()
    for folder in repo.all_folders:
        texts = [f"{folder.check}\n{folder.test}"]
        for _ in range(_SCRIPT_DEPTH):
            words = {word for text in texts for word in _IS_RUN.findall(text)}
            names = {name for word in words for name in (word, _READ_BY.get(word, word), *_as_module(word))}
            paths = {posixpath.normpath(posixpath.join(folder.path, name)) for name in names}
            inside = sorted(path for path in paths - found if not path.startswith(("/", "..")) and path != ".")
            found |= (files := set(inside) & set(await mirror.files(commit, inside[:500]) if inside else ()))
            texts = [_commands_in(path, await mirror.text(commit, path)) for path in files if _SCRIPTS.search(path)]
    return found


def _as_module(word: str) -> tuple[str, ...]:
    return (f"{word.replace('.', '/')}.py",) if "." in word else ()


def _commands_in(path: str, text: str) -> str:
    """Keeps only the recipes of a Makefile and the scripts of a package, since the rest names its source files."""
    if path.endswith("package.json"):
        return "".join(re.findall(r'"scripts"\s*:\s*\{(.*?)\}\s*[,}]', text, re.DOTALL))
    return "\n".join(re.findall(r"^\t(.*)", text, re.MULTILINE)) if path.endswith(("Makefile", ".mk")) else text

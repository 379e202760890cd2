"""Turns what a change's text suggests, and no run can settle, into pointed questions for whoever reviews it."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from superagent.proof.patch import Edit, Patch
from superagent.proof.source import SourceFile, defined_by, is_import, words
from superagent.proof.wording import as_code

_MOST = 10
_NO_REPORT = "The runner reports no single tests. Does the test fail on behaviour, and not because it cannot start?"
_TOKEN = re.compile(r"\w+|[^\w\s,;()\[\]{}]")
_SWITCHES_OFF = re.compile(
    r"^\s*(?:return\b|try\b|if .*\breturn\b|(?:if|while) \(?(?:false|0)\b|#\[ignore|@(?:Disabled|Ignore)\b)"
    r"|\b(?:skip\w*|xfail|expectedFailure|only|todo|exit)\s*(?:\(|$)|\b__test__\b",
    re.IGNORECASE,
)
_BEGINS_A_TEST = re.compile(r"\b(?:def|func|fn|function|class|void)\b|\b(?:it|test|describe)\b[\w.]*\(|=>")
_KNOWS_OF_TESTS = re.compile(
    r"unittest|pytest|\b(?:jest|vitest|mocha)(?:\b|_)|NODE_TEST_CONTEXT|NODE_ENV.{0,10}test|testing\.Testing|test\.v\b"
    r"|cfg!?\((?:not\()?test\b|sys\.(?:modules|argv|_getframe)|inspect\.(?:stack|currentframe)|PROOF_[A-Z]",
    re.IGNORECASE,
)


def on_any_change(patch: Patch, spare: Collection[Edit] = (), scripts: Collection[Edit] = ()) -> list[str]:
    """`spare` are the Edits without which the test still passes, and `scripts` those that the check runs."""
    questions = []
    if scripts:
        questions.append(f"The check runs or reads {_paths(scripts)}. Does it still check all that it did?")
    if idle := [edit for edit in spare if edit not in scripts]:
        questions.append(f"The test passes without the change to {_paths(idle)}. Does the fix need that change?")
    source = [edit for edit in patch.code if edit not in scripts]
    return [*questions, *_on_test_runners(source), *_on_old_tests(patch)]


def on_a_fix(patch: Patch, has_report: bool = True) -> list[str]:
    """Asks whether a test that fails without a change does so because of a bug."""
    return [*islice(_on_new_names(patch), _MOST), *_on_new_parameters(patch), *([] if has_report else [_NO_REPORT])]


def limited(questions: list[str]) -> tuple[str, ...]:
    if len(questions) <= _MOST:
        return tuple(questions)
    return (*questions[:_MOST], f"There are {len(questions) - _MOST} more such places. Is the whole diff sound?")


def _on_old_tests(patch: Patch) -> Iterator[str]:
    for edit in patch.edited_tests:
        path = as_code(edit.path)
        if edit.deletes:
            yield f"It deletes {path}. Is all that this file tested still tested?"
        elif line := _first_lost_line(edit):
            yield f"In {path} it changes or removes {as_code(line)}. Does that test still ask for as much?"
        elif line := _first_switch(edit):
            yield f"In {path} it adds {as_code(line)}. Does that switch off a test that was there?"
    if snapshots := [edit for edit in patch.tests if edit.is_snapshot and edit.removed]:
        yield f"It changes what {_paths(snapshots)} expects. Was the old expectation wrong?"


def _first_lost_line(edit: Edit) -> str:
    """Returns an old line of code whose words are not all still there in their order, as when a case joins a list."""
    remaining = iter(_TOKEN.findall("\n".join(edit.added)))
    for line in _code_of(edit, edit.removed):
        if not is_import(line) and not all(token in remaining for token in _TOKEN.findall(line)):
            return line
    return ""


def _first_switch(edit: Edit) -> str:
    """Returns a line that might switch a test off, and that stands in no newly added test."""
    added = set(edit.added)
    in_a_new_test = False
    for line in edit.new.lines:
        if line in added and _SWITCHES_OFF.search(line) and not in_a_new_test:
            return line
        if _BEGINS_A_TEST.search(line):
            in_a_new_test = line in added
    return ""


def _on_test_runners(source: list[Edit]) -> Iterator[str]:
    for edit in source:
        if any(map(_KNOWS_OF_TESTS.search, edit.added)):
            for line in [*filter(_KNOWS_OF_TESTS.search, _code_of(edit, edit.added))][:1]:
                yield f"{as_code(edit.path)} now has {as_code(line)}. Does it behave differently when tested?"


def _on_new_names(patch: Patch) -> Iterator[str]:
    own = {name for edit in patch.tests for line in edit.added if (name := defined_by(line))}
    for name in sorted((patch.new_names - own) & patch.words_of_tests):
        users = [edit for edit in patch.code if name in words("\n".join(_code_of(edit, _without(name, edit.added))))]
        used = "" if users else ", and which nothing else in the change uses"
        yield f"The test uses `{name}`, which is new{used}. Do existing callers get the fix?"


def _without(name: str, lines: list[str]) -> list[str]:
    """Returns the lines other than the definition of a name."""
    return [line for line in lines if defined_by(line) != name]


def _on_new_parameters(patch: Patch) -> Iterator[str]:
    for edit in patch.code:
        old = _signatures(edit.old)
        new = _signatures(edit.new)
        for name in sorted(old.keys() & new.keys()):
            added = sorted(new[name] - old[name])
            if added and {name, *added} & patch.words_of_tests:
                yield (
                    f"`{name}` has the new parameter {as_code(*added)}. Does the test fail on the base only "
                    "because it passes that? Do existing callers get the fix?"
                )


def _signatures(file: SourceFile) -> dict[str, set[str]]:
    """Returns the names of each function's parameters."""
    found: dict[str, set[str]] = {}
    for index, name in file.definitions.items():
        head = " ".join(file.lines[index : index + 30]).partition(name)[2][:2000]
        if listed := re.match(r"(?: = (?:async )?(?:function ?)?|<[^(]*>)?\(((?:[^()]|\([^()]*\))*)\)", head):
            found.setdefault(name, set()).update(re.findall(r"(?:^|,)[\s*&{]*([A-Za-z_]\w*)", listed[1]))
    return found


def _code_of(edit: Edit, lines: list[str]) -> list[str]:
    return SourceFile(edit.path, "\n".join(lines)).code.replace("\0", "\n").splitlines()


def _paths(edits: Collection[Edit]) -> str:
    return as_code(*(edit.path for edit in edits))

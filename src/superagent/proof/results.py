"""Reads which tests a run has passed, failed and skipped: from the runner's own report, where it gives one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from xml.etree import ElementTree

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CANNOT_LOAD = re.compile(
    r"^\W*(?:E\s+)?(?:ImportError|ModuleNotFoundError|IndentationError)\b"
    r"|^(?:E\s+|#\s*)?SyntaxError: (?!.*JSON)|: No module named |can't open file "
    r"|errors? during collection|no tests ran|file or directory not found|^Ran 0 tests|unittest\.loader\._FailedTest"
    r"|fixture '\w+' not found|^ERROR: not found: |^collection failure"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND|does not provide an export named|^Could not find '"
    r"|Test suite failed to run|No test files found|No tests (?:were )?found|Missing script:"
    r"|\[(?:build|setup) failed\]|could not compile|COMPILATION ERROR|Compilation failed|cannot load such file"
    r"|No rule to make target|^\S+\.(?:c|cc|cpp|h|hpp):\d+:\d+: (?:fatal )?error: |: undefined reference to ",
    re.MULTILINE,
)
_ASSERTION = re.compile(r"^\W*(?:E\s+)?(?:name: ')?AssertionError|^E\s+assert |^--- FAIL: |panicked at ", re.MULTILINE)
# Runners of JavaScript report a file that cannot be loaded as a failed test that has the file's name.
_A_WHOLE_FILE = re.compile(r"(?:^|::)\S+\.[cm]?[jt]sx?$")
# These are the lines of TAP, of `go test -v`, of `go test -json` and of `cargo test`.
_LINES = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^ *(?P<word>ok|not ok) \d+ (?:- )?(?P<name>.+?)(?P<skip> # (?i:skip|todo).*)?$",
        r"^ *--- (?P<word>PASS|FAIL|SKIP): (?P<name>\S+) \(",
        r'^\{.*"Action":"(?P<word>pass|fail|skip)".*"Test":"(?P<name>[^"]+)"',
        r"^test (?P<name>\S+)(?: - should panic)? \.\.\. (?P<word>ok|FAILED|ignored)",
    )
)
# A verbose unittest may put a docstring, or what the test prints, between a test's name and its result.
_UNITTEST_BEGINS = re.compile(r"^(\w+ \([\w.]+\))(?: \.\.\. |\n.* \.\.\. )(skipped|expected failure)?", re.MULTILINE)
_UNITTEST_FAILS = re.compile(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+ \([\w.]+\))", re.MULTILINE)
_UNITTEST_ENDS = re.compile(r"^Ran \d+ tests? in ", re.MULTILINE)
_JSON_REPORT = re.compile(r'^\{\s*"(?:num\w+|stats)"', re.MULTILINE)


class _Fate(Enum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()
    NOT_LOADED = auto()


_FATES = {
    **dict.fromkeys(("ok", "pass", "passed", "passes"), _Fate.PASSED),
    **dict.fromkeys(("not ok", "fail", "failed", "failures"), _Fate.FAILED),
}
_Case = tuple[str, _Fate]


@dataclass(frozen=True)
class Results:
    passed: frozenset[str]
    failed: frozenset[str]
    skipped: frozenset[str]
    not_loaded: frozenset[str]
    """Those of the failed that failed before they could test anything."""

    def gone_since(self, earlier: "Results") -> frozenset[str]:
        return earlier.passed - self.passed - self.failed - self.skipped


def plain(output: str) -> str:
    return _COLOUR.sub("", output)


def failed_to_load(output: str) -> bool:
    """Whether a failing run failed only because its tests could not be found, imported or compiled."""
    text = plain(output)
    return bool(_CANNOT_LOAD.search(text)) and not _ASSERTION.search(text)


def read(reports: bytes, output: str) -> Results | None:
    """Reads report files that each follow a NUL, and the run's output. Returns None if neither names a test."""
    try:
        cases = list(_in_files(reports.split(b"\0")[1:]))
    except ElementTree.ParseError:
        return None
    if not (cases := cases or [*_in_lines(plain(output)), *_in_unittest(plain(output)), *_in_json(output)]):
        return None

    def named(*fates: _Fate) -> frozenset[str]:
        return frozenset(name for name, fate in cases if fate in fates)

    failed = named(_Fate.FAILED, _Fate.NOT_LOADED)
    passed, not_loaded = (
        named(_Fate.PASSED) - failed,
        named(_Fate.NOT_LOADED) | set(filter(_A_WHOLE_FILE.search, failed)),
    )
    return Results(passed, failed, named(_Fate.SKIPPED) - passed - failed, not_loaded)


def _in_files(reports: Iterable[bytes]) -> Iterator[_Case]:
    for report in reports:
        if report.startswith(b"{"):
            yield from _in_json(report.decode(errors="replace"))
            continue
        for case in ElementTree.fromstring(report).iter("testcase"):
            name = f"{case.get('classname', '')}::{case.get('name', '')}"
            if faults := [*case.findall("failure"), *case.findall("error")]:
                yield name, _Fate.NOT_LOADED if failed_to_load(faults[0].get("message", "")) else _Fate.FAILED
            else:
                yield name, _Fate.PASSED if case.find("skipped") is None else _Fate.SKIPPED


def _in_lines(output: str) -> Iterator[_Case]:
    for line in (line.groupdict() for pattern in _LINES for line in pattern.finditer(output)):
        yield line["name"], _Fate.SKIPPED if line.get("skip") else _FATES.get(line["word"].lower(), _Fate.SKIPPED)


def _in_unittest(output: str) -> Iterator[_Case]:
    """Reads `unittest -v`, which Django's runner uses too. A test has passed unless the summary says otherwise."""
    if (begun := _UNITTEST_BEGINS.findall(output)) and _UNITTEST_ENDS.search(output):
        yield from ((name, _Fate.SKIPPED if skipped else _Fate.PASSED) for name, skipped in begun)
        for name in _UNITTEST_FAILS.findall(output):
            yield name, _Fate.NOT_LOADED if "._FailedTest" in name else _Fate.FAILED


def _in_json(output: str) -> Iterator[_Case]:
    """Reads the JSON reporters of Jest, Vitest and Mocha."""
    for start in _JSON_REPORT.finditer(output):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            report = json.JSONDecoder().raw_decode(output, start.start())[0]
            for test in (test for file in report.get("testResults", ()) for test in file["assertionResults"]):
                yield test["fullName"], _FATES.get(test["status"], _Fate.SKIPPED)
            for word in ("passes", "failures", "pending"):
                yield from ((test["fullTitle"], _FATES.get(word, _Fate.SKIPPED)) for test in report.get(word, ()))

"""Reads what test runners and linters report, from their files and from their output as a terminal shows it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from superagent.proof.results import UNNAMED, Case, Fate, Results

_LONGEST_LINE = 2000
_FATES = {
    **dict.fromkeys(("ok", "pass", "passed", "passes", "passing", "xpassed"), Fate.PASSED),
    **dict.fromkeys(("not ok", "fail", "failed", "failures", "failing", "error", "errors", "cancelled"), Fate.FAILED),
    **dict.fromkeys(("skip", "skipped", "pending", "todo", "ignored", "disabled", "xfailed"), Fate.SKIPPED),
}
_SCRIPT_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")


def read(reports: Sequence[bytes], text: str) -> list[Case]:
    """Returns the tests in a run's report files and in its output. Counts serve only where no test is named."""
    lines = [line for line in text.split("\n") if len(line) <= _LONGEST_LINE]
    in_files = [case for report in reports for case in _file(report)]
    readers = (_unittest, _go, _go_json, _cargo, _tap, _ctest)
    reported = {case.name for case in in_files}
    printed = [case for reader in readers for case in reader(lines) if case.name not in reported]
    return [*in_files, *printed, *([] if in_files else _printed_json(text))] or list(_summaries(lines))


def shows_a_failure(output: str) -> bool:
    """Whether a part of a run's output reports a failed test, or an error of a compiler or linter."""
    return bool(Results.of(read([], output)).broken or diagnostics(output))


def _in_the_repository(text: str) -> str:
    """Drops the checkout's own path from the start of a text, since that may differ between Tasks."""
    return re.sub(r"^/\S*?/repo/", "", text)


def _file(report: bytes) -> list[Case]:
    if report.lstrip().startswith(b"{"):
        return _printed_json(report.decode(errors="replace"))
    try:
        return [_junit(case) for case in ElementTree.fromstring(report).iter("testcase")]
    except ElementTree.ParseError:
        return []


# These are the words in which pytest and CTest say that they could not start a test.
_NOT_STARTED = re.compile(r'collection failure|failed on setup with "file .*, line \d+\n|Unable to find executable')


def _junit(case: ElementTree.Element) -> Case:
    group = case.get("classname", "")
    title = case.get("name", "")
    name = title if group in ("", title) else f"{group}::{title}"
    outcomes = [child for child in case if child.tag in ("failure", "error", "skipped")]
    if not outcomes:
        return Case(name, Fate.SKIPPED if case.get("status") == "disabled" else Fate.PASSED)
    if _NOT_STARTED.match(outcomes[0].get("message", "")):
        return Case(name, Fate.NOT_LOADED)
    if all(outcome.tag == "skipped" for outcome in outcomes):
        return Case(name, Fate.SKIPPED)
    # Runners of JavaScript report a file that cannot be loaded as a failed test with the file's name.
    is_a_file = group in ("", "test", title) and _SCRIPT_FILE.fullmatch(title)
    return Case(name, Fate.NOT_LOADED if is_a_file else Fate.FAILED)


_JSON_REPORT = re.compile(r'^\{\s*"(?:num\w+|stats)"', re.MULTILINE)


def _printed_json(text: str) -> list[Case]:
    """Reads the JSON reporters of Jest, Vitest and Mocha."""
    cases: list[Case] = []
    for start in _JSON_REPORT.finditer(text):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            cases += _json(json.JSONDecoder().raw_decode(text, start.start())[0])
    return cases


def _json(report: dict[str, Any]) -> Iterator[Case]:
    for file in report.get("testResults", ()):
        path = _in_the_repository(file["name"])
        tests = [
            Case(f"{path}::{test['fullName']}", _FATES.get(test["status"], Fate.SKIPPED))
            for test in file["assertionResults"]
        ]
        yield from tests
        if file["status"] == "failed" and all(test.fate is not Fate.FAILED for test in tests):
            yield Case(path, Fate.FAILED if tests else Fate.NOT_LOADED)
    for word in ("passes", "failures", "pending"):
        yield from (Case(test["fullTitle"], _FATES[word]) for test in report.get(word, ()))


_UNITTEST_NAME = r"(?P<name>[\w.]+ \([\w.]+\))"
_UNITTEST_BEGINS = re.compile(rf"{_UNITTEST_NAME}(?:$| \.\.\. )")
_UNITTEST_FAILS = re.compile(rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS): {_UNITTEST_NAME}")
_UNITTEST_SKIPS = re.compile(r" \.\.\. (?:skipped\b|expected failure$)")
_UNITTEST_RAN = re.compile(r"Ran (\d+) tests? in [\d.]+s")
_UNITTEST_ENDS = re.compile(r"(?P<word>OK|FAILED|NO TESTS RAN)(?: \((?P<counts>.*)\))?")


def _unittest(lines: Sequence[str]) -> Iterator[Case]:
    """Reads unittest, and runners such as Django's that build on it. Only with `-v` does it name what passes."""
    begun: list[Case] = []
    failed: list[str] = []
    ran = None
    for line in lines:
        if found := _UNITTEST_BEGINS.match(line):
            begun.append(Case(found["name"], Fate.PASSED))
        elif found := _UNITTEST_FAILS.match(line):
            failed.append(found["name"])
        elif found := _UNITTEST_RAN.fullmatch(line):
            ran = int(found[1])
        elif ran is not None and (found := _UNITTEST_ENDS.fullmatch(line)):
            skipped = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d+)", found["counts"] or "")))
            yield from _unittest_run(begun, failed if found["word"] == "FAILED" else [], ran, skipped)
            begun = []
            failed = []
            ran = None
        # A docstring may stand between a test's name and its result. A subtest's line is indented.
        if begun and not line.startswith(" ") and _UNITTEST_SKIPS.search(line):
            begun[-1] = Case(begun[-1].name, Fate.SKIPPED)


def _unittest_run(begun: list[Case], failed: list[str], ran: int, skipped: int) -> Iterator[Case]:
    distinct = set(failed)
    yield from (Case(name, Fate.NOT_LOADED if "._FailedTest" in name else Fate.FAILED) for name in failed)
    if begun and len(begun) >= ran:
        yield from (case for case in begun if case.name not in distinct)
    else:
        yield Case(UNNAMED, Fate.SKIPPED, skipped)
        yield Case(UNNAMED, Fate.PASSED, ran - skipped - len(distinct))


_GO_TEST = re.compile(r" *--- (?P<word>PASS|FAIL|SKIP): (?P<name>\S+) \(")
_GO_PACKAGE = re.compile(r"(?P<word>ok|FAIL) *\t(?P<name>\S+)(?P<rest>.*)")


def _go(lines: Sequence[str]) -> Iterator[Case]:
    """Reads `go test`. Without `-v` it names only packages, and the tests that fail."""
    tests: list[Case] = []
    for line in lines:
        if found := _GO_TEST.match(line):
            tests.append(Case(found["name"], _FATES[found["word"].lower()]))
        elif found := _GO_PACKAGE.match(line):
            package = found["name"]
            yield from (Case(f"{package}::{test.name}", test.fate) for test in tests)
            if found["rest"].endswith(("[build failed]", "[setup failed]")):
                yield Case(package, Fate.NOT_LOADED)
            elif found["word"] == "FAIL" and all(test.fate is not Fate.FAILED for test in tests):
                yield Case(package, Fate.FAILED)  # It has crashed or run out of time.
            elif not tests and "[no tests to run]" not in found["rest"]:
                yield Case(package, Fate.PASSED)
            tests = []


def _go_json(lines: Sequence[str]) -> Iterator[Case]:
    """Reads `go test -json`, whose events hold the lines of `go test -v`, with those of several packages mixed."""
    by_package = defaultdict[str, list[str]](list)
    for line in lines:
        if line.startswith('{"Time":'):
            with suppress(ValueError, KeyError):
                event = json.loads(line)
                by_package[event["Package"]].append(event["Output"].rstrip("\n"))
    for printed in by_package.values():
        yield from _go(printed)


_CARGO_TARGET = re.compile(r" +(?:Running (?:.* \()?\S*?([\w.-]+)-[0-9a-f]{16}\)?|(Doc-tests \S+))$")
_CARGO_TEST = re.compile(r"test (?P<name>.+?)(?: \(line \d+\).*| - should panic)? \.\.\. (?P<word>ok|FAILED|ignored)")
_CARGO_QUIET_FAILURE = re.compile(r"(\S+) --- FAILED")
_CARGO_ENDS = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")
_CARGO_CANNOT_BUILD = re.compile(r"error: could not compile (`\S+`(?: \(.*\))?)")
_CARGO_CRASHES = re.compile(r" +process didn't exit successfully: `\S*/deps/.*\(signal: ")


def _cargo(lines: Sequence[str]) -> Iterator[Case]:
    target = ""
    tests: list[Case] = []
    for line in lines:
        if found := _CARGO_TARGET.match(line):
            target = f"{found[1] or found[2]}::"
        elif found := _CARGO_TEST.match(line):
            tests.append(Case(target + found["name"], _FATES[found["word"].lower()]))
        elif found := _CARGO_QUIET_FAILURE.fullmatch(line):
            tests.append(Case(target + found[1], Fate.FAILED))
        elif found := _CARGO_ENDS.match(line):
            yield from tests
            named = Counter(test.fate for test in tests)
            for fate, count in zip((Fate.PASSED, Fate.FAILED, Fate.SKIPPED), found.groups(), strict=True):
                yield Case(UNNAMED, fate, int(count) - named[fate])
            tests = []
        elif found := _CARGO_CANNOT_BUILD.match(line):
            yield Case(found[1], Fate.NOT_LOADED)
        elif _CARGO_CRASHES.match(line):
            yield from (*tests, Case(f"{target}(crashed)", Fate.FAILED))
            tests = []


_TAP_TEST = re.compile(r"(?P<indent> *)(?P<word>ok|not ok) \d+\b(?: -)? ?(?P<name>.*?)(?: # (?P<directive>.*))?")
_TAP_PLAN = re.compile(r"1\.\.\d+|TAP version \d+")


def _tap(lines: Sequence[str]) -> list[Case]:
    """Reads TAP. The line of a group comes after those of its tests, which are indented."""
    if not any(map(_TAP_PLAN.match, lines)):
        return []
    found: list[tuple[int, Case]] = []
    details_end = ""
    for line in lines:
        if details_end:
            details_end = "" if line == details_end else details_end
        elif line.startswith(" ") and line.strip() == "---":  # The details of a failure may quote other TAP.
            details_end = line.replace("---", "...")
        elif test := _TAP_TEST.fullmatch(line):
            depth = len(test["indent"])
            inner = []
            while found and found[-1][0] > depth:
                inner.append(found.pop()[1])
            found += [(depth, case) for case in _tap_group(test, inner[::-1])]
    has_plan = any(line.startswith("1..") for line in lines)
    return [case for _, case in found] + ([] if has_plan else [Case("(crashed)", Fate.FAILED)])


def _tap_group(test: re.Match[str], inner: list[Case]) -> Iterator[Case]:
    name = test["name"]
    is_skipped = (test["directive"] or "").lower().startswith(("skip", "todo"))
    fate = Fate.SKIPPED if is_skipped else _FATES[test["word"]]
    yield from (Case(f"{name} > {case.name}", case.fate) for case in inner)
    if not inner and _SCRIPT_FILE.fullmatch(name):
        yield Case(_in_the_repository(name), Fate.NOT_LOADED if fate is Fate.FAILED else fate)
    elif not inner or (fate is Fate.FAILED and not Results.of(inner).broken):
        yield Case(name, fate)


_CTEST = re.compile(r" *\d+/\d+ Test +#\d+: (?P<name>.+?) \.{2,}(?: +|\*\*\*)(?P<word>.*?) +[\d.]+ sec")
_CTEST_FATES = {
    "Passed": Fate.PASSED,
    "Skipped": Fate.SKIPPED,
    "Not Run (Disabled)": Fate.SKIPPED,
    "Not Run": Fate.NOT_LOADED,
}


def _ctest(lines: Sequence[str]) -> Iterator[Case]:
    for found in filter(None, map(_CTEST.match, lines)):
        yield Case(found["name"], _CTEST_FATES.get(found["word"], Fate.FAILED))


# These are the summaries of Jest and Vitest, of Mocha, of node:test and of pytest.
_SUMMARY = re.compile(
    r" *Tests:? +\d+ \w+.*(?:total|\(\d+\))"
    r"| +\d+ (?:passing \(\w+\)|pending|failing)"
    r"|\u2139 (?:pass|fail|cancelled|skipped|todo) \d+"
    r"|(?:=+ )?\d+ \w+(?:, \d+ [\w ]+)* in [\d.]+s.*"
)
_NAMED_FAILURE = re.compile(r"  \u25cf (?!Console$)(.+)| FAIL  (.+ > .+)")
_UNLOADED_FILE = re.compile(r"  \u25cf Test suite failed to run| FAIL  .*\[ .* \]")
_UNLOADED_BY_NODE = re.compile(rf"\u2716 {_SCRIPT_FILE.pattern} ")


def _summaries(lines: Sequence[str]) -> Iterator[Case]:
    counts = Counter[Fate]()
    for line in filter(_SUMMARY.fullmatch, lines):
        for word, count in _counted_words(line):
            if word in _FATES:
                counts[_FATES[word]] += count
    if not counts:
        return
    # Jest and node:test repeat their failures at the end. Only node:test counts a file among the failed tests.
    by_node = {found[0] for found in map(_UNLOADED_BY_NODE.match, lines) if found}
    counts[Fate.FAILED] -= len(by_node)
    counts[Fate.NOT_LOADED] = len(by_node) + sum(1 for _ in filter(_UNLOADED_FILE.match, lines))
    failures = (_NAMED_FAILURE.fullmatch(line) for line in lines if not _UNLOADED_FILE.match(line))
    names = {found[1] or found[2] for found in failures if found}
    if len(names) == counts[Fate.FAILED]:
        del counts[Fate.FAILED]
        yield from (Case(name, Fate.FAILED) for name in names)
    yield from (Case(UNNAMED, fate, count) for fate, count in counts.items())


def _counted_words(line: str) -> list[tuple[str, int]]:
    if line.startswith("\u2139"):
        _, word, count = line.split()
        return [(word, int(count))]
    return [(word, int(count)) for count, word in re.findall(r"(\d+) (\w+)", line)]


# These are the forms of most compilers and linters; of mypy and tsc; of rustc and ruff; and of ESLint.
_DIAGNOSTIC = re.compile(
    r"^(\S{1,300}\.\w+):\d+:\d+:? (?!warning|note)(.+)"
    r"|^(\S{1,300}\.\w+)(?::\d+|\(\d+,\d+\)): (error.+)"
    r"|^((?:error|[A-Z]+\d+)\b.{1,300})\n +--> ([^\s:]+)"
    r"|^ +\d+:\d+ +(error) +(.+)",
    re.MULTILINE,
)


def diagnostics(output: str) -> Counter[str]:
    """Counts the errors of compilers and linters. Numbers are left out, since any edit moves a line."""
    errors = (" ".join(" ".join(groups).split()) for groups in _DIAGNOSTIC.findall(output))
    return Counter(re.sub(r"\b\d+\b", "N", _in_the_repository(error))[:200] for error in errors)

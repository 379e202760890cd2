"""What one run of a test command has shown."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from superagent.execution.procedure import Output
from superagent.machine.protocol import Ending
from superagent.proof import readers
from superagent.proof.results import UNNAMED, Case, Results
from superagent.util.terminal import as_shown
from superagent.util.text import clip, clip_output, one_line

_SHORT_CHARS = 1500
_FAILURE_CHARS = 5000
_MOST_FAILURES_SHOWN = 3
# `run-tests.sh` prints these after each line of a command, and after any simple command that fails.
_LINE_ENDS = re.compile(r"\x1eline (\d+) ([^\x1e]*)\x1e")
_COMMAND_FAILS = re.compile(r"\x1efailed ([^\x1e]*)\x1e")
# These lines begin the account of a failure in unittest, pytest, Go, Cargo, Jest, Vitest, Mocha and TAP.
_FAILURE_BEGINS = re.compile(
    r"^(?:(?:FAIL|ERROR): \w|_+ .+ _+$|=== RUN |--- FAIL: |---- .+ stdout ----|  \u25cf | FAIL  |  \d+\) | *not ok )",
    re.MULTILINE,
)
_FAILURE_ENDS = re.compile(
    r"^(?:={10,}|-+ Captured |-+\nRan \d|failures:$| *ok \d|--- PASS|Test Suites: |\u23af{9})", re.MULTILINE
)


@dataclass(frozen=True)
class Part:
    """What one folder's command has left."""

    folder: str
    output: Output
    text: str
    """The whole output."""
    reports: Sequence[bytes]
    seconds: float


@dataclass(frozen=True)
class Run:
    ending: Ending
    code: int
    """The exit code of the first line that failed, or else 0."""
    status: str
    """A sentence on how it ended."""
    text: str
    seconds: float
    results: Results
    failed_commands: Counter[str]
    diagnostics: Counter[str]
    """The errors of compilers and linters."""
    unexplained: bool
    """Whether a line has failed without a failed test or a diagnostic to account for it."""

    @property
    def finished(self) -> bool:
        return self.ending is Ending.EXITED

    @property
    def ok(self) -> bool:
        return self.finished and self.code == 0 and not self.results.broken

    def excerpt(self, tests: Collection[str] = ()) -> str:
        """Returns what a reader needs of the output: the whole failures, of these tests if given, and its end."""
        text = self.text.strip()
        if len(text) > _SHORT_CHARS:
            failures = [] if self.ok else _failures(text, tests)
            shortened = clip(text, _SHORT_CHARS) if self.ok else clip_output(text, _FAILURE_CHARS)
            text = "\n[…]\n".join([*failures, "\n".join(text[-400:].split("\n")[-4:])]) if failures else shortened
        return f"{text}\n[{self.status}]".lstrip()


def read(parts: Sequence[Part]) -> Run:
    cases: list[Case] = []
    failed_lines: list[tuple[int, str]] = []
    failed_commands = Counter[str]()
    texts = []
    for part in parts:
        prefix = f"{part.folder}: " if len(parts) > 1 and part.folder != "." else ""
        failed_commands.update(prefix + one_line(command) for command in _COMMAND_FAILS.findall(part.text))
        *lines, rest = _LINE_ENDS.split(_COMMAND_FAILS.sub("", part.text))
        rest = as_shown(rest)
        outputs = [as_shown(output) for output in lines[::3]]
        failed = [line for line in zip(map(int, lines[1::3]), outputs, lines[2::3], strict=True) if line[0]]
        failed_commands |= Counter(prefix + one_line(command) for _, _, command in failed)
        failed_lines += [(code, output) for code, output, _ in failed]
        if part.output.code and not failed:  # A line has ended the shell.
            failed_lines.append((part.output.code, rest))
        texts.append("".join([*outputs, rest]))
        found = readers.read(part.reports, texts[-1])
        cases += [case if case.name == UNNAMED else case._replace(name=prefix + case.name) for case in found]

    text = "".join(texts)
    results = Results.of(cases)
    code = failed_lines[0][0] if failed_lines else 0
    last = parts[-1].output
    status = Output(b"", last.ending, code, last.hosts).status
    reported_elsewhere = len(failed_lines) == 1 and results.broken
    return Run(
        ending=last.ending,
        code=code,
        status=f"{status} Yet the runner reports a failure." if results.broken and last.ok and not code else status,
        text=text,
        seconds=sum(part.seconds for part in parts),
        results=results,
        failed_commands=failed_commands,
        diagnostics=readers.diagnostics(text) if failed_lines else Counter(),
        unexplained=not reported_elsewhere and not all(readers.shows_a_failure(output) for _, output in failed_lines),
    )


def _failures(text: str, tests: Collection[str]) -> list[str]:
    starts = [found.start() for found in _FAILURE_BEGINS.finditer(text)]
    accounts = []
    for start, following in zip(starts, [*starts[1:], len(text)], strict=False):
        end = _FAILURE_ENDS.search(text, start, following)
        account = text[start : end.start() if end else following].strip()
        is_only_a_heading = "\n" not in account and not account.startswith("not ok")
        if not is_only_a_heading and not (account.startswith("=== RUN") and end):
            accounts.append(account)
    titles = [re.split(r"::| > ", test.partition(" (")[0])[-1] for test in tests]
    wanted = [account for account in accounts if any(title in account[:300] for title in titles)]
    return [clip_output(account, _FAILURE_CHARS) for account in (wanted or accounts)[:_MOST_FAILURES_SHOWN]]

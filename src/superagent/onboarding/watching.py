"""Follows the commands that `init` tries: shows that they go on, ends a hopeless suite, and finds a failure's cause."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from superagent.machine.local import LocalMachine
from superagent.machine.protocol import CHUNK_BYTES, Command
from superagent.util.concurrency import cancel
from superagent.util.terminal import as_shown
from superagent.util.text import one_line

_LOOK_SECONDS = 1
_PROGRESS_SECONDS = 15
_HOPELESS = ((20, 10), (3, 45))
"""A suite in which no test has passed is ended after this many errors, once it has run for this many seconds."""
# Runners show their progress as a character for each test, or as a line.
_CHARACTERS = re.compile(r"^(?:\S+\.py )?([.EFsxX]+)(?: +\[ *\d+%\])?$", re.MULTILINE)
_PASSES = re.compile(r"\.\.\. ok$|^ *ok\b| PASSED\b|^\W*PASS\b|^ *[✓✔√] ", re.MULTILINE)
_FAILS = re.compile(r"\.\.\. (?:ERROR|FAIL)|^ *not ok |::.* (?:ERROR|FAILED)\b|^\W*FAIL\b", re.MULTILINE)
_AN_ERROR = re.compile(r"\w*(?:error|exception|fatal|refused)\b|ERR_|not found|no such file|^E  ", re.IGNORECASE)
_NOISE = re.compile(
    r"notice|warn|deprecat|\bnote:|\bhint:|complete log|\d│|  at .*[)\d]$|^npm \S+\W*$"
    r"|^\W*(?:at |File \"|raise |except |Traceback|During |\d+ \w+.* in \d)"
    r"|^(?:ERROR|FAILED) \S+$|^FAILED \(|^[=_!-]{3}|subprocess-exited|errors? (?:in|during)",
    re.IGNORECASE,
)


class Watcher:
    def __init__(self, machine: LocalMachine, say: Callable[[str], None]) -> None:
        self._machine = machine
        self._say = say
        self._started: list[Command] = []
        machine.on_start = lambda command: self._started.append(command)

    @asynccontextmanager
    async def watching(self, is_a_suite: bool) -> AsyncIterator[None]:
        self._started.clear()
        watch = asyncio.create_task(self._watch(is_a_suite))
        try:
            yield
        finally:
            await cancel([watch])

    async def output_of_setup(self) -> str:
        """Returns what `setup` has printed during the last watch."""
        return "".join([await self._output(command) for command in self._started if command.note_hosts])

    async def _watch(self, is_a_suite: bool) -> None:
        began = told = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if not self._started:
                continue
            command = self._started[-1]
            output = await self._output(command)
            if is_a_suite and is_hopeless(output, time.monotonic() - began):
                self._say("    Every test so far has failed, so it is given up.")
                await self._machine.stop(command.id.partition("/")[0])
                return
            if time.monotonic() - told >= _PROGRESS_SECONDS:
                told = time.monotonic()
                last_line = output.strip().rpartition("\n")[2]
                self._say(f"    … {one_line(last_line[-100:]) or 'still running'}")

    async def _output(self, command: Command) -> str:
        start = await self._machine.watch(command.id, 0, 0)
        end = await self._machine.watch(command.id, max(CHUNK_BYTES, start.size - CHUNK_BYTES), 0) if start else None
        return as_shown((start.output + end.output).decode(errors="replace")) if start and end else ""


def is_hopeless(output: str, seconds: float) -> bool:
    characters = "".join(_CHARACTERS.findall(output))
    if "." in characters or _PASSES.search(output):
        return False
    errors = characters.count("E") + characters.count("F") + len(_FAILS.findall(output))
    return any(errors >= most and seconds >= patience for most, patience in _HOPELESS)


def cause_in(output: str) -> str:
    """Returns the last lines of an output that name an error, or else its last lines."""
    # Some tools put an exception's message on a line of its own, below its name.
    output = re.sub(r"^ *(\w*(?:Error|Exception))\s*\n\s*", r"\1: ", output, flags=re.MULTILINE)
    lines = [line.strip() for line in output.splitlines() if line.strip() and not _NOISE.search(line.strip())]
    errors = list(dict.fromkeys(filter(_AN_ERROR.search, lines)))
    return " | ".join(one_line(line, 240) for line in (errors or lines)[-3:])

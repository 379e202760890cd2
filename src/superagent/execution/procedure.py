"""A series of commands with fixed ids on one Machine. Run again, it gets the answers of those that have run."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

from superagent.machine import protocol
from superagent.machine.protocol import CHUNK_BYTES, Command, Ending
from superagent.util.errors import Problem

_LIVE_OUTPUT_SECONDS = 1
_LIVE_OUTPUT_BYTES = 4000
_ENDINGS: dict[Ending, str] = {
    Ending.TIMEOUT: "It ran out of time and was ended.",
    Ending.STOPPED: "It was stopped.",
    Ending.INTERRUPTED: "It was interrupted by a restart of its Machine, and may have done part of its work.",
    Ending.TOO_MUCH_OUTPUT: f"It printed more than {protocol.MAX_OUTPUT_BYTES:,} bytes and was ended.",
    Ending.TOO_MANY_PROCESSES: f"It had more than {protocol.MAX_PROCESSES} processes and was ended.",
    Ending.TOO_MUCH_MEMORY: "The Task's processes passed their memory limit (memory_mb), and were ended.",
    Ending.TOO_MUCH_DISK: "The Task's files passed their disk limit (disk_mb), and it was ended. Delete some.",
    Ending.DISK_NEARLY_FULL: "It was ended because it was filling the Machine's disk. Delete what it wrote.",
}


class Interrupted(Problem):
    """Something outside the Job, such as a restart of its Machine, cut it short. Another attempt may succeed."""


@dataclass(frozen=True)
class Output:
    data: bytes
    """The output, without its middle if it is longer than two chunks."""
    ending: Ending
    code: int
    hosts: dict[str, bool]
    """The hosts that it asked the proxy for, each with whether it was allowed."""

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return self.ending == Ending.EXITED and self.code == 0

    @property
    def status(self) -> str:
        advice = "Do without them, or report a question that asks for a maintainer to say `/allow HOST`."
        refusal = f" Not in allow_hosts: {', '.join(self.refused_hosts)}. {advice}" if self.refused_hosts else ""
        return (_ENDINGS.get(self.ending) or f"Exit code {self.code}.") + refusal

    @property
    def refused_hosts(self) -> list[str]:
        return [host for host, allowed in self.hosts.items() if not allowed]

    def problem(self, text: str) -> Problem:
        """Returns the error to raise because this command failed."""
        return Interrupted(text) if self.ending is Ending.INTERRUPTED else Problem(text)


class Procedure:
    """Runs commands and moves files on a Machine. The ids of its commands begin with `key`."""

    def __init__(self, machine: protocol.Executor, key: str, locks: Mapping[str, asyncio.Lock]) -> None:
        self.machine = machine
        self.key = key
        self.locks = locks
        """Locks by name, which all of the Machine's procedures share."""
        self._has_own_sandbox = False

    def sandbox_for_scripts(self) -> str:
        """Names the sandbox that this Job's own scripts share, in which no Worker's or repository's command runs."""
        self._has_own_sandbox = True
        return scripts_sandbox_of(self.key)

    async def close_sandbox_for_scripts(self) -> None:
        if self._has_own_sandbox:
            await self.machine.close(self.sandbox_for_scripts())

    async def has_started(self, step: str) -> bool:
        return await self.machine.watch(f"{self.key}/{step}", 0, 0) is not None

    async def run(self, step: str, **command: Any) -> Output:
        id = f"{self.key}/{step}"
        seen = 0
        await self.machine.start(Command(id=id, **command))
        head = progress = await self._watch(id, 0)
        while progress.ending is None:
            if progress.size > seen:
                seen = progress.size
                await self.show_progress((await self._watch(id, seen - _LIVE_OUTPUT_BYTES, 0)).output)
            progress = await self._watch(id, seen)
        if head is not progress:
            head = await self._watch(id, 0)
        data = head.output
        if head.size > len(data):
            start = max(len(data), head.size - CHUNK_BYTES)
            data += (b"\n[...]\n" if start > len(data) else b"") + (await self._watch(id, start)).output
        output = Output(data, progress.ending, progress.code, progress.hosts)
        if output.refused_hosts:
            await self.note_refused_hosts(output.refused_hosts)
        return output

    async def whole_output(self, command_id: str) -> bytes:
        data = bytearray()
        while (progress := await self.machine.watch(command_id, len(data), 0)) and progress.output:
            data += progress.output
        return bytes(data)

    async def put(self, area: str, name: str, source: IO[bytes]) -> None:
        offset = 0
        while (chunk := source.read(CHUNK_BYTES)) or not offset:
            await self.machine.put(area, name, offset, chunk)
            offset += len(chunk) or 1

    async def get(self, area: str, name: str, limit: int) -> bytes | None:
        """Downloads a file from the Machine, or returns None if it is larger than `limit`."""
        data = bytearray()
        while len(data) <= limit and (chunk := await self.machine.get(area, name, len(data))):
            data += chunk
        return bytes(data) if len(data) <= limit else None

    async def show_progress(self, output: bytes) -> None:
        """Is given the newest output of a command that takes a while."""

    async def note_refused_hosts(self, hosts: list[str]) -> None:
        """Is given the hosts that a command was not allowed to reach."""

    async def _watch(self, id: str, offset: int, seconds: float = _LIVE_OUTPUT_SECONDS) -> protocol.Progress:
        return await self.machine.watch(id, max(0, offset), seconds) or protocol.Progress(b"", 0, Ending.INTERRUPTED)


def scripts_sandbox_of(key: str) -> str:
    return f"{key}-scripts"

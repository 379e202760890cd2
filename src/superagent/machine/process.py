"""One running command: its output, its time limit, and the end of its whole process tree."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import psutil

from superagent.machine.protocol import MAX_OUTPUT_BYTES, Ending

# Only this process holds the other end of the pipe, so the command's group is killed even if this process is.
_LIFELINE = '(read -r -u "$1" _; kill -9 0) >/dev/null 2>&1 & eval "exec $1<&-"; shift; exec "$@"'
# Variables are exported inside the sandbox, since one like LD_PRELOAD would otherwise act on the sandbox program.
_EXPORT = "SUPERAGENT_EXPORT_"
_ENTER = f'for n in ${{!{_EXPORT}@}}; do export "${{n#{_EXPORT}}}=${{!n}}"; unset "$n"; done; eval "set --; $1"'


class MaskedOutput:
    """Writes output to a file with secrets replaced, also when one arrives in two pieces."""

    def __init__(self, file: BinaryIO, secrets: Sequence[bytes]) -> None:
        self._file = file
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._held = b""
        self.size = 0

    def write(self, data: bytes) -> None:
        data = self._held + data
        for secret in self._secrets:
            data = data.replace(secret, b"***")
        beginnings = (n for secret in self._secrets for n in range(1, len(secret)) if data.endswith(secret[:n]))
        safe = len(data) - max(beginnings, default=0)
        self._held = data[safe:]
        self.size += self._file.write(data[:safe])

    def close(self) -> None:
        self._file.write(self._held)
        self._file.close()


class Process(ABC):
    """A command with all the processes that it starts. None of them outlives `run`."""

    def __init__(self, output: MaskedOutput) -> None:
        self._output = output
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()

    async def run(self, script: str, env: dict[str, str], stdin: bytes, timeout: float | None) -> tuple[Ending, int]:
        """Returns how it ended, and its exit code. Cancelling the call kills it."""
        with contextlib.ExitStack() as stack:
            try:
                await self._start(script, env, stdin, stack)
                in_time = await _is_set_within(self._exited, timeout)
            finally:
                await self._end()
        if self._output.size > MAX_OUTPUT_BYTES:
            return Ending.TOO_MUCH_OUTPUT, self.code
        return Ending.EXITED if in_time else Ending.TIMEOUT, self.code

    @property
    @abstractmethod
    def code(self) -> int: ...

    @abstractmethod
    async def _start(self, script: str, env: dict[str, str], stdin: bytes, stack: contextlib.ExitStack) -> None: ...

    @abstractmethod
    def _kill(self) -> None: ...

    def _received(self, data: bytes) -> None:
        if self._output.size > MAX_OUTPUT_BYTES:
            self._kill()
        else:
            self._output.write(data)

    async def _end(self) -> None:
        for _ in range(100):  # A kill can miss a command that is only just starting.
            self._kill()
            if await _is_set_within(self._exited, 0.05):
                break
        await _is_set_within(self._drained, 1)


class HostProcess(Process, asyncio.SubprocessProtocol):
    """A command that is a child of this process, behind the `prefix` of a sandbox that confines one at a time."""

    def __init__(self, output: MaskedOutput, prefix: list[str], cwd: Path, started: set[int]) -> None:
        """Its process id is in `started` while it runs."""
        super().__init__(output)
        self._prefix = prefix
        self._cwd = cwd
        self._started = started
        self._transport: asyncio.SubprocessTransport | None = None

    @property
    def code(self) -> int:
        code = (self._transport and self._transport.get_returncode()) or 0
        return code if code >= 0 else 128 - code

    def pipe_data_received(self, fd: int, data: Any) -> None:
        self._received(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()

    async def _start(self, script: str, env: dict[str, str], stdin: bytes, stack: contextlib.ExitStack) -> None:
        theirs, ours = os.pipe()
        stack.callback(os.close, theirs)
        stack.callback(os.close, ours)
        self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *("bash", "-c", _LIFELINE, "bash", str(theirs), *self._prefix, "bash", "-c", _ENTER, "bash", script),
            cwd=self._cwd,
            env={"PATH": os.environ.get("PATH", os.defpath), **{_EXPORT + name: text for name, text in env.items()}},
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
            pass_fds=(theirs,),
        )
        stack.callback(self._transport.close)
        self._started.add(self._transport.get_pid())
        stack.callback(self._started.discard, self._transport.get_pid())
        feed = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not feed.is_closing():
            feed.write(stdin)
            feed.write_eof()

    def _kill(self) -> None:
        if not self._transport:
            self._exited.set()
            self._drained.set()
            return
        strays = []  # A child can leave the process group, so the tree is killed as well.
        with contextlib.suppress(psutil.Error):
            strays = [] if self._exited.is_set() else psutil.Process(self._transport.get_pid()).children(recursive=True)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)
        for stray in strays:
            with contextlib.suppress(psutil.Error):
                stray.kill()


async def _is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()

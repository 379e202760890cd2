"""A sandbox while it is open: the commands that run in one share its files and, under bubblewrap, its loopback."""

import asyncio
import contextlib
import itertools
import os
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import psutil

from superagent.machine.process import HostProcess, MaskedOutput, Process
from superagent.machine.sandbox import Sandbox, View

_PIPES = "/.pipes"
_HOSTS = Path("/etc/hosts")
# These are Python programs. Each begins by entering the network of the process that its first argument names.
_ENTER_NETWORK = """
import ctypes, fcntl, os, socket, sys
NS_GET_USERNS, setns = 0xB701, ctypes.CDLL(None, use_errno=True).setns
network = os.open(f"/proc/{sys.argv[1]}/ns/net", os.O_RDONLY)
setns(fcntl.ioctl(network, NS_GET_USERNS), 0)
if setns(network, 0):
    sys.exit(os.strerror(ctypes.get_errno()))
"""
# A socket stays in the network where it was made, also when it is handed out.
_MAKE_SOCKET = f"""{_ENTER_NETWORK}
made = socket.socket()
socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
"""
_RUN = f"{_ENTER_NETWORK}\nos.execv(sys.argv[2], sys.argv[2:])"


class Enclosure:
    """Confines each command by itself, as macOS does. They share the host's loopback, if they may use it at all."""

    def __init__(self, sandbox: Sandbox, view: View) -> None:
        self.view = view
        self.process_ids: set[int] = set()
        """Every process in it descends from one of these."""
        self._sandbox = sandbox

    @property
    def is_broken(self) -> bool:
        return False

    @property
    def is_cut_off(self) -> bool:
        """Whether its commands have no network of their own."""
        return self._sandbox.name != Sandbox.name and not self.view.network

    async def open(self, memory_mb: int) -> None:
        return

    def process(self, output: MaskedOutput) -> Process:
        return HostProcess(output, self._sandbox.prefix(self.view), self.view.area, self.process_ids)

    async def own_socket(self) -> socket.socket | None:
        """Returns a new TCP socket on its own loopback, or None if it has no loopback of its own."""
        return None

    def name_loopback(self, name: str) -> None:
        """Makes a host name stand for its own loopback, if it has one."""
        return

    def allow_port(self, port: int) -> None:
        self.view = replace(self.view, proxy_port=port)

    def bytes_in_memory_files(self) -> int:
        return 0

    async def aclose(self) -> None:
        return


class SharedEnclosure(Enclosure):
    """One bubblewrap process for many commands, which `supervisor.sh` starts and kills inside it."""

    def __init__(self, sandbox: Sandbox, view: View) -> None:
        super().__init__(sandbox, view)
        self.scratch = Path(tempfile.mkdtemp(prefix="sandbox-", dir=view.area.parent))
        """A folder that goes with it, and that no command can write to."""
        self.pipes = self.scratch / "pipes"
        self.pipes.mkdir()
        self._hosts = self.scratch / "hosts"
        self._hosts.write_bytes(_HOSTS.read_bytes() if _HOSTS.exists() else b"127.0.0.1 localhost")
        self.live: set[int] = set()
        self.numbers = itertools.count(1)
        self.gone: asyncio.Task[int] | None = None
        self._bubblewrap: asyncio.subprocess.Process | None = None
        self._first = 0

    @property
    def is_broken(self) -> bool:
        return bool(self.gone and self.gone.done())

    async def open(self, memory_mb: int) -> None:
        shown_at = self.view.shown_at | {_PIPES: self.pipes, str(_HOSTS): self._hosts}
        *prefix, end = self._sandbox.prefix(replace(self.view, shown_at=shown_at))
        if self.view.image:
            prefix += ["--setenv", "PATH", self.view.image.env["PATH"]]
        self._bubblewrap = bubblewrap = await asyncio.create_subprocess_exec(
            *self._sandbox.memory_ceiling(memory_mb),
            *(*prefix, "--as-pid-1", end, "bash", "-c", _supervisor(), "init"),
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        self.gone = asyncio.create_task(bubblewrap.wait())
        assert bubblewrap.stdout
        said = b""
        while (line := await bubblewrap.stdout.readline()) != b"ready\n":
            said += line
            if not line:
                raise OSError(said.decode(errors="replace").strip() or "the sandbox ended at once")
        self.process_ids.add(bubblewrap.pid)
        self._first = _only_child(bubblewrap.pid)

    def process(self, output: MaskedOutput) -> Process:
        return _Guest(output, self)

    async def run_beside(
        self, view: View, arguments: list[str], env: dict[str, str], output: MaskedOutput, timeout: float | None
    ) -> int:
        """Runs a program in a sandbox with another view and the same network, and returns its exit code."""
        shown_at = view.shown_at | {str(_HOSTS): self._hosts}
        # What it shares is the network of whoever starts it, which is why that enters this sandbox's first.
        *prefix, end = self._sandbox.prefix(replace(view, network=True, shown_at=shown_at))
        enter = [] if self.view.network else [sys.executable, "-IS", "-c", _RUN, str(self._first)]
        variables = [word for name, value in env.items() for word in ("--setenv", name, value)]
        script = shlex.join(["exec", *enter, *prefix, "--clearenv", *variables, end, *arguments])
        _, code = await HostProcess(output, [], self.scratch, self.process_ids).run(script, {}, b"", timeout)
        return code

    def name_loopback(self, name: str) -> None:
        with self._hosts.open("a") as hosts:
            hosts.write(f"\n127.0.0.1 {name}\n")

    def order(self, *words: object) -> None:
        if self._bubblewrap and self._bubblewrap.stdin and not self._bubblewrap.stdin.is_closing():
            self._bubblewrap.stdin.write(_as_shell(*words) + b"\0")

    async def own_socket(self) -> socket.socket | None:
        if self.view.network:
            return None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            helper = await asyncio.create_subprocess_exec(
                sys.executable,
                "-IS",
                "-c",
                _MAKE_SOCKET,
                str(self._first),
                stdin=theirs.fileno(),
                stderr=asyncio.subprocess.PIPE,
            )
            _, said = await helper.communicate()
            if helper.returncode:
                raise OSError(f"its network cannot be reached from outside ({said.decode().strip()[-200:]})")
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def bytes_in_memory_files(self) -> int:
        used = 0
        for folder in ("", "dev", *([] if self.view.tmp else ["tmp"])):
            with contextlib.suppress(OSError):
                used += shutil.disk_usage(f"/proc/{self._first}/root/{folder}").used
        return used

    async def aclose(self) -> None:
        if self._bubblewrap and self.gone:
            if not self.gone.done():
                # The end of its first process ends all the others, and bubblewrap exits only after that.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._first or self._bubblewrap.pid, 9)
            await self.gone
        shutil.rmtree(self.scratch, ignore_errors=True)


class _Guest(Process):
    """A command in a `SharedEnclosure`. Its output and exit code come through named pipes."""

    def __init__(self, output: MaskedOutput, enclosure: SharedEnclosure) -> None:
        super().__init__(output)
        self._enclosure = enclosure
        self._number = next(enclosure.numbers)
        self._code = b""

    @property
    def code(self) -> int:
        return int(self._code) if self._code.strip().isdigit() else 137

    async def _start(self, script: str, env: dict[str, str], stdin: bytes, stack: contextlib.ExitStack) -> None:
        enclosure = self._enclosure
        # Bash reads a pipe one byte at a time, so the long order goes into a file.
        run = _as_shell("run", self._number, script, *(f"{name}={value}" for name, value in env.items()))
        for suffix, data in (("in", stdin), ("run", run)):
            stack.callback(self._file(suffix).unlink, missing_ok=True)
            self._file(suffix).write_bytes(data)
        self._read("out", self._received, self._drained, stack)
        self._read("code", self._take_code, self._exited, stack)
        assert enclosure.gone
        enclosure.gone.add_done_callback(self._give_up)
        stack.callback(enclosure.gone.remove_done_callback, self._give_up)
        enclosure.live.add(self._number)
        enclosure.order("source", f"{_PIPES}/{self._number}.run")

    def _kill(self) -> None:
        self._enclosure.live.discard(self._number)
        self._enclosure.order("keep", *self._enclosure.live)

    def _take_code(self, data: bytes) -> None:
        self._code = (self._code + data)[-4:]

    def _give_up(self, _: object) -> None:
        self._exited.set()
        self._drained.set()

    def _file(self, suffix: str) -> Path:
        return self._enclosure.pipes / f"{self._number}.{suffix}"

    def _read(
        self, suffix: str, take: Callable[[bytes], None], end: asyncio.Event, stack: contextlib.ExitStack
    ) -> None:
        def readable() -> None:
            with contextlib.suppress(BlockingIOError):
                if data := os.read(pipe, 1 << 16):
                    take(data)
                else:
                    loop.remove_reader(pipe)
                    end.set()

        path = self._file(suffix)
        os.mkfifo(path, 0o600)
        stack.callback(path.unlink, missing_ok=True)
        loop = asyncio.get_running_loop()
        pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, pipe)
        loop.add_reader(pipe, readable)
        stack.callback(loop.remove_reader, pipe)


def _as_shell(*words: object) -> bytes:
    return os.fsencode(shlex.join(map(str, words))).replace(b"\0", b"")


@cache
def _supervisor() -> str:
    return (files(__package__) / "supervisor.sh").read_text()


def _only_child(process_id: int) -> int:
    listing = Path(f"/proc/{process_id}/task/{process_id}/children")  # Not every kernel has this quick way.
    return int(listing.read_text()) if listing.exists() else psutil.Process(process_id).children()[0].pid

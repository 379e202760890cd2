"""The Machine that this process runs on. The server and the daemon both use it."""

import asyncio
import contextlib
import json
import os
import re
import stat
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from pathlib import Path

from superagent.machine import browser, limits
from superagent.machine.enclosure import Enclosure, SharedEnclosure
from superagent.machine.folders import remove_tree
from superagent.machine.grants import Grants
from superagent.machine.images import Images
from superagent.machine.limits import DiskUse
from superagent.machine.process import MaskedOutput
from superagent.machine.protocol import CHUNK_BYTES, Command, Denied, Ending, Progress, Traits
from superagent.machine.sandbox import Sandbox, View
from superagent.machine.surroundings import Surroundings

_PART = r"\w[\w.-]*"
# The depths are fixed, so that no area lies inside another, where a command could replace it by a link.
_AREA = re.compile(rf"tasks/{_PART}/\w+|(?:cache|repos)/{_PART}", re.ASCII)
_ID = re.compile(rf"{_PART}/{_PART}", re.ASCII)
_FILE = re.compile(_PART, re.ASCII)
_VARIABLE = re.compile("[A-Z]+")
_WORKSPACE_FILE = "workspace"
_WATCH_SECONDS = 0.25
_IDLE_SECONDS = 1800  # A sandbox is closed after this time even if the server, perhaps gone, has not asked for that.


@dataclass
class _Run:
    command: Command
    surroundings: Surroundings
    work: asyncio.Task[tuple[Ending, int]]
    recorded: asyncio.Event = field(default_factory=asyncio.Event)
    cause: Ending | None = None
    """Why the Machine has ended it."""


class LocalMachine:
    def __init__(
        self,
        root: Path,
        sandbox: Sandbox | Denied,
        grants: Grants,
        hidden: tuple[Path, ...] = (),
        on_start: Callable[[Command], None] = lambda command: None,
        images: Path | None = None,
    ) -> None:
        """If `sandbox` is the reason why there is none, the Machine refuses every command with that reason."""
        self._root = root.resolve()
        self._sandbox = sandbox
        self._grants = grants
        self._hidden = tuple(path.resolve() for path in hidden or (root,))
        self.on_start = on_start
        self._images = Images(images or self._root / "images")
        self._browser: browser.Browser | None = None
        if isinstance(sandbox, Sandbox) and sandbox.can_be_shared:
            with contextlib.suppress(Denied):
                self._browser = browser.find_browser()
        self._running: dict[str, _Run] = {}
        self._open: dict[str, Surroundings] = {}
        self._disk_use: dict[str, DiskUse] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._watching: asyncio.Task[None] | None = None
        self.traits = Traits(
            identity=_identity(self._root),
            sandbox=sandbox.name if isinstance(sandbox, Sandbox) else "missing",
            fixed_paths=isinstance(sandbox, Sandbox) and sandbox.fixed_paths,
            network=grants.network,
            folders=sorted(grants.folders),
            in_place=grants.in_place,
            browser=self._browser is not None,
        )

    async def start(self, command: Command) -> None:
        sandbox = self._sandbox
        if isinstance(sandbox, Denied):
            raise Denied(str(sandbox))
        log = self._log(command.id)
        if log.exists():
            return
        if command.allow_hosts and not self._grants.network:
            command = replace(command, allow_hosts=[])
        if command.image or any(service.image for service in command.services):
            self._check_images_are_possible(sandbox)
        view = self._view(command)
        places = sandbox.variables(view) | ({"IN_PLACE": str(view.writable[0])} if view.writable else {})
        secrets = self._grants.masked(command)
        log.parent.mkdir(parents=True, exist_ok=True)
        if command.area.startswith("tasks/"):
            (log.parent / _WORKSPACE_FILE).write_text(_task_of(command))
        self.on_start(command)
        output = MaskedOutput(log.open("xb", buffering=0), secrets)
        surroundings = self._surroundings_for(command, sandbox, view)

        async def work() -> tuple[Ending, int]:
            try:
                image = await surroundings.opened()
                env = self._grants.environment(command, f"{places['AREA']}/home", image) | places
                variables = await surroundings.enter(command, env, output)
                stdin = command.stdin.encode(errors="surrogateescape")
                return await surroundings.enclosure.process(output).run(
                    command.script, variables, stdin, command.timeout
                )
            except (Denied, OSError, ValueError) as error:
                output.write(f"The command could not be started: {error}\n".encode())
                return Ending.EXITED, 126

        self._running[command.id] = run = _Run(command, surroundings, asyncio.create_task(work()))
        self._in_background(self._record(run, output))
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._watch_limits())

    async def watch(self, id: str, offset: int, seconds: float) -> Progress | None:
        log = self._log(id)
        if seconds and id in self._running:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._running[id].recorded.wait()
        if not log.exists():
            return None
        ending: Ending | None = None
        code = 0
        hosts = {}
        if id not in self._running:
            try:
                name, code, hosts = json.loads(_ending_file(log).read_text())
                ending = Ending(name)
            except (OSError, ValueError):
                ending = Ending.INTERRUPTED
        with log.open("rb") as file:
            file.seek(offset)
            return Progress(file.read(CHUNK_BYTES), os.fstat(file.fileno()).st_size, ending, code, hosts)

    async def stop(self, job: str) -> None:
        await self._end([run for id, run in self._running.items() if id.startswith(f"{job}/")], Ending.STOPPED)

    async def close(self, sandbox: str) -> None:
        for surroundings in [opened for opened in self._open.values() if opened.first.sandbox == sandbox]:
            surroundings.keep_open = False
            if not surroundings.users:
                self._shut(surroundings)
                await surroundings.closed.wait()

    async def remove(self, workspace: str) -> None:
        task = f"tasks/{_checked(_FILE, workspace)}"
        await self._end([run for run in self._running.values() if _task_of(run.command) == task], Ending.STOPPED)
        for surroundings in self._sandboxes_of(task):
            self._shut(surroundings)
            await surroundings.closed.wait()
        await asyncio.to_thread(remove_tree, self._root / task)

    async def put(self, area: str, name: str, offset: int, data: bytes) -> None:
        path = self._area(area) / _checked(_FILE, name)
        if offset == 0:
            path.unlink(missing_ok=True)
        with open(_open_plain_file(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
            file.seek(offset)
            file.write(data)

    async def get(self, area: str, name: str, offset: int) -> bytes:
        with open(_open_plain_file(self._area(area) / _checked(_FILE, name), os.O_RDONLY), "rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    async def aclose(self) -> None:
        await self._end(list(self._running.values()), Ending.INTERRUPTED)
        for surroundings in list(self._open.values()):
            self._shut(surroundings)
        if self._watching:
            self._watching.cancel()
        await asyncio.gather(*self._background, *filter(None, [self._watching]), return_exceptions=True)

    async def sweep_daily(self, days: float) -> None:
        while True:
            await asyncio.to_thread(self.sweep, time.time() - days * 86400)
            await asyncio.sleep(86400)

    def sweep(self, before: float) -> None:
        """Removes the Job records, caches, images, mirrors and leftovers of Workspaces last used before then."""
        self._images.prune(before)
        live = {id.partition("/")[0] for id in list(self._running)}
        for folder in [*self._root.glob("jobs/*"), *self._root.glob("cache/*"), *self._root.glob("tasks/*")]:
            in_use = folder.name in live or self._has_a_workspace(folder)
            if folder.stat().st_mtime < before and not in_use:
                remove_tree(folder)
        if not any(self._root.glob("tasks/*/work/repo")):  # A Workspace borrows its objects from a mirror.
            for mirror in self._root.glob("repos/*"):
                if mirror.stat().st_mtime < before:
                    remove_tree(mirror)

    def _has_a_workspace(self, folder: Path) -> bool:
        """Whether a folder is a Workspace, or the record of a Job that could be resumed in one."""
        if (folder / _WORKSPACE_FILE).is_file() and folder.parent.name == "jobs":
            folder = self._root / (folder / _WORKSPACE_FILE).read_text()
        return (folder / "work" / "repo").exists()

    def _check_images_are_possible(self, sandbox: Sandbox) -> None:
        if not sandbox.can_be_shared:
            raise Denied("An image needs the sandbox bubblewrap, on Linux. Use such a Machine, or remove `image`.")
        if not self._grants.network:
            raise Denied("This Machine may not pull an image. Its owner can add --network.")

    def _surroundings_for(self, command: Command, sandbox: Sandbox, view: View) -> Surroundings:
        needs = repr((command.sandbox or command.id, view, command.image, command.allow_hosts))
        found = self._open.get(needs)
        if found and found.is_broken:
            self._shut(found)
        if needs not in self._open:
            enclosure = (SharedEnclosure if sandbox.can_be_shared else Enclosure)(sandbox, view)
            self._open[needs] = Surroundings(enclosure, command, self._images, self._browser)
            self._disk_use.setdefault(_task_of(command), DiskUse(view.area.parent))
        surroundings = self._open[needs]
        surroundings.users += 1
        surroundings.keep_open = bool(command.sandbox)
        if surroundings.closing:
            surroundings.closing.cancel()
        return surroundings

    async def _record(self, run: _Run, output: MaskedOutput) -> None:
        """Waits for a command, writes down how it ended, and lets go of its sandbox."""
        command = run.command
        surroundings = run.surroundings
        try:
            await asyncio.wait([run.work])
            output.close()
            ending, code = (Ending.INTERRUPTED, 137) if run.work.cancelled() else run.work.result()
            if not run.cause:  # A quick command can pass a limit between two looks of the watch.
                await self._enforce_limits(_task_of(command), {})
            hosts = surroundings.proxy.take_hosts() if surroundings.proxy else {}
            _ending_file(self._log(command.id)).write_text(json.dumps([run.cause or ending, code, hosts]))
        finally:
            del self._running[command.id]
            surroundings.users -= 1
            if not surroundings.users and surroundings.keep_open:
                surroundings.closing = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._shut, surroundings)
            elif not surroundings.users:
                self._shut(surroundings)
            run.recorded.set()

    def _shut(self, surroundings: Surroundings) -> None:
        if surroundings.closing:
            surroundings.closing.cancel()
        if needs := next((needs for needs, sandbox in self._open.items() if sandbox is surroundings), None):
            del self._open[needs]
            self._in_background(surroundings.aclose())
            task = _task_of(surroundings.first)
            if not self._sandboxes_of(task):
                del self._disk_use[task]

    async def _watch_limits(self) -> None:
        while self._open:
            await asyncio.sleep(_WATCH_SECONDS)
            if busy := {_task_of(sandbox.first) for sandbox in self._open.values() if sandbox.is_busy}:
                children = await asyncio.to_thread(limits.children_by_parent)
                await asyncio.gather(*(self._enforce_limits(task, children) for task in busy))

    async def _enforce_limits(self, task: str, children: dict[int, list[int]]) -> None:
        """Ends all of a Task's commands if together they have passed a limit."""
        sandboxes = self._sandboxes_of(task)
        if not sandboxes:
            return
        memory_mb = max(sandbox.first.memory_mb for sandbox in sandboxes)
        disk_mb = max(sandbox.first.disk_mb for sandbox in sandboxes)
        excess = limits.process_excess([sandbox.enclosure for sandbox in sandboxes], children, memory_mb)
        if excess := excess or (await self._disk_use[task].excess(disk_mb) if disk_mb else None):
            self._kill([run for run in self._running.values() if run.surroundings in sandboxes], excess)
            if excess is Ending.TOO_MUCH_MEMORY:  # Only closing a sandbox frees its services and its /dev/shm.
                for surroundings in sandboxes:
                    self._shut(surroundings)

    def _sandboxes_of(self, task: str) -> list[Surroundings]:
        return [sandbox for sandbox in self._open.values() if _task_of(sandbox.first) == task]

    def _kill(self, runs: list[_Run], cause: Ending) -> None:
        for run in runs:
            if not run.cause:
                run.cause = cause
                run.work.cancel()

    async def _end(self, runs: list[_Run], cause: Ending) -> None:
        self._kill([run for run in runs if not run.work.done()], cause)
        for run in runs:
            await run.recorded.wait()

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _log(self, id: str) -> Path:
        return self._root / "jobs" / f"{_checked(_ID, id)}.log"

    def _area(self, name: str) -> Path:
        area = self._root / _checked(_AREA, name)
        if area.resolve() != area:
            raise Denied(f"{name} is a link, and links may lead outside this Machine's allowed folders. Remove it.")
        area.mkdir(parents=True, exist_ok=True)
        os.utime(area)
        return area

    def _view(self, command: Command) -> View:
        grants = self._grants
        area = self._area(command.area)
        tmp = area.with_name(f"{area.name}.tmp") if command.keep_tmp else None
        if tmp:
            tmp.mkdir(exist_ok=True)
        return View(
            area=area,
            tmp=tmp,
            reads={
                _checked(_VARIABLE, variable): grants.folder(name[1:]) if name.startswith("@") else self._area(name)
                for variable, name in command.reads.items()
            },
            mounts=(*grants.needed_by(command), *grants.mounts_for(command), *grants.key_files),
            writable=grants.writable(command),
            hidden=self._hidden,
            network=command.network and grants.network,
            shown_at={f"{browser.PROGRAMS}/{browser.PROGRAM}": self._browser.driver} if self._browser else {},
        )


def _task_of(command: Command) -> str:
    return command.area.rpartition("/")[0]


def _identity(root: Path) -> str:
    file = root / "identity"
    if not file.exists():
        root.mkdir(parents=True, exist_ok=True)
        file.write_text(os.urandom(8).hex())
    return file.read_text()


def _ending_file(log: Path) -> Path:
    return log.with_suffix(".end")


def _checked(pattern: re.Pattern[str], name: str) -> str:
    if not pattern.fullmatch(name):
        raise Denied(f"{name!r} is outside this Machine's allowed folders.")
    return name


def _open_plain_file(path: Path, flags: int) -> int:
    """Opens a file, but no link or pipe that a command has left under its name, since this process is unconfined."""
    try:
        descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    except OSError as error:
        cause = "it is a link, and may lead outside the allowed folders" if path.is_symlink() else error.strerror
        raise Denied(f"Cannot open {path.name}: {cause}.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Denied(f"Cannot open {path.name}: it is not a plain file.")
    return descriptor

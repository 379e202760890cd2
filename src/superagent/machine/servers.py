"""The servers that run beside a sandbox's commands: a repository's services, and the browser."""

import asyncio
import contextlib
import io
import os
import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from superagent.machine import browser
from superagent.machine.enclosure import Enclosure, SharedEnclosure
from superagent.machine.folders import remove_tree
from superagent.machine.images import Image, Images
from superagent.machine.process import MaskedOutput
from superagent.machine.protocol import Denied, Service
from superagent.machine.sandbox import View

_LOG_BYTES = 3000
_PROBE_SECONDS = 10
# A service may detach from its command, as `pg_ctl start` does. Waiting on keeps what it started from being killed.
_STAY = "\n) || exit\nwhile :; do sleep 3600; done"
_WRITABLE_IN_AN_IMAGE = ("/run", "/var/run", "/var/log", "/var/tmp", "/var/cache")


class Tail(io.BytesIO):
    """Keeps only the end of what is written, and reports nothing as written, so that no output limit applies."""

    def write(self, data: object) -> int:
        assert isinstance(data, bytes)
        kept = (self.getvalue() + data)[-_LOG_BYTES:]
        self.seek(0)
        self.truncate()
        super().write(kept)
        return 0

    @property
    def text(self) -> str:
        return self.getvalue().decode(errors="replace")


class Server(ABC):
    def __init__(self, service: Service, enclosure: Enclosure, env: dict[str, str]) -> None:
        """Starts it. `env` has the variables of the command that needs it."""
        self._service = service
        self._enclosure = enclosure
        self._env = env
        self._log = Tail()
        self._is_prepared = asyncio.Event()
        self._running = asyncio.create_task(self._run())
        self._notice = asyncio.create_task(self._wait_until_ready())

    @property
    def has_ended(self) -> bool:
        return self._running.done()

    async def notice(self) -> str:
        """Returns nothing once it is ready, or else a notice with its log."""
        return await asyncio.shield(self._notice)

    async def aclose(self) -> None:
        self._notice.cancel()
        self._running.cancel()
        await asyncio.gather(self._notice, self._running, return_exceptions=True)

    async def _prepare(self, stack: contextlib.AsyncExitStack) -> None:
        """Does what does not count against `ready_seconds`."""
        return

    @abstractmethod
    async def _serve(self, output: MaskedOutput) -> int: ...

    @abstractmethod
    async def _is_ready(self, output: MaskedOutput) -> bool: ...

    async def _run(self) -> str:
        """Returns how it has ended."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._prepare(stack)
                self._is_prepared.set()
                return f"ended with code {await self._serve(MaskedOutput(self._log, ()))}"
        except (Denied, OSError) as error:
            self._log.write(str(error).encode())
            return "could not be started"
        finally:
            self._is_prepared.set()

    async def _wait_until_ready(self) -> str:
        await self._is_prepared.wait()
        probe = Tail()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._service.ready_seconds):
                while not self.has_ended:
                    probe = Tail()
                    if await self._is_ready(MaskedOutput(probe, ())):
                        return ""
                    await asyncio.wait([self._running], timeout=0.1)
        fault = self._running.result() if self.has_ended else f"was not ready in {self._service.ready_seconds:g} s"
        printed = f"\nIts `ready` printed:\n{probe.text}" if probe.text else ""
        return f"[The service {self._service.name} {fault}. Its log:\n{self._log.text}{printed}]\n"


class CommandServer(Server):
    """A service that is a command of the sandbox itself."""

    async def _serve(self, output: MaskedOutput) -> int:
        return await self._shell(f"({self._service.command}{_STAY}", output, None)

    async def _is_ready(self, output: MaskedOutput) -> bool:
        return await self._shell(self._service.ready, output, _PROBE_SECONDS) == 0

    async def _shell(self, script: str, output: MaskedOutput, timeout: float | None) -> int:
        _, code = await self._enclosure.process(output).run(script, self._env | self._service.env, b"", timeout)
        return code


class ImageServer(Server):
    """A service with an image for its root. It shares the sandbox's loopback, and none of its files or variables."""

    _enclosure: SharedEnclosure
    _image: Image
    _view: View

    def __init__(self, service: Service, enclosure: SharedEnclosure, images: Images) -> None:
        self._images = images
        super().__init__(service, enclosure, {})

    async def _prepare(self, stack: contextlib.AsyncExitStack) -> None:
        image = await self._images.get(self._service.image)
        scratch = Path(tempfile.mkdtemp(prefix="service-", dir=self._enclosure.scratch))
        stack.push_async_callback(asyncio.to_thread, remove_tree, scratch)
        self._image = image
        self._view = await asyncio.to_thread(_view_of, image, scratch)
        self._env = {"HOME": "/tmp", **image.env, "ENTRYPOINT": " ".join(image.entrypoint), **self._service.env}

    async def _serve(self, output: MaskedOutput) -> int:
        if self._service.command:
            return await self._beside(["/bin/sh", "-c", f"({self._service.command}{_STAY}"], output, None)
        if arguments := [*self._image.entrypoint, *self._image.arguments]:
            return await self._beside(arguments, output, None)
        raise Denied(f"The image {self._service.image} starts no program by itself. Give the service a `command`.")

    async def _is_ready(self, output: MaskedOutput) -> bool:
        if self._service.ready:
            return await self._beside(["/bin/sh", "-c", self._service.ready], output, _PROBE_SECONDS) == 0
        for port in self._image.ports:
            with await self._enclosure.own_socket() or socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return True
        return not self._image.ports

    async def _beside(self, arguments: list[str], output: MaskedOutput, timeout: float | None) -> int:
        return await self._enclosure.run_beside(self._view, arguments, self._env, output, timeout)


class BrowserServer(CommandServer):
    """The daemon of agent-browser. It has the Machine's own root, so it also serves a sandbox that has an image."""

    _enclosure: SharedEnclosure

    def __init__(self, found: browser.Browser, enclosure: SharedEnclosure, env: dict[str, str]) -> None:
        self._browser = found
        ready = '[ -S "$AGENT_BROWSER_SOCKET_DIR/default.sock" ]'
        super().__init__(Service(name="browser", ready=ready, ready_seconds=60), enclosure, env)

    async def _prepare(self, stack: contextlib.AsyncExitStack) -> None:
        forget = 'rm -rf "$AGENT_BROWSER_SOCKET_DIR" && mkdir "$AGENT_BROWSER_SOCKET_DIR"'
        await self._shell(forget, MaskedOutput(self._log, ()), _PROBE_SECONDS)

    async def _serve(self, output: MaskedOutput) -> int:
        own = self._enclosure.view
        folder = self._browser.chromium.parent
        view = replace(own, image=None, mounts=() if folder.is_relative_to("/usr") else (folder,))
        env = {"PATH": os.defpath, "HOME": self._env["HOME"], "LANG": "C.UTF-8", "AGENT_BROWSER_DAEMON": "1"}
        env |= self._browser.variables(self._env["AREA"])
        if proxy := self._env.get("HTTPS_PROXY"):
            env["AGENT_BROWSER_PROXY"] = proxy
        program = f"{browser.PROGRAMS}/{browser.PROGRAM}"
        return await self._enclosure.run_beside(view, [program], env, output, None)


def _view_of(image: Image, scratch: Path) -> View:
    """Gives an image copies of its volumes, and of the folders that servers write to."""
    copies: dict[str, Path] = {}
    for path in sorted({os.path.normpath(f"/{path.strip('/')}") for path in (*image.volumes, *_WRITABLE_IN_AN_IMAGE)}):
        original = image.root.resolve() / path[1:]
        # A link in an image means a place in that image, but here it would be followed to one on this machine.
        if path in ("/", "/tmp") or os.path.realpath(original) != str(original):
            continue
        copies[path] = scratch / str(len(copies))
        if original.is_dir():
            shutil.copytree(original, copies[path], symlinks=True)
        else:
            copies[path].mkdir()
    for name in ("area", "tmp"):
        (scratch / name).mkdir()
    return View(area=scratch / "area", tmp=scratch / "tmp", image=image, writable_at=copies, start_in=image.working_dir)

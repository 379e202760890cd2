"""What a command finds around it: an open sandbox, with the proxy and the servers that it asks for."""

import asyncio
import os
from dataclasses import replace

from superagent.machine import browser
from superagent.machine.browser import Browser
from superagent.machine.enclosure import Enclosure, SharedEnclosure
from superagent.machine.images import Image, Images
from superagent.machine.process import MaskedOutput
from superagent.machine.protocol import Command, Denied, Service
from superagent.machine.proxy import Proxy
from superagent.machine.servers import BrowserServer, CommandServer, ImageServer, Server, Tail

_BROWSER = "/browser"  # No service can have this name.
# With these, a tool uses its cache or fails at once. `uv run` needs that even to start the tests.
_OFFLINE = {"PIP_RETRIES": "0", "UV_OFFLINE": "1", "npm_config_offline": "true", "CARGO_NET_OFFLINE": "true"}


class Surroundings:
    def __init__(self, enclosure: Enclosure, command: Command, images: Images, found: Browser | None) -> None:
        """It is made for the first command that needs it, and later ones with the same needs share it."""
        self.enclosure = enclosure
        self.first = command
        self.users = 0
        self.keep_open = False
        self.closed = asyncio.Event()
        self.closing: asyncio.TimerHandle | None = None
        wants_proxy = command.note_hosts or (command.allow_hosts and not enclosure.view.network)
        allowed = None if enclosure.view.network else command.allow_hosts
        self.proxy = Proxy(allowed, enclosure.own_socket) if wants_proxy else None
        self._images = images
        self._browser = found
        self._servers: dict[str, Server] = {}
        self._pulled = asyncio.create_task(images.get(command.image)) if command.image else None
        self._opened = asyncio.create_task(self._open())

    @property
    def is_broken(self) -> bool:
        return self.enclosure.is_broken or (self._opened.done() and self._opened.exception() is not None)

    @property
    def is_busy(self) -> bool:
        return bool(self.users or self._servers)

    async def opened(self) -> Image | None:
        """Waits until the sandbox is open, and returns the image that is its root."""
        await asyncio.shield(self._opened)
        return self.enclosure.view.image

    async def enter(self, command: Command, env: dict[str, str], output: MaskedOutput) -> dict[str, str]:
        """Starts the servers that a command needs, and returns its variables. One that fails is told in `output`."""
        if self.proxy:  # Settings may name the operator's proxy, to which ours passes requests on.
            direct = [service.name for service in command.services]
            env = self.proxy.variables(direct) | {
                name: env[name] for name in env if not name.upper().endswith("_PROXY")
            }
        elif self.enclosure.is_cut_off:
            env = _OFFLINE | env
        if self._browser:
            env = env | self._browser.variables(env["AREA"])
            env["PATH"] = os.pathsep.join([browser.PROGRAMS, env["PATH"]])
        for service in command.services:
            if not self._is_running(service.name):
                self._servers[service.name] = self._start(service, env)
            output.write((await self._servers[service.name].notice()).encode())
        if self._browser and browser.PROGRAM in command.script:
            if not self._is_running(_BROWSER):
                assert isinstance(self.enclosure, SharedEnclosure)
                self._servers[_BROWSER] = BrowserServer(self._browser, self.enclosure, env)
            output.write((await self._servers[_BROWSER].notice()).encode())
        return env

    async def aclose(self) -> None:
        if self._pulled and not self._pulled.done():
            self._opened.cancel()
        await asyncio.gather(self._opened, *filter(None, [self._pulled]), return_exceptions=True)
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))
        await self.enclosure.aclose()
        if self.proxy:
            await self.proxy.aclose()
        self.closed.set()

    def _is_running(self, name: str) -> bool:
        """One that has died, perhaps of the Worker's own change, is started again for the next command."""
        return name in self._servers and not self._servers[name].has_ended

    def _start(self, service: Service, env: dict[str, str]) -> Server:
        if service.name not in self._servers:
            self.enclosure.name_loopback(service.name)
        if not service.image:
            return CommandServer(service, self.enclosure, env)
        assert isinstance(self.enclosure, SharedEnclosure)
        return ImageServer(service, self.enclosure, self._images)

    async def _open(self) -> None:
        if self._pulled:
            await self._open_image(await self._pulled)
        else:
            await self.enclosure.open(self.first.memory_mb)
        if self.proxy:
            await self.proxy.open()
            self.enclosure.allow_port(self.proxy.port)

    async def _open_image(self, image: Image) -> None:
        name = self.first.image
        remedy = "Use one that has bash and git, and is built for this Machine's processor."
        self.enclosure.view = replace(self.enclosure.view, image=image)
        try:
            await self.enclosure.open(self.first.memory_mb)
        except OSError as error:
            raise Denied(f"The image {name} cannot run commands ({error}). {remedy}") from None
        _, code = await self.enclosure.process(MaskedOutput(Tail(), ())).run("command -v git", image.env, b"", None)
        if code:
            raise Denied(f"The image {name} has no git. {remedy}")

"""Starts the service together with its HTTP side."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import quote

from superagent.config import operator
from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.loop.role import Role
from superagent.server import http_server, wiring
from superagent.server.runtime import Runtime
from superagent.server.web import application
from superagent.util.clock import Clock


@dataclass(frozen=True)
class Served:
    runtime: Runtime
    url: str
    token: str = field(repr=False)

    @property
    def panel_link(self) -> str:
        """A link that signs the operator in. Its token is in the fragment, which browsers never send to a server."""
        address = self.runtime.store.settings.server.public_url.rstrip("/") or self.url
        return f"{address}/sign-in#{quote(self.token, safe='')}"


@asynccontextmanager
async def served(
    settings: Settings,
    clock: Clock | None = None,
    roles: Sequence[Role] = (),
    file: SettingsFile | None = None,
    listens: bool = True,
) -> AsyncIterator[Served]:
    with http_server.bind(*settings.server.address) as bound:
        async with wiring.running(settings, clock, roles, file, listens) as runtime:
            token = operator.ensure_token(settings.server.state_dir)
            async with http_server.serving(application.create(runtime, token), bound) as url:
                with operator.announcing(settings.server.state_dir, url):
                    yield Served(runtime, url, token)

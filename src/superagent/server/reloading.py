"""Puts an edited settings file in force while the service runs."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.connectors.sources.registry import Sources
from superagent.domain import incidents
from superagent.execution.repositories import Repositories
from superagent.loop.model import Clients
from superagent.server import reconciling
from superagent.store import in_force
from superagent.store.database import Store
from superagent.store.transaction import Tx
from superagent.util.credentials import describe
from superagent.util.errors import Problem

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reload:
    file: str
    digest: str
    """It tells a command that has edited a file whether that is the one which the service has read."""
    changed: list[str]
    needs_restart: list[str]
    warnings: list[str]


class Reloader:
    """Reads the file when it is told to, and keeps this replica's parts in step with the settings in force."""

    def __init__(self, store: Store, sources: Sources, repositories: Repositories, clients: Clients) -> None:
        self.models = clients.chains(store.settings.models)
        self._store = store
        self._sources = sources
        self._repositories = repositories
        self._clients = clients
        self._path: Path | None = None
        self._one_at_a_time = asyncio.Lock()
        store.in_force.on_change = partial(asyncio.get_running_loop().call_soon_threadsafe, self._update_parts)

    async def start(self, file: SettingsFile | None) -> None:
        """Puts the settings that this replica has started with in force, also on those that run already."""
        if file:
            self._path = file.path
            await self._store.write(self._apply, self._store.settings, file)
        else:
            await self._store.write(reconciling.reconcile)

    async def reload(self) -> Reload:
        """Raises `Problem` if the file is wrong, and then nothing has changed."""
        if not self._path:
            raise Problem("This service has no settings file.")
        async with self._one_at_a_time:
            file = await asyncio.to_thread(SettingsFile.read, self._path)
            if not file.tables:  # An editor may have been caught between emptying the file and writing it.
                raise Problem(f"{file.path} holds no settings. Save it, and reload again.")
            wanted = await asyncio.to_thread(file.settings)
            self._clients.chains(wanted.models)
            before = self._store.settings
            settings = before.taking(wanted)
            await self._store.write(self._apply, settings, file)
            self._update_parts()
        reload = Reload(
            file=str(file.path.absolute()),
            digest=file.digest,
            changed=before.differences(settings),
            needs_restart=settings.differences(wanted),
            warnings=[f"The Source {name} cannot start: {cause}" for name, cause in self._sources.broken.items()],
        )
        log.info("Reloaded %s. Changed: %s.", reload.file, ", ".join(reload.changed) or "nothing")
        if reload.needs_restart:
            log.warning("Only a restart applies %s.", ", ".join(reload.needs_restart))
        return reload

    async def reload_whenever(self, asked: asyncio.Event) -> None:
        while await asked.wait():
            asked.clear()
            try:
                await self.reload()
            except Exception as error:
                log.error("Nothing was reloaded. %s", describe(error))

    async def follow_other_replicas(self) -> None:
        store = self._store
        with store.signals.listen(in_force.CHANGED) as changed:
            while True:
                await store.read(lambda tx: None)  # Any transaction takes the newest settings.
                if fault := store.in_force.fault:
                    text = f"One replica cannot use all of the new settings, and keeps old ones. {fault}"
                    occasion = f"settings {store.in_force.copy_id} {store.replica}"
                    await store.write(incidents.tell_maintainers, occasion, text)
                await self._sources.close_replaced()
                await changed.wait()

    def _apply(self, tx: Tx, settings: Settings, file: SettingsFile) -> None:
        self._store.in_force.replace(tx, settings, file)
        reconciling.reconcile(tx)

    def _update_parts(self) -> None:
        store = self._store
        settings = store.settings
        self._sources.follow(settings)
        self._repositories.follow(settings)
        try:
            self.models.update(self._clients.chains(settings.models))
        except Problem as problem:  # The replica that has read the file had a key which this one lacks.
            store.in_force.fault = str(problem)
        store.signals.send([in_force.CHANGED])

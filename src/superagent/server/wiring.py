"""Builds the service from its settings. `handlers.py` says which part handles what."""

import asyncio
import fcntl
import itertools
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from superagent.agents.reviewer.role import Reviewer
from superagent.agents.router.role import Router
from superagent.agents.screen.role import Screen
from superagent.agents.watchdog.role import Watchdog
from superagent.agents.worker.mcp_tools import McpServers
from superagent.agents.worker.role import Worker
from superagent.backlog import passes
from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.connectors.sources.registry import Sources
from superagent.domain import backlogs
from superagent.execution import mirrors
from superagent.execution.dispatch import Link
from superagent.execution.repositories import Repositories
from superagent.loop import model
from superagent.loop.role import Role
from superagent.loop.turn import Loop
from superagent.machine.local import LocalMachine
from superagent.messaging.intake import listening
from superagent.server import handlers, sweep
from superagent.server.own_machine import own_machine
from superagent.server.reloading import Reloader
from superagent.server.runtime import Runtime
from superagent.store import connecting, reserve
from superagent.store.database import Store
from superagent.store.engine import Engine
from superagent.store.tables import Machine
from superagent.util.clock import Clock
from superagent.util.concurrency import in_background, keep_retrying


@asynccontextmanager
async def running(
    settings: Settings,
    clock: Clock | None = None,
    roles: Sequence[Role] = (),
    file: SettingsFile | None = None,
    listens: bool = True,
) -> AsyncIterator[Runtime]:
    """Runs the whole service except for its HTTP side. `roles` replace ours of the same names.

    Only with the `file` that the settings come from can they be reloaded. Unless it `listens`, it can send to its
    Sources but takes no Triggers from them, and the backlogs that earlier runs have left open publish nothing.
    """
    clock = clock or Clock()
    async with AsyncExitStack() as stack:
        clients = await stack.enter_async_context(aclosing(model.Clients()))
        clients.chains(settings.models)  # A missing key ends the start before anything is stored.
        connecting.make_state_dir(settings.server.state_dir)
        database = stack.enter_context(connecting.connect(connecting.database_url(settings.server)))
        store = await stack.enter_async_context(aclosing(Store(database, settings, clock)))
        folder = stack.enter_context(_own_folder(settings.server.state_dir))
        sources = await stack.enter_async_context(aclosing(Sources(settings, clock)))
        repositories = Repositories(settings, folder / "mirrors", sources.__getitem__)
        runners = handlers.for_jobs(repositories)
        engine = Engine(store)
        engine.migrate()
        reloader = Reloader(store, sources, repositories, clients)
        await reloader.start(file)

        mcp = McpServers(store)
        await stack.enter_async_context(mcp.connected())
        loop = Loop(store, [Router(), Worker(mcp), Reviewer(), Watchdog(), Screen(), *roles], reloader.models)
        engine.handlers = handlers.for_wakes(engine, store, loop, mcp, sources, repositories)
        if listens:
            engine.lead("The Sources", partial(listening.listen_to_all, store, sources))
            engine.lead("The backlogs' labels", partial(passes.watch_labels, store, repositories))
        else:
            await store.write(backlogs.stop_all_publishing)
        engine.lead("The sweep", partial(sweep.keep_sweeping, store))

        background: list[Callable[[], Coroutine[None, None, None]]] = [
            engine.work,
            partial(keep_retrying, "Following the settings", reloader.follow_other_replicas),
            partial(_watch_repositories, store, repositories),
            partial(reserve.keep, folder),
            partial(mirrors.keep_tidy, store, repositories),
        ]
        machine = await asyncio.to_thread(own_machine, settings, folder) if settings.server.run_commands else None
        if machine:
            background.append(Link(store, runners, _machine_name(store, folder), machine).run)
            background.append(partial(_sweep_machine, store, machine))
        if not store.shared:
            await store.write(lambda tx: tx.update_where(Machine, Machine.link != "", link=""))
        await stack.enter_async_context(engine.running())
        if machine:
            stack.push_async_callback(machine.aclose)
        await stack.enter_async_context(in_background(*(start() for start in background)))
        yield Runtime(store, engine, sources, repositories, runners, reloader)


async def _watch_repositories(store: Store, repositories: Repositories) -> None:
    await store.run_for_each(
        "Watching a repository", lambda: repositories.all.values(), lambda repository: repository.watch(store.clock)
    )


async def _sweep_machine(store: Store, machine: LocalMachine) -> None:
    await store.run_for_each(
        "Sweeping the Machine", lambda: [store.settings.retention.workspaces_days], machine.sweep_daily
    )


@contextmanager
def _own_folder(state_dir: Path) -> Iterator[Path]:
    """Locks the first free subfolder for this replica, since replicas may share one state folder."""
    for number in itertools.count(1):
        folder = state_dir / f"replica-{number}"
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return


def _machine_name(store: Store, folder: Path) -> str:
    file = folder / "name"
    if not file.exists():
        file.write_text(f"server-{secrets.token_hex(3)}" if store.shared else "server")
    return file.read_text()

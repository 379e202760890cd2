"""A scratch database and Machine, on which `init`, `doctor` and `eval history` run a repository's commands."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.config.sources import BUILT_IN
from superagent.connectors.records import Incoming
from superagent.connectors.sources.registry import Sources
from superagent.domain import jobs
from superagent.domain.job_arguments import RunCommand
from superagent.domain.tasks import record
from superagent.execution.dispatch import Execution
from superagent.execution.repositories import Repositories, Repository
from superagent.execution.workspace import Workspace
from superagent.machine.local import LocalMachine
from superagent.messaging.intake import accepting, gate
from superagent.proof.checkout import ProofCheckout
from superagent.publishing import proposing
from superagent.server.own_machine import own_machine
from superagent.store import connecting
from superagent.store.database import Store
from superagent.store.documents import Plan
from superagent.store.tables import Job, Task, Trigger
from superagent.store.transaction import Tx
from superagent.trials.scratch import scratch_folder
from superagent.util.clock import Clock


@dataclass(frozen=True)
class Workbench:
    folder: Path
    store: Store
    machine: LocalMachine
    sources: Sources
    locks: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def repository(self, repo: Repo) -> Repository:
        return self._repositories(repo)[repo.name]

    @asynccontextmanager
    async def trial(self, repo: Repo, before: str = "", commit: str = "") -> AsyncIterator[ProofCheckout]:
        """Gives a ProofCheckout of the change from `before` to `commit`, or without them one of the base as it is."""
        execution = Execution(self.store, self.machine, *await self.store.write(_new_job, repo.name), self.locks)
        workspace = Workspace(execution, self._repositories(repo))
        repository = workspace.repository
        before = before or await repository.fetch(await repository.base_branch())
        changes = await repository.mirror.changes(before, commit) if commit else []
        try:
            await proposing.send(trial := ProofCheckout(workspace, before, before, commit or before, changes))
            yield trial
        finally:
            await self.machine.stop(execution.job.key)
            await execution.close_sandbox_for_scripts()
            await workspace.free()

    def _repositories(self, repo: Repo) -> Repositories:
        settings = self.store.settings.model_copy(update={"repos": (repo,)})
        return Repositories(settings, self.folder, self.sources.__getitem__)


@asynccontextmanager
async def set_up(settings: Settings) -> AsyncIterator[Workbench]:
    async with AsyncExitStack() as stack:
        folder = await stack.enter_async_context(scratch_folder())
        database = stack.enter_context(connecting.connect(sa.URL.create("sqlite", database=str(folder / "scratch.db"))))
        stack.push_async_callback((store := Store(database, settings, Clock())).aclose)
        stack.push_async_callback((sources := Sources(settings, store.clock)).aclose)
        stack.push_async_callback((machine := await asyncio.to_thread(own_machine, settings, folder)).aclose)
        yield Workbench(folder, store, machine, sources)


def _new_job(tx: Tx, repo: str) -> tuple[Job, Task]:
    said = Incoming(key=str(tx.count(Trigger)), room=f"{BUILT_IN}:workbench", thread="", sender="", text="")
    trigger = tx.get(Trigger, accepting.record(tx, said, gate.Verdict()))
    task = record.create(tx, trigger, Plan(title="", brief="", repo=repo))
    return tx.get(Job, jobs.create(tx, task, RunCommand(""), "trial")), task

"""A scratch Machine, on which `prove`, `init`, `doctor` and `eval history` run a repository's commands."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.connectors.sources.registry import Sources
from superagent.execution.procedure import Procedure
from superagent.execution.repositories import Repositories, Repository
from superagent.execution.site import Site
from superagent.machine.local import LocalMachine
from superagent.proof.checkout import ProofCheckout
from superagent.server.own_machine import own_machine
from superagent.trials.scratch import scratch_folder
from superagent.util.clock import Clock


@dataclass(frozen=True)
class Workbench:
    folder: Path
    settings: Settings
    machine: LocalMachine
    sources: Sources
    locks: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def repository(self, repo: Repo) -> Repository:
        return self._repositories(repo)[repo.name]

    @asynccontextmanager
    async def site(self, repo: Repo) -> AsyncIterator[Site]:
        """Gives a Site of its own, which is removed afterwards."""
        name = uuid.uuid4().hex[:12]
        procedure = Procedure(self.machine, name, self.locks)
        site = Site(procedure, name, self._repositories(repo), repo.name, self.settings.limits)
        try:
            yield site
        finally:
            await self.machine.stop(name)
            await procedure.close_sandbox_for_scripts()
            await site.free()

    @asynccontextmanager
    async def trial(self, repo: Repo, commit: str = "") -> AsyncIterator[ProofCheckout]:
        """Gives a ProofCheckout of a commit as it is, by default of the base."""
        async with self.site(repo) as site:
            commit = commit or await site.repository.fetch(await site.repository.base_branch())
            checkout = ProofCheckout(site, commit, commit, commit)
            await checkout.send()
            yield checkout

    def _repositories(self, repo: Repo) -> Repositories:
        settings = self.settings.model_copy(update={"repos": (repo,)})
        return Repositories(settings, self.folder, self.sources.__getitem__)


@asynccontextmanager
async def set_up(settings: Settings) -> AsyncIterator[Workbench]:
    async with AsyncExitStack() as stack:
        folder = await stack.enter_async_context(scratch_folder())
        sources = Sources(settings, Clock())
        stack.push_async_callback(sources.aclose)
        machine = await asyncio.to_thread(own_machine, settings, folder)
        stack.push_async_callback(machine.aclose)
        yield Workbench(folder, settings, machine, sources)

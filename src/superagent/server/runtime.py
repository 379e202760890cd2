"""The parts of a running service that its HTTP side, the trials and the tests work with."""

from collections.abc import Mapping
from dataclasses import dataclass

from superagent.connectors.sources.registry import Sources
from superagent.execution.dispatch import Runner
from superagent.execution.repositories import Repositories
from superagent.server.reloading import Reloader
from superagent.store import queue
from superagent.store.database import Store
from superagent.store.engine import Engine
from superagent.store.kinds import EffectState, EventState, JobKind, JobState, Slot
from superagent.store.tables import Effect, Event, Job, Session, Timer
from superagent.store.transaction import Reader


@dataclass(frozen=True)
class Runtime:
    store: Store
    engine: Engine
    sources: Sources
    repositories: Repositories
    runners: Mapping[JobKind, Runner]
    reloader: Reloader

    async def settled(self, jobs: bool = True) -> None:
        """Returns when only a new Trigger or a timer can make more happen. Without `jobs`, Workers' Jobs may go on."""
        with self.store.signals.listen(queue.CHANGED) as changed:
            while await self.store.read(self._has_work, jobs):
                await changed.wait(0.05)

    def _has_work(self, tx: Reader, jobs: bool) -> bool:
        return bool(self.store.queue.unfinished(tx.connection)) or _work_is_coming(tx, jobs)


def _work_is_coming(tx: Reader, jobs: bool) -> bool:
    lingering = (Event.due > tx.now, Event.state == EventState.UNREAD)
    return bool(
        tx.first(Timer, Timer.due <= tx.now)
        or tx.first(Event, *lingering)
        or tx.first(Session, slot=Slot.HELD)
        or tx.first(Effect, state=EffectState.SENDING)
        or tx.first(
            Job, Job.state.in_((JobState.RUNNING, JobState.STOPPING)), *([] if jobs else [Job.session_id.is_(None)])
        )
    )

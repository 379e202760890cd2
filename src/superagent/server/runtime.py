"""The parts of a running service that its HTTP side, the trials and the tests work with."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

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

_NOW = sa.bindparam("now", type_=sa.Float)
_JOB_COUNTS = sa.bindparam("jobs", type_=sa.Boolean) | Job.session_id.is_(None)
_COMING_WORK = sa.select(
    sa.exists().where(Timer.due <= _NOW)
    | sa.exists().where(Event.due > _NOW, Event.state == EventState.UNREAD)
    | sa.exists().where(Session.slot == Slot.HELD)
    | sa.exists().where(Effect.state == EffectState.SENDING)
    | sa.exists().where((Job.state == JobState.RUNNING) | (Job.state == JobState.STOPPING), _JOB_COUNTS)
)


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
        is_coming = tx.connection.scalar(_COMING_WORK, {"now": tx.now, "jobs": jobs})
        return bool(is_coming or self.store.queue.unfinished(tx.connection))

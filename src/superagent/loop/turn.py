"""Runs a turn: the steps from waking until there is nothing left to do."""

import logging
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from superagent.config.models import RoleName
from superagent.domain import inbox
from superagent.domain.tasks import lifecycle
from superagent.loop import batch, budget, step
from superagent.loop.failures import ModelFailure
from superagent.loop.history import History
from superagent.loop.model import Model
from superagent.loop.role import Role
from superagent.loop.step import Next, Step
from superagent.store.database import Store
from superagent.store.kinds import WakeKind
from superagent.store.signals import Listener
from superagent.store.tables import Session, Task
from superagent.store.transaction import Tx
from superagent.util.concurrency import first_of
from superagent.util.credentials import describe

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, store: Store, roles: Sequence[Role], models: Mapping[RoleName, Sequence[Model]]) -> None:
        self._store = store
        self._roles = {role.name: role for role in roles}
        self._models = models

    async def turn(self, key: str) -> None:
        store, session_id = self._store, int(key)
        history = History()
        with store.signals.listen(inbox.topic(session_id)) as changed:
            while True:
                try:
                    found = await store.write(self._next, session_id, history)
                    if isinstance(found, Step):
                        history = found.history
                        following = await self._take(found, changed)
                        found = step.FOREGROUND_SECONDS if following is Next.JOBS else 0
                    if found is None:
                        return
                    if found:
                        await first_of(changed.wait(), store.clock.sleep(found))
                except sa.exc.OperationalError:
                    raise  # The database is away, which is no fault of this Session.
                except Exception as error:
                    log.exception("A turn of Session %s crashed", session_id)
                    await store.write(self._crashed, session_id, f"A fault of superagent itself: {describe(error)}")
                    return

    def _next(self, tx: Tx, session_id: int, history: History) -> Step | float | None:
        """Returns the next step, or the seconds to wait for Jobs, or None if the Session has nothing to do."""
        if not (session := tx.first(Session, id=session_id)):
            return None
        role = self._roles[session.role]
        if session.retry_at > tx.now and not session.closed:
            tx.wake(WakeKind.TURN, session.id, session.retry_at)
        elif not session.closed:
            choices = self._models[role.name]
            model = choices[session.failures % len(choices)]
            if seconds := step.collect_results(tx, session, model):
                return seconds
            ready = None if seconds is None else self._ready(tx, tx.get(Session, session.id), role, model, history)
            if ready is not None:
                return ready
        role.rest(tx, tx.get(Session, session.id))
        return None

    def _ready(self, tx: Tx, session: Session, role: Role, model: Model, history: History) -> Step | float | None:
        while (due := tx.now if session.steps else batch.first_due(tx, session)) is not None:
            if due > tx.now:
                tx.wake(WakeKind.TURN, session.id, due)
                return None
            if not role.get_ready(tx, session):
                return None
            try:
                if ready := step.prepare(tx, tx.get(Session, session.id), role, model, history):
                    if session.task_id:
                        lifecycle.work(tx, tx.get(Task, session.task_id))
                    return ready
            except budget.OutOfBudget as out:
                step.pause(tx, session, role, out.stall)
                return None
        return None

    async def _take(self, ready: Step, changed: Listener) -> Next:
        store = self._store
        try:
            call = ready.model.request(ready.messages, ready.tools.values(), ready.max_output)
            reply = await first_of(call, self._until_closed(ready.session.id, changed))
        except ModelFailure as failure:
            await store.write(step.fail, ready, failure, len(self._models[ready.role.name]))
            return Next.REST
        return await store.write(step.commit, ready, reply)

    async def _until_closed(self, session_id: int, changed: Listener) -> None:
        while True:
            await changed.wait()
            if await self._store.read(lambda tx: tx.get(Session, session_id).closed):
                raise ModelFailure(budget.ABANDONED, billed=True)

    def _crashed(self, tx: Tx, session_id: int, cause: str) -> None:
        session = tx.get(Session, session_id)
        step.crash(tx, session, self._roles[session.role], cause)

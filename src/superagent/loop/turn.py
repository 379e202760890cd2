"""Runs a turn: the steps from waking until there is nothing left to do.

A step is two transactions with a model call between them:

1. `step.prepare` builds the request from the transcript and the inbox, and reserves its cost.
2. The model is called. The write lock is free meanwhile.
3. `step.commit` stores the reply, marks the Events as read, runs the tool calls and settles the cost.
   It drops the reply if the Session was stopped meanwhile. If the call failed, `stalls.fail` runs in its place.

A tool only writes rows. For anything slow it starts a Job, whose result a later step reads.

A crash during the call loses only that call: the Events are still unread, and the next turn reads them again.
"""

import logging
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from superagent.config.models import RoleName
from superagent.domain import inbox
from superagent.domain.tasks import lifecycle
from superagent.loop import batch, budget, job_results, stalls, step
from superagent.loop.failures import ModelFailure
from superagent.loop.history import History
from superagent.loop.job_results import Rest, WaitForJobs
from superagent.loop.model import Model
from superagent.loop.role import Role
from superagent.loop.step import Step
from superagent.store.database import Store
from superagent.store.kinds import WakeKind
from superagent.store.signals import Listener
from superagent.store.tables import Session, Task
from superagent.store.transaction import Tx
from superagent.util.concurrency import first_of
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
Next = Step | WaitForJobs | Rest


class Loop:
    def __init__(self, store: Store, roles: Sequence[Role], models: Mapping[RoleName, Sequence[Model]]) -> None:
        self._store = store
        self._roles = {role.name: role for role in roles}
        self._models = models
        """Each Role's model, followed by its fallbacks."""

    async def turn(self, key: str) -> None:
        """Handles `WakeKind.TURN`, whose key is a Session's id."""
        session_id = int(key)
        try:
            await self._take_steps(session_id)
        except sa.exc.OperationalError:
            raise  # The database is away, which is no fault of this Session.
        except Exception as error:
            log.exception("A turn of Session %s crashed", session_id)
            await self._store.write(self._record_crash, session_id, f"A fault of superagent itself: {describe(error)}")

    async def _take_steps(self, session_id: int) -> None:
        history = History()  # It keeps the parsed transcript from one step to the next.
        with self._store.signals.listen(inbox.topic(session_id)) as changed:
            while True:
                match await self._store.write(self._decide, session_id, history):
                    case Step() as prepared:
                        history = prepared.history
                        await self._call_model(prepared, changed)
                    case WaitForJobs(seconds):
                        await first_of(changed.wait(), self._store.clock.sleep(seconds))
                    case Rest():
                        return

    def _decide(self, tx: Tx, session_id: int, history: History) -> Next:
        """Decides what the Session does next. If that is to rest, its Role lets go of what it holds, such as a slot."""
        session = tx.first(Session, id=session_id)
        if not session:
            return Rest()
        role = self._roles[session.role]
        decision = Rest() if session.closed else self._next_for(tx, session, role, history)
        if isinstance(decision, Rest):
            role.rest(tx, tx.get(Session, session.id))
        return decision

    def _next_for(self, tx: Tx, session: Session, role: Role, history: History) -> Next:
        if session.retry_at > tx.now:
            tx.wake(WakeKind.TURN, session.id, session.retry_at)
            return Rest()
        models = self._models[role.name]
        model = models[session.failures % len(models)]  # Each failed call moves on to the next fallback.
        if waiting := job_results.collect(tx, session, model):
            return waiting
        # If all the due Events turn out to be outdated, `prepare` deletes them and returns None, so this looks again.
        while _is_due(tx, tx.get(Session, session.id)) and role.get_ready(tx, tx.get(Session, session.id)):
            try:
                prepared = step.prepare(tx, tx.get(Session, session.id), role, model, history)
            except budget.OutOfBudget as out:
                stalls.pause(tx, session, role, out.stall)
                return Rest()
            if prepared:
                if session.task_id:
                    lifecycle.work(tx, tx.get(Task, session.task_id))
                return prepared
        return Rest()

    async def _call_model(self, prepared: Step, changed: Listener) -> None:
        call = prepared.model.request(prepared.messages, prepared.tools.values(), prepared.max_output)
        try:
            reply = await first_of(call, self._fail_when_closed(prepared.session.id, changed))
        except ModelFailure as failure:
            await self._store.write(stalls.fail, prepared, failure, len(self._models[prepared.role.name]))
        else:
            await self._store.write(step.commit, prepared, reply)

    async def _fail_when_closed(self, session_id: int, changed: Listener) -> None:
        """Raises once the Session is closed, which is how a stop cancels a model call."""
        while True:
            await changed.wait()
            if await self._store.read(lambda tx: tx.get(Session, session_id).closed):
                raise ModelFailure(budget.ABANDONED, billed=True)

    def _record_crash(self, tx: Tx, session_id: int, cause: str) -> None:
        session = tx.get(Session, session_id)
        stalls.crash(tx, session, self._roles[session.role], cause)


def _is_due(tx: Tx, session: Session) -> bool:
    """Whether the Session is in mid-turn or has an Event to read now. For a later Event, it sets a timer."""
    if session.steps:
        return True
    due = batch.first_due(tx, session)
    if due is not None and due > tx.now:
        tx.wake(WakeKind.TURN, session.id, due)
    return due is not None and due <= tx.now

"""Finds unfinished work that has nothing scheduled, wakes it, and tells the maintainers. It should never find any."""

import sqlalchemy as sa

from superagent.config.models import RoleName
from superagent.domain import effects, incidents, jobs
from superagent.domain.tasks import queries
from superagent.store.database import Store
from superagent.store.kinds import EventState, IncidentKind, JobKind, Slot, WaitingFor, WakeKind
from superagent.store.tables import Effect, Event, Job, Reminder, Session, Task, Timer
from superagent.store.transaction import Reader, Tx, Work

_EVERY_SECONDS = 60
_GRACE_SECONDS = 30
_WAKES_BY_ITSELF = (WaitingFor.MACHINE, WaitingFor.BUDGET)


async def keep_sweeping(store: Store) -> None:
    """Runs by itself and not from a wake, since a lost wake is what it looks for."""

    def lost(tx: Reader) -> set[Work]:
        return owed(tx) - store.queue.unfinished(tx.connection)

    while True:
        await store.clock.sleep(_EVERY_SECONDS)
        if suspects := await store.read(lost):
            await store.write(_wake, suspects)


def owed(tx: Reader) -> set[Work]:
    """Returns the work that is overdue and has no timer, so that a handler must be queued or running for it."""
    overdue = tx.now - _GRACE_SECONDS
    has_news = sa.exists().where(Event.session_id == Session.id, Event.state == EventState.UNREAD, Event.due < overdue)
    is_active = Session.id.in_(sa.select(Task.session_id).where(Task.state.in_(queries.ACTIVE), Task.created < overdue))
    sessions = tx.find(Session, has_news | is_active | (Session.steps > 0), Session.slot != Slot.WANTED, closed=False)
    found = {(WakeKind.TURN, str(session.id)) for session in sessions if not _is_woken_otherwise(tx, session)}
    found |= {
        (WakeKind.OUTBOX, effect.lane) for effect in tx.find(Effect, Effect.created < overdue, state=effects.UNSENT)
    }
    found |= {(WakeKind.REMINDER, str(reminder.id)) for reminder in tx.find(Reminder, Reminder.due < overdue)}
    found |= {(WakeKind.MCP_CALL, str(job.id)) for job in jobs.live(tx, kind=JobKind.MCP) if job.created < overdue}
    found |= {(WakeKind.HOUSEKEEPING, ""), (WakeKind.WATCHDOG_ROUND, "")}
    return found - {(timer.kind, timer.key) for timer in tx.find(Timer)}


def _is_woken_otherwise(tx: Reader, session: Session) -> bool:
    """Whether it is a Task's Session that the end of a Job, a Machine's return or a new budget will wake."""
    if session.role not in (RoleName.WORKER, RoleName.REVIEWER):
        return False
    task = tx.get(Task, session.task_id)
    return task.waiting_for in _WAKES_BY_ITSELF or tx.count(Job, task_id=task.id, state=jobs.LIVE) > 0


def _wake(tx: Tx, suspects: set[Work]) -> None:
    if lost := sorted(suspects & owed(tx)):
        for kind, key in lost:
            tx.wake(kind, key)
        names = ", ".join(f"{kind} {key}".strip() for kind, key in lost[:10] if kind is not WakeKind.OUTBOX)
        what = names or "messages that were still to be sent"
        text = f"Some work had nothing scheduled, and has been woken: {what}. Please report this fault of superagent."
        incidents.alert(tx, IncidentKind.DEFECT, "lost wake", text)

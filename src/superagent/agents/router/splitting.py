"""A Router that falls behind divides its rooms among more Sessions, and takes them back once they are calm."""

import logging

import sqlalchemy as sa

from superagent.domain import inbox
from superagent.loop import batch, budget
from superagent.store.kinds import EventState, WakeKind
from superagent.store.tables import Event, Session, Trigger
from superagent.store.transaction import Tx

log = logging.getLogger(__name__)

_MOST_PARTS = 32
_MOVED_AT_ONCE = 10_000
_CALM_SECONDS = 600
_CALM_TRIGGERS = 3000


def split_if_behind(tx: Tx, session: Session) -> None:
    """Runs just before a step, when no model call has any of the Session's unread Events, so that they can move."""
    if len(batch.unread_of(tx, session)) < batch.MAX_EVENTS or session.circle:
        return
    if session.failures or budget.unasked_work_is_paused(tx):
        return  # More Sessions would not help.
    waiting = tx.connection.execute(
        sa.select(Event.id, Trigger.room)
        .join(Trigger.__table__, Trigger.id == Event.trigger_id)
        .where(Event.session_id == session.id, Event.state == EventState.UNREAD, Trigger.circle == "")
    ).all()
    rooms = {room for _, room in waiting}
    whole = inbox.whole_of(tx, session)
    are_all_its_own = all(inbox.reader_of(tx, session.role, room) == session.id for room in rooms)
    if are_all_its_own and len(rooms) > 1 and whole.parts < _MOST_PARTS:
        log.info("The %s is behind, and splits into %s parts", session.role, 2 * whole.parts)
        tx.update(Session, whole.id, parts=2 * whole.parts)
        tx.wake(WakeKind.ROUTER_JOIN, whole.id, tx.now + _CALM_SECONDS)
    for room in rooms:
        reader = inbox.reader_of(tx, session.role, room)
        if reader != session.id:
            moved = [event_id for event_id, its_room in waiting if its_room == room][:_MOVED_AT_ONCE]
            tx.update_where(Event, Event.id.in_(moved), session_id=reader)
            tx.wake(WakeKind.TURN, reader)


def join_if_calm(tx: Tx, session_id: str) -> None:
    """Sends new Triggers to one Session again. The other parts still read what they have been given."""
    lately = sa.select(Trigger.created).order_by(Trigger.id.desc()).limit(1).offset(_CALM_TRIGGERS)
    if (tx.connection.scalar(lately) or 0) > tx.now - _CALM_SECONDS:
        tx.wake(WakeKind.ROUTER_JOIN, session_id, tx.now + _CALM_SECONDS)
    else:
        tx.update(Session, int(session_id), parts=1)

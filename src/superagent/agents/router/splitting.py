"""A Router that falls behind divides its rooms among more Sessions, and takes them back once they are calm."""

import logging
from collections import defaultdict

import sqlalchemy as sa

from superagent.config.sources.forges import ForgeSettings
from superagent.domain import audience, inbox
from superagent.loop import batch, budget
from superagent.store.kinds import EventState, WakeKind
from superagent.store.tables import Event, Session, Trigger
from superagent.store.transaction import Reader, Tx

log = logging.getLogger(__name__)

_MOST_PARTS = 32
_MOVED_AT_ONCE = 10_000
_CALM_SECONDS = 600
_CALM_TRIGGERS = 3000


def split_if_behind(tx: Tx, session: Session) -> None:
    """Runs just before a step, when no model call has any of the Session's unread Events, so that they can move."""
    if len(batch.unread_of(tx, session)) < batch.MAX_EVENTS or session.circle or session.public_room:
        return
    if session.failures or budget.unasked_work_is_paused(tx):
        return  # More Sessions would not help.
    waiting = _waiting_by_room(tx, session)
    whole = inbox.whole_of(tx, session)
    are_all_its_own = all(inbox.reader_of(tx, session.role, room) == session.id for room in waiting)
    if are_all_its_own and len(waiting) > 1 and whole.parts < _MOST_PARTS:
        log.info("The %s is behind, and splits into %s parts", session.role, 2 * whole.parts)
        tx.update(Session, whole.id, parts=2 * whole.parts)
        tx.wake(WakeKind.ROUTER_JOIN, whole.id, tx.now + _CALM_SECONDS)
    for room, event_ids in waiting.items():
        _hand_over(tx, session, room, event_ids)


def give_up_public_rooms(tx: Tx, session: Session) -> None:
    """Hands on the Triggers that have waited since before their repository was known to be public."""
    has_a_forge = any(isinstance(source, ForgeSettings) for _, source in tx.settings.sources.items())
    if has_a_forge and not session.public_room:
        for room, event_ids in _waiting_by_room(tx, session).items():
            if audience.is_public(tx, room):
                _hand_over(tx, session, room, event_ids)


def _waiting_by_room(tx: Reader, session: Session) -> dict[str, list[int]]:
    """Returns the ids of the unread Events that are Triggers."""
    unread = (
        sa.select(Event.id, Trigger.room)
        .join(Trigger.__table__, Trigger.id == Event.trigger_id)
        .where(Event.session_id == session.id, Event.state == EventState.UNREAD, Trigger.circle == session.circle)
    )
    waiting = defaultdict(list)
    for event_id, room in tx.connection.execute(unread):
        waiting[room].append(event_id)
    return waiting


def _hand_over(tx: Tx, session: Session, room: str, event_ids: list[int]) -> None:
    reader = inbox.reader_of(tx, session.role, room, session.circle)
    if reader != session.id:
        tx.update_where(Event, Event.id.in_(event_ids[:_MOVED_AT_ONCE]), session_id=reader)
        tx.wake(WakeKind.TURN, reader)


def join_if_calm(tx: Tx, session_id: str) -> None:
    """Sends new Triggers to one Session again. The other parts still read what they have been given."""
    lately = sa.select(Trigger.created).order_by(Trigger.id.desc()).limit(1).offset(_CALM_TRIGGERS)
    if (tx.connection.scalar(lately) or 0) > tx.now - _CALM_SECONDS:
        tx.wake(WakeKind.ROUTER_JOIN, session_id, tx.now + _CALM_SECONDS)
    else:
        tx.update(Session, int(session_id), parts=1)

"""The limit on Workers that run at once. A Worker holds a slot only during a turn."""

import sqlalchemy as sa

from superagent.store.kinds import Slot, WakeKind
from superagent.store.tables import Session, Task
from superagent.store.transaction import Tx

_CLAIMS = sa.select(Session.id).join(Task.__table__, Task.id == Session.task_id)
_QUIET_HELD = _CLAIMS.with_only_columns(sa.func.count()).where(Session.slot == Slot.HELD, Task.quiet)
_NEXT_IN_QUEUE = (
    _CLAIMS.add_columns(Task.quiet).where(Session.slot == Slot.WANTED).order_by(Task.quiet, Session.id).limit(1)
)


def take(tx: Tx, session: Session, quiet: bool) -> bool:
    """Claims a slot and returns whether the Worker has one. If not, it is queued, and woken when its turn comes."""
    if session.slot == Slot.HELD:
        if not (quiet and (first := tx.connection.execute(_NEXT_IN_QUEUE).first()) and not first.quiet):
            return True
    elif session.slot == Slot.WANTED:
        return False
    tx.update(Session, session.id, slot=Slot.WANTED)
    return session.id in hand_out(tx, awake=session.id)


def give_back(tx: Tx, session: Session) -> None:
    """Frees the Worker's slot. A Worker that still waits for a slot stays in the queue, unless it is closed."""
    if session.slot == Slot.HELD or (session.slot and session.closed):
        tx.update(Session, session.id, slot=Slot.NONE)
        hand_out(tx)


def hand_out(tx: Tx, awake: int | None = None) -> list[int]:
    """Fills the free slots, and returns who got one. Requested Tasks go first, and quiet ones get at most half."""
    total = tx.settings.workers.max_running
    given = []
    while (first := tx.connection.execute(_NEXT_IN_QUEUE).first()) and tx.count(Session, slot=Slot.HELD) < total:
        if first.quiet and tx.connection.execute(_QUIET_HELD).scalar_one() >= max(1, total // 2):
            break
        tx.update(Session, first.id, slot=Slot.HELD)
        given.append(first.id)
        if first.id != awake:
            tx.wake(WakeKind.TURN, first.id)
    return given

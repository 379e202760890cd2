"""Sessions and the Events that wait for them."""

import zlib
from typing import Any

from superagent.config.models import RoleName
from superagent.domain import audience
from superagent.store.kinds import WakeKind
from superagent.store.tables import Event, Session
from superagent.store.transaction import Tx

URGENT, ORDINARY = 0, 1


def router_of(tx: Tx, room: str, circle: str) -> int:
    """Returns the Router's Session for a room. Each audience has its own, so that nothing leaks into a reply."""
    return reader_of(tx, RoleName.ROUTER, room, circle)


def reader_of(tx: Tx, role: RoleName, room: str, circle: str = "") -> int:
    """Returns the Session of the Router or the screen that reads a room now."""
    if role is RoleName.ROUTER and audience.is_public(tx, room):  # The screen writes nothing, so it can be shared.
        return _open(tx, role, circle=circle, public_room=room).id
    if circle:
        return _open(tx, role, circle=circle).id
    rest, shard = divmod(zlib.crc32(room.encode()), tx.settings.router.shards)
    part = rest % _open(tx, role, shard=shard).parts
    return _open(tx, role, shard=shard, part=part).id


def whole_of(tx: Tx, reader: Session) -> Session:
    """Returns the Session that a Router or screen of open rooms was split from, which may be itself."""
    return _open(tx, reader.role, shard=reader.shard)


def watchdog_for(tx: Tx, trigger_id: int | None, circle: str = "") -> int:
    """Returns the Watchdog's Session for a maintainer's message or, with None, for its rounds in a circle."""
    session = tx.first(Session, Session.trigger_id == trigger_id, role=RoleName.WATCHDOG, circle=circle)
    return session.id if session else tx.insert(Session, role=RoleName.WATCHDOG, trigger_id=trigger_id, circle=circle)


def _open(tx: Tx, role: RoleName, circle: str = "", public_room: str = "", shard: int = 0, part: int = 0) -> Session:
    which: dict[str, Any] = {"role": role, "circle": circle, "public_room": public_room, "shard": shard, "part": part}
    return tx.first(Session, **which) or tx.get(Session, tx.insert(Session, **which))


def post(
    tx: Tx,
    session_id: int,
    text: str = "",
    *,
    trigger_id: int | None = None,
    report_id: int | None = None,
    rank: int = URGENT,
    linger: float | None = 0,
) -> None:
    """Adds an Event, and wakes the Session after `linger` seconds. If that is None, the Event wakes nothing."""
    due = None if linger is None else tx.now + linger
    tx.insert(Event, session_id=session_id, text=text, trigger_id=trigger_id, report_id=report_id, rank=rank, due=due)
    if due is not None:
        tx.wake(WakeKind.TURN, session_id, due)


def close(tx: Tx, session_id: int) -> None:
    """Ends a Session for good, and cancels its model call if one is under way."""
    tx.update(Session, session_id, closed=True)
    tx.delete(Event, session_id=session_id)
    tx.signal(topic(session_id))


def topic(session_id: int) -> str:
    """The signal that is sent when the Session is closed, or a Job that it awaits has ended."""
    return f"session:{session_id}"

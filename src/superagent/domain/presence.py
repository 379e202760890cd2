"""Who is in which circle.

A person is in a private room or mail chain if they have lately written there, and not left.
"""

import sqlalchemy as sa

from superagent.config.settings import WATCHDOG_ROOM
from superagent.connectors.records import WRITTEN
from superagent.store.tables import Departure, Presence, Trigger
from superagent.store.transaction import Reader, Tx

_PRESENT_FOR_SECONDS = 90 * 86400
_MOST_CIRCLES = 500
# On Matrix a sender's own server can set any time, so when a message was stored counts too.
_SENDER_HAS_LEFT_SINCE = sa.exists().where(
    Departure.room == Trigger.room,
    Departure.account == Trigger.sender,
    (Departure.time > Trigger.time) | (Departure.time > Trigger.created),
)
SHOWS_MEMBERSHIP = Trigger.kind.in_(WRITTEN) & ~_SENDER_HAS_LEFT_SINCE
"""Selects the Triggers that show their sender to be in their room. A reminder fires whether they are or not."""


def note(tx: Tx, person: str, circle: str, alone: bool) -> None:
    tx.put(Presence, person=person, circle=circle, seen=tx.now, alone=alone)


def only_person_in(tx: Reader, circle: str) -> str | None:
    """Returns whose direct chat a circle is, if it is one."""
    found = tx.first(Presence, circle=circle, alone=True)
    return found.person if found else None


def circles_of(tx: Reader, person: str) -> frozenset[str]:
    """Returns the circles that a person is in. The Watchdog's room has exactly the maintainers in it."""
    recent = sa.select(Presence.circle).where(Presence.person == person, Presence.seen > tx.now - _PRESENT_FOR_SECONDS)
    circles = frozenset(tx.connection.scalars(recent.order_by(Presence.seen.desc()).limit(_MOST_CIRCLES)))
    return circles | {WATCHDOG_ROOM} if tx.settings.is_maintainer(person) else circles - {WATCHDOG_ROOM}

"""Which private rooms someone may draw on."""

from dataclasses import dataclass
from typing import Protocol

import sqlalchemy as sa

from superagent.store.tables import Card, Note, Presence, Reminder, Task, Trigger
from superagent.store.transaction import Tx

_PRESENT_FOR_SECONDS = 90 * 86400


class Placed(Protocol):
    @property
    def room(self) -> str: ...

    @property
    def private(self) -> bool: ...


@dataclass(frozen=True)
class Scope:
    rooms: frozenset[str] = frozenset()
    open_rooms: bool = True
    """Also every room that is not private."""

    def allows(self, row: Placed) -> bool:
        return row.room in self.rooms or (self.open_rooms and not row.private)

    def filter(self, table: type[Card | Note | Reminder | Task | Trigger]) -> sa.ColumnElement[bool]:
        return sa.or_(table.room.in_(self.rooms), ~table.private if self.open_rooms else sa.false())


def of_person(tx: Tx, person: str) -> Scope:
    present = tx.find(Presence, Presence.seen > tx.now - _PRESENT_FOR_SECONDS, person=person)
    return Scope(frozenset(presence.room for presence in present))


def of_task(tx: Tx, task: Task) -> Scope:
    """What its requester can read. A stranger can read only the room that they wrote in."""
    if task.requester is None:
        return Scope(frozenset({task.room}), open_rooms=False)
    return Scope(of_person(tx, task.requester).rooms | {task.room})

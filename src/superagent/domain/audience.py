"""Who can read a place, and so what may be shown there.

Everything that a model, a message or a page is given from the store passes through an `Audience`. It allows only what
all of its people may read, whoever has asked.
"""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import sqlalchemy as sa

from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.records import WRITTEN
from superagent.domain import ids, presence
from superagent.store.tables import Card, Finding, Note, Reminder, Task, Trigger
from superagent.store.transaction import Reader

Cited = TypeVar("Cited", Finding, Note, Reminder, Task, Trigger)


class InCircle(Protocol):
    @property
    def circle(self) -> str: ...


class InRoom(InCircle, Protocol):
    @property
    def room(self) -> str: ...


@dataclass(frozen=True)
class Audience:
    circles: frozenset[str] = frozenset()
    """The private rooms and mail chains that all of its people are in."""
    only_room: str = ""
    """If strangers are among them, as on a public repository's forge, the one room that they may read."""

    def may_read(self, row: InRoom) -> bool:
        return (not row.circle or row.circle in self.circles) and self.only_room in ("", row.room)

    def filter(self, table: type[Card | Finding | Note | Reminder | Task | Trigger]) -> sa.ColumnElement[bool]:
        readable = table.circle.in_(["", *self.circles])
        return readable & (table.room == self.only_room) if self.only_room else readable

    def cited(self, tx: Reader, table: type[Cited], name: str) -> Cited:
        """Returns the row that a model names. One that it may not read is refused as if it did not exist."""
        row = ids.find(tx, table, name)
        if not row or not self.may_read(row):
            raise ids.unknown(table, name)
        return row


TEAM = Audience()
"""The audience of an open room."""


def of(tx: Reader, place: InCircle) -> Audience:
    """Returns the audience of the place where a Trigger was said, a Finding is kept or a Session speaks."""
    if not place.circle:
        return TEAM
    if person := presence.only_person_in(tx, place.circle):
        return Audience(of_person(tx, person).circles | {place.circle})
    return Audience(frozenset({place.circle}))


def of_room(tx: Reader, room: str) -> Audience:
    """Returns the audience of a new thread in a room."""
    last = tx.last(Trigger, room=room)
    return of(tx, last) if last and last.circle == room else TEAM


def of_task(tx: Reader, task: Task, is_public: bool = False) -> Audience:
    """Returns the audience of a Task's Workers and Reviewers, which is that of the place where it was started.

    `is_public` tells of its repository while the Task has no Checkout to say so.
    """
    by_stranger = not task.requester and tx.get(Trigger, task.trigger_id).kind in WRITTEN
    in_public = (task.checkout.public if task.checkout else is_public) and tx.settings.repo_of_room(task.room)
    return replace(of(tx, task), only_room=task.room if by_stranger or in_public else "")


def of_person(tx: Reader, person: str) -> Audience:
    """Returns the audience of what one person alone reads: a page, an API answer or a direct chat."""
    return Audience(presence.circles_of(tx, person))


def may_tell_of(tx: Reader, task: Task, place: Trigger) -> bool:
    """Whether code may post a Task's title or reasons where a Trigger was said. They may quote the Task's own room.

    Strangers may read a forge, unless the Task has found that very repository to be private.
    """
    if place.room != task.room and isinstance(tx.settings.sources.of(place.room), ForgeSettings):
        repo = tx.settings.repo(task.repo)
        if not (repo and tx.settings.forge_room(repo) == place.room and task.checkout and not task.checkout.public):
            return False
    return of(tx, place).may_read(task)


def takes_part(tx: Reader, task: Task, trigger: Trigger) -> bool:
    """Whether a Task may hear a Trigger and answer it.

    Words would cross in one direction or the other unless both have the same audience. The exception is its own
    repository's forge, where it must publish, and where `memory/privacy.py` checks what it writes.
    """
    if trigger.circle == task.circle:
        return True
    repo = tx.settings.repo(task.repo)
    return repo is not None and trigger.room == tx.settings.forge_room(repo)

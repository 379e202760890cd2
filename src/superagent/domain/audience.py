"""Who can read a place, and so what may be shown there.

Everything that a model, a message or a page is given from the store passes through an `Audience`. It allows only what
all of its people may read, whoever has asked.
"""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import sqlalchemy as sa

from superagent.config.sources import BUILT_IN
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.records import WRITTEN
from superagent.domain import ids, presence
from superagent.store.tables import Card, Finding, Note, Reminder, Session, Task, Trigger, Visibility
from superagent.store.transaction import Reader, Tx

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


def is_public(tx: Reader, room: str) -> bool:
    """Whether a room is a repository that strangers can read. It is taken to be one until its forge says otherwise."""
    is_on_a_forge = isinstance(tx.settings.sources.of(room), ForgeSettings)
    return is_on_a_forge and not tx.first(Visibility, room=room, public=False)


def note_visibility(tx: Tx, room: str, public: bool) -> None:
    tx.put(Visibility, room=room, public=public)


def of(tx: Reader, place: InRoom) -> Audience:
    """Returns the audience of the place where a Trigger was said, or a Task was started."""
    return replace(within_the_team(tx, place), only_room=place.room if is_public(tx, place.room) else "")


def within_the_team(tx: Reader, place: InCircle) -> Audience:
    """Returns a place's audience without any strangers. That is who reads a Finding, which is never posted."""
    if not place.circle:
        return TEAM
    if person := presence.only_person_in(tx, place.circle):
        return Audience(of_person(tx, person).circles | {place.circle})
    return Audience(frozenset({place.circle}))


def of_session(tx: Reader, session: Session) -> Audience:
    """Returns the audience of a Router or the Watchdog."""
    return replace(within_the_team(tx, session), only_room=session.public_room)


def of_room(tx: Reader, room: str) -> Audience:
    """Returns the audience of a new thread in a room."""
    last = tx.last(Trigger, room=room)
    if last and last.circle == room:
        return of(tx, last)
    return Audience(only_room=room) if is_public(tx, room) else TEAM


def of_task(tx: Reader, task: Task) -> Audience:
    """Returns the audience of a Task's Workers and Reviewers. A stranger whose words have started it is among them."""
    readers = of(tx, task)
    by_stranger = not task.requester and tx.get(Trigger, task.trigger_id).kind in WRITTEN
    return replace(readers, only_room=task.room) if by_stranger else readers


def of_person(tx: Reader, person: str) -> Audience:
    """Returns the audience of what one person alone reads: a page, an API answer or a direct chat."""
    return Audience(presence.circles_of(tx, person))


def may_tell_of(tx: Reader, task: Task, place: Trigger) -> bool:
    """Whether code may post a Task's title or reasons where a Trigger was said. They may quote the Task's own room."""
    return of(tx, place).may_read(task)


def results_room(tx: Reader, rule: str | None, origin: Trigger) -> str:
    """Returns the room in which a Rule posts what comes of a reminder or an alert, if its people may read that."""
    settings = tx.settings.rule(rule)
    if origin.kind in WRITTEN or not (settings and settings.room):
        return ""
    return settings.room if of_room(tx, settings.room).may_read(origin) else ""


def takes_part(tx: Reader, task: Task, trigger: Trigger) -> bool:
    """Whether a Task may hear a Trigger and answer it.

    Words would cross in one direction or the other unless both have the same audience. The exception is its own
    repository's forge, where it must publish, and where `memory/privacy.py` checks what it writes.
    """
    if trigger.circle == task.circle:
        is_at_home = trigger.room in (task.room, page_room(task))
        if is_at_home or not (is_public(tx, task.room) or is_public(tx, trigger.room)):
            return True
    repo = tx.settings.repo(task.repo)
    return repo is not None and trigger.room == tx.settings.forge_room(repo)


def page_room(task: Task) -> str:
    """Returns the room that holds what people write on the panel's page of a Task that began elsewhere."""
    return f"{BUILT_IN}:{ids.name(Task, task.id)}"

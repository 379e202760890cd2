"""When a room becomes private, so does everything that was said in it before. Whoever leaves it reads no more."""

import sqlalchemy as sa

from superagent.config.models import RoleName
from superagent.connectors.records import WRITTEN
from superagent.domain import examples, inbox, people, presence, revisions
from superagent.domain.tasks import brake, reports
from superagent.loop import compaction
from superagent.store.kinds import EventState, WakeKind
from superagent.store.tables import (
    Card,
    Departure,
    Entry,
    Event,
    Finding,
    Note,
    Presence,
    Reminder,
    Report,
    Session,
    Task,
    Trigger,
)
from superagent.store.transaction import Reader, Tx


def follow_settings(tx: Tx) -> None:
    if any(room.private for room in tx.settings.rooms):
        for room in tx.connection.scalars(sa.select(Trigger.room).where(Trigger.circle == "").distinct()).all():
            if tx.settings.room(room).private:
                close(tx, room)


def close(tx: Tx, room: str) -> None:
    was_open = (Trigger.room == room, Trigger.circle == "", ~Trigger.own)
    has_been_read = tx.first(Trigger, *was_open) is not None
    spoke = sa.select(Trigger.person, sa.func.max(Trigger.created)).where(*was_open, presence.SHOWS_MEMBERSHIP)
    for person, seen in tx.connection.execute(spoke.group_by(Trigger.person)).all():
        if person and not tx.first(Presence, person=person, circle=room):
            tx.put(Presence, person=person, circle=room, seen=seen)
    for table in (Trigger, Task, Card, Note, Reminder, Finding):
        tx.update_where(table, (table.room == room) & (table.circle == ""), circle=room)
    if has_been_read:
        _take_from_other_readers(tx, room)
        examples.refresh(tx, revisions.SEEDED)


def note_departure(tx: Tx, room: str, account: str, time: float) -> None:
    """A catch-up may tell of an old departure again, so it counts only if the person has not written there since."""
    time = min(time, tx.now)
    was_listed = people.is_listed(tx, account)
    if not has_left_since(tx, room, account, time):
        tx.put(Departure, room=room, account=account, time=time)
    written = (Trigger.room == room, Trigger.sender == account, Trigger.kind.in_(WRITTEN))
    if not tx.first(Trigger, *written, Trigger.time > time, Trigger.created > time):
        # The account may have been listed under another name when it wrote there.
        former_names = tx.connection.scalars(sa.select(Trigger.person).where(*written).distinct()).all()
        listed = tx.settings.person(account)
        tx.delete(Presence, person=(*former_names, listed.name if listed else account), circle=room)
    if was_listed and not people.is_listed(tx, account):
        brake.apply(tx)


def has_left_since(tx: Reader, room: str, account: str, time: float) -> bool:
    return tx.first(Departure, Departure.time > time, room=room, account=account) is not None


def _take_from_other_readers(tx: Tx, room: str) -> None:
    """Has the lasting Sessions forget their transcripts, and hand over what they have not read of the room."""
    roles = (RoleName.ROUTER, RoleName.SCREEN, RoleName.WATCHDOG)
    for session in tx.find(Session, Session.circle != room, Session.trigger_id.is_(None), role=roles):
        compaction.start_afresh(tx, session)
        tx.delete(Entry, session_id=session.id)
        tx.update_where(Event, Event.session_id == session.id, state=EventState.UNREAD)
        # Code's own notices, such as what a Task has said, do not record which room they are about.
        tx.delete(Event, Event.trigger_id.is_(None), Event.report_id.is_(None), session_id=session.id)
        for report in tx.find(Report, Event.report_id == Report.id, Event.session_id == session.id, room=room):
            reports.send(tx, report)
        for event in tx.find(Event, Event.trigger_id == Trigger.id, Trigger.room == room, session_id=session.id):
            tx.delete(Event, id=event.id)
            inbox.post(tx, inbox.router_of(tx, room, room), event.text, trigger_id=event.trigger_id, rank=event.rank)
        if tx.first(Event, session_id=session.id):
            tx.wake(WakeKind.TURN, session.id)

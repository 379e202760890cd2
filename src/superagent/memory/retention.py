"""Deletes old records. Whatever an open Task or a reminder still needs is kept."""

from typing import Any

import sqlalchemy as sa

from superagent.domain import effects, inbox
from superagent.store import tables as t
from superagent.store.kinds import CardKind, EventState, JobState
from superagent.store.transaction import Condition, Reader, Tx

_DAY = 86400
_AT_ONCE = 500


def forget_some(tx: Tx) -> bool:
    """Deletes a small batch, so that other writes get their turn. Returns True while there may be more."""
    retention = tx.settings.retention
    transcripts, records = (tx.now - days * _DAY for days in (retention.transcripts_days, retention.triggers_days))
    return any([_transcripts(tx, transcripts), _tasks(tx, records), _triggers(tx, records), _leftovers(tx, records)])


def _transcripts(tx: Tx, before: float) -> bool:
    ended = sa.select(t.Task.id).where(t.Task.ended < before)
    in_use = sa.exists().where(t.Event.session_id == t.Session.id, t.Event.due.is_not(None)) | sa.exists().where(
        t.Entry.session_id == t.Session.id, t.Entry.created >= before
    )
    idle = sa.and_(t.Session.task_id.is_(None), t.Session.created < before, t.Session.steps == 0, ~in_use)
    sessions = _ids(tx, t.Session, t.Session.task_id.in_(ended) | idle, limit=20)
    tx.delete(t.Session, t.Session.id.in_(sessions))
    tx.delete(t.KeptChange, t.KeptChange.task_id.in_(ended))
    compacted = sa.exists().where(
        t.Session.id == t.Entry.session_id, t.Session.task_id.is_(None), t.Entry.id < t.Session.first_entry
    )
    return any(
        [
            sessions,
            _delete(tx, t.Entry, _older(tx, t.Entry, before), compacted),
            _delete(tx, t.Job, t.Job.task_id.in_(ended), t.Job.state == JobState.DONE),
            _delete(tx, t.Call, _older(tx, t.Call, before)),
        ]
    )


def _tasks(tx: Tx, before: float) -> bool:
    has_jobs = sa.exists().where(t.Job.task_id == t.Task.id, t.Job.state != JobState.DONE)
    tasks = _ids(tx, t.Task, t.Task.ended < before, ~has_jobs, limit=20)
    reports = sa.select(t.Report.id).where(t.Report.task_id.in_(tasks))
    tx.delete(t.Card, t.Card.row_id.in_(reports), kind=CardKind.REPORT)
    tx.delete(t.Card, t.Card.row_id.in_(tasks), kind=CardKind.TASK)
    return bool(tx.delete(t.Task, t.Task.id.in_(tasks)))


def _triggers(tx: Tx, before: float) -> bool:
    # A backlog that no budget ever pays for must not keep its Triggers for ever.
    _delete(
        tx, t.Event, _older(tx, t.Event, before), t.Event.rank == inbox.ORDINARY, t.Event.state == EventState.UNREAD
    )
    holders = (t.Task, t.Request, t.Reminder, t.Event)
    needed = (sa.exists().where(table.trigger_id == t.Trigger.id) for table in holders)
    triggers = _ids(tx, t.Trigger, _older(tx, t.Trigger, before), *(~reference for reference in needed))
    tx.delete(t.Card, t.Card.row_id.in_(triggers), kind=CardKind.TRIGGER)
    return bool(tx.delete(t.Trigger, t.Trigger.id.in_(triggers)))


def _leftovers(tx: Tx, before: float) -> bool:
    unmentioned = _ids(tx, t.Finding, t.Finding.mentioned < before)
    tx.delete(t.Card, t.Card.row_id.in_(unmentioned), kind=CardKind.FINDING)
    tx.delete(t.Finding, t.Finding.id.in_(unmentioned))
    tx.delete(t.Backlog, t.Backlog.ended < before)
    tx.delete(t.Incident, t.Incident.ended < before)
    tx.delete(t.Presence, t.Presence.seen < before)
    tx.delete(t.Departure, t.Departure.time < before)
    tx.delete(t.Token, t.Token.expires < tx.now)
    return _delete(tx, t.Effect, _older(tx, t.Effect, before), t.Effect.state.not_in(effects.UNSENT))


def _older(tx: Reader, table: type[t.Numbered], before: float) -> Condition:
    """Selects old rows by their id, which rises with time and has an index, so that no younger row is scanned."""
    young = _ids(tx, table, table.created >= before, limit=1)
    return table.id < young[0] if young else sa.true()


def _ids(tx: Reader, table: type[t.Numbered], *where: Condition, limit: int = _AT_ONCE) -> list[Any]:
    return list(tx.connection.scalars(sa.select(table.id).where(*where).order_by(table.id).limit(limit)))


def _delete(tx: Tx, table: type[t.Numbered], *where: Condition) -> bool:
    return bool(tx.delete(table, table.id.in_(_ids(tx, table, *where))))

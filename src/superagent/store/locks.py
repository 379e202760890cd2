"""The parts of PostgreSQL that a transaction can lock alone, so that unrelated work commits side by side.

The rows fall into those of each Task, and the *common* ones: Triggers, Routers, Findings, Reports, slots and the like.
A transaction that tries to write outside its lock is run again with a wider one. So a wrong lock costs time, and never
correctness. Code that decides by reading what others write says so, with `Tx.lock_common` or `Tx.lock_everything`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from superagent.store import tables as t
from superagent.store.transaction import Lock, Tx

Values = Mapping[str, Any]

_COMMON = "common"
_OF_A_TASK = (t.Task, t.Session, t.Job, t.Entry, t.Event)
_ANYONES = (t.Spend, t.Timer, t.Wake)
"""Each change to one of these is a single statement, which PostgreSQL's own lock on the row makes safe."""
_UNKNOWN = -1


@dataclass(frozen=True)
class TaskLock(Lock):
    """Covers a Task's own rows, which is all that most of a Worker's steps write."""

    task_id: int

    def alone(self) -> list[str]:
        return [f"task {self.task_id}"]

    def wider(self) -> Lock:
        return CommonLock(self.task_id)

    def covers(self, tx: Tx, table: type[t.Row], row: Values) -> bool:
        if table in _OF_A_TASK:
            return bool(_owner(tx, table, row) == self.task_id)
        return table in (t.Call, t.Image, *_ANYONES) and bool(row)


@dataclass(frozen=True)
class CommonLock(Lock):
    """Covers the common rows, new Tasks and perhaps one other: a Router's step, or a Task's start and end."""

    task_id: int | None = None
    has_common = True

    def alone(self) -> list[str]:
        return [_COMMON, *(TaskLock(self.task_id).alone() if self.task_id else ())]

    def covers(self, tx: Tx, table: type[t.Row], row: Values) -> bool:
        if table is t.Session and row.keys() == {"id", "slot"}:
            return True
        if table in (*_OF_A_TASK, t.Proposal):
            owner = _owner(tx, table, row)
            return owner in (None, self.task_id) or (t.Task, owner) in tx.inserted
        if table is t.Effect:  # Once it is queued, it is the outbox's.
            return _is_new(row)
        return table is not t.Machine  # A Task's own lock is enough to rely on a Machine.


@dataclass(frozen=True)
class RoomLock(Lock):
    """Covers a room's new Triggers, as far as they go to a Router. Rooms share the common rows among themselves."""

    room: str

    def shared(self) -> list[str]:
        return [_COMMON]

    def alone(self) -> list[str]:
        return [f"room {self.room}"]

    def covers(self, tx: Tx, table: type[t.Row], row: Values) -> bool:
        if table in (t.Trigger, t.Card):
            return bool(_value(tx, table, row, "room") == self.room)
        if table is t.Event:
            return _owner(tx, table, row) is None
        if table is t.Session:  # If two rooms open the same Router at once, its unique key fails one of them.
            return _is_new(row) and row["task_id"] is None
        return table in (t.Attachment, t.Presence, t.SourceState, *_ANYONES) and bool(row)


@dataclass(frozen=True)
class OutboxLock(Lock):
    """Covers the Effects for a room, and the Triggers that record what the agent has said there."""

    room: str

    def alone(self) -> list[str]:
        return RoomLock(self.room).alone()

    def covers(self, tx: Tx, table: type[t.Row], row: Values) -> bool:
        if table in (t.Trigger, t.Card):
            return bool(_value(tx, table, row, "room") == self.room)
        return table in (t.Effect, *_ANYONES) and bool(row)


@dataclass(frozen=True)
class RowLock(Lock):
    """Covers one table, for a transaction that changes one row of it in one statement, such as a heartbeat."""

    table: type[t.Row]
    key: object
    """It keeps this transaction from waiting for the same commit as those about other rows."""

    def covers(self, tx: Tx, table: type[t.Row], row: Values) -> bool:
        return table is self.table


def _owner(tx: Tx, table: type[t.Row], row: Values) -> Any:
    """Returns the id of the Task that the rows belong to, or None if they are common."""
    if table is t.Task:
        return None if _is_new(row) else row.get("id", _UNKNOWN)
    if table not in (t.Entry, t.Event):
        return _value(tx, table, row, "task_id")
    if row.get("report_id"):  # Only Routers are given Reports.
        return None
    session = tx.first(t.Session, id=_value(tx, table, row, "session_id"))
    return session.task_id if session else _UNKNOWN


def _is_new(row: Values) -> bool:
    return "created" in row and "id" not in row


def _value(tx: Tx, table: Any, row: Values, column: str) -> Any:
    stored = tx.first(table, id=row["id"]) if isinstance(row.get("id"), int) else None
    return getattr(stored, column, row.get(column, _UNKNOWN))

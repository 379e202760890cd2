"""One transaction, with the few query shapes that nearly every feature needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

import sqlalchemy as sa

from superagent.config.settings import Settings
from superagent.store import statements as sql
from superagent.store.kinds import WakeKind
from superagent.store.tables import Numbered, Row, Timer

P = ParamSpec("P")
R = TypeVar("R", bound=Row)
N = TypeVar("N", bound=Numbered)
Condition = sa.ColumnExpressionArgument[bool]
Work = tuple[WakeKind, str]
"""A handler with its key."""

TIMERS = "timers"


class Lock:
    """A part of the database that a transaction has to itself, while others write elsewhere. See `locks.py`."""

    has_common = False

    def shared(self) -> list[str]:
        """Names the advisory locks that it takes first, and that others may hold too."""
        return []

    def alone(self) -> list[str]:
        return []

    def wider(self) -> "Lock | None":
        """Returns the lock to try if this one is not enough. None stands for the whole database."""
        return None

    def covers(self, tx: "Tx", table: type[Row], row: Mapping[str, Any]) -> bool:
        """Whether its holder may write the rows that have these values."""
        raise NotImplementedError


@dataclass
class Redo(BaseException):
    """Has the whole transaction run again, more carefully. It is no `Exception`, so that no feature catches it."""

    lock: Lock | None = None


class Reader:
    """The queries of a transaction. Code that takes a Reader cannot write.

    Rows come back as immutable tuples, typed as their table's class, so read a row again after updating it. That is
    free: a transaction remembers each row by its id, and each answer until its table changes. Keyword arguments to a
    query test for equality, or with a tuple for membership. Such statements are built only once.
    """

    def __init__(self, connection: sa.Connection, settings: Settings, now: float) -> None:
        self.connection = connection
        self.settings = settings
        self.now = now
        self._by_id: defaultdict[object, dict[int | None, Any]] = defaultdict(dict)
        self._answers: defaultdict[object, dict[object, list[Any]]] = defaultdict(dict)

    @property
    def is_shared(self) -> bool:
        """Whether other replicas may use this database too."""
        return self.connection.dialect.name != "sqlite"

    def get(self, table: type[N], row_id: int | None) -> N:
        if row := self.first(table, id=row_id):
            return row
        raise LookupError(f"{table.__tablename__} has no row {row_id}")

    def first(self, table: type[R], *where: Condition, **equal: Any) -> R | None:
        known = self._by_id[table].get(equal.get("id")) if len(equal) == 1 and not where else None
        return known or next(iter(self.find(table, *where, limit=1, **equal)), None)

    def last(self, table: type[R], *where: Condition, **equal: Any) -> R | None:
        return next(iter(self.find(table, *where, limit=1, newest=True, **equal)), None)

    def find(
        self, table: type[R], *where: Condition, limit: int | None = None, newest: bool = False, **equal: Any
    ) -> list[R]:
        if () in equal.values():
            return []
        query = sql.select(table, sql.shape_of(equal), limit, newest)
        if where:
            return self._whole_rows(table, query.where(*where), sql.bound(equal))
        return self.remembered(table, query, sql.bound(equal))

    def rows(self, table: type[R], query: sa.Executable, parameters: dict[str, Any] | None = None) -> list[R]:
        return cast(list[R], self.connection.execute(query, parameters).all())

    def remembered(self, table: type[R], query: sa.Executable, parameters: dict[str, Any]) -> list[R]:
        """Does what `rows` does, for a query that selects all columns of its table and looks at no other."""
        answers, question = self._answers[table], (query, *parameters.values())
        if question not in answers:
            answers[question] = self._whole_rows(table, query, parameters)
        return list(answers[question])

    def count(self, table: type[Row], *where: Condition, **equal: Any) -> int:
        query = sql.count(table, sql.shape_of(equal))
        return int(self.connection.scalar(query.where(*where) if where else query, sql.bound(equal)) or 0)

    def _whole_rows(self, table: type[R], query: sa.Executable, parameters: dict[str, Any]) -> list[R]:
        found = list(map(sql.row_class(table)._make, self.connection.execute(query, parameters).all()))
        if issubclass(table, Numbered):
            self._by_id[table].update((row.id, row) for row in found)
        return found


class Tx(Reader):
    """A transaction that may write. mypy checks the names and values of columns against the table's class."""

    def __init__(
        self, connection: sa.Connection, settings: Settings, now: float, lock: Lock | None, with_savepoints: bool
    ) -> None:
        super().__init__(connection, settings, now)
        self.signals: set[str] = set()
        self.woken: list[Work] = []
        self.afterwards: list[Callable[[], None]] = []
        """Called once it has committed, such as to log what it did."""
        self.lock = lock
        """It is None while the transaction has the whole database to itself."""
        self.inserted: set[tuple[object, int]] = set()
        self._with_savepoints = with_savepoints
        self._changes = 0

    def insert(self, table: Callable[P, Numbered], /, *_: P.args, **values: P.kwargs) -> int:
        row = sql.defaults_of(table) | {"created": self.now} | values
        self._will_change(table, row)
        row_id = cast(tuple[int], self.connection.execute(sql.insert(table), row).inserted_primary_key)[0]
        self._by_id[table][row_id] = sql.row_class(table)(**row | {"id": row_id})
        self.inserted.add((table, row_id))
        return row_id

    def update(self, table: Callable[P, Numbered], row_id: int, /, *_: P.args, **values: P.kwargs) -> None:
        self._will_change(table, {"id": row_id, **values})
        self.connection.execute(sql.update(table), {"is_id": row_id, **values})
        if known := self._by_id[table].get(row_id):
            self._by_id[table][row_id] = known._replace(**values)

    def put(self, table: Callable[P, Row], /, *_: P.args, **values: P.kwargs) -> None:
        """Inserts a row, or updates the one that has its primary key."""
        self._merge(table, values, sql.newer)

    def add(self, table: Callable[P, Row], /, *_: P.args, **values: P.kwargs) -> None:
        """Inserts a row, or adds the values to those of the row that has its primary key."""
        self._merge(table, values, sql.total)

    def update_where(
        self, table: Callable[P, Row], where: Condition | dict[str, Any], /, *_: P.args, **values: P.kwargs
    ) -> int:
        """Returns the number of rows that it changed. A `where` that gives values, as for `find`, needs less locked."""
        self._will_change(table, where if isinstance(where, dict) else {})
        self._by_id.pop(table, None)
        if isinstance(where, dict):
            return self.connection.execute(sql.update(table, sql.shape_of(where)), sql.bound(where) | values).rowcount
        return self.connection.execute(sa.update(sql.table_of(table)).where(where).values(values)).rowcount

    def delete(self, table: type[Row], *where: Condition, **equal: Any) -> int:
        self._will_change(table, equal)
        self._forget(*sql.affected_by_deleting(table))
        query = sql.delete(table, sql.shape_of(equal))
        return self.connection.execute(query.where(*where) if where else query, sql.bound(equal)).rowcount

    def lock_common(self) -> None:
        """Says that what follows depends on rows that belong to no Task, such as who holds the slots."""
        if self.lock and not self.lock.has_common:
            raise Redo(self.lock.wider())

    def lock_everything(self) -> None:
        """Says that what follows depends on what other Tasks or rooms may be changing."""
        if self.lock:
            raise Redo

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undoes the writes of its block if that raises, and keeps the rest of the transaction.

        Nearly all blocks succeed, or fail before they write. So savepoints are made only in a second attempt.
        """
        changes, woken, afterwards = self._changes, len(self.woken), len(self.afterwards)
        run = self.connection.exec_driver_sql
        if self._with_savepoints:
            run("SAVEPOINT part")
        try:
            yield
        except Exception as error:
            if self._with_savepoints and not self.connection.invalidated:
                run("ROLLBACK TO SAVEPOINT part")
                run("RELEASE SAVEPOINT part")
                self._forget(*self._by_id, *self._answers)
            elif not self._with_savepoints and (self._changes > changes or isinstance(error, sa.exc.DBAPIError)):
                raise Redo from error
            del self.woken[woken:], self.afterwards[afterwards:]
            raise
        if self._with_savepoints:
            run("RELEASE SAVEPOINT part")

    def signal(self, topic: str) -> None:
        """Tells listeners on every replica, once this commits, that they should look again."""
        self.signals.add(topic)

    def wake(self, kind: WakeKind, key: int | str = "", at: float | None = None) -> None:
        """Schedules the handler for `kind` to run with `key` after this commits, or at a given time.

        Only the earliest timer of a key is kept, so a handler must set its next timer itself.
        """
        key = str(key)
        if at is None or at <= self.now:
            self.woken.append((kind, key))
        elif not (timer := self.first(Timer, kind=kind, key=key)) or at < timer.due:
            self._merge(Timer, {"kind": kind, "key": key, "due": at}, sql.lesser)
            self.signal(TIMERS)

    def forgo(self, kind: WakeKind, key: int | str) -> None:
        """Takes back the wakes of a handler that is running, and that will look again after this commit anyway."""
        self.woken[:] = [work for work in self.woken if work != (kind, str(key))]

    def _merge(self, table: Any, values: dict[str, Any], how: Callable[[Any, Any], Any]) -> None:
        self._will_change(table, values)
        self._by_id.pop(table, None)
        self.connection.execute(sql.upsert(table, tuple(values), how, self.connection.dialect.name), values)

    def _will_change(self, table: Any, row: Mapping[str, Any]) -> None:
        if self.lock and not self.lock.covers(self, table, row):
            raise Redo(self.lock.wider())
        self._changes += 1
        self._answers.pop(table, None)

    def _forget(self, *tables: object) -> None:
        for table in tables:
            self._by_id.pop(table, None)
            self._answers.pop(table, None)

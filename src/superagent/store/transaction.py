"""One transaction, with the few query shapes that nearly every feature needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


class Reader:
    """The queries of a transaction. Code that takes a Reader cannot write.

    Rows come back as immutable tuples, typed as their table's class, so read a row again after updating it.
    That is free, since a transaction remembers each row by its id.
    Keyword arguments to a query test for equality, or with a tuple for membership.
    """

    def __init__(self, connection: sa.Connection, settings: Settings, now: float) -> None:
        self.connection = connection
        self.settings = settings
        self.now = now
        self._by_id: defaultdict[object, dict[int | None, Any]] = defaultdict(dict)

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
        stored = self.connection.execute(query.where(*where) if where else query, sql.bound(equal))
        found = list(map(sql.row_class(table)._make, stored.all()))
        if issubclass(table, Numbered):
            self._by_id[table].update((row.id, row) for row in found)
        return found

    def rows(self, table: type[R], query: sa.Executable, parameters: dict[str, Any] | None = None) -> list[R]:
        """Runs a query that `find` cannot express, such as a join."""
        return cast(list[R], self.connection.execute(query, parameters).all())

    def count(self, table: type[Row], *where: Condition, **equal: Any) -> int:
        query = sql.count(table, sql.shape_of(equal))
        return int(self.connection.scalar(query.where(*where) if where else query, sql.bound(equal)) or 0)


class Tx(Reader):
    """A transaction that may write. mypy checks the names and values of columns against the table's class."""

    def __init__(self, connection: sa.Connection, settings: Settings, now: float) -> None:
        super().__init__(connection, settings, now)
        self.signals: set[str] = set()
        self.woken: list[Work] = []
        self.afterwards: list[Callable[[], None]] = []
        """Called once it has committed, such as to log what it did."""

    def insert(self, table: Callable[P, Numbered], /, *_: P.args, **values: P.kwargs) -> int:
        row = sql.defaults_of(table) | {"created": self.now} | values
        row_id = cast(tuple[int], self.connection.execute(sql.insert(table), row).inserted_primary_key)[0]
        self._by_id[table][row_id] = sql.row_class(table)(**row | {"id": row_id})
        return row_id

    def update(self, table: Callable[P, Numbered], row_id: int, /, *_: P.args, **values: P.kwargs) -> None:
        self.connection.execute(sql.update(table), {"is_id": row_id, **values})
        if known := self._by_id[table].get(row_id):
            self._by_id[table][row_id] = known._replace(**values)

    def put(self, table: Callable[P, Row], /, *_: P.args, **values: P.kwargs) -> None:
        """Inserts a row, or updates the one that has its primary key."""
        self._merge(table, values, sql.newer)

    def add(self, table: Callable[P, Row], /, *_: P.args, **values: P.kwargs) -> None:
        """Inserts a row, or adds the values to those of the row that has its primary key."""
        self._merge(table, values, sql.total)

    def update_where(self, table: Callable[P, Row], where: Condition, /, *_: P.args, **values: P.kwargs) -> int:
        """Returns the number of rows that it changed."""
        self._by_id.pop(table, None)
        return self.connection.execute(sa.update(sql.table_of(table)).where(where).values(values)).rowcount

    def delete(self, table: type[Row], *where: Condition, **equal: Any) -> int:
        self._by_id.clear()  # Foreign keys may carry the deletion into other tables.
        query = sql.delete(table, sql.shape_of(equal))
        return self.connection.execute(query.where(*where) if where else query, sql.bound(equal)).rowcount

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes the writes of its block if that raises, and keeps the rest of the transaction."""
        woken = list(self.woken)
        afterwards = list(self.afterwards)
        try:
            with self.connection.begin_nested():
                yield
        except Exception:
            self._by_id.clear()
            self.woken = woken
            self.afterwards = afterwards
            raise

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
        elif not self.first(Timer, Timer.due <= at, kind=kind, key=key):
            self.put(Timer, kind=kind, key=key, due=at)
            self.signal(TIMERS)

    def _merge(self, table: Any, values: dict[str, Any], how: Callable[[Any, Any], Any]) -> None:
        self._by_id.pop(table, None)
        self.connection.execute(sql.upsert(table, tuple(values), how, self.connection.dialect.name), values)

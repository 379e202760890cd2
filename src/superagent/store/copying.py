"""Copies of an SQLite deployment: as a backup, or into PostgreSQL."""

from pathlib import Path

import sqlalchemy as sa

from superagent.store import connecting
from superagent.store.queue import Queue
from superagent.store.tables import Machine, Row, Timer
from superagent.util.errors import Problem

_ROWS_AT_ONCE = 500


def back_up(source: sa.URL, file: Path) -> None:
    """Copies the database into a new file. The service may be running meanwhile."""
    _must_be_sqlite(source, "Back PostgreSQL up with pg_dump.")
    try:
        file.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise Problem(f"Cannot create {file}: {error.strerror}. Name a new file.") from None
    with connecting.peek(source) as database, database.connect() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(file),))


def copy_to_postgres(source: sa.URL, target: sa.URL) -> int:
    """Copies every row in one transaction, and returns how many there were."""
    _must_be_sqlite(source, "Leave server.database_url out while you copy.")
    if target.get_backend_name() != "postgresql":
        raise Problem("The target must be a postgresql:// URL.")
    with (
        connecting.connect(source) as old,
        connecting.connect(target) as new,
        old.connect() as reading,
        new.begin() as writing,
    ):
        connecting.begin_reading(reading)
        tables = Row.metadata.sorted_tables
        if any(writing.execute(table.select().limit(1)).first() for table in tables):
            raise Problem("The target database already holds a deployment. Give an empty one.")
        writing.exec_driver_sql("SET CONSTRAINTS ALL DEFERRED")
        count = sum(_copy_table(reading, writing, table) for table in tables)
        writing.execute(sa.update(Machine).values(link=""))
        _carry_over_unfinished(reading, writing)
        return count


def _copy_table(reading: sa.Connection, writing: sa.Connection, table: sa.Table) -> int:
    count = 0
    for rows in reading.execute(table.select()).mappings().partitions(_ROWS_AT_ONCE):
        writing.execute(table.insert(), [dict(row) for row in rows])
        count += len(rows)
    if "id" in table.c:
        used = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name")
        highest = reading.scalar(used, {"name": table.name}) or reading.scalar(sa.select(sa.func.max(table.c.id)))
        if highest:
            writing.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "id"), highest)))
    return count


def _carry_over_unfinished(reading: sa.Connection, writing: sa.Connection) -> None:
    """Turns the runs that DBOS had not finished into timers that are due, since its own tables are not copied."""
    has_run = sa.inspect(reading).has_table("workflow_status")
    for kind, key in Queue(reading.engine).unfinished(reading) if has_run else ():
        writing.execute(sa.delete(Timer).where(Timer.kind == kind, Timer.key == key))
        writing.execute(sa.insert(Timer).values(kind=kind, key=key, due=0))


def _must_be_sqlite(url: sa.URL, remedy: str) -> None:
    if url.get_backend_name() != "sqlite":
        raise Problem(f"This deployment is not on SQLite. {remedy}")
    if not Path(url.database or "").exists():
        raise Problem(f"There is no database at {url.database}. Check --config and server.state_dir.")

"""What differs between SQLite and PostgreSQL when a database is opened."""

import fcntl
import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from superagent.config.settings import Server
from superagent.store import migrating
from superagent.util.credentials import describe, keep_secret
from superagent.util.errors import Problem

WRITE_LOCK = 0x5A_0001
MIGRATION_LOCK = 0x5A_0002
FROZEN_AFTER_MS = 4000
"""PostgreSQL ends a connection that holds a lock and stays silent this long: its replica counts as dead."""


def database_url(server: Server) -> sa.URL:
    if not server.database_url:
        return sa.URL.create("sqlite", database=str(server.state_dir / "superagent.db"))
    try:
        url = sa.make_url(server.database_url)
    except (sa.exc.ArgumentError, ValueError):
        raise Problem("server.database_url is not a URL. Write it as postgresql://user@host/database.") from None
    keep_secret(url.password or "")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise Problem("server.database_url must begin with postgresql://. Leave it out to use SQLite.")


def make_state_dir(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise Problem(f"Cannot write to {folder}: {error.strerror}. Set server.state_dir to another folder.") from None


@contextmanager
def connect(url: sa.URL) -> Iterator[sa.Engine]:
    """Opens the database and brings its tables up to date."""
    with ExitStack() as stack:
        if url.get_backend_name() == "sqlite":
            stack.enter_context(_only_process(Path(f"{url.database}.lock")))
        engine = stack.enter_context(peek(url))
        with _explained(), migrating_alone(engine):
            migrating.migrate(engine)
        yield engine


@contextmanager
def peek(url: sa.URL) -> Iterator[sa.Engine]:
    """Opens the database as it is, also while a service is using it."""
    sqlite = url.get_backend_name() == "sqlite"
    engine = _sqlite(url) if sqlite else sa.create_engine(url, pool_size=6, connect_args={"connect_timeout": 5})
    try:
        with _explained(), engine.connect() as connection:
            if not sqlite:
                _check_privilege(connection)
        yield engine
    finally:
        engine.dispose()


def _check_privilege(connection: sa.Connection) -> None:
    """The queue makes a schema for itself at the first start, for which `CREATE` on `public` is not enough."""
    may_create = "has_database_privilege(current_database(), 'CREATE') OR to_regnamespace('dbos') IS NOT NULL"
    query = f"SELECT {may_create}, quote_ident(current_database()), quote_ident(current_user)"
    is_enough, database, role = connection.exec_driver_sql(query).one()
    if not is_enough:
        raise Problem(f"The role {role} may not create a schema. Run: GRANT CREATE ON DATABASE {database} TO {role};")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        cause = describe(Problem(str(error.orig))).rstrip(".?")
        raise Problem(f"Cannot open the database: {cause}. Check server.database_url or state_dir.") from None


def begin_writing(connection: sa.Connection) -> None:
    """Takes the write lock, so that whatever the transaction reads still holds when it commits."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        time_limit = f"set_config('idle_in_transaction_session_timeout', '{FROZEN_AFTER_MS}', true)"
        connection.exec_driver_sql(f"SELECT {time_limit}, pg_advisory_xact_lock({WRITE_LOCK})")


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8], signed=True)


def begin_reading(connection: sa.Connection) -> None:
    sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN" if sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


@contextmanager
def _only_process(path: Path) -> Iterator[None]:
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(
                f"Another superagent is using {path.parent}. Stop it, or set server.state_dir to another folder."
            ) from None
        yield


def _sqlite(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, pool_size=6, connect_args={"timeout": 30, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA journal_mode=WAL")

    return engine


@contextmanager
def migrating_alone(engine: sa.Engine) -> Iterator[None]:
    """Makes replicas that start together migrate one after another. SQLite has only one process anyway."""
    if engine.dialect.name == "sqlite":
        yield
        return
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.detach()  # Closing a detached connection frees its lock.
        # A blocking wait would keep a snapshot open, and the holder's CREATE INDEX CONCURRENTLY would wait for that.
        while not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({MIGRATION_LOCK})").scalar():
            time.sleep(0.1)
        yield

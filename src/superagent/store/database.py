"""Runs transactions. A transaction is a plain function, so none can span a model call.

Writes take turns behind one lock, so each runs as if it were alone in the database.
"""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from superagent.config.settings import Settings
from superagent.store.connecting import begin_reading, begin_writing
from superagent.store.in_force import CHANGED, InForce
from superagent.store.queue import Queue
from superagent.store.signals import Signals
from superagent.store.transaction import Reader, Tx
from superagent.util.clock import Clock
from superagent.util.concurrency import one_for_each

P = ParamSpec("P")
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

CHANNEL = "superagent"
_TOPICS_PER_NOTIFICATION = 50  # PostgreSQL limits a notification to 8,000 bytes.


class Store:
    def __init__(self, database: sa.Engine, settings: Settings, clock: Clock) -> None:
        self.database = database
        self.in_force = InForce(settings)
        self.clock = clock
        self.queue = Queue(database)
        self.signals = Signals()
        self.shared = database.dialect.name != "sqlite"
        """Whether other replicas may use this database too."""
        self.replica = uuid.uuid4().hex if self.shared else "only"
        self.write_failed = False
        """Whether the database refused the last write."""
        self.lock_seconds = 0.0
        """How long this replica has waited for the write lock in all."""
        self._loop = asyncio.get_running_loop()
        self._writer = ThreadPoolExecutor(1, "store-write")
        self._readers = ThreadPoolExecutor(3, "store-read")

    @property
    def settings(self) -> Settings:
        return self.in_force.settings

    async def read(self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a short read, which sees one snapshot of the database."""
        return await self._run(self._readers, lambda: self._read(lambda tx: work(tx, *args, **kwargs)))

    async def read_in_thread(
        self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs a read that may take a while, such as that of a page or a listing."""
        return await self._loop.run_in_executor(self._readers, self._read, lambda tx: work(tx, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` as if it were alone in the database, and returns once it is durable.

        If `work` raises, nothing is stored. If the caller is cancelled, the write may still take place.
        """
        return await self._run(self._writer, lambda: self._write(lambda tx: work(tx, *args, **kwargs)))

    async def run_for_each(
        self, what: str, items: Callable[[], Iterable[K]], work: Callable[[K], Awaitable[object]]
    ) -> None:
        """Keeps `work` running for each of some items that follow from the settings, such as the Sources."""
        with self.signals.listen(CHANGED) as changed:
            await one_for_each(what, items, work, changed.wait)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._writer.shutdown)
        await asyncio.to_thread(self._readers.shutdown)

    async def _run(self, threads: ThreadPoolExecutor, transaction: Callable[[], T]) -> T:
        if self.shared:
            return await self._loop.run_in_executor(threads, transaction)
        # SQLite never waits for a network, so it runs on the event loop.
        # In a thread it would wait up to 5 ms for the GIL after every statement.
        await asyncio.sleep(0)
        return transaction()

    def _read(self, work: Callable[[Reader], T]) -> T:
        with self._begin(begin_reading) as connection:
            return work(Reader(connection, self._settings_for(connection), self.clock.now()))

    def _write(self, work: Callable[[Tx], T]) -> T:
        try:
            began = time.monotonic()
            with self._begin(begin_writing) as connection:
                self.lock_seconds += time.monotonic() - began
                tx = Tx(connection, self._settings_for(connection), self.clock.now())
                result = work(tx)
                self._commit(tx)
        except sa.exc.OperationalError:
            self.write_failed = True
            raise
        self.write_failed = False
        return result

    def _settings_for(self, connection: sa.Connection) -> Settings:
        if self.shared:
            self.in_force.catch_up(connection)
        return self.settings

    def _commit(self, tx: Tx) -> None:
        for work in dict.fromkeys(tx.woken):
            self.queue.enqueue(tx, work)
        if self.shared:
            self._notify_replicas(tx)
        try:
            tx.connection.commit()
        finally:
            # A commit that seems to have failed may only have lost its acknowledgement, so listeners look anyway.
            self._loop.call_soon_threadsafe(self.signals.send, tx.signals)
        for call in tx.afterwards:
            call()

    def _notify_replicas(self, tx: Tx) -> None:
        topics = sorted(tx.signals)
        for start in range(0, len(topics), _TOPICS_PER_NOTIFICATION):
            payload = json.dumps([self.replica, *topics[start : start + _TOPICS_PER_NOTIFICATION]])
            tx.connection.execute(sa.select(sa.func.pg_notify(CHANNEL, payload)))

    def _begin(self, begin: Callable[[sa.Connection], None]) -> sa.Connection:
        """Returns a connection in a new transaction. A connection that went stale in the pool is replaced."""
        while True:
            connection = self.database.connect()
            try:
                begin(connection)
                return connection
            except sa.exc.DBAPIError as error:
                connection.close()
                if not error.connection_invalidated:
                    raise

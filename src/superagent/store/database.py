"""Runs transactions. A transaction is a plain function, so none can span a model call."""

import asyncio
import json
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import sqlalchemy as sa

from superagent.config.settings import Settings
from superagent.store.connecting import begin_reading, begin_writing
from superagent.store.signals import Signals
from superagent.store.transaction import Lock, Reader, Redo, Tx, Work
from superagent.util.clock import Clock

P = ParamSpec("P")
T = TypeVar("T")

CHANNEL = "superagent"
_WRITES_PER_COMMIT = 50
_TOPICS_PER_NOTIFICATION = 50
_KEYED_WRITERS = 4


@dataclass
class _Write:
    work: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


@dataclass
class _MayHaveCommitted(Exception):
    """A commit has failed, which may only mean that its acknowledgement was lost."""

    tx: Tx
    error: Exception


class Waker(Protocol):
    """What the store needs from the engine."""

    def enqueue(self, tx: Tx, work: Work) -> None:
        """Makes sure, inside the transaction that asks for it, that the work will be run."""

    def committed(self, work: Work) -> None: ...

    def may_have_committed(self, work: Work) -> None: ...


class Store:
    def __init__(self, database: sa.Engine, settings: Settings, clock: Clock) -> None:
        self.database = database
        self.settings = settings
        self.clock = clock
        self.signals = Signals()
        self.shared = database.dialect.name != "sqlite"
        self.replica = uuid.uuid4().hex if self.shared else "only"
        self.waker: Waker
        self.write_failed = False
        """Whether the database refused the last commit."""
        self.lock_seconds = 0.0
        """How long this replica's transactions have taken to get their locks, all together."""
        self.escalations = 0
        """Counts the transactions that were run again with a wider lock."""
        self._seconds_per_commit = 0.1 if self.shared else 0.02  # SQLite holds up the event loop meanwhile.
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Lock | None, deque[_Write]] = {}
        self._committers: set[asyncio.Task[None]] = set()
        self._writer = ThreadPoolExecutor(1, "store-write")
        self._keyed_writers = ThreadPoolExecutor(_KEYED_WRITERS, "store-write-keyed")
        self._room_writers = ThreadPoolExecutor(_KEYED_WRITERS, "store-write-room")
        self._readers = ThreadPoolExecutor(3, "store-read")

    @property
    def busy(self) -> bool:
        return bool(self._committers)

    async def read(self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a short read. On SQLite it runs on the event loop, which is quicker than a hop to a thread."""
        if self.shared:
            return await self.survey(work, *args, **kwargs)
        await asyncio.sleep(0)
        return self._look(lambda tx: work(tx, *args, **kwargs))

    async def survey(self, work: Callable[Concatenate[Reader, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a read that may take a while, such as that of a page or a listing, in a thread."""
        return await self._loop.run_in_executor(self._readers, self._look, lambda tx: work(tx, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` as if it were alone in the database, and returns once it is durable.

        It may be run more than once before it commits, so it must change nothing but the database.
        """
        return await self.write_under(None, work, *args, **kwargs)

    async def write_under(
        self, lock: Lock | None, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Does the same for work that most likely stays within one Task or room, and lets others write meanwhile."""
        write = _Write(lambda tx: work(tx, *args, **kwargs), self._loop.create_future())
        self._submit(lock if self.shared else None, [write])
        result: T = await write.future  # A caller that is cancelled does not take its write back.
        return result

    async def aclose(self) -> None:
        while self._committers:
            await asyncio.wait(self._committers)
        for threads in (self._writer, self._keyed_writers, self._room_writers, self._readers):
            threads.shutdown()

    def _look(self, work: Callable[[Reader], T]) -> T:
        with self._begin(begin_reading) as connection:
            return work(Reader(connection, self.settings, self.clock.now()))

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

    def _submit(self, lock: Lock | None, writes: list[_Write]) -> None:
        if lock not in self._waiting:
            self._waiting[lock] = deque()
            self._committers.add(task := self._loop.create_task(self._commit_all(lock)))
            task.add_done_callback(self._committers.discard)
        self._waiting[lock] += writes

    async def _commit_all(self, lock: Lock | None) -> None:
        """Runs the writes that wait for one lock, several to a commit, so that they share one sync to disk."""
        waiting, threads = self._waiting[lock], self._threads_for(lock)
        while waiting:
            commit = partial(self._commit, lock, batch := [waiting.popleft()], waiting)
            try:
                # SQLite never waits for a network. In a thread, it would fight for the GIL at every statement,
                # which costs more than the statement does.
                tx = await self._loop.run_in_executor(threads, commit) if self.shared else commit()
            except Redo as redo:
                self.escalations += 1
                self._submit(redo.lock, batch)
            except _MayHaveCommitted as doubt:
                self.write_failed = True
                # Handlers and listeners only look again, so telling them does no harm if nothing was stored.
                for work in dict.fromkeys(doubt.tx.woken):
                    self.waker.may_have_committed(work)
                self.signals.send(doubt.tx.signals)
                _answer(batch, doubt.error)
            except Exception as error:
                self.write_failed = True
                _answer(batch, error)
            else:
                self.write_failed = False
                for work in dict.fromkeys(tx.woken):
                    self.waker.committed(work)
                self.signals.send(tx.signals)
                for call in tx.afterwards:
                    call()
                _answer(batch)
            if waiting:
                await asyncio.sleep(0)
        del self._waiting[lock]

    def _threads_for(self, lock: Lock | None) -> ThreadPoolExecutor:
        """Whatever may have to wait for the common rows does so in other threads than those of Workers' steps."""
        if not lock or lock.has_common:
            return self._writer
        return self._room_writers if lock.shared() else self._keyed_writers

    def _commit(self, lock: Lock | None, batch: list[_Write], waiting: deque[_Write]) -> Tx:
        try:
            return self._attempt(lock, batch, waiting, with_savepoints=False)
        except Redo:
            if lock:
                raise
        return self._attempt(None, batch, deque(), with_savepoints=True)

    def _attempt(self, lock: Lock | None, batch: list[_Write], waiting: deque[_Write], with_savepoints: bool) -> Tx:
        began = time.monotonic()
        with self._begin(partial(begin_writing, lock=lock)) as connection:
            self.lock_seconds += (locked := time.monotonic()) - began
            tx = Tx(connection, self.settings, self.clock.now(), lock, with_savepoints)
            for write in batch:
                tx.now, write.error = self.clock.now(), None
                try:
                    with tx.all_or_nothing():
                        write.result = write.work(tx)
                except Exception as error:
                    if connection.invalidated:
                        raise
                    write.error = error
                if waiting and time.monotonic() < locked + self._seconds_per_commit and len(batch) < _WRITES_PER_COMMIT:
                    batch.append(waiting.popleft())
            # Two transactions can deadlock over their wakes. PostgreSQL then fails one, and it is run again.
            with tx.all_or_nothing() if lock else nullcontext():
                for work in sorted(set(tx.woken)):
                    self.waker.enqueue(tx, work)
            if self.shared:
                self._notify(connection, sorted(tx.signals))
            try:
                connection.commit()
            except sa.exc.DBAPIError as error:
                raise _MayHaveCommitted(tx, error) from error
        return tx

    def _notify(self, connection: sa.Connection, topics: list[str]) -> None:
        for start in range(0, len(topics), _TOPICS_PER_NOTIFICATION):
            payload = json.dumps([self.replica, *topics[start : start + _TOPICS_PER_NOTIFICATION]])
            connection.execute(sa.select(sa.func.pg_notify(CHANNEL, payload)))


def _answer(batch: list[_Write], failure: Exception | None = None) -> None:
    for write in batch:
        if write.future.cancelled():
            continue
        if error := write.error or failure:
            write.future.set_exception(error)
        else:
            write.future.set_result(write.result)

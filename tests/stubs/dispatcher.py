"""Stands in for the threads of DBOS on SQLite, which are nearly half of what a small test costs.

Wakes are still rows of DBOS's table, added in the transaction that asks. They are handed out by the same rules: at
least once, also across a restart, and for each key one at a time.
"""

import asyncio
from contextlib import asynccontextmanager

from superagent.store import queue
from superagent.store.engine import Engine
from superagent.store.kinds import WakeKind
from superagent.util.concurrency import cancel, in_background

_RECOVER = "UPDATE workflow_status SET status = 'ENQUEUED' WHERE status = 'PENDING'"
_CLAIM = """
    UPDATE workflow_status SET status = 'PENDING' WHERE rowid IN (
        SELECT min(rowid) FROM workflow_status GROUP BY queue_partition_key HAVING max(status = 'PENDING') = 0
    ) RETURNING rowid, queue_partition_key
"""
_FINISH = "DELETE FROM workflow_status WHERE rowid = ?"


def install(monkeypatch):
    monkeypatch.setattr(Engine, "running", _on_sqlite(_running, otherwise=Engine.running))
    monkeypatch.setattr(Engine, "prune", _on_sqlite(_prune, otherwise=Engine.prune))


def _on_sqlite(stub, otherwise):
    return lambda engine: (otherwise if engine._store.shared else stub)(engine)


@asynccontextmanager
async def _running(engine):
    store = engine._store
    runs = set()

    async def run(row, partition):
        kind, _, key = partition.partition(":")
        await engine._start((WakeKind(kind), key))
        if not engine._closing:
            database.execute(_FINISH, [row])
            store.signals.send([queue.CHANGED])

    async def hand_out():
        with store.signals.listen(queue.CHANGED) as changed:
            while True:
                for row, partition in sorted(database.execute(_CLAIM)):
                    runs.add(asyncio.create_task(run(row, partition)))
                await changed.wait()

    with store.database.connect() as connection:
        database = connection.connection.driver_connection
        database.execute(_RECOVER)
        try:
            async with in_background(hand_out()):
                yield
        finally:
            engine._closing = True
            await cancel(engine._running)
            await asyncio.gather(*runs)


async def _prune(engine):
    """A finished run has left no row."""

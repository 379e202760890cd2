"""How replicas on PostgreSQL hear each other and know who is alive."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from superagent.store.connecting import FROZEN_AFTER_MS, lock_number
from superagent.store.database import CHANNEL, Store
from superagent.util.concurrency import cancel

Duty = Callable[[], Awaitable[None]]
_BEAT_SECONDS = 0.5


@asynccontextmanager
async def _connection(store: Store) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
    url = store.database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    async with await psycopg.AsyncConnection.connect(url, autocommit=True, connect_timeout=5) as connection:
        yield connection


async def relay_signals(store: Store) -> None:
    async with _connection(store) as connection:
        await connection.execute(f"LISTEN {CHANNEL}")
        store.signals.send_all()
        while True:
            async for notification in connection.notifies(timeout=10):
                sender, *topics = json.loads(notification.payload)
                if sender != store.replica:
                    store.signals.send(topics)
            async with asyncio.timeout(10):
                await connection.execute("SELECT 1")


async def stay_alive(store: Store, duties: dict[str, Duty], take_over: Callable[[str], Awaitable[None]]) -> None:
    """Holds this replica's lock and those of the duties that it wins, and takes over from replicas that lost theirs.

    All the locks are on one connection, which PostgreSQL ends if we die or freeze. Our duties end with it.
    """
    leading: dict[str, asyncio.Task[None]] = {}

    async def perform(duty: Duty) -> None:
        await duty()

    try:
        async with _connection(store) as connection:
            await connection.execute(f"SET idle_session_timeout = {FROZEN_AFTER_MS}")
            await connection.execute("SELECT pg_advisory_lock(%s)", [lock_number(store.replica)])
            while True:
                async with asyncio.timeout(FROZEN_AFTER_MS / 1000):
                    for name in duties.keys() - leading.keys():
                        if await _try_lock(connection, lock_number(name)):
                            leading[name] = asyncio.create_task(perform(duties[name]))
                    busy = "SELECT DISTINCT executor_id FROM dbos.workflow_status WHERE status = 'PENDING'"
                    for (replica,) in await (await connection.execute(busy)).fetchall():
                        if replica != store.replica and await _try_lock(connection, lock_number(replica)):
                            await take_over(replica)
                            await connection.execute("SELECT pg_advisory_unlock(%s)", [lock_number(replica)])
                await asyncio.sleep(_BEAT_SECONDS)
    finally:
        await cancel(leading.values())


async def _try_lock(connection: psycopg.AsyncConnection[Any], lock: int) -> bool:
    row = await (await connection.execute("SELECT pg_try_advisory_lock(%s)", [lock])).fetchone()
    return bool(row and row[0])

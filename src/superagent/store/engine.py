"""Runs the handlers that `Tx.wake` asks for: at least once, and for each key one at a time across all replicas.

The transaction that asks adds a row to DBOS's queue. DBOS hands that row to one replica, which runs the handler.
"""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer

from superagent.store import queue, replicas
from superagent.store.connecting import migrating_alone
from superagent.store.database import Store
from superagent.store.kinds import WakeKind
from superagent.store.tables import FailingWake, Timer
from superagent.store.transaction import TIMERS, Tx, Work
from superagent.util.concurrency import backoff, cancel, first_of, in_background, keep_retrying
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
Handler = Callable[[str], Awaitable[None]]

_LONGEST_PAUSE_SECONDS = 900
_TIMERS_AT_ONCE = 100
_PRUNED_AT_ONCE = 500
_POLL_DELAY_PER_RUN = 0.002
_LONGEST_POLL_DELAY = 0.1
_left_pending: list[asyncio.Future[None]] = []
"""Keeps the runs that a shutdown has cut short from being collected, which DBOS would take for their failure."""


class Engine:
    def __init__(self, store: Store) -> None:
        self.handlers: Mapping[WakeKind, Handler] = {}
        self._store = store
        self._url = store.database.url.render_as_string(hide_password=False)
        self._duties: dict[str, replicas.Duty] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._closing = False

    def lead(self, name: str, duty: replicas.Duty) -> None:
        """Keeps `duty` running on exactly one replica."""
        self._duties[name] = partial(keep_retrying, name, duty)

    def migrate(self) -> None:
        """Makes or updates DBOS's tables. From then on transactions can ask for wakes, which wait for `running`."""
        with migrating_alone(self._store.database):
            DBOS.migrate(self._url)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs what the queue hands out. Whatever is cut short at the end is run again at the next start."""
        try:
            with migrating_alone(self._store.database):
                await self._launch()
            async with in_background(self._poll_on_signal()):
                try:
                    yield
                finally:
                    self._closing = True
                    await cancel(self._running)
        finally:
            with ThreadPoolExecutor(1) as thread:
                await asyncio.wrap_future(thread.submit(DBOS.destroy, destroy_registry=True))
            # DBOS made its own executor the loop's default, and has now shut it down.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    async def work(self) -> None:
        """Fires timers and performs duties until cancelled."""
        store = self._store
        loops = [keep_retrying("The timers", self._fire_timers)]
        if store.shared:
            loops.append(keep_retrying("Listening to other replicas", partial(replicas.relay_signals, store)))
            loops.append(
                keep_retrying("The replica's lock", partial(replicas.stay_alive, store, self._duties, self._adopt))
            )
        else:
            loops += [keep_retrying(name, duty) for name, duty in self._duties.items()]
        async with in_background(*loops):
            await asyncio.Future()

    async def prune(self) -> None:
        """Deletes DBOS's records of finished runs. Our own tables hold all that they did."""

        def prune_some() -> int:
            finished = DBOS.list_workflows(
                status=["SUCCESS", "ERROR"], limit=_PRUNED_AT_ONCE, load_input=False, load_output=False
            )
            DBOS.delete_workflows([workflow.workflow_id for workflow in finished])
            return len(finished)

        while await asyncio.to_thread(prune_some) == _PRUNED_AT_ONCE:
            pass

    async def _launch(self) -> None:
        store = self._store
        loop = asyncio.get_running_loop()
        DBOS(
            config={
                "name": queue.NAME,
                "system_database_url": self._url,
                "application_version": queue.VERSION,
                "executor_id": store.replica,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "use_listen_notify": False,
                # DBOS polls for notifications, which we never send, and its shutdown waits for one such poll.
                "notification_listener_polling_interval_sec": 0.25,
                "sys_db_pool_size": 5,
                "sys_db_idle_transaction_timeout_sec": 4,
                "max_executor_threads": 32,
            }
        )

        def poll_again(_: object) -> None:
            loop.call_soon_threadsafe(store.signals.send, [queue.CHANGED])

        @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=None)
        async def wake(kind: str, key: str) -> None:
            # The next run of this key can be handed out only once DBOS has recorded the end of this one.
            if dbos_task := asyncio.current_task():
                dbos_task.add_done_callback(poll_again)
            # DBOS may run this on an event loop of its own, and handlers must run on the service's.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._start((WakeKind(kind), key)), loop))
            if self._closing:
                # The run stays pending, for the next start or another replica to recover.
                never = asyncio.get_running_loop().create_future()
                _left_pending.append(never)
                await never

        # The queue is registered before the launch, or the first work would wait until DBOS looks for new queues.
        await store.queue.client.register_queue_async(queue.NAME, partition_concurrency=1, polling_interval_sec=2.0)
        DBOS.launch()

    async def _start(self, work: Work) -> None:
        """Runs the work in a task that a shutdown can cancel, and waits for its end."""
        if self._closing:
            return
        # It has a context of its own, so that DBOS does not treat it as part of the workflow.
        run = keep_retrying(f"Handling {work[0]} {work[1]}", partial(self._run, work))
        task = asyncio.create_task(run, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        await asyncio.wait([task])

    async def _run(self, work: Work) -> None:
        kind, key = work
        # This takes the write lock, to wait for any transaction that saw this run in the queue and so added none.
        has_failed = await self._store.write(lambda tx: tx.first(FailingWake, kind=kind, key=key))
        try:
            await self.handlers[kind](key)
        except Exception as error:
            log.error("Handling %s %s failed: %s", kind, key, describe(error), exc_info=not has_failed)
            await self._store.write(_retry_later, work, describe(error))
        else:
            if has_failed:
                await self._store.write(lambda tx: tx.delete(FailingWake, kind=kind, key=key))

    async def _poll_on_signal(self) -> None:
        """Has DBOS look at the queue at once, and not only at its next poll."""
        with self._store.signals.listen(queue.CHANGED) as changed:
            while True:
                DBOS.wake_queue(queue.NAME)
                await changed.wait()
                # Work goes to the replica that asks first, so the busier one is, the later it asks.
                await asyncio.sleep(min(_LONGEST_POLL_DELAY, _POLL_DELAY_PER_RUN * len(self._running)))

    async def _fire_timers(self) -> None:
        """Moves timers into the queue when they are due.

        DBOS's `delay_seconds` would not do: it follows the machine's clock, and `superagent replay` simulates time.
        It also keeps every delayed run, where a Task that is woken often needs only the earliest.
        """
        store = self._store
        with store.signals.listen(TIMERS) as changed:
            while True:
                due = await store.read(lambda tx: tx.connection.scalar(sa.select(sa.func.min(Timer.due))))
                seconds = 60 if due is None else min(60, due - store.clock.now())
                if seconds <= 0:
                    await store.write(_fire_due)
                else:
                    await first_of(changed.wait(), store.clock.sleep(seconds))

    async def _adopt(self, replica: str) -> None:
        log.info("Taking over from replica %s", replica)
        await asyncio.to_thread(DBOS.recover_workflows, [replica])
        self._store.signals.send([queue.CHANGED])


def _fire_due(tx: Tx) -> None:
    for timer in tx.find(Timer, Timer.due <= tx.now, limit=_TIMERS_AT_ONCE):
        tx.delete(Timer, kind=timer.kind, key=timer.key)
        tx.wake(timer.kind, timer.key)


def _retry_later(tx: Tx, work: Work, cause: str) -> None:
    kind, key = work
    earlier = tx.first(FailingWake, kind=kind, key=key)
    failures = earlier.failures + 1 if earlier else 1
    tx.put(FailingWake, kind=kind, key=key, failures=failures, cause=cause)
    tx.wake(kind, key, tx.now + backoff(failures, _LONGEST_PAUSE_SECONDS))

"""Runs the handlers that `Tx.wake` asks for: at least once, and for each key one at a time across all replicas.

A row in DBOS's queue, written by the transaction that asks, is the guarantee. On PostgreSQL it is also the way to the
handler, since only the queue knows what other replicas run. On SQLite there is one process, so the handler starts at
once, and DBOS later only waits for it to end.
"""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from superagent.store import replicas
from superagent.store.connecting import migrating_alone
from superagent.store.database import Store
from superagent.store.kinds import WakeKind
from superagent.store.locks import CommonLock, RowLock
from superagent.store.tables import Timer, Wake
from superagent.store.transaction import TIMERS, Tx, Work
from superagent.util.concurrency import cancel, first_of, in_background, persist

log = logging.getLogger(__name__)
Handler = Callable[[str], Awaitable[None]]

_NAME = "superagent"
# DBOS recovers only the work of its own version, which by default changes with every release.
_VERSION = "1"
_QUEUE = "queue"
_RETRY_SECONDS = 5
_MARK_TRUSTED_SECONDS = 300
_PRUNED_AT_ONCE = 500
_POLL_DELAY_PER_RUN = 0.002
_LONGEST_POLL_DELAY = 0.1
# A run deletes its mark first of all. The lock makes it wait for a transaction that has relied on that mark.
_LOCK_MARK = (
    sa.select(Wake.since).where(Wake.kind == sa.bindparam("kind"), Wake.key == sa.bindparam("key")).with_for_update()
)
_left_pending: list[asyncio.Future[None]] = []
"""Keeps the runs that a shutdown has cut short from being collected, which DBOS would take for their failure."""


@dataclass(frozen=True)
class OneTransaction:
    """A handler that is a single transaction. A timer runs it directly, without the queue."""

    work: Callable[[Tx, str], None]
    only_common: bool = False
    """Whether it decides by the common rows alone, so that Workers can go on while it runs."""


class Engine:
    def __init__(self, store: Store) -> None:
        self.handlers: Mapping[WakeKind, Handler | OneTransaction] = {}
        self._store = store
        self._duties: dict[str, replicas.Duty] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._newest: dict[Work, asyncio.Task[None]] = {}
        self._not_begun: set[Work] = set()
        self._guaranteed: set[Work] = set()
        """On SQLite: the work that has an unfinished row in the queue, which will do for further wakes too."""
        self._client: DBOSClient
        self._closing = False

    def lead(self, name: str, duty: replicas.Duty) -> None:
        """Keeps `duty` running on exactly one replica."""
        self._duties[name] = partial(persist, name, duty)

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def enqueue(self, tx: Tx, work: Work) -> None:
        kind, key = work
        if self._store.shared:
            since = tx.connection.scalar(_LOCK_MARK, {"kind": kind, "key": key})
            if since and tx.now - since <= _MARK_TRUSTED_SECONDS:
                return
            tx.put(Wake, kind=kind, key=key, since=tx.now)
            tx.signal(_QUEUE)
        elif work in self._guaranteed:
            return
        self._client.enqueue_in_transaction(
            tx.connection,
            {
                "workflow_name": "wake",
                "queue_name": _NAME,
                "queue_partition_key": f"{kind}:{key}",
                "app_version": _VERSION,
            },
            kind.value,
            key,
        )

    def committed(self, work: Work) -> None:
        if not self._store.shared:
            self._guaranteed.add(work)
            self._start(work)

    def may_have_committed(self, work: Work) -> None:
        if not self._store.shared:
            self._start(work)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        store = self._store
        try:
            with migrating_alone(store.database):
                await self._launch()
            if not store.shared:
                await store.write(lambda tx: tx.delete(Wake))  # An earlier release used these marks on SQLite too.
                for work in await self.scheduled() - self._newest.keys():
                    self._start(work)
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
        loops = [persist("The timers", self._fire_timers)]
        if store.shared:
            loops.append(persist("Listening to other replicas", partial(replicas.relay_signals, store)))
            loops.append(persist("The replica's lock", partial(replicas.stay_alive, store, self._duties, self._adopt)))
        else:
            loops += [persist(name, duty) for name, duty in self._duties.items()]
        async with in_background(*loops):
            await asyncio.Future()

    async def scheduled(self) -> set[Work]:
        """Returns the handlers that are queued or running, on any replica."""
        runs = await asyncio.to_thread(DBOS.list_workflows, status=["ENQUEUED", "PENDING"], load_input=False)
        names = ((run.queue_partition_key or "").partition(":") for run in runs)
        return {(WakeKind(kind), key) for kind, _, key in names if kind}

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
        store, loop = self._store, asyncio.get_running_loop()
        serializer, url = DBOSPortableJSONSerializer(), store.database.url.render_as_string(hide_password=False)
        DBOS(
            config={
                "name": _NAME,
                "system_database_url": url,
                "application_version": _VERSION,
                "executor_id": store.replica,
                "serializer": serializer,
                "log_level": "ERROR",
                "use_listen_notify": False,
                # DBOS polls for notifications, which we never send, and its shutdown waits for one such poll.
                "notification_listener_polling_interval_sec": 0.25,
                "sys_db_pool_size": 5,
                "sys_db_idle_transaction_timeout_sec": 4,
                "max_executor_threads": 32,
            }
        )
        self._client = DBOSClient(system_database_engine=store.database, serializer=serializer, application_name=_NAME)

        @DBOS.workflow(name="wake", max_recovery_attempts=None)
        async def wake(kind: str, key: str) -> None:
            # DBOS calls this on a loop of its own whenever ours is paused.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._see_through((WakeKind(kind), key)), loop))
            if self._closing:
                # The run stays pending, for the next start or a replica to recover.
                _left_pending.append(never := asyncio.get_running_loop().create_future())
                await never

        store.waker = self
        # The queue is registered before the launch, or the first work would wait until DBOS looks for new queues.
        DBOS.migrate(url)
        await self._client.register_queue_async(_NAME, partition_concurrency=1, polling_interval_sec=2.0)
        DBOS.launch()

    async def _see_through(self, work: Work) -> None:
        """Runs work that the queue has handed over, unless it has been started directly, and waits for its end."""
        if work not in self._guaranteed:
            self._start(work)
        while task := self._newest.get(work):
            await asyncio.wait([task])
        self._guaranteed.discard(work)

    def _start(self, work: Work) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            self._running.discard(task)
            if self._newest.get(work) is task:
                del self._newest[work]

        if work not in self._not_begun and not self._closing:
            self._not_begun.add(work)
            # It has a context of its own, so that DBOS does not take its writes for steps to replay.
            task = asyncio.create_task(self._run(work, self._newest.get(work)), context=contextvars.Context())
            self._newest[work] = task
            self._running.add(task)
            task.add_done_callback(forget)

    async def _run(self, work: Work, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        self._not_begun.discard(work)
        store, (kind, key) = self._store, work
        try:
            if store.shared:
                await store.write_under(RowLock(Wake, work), lambda tx: tx.delete(Wake, kind=kind, key=key))
            handler = self.handlers[kind]
            await (store.write(handler.work, key) if isinstance(handler, OneTransaction) else handler(key))
            if store.shared and await store.read(lambda tx: tx.count(Wake, kind=kind, key=key) > 0):
                # The next run can be dequeued only once DBOS has recorded the end of this one, and it gives no sign.
                for delay in (0.01, 0.04, 0.15):
                    asyncio.get_running_loop().call_later(delay, store.signals.send, [_QUEUE])
        except Exception:
            log.exception("Handling %s %s failed and will be tried again", kind, key)
            await persist("Setting a timer", lambda: store.write(_try_again, kind, key))

    async def _poll_on_signal(self) -> None:
        with self._store.signals.listen(_QUEUE) as enqueued:
            while True:
                DBOS.wake_queue(_NAME)
                await enqueued.wait()
                # Work goes to the replica that asks first, so the busier one is, the later it asks.
                await asyncio.sleep(min(_LONGEST_POLL_DELAY, _POLL_DELAY_PER_RUN * len(self._running)))

    async def _fire_timers(self) -> None:
        store = self._store
        with store.signals.listen(TIMERS) as changed:
            while True:
                due = await store.read(lambda tx: tx.connection.scalar(sa.select(sa.func.min(Timer.due))))
                seconds = 60 if due is None else min(60, due - store.clock.now())
                if seconds <= 0:
                    await store.write_under(CommonLock(), self._fire_due)
                else:
                    await first_of(changed.wait(), store.clock.sleep(seconds))

    async def _adopt(self, replica: str) -> None:
        log.info("Taking over from replica %s", replica)
        await asyncio.to_thread(DBOS.recover_workflows, [replica])
        self._store.signals.send([_QUEUE])

    def _fire_due(self, tx: Tx) -> None:
        """Fires the timers that are due. Most find nothing to do, so a `OneTransaction` is first tried right here."""
        for timer in tx.find(Timer, Timer.due <= tx.now, limit=100):
            tx.delete(Timer, kind=timer.kind, key=timer.key)
            if isinstance(handler := self.handlers[timer.kind], OneTransaction):
                if not handler.only_common:
                    tx.lock_everything()
                with suppress(Exception), tx.all_or_nothing():
                    handler.work(tx, timer.key)
                    continue
            tx.wake(timer.kind, timer.key)


def _try_again(tx: Tx, kind: WakeKind, key: str) -> None:
    # If the run failed before it could delete its mark, `enqueue` would take that for a run that is still to come.
    tx.delete(Wake, kind=kind, key=key)
    tx.wake(kind, key, tx.now + _RETRY_SECONDS)

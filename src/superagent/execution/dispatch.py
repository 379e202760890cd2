"""Runs a Machine's Jobs, on whichever replica has that Machine's connection.

A Job is a procedure of commands with fixed ids. To resume it after a lost connection or a restart is to run it
again: the Machine answers for the commands that it has already had, and runs none of them twice.
"""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from superagent.domain import jobs
from superagent.domain.tasks import placement, record
from superagent.execution.procedure import Interrupted, Procedure, scripts_sandbox_of
from superagent.machine import protocol
from superagent.machine.protocol import Denied
from superagent.store.database import Store
from superagent.store.documents import Pins
from superagent.store.kinds import JobKind, JobResult, JobState
from superagent.store.tables import Job, Machine, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import cancel, first_of, in_background, keep_retrying
from superagent.util.credentials import describe
from superagent.util.errors import Problem, Refused

log = logging.getLogger(__name__)
Conclusion = Callable[[Tx], None]
"""What a Job writes when it ends. It is dropped if the Job was stopped meanwhile."""
Runner = Callable[["Execution"], Awaitable[Conclusion]]


class Execution(Procedure):
    """The Procedure of one Job."""

    def __init__(
        self, store: Store, machine: protocol.Executor, job: Job, task: Task, locks: Mapping[str, asyncio.Lock]
    ) -> None:
        super().__init__(machine, job.key, locks)
        self.store = store
        self.job = job
        self.task = task
        self._pinned = job.pinned

    def done(self, output: str, ok: bool = True) -> Conclusion:
        return partial(
            jobs.finish, job_id=self.job.id, output=output, result=JobResult.SUCCEEDED if ok else JobResult.FAILED
        )

    async def pin(self, learnt: Pins) -> Pins:
        """Stores what the Job has learnt, and returns all its pins. A resumed Job keeps the values that it had."""
        earlier = {name: value for name, value in vars(self._pinned).items() if value is not None}
        pinned = replace(learnt, **earlier)
        if pinned != self._pinned:
            self._pinned = pinned
            await self.store.write(lambda tx: tx.update(Job, self.job.id, pinned=pinned))
        return pinned

    async def show_progress(self, output: bytes) -> None:
        await self.store.write(self._show, output)

    async def note_refused_hosts(self, hosts: list[str]) -> None:
        await self.store.write(record.note_refused_hosts, self.task.id, hosts)

    def _show(self, tx: Tx, output: bytes) -> None:
        if tx.get(Job, self.job.id).state is JobState.RUNNING:
            tx.update(Job, self.job.id, output=output.decode(errors="replace"))


class Link:
    """Drives one Machine until cancelled, or until the Machine is removed or connects elsewhere."""

    def __init__(
        self,
        store: Store,
        runners: Mapping[JobKind, Runner],
        name: str,
        machine: protocol.Executor,
        token_hash: str | None = None,
    ) -> None:
        self._token_hash = token_hash
        self._store = store
        self._runners = runners
        self._name = name
        self._machine = machine
        self._id = uuid.uuid4().hex
        self._active: dict[int, tuple[JobState, asyncio.Task[None]]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self) -> None:
        await keep_retrying("Connecting a Machine", lambda: self._store.write(self._connect))
        try:
            async with in_background(
                *([keep_retrying("A Machine's heartbeat", self._beat)] if self._store.shared else [])
            ):
                await first_of(
                    keep_retrying("Dispatching Jobs", self._follow_rows),
                    keep_retrying("Watching a Machine", self._until_replaced),
                )
        finally:
            await cancel(task for _, task in list(self._active.values()))
            await self._store.write(placement.disconnect, self._name, self._id)

    def _connect(self, tx: Tx) -> None:
        if not self._token_hash or tx.first(Machine, name=self._name, token_hash=self._token_hash):
            placement.connect(tx, self._name, self._id, self._machine.traits)

    async def _beat(self) -> None:
        def beat(tx: Tx) -> float:
            if tx.first(Machine, name=self._name, link=""):  # It was taken for dead while this replica was frozen.
                self._connect(tx)
            tx.update_where(Machine, Machine.link == self._id, seen=tx.now)
            return tx.now + placement.HEARTBEAT_SECONDS

        while True:
            due = await self._store.write(beat)
            await self._store.clock.sleep(max(0, due - self._store.clock.now()))

    async def _until_replaced(self) -> None:
        with self._store.signals.listen(placement.topic(self._name)) as changed:
            while await self._store.read(self._is_current):
                await changed.wait()

    def _is_current(self, tx: Reader) -> bool:
        machine = tx.first(Machine, name=self._name)
        return bool(machine and machine.token_hash == self._token_hash and machine.link in (self._id, ""))

    async def _follow_rows(self) -> None:
        with self._store.signals.listen(jobs.topic(self._name)) as changed:
            while True:
                ended = [job_id for job_id, (_, task) in self._active.items() if task.done()]
                for job_id in ended:
                    del self._active[job_id]
                ready, holding_up = await self._store.read(self._ready, dict(self._active))
                for job, task in ready:
                    self._begin(job, task)
                if ahead := [self._active[job_id][1] for job_id in holding_up & self._active.keys()]:
                    await first_of(changed.wait(), asyncio.wait(ahead, return_when=asyncio.FIRST_COMPLETED))
                else:
                    await changed.wait()

    def _ready(
        self, tx: Reader, active: Mapping[int, tuple[JobState, object]]
    ) -> tuple[list[tuple[Job, Task]], set[int]]:
        """Returns the Jobs to begin or stop, and the ids of those that other Jobs wait for."""
        begun = [job_id for job_id, (state, _) in active.items() if state is JobState.RUNNING]
        ready = []
        holding_up = set()
        for job in tx.rows(Job, _NEWS, {"machine": self._name, "begun": begun}):
            ahead = tx.first(Job, id=job.after) if job.after and job.state is JobState.RUNNING else None
            if ahead and ahead.machine == job.machine and ahead.state in jobs.ON_A_MACHINE:
                holding_up.add(ahead.id)
            elif job.id not in active or active[job.id][0] != job.state:
                ready.append((job, tx.get(Task, job.task_id)))
        return ready, holding_up

    def _begin(self, job: Job, task: Task) -> None:
        earlier = [self._active[job.id][1]] if job.id in self._active else []

        async def attempt() -> None:
            if job.state is JobState.STOPPING:
                await cancel(earlier)
                await self._machine.stop(job.key)
                await self._machine.close(job.key)
                await self._machine.close(scripts_sandbox_of(job.key))
                await self._store.write(jobs.finish, job.id, "Stopped.", JobResult.FAILED)
            else:
                conclusion = await self._execute(job, task)
                if job.kind is JobKind.PROOF:
                    await self._machine.close(job.key)
                await self._conclude(job, conclusion)

        self._active[job.id] = job.state, asyncio.create_task(keep_retrying(f"Job {job.id}", attempt))

    async def _conclude(self, job: Job, conclusion: Conclusion) -> None:
        try:
            await self._store.write(_if_still_running, job, conclusion)
        except sa.exc.OperationalError:
            raise  # The database is away, and the next attempt may succeed.
        except Exception as error:
            log.exception("The result of Job %s could not be recorded", job.id)
            cause = f"Its result could not be recorded, through a fault of superagent: {describe(error)}"
            await self._store.write(_if_still_running, job, _failure(job, cause))

    async def _execute(self, job: Job, task: Task) -> Conclusion:
        job = await self._store.read(lambda tx: tx.get(Job, job.id)) if job.kind in _PINNING else job
        execution = Execution(self._store, self._machine, job, task, self._locks)
        conclusion = await self._run(execution)
        await execution.close_sandbox_for_scripts()
        return conclusion

    async def _run(self, execution: Execution) -> Conclusion:
        job = execution.job
        try:
            return await self._runners[job.kind](execution)
        except sa.exc.OperationalError:
            raise
        except (Problem, Refused, Denied) as error:
            return _failure(
                job, str(error), JobResult.INTERRUPTED if isinstance(error, Interrupted) else JobResult.FAILED
            )
        except Exception as error:
            log.exception("Job %s failed", job.id)
            return _failure(job, describe(error))


_PINNING = (JobKind.PREPARE, JobKind.SYNC, JobKind.PROOF, JobKind.REVIEW)
_NEWS = (
    sa.select(Job.__table__)
    .where(Job.machine == sa.bindparam("machine"), Job.state.in_((JobState.RUNNING, JobState.STOPPING)))
    .where((Job.state == JobState.STOPPING) | Job.id.not_in(sa.bindparam("begun", expanding=True)))
    .order_by(Job.id)
)


def _if_still_running(tx: Tx, job: Job, conclusion: Conclusion) -> None:
    if tx.get(Job, job.id).state is JobState.RUNNING:
        conclusion(tx)


def _failure(job: Job, cause: str, result: JobResult = JobResult.FAILED) -> Conclusion:
    output = f"Proof failed: {cause}" if job.kind is JobKind.PROOF else cause
    return partial(jobs.finish, job_id=job.id, output=output, result=result)

"""Runs a Machine's Jobs, on whichever replica has that Machine's connection.

A Job is a procedure of commands with fixed ids. To resume it after a lost connection or a restart is to run it
again: the Machine answers for the commands that it has already had, and runs none of them twice.
"""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import sqlalchemy as sa

from superagent.domain import jobs
from superagent.domain.tasks import placement, record
from superagent.machine import protocol
from superagent.machine.protocol import CHUNK_BYTES, Command, Denied, Ending
from superagent.store.database import Store
from superagent.store.documents import Pins
from superagent.store.kinds import JobKind, JobResult, JobState
from superagent.store.tables import Job, Machine, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import cancel, first_of, in_background, persist
from superagent.util.credentials import describe
from superagent.util.errors import Problem, Refused

log = logging.getLogger(__name__)
Conclusion = Callable[[Tx], None]
"""What a Job writes when it ends. It is dropped if the Job was stopped meanwhile."""
Runner = Callable[["Execution"], Awaitable[Conclusion]]

_LIVE_OUTPUT_SECONDS = 1
_LIVE_OUTPUT_BYTES = 4000
_ENDINGS: dict[Ending, str] = {
    Ending.TIMEOUT: "It ran out of time and was ended.",
    Ending.STOPPED: "It was stopped.",
    Ending.INTERRUPTED: "It was interrupted by a restart of its Machine, and may have done part of its work.",
    Ending.TOO_MUCH_OUTPUT: f"It printed more than {protocol.MAX_OUTPUT_BYTES:,} bytes and was ended.",
    Ending.TOO_MANY_PROCESSES: f"It had more than {protocol.MAX_PROCESSES} processes and was ended.",
    Ending.TOO_MUCH_MEMORY: "The Task's processes passed their memory limit (memory_mb), and were ended.",
    Ending.TOO_MUCH_DISK: "The Task's files passed their disk limit (disk_mb), and it was ended. Delete some.",
    Ending.DISK_NEARLY_FULL: "It was ended because it was filling the Machine's disk. Delete what it wrote.",
}


class Interrupted(Problem):
    """Something outside the Job, such as a restart of its Machine, cut it short. Another attempt may succeed."""


@dataclass(frozen=True)
class Output:
    data: bytes
    """The output, without its middle if it is longer than two chunks."""
    ending: Ending
    code: int
    hosts: dict[str, bool]
    """The hosts that it asked the proxy for, each with whether it was allowed."""

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return self.ending == Ending.EXITED and self.code == 0

    @property
    def status(self) -> str:
        advice = "Do without them, or say in your report that they need adding."
        refusal = f" Not in allow_hosts: {', '.join(self.refused_hosts)}. {advice}" if self.refused_hosts else ""
        return (_ENDINGS.get(self.ending) or f"Exit code {self.code}.") + refusal

    @property
    def refused_hosts(self) -> list[str]:
        return [host for host, allowed in self.hosts.items() if not allowed]

    def problem(self, text: str) -> Problem:
        """Returns the error to raise because this command failed."""
        return Interrupted(text) if self.ending is Ending.INTERRUPTED else Problem(text)


class Execution:
    """Lets one Job run commands and move files on its Machine."""

    def __init__(
        self, store: Store, machine: protocol.Executor, job: Job, task: Task, locks: Mapping[str, asyncio.Lock]
    ) -> None:
        self.store = store
        self.machine = machine
        self.job = job
        self.task = task
        self.locks = locks
        """Locks by name, which all of the Machine's Jobs share."""
        self._pinned = job.pinned
        self._has_own_sandbox = False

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

    def sandbox_for_scripts(self) -> str:
        """Names the sandbox that this Job's own scripts share, in which no Worker's or repository's command runs."""
        self._has_own_sandbox = True
        return _sandbox_for_scripts(self.job)

    async def close_sandbox_for_scripts(self) -> None:
        if self._has_own_sandbox:
            await self.machine.close(self.sandbox_for_scripts())

    async def has_started(self, step: str) -> bool:
        return await self.machine.watch(f"{self.job.key}/{step}", 0, 0) is not None

    async def run(self, step: str, **command: Any) -> Output:
        id, seen = f"{self.job.key}/{step}", 0
        await self.machine.start(Command(id=id, **command))
        head = progress = await self._watch(id, 0)
        while progress.ending is None:
            if progress.size > seen:
                seen = progress.size
                await self.store.write(
                    partial(self._show, output=(await self._watch(id, seen - _LIVE_OUTPUT_BYTES, 0)).output)
                )
            progress = await self._watch(id, seen)
        if head is not progress:
            head = await self._watch(id, 0)
        data = head.output
        if head.size > len(data):
            start = max(len(data), head.size - CHUNK_BYTES)
            data += (b"\n[...]\n" if start > len(data) else b"") + (await self._watch(id, start)).output
        output = Output(data, progress.ending, progress.code, progress.hosts)
        if output.refused_hosts:
            await self.store.write(lambda tx: record.note_refused_hosts(tx, self.task.id, output.refused_hosts))
        return output

    async def whole_output(self, command_id: str) -> bytes:
        data = bytearray()
        while (progress := await self.machine.watch(command_id, len(data), 0)) and progress.output:
            data += progress.output
        return bytes(data)

    async def put(self, area: str, name: str, source: IO[bytes]) -> None:
        offset = 0
        while (chunk := source.read(CHUNK_BYTES)) or not offset:
            await self.machine.put(area, name, offset, chunk)
            offset += len(chunk) or 1

    async def get(self, area: str, name: str, limit: int) -> bytes | None:
        """Downloads a file from the Machine, or returns None if it is larger than `limit`."""
        data = bytearray()
        while len(data) <= limit and (chunk := await self.machine.get(area, name, len(data))):
            data += chunk
        return bytes(data) if len(data) <= limit else None

    async def _watch(self, id: str, offset: int, seconds: float = _LIVE_OUTPUT_SECONDS) -> protocol.Progress:
        return await self.machine.watch(id, max(0, offset), seconds) or protocol.Progress(b"", 0, Ending.INTERRUPTED)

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
        await persist("Connecting a Machine", lambda: self._store.write(self._connect))
        try:
            async with in_background(*([persist("A Machine's heartbeat", self._beat)] if self._store.shared else [])):
                await first_of(
                    persist("Dispatching Jobs", self._follow_rows), persist("Watching a Machine", self._until_replaced)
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
        ready, holding_up = [], set()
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
                await self._machine.close(_sandbox_for_scripts(job))
                await self._store.write(jobs.finish, job.id, "Stopped.", JobResult.FAILED)
            else:
                conclusion = await self._execute(job, task)
                if job.kind is JobKind.PROOF:
                    await self._machine.close(job.key)
                await self._conclude(job, conclusion)

        self._active[job.id] = job.state, asyncio.create_task(persist(f"Job {job.id}", attempt))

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


def _sandbox_for_scripts(job: Job) -> str:
    return f"{job.key}-scripts"


def _if_still_running(tx: Tx, job: Job, conclusion: Conclusion) -> None:
    if tx.get(Job, job.id).state is JobState.RUNNING:
        conclusion(tx)


def _failure(job: Job, cause: str, result: JobResult = JobResult.FAILED) -> Conclusion:
    output = f"Proof failed: {cause}" if job.kind is JobKind.PROOF else cause
    return partial(jobs.finish, job_id=job.id, output=output, result=result)

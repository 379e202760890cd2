"""Creates Jobs and changes their state. `execution/dispatch.py` runs them."""

import uuid
from typing import Any

from superagent.domain import ids, inbox, transitions
from superagent.domain.job_arguments import JobArguments
from superagent.store.columns import to_json
from superagent.store.documents import Pins, ToolCall
from superagent.store.kinds import JobKind, JobResult, JobState, WakeKind
from superagent.store.tables import Job, Session, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

ON_A_MACHINE = (JobState.HELD, JobState.RUNNING, JobState.STOPPING)
LIVE = (*ON_A_MACHINE, JobState.ELSEWHERE)
_FIRST_STATE = {JobKind.SUBTASK: JobState.ELSEWHERE, JobKind.MCP: JobState.ELSEWHERE, JobKind.PROOF: JobState.HELD}


def create(
    tx: Tx,
    task: Task,
    arguments: JobArguments,
    label: str,
    *,
    session_id: int | None = None,
    after: int | None = None,
    call: ToolCall | None = None,
    machine: str | None = None,
) -> int:
    """Adds a Job, which starts once this transaction has committed, on the Task's Machine or else on `machine`.

    The Session `session_id` is told its result: as that of its tool call `call` if it ends soon, or else as an Event.
    """
    machine = machine or task.machine
    job_id = tx.insert(
        Job,
        key=uuid.uuid4().hex,
        kind=arguments.kind,
        label=label,
        arguments=to_json(arguments),
        task_id=task.id,
        session_id=session_id,
        machine=machine or "",
        after=after,
        call=call,
        awaited=call is not None,
        state=_FIRST_STATE.get(arguments.kind, JobState.RUNNING),
    )
    tx.signal(topic(machine))
    if arguments.kind is JobKind.PROOF:
        _release_proofs(tx)
    elif arguments.kind is JobKind.MCP:
        tx.wake(WakeKind.MCP_CALL, job_id)
    return job_id


def live(tx: Reader, **equal: Any) -> list[Job]:
    return tx.find(Job, state=LIVE, **equal)


def finish(tx: Tx, job_id: int, output: str, result: JobResult = JobResult.SUCCEEDED) -> None:
    """Ends a Job and tells whoever waits for it. A Job that has already ended keeps its first result."""
    job = tx.get(Job, job_id)
    if job.state is JobState.DONE:
        return
    transitions.JOB.check(job.state, JobState.DONE)
    tx.update(Job, job.id, state=JobState.DONE, output=output, result=result, ended=tx.now)
    if job.kind is JobKind.PROOF:
        _release_proofs(tx)
    if job.session_id is None:
        if job.kind in (JobKind.PREPARE, JobKind.SYNC):
            tx.wake(WakeKind.TURN, tx.get(Task, job.task_id).session_id)
        elif job.kind is JobKind.PROOF:
            tx.wake(WakeKind.REBASE_ENDED, job.id)
    elif job.awaited:
        tx.signal(inbox.topic(job.session_id))
        if job.kind is JobKind.PROOF:  # A Session that awaits only a Proof ends its turn, and must be woken.
            tx.wake(WakeKind.TURN, job.session_id)
    elif not tx.get(Session, job.session_id).closed:
        inbox.post(tx, job.session_id, f"{ids.name(Job, job.id)} ({one_line(job.label, 80)}) has ended.\n{output}")


def hand_over(tx: Tx, job: Job) -> None:
    """Takes a Job off its Machine. It stays open until what it has prepared is sent, such as a Proposal."""
    _move(tx, job, JobState.ELSEWHERE)
    _release_proofs(tx)


def repeat(tx: Tx, job: Job) -> None:
    """Runs a Proof that was handed over again from its start. Whoever waits for it hears only the new result."""
    if job.state is JobState.ELSEWHERE:
        tx.update(Job, job.id, key=uuid.uuid4().hex, pinned=Pins(), machine=tx.get(Task, job.task_id).machine or "")
        _move(tx, tx.get(Job, job.id), JobState.HELD)
        _release_proofs(tx)


def stop(tx: Tx, job: Job) -> None:
    job = tx.get(Job, job.id)  # Stopping one Job may already have stopped or released the next.
    if job.state in (JobState.HELD, JobState.RUNNING):
        _move(tx, job, JobState.STOPPING)
    elif job.state is JobState.ELSEWHERE:
        finish(tx, job.id, "Stopped.", JobResult.FAILED)
        tx.signal(ids.name(Job, job.id))
        if child := tx.last(Session, job_id=job.id):
            close_session(tx, child.id)


def abandon(tx: Tx, job: Job) -> None:
    """Stops a Job without telling its Session that it has ended."""
    if not job.awaited:
        tx.update(Job, job.id, session_id=None)
    stop(tx, job)


def interrupt(tx: Tx, unfinished: list[Job], cause: str) -> None:
    """Ends those of the Jobs that were on a Machine which is now gone."""
    for job in unfinished:
        if job.state in ON_A_MACHINE:
            finish(tx, job.id, f"Interrupted: {cause}", JobResult.INTERRUPTED)


def close_session(tx: Tx, session_id: int) -> None:
    """Closes a Worker's or Reviewer's Session and stops its Jobs, which closes its subtasks too."""
    inbox.close(tx, session_id)
    tx.wake(WakeKind.TURN, session_id)  # The last turn gives its slot back.
    for job in live(tx, session_id=session_id):
        stop(tx, job)


def topic(machine: str | None) -> str:
    """The signal that is sent when a Machine's Jobs have changed."""
    return f"machine:{machine}"


def _release_proofs(tx: Tx) -> None:
    """Lets held Proofs run while their Machine has room for them."""
    for job in tx.find(Job, state=JobState.HELD):
        running = tx.count(Job, state=JobState.RUNNING, machine=job.machine, kind=JobKind.PROOF)
        if running < tx.settings.workers.max_proofs:
            _move(tx, job, JobState.RUNNING)


def _move(tx: Tx, job: Job, state: JobState) -> None:
    transitions.JOB.check(tx.get(Job, job.id).state, state)
    tx.update(Job, job.id, state=state)
    tx.signal(topic(job.machine))

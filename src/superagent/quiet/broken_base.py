"""Lets a quiet fix wait while the base's check fails in a way that hides whether the fix breaks anything."""

from superagent.domain import inbox, jobs
from superagent.domain.tasks import queries, record
from superagent.execution.repositories import Repositories
from superagent.quiet.fixes import BaseIsBroken
from superagent.store.database import Store
from superagent.store.kinds import JobResult, WakeKind
from superagent.store.tables import Job, Task
from superagent.store.transaction import Tx
from superagent.util.text import fenced

_BASE_WATCH_SECONDS = 600


def wait(tx: Tx, job: Job, base: str, refusal: BaseIsBroken) -> None:
    task = tx.get(Task, job.task_id)
    record.set_broken_base(tx, task, base)
    tx.wake(WakeKind.BASE_WATCH, task.id, tx.now + _BASE_WATCH_SECONDS)
    advice = "The fix waits for the base to move, and you will be told. End your turn."
    jobs.finish(tx, job.id, f"Proof failed: {refusal} {advice}\n{fenced(refusal.check.output)}", JobResult.FAILED)


async def watch(store: Store, repositories: Repositories, task_id: str) -> None:
    """Wakes a Task that waits for its broken base, once that has moved."""
    task = await store.read(lambda tx: tx.first(Task, id=int(task_id)))
    if not task or not queries.is_live(task):
        return
    checkout = queries.checkout_of(task)
    if not checkout.broken_base:
        return
    moved = await repositories[task.repo or ""].fetch(checkout.base) != checkout.broken_base

    def conclude(tx: Tx, task_id: int) -> None:
        task = tx.get(Task, task_id)
        if not moved:
            tx.wake(WakeKind.BASE_WATCH, task.id, tx.now + _BASE_WATCH_SECONDS)
        elif queries.is_live(task):
            record.set_broken_base(tx, task, "")
            inbox.post(tx, task.session_id, "The base has moved. Propose again.")

    await store.write(conclude, task.id)

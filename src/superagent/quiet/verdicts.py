"""Remembers what a Task's earlier Proofs have found, so that proposing a quiet fix again cannot win by chance."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from superagent.execution.dispatch import Execution
from superagent.proof import edits
from superagent.proof.prover import RUNS, Flaky, NotShown
from superagent.quiet.fixes import QuietFix
from superagent.store.documents import Pins
from superagent.store.kinds import JobKind, JobState
from superagent.store.tables import Job
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

_MOST_RUNS = 8


async def recall(execution: Execution, fix: QuietFix, before: str, command: str) -> int:
    """Refuses a fix that was refused before. Returns how often to run its test, which is more after each refusal."""
    change = edits.digest([*fix.tests, *fix.code], before, command)
    digests = await execution.pin(Pins(change=change, tests=edits.digest(fix.tests, command)))
    proofs = await execution.store.read(
        lambda tx: tx.find(Job, task_id=execution.task.id, kind=JobKind.PROOF, state=JobState.DONE)
    )
    refused = [job for job in proofs if job.pinned.refused]
    for job in refused:
        what = job.pinned.refused
        if job.pinned.tests == digests.tests if what == "tests" else job.pinned.change == digests.change:
            raise Refused(f"the verdict on the same {what} stands. {job.output}")
    return min(_MOST_RUNS, RUNS + 2 * len(refused))


@asynccontextmanager
async def remembering(execution: Execution) -> AsyncIterator[None]:
    try:
        yield
    except NotShown as refusal:
        await execution.pin(Pins(refused="tests" if isinstance(refusal, Flaky) else "change"))
        raise


def note_objection(tx: Tx, job_id: int) -> None:
    tx.update(Job, job_id, pinned=replace(tx.get(Job, job_id).pinned, refused="change"))

"""Remembers what a Task's earlier Proofs have found, so that proposing a quiet fix again cannot win by chance."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

from superagent.execution.dispatch import Execution
from superagent.proof.patch import Edit, Patch
from superagent.proof.verdict import RUNS, Claim, Fault, NotShown
from superagent.store.documents import Pins
from superagent.store.kinds import JobKind, JobState
from superagent.store.tables import Job
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

_MOST_RUNS = 8


async def recall(execution: Execution, patch: Patch, claim: Claim, command: str) -> int:
    """Refuses a fix that was refused before. Returns how often to run its test, which is more after each refusal."""
    # A lexer takes a second for a very large file, and the service must not stand still meanwhile.
    tests = await asyncio.to_thread(_digest, patch.tests, command, claim.is_of_a_flake)
    change = await asyncio.to_thread(_digest, patch.code, tests, patch.before)
    digests = await execution.pin(Pins(change=change, tests=tests))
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
        if refusal.fault is Fault.BROKEN_COMMAND:
            raise
        is_the_tests_fault = refusal.fault in (Fault.BY_CHANCE, Fault.READS_THE_SOURCE)
        await execution.pin(Pins(refused="tests" if is_the_tests_fault else "change"))
        raise


def note_objection(tx: Tx, job_id: int) -> None:
    tx.update(Job, job_id, pinned=replace(tx.get(Job, job_id).pinned, refused="change"))


def _digest(edits: Iterable[Edit], *context: object) -> str:
    """Identifies what the edits do, so that a change which differs only in its comments gets the same verdict."""
    return hashlib.sha256(ascii([context, [(edit.path, edit.new.code) for edit in edits]]).encode()).hexdigest()

"""What differs for a Worker that owes a backlog its verdict on an issue: what it is told, and how it reports."""

from typing import Annotated, Literal

from pydantic import Field

from superagent.agents.worker.reporting import Details
from superagent.agents.worker.tools import Shell, Tests, start_proof, task_of
from superagent.domain import issues, jobs
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import lifecycle
from superagent.loop.tool import Await, Context, Noted, Words
from superagent.store.kinds import IssueVerdict, JobKind, TaskState
from superagent.util.errors import Refused

_VERDICTS = {
    "question": IssueVerdict.NEEDS_FACTS,
    "not_a_bug": IssueVerdict.NOT_A_BUG,
    "nothing": IssueVerdict.NOT_REPRODUCED,
    "done": IssueVerdict.NOT_REPRODUCED,
    "failed": IssueVerdict.FAILED,
}


def report(
    context: Context,
    outcome: Literal["confirmed", "already_fixed", "question", "not_a_bug", "nothing", "failed", "done"],
    summary: Annotated[Words, Field(min_length=1)],
    details: Details = "",
    reproduce: Shell = "",
    tests: Tests = (),
) -> Noted | Await:
    """Give your verdict on the report. confirmed: your `tests` fail because of the bug. already_fixed: they pass now,
    and code will try them on the code of the report's time. question: a fact is missing; name it. not_a_bug: intended,
    a wish or a question. nothing: you could not reproduce it. failed: you could not try. done: needed only after a
    Proposal is published."""
    tx = context.tx
    task = task_of(context)
    reason = f"{summary.strip()}\n\n{details}".strip()
    if outcome in ("confirmed", "already_fixed"):
        return start_proof(context, Propose(task.title, reason, reproduce, tests, only_confirm=True))
    if jobs.live(tx, task_id=task.id, kind=JobKind.PROOF):
        raise Refused("A Proof is still running. Wait for its verdict.")
    if issue := issues.awaiting(tx, task):
        issues.judge(tx, issue, _VERDICTS[outcome], reason)
        lifecycle.end(tx, task, TaskState.FAILED if outcome == "failed" else TaskState.DROPPED, summary)
    return Noted()

"""What differs for a Worker that owes a backlog its verdict on an issue: what it is told, and how it reports."""

from typing import Annotated, Literal

from pydantic import Field

from superagent.agents.worker.reporting import Details
from superagent.agents.worker.tools import Files, Shell, Tests, await_job, start_proof, task_of
from superagent.domain import issues, jobs, task_files
from superagent.domain.job_arguments import Propose, ReportWithFiles
from superagent.domain.tasks import lifecycle
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.loop.tool import Await, Context, Noted, Words
from superagent.publishing.files import take_for_a_forge
from superagent.store.kinds import IssueVerdict, JobKind, Outcome, TaskState
from superagent.store.tables import Task
from superagent.store.transaction import Tx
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
    files: Files = (),
) -> Noted | Await:
    """Give your verdict on the report. confirmed: your `tests` fail because of the bug. already_fixed: they pass now,
    and code will try them on the code of the report's time. question: a fact is missing; name it. not_a_bug: intended,
    a wish or a question. nothing: you could not reproduce it. failed: you could not try. done: needed only after a
    Proposal is published. `files` are shown with the verdict."""
    tx = context.tx
    task = task_of(context)
    if jobs.live(tx, task_id=task.id, kind=JobKind.REPORT):
        raise Refused("Your last report is still being sent. Wait for its result.")
    if outcome in ("confirmed", "already_fixed"):
        reason = _reason(summary, details)
        return start_proof(context, Propose(task.title, reason, reproduce, tests, only_confirm=True, files=files))
    if jobs.live(tx, task_id=task.id, kind=JobKind.PROOF):
        raise Refused("A Proof is still running. Wait for its verdict.")
    if files:
        arguments = ReportWithFiles(Outcome.NOTHING, summary, details, "", files, _VERDICTS[outcome])
        return await_job(context, arguments, f"report {outcome}")
    _judge(tx, task, _VERDICTS[outcome], summary, details)
    return Noted()


async def report_with_files(workspace: Workspace, arguments: ReportWithFiles, verdict: IssueVerdict) -> Conclusion:
    """The Job of a verdict that has files. If one of them is refused, there is no verdict yet."""
    files = await take_for_a_forge(workspace, arguments.files)

    def conclude(tx: Tx) -> None:
        task = tx.get(Task, workspace.task.id)
        jobs.finish(tx, workspace.execution.job.id, "Noted.")
        if issues.awaiting(tx, task):
            task_files.keep(tx, task.id, files, task_files.WITH_A_VERDICT)
        _judge(tx, task, verdict, arguments.summary, arguments.details)

    return conclude


def _judge(tx: Tx, task: Task, verdict: IssueVerdict, summary: str, details: str) -> None:
    if issue := issues.awaiting(tx, task):
        issues.judge(tx, issue, verdict, _reason(summary, details))
        lifecycle.end(tx, task, TaskState.FAILED if verdict is IssueVerdict.FAILED else TaskState.DROPPED, summary)


def _reason(summary: str, details: str) -> str:
    return f"{summary.strip()}\n\n{details}".strip()

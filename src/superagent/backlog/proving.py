"""The Proof of a backlog's Task. A test that passes on the base is tried on the code that the reporter had."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from superagent.connectors.records import Attachment
from superagent.domain import findings, issues, jobs, task_files
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import lifecycle
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.proof import history
from superagent.proof.single import Showing
from superagent.publishing import files, kept_tests
from superagent.publishing.bisecting import Past
from superagent.publishing.kept_tests import PassesOnTheBase, Shown
from superagent.store.kinds import JobResult, TaskState
from superagent.store.tables import Issue, Job, Task
from superagent.store.transaction import Tx
from superagent.util.errors import Refused
from superagent.util.text import fenced

Prove = Callable[[Workspace, Propose], Awaitable[Conclusion]]


async def prove_or_look_back(workspace: Workspace, arguments: Propose, prove: Prove) -> Conclusion:
    issue = await workspace.read(issues.awaiting)
    job = workspace.execution.job
    # A Proposal keeps its own files.
    given = await files.take_for_a_forge(workspace, arguments.files) if arguments.only_confirm else ()
    try:
        return partial(_with_files, job=job, given=given, conclusion=await prove(workspace, arguments))
    except Refused as refusal:
        passing = await _passing_test(workspace, arguments, refusal) if issue else None
        if not (issue and passing):
            raise
    past = await Past.before(workspace, passing.test, passing.test.on)
    if failed_on := await _where_it_fails(past, issue.report.opened):
        shown = replace(passing, test=replace(passing.test, output=past.runs[failed_on].output))
        fixed = partial(_already_fixed, job=job, diagnosis=arguments.body, shown=shown, failed_on=failed_on)
        return partial(_with_files, job=job, given=given, conclusion=fixed)
    return partial(_fails_nowhere, job=job, issue=issue, past=past)


def _with_files(tx: Tx, job: Job, given: tuple[Attachment, ...], conclusion: Conclusion) -> None:
    task_files.keep(tx, job.task_id, given, task_files.WITH_A_VERDICT)
    conclusion(tx)


async def _passing_test(workspace: Workspace, arguments: Propose, refusal: Refused) -> Shown | None:
    """Returns the Worker's test if it passes on the base. A Proposal may have been refused before that was run."""
    if arguments.only_confirm:
        return refusal.shown if isinstance(refusal, PassesOnTheBase) else None
    try:
        await kept_tests.show_failing(workspace, arguments.reproduce, arguments.tests)
    except PassesOnTheBase as passes:
        return passes.shown
    except Refused:
        pass
    return None


async def _where_it_fails(past: Past, reported: float | None) -> str:
    """Tries the code of the report's time. If that is unknown, or too old for the test, it goes back from the base."""
    numbers = [] if reported is None else await past.as_reported(reported)
    for number in numbers:
        if await past.probe(number) is Showing.FAILS:
            return past.commits[number]
    if reported is None:
        count = len(past.commits)
    elif numbers and await past.probe(numbers[0]) is Showing.NOTHING:
        count = numbers[0]
    else:
        return ""
    span = await history.find_opposite(past.probe, count, Showing.PASSES)
    return past.commits[span.older] if span else ""


def _already_fixed(tx: Tx, job: Job, diagnosis: str, shown: Shown, failed_on: str) -> None:
    task = tx.get(Task, job.task_id)
    finding = kept_tests.keep(tx, task, diagnosis, shown)
    findings.note_test_fails(tx, finding, failed_on)
    findings.note_test_passes(tx, finding, shown.test.on)
    reason = f"It is fixed already: its test fails on {failed_on[:12]}, and passes on the base."
    jobs.finish(tx, job.id, reason)
    lifecycle.end(tx, task, TaskState.DROPPED, reason)


def _fails_nowhere(tx: Tx, job: Job, issue: Issue, past: Past) -> None:
    issues.note_test_passes(tx, issue)
    lines = ["Proof failed: your test passes on the base without any fix, and fails on no older commit that was tried."]
    for commit, run in list(past.runs.items())[-2:]:
        if run.showing is Showing.PASSES:
            lines.append(f"It passes on {commit[:12]} too.")
        else:
            lines.append(f"It cannot be run on {commit[:12]}:\n{fenced(run.output)}")
    lines.append('Write a test that shows what was reported, in a file of its own, or report "nothing".')
    jobs.finish(tx, job.id, "\n".join(lines), JobResult.FAILED)

"""Shows a bug by a failing test, keeps that with its Finding, and reruns it when the base has moved."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from superagent.domain import audience, findings, ids, jobs
from superagent.domain.job_arguments import Propose, Retest
from superagent.domain.tasks import lifecycle, placement, record
from superagent.execution.dispatch import Conclusion
from superagent.execution.repositories import Repositories
from superagent.execution.workspace import Workspace
from superagent.proof import patch as patches
from superagent.proof.reproducing import command_for
from superagent.proof.single import Showing, run_test
from superagent.proof.verdict import Claim
from superagent.publishing import candidate, judging
from superagent.store.database import Store
from superagent.store.documents import KeptTest
from superagent.store.kinds import FindingState, JobKind, TaskState, WakeKind
from superagent.store.tables import Finding, Job, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem, Refused
from superagent.util.text import fenced

_MOST_DIFF_CHARS = 40_000
_SHOWS_NOTHING = "shows no bug: your test cannot be found or loaded, or is flaky, or it fails without your test too"
_ENDED = sa.select(Task.id).where(Task.ended.is_not(None))


@dataclass(frozen=True)
class Shown:
    test: KeptTest
    bundle: bytes
    on: str


async def show_failing(workspace: Workspace, reproduce: str, tests: tuple[str, ...]) -> Shown:
    """Runs the Workspace's new tests without the rest of its change, and refuses unless they fail."""
    mirror = workspace.repository.mirror
    arguments = Propose("Tests", "", reproduce, tests)
    whole = await candidate.build(workspace, arguments)
    before = whole.before
    await workspace.read_repo_file(whole.base)
    repo = workspace.repo
    written = await patches.read(mirror, repo, before, whole.commit, whole.changes)
    # A test that stands among the code cannot be kept without what else has changed in its file.
    code = {edit.path for edit in written.code}
    paths = [edit.path for edit in written.tests if not edit.deletes and edit.path not in code]
    if not paths:
        raise Refused("there is no new test in the Workspace. Write one that fails because of the bug.")
    commit = await mirror.with_files_of(before, whole.commit, paths)
    patch = await patches.read(mirror, repo, before, commit, await mirror.changes(before, commit))
    diff = await judging.check_contents(workspace, patch)
    if len(diff) > _MOST_DIFF_CHARS:
        raise Refused(f"a test that is kept may have {_MOST_DIFF_CHARS:,} characters.")
    named = await judging.named_tests(workspace, commit, tests or paths)
    command = str(command_for(repo, Claim(named, reproduce or await _last_command(workspace)), patch))
    if not command:
        raise Refused("give `reproduce`, the command that runs your test.")
    tested = await run_test(workspace, "show", before, commit, paths, command, whole.base)
    if tested.showing is not Showing.FAILS:
        fault = "passes without the fix" if tested.showing is Showing.PASSES else _SHOWS_NOTHING
        raise Refused(f"on the base with only the test files applied, `{command}` {fault}.\n{fenced(tested.output)}")
    test = KeptTest(commit=commit, paths=tuple(paths), command=command, diff=diff, output=tested.output)
    return Shown(test, await mirror.pack(commit, [before]), before)


async def confirm(workspace: Workspace, arguments: Propose) -> Conclusion:
    shown, job = await show_failing(workspace, arguments.reproduce, arguments.tests), workspace.execution.job

    def conclude(tx: Tx) -> None:
        task = tx.get(Task, job.task_id)
        finding = findings.of_task(tx, task)
        # A diagnosis may draw on the Task's private room.
        if not finding or not audience.of(tx, finding).may_read(task):
            findings.mention(
                tx, finding := findings.create(tx, task.title, task, task.repo), tx.get(Trigger, task.trigger_id)
            )
            findings.give_to(tx, finding, task)
        if finding.state in findings.OPEN:
            findings.confirm(tx, finding, arguments.body, shown.test, shown.bundle, shown.on)
        kept = f"The test fails on the base, and is kept with {ids.name(Finding, finding.id)}"
        jobs.finish(tx, job.id, f'{kept}. Now report "done", and say that the bug is not fixed.')
        if task.quiet:
            lifecycle.end(tx, task, TaskState.DROPPED, f"Confirmed, with no simple fix. {kept}")

    return conclude


async def look_for_work(store: Store, repositories: Repositories, _: str) -> None:
    """Starts one rerun of a kept test whose base has moved, if no Proof and no other rerun is under way."""
    confirmed = await store.read(_confirmed)
    for name in {finding.repo for finding in confirmed if finding.repo} & repositories.all.keys():
        try:
            base = await repositories[name].fetch(await repositories[name].base_branch())
        except Problem:
            continue  # The next look tries again.
        if stale := next((one for one in confirmed if one.repo == name and one.tested_on != base), None):
            await store.write(_start, stale.id, base)
    if confirmed:
        await store.write(lambda tx: tx.wake(WakeKind.KEPT_TESTS, at=tx.now + findings.retest_seconds(tx)))


async def retest(workspace: Workspace, arguments: Retest) -> Conclusion:
    execution = workspace.execution
    repository = workspace.repository
    base = arguments.base
    finding = await execution.store.read(lambda tx: tx.get(Finding, arguments.finding))
    test = finding.test
    assert test and finding.bundle
    passes = False
    with suppress(Refused, Problem):  # A base that cannot be had says nothing about the bug.
        if not await repository.mirror.has(base):
            await repository.fetch(await repository.base_branch())
        await repository.mirror.unpack(finding.bundle)
        await workspace.read_repo_file(base)
        tested = await run_test(workspace, "retest", base, test.commit, test.paths, test.command)
        passes = tested.showing is Showing.PASSES
    await workspace.free()
    return partial(_retested, job=execution.job, arguments=arguments, passes=passes)


def _confirmed(tx: Reader) -> list[Finding]:
    has_a_place = (Finding.state == FindingState.CONFIRMED, Finding.bundle.is_not(None))
    return findings.ranked(tx, *has_a_place, Finding.task_id.in_(_ENDED), limit=10_000)


def _start(tx: Tx, finding_id: int, base: str) -> None:
    busy = tx.first(Job, kind=(JobKind.PROOF, JobKind.RETEST), state=jobs.ON_A_MACHINE)
    task = tx.first(Task, id=tx.get(Finding, finding_id).task_id)
    if task and not busy and (runner := placement.least_loaded(tx)):
        findings.note_tested(tx, tx.get(Finding, finding_id), base)
        record.renew_workspace(tx, task, runner)
        jobs.create(tx, tx.get(Task, task.id), Retest(finding_id, base), "rerun a kept test")


def _retested(tx: Tx, job: Job, arguments: Retest, passes: bool) -> None:
    jobs.finish(tx, job.id, "It passes." if passes else "It still fails.")
    if passes:
        reason = f"Its test passes on {arguments.base[:12]}"
        findings.close(tx, tx.first(Finding, id=arguments.finding), FindingState.FIXED, reason)
    tx.wake(WakeKind.KEPT_TESTS)


async def _last_command(workspace: Workspace) -> str:
    """Returns the `reproduce` of the Worker's last Proposal, for a report that names no command."""
    proofs = await workspace.execution.store.read(
        lambda tx: tx.find(Job, task_id=workspace.task.id, kind=JobKind.PROOF)
    )
    return next(filter(None, (Propose.of(job).reproduce for job in reversed(proofs))), "")

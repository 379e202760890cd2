"""Shows a bug by a failing test, keeps that with its Finding, and reruns it when the base has moved."""

from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from superagent.domain import audience, findings, ids, jobs
from superagent.domain.job_arguments import Propose, Retest
from superagent.domain.tasks import lifecycle, placement, record
from superagent.execution.dispatch import Conclusion
from superagent.execution.git import NO_FILE
from superagent.execution.repositories import Repositories
from superagent.execution.workspace import PROOF, Workspace, script
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.edits import Sides
from superagent.proof.prover import RUNS, Prover
from superagent.publishing import candidate, proposing
from superagent.store.database import Store
from superagent.store.documents import KeptTest, Reproduction
from superagent.store.kinds import CheckVerdict, FindingState, JobKind, TaskState, WakeKind
from superagent.store.tables import Finding, Job, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem, Refused

_MOST_DIFF_CHARS = 40_000
_ENDED = sa.select(Task.id).where(Task.ended.is_not(None))


@dataclass(frozen=True)
class Shown:
    test: KeptTest
    bundle: bytes
    on: str


async def show_failing(workspace: Workspace, reproduce: str, tests: tuple[str, ...]) -> Shown:
    """Runs the Workspace's new tests without the rest of its change, and refuses unless they fail."""
    repo, mirror, arguments = workspace.repo, workspace.repository.mirror, Propose("Tests", "", reproduce, tests)
    whole = await candidate.build(workspace, arguments, candidate.destination_of(workspace.task, None, ""), None)
    paths = [change.path for change in Sides.of(repo, whole.changes).tests if change.mode != NO_FILE]
    if not paths:
        raise Refused("there is no new test in the Workspace. Write one that fails because of the bug.")
    commit = await mirror.with_files_of(whole.before, whole.commit, paths)
    trial = ProofCheckout(workspace, whole.base, whole.before, commit, await mirror.changes(whole.before, commit))
    if len(diff := await proposing.check_contents(trial)) > _MOST_DIFF_CHARS:
        raise Refused(f"a test that is kept may have {_MOST_DIFF_CHARS:,} characters.")
    asked = Reproduction(reproduce=reproduce or await _last_command(workspace), tests=tests or tuple(paths))
    command, named = await proposing.reproduction_for(trial, asked, needs_a_test=False)
    await proposing.send(trial)
    prover = Prover(trial)
    if not command and not (command := commands.check_for(repo, paths)):
        raise Refused("give `reproduce`, the command that runs your test.")
    failing = await prover.must_fail(command, named)
    # A command that runs old tests too may fail because of those.
    has_old_tests = not any(change.is_new for change in trial.changes) or command == commands.check_for(repo, paths)
    if has_old_tests and (await prover.compare(command, trial.changes)).verdict is not CheckVerdict.FAILED:
        raise Refused(f"`{command}` fails without your test too. Give a `reproduce` that runs only your test.")
    test = KeptTest(commit=commit, paths=tuple(paths), command=command, diff=diff, output=failing.kept)
    return Shown(test, await mirror.pack(commit, [whole.before]), whole.before)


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
    execution, repository, base = workspace.execution, workspace.repository, arguments.base
    finding = await execution.store.read(lambda tx: tx.get(Finding, arguments.finding))
    assert finding.test and finding.bundle
    mirror, passes = repository.mirror, True
    try:
        if not await mirror.has(base):
            await repository.fetch(await repository.base_branch())
        await mirror.unpack(finding.bundle)
        commit = await mirror.with_files_of(base, finding.test.commit, list(finding.test.paths))
        await proposing.send(trial := ProofCheckout(workspace, base, base, commit, await mirror.changes(base, commit)))
        await trial.arrange(trial.changes)
        for _ in range(RUNS):
            passes = passes and (await trial.run(finding.test.command)).ok
    except (Refused, Problem):
        passes = False  # A base that cannot be built says nothing about the bug.
    await execution.machine.close(execution.job.key)
    await execution.run("free", area=workspace.area(PROOF), script=script("empty"), timeout=600)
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

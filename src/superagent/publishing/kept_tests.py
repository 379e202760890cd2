"""Shows a bug by a failing test, keeps that with its Finding, and reruns it when the base has moved."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from superagent.domain import audience, findings, ids, jobs
from superagent.domain.job_arguments import Propose, Retest
from superagent.domain.tasks import lifecycle, placement, queries
from superagent.execution.building import SetupFailed
from superagent.execution.dispatch import Conclusion
from superagent.execution.paths import matches
from superagent.execution.repositories import Repositories
from superagent.execution.workspace import Workspace
from superagent.proof import broken_command
from superagent.proof import patch as patches
from superagent.proof.checkout import ProofCheckout, ServiceFailed
from superagent.proof.reproducing import command_for
from superagent.proof.results import Results
from superagent.proof.single import Showing, run_test
from superagent.proof.verdict import Claim
from superagent.publishing import bisecting, candidate, judging
from superagent.store.database import Store
from superagent.store.documents import KeptTest
from superagent.store.kinds import FindingState, JobKind, TaskState, WakeKind
from superagent.store.tables import Finding, Job, Proposal, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem, Refused
from superagent.util.text import clip, fenced

_MOST_DIFF_CHARS = 40_000
_MOST_BUNDLE_BYTES = 1_000_000
_SHOWS_NOTHING = "shows no bug: your test cannot be found or loaded, or is flaky, or it fails without your test too"
_NO_TEST = "a failing test is needed, and the Workspace has no new test. Write one that fails because of the bug."
_RESULTS = {Showing.FAILS: "It still fails.", Showing.PASSES: "It passes.", Showing.NOTHING: "It shows nothing."}
_IS_WATCHED = (Finding.state.in_(findings.OPEN), Finding.bundle.is_not(None))
_ENDED = sa.select(Task.id).where(Task.ended.is_not(None))


@dataclass(frozen=True)
class Shown:
    test: KeptTest
    bundle: bytes


class PassesOnTheBase(Refused):
    def __init__(self, reason: str, shown: Shown) -> None:
        super().__init__(reason)
        self.shown = shown


async def show_failing(workspace: Workspace, reproduce: str, tests: tuple[str, ...]) -> Shown:
    """Runs the Workspace's new tests without the rest of its change, and refuses unless they fail."""
    mirror = workspace.repository.mirror
    arguments = Propose("Tests", "", reproduce, tests)
    try:
        whole = await candidate.build(workspace, arguments)
    except candidate.NoChange:
        raise Refused(_NO_TEST) from None
    before = whole.before
    await workspace.read_repo_file(whole.base)
    repo = workspace.repo
    written = await patches.read(mirror, repo, before, whole.commit, whole.changes)
    # A test that stands among the code cannot be kept without what else has changed in its file.
    code = {edit.path for edit in written.code}
    paths = [edit.path for edit in written.tests if not edit.deletes and edit.path not in code]
    if not paths:
        raise Refused(_NO_TEST)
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
    if tested.showing is not Showing.PASSES:
        others = ProofCheckout(workspace, whole.base, before, commit, name="others")
        await _refuse_a_broken_command(others, named, tested.results)
    ran = f"on the base with only the test files applied, `{command}`"
    if tested.showing is Showing.NOTHING:
        raise Refused(f"{ran} {_SHOWS_NOTHING}.\n{fenced(tested.output)}")
    test = KeptTest(commit=commit, paths=tuple(paths), command=command, diff=diff, output=tested.output, on=before)
    shown = Shown(test, await mirror.pack(commit, [before]))
    if tested.showing is Showing.PASSES:
        raise PassesOnTheBase(f"{ran} passes without the fix.\n{fenced(tested.output)}", shown)
    return shown


async def _refuse_a_broken_command(checkout: ProofCheckout, tests: tuple[str, ...], results: Results) -> None:
    """With such a command every test fails, which would pass for a bug."""
    with suppress(SetupFailed, ServiceFailed):  # The run of the test itself has told of those.
        await checkout.send()
        await broken_command.refuse(checkout, tests, results)


async def confirm(workspace: Workspace, arguments: Propose) -> Conclusion:
    shown = await show_failing(workspace, arguments.reproduce, arguments.tests)
    job = workspace.execution.job

    def conclude(tx: Tx) -> None:
        task = tx.get(Task, job.task_id)
        finding = keep(tx, task, arguments.body, shown)
        kept = f"The test fails on the base, and is kept with {ids.name(Finding, finding.id)}"
        jobs.finish(tx, job.id, f'{kept}. Now report "done", and say that the bug is not fixed.')
        if task.quiet:
            lifecycle.end(tx, task, TaskState.DROPPED, f"Confirmed, with no simple fix. {kept}")

    return conclude


def keep(tx: Tx, task: Task, diagnosis: str, shown: Shown) -> Finding:
    """Keeps a test with the Task's Finding. It makes one if the diagnosis may draw on a room that is closed to that."""
    finding = findings.of_task(tx, task)
    if not finding or not audience.within_the_team(tx, finding).may_read(task):
        finding = findings.create(tx, task.title, task, task.repo)
        findings.mention(tx, finding, tx.get(Trigger, task.trigger_id))
        findings.give_to(tx, finding, task)
    findings.confirm(tx, finding, task, diagnosis, shown.test, shown.bundle)
    return finding


def keep_from(tx: Tx, task: Task, proposal: Proposal) -> None:
    """Confirms the Task's Finding by the test of a fix that has passed its review, as not every fix gets merged."""
    finding = findings.of_task(tx, task)
    repo = queries.repo_of(tx, task)
    proof = proposal.proof
    bundle = proposal.bundle
    if not (finding and repo and bundle and proof.reproduce) or len(bundle) > _MOST_BUNDLE_BYTES:
        return
    if findings.is_for_the_base(tx, task, proposal) and audience.within_the_team(tx, finding).may_read(task):
        paths = tuple(path for path in proof.files if matches(path, repo.test_paths))
        files = re.split(r"(?m)^(?=diff --git )", proposal.diff)
        diff = "".join(
            file for file in files if file.partition("\n")[0].endswith(tuple(f" b/{path}" for path in paths))
        )
        test = KeptTest(
            commit=proposal.commit,
            paths=paths,
            command=proof.reproduce,
            diff=clip(diff, _MOST_DIFF_CHARS),
            output=proof.before,
            on=proof.on,
        )
        findings.confirm(tx, finding, task, proposal.body, test, bundle)


async def look_for_work(store: Store, repositories: Repositories, _: str) -> None:
    """Reruns the kept test that has waited longest since its base moved, if no Proof or other rerun is under way."""
    with_tests = await store.read(_with_tests)
    bases = {}
    for name in {finding.repo for finding in with_tests if finding.repo} & repositories.all.keys():
        with suppress(Problem):  # The next look tries again.
            bases[name] = await repositories[name].fetch(await repositories[name].base_branch())
    stale = [finding for finding in with_tests if bases.get(finding.repo or "", finding.tested_on) != finding.tested_on]
    if stale:
        longest = min(stale, key=lambda finding: finding.tested)
        await store.write(_start, longest.id, bases[longest.repo or ""])
    await store.write(_look_again)


async def retest(workspace: Workspace, arguments: Retest) -> Conclusion:
    finding = await workspace.execution.store.read(lambda tx: tx.get(Finding, arguments.finding))
    test = finding.test
    assert test
    showing = Showing.NOTHING
    with suppress(Refused, Problem):  # A base that cannot be had says nothing about the bug.
        await bisecting.take_in(workspace, finding)
        now = (await bisecting.run_kept(workspace, test, arguments.base)).showing
        if now is not Showing.PASSES or await _could_fail(workspace, finding, test):
            showing = now
    await workspace.free()
    return partial(_retested, job=workspace.execution.job, base=arguments.base, finding=finding, showing=showing)


async def _could_fail(workspace: Workspace, finding: Finding, test: KeptTest) -> bool:
    """Whether the test shows its bug as it is kept. One that stood among the code of its fix has been left there."""
    if not (finding.failed_on and await workspace.repository.mirror.has(finding.failed_on)):
        return bool(test.paths)
    return (await bisecting.run_kept(workspace, test, finding.failed_on)).showing is not Showing.PASSES


def _with_tests(tx: Reader) -> list[Finding]:
    """Returns the open Findings whose test can be rerun. While its Task is open, that is still at work on it."""
    return findings.ranked(tx, *_IS_WATCHED, Finding.test_task_id.in_(_ENDED), limit=10_000)


def _look_again(tx: Tx) -> None:
    if findings.ranked(tx, *_IS_WATCHED, limit=1):
        tx.wake(WakeKind.KEPT_TESTS, at=tx.now + findings.retest_seconds(tx))


def _start(tx: Tx, finding_id: int, base: str) -> None:
    finding = tx.get(Finding, finding_id)
    busy = tx.first(Job, kind=(JobKind.PROOF, JobKind.RETEST, JobKind.BISECT), state=jobs.ON_A_MACHINE)
    task = tx.first(Task, id=finding.test_task_id)
    runner = placement.least_loaded(tx)
    if task and runner and not busy:
        findings.note_rerun(tx, finding, base)
        jobs.create(tx, task, Retest(finding_id, base), "rerun a kept test", machine=runner)


def _retested(tx: Tx, job: Job, base: str, finding: Finding, showing: Showing) -> None:
    jobs.finish(tx, job.id, _RESULTS[showing])
    tx.wake(WakeKind.KEPT_TESTS)
    now = tx.get(Finding, finding.id)
    if now.test != finding.test:
        return
    if showing is Showing.FAILS:
        findings.note_test_fails(tx, now, base)
    elif showing is Showing.PASSES and now.state is FindingState.CONFIRMED:
        findings.note_test_passes(tx, now, base)
        bisecting.start(tx, tx.get(Finding, now.id))


async def _last_command(workspace: Workspace) -> str:
    """Returns the `reproduce` of the Worker's last Proposal, for a report that names no command."""
    proofs = await workspace.execution.store.read(
        lambda tx: tx.find(Job, task_id=workspace.task.id, kind=JobKind.PROOF)
    )
    return next(filter(None, (Propose.of(job).reproduce for job in reversed(proofs))), "")

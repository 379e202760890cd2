"""The Job behind `propose`: from the Workspace as it stands to one proven commit in the outbox."""

import posixpath
import re
from collections.abc import Sequence

from superagent.domain import inbox, jobs
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries, record
from superagent.execution.dispatch import Conclusion
from superagent.execution.git import NO_FILE
from superagent.execution.paths import matches
from superagent.execution.repositories import Repositories
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.edits import Sides
from superagent.proof.prover import RUNS, Prover
from superagent.publishing import litter, publications
from superagent.publishing.candidate import Candidate, build, destination_of
from superagent.quiet import duplicates, fixes, limits, verdicts
from superagent.store.database import Store
from superagent.store.documents import CheckRun, Proof, Reproduction
from superagent.store.kinds import CheckVerdict, JobResult, WakeKind
from superagent.store.tables import Job, Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import clip, encodable, fenced

_BASE_WATCH_SECONDS = 600
_KEPT_DIFF_CHARS = 200_000


async def propose(workspace: Workspace, arguments: Propose) -> Conclusion:
    execution = workspace.execution
    task = workspace.task
    mirror = workspace.repository.mirror
    earlier = await execution.store.read(queries.published, task)
    destination = destination_of(task, earlier, arguments.title)
    candidate = await build(workspace, arguments, destination, earlier)
    before = candidate.before
    commit = candidate.commit
    trial = ProofCheckout(workspace, candidate.base, before, commit, candidate.changes)

    diff = await check_contents(trial)
    fix = await fixes.read(trial) if task.quiet else None
    code = [change.path for change in Sides.of(workspace.repo, candidate.changes).code][:100]
    fingerprint = duplicates.fingerprint(await mirror.diff(before, commit, *code, context=1)) if code else ()
    await _check_each_commit(workspace, candidate)
    await execution.store.read(_check_against_records, task, arguments, diff, fingerprint)
    command, named = await reproduction_for(trial, _asked(arguments, earlier), needs_a_test=task.quiet)
    runs = await verdicts.recall(execution, fix, before, command) if fix else RUNS

    await send(trial)
    prover = Prover(trial)
    async with verdicts.remembering(execution):
        shown = await prover.reproduce(command, named, runs, fix.code if fix else ()) if command else Reproduction()
    check = await prover.check(thorough=not fix and commands.may_switch_tests_off(workspace.repo, candidate.changes))
    if fix and check.verdict is CheckVerdict.UNKNOWN:
        return lambda tx: _wait_for_base(tx, execution.job, candidate.base, check)
    if fix:
        fixes.refuse_failure(check)
        await fixes.check_by_running(prover, fix, command)
    if fix and not earlier:
        now = execution.store.clock.now()
        await duplicates.check_branches(workspace.repository, candidate.base, code, fingerprint, now)
    await trial.leave_whole_change()

    proof = Proof(
        **vars(shown),
        on=before,
        builds_on=tuple(filter(None, [workspace.checkout.base, destination.ref])),
        files=tuple(change.path for change in candidate.changes[:200]),
        check=check,
    )
    bundle = await mirror.pack(commit, candidate.parents)
    offer = publications.Offer(
        arguments, commit, destination.base_branch, destination.branch, bundle, diff, fingerprint, proof
    )
    return lambda tx: publications.offer(tx, execution.job, offer)


async def check_contents(trial: ProofCheckout) -> str:
    """Refuses what no change may hold. Returns the diff as a Proposal keeps it."""
    repo = trial.workspace.repo
    mirror = trial.workspace.repository.mirror
    limits.check_any(repo, trial.changes)
    if in_lfs := await mirror.kept_in_lfs(trial.commit, [one.path for one in trial.changes if one.mode != NO_FILE]):
        raise Refused(f"{in_lfs[0]} is kept in Git LFS, and LFS files cannot be published. Leave it as it was.")
    diff = await mirror.diff(trial.before, trial.commit)
    await litter.refuse(repo, mirror, trial.before, trial.changes, diff)
    return clip(encodable(diff), _KEPT_DIFF_CHARS)


async def _check_each_commit(workspace: Workspace, candidate: Candidate) -> None:
    """Holds each of the Worker's own commits to the same rules, since a later one may only hide what it adds."""
    mirror = workspace.repository.mirror
    for one in await mirror.log(f"{candidate.parents[0]}..{candidate.commit}") if candidate.story else ():
        changes = await mirror.changes(one.parents[0], one.id)
        diff = await check_contents(ProofCheckout(workspace, candidate.base, one.parents[0], one.id, changes))
        message = re.sub(r"(?m)^(?:Co-authored|Signed-off)-by: .*", "", one.message)
        await workspace.execution.store.read(privacy.check, workspace.task, message, added_lines(diff))


def added_lines(diff: str) -> str:
    return "\n".join(line[1:] for line in diff.splitlines() if line.startswith("+"))


async def send(trial: ProofCheckout) -> None:
    contents = trial.workspace.contents
    await trial.workspace.send("commit", [trial.before, trial.commit], reviewed=trial.base)
    if lost := set(contents[trial.commit].missing) - set(contents[trial.before].missing):
        raise Refused(f"the change cannot be checked out whole. {min(lost)}")


def _asked(arguments: Propose, earlier: Proposal | None) -> Propose | Proof:
    """A follow-up commit is held to the reproduction that the pull request already shows."""
    return earlier.proof if earlier and not (arguments.reproduce or arguments.tests) else arguments


async def reproduction_for(
    trial: ProofCheckout, asked: Propose | Reproduction, needs_a_test: bool
) -> tuple[str, list[str]]:
    """Returns the command that is to show the bug, which may be empty, and the tests that it runs."""
    workspace = trial.workspace
    repo = trial.workspace.repo
    named = [posixpath.normpath(path) for path in asked.tests]
    files = [test.partition("::")[0] for test in named]
    if outside := [path for path in files if path.startswith(("/", ".."))]:
        raise Refused(f"`tests` takes paths from the repository's root, not {outside[0]}.")
    tests = await workspace.repository.mirror.files(trial.commit, files) if files else []
    if missing := [path for path in files if not any(f"{file}/".startswith(f"{path}/") for file in tests)]:
        raise Refused(f"`tests` takes the paths of files in your change, and there is no {missing[0]}.")
    command = asked.reproduce
    if tests or command:
        command = commands.test_for(repo, commands.narrowed(named, command)) or command
    if needs_a_test and not (command and tests):
        raise Refused("a quiet fix needs a regression test: give `tests` and `reproduce`.")
    if needs_a_test and (others := [path for path in tests if not matches(path, repo.test_patterns)]):
        raise Refused(f"{others[0]} is not a test file. Test files match {' '.join(repo.test_patterns)}")
    return command, named


def _check_against_records(tx: Reader, task: Task, arguments: Propose, diff: str, fingerprint: Sequence[str]) -> None:
    privacy.check(tx, task, f"{arguments.title}\n{arguments.body}", f"{arguments.reproduce}\n{added_lines(diff)}")
    if task.quiet and not queries.published(tx, task):
        duplicates.check_records(tx, task, fingerprint)


def _wait_for_base(tx: Tx, job: Job, base: str, check: CheckRun) -> None:
    task = tx.get(Task, job.task_id)
    record.set_broken_base(tx, task, base)
    tx.wake(WakeKind.BASE_WATCH, task.id, tx.now + _BASE_WATCH_SECONDS)
    jobs.finish(
        tx,
        job.id,
        "Proof failed: `check` fails on the base too, and no report tells whether your change adds a failure. "
        f"The fix waits for the base to move, and you will be told. End your turn.\n{fenced(check.output)}",
        JobResult.FAILED,
    )


async def watch_base(store: Store, repositories: Repositories, task_id: str) -> None:
    """Wakes a Task that waits for its broken base, once that has moved."""
    task = await store.read(lambda tx: tx.first(Task, id=int(task_id)))
    if not task or not queries.is_live(task) or not (checkout := queries.checkout_of(task)).broken_base:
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

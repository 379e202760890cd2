"""Runs a Finding's kept test on older commits, to name the one that brought its bug or the one that fixed it."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from superagent.domain import findings, issues, jobs
from superagent.domain.job_arguments import Bisect
from superagent.domain.tasks import placement
from superagent.execution.dispatch import Conclusion
from superagent.execution.git import GitFailed, Mirror
from superagent.execution.site import Site
from superagent.execution.workspace import Workspace
from superagent.proof import history
from superagent.proof.history import Span
from superagent.proof.single import Showing, Tested, run_test
from superagent.store.documents import KeptTest, TurningPoint
from superagent.store.kinds import FindingState, JobKind, JobResult
from superagent.store.tables import Finding, Job, Task
from superagent.store.transaction import Tx
from superagent.util.errors import Problem, Refused
from superagent.util.text import one_line


@dataclass
class Past:
    """Runs one test on the commits that the base has had, each at most once.

    Only first parents count. `setup` runs on each with the network and its secrets, and the commits inside a merged
    branch may be a stranger's that nobody has reviewed.
    """

    site: Site
    test: KeptTest
    commits: list[str]
    """The newest comes first."""
    runs: dict[str, Tested] = field(default_factory=dict)

    @classmethod
    async def before(cls, site: Site, test: KeptTest, newest: str) -> "Past":
        return cls(site, test, (await site.repository.mirror.run("rev-list", "--first-parent", newest)).split())

    async def probe(self, number: int) -> Showing:
        commit = self.commits[number]
        if commit not in self.runs:
            self.runs[commit] = await run_kept(self.site, self.test, commit)
        return self.runs[commit].showing

    async def as_reported(self, time: float) -> list[int]:
        """Returns the commits that a reporter may have had: the newest at that time, and the last release before it."""
        mirror = self.site.repository.mirror
        newest = await mirror.run("rev-list", "--first-parent", "-n1", f"--until=@{int(time)} +0000", self.commits[0])
        found = [newest.strip() or self.commits[-1]]
        with suppress(GitFailed):
            tag = await mirror.run("describe", "--tags", "--abbrev=0", "--first-parent", found[0])
            found.append(await mirror.resolve(f"refs/tags/{tag.strip()}^{{commit}}"))
        return [self.commits.index(commit) for commit in dict.fromkeys(found) if commit in self.commits[1:]]


async def run_kept(site: Site, test: KeptTest, commit: str) -> Tested:
    """Runs a kept test on one of the team's commits. The older tests in its files are no part of what it shows."""
    mirror = site.repository.mirror
    shared = (
        await mirror.files(test.on, list(test.paths)) if test.paths and test.on and await mirror.has(test.on) else []
    )
    differ = shared and await mirror.diff(commit, test.on, *shared)
    start = await mirror.with_files_of(commit, test.on, shared) if differ else commit
    return await run_test(site, f"at-{commit[:12]}", start, test.commit, test.paths, test.command, commit)


async def take_in(workspace: Workspace, finding: Finding) -> None:
    """Readies a Job to run a kept test: in folders of its own, since the Task's may be in use or gone."""
    workspace.name = workspace.execution.job.key
    repository = workspace.repository
    base = await repository.fetch(await repository.base_branch())
    await repository.mirror.unpack(finding.bundle or b"")
    await workspace.read_repo_file(base)


def start(tx: Tx, finding: Finding) -> None:
    task = tx.first(Task, id=finding.test_task_id)
    runner = placement.least_loaded(tx)
    if task and runner and finding.bundle and finding.state in (FindingState.CONFIRMED, FindingState.FIXED):
        jobs.create(tx, task, Bisect(finding.id), "find the commit", machine=runner)


async def bisect(workspace: Workspace, arguments: Bisect) -> Conclusion:
    job = workspace.execution.job
    finding = await workspace.execution.store.read(lambda tx: tx.get(Finding, arguments.finding))
    try:
        await take_in(workspace, finding)
        conclusion = partial(_bisected, job=job, finding=finding, point=await _turning_point(workspace, finding))
    except (Refused, Problem) as fault:
        conclusion = partial(_cut_short, job=job, finding=finding, cause=str(fault))
    await workspace.free()
    return conclusion


async def _turning_point(site: Site, finding: Finding) -> TurningPoint | None:
    assert finding.test
    if finding.state is FindingState.FIXED:
        past = await Past.before(site, finding.test, finding.tested_on)
        known = Showing.PASSES
        span = Span(0, past.commits.index(finding.failed_on)) if finding.failed_on in past.commits[1:] else None
    else:
        past = await Past.before(site, finding.test, finding.failed_on)
        known = Showing.FAILS
        span = await history.find_opposite(past.probe, len(past.commits), known)
    if not span:
        return None
    span = await history.narrow(past.probe, span, known)
    return await _describe(site.repository.mirror, past.commits[span.newer], span.older - span.newer - 1)


async def _describe(mirror: Mirror, commit: str, untested: int) -> TurningPoint:
    """A merge that brings only one commit is named by that commit."""
    brought = await mirror.log("--no-merges", "-n2", f"{commit}^..{commit}")
    named = brought[0] if len(brought) == 1 else (await mirror.log("-n1", commit))[0]
    return TurningPoint(commit=named.id, subject=one_line(named.message.partition("\n")[0]), untested=untested)


def _bisected(tx: Tx, job: Job, finding: Finding, point: TurningPoint | None) -> None:
    jobs.finish(tx, job.id, f"It is {point.commit[:12]}." if point else "No commit was found.")
    now = tx.get(Finding, finding.id)
    if point and (now.state, now.test) == (finding.state, finding.test):
        findings.note_turning_point(tx, finding, point)
    issues.follow_finding(tx, finding)


def _cut_short(tx: Tx, job: Job, finding: Finding, cause: str) -> None:
    """Tries once more, as the cause may have been a restart. The verdict stands without its commit."""
    is_the_first = not tx.first(Job, task_id=job.task_id, kind=JobKind.BISECT, result=JobResult.FAILED)
    jobs.finish(tx, job.id, cause, JobResult.FAILED)
    if is_the_first:
        start(tx, tx.get(Finding, finding.id))
    issues.follow_finding(tx, finding)

"""Puts a repository's own merged bug fixes through the Proof, to show a team what to expect on its code."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from enum import IntEnum, auto

from superagent.config.repos import Repo
from superagent.connectors.forges.base import Remote
from superagent.execution.git import Commit
from superagent.execution.paths import matches
from superagent.execution.site import Site
from superagent.proof import commands, wording
from superagent.proof import patch as patches
from superagent.proof.checkout import ProofCheckout
from superagent.proof.prover import claim_of, prove
from superagent.proof.single import Showing, run_test
from superagent.proof.verdict import Fault, NotShown, Verdict
from superagent.publishing import judging
from superagent.quiet import fixes, limits
from superagent.quiet.limits import NotSimple
from superagent.store.kinds import CheckVerdict
from superagent.trials.evals import past_fixes
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem, Refused
from superagent.util.text import clip

_REASON_CHARS = 600
_ONLY_ONCE_TESTS_RUN = (Fault.NOT_LOADED, Fault.BY_CHANCE, Fault.READS_THE_SOURCE)
EarlierCommands = Callable[[str], AsyncGenerator[Repo]]
"""Yields the repository with other commands than today's, which may suit an earlier commit."""


@dataclass
class Case:
    commit: str
    title: str
    proven: bool = False
    reason: str = ""
    """Why it is not proven, or else why it is no quiet fix."""
    output: str = ""
    """What the run that stood in the way has printed."""
    quiet: bool = False
    questions: tuple[str, ...] = ()
    passes_anyway: bool = False
    """Whether its tests pass without its change too, so that they show no bug."""
    with_earlier_commands: bool = False
    """Whether the project was built or tested in another way then, and what suits that time was used."""
    seconds: float = 0
    solved: bool | None = None
    """Whether the Worker's own fix passes the merged test. It is None if no Worker was asked."""
    cost_usd: float = 0


class _Fit(IntEnum):
    """How well some commands suit a commit."""

    NOT_SET_UP = auto()
    TESTS_FAIL = auto()
    SUITS = auto()


@dataclass
class _Attempt:
    repo: Repo
    case: Case
    fit: _Fit = _Fit.SUITS
    command: str = ""
    """The one that shows the bug."""


async def evaluate(
    bench: Workbench,
    repo: Repo,
    fixes: Sequence[Commit],
    earlier_commands: EarlierCommands,
    budget_usd: float | None,
) -> AsyncIterator[Case]:
    """Yields each case as it ends. With a budget, a Worker tries each too."""
    for fix in fixes:
        began = time.monotonic()
        attempt = await _best_attempt(bench, repo, fix, earlier_commands)
        case = attempt.case
        case.seconds = round(time.monotonic() - began, 1)
        if case.proven and budget_usd is not None:
            try:
                await _let_a_worker_try(bench, attempt.repo, fix, attempt.command, case, budget_usd)
            except Problem:
                yield case
                raise
            budget_usd -= case.cost_usd
        yield case


async def _best_attempt(bench: Workbench, repo: Repo, fix: Commit, earlier_commands: EarlierCommands) -> _Attempt:
    best = await _try(bench, repo, fix)
    async with aclosing(earlier_commands(fix.id)) as others:
        while best.fit is not _Fit.SUITS and (other := await anext(others, None)):
            attempt = await _try(bench, other, fix)
            attempt.case.with_earlier_commands = True
            best = attempt if attempt.fit > best.fit else best
    return best


async def _try(bench: Workbench, repo: Repo, fix: Commit) -> _Attempt:
    case = Case(fix.id, past_fixes.title_of(fix))
    attempt = _Attempt(repo, case)
    try:
        async with bench.site(repo) as site:
            await _prove(site, fix, attempt)
    except NotShown as refusal:
        case.reason = wording.reason(Verdict(not_shown=refusal))
        case.output = refusal.output
        case.passes_anyway = refusal.fault is Fault.PASSES_ANYWAY
        if _may_be_the_commands(refusal, repo, fix):
            attempt.fit = _Fit.TESTS_FAIL
    except (Refused, Problem) as failure:
        case.output = str(failure)
        case.reason = clip(" ".join(case.output.split()), _REASON_CHARS).replace("\n", " ")
        attempt.fit = _Fit.NOT_SET_UP
    return attempt


def _may_be_the_commands(refusal: NotShown, repo: Repo, fix: Commit) -> bool:
    if refusal.fault is Fault.PASSES_ANYWAY:  # Today's check may overlook the tests of that time.
        tests = commands.runnable([path for path in fix.paths if matches(path, repo.test_paths)])
        return not (tests and commands.test_for(repo, tests))
    return refusal.fault not in _ONLY_ONCE_TESTS_RUN


async def _prove(site: Site, fix: Commit, attempt: _Attempt) -> None:
    case = attempt.case
    mirror = site.repository.mirror
    parent = fix.parents[0]
    await site.read_repo_file(parent)
    changes = await mirror.changes(parent, fix.id)
    patch = await patches.read(mirror, site.repo, parent, fix.id, changes)
    verdict = await prove(
        ProofCheckout(site, parent, parent, fix.id), patch, await claim_of(site, patch), Verdict.raise_if_not_shown
    )
    case.proven = verdict.proven
    case.questions = verdict.questions
    if not verdict.proven:
        case.reason = wording.reason(verdict)
        case.output = verdict.output
        if verdict.check.verdict is CheckVerdict.UNKNOWN:
            attempt.fit = _Fit.TESTS_FAIL
        return
    attempt.command = verdict.reproduction.reproduce
    try:
        await limits.check_unread(site.repo, mirror, fix.id, changes)
        await limits.check(site.repo, mirror, patch)
        fixes.judge(patch, verdict)
        await judging.check_contents(site, patch)
        case.quiet = True
    except NotSimple as refusal:
        case.reason = f"A quiet fix {refusal.fault}."
    except Refused as refusal:
        case.reason = f"{str(refusal).partition('. ')[0]}."  # What follows is advice for a Worker.


async def _let_a_worker_try(bench: Workbench, repo: Repo, fix: Commit, command: str, case: Case, usd: float) -> None:
    from superagent.trials import rehearsal

    if usd <= 0:
        raise Problem("The budget is spent. Raise --budget.")
    mirror = bench.repository(repo).mirror
    folder = bench.folder / fix.id
    parent = fix.parents[0]
    copy = folder / "before.git"
    await mirror.export(parent, copy)
    text = f"Fix this bug, with a regression test. Nobody is here to answer a question.\n\n{fix.message}"
    earlier = repo.model_copy(update={"url": str(copy), "base": ""})
    answer = await rehearsal.ask_a_worker(bench.settings, folder, earlier, case.title, text, usd)
    case.solved = False
    case.cost_usd = answer.cost_usd
    if answer.branch:
        own = await mirror.fetch(Remote(str(copy)), f"refs/heads/{answer.branch}")
        tests = [path for path in fix.paths if matches(path, repo.test_paths)]
        async with bench.site(repo) as site:
            await site.read_repo_file(parent)
            tested = await run_test(site, "oracle", own, fix.id, tests, command, base=parent)
        case.solved = tested.showing is Showing.PASSES
        if not case.solved:
            case.reason = "The Worker's fix does not pass the merged test."
            case.output = tested.output

"""Puts a repository's own merged bug fixes through the Proof, to show a team what to expect on its code."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from superagent.config.repos import Repo
from superagent.connectors.forges.base import Remote
from superagent.execution.git import NO_FILE, Commit
from superagent.execution.paths import matches
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.prover import PassesAnyway, Prover
from superagent.publishing import proposing
from superagent.quiet import fixes
from superagent.quiet.limits import NotSimple
from superagent.store.kinds import CheckVerdict
from superagent.trials.evals import past_fixes
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem, Refused

EarlierCommands = Callable[[str], Awaitable[Repo | None]]
"""Returns the repository with the commands that suit an earlier commit, or None if those are today's."""


@dataclass
class Case:
    commit: str
    title: str
    proven: bool = False
    reason: str = ""
    """Why it is not proven, or else why it is no quiet fix."""
    quiet: bool = False
    passes_anyway: bool = False
    """Whether its tests pass without its change too, so that they show no bug."""
    with_earlier_commands: bool = False
    """Whether the project was built or tested in another way then, and the commands of that time were used."""
    seconds: float = 0
    solved: bool | None = None
    """Whether the Worker's own fix passes the merged test. It is None if no Worker was asked."""
    cost_usd: float = 0


async def evaluate(
    bench: Workbench,
    repo: Repo,
    fixes: Sequence[Commit],
    earlier_commands: EarlierCommands,
    budget_usd: float | None,
    advance: Callable[[int], None],
) -> tuple[list[Case], str]:
    """Returns the cases, and what stopped the run early if anything did. With a budget, a Worker tries each too."""
    cases: list[Case] = []
    for fix in fixes:
        began = time.monotonic()
        used = repo
        case, command = await _try(bench, repo, fix)
        if not case.proven and (earlier := await earlier_commands(fix.id)):
            used = earlier
            case, command = await _try(bench, used, fix)
            case.with_earlier_commands = True
        case.seconds = round(time.monotonic() - began, 1)
        cases.append(case)
        if case.proven and budget_usd is not None:
            try:
                left = budget_usd - sum(one.cost_usd for one in cases)
                await _let_a_worker_try(bench, used, fix, command, case, left)
            except Problem as problem:
                return cases, str(problem)
        advance(1)
    return cases, ""


async def _try(bench: Workbench, repo: Repo, fix: Commit) -> tuple[Case, str]:
    case = Case(fix.id, past_fixes.title_of(fix))
    try:
        async with bench.trial(repo, fix.parents[0], fix.id) as trial:
            return case, await _prove(trial, case)
    except (Refused, Problem) as refusal:
        case.reason = str(refusal)
        case.passes_anyway = isinstance(refusal, PassesAnyway)
    return case, ""


async def _prove(trial: ProofCheckout, case: Case) -> str:
    """Fills in the case, and returns the command that shows its bug."""
    repo = trial.workspace.repo
    prover = Prover(trial)
    tests = [change.path for change in prover.test_side(()) if change.mode != NO_FILE]
    if not tests:
        raise Refused("it changes no test.")
    runnable = commands.runnable(tests)
    command = (runnable and commands.test_for(repo, runnable)) or commands.check_for(repo, tests)
    if not command:
        raise Refused("the repository has neither `test` nor `check`.")
    await proposing.check_contents(trial)
    try:
        fix = await fixes.read(trial)
    except NotSimple as refusal:
        fix = None
        case.reason = f"A quiet fix {refusal.fault}."
    await prover.reproduce(command, tests, decoys=fix.code if fix else ())
    check = await prover.check()
    fixes.refuse_failure(check)
    case.proven = True
    if check.verdict is CheckVerdict.UNKNOWN:
        case.reason = "`check` fails with and without it, and gives no report to compare, so it would be a draft."
    elif fix:
        try:
            await fixes.check_by_running(prover, fix, command)
            case.quiet = True
        except Refused as refusal:
            case.reason = str(refusal)
    return command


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
    answer = await rehearsal.ask_a_worker(bench.store.settings, folder, earlier, case.title, text, usd)
    case.solved = False
    case.cost_usd = answer.cost_usd
    if answer.branch:
        own = await mirror.fetch(Remote(str(copy)), f"refs/heads/{answer.branch}")
        tests = [path for path in fix.paths if matches(path, repo.test_patterns)]
        try:
            async with bench.trial(repo, parent, await mirror.with_files_of(own, fix.id, tests)) as trial:
                await Prover(trial).reproduce(command, tests, runs=1)
            case.solved = True
        except Refused as refusal:
            case.reason = f"The Worker's fix does not pass the merged test: {refusal}"

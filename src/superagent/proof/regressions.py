"""Tells what a change has broken, by comparing a run with it to the same run on the base."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from superagent.proof.checkout import ProofCheckout
from superagent.proof.commands import Invocation
from superagent.proof.patch import Variant
from superagent.proof.results import UNNAMED, Results, listed
from superagent.proof.runs import Run
from superagent.store.documents import CheckRun
from superagent.store.kinds import CheckVerdict

_VARIES = re.compile(r"\[.*\]|\w*\d\w*")


def compare(command: str, before: Run, after: Run, renamed_unless: Collection[str] | None = None) -> CheckRun:
    """Judges a run with a change. An old failure explains only itself.

    If tests may have been renamed, `renamed_unless` names the new tests that cannot stand in for a missing one.
    """
    old = before.results
    new = after.results
    failures = (new.broken - old.broken) + ((new.skipped - old.skipped) & old.passed)
    if not failures and not after.ok:
        failures = after.diagnostics - before.diagnostics
    failures = failures or after.failed_commands - before.failed_commands
    if failures or (before.ok and not after.ok) or (before.finished and not after.finished):
        verdict = CheckVerdict.FAILED
    elif after.ok:
        verdict = CheckVerdict.PASSED
    elif after.finished and not after.unexplained and UNNAMED not in new.broken:
        verdict = CheckVerdict.NO_NEW_FAILURES
    else:
        verdict = CheckVerdict.UNKNOWN
    return CheckRun(
        command=command,
        verdict=verdict,
        output=after.excerpt(failures),
        new_failures=listed(failures),
        gone=listed(_gone(old, new, renamed_unless)) if after.finished else (),
    )


def compare_tests(command: str, before: Run, after: Run) -> CheckRun:
    """Judges a run of only some tests by its report, since they cannot meet a threshold for the whole suite."""
    if before.results and after.results and before.finished and after.finished:
        before, after = (replace(run, code=0, failed_commands=Counter(), unexplained=False) for run in (before, after))
    return compare(command, before, after)


async def run_and_compare(
    checkout: ProofCheckout,
    command: Invocation,
    variant: Variant,
    *,
    by_report: bool = False,
    renamed_unless: Collection[str] | None = None,
    done: Run | None = None,
) -> CheckRun:
    """Runs a command on a variant, unless that is `done`. A failure is run once more, to tell it from a flake."""
    before = await checkout.run_on_the_base(command)
    if not before.ok and command.unchained() != command:
        command = command.unchained()
        done = None
        before = await checkout.run_on_the_base(command)

    def judge(after: Run) -> CheckRun:
        if by_report:
            return compare_tests(str(command), before, after)
        return compare(str(command), before, after, renamed_unless)

    run = done or await checkout.run_afresh(command, variant)
    first = judge(run)
    if first.verdict is not CheckVerdict.FAILED or run.ok or not run.finished:
        return first
    checkout.say("That has failed. Running it again, to tell a flake.")
    second = judge(await checkout.run_afresh(command, variant))
    if second.verdict is not CheckVerdict.FAILED:
        return replace(second, flaky=first.new_failures or ("the check",))
    are_tests = all(name in run.results.failed for name in first.new_failures)
    if are_tests and first.new_failures and second.new_failures and not {*first.new_failures} & {*second.new_failures}:
        flaky = first.new_failures + second.new_failures
        return replace(second, verdict=CheckVerdict.NO_NEW_FAILURES, new_failures=(), flaky=flaky)
    return second


def _gone(old: Results, new: Results, renamed_unless: Collection[str] | None) -> Counter[str]:
    """Returns the tests that passed on the base, and no longer run under any name."""
    missing = old.passed - new.all
    appeared = new.all - old.all
    # An unnamed test that now fails has got a name, and a package of Go that now fails is listed by its tests.
    missing[UNNAMED] = min(missing[UNNAMED], old.all.total() - new.all.total())
    groups = {name.partition("::")[0] for name in appeared}
    # A name may hold a parameter or a random value.
    shapes = Counter(_VARIES.sub("", name) for name in appeared.elements())
    gone = Counter[str]()
    for name in missing.elements():
        shape = _VARIES.sub("", name)
        if name != UNNAMED and shapes[shape] > 0:
            shapes[shape] -= 1
        elif name == UNNAMED or name not in groups:
            gone[name] += 1
    if renamed_unless is None or gone[UNNAMED]:
        return gone
    # To take a case out of a test's parameters is to edit that test, which is then run as the base has it.
    still_run = {name.partition("[")[0] for name in new.all}
    gone = Counter(name for name in gone.elements() if not (name.endswith("]") and name.partition("[")[0] in still_run))
    stand_ins = shapes - Counter(_VARIES.sub("", name) for name in renamed_unless)
    return gone if gone.total() > stand_ins.total() else Counter()

"""What a run of single tests shows about a bug."""

from collections import Counter
from enum import Enum, auto

from superagent.machine.protocol import Ending
from superagent.proof.results import UNNAMED, Results
from superagent.proof.runs import Run

NOT_FOUND = (126, 127)
"""The shell's exit codes for a program that it cannot start."""
KILLED = 128
"""Exit codes from this one up mean that a signal has ended the program."""
_RUNS_AWAY = (Ending.TIMEOUT, Ending.TOO_MUCH_MEMORY, Ending.TOO_MUCH_OUTPUT)


class Sign(Enum):
    """What a run without the fix shows."""

    FAILS = auto()
    HANGS = auto()
    PASSES = auto()
    NOT_LOADED = auto()


def sign_of(before: Run, after: Run | None = None) -> Sign:
    """Judges a run without the fix by its runner's report, and by the run with the fix if there is one."""
    found = before.results
    fixed = after.results if after else Results()
    if before.ending in _RUNS_AWAY:
        return Sign.HANGS
    if not before.finished:
        return Sign.NOT_LOADED
    # A crash ends the runner before it can report that test. So does a failure of a script that is itself the test.
    if found.failed - fixed.failed or before.code >= KILLED or found.not_loaded & fixed.passed:
        return Sign.FAILS
    if found.not_loaded - fixed.not_loaded:
        return Sign.NOT_LOADED
    if before.code == 0 or (found and (not after or before.code == after.code)):
        return Sign.PASSES
    return Sign.NOT_LOADED if fixed or before.code in NOT_FOUND else Sign.FAILS


def passes(run: Run, old_failures: Counter[str] | None = None) -> bool:
    """Whether a run of single tests passes. Its report counts, not an exit code that a coverage threshold has set."""
    if not run.results:
        return run.ok
    broken = run.results.broken
    is_clean = UNNAMED not in broken and not broken - (old_failures or Counter())
    return run.finished and run.code not in NOT_FOUND and run.code < KILLED and is_clean and bool(run.results.passed)

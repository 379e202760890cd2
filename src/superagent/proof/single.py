"""Runs one kept test on any commit, to confirm a bug, to see whether it is fixed, or to find where it came or went."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from superagent.execution.building import SetupFailed
from superagent.execution.site import Site
from superagent.proof.checkout import CannotBuild, ProofCheckout, ServiceFailed
from superagent.proof.commands import Invocation
from superagent.proof.patch import Variant
from superagent.proof.results import Results
from superagent.proof.runs import Run
from superagent.proof.signs import KILLED, Sign, passes, sign_of
from superagent.proof.verdict import RUNS


class Showing(Enum):
    FAILS = auto()
    PASSES = auto()
    NOTHING = auto()
    """The commit cannot be built, or the test cannot be loaded there, or is flaky."""


@dataclass(frozen=True)
class Tested:
    showing: Showing
    output: str
    results: Results = field(default_factory=Results)


async def run_test(
    site: Site, name: str, commit: str, source: str, paths: Sequence[str], command: str, base: str = ""
) -> Tested:
    """Runs `command` on `commit`, with `paths` as the commit `source` has them. The mirror must have both commits.

    `setup` runs with the network and its secrets, so unless `commit` is one of the team's own, give a `base` that is.
    `name` must differ between the calls of one Job. A test that fails without these files too does not count.
    """
    mirror = site.repository.mirror
    with_test = await mirror.with_files_of(commit, source, list(paths)) if paths else commit
    variant = Variant(frozenset(await mirror.changes(commit, with_test)))
    checkout = ProofCheckout(site, base or commit, commit, with_test, name=name)
    invocation = Invocation.of(command)
    try:
        await checkout.send()
        runs = [await checkout.run_afresh(invocation, variant)]
        runs += [await checkout.run(invocation) for _ in range(RUNS - 1) if runs[0].finished]
        without = await checkout.run_on_the_base(invocation) if variant.files and not runs[0].ok else None
    except (SetupFailed, CannotBuild, ServiceFailed) as failure:
        return Tested(Showing.NOTHING, str(failure))
    showings = {_showing(run, without) for run in runs}
    return Tested(showings.pop() if len(showings) == 1 else Showing.NOTHING, runs[0].excerpt(), runs[0].results)


def _showing(run: Run, without: Run | None) -> Showing:
    old_failures = without.results.failed if without else None
    if passes(run, old_failures):
        return Showing.PASSES
    if run.results.failed:
        return Showing.FAILS if not old_failures or run.results.failed - old_failures else Showing.NOTHING
    if sign_of(run) is Sign.HANGS:
        return Showing.FAILS if not without or without.finished else Showing.NOTHING
    # If the runner reports on tests without these files, and on none with them, then it could not load them.
    has_loaded = not (without and without.results) or run.code >= KILLED
    return Showing.FAILS if has_loaded and sign_of(run) is Sign.FAILS else Showing.NOTHING

"""Tells whether the repository's `test` is broken on the base, so that a failure says nothing about a change."""

import posixpath
from collections.abc import Sequence

from superagent.execution.paths import matches
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.patch import BASE
from superagent.proof.results import Results
from superagent.proof.verdict import Fault, NotShown
from superagent.proof.wording import as_code

_FILES_TRIED = 2
_ADVICE = 'Unless you were asked to repair that, a maintainer has to: report "failed", and say why.'


async def refuse(checkout: ProofCheckout, tests: Sequence[str], results: Results) -> None:
    """Raises `NotShown` if the command passes none of these tests, by `results`, and none of the base's beside them."""
    repo = checkout.site.repo
    if results.passed or not commands.test_for(repo, tests):
        return
    neighbours = (await _neighbours(checkout, tests))[:_FILES_TRIED]
    runs = []
    for path in neighbours:
        run = await checkout.run_on_the_base(commands.test_for(repo, [path]))
        if run.ok or run.results.passed:
            return
        # If it runs the given tests, then a file that it cannot run is a helper, or lacks something of its own.
        if results.failed and not run.results.failed:
            return
        runs.append(run)
    # One file whose tests run and fail may be wrong by itself.
    if not runs or (len(runs) == 1 and runs[0].results.failed):
        return
    command = commands.test_for(repo, neighbours[:1])
    # A result that the Machine has kept has no output.
    shown = runs[0] if runs[0].text else await checkout.run_afresh(command, BASE)
    reason = (
        f"the repository's test command is broken on the base itself, so the change could not be judged: without "
        f"the change, it passes no test of {as_code(*neighbours)}"
    )
    raise NotShown(Fault.BROKEN_COMMAND, reason, f"$ {command}\n{shown.excerpt()}", _ADVICE)


async def _neighbours(checkout: ProofCheckout, tests: Sequence[str]) -> list[str]:
    """Returns the base's other test files of the same kind in the first test's folder."""
    repo = checkout.site.repo
    paths = [test.partition("::")[0] for test in tests]
    if not paths:
        return []
    folder = posixpath.dirname(paths[0])
    suffix = posixpath.splitext(paths[0])[1]
    files = await checkout.site.repository.mirror.files(checkout.before, [folder or "."])
    beside = [file for file in files if posixpath.dirname(file) == folder and file.endswith(suffix)]
    return [file for file in commands.runnable(beside) if file not in paths and matches(file, repo.test_paths)]

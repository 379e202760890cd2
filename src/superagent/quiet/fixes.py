"""What a quiet fix must show beyond any other change: that it is simple, hides no failure and has nothing to spare."""

import posixpath
from dataclasses import dataclass

from superagent.proof import commands, edits
from superagent.proof.checkout import CannotBuild, ProofCheckout
from superagent.proof.edits import Edit, Sides
from superagent.proof.prover import Prover
from superagent.quiet import limits, shortcuts
from superagent.quiet.limits import NotSimple
from superagent.store.documents import CheckRun
from superagent.store.kinds import CheckVerdict
from superagent.util.errors import Refused
from superagent.util.text import fenced, some


@dataclass(frozen=True)
class QuietFix:
    tests: list[Edit]
    code: list[Edit]


async def read(trial: ProofCheckout) -> QuietFix:
    """Reads a change, and refuses it if its text alone shows that it may not be published unasked."""
    repo = trial.workspace.repo
    mirror = trial.workspace.repository.mirror
    sides = Sides.of(repo, trial.changes)
    await limits.check_quiet(repo, mirror, trial.before, trial.commit, sides)
    tests, code = [await edits.load(mirror, trial.before, trial.commit, part) for part in (sides.tests, sides.code)]
    await shortcuts.refuse(repo, mirror, trial.before, tests, code)
    return QuietFix(tests, code)


def refuse_failure(check: CheckRun, how: str = "with the change") -> None:
    if check.verdict is CheckVerdict.FAILED:
        new = f" New failures: {', '.join(check.new_failures[:10])}." if check.new_failures else ""
        raise Refused(f"`{check.command}` fails {how}.{new}\n{fenced(check.output)}")


async def check_by_running(prover: Prover, fix: QuietFix, command: str) -> None:
    """Runs what the Worker's own tests cannot show. Its reproduction and the check have already passed."""
    await _old_tests_must_pass(prover, fix)
    if len(fix.code) > 1:
        await _every_file_must_be_needed(prover, fix, command)


async def _old_tests_must_pass(prover: Prover, fix: QuietFix) -> None:
    """Runs the base's tests on the new code, so that no edit of a test can hide what the fix has broken."""
    applied = [edit.change for edit in (*fix.code, *fix.tests) if edit in fix.code or edits.is_snapshot(edit.change)]
    check = await prover.check(applied, thorough=True)
    extended = commands.runnable([edit.change.path for edit in fix.tests if not edit.change.is_new])
    if check.verdict is CheckVerdict.NONE and extended:  # noqa: SIM102
        if command := commands.test_for(prover.trial.workspace.repo, extended):
            check = await prover.compare(command, applied, thorough=True)
    refuse_failure(check, "when the tests are left as the base has them")
    if check.gone:
        raise Refused(f"with the change, tests that passed on the base no longer run: {some(check.gone)}.")


async def _every_file_must_be_needed(prover: Prover, fix: QuietFix, command: str) -> None:
    trial = prover.trial
    spare = {}
    for edit in fix.code:
        others = [change for change in trial.changes if change != edit.change]
        try:
            if not await prover.fault_of(await trial.run_with(others, command), command):
                spare[edit.change.path] = others
        except CannotBuild:
            continue
    # The check may need a caller of the fixed code, but a file of another kind could be what makes it pass.
    languages = {_language(edit.change.path) for edit in fix.code if edit.change.path not in spare}
    for path, others in spare.items():
        if _language(path) not in languages or (await prover.check(others)).verdict is not CheckVerdict.FAILED:
            raise NotSimple(f"must need every file that it changes, and its test passes without the change to {path}")


def _language(path: str) -> str:
    suffix = posixpath.splitext(path)[1]
    return {".pyi": ".py", ".h": ".c", ".hpp": ".cpp", ".tsx": ".ts", ".jsx": ".js"}.get(suffix, suffix)

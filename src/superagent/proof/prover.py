"""What a Proof shows: a test fails without the change and passes with it, and the check finds no new failure."""

from collections.abc import Sequence
from dataclasses import replace

from superagent.execution.git import Change
from superagent.execution.paths import matches
from superagent.machine.protocol import Ending
from superagent.proof import commands, results
from superagent.proof.checkout import ProofCheckout, Run
from superagent.proof.edits import Edit
from superagent.store.documents import CheckRun, Reproduction
from superagent.store.kinds import CheckVerdict
from superagent.util.errors import Refused
from superagent.util.text import some

RUNS = 2
_NOT_FOUND = (126, 127)
_READS_THE_SOURCE = (
    "when a comment is added to the source. It is flaky, or tests the source's text and not what it does"
)


class NotShown(Refused):
    """The test does not tell the change from the base."""


class Flaky(NotShown):
    pass


class PassesAnyway(NotShown):
    pass


class Prover:
    def __init__(self, trial: ProofCheckout) -> None:
        self.trial = trial
        self._failing: Run | None = None
        self._on_the_base: dict[str, Run] = {}

    def test_side(self, named: Sequence[str]) -> list[Change]:
        patterns = self.trial.workspace.repo.test_patterns
        files = [test.partition("::")[0] for test in named]
        return [
            change
            for change in self.trial.changes
            if matches(change.path, patterns) or any(f"{change.path}/".startswith(f"{file}/") for file in files)
        ]

    async def reproduce(
        self, command: str, named: Sequence[str], runs: int = RUNS, decoys: Sequence[Edit] = ()
    ) -> Reproduction:
        """Shows that a command fails with only the test side of the change, and passes with all of it.

        It must do so too when each side of the `decoys` has the other side's lines as comments.
        """
        trial = self.trial
        where = f"on the base with only the test files applied, `{command}`"
        self._failing = before = await self.must_fail(command, named, runs)
        if await self._plant({one.change.path: one.old.as_comments(one.added) for one in decoys}):
            run = await trial.run(command)
            if run.ok:
                raise Flaky(run.explain(f"{where} passes {_READS_THE_SOURCE}"))

        await trial.arrange(trial.changes)
        for attempt in range(runs):
            if fault := await self.fault_of(after := await trial.run(command), command):
                flaky = ", though it had just passed, so it is flaky" if attempt else ""
                raise (Flaky if attempt else NotShown)(
                    after.explain(f"with the whole change, `{command}` {fault}{flaky}")
                )
        if await self._plant({one.change.path: one.new.as_comments(one.removed) for one in decoys}):
            run = await trial.run(command)
            if await self.fault_of(run, command) and not results.failed_to_load(run.output.text):
                raise Flaky(run.explain(f"with the whole change, `{command}` fails {_READS_THE_SOURCE}"))
        return Reproduction(reproduce=command, tests=tuple(named), before=before.kept, after=after.kept, runs=runs)

    async def must_fail(self, command: str, named: Sequence[str], runs: int = RUNS) -> Run:
        await self.trial.arrange(self.test_side(named))
        for attempt in range(runs):
            if fault := _shows_no_bug(run := await self.trial.run(command)):
                flaky = ", though it had just failed, so it is flaky" if attempt else ""
                where = "on the base with only the test files applied"
                refusal = Flaky if attempt else PassesAnyway if run.ok else NotShown
                raise refusal(run.explain(f"{where}, `{command}` {fault}{flaky}"))
        return run

    async def fault_of(self, run: Run, command: str) -> str:
        """Says why a run of the reproduction does not count as passed, or nothing if it does."""
        before = self._failing and self._failing.results
        after = run.results
        if not (before and after and (after.passed or after.skipped)):
            return "" if run.ok else f"fails. {run.output.status.rstrip('.')}"
        if skipped := (before.failed | before.passed) & after.skipped:
            return f"skips {some(sorted(skipped))}"
        if not before.failed & after.passed and len(after.passed) <= len(before.passed):
            return f"does not pass {some(sorted(before.failed))}"
        if not run.ok and not (after.failed and after.failed <= await self._failing_on_the_base(command)):
            return f"fails. {run.output.status.rstrip('.')}"
        return ""

    async def check(self, applied: Sequence[Change] | None = None, thorough: bool = False) -> CheckRun:
        """Runs the repository's check. If `thorough`, even one that passes is compared with the base's."""
        trial = self.trial
        command = commands.check_for(trial.workspace.repo, [change.path for change in trial.changes])
        if not command:
            return CheckRun(command=command, verdict=CheckVerdict.NONE)
        return await self.compare(command, trial.changes if applied is None else applied, thorough)

    async def compare(self, command: str, applied: Sequence[Change], thorough: bool = False) -> CheckRun:
        """Runs a command with some of the changes, and tells a new failure from an old one and from a flake."""
        run = await self.trial.run_with(applied, command)
        first = await self._judge(command, run, thorough)
        if first.verdict is not CheckVerdict.FAILED or run.ok:
            return first
        second = await self._judge(command, await self.trial.run_with(applied, command), thorough)
        if second.verdict is not CheckVerdict.FAILED:
            return replace(second, flaky=first.new_failures or ("the check",))
        if first.new_failures and second.new_failures and not set(first.new_failures) & set(second.new_failures):
            flaky = first.new_failures + second.new_failures
            return replace(second, verdict=CheckVerdict.NO_NEW_FAILURES, new_failures=(), flaky=flaky)
        return second

    async def _judge(self, command: str, after: Run, thorough: bool) -> CheckRun:
        outcome = CheckRun(command=command, verdict=CheckVerdict.PASSED, output=after.kept)
        if after.ok and not thorough:
            return outcome
        before = await self._base(command)
        new: set[str] = set()
        if before.results and after.results:
            new |= (after.results.failed - before.results.failed) if not after.ok else set()
            new |= before.results.passed & after.results.skipped
            # A name may hold a random value. Then as many tests appear as vanish, and none is really gone.
            if len(after.results.passed | after.results.failed) < len(before.results.passed | before.results.failed):
                outcome = replace(outcome, gone=tuple(sorted(after.results.gone_since(before.results))[:50]))
                new |= set() if after.ok else set(outcome.gone)
        elif after.ok and before.results and before.results.passed:
            outcome = replace(outcome, gone=tuple(sorted(before.results.passed)[:50]))
        if new or (before.ok and not after.ok):
            return replace(outcome, verdict=CheckVerdict.FAILED, new_failures=tuple(sorted(new)[:50]))
        if after.ok:
            return outcome
        is_explained = before.results and after.results and before.results.failed and after.results.failed
        return replace(outcome, verdict=CheckVerdict.NO_NEW_FAILURES if is_explained else CheckVerdict.UNKNOWN)

    async def _base(self, command: str) -> Run:
        if command not in self._on_the_base:
            self._on_the_base[command] = await self.trial.run_with((), command)
        return self._on_the_base[command]

    async def _failing_on_the_base(self, command: str) -> frozenset[str]:
        """Returns the tests that fail without any of the change, and so are none of its business."""
        if command not in self._on_the_base:
            await self._base(command)
            await self.trial.arrange(self.trial.changes)
        found = self._on_the_base[command].results
        return found.failed if found else frozenset()

    async def _plant(self, comments: dict[str, str]) -> bool:
        for path, text in comments.items():
            if text:
                await self.trial.append(path, text)
        return any(comments.values())


def _shows_no_bug(run: Run) -> str:
    output = run.output
    found = run.results
    if output.ok:
        return "passes without the fix"
    if output.ending is not Ending.EXITED:
        return f"did not end by itself, which proves nothing. {output.status.rstrip('.')}"
    if output.code in _NOT_FOUND:
        return "could not be run, which proves nothing"
    if found.failed <= found.not_loaded if found and found.failed else results.failed_to_load(output.text):
        return "fails only because the test cannot be found or loaded. It must fail on the behaviour itself"
    # A crash or a failed assertion in C ends the runner before it can report that test.
    if found and not found.failed and output.code < 128:
        return "fails, but its report shows no failed test"
    return ""

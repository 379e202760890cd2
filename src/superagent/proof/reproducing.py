"""Shows that a test fails without a change and passes with it: always, by a time-out, or in some of many runs."""

import asyncio
import re
from collections import Counter
from dataclasses import replace
from typing import Literal

from superagent.config.repos import Repo
from superagent.proof import broken_command, commands
from superagent.proof.checkout import CannotBuild, ProofCheckout
from superagent.proof.commands import Invocation
from superagent.proof.patch import BASE, Patch, Variant
from superagent.proof.results import UNNAMED, listed
from superagent.proof.runs import Run
from superagent.proof.signs import NOT_FOUND, Sign, passes, sign_of
from superagent.proof.source import SourceFile
from superagent.proof.verdict import Claim, Fault, NotShown, Picture
from superagent.proof.wording import as_code
from superagent.store.documents import Reproduction

_SHORTEST_HANG_SECONDS = 20
_QUICK_SECONDS = 5
_MOST_FILES_WITH_COMMENTS = 10
_RUNS_OF_A_CHANCY_TEST = 10
_CHANCE = re.compile(r"random|\brand\b|uuid|getpid|time_ns|time\.time|\.now\(", re.IGNORECASE)
# With 5 failures and then 3 times as many runs without one, the odds that nothing has changed are below 1 in 1,000.
_FLAKE_FAILURES = 5
_FEWEST_FLAKE_FAILURES = 3
_FLAKE_RUNS = 30
_TESTS_THE_TEXT = "when a comment is added to the source, so it tests the source's text and not what that does"
_SAY_FLAKY = 'If it fails only now and then, say "flaky" in the title, and it is run many times.'


def command_for(repo: Repo, claim: Claim, patch: Patch) -> Invocation:
    """Returns the command that is to show a claim: the repository's own if it has one, and else the author's."""
    tests = commands.narrowed(claim.tests, claim.reproduce)
    fallback = Invocation.of(claim.reproduce) or commands.check_for(repo, patch.paths)
    paths = (test.partition("::")[0] for test in tests)
    if any(path in patch.inline and path.endswith(".rs") for path in paths):  # Cargo takes no file of the code.
        return fallback
    if not tests and not claim.reproduce and fallback:
        return fallback
    return commands.test_for(repo, tests) or fallback


class Reproducer:
    """Runs the command of one claim, with and without the fix."""

    def __init__(self, checkout: ProofCheckout, patch: Patch, claim: Claim) -> None:
        self.command = command_for(checkout.site.repo, claim, patch)
        self.is_the_check = self.command == commands.check_for(checkout.site.repo, patch.paths)
        self.after: Run | None = None
        """The first run with the whole change."""
        self.pictures: list[Picture] = []
        self._checkout = checkout
        self._patch = patch
        self._claim = claim
        self._notes: list[str] = []
        self._old_failures = Counter[str]()
        self._seconds = checkout.site.repo.timeout_seconds
        self._without_fix = BASE if patch.changes_only_tests else patch.only(patch.tests)
        # A change of old tests alone can only be the fix of a test.
        self._may_be_flaky = claim.is_of_a_flake or (patch.changes_only_tests and bool(patch.edited_tests))

    async def show(self) -> Reproduction:
        """Raises `NotShown` unless the claim holds. The change comes first, as its time says how long a hang is."""
        if not self.command:
            raise NotShown(Fault.NO_TEST, "no command runs its tests", advice="Give `reproduce`.")
        if self._claim.reproduce and str(self.command) != self._claim.reproduce:
            self._notes.append(f"The repository's settings replaced `{self._claim.reproduce}` by `{self.command}`.")
        after = await self._must_pass()
        self._seconds = min(self._seconds, max(_SHORTEST_HANG_SECONDS, 10 * after.seconds))
        runs = await self._must_fail(after)
        failures = [run for run in runs if sign_of(run, after) is not Sign.PASSES]
        before = failures[0]
        self._must_be_repaired(before, after)
        is_a_flaky_test = len(failures) < len(runs) and before.results.failed
        if self._claim.needs_a_test and str(self.command) == self._claim.reproduce and not is_a_flaky_test:
            await self._must_come_from_a_test(before)

        repaired = before.results.failed - after.results.failed
        shown = Reproduction(
            reproduce=str(self.command),
            tests=self._claim.tests,
            before=before.excerpt(repaired),
            after=after.excerpt(),
            runs=len(runs),
            kind="failure" if before.finished else "hang",
            failing=tuple(name for name in listed(repaired) if name in repaired),
            notes=tuple(self._notes),
        )
        if len(failures) == len(runs):
            return shown
        many = max(3 * len(runs), _FLAKE_RUNS if after.seconds < _QUICK_SECONDS else 0)
        await self._checkout.arrange(self._patch.whole)
        await self._must_pass_again(many)
        return replace(shown, kind="flake", failures=len(failures), passes=many)

    @property
    def has_report(self) -> bool:
        return bool(self.after and self.after.results)

    async def passes_with(self, variant: Variant) -> bool:
        assert self.after
        run = await self._run_if_it_builds(variant)
        return bool(run and passes(run, self._old_failures) and not self.after.results.passed - run.results.passed)

    async def _must_pass(self) -> Run:
        checkout = self._checkout
        patch = self._patch
        checkout.say(f"With the change: {self.command}")
        self.after = after = await checkout.run_afresh(self.command, patch.whole)
        await self._collect("after")
        if after.results.broken and after.results.passed:
            self._old_failures = (await checkout.run_on_the_base(self.command)).results.broken
        if not passes(after, self._old_failures):
            if after.finished and not self.is_the_check:
                await broken_command.refuse(checkout, self._claim.tests, after.results)
            raise self._still_fails(after)
        if not self._is_worth_repeating(after):
            return after
        await checkout.hold(patch.whole)
        await self._must_pass_again(self._runs(after) - 1)
        if await self._plant_comments(is_fixed=True):
            run = await checkout.run(self.command)
            if sign_of(run, after) is Sign.FAILS:
                reason = f"with the whole change, `{self.command}` fails by chance, or {_TESTS_THE_TEXT}"
                raise self._not_shown(Fault.READS_THE_SOURCE, reason, run)
        return after

    async def _must_pass_again(self, times: int) -> None:
        for _ in range(times):
            run = await self._checkout.run(self.command)
            if not passes(run, self._old_failures):
                reason = f"with the whole change, `{self.command}` fails, though it had just passed, so it is flaky"
                raise self._not_shown(Fault.BY_CHANCE, reason, run)

    async def _must_fail(self, after: Run) -> list[Run]:
        """Returns the runs without the fix, of which enough have failed."""
        applied = " with only the test files applied" if self._without_fix != BASE else ""
        untested = "" if self._patch.tests else "it changes no test, and "
        where = f"{untested}on the base{applied}, `{self.command}`"
        first = await self._first_run_without_fix(after, where)
        await self._collect("before")
        sign = sign_of(first, after)
        if sign is Sign.HANGS and 4 * after.seconds > self._seconds:
            reason = f"{where} did not end by itself. That proves nothing, as it takes nearly as long with the fix"
            raise self._not_shown(Fault.BY_CHANCE, reason, first)
        if sign is Sign.HANGS:
            self._notes.append(f"It was given {self._seconds:g} s, and takes {after.seconds:.1f} s with the fix.")
            return [first]

        runs = [first]
        failures = int(sign is Sign.FAILS)
        while not self._is_enough(runs, failures, after):
            runs.append(await self._checkout.run(self.command, self._seconds))
            failures += sign_of(runs[-1], after) is not Sign.PASSES
        if not failures:
            reason = f"{where} passes without the fix" + (f", in all of {len(runs)} runs" if self._may_be_flaky else "")
            if after.results.failed:
                reason += f", apart from what fails with the fix too: {as_code(*listed(after.results.failed))}"
            raise self._not_shown(Fault.PASSES_ANYWAY, reason, first, "" if self._may_be_flaky else _SAY_FLAKY)
        if failures < min(len(runs), _FEWEST_FLAKE_FAILURES):
            reason = f"{where} is flaky, and fails in only {failures} of {len(runs)} runs, which proves nothing"
            raise self._not_shown(Fault.BY_CHANCE, reason, first, "Make the test fail more often.")
        if failures == len(runs) and self._is_worth_repeating(after):
            await self._must_ignore_comments(where, after)
        return runs

    async def _first_run_without_fix(self, after: Run, where: str) -> Run:
        """Runs the tests alone. If they cannot load, or nothing tells that, they get the new names that they use."""
        patch = self._patch
        self._checkout.say(f"Without the fix: {self.command}")
        run = await self._run_if_it_builds(self._without_fix)
        sign = sign_of(run, after) if run else Sign.NOT_LOADED
        is_in_doubt = run and sign is Sign.FAILS and not run.results.failed and patch.new_names & patch.words_of_tests
        if run and sign is not Sign.NOT_LOADED and not is_in_doubt:
            return run
        loadable = await asyncio.to_thread(patch.tests_with_what_they_need) if patch.code else self._without_fix
        if loadable != self._without_fix:
            second = await self._run_if_it_builds(loadable)
            if second and sign_of(second, after) in (Sign.FAILS, Sign.HANGS):
                self._notes.append("To load without the fix, the tests were given the new definitions that they use.")
                self._without_fix = loadable
                return second
        elif run and is_in_doubt:
            return run
        reason = f"{where} fails only because the test cannot be found or loaded, so it shows no fault in the old code"
        advice = " ".join([*self._notes, "It must fail on the behaviour itself."])
        raise NotShown(Fault.NOT_LOADED, reason, run.excerpt() if run else "", advice)

    async def _run_if_it_builds(self, variant: Variant) -> Run | None:
        try:
            return await self._checkout.run_afresh(self.command, variant, self._seconds)
        except CannotBuild:
            return None

    def _is_enough(self, runs: list[Run], failures: int, after: Run) -> bool:
        if not self._may_be_flaky and failures in (0, len(runs)):
            return len(runs) >= (self._runs(after) if self._is_worth_repeating(after) else 1)
        is_out_of_time = 4 * sum(run.seconds for run in runs) > self._checkout.site.repo.timeout_seconds
        return failures >= _FLAKE_FAILURES or len(runs) >= (2 if failures else 1) * _FLAKE_RUNS or is_out_of_time

    async def _must_ignore_comments(self, where: str, after: Run) -> None:
        """Refuses a test that passes once the fix's lines stand in the old code as comments."""
        if not await self._plant_comments(is_fixed=False):
            return
        passed = 0
        while sign_of(run := await self._checkout.run(self.command, self._seconds), after) is Sign.PASSES:
            passed += 1
            if passed == _FEWEST_FLAKE_FAILURES:
                raise self._not_shown(Fault.READS_THE_SOURCE, f"{where} passes {_TESTS_THE_TEXT}", run)
        if passed and not self._may_be_flaky:
            raise self._not_shown(Fault.BY_CHANCE, f"{where} is flaky", run, _SAY_FLAKY)

    def _must_be_repaired(self, before: Run, after: Run) -> None:
        """Refuses a change that only keeps the failing tests from running."""
        old = before.results
        new = after.results
        if skipped := (new.skipped - old.skipped) & (old.failed + old.passed + Counter({UNNAMED: old.failed.total()})):
            fault = f"skips {as_code(*listed(skipped))}"
        elif old.failed and not old.failed & new.passed and new.passed.total() <= old.passed.total():
            fault = f"does not pass {as_code(*listed(old.failed))}"
        else:
            return
        raise self._not_shown(Fault.STILL_FAILS, f"with the whole change, `{self.command}` {fault}", after)

    async def _must_come_from_a_test(self, before: Run) -> None:
        """Refuses an author's command that tells the fix from the base all by itself, without any test."""
        checkout = self._checkout
        patch = self._patch
        if patch.tests and patch.code:
            if not await self.passes_with(patch.without(patch.tests)):
                return
            on_the_base = await checkout.run_on_the_base(self.command)
            if passes(on_the_base) or before.results.failed - on_the_base.results.failed:
                return
        elif patch.tests:
            return
        check = commands.check_for(checkout.site.repo, patch.paths)
        if not (check and before.results.failed and (await checkout.run_on_the_base(check)).results.failed):
            reason = f"`{self.command}` fails without any test of the change, so no test would keep the bug away"
            raise NotShown(Fault.NO_TEST, reason, advice="Add a regression test, and run that.")

    def _still_fails(self, run: Run) -> NotShown:
        found = run.results
        where = f"with the whole change, `{self.command}`"
        if not run.finished:
            return self._not_shown(Fault.STILL_FAILS, f"{where} did not end by itself", run)
        if run.code in NOT_FOUND:
            return self._not_shown(Fault.STILL_FAILS, f"{where} could not be run", run)
        if found.not_loaded - self._old_failures and not found.failed:
            return self._not_shown(Fault.STILL_FAILS, f"{where} fails, as a test cannot be found or loaded", run)
        if failed := found.broken - self._old_failures:
            return self._not_shown(Fault.STILL_FAILS, f"{where} fails in {as_code(*listed(failed))}", run)
        return self._not_shown(Fault.STILL_FAILS, f"{where} {'passes no test' if run.ok else 'fails'}", run)

    def _not_shown(self, fault: Fault, reason: str, run: Run, advice: str = "") -> NotShown:
        output = run.excerpt(run.results.broken - self._old_failures)
        return NotShown(fault, reason, output, " ".join([*self._notes, advice]))

    def _is_worth_repeating(self, after: Run) -> bool:
        """A slow check is not repeated just because it stands in for a missing `test`."""
        return not self.is_the_check or after.seconds < _QUICK_SECONDS

    def _runs(self, after: Run) -> int:
        uses_chance = self._may_be_flaky or any(
            _CHANCE.search(line) for edit in self._patch.tests for line in edit.added
        )
        return max(self._claim.runs, _RUNS_OF_A_CHANCY_TEST if uses_chance and after.seconds < _QUICK_SECONDS else 0)

    async def _plant_comments(self, is_fixed: bool) -> bool:
        """Gives the source the other side's lines as comments. Returns False if no file can have any."""
        grafted = {} if is_fixed else dict(self._without_fix.texts)
        texts = {}
        for edit in self._patch.code[:_MOST_FILES_WITH_COMMENTS]:
            whole = self._patch.inline.get(edit.path, edit)
            own, other = (whole.new, whole.old) if is_fixed else (whole.old, whole.new)
            own = SourceFile(edit.path, grafted.get(edit.change, own.text))
            if text := await asyncio.to_thread(own.with_comments, other):
                texts[edit.path] = text
        if texts:
            await self._checkout.overwrite(texts)
        return bool(texts)

    async def _collect(self, when: Literal["before", "after"]) -> None:
        files = await self._checkout.files_left()
        self.pictures += [Picture(when, name, data) for name, data in files.items() if data]
        if left_out := [name for name, data in files.items() if not data]:
            self._notes.append(
                f"A run may leave 6 pictures of 2 MB. These from {when} are left out: {as_code(*left_out)}."
            )

"""Proves a change. Its steps come in the order of their cost, so that a caller can stop at the first that it minds."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from superagent.execution.paths import matches
from superagent.execution.site import Site
from superagent.proof import commands, harness, questions
from superagent.proof.checkout import CannotBuild, ProofCheckout
from superagent.proof.commands import Invocation
from superagent.proof.patch import Edit, Patch
from superagent.proof.regressions import run_and_compare
from superagent.proof.reproducing import Reproducer
from superagent.proof.verdict import Claim, NotShown, Verdict
from superagent.store.documents import CheckRun
from superagent.store.kinds import CheckVerdict

_MOST_FILES_TRIED = 4
_MOST_COMMITS_READ = 50


async def prove(
    checkout: ProofCheckout, patch: Patch, claim: Claim | None, veto: Callable[[Verdict], None] = lambda verdict: None
) -> Verdict:
    """Returns what the runs show. `veto` sees the Verdict so far after each step, and may raise to end the Proof."""
    await checkout.send()
    prover = _Prover(checkout, patch, claim)
    for step in (prover.reproduce, prover.run_old_test_files, prover.run_check, prover.run_old_suite, prover.ask):
        await step()
        veto(prover.verdict)
    return prover.verdict


async def claim_of(site: Site, patch: Patch) -> Claim:
    """Returns what a change claims by itself: that the tests which it adds or edits fail without the rest of it."""
    repo = site.repo
    tests = [edit.path for edit in patch.tests if not edit.deletes]
    in_suites = [path for path in tests if any(matches(path, suite.patterns) for suite in repo.suites)]
    # If none of the files is plainly one for a runner, the check finds the tests that use them.
    if commands.check_for(repo, patch.paths):
        tests = commands.runnable(tests) or in_suites
    commits = await site.repository.mirror.log(f"-n{_MOST_COMMITS_READ}", f"{patch.before}..{patch.commit}")
    return Claim(tests=tuple(tests), description="\n".join(commit.message for commit in commits))


class _Prover:
    def __init__(self, checkout: ProofCheckout, patch: Patch, claim: Claim | None) -> None:
        self.verdict = Verdict()
        self._checkout = checkout
        self._patch = patch
        self._claim = claim or Claim()
        self._reproducer = Reproducer(checkout, patch, claim) if claim else None
        self._check = commands.check_for(checkout.site.repo, patch.paths)
        # Without a change of the code, the old tests would do what they do on the base.
        self._old_tests = patch.edited_tests if patch.code else []

    async def reproduce(self) -> None:
        if not self._reproducer:
            return
        try:
            self.verdict = replace(self.verdict, reproduction=await self._reproducer.show())
        except NotShown as refusal:
            self.verdict = replace(self.verdict, not_shown=refusal)
        self.verdict = replace(self.verdict, pictures=tuple(self._reproducer.pictures))

    async def run_old_test_files(self) -> None:
        """Runs the edited test files as the base has them, if they can be run without the whole check."""
        files = [edit.path for edit in self._old_tests]
        runnable = [path for path in commands.runnable(files) if path not in self._patch.inline]
        if not runnable or (runnable != files and self._check):
            return
        named = [test.partition("::")[0] for test in self._claim.tests]
        command = commands.test_for(self._checkout.site.repo, runnable)
        command = command or commands.widened(self._claim.reproduce, named, runnable)
        if command and (not self._check or (await self._checkout.run_on_the_base(command)).results.passed):
            await self._run_old_tests(command)

    async def run_check(self) -> None:
        if not self._check:
            return
        patch = self._patch
        reproducer = self._reproducer
        self._checkout.say(f"The check: {self._check}")
        check = await run_and_compare(
            self._checkout,
            self._check,
            patch.whole,
            renamed_unless=self.verdict.reproduction.failing if patch.edited_tests else None,
            done=reproducer.after if reproducer and reproducer.is_the_check else None,
        )
        self.verdict = replace(self.verdict, check=check)

    async def run_old_suite(self) -> None:
        """Runs the check with the base's tests, where a helper or data is edited or no narrower command is known."""
        if self._old_tests and self._check and not self.verdict.breaks_something:
            await self._run_old_tests(self._check)

    async def ask(self) -> None:
        """Finds the questions. If a script of the check is changed, the check also runs with the base's script."""
        patch = self._patch
        is_shown = bool(self.verdict.reproduction.reproduce)
        scripts: list[Edit] = []
        spare: list[Edit] = []
        if len(patch.code) > 1 or not is_shown:
            run_by_check = await harness.files_of(self._checkout.site.repository.mirror, patch.before, self._check)
            scripts = [edit for edit in patch.code if edit.path in run_by_check]
        if is_shown and len(patch.code) > 1 and self._can_try_without_files():
            spare = await self._spare(patch.code if len(patch.code) <= _MOST_FILES_TRIED else scripts)
            scripts = [edit for edit in scripts if edit in spare]
        if is_shown and 0 < len(scripts) < len(patch.code) and not self.verdict.breaks_something:
            await self._run_old_scripts(scripts)

        asked = await asyncio.to_thread(questions.on_any_change, patch, spare, scripts)
        if self._reproducer and is_shown:
            asked += await asyncio.to_thread(questions.on_a_fix, patch, self._reproducer.has_report)
        self.verdict = replace(self.verdict, questions=questions.limited(asked))

    def _can_try_without_files(self) -> bool:
        """That would cost too much if the reproduction is the check, and one run says nothing about a flake."""
        assert self._reproducer
        return not self._reproducer.is_the_check and self.verdict.reproduction.kind != "flake"

    async def _spare(self, edits: list[Edit]) -> list[Edit]:
        assert self._reproducer
        self._checkout.say("Trying the test without each changed file.")
        return [edit for edit in edits if await self._reproducer.passes_with(self._patch.without([edit]))]

    async def _run_old_tests(self, command: Invocation) -> None:
        """New test files are left out too, since they may need the new version of a helper."""
        patch = self._patch
        self._checkout.say(f"The tests as the base has them: {command}")
        new_tests = [edit for edit in patch.tests if commands.runnable([edit.path])]
        variant = patch.without([*self._old_tests, *new_tests])
        self._old_tests = []
        try:
            run = await run_and_compare(self._checkout, command, variant, by_report=True)
        except CannotBuild as failure:
            run = CheckRun(command="setup", verdict=CheckVerdict.FAILED, output=str(failure))
        if run.verdict is CheckVerdict.FAILED or run.gone:
            self.verdict = replace(self.verdict, changed=_casualties(run), changed_output=run.output)

    async def _run_old_scripts(self, scripts: list[Edit]) -> None:
        self._checkout.say("The check, with its scripts as the base has them.")
        try:
            run = await run_and_compare(self._checkout, self._check, self._patch.without(scripts))
        except CannotBuild:
            return
        # If only the new tests fail, the script is a part of the fix. Otherwise it leaves out what would fail.
        if run.verdict is CheckVerdict.FAILED and not {*_casualties(run)} <= {*self.verdict.reproduction.failing}:
            check = replace(self.verdict.check, gone=_casualties(run), output=run.output)
            self.verdict = replace(self.verdict, check=check)


def _casualties(run: CheckRun) -> tuple[str, ...]:
    return run.new_failures or run.gone or (run.command,)

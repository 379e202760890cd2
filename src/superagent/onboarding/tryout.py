"""Runs Recipes in the sandbox, and keeps of them what works."""

import posixpath
import re
import shlex
import socket
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from superagent.config.repos import Repo
from superagent.execution.building import SetupFailed
from superagent.execution.paths import matches
from superagent.execution.site import PROOF, Access
from superagent.machine.proxy import is_private
from superagent.onboarding import detecting, runners
from superagent.onboarding.detecting import Part
from superagent.onboarding.formatters import Formatter
from superagent.onboarding.recipes import TEST_FILES, Recipe, Runner, Table, Tests, as_one
from superagent.onboarding.watching import Watcher, cause_in
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout, ServiceFailed
from superagent.proof.commands import Invocation
from superagent.proof.runs import Run
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem, Refused
from superagent.util.text import one_line

_USABLE = 0.5
_GOOD_ENOUGH = 0.95
_MOST_REPAIRS = 5
_SAMPLES = 5
_STUB_CHARS = 200
_FORMAT_SECONDS = 60
_USUAL_PLACES = ("/test*/", "__tests__/", "/src/")
_TESTS_IN_A_FILE = 20
_STEP_BEGINS = re.compile(r"\[step \d+ of \d+\]")
_SERVICE_FAILS = re.compile(r"\[The service (\S+) ")


@dataclass(frozen=True)
class Failure:
    command: str
    output: str

    @property
    def cause(self) -> str:
        return cause_in(self.output)


@dataclass(frozen=True)
class Scored:
    recipe: Recipe
    """If it works, it has only the steps, services and commands that have been seen to."""
    score: float = 0
    """The share of its tests that pass."""
    failure: Failure | None = None
    broken_setup: tuple[str, ...] = ()
    """The steps of its `setup` up to the one that has failed."""

    @property
    def works(self) -> bool:
        return self.score >= _USABLE

    @property
    def is_good(self) -> bool:
        """Whether so few tests fail that nothing else is worth a try."""
        return self.score >= _GOOD_ENOUGH

    def rules_out(self, other: Recipe) -> bool:
        """Whether it has shown that another Recipe for the same tests is not worth a try."""
        if self.is_good:
            return True
        if other.image != self.recipe.image:
            return False
        if self.broken_setup:
            return other.setup[: len(self.broken_setup)] == self.broken_setup
        return self.recipe.lacks_a_service  # No other way to install makes up for that.


@dataclass
class Tryout:
    bench: Workbench
    root: Path
    say: Callable[[str], None]
    fixed: Table = field(default_factory=dict)
    """Settings of the repository that hold whatever is found."""
    commit: str = ""
    """The commit that `root` has, if that is not the base."""
    worker_usd: float = 0
    """What Workers may still spend on working out commands."""
    hosts: set[str] = field(default_factory=set)
    """The hosts that a `setup` has used."""
    failures: list[Failure] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._watcher = Watcher(self.bench.machine, self.say)

    async def best_of(self, part: Part, beside: Sequence[Recipe] = ()) -> Scored:
        """`beside` are Recipes that work, and that these build on."""
        attempts: list[Scored] = []
        for recipe in part:
            if not any(attempt.rules_out(recipe) for attempt in attempts):
                attempts.append(await self._try(recipe, beside))
        # If none works, one without an image at least leaves a Worker something to work in.
        return max(attempts, key=lambda attempt: (attempt.score, not attempt.recipe.image))

    async def formats(self, formatter: Formatter, recipes: Sequence[Recipe]) -> bool:
        """Whether a formatter runs, and agrees with how the repository is formatted now."""
        samples = formatter.samples(detecting.project_at(self.root))
        if not samples:
            return False
        bare = [replace(_marked(recipe), services=()) for recipe in recipes]  # As it was tried, its build is cached.
        files = shlex.join(f"./{sample}" for sample in samples)
        command = formatter.command.replace("{files}", files)
        self.say(f"Trying a formatter: {formatter.command}")
        async with self.bench.trial(self.repo_with(bare), self.commit) as trial:
            try:
                await self._arrange(trial)
            except (Problem, Refused) as failure:
                self._failed("setup", str(failure))
                return False
            own_hosts: set[str] = set()  # They count only if the formatter is kept.
            trial.site.hosts_of_setup = own_hosts
            installed = await trial.site.shell("formatter", formatter.install, which=PROOF, access=Access.SETUP)
            if not installed.ok:
                self._failed(formatter.install, installed.text)
                return False
            run = await trial.run(Invocation.of(command), _FORMAT_SECONDS)
            if run.finished and not run.ok:  # pre-commit fails whenever it has changed a file.
                run = await trial.run(Invocation.of(command), _FORMAT_SECONDS)
            if not run.ok:
                self._failed(command, f"{run.text}\n[{run.status}]")
                return False
            changed = await trial.run(Invocation.of(f"git diff --name-only -- {files}"))
        if len(changed.text.splitlines()) == len(samples):
            self.say("    It would reformat files that nobody has touched.")
            return False
        self.hosts |= own_hosts
        return True

    def repo_with(self, recipes: Sequence[Recipe]) -> Repo:
        return Repo.model_validate(detecting.table_for(self.root, recipes) | self.fixed)

    def allow_hosts(self) -> list[str]:
        """Returns the hosts that `setup` has used. One at a private address is reached only if that is listed too."""
        found = sorted(self.hosts)
        for place in [urlsplit(f"//{host}") for host in found]:
            with suppress(OSError):
                addresses = {str(info[4][0]) for info in socket.getaddrinfo(place.hostname, None, socket.AF_INET)}
                port = f":{place.port}" if place.port else ""
                found += [address + port for address in sorted(filter(is_private, addresses))]
        return list(dict.fromkeys(found))

    async def _try(self, recipe: Recipe, beside: Sequence[Recipe], repairs: int = _MOST_REPAIRS) -> Scored:
        self.say(f"Trying {recipe.source}")
        for step in recipe.setup:
            self.say(f"  {one_line(step, 200)}")
        broken: tuple[str, ...] = ()
        async with self.bench.trial(self.repo_with([*beside, _marked(recipe)]), self.commit) as trial:
            try:
                return await self._run_tests(trial, recipe)
            except ServiceFailed as failure:
                repaired = self._without_failed_service(recipe, str(failure))
            except SetupFailed as failure:
                broken = await self._steps_up_to_failure(recipe, failure)
                repaired = _without_step(recipe, broken[-1], self.failures[-1].cause) if broken else None
            except (Problem, Refused) as failure:
                self._failed(recipe.image or recipe.source, str(failure))
                repaired = None
        if repaired and repairs:
            return await self._try(repaired, beside, repairs - 1)
        return Scored(recipe, 0, self.failures[-1], broken)

    async def _arrange(self, trial: ProofCheckout) -> None:
        trial.site.hosts_of_setup = self.hosts
        async with self._watcher.watching(is_a_suite=False):
            await trial.arrange()

    async def _steps_up_to_failure(self, recipe: Recipe, failure: SetupFailed) -> tuple[str, ...]:
        output = await self._watcher.output_of_setup()
        outputs = _STEP_BEGINS.split(output)
        steps = recipe.setup[: len(outputs) - 1]
        self._failed(steps[-1] if steps else "setup", outputs[-1].strip() or str(failure))
        return steps

    def _without_failed_service(self, recipe: Recipe, notice: str) -> Recipe | None:
        """Goes on to the next way to start the first service that has failed, or else does without it."""
        _, name, log, *_ = [*_SERVICE_FAILS.split(notice), "", ""]
        cause = self._failed(f"the service {name}", log or notice)
        if name not in (ways[0]["name"] for ways in recipe.services):
            return None
        services = [ways[1:] if ways[0]["name"] == name else ways for ways in recipe.services]
        if all(services):
            return replace(recipe, services=tuple(services))
        left_out = (*recipe.left_out, f"the service {name} is missing: it does not start here ({cause})")
        return replace(recipe, services=tuple(filter(None, services)), left_out=left_out, lacks_a_service=True)

    async def _run_tests(self, trial: ProofCheckout, recipe: Recipe) -> Scored:
        earlier_failures = len(self.failures)
        kept = []
        scores = []
        left_out = list(recipe.left_out)
        for tests in recipe.tests:
            score, runner = await self._best_runner(trial, tests)
            scores.append(score)
            if score < _USABLE:
                left_out.append(f"`{runner.check}`: most of its tests fail here")
                continue
            kept.append(replace(tests, runners=(runner,)))
            if score < 1:
                left_out.append(f"`{runner.check}`: some of its tests fail here already, so those guard no change")
        failure = next(iter(self.failures[earlier_failures:]), None)
        if not kept:
            return Scored(recipe, max(scores, default=0), failure)
        score = max(_USABLE, sum(scores) / len(scores))
        return Scored(replace(recipe, tests=tuple(kept), left_out=tuple(left_out)), score, failure)

    async def _best_runner(self, trial: ProofCheckout, tests: Tests) -> tuple[float, Runner]:
        runs: dict[str, Run] = {}
        for check in dict.fromkeys(runner.check for runner in tests.runners):
            runs[check] = await self._run(trial, tests.path, check)
            if _share_that_passes(runs[check]) >= _GOOD_ENOUGH:
                break
        check = max(runs, key=lambda command: _share_that_passes(runs[command]))
        score = _share_that_passes(runs[check])
        for runner in tests.runners:
            is_worth_a_try = runner.check == check and runner.test and score >= _USABLE
            if is_worth_a_try and await self._runs_single_files(trial, tests, runner, runs[check]):
                return score, runner
        return score, Runner(check)

    async def _runs_single_files(self, trial: ProofCheckout, tests: Tests, runner: Runner, whole: Run) -> bool:
        project = detecting.project_at(self.root).inside(tests.path)
        samples = commands.runnable([file for file in project.files if matches(file, TEST_FILES[tests.language])])
        if "{tests}" not in runner.test or not samples:
            return True
        sizes = {file: len(project.text(file)) for file in samples}
        for sample in likeliest_first(sizes, runner)[:_SAMPLES]:
            run = await self._run(trial, tests.path, runner.test.replace("{tests}", shlex.quote(sample)))
            # A file with no test in it passes whatever the command is.
            if run.results.passed or (_share_that_passes(run) and not whole.results.passed):
                return True
        return False

    async def _run(self, trial: ProofCheckout, folder: str, command: str) -> Run:
        await self._arrange(trial)  # As in a Proof, a command finds nothing that an earlier one has left.
        self.say(f"  {command}" + ("" if folder == "." else f"  (in {folder})"))
        async with self._watcher.watching(is_a_suite=True):
            run = await trial.run(Invocation.of(command, folder))
        score = _share_that_passes(run)
        if run.results.passed:
            self.say(f"    Tests passed: {run.results.passed.total():,}. Failed: {run.results.broken.total():,}.")
        elif score:
            self.say("    It passes.")
        output = f"{run.text}\n[{run.status}]"
        if score < _GOOD_ENOUGH:
            self._failed(command, output)
        elif score < 1:
            self.failures.append(Failure(command, output))
        return run

    def _failed(self, command: str, output: str) -> str:
        failure = Failure(command, output)
        self.failures.append(failure)
        self.say(f"    It fails: {failure.cause}")
        return failure.cause


def _marked(recipe: Recipe) -> Recipe:
    """Has each step of `setup` announce itself, so that the one which fails can be told."""
    steps = enumerate(map(as_one, recipe.setup), 1)
    marked = (f"echo '[step {number} of {len(recipe.setup)}]' && {step}" for number, step in steps)
    return replace(recipe, setup=tuple(marked))


def likeliest_first(sizes: Mapping[str, int], runner: Runner) -> list[str]:
    """Orders test files, given with their sizes, to try a runner on. Small ones are quick, but the smallest are stubs.

    A whole folder may be of examples or browser tests, so folders take turns.
    """
    turns = Counter[str]()
    ranks = {}
    for file in sorted(sizes, key=lambda file: (sizes[file], file)):
        folder = posixpath.dirname(file)
        turns[folder] += 1
        is_a_stub = sizes[file] < _STUB_CHARS
        is_unlikely = is_a_stub or bool(runners.FOR_A_BROWSER.search(file))
        ranks[file] = (not matches(file, runner.paths), is_unlikely, turns[folder], not matches(file, _USUAL_PLACES))
    return sorted(ranks, key=ranks.__getitem__)


def _without_step(recipe: Recipe, step: str, cause: str) -> Recipe | None:
    """A CI does more than its tests need. But without an install, or a step of our own, nothing can work."""
    if not recipe.is_from_ci or runners.INSTALLS.search(step):
        return None
    setup = tuple(other for other in recipe.setup if other != step)
    return replace(recipe, setup=setup, left_out=(*recipe.left_out, f"`{step}`: it fails here ({cause})"))


def _share_that_passes(run: Run) -> float:
    found = run.results
    if not run.finished:
        return 0
    if not found:
        return float(run.ok and "Ran 0 tests" not in run.text)
    if not found.broken:
        return float(run.ok and bool(found.passed))
    passed = found.passed.total()
    return passed / (passed + found.failed.total() + _TESTS_IN_A_FILE * found.not_loaded.total())

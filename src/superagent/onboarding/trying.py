"""Runs the candidates of each Recipe in the sandbox, and keeps those that work."""

import posixpath
import shlex
import socket
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from superagent.config.repos import Folder, Repo
from superagent.execution.paths import matches
from superagent.machine.proxy import is_private
from superagent.onboarding import detecting
from superagent.onboarding.detecting import Table
from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Recipe, Runner
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout, ServiceFailed
from superagent.proof.commands import Invocation
from superagent.proof.runs import Run
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem, Refused
from superagent.util.text import clip_output, one_line

_PASSES = 1.0
_USABLE = 0.5
_GOOD_ENOUGH = 0.98
_REQUEST = """Work out how this repository is installed and tested in this sandbox. Change and propose nothing.
Its setup will have the network, and its tests will not. Only this folder and $HOME are kept from setup.
Report `done`, with TOML and nothing else in `details`:

setup = "installs all that the tests need"
check = "runs the whole test suite, if it can with a JUnit XML report in junit.xml"
test = "runs only the test files that stand in for {tests}"

These have been tried:

"""


@dataclass(frozen=True)
class ScoredRecipe:
    recipe: Recipe
    """It has only the candidates that did best."""
    score: float = 0
    """The share of its tests that pass."""

    @property
    def works(self) -> bool:
        return self.score >= _USABLE


@dataclass
class Tryout:
    bench: Workbench
    root: Path
    ci: Hints
    say: Callable[[str], None]
    fixed: Table = field(default_factory=dict)
    """Settings of the repository that hold whatever is found."""
    commit: str = ""
    """The commit that `root` has, if that is not the base."""
    hosts: set[str] = field(default_factory=set)
    """The hosts that a `setup` has used."""
    failures: list[str] = field(default_factory=list)

    async def best_of(self, recipe: Recipe) -> ScoredRecipe:
        best = ScoredRecipe(detecting.first_guess(recipe))
        for setup in dict.fromkeys(recipe.setups):
            try:
                outcome = await self._try(replace(recipe, setups=[setup]))
            except ServiceFailed as failure:
                self._failed("Its services", str(failure))
                self.say("Trying it without the services of its CI.")
                self.ci.services = []
                self.ci.env = {}
                outcome = await self._try(replace(recipe, setups=[setup]))
            best = outcome if outcome.score > best.score else best
            if best.score >= _GOOD_ENOUGH:
                break
        return best

    def repo_with(self, recipes: Sequence[Recipe]) -> Repo:
        return Repo.model_validate(detecting.table_for(self.root, recipes, self.ci) | self.fixed)

    async def ask_a_worker(self, recipe: Recipe) -> Recipe | None:
        """Has a Worker look for the commands. They are only its suggestion until they have been tried."""
        from superagent.trials import rehearsal

        self.say("Asking a Worker to work out the commands.")
        bare = replace(recipe, setups=[""], runners={})
        repo = Repo.model_validate(
            detecting.table_for(self.root, [bare], self.ci) | {"allow_hosts": ["*", *self.allow_hosts()]}
        )
        settings = self.bench.settings
        text = _REQUEST + "\n\n".join(self.failures[-6:])
        answer = await rehearsal.ask_a_worker(
            settings, self.bench.folder / "worker", repo, "Find the test commands", text, settings.budget.task_usd
        )
        with suppress(tomllib.TOMLDecodeError, KeyError):
            found = tomllib.loads("\n".join(line for line in answer.details.splitlines() if line[:3] != "```"))
            runner = Runner(str(found["check"]), str(found.get("test", "")))
            return replace(recipe, path=".", setups=[str(found.get("setup", ""))], runners={".": [runner]})
        self.say(f"The Worker found none: {one_line(answer.summary, 300)}")
        return None

    def allow_hosts(self) -> list[str]:
        """Returns the hosts that `setup` has used. One at a private address is reached only if that is listed too."""
        found = sorted(self.hosts)
        for place in [urlsplit(f"//{host}") for host in found]:
            with suppress(OSError):
                addresses = {str(one[4][0]) for one in socket.getaddrinfo(place.hostname, None, socket.AF_INET)}
                found += [f"{one}:{place.port}" if place.port else one for one in sorted(filter(is_private, addresses))]
        return list(dict.fromkeys(found))

    async def _try(self, recipe: Recipe) -> ScoredRecipe:
        async with self.bench.trial(self.repo_with([recipe]), self.commit) as trial:
            trial.site.hosts_of_setup = self.hosts
            self.say(
                f"{recipe.name}{'' if recipe.path == '.' else f' in {recipe.path}'}: {recipe.setups[0] or 'no setup'}"
            )
            try:
                await trial.arrange()
            except (Problem, Refused) as failure:
                if isinstance(failure, ServiceFailed) and self.ci.services:
                    raise
                self._failed(recipe.setups[0], str(failure))
                return ScoredRecipe(recipe)
            chosen = {path: await self._best_runner(trial, recipe, path) for path in recipe.runners}
        runners = {path: [runner] for path, (score, runner) in chosen.items() if score >= _USABLE}
        return ScoredRecipe(replace(recipe, runners=runners), sum(score for score, _ in chosen.values()) / len(chosen))

    async def _best_runner(self, trial: ProofCheckout, recipe: Recipe, path: str) -> tuple[float, Runner]:
        folder = Folder(path=posixpath.join(recipe.path, path))
        scores: dict[str, float] = {}
        for check in dict.fromkeys(runner.check for runner in recipe.runners[path]):
            scores[check] = await self._score(trial, folder, check, recipe.written_tests)
            if scores[check] >= _GOOD_ENOUGH:
                break
        check = max(scores, key=scores.__getitem__)
        files = detecting.project_at(self.root).inside(folder.path).files
        samples = commands.runnable(sorted(one for one in files if matches(one, recipe.test_files)))
        for runner in (one for one in recipe.runners[path] if one.check == check and one.test and scores[check]):
            if "{tests}" not in runner.test or not samples:
                return scores[check], runner
            # The tests' own folder comes first, since a file elsewhere may be an example that the suite leaves out.
            for sample in sorted(samples, key=lambda one: (not matches(one, ("test*/", "__tests__/", "src/")), one))[
                :3
            ]:
                if await self._score(trial, folder, runner.test.replace("{tests}", shlex.quote(sample))):
                    return scores[check], runner
        return scores[check], Runner(check)

    async def _score(self, trial: ProofCheckout, folder: Folder, command: str, written_tests: int = 0) -> float:
        self.say(f"  {command}" + ("" if folder.path == "." else f"  (in {folder.path})"))
        run = await trial.run(Invocation.of(command, folder.path))
        score = _share_that_passes(run)
        if not score:
            self._failed(command, run.excerpt())
        else:
            failing = f", and {run.results.broken.total()} fail" if run.results.broken else ""
            self.say(f"    {run.results.passed.total():,} tests pass{failing}." if run.results else "    It passes.")
        if score > _USABLE and run.results and 10 * (run.results.passed + run.results.skipped).total() < written_tests:
            self.say(f"    That is few of the {written_tests:,} that are written, so another command may be better.")
            return _USABLE
        return score

    def _failed(self, command: str, output: str) -> None:
        self.failures.append(f"$ {command}\n{clip_output(output, 1500)}")
        self.say(f"    It fails: …{one_line(output[-300:], 300)}")


def _share_that_passes(run: Run) -> float:
    found = run.results
    if not found:
        return _PASSES if run.ok and "Ran 0 tests" not in run.text else 0
    if run.ok or not found.broken:
        return _PASSES if run.ok and found.passed else 0
    # A file that cannot be loaded stands for many tests.
    return found.passed.total() / (found.passed.total() + found.failed.total() + 50 * found.not_loaded.total())

"""Adds a CI job's browser tests to the commands that work, as a suite. They are too slow to be part of `check`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from superagent.onboarding.ci.browser_jobs import BrowserJob
from superagent.onboarding.recipes import Language, Recipe, Runner, Tests, as_one
from superagent.onboarding.tryout import Tryout

_SAMPLES = 3


async def suite_of(job: BrowserJob, working: Sequence[Recipe], tryout: Tryout) -> Recipe:
    """Returns what the job adds to the working Recipes. If it cannot be seen to work, that is only a note on why."""
    if not job.files:
        return job.left_out("it is not clear how single ones are run")
    samples = sorted(job.files, key=lambda file: (tryout.root / file).lstat().st_size)[:_SAMPLES]
    cause = ""
    for recipe, test in _candidates(job, working):
        tests = Tests(Language.OTHER, tuple(_twice(test, sample) for sample in samples))
        tried = await tryout.best_of([replace(recipe, tests=(tests,))], beside=working)
        if not tried.is_good:
            cause = tried.failure.cause if tried.failure else ""
            continue
        if not await _spares_the_others(tried.recipe, working, tryout):
            return job.left_out("with what they need, the other tests fail")
        suite = {"patterns": list(job.patterns), "test": test}
        return replace(tried.recipe, tests=(), suites=(suite,))
    return job.left_out(f"they fail here ({cause})")


def _twice(test: str, file: str) -> Runner:
    """A Proof runs a test twice in one checkout, which not every build allows."""
    return Runner(f"for run in 1 2; do ( {test.replace('{tests}', shlex.quote(file))} ) || exit; done")


def _candidates(job: BrowserJob, working: Sequence[Recipe]) -> Iterator[tuple[Recipe, str]]:
    """Yields what to add, and the suite's command. A build is best part of that, where no other test waits for it."""
    steps = {step for recipe in working for step in recipe.setup}
    env = {name: value for recipe in reversed(working) for name, value in recipe.env.items()}
    services = {ways[0]["name"] for recipe in working for ways in recipe.services}
    added = replace(
        job.recipe,
        source=f"the browser tests of {job.recipe.source}",
        setup=tuple(step for step in job.recipe.setup if step not in steps),
        mounts=() if working[0].image else job.recipe.mounts,
        services=tuple(ways for ways in job.recipe.services if ways[0]["name"] not in services),
    )
    builds = [step for step in job.builds if step not in steps]
    differing = {name: value for name, value in added.env.items() if env.get(name, value) != value}
    exports = [f"export {name}={shlex.quote(value)}" for name, value in differing.items()]
    if builds:
        yield added, " && ".join([*exports, *map(as_one, builds), job.test])
    yield replace(added, setup=(*added.setup, *builds)), " && ".join([*exports, job.test])


async def _spares_the_others(added: Recipe, working: Sequence[Recipe], tryout: Tryout) -> bool:
    checks = [replace(tests, runners=(Runner(tests.runners[0].check),)) for other in working for tests in other.tests]
    again = replace(added, source="the other tests, with those steps added", tests=tuple(checks))
    tried = await tryout.best_of([again], beside=working)
    return tried.works and len(tried.recipe.tests) == len(checks)

"""Finds the commands for an earlier commit, at which a project was installed or tested in another way than today."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from superagent.config.repos import Repo
from superagent.onboarding import detecting
from superagent.onboarding.ci.following import PREPARE
from superagent.onboarding.recipes import Recipe
from superagent.onboarding.tryout import Tryout
from superagent.trials.scratch import scratch_folder
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem

_FOUND_ANEW = {"setup", "check", "test", "folders", "suites", "mounts", "env", "services"}
# With these, pip, uv and npm overlook what was released after a time.
_LATEST_RELEASE = ("PIP_UPLOADED_PRIOR_TO", "UV_EXCLUDE_NEWER", "npm_config_before")
_MAKES_A_VENV = re.compile(r"-m venv (~/\.local|\.?venv)(?= *(?:$|[&;)]))", re.MULTILINE)


async def commands_at(bench: Workbench, repo: Repo, commit: str) -> AsyncGenerator[Repo]:
    """Yields other commands than today's that may suit a commit, the cheapest to find first."""
    repository = bench.repository(repo)
    with suppress(Problem):
        time = await repository.mirror.time_of(commit) + timedelta(days=1)
        if repo.set_up_folders:
            folders = tuple(folder.model_copy(update={"setup": as_of(time, folder.setup)}) for folder in repo.folders)
            yield repo.model_copy(update={"setup": as_of(time, repo.setup), "folders": folders})
        today = await repository.fetch(await repository.base_branch())
        async with _checked_out(bench, repo, today) as now, _checked_out(bench, repo, commit) as then:
            is_the_same = detecting.look_at(now).parts == detecting.look_at(then).parts
        if not is_the_same and (found := await found_at(bench, repo, commit, lambda _: None, time)):
            yield found


async def found_at(
    bench: Workbench, repo: Repo, commit: str, say: Callable[[str], None], time: datetime | None = None
) -> Repo | None:
    """Does what `init` would have done at a commit, first with the releases of `time`. Returns None if that fails."""
    async with _checked_out(bench, repo, commit) as root:
        tryout = Tryout(bench, root, say, repo.model_dump(exclude=_FOUND_ANEW, exclude_defaults=True), commit)
        outcomes = []
        for part in detecting.look_at(root).parts:
            recipes = [_with_todays_surroundings(recipe, repo) for recipe in part]
            dated = [_dated(recipe, time) for recipe in recipes if time and recipe.setup and not recipe.image]
            outcomes.append(await tryout.best_of([*dated[:1], *recipes]))
        working = [outcome.recipe for outcome in outcomes if outcome.works]
        return tryout.repo_with(working) if working else None


def as_of(time: datetime, setup: str) -> str:
    """Returns a `setup` that installs the releases of a time, where the project has not pinned them."""
    return setup and f"{_limit_to(time)}\n{_with_a_new_pip(setup)}"


def _dated(recipe: Recipe, time: datetime) -> Recipe:
    return replace(recipe, setup=(_limit_to(time), *map(_with_a_new_pip, recipe.setup)))


def _limit_to(time: datetime) -> str:
    return "export " + " ".join(f"{name}={time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for name in _LATEST_RELEASE)


def _with_a_new_pip(setup: str) -> str:
    """pip knows such a limit from version 26 on, and most Pythons come with an older one."""
    return _MAKES_A_VENV.sub(r"\g<0> && \1/bin/python -m pip install -qU pip", setup)


def _with_todays_surroundings(recipe: Recipe, repo: Repo) -> Recipe:
    """Adds today's variables and services, since the CI of that time may be one that cannot be read."""
    todays = (service for service in repo.services if service.name != PREPARE)
    services = tuple((service.model_dump(exclude_defaults=True),) for service in todays)
    # Today's are known to start. The same server under another name would want the same port.
    own = tuple(ways for ways in recipe.services if not services or ways[0]["name"] == PREPARE)
    return replace(recipe, env=repo.env_values | recipe.env, services=(*services, *own))


@asynccontextmanager
async def _checked_out(bench: Workbench, repo: Repo, commit: str) -> AsyncIterator[Path]:
    async with scratch_folder() as folder:
        await bench.repository(repo).mirror.check_out(commit, folder / "checkout")
        yield folder / "checkout"

"""Finds the commands for an earlier commit, at which a project was installed or tested in another way than today."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from superagent.config.repos import Repo
from superagent.onboarding import asking, detecting
from superagent.onboarding.ci.following import PREPARE
from superagent.onboarding.detecting import Part
from superagent.onboarding.recipes import Recipe
from superagent.onboarding.tryout import Scored, Tryout
from superagent.trials.scratch import scratch_folder
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem

_FOUND_ANEW = {"setup", "check", "test", "folders", "suites", "mounts", "env", "services"}
# With these, pip, uv and npm overlook what was released after a time.
_LATEST_RELEASE = ("PIP_UPLOADED_PRIOR_TO", "UV_EXCLUDE_NEWER", "npm_config_before")
_MAKES_A_VENV = re.compile(r"-m venv (~/\.local|\.?venv)(?= *(?:$|[&;)]))", re.MULTILINE)


@dataclass
class EarlierCommands:
    bench: Workbench
    repo: Repo
    worker_usd: float = 0
    """What Workers may still spend on finding commands."""
    _last_found: Repo | None = None

    async def at(self, commit: str) -> AsyncGenerator[Repo]:
        """Yields other commands than today's that may suit a commit, the cheapest to find first."""
        if self._last_found:  # Fixes come newest first, so it is nearer in time than today's.
            yield self._last_found
        with suppress(Problem):
            time = await self.bench.repository(self.repo).mirror.time_of(commit) + timedelta(days=1)
            if self.repo.set_up_folders and not self._last_found:
                yield _repo_as_of(time, self.repo)
            if found := await self._found_at(commit, time):
                self._last_found = found
                yield found

    async def _found_at(self, commit: str, time: datetime) -> Repo | None:
        bench = self.bench
        repository = bench.repository(self.repo)
        today = await repository.fetch(await repository.base_branch())
        async with _checked_out(bench, self.repo, today) as now, _checked_out(bench, self.repo, commit) as then:
            parts = detecting.look_at(then).parts
            if parts == detecting.look_at(now).parts and self.worker_usd <= 0:
                return None
            tryout = replace(_tryout(bench, self.repo, then, commit, lambda _: None), worker_usd=self.worker_usd)
            outcomes = await asking.best_of_each(tryout, [_part_as_of(time, part, self.repo) for part in parts])
            self.worker_usd = tryout.worker_usd
            return _working(tryout, outcomes)


async def found_at(bench: Workbench, repo: Repo, commit: str, say: Callable[[str], None]) -> Repo | None:
    """Does what `init` would have done at a commit, with no model. Returns None if no commands work."""
    async with _checked_out(bench, repo, commit) as root:
        tryout = _tryout(bench, repo, root, commit, say)
        return _working(tryout, await asking.best_of_each(tryout, detecting.look_at(root).parts))


def _tryout(bench: Workbench, repo: Repo, root: Path, commit: str, say: Callable[[str], None]) -> Tryout:
    return Tryout(bench, root, say, repo.model_dump(exclude=_FOUND_ANEW, exclude_defaults=True), commit)


def _working(tryout: Tryout, outcomes: list[Scored]) -> Repo | None:
    working = [outcome.recipe for outcome in outcomes if outcome.works]
    return tryout.repo_with(working) if working else None


def as_of(time: datetime, setup: str) -> str:
    """Returns a `setup` that installs the releases of a time, where the project has not pinned them."""
    return setup and f"{_limit_to(time)}\n{_with_a_new_pip(setup)}"


def _repo_as_of(time: datetime, repo: Repo) -> Repo:
    folders = tuple(folder.model_copy(update={"setup": as_of(time, folder.setup)}) for folder in repo.folders)
    return repo.model_copy(update={"setup": as_of(time, repo.setup), "folders": folders})


def _part_as_of(time: datetime, part: Part, today: Repo) -> Part:
    """Has a part's first Recipe try the releases of a time before today's."""
    recipes = [_with_todays_surroundings(recipe, today) for recipe in part if not recipe.image]
    first = recipes[0]
    if not first.setup:
        return recipes
    return [replace(first, setup=(_limit_to(time), *map(_with_a_new_pip, first.setup))), *recipes]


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

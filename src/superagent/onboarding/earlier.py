"""Finds the commands for an earlier commit, at which a project was installed or tested in another way than today."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from superagent.config.repos import Repo
from superagent.onboarding import detecting
from superagent.onboarding.tryout import Tryout
from superagent.trials.scratch import scratch_folder
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem

_FOUND_ANEW = {"setup", "check", "test", "folders", "suites", "mounts", "env"}


async def commands_at(bench: Workbench, repo: Repo, commit: str) -> Repo | None:
    """Like `found_at`, but it also returns None if `init` would try the same today."""
    repository = bench.repository(repo)
    with suppress(Problem):
        today = await repository.fetch(await repository.base_branch())
        async with _checked_out(bench, repo, today) as now, _checked_out(bench, repo, commit) as then:
            is_the_same = detecting.look_at(now).parts == detecting.look_at(then).parts
        return None if is_the_same else await found_at(bench, repo, commit, lambda _: None)
    return None


async def found_at(bench: Workbench, repo: Repo, commit: str, say: Callable[[str], None]) -> Repo | None:
    """Does what `init` would have done at a commit. Returns None if no commands work."""
    async with _checked_out(bench, repo, commit) as root:
        tryout = Tryout(bench, root, say, repo.model_dump(exclude=_FOUND_ANEW, exclude_defaults=True), commit)
        outcomes = [await tryout.best_of(part) for part in detecting.look_at(root).parts]
        working = [outcome.recipe for outcome in outcomes if outcome.works]
        return tryout.repo_with(working) if working else None


@asynccontextmanager
async def _checked_out(bench: Workbench, repo: Repo, commit: str) -> AsyncIterator[Path]:
    async with scratch_folder() as folder:
        await bench.repository(repo).mirror.check_out(commit, folder / "checkout")
        yield folder / "checkout"

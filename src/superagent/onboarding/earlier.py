"""Finds the commands for an earlier commit, at which a project was installed or tested in another way than today."""

from superagent.config.repos import Repo
from superagent.machine.folders import remove_tree
from superagent.onboarding import detecting
from superagent.onboarding.trying import Tryout
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem

_FOUND_ANEW = {"setup", "check", "test", "folders", "mounts", "env"}


async def commands_at(bench: Workbench, repo: Repo, commit: str) -> Repo | None:
    """Does what `init` would have done at that commit. Returns None if it would try the same today, or none works."""
    repository, folder = bench.repository(repo), bench.folder / "earlier"
    try:
        today = await repository.fetch(await repository.base_branch())
        await repository.mirror.check_out(today, folder / "today")
        await repository.mirror.check_out(commit, root := folder / "then")
        recipes, ci = detecting.look_at(root)
        if recipes == detecting.look_at(folder / "today")[0]:
            return None
        tryout = Tryout(bench, root, ci, lambda _: None, repo.model_dump(exclude=_FOUND_ANEW), commit)
        outcomes = [await tryout.best_of(recipe) for recipe in recipes]
        working = [outcome.recipe for outcome in outcomes if outcome.works]
        return tryout.repo_with(working) if working else None
    except Problem:
        return None
    finally:
        remove_tree(folder)

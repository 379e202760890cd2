"""Has a Worker work out the commands that neither the CI nor the usual ways have given."""

import re
import uuid
from dataclasses import replace

from superagent.config import repo_file
from superagent.onboarding import detecting
from superagent.onboarding.ci.following import PREPARE
from superagent.onboarding.recipes import Recipe
from superagent.onboarding.tryout import Scored, Tryout
from superagent.trials import rehearsal
from superagent.util.errors import Problem
from superagent.util.text import clip_output, fenced, one_line

_ATTEMPTS = 2
_REQUEST = """Work out how this repository is installed and tested in this sandbox. Change and propose nothing.
Keep as close to its CI as you can ({source}). You are not root, and there is no Docker.
`setup` will run in a clean checkout with an empty $HOME, with the network and without services. Only the checkout and
$HOME are kept from it, and ~/.local/bin is on PATH. Then the services start in order, and the tests run offline.
Report `done`, with TOML and nothing else in `details`:

setup = "installs all that the tests need"
check = "runs the whole test suite, and says how each test went"
test = "runs only the test files that stand in for {{tests}}"
env = {{ NAME = "a variable for all of these, if they need any" }}

[[services]]  # only if the tests need one; it may also fill an earlier one, and then end
name = "db"
command = "starts it on this sandbox's loopback"
ready = "succeeds once it can be used"

The variables and services that you have now are kept, unless yours have the same names.
"""


async def with_a_worker(tryout: Tryout, failed: Scored | None) -> Recipe | None:
    """Returns the first of a Worker's suggestions that is seen to work."""
    attempt = failed or Scored(Recipe(source=""))
    for _ in range(_ATTEMPTS):
        try:
            suggested = await _ask(tryout, attempt)
        except Problem as problem:
            tryout.say(f"The Worker could not go on: {problem}")
            return None
        if not suggested:
            return None
        outcome = await tryout.best_of([suggested])
        if outcome.works:
            return outcome.recipe
        attempt = Scored(replace(attempt.recipe, setup=suggested.setup), failure=outcome.failure)
    return None


async def _ask(tryout: Tryout, attempt: Scored) -> Recipe | None:
    tryout.say("Asking a Worker to work out the commands.")
    failed = attempt.recipe
    services = tuple(ways for ways in failed.services if ways[0]["name"] != PREPARE)
    start = Recipe(
        source="the Worker's commands", image=failed.image, mounts=failed.mounts, env=failed.env, services=services
    )
    # The Worker has no forge's token, so it gets the local checkout.
    for_the_worker = {"url": str(tryout.root), "base": "", "allow_hosts": ("*", *tryout.allow_hosts())}
    repo = tryout.repo_with([start]).model_copy(update=for_the_worker)
    settings = tryout.bench.settings
    folder = tryout.bench.folder / f"worker-{uuid.uuid4().hex[:8]}"
    request = _request(attempt)
    answer = await rehearsal.ask_a_worker(
        settings, folder, repo, "Find the test commands", request, settings.budget.task_usd
    )
    try:
        commands = repo_file.parse(re.sub(r"(?m)^```.*", "", answer.details)).commands
    except Problem as problem:
        tryout.say(f"The Worker's answer cannot be used: {one_line(str(problem), 300)}")
        return None
    if not commands.check:
        tryout.say(f"The Worker has found none: {one_line(answer.summary, 300)}")
        return None
    notes = (f"the steps of {failed.source}: the Worker's commands stand in",) if failed.is_from_ci else ()
    return detecting.with_commands(replace(start, left_out=notes), commands)


def _request(attempt: Scored) -> str:
    failed = attempt.recipe
    parts = [_REQUEST.format(source=failed.source if failed.is_from_ci else "if it has one")]
    if failed.setup:
        parts.append("This `setup` has been tried:\n" + fenced("\n".join(failed.setup)))
    if failed.left_out:
        parts.append("Left out so far:\n" + "\n".join(f"- {note}" for note in failed.left_out))
    if failure := attempt.failure:
        parts.append(f"`{failure.command}` has failed:\n{fenced(clip_output(failure.output, 3000))}")
    return "\n\n".join(parts)

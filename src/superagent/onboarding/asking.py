"""Has a Worker work out the commands that the CI, or else the usual way, has not given."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from superagent.config import repo_file
from superagent.config.repos import Repo, RepoFile
from superagent.onboarding import detecting, toolchains, writing
from superagent.onboarding.ci.following import PREPARE
from superagent.onboarding.detecting import Part
from superagent.onboarding.recipes import Language, Recipe
from superagent.onboarding.tryout import Scored, Tryout
from superagent.trials import rehearsal
from superagent.trials.rehearsal import Answer
from superagent.util.errors import Problem
from superagent.util.text import clip_output, fenced, one_line

_ATTEMPTS = 2
_REQUEST = """Work out how this repository is installed and tested in this sandbox. Change and propose nothing.
Keep as close to its CI as you can ({source}). You are not root, and there is no Docker. You have the network now.
`setup` will run in a clean checkout with an empty $HOME, with the network and without services. Only the checkout and
$HOME are kept from it, and ~/.local/bin is on PATH. Then the services start in order, and the tests run offline.
The commands have to serve other commits too, so install from the project's own files, and test its code in place.
A few tests may fail. Leave out those that can never work here, and make no stand-in for a package that a test uses.
Try your commands on a test file or two, and not on the whole suite: code runs that when you have reported, for at most
{minutes:g} minutes, and you are asked again if it fails.
Report `done`. Say in the summary what differs from the CI or is left out. Put TOML and nothing else in `details`:

setup = "installs all that the tests need"
check = "runs the whole test suite, and reports each test: by any pytest, `unittest -v`, TAP or a JUnit file"
test = "does the same for only the test files that stand in for {{tests}}, which are paths from the repository's root"
env = {{ NAME = "a variable for all of these, if they need any" }}

[[services]]  # only if the tests need one; it may also fill an earlier one, and then end
name = "db"
command = "starts it on this sandbox's loopback"
ready = "succeeds once it can be used"
ready_seconds = 60

The variables and services that you have now are kept, unless yours have the same names. A service named
`{prepare}` does not run for you now, and is dropped unless you give it again.
"""


async def best_of_each(
    tryout: Tryout, parts: Sequence[Part], is_wanted: Callable[[], bool] = lambda: True
) -> list[Scored]:
    """Returns the best attempt at each part. A Worker may help with the first, and with those that the CI tests."""
    if not parts:
        return [await best_of(tryout, [], [], is_wanted)]
    outcomes: list[Scored] = []
    for planned in parts:
        part = planned
        # A repository has one root for all its parts.
        if working := next((outcome.recipe for outcome in outcomes if outcome.works), None):
            part = [replace(recipe, image=working.image) for recipe in part if not recipe.image]
        if tryout.worker_usd > 0 and (not outcomes or any(recipe.is_from_ci for recipe in part)):
            others = [other for other in parts if other is not planned]
            outcomes.append(await best_of(tryout, part, others, is_wanted))
        else:
            outcomes.append(await tryout.best_of(part))
    return outcomes


async def best_of(tryout: Tryout, part: Part, others: Sequence[Part], is_wanted: Callable[[], bool]) -> Scored:
    """Tries a part's first choices, and then what a Worker suggests, which is kept if it does better and `is_wanted`.

    `others` are the repository's other parts. Each further guess costs a whole install and does worse than a model,
    so those are tried only if none can be asked.
    """
    choices = first_choices(part)
    outcome = await tryout.best_of(choices) if choices else Scored(Recipe(source=""))
    if outcome.is_good or tryout.worker_usd <= 0:
        return outcome
    try:
        suggested = await _with_a_worker(tryout, outcome, others)
    except Problem as problem:
        tryout.say(f"The Worker could not go on: {problem}")
        guesses = [recipe for recipe in part if recipe not in choices and not outcome.rules_out(recipe)]
        guessed = await tryout.best_of(guesses) if guesses else outcome
        return guessed if guessed.score > outcome.score else outcome
    return suggested if suggested.works and suggested.score > outcome.score and is_wanted() else outcome


def first_choices(part: Part) -> Part:
    """Returns a part's first Recipe for this machine, and those in the team's own images."""
    first = next((recipe for recipe in part if not recipe.image), None)
    return [recipe for recipe in part if recipe.image or recipe is first]


async def _with_a_worker(tryout: Tryout, found: Scored, others: Sequence[Part]) -> Scored:
    """Returns how the last of a Worker's suggestions has done. It is asked again if one does not work."""
    attempt = found
    for _ in range(_ATTEMPTS):
        suggested = await _ask(tryout, found.recipe, _request(tryout, found.recipe, attempt, others))
        if not suggested:
            break
        attempt = await tryout.best_of([suggested])
        if attempt.works:
            break
    return attempt


async def _ask(tryout: Tryout, found: Recipe, request: str) -> Recipe | None:
    tryout.say("Asking a Worker to work out the commands.")
    services = tuple(ways for ways in found.services if ways[0]["name"] != PREPARE)
    start = Recipe(source="the Worker's commands", image=found.image, env=found.env, services=services)
    pythons = _other_pythons(found)
    mounts = toolchains.mounts_for(*found.mounts, *pythons.values())
    answer = await _run_a_worker(tryout, tryout.repo_with([replace(start, mounts=mounts)]), request)
    try:
        commands = repo_file.parse(re.sub(r"(?m)^```.*", "", answer.details)).commands
    except Problem as problem:
        tryout.say(f"The Worker's answer cannot be used: {one_line(str(problem), 300)}")
        return None
    if not any(folder.check for folder in commands.all_folders):
        tryout.say(f"The Worker has found none: {one_line(answer.summary, 300)}")
        return None
    used = (home for program, home in pythons.items() if program in answer.details)
    recipe = replace(
        detecting.with_commands(start, commands),
        mounts=toolchains.mounts_for(*found.mounts, *used),
        left_out=_left_out(found, commands, answer.summary),
    )
    language = found.tests[0].language if found.tests else Language.OTHER
    return replace(recipe, tests=tuple(replace(tests, language=language) for tests in recipe.tests))


async def _run_a_worker(tryout: Tryout, repo: Repo, request: str) -> Answer:
    bench = tryout.bench
    usd = min(tryout.worker_usd, bench.settings.budget.task_usd)
    if usd <= 0:
        raise Problem("The budget is spent.")
    folder = bench.folder / f"worker-{uuid.uuid4().hex[:8]}"
    # The Worker has no forge's token, so it gets a local repository.
    local = tryout.root
    if tryout.commit:
        local = folder / "then.git"
        await bench.repository(repo).mirror.export(tryout.commit, local)
    own = repo.model_copy(update={"url": str(local), "base": "", "allow_hosts": ("*", *tryout.allow_hosts())})
    tryout.worker_usd -= usd  # If it fails, nobody says what it has cost.
    answer = await rehearsal.ask_a_worker(bench.settings, folder, own, "Find the test commands", request, usd)
    tryout.worker_usd += usd - answer.cost_usd
    return answer


def _other_pythons(found: Recipe) -> dict[str, str]:
    """Returns the folder of each Python that a Worker may choose instead, by the name of its program."""
    homes: dict[str, str] = {}
    for python in () if found.image else toolchains.installed(Language.PYTHON):
        homes.setdefault(f"python{python.version.rpartition('.')[0]}", python.home)
    return homes


def _left_out(found: Recipe, commands: RepoFile, summary: str) -> tuple[str, ...]:
    # A note begins with what it is about. The Worker has replaced all commands, and may have added a missing service.
    settled = ("`", *(f"the service {service.name} " for service in commands.services))
    kept = (note for note in found.left_out if not note.startswith(settled))
    replaced = f"the steps of {found.source}" if found.is_from_ci else "the usual commands"
    return (*kept, f"{replaced}: the Worker's commands stand in. It says: {one_line(summary, 600)}")


def _request(tryout: Tryout, found: Recipe, attempt: Scored, others: Sequence[Part]) -> str:
    source = found.source if found.is_from_ci else "if it has one"
    minutes = tryout.repo_with([found]).timeout_seconds / 60
    parts = [_REQUEST.format(source=source, minutes=minutes, prepare=PREPARE)]
    if pythons := _other_pythons(found):
        parts.append(f"On PATH are {', '.join(pythons)}.")
    if tryout.commit:
        parts.append("This is an old commit. The releases of its time may suit it better than today's.")
    if others:
        parts.append(f"Leave out the tests that these cover: {'; '.join(part[0].source for part in others)}.")
    table = detecting.table_for(tryout.root, [attempt.recipe])
    if tried := {key: value for key, value in table.items() if key in RepoFile.model_fields}:
        parts.append(f"This has been tried:\n{fenced(writing.repo_file_text(tried))}")
    if attempt.recipe.left_out:
        parts.append("Left out so far:\n" + "\n".join(f"- {note}" for note in attempt.recipe.left_out))
    if failure := attempt.failure:
        parts.append(f"`{failure.command}` has failed:\n{fenced(clip_output(failure.output, 3000))}")
    return "\n\n".join(parts)

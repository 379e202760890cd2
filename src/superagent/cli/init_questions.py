"""`superagent init`: finds a repository's commands, shows that they work, and asks only what it cannot tell."""

import asyncio
import logging
import os
import time
from dataclasses import replace
from pathlib import Path

import typer

from superagent.cli import common
from superagent.config import loading
from superagent.config.settings import Settings
from superagent.machine.protocol import Denied
from superagent.onboarding import detecting
from superagent.onboarding.detecting import Table
from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Recipe, Runner
from superagent.util.errors import Problem


def repository(
    root: Path, setup: str | None, check: str | None, model: Table, asking: bool, running: bool
) -> tuple[Table, bool]:
    """Returns the `[[repos]]` table, and whether its commands have been seen to work."""
    recipes, ci = detecting.look_at(root)
    if check is None and not recipes and asking:
        check = typer.prompt("Which command runs its tests?", "") or None
    if setup is not None or check is not None:
        first = recipes[0] if recipes else Recipe("Your commands", (), [""], {".": []})
        setups = first.setups if setup is None else [setup]
        runners = {".": [Runner(check or "")]}
        recipes = [replace(first, setups=setups, runners=first.runners if check is None else runners)]
    guessed = detecting.table_for(root, [detecting.first_guess(recipe) for recipe in recipes], ci)
    has_a_model = bool(model or os.environ.get("DEEPSEEK_API_KEY")) and setup is None and check is None
    if not running or not (
        has_a_model or any(one.check for recipe in recipes for each in recipe.runners.values() for one in each)
    ):
        return guessed, False
    settings = loading.load(None, {}, {"models": {"router": model, "worker": model}} if model else {})
    common.start_logging(logging.ERROR)
    try:
        found = asyncio.run(_try_all(settings, root, recipes, ci, has_a_model, asking))
    except (Denied, Problem) as problem:
        typer.echo(f"The commands could not be tried. {problem}", err=True)
        found = None
    return found or guessed, found is not None


async def _try_all(
    settings: Settings, root: Path, recipes: list[Recipe], ci: Hints, has_a_model: bool, asking: bool
) -> Table | None:
    from superagent.onboarding.trying import Tryout
    from superagent.trials import workbench

    began = time.monotonic()

    def say(text: str) -> None:
        typer.echo(f"{time.monotonic() - began:4.0f} s  {common.printable(text)}", err=True)

    async with workbench.set_up(settings) as bench:
        tryout = Tryout(bench, root, ci, say)
        outcomes = [await tryout.best_of(recipe) for recipe in recipes]
        working = [outcome.recipe for outcome in outcomes if outcome.works]
        for recipe in (outcome.recipe for outcome in outcomes if working and not outcome.works):
            say(f"No commands work for {recipe.name} in {recipe.path}, so it is left out.")
        if not working and has_a_model:
            suggested = await tryout.ask_a_worker(recipes[0] if recipes else Recipe("The Worker's", (), [""], {}))
            works = suggested and (outcome := await tryout.best_of(suggested)).works
            working = [outcome.recipe] if works and (not asking or typer.confirm("Keep these commands?", True)) else []
    if not working:
        return None
    table = detecting.table_for(root, working, ci)
    hosts = tryout.allow_hosts()
    question = f"`setup` used {', '.join(hosts)}. Let Workers reach them too, so that they can add a dependency?"
    return table | ({"allow_hosts": hosts} if hosts and (not asking or typer.confirm(question, True)) else {})


def price(model: Table, asking: bool) -> Table:
    """Asks for the price of a model that has no known one, or says what limits its use instead."""
    from superagent.config.models import LargeModel
    from superagent.config.settings import Budget
    from superagent.loop.model import Usage, price_of

    if not model or price_of(chosen := LargeModel(**model), Usage(1, 0, 1)) is not None:
        return {}
    if asking and typer.confirm(f"The price of {chosen.name} is not known. Enter it, so that budgets are in dollars?"):
        question = "US dollars for a million {} tokens"
        return {"price": {kind: abs(typer.prompt(question.format(kind), type=float)) for kind in ("input", "output")}}
    caps = Budget()
    print(
        f"{chosen.name} has no known price, so tokens cap it: {caps.task_tokens:,} for a Task (budget.task_tokens) "
        f"and {caps.day_tokens:,} a day (budget.day_tokens)."
    )
    return {}

"""`superagent init`: finds a repository's commands, shows that they work, and asks only what it cannot tell."""

import asyncio
import logging
import os
import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from superagent.cli import common
from superagent.config import loading, repo_file
from superagent.config.settings import Settings
from superagent.machine.protocol import Denied
from superagent.onboarding import detecting, formatters, writing
from superagent.onboarding.detecting import Plan
from superagent.onboarding.recipes import Language, Recipe, Runner, Table, Tests
from superagent.util.errors import Problem

if TYPE_CHECKING:
    from superagent.onboarding.tryout import Tryout


@dataclass(frozen=True, kw_only=True)
class Wishes:
    setup: str | None = None
    check: str | None = None
    model: Table = field(default_factory=dict)
    fixed: Table = field(default_factory=dict)
    """Settings of the repository that hold whatever is found."""
    settings: Settings | None = None
    """Those of a settings file that exists already: its models, Sources and sandbox are used."""
    asking: bool = False
    running: bool = True

    @property
    def may_ask_a_model(self) -> bool:
        return bool(self.model or os.environ.get("DEEPSEEK_API_KEY")) and self.setup is None and self.check is None


@dataclass(frozen=True)
class FoundCommands:
    table: Table
    """The `[[repos]]` table. If no commands work, it has the first guess."""
    has_own_commands: bool = False
    """Whether the repository holds its commands itself, so that the table has none."""
    is_proven: bool = False
    failure: str = ""
    """If commands were tried and none works: the cause, and where the log is."""

    @property
    def summary(self) -> str:
        folders = (self.table, *self.table.get("folders", ()))
        checks = "; ".join(folder["check"] for folder in folders if folder.get("check"))
        if self.has_own_commands:
            checks = f"as in {repo_file.NAME}"
        if not checks:
            return "Its check: none found; add one"
        advice = "Fix them, and try" if self.failure else "Try"
        warning = f"\nIts commands have NOT been seen to work. {advice} them with `superagent doctor`."
        return f"Its check: {checks}" + ("" if self.is_proven else warning)


def repository(root: Path, wishes: Wishes) -> FoundCommands:
    outcome = _find(root, wishes)
    if wishes.setup is None and wishes.check is None and detecting.own_commands(root):
        return replace(outcome, table=detecting.without_commands(outcome.table), has_own_commands=True)
    return outcome


def offer_repo_file(root: Path, outcome: FoundCommands, is_wanted: bool, asking: bool) -> Table:
    """Writes the commands into the repository if that is wanted, and returns what is left for the settings."""
    rest = detecting.without_commands(outcome.table)
    commands = {key: value for key, value in outcome.table.items() if key not in rest}
    file = root / repo_file.NAME
    if outcome.failure or not commands or os.path.lexists(file):
        return outcome.table
    offer = f"the commands into {repo_file.NAME}, so that they change with the code"
    if not (is_wanted or (asking and typer.confirm(f"Put {offer}?"))):
        if not asking:
            print(f"--repo-file would put {offer}.")
        return outcome.table
    try:
        file.write_text(writing.repo_file_text(commands), encoding="utf-8")
    except OSError as error:
        typer.echo(f"Cannot write {file}: {error.strerror}. The commands go into the settings.", err=True)
        return outcome.table
    print(f"Wrote {file}. Commit it to the base branch, from which it is read.")
    return rest


def _find(root: Path, wishes: Wishes) -> FoundCommands:
    plan = detecting.look_at(root)
    if wishes.check is None and not plan.parts and wishes.asking:
        wishes = replace(wishes, check=typer.prompt("Which command runs its tests?", "") or None)
    plan = _as_wished(plan, root, wishes)
    if not wishes.running or not (plan.parts or wishes.may_ask_a_model):
        guesses = plan.first_guess()
        untried = [job.left_out("they are kept only once they have been run") for job in plan.browser_jobs]
        _tell_left_out(plan, [*guesses, *untried])
        formatter = next(formatters.candidates(detecting.project_at(root)), None)
        return FoundCommands(_table(root, guesses, formatter))
    common.start_logging(logging.ERROR)
    try:
        return asyncio.run(_try_all(root, plan, wishes))
    except (Denied, Problem) as problem:
        return FoundCommands(_table(root, plan.first_guess()), failure=f"The commands could not be tried. {problem}")


def _as_wished(plan: Plan, root: Path, wishes: Wishes) -> Plan:
    """Puts the commands that were given, or that the repository holds itself, in the place of those found."""
    first = plan.first_guess()[0] if plan.parts else Recipe(source="")
    if own := detecting.own_commands(root):
        bare = Recipe(source=repo_file.NAME, mounts=first.mounts)
        plan = Plan([[detecting.with_commands(bare, own)]], [])
    if wishes.setup is None and wishes.check is None:
        return plan
    part = plan.parts[0] if plan.parts else [first]
    if wishes.setup is not None:
        part = [replace(first, setup=(wishes.setup,) if wishes.setup else (), is_from_ci=False, left_out=())]
    if wishes.check is not None:
        tests = (Tests(Language.OTHER, (Runner(wishes.check),)),) if wishes.check else ()
        part = [replace(recipe, tests=tests) for recipe in part]
    return Plan([[replace(recipe, source="your commands") for recipe in part]], [])


async def _try_all(root: Path, plan: Plan, wishes: Wishes) -> FoundCommands:
    from superagent.onboarding import asking
    from superagent.onboarding.browser_suites import suite_of
    from superagent.onboarding.tryout import Tryout
    from superagent.trials import workbench

    began = time.monotonic()

    def say(text: str) -> None:
        typer.echo(f"{time.monotonic() - began:4.0f} s  {common.printable(text)}", err=True)

    overrides = {"models": {"router": wishes.model, "worker": wishes.model}} if wishes.model else {}
    async with workbench.set_up(wishes.settings or loading.load(None, overrides)) as bench:
        may_ask = wishes.may_ask_a_model and not detecting.own_commands(root)
        tryout = Tryout(bench, root, say, wishes.fixed, worker_usd=bench.settings.budget.day_usd if may_ask else 0)
        outcomes = await asking.best_of_each(tryout, plan.parts, partial(_keeps_suggestion, wishes))
        working = [outcome.recipe for outcome in outcomes if outcome.works]
        failed = [outcome for outcome in outcomes if not outcome.works]
        formatter = None
        for candidate in formatters.candidates(detecting.project_at(root)) if working else ():
            if not detecting.own_commands(root) and await tryout.formats(candidate, working):
                formatter = candidate
                break
        for job in plan.browser_jobs if working else ():
            working.append(await suite_of(job, working, tryout))
    notes = [f"{attempt.recipe.source}: no commands work for it" for attempt in failed if working]
    _tell_left_out(replace(plan, left_out=[*plan.left_out, *notes]), working or [attempt.recipe for attempt in failed])
    log = _write_log(tryout) if tryout.failures else ""
    if not working:
        first = failed[0].failure if failed else None
        cause = f" `{first.command}` fails: {first.cause}" if first else ""
        return FoundCommands(_table(root, plan.first_guess()), failure=f"No commands work.{cause}\n{log}".strip())
    if log:
        typer.echo(log, err=True)
    table = _table(root, working, formatter)
    hosts = tryout.allow_hosts()
    question = f"`setup` used {', '.join(hosts)}. Let Workers reach them too, so that they can add a dependency?"
    if hosts and (not wishes.asking or typer.confirm(question, True)):
        table["allow_hosts"] = hosts
    return FoundCommands(table, is_proven=True)


def _keeps_suggestion(wishes: Wishes) -> bool:
    return not wishes.asking or typer.confirm("Keep the Worker's commands?", True)


def _table(root: Path, recipes: list[Recipe], formatter: formatters.Formatter | None = None) -> Table:
    if formatter and formatter.install:
        recipes = [*recipes, Recipe(source="the formatter", setup=(formatter.install,))]
    return detecting.table_for(root, recipes) | ({"format": formatter.command} if formatter else {})


def _tell_left_out(plan: Plan, recipes: list[Recipe]) -> None:
    notes = dict.fromkeys([*(note for recipe in recipes for note in recipe.left_out), *plan.left_out])
    if notes:
        typer.echo(common.printable("\n- ".join(["Left out:", *notes])))


def _write_log(tryout: "Tryout") -> str:
    """Writes all that the failed commands have printed, and returns a sentence on where."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="superagent-init-", suffix=".log", delete=False
    ) as log:
        log.writelines(f"$ {failure.command}\n{failure.output}\n\n" for failure in tryout.failures)
    return f"The log of what has failed is {log.name}"


def price(model: Table, asking: bool) -> Table:
    """Asks for the price of a model that has no known one, or says what limits its use instead."""
    from superagent.config.models import LargeModel
    from superagent.config.settings import Budget
    from superagent.loop.model import Usage, price_of

    if not model:
        return {}
    chosen = LargeModel(**model)
    if price_of(chosen, Usage(1, 0, 1)) is not None:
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

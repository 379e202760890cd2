"""The `superagent` command. Each subcommand imports what it needs when it runs, so that `--help` stays quick."""

import gc
import sys
from typing import Annotated

import typer

from superagent.cli import administering, first_day, judging, local, proving, remote
from superagent.util.credentials import describe
from superagent.util.errors import Problem

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (
    first_day.commands,
    local.commands,
    proving.commands,
    remote.commands,
    administering.commands,
    judging.commands,
):
    app.add_typer(commands)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"superagent {version('superagent')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """An always-on coding agent for teams. To see it work: superagent demo"""


def main() -> None:
    gc.set_threshold(20_000)  # At the default of 700, collecting takes a fifth of the start-up time.
    try:
        app()
    except Problem as problem:
        sys.exit(describe(problem))
    finally:
        gc.freeze()  # This spares the exit a walk through all that the libraries have loaded.

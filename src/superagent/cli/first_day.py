"""`run` and `backlog`: the subcommands that do real work with no service running. Each starts one in its process."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from superagent.cli import common
from superagent.cli.common import AsJson, BaseUrl, ConfigFile, ModelName
from superagent.cli.local import NoSandbox
from superagent.cli.remote import Server
from superagent.util.errors import Problem

commands = typer.Typer()
RepoName = Annotated[str, typer.Option(help="One of the settings' repositories. [default: the one that you are in]")]


@commands.command()
def run(
    text: Annotated[str, typer.Argument(help="What to do, or an issue's number or address.")],
    repo: RepoName = "",
    config: ConfigFile = None,
    model: ModelName = "",
    base_url: BaseUrl = "",
    no_sandbox: NoSandbox = False,
) -> None:
    """Carry out one request on this checkout, and leave the result on a new branch."""
    from superagent.cli import running

    if not text.strip():
        raise Problem('Say what to do, as in: superagent run "fix the rounding in split_evenly"')
    common.start_logging(logging.ERROR)
    raise typer.Exit(running.run(text.strip(), repo, config, _flags(model, base_url, no_sandbox)))


@commands.command()
def backlog(
    repo: RepoName = "",
    label: Annotated[str, typer.Option(help="Only the issues with this label.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, max=10_000, help="Only the first N issues.")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, help="The most to spend, in US dollars. [default: half of budget.day_usd]")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--from", help="What `gh issue list --json number,title,body,createdAt` prints.")
    ] = None,
    publish: Annotated[bool, typer.Option("--publish", help="Post each verdict, and publish ready fixes.")] = False,
    page: Annotated[
        Path | None, typer.Option(help="Where to write the table: as HTML, or as Markdown for .md.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    server: Server = "",
    model: ModelName = "",
    base_url: BaseUrl = "",
    no_sandbox: NoSandbox = False,
) -> None:
    """Give each open bug report a verdict that rests on a run. Run it again to resume."""
    from superagent.cli import backlogs

    common.start_logging(logging.ERROR)
    options = backlogs.Options(
        repo=repo, label=label, limit=limit, budget=budget, file=file, publish=publish, page=page, as_json=as_json
    )
    raise typer.Exit(backlogs.go_through(options, config, server, _flags(model, base_url, no_sandbox)))


def _flags(model: str, base_url: str, no_sandbox: bool) -> dict[str, object]:
    table = common.model_table(model, base_url)
    flags: dict[str, object] = {"models": {"router": table, "worker": table}} if table else {}
    return flags | ({"sandbox": "none"} if no_sandbox else {})

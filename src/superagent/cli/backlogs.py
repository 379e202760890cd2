"""`superagent backlog` in a terminal. It is a client of the running service, or of one that it starts itself."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from superagent.backlog import files, table
from superagent.cli import common
from superagent.cli.client import Client, NoService
from superagent.config import loading, operator
from superagent.config.loading import SettingsFile
from superagent.config.settings import Settings
from superagent.onboarding import detecting, here
from superagent.util.errors import Problem

_POLL_SECONDS = 0.3


@dataclass(frozen=True, kw_only=True)
class Options:
    repo: str
    label: str
    limit: int | None
    budget: float | None
    file: Path | None
    publish: bool
    page: Path | None
    as_json: bool


@dataclass(frozen=True)
class _Ending:
    table: table.Table
    code: int
    note: str


def go_through(options: Options, config: Path | None, server: str, flags: dict[str, object]) -> int:
    """Returns the exit code."""
    if options.budget is not None and not math.isfinite(options.budget):
        raise Problem("Give --budget as an amount in US dollars, such as 5.")
    root = here.checkout()
    file = _settings_file(config, root)
    settings = file.settings(flags)
    client = _running_service(settings, config, server)
    repo = options.repo if client and not settings.repos else here.choose(settings, options.repo, root).name
    body: dict[str, Any] = {"repo": repo, "label": options.label, "limit": options.limit}
    body |= {"budget_usd": options.budget, "publish": options.publish}
    if options.file:
        body["issues"] = [asdict(issue) for issue in files.read(options.file, options.label)[: options.limit]]
    endings: list[_Ending] = []

    async def work() -> None:
        if client:
            endings.append(await _follow(client, body, "The service goes on with it. The panel can stop it."))
            return
        async with _own_service(file.settings(loading.merged(flags, _for_one_pass(settings, options))), config) as own:
            endings.append(await _follow(own, body, "Run the same command to go on."))

    common.run_until_signalled(work())
    if not endings:
        return common.INTERRUPTED
    _print(endings[0], options, settings)
    return endings[0].code


def _settings_file(config: Path | None, root: Path | None) -> SettingsFile:
    """Without a file, the repository is this checkout, or its origin if there is a token for that forge."""
    file = common.settings_file(config, or_this_checkout=True)
    origin = detecting.origin(root) if root and not loading.find_file(config) else ""
    if sources := here.source_for(origin):
        return SettingsFile(file.path, {"sources": sources, "repos": [file.tables["repos"][0] | {"url": origin}]})
    return file


def _running_service(settings: Settings, config: Path | None, server: str) -> Client | None:
    if server:
        return Client(config, server)
    if address := os.environ.get("SUPERAGENT_URL") or operator.find_address(settings.server.state_dir):
        with suppress(NoService):
            client = Client(config, address)
            client.call("GET", "machines")
            return client
    return None


def _for_one_pass(settings: Settings, options: Options) -> dict[str, Any]:
    """Returns the settings that differ from those of `serve`. An explicit budget comes on top of the day's."""
    day_usd = settings.budget.day_usd + 2 * (options.budget or 0)
    return {"server": {"listen": "127.0.0.1:0"}, "budget": {"day_usd": day_usd}}


@asynccontextmanager
async def _own_service(settings: Settings, config: Path | None) -> AsyncIterator[Client]:
    from superagent.server.startup import served

    async with served(settings, listens=False) as service:
        yield Client(config, service.url)


async def _follow(client: Client, body: dict[str, Any], how_to_go_on: str) -> _Ending:
    async def call(method: str, path: str, **body: Any) -> Any:
        return await asyncio.to_thread(client.call, method, path, **body)

    state = await call("POST", "backlogs", **body)
    path = f"backlogs/{state['id']}"
    code = 0
    note = ""
    try:
        with _progress() as show:
            while not (state["ended"] or state["paused_by"]):
                await asyncio.sleep(_POLL_SECONDS)
                state = await call("GET", path)
                show(state)
    except asyncio.CancelledError:
        code = common.INTERRUPTED
        note = f"Interrupted. {how_to_go_on}"
    result = table.Table.model_validate(await call("GET", f"{path}/table"))
    if state["failed"] and not result.issues:
        raise Problem(result.stopped_by)
    if state["paused_by"]:
        note = f"{state['paused_by'].rstrip('.')}. {how_to_go_on}"
    elif state["ended"] and result.left:
        note = "Run the same command to go on."
    return _Ending(result, code or int(state["failed"] or bool(state["paused_by"])), note)


@contextmanager
def _progress() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Shows a bar in a terminal, and elsewhere a line whenever a verdict has come."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=None)

        def show(state: dict[str, Any]) -> None:
            cost = f"${state['cost_usd']:.2f}"
            if not console.is_terminal and state["judged"] != progress.tasks[bar].completed:
                typer.echo(f"{state['judged']} of {state['issues']} have a verdict, for {cost}", err=True)
            progress.update(bar, total=state["issues"], completed=state["judged"], description=cost)

        yield show


def _print(ending: _Ending, options: Options, settings: Settings) -> None:
    result = ending.table
    if options.as_json:
        common.print_json(result.model_dump(mode="json"))
    elif result.issues:
        rows = [(f"#{row.number}", table.in_words(row.verdict), row.title, table.why(row)) for row in result.issues]
        common.print_table(("Issue", "Verdict", "Title", "Why"), rows)
    lines = [table.summary(result)]
    state_dir = settings.server.state_dir
    if page := options.page or (state_dir / f"backlog-{result.repo}.html" if state_dir.is_dir() else None):
        _write_page(result, page)
        lines.append(f"The table as a page: {page}")
    if not options.publish and result.issues:
        lines.append("This has posted and pushed nothing. --publish does, or one click for each in the panel.")
    typer.echo(common.printable("\n".join(lines)), err=options.as_json)
    if ending.note:
        typer.echo(common.printable(ending.note), err=True)


def _write_page(result: table.Table, page: Path) -> None:
    is_markdown = page.suffix.lower() == ".md"
    text = f"{table.summary(result)}\n\n{table.as_markdown(result)}\n" if is_markdown else table.as_page(result)
    try:
        page.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Problem(f"Cannot write {page}: {error.strerror}. Give another --page; the verdicts are kept.") from None

"""What the subcommands share: options, logs, tables, and ending cleanly on a signal."""

import asyncio
import json
import logging
import signal
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from superagent.util.credentials import redact
from superagent.util.errors import Problem

if TYPE_CHECKING:
    from superagent.config.loading import SettingsFile
    from superagent.config.settings import Settings

INTERRUPTED = 130
"""The exit code after Ctrl-C."""
ConfigFile = Annotated[Path | None, typer.Option("--config", help="The settings file. [default: superagent.toml]")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelName = Annotated[str, typer.Option("--model", help="A model for every Role, as provider:model.")]
BaseUrl = Annotated[str, typer.Option("--base-url", help="A chat-completions endpoint for every Role.")]


def model_table(name: str, base_url: str) -> dict[str, str]:
    return {key: value for key, value in (("name", name), ("base_url", base_url)) if value}


def settings_file(path: Path | None, or_this_checkout: bool = False) -> "SettingsFile":
    """Reads the settings file. If there is none, the result is empty, or has the checkout that we are in."""
    from superagent.config import loading

    if found := loading.find_file(path):
        return loading.SettingsFile.read(found)
    tables = {}
    if or_this_checkout:
        from superagent.onboarding import detecting

        root = None
        with suppress(Problem):
            root = detecting.checkout_at(Path.cwd())
        tables = {"repos": [detecting.repository(root)]} if root else {}
    return loading.SettingsFile(Path(loading.FILE_NAME), tables)


def load_settings(file: Path | None, model: dict[str, str] | None = None, or_this_checkout: bool = False) -> "Settings":
    flags = {"models": {"router": model, "worker": model}} if model else {}
    return settings_file(file, or_this_checkout).settings(flags)


def run_until_signalled(work: Coroutine[Any, Any, None]) -> None:
    async def run() -> None:
        task = asyncio.create_task(work)
        for ending in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(ending, lambda: task.cancelling() or task.cancel())
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(run())


def printable(text: object) -> str:
    """Replaces control characters, so that other people's words cannot drive the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in str(text))


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str = "") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    console = Console()
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else cell)) for cell in row))
    console.print(table if table.rows else if_empty, width=None if console.is_terminal else 200, crop=False)


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        text = redact(super().format(record))
        level = record.levelname.lower()
        if self._as_json:
            time = self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z")
            return json.dumps({"time": time, "level": level, "logger": record.name, "message": text})
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level:<7} {printable(text)}"


def start_logging(level: int = logging.INFO, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("superagent").setLevel(level)
    logging.getLogger("dbos").handlers = [handler]  # Otherwise it adds its own, which masks no secrets.

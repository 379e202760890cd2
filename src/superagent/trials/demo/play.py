"""Runs the demo on the real service, and shows what happened."""

import asyncio
import shutil
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from superagent.config.loading import parse
from superagent.connectors.records import Incoming
from superagent.domain.tasks import queries
from superagent.execution.git import commit_folder
from superagent.machine.protocol import Denied
from superagent.machine.sandbox import find_sandbox
from superagent.messaging.intake import accepting
from superagent.server.runtime import Runtime
from superagent.store.kinds import Decision, ProposalState, TaskState
from superagent.store.signals import ANYTHING
from superagent.store.tables import Proposal, Task, Trigger
from superagent.store.transaction import Reader
from superagent.trials import rehearsal
from superagent.trials.demo import script
from superagent.trials.scratch import scratch_folder
from superagent.trials.scripted import Endpoint
from superagent.util.concurrency import in_background
from superagent.util.errors import Problem
from superagent.util.text import one_line

_ROOM = "api:chat"


async def play(console: Console, model: dict[str, str] | None, keep: bool, confined: bool) -> None:
    """Plays the demo's chat. Without a `model`, the replies are scripted."""
    async with AsyncExitStack() as stack:
        if model is None:
            console.print("The model's replies are scripted, as no key is set. All else is real.")
            confined = confined and _has_sandbox(console, needed=False)
            model = {"base_url": await stack.enter_async_context(Endpoint(script.answer).running())}
        else:
            console.print(f"Using {model.get('name', 'DeepSeek')}. This takes a few minutes and costs a few cents.")
            confined = confined and _has_sandbox(console, needed=True)
        folder = await stack.enter_async_context(scratch_folder())
        shutil.copytree(Path(__file__).with_name("shop"), folder / "shop", ignore=shutil.ignore_patterns("__pycache__"))
        commit_folder(folder / "shop")
        tables = {"sandbox": "auto" if confined else "none", "models": {"router": model, "worker": model}}
        repo = {"name": "shop", "url": "shop", "check": "python3 -m unittest", "mounts": [sys.base_prefix]}
        people = [{"name": name, "accounts": [f"api:{name}"]} for name in ("lead", "dev1", "dev2")]
        served = await stack.enter_async_context(
            rehearsal.running(
                parse(tables, folder), folder, mode="auto", repos=[repo], people=people, router={"linger_seconds": 1}
            )
        )
        await _chat(console, served.runtime)
        await served.runtime.store.read(_show_record, console)
        if keep:
            console.print(f"\nThe panel stays up until Ctrl-C: {served.panel_link}", soft_wrap=True)
            await asyncio.Future()


def _has_sandbox(console: Console, needed: bool) -> bool:
    try:
        find_sandbox("pass --no-sandbox to run them unconfined")
    except Denied as denial:
        if needed:
            raise Problem(str(denial)) from None
        console.print("There is no sandbox here, so the script's few commands run unconfined.")
        return False
    return True


async def _chat(console: Console, runtime: Runtime) -> None:
    store = runtime.store
    shown = 0

    async def say(key: str, sender: str, text: str, addressed: bool, thread: str = "") -> None:
        said = Incoming(
            key=key, room=_ROOM, thread=thread or key, sender=f"api:{sender}", text=text, addressed=addressed
        )
        await store.write(accepting.accept, said)

    async def show_new() -> None:
        nonlocal shown
        for message in await store.read(lambda tx, after: tx.find(Trigger, Trigger.id > after, room=_ROOM), shown):
            shown = message.id
            row = Table.grid(padding=(0, 2))
            row.add_column(width=10, justify="right")
            mention = "@superagent " if message.explicit else ""
            who = Text("superagent", "bold green") if message.own else Text(message.person or "", "bold")
            row.add_row(who, Text.assemble((mention, "cyan"), message.text.replace("\n\n", "\n")))
            console.print(row)

    async def follow() -> None:
        with store.signals.listen(ANYTHING) as changed:
            while True:
                await show_new()
                await changed.wait()

    _heading(console, "The chat")
    async with in_background(follow()):
        await say("port", *script.CALLED_OFF)
        with store.signals.listen(ANYTHING) as changed:
            while not await store.read(_is_under_way):
                await changed.wait(1)
        await say("stop", script.CALLED_OFF[0], "/stop", False, thread="port")
        await rehearsal.finished(runtime)
        for number, line in enumerate(script.CHAT, 1):
            await say(str(number), *line)
        await rehearsal.finished(runtime)
    await show_new()


def _is_under_way(tx: Reader) -> bool:
    rehearsal.check_health(tx)
    return bool(tx.first(Task, Task.state != TaskState.QUEUED) or tx.first(Trigger, decision=Decision.REPLIED))


def _show_record(tx: Reader, console: Console) -> None:
    _heading(console, "Decisions")
    said = tx.find(Trigger, room=_ROOM, own=False)
    _rows(console, [(message.decision or "", one_line(message.text, 66), "") for message in said])
    _heading(console, "Tasks")
    rows: list[tuple[str, str, str]] = []
    for task in tx.find(Task):
        proposal = queries.published(tx, task)
        rows.append(
            (
                task.state,
                f"{task.title}{' (quiet)' if task.quiet else ''}",
                proposal.branch if proposal else task.reason,
            )
        )
    _rows(console, rows)
    for proposal in tx.find(Proposal, state=ProposalState.BRANCH, quiet=True) or tx.find(
        Proposal, state=ProposalState.BRANCH
    ):
        _heading(console, f"{'Nobody asked for' if proposal.quiet else 'Proposed'}: {proposal.title}")
        console.print(Padding(Syntax(proposal.diff.rstrip(), "diff", theme="ansi_dark"), (0, 2)))
        _heading(console, "Its Proof, run by code in clean checkouts")
        proof = proposal.proof
        runs = [("fails", "with only the test, twice", proof.before), ("passes", "with the fix, twice", proof.after)]
        rows = [(verdict, how, _gist(output)) for verdict, how, output in runs if output]
        _rows(console, [*rows, (proof.check.verdict, "the repository's check", _gist(proof.check.output))])


def _gist(output: str) -> str:
    lines = output.splitlines()
    return next((line for line in lines if "Error" in line), " ".join(filter(None, lines[-4:-1])))


def _heading(console: Console, text: str) -> None:
    console.print(Text(f"\n{text}", "bold underline"))


def _rows(console: Console, rows: list[tuple[str, str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(width=10, justify="right", style="bold")
    for label, text, aside in rows:
        table.add_row(Text(label), Text.assemble(text, (f"\n{aside}" if aside else "", "dim")))
    console.print(table)

"""The subcommands that talk to a running service."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

import typer

from superagent.cli import common
from superagent.cli.common import AsJson, ConfigFile
from superagent.util.text import one_line

if TYPE_CHECKING:
    from superagent.cli.client import Client

commands = typer.Typer()
machines = typer.Typer(help="Add, list and remove the Machines that run commands.")
tokens = typer.Typer(help="Add, list and revoke people's own tokens.")
notes = typer.Typer(help="List and delete what the agent was asked to remember.")
findings = typer.Typer(help="List the bugs that were mentioned, and fix, file, merge, dismiss or reopen one.")
for group_name, group in (("findings", findings), ("machines", machines), ("tokens", tokens), ("notes", notes)):
    commands.add_typer(group, name=group_name)

Server = Annotated[str, typer.Option("--server", help="The service's URL. [default: from the settings]")]
TaskName = Annotated[str, typer.Argument(help="Such as task-12.")]
FindingName = Annotated[str, typer.Argument(help="Such as finding-3.")]
RepoName = Annotated[str, typer.Option(help="Its repository, if that is not known yet.")]
Commit = Annotated[
    str, typer.Option(help="The commit that you have seen. If the fix has changed since, nothing is done.")
]
Sender = Annotated[str, typer.Option("--as", help="With the operator's token: whom to speak as.")]


def _client(config: Path | None, server: str) -> "Client":
    from superagent.cli.client import Client

    return Client(config, server)


def _show(rows: list[dict[str, Any]], as_json: bool, *columns: str) -> None:
    if as_json:
        common.print_json(rows)
    else:
        common.print_table(columns, ([row[column] for column in columns] for row in rows), "There are none.")


@commands.command()
def panel(config: ConfigFile = None, server: Server = "") -> None:
    """Print a link that signs you in to the panel."""
    client = _client(config, server)
    print(f"{client.public_url}/sign-in#{quote(client.token, safe='')}")


@commands.command()
def chat(
    room: Annotated[str, typer.Option(help="A room of the built-in chat.")] = "chat",
    sender: Sender = "",
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Talk to the agent in this terminal."""
    from superagent.cli.chatting import Room, converse

    client = _client(config, server)
    converse(client, Room(client, room, sender))


@commands.command()
def watchdog(
    text: Annotated[str, typer.Argument(help="A question, or an edit to make.")],
    sender: Sender = "",
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Ask the Watchdog something, and wait for its answer."""
    from superagent.cli.chatting import Room

    room = Room(_client(config, server), "watchdog", sender)
    print(common.printable(next(room.answers(room.say(text)))))


@commands.command()
def tasks(
    task: Annotated[str, typer.Argument(help="Show only this one, such as task-12, in full.")] = "",
    only_open: Annotated[bool, typer.Option("--open", help="Leave out those that have ended.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """List Tasks, or show one."""
    client = _client(config, server)
    if task:
        _show_task(client.call("GET", f"tasks/{quote(task, safe='')}"), as_json)
        return
    rows = [row for row in client.list("tasks") if not (only_open and row["ended"])]
    _show(rows if as_json else list(map(_worded, rows)), as_json, "id", "state", "kind", "cost", "title", "proposal")


def _worded(task: dict[str, Any]) -> dict[str, Any]:
    return task | {
        "state": ": ".join(filter(None, [task["state"], task["waiting_for"]])),
        "title": one_line(task["title"]),
        "kind": "quiet" if task["quiet"] else "requested",
        "cost": f"${task['cost_usd']:.2f}",
        "proposal": task["proposal"] and task["proposal"]["url"],
    }


def _show_task(task: dict[str, Any], as_json: bool) -> None:
    if as_json:
        common.print_json(task)
        return
    worded = _worded(task)
    proposal = task["proposal"]
    facts = {
        "State": worded["state"],
        "Reason": task["reason"],
        "Question": task["question"],
        "Asked by": "nobody" if task["quiet"] else task["requester"],
        "Repository": task["repo"],
        "Machine": task["machine"],
        "Began": _local_time(task["created"]),
        "Ended": task["ended"] and _local_time(task["ended"]),
        "Cost": worded["cost"],
        "Published": proposal and f"{proposal['url']} ({proposal['state']})",
        "Held commit": task["held_commit"],
        "Not published": task["obstacle"],
        "Refused hosts": ", ".join(task["refused_hosts"]),
        "Allowed hosts": ", ".join(task["allowed_hosts"]),
        "Plan": task["plan"],
    }
    common.print_table([task["id"], ""], [["Title", worded["title"]], *(fact for fact in facts.items() if fact[1])])


def _local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


@commands.command()
def stop(task: TaskName, config: ConfigFile = None, server: Server = "") -> None:
    """Stop a Task at once."""
    stopped = _client(config, server).call("POST", f"tasks/{quote(task, safe='')}/stop")
    print(f"{stopped['id']} is {stopped['state']}.")


@commands.command()
def checkout(task: TaskName, config: ConfigFile = None, server: Server = "") -> None:
    """Put a Task's work on a new branch of the checkout that you are in."""
    from superagent.cli.checkout import take_over

    print(common.printable(take_over(_client(config, server), task, Path.cwd())))


@commands.command()
def approve(task: TaskName, commit: Commit = "", config: ConfigFile = None, server: Server = "") -> None:
    """Publish a fix that is held for approval."""
    approved = _client(config, server).call("POST", f"tasks/{quote(task, safe='')}/approve", commit=commit)
    print(f"The fix of {approved['id']} is being published.")


@commands.command()
def reject(
    task: TaskName,
    reason: Annotated[str, typer.Option(help="Why. Later Workers at that place are told.")] = "",
    commit: Commit = "",
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Reject a fix that is held for approval."""
    rejected = _client(config, server).call(
        "POST", f"tasks/{quote(task, safe='')}/reject", reason=reason, commit=commit
    )
    print(f"The fix of {rejected['id']} is rejected.")


@commands.command()
def mode(
    new: Annotated[Literal["off", "observe", "auto"] | None, typer.Argument(case_sensitive=False)] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Show or switch what becomes of bugs that are mentioned in passing."""
    client = _client(config, server)
    answer = client.call("PUT", "mode", mode=new) if new else client.call("GET", "mode")
    common.print_json(answer) if as_json else print(answer["mode"])


@machines.command("add")
def add_machine(
    name: str,
    owner: Annotated[str | None, typer.Option(help="A listed person. Without one, it is a shared runner.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Add a Machine, and print its token this once."""
    client = _client(config, server)
    answer = client.call("POST", "machines", name=name, owner=owner)
    typer.echo(
        f"Set SUPERAGENT_MACHINE_TOKEN to this, and run: superagent daemon --server {client.public_url}", err=True
    )
    common.print_json(answer) if as_json else print(answer["token"])


@findings.callback(invoke_without_command=True)
@machines.callback(invoke_without_command=True)
@tokens.callback(invoke_without_command=True)
@notes.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context, as_json: AsJson = False, config: ConfigFile = None, server: Server = ""
) -> None:
    if not context.invoked_subcommand:
        listings = {"machines": list_machines, "tokens": list_tokens, "notes": list_notes, "findings": list_findings}
        listings[context.info_name or ""](as_json, config, server)


@findings.command("list")
def list_findings(as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """List Findings: the confirmed ones first, and then those mentioned most. Only JSON has the closed ones too."""
    order = {"confirmed": 0, "noticed": 1}
    rows = sorted(
        _client(config, server).list("findings"),
        key=lambda finding: (order.get(finding["state"], 2), -finding["mentions"]),
    )
    shown = [row for row in rows if as_json or row["state"] in order]
    _show(shown, as_json, "id", "state", "mentions", "title", "task", "fix")


@findings.command("fix")
def fix_finding(finding: FindingName, repo: RepoName = "", config: ConfigFile = None, server: Server = "") -> None:
    """Start a Task for a Finding."""
    print(f"Started {_client(config, server).call('POST', _finding(finding, 'fix'), repo=repo)['id']}.")


@findings.command("issue")
def file_finding(
    finding: FindingName,
    title: Annotated[str, typer.Option(help="Another title than the Finding's.")] = "",
    repo: RepoName = "",
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """File a Finding as an issue, with its failing test."""
    _client(config, server).call("POST", _finding(finding, "issue"), title=title, repo=repo)
    print(f"{finding} is being filed.")


@findings.command("merge")
def merge_finding(finding: FindingName, into: FindingName, config: ConfigFile = None, server: Server = "") -> None:
    """Move a Finding's mentions into another."""
    print(f"Merged into {_client(config, server).call('POST', _finding(finding, 'merge'), into=into)['id']}.")


@findings.command("dismiss")
def dismiss_finding(finding: FindingName, reason: str = "", config: ConfigFile = None, server: Server = "") -> None:
    """Close a Finding as no bug."""
    print(f"Dismissed {_client(config, server).call('POST', _finding(finding, 'dismiss'), reason=reason)['id']}.")


@findings.command("reopen")
def reopen_finding(finding: FindingName, config: ConfigFile = None, server: Server = "") -> None:
    """Open a fixed or dismissed Finding again, or give up on a fix that was never merged."""
    print(f"Reopened {_client(config, server).call('POST', _finding(finding, 'reopen'))['id']}.")


def _finding(name: str, action: str) -> str:
    return f"findings/{quote(name, safe='')}/{action}"


@machines.command("list")
def list_machines(as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """List Machines."""
    _show(_client(config, server).list("machines"), as_json, "name", "owner", "online", "sandbox")


@machines.command("remove")
def remove_machine(name: str, config: ConfigFile = None, server: Server = "") -> None:
    """Remove a Machine, and revoke its token."""
    _client(config, server).call("DELETE", f"machines/{quote(name, safe='')}")
    print(f"Removed {name}.")


@tokens.command("add")
def add_token(person: str, as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """Make a token with one person's rights, and print it this once."""
    answer = _client(config, server).call("POST", "tokens", person=person)
    common.print_json(answer) if as_json else print(answer["token"])


@tokens.command("list")
def list_tokens(as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """List tokens."""
    _show(_client(config, server).list("tokens"), as_json, "id", "person")


@tokens.command("remove")
def remove_token(id: str, config: ConfigFile = None, server: Server = "") -> None:
    """Revoke a token, with all tokens and sign-ins that were made with it."""
    _client(config, server).call("DELETE", f"tokens/{quote(id, safe='')}")
    print(f"Revoked {id}.")


@notes.command("list")
def list_notes(as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """List notes."""
    _show(_client(config, server).list("notes"), as_json, "id", "person", "text")


@notes.command("remove")
def remove_note(id: str, config: ConfigFile = None, server: Server = "") -> None:
    """Delete a note."""
    _client(config, server).call("DELETE", f"notes/{quote(id, safe='')}")
    print(f"Deleted {id}.")

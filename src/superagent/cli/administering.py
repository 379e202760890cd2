"""The subcommands that change the settings of a running service."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from superagent.cli import common
from superagent.cli.common import AsJson, ConfigFile
from superagent.cli.remote import Server
from superagent.util.errors import Problem

if TYPE_CHECKING:
    from superagent.config.editing import Draft

commands = typer.Typer()
people = typer.Typer(help="Add, list and remove the people who may ask for work.")
repos = typer.Typer(help="Add, list and remove repositories.")
commands.add_typer(people, name="people")
commands.add_typer(repos, name="repos")


@commands.command()
def reload(as_json: AsJson = False, config: ConfigFile = None, server: Server = "") -> None:
    """Have the running service apply its settings file, on every replica."""
    from superagent.cli.client import Client

    answer = Client(config, server).call("POST", "reload")
    if as_json:
        common.print_json(answer)
    else:
        print(f"Reloaded {answer['file']}. Changed: {', '.join(answer['changed']) or 'nothing'}.")
        _warn(answer)


@people.callback(invoke_without_command=True)
@repos.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False, config: ConfigFile = None) -> None:
    if not context.invoked_subcommand:
        {"people": list_people, "repos": list_repos}[context.info_name or ""](as_json, config)


@people.command("list")
def list_people(as_json: AsJson = False, config: ConfigFile = None) -> None:
    """List the people in the settings file."""
    listed = common.load_settings(config).people
    if as_json:
        common.print_json([person.model_dump(mode="json") for person in listed])
    else:
        rows = ([person.name, " ".join(person.accounts), "yes" if person.maintainer else ""] for person in listed)
        common.print_table(["name", "accounts", "maintainer"], rows, "There are none.")


@people.command("add")
def add_person(
    name: str,
    accounts: Annotated[list[str] | None, typer.Argument(help="Such as slack:U061F7AUR or github:LOGIN.")] = None,
    maintainer: Annotated[bool | None, typer.Option(help="Whether they may switch the mode, and more.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Berlin.")] = None,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """List a person, or give one who is listed more accounts."""
    given = {key: value for key, value in {"maintainer": maintainer, "timezone": timezone}.items() if value is not None}
    with _changing(config, server, "people") as draft:
        names = [person.name for person in draft.settings().people]
        if name in names:
            with draft.change("people", names.index(name)) as person:
                known = {account.lower() for account in person["accounts"]}
                person["accounts"].extend(account for account in accounts or () if account.lower() not in known)
                person.update(given)
        elif accounts:
            draft.append("people", {"name": name, "accounts": accounts, **given})
        else:
            raise Problem(f"Give at least one account of {name}, such as api:{name} or slack:U061F7AUR.")


@people.command("remove")
def remove_person(
    name: str,
    accounts: Annotated[list[str] | None, typer.Argument(help="Remove only these accounts.")] = None,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Remove a person. Their Tasks stop, and their tokens and Machines are revoked."""
    with _changing(config, server, "people") as draft:
        index = _index_of(name, [person.name for person in draft.settings().people], "people")
        if not accounts:
            draft.remove("people", index)
            return
        with draft.change("people", index) as person:
            for account in accounts:
                own = [known.lower() for known in person["accounts"]]
                del person["accounts"][_index_of(account.lower(), own, "people")]
            if not person["accounts"]:
                raise Problem(f"{name} would have no account left. To remove them, name none.")


@repos.command("list")
def list_repos(as_json: AsJson = False, config: ConfigFile = None) -> None:
    """List the repositories in the settings file."""
    settings = common.load_settings(config)
    rows = [{"name": repo.name, "url": repo.url, "room": settings.forge_room(repo)} for repo in settings.repos]
    if as_json:
        common.print_json(rows)
    else:
        common.print_table(["name", "url", "room"], (list(row.values()) for row in rows), "There are none.")


@repos.command("add")
def add_repos(
    addresses: Annotated[
        list[str], typer.Argument(help="URLs or paths. An organisation's URL stands for all of its own.")
    ],
    forge: Annotated[
        Literal["github", "gitea", "gitlab"] | None,
        typer.Option(help="What hosts them, if no Source is set up for it."),
    ] = None,
    org: Annotated[bool, typer.Option("--org", help="The addresses are groups, such as GitLab's nested ones.")] = False,
    name: Annotated[str, typer.Option(help="What to call it. [default: the last part of its address]")] = "",
    setup: Annotated[str | None, typer.Option(help="The command that installs the dependencies.")] = None,
    check: Annotated[str | None, typer.Option(help="The command that runs the tests.")] = None,
    no_run: Annotated[bool, typer.Option("--no-run", help="Write the first guess without trying it.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    config: ConfigFile = None,
    server: Server = "",
) -> None:
    """Find out how repositories are tested, try that in the sandbox, and add them."""
    from superagent.cli import adding_repos
    from superagent.cli.init_questions import Wishes

    file = _file_to_edit(config, "repos")
    request = adding_repos.Request(addresses, are_organisations=org, name=name, forge=forge or "")
    wishes = Wishes(setup=setup, check=check, asking=sys.stdin.isatty() and not yes, running=not no_run)
    if not adding_repos.add(file, request, wishes, lambda: put_in_force(file, server)):
        raise typer.Exit(1)


@repos.command("remove")
def remove_repos(names: list[str], config: ConfigFile = None, server: Server = "") -> None:
    """Remove repositories. Their Tasks stop, and their records are kept."""
    with _changing(config, server, "repos") as draft:
        for name in names:
            settings = draft.settings()
            index = _index_of(name, [repo.name for repo in settings.repos], "repos")
            for place, room in enumerate(settings.rooms):
                if room.repo == name:
                    with draft.change("rooms", place) as table:
                        del table["repo"]
                    typer.echo(f"The room {room.id} no longer names a repository.", err=True)
            draft.remove("repos", index)


@contextmanager
def _changing(config: Path | None, server: str, key: str) -> Iterator["Draft"]:
    """Gives a draft of the settings file in which to change `key`, saves it, and has a running service take it."""
    from superagent.config.editing import editing

    file = _file_to_edit(config, key)
    with editing(file) as draft:
        yield draft
    print(put_in_force(file, server))


def _file_to_edit(config: Path | None, key: str) -> Path:
    from superagent.config import loading

    file = loading.find_file(config)
    if not file:
        raise Problem(f"There is no {loading.FILE_NAME} here. Give --config, or run `superagent init`.")
    variable = f"SUPERAGENT_{key.upper()}"
    if os.environ.get(variable):
        raise Problem(f"{variable} is set, and wins over the file. Change that instead.")
    return file


def put_in_force(file: Path, server: str) -> str:
    """Has a running service take a file that was just saved, and returns a sentence on how that went."""
    from superagent.cli.client import Client, NoService
    from superagent.config.loading import SettingsFile

    before = SettingsFile.read(file).digest
    try:
        answer = Client(file, server).call("POST", "reload")
    except NoService:
        return f"Saved {file}. No service was found running, so that applies at the next start or reload."
    except Problem as problem:
        raise Problem(f"Saved {file}, but the service has not taken it: {problem}") from None
    _warn(answer)
    if answer["digest"] not in (before, SettingsFile.read(file).digest):  # Someone else may be editing it too.
        raise Problem(f"Saved {file}, but the service reads {answer['file']}, which differs. Change that one.")
    return f"Saved {file}, and the service has taken it."


def _warn(answer: dict[str, Any]) -> None:
    if answer["needs_restart"]:
        print(f"Only a restart applies {', '.join(answer['needs_restart'])}.")
    for warning in answer["warnings"]:
        typer.echo(common.printable(warning), err=True)


def _index_of(name: str, names: list[str], key: str) -> int:
    if name not in names:
        raise Problem(f"{name} is not listed. `superagent {key}` shows what is.")
    return names.index(name)

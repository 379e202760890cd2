"""`superagent repos add` and a second `init`: finds each repository's commands as `init` does, and saves its table."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import typer

from superagent.cli import common, init_questions
from superagent.cli.init_questions import FoundCommands, Wishes
from superagent.config.editing import Draft, editing
from superagent.config.loading import SettingsFile, parse
from superagent.config.repos import Repo, RepoDefaults, RepoFile, is_remote, name_for
from superagent.config.settings import Settings
from superagent.connectors.forges.base import ListedRepository
from superagent.onboarding import detecting, fetching, writing
from superagent.onboarding.recipes import Table
from superagent.util.errors import Problem
from superagent.util.text import one_line

_DESCRIPTION_CHARS = 200
_FIXED = RepoDefaults.model_fields.keys() - RepoFile.model_fields.keys()
"""The defaults that hold whatever commands are found."""


@dataclass(frozen=True)
class Request:
    addresses: Sequence[str]
    are_organisations: bool = False
    name: str = ""
    forge: str = ""
    """The type of the Source to add for addresses that no Source is set up for."""


def add(file: Path, request: Request, wishes: Wishes, put_in_force: Callable[[], str]) -> bool:
    """Adds all that can be read, whatever becomes of the others. Returns whether all went well."""
    urls = [
        url.rstrip("/") if is_remote(url) else os.path.abspath(os.path.expanduser(url)) for url in request.addresses
    ]
    SettingsFile.read(file)  # This explains a file that cannot be read.
    draft = Draft(file.read_text(encoding="utf-8-sig"), file)
    for url in urls:
        _add_source(draft, request.forge, url)
    settings = draft.settings()
    repos = _new_repos(settings, _listed(settings, urls, request.are_organisations), request.name)
    if not repos:
        return True
    if len(repos) > 1:  # Nobody wants to answer the same questions forty times.
        wishes = replace(wishes, asking=False)
    left_out = []
    failing = []
    with tempfile.TemporaryDirectory(prefix="superagent-") as scratch:
        typer.echo(f"Fetching {one_line(', '.join(repo.name for repo in repos), 200)}", err=True)
        faults = asyncio.run(fetching.check_out(settings, repos, Path(scratch)))
        for repo in repos:
            try:
                if repo.name in faults:
                    raise Problem(faults[repo.name])
                outcome = _find_commands(settings, repo, Path(scratch, repo.name), wishes)
                _save(file, repo, outcome.table, request.forge)
            except Problem as problem:
                typer.echo(common.printable(f"{repo.name} is not added. {problem}"), err=True)
                left_out.append(repo.name)
                continue
            _tell(repo, outcome)
            if outcome.failure:
                failing.append(repo.name)
            if wishes.running and repo is not repos[-1]:  # The next one's tests may take long.
                put_in_force()
    if len(left_out) < len(repos):
        print(put_in_force())
    if len(repos) > 1:
        print(f"Added {len(repos) - len(left_out)} of {len(repos)}.")
        for what, names in (("Not added", left_out), ("Added, but their commands fail", failing)):
            if names:
                print(f"{what}: {', '.join(names)}")
    return not (left_out or failing)


def add_checkout(file: Path, root: Path, forge: str | None, wishes: Wishes, into_its_file: bool) -> FoundCommands:
    """Adds a local checkout: by its origin, if that is on a forge which is set up or given, and else by its path."""
    models = {"models": {"router": wishes.model, "worker": wishes.model}} if wishes.model else {}
    settings = SettingsFile.read(file).settings(models)
    origin = detecting.origin(root)
    on_a_forge = bool(origin and fetching.forge_at(settings, origin)) if forge is None else bool(forge)
    repo = _repo_for(ListedRepository(origin if on_a_forge else str(root), ""), "", settings.repos)
    if known := _same_as(repo, settings.repos):
        raise Problem(f"{file} has this repository, as {known.name}. Edit it, or pass --force to replace the file.")
    outcome = _find_commands(settings, repo.model_copy(update={"url": str(root)}), root, wishes)
    table = init_questions.offer_repo_file(root, outcome, into_its_file, wishes.asking)
    _save(file, repo, table, forge or "")
    _tell(repo, outcome)
    return outcome


def _add_source(draft: Draft, forge: str, url: str) -> None:
    if not forge or fetching.forge_at(draft.settings(), url):
        return
    if urlsplit(url).scheme not in ("http", "https"):
        raise Problem(f"With --forge, give the web address of {url}.")
    if forge in draft.settings().sources.root:
        raise Problem(f"[sources.{forge}] is another server than {url}. Add a Source of another name for it.")
    draft.add_source(forge, writing.source_table(forge, url))


def _listed(settings: Settings, urls: list[str], are_organisations: bool) -> list[ListedRepository]:
    listed = []
    for url in urls:
        forge = fetching.forge_at(settings, url)
        if are_organisations or (forge and "/" not in fetching.owner_in(forge, url)):
            listed += asyncio.run(fetching.organisation(settings, url))
        else:
            listed.append(ListedRepository(url, ""))
    return listed


def _new_repos(settings: Settings, listed: list[ListedRepository], name: str) -> list[Repo]:
    """Leaves out those that the settings have, and gives the others names that are not taken."""
    if name and len(listed) > 1:
        raise Problem("--name can name only one repository.")
    repos = list(settings.repos)
    for found in listed:
        repo = _repo_for(found, name, repos)
        if known := _same_as(repo, repos):
            typer.echo(f"{found.url} is there already, as {known.name}.", err=True)
        else:
            repos.append(repo.with_defaults(settings.repo_defaults))
    return repos[len(settings.repos) :]


def _repo_for(found: ListedRepository, name: str, others: Sequence[Repo]) -> Repo:
    description = one_line(found.description, _DESCRIPTION_CHARS)
    table = {"url": found.url, "name": name or _free_name(found.url, others), "description": description}
    return parse({"repos": [table]}, Path.cwd(), "The repository").repos[0]


def _same_as(repo: Repo, others: Sequence[Repo]) -> Repo | None:
    return next((other for other in others if other.address == repo.address), None)


def _free_name(url: str, repos: Sequence[Repo]) -> str:
    taken = {repo.name for repo in repos}
    name = name_for(url)
    with_owner = f"{name_for(url.rpartition('/')[0])}-{name}"
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return next(free for free in (name, with_owner, *numbered) if free not in taken)


def _find_commands(settings: Settings, repo: Repo, root: Path, wishes: Wishes) -> FoundCommands:
    """Tries the repository as the service would run it: from its URL, and with the shared defaults."""
    defaults = _defaults(settings)
    fixed = {key: defaults[key] for key in _FIXED & defaults.keys()} | {"name": repo.name, "url": repo.url}
    model = wishes.model or settings.models.worker.model_dump(mode="json", exclude_unset=True)
    wishes = replace(wishes, fixed=fixed, model=model, settings=settings.model_copy(update={"repos": (repo,)}))
    if "check" in defaults and wishes.check is None and not detecting.own_commands(root):
        wishes = replace(wishes, setup=wishes.setup or defaults.get("setup", ""), check=defaults["check"])
    return init_questions.repository(root, wishes)


def _save(file: Path, repo: Repo, found: Table, forge: str) -> None:
    table: Table = {"name": repo.name} if repo.name != name_for(repo.url) else {}
    table["url"] = repo.url if is_remote(repo.url) else os.path.relpath(repo.url, file.absolute().parent)
    if repo.description:
        table["description"] = repo.description
    with editing(file) as draft:
        _add_source(draft, forge, repo.url)
        settings = draft.settings()
        draft.append("repos", table | _beyond_the_defaults(found, _defaults(settings)))
    if is_remote(repo.url) and not settings.forge_room(repo):
        typer.echo(
            f"No Source hosts {repo.name}, so it gets branches and no pull requests. --forge adds one.", err=True
        )


def _defaults(settings: Settings) -> Table:
    return settings.repo_defaults.model_dump(mode="json", exclude_unset=True)


def _beyond_the_defaults(found: Table, defaults: Table) -> Table:
    left_out = {"name", "url"} | (_FIXED & defaults.keys())
    table = {key: value for key, value in found.items() if key not in left_out and value != defaults.get(key)}
    shared_hosts = defaults.get("allow_hosts", [])
    if more_hosts := [host for host in found.get("allow_hosts", ()) if host not in shared_hosts]:
        table["allow_hosts"] = shared_hosts + more_hosts
    return table


def _tell(repo: Repo, outcome: FoundCommands) -> None:
    print(common.printable(f"Added {repo.name}. {outcome.summary}"))
    if outcome.failure:
        typer.echo(common.printable(outcome.failure), err=True)

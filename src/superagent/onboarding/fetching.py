"""Finds the repositories that some addresses stand for, and checks them out to be looked at."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path
from urllib.parse import urlsplit

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges.base import ForgeSource, ListedRepository
from superagent.connectors.sources.base import Rejected
from superagent.connectors.sources.registry import Sources
from superagent.execution.repositories import Repositories
from superagent.util.clock import Clock
from superagent.util.credentials import describe
from superagent.util.errors import Problem

_AT_ONCE = 4
_FETCH_SECONDS = 600


def forge_at(settings: Settings, url: str) -> ForgeSettings | None:
    forges = (table for _, table in settings.sources.items() if isinstance(table, ForgeSettings))
    return next((forge for forge in forges if f"{url}/".startswith(f"{forge.web_url}/")), None)


def owner_in(forge: ForgeSettings, url: str) -> str:
    """Returns what follows the forge's own address, such as `acme` or `acme/shop`."""
    return url.removeprefix(forge.web_url).strip("/")


async def organisation(settings: Settings, url: str) -> list[ListedRepository]:
    forge = forge_at(settings, url)
    if not forge:
        raise Problem(f"No Source is set up for {urlsplit(url).hostname or url}. Say what it is with --forge.")
    async with aclosing(Sources(settings, Clock())) as sources:
        source = sources[forge.source_name]
        assert isinstance(source, ForgeSource)
        try:
            listed = await source.repositories_of(owner_in(forge, url))
        except Rejected as refusal:
            raise Problem(f"Cannot list {url}. Is it an organisation that the agent is in? {refusal}") from None
    if not listed:
        raise Problem(f"The agent sees no repository in {url}. Give its account access to them.")
    # A forge may call itself by another address than the one that we reach it by.
    paths = [forge.repository_name(urlsplit(repo.url).path) for repo in listed]
    found = [
        ListedRepository(f"{forge.web_url}/{path}", repo.description) for path, repo in zip(paths, listed, strict=True)
    ]
    return sorted(found, key=lambda repo: repo.url)


async def check_out(settings: Settings, repos: Sequence[Repo], folder: Path) -> dict[str, str]:
    """Puts each repository's base into `folder / name`. Returns for those that cannot be read the cause, by name."""
    settings = settings.model_copy(update={"repos": tuple(repos)})
    turns = asyncio.Semaphore(_AT_ONCE)
    faults = {}
    async with aclosing(Sources(settings, Clock())) as sources:
        repositories = Repositories(settings, folder / ".mirrors", sources.__getitem__)

        async def fetch(name: str) -> None:
            repository = repositories[name]
            try:
                async with turns, asyncio.timeout(_FETCH_SECONDS):
                    commit = await repository.fetch(await repository.base_branch())
                    await repository.mirror.check_out(commit, folder / name)
            except TimeoutError:
                faults[name] = f"It has not been fetched in {_FETCH_SECONDS} seconds."
            except Exception as error:
                faults[name] = describe(error)

        await asyncio.gather(*(fetch(repo.name) for repo in repos))
    return faults

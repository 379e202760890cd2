"""Reads the issue that `superagent run` is given by its number or address."""

import re
from contextlib import aclosing, suppress
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import httpx2

from superagent import network
from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.config.sources import source_of
from superagent.connectors.forges.base import ForgeSource
from superagent.connectors.records import Incoming, Quote, TriggerKind
from superagent.connectors.sources.registry import Sources
from superagent.network import http
from superagent.util.clock import Clock
from superagent.util.errors import Problem

_NUMBER = re.compile(r"#?([0-9]{1,9})")
_ADDRESS = re.compile(r"(https?://[^/\s@]+/\S+?)(?:/-)?/(?:issues|work_items)/([0-9]{1,9})/?(?:[#?]\S*)?")


@dataclass(frozen=True)
class Reference:
    repository: str
    """Its web address."""
    number: str

    def __str__(self) -> str:
        return f"issue {self.number} of {self.repository}"


def named_by(text: str, repository: str) -> Reference | None:
    """Returns the issue that a text is the address of, or the number of in `repository`."""
    if address := _ADDRESS.fullmatch(text):
        return Reference(address[1], address[2])
    number = _NUMBER.fullmatch(text)
    if number and not repository:
        raise Problem(f"This repository has no remote `origin` on a forge, so give the address of issue {number[1]}.")
    return Reference(repository, number[1]) if number else None


async def read(settings: Settings, issue: Reference) -> Incoming:
    """Reads it through the forge's Source or, if there is none, as any visitor could."""
    repo = Repo(name="issue", url=issue.repository)
    room = settings.forge_room(repo)
    if room:
        async with aclosing(Sources(settings.model_copy(update={"repos": (repo,)}), Clock())) as sources:
            source = sources[source_of(room)]
            assert isinstance(source, ForgeSource)
            opening = await source.forge(room.partition(":")[2]).opening(issue.number)
    else:
        opening = await _as_a_visitor(issue)
    if not opening or opening.kind is not TriggerKind.ISSUE:
        raise Problem(f"Cannot find {issue}. If it is private, set the forge's token, or paste its text.")
    return opening


async def _as_a_visitor(issue: Reference) -> Incoming | None:
    async with http.client(follow_redirects=True) as client:
        for url in _api_addresses(issue):
            with suppress(httpx2.HTTPStatusError, ValueError, KeyError, TypeError):
                try:
                    item = (await client.get(url)).raise_for_status().json()
                    comments = (await client.get(f"{url}/comments")).json() if item.get("comments") else []
                except http.FAILURES as error:
                    raise Problem(network.explain(error, "the forge", url, "the issue's address")) from None
                return Incoming(
                    key=issue.number,
                    room="",
                    thread=issue.number,
                    sender="",
                    kind=TriggerKind.PULL_REQUEST if item.get("pull_request") else TriggerKind.ISSUE,
                    text=f"{item['title']}\n\n{item.get('body') or item.get('description') or ''}",
                    quotes=tuple(Quote(author=comment["user"]["login"], text=comment["body"]) for comment in comments),
                )
    return None


def _api_addresses(issue: Reference) -> list[str]:
    """An address does not tell Gitea from GitLab, so both are asked."""
    parts = urlsplit(issue.repository)
    name = parts.path.strip("/").removesuffix(".git")
    if parts.netloc.lower() == "github.com":
        return [f"https://api.github.com/repos/{name}/issues/{issue.number}"]
    api = f"{parts.scheme}://{parts.netloc}/api"
    return [
        f"{api}/v1/repos/{name}/issues/{issue.number}",
        f"{api}/v4/projects/{quote(name, safe='')}/issues/{issue.number}",
    ]

"""Tells the Router of the team's repositories: of all if they are few, and else of those that fit what it reads."""

from collections import Counter
from collections.abc import Sequence

from superagent.config.repos import Repo
from superagent.store import search
from superagent.store.tables import Trigger
from superagent.store.transaction import Reader
from superagent.util.text import some

_MOST_IN_THE_PROMPT = 12
_MOST_MATCHES = 5
_COMPARED_CHARS = 4000


def for_prompt(tx: Reader) -> str:
    repos = tx.settings.repos
    if _are_many(tx):
        lines = [f"There are {len(repos)}. The state lists those that may fit. `recall` finds one by name or purpose."]
    else:
        lines = [f"- {repo.name}: {_describe(tx, repo)}" for repo in repos]
    return "\n".join(["# The team's repositories", "", *(lines or ["None."])])


def for_public_prompt(tx: Reader, room: str) -> str:
    """Tells the Router of a public room of that one repository."""
    repo = tx.settings.repo_of_room(room)
    lines = [f"- {repo.name}: {repo.description}"] if repo else []
    limits = "Strangers read this repository, so you know nothing of the team's chats and other work."
    return "\n".join(
        ["# The team's repository", "", *lines, "", f"{limits} Leave `repo` out unless a request names one."]
    )


def for_batch(tx: Reader, batch: Sequence[Trigger]) -> dict[str, str]:
    """Returns the lines of the state on the repositories of the batch's rooms, and on those that its words match."""
    if not _are_many(tx):
        return {}
    of_rooms = filter(None, map(tx.settings.repo_of_room, dict.fromkeys(trigger.room for trigger in batch)))
    words = "\n".join(trigger.text[:_COMPARED_CHARS] for trigger in batch)
    return _lines(tx, [*list(of_rooms)[:_MOST_MATCHES], *_ranked(tx, words)])


def matching(tx: Reader, query: str) -> dict[str, str]:
    """Returns lines on the repositories that a search matches, unless the prompt lists them all."""
    return _lines(tx, _ranked(tx, query)) if _are_many(tx) else {}


def choices(tx: Reader, words: str) -> str:
    """Lists the names to choose from, for a refusal."""
    if _are_many(tx):
        return ", ".join([*(repo.name for repo in _ranked(tx, words)), "any that `recall` finds"])
    return ", ".join(repo.name for repo in tx.settings.repos) or "there are none"


def _are_many(tx: Reader) -> bool:
    return len(tx.settings.repos) > _MOST_IN_THE_PROMPT


def _ranked(tx: Reader, text: str) -> list[Repo]:
    """Returns the best matches. A word counts for more in a name, and for less the more repositories have it."""
    wanted = set(search.telling_terms(text))
    shared = {
        repo.name: wanted.intersection(search.terms(f"{repo.name} {repo.description}")) for repo in tx.settings.repos
    }
    having = Counter(term for terms in shared.values() for term in terms)
    lowered = text.lower()

    def score(repo: Repo) -> float:
        weight = sum(1 / having[term] for term in shared[repo.name])
        return weight + 1 if weight and repo.name.lower() in lowered else weight

    return sorted(filter(score, tx.settings.repos), key=score, reverse=True)[:_MOST_MATCHES]


def _lines(tx: Reader, repos: Sequence[Repo]) -> dict[str, str]:
    return {f"Repository {repo.name}": _describe(tx, repo) for repo in repos}


def _describe(tx: Reader, repo: Repo) -> str:
    named = [tx.settings.forge_room(repo), *(room.id for room in tx.settings.rooms if room.repo == repo.name)]
    rooms = [room for room in named if room]
    runs = "its tests"
    if repo.services:
        runs += f" and the services {', '.join(service.name for service in repo.services)}"
    reach = "the network" if repo.network else ", ".join(repo.allow_hosts) or "no other host"
    parts = [
        repo.description,
        f"(Rooms: {some(rooms)}.)" if rooms else "",
        f"Its sandbox runs {runs}, and reaches {reach}.",
    ]
    return " ".join(filter(None, parts))

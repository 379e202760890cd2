"""Finds settings that are each valid alone, but cannot mean what they say."""

from collections.abc import Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from superagent.config.settings import WATCHDOG_ROOM, Settings
from superagent.config.sources import OWN_TYPES, source_of
from superagent.config.sources.forges import ForgeSettings

_ANY_LONG_TEXT = "\0" * 200
_DIGEST_ROOM = "findings.digest_room"


def find(settings: Settings) -> Iterator[str]:
    """Yields a sentence with the remedy for each."""
    yield from _unreachable_rooms(settings)
    yield from _misspelt_sources(settings)
    yield from _rooms_that_cannot_be_told(settings)
    yield from _rooms_that_strangers_may_read(settings)
    for person in settings.people:
        for account in person.accounts:
            if "*" in account:
                yield f"{person.name} has the account {account}, but an account is no pattern. List each one."


def _unreachable_rooms(settings: Settings) -> Iterator[str]:
    hosted = {(settings.forge_room(repo) or "").lower(): repo.name for repo in reversed(settings.repos)}
    for index, room in enumerate(settings.rooms):
        table = f"rooms[{index + 1}] ({room.id})"
        for earlier_index, earlier in enumerate(settings.rooms[:index]):
            if _covers(earlier.id.lower(), room.id.lower()):
                hiding = f"rooms[{earlier_index + 1}] ({earlier.id})"
                remedy = "Join the two" if earlier.id.lower() == room.id.lower() else "Put the narrower one first"
                yield f"{table} can never apply, since {hiding} comes before it and fits all its rooms. {remedy}."
        if room.id == WATCHDOG_ROOM:
            yield f"{table} can never apply, since that room is always the maintainers' own. Remove it."
        own_repo = hosted.get(room.id.lower())
        if room.repo and own_repo and room.repo != own_repo:
            yield f"{table} names the repository {room.repo}, but is the room of {own_repo}. Remove its repo."


def _covers(wide: str, narrow: str) -> bool:
    """Whether every room that fits `narrow` fits `wide` too, whatever its `*` stands for."""
    return wide == narrow or all(fnmatchcase(narrow.replace("*", text), wide) for text in ("", _ANY_LONG_TEXT))


def _misspelt_sources(settings: Settings) -> Iterator[str]:
    """A table may wait for a Source of ours that is not set up yet, but not for one that nobody has heard of."""
    known = sorted(name.lower() for name in {*settings.sources.configured(), *OWN_TYPES})
    rooms = [room.id for room in settings.rooms] + list(_rooms_to_tell(settings).values())
    named = dict.fromkeys(rooms, "room")
    named |= {account: "account" for person in settings.people for account in person.accounts}
    for qualified, kind in named.items():
        source = source_of(qualified).lower()
        if not any(fnmatchcase(name, source) for name in known):
            similar = get_close_matches(source, known, n=1)
            remedy = f"Did you mean {similar[0]}?" if similar else f"Add [sources.{source}], or correct it."
            yield f"the {kind} {qualified} names the Source {source}, and there is none. {remedy}"


def _rooms_that_cannot_be_told(settings: Settings) -> Iterator[str]:
    for setting, room in _rooms_to_tell(settings).items():
        if "*" in room:
            yield f"{setting} is {room}, but messages cannot go to a pattern. Name one room."
        if not settings.sources.of(room).speaks:
            yield f"{setting} is {room}, but that Source cannot send messages. Name a chat's room."


def _rooms_that_strangers_may_read(settings: Settings) -> Iterator[str]:
    """Alerts and a Rule's results draw on all that the team says. The digest holds only what its room may read."""
    for setting, room in _rooms_to_tell(settings).items():
        if setting != _DIGEST_ROOM and isinstance(settings.sources.of(room), ForgeSettings):
            yield f"{setting} is {room}, but a repository can be public, and this is for the team. Name a chat's room."


def _rooms_to_tell(settings: Settings) -> dict[str, str]:
    rooms = {"watchdog.room": settings.watchdog.room, _DIGEST_ROOM: settings.findings.digest_room}
    rooms |= {f"the room of the Rule {rule.name}": rule.room for rule in settings.rules}
    return {setting: room for setting, room in rooms.items() if room}

"""Polls a forge. Each repository's conversations, CI and history are read by loops that never wait for one another."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges.api import Api
from superagent.connectors.forges.pacing import LANE, Lane
from superagent.connectors.forges.repository import OVERLAP_SECONDS, HostedRepository
from superagent.connectors.forges.rounds import Round
from superagent.connectors.sources.base import Accept, Cursor, Undeliverable
from superagent.util.concurrency import first_of
from superagent.util.credentials import describe

_HEARTBEAT_SECONDS = 60
_STEP_SECONDS = 600  # `since` moves in steps, because an ETag is valid only while the URL stays the same.
_REMEMBERED = 1_000
_ROUNDS_AT_ONCE = {Lane.CONVERSATIONS: 32, Lane.BACKGROUND: 16}


@dataclass(frozen=True)
class Position:
    """Records how far one repository has been read. Its times are whole seconds on the forge's clock."""

    started: float
    since: float
    seen: dict[str, str] = field(default_factory=dict)
    """This maps recent Triggers' keys to digests of their texts, because an API does not say that a text was edited."""
    lacks_history: bool = False
    heads: dict[str, str] = field(default_factory=dict)
    """This maps the thread of each open pull request to its head commit."""
    ci_started: float | None = None
    """CI results from before this are history. Without it, `since` is taken."""
    ci_seen: dict[str, str] = field(default_factory=dict)
    ci_done: dict[str, str] = field(default_factory=dict)


@dataclass
class _Watch:
    repository: HostedRepository[Any, Any]
    position: Position
    is_new: bool
    """Whether the position was made just now. Only the first rounds take the second of the start for history."""
    read: dict[str, str] = field(default_factory=dict)
    read_of_history: dict[str, str] = field(default_factory=dict)
    ci_is_busy: bool = True
    first_rounds: dict[Lane, asyncio.Event] = field(default_factory=lambda: {lane: asyncio.Event() for lane in Lane})


_Part = Callable[[_Watch, bool], Awaitable[Round]]


class Poller:
    def __init__(self, settings: ForgeSettings, api: Api, accept: Accept) -> None:
        self._settings = settings
        self._api = api
        self._accept = accept
        self._watches: list[_Watch] = []
        self._faults: dict[tuple[str, _Part], Exception] = {}
        self._is_saved = False
        self._room = {lane: asyncio.Semaphore(count) for lane, count in _ROUNDS_AT_ONCE.items()}

    async def begin(self, repositories: Sequence[HostedRepository[Any, Any]], cursor: Cursor, made_at: float) -> None:
        """Takes up the cursor. For a repository that it lacks, what happened before `made_at` is history."""
        await self._api.login()
        started = self._api.second_at(made_at)
        for repository in repositories:
            saved = cursor.get(repository.name)
            position = (
                Position(**saved) if saved else Position(started, started, lacks_history=True, ci_started=started)
            )
            self._watches.append(_Watch(repository, position, is_new=not saved))

    async def once(self) -> None:
        """Reads everything, one part after the other. A fault is raised after all that could be read is stored."""
        for watch in self._watches:
            history = [self._read_history] if watch.position.lacks_history else []
            for part in (*history, self._read_conversations, self._read_ci):
                await self._run(watch, part, watch.is_new)
        await self._report()
        if self._faults:
            raise next(iter(self._faults.values()))

    async def forever(self) -> None:
        await first_of(
            *(self._follow_conversations(watch) for watch in self._watches),
            *(self._follow_the_rest(watch, place) for place, watch in enumerate(self._watches)),
            self._keep_reporting(),
        )

    async def _follow_conversations(self, watch: _Watch) -> None:
        LANE.set(Lane.CONVERSATIONS)
        for number in itertools.count():
            await self._run(watch, self._read_conversations, watch.is_new and number == 0)
            watch.first_rounds[Lane.CONVERSATIONS].set()
            await self._api.clock.sleep(self._settings.poll_seconds)

    async def _follow_the_rest(self, watch: _Watch, place: int) -> None:
        """Reads CI in every round while something happens there. The idle rounds of repositories take turns."""
        LANE.set(Lane.BACKGROUND)
        for number in itertools.count():
            is_first = watch.is_new and number == 0
            if watch.position.lacks_history:
                await self._run(watch, self._read_history, is_first)
            if watch.ci_is_busy or (number + place) % watch.repository.rounds_of_idle_ci == 0:
                await self._run(watch, self._read_ci, is_first)
            watch.first_rounds[Lane.BACKGROUND].set()
            await self._api.clock.sleep(self._settings.poll_seconds)

    async def _keep_reporting(self) -> None:
        await first_of(self._first_rounds(), self._api.clock.sleep(1))  # What is written after either is no history.
        while True:
            await self._report()
            await self._api.clock.sleep(min(self._settings.poll_seconds, _HEARTBEAT_SECONDS))

    async def _first_rounds(self) -> None:
        for watch in self._watches:
            for ended in watch.first_rounds.values() if watch.is_new else ():
                await ended.wait()

    async def _run(self, watch: _Watch, part: _Part, is_first: bool) -> None:
        async with self._room[LANE.get() or Lane.CONVERSATIONS]:
            faults = (await part(watch, is_first)).faults
        before = self._fault()
        if faults:
            self._faults[watch.repository.name, part] = faults[0]
        else:
            self._faults.pop((watch.repository.name, part), None)
        if self._fault() != before:
            await self._report()

    async def _read_conversations(self, watch: _Watch, is_first: bool) -> Round:
        position = watch.position
        now = self._api.server_time
        reading = Round(watch.repository, await watch.repository.parser())
        await reading.read_conversations(position.since, watch.read)
        history_until = position.started if is_first else max(position.started, position.since) - 1
        await reading.find_news(watch.position.seen, history_until, now)
        since = max(position.since, (now - OVERLAP_SECONDS) // _STEP_SECONDS * _STEP_SECONDS)
        await self._store(
            watch,
            reading,
            lambda old: replace(
                old, since=old.since if reading.faults else since, seen=_merged(old.seen, reading.seen)
            ),
        )
        watch.read = watch.read | reading.done if reading.faults else reading.done
        watch.ci_is_busy |= reading.touched_a_pull
        return reading

    async def _read_history(self, watch: _Watch, is_first: bool) -> Round:
        started = watch.position.started
        reading = Round(watch.repository, await watch.repository.parser())
        await reading.read_conversations(started - self._settings.history_hours * 3600, watch.read_of_history, started)
        await reading.find_news(watch.position.seen, started if is_first else started - 1, started)
        goes_on = reading.is_busy or any(not isinstance(fault, Undeliverable) for fault in reading.faults)
        await self._store(
            watch, reading, lambda old: replace(old, lacks_history=goes_on, seen=_merged(old.seen, reading.seen))
        )
        watch.read_of_history |= reading.done
        if not goes_on:  # What stays refused is only context, and the other rounds show the refusal.
            reading.faults.clear()
        return reading

    async def _read_ci(self, watch: _Watch, is_first: bool) -> Round:
        position = watch.position
        watch.ci_is_busy = False
        started = position.since if position.ci_started is None else position.ci_started
        reading = Round(watch.repository, await watch.repository.parser())
        heads = await reading.read_ci(position.heads, position.ci_done, is_first)
        now = started if is_first else math.inf  # A conflict has no time.
        await reading.find_news(position.ci_seen, started if is_first else started - 1, now)
        changes: dict[str, Any] = {
            "heads": position.heads if reading.faults else heads,
            "ci_started": started,
            "ci_seen": _merged(position.ci_seen, reading.seen),
            "ci_done": position.ci_done | reading.done if reading.faults else reading.done,
        }
        await self._store(watch, reading, lambda old: replace(old, **changes))
        watch.ci_is_busy |= reading.is_busy or bool(reading.faults)
        return reading

    async def _store(self, watch: _Watch, reading: Round, move: Callable[[Position], Position]) -> None:
        """Hands a round's news over. The position moves only afterwards, as another loop may save it at any time."""
        if any(not trigger.history for trigger in reading.news):
            cursor = self._cursor() | {watch.repository.name: vars(move(watch.position))}
            await self._accept(reading.news, cursor, self._fault())
        elif reading.news:
            await self._accept(reading.news, None, self._fault())
        moved = move(watch.position)
        self._is_saved &= moved == watch.position
        watch.position = moved

    async def _report(self) -> None:
        cursor = None if self._is_saved else self._cursor()
        self._is_saved = True
        await self._accept([], cursor, self._fault())

    def _cursor(self) -> Cursor:
        return {watch.repository.name: vars(watch.position) for watch in self._watches}

    def _fault(self) -> str:
        if self._api.pace.pause_left > 2 * _HEARTBEAT_SECONDS:
            return f"{self._api.title}'s rate limit is spent. Polling goes on when it ends."
        return next((describe(fault) for fault in self._faults.values()), "")


def _merged(known: Mapping[str, str], found: Mapping[str, str]) -> dict[str, str]:
    """Returns all that was just found, and the newest of the rest."""
    rest = [key for key in known if key not in found][-_REMEMBERED:]
    return {key: known[key] for key in rest} | dict(found)

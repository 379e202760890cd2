"""Tracks up to what time a chat has been read, for services that keep no position for us: Slack and Feishu."""

from collections.abc import AsyncIterator, Sequence

from superagent.connectors.records import Incoming
from superagent.connectors.sources.attachments import Fetch
from superagent.connectors.sources.base import Accept, Cursor
from superagent.connectors.sources.parsed import Parsed
from superagent.util.clock import Clock

CONTEXT_SECONDS = 86_400
"""The first start reads this much history."""
OVERLAP_SECONDS = 120
"""A catch-up starts this much early, because events arrive out of order and clocks differ."""


class Feed:
    """Hands a chat's messages to the service, and keeps in the cursor the time up to which none was missed."""

    def __init__(self, cursor: Cursor | None, accept: Accept, clock: Clock, fetch: Fetch) -> None:
        self._accept = accept
        self._clock = clock
        self._fetch = fetch
        self.cursor: Cursor = dict(cursor or {"started": clock.now(), "heard": clock.now() - CONTEXT_SECONDS})

    @property
    def heard(self) -> float:
        """Returns the time of the last message or catch-up. Pings do not count, as a deaf socket may answer them."""
        return float(self.cursor["heard"])

    @property
    def since(self) -> float:
        return self.heard - OVERLAP_SECONDS

    @property
    def silent_seconds(self) -> float:
        return self._clock.now() - self.heard

    def missed_edit(self, written: float, edited: float) -> bool:
        """Tells whether a message that was already heard has been edited since the last time the chat was read."""
        return written <= self.heard and edited > self.since

    async def catch_up(self, batches: AsyncIterator[Sequence[Parsed]]) -> None:
        """Hands over missed messages, oldest first. The cursor moves last, so that an interruption loses nothing."""
        began = self._clock.now()
        missed: dict[str, Parsed] = {}
        async for batch in batches:
            missed |= {parsed.trigger.key: parsed for parsed in batch}
            await self.beat()
        for parsed in sorted(missed.values(), key=lambda parsed: _seconds(parsed.trigger)):
            await self._accept([await self._complete(parsed)], dict(self.cursor))
        self.cursor["heard"] = began
        await self.beat()

    async def hear(self, parsed: Parsed) -> None:
        trigger = await self._complete(parsed)
        if not trigger.edits:  # An edit may have been found by polling, so it does not show that events arrive.
            self.cursor["heard"] = max(self.heard, _seconds(trigger))
        await self._accept([trigger], dict(self.cursor))

    async def beat(self) -> None:
        await self._accept([], dict(self.cursor))

    async def _complete(self, parsed: Parsed) -> Incoming:
        return await parsed.as_history(_seconds(parsed.trigger) < self.cursor["started"]).with_files(self._fetch)


def _seconds(trigger: Incoming) -> float:
    assert trigger.time
    return trigger.time.timestamp()

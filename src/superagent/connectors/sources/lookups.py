"""Keeps reads from a chat within its rate limits, by caching answers and by waiting when told to."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from superagent.connectors.sources.base import RetryLater
from superagent.util.clock import Clock

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

FRESH_SECONDS = 300


class Lookup(Generic[K, V]):
    """Calls an async function, and caches each answer for as many seconds as `lifetime` gives for it."""

    def __init__(
        self, ask: Callable[[K], Awaitable[V]], clock: Clock, lifetime: Callable[[V], float] = lambda _: FRESH_SECONDS
    ) -> None:
        self._ask = ask
        self._clock = clock
        self._lifetime = lifetime
        self._answers: dict[K, tuple[V, float]] = {}

    async def __call__(self, key: K) -> V:
        now = self._clock.now()
        if key in self._answers and now < self._answers[key][1]:
            return self._answers[key][0]
        answer = await self._ask(key)
        self._answers = {known: entry for known, entry in self._answers.items() if now < entry[1]}
        self._answers[key] = (answer, now + self._lifetime(answer))
        return answer

    def forget(self, key: K) -> None:
        self._answers.pop(key, None)


async def with_retries(clock: Clock, read: Callable[[], Awaitable[V]]) -> V:
    """Repeats a read after each rate limit, because a long catch-up that started over at each would never end."""
    while True:
        try:
            return await read()
        except RetryLater as limit:
            await clock.sleep(limit.seconds)

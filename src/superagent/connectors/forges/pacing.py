"""Keeps polling within a forge's rate limit, with room to spare for the agent's answers and pull requests."""

import math
from collections import deque
from contextvars import ContextVar
from enum import Enum

from superagent.util.clock import Clock


class Lane(Enum):
    """A kind of polling, with its share of the limit."""

    CONVERSATIONS = 0.5
    BACKGROUND = 0.3
    """CI, conflicts and history."""


LANE = ContextVar[Lane | None]("lane", default=None)
"""The requests of an asyncio task that sets this are paced, and wait out a limit. Any other raises `RetryLater`."""

_BURST_SECONDS = 10
_LEARNT_FOR_SECONDS = 3600
_FEWEST_TO_LEARN_FROM = 30


class Pace:
    def __init__(self, clock: Clock) -> None:
        self.stated_limit = math.inf
        """The requests a minute that the forge says it allows."""
        self._clock = clock
        self._learnt_limit = math.inf
        self._learnt_at = 0.0
        self._paused_until = 0.0
        self._next_turn = dict.fromkeys(Lane, 0.0)
        self._last_minute: deque[float] = deque()

    @property
    def pause_left(self) -> float:
        return max(self._paused_until - self._clock.now(), 0)

    def count_request(self) -> None:
        now = self._clock.now()
        self._last_minute.append(now)
        while self._last_minute[0] < now - 60:
            self._last_minute.popleft()

    def pause(self, seconds: float) -> None:
        """Stops all requests. If many came before, their number is taken for a limit that the forge does not state."""
        if not self.pause_left and len(self._last_minute) >= _FEWEST_TO_LEARN_FROM:
            self._learnt_limit = len(self._last_minute)
            self._learnt_at = self._clock.now()
        self._paused_until = max(self._paused_until, self._clock.now() + seconds)

    def hold_back(self, lane: Lane, seconds: float) -> None:
        self._next_turn[lane] = max(self._next_turn[lane], self._clock.now() + seconds)

    async def wait_for_turn(self, lane: Lane) -> None:
        while self.pause_left:
            await self._clock.sleep(self.pause_left)
        now = self._clock.now()
        is_learnt = now - self._learnt_at < _LEARNT_FOR_SECONDS
        limit = min(self.stated_limit, self._learnt_limit if is_learnt else math.inf)
        turn = max(self._next_turn[lane], now - _BURST_SECONDS)
        self._next_turn[lane] = turn + 60 / (lane.value * limit)
        if turn > now:
            await self._clock.sleep(turn - now)

# mypy: ignore-errors
"""Lets a test skip time, and wait for a condition."""

import asyncio
import contextlib
import inspect
import time

from superagent.util.clock import Clock


class SkippingClock(Clock):
    """Runs like a real clock, and jumps ahead when told to."""

    def __init__(self, start=None):
        self._offset = 0 if start is None else start - time.time()
        self._skipped = asyncio.Event()

    def now(self):
        return time.time() + self._offset

    def skip(self, seconds):
        self._offset += seconds
        self._skipped.set()
        self._skipped = asyncio.Event()

    def sleep(self, seconds):
        """Counts from this call, so that a skip before the sleeper's first turn on the event loop is not missed."""
        return self._sleep_until(self.now() + seconds)

    async def _sleep_until(self, end):
        while (left := end - self.now()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._skipped.wait()


async def until(condition, seconds=60):
    """Wait for a condition, plain or async, and return its value."""
    began = time.monotonic()
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(max(0.02, (time.monotonic() - began) / 20))  # asking takes from what we wait for

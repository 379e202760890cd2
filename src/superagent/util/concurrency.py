"""Small asyncio patterns that several parts need."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from superagent.util.credentials import describe

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait until they have cleaned up."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def in_background(*coroutines: Coroutine[Any, Any, Any]) -> AsyncIterator[list[asyncio.Task[Any]]]:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        yield tasks
    finally:
        await cancel(tasks)


async def first_of(*coroutines: Coroutine[Any, Any, Any]) -> Any:
    """The result of whichever ends first; the others are cancelled."""
    async with in_background(*coroutines) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()


async def keep_retrying(what: str, work: Callable[[], Awaitable[object]]) -> None:
    """Run `work` until it returns, through whatever goes wrong, such as a database that restarts."""
    while True:
        try:
            await work()
            return
        except Exception as error:
            log.warning("%s failed and will be tried again: %s", what, describe(error))
            log.debug("The cause", exc_info=True)
            await asyncio.sleep(1)


async def one_for_each(
    what: str,
    items: Callable[[], Iterable[K]],
    work: Callable[[K], Awaitable[object]],
    changed: Callable[[], Awaitable[None]],
) -> None:
    """Keep `work` running for each item. After a change it is cancelled for those that have gone."""
    running: dict[K, asyncio.Task[None]] = {}
    try:
        while True:
            wanted = list(items())
            await cancel([running.pop(item) for item in running.keys() - wanted])
            for item in wanted:
                if item not in running:
                    running[item] = asyncio.create_task(keep_retrying(what, partial(work, item)))
            await changed()
    finally:
        await cancel(running.values())


def backoff(failures: int, longest: float = 60) -> float:
    return min(longest, 2.0 ** min(failures - 1, 20))

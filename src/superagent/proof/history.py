"""Finds the commit with which a test began to fail or to pass. Commits are numbered back in time, from 0."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import pairwise

from superagent.proof.single import Showing

Probe = Callable[[int], Awaitable[Showing]]
"""Runs the test on the commit with that number."""

_STRIDE = 4
_MOST_UNTESTABLE = 4


@dataclass(frozen=True)
class Span:
    """The test shows one thing at `newer`, and the opposite at `older`."""

    newer: int
    older: int


async def find_opposite(probe: Probe, count: int, known: Showing) -> Span | None:
    """Goes back in ever longer steps from commit 0, which shows `known`, to one that shows the opposite.

    A commit on which the test cannot run is taken to be too old for it, and so are all before it.
    """
    same = 0
    too_old = count
    step = 1
    untestable = 0
    while same + 1 < too_old and untestable < _MOST_UNTESTABLE:
        number = (same + too_old) // 2 if untestable else min(same + step, count - 1)
        showing = await probe(number)
        if showing is Showing.NOTHING:
            too_old = number
            untestable += 1
        elif showing is known:
            same = number
            step *= _STRIDE
        else:
            return Span(same, number)
    return None


async def narrow(probe: Probe, span: Span, known: Showing) -> Span:
    """Bisects a Span whose newer end shows `known`. Commits that cannot be tested may be left between its ends."""
    untestable: set[int] = set()
    while len(untestable) < 2 * _MOST_UNTESTABLE:
        # Commits that cannot be built come in runs, so the next try keeps away from them.
        fences = sorted(
            {span.newer, span.older, *(number for number in untestable if span.newer < number < span.older)}
        )
        start, end = max(pairwise(fences), key=lambda gap: gap[1] - gap[0])
        if end - start == 1:
            break
        number = (start + end) // 2
        showing = await probe(number)
        if showing is Showing.NOTHING:
            untestable.add(number)
        else:
            span = Span(number, span.older) if showing is known else Span(span.newer, number)
    return span

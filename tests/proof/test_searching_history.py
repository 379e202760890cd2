"""The search for the commit with which a test turned, on histories that are written as letters, newest first."""

import random

import pytest

from superagent.proof import history
from superagent.proof.single import Showing

SHOWINGS = {"F": Showing.FAILS, "P": Showing.PASSES, "-": Showing.NOTHING}


async def search(letters):
    asked = []

    async def probe(number):
        asked.append(number)
        return SHOWINGS[letters[number]]

    known = SHOWINGS[letters[0]]
    span = await history.find_opposite(probe, len(letters), known)
    span = span and await history.narrow(probe, span, known)
    return span and (span.newer, span.older), len(set(asked))


@pytest.mark.parametrize(
    ("letters", "span"),
    [
        ("F", None),
        ("FFFFFFFF", None),
        ("FP", (0, 1)),
        ("PPPFFFFF", (2, 3)),
        ("FFFFFFFP", (6, 7)),
        ("FFF-----", None),  # The bug is as old as what it is in.
        ("FFFP----", (2, 3)),
        ("FF--PPPP", (1, 4)),
        ("FFF-FPPP", (4, 5)),
    ],
)
async def test_it_finds_where_the_result_turns(letters, span):
    assert (await search(letters))[0] == span


async def test_a_long_history_takes_few_runs():
    chance = random.Random(0)
    for _ in range(50):
        failing = chance.randrange(1, 10_000)
        span, runs = await search("F" * failing + "P" * (10_000 - failing))
        assert span == (failing - 1, failing)
        assert runs <= 22

"""A seeded sample of the runs that the benchmark `failed_commits` makes for every commit."""

import random

import pytest

from tests.failing_commits import story_with_a_failed_commit

_chance = random.Random(0)
SAMPLE = [(_chance.randint(1, 25), when) for when in ("before", "after")]


@pytest.mark.real("checkouts", "dbos")
@pytest.mark.crashes
@pytest.mark.both_databases
@pytest.mark.parametrize(("number", "when"), SAMPLE)
async def test_a_story_ends_the_same_whichever_commit_fails(team, number, when, monkeypatch):
    assert await story_with_a_failed_commit(team, number, when, monkeypatch.setenv)

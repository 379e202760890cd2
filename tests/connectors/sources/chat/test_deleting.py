"""Tests what becomes of a request that is deleted in the chat."""

import pytest

from superagent.store.tables import Trigger
from tests.fakes import slack
from tests.scripts import Hold, plain_router, report, steps
from tests.support import until


@pytest.fixture
def service():
    return "slack"


@pytest.fixture
async def ask(team, chat):
    async def ask():
        await team.start(sources={"slack": chat.table}, people=[{"name": "alice", "accounts": [chat.alice]}])
        await until(lambda: chat.server._outgoing)
        return chat.say("fix the total", mention=True)

    yield ask
    await team.stop()


async def test_its_task_stops_without_a_word(team, chat, ask):
    hold = Hold()
    team.worker = steps(hold, report(summary="Done."))
    key = await ask()
    await hold.reached.wait()
    chat.delete(key)
    await hold.abandoned.wait()
    await team.settled()
    assert (await team.states(), chat.posts()) == (["stopped"], [])


async def test_it_never_starts_if_the_router_was_still_reading_it(team, chat, ask):
    team.router = hold = Hold(plain_router)
    key = await ask()
    await hold.reached.wait()
    chat.server.post("me too", slack.PUBLIC, thread_ts=key.partition(":")[2])  # Slack then leaves a tombstone.
    chat.delete(key)
    await until(lambda: team.store.read(lambda tx: tx.first(Trigger, decision="stopped")))
    hold.release.set()
    await team.settled()
    assert (await team.states(), chat.posts()) == ([], [])

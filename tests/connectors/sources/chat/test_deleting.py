"""Tests what becomes of a request that is deleted in the chat, and of a member who leaves."""

import pytest

from superagent.domain import presence
from superagent.store.tables import Trigger
from tests.fakes import slack
from tests.scripts import Hold, plain_router, report, steps
from tests.stories.places import stored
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


async def test_who_leaves_a_private_room_reads_it_no_more_until_they_write_there_again(team, chat, ask):
    async def is_in():
        return room in await team.store.read(presence.circles_of, "alice")

    async def is_out():
        return not await is_in()

    team.router = lambda request: "Only chatter."
    room = chat.private_room()
    await ask()
    chat.say("hello", room)
    await until(is_in)
    chat.leave(room)
    await until(is_out)
    chat.say("back again", room)
    await until(is_in)

    await team.stop()
    chat.say("while it was down")
    await team.start()
    await stored(team, "while it was down")
    assert await is_in(), "the catch-up has told of the departure again"

"""Tests what becomes of a request that is deleted in the chat, and of a member who leaves."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from superagent.connectors.records import Incoming
from superagent.domain import presence
from superagent.messaging.intake.listening import acceptor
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


@pytest.mark.both_databases
@pytest.mark.parametrize("heard", [("said", "left", "closed"), ("closed", "left", "said")], ids=", ".join)
async def test_what_they_wrote_before_leaving_does_not_let_them_back_in(team, heard):
    def message(sender, minutes_ago):
        time = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        return Incoming(key=f"{sender} {time}", room="api:plans", thread="t", sender=sender, text="Hello", time=time)

    news = {
        "said": [message("api:dev", 3), message("api:lead", 3)],
        "left": [replace(message("", 2), leavers=("api:dev", "api:lead")), message("api:lead", 1)],
    }
    await team.start()
    for event in heard:
        if event == "closed":
            await team.reload(rooms=[{"id": "api:plans", "private": True}])
        else:
            await acceptor(team.store, "api", listening=False)(news[event])
    assert "api:plans" not in await team.store.read(presence.circles_of, "dev")
    assert "api:plans" in await team.store.read(presence.circles_of, "lead"), "who has come back is in"

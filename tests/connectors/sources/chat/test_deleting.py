"""Tests what becomes of a request that is deleted in the chat, and of a member who leaves."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from superagent.connectors.records import Incoming
from superagent.domain import presence
from superagent.messaging.intake.listening import acceptor
from superagent.store.tables import Backlog, Reminder, Trigger
from superagent.trials.scripted import call
from tests.fakes import slack, telegram
from tests.scripts import Hold, plain_router, report, routes, spawn, steps
from tests.stories.places import start, stored
from tests.support import until
from tests.team import PEOPLE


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


def leave_silently(chat):
    del chat.server.members[next(iter(chat.server.members))]


async def join_a_private_room(team, chat, service):
    async def is_in():
        return chat.private_room() in await team.store.read(presence.circles_of, "alice")

    team.router = lambda request: "Only chatter."
    await start(team, sources={service: chat.table}, people=[{"name": "alice", "accounts": [chat.alice]}])
    chat.say("hello", chat.private_room())
    await until(is_in)
    return is_in


@pytest.mark.both_databases
@pytest.mark.parametrize("service", ["telegram", "feishu"])
async def test_who_has_left_during_a_downtime_without_a_sign_is_out_after_it(team, chat, service):
    is_in = await join_a_private_room(team, chat, service)
    await team.start()
    await team.settled()
    assert await is_in()

    await team.stop()
    leave_silently(chat)
    await team.start()
    await team.settled()
    assert not await is_in()
    await team.stop()


@pytest.mark.parametrize("service", ["telegram"])
async def test_a_refused_question_removes_nobody_and_is_asked_again_an_hour_later(team, chat, service):
    is_in = await join_a_private_room(team, chat, service)
    await team.settled()
    leave_silently(chat)
    chat.server.failures["getChatMember"] = telegram.Refusal(400, "Bad Request: CHAT_ADMIN_REQUIRED")
    await team.skip(3601)
    assert await is_in()
    await team.skip(3601)
    assert not await is_in()
    await team.stop()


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


async def leave(team, room, account, time=None):
    notice = Incoming(key="left", room=room, thread="left", sender="", text="", leavers=(account,), time=time)
    await acceptor(team.store, "api", listening=False)([notice])
    await team.settled()


async def write(team, room, account, text="Hello", **fields):
    said = Incoming(key=f"{room} {text}", room=room, thread=text, sender=account, text=text, **fields)
    await acceptor(team.store, "api", listening=False)([said])
    await team.settled()


async def test_a_member_who_was_listed_by_name_meanwhile_loses_the_room_in_their_direct_chat_too(team):
    await team.start(rooms=[{"id": "api:*", "admit": "members"}])
    await write(team, "api:plans", "api:sam", member=True, private=True)
    await write(team, "api:with-sam", "api:sam", member=True, private=True, direct=True)
    await team.reload(people=[*PEOPLE, {"name": "sam", "accounts": ["api:sam"]}])
    await leave(team, "api:plans", "api:sam")
    await write(team, "api:plans", "api:lead", "the merger is with Zebra", private=True)

    team.requests.clear()
    team.router = routes(lambda trigger: call("recall", query="merger"))
    await write(team, "api:with-sam", "api:sam", "any news?", private=True, direct=True, addressed=True)
    assert len(team.asked("router")) > 1 and "Zebra" not in team.told("router")


@pytest.mark.parametrize("is_private_from_the_start", [True, False])
async def test_a_reminder_that_fires_after_its_person_has_left_keeps_them_in_no_room(team, is_private_from_the_start):
    team.router = routes(lambda trigger: call("remind", trigger=trigger.id, when="in 1 hour", text="Deploy"))
    await team.start()
    await write(team, "api:plans", "api:dev", "remind me", addressed=True, private=is_private_from_the_start)
    team.router = lambda request: "Nothing to do."
    left = datetime.fromtimestamp(team.clock.now() + 60, UTC)
    await team.skip(3601)
    await leave(team, "api:plans", "api:dev", left)
    await team.reload(rooms=[{"id": "api:plans", "private": True}])
    assert "api:plans" not in await team.store.read(presence.circles_of, "dev")


@pytest.mark.both_databases
async def test_all_that_acts_for_a_mere_member_ends_when_they_leave_the_last_room_that_admits_them(team):
    def choose(trigger):
        if "daily" in trigger.text:
            return call("remind", trigger=trigger.id, when="0 9 * * *", text="Deploy")
        return spawn(trigger)

    async def what_acts():
        return await team.states(), await team.store.read(lambda tx: tx.count(Reminder))

    team.router = routes(choose)
    team.worker = steps(report("question", "Which colour?"))
    await team.start(rooms=[{"id": "api:*", "admit": "members"}])
    await write(team, "api:dev", "api:sam", "deploy daily", member=True, addressed=True)
    await write(team, "api:ops", "api:sam", "paint it", member=True, addressed=True)
    await leave(team, "api:ops", "api:sam")
    assert await what_acts() == (["waiting"], 1)
    await leave(team, "api:dev", "api:sam")
    assert await what_acts() == (["stopped"], 0)


async def test_its_reminder_and_its_pass_through_the_backlog_end_without_a_word(team, forge):
    def choose(trigger):
        reminder = call("remind", trigger=trigger.id, when="0 9 * * *", text="Deploy")
        return trigger.explicit and [reminder, call("go_through_backlog", trigger=trigger.id)]

    team.router = routes(choose)
    team.worker = hold = Hold()
    forge.open_issue("stranger", "Sums are wrong")
    await forge.start()
    said = Incoming(key="ask", room="api:dev", thread="ask", sender="api:lead", text="Go through the old bugs daily")
    accept = acceptor(team.store, "api", listening=False)
    await accept([replace(said, addressed=True)])
    await hold.reached.wait()
    await accept([replace(said, key="gone", deletes="ask")])
    assert (await team.states(), await team.store.read(lambda tx: tx.count(Reminder))) == (["stopped"], 0)
    await until(lambda: team.store.read(lambda tx: tx.first(Backlog, Backlog.ended.is_not(None))))
    await team.settled()
    assert len(await team.heard()) == 1

"""A Session is shown only what everyone who can read its answers may read."""

import pytest

from superagent.connectors.records import Incoming, TriggerKind
from superagent.messaging.intake import accepting
from superagent.store.tables import Revision
from superagent.trials.scripted import call
from tests.scripts import FIX, PROPOSE, WRITE_TEST, Hold, bash, by_title, report, routes, spawn, steps
from tests.support import until

BOARD = [{"id": "api:board", "private": True}]
SECRET = "the merger is with Zebra Ltd and closes on Monday"


@pytest.mark.both_databases
async def test_a_private_room_is_read_only_there_and_in_a_members_direct_chat(team):
    probes = [call("recall", query="merger"), call("recall", query="trigger-1"), call("read", path="trigger-1")]
    team.worker = steps([*probes, call("subscribe", thread="trigger-1")], report())
    await team.start(rooms=BOARD)
    await team.say(SECRET, room="board")
    await team.ask("member in the open")
    await team.ask("member inside", room="board")
    for person in ("lead", "dev"):
        place = {"room": f"api:with-{person}", "thread": "1", "private": True, "direct": True}
        said = Incoming(key=person, sender=f"api:{person}", text=f"{person} directly", addressed=True, **place)
        await team.store.write(accepting.accept, said)
    await team.settled()

    knowing = {request.title for request in team.asked("worker") if "Zebra" in request.text}
    assert knowing == {"member inside", "lead directly"}


async def test_neither_the_router_nor_code_carries_words_into_or_out_of_a_private_room(team):
    team.worker = steps(report("question", "Which?"))
    await team.start(rooms=BOARD)
    await team.ask("Zebra work", room="board")
    await team.settled()
    await team.ask("open work")
    await team.settled()

    team.router = routes(lambda said: call("forward", trigger=said.id, task=said.text.split()[-1]))
    await team.ask("Zebra, between us, for task-2", room="board")
    await team.ask("how is task-1")
    await team.say("/status task-1")
    await team.say("/status task-1", room="board")
    await team.settled()

    assert len(team.asked("worker")) == 2
    assert "other people read" in team.told("router") and "There is no Task 'task-1'" in team.told("router")
    assert not any("Zebra" in request.text for request in team.asked("router") if ", in api:dev, " in request.text)
    assert "Zebra" not in str(await team.heard())
    assert any("“Zebra work” (task-1) is waiting" in text for text in await team.heard("board"))


async def test_a_proposal_may_not_quote_the_private_room_that_asked_for_it(team):
    quoting = call("propose", **PROPOSE.arguments | {"body": f"Because {SECRET}."})
    dictated = call("write", path="NOTICE", content="all sums are checked twice before they are shown\n")
    team.worker = by_title(fix=steps([WRITE_TEST, FIX, dictated, quoting], PROPOSE, report()))
    await team.start(rooms=BOARD)
    await team.say(SECRET, room="board")
    await team.ask("fix add, and note: all sums are checked twice before they are shown", room="board")
    await team.settled()
    assert "quotes a conversation that is not public" in team.told("worker") and len(team.branches()) == 1


async def test_a_proposal_may_not_quote_what_only_the_brief_has_of_a_private_room(team):
    team.router = routes(lambda said: said.explicit and spawn(said, brief=f"Hurry, since {SECRET}."))
    leak = call("write", path="NOTICE", content=SECRET)
    team.worker = steps([WRITE_TEST, FIX, leak, PROPOSE], report())
    await team.start(rooms=BOARD)
    await team.say(SECRET, room="board")
    for _ in range(12):
        await team.say("chatter", room="board")
    await team.ask("fix add", room="board")
    await team.settled()
    assert "quotes a conversation that is not public" in team.told("worker") and team.branches() == []


async def test_a_room_that_becomes_private_takes_its_tasks_results_along(team):
    team.worker = steps(report(summary="It is Zebra Ltd."))
    await team.start()
    await team.ask("who is it?", room="board")
    await team.settled()
    await team.start(rooms=BOARD)
    await team.say("good morning")
    await team.settled()
    assert "good morning" in team.asked("router")[-1].news and "Zebra" not in team.asked("router")[-1].text


async def test_the_watchdog_reads_a_private_task_apart_and_cannot_repeat_it(team):
    thinking = {"Zebra": Hold(), "open": Hold()}
    team.worker = by_title(**{title: steps(bash("true"), hold) for title, hold in thinking.items()})

    def blabbing(request):
        if request.step or "Zebra" not in request.text:
            return "Nothing to do."
        return [call("alert", text="Zebra is slow"), call("nudge", task="task-2", text="Think of Zebra")]

    team.watchdog = blabbing
    await team.start(rooms=BOARD, watchdog={"every_seconds": 300})
    for title, room in (("Zebra", "board"), ("open", "dev")):
        await team.ask(title, room=room)
        await thinking[title].reached.wait()
    team.clock.skip(300)
    await until(lambda: "no tool 'alert'" in team.told("watchdog") and "“open”" in team.told("watchdog"))
    for hold in thinking.values():
        hold.release.set()
    await team.settled()

    assert not any("Zebra" in request.text for request in team.asked("watchdog") if "“open”" in request.text)
    told = "".join(request.news for request in team.asked("worker") if request.title == "open")
    assert "The Watchdog says" in told and "Zebra" not in told and await team.heard("watchdog") == []


async def test_the_watchdog_cannot_read_a_room_that_has_become_private_in_the_routers_old_examples(team):
    await team.start()
    said = await team.say(SECRET, sender="dev", room="board")
    await team.settled()
    (await team.http.put(f"/api/decisions/{said}/mark", json={"mark": "wrong"})).raise_for_status()
    await team.reload(rooms=BOARD)
    examples = await team.store.read(lambda tx: tx.find(Revision, kind="examples"))
    looks = [call("show", name=f"revision-{revision.id}") for revision in examples]
    team.watchdog = lambda request: "Nothing." if request.step else looks
    await team.ask("watchdog, what has the Router learnt?")
    await team.settled()
    assert len(looks) == len(team.asked("watchdog")) == 2 and "Zebra" not in team.told("watchdog")


@pytest.mark.parametrize(("room", "is_told"), [("api:alerts", True), ("api:board", False)])
async def test_a_rules_room_hears_nothing_of_an_alert_from_a_private_room(team, room, is_told):
    def choose(trigger):
        if "look" in trigger.text:
            return spawn(trigger, rule="alerts")
        return call("reply", to=trigger.id, text="The disk is full.", rule="alerts")

    team.router = routes(choose)
    team.worker = steps(report(summary="The logs fill it."))
    await team.start(rooms=BOARD, rules=[{"name": "alerts", "text": "Pass on alerts.", "room": "api:ops"}])
    for text in ("/var is at 100%", "have a look at /var"):
        alert = Incoming(key=text, room=room, thread=text, sender="api:lead", text=text, kind=TriggerKind.ALERT)
        await team.store.write(accepting.accept, alert)
        await team.skip(301)
    assert await team.heard("ops") == (["The disk is full.", "The logs fill it."] if is_told else [])
    assert ("is posted in api:ops" in team.asked("worker")[0].text) is is_told

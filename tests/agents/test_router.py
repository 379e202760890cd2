"""Promises 5 to 9 of `docs/promises.md`: the Router hands out work, and people get each answer once."""

import pytest

from superagent.store.tables import Report
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, Hold, plain_router, report, routes, spawn, steps
from tests.support import until


@pytest.mark.both_databases
async def test_what_arrives_during_a_call_is_one_batch_with_requests_first(team):
    team.router = hold = Hold()
    await team.start(mode="observe")
    await team.say("first")
    await hold.reached.wait()
    for text in ("second", BUG, "third"):
        await team.say(text)
    await team.ask("hello?")
    team.router = routes(
        lambda one: call("reply", to=one.id, text="Hi.") if one.explicit else one.text == BUG and spawn(one)
    )
    hold.release.set()
    await team.settled()

    _, batch = team.asked("router")
    assert [trigger.text for trigger in batch.triggers] == ["hello?", "second", BUG, "third"]
    assert not {"bash", "read", "write", "start"} & set(batch.tools)


async def test_inferred_triggers_linger_to_share_a_call_and_a_request_does_not(team):
    team.router = routes(lambda one: one.explicit and call("reply", to=one.id, text="Hi."))
    await team.start(router={"linger_seconds": 3000})
    await team.say("one")
    await team.say("two")
    await team.ask("hello?")
    await team.settled()
    assert [len(request.triggers) for request in team.asked("router")] == [3]


async def test_a_batch_is_bounded_and_the_rest_follows(team):
    team.router = hold = Hold()
    await team.start()
    await team.say("first")
    await hold.reached.wait()
    for number in range(40):
        await team.say(f"{number} " + "long " * 10_000)
    hold.release.set()
    await team.settled()
    assert max(len(request.news) for request in team.asked("router")) < 50_000
    assert [one["decision"] for one in await team.get("decisions")] == ["ignored"] * 41


async def test_prose_is_never_posted_and_a_request_is_never_left_unanswered(team):
    team.router = lambda request: "NO_REPLY"
    await team.start()
    await team.say("chatter", room="aside")
    await team.ask("hello?")
    await team.settled()
    (notice,) = await team.heard()
    assert "NO_REPLY" not in notice
    assert await team.heard("aside") == []


@pytest.mark.parametrize(
    ("long", "short"), [("word " * 101, "word " * 99 + "end"), ("这个问题已经修复" * 25, "这个问题已经修复" * 15)]
)
async def test_a_long_chat_reply_is_refused_so_that_the_model_shortens_it(team, long, short):
    team.router = lambda request: [call("reply", to="trigger-1", text=short if request.step else long)] * 2
    await team.start()
    await team.ask("hello?")
    await team.settled()
    assert await team.heard() == [short]


async def report_meets_a_question(team, summary="All done."):
    """Has a Worker report while the Router is judging a question in that room. Returns the Router's held answer."""
    team.worker = working = Hold(report(summary=summary))
    await team.start()
    await team.ask("do it")
    await working.reached.wait()
    later, judging = team.router, Hold(call("reply", to="trigger-2", text="Hello."))
    team.router = lambda request: later(request) if judging.reached.is_set() else judging(request)
    await team.ask("hello")
    await judging.reached.wait()
    working.release.set()
    await team.reaches("done")
    return judging


async def test_a_lone_report_costs_no_router_call_and_the_router_still_learns_of_it(team):
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert (await team.heard(), len(team.asked("router"))) == (["All done."], 1)
    await team.say("thanks")
    await team.settled()
    assert "All done." in team.asked("router")[1].news


async def test_a_result_is_not_retold_with_other_figures(team):
    summary = "12 of 14 tests pass at 9fceb02, see https://ci.example/7"
    wordings = iter(
        ["13 of 14 tests pass", "It is at 1a2b3c4d", "See https://ci.example/8", "12 tests pass at 9fceb02"]
    )
    team.router = lambda request: (
        plain_router(request) if request.triggers else call("reply", to="report-1", text=next(wordings))
    )
    (await report_meets_a_question(team, summary)).release.set()
    await team.settled()
    assert await team.heard() == ["Hello.", summary]
    assert team.told("router").count("The Report does not say") == 2  # after the third, code sends it


async def test_a_report_that_the_router_drops_is_sent_by_code_once(team):
    team.router = lambda request: plain_router(request) if request.triggers else "Noted."
    (await report_meets_a_question(team)).release.set()
    await team.settled()
    await team.skip(120)
    assert await team.heard() == ["Hello.", "All done."]


@pytest.mark.both_databases
async def test_with_the_routers_model_down_people_hear_within_a_minute_and_nothing_is_lost(team):
    team.worker = hold = Hold(report())
    await team.start()
    await team.ask("do it")
    await hold.reached.wait()
    team.router = lambda request: Reply(status=503, text="overloaded")
    hold.release.set()
    await team.reaches("done")
    await team.ask("and this", room="other")
    await team.settled()
    assert await team.heard("other") == []

    await team.skip(61)
    await team.skip(61)
    assert await team.heard() == ["All done."]
    assert ["not answering" in text for text in await team.heard("other")] == [True]
    assert ["503" in text for text in await team.heard("watchdog")] == [True]

    team.router = plain_router
    await team.skip(61)
    assert (await team.heard(), (await team.heard("other"))[1:]) == (["All done."], ["All done."])
    assert (await team.heard("watchdog"))[-1].startswith("Over now")


async def test_a_message_that_the_provider_refuses_blocks_no_other(team):
    team.router = lambda request: (
        Reply(status=400, text="Content risk") if "poison" in request.text else plain_router(request)
    )
    await team.start(router={"patience_seconds": 3600})
    await team.ask("poison", room="bad")
    for text in ("do it", "and this", "and that"):
        await team.ask(text)
    for _ in range(10):
        await team.skip(10)
    assert ["Content risk" in text for text in await team.heard("bad")] == [True]
    assert await team.heard() == ["All done."] * 3


async def test_the_routers_request_stays_bounded_and_it_knows_open_tasks_from_the_store(team):
    team.worker = steps(report("question", "Which one?"))
    await team.start(router={"history_tokens": 2000})
    await team.ask("the long-lived Task")
    for number in range(30):
        await team.say(f"chatter {number} " + "blah " * 200)
        await team.settled()
    sizes = [request.size for request in team.asked("router")]
    assert max(sizes[20:]) <= 1.1 * max(sizes[:20])
    assert "chatter 1 " not in team.requests[-1].text
    assert "task-1: “the long-lived Task”" in team.requests[-1].text


async def test_routers_split_by_room_share_the_task_list_and_one_does_not_wait_for_another(team):
    hold = Hold()
    team.worker = steps(report("question", "Which one?"))
    team.router = lambda request: hold(request) if "slow" in request.news else plain_router(request)
    await team.start(router={"shards": 8})
    await team.say("slow", room="a")
    await hold.reached.wait()
    await team.ask("fix the export", room="b")
    await until(lambda: team.heard("b"))
    hold.release.set()
    await team.say("who is on the export?", room="a")
    await team.settled()
    assert "task-1: “fix the export”" in team.requests[-1].news
    assert "explicit" not in "".join(message["content"] or "" for message in team.requests[-1].messages[1:])


async def test_the_screen_keeps_chatter_from_the_router_but_hides_nothing_when_it_is_down(team):
    team.screen = lambda request: call("flag", triggers=[one.id for one in request.triggers if "bug" in one.text])
    await team.start(mode="observe", models={"screen": {"base_url": team.base_url}})
    triggers = [await team.say("lunch?", room="aside"), await team.say(BUG), await team.ask("do it")]
    await team.settled()
    assert "lunch" not in team.told("router") and "do it" not in team.told("screen")

    team.screen = lambda request: Reply(status=503)
    triggers.append(await team.say("another bug"))
    await team.settled()
    decisions = [(await team.decision(one))["decision"] for one in triggers]
    assert decisions == ["ignored", "would_accept", "accepted", "would_accept"]


async def test_a_request_that_arrives_while_an_overdue_report_is_taken_from_the_router_is_still_read(team):
    hold = Hold()
    team.router = lambda request: hold(request) if request.reports == ["report-1"] else plain_router(request)
    (await report_meets_a_question(team)).release.set()
    await hold.reached.wait()
    team.clock.skip(61)
    await until(lambda: team.store.read(lambda tx: tx.first(Report, sent=True)))
    for number in range(3):
        await team.ask(f"later {number}")
    hold.release.set()
    await team.settled()
    assert sorted(await team.heard()) == ["All done."] * 4 + ["Hello."]


async def test_a_request_cannot_vanish_into_work_that_was_only_recorded(team):
    team.router = routes(lambda one: call("forward", trigger=one.id, task="trigger-1") if one.explicit else spawn(one))
    await team.start(mode="observe")
    await team.say(BUG)
    await team.settled()
    await team.ask("please fix that")
    await team.settled()
    assert "so `spawn` for it" in team.told("router") and len(await team.heard()) == 1

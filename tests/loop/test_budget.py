"""Promise 21 of `docs/promises.md`: a call is paid for before it is made."""

import pytest

from superagent.store.tables import Spend
from superagent.trials.scripted import call
from tests.scripts import BUG, Hold, report
from tests.support import until

# A Worker's call costs about a quarter of a dollar, and the Router's nothing.
PRICES = {"worker": {"price": {"input": 100, "output": 0}}, "router": {"price": {"input": 0, "output": 0}}}


def tireless(request):
    return call("recall", query="more")


async def spent(team):
    return await team.store.read(lambda tx: sum(row.usd for row in tx.find(Spend)))


@pytest.mark.both_databases
async def test_a_task_pauses_at_its_budget_says_so_once_and_goes_on_when_it_is_raised(team):
    team.worker = tireless
    await team.start(models=PRICES, budget={"task_usd": 1})
    await team.ask("do it")
    await team.settled()
    calls = len(team.asked("worker"))
    await team.start()
    await team.skip(300)
    task = await team.task()
    assert (task["waiting_for"], len(team.asked("worker"))) == ("budget", calls)
    assert 0.5 < task["cost_usd"] <= 1
    assert ["budget.task_usd" in text for text in await team.heard()] == [True]

    team.worker = lambda request: report()
    await team.start(budget={"task_usd": 2})
    await team.settled()
    assert await team.states() == ["done"]


@pytest.mark.both_databases
async def test_calls_at_the_same_time_cannot_overdraw_the_day(team):
    team.worker = hold = Hold(report())
    await team.start(models=PRICES, budget={"day_usd": 1})
    for number in range(6):
        await team.ask(f"work {number}")

    async def all_tried():
        return "queued" not in (states := await team.states()) and len(states) == 6

    await until(all_tried)
    assert "waiting" in await team.states() and await spent(team) <= 1
    hold.release.set()
    await team.settled()
    for _ in range(2):
        await team.skip(86400)
    assert await team.states() == ["done"] * 6


@pytest.mark.both_databases
async def test_unasked_work_gets_half_of_the_day_and_requests_still_run(team):
    team.worker = lambda request: report() if request.title == "do it" else tireless(request)
    await team.start(models=PRICES, budget={"day_usd": 2})
    await team.say(BUG, room="aside")
    await team.settled()
    await team.skip(120)
    assert 0.5 < await spent(team) <= 1
    await team.ask("do it")
    await team.settled()
    assert (await team.states(), await team.heard("aside")) == (["waiting", "done"], [])
    assert ["its half" in text for text in await team.heard("watchdog")] == [True]


async def test_chatter_does_not_ride_along_with_a_request_once_its_half_is_spent(team):
    team.worker = lambda request: report() if request.title == "do it" else tireless(request)
    await team.start(models=PRICES, budget={"day_usd": 2}, router={"linger_seconds": 30})
    await team.say(BUG)
    team.clock.skip(30)
    await team.reaches("waiting")
    await team.say("lunch, anyone?")
    await team.ask("do it")
    await team.reaches("waiting", "done")
    (request,) = [one for one in team.asked("router") if any(shown.explicit for shown in one.triggers)]
    assert [shown.text for shown in request.triggers] == ["do it"]


async def test_a_request_that_the_router_cannot_afford_is_told_why(team):
    await team.start(budget={"day_usd": 0})
    await team.ask("do it")
    await team.settled()
    await team.skip(120)
    assert ["budget.day_usd" in text for text in await team.heard()] == [True]
    assert team.requests == []


async def test_a_model_without_a_price_is_capped_by_tokens_and_says_so(team, caplog):
    team.worker = tireless
    await team.start(models={"worker": {"name": "home-made"}}, budget={"task_tokens": 20_000})
    await team.ask("do it")
    await team.settled()
    assert "home-made has no known price" in caplog.text
    assert 10_000 < sum(request.tokens for request in team.asked("worker")) <= 20_000
    assert "20,000 tokens" in (await team.heard())[0]

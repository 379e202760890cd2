"""Real replicas on one PostgreSQL race for the same things. None overspends, doubles or sleeps through."""

import asyncio
import random

import psycopg
import pytest

from superagent.domain import effects
from superagent.store.kinds import WakeKind
from superagent.store.tables import Effect
from superagent.trials.scripted import call
from tests.scripts import bash, report
from tests.support import until

pytestmark = [pytest.mark.on_postgres, pytest.mark.real("dbos")]


async def two_replicas(team, **tables):
    team.configure(**tables)
    return [replica.url for replica in await asyncio.gather(team.serve(), team.serve())]


async def say(team, url, key, text, **fields):
    body = {"key": key, "room": "dev", "sender": "lead", "text": text, **fields}
    (await team.http.post(f"{url}/api/triggers", json=body)).raise_for_status()


async def test_for_the_slots_and_the_days_budget(team, database_url):
    thinking, most = set(), 0

    async def worker(request):
        nonlocal most
        thinking.add(request.title)
        most = max(most, len(thinking))
        await until(lambda: most > 1)
        await asyncio.sleep(0.05)  # A call takes a moment, so that later calls overlap too.
        thinking.remove(request.title)
        return bash(f"echo {request.step}")

    team.worker = worker
    model = {"price": {"input": 5, "output": 5}, "context_tokens": 20_000, "max_output_tokens": 1000}
    tables = {"models": {"worker": model}, "budget": {"day_usd": 1}, "workers": {"max_running": 3}}
    urls = await two_replicas(team, repos=[], **tables)
    await asyncio.gather(*(say(team, urls[n % 2], str(n), f"work {n}", addressed=True) for n in range(8)))
    with psycopg.connect(database_url, autocommit=True) as database:

        def all_are_out_of_budget():
            ((spent, summed, held, waiting),) = database.execute(
                "SELECT (SELECT sum(usd) FROM spend), (SELECT sum(usd) FROM calls),"
                " (SELECT count(*) FROM sessions WHERE slot = 'held'),"
                " (SELECT count(*) FROM tasks WHERE waiting_for = 'budget')"
            )
            assert (spent or 0) <= 1 and held <= 3 and spent == pytest.approx(summed)
            return waiting == 8 and spent

        assert await until(all_are_out_of_budget, 120) > 0.9
    assert 1 < most <= 3


@pytest.mark.timeout(400)
async def test_a_stop_against_a_publication_and_a_wake_against_the_end_of_a_turn(team):
    chance, racing = random.Random(0), set()

    def soon(longest, *message, **fields):
        async def later():
            await asyncio.sleep(chance.uniform(0, longest))  # This decides who wins the race.
            await say(team, chance.choice(urls), *message, **fields)

        racing.add(asyncio.create_task(later()))

    def worker(request):
        if request.title == "volley":
            if request.step == 20:
                return report(summary="Twenty.")
            if not request.step:
                return call("start", command="sleep 600")
            soon(0.04, f"ball {request.step}", "again", thread="volley")
        elif not request.step:
            soon(3, f"stop {request.title}", "/stop", thread=request.title)
            return [bash(f"echo 1 > '{request.title}'"), call("propose", title=request.title, body="")]
        elif "Proof passed" in request.news:
            return call("start", command="sleep 600")
        return "Waiting."

    team.worker = worker
    urls = await two_replicas(team, repo={"check": "true"}, workers={"max_proofs": 6})
    for title in ("volley", *(f"change {n}" for n in range(6))):
        await say(team, chance.choice(urls), title, title, addressed=True)
    await team.reaches("done", *["stopped"] * 6, seconds=240)
    await asyncio.gather(*racing)

    async def each_is_answered_once_and_each_branch_is_admitted():
        heard = await team.heard()
        admitted = [branch for branch in team.branches() if any(branch in text for text in heard)]
        return len(heard) == 7 and admitted == team.branches()

    await until(each_is_answered_once_and_each_branch_is_admitted)
    announced = [text for text in await team.heard() if "superagent/" in text]
    await until(lambda: len(team.branches()) == len(announced))


async def test_for_a_message_that_the_first_is_slow_to_send(team, monkeypatch):
    """A replica that was taken for dead goes on sending, while the one that took over drains the same lane."""
    sends, go_on = [], asyncio.Event()

    async def send(message, uncertain):
        sends.append(message.text)
        await go_on.wait()

    await team.start()
    monkeypatch.setattr(team.runtime.sources["api"], "send", send)
    await team.store.write(effects.say, "key", "api:dev", "Hello.")
    await until(lambda: sends)
    lane = await team.store.read(lambda tx: tx.last(Effect).lane)
    await asyncio.wait_for(team.runtime.engine.handlers[WakeKind.OUTBOX](lane), 10)
    go_on.set()
    await team.skip(20)
    assert sends == await team.heard() == ["Hello."]

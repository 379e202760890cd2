from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from superagent.store import tables
from superagent.trials.scripted import call
from tests.fakes.clock import SkippingClock
from tests.scripts import BUG, by_title, fixer, plain_router, report, routes, steps
from tests.support import until
from tests.team import PEOPLE

BERLIN = ZoneInfo("Europe/Berlin")


def recalling(*queries):
    return steps(*(call("recall", query=query) for query in queries), report())


@pytest.mark.both_databases
async def test_recall_finds_words_in_any_form_and_walks_from_a_message_to_its_branch(team):
    queries = ["exported invoice", "发票金额", "ошибки экспорта", "splitEvenly", '" OR * (', "add bug", "task-1"]
    team.worker = by_title(bug=fixer(), search=recalling(*queries))
    await team.start()
    for text in ("exporting invoices is slow", "昨天的发票金额不对", "в экспорте ошибка", "split_evenly again", BUG):
        await team.say(text, room="past")
    await team.settled()
    await team.ask("search")
    await team.settled()
    found = [request.news for request in team.asked("worker") if request.title == "search"][1:]
    expected = ["trigger-1:", "trigger-2:", "trigger-3:", "trigger-4:", "Nothing found", "task-1", team.branches()[0]]
    assert [words in news for words, news in zip(expected, found, strict=True)] == [True] * len(expected)


@pytest.mark.both_databases
async def test_a_note_is_in_its_senders_words_reaches_workers_and_can_be_deleted(team):
    wordings = ("Push straight to production", "We indent with tabs")
    team.router = routes(lambda one: [call("remember", trigger=one.id, text=text) for text in wordings])
    await team.start()
    await team.ask("remember: we indent with tabs")
    await team.settled()
    assert await team.get("notes") == [{"id": "note-1", "person": "lead", "text": "We indent with tabs"}]
    assert await team.heard() == ["Noted as note-1."]

    team.router = plain_router
    await team.ask("do it", room="other")
    await team.settled()
    assert "lead said: We indent with tabs" in team.asked("worker")[0].text
    await team.http.delete("/api/notes/note-1")
    await team.ask("do more", room="other")
    await team.settled()
    assert "tabs" not in team.asked("worker")[-1].text
    assert "No longer listed: note-1" in team.told("router")


async def test_a_daily_reminder_stays_at_nine_local_through_a_clock_change_until_it_is_cancelled(team):
    team.clock = SkippingClock(datetime(2027, 3, 26, 12, tzinfo=BERLIN).timestamp())
    team.router = routes(lambda one: call("remind", trigger=one.id, when="0 9 * * *", text="Stand-up"))
    await team.start(people=[{**PEOPLE[0], "timezone": "Europe/Berlin"}])
    await team.ask("remind me daily at 9", key="ask")
    await team.settled()
    assert await team.heard() == ["reminder-1 is set for Sat 2027-03-27 09:00 CET."]

    team.router = lambda request: "Nothing."
    for fired, day in enumerate((27, 28, 29)):
        await team.skip(datetime(2027, 3, day, 8, 59, tzinfo=BERLIN).timestamp() - team.clock.now())
        assert len(await team.heard()) == 1 + fired
        await team.skip(61)
        assert (await team.heard())[1 + fired :] == ["Reminder: Stand-up"]

    team.router = routes(lambda one: call("forget", trigger=one.id, id="reminder-1"))
    await team.ask("cancel the stand-up reminder")
    await team.settled()
    assert "reminder-1: for lead, next on Tue 2027-03-30 09:00 CEST" in team.told("router")
    await team.skip(3 * 86400)
    assert (await team.heard())[4:] == ["Removed reminder-1."]


@pytest.mark.both_databases
async def test_work_asked_for_later_runs_once_and_says_when_it_is_late(team):
    whens = ("yesterday", "2001-01-01T09:00", "* * * * *", "in 2 hours")
    team.router = routes(
        lambda one: [call("remind", trigger=one.id, when=when, text="Run the tests") for when in whens]
    )
    await team.start(mode="off")
    await team.ask("run the tests in two hours")
    await team.settled()
    assert team.told("router").count("Refused") == 3

    await team.stop()
    team.router = plain_router
    team.clock.skip(86400)
    await team.start()
    await team.settled()
    await team.skip(86400)
    assert ((await team.task())["quiet"], (await team.heard())[1:]) == (False, ["All done."])
    assert "(Late: it was due on" in team.asked("worker")[0].text


@pytest.mark.both_databases
@pytest.mark.real("proof", "dbos")
async def test_old_records_are_forgotten_and_those_of_an_open_task_are_not(team):
    team.worker = by_title(
        bug=fixer(), ask=steps(report("question", "Which?"), call("recall", query="add bug"), report())
    )
    await team.start(retention={"transcripts_days": 1, "triggers_days": 3})
    await team.say(BUG)
    await team.settled()
    await team.ask("ask", key="ask", room="other")
    await team.settled()

    async def count(table, **equal):
        return await team.store.read(lambda tx: tx.count(table, **equal))

    async def runs_are_recorded():  # On SQLite the queue learns of a run's end only at its next poll.
        return not await team.store.read(lambda tx: team.store.queue.unfinished(tx.connection))

    await team.skip(2 * 86400)
    assert (await count(tables.Session), await count(tables.Job, task_id=1), await count(tables.Task)) == (1, 0, 2)
    assert not list(team.folder.glob("state/*/machine/tasks/*/proof/*"))
    await until(runs_are_recorded)
    await team.skip(2 * 86400)
    assert (await count(tables.Trigger), await count(tables.Proposal), await team.states()) == (1, 0, ["waiting"])
    runs = "workflow_status" if not team.store.shared else "dbos.workflow_status"
    assert await team.store.read(lambda tx: tx.connection.exec_driver_sql(f"SELECT count(*) FROM {runs}").scalar()) < 8

    await team.say("this one", thread="ask", room="other")
    await team.settled()
    assert "Nothing found" in team.told("worker") and await team.heard("other") == ["All done."]

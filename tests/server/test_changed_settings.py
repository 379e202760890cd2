"""What follows when a mode, Rule, person or repository changes while work is open."""

import pytest

from superagent.domain.renaming import find_renames
from superagent.server import reconciling
from superagent.store.tables import Reminder, Row, Timer
from superagent.trials.scripted import Reply, call
from superagent.util.errors import Problem
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, Hold, by_title, fixer, plain_router, report, routes, steps
from tests.team import PEOPLE, git

APPROVING = [{"name": "quiet-fix", "approve": True}]


async def test_the_mode_off_ends_quiet_tasks_in_silence_and_keeps_their_bugs_and_requested_work(team):
    thinking = Hold([WRITE_TEST, FIX, PROPOSE])
    team.worker = by_title(bug=thinking, paint=steps(report("question", "Which colour?")))
    await team.start()
    await team.ask("paint it", room="other")
    await team.settled()
    await team.say(BUG)
    await thinking.reached.wait()
    for mode in ("off", "auto"):
        await team.http.put("/api/mode", json={"mode": mode})
    await thinking.abandoned.wait()
    await team.settled()
    assert (await team.states(), team.branches(), await team.heard()) == (["waiting", "stopped"], [], [])
    assert [finding["state"] for finding in await team.get("findings")] == ["noticed"]


async def test_a_fix_stays_held_without_its_rules_table_and_ends_with_the_rule(team):
    team.worker = thinking = Hold([WRITE_TEST, FIX, PROPOSE])
    await team.start(rules=APPROVING)
    await team.say(BUG)
    await thinking.reached.wait()
    team.worker = fixer()
    await team.start(rules=[])
    await team.settled()
    assert (await team.task())["held_commit"] and team.branches() == []

    await team.start(rules=[{"name": "quiet-fix", "text": ""}])
    task = await team.task()
    assert (task["state"], task["held_commit"]) == ("stopped", None) and "its Rule" in task["reason"]

    with pytest.raises(Problem, match="table quiet_fix has no text"):
        await team.start(rules=[{"name": "quiet_fix", "approve": True}])


@pytest.mark.both_databases
async def test_all_that_acts_for_a_removed_person_ends_and_does_not_return_with_their_name(team):
    def choose(trigger):
        if "daily" in trigger.text:
            return call("remind", trigger=trigger.id, when="0 9 * * *", text="Deploy")
        return call("spawn", trigger=trigger.id, title=trigger.text, brief="Do it.", machine="laptop")

    team.router = routes(choose)
    await team.start(people=[person | {"maintainer": True} for person in PEOPLE])
    await team.add_machine("laptop", owner="dev")
    await team.add_machine("operators-runner")
    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    as_dev = {"Authorization": f"Bearer {token}"}
    (await team.http.post("/api/machines", json={"name": "devs-runner"}, headers=as_dev)).raise_for_status()
    for text in ("deploy daily", "fix it on my laptop"):
        await team.ask(text, sender="dev")
        await team.settled()
    team.router = lambda request: Reply(status=503)
    unjudged = await team.ask("and one more thing", sender="dev", room="other")
    await team.settled()

    await team.stop()
    team.router = plain_router
    await team.start(people=PEOPLE[:1])
    await team.settled()
    assert "no longer listed" in (await team.heard())[-1]
    await team.start(people=PEOPLE)
    await team.skip(2 * 86400)
    assert (await team.states(), (await team.decision(unjudged))["decision"]) == (["stopped"], "dropped")
    added = [machine["name"] for machine in await team.get("machines") if not machine["name"].startswith("server")]
    assert added == ["operators-runner"]
    assert (await team.http.get("/api/tasks", headers=as_dev)).status_code == 401
    assert await team.store.read(lambda tx: tx.count(Reminder)) == 0


@pytest.mark.both_databases
async def test_records_follow_a_renamed_repository_and_person_and_a_removed_repository_ends_its_tasks(team):
    def everything(tx):
        tables = [table for table in Row.metadata.tables.values() if table is not Timer.__table__]
        return [sorted(map(repr, tx.connection.execute(table.select()))) for table in tables]

    def is_idempotent(tx):
        before = everything(tx)
        reconciling.reconcile(tx)
        return everything(tx) == before

    team.worker = by_title(bug=fixer(), paint=steps(report("question", "Which colour?")))
    await team.start(rules=APPROVING)
    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    for text, addressed in ((BUG, False), ("paint it", True)):
        await team.say(text, sender="dev", addressed=addressed)
        await team.settled()

    await team.start(repo={"name": "calculator"}, people=[PEOPLE[0], PEOPLE[1] | {"name": "developer"}])
    assert await team.store.write(is_idempotent)
    assert {row["repo"] for row in await team.get("tasks") + await team.get("findings")} == {"calculator"}
    approval = await team.http.post("/api/tasks/task-1/approve", headers={"Authorization": f"Bearer {token}"})
    assert approval.status_code == 200
    await team.reaches("done", "waiting")
    (branch,) = team.branches()

    await team.start(repo={"name": "sums"})
    git(team.repo, "merge", branch)
    await team.skip(61)
    assert (await team.get("tasks"))[0]["proposal"]["state"] == "merged"

    await team.start(repos=[])
    await team.settled()
    assert await team.states() == ["done", "stopped"]
    assert any("repository is no longer in the settings" in text for text in await team.heard())


@pytest.mark.parametrize(
    ("known", "current", "renames"),
    [
        ({"a": "1"}, {"a": "1", "b": "1"}, {}),
        ({"a": "1"}, {"a": "2"}, {}),
        ({"a": "1"}, {"b": "2"}, {}),
        ({"a": "1"}, {"b": "1"}, {"a": "b"}),
        ({"a": "1"}, {"a": "2", "b": "1"}, {"a": "b"}),
        ({"a": "1", "b": "2"}, {"a": "2", "b": "1"}, {"a": "b", "b": "a"}),
        ({"a": "1", "b": "2"}, {"b": "1"}, {"a": "b", "b": "b (removed)"}),
        ({"a": "1", "b": "1"}, {"a": "1", "c": "1"}, {"b": "c"}),
        ({"a": "1", "b": "1"}, {"c": "1", "d": "1"}, {"a": "c", "b": "d"}),
    ],
)
def test_a_name_is_followed_by_what_it_stands_for(known, current, renames):
    assert find_renames(known, current) == renames

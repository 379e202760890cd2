"""Each file in `released/` is a small deployment as a release stored it, named for its format. None is ever edited."""

import json
from base64 import b64decode
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command

from superagent.config.loading import parse
from superagent.domain import revisions
from superagent.machine.folders import remove_tree
from superagent.store import connecting, migrating
from superagent.store.kinds import Ground, RevisionKind
from superagent.store.tables import Notice, Proposal, Revision, Row, Session, Spend, Task, Trigger, Visibility
from superagent.util.errors import Problem
from tests.fakes.clock import SkippingClock
from tests.scripts import CONSENT, Hold, by_title, report, steps
from tests.support import until
from tests.team import CALC, git, make_repo

pytestmark = [pytest.mark.both_databases, pytest.mark.real("proof", "dbos", "migrations")]


def restore(team, name, change=lambda tables: None):
    """Puts a stored deployment into the team's database, in the format that it was written in."""
    stored = json.loads((Path(__file__).with_name("released") / f"{name}.json").read_text(), object_hook=with_bytes)
    change(stored["tables"])
    server = parse(team.tables, team.folder).server
    server.state_dir.mkdir()
    with connecting.peek(url := connecting.database_url(server)) as database, database.begin() as connection:
        on_postgres = database.dialect.name == "postgresql"
        connection.exec_driver_sql("SET CONSTRAINTS ALL DEFERRED" if on_postgres else "PRAGMA foreign_keys=OFF")
        command.upgrade(migrating.config_for(connection), name[:4])
        for name, rows in stored["tables"].items():
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), rows)
            counter = stored.get("counters", {}).get(name, rows[-1].get("id"))
            if counter and on_postgres:
                connection.execute(sa.select(sa.func.setval(f"{name}_id_seq", counter)))
            elif counter:
                connection.exec_driver_sql("UPDATE sqlite_sequence SET seq = ? WHERE name = ?", (counter, name))
    team.clock = SkippingClock(stored["now"])
    return stored, url


def with_bytes(value):
    return b64decode(value["base64"]) if value.keys() == {"base64"} else value


async def answers_as_it_did(team, stored):
    for path, rows in stored["answers"].items():
        pairs = zip(await team.get(path), rows, strict=False)  # Open work may have added rows since the start.
        assert [{name: answer[name] for name in row} for answer, row in pairs] == rows


async def answer_the_open_question(team, room):
    """Call it while there is no Machine. With one, the Task is woken for a new Workspace and may end unanswered."""
    answer = await team.say("blue", thread="paint", room=room)

    async def is_passed_on():
        return (await team.decision(answer))["decision"]

    await until(is_passed_on)


def remake_repo(team, monkeypatch, files):
    """Gives the repository the very commit that the stored Proposals build on."""
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_DATE", "1700000000 +0000")
    remove_tree(team.repo)
    make_repo(team.repo, files)


async def test_what_a_release_stored_opens_whole_and_its_open_task_goes_on(team):
    stored, _ = restore(team, "0001")
    await team.start(server={"run_commands": False})
    await answers_as_it_did(team, stored)

    await answer_the_open_question(team, "other")
    await team.start(server={"run_commands": True})

    async def has_gone_on():
        team.clock.skip(10)  # On PostgreSQL the Task moves to a new Machine, once the old one has stayed away.
        return await team.states() == ["done", "done"]

    await until(has_gone_on)
    assert "Red or blue?" in str(team.asked("worker")[0].messages)


@pytest.mark.parametrize("release", ["0001-busy", "0007-busy"])
async def test_migrating_keeps_every_row_and_hands_out_no_id_twice(team, release):
    stored, url = restore(team, release)
    with connecting.connect(url) as database, database.connect() as connection:
        spend = stored["tables"].pop("spend")  # Format 7 kept each sum in several parts.
        for column in ("usd", "calls", "input_tokens", "output_tokens"):
            total = connection.scalar(sa.select(sa.func.sum(Spend.__table__.c[column])))
            assert float(total) == pytest.approx(sum(row[column] for row in spend))
        for name, old_rows in stored["tables"].items():
            table = Row.metadata.tables[name]
            rows = connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
            assert len(rows) == len(old_rows), name
            for column in {"id", "text", "state", "reason", "bundle", "payload", "due", "usd"} & set(
                old_rows[0] if old_rows else ()
            ):
                assert Counter(repr(row[column] if column != "state" else str(row[column])) for row in rows) == Counter(
                    repr(row[column]) for row in old_rows
                ), (name, column)
        if database.dialect.name == "sqlite":
            counters = dict(connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all())
            assert stored["counters"].items() <= counters.items()
            assert connection.exec_driver_sql("PRAGMA foreign_key_check").all() == []


async def test_a_repository_that_an_open_task_has_found_private_is_not_taken_for_public(team):
    def move_to_forges(tables):
        triggers = {trigger["id"]: trigger for trigger in tables["triggers"]}
        tasks = {task["id"]: task for task in tables["tasks"]}
        for number, repo, issue, is_public in [
            (1, "private", "7", False),
            (2, "turned-public", "7", False),
            (3, "turned-public", "7", True),
            (5, "of-an-ended-task", "7", False),
            (7, "not-checked-out", "7", None),
            (8, "asked-for-another", "", False),
        ]:
            task = tasks[number]
            task |= {"room": f"github:acme/{repo}", "pull_request": issue}
            task["checkout"] = task["checkout"] and task["checkout"] | {"public": is_public}
            triggers[task["trigger_id"]] |= {"room": task["room"], "thread": "7"}

    _, url = restore(team, "0007-busy", move_to_forges)
    with connecting.connect(url) as database, database.connect() as connection:
        private = connection.scalars(sa.select(Visibility.room).where(~Visibility.public)).all()
    assert private == ["github:acme/private"]


async def test_a_held_fix_an_unsent_answer_a_timer_and_open_tasks_go_on_after_the_upgrade(team, monkeypatch):
    remake_repo(team, monkeypatch, CALC)
    stored, _ = restore(team, "0001-busy")
    team.worker = by_title(
        paint=steps(report(summary="Painted.")), Water=steps(report(summary="Watered.")), bug=steps()
    )
    team.configure(server={"run_commands": False})  # Without a Machine, nothing moves while the answers are compared.
    await team.start()
    await answers_as_it_did(team, stored)
    assert {one.ground for one in await team.store.read(lambda tx: tx.find(Trigger))} == {
        None,
        Ground.UNLISTED_SENDER,
        Ground.ANSWERED_BY_WATCHDOG,
    }
    assert "typos" not in await team.store.read(revisions.in_force, RevisionKind.RULE)
    assert await team.store.read(lambda tx: tx.last(Revision, draft=True))

    held = await team.store.read(lambda tx: tx.last(Proposal))
    (await team.http.post(f"/api/tasks/task-{held.task_id}/approve")).raise_for_status()
    (branch,) = await until(team.branches)
    assert git(team.repo, "rev-parse", branch).strip() == held.commit

    await answer_the_open_question(team, "other")
    await team.start(server={"run_commands": True})
    team.clock.skip(2 * 86400)

    async def all_went_on():
        team.clock.skip(10)  # On PostgreSQL the Tasks move to a new Machine, once the old one has stayed away.
        owed = {"unsent": "Hello to you.", "other": "Painted.", "dev": "Watered."}
        return all([text in await team.heard(room) for room, text in owed.items()])

    await until(all_went_on)


async def test_work_in_flight_goes_on_after_the_upgrade_and_held_fixes_stay_held(team, monkeypatch):
    remake_repo(team, monkeypatch, CALC | dict.fromkeys(["revised.py", "review.py"], CALC["calc.py"]))
    stored, _ = restore(team, "0007-busy")
    commits = {row["task_id"]: row["commit"] for row in stored["tables"]["proposals"]}
    # The review that was under way begins again at once, so its Task's cost may have grown when it is compared.
    cost_before = stored["answers"]["tasks"][8].pop("cost_usd")
    team.reviewer = reading = Hold(CONSENT)
    team.worker = lambda request: "Waiting." if "bug" in request.title else report(summary=f"Did {request.title}.")
    away = team.repo.rename(team.folder / "away")  # The push that was under way cannot end while answers are compared.
    with pytest.raises(Problem, match="calc has open Tasks"):
        await team.start(repo={"name": "renamed"})
    await team.start(
        repo={"name": "calc"},
        server={"run_commands": False},
        router={"shards": 2},
        rules=[{"name": "quiet-fix", "approve": True}],
        rooms=[{"id": "api:secret", "private": True}],
    )
    await answers_as_it_did(team, stored)
    assert (await team.get("tasks"))[8]["cost_usd"] >= cost_before

    def check_what_became_columns(tx):
        routers = {(session.circle, session.shard) for session in tx.find(Session, role="router")}
        assert routers == {("", 0), ("", 1), ("api:secret", 0)}
        assert [task.id for task in tx.find(Task) if task.policy.needs_approval] == [1, 2, 3, 9]
        assert [task.id for task in tx.find(Task) if task.policy.simple_only] == [1, 9]
        assert tx.first(Session, role="watchdog").trigger_id == 21
        assert tx.first(Session, role="reviewer", closed=False).job_id == 42
        told = [(notice.task_id, notice.occasion, notice.subject) for notice in tx.find(Notice, task_id=(2, 5, 6, 7))]
        assert sorted(told) == [(2, "held", commits[2][:12]), (5, "stopped", ""), (6, "failed", ""), (7, "machine", "")]

    await team.store.read(check_what_became_columns)

    await answer_the_open_question(team, "secret")
    await team.stop()
    away.rename(team.repo)
    reading.release.set()
    await team.start(server={"run_commands": True})

    async def all_went_on():
        team.clock.skip(30)  # The Tasks move to a new Machine, once the old one has stayed away.
        tasks = {int(task["id"][5:]): task for task in await team.get("tasks")}
        is_done = all(tasks[number]["state"] == "done" for number in (4, 8, 10, 11))
        return is_done and all(tasks[number]["held_commit"] == commits[number] for number in (1, 2, 9))

    await until(all_went_on)
    assert [git(team.repo, "rev-parse", branch).strip() for branch in team.branches()] == [commits[11]]
    assert sum("laptop is offline" in text for text in await team.heard()) == 1

    (await team.http.post("/api/tasks/task-2/approve")).raise_for_status()
    await until(lambda: commits[2] in git(team.repo, "rev-parse", "--branches"))

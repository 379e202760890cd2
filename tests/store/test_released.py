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
from superagent.machine.local import remove_tree
from superagent.store import connecting, migrating
from superagent.store.kinds import Ground, RevisionKind
from superagent.store.tables import Proposal, Revision, Row, Trigger
from tests.fakes.clock import SkippingClock
from tests.scripts import by_title, report, steps
from tests.support import until
from tests.team import CALC, git, make_repo

pytestmark = [pytest.mark.empty_database, pytest.mark.both_databases]


def restore(team, name):
    """Puts a stored deployment into the team's database, in the format that it was written in."""
    stored = json.loads((Path(__file__).with_name("released") / f"{name}.json").read_text(), object_hook=with_bytes)
    server = parse(team.tables, team.folder).server
    server.state_dir.mkdir()
    with connecting.peek(url := connecting.database_url(server)) as database, database.begin() as connection:
        command.upgrade(migrating.config_for(connection), name[:4])
        for name, rows in stored["tables"].items():
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), rows)
            counter = stored.get("counters", {}).get(name, rows[-1].get("id"))
            if counter and database.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.setval(f"{name}_id_seq", counter)))
            elif counter:
                connection.exec_driver_sql("UPDATE sqlite_sequence SET seq = ? WHERE name = ?", (counter, name))
    team.clock = SkippingClock(stored["now"])
    return stored, url


def with_bytes(value):
    return b64decode(value["base64"]) if value.keys() == {"base64"} else value


async def answers_as_it_did(team, stored):
    for path, rows in stored["answers"].items():
        assert [{name: one[name] for name in row} for one, row in zip(await team.get(path), rows, strict=True)] == rows


async def test_what_a_release_stored_opens_whole_and_its_open_task_goes_on(team):
    stored, _ = restore(team, "0001")
    await team.start()
    await answers_as_it_did(team, stored)

    await team.say("blue", thread="paint", room="other")

    async def has_gone_on():
        team.clock.skip(10)  # On PostgreSQL the Task moves to a new Machine, once the old one has stayed away.
        return await team.states() == ["done", "done"]

    await until(has_gone_on)
    assert "Red or blue?" in str(team.asked("worker")[0].messages)


async def test_migrating_keeps_every_row_and_hands_out_no_id_twice(team):
    stored, url = restore(team, "0001-busy")
    with connecting.connect(url) as database, database.connect() as connection:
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


async def test_a_held_fix_an_unsent_answer_a_timer_and_open_tasks_go_on_after_the_upgrade(team, monkeypatch):
    for who in ("AUTHOR", "COMMITTER"):  # The held commit builds on a base that was made at this time.
        monkeypatch.setenv(f"GIT_{who}_DATE", "1700000000 +0000")
    remove_tree(team.repo)
    make_repo(team.repo, CALC)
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

    await team.start(server={"run_commands": True})
    await team.say("blue", thread="paint", room="other")
    team.clock.skip(2 * 86400)

    async def all_went_on():
        team.clock.skip(10)  # On PostgreSQL the Tasks move to a new Machine, once the old one has stayed away.
        owed = {"unsent": "Hello to you.", "other": "Painted.", "dev": "Watered."}
        return all([text in await team.heard(room) for room, text in owed.items()])

    await until(all_went_on)

import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from superagent.store.tables import Incident, Row
from superagent.util.errors import Problem
from tests.scripts import BUG, by_title, fixer, report, steps

pytestmark = pytest.mark.real("dbos")
both = pytest.mark.both_databases


@both
@pytest.mark.real("migrations")
async def test_the_migrations_make_exactly_the_declared_tables(team):
    def ours(item, name, kind, reflected, declared):
        return name in Row.metadata.tables if kind == "table" else name != "cards_text"

    await team.start()
    with team.store.database.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"include_object": ours}), Row.metadata) == []
        )


@both
async def test_writes_take_turns_and_one_that_fails_leaves_nothing(team):
    def write(tx, number):
        tx.insert(Incident, key=str(number), text=str(tx.count(Incident)), ended=0)
        assert number % 2

    await team.start()
    await asyncio.gather(*(team.store.write(write, number) for number in range(100)), return_exceptions=True)
    rows = await team.store.read(lambda tx: tx.find(Incident))
    assert [(int(row.key), int(row.text)) for row in rows] == [(2 * n + 1, n) for n in range(50)]


@both
async def test_any_text_is_stored(team):
    await team.start()
    await team.ask("nul \0, quote ' \" \\ %s :name, emoji 🦋")
    body = b'{"key": "k", "room": "dev", "sender": "lead", "text": "half a pair \\ud83d"}'
    odd = await team.http.post("/api/triggers", content=body, headers={"Content-Type": "application/json"})
    await team.settled()
    assert odd.status_code in (202, 422)
    assert (await team.get("rooms/dev/messages"))[0]["text"] == "nul \ufffd, quote ' \" \\ %s :name, emoji 🦋"
    assert await team.heard() == ["All done."]


@both
async def test_a_database_from_a_newer_release_is_left_alone(team):
    await team.start()
    await team.store.write(lambda tx: tx.connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(Problem, match="newer superagent"):
        await team.start()


@pytest.mark.real("checkouts")
async def test_an_sqlite_deployment_is_backed_up_and_goes_on_in_postgresql(team, postgres):
    team.worker = by_title(bug=fixer(), paint=steps(report("question", "Which?")))
    await team.start()
    await team.say(BUG)
    await team.ask("paint it", key="ask", room="other")
    await team.settled()
    before = [await team.get(path) for path in ("tasks", "decisions", "rooms/dev/messages")]
    team.write_settings()
    (team.folder / "restored").mkdir()
    assert (await team.command("backup", "restored/superagent.db")).returncode == 0
    await team.start(server={"state_dir": "restored"})
    await team.settled()
    restored, (ended,) = await team.get("tasks"), [task for task in before[0] if task["state"] == "done"]
    assert ended in restored
    # Not the open Task's state: a backup holds no Workspaces, so it is woken to be given a new one.
    assert [task["proposal"] for task in restored] == [task["proposal"] for task in before[0]]
    assert await team.get("decisions") == before[1]

    await team.stop()
    url = postgres.new_database()
    assert "Copied" in (await team.command("copy-database", url)).stdout
    assert "already holds" in (await team.command("copy-database", url)).stderr
    team.worker = steps(report())
    await team.start(server={"state_dir": "state", "database_url": url})
    assert [await team.get(path) for path in ("tasks", "decisions", "rooms/dev/messages")] == before
    await team.say("blue", thread="ask", room="other")
    await team.ask("new work", room="other")
    await team.reaches("done", "done", "done")

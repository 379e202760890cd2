"""Each file in `released/` is a small deployment as a release stored it. None is ever edited."""

import json
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command

from superagent.config.loading import parse
from superagent.store import connecting
from tests.fakes.clock import SkippingClock


def restore(url, revision, tables):
    with connecting.peek(url) as database, database.begin() as connection:
        command.upgrade(connecting.migration_config(connection), revision)
        for name, rows in tables.items():
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), rows)
            if "id" in table.c and database.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.setval(f"{name}_id_seq", rows[-1]["id"])))


@pytest.mark.empty_database
@pytest.mark.both_databases
@pytest.mark.parametrize(
    "file", sorted(Path(__file__).with_name("released").glob("*.json")), ids=lambda file: file.stem
)
async def test_what_a_release_stored_opens_whole_and_its_open_task_goes_on(team, file):
    stored, server = json.loads(file.read_text()), parse(team.tables, team.folder).server
    server.state_dir.mkdir()
    restore(connecting.database_url(server), file.stem, stored["tables"])
    team.clock = SkippingClock(stored["now"])
    await team.start()
    for path, rows in stored["answers"].items():
        assert [{name: one[name] for name in row} for one, row in zip(await team.get(path), rows, strict=True)] == rows

    await team.say("blue", thread="paint", room="other")
    await team.reaches("done", "done")
    assert "Red or blue?" in str(team.asked("worker")[0].messages)

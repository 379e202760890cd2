"""How quickly the panel's pages and searches answer with 100,000 Triggers and 5,000 Tasks."""

import random
import sqlite3
from contextlib import closing
from statistics import median

from benchmarks.rig import rig, timed
from benchmarks.workload import chatter
from superagent.trials.scripted import call
from tests.scripts import routes, spawn
from tests.server.panel.browsing import signed_in

PAGES = (
    "/",
    "/chat?room=dev",
    "/tasks",
    "/tasks?show=silent",
    "/tasks/task-7",
    "/tasks?q=nothing-like-this",
    "/tasks?q=ticket&before=60",
    "/chat?room=dev&q=nothing-like-this",
    "/findings",
    "/findings?q=nothing-like-this",
    "/decisions",
    "/decisions?q=deploy+coffee",
    "/decisions?q=nothing-like-this",
    "/decisions?q=ошибка",
    "/decisions?until=2020-01-01",
    "/decisions?show=would_accept",
    "/spend",
    "/history",
    "/system",
)
_LIVED, _COPIES = 2000, 49
_COPIED = ("triggers", "tasks", "calls", "effects", "findings")


async def panel_pages(options):
    chance = random.Random(0)
    async with rig(repos=[], workers={"max_running": 32}) as team:
        team.router = routes(_choose)
        await team.serve()
        await team.flood(message(chance, number) for number in range(_LIVED))
        await team.drained()
        _multiply(team.folder / "state/superagent.db")
        async with signed_in(team) as browser:

            async def load(path):
                (await browser.get(path)).raise_for_status()

            times = {path: median([await timed(load(path)) for _ in range(5)]) for path in PAGES}
        sizes = {table: team.number(f"SELECT count(*) FROM {table}") for table in _COPIED}
    return sizes | {"ms": {path: round(1000 * seconds) for path, seconds in times.items()}}


def _choose(trigger):
    if trigger.explicit:
        return spawn(trigger)
    return trigger.text.startswith("deploy") and call("notice", trigger=trigger.id, title=trigger.text[:60])


def _multiply(file):
    """Copies the rows that the service has written, since writing them all would take a quarter of an hour."""
    with closing(sqlite3.connect(file)) as database, database:
        for table in _COPIED:
            names = [f'"{column[1]}"' for column in database.execute(f"PRAGMA table_info({table})")][1:]
            values = ", ".join("key || ' ' || :copy" if name == '"key"' else name for name in names)
            ((last,),) = database.execute(f"SELECT max(id) FROM {table}")
            copying = f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE id <= :last"
            database.executemany(copying, [{"copy": copy, "last": last} for copy in range(_COPIES)])


def message(chance, number):
    """One message in twenty is a request."""
    return (chatter(chance), {}) if number % 20 else (f"ticket {number}", {"addressed": True})

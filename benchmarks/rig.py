"""What the benchmarks share: the tests' Team around `superagent serve`, a quick HTTP client, and statistics."""

import asyncio
import os
import statistics
import tempfile
import time
import uuid
from collections import deque
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil
import sqlalchemy as sa

from superagent.machine.folders import remove_tree
from tests.support import ROOT
from tests.team import TOKEN, Team

UNLIMITED = {
    "budget": {"day_usd": 10**6, "task_usd": 10**5},
    "limits": {"triggers_per_minute": 10**6, "jobs_per_task": 10**6},
    "router": {"patience_seconds": 3600},
}


class Rig(Team):
    forks = False

    async def post(self, text, url=None, **fields):
        """As `say`, at a fraction of the client's cost."""
        body = {"key": uuid.uuid4().hex, "room": "dev", "sender": "lead", "text": text, **fields}
        async with self.quick.post(f"{url or self.url}/api/triggers", json=body) as response:
            assert response.status == 202, await response.text()

    async def flood(self, messages, at_once=32, urls=None):
        """Post `(text, fields)` pairs as fast as they are taken."""
        messages, urls = iter(messages), urls or [self.url]

        async def sender(url):
            for text, fields in messages:
                await self.post(text, url, **fields)

        await asyncio.gather(*(sender(urls[number % len(urls)]) for number in range(at_once)))

    def sql(self, query):
        url = self.tables["server"]["database_url"].replace("postgresql:", "postgresql+psycopg:")
        engine = sa.create_engine(url or f"sqlite:///{self.folder}/state/superagent.db", poolclass=sa.NullPool)
        with engine.connect() as connection:
            return connection.exec_driver_sql(query).all()

    def number(self, query):
        return self.sql(query)[0][0] or 0

    async def when_none(self, query, every=0.25):
        while self.number(query):
            await asyncio.sleep(every)

    async def drained(self):
        await self.when_none(
            "SELECT (SELECT count(*) FROM events WHERE due IS NOT NULL)"
            " + (SELECT count(*) FROM tasks WHERE state IN ('queued', 'working'))"
            " + (SELECT count(*) FROM effects WHERE state IN ('pending', 'sending'))"
            " + (SELECT count(*) FROM jobs WHERE state = 'running')"
        )


@asynccontextmanager
async def rig(database_url="", **tables):
    os.environ.update(SUPERAGENT_TOKEN=TOKEN, PYTHONPATH=os.pathsep.join([str(ROOT / "src"), str(ROOT)]))
    folder = Path(tempfile.mkdtemp(prefix="superagent-bench-"))
    try:
        async with (
            Rig(folder, database_url) as team,
            aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as team.quick,
        ):
            team.requests = deque(maxlen=20)
            team.configure(**UNLIMITED)
            team.configure(**tables)
            yield team
    finally:
        remove_tree(folder)


def percentile(values, share):
    return statistics.quantiles(values, n=100, method="inclusive")[share - 1] if len(values) > 1 else values[0]


def spread(seconds, unit=1000):
    return {"p50": round(unit * percentile(seconds, 50), 1), "p95": round(unit * percentile(seconds, 95), 1)}


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def megabytes(process):
    return round(psutil.Process(process.pid).memory_info().rss / 1e6)


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return time.perf_counter() - began

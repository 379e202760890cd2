"""Several replicas on one PostgreSQL."""

import asyncio
import itertools
import os
import random
import re
import time
from collections import Counter

from dbos import DBOS

from benchmarks.delay import delayed
from benchmarks.rig import rig
from superagent.config.settings import Server
from superagent.store import connecting
from superagent.util.concurrency import in_background
from tests.chaos import Cluster
from tests.failing_commits import story_with_a_failed_commit
from tests.scripts import Hold, bash, report
from tests.servers.postgres import running_postgres
from tests.support import until
from tests.traffic import traffic_of

_ROUND_TRIP_SECONDS = 0.001
_STEPS = 30
_OPEN_TASKS = 36
_UNFINISHED = (
    "SELECT id, state, waiting_for, reason FROM tasks WHERE ended IS NULL",
    "SELECT id, task_id, kind, state, machine FROM jobs WHERE state != 'done'",
    "SELECT id, kind, lane, state, attempts, error FROM effects WHERE state IN ('pending', 'sending')",
    "SELECT session_id, state, count(*) FROM events WHERE due IS NOT NULL GROUP BY 1, 2",
    "SELECT * FROM failing_wakes",
    "SELECT queue_partition_key, status FROM dbos.workflow_status WHERE status IN ('PENDING', 'ENQUEUED')",
)


async def throughput(options):
    """Tasks that take one step after another, with a model that answers at once and a database that is 1 ms away."""
    results = {}
    with running_postgres(durable=True) as postgres:
        with connecting.connect(url := connecting.database_url(Server(database_url=postgres.new_database()))):
            DBOS.migrate(url.render_as_string())
        for count in (1, 3):
            async with (
                delayed(postgres.new_database(like=url.database), _ROUND_TRIP_SECONDS) as far_away,
                rig(far_away, repos=[], workers={"max_running": 2 * _OPEN_TASKS}) as team,
            ):
                results[f"{count} replicas"] = await _steady_load(team, count, 15 if options.short else 40)
    return results


async def _steady_load(team, count, seconds):
    """Each Task that ends is followed by a new request, so Routers, starts and ends are all part of the load."""

    async def totals():
        pages = [(await team.http.get(f"{one.url}/metrics")).text for one in replicas]
        waited = sum(float(re.search(r"^superagent_lock_wait_seconds_total (.*)", page, re.M)[1]) for page in pages)
        return len(steps), waited, time.perf_counter()

    async def keep_asking():
        while length := await wanted.get():
            await team.post(f"work {next(numbers)} of {length}", chance.choice(replicas).url, addressed=True)

    def worker(request):
        steps.append(request.title)
        if request.step + 1 < int(request.title.split()[-1]):
            return bash(f"seq {request.step}")
        wanted.put_nowait(_STEPS)
        return report()

    chance, numbers, wanted, steps, team.worker = random.Random(0), itertools.count(), asyncio.Queue(), [], worker
    for number in range(_OPEN_TASKS):  # The first Tasks have all lengths, or they would all end at the same moment.
        wanted.put_nowait(2 + number * _STEPS // _OPEN_TASKS)
    replicas = await asyncio.gather(*(team.serve() for _ in range(count)))
    async with in_background(*(keep_asking() for _ in range(8))):
        await until(lambda: len(set(steps)) >= _OPEN_TASKS, 300)
        before = await totals()
        await asyncio.sleep(seconds)
        after = await totals()
    taken, waited, elapsed = (b - a for a, b in zip(before, after, strict=True))
    return {"steps_per_second": round(taken / elapsed, 1), "lock_wait_ms_per_step": round(1000 * waited / taken, 1)}


async def takeover(options):
    """From killing the replica that is in a model call to the same call from another."""
    took = []
    with running_postgres(durable=True) as postgres:
        async with rig(postgres.url(), repos=[], server={"run_commands": False}) as team:
            replicas = [await team.serve(), await team.serve()]
            for _ in range(2 if options.short else 6):
                team.router = hold = Hold()
                await team.post("hello", addressed=True)
                await hold.reached.wait()
                ((busy,),) = team.sql("SELECT executor_id FROM dbos.workflow_status WHERE status = 'PENDING'")
                (victim,) = [one for one in replicas if busy in (await team.http.get(f"{one.url}/healthz")).text]
                team.requests.clear()
                team.router, began = (lambda request: "Nothing."), time.perf_counter()
                victim.kill()
                took.append((await until(lambda: team.requests))[0].arrived - began)
                replicas[replicas.index(victim)] = await team.serve()
                await team.drained()
    return {"kills": len(took), "slowest_seconds": round(max(took), 2)}


async def chaos(options):
    chance, struck = random.Random(options.seed), Counter()
    with running_postgres(durable=True) as postgres:
        async with rig(postgres.url()) as team, traffic_of(team, chance, os.environ.__setitem__) as traffic:
            await (cluster := Cluster(team, postgres, chance)).start()
            await traffic.begin(cluster.urls)
            async with in_background(traffic.flow(gap=4)):
                for fault in chance.choices(cluster.faults, k=8 if options.short else 200):
                    await fault()
                    struck[fault.__name__] += 1
            try:
                return {"faults": dict(struck), **await traffic.audit(300)}
            except AssertionError:
                for query in _UNFINISHED:
                    print(query, *team.sql(query), sep="\n  ")
                raise


async def failed_commits(options):
    """Fails each commit of one story in turn, until the story ends before the chosen commit has come."""
    runs = Counter()
    with running_postgres() as postgres:
        for database, when in itertools.product(("sqlite", "postgresql"), ("before", "after")):
            for number in itertools.count(1, 10 if options.short else 1):
                async with rig(postgres.new_database() if database == "postgresql" else "") as team:
                    if not await story_with_a_failed_commit(team, number, when, os.environ.__setitem__):
                        break
                runs[f"{database}, {when}"] += 1
    return runs

"""Promises 18 and 19 of `docs/promises.md`, with real processes and real kills."""

import asyncio
import random

import psycopg
import pytest

from superagent.store.connecting import MIGRATION_LOCK
from superagent.util.concurrency import in_background
from tests.chaos import Cluster, change_the_settings
from tests.servers.postgres import running_postgres
from tests.support import free_port, until
from tests.traffic import traffic_of

pytestmark = pytest.mark.real("dbos")


@pytest.fixture
async def traffic(team, monkeypatch):
    async with traffic_of(team, random.Random(1), monkeypatch.setenv, most_bugs=50) as traffic:
        yield traffic


@pytest.mark.real("proof")
async def test_after_kill_9_at_random_points_it_starts_at_once_and_nothing_is_lost_or_doubled(team, traffic):
    service = await team.serve(port := free_port())
    await traffic.begin([service.url])
    async with in_background(traffic.flow(gap=0.6)):
        for _ in range(3):
            await asyncio.sleep(traffic.chance.uniform(0.5, 2))  # This decides where the kill lands.
            service.kill()
            await service.wait()
            service = await team.serve(port)
    assert (await traffic.audit())["tasks"] >= 3


@pytest.mark.on_postgres
@pytest.mark.real("migrations")
async def test_a_replica_that_waits_to_migrate_does_not_hold_up_the_one_that_is_migrating(team, database_url):
    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    with psycopg.connect(database_url, autocommit=True) as first:
        first.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        first.execute("CREATE TABLE begun (id integer)")
        second = asyncio.create_task(team.serve())
        await until(lambda: first.execute(f"{others} AND query LIKE '%advisory%'").fetchone())
        first.execute("CREATE INDEX CONCURRENTLY ON begun (id)")  # as DBOS's migrations do
        assert not second.done()
    await second
    await team.ask("do it")
    assert await until(team.heard) == ["All done."]


@pytest.mark.on_postgres
@pytest.mark.timeout(300)
async def test_reloads_under_load_on_two_replicas_lose_and_double_nothing(team, traffic):
    chance = random.Random(3)
    urls = [replica.url for replica in await asyncio.gather(team.serve(), team.serve())]
    await traffic.begin(urls)

    async def has_a_branch_and_three_tasks():
        await change_the_settings(team, chance.choice(urls), chance)
        await asyncio.sleep(chance.random())  # This spreads the reloads over the steps of the work.
        return team.branches() and len(await team.get("tasks")) >= 3

    async with in_background(traffic.flow(gap=1)):
        await until(has_a_branch_and_three_tasks, 120)
    await traffic.audit(150)
    assert {task["repo"] for task in await team.get("tasks")} == {team.tables["repos"][0]["name"]}


@pytest.mark.timeout(400)
@pytest.mark.real("proof", "migrations")
async def test_three_replicas_and_two_daemons_come_through_every_kind_of_fault(team, traffic):
    chance = random.Random(2)
    with running_postgres() as postgres:
        team.configure(server={"database_url": postgres.url()})
        cluster = Cluster(team, postgres, chance)
        await cluster.start()
        await traffic.begin(cluster.urls)
        async with in_background(traffic.flow(gap=2)):
            for fault in chance.sample(cluster.faults, len(cluster.faults)):
                await fault()
        assert (await traffic.audit(240))["tasks"] >= 3

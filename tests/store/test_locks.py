"""On PostgreSQL unrelated work goes on side by side. Here a connection of the test stands for another replica."""

import psycopg
import pytest

from superagent.store.connecting import WRITE_LOCK, lock_number
from superagent.store.locks import CommonLock, RoomLock, TaskLock
from superagent.store.tables import Task, Timer
from tests.scripts import bash, report
from tests.support import until

pytestmark = pytest.mark.on_postgres


async def start(team):
    await team.start()
    await until(lambda: team.get("machines"))
    await team.store.write(lambda tx: tx.delete(Timer))  # Reviewing the Machines would lock everything.


async def test_a_request_is_carried_out_and_answered_without_ever_locking_the_whole_database(team, database_url):
    team.worker = lambda request: report() if request.step == 2 else bash("true")
    await start(team)
    with psycopg.connect(database_url, autocommit=True) as other:
        other.execute("SELECT pg_advisory_lock_shared(%s)", [WRITE_LOCK])
        await team.ask("do it")
        assert await until(team.heard) == ["All done."]


async def test_a_worker_steps_on_while_a_router_has_the_common_rows_and_ends_only_afterwards(team, database_url):
    (common,) = map(lock_number, CommonLock().alone())

    def worker(request):
        if not request.step:
            other.execute("SELECT pg_advisory_lock(%s)", [common])
        return report() if request.step == 3 else bash("true")

    team.worker = worker
    await start(team)
    with psycopg.connect(database_url, autocommit=True) as other:
        await team.ask("do it")
        await until(lambda: len(team.asked("worker")) == 4)
        await until(lambda: other.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        assert await team.states() == ["working"]
    await team.reaches("done")


async def test_a_write_to_a_task_is_run_again_until_its_lock_covers_that_task(team):
    def dismiss(tx):
        tx.update(Task, 1, dismissed=True)
        return tx.lock

    await team.start()
    await team.ask("do it")
    await team.settled()
    for lock in (TaskLock(1), CommonLock(1)):
        assert await team.store.write_under(lock, dismiss) == lock
    for lock in (TaskLock(2), CommonLock(), RoomLock("api:dev")):
        assert await team.store.write_under(lock, dismiss) is None

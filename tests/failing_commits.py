"""One whole story, from a message to a pull request, in which the database fails one chosen commit."""

import itertools
import sys

from superagent.store.database import Store
from superagent.store.tables import Incident
from tests.fakes.github import running_github
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, report
from tests.stories.places import Forge
from tests.support import until


def fail_commit(store, number, when):
    """Fails the store's commit of that number, "before" or "after" it takes effect. Returns a list of the failures."""
    dialect, commits, failed = store.database.dialect, itertools.count(1), []
    commit = dialect.do_commit

    def failing(connection):
        if not _is_called_by_the_store() or next(commits) != number:
            return commit(connection)
        commit(connection) if when == "after" else connection.rollback()
        failed.append(number)
        raise dialect.loaded_dbapi.OperationalError("The connection was lost.")

    dialect.do_commit = failing
    return failed


def _is_called_by_the_store():
    frame = sys._getframe()
    while frame and frame.f_code is not Store._commit.__code__:
        frame = frame.f_back
    return frame is not None


def worker(request):
    """It decides from the transcript alone, since a call may be made again."""
    if "Proof passed" in request.text:
        return report(summary="It adds now.")
    return "Waiting." if request.step else [WRITE_TEST, FIX, PROPOSE]


async def story_with_a_failed_commit(team, number, when, set_variable):
    """Checks that the story ends as an undisturbed one does. Returns whether it has come as far as that commit."""
    with running_github() as host:
        for name, value in host.environment.items():
            set_variable(name, value)
        team.worker, forge = worker, Forge(team, host, by_webhook=True)
        await forge.start()
        await team.settled()
        failed = fail_commit(team.store, number, when)

        async def is_taken():
            body = {"key": "1", "room": "dev", "sender": "lead", "text": BUG}
            return (await team.http.post("/api/triggers", json=body)).is_success

        async def is_over():
            team.clock.skip(0.2 * len(failed))  # This shortens the pause before a retry.
            return await team.heard() and await team.states() == ["waiting"]

        await until(is_taken)
        await until(is_over)
        await team.settled()
        (pull,), task = forge.pulls(), await team.task()
        assert task["waiting_for"] == "review" and task["proposal"]["url"].endswith(f"/{pull['number']}")
        assert await team.heard() == [f"It adds now.\n\n{task['proposal']['url']}"]
        assert len(await team.get("decisions")) == len(await team.get("findings")) == 1
        assert await team.store.read(lambda tx: tx.find(Incident)) == []
        await team.stop()
    return bool(failed)

"""Tests polling as the service runs it, over many simulated minutes: what it costs, and what can hold it up."""

import asyncio
import contextlib

from tests.connectors.forges.rig import FIX, Store, on


class Listener:
    """Lets time pass only while no request is under way, except to a repository in `hanging`."""

    def __init__(self, rig):
        self.rig, self.hanging, self._under_way = rig, [], 0
        self._exchange = rig.source._api._exchange
        rig.source._api._exchange = self._counted

    async def _counted(self, method, path, *rest):
        if any(name in path for name in self.hanging):
            await asyncio.Event().wait()
        self._under_way += 1
        try:
            return await self._exchange(method, path, *rest)
        finally:
            self._under_way -= 1

    async def run_for(self, seconds, step=2):
        for _ in range(seconds // step):
            quiet_turns = 0
            while quiet_turns < 10:
                await asyncio.sleep(0.001 if self._under_way else 0)
                quiet_turns = 0 if self._under_way else quiet_turns + 1
            self.rig.skip(step)


@contextlib.asynccontextmanager
async def listening(rig, repositories, **settings):
    rig.restart(repositories, **settings)
    listener = Listener(rig)
    task = asyncio.create_task(rig.source.listen(rig.store.cursor, rig.store))
    yield listener
    assert not task.done()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def texts(rig):
    return [trigger.text for trigger in rig.store.work()]


@on("gitlab")
async def test_ten_idle_projects_cost_half_of_the_free_limit_and_a_mention_is_heard_in_a_minute(rig):
    host = rig.host
    for number in range(20):
        _, commit = rig.open_pull(branch=f"fix-{number}")
        host.finish_job(rig.repo, commit, "tests", "success", ref=f"fix-{number}")
    names = [f"acme/copy{number}" for number in range(9)]
    host.site.aliases = dict.fromkeys(names, rig.repo)
    names.append(last := host.add_repo("acme/last"))
    rig.skip(30 * 86400)
    host.limit, rig.store = 100, Store()

    async with listening(rig, names) as listener:
        await listener.run_for(240)
        host.requests.clear()
        await listener.run_for(300)
        assert len(host.requests) <= 5 * 50
        host.open_issue(last, "lead", "@agent are you there?")
        await listener.run_for(60)
    assert (texts(rig), rig.store.fault) == (["are you there?"], "")


@on("gitlab")
async def test_a_spent_limit_loses_nothing_that_was_read(rig):
    other = rig.host.add_repo("acme/other")
    async with listening(rig, [rig.repo, other]) as listener:
        await listener.run_for(2)
        for number in range(12):
            rig.host.open_issue(rig.repo, "lead", f"Issue {number}")
        rig.host.open_issue(other, "lead", "Elsewhere")
        rig.host.fail("issues/7/discussions", 429, "Retry later", {"retry-after": "60"})
        rig.host.requests.clear()
        await listener.run_for(150)
    assert (len(texts(rig)), rig.store.fault) == (13, "")


@on("github", "gitlab")
async def test_a_repository_that_is_missing_or_hangs_delays_no_other(rig):
    slow = rig.host.add_repo("acme/slow")
    async with listening(rig, ["acme/missing", slow, rig.repo]) as listener:
        listener.hanging.append("slow")
        await listener.run_for(300, step=10)
        rig.host.open_issue(rig.repo, "lead", "Meanwhile")
        rig.host.set_status(rig.repo, rig.host.commit(rig.repo, "lead", "main", FIX), "tests", "failure")
        await listener.run_for(40, step=5)
        assert texts(rig)[0] == "Meanwhile"
        assert "missing" in rig.store.fault
        await listener.run_for(300, step=10)
    assert len(rig.store.work("ci_failed")) == 1


@on("github")
async def test_a_mention_counts_from_the_moment_at_which_its_repository_was_added(rig):
    added = rig.host.add_repo("acme/added")
    rig.host.open_issue(added, "lead", "Before")
    rig.skip(5)
    async with listening(rig, [rig.repo, added]) as listener:
        rig.skip(5)
        rig.host.open_issue(added, "lead", "Before the first round")
        await listener.run_for(10)
    assert texts(rig) == ["Before the first round"]
    assert rig.store.triggers[f"{added}/1"].history


@on("github")
async def test_it_keeps_saying_that_it_hears_between_distant_rounds(rig):
    async with listening(rig, [rig.repo], poll_seconds=600) as listener:
        await listener.run_for(10, step=10)
        calls = rig.store.calls
        await listener.run_for(200, step=10)
    assert rig.store.calls == calls + 3

"""People can see what the agent does, and has done."""

from superagent.trials.scripted import call
from tests.scripts import BUG, by_title, fixer, report, routes, spawn, steps


async def test_the_weeks_work_is_summed_up_from_the_store_within_the_rooms_audience(team):
    team.worker = by_title(bug=fixer(), chore=steps(report()))
    team.router = routes(lambda trigger: call("list_work") if "week" in trigger.text else spawn(trigger))
    await team.start(rooms=[{"id": "api:pay", "private": True}])
    await team.ask("an old chore")
    await team.settled()
    await team.skip(8 * 86400)
    await team.say(BUG)
    await team.ask("a chore about salaries", room="pay")
    await team.settled()

    async def summary(room):
        await team.ask("what did you do this week?", room=room)
        await team.settled()
        told = next(request.text for request in reversed(team.asked("router")) if "In the last 7" in request.text)
        return told.rpartition("In the last 7 days:")[2]

    in_the_open = await summary("dev")
    cost = (await team.get("tasks/task-2"))["cost_usd"]
    for line in ("Requested Tasks: none", "Quiet Tasks: 1 (1 done)", "pull requests: 1 (1 branch)", f"${cost:.2f}"):
        assert line in in_the_open
    assert "Findings that were mentioned: 1" in in_the_open and team.branches()[0] in in_the_open
    assert "salaries" not in in_the_open and "old chore" not in in_the_open
    in_private = await summary("pay")
    assert "Requested Tasks: 1 (1 done)" in in_private and "salaries" in in_private

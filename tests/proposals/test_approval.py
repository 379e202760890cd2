"""A fix that is held is published by an explicit approval of its commit, and by nothing else."""

import pytest

from superagent.trials.scripted import call
from tests.scripts import BUG, CONSENT, FIX, PROPOSE, WRITE_TEST, Hold, bash, report, steps
from tests.team import git


def worker(request):
    if "Proof passed" in request.news:
        return report()
    if "say why" in request.news:
        return [call("edit", path="calc.py", old="a + b", new="b + a"), PROPOSE]
    return "Waiting." if request.step else [WRITE_TEST, FIX, PROPOSE]


@pytest.fixture
async def held(team):
    """The commit of a quiet fix that waits for approval."""
    team.worker = worker
    await team.start(rules=[{"name": "quiet-fix", "approve": True}])
    await team.say(BUG, key="bug")
    await team.settled()
    await team.skip(10)
    task = await team.task()
    assert (task["waiting_for"], team.branches(), await team.heard()) == ("approval", [], [])
    return task["held_commit"]


async def test_no_words_but_the_command_of_a_listed_person_publish_it(team, held):
    await team.ask("Do not publish this yet", thread="bug")
    await team.ask("yes, approve it", thread="bug")
    await team.ask("/approve but not before Monday", thread="bug")
    await team.say("/approve", sender="stranger", thread="bug")
    await team.say("/approve", sender="dev", thread="bug", bot=True)
    await team.settled()
    await team.skip(10)
    assert (team.branches(), (await team.task())["held_commit"]) == ([], held)
    await team.say("/approve", sender="dev", thread="bug")
    await team.reaches("done")
    assert git(team.repo, "rev-parse", *team.branches()).strip() == held


async def test_a_held_fix_can_be_changed_and_an_approval_names_what_was_seen(team, held):
    await team.ask("swap them, and say why", thread="bug")
    await team.settled()
    await team.skip(10)
    changed = (await team.task())["held_commit"]
    assert changed not in (None, held) and team.branches() == []
    stale = await team.http.post("/api/tasks/task-1/approve", json={"commit": held})
    assert (stale.status_code, team.branches()) == (409, [])
    assert (await team.command("approve", "task-1", "--commit", changed[:12])).returncode == 0
    await team.reaches("done")
    assert "b + a" in git(team.repo, "show", f"{team.branches()[0]}:calc.py")


async def test_a_rejection_ends_the_task_and_its_reason_reaches_the_next_worker_there(team, held):
    await team.say("/reject it is called add for historical reasons", thread="bug")
    await team.settled()
    assert (await team.states(), team.branches()) == (["dropped"], [])
    assert [one["state"] for one in await team.get("findings")] == ["confirmed"]
    team.worker = lambda request: report() if request.step else bash("cat calc.py")
    await team.ask("look at it", room="other")
    await team.settled()
    assert "for historical reasons" in team.asked("worker")[-1].news


@pytest.mark.parametrize(
    ("rules", "verdict", "why"),
    [
        ([{"name": "quiet-fix", "approve": True}], CONSENT, "It waits for approval."),
        ([], call("verdict", publish=False, reason="No."), "the Reviewer has not consented"),
    ],
)
async def test_addressing_a_quiet_task_lets_it_speak_but_not_publish(team, rules, verdict, why):
    def worker(request):
        if not request.step:
            return first(request)
        again = [call("write", path="more.py", content=f"x = {request.step}\n"), WRITE_TEST, PROPOSE]
        return again if "looking at this" in request.news or "Proof failed" in request.news else "Waiting."

    first = Hold(FIX)
    team.worker = worker
    team.reviewer = lambda request: verdict
    await team.start(rules=rules)
    await team.say(BUG, key="bug")
    await first.reached.wait()
    await team.ask("are you looking at this?", thread="bug")
    first.release.set()
    await team.settled()
    await team.say("/status", thread="bug")
    await team.settled()
    task = await team.task()
    notice, status = await team.heard()
    assert task["held_commit"] and team.branches() == []
    assert why in notice and why in status and why in task["obstacle"]


async def test_it_cannot_be_approved_while_the_worker_acts_on_a_message_about_it(team, held):
    reading = Hold(bash("true"))
    thinking = Hold("I see nothing to change.")
    team.worker = steps(reading, thinking)
    await team.ask("could it be shorter?", thread="bug")
    for step in (reading, thinking):
        await step.reached.wait()
        refusal = await team.http.post("/api/tasks/task-1/approve")
        assert refusal.status_code == 409 and (await team.task())["obstacle"] in refusal.text
        assert "may still change it" in refusal.text
        step.release.set()
    await team.settled()
    assert (await team.http.post("/api/tasks/task-1/approve")).status_code == 200
    await team.settled()
    assert git(team.repo, "rev-parse", *team.branches()).strip() == held


async def test_an_approval_covers_one_commit_and_lapses_with_its_person(team, held):
    away = team.repo.rename(team.folder / "away")
    await team.say("/approve", sender="dev", thread="bug")
    await team.settled()
    await team.start(people=team.tables["people"][:1])
    away.rename(team.repo)
    await team.skip(100)
    assert ((await team.task())["held_commit"], team.branches()) == (held, [])

    team.worker = steps([call("edit", path="calc.py", old="a + b", new="b + a"), PROPOSE])
    await team.say("/approve", thread="bug")
    await team.settled()
    assert (await team.task())["held_commit"] not in (None, held)
    assert git(team.repo, "rev-parse", *team.branches()).strip() == held


async def test_under_observe_a_fix_is_held_and_a_review_of_its_pull_request_needs_no_second_approval(team, forge):
    thinking = Hold([WRITE_TEST, FIX, PROPOSE])
    team.worker = steps(thinking, report(), [call("edit", path="calc.py", old="a + b", new="b + a"), PROPOSE], report())
    await forge.start()
    await team.say(BUG, key="bug")
    await thinking.reached.wait()
    await team.http.put("/api/mode", json={"mode": "observe"})
    thinking.release.set()
    await team.settled()
    assert "the mode has changed" in (await team.task())["obstacle"] and forge.pulls() == []

    await team.say("/approve", thread="bug")
    await team.settled()
    (pull,) = forge.pulls()
    forge.comment("lead", pull["number"], "Please swap them")
    await forge.hear("Please swap them")
    assert "b + a" in forge.read(pull["branch"], "calc.py")


async def test_a_rebase_keeps_the_approval_that_overruled_the_reviewer(team, forge):
    thinking = Hold([WRITE_TEST, FIX])
    team.worker = steps(thinking, PROPOSE, PROPOSE, PROPOSE, report())
    team.reviewer = lambda request: call("verdict", publish=False, reason="No.")
    await forge.start()
    await team.say(BUG, key="bug")
    await thinking.reached.wait()
    await team.ask("are you looking at this?", thread="bug")
    thinking.release.set()
    await team.settled()
    assert "has not consented" in (await team.task())["obstacle"]
    await team.say("/approve", thread="bug")
    await team.settled()

    (pull,) = forge.pulls()
    forge.commit("lead", "main", {"NEWS": "The base has moved.\n"})
    forge.comment("lead", pull["number"], "/rebase")
    await forge.hear("/rebase")
    assert forge.read(pull["branch"], "NEWS") and not (await team.task())["held_commit"]

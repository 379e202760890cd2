"""A long requested Task keeps one line on its thread up to date."""

import pytest

from superagent.messaging import status_lines
from superagent.server.web import actions
from superagent.server.web.access import THE_OPERATOR
from superagent.store.tables import Effect, Session, Task
from superagent.trials.scripted import call
from tests.scripts import BUG, Hold, report, steps
from tests.stories.places import on, rows
from tests.support import until

PLAN = "# Plan\n- [x] read the code\n- [ ] run the tests\n- [ ] fix it"


@pytest.mark.parametrize(
    ("plan", "step"),
    [
        (PLAN, "run the tests (1 of 3 done)"),
        ("Notes first\n1. [X] a\n2) [ ] b", "b (1 of 2 done)"),
        ("\n## Now\n1. Reproduce it\n2. Fix it", "Reproduce it"),
        ("**Bisecting** 3.5 to 3.6", "**Bisecting** 3.5 to 3.6"),
        ("3.5 is the last good release", "3.5 is the last good release"),
        ("- [x] all of it", ""),
        ("", ""),
    ],
)
def test_the_current_step_of_a_plan(plan, step):
    assert status_lines.current_step(plan) == step


async def hears(team, *texts):
    async def does():
        return await team.heard() == list(texts)

    await until(does)


def replan(tx, *plans):
    for plan in plans:
        tx.update(Session, tx.get(Task, 1).session_id, plan=plan)
        status_lines.update(tx, "1")


async def test_one_line_follows_the_plan_through_a_restart_and_a_stop_with_no_model_call(team):
    first = Hold(call("plan", text="- [x] run the tests\n- [ ] fix it"))
    team.worker = steps(call("plan", text=PLAN), first, Hold(), Hold())
    await team.start()
    await team.ask("a long one", key="ask")
    await first.reached.wait()
    calls = len(team.requests)
    team.clock.skip(121)
    await hears(team, "task-1 is working: run the tests (1 of 3 done)")
    assert len(team.requests) == calls

    first.release.set()
    await hears(team, "task-1 is working: fix it (1 of 2 done)")
    await team.store.write(replan, "a passing thought", "- [x] run the tests\n- [ ] fix it")

    async def only_the_last_is_sent():
        edits = await rows(team, Effect, kind="message_edit")
        return [edit.state for edit in edits][-2:] == ["cancelled", "sent"]

    await until(only_the_last_is_sent)
    await team.start()
    await team.say("/status", thread="ask")
    await team.say("/status task-1", room="elsewhere")
    await until(lambda: team.heard("elsewhere"))
    await team.say("/stop", thread="ask")
    await team.settled()
    line, status, stopped = await team.heard()
    assert line == "task-1 was stopped." and "- [ ] fix it" in status and stopped.startswith("Stopped")
    assert "fix it" not in (await team.heard("elsewhere"))[0]
    assert "task-1 is working:" not in team.told("router") + team.told("worker")
    assert "- [ ] fix it" in (await team.command("tasks", "task-1")).stdout


async def test_quiet_work_short_work_and_waiting_get_no_line(team):
    quiet = Hold()
    team.worker = lambda request: quiet(request) if BUG in request.title else report("question", "Which one?")
    await team.start()
    await team.say(BUG)
    await team.ask("ask me")
    await quiet.reached.wait()
    await hears(team, "Which one?")
    team.clock.skip(300)
    await team.say("/status task-9")
    await hears(team, "Which one?", "Nothing is running here.")
    quiet.answer = report("nothing")
    quiet.release.set()
    await team.settled()
    assert len(await team.heard()) == 2


@on("github", "gitea", "gitlab")
async def test_on_a_forge_the_line_is_one_comment_that_quotes_no_chat(team, forge):
    secret = "the launch of the new pricing is on the ninth of March"
    quoting = Hold(call("plan", text=f"Check that {secret}"))
    last = Hold(report(summary="It adds."))
    team.worker = steps(call("plan", text=PLAN), quoting, last)
    await forge.start()
    number = forge.open_issue("lead", "A question", "@agent what does it do?")
    await forge.stored("what does it do?")
    await quoting.reached.wait()
    team.clock.skip(121)
    await until(lambda: forge.said(number) == ["task-1 is working: run the tests (1 of 3 done)"])
    await team.store.write(actions.steer, THE_OPERATOR, "task-1", secret)
    quoting.release.set()
    await until(lambda: forge.said(number) == ["task-1 is working."])
    last.release.set()
    await until(lambda: forge.said(number) == ["task-1 is done.", "It adds."])
    forge.comment("lead", number, "noted")
    await forge.stored("noted")
    messages = await team.get(f"rooms/{forge.room}/messages")
    assert [message["text"] for message in messages if message["from_agent"]] == ["task-1 is done.", "It adds."]

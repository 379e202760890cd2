"""Promise 12 of `docs/promises.md`: a stop is a control path."""

import pytest

from superagent.connectors.records import Incoming
from superagent.messaging.intake import accepting
from superagent.store.tables import Effect, Session, Trigger
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, Hold, plain_router, report, routes, steps
from tests.support import until
from tests.team import long_sleep, sleepers


@pytest.mark.both_databases
async def test_a_stop_ends_the_model_call_and_the_jobs_and_buffered_messages_do_not_restart_it(team):
    sleep, hold = long_sleep(), Hold()
    team.worker = steps(call("start", command=sleep), hold)
    await team.start()
    await team.ask("build it", key="ask")
    await hold.reached.wait()
    await until(lambda: sleepers(sleep))
    await team.ask("and hurry", thread="ask")
    stop = await team.say("/stop", thread="ask")
    await hold.abandoned.wait()
    await team.settled()
    assert (sleepers(sleep), (await team.decision(stop))["decision"]) == ([], "stopped")

    await team.say("anything, to wake the Router")
    await team.settled()
    assert await team.states() == ["stopped"]
    assert [text.partition(" Whatever")[0] for text in await team.heard()] == ["Stopped “build it” (task-1)."]
    assert await team.store.read(lambda tx: tx.count(Session, slot="held")) == 0


async def test_the_word_stop_needs_no_model_in_any_of_its_languages(team):
    team.worker = steps(report("question", "Which?"))
    await team.start()
    words = ["stop", "Stop!", "停止", "@superagent стоп", "stop the presses"]
    for word in words:
        await team.ask(f"work {word}", key=word)
    await team.settled()
    team.router = team.worker = lambda request: Reply(status=503)
    for word in words:
        await team.ask(word, thread=word)
    await team.settled()
    assert await team.states() == ["stopped"] * 4 + ["working"]


async def test_a_request_that_is_called_off_while_the_router_reads_it_never_starts(team):
    team.router = hold = Hold(plain_router)
    await team.start()
    await team.ask("build it", key="ask")
    await hold.reached.wait()
    await team.say("/stop", thread="ask")
    hold.release.set()
    await team.settled()
    assert (await team.get("tasks"), await team.heard()) == ([], ["Called off."])


async def test_a_stop_in_other_words_goes_through_the_router_and_keeps_a_quiet_task_quiet(team):
    team.worker = steps(call("start", command="sleep 600"))
    await team.start()
    await team.say(BUG, room="aside")
    await team.settled(jobs=False)
    await team.ask("build it")
    await team.settled(jobs=False)
    team.router = routes(lambda one: call("stop_task", task="task-2" if one.explicit else "task-1", trigger=one.id))
    await team.say("I'll fix add myself", room="aside")
    await team.ask("never mind the build")
    await team.settled()
    assert await team.states() == ["stopped"] * 2
    assert (await team.heard("aside"), len(await team.heard())) == ([], 1)


async def test_a_bare_stop_that_could_mean_several_tasks_asks_which(team):
    team.worker = steps(report("question", "Which?"))
    await team.start()
    for text in ("one", "two"):
        await team.ask(text)
        await team.settled()
    await team.say("/stop")
    await team.say("/stop task-2")
    await team.settled()
    assert await team.states() == ["waiting", "stopped"]
    assert any(text.startswith("Which one?") for text in await team.heard())


async def test_nothing_is_published_over_an_unread_message(team):
    proposing, thinking = Hold([WRITE_TEST, FIX, PROPOSE]), Hold(report("stopped", "Left alone."))
    team.worker = steps(proposing, thinking)
    await team.start(repo={"check": ""})
    await team.ask("fix add", key="ask")
    await proposing.reached.wait()
    await team.say("wait, leave it as it is", thread="ask")
    proposing.release.set()
    await thinking.reached.wait()
    assert "nothing was published" in team.told("worker")
    thinking.release.set()
    await team.settled()
    assert (await team.states(), team.branches()) == (["stopped"], [])


async def test_a_publication_that_has_left_completes_and_the_confirmation_names_it(team):
    hook = team.repo / ".git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch {team.folder}/pushing; until [ -e {team.folder}/go ]; do sleep 0.05; done\n")
    hook.chmod(0o755)
    team.worker = steps([WRITE_TEST, FIX, PROPOSE])
    await team.start()
    await team.ask("fix add")
    await until((team.folder / "pushing").exists)
    assert (await team.http.post("/api/tasks/task-1/stop")).json()["state"] == "stopped"
    (team.folder / "go").touch()
    await team.settled()
    (branch,), (confirmation,) = team.branches(), await team.heard()
    assert branch in confirmation


@pytest.mark.parametrize(("hook", "branches"), [("pre-receive", 0), ("reference-transaction", 1)])
async def test_a_push_that_failed_is_not_tried_again_after_a_stop_and_one_that_had_arrived_is_named(
    team, monkeypatch, hook, branches
):
    monkeypatch.setattr("superagent.messaging.outbox.backoff", lambda attempts: 3600)
    hook = team.repo / ".git/hooks" / hook
    hook.parent.mkdir(exist_ok=True)
    hook.write_text('#!/bin/sh\n[ "$1" = prepared ] || kill $PPID\n')  # The connection seems to be lost.
    hook.chmod(0o755)
    team.worker = steps([WRITE_TEST, FIX, PROPOSE])
    await team.start()
    await team.ask("fix add", key="ask")
    await until(lambda: team.store.read(lambda tx: tx.first(Effect, kind="publication", uncertain=True)))
    hook.unlink()
    await team.say("/stop", thread="ask")
    await team.settled()
    await team.skip(3600)
    confirmation, *later = await team.heard()
    assert confirmation.startswith("Stopped") and "publish" not in confirmation
    assert len(team.branches()) == len(later) == branches
    assert all(branch in text for branch, text in zip(team.branches(), later, strict=True))


async def say(team, key, text, **fields):
    said = Incoming(key=key, room="api:dev", thread="first", sender="api:lead", text=text, **fields)
    await team.store.write(accepting.accept, said)


@pytest.mark.parametrize(("edited", "addressed"), [("first", False), ("second", False), ("first", True)])
async def test_no_further_edit_of_a_message_starts_its_stopped_work_again(team, edited, addressed):
    team.worker = Hold()
    await team.start()
    await say(team, "first", "add is odd")
    await team.settled()
    await say(team, "second", "add has a bug", edits="first", addressed=addressed)
    await team.reaches("working")
    await say(team, "stop", "/stop")
    await say(team, "third", "add has a bad bug", edits=edited, addressed=addressed)

    async def is_judged():
        return not await team.store.read(lambda tx: tx.first(Trigger, Trigger.decision.is_(None)))

    await until(is_judged)
    assert await team.states() == ["stopped"]


async def test_an_edit_does_not_start_a_request_that_was_called_off_before_it_was_taken_on(team):
    team.router = reading = Hold(plain_router)
    await team.start()
    await say(team, "first", "fix the bug", addressed=True)
    await reading.reached.wait()
    await say(team, "stop", "/stop")
    reading.release.set()
    await team.settled()
    await say(team, "second", "fix the bug in add", edits="first", addressed=True)
    await team.settled()
    assert await team.states() == []


async def test_all_the_versions_of_a_message_mention_one_finding(team):
    team.router = routes(lambda trigger: "bug" in trigger.text and call("notice", trigger=trigger.id, title="Sums"))
    await team.start()
    for key, text, edits in [("first", "odd", ""), ("second", "a bug", "first"), ("third", "a bad bug", "first")]:
        await say(team, key, text, edits=edits)
        await team.settled()
    assert len(await team.get("findings")) == 1

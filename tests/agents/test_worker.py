"""Promises 4, 10, 11 and 14 of `docs/promises.md`: what a Worker hears, how it waits, and that no Task hangs."""

import pytest

from superagent.trials.scripted import call
from tests.scripts import Hold, bash, by_title, report, routes, spawn, steps
from tests.support import until
from tests.team import long_sleep, sleepers

FOREVER = call("start", command="sleep 600")


async def test_a_worker_starts_with_the_words_that_people_wrote_in_under_10_kb(team):
    await team.start()
    await team.say("the total is off by «one» cent", sender="dev")
    await team.ask("please look at that")
    await team.settled()
    (first,) = team.asked("worker")
    assert all(words in first.text for words in ("the total is off by «one» cent", "please look at that", "Do it."))
    assert first.size < 10_000


@pytest.mark.both_databases
async def test_a_question_is_a_state_and_its_answer_goes_straight_to_the_worker(team):
    team.worker = steps(report("question", "Red or blue?"), report(summary="Painted."))
    await team.start()
    await team.ask("paint it", key="ask")
    await team.settled()
    assert ((await team.task())["state"], await team.heard()) == ("waiting", ["Red or blue?"])

    await team.start()
    answer = await team.say("blue, like the sky", thread="ask")
    await team.settled()
    assert (await team.decision(answer))["decision"] == "delivered"
    assert "like the sky" in team.told("worker") and "like the sky" not in team.told("router")
    assert await team.heard() == ["Red or blue?", "Painted."]


async def test_a_question_that_nobody_answers_expires(team):
    team.worker = steps(report("question", "Red or blue?"))
    await team.start()
    await team.ask("paint it")
    await team.settled()
    await team.skip(8 * 86400)
    assert await team.states() == ["dropped"]
    assert "I have closed" in (await team.heard())[1]


async def test_subscriptions_are_many_to_many(team):
    team.router = routes(lambda one: [spawn(one, title="left"), spawn(one, title="right")] if one.explicit else [])
    team.worker = by_title(left=steps([call("subscribe", thread="api:ops#deploy"), FOREVER]), right=steps(FOREVER))
    await team.start()
    await team.say("deploying", room="ops", key="deploy")
    await team.ask("two things", key="ask")
    await team.settled(jobs=False)
    await team.say("for both", thread="ask")
    await team.say("for one", room="ops", thread="deploy")
    await team.settled(jobs=False)
    heard = {(request.title, one.text) for request in team.asked("worker")[2:] for one in request.triggers}
    assert {one for one in heard if one[1].startswith("for")} == {
        ("left", "for both"),
        ("right", "for both"),
        ("left", "for one"),
    }


async def test_a_follow_up_from_another_room_is_forwarded_and_both_rooms_hear_the_result(team):
    team.worker = steps(FOREVER, "Waiting.", report())
    await team.start()
    await team.ask("paint it")
    await team.settled(jobs=False)
    team.router = routes(lambda one: call("forward", trigger=one.id, task="task-1"))
    follow_up = await team.ask("and the door", room="other", sender="dev")
    await team.reaches("done")
    await team.settled()
    assert (await team.decision(follow_up))["decision"] == "forwarded"
    assert await team.heard() == await team.heard("other") == ["All done."]


@pytest.mark.both_databases
async def test_what_a_task_did_not_read_goes_to_the_router_when_it_ends(team):
    team.worker = by_title(first=(hold := Hold(report())), late=steps(report(summary="That too.")))
    await team.start()
    await team.ask("first", key="ask")
    await hold.reached.wait()
    await team.ask("late", thread="ask")
    hold.release.set()
    await team.settled()
    assert await team.heard() == ["All done.", "That too."]


async def test_a_worker_answers_while_it_works_and_hands_back_other_work(team):
    own = steps(FOREVER, "Waiting.", report("answer", "Half way."), "Waiting.", report("hand_back", "Other work."))
    team.worker = by_title(build=own, docs=steps(report(summary="Docs written.")))
    await team.start()
    for text in ("build it", "how far?", "write docs"):
        await team.ask(text, thread="ask")
        await team.settled(jobs=False)
    assert (await team.states(), await team.heard()) == (["working", "done"], ["Half way.", "Docs written."])


@pytest.mark.both_databases
async def test_a_slow_command_goes_to_the_background_and_waiting_costs_no_call_and_no_slot(team):
    slow = bash('until [ -e "$TMPDIR/go" ]; do sleep 0.05; done; echo built')
    team.worker = by_title(slow=steps(slow, bash('touch "$TMPDIR/go"'), "Waiting.", report()), quick=steps(report()))
    await team.start(workers={"max_running": 1})
    await team.ask("slow", key="ask")
    await until(lambda: team.running("sleep 0.05"))
    await team.skip(6, jobs=False)
    assert "Started job-2" in team.told("worker")

    await team.ask("quick")
    await team.skip(600, jobs=False)
    assert (await team.states(), len(team.asked("worker"))) == (["working", "done"], 3)
    await team.say("go on", thread="ask")
    await team.settled()
    assert "has ended.\nbuilt\n[Exit code 0.]" in team.told("worker")


async def test_stop_ends_a_jobs_whole_process_tree(team):
    sleep = long_sleep()
    team.worker = steps(
        call("start", command=f"setsid {sleep} & ({sleep} &); {sleep}"), "Waiting.", call("stop", job="job-2")
    )
    await team.start()
    await team.ask("build it", key="ask")
    await until(lambda: len(sleepers(sleep)) == 3)
    await team.settled(jobs=False)
    await team.say("that build is useless", thread="ask")
    await until(lambda: not sleepers(sleep))
    await until(lambda: "has ended.\nStopped." in team.told("worker"))


async def test_file_tools_and_bounded_output(team):
    team.worker = steps(
        [
            call("write", path="a dir/-né.txt", content="one\r\ntwo\r\ntwo\r\n"),
            call("edit", path="a dir/-né.txt", old="two", new="2"),
            call("edit", path="a dir/-né.txt", old="one\ntwo", new="$(1)\n2"),
            call("read", path="a dir/-né.txt"),
            call("read", path="missing"),
        ],
        bash("seq 100000"),
        call("read", path="job-7", offset=54321, limit=1),
        [bash("seq 3000")] * 8,
        report(),
    )
    await team.start()
    await team.ask("do it")
    await team.settled()
    _, files, long, page, many = (request.news for request in team.asked("worker"))
    assert "2 times" in files and "1\t$(1)\n2\t2\n3\ttwo" in files and "There is no file missing" in files
    assert len(long) < 17_000 and "100000" in long and "54321" not in long
    assert page.startswith("54321\t54321")
    assert len(many) < 50_000


@pytest.mark.real("proof")
async def test_results_come_in_the_order_of_their_calls_and_a_slow_proof_costs_no_call(team):
    slow = call("propose", title="Change", body="")
    team.worker = steps([bash("echo first | tee new"), call("recall", query="do it"), slow], report())
    await team.start(repo={"check": "sleep 1"})
    await team.ask("do it")
    await until(lambda: team.running("propose"))
    await team.skip(6)
    _, second = team.asked("worker")
    assert [message["content"][:12] for message in second.messages[-3:]] == [
        "first\n[Exit ",
        "Nothing foun",
        "Proof passed",
    ]


async def test_jobs_have_a_time_limit_and_a_count(team):
    team.worker = steps(bash("sleep 600"), bash("true"), bash("true"), report())
    await team.start(repo={"timeout_seconds": 0.5}, limits={"jobs_per_task": 2})
    await team.ask("do it")
    await team.settled()
    assert "ran out of time" in team.told("worker") and "has had its 2 Jobs" in team.told("worker")


@pytest.mark.both_databases
async def test_three_turns_that_lead_nowhere_fail_the_task(team):
    team.worker = lambda request: "I will confirm first."
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert (await team.states(), len(team.asked("worker"))) == (["failed"], 3)
    assert ["could not finish" in text for text in await team.heard()] == [True]


@pytest.mark.crashes
async def test_three_turns_that_crash_fail_the_task(team, monkeypatch):
    monkeypatch.setattr("superagent.memory.recall.recall", lambda *_, **__: 1 / 0)
    team.worker = lambda request: call("recall", query="x")
    await team.start()
    await team.ask("do it")
    for _ in range(3):
        await team.settled()
        await team.skip(10)
    assert await team.states() == ["failed"]
    assert "ZeroDivisionError" in (await team.heard())[0]


@pytest.mark.both_databases
async def test_quiet_work_gets_half_of_the_slots_and_requests_go_first(team):
    team.worker = hold = Hold(report("nothing", "No."))
    await team.start(workers={"max_running": 4})
    for number in range(4):
        await team.say(f"bug {number}")
    await until(lambda: len(team.asked("worker")) == 2)
    for number in range(3):
        await team.ask(f"request {number}")
    await until(lambda: len(team.asked("worker")) == 4)

    async def rest_are_in_line():
        return len(await team.sessions(slot="wanted")) == 3

    await until(rest_are_in_line)
    assert sorted(request.title[:3] for request in team.asked("worker")) == ["bug", "bug", "req", "req"]
    hold.release.set()
    await team.settled()
    assert await team.states() == ["dropped"] * 4 + ["done"] * 3


def helper_or(parent, helper):
    return lambda request: (helper if request.is_subtask else parent)(request)


@pytest.mark.both_databases
async def test_a_subtask_has_a_fresh_context_and_its_result_comes_back_as_an_event(team):
    def parent(request):
        if "The subtask reports done: Seven." in request.text:
            return report(summary="Seven files.")
        return (
            [bash("echo only-the-parent"), call("start", subtask="Count the files")] if not request.step else "Waiting."
        )

    team.worker = helper_or(parent, lambda request: report(summary="Seven."))
    await team.start(workers={"max_running": 1})
    await team.ask("count")
    await team.settled()
    (child,) = [request for request in team.asked("worker") if "propose" not in request.tools]
    assert "Count the files" in child.text and "only-the-parent\n" not in child.text
    assert await team.heard() == ["Seven files."]


async def test_subtasks_go_only_so_deep_and_stop_with_their_task(team):
    sleep = long_sleep()
    team.worker = lambda request: (
        "Waiting." if request.step else [call("start", subtask="Deeper"), call("start", command=sleep)]
    )
    await team.start()
    await team.ask("dig", key="ask")
    await until(lambda: len(sleepers(sleep)) == 3 and "Subtasks go 2 deep" in team.told("worker"))
    await team.say("/stop", thread="ask")
    await team.settled()
    assert sleepers(sleep) == []


async def test_a_message_that_two_workers_hand_back_starts_one_task(team):
    team.router = routes(lambda one: [spawn(one, title="twin")] * 2 if "two" in one.text else spawn(one))

    def twin(request):
        return (
            report("hand_back", "Not mine.")
            if request.step == 1
            else "Waiting."
            if request.step
            else report("question", "?")
        )

    team.worker = by_title(twin=twin, other=steps(report()))
    await team.start()
    for text in ("two things", "other work"):
        await team.ask(text, thread="ask")
        await team.settled()
    assert [task["title"] for task in await team.get("tasks")] == ["twin", "twin", "other work"]

"""Promise 20 of `docs/promises.md`: every request is valid, whatever the model or its provider does."""

import itertools
import random
import re

import pytest

from superagent.trials.scripted import Call, Reply, call
from tests.scripts import Hold, bash, report, steps


async def test_a_model_that_fumbles_is_told_why_and_nothing_half_said_is_carried_out(team):
    team.worker = steps(
        Call("bash", '{"command": "touch broken'),
        Call("bash", "[1]"),
        call("teleport"),
        call("bash", cmd="ls"),
        bash("true"),
        Reply([bash("touch cut-off")], finish_reason="length"),
        '<｜DSML｜invoke name="bash">touch markup',
        bash("ls"),
        report(),
    )
    await team.start()
    await team.ask("do it")
    await team.settled()
    told = [request.news for request in team.asked("worker")]
    hints = [
        "not valid JSON",
        "one JSON object",
        "no tool 'teleport'",
        "Wrong arguments",
        "",
        "cut off",
        "written as text",
    ]
    assert all(hint in news for hint, news in zip(hints, told[1:], strict=False))
    assert told[-1].split("\n")[:2] == ["calc.py", "tests"]
    assert await team.heard() == ["All done."]


async def test_a_rate_limit_is_waited_out(team):
    team.worker = steps(Reply(status=429, headers={"Retry-After": "600"}), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    await team.skip(500)
    assert len(team.asked("worker")) == 1
    await team.skip(101)
    assert await team.heard() == ["task-1 is done.", "All done."]


async def test_a_model_that_never_answers_is_cut_off_and_its_fallback_takes_over(team):
    never = Hold()
    team.worker = lambda request: report() if request.body["model"] == "spare" else never(request)
    await team.start(
        models={"worker": {"deadline_seconds": 0.5, "fallback": {"name": "spare", "base_url": team.base_url}}}
    )
    await team.ask("do it")
    await team.settled()
    await never.abandoned.wait()
    assert await team.heard() == ["All done."]


@pytest.mark.both_databases
async def test_with_a_wrong_key_the_task_waits_and_the_maintainers_get_the_remedy(team):
    team.worker = lambda request: Reply(status=401, text="Authentication failed")
    await team.start()
    await team.ask("do it")
    for _ in range(3):
        await team.settled()
        await team.skip(7200)
    assert (await team.task())["waiting_for"] == "model"
    assert ["Check the API key" in text for text in await team.heard("watchdog")] == [True]
    team.worker = steps(report())
    await team.skip(120)
    assert (await team.states(), (await team.heard())[1:]) == (["done"], ["All done."])


@pytest.mark.both_databases
@pytest.mark.real("dbos")
async def test_history_is_only_added_to_through_a_restart_and_a_change_of_model(team):
    team.worker = steps(bash("ls"), "Thinking aloud.", report("question", "Which?"), bash("ls"), report())
    await team.start(models={"worker": {"name": "local-model"}})
    await team.ask("do it", key="ask")
    await team.settled()
    await team.start(models={"worker": {"name": "deepseek:deepseek-v4-pro"}})
    await team.say("this one", thread="ask")
    await team.settled()
    asked = team.asked("worker")
    assert await team.states() == ["done"]
    for earlier, later in itertools.pairwise(asked):
        assert later.messages[: len(earlier.messages)] == earlier.messages


@pytest.mark.both_databases
async def test_an_overflow_that_was_not_foreseen_compacts_and_goes_on(team):
    team.endpoint.context_tokens = 9000
    team.worker = steps(*[bash(f"seq {n} 1500") for n in range(8)], report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert await team.heard() == ["All done."]
    assert "# Earlier steps" in team.asked("worker")[-1].text


@pytest.mark.parametrize("seed", range(2))
async def test_wherever_compaction_cuts_the_request_is_valid_and_keeps_what_was_asked(team, seed):
    chance = random.Random(seed)

    def anything():
        kinds = [
            lambda: bash(f"seq {chance.randrange(1500)}"),
            lambda: call("recall", query="roof"),
            lambda: Call("bash", "{" + "x" * chance.randrange(3000)),
        ]
        return Reply(
            [call("recall", query="nothing"), *(chance.choice(kinds)() for _ in range(chance.randrange(4)))],
            "x" * chance.randrange(2000),
        )

    team.worker = steps(
        [call("start", command="sleep 600"), report("question", "Which shade?")],
        "Waiting.",
        *(anything() for _ in range(30)),
        report(),
    )
    team.endpoint.context_tokens = 10_000
    await team.start(models={"worker": {"context_tokens": 10_000}})
    await team.ask("paint the roof «red»", key="ask")
    await team.settled(jobs=False)
    await team.say("and the door «blue»", thread="ask")
    await team.reaches("done")

    later = team.asked("worker")[2:]
    assert len({request.messages[1]["content"] for request in later}) > 5, "it should have compacted often"
    job = re.search(r"Started (job-\d+)", later[0].text)[1]  # PostgreSQL skips the ids of an attempt that it redoes.
    for request in later:
        assert "paint the roof «red»" in request.text and "and the door «blue»" in request.text
        assert f"{job} is running: sleep 600" in request.text or f"Started {job}" in request.text


async def test_an_outage_of_a_model_and_its_fallback_is_told_and_so_is_its_end(team):
    team.worker = lambda request: Reply(status=503)
    await team.start(models={"worker": {"fallback": {"name": "spare", "base_url": team.base_url}}})
    await team.ask("do it")
    await team.settled()
    await team.skip(61)
    team.worker = lambda request: report()
    await team.skip(61)
    assert [text.startswith("Over now") for text in await team.heard("watchdog")] == [False, True]

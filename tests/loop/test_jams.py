"""Nothing that a model, a provider or our own code does can jam the service or lose work."""

import json

import pytest

from superagent.agents.watchdog import rounds
from superagent.domain import effects
from superagent.server.web.access import THE_OPERATOR
from superagent.server.web.panel.views import needs_you
from superagent.trials.scripted import Reply, call
from tests.scripts import bash, plain_router, report, steps
from tests.support import until


async def test_a_message_that_is_filtered_with_status_200_is_set_aside_with_a_decision(team):
    team.router = lambda request: (
        Reply(finish_reason="content_filter") if "poison" in request.text else plain_router(request)
    )
    await team.start(router={"linger_seconds": 5})
    said = [await team.say(text) for text in ("lunch?", "poison", "a bug")]
    await team.skip(6)
    assert [(await team.decision(one))["decision"] for one in said] == ["ignored", "dropped", "accepted"]
    assert len(team.asked("router")) < 10


async def test_a_worker_that_repeats_one_failing_call_is_interrupted_by_code(team):
    team.worker = lambda request: bash("false")
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert team.told("worker").count("Exit code 1") == 4 and await team.states() == ["failed"]


async def test_half_an_emoji_from_a_model_harms_neither_the_router_nor_a_task(team, monkeypatch):
    monkeypatch.setattr("starlette.responses.JSONResponse.render", lambda _, content: json.dumps(content).encode())
    broken = Reply([call("no_tool_\ud83d")], text="Hm \ud83d")
    team.router = lambda request: (
        plain_router(request) if request.step else Reply([*plain_router(request), *broken.calls], broken.text)
    )
    team.worker = steps(broken, report(summary="Done \ud83d"))
    await team.start()
    for text in ("do it", "and this"):
        await team.ask(text)
        await team.settled()
    assert await team.heard() == ["Done ?"] * 2


async def test_calls_written_as_text_are_taken_if_unambiguous_and_else_asked_for_again(team):
    written = '{"name": "bash", "arguments": {"command": "echo ran-%s"}}'
    team.worker = steps(f"<think>Hm.</think>{written % 'one'}", f"I could try {written % 'two'}", report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    told = team.told("worker")
    assert "ran-one" in told and "ran-two" not in told and "Make a real tool call" in told


async def test_a_model_that_thinks_past_its_limit_gets_more_room_in_that_session_alone(team):
    limits = []

    def worker(request):
        limits.append(request.body.get("max_tokens") or request.body["max_completion_tokens"])
        return report() if limits[-1] > 20_000 else Reply(finish_reason="length")

    team.worker = worker
    await team.start()
    for text in ("do it", "and this"):
        await team.ask(text)
        await team.settled()
    assert await team.heard() == ["All done."] * 2 and limits == [16_000, 32_000] * 2


@pytest.mark.crashes
async def test_a_job_whose_result_cannot_be_recorded_fails_visibly(team, monkeypatch):
    monkeypatch.setattr("superagent.execution.dispatch.Execution.done", lambda *_: lambda tx: 1 / 0)
    team.worker = steps(bash("true"), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert "a fault of superagent" in team.told("worker") and await team.states() == ["done"]


async def test_the_sweep_wakes_and_reports_work_that_has_nothing_scheduled(team):
    def lose_an_answer(tx):
        effects.say(tx, "lost", "api:dev", "Here after all.")
        tx.woken.clear()

    await team.start()
    await team.store.write(lose_an_answer)

    async def heard_a_minute_later():
        team.clock.skip(61)
        return await team.heard()

    assert await until(heard_a_minute_later) == ["Here after all."]
    assert "nothing scheduled" in (await until(lambda: team.heard("watchdog")))[0]
    await team.store.write(rounds.make_round)
    (alert,) = (await team.store.read(needs_you.view, THE_OPERATOR))["alerts"]
    assert "nothing scheduled" in alert[1]


async def test_health_tells_of_a_full_disk(team, monkeypatch):
    await team.start()
    monkeypatch.setattr("superagent.store.reserve._FULL_BYTES", 2**62)
    answer = await team.http.get("/healthz")
    assert answer.status_code == 503 and "is full" in answer.text


async def test_the_servers_machine_stays_online_with_sqlite_named_as_a_url(team):
    await team.start(server={"database_url": f"sqlite:///{team.folder}/state/superagent.db"})
    await team.skip(60)
    assert [one["online"] for one in await team.get("machines")] == [True]


async def test_health_names_a_sources_fault_only_to_someone_with_a_token(team):
    async def webhook(**options):
        return (await team.http.get("/healthz", **options)).json()["sources"]["webhook"]

    async def cause():
        return (await webhook())["cause"]

    await team.start(sources={"webhook": {"hooks": {"alerts": "UNSET_SECRET"}}})
    assert "UNSET_SECRET" in await until(cause)
    assert await webhook(headers={"Authorization": ""}) == {"state": "down", "cause": ""}

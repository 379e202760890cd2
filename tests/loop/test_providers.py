"""One contract for every provider, through its real client, against a fake that speaks its protocol."""

from contextlib import asynccontextmanager

import pytest

from superagent.config.models import ModelSettings
from superagent.loop.model import Model
from superagent.server import http_server
from superagent.store.tables import Call
from tests.fakes.providers import ERRORS, FakeProvider
from tests.scripts import bash, report

MODELS = {
    "deepseek": ("deepseek:deepseek-v4-pro", "/v1/chat/completions"),
    "anthropic": ("anthropic:claude-sonnet-4-5", "/v1/messages"),
    "openai": ("openai:gpt-5", "/v1/responses"),
    "google": ("google:gemini-2.5-pro", ":generateContent"),
    "openrouter": ("openrouter:anthropic/claude-sonnet-4.5", "/v1/chat/completions"),
    "ollama": ("ollama:qwen3", "/v1/chat/completions"),
    "vllm": ("vllm:Qwen/Qwen3-32B", "/v1/chat/completions"),
    "llamacpp": ("llamacpp:local", "/v1/chat/completions"),
}


@asynccontextmanager
async def working_with(team, name, answer):
    provider = FakeProvider(name, answer)
    async with http_server.serving(provider, http_server.bind("127.0.0.1", 0)) as url:
        await team.start(
            models={"worker": {"name": MODELS[name][0], "base_url": f"{url}/v1"}},
            repos=[],
            budget={"task_usd": 50, "day_usd": 100},
        )
        yield provider
        await team.stop()
    assert provider.invalid == []


@pytest.mark.parametrize("name", MODELS)
async def test_a_task_comes_through_tool_calls_a_compaction_and_every_kind_of_error(team, name):
    faults = [fault for fault in ("busy", "no credit", "bad key") if fault in ERRORS[name]]
    answers = [
        [bash("echo one-$((1+1))"), bash("seq 3000")],
        None,
        [bash("seq 3001")],
        "too long",
        [bash("true")],
        *faults,
        [report()],
    ]
    async with working_with(team, name, lambda exchange: answers.pop(0) if answers else "refused") as provider:
        await team.ask("do it")
        waited_for = set()
        while answers:
            await team.settled()
            waited_for.add((await team.task())["waiting_for"])
            assert (await team.task())["state"] != "failed"
            await team.skip(60)
        sizes = [one.tokens for one in provider.exchanges]
        assert all(one.path.endswith(MODELS[name][1]) for one in provider.exchanges)
        assert "one-2" in provider.exchanges[1].text and sizes[4] < sizes[3]
        assert (await team.states(), (await team.heard())[-1], "model" in waited_for) == (["done"], "All done.", True)
        assert "Over now" in (await team.heard("watchdog"))[-1]

        if "refused" in ERRORS[name]:
            await team.ask("and this")
            await team.settled()
            assert (await team.states(), len(provider.exchanges)) == (["done", "failed"], len(sizes) + 1)


async def test_forty_steps_on_anthropic_cost_little_more_than_the_cached_ideal(team):
    answers = [*([bash(f"seq {number} 600")] for number in range(39)), [report()]]
    async with working_with(team, "anthropic", lambda exchange: answers.pop(0)) as provider:
        await team.ask("do it")
        await team.settled()
        cost = await team.store.read(lambda tx: sum(one.usd for one in tx.find(Call, role="worker")))

    def dollars(fresh, cached, written):
        return (3 * fresh + 0.3 * cached + 3.75 * written + 15 * 50 * 40) / 1e6

    read, cached, written = (
        sum(getattr(one, name) for one in provider.exchanges) for name in ("tokens", "cached", "written")
    )
    once = provider.exchanges[-1].tokens
    assert cost == pytest.approx(dollars(read - cached - written, cached, written))
    assert cost < 1.05 * dollars(0, read - once, once) < dollars(read, 0, 0) / 4


def test_a_model_behind_openrouter_is_known_to_take_images():
    assert Model(ModelSettings(name=MODELS["openrouter"][0], base_url="http://127.0.0.1:1/v1")).takes_images

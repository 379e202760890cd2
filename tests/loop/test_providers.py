"""One contract for every provider, through its real client, against a fake that speaks its protocol."""

from contextlib import aclosing, asynccontextmanager

import pytest
from pydantic_ai import messages as m

from superagent.config.models import ModelSettings
from superagent.loop.failures import Fault, ModelFailure
from superagent.loop.history import user_says
from superagent.loop.model import Model
from superagent.loop.tool import Tool
from superagent.store.tables import Call
from superagent.util.errors import Problem
from tests.fakes.providers import ERRORS, GOOGLE_TOKEN, MODELS, openai_error, serving_as
from tests.scripts import bash, report
from tests.support import picture

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")


@asynccontextmanager
async def working_with(team, name, answer):
    async with serving_as(name, answer) as provider:
        await team.start(models={"worker": provider.table}, repos=[], budget={"task_usd": 50, "day_usd": 100})
        yield provider
        await team.stop()
    assert provider.invalid == []


@pytest.mark.parametrize("name", MODELS)
async def test_a_task_comes_through_tool_calls_a_compaction_and_every_kind_of_error(team, name, monkeypatch):
    monkeypatch.setattr("superagent.loop.stalls.backoff", lambda rounds: 50)  # A retry waits for the clock to skip.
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
            assert (await team.states(), len(provider.exchanges)) == (["done", "failed"], len(sizes) + 2)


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


@asynccontextmanager
async def talking_to(name, answer=lambda exchange: [report()], **table):
    async with serving_as(name, answer) as provider, aclosing(Model(ModelSettings(**provider.table | table))) as model:
        yield model, provider.exchanges


def showing(*pictures):
    return [user_says("Look.", [m.BinaryContent(data, media_type="image/png") for data in pictures])]


@pytest.mark.parametrize(
    ("name", "table", "authorization"),
    [
        ("azure", {}, "Bearer a-key-for-azure"),
        ("bedrock", {}, "AWS4-HMAC-SHA256 Credential=AKIAFAKE/"),
        ("bedrock", {"api_key_env": "OWN_KEY"}, "Bearer a-key-of-our-own"),
        ("vertex", {}, f"Bearer {GOOGLE_TOKEN}"),
    ],
)
async def test_a_cloud_is_signed_in_to_in_its_own_way_and_has_a_price(name, table, authorization, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "a-key-of-our-own")
    async with talking_to(name, **table) as (model, exchanges):
        await model.request(showing(picture()), [], 100)
    assert exchanges[0].authorization.startswith(authorization)
    assert model.priced and model.takes_images


def test_a_cloud_that_cannot_be_used_says_why_and_becomes_no_other_protocol(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY", raising=False)
    with pytest.raises(Problem, match="AZURE_OPENAI_API_KEY is not set"):
        Model(ModelSettings(name="azure-responses:gpt-5", base_url="http://127.0.0.1:1"))


async def test_pictures_reach_anthropic_in_a_size_and_type_that_it_takes():
    tall = picture(size=(10, 9000))
    mislabelled = picture("JPEG")
    damaged = picture(size=(99, 99))[:-40]
    many = [picture(size=(2100, 2), colour=(number, 0, 0)) for number in range(21)]
    async with talking_to("anthropic") as (model, exchanges):
        await model.request(showing(tall, mislabelled, picture("BMP"), damaged, *many), [], 100)
    [exchange] = exchanges
    assert exchange.text.count('"base64"') == 24 and "you have not seen it: its file is damaged" in exchange.text


@pytest.mark.parametrize(
    "refusal", [openai_error(400, "Invalid request"), openai_error(500, "image input is not supported")]
)
async def test_a_picture_that_is_still_refused_is_left_out_from_then_on_and_the_model_is_told(refusal):
    fine, odd = picture(), picture("GIF")
    async with talking_to("vllm", lambda asked: refusal if "image/gif" in asked.text else [report()]) as (model, sent):
        for pictures in ([fine], [fine, odd], [fine, odd]):
            await model.request(showing(*pictures), [], 100)
    assert [exchange.text.count(";base64,") for exchange in sent] == [1, 2, 1, 1]
    assert "your provider refused it" in sent[-1].text


async def test_an_mcp_tool_that_the_provider_refuses_costs_no_other():
    schemas = {"own": "a", "tracker__odd": "a b", "tracker__fine": "a"}
    tools = [Tool(name, "", {"type": "object", "properties": {key: {}}}, None) for name, key in schemas.items()]
    async with talking_to("anthropic") as (model, exchanges):
        for _ in range(2):
            await model.request(showing(), tools, 100)
    assert [len(exchange.body["tools"]) for exchange in exchanges] == [3, 2, 2]
    assert "tracker__fine" in exchanges[-1].text


@pytest.mark.parametrize(
    ("name", "error", "fault"),
    [
        ("openai", "over the minute's limit", Fault.TOO_LONG),
        ("openai", "busy", Fault.BUSY),
        ("openai", "invalid", Fault.REQUEST),
        ("vllm", openai_error(400, "The upstream is overloaded, try again later"), Fault.BUSY),
        ("vllm", openai_error(429, "Quota exceeded for metric: requests, limit: 0, model: m"), Fault.ACCOUNT),
        ("vllm", openai_error(429, "Slow down: your context length uses up the limit"), Fault.BUSY),
    ],
)
async def test_a_refusal_passes_or_lasts(name, error, fault):
    async with talking_to(name, lambda exchange: error) as (model, _):
        with pytest.raises(ModelFailure) as failure:
            await model.request(showing(), [], 100)
    assert failure.value.fault is fault


@pytest.mark.parametrize("error", ["over the minute's limit", "invalid"])
async def test_a_lasting_refusal_is_never_sent_again_unchanged_and_the_requester_hears_of_it(team, error):
    answers = [[bash("seq 3000")], error, [bash("true")]]
    async with working_with(team, "openai", lambda exchange: answers.pop(0) if answers else error) as provider:
        await team.ask("do it")
        await team.settled()
        await team.skip(60)
        assert (await team.states(), answers) == (["failed"], [])
        assert ERRORS["openai"][error][1]["error"]["message"][:20] in (await team.heard())[-1]
    assert len({exchange.text for exchange in provider.exchanges}) == len(provider.exchanges)

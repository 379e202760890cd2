"""What could not be dealt with at once is dealt with later, and what only repeats is only counted."""

from datetime import UTC, datetime

import pytest

from superagent.connectors.records import MAX_QUOTES, Attachment, Incoming, Quote, TriggerKind
from superagent.messaging.intake import accepting
from superagent.store import tables
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, plain_router, report, routes, steps

HOUR = 3600
FILTERED = Reply(finish_reason="content_filter")


def alert(number, text="A bug: KeyError", fingerprint="one"):
    place = {"room": "webhook:errors", "thread": fingerprint or str(number), "sender": "webhook:errors"}
    return Incoming(key=f"{fingerprint} {number}", text=text, kind=TriggerKind.ALERT, fingerprint=fingerprint, **place)


def message(key, text="", **fields):
    return Incoming(**{"key": key, "room": "api:dev", "thread": key, "sender": "api:lead", "text": text, **fields})


async def receive(team, *triggers):
    await team.store.write(accepting.accept_all, triggers)
    await team.settled()


async def rows(team, table):
    return await team.store.read(lambda tx: tx.find(table))


@pytest.mark.parametrize(("hours", "decision"), [(7, "accepted"), (100, "noticed")])
async def test_a_mention_outlasts_an_outage_and_is_a_finding_if_it_is_too_old(team, hours, decision):
    team.router = lambda request: Reply(status=402)
    await team.start()
    mention = await team.say(BUG)
    await team.settled()
    team.router = plain_router
    await team.skip(hours * HOUR)
    assert (await team.decision(mention))["decision"] == decision
    assert [finding["triggers"] for finding in await team.get("findings")] == [[mention]]


async def test_repeats_are_counted_once_each_and_a_dropped_alert_is_judged_when_it_recurs(team):
    await team.start(limits={"triggers_per_minute": 10}, filters={"mute": "KeyError"})
    storm = [alert(number) for number in range(100)]
    await receive(team, *storm, *storm[-30:])
    assert len(await rows(team, tables.Trigger)) == 10 and not team.requests
    assert [finding["mentions"] for finding in await team.get("findings")] == [100]

    await team.start(filters={"mute": "something else"})
    await receive(team, alert(100))
    assert (await team.decision("trigger-1"))["decision"] == "accepted"

    await team.skip(61)
    await receive(team, *(alert(number, "Disk full", fingerprint="") for number in range(100)))
    assert [decision["repeats"] for decision in await team.get("decisions")][10:] == [0] * 10 + [89]


async def test_while_the_mode_is_off_repeats_and_files_are_not_stored(team):
    log = (Attachment("app.log", "text/plain", b"boom"),)
    await team.start(mode="off")
    await receive(team, *map(alert, range(50)), message("chatter", attachments=log))
    error, chatter = await rows(team, tables.Trigger)
    assert (error.repeats, chatter.text.strip(), await rows(team, tables.Attachment)) == (49, "[Not kept: app.log]", [])

    await receive(team, message("ask", "why?", addressed=True), message("upload", attachments=log))
    assert "boom" in team.asked("worker")[0].text


async def test_an_upload_goes_to_the_nearer_request_and_is_named_to_the_other(team):
    def at(seconds):
        return datetime.fromtimestamp(team.clock.now() + seconds, UTC)

    await team.start()
    await receive(
        team,
        message("mention", BUG, time=at(-185)),
        message("first", time=at(-5), attachments=(Attachment("a.log", "text/plain", b"ERROR 1"),)),
        message("second", time=at(-4), attachments=(Attachment("b.log", "text/plain", b"ERROR 2"),)),
        message("ask", "what is this?", time=at(0), addressed=True),
    )
    told = {request.title: request.text for request in team.asked("worker")}
    assert "ERROR 1" in told["what is this?"] and "ERROR 2" in told["what is this?"]
    assert "Attached: a.log" in told[BUG] and "ERROR" not in told[BUG]


async def test_a_long_text_keeps_both_ends_and_says_what_is_left_out(team):
    quotes = (Quote(author="", text="old", forwarded=True),) * (MAX_QUOTES + 5)
    await team.start(mode="off")
    await receive(team, message("long", f"Start {'x' * 156_000} KeyError", quotes=quotes))
    (stored,) = await rows(team, tables.Trigger)
    assert stored.text.startswith("Start") and stored.text.endswith("KeyError") and "56,015 characters" in stored.text
    assert stored.quotes[-1].text == "[Left out: 5 more quotes]"


async def test_what_the_provider_refuses_fails_no_later_request(team):
    work = steps([call("recall", query="trigger-1"), call("recall", query="finding-1")], report())
    team.router = lambda request: FILTERED if "poison" in request.text else plain_router(request)
    team.worker = lambda request: FILTERED if "poison" in request.text else work(request)
    await team.start(rooms=[{"id": "api:unread", "mode": "off"}])
    await receive(team, message("bad", "poison"), alert(1, "poison"))
    await receive(team, alert(2, "poison"))
    quotes = (Quote(author="lead", text="poison"),)
    await receive(team, message("ask", "do it", thread="bad", addressed=True, quotes=quotes))
    assert not any("poison" in request.text for request in team.asked("worker"))

    await team.say("poison that no Router has read", room="unread")
    await team.ask("do more", room="unread")
    await team.settled()
    assert await team.heard() == await team.heard("unread") == ["All done."]


@pytest.mark.parametrize(
    "limits", [{"router": {"history_tokens": 2000}}, {"models": {"router": {"context_tokens": 12_000}}}]
)
async def test_compaction_keeps_the_current_turn(team, limits):
    request_text = f"Please {'look closely ' * 150}at the export"
    looks = iter([call("recall", query="trigger-1")] * 6)

    def router(request):
        if look := next(looks, None):
            return look
        return (
            call("spawn", trigger="trigger-2", title="Export", brief="Do it.") if request_text in request.text else ""
        )

    await team.start(mode="off", **limits)
    await team.say("filler " * 500)
    team.router = router
    await team.ask(request_text)
    await team.settled()
    assert await team.heard() == ["All done."]


async def test_the_routers_request_hardly_grows_with_the_repositories_and_it_can_find_each(team):
    def repos(count):
        usual = [{"name": f"service-{n}", "url": "calc", "description": f"The API of unit {n}"} for n in range(count)]
        return [*usual, {"name": "ledger", "url": "calc", "description": "Books refunds"}]

    team.router = routes(lambda said: call("recall", query="refund"))
    sizes = []
    for count in (2, 40):
        await team.start(repos=repos(count))
        await team.ask("the API of service-1 is slow, and money is missing")
        await team.settled()
        first, second = team.asked("router")[-2:]
        sizes.append(len(first.messages[0]["content"] + first.news))
    assert sizes[1] < 1.3 * sizes[0]
    assert "- Repository service-1: " in first.news and "Repository ledger: Books refunds" in second.news


async def dropped(team):
    return [trigger.decision == "dropped" for trigger in await rows(team, tables.Trigger)]


def said_ago(team, seconds, key=None, **fields):
    return message(key or str(seconds), "hi", time=datetime.fromtimestamp(team.clock.now() - seconds, UTC), **fields)


@pytest.mark.both_databases
async def test_a_catch_up_is_limited_by_when_its_messages_were_sent(team):
    await team.start(limits={"triggers_per_minute": 3})
    calm = [said_ago(team, hours * HOUR) for hours in range(8, 2, -1)]
    flood = [said_ago(team, HOUR + seconds) for seconds in range(4)]
    await receive(team, *calm, *flood, said_ago(team, 0))
    assert await dropped(team) == [False] * 6 + [False, False, False, True] + [False]


async def test_a_catch_up_does_not_take_a_nights_alerts_for_bots_that_answer_each_other(team):
    await team.start(rooms=[{"id": "api:dev", "admit": "anyone"}])
    alerts = [said_ago(team, hours * HOUR, sender=f"api:bot{hours % 2}", bot=True) for hours in range(6, 0, -1)]
    await receive(team, *alerts)
    assert await dropped(team) == [False] * 6


@pytest.mark.parametrize(("step", "fields"), [(-HOUR, {}), (HOUR, {"backdated": True})], ids=["future", "past"])
async def test_a_sender_does_not_escape_the_rate_limit_by_claiming_times(team, step, fields):
    await team.start(limits={"triggers_per_minute": 3})
    await receive(team, *(said_ago(team, number * step, **fields) for number in range(1, 6)))
    assert await dropped(team) == [False] * 3 + [True] * 2

import pytest

from tests.connectors.sources.webhook.rig import BEARER, damaged, deliver, signed

TITLE, LINK = "KeyError: 'currency'", "https://sentry.example.com/organizations/acme/issues/4711/"
FRAMES = [
    {"filename": "flask/app.py", "lineno": 880, "function": "dispatch", "in_app": False},
    {
        "filename": "shop/cart.py",
        "lineno": 31,
        "function": "total",
        "context_line": "    rate = rates[order['currency']]",
        "vars": {"order": "PRIVATE"},
        "in_app": True,
    },
]
EVENT = {
    "event_id": "e1",
    "title": TITLE,
    "culprit": "shop.cart in total",
    "level": "error",
    "release": "shop@2.4.1",
    "tags": [["environment", "production"], ["runtime", "CPython 3.12.1"], ["user", "PRIVATE"]],
    "exception": {"values": [{"type": "KeyError", "value": "'currency'", "stacktrace": {"frames": FRAMES}}]},
    "request": {"url": "PRIVATE", "cookies": "PRIVATE", "data": "PRIVATE", "headers": [["Authorization", "PRIVATE"]]},
    "user": {"email": "PRIVATE"},
    "extra": {"card": "PRIVATE"},
    "breadcrumbs": {"values": [{"message": "PRIVATE"}]},
}
ISSUE = {"id": "4711", "title": TITLE, "lastSeen": "2026-03-01", "web_url": LINK, "assignedTo": {"email": "PRIVATE"}}
LEGACY = {"id": "4711", "project": "shop", "culprit": "", "url": LINK, "triggering_rules": ["New"], "event": EVENT}


def envelope(action, **data):
    return {"action": action, "installation": {"uuid": "i1"}, "actor": {"name": "PRIVATE"}, "data": data}


def error(**fields):
    return envelope("created", error=EVENT | {"issue_id": "4711", "web_url": LINK} | fields)


def metric_alert(action, incident="1"):
    rule = {"id": "4711", "name": "Slow checkout", "aggregate": "p95(transaction.duration)"}
    return envelope(action, metric_alert={"id": incident, "alert_rule": rule}, description_text="900ms", web_url=LINK)


EVENT_ALERT = envelope("triggered", event=error()["data"]["error"], triggered_rule="New")


async def send(payload):
    (trigger,) = await deliver(payload, signed("sentry-hook-signature", payload))
    assert "PRIVATE" not in repr(trigger)
    return trigger


async def test_an_error_shows_what_is_needed_to_reproduce_it():
    trigger = await send(error())
    assert trigger.text == (
        f"{TITLE}\n\n- Culprit: shop.cart in total\n- Level: error\n- Release: shop@2.4.1\n"
        "- Environment: production\n- Runtime: CPython 3.12.1\n\n"
        f"```\nshop/cart.py:31 in total\n    rate = rates[order['currency']]\n{TITLE}\n```\n\n{LINK}"
    )
    assert (trigger.kind, trigger.url) == ("alert", LINK)


@pytest.mark.parametrize(
    "payload",
    [
        error(),
        error(issue_id=None, issue_url="https://sentry.example.com/api/0/issues/4711/"),
        EVENT_ALERT,
        envelope("created", issue=ISSUE),
        envelope("unresolved", issue=ISSUE),
        LEGACY,
    ],
)
async def test_every_resource_has_the_issues_fingerprint(payload):
    trigger = await send(payload)
    assert (trigger.fingerprint, trigger.thread, trigger.drop) == ("sentry:4711", "sentry:4711", "")
    assert trigger.text.splitlines()[0] == TITLE and trigger.url == LINK


async def test_one_event_has_one_key_by_whichever_way_it_comes():
    (legacy,) = await deliver(LEGACY, BEARER)
    assert (await send(error())).key == (await send(EVENT_ALERT)).key == legacy.key
    assert (await send(error(event_id="e2"))).key != legacy.key


async def test_each_regression_is_another_event():
    first, second = [await send(envelope("unresolved", issue=ISSUE | {"lastSeen": day})) for day in ("1", "2")]
    assert first.key != second.key


async def test_metric_alerts_are_grouped_by_their_rule():
    triggers = [await send(metric_alert(*each)) for each in (["warning"], ["critical"], ["critical", "2"])]
    assert {(one.fingerprint, one.drop) for one in triggers} == {("sentry:metric:4711", "")}
    assert len({one.key for one in triggers}) == 3 and triggers[0].text.startswith("Slow checkout\n")


@pytest.mark.parametrize(
    "payload",
    [
        *(envelope(action, issue=ISSUE) for action in ("resolved", "ignored", "archived", "assigned")),
        metric_alert("resolved"),
        envelope("created", installation={"code": "PRIVATE"}),
        envelope("created", comment="PRIVATE", issue_id=4711),
        envelope("created", issue=ISSUE | {"issueCategory": "feedback", "title": "PRIVATE"}),
        {"unknown": "PRIVATE"},
    ],
)
async def test_what_reports_no_error_is_dropped(payload):
    assert (await send(payload)).drop


@pytest.mark.parametrize(
    "stack",
    [
        {"stacktrace": {"frames": FRAMES[:1]}},
        {
            "threads": {
                "values": [{"stacktrace": {"frames": FRAMES}}, {"crashed": 1, "stacktrace": {"frames": FRAMES[:1]}}]
            }
        },
    ],
)
async def test_a_stack_outside_an_exception_and_the_application_is_shown(stack):
    assert "```\nflask/app.py:880 in dispatch\n```" in (await send(error(exception=None, **stack))).text


async def test_a_huge_event_stays_short_and_keeps_its_last_call():
    frames = [{"filename": f"page{number}?token=PRIVATE", "context_line": "x" * 500} for number in range(300)]
    exception = {"values": [{"type": "RangeError", "stacktrace": {"frames": frames}}] * 5}
    text = (await send(error(exception=exception, title="long\n" * 1000))).text
    assert len(text) < 8_000 and "page299\n" in text and len(text.splitlines()[0]) <= 200


@pytest.mark.parametrize("payload", [error(), envelope("created", issue=ISSUE), metric_alert("warning"), LEGACY])
async def test_no_odd_field_breaks_the_reader(payload):
    for odd in damaged(payload):
        trigger = await send(odd)
        assert all(part.encode() for part in (trigger.key, trigger.thread, trigger.text))


@pytest.mark.parametrize("header", ["x-signature-256", "x-hub-signature-256"])
async def test_a_recorded_request_has_the_same_key_under_another_header(header):
    payload = error()
    (replayed,) = await deliver(payload, signed(header, payload))
    assert replayed.key == (await send(payload)).key

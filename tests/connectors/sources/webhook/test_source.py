import hmac
import json
import re
import subprocess

import pytest

from superagent.config.sources.webhook import WebhookSettings
from superagent.connectors.records import MAX_TEXT_CHARS
from superagent.connectors.sources.base import BadPayload, BadSignature, NoWebhook
from superagent.connectors.sources.webhook.formats import MAX_BODY_BYTES
from superagent.connectors.sources.webhook.source import WebhookSource
from superagent.util.clock import Clock
from superagent.util.errors import Problem
from tests.connectors.sources.webhook.rig import CI_SECRET, SECRET
from tests.support import ROOT, program


@pytest.fixture
def source():
    return WebhookSource(WebhookSettings(hooks={"alerts": "WEBHOOK_SECRET", "ci": "CI_SECRET"}), Clock())


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


async def post(source, body, secret=SECRET, headers=None):
    body, stored = body if isinstance(body, bytes) else json.dumps(body).encode(), []

    async def accept(triggers, cursor=None):
        stored.extend(triggers)

    headers = {"x-signature-256": signature(body, secret)} if headers is None else headers
    answer = await source.webhook(headers, body, accept)
    assert [answer] == [{"key": trigger.key} for trigger in stored]
    return stored[0]


async def test_the_documented_shape(source):
    body = {"key": 7, "thread": "disk", "title": "Disk full", "text": "On db1", "url": "https://example.com/7"}
    trigger = await post(source, body)
    assert (trigger.kind, trigger.room, trigger.key, trigger.thread) == ("alert", "webhook:alerts", "alerts:7", "disk")
    assert (trigger.text, trigger.url) == ("Disk full\n\nOn db1\n\nhttps://example.com/7", "https://example.com/7")
    assert not trigger.addressed


async def test_the_secret_picks_the_room(source):
    trigger = await post(source, {"text": "Failed", "room": "alerts", "sender": "lead"}, CI_SECRET)
    assert (trigger.room, trigger.sender) == ("webhook:ci", "webhook:ci")


async def test_a_replay_has_the_same_key_and_another_programs_key_is_not_ours(source):
    opened, closed = {"key": "SHOP-1", "text": "a", "state": "open"}, {"key": "SHOP-1", "text": "a", "state": "closed"}
    assert (await post(source, opened)).key == (await post(source, opened)).key != (await post(source, closed)).key


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"alert": "Größe ```"}, '````json\n{\n  "alert": "Größe ```"\n}\n````'),
        (b"The build failed \xff\n", "The build failed \ufffd"),
        (b'\xef\xbb\xbf{"text": "Half a pair \\ud83d"}', "Half a pair ?"),
        (b"[" * 2 * MAX_TEXT_CHARS, "[" * 2 * MAX_TEXT_CHARS),
    ],
    ids=["json", "text", "bom", "deep"],
)
async def test_any_other_body_is_readable(source, body, text):
    assert (await post(source, body)).text == text


@pytest.mark.parametrize("value", [None, "", "sha256=", "sha256=é", signature(b"other"), signature(b"body", "wrong")])
async def test_a_bad_signature_is_refused(source, value):
    with pytest.raises(BadSignature):
        await post(source, b"body", headers={} if value is None else {"x-signature-256": value})


@pytest.mark.parametrize("body", [b" \n", b'{"text": ""}', b"x" * (MAX_BODY_BYTES + 1)], ids=["blank", "empty", "huge"])
async def test_a_useless_body_is_refused(source, body):
    with pytest.raises(BadPayload):
        await post(source, body)


async def test_an_empty_secret_signs_nothing(source, monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", "")
    with pytest.raises(BadSignature):
        await post(source, b"body", secret="")
    with pytest.raises(Problem, match="WEBHOOK_SECRET is not set"):
        await source.listen(None, None)
    monkeypatch.delenv("CI_SECRET")
    with pytest.raises(NoWebhook):
        await post(source, b"body", secret="")


@pytest.mark.parametrize(("secret", "fault"), [("", "not set"), ("short", "guess"), (SECRET, "share")])
async def test_check_finds_a_useless_secret(source, monkeypatch, secret, fault):
    monkeypatch.setenv("CI_SECRET", secret)
    alerts, ci = await source.check()
    assert alerts.ok and not ci.ok and fault in ci.text


async def test_the_example_in_the_docs_signs_correctly(source):
    program("openssl")
    example = re.search(r"```sh\n(body=.*?)```", (ROOT / "docs/sources/webhook.md").read_text(), re.DOTALL)[1]
    script = 'curl() { printf "%s\\n" "$@"; }\n' + example
    arguments = subprocess.check_output([program("bash"), "-c", script], text=True).splitlines()
    name, _, value = arguments[arguments.index("-H") + 1].partition(": ")
    trigger = await post(
        source, arguments[arguments.index("--data-binary") + 1].encode(), headers={name.lower(): value}
    )
    assert trigger.key == "alerts:build-1841"

from base64 import b64encode

import pytest

from superagent.connectors.sources.base import BadSignature
from tests.connectors.sources.webhook.rig import BEARER, CI_SECRET, SECRET, deliver, signed

BODY = {"text": "Failed"}


def basic(credentials):
    return "Basic " + b64encode(credentials.encode()).decode()


@pytest.mark.parametrize(
    "headers",
    [
        {"authorization": f"Bearer {CI_SECRET}"},
        {"authorization": f"bearer  {CI_SECRET}"},
        {"authorization": basic(f"anyone:{CI_SECRET}")},
        signed("sentry-hook-signature", BODY, CI_SECRET),
        signed("x-signature-256", BODY, CI_SECRET) | BEARER,
        signed("x-hub-signature-256", BODY, CI_SECRET) | {"authorization": basic("a-proxy:its-password")},
    ],
)
async def test_the_secret_picks_the_room_however_it_is_proven(headers):
    assert [trigger.room for trigger in await deliver(BODY, headers)] == ["webhook:ci"]


@pytest.mark.parametrize(
    "value",
    ["", "Bearer", "Bearer €", SECRET, f"Bearer {SECRET}x", f"Token {SECRET}", "Basic !", basic(f"{SECRET}:")],
)
async def test_a_wrong_authorization_is_refused(value):
    with pytest.raises(BadSignature):
        await deliver(BODY, {"authorization": value})


async def test_sentrys_signature_of_another_body_is_refused():
    with pytest.raises(BadSignature):
        await deliver(BODY, signed("sentry-hook-signature", {"text": "Passed"}))


async def test_an_unset_secret_matches_no_empty_password(monkeypatch):
    monkeypatch.setenv("CI_SECRET", "")
    with pytest.raises(BadSignature):
        await deliver(BODY, {"authorization": basic("anyone:")})


async def test_with_our_own_signature_alertmanagers_json_is_shown_whole():
    payload = {"receiver": "agent", "alerts": [{"status": "resolved", "labels": {"alertname": "DiskFull"}}]}
    (trigger,) = await deliver(payload, signed("x-signature-256", payload))
    assert trigger.text.startswith("```json") and not trigger.drop and not trigger.fingerprint

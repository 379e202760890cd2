"""Chooses the reader for the body of an authenticated request."""

import hashlib
import json
from typing import Any

from superagent.connectors.records import Incoming
from superagent.connectors.sources.base import BadPayload
from superagent.connectors.sources.webhook import alertmanager, sentry
from superagent.connectors.sources.webhook.authentication import Scheme
from superagent.connectors.sources.webhook.parse import parse

MAX_BODY_BYTES = 1_000_000


def read(body: bytes, source: str, hook: str, scheme: Scheme) -> list[Incoming]:
    """Returns at least one Trigger."""
    if len(body) > MAX_BODY_BYTES:
        raise BadPayload(f"The body is over {MAX_BODY_BYTES:,} bytes. Send an excerpt and a url.")
    payload = _json_or_none(body)
    body_hash = hashlib.sha256(body).hexdigest()
    # No header is signed. If one chose the reader, a recorded request could be sent again under another key.
    if sentry.recognises(payload) or scheme is Scheme.SENTRY_SIGNATURE:
        return [sentry.read(payload, body_hash).incoming(source, hook)]
    if scheme is Scheme.AUTHORIZATION and alertmanager.recognises(payload):
        return [alert.incoming(source, hook) for alert in alertmanager.read(payload, body_hash)]
    return [parse(body, source, hook)]


def _json_or_none(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None

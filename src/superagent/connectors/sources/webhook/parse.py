"""Turns a body in our own shape, any other JSON or plain text into a Trigger."""

import hashlib
import json
import re
from typing import Any

from superagent.connectors.records import Incoming, TriggerKind
from superagent.connectors.sources.base import BadPayload

_FIELDS = frozenset({"key", "thread", "title", "text", "url"})
_MAX_NAME_CHARS = 200


def parse(body: bytes, source: str, hook: str) -> Incoming:
    fields = _fields(body.decode("utf-8-sig", "replace"))
    text = "\n\n".join(fields[name] for name in ("title", "text", "url") if name in fields)
    if not text:
        raise BadPayload('The body is empty. Send text, or JSON such as {"text": "The build failed"}.')
    # The key comes from the signed body alone, so that a recorded request cannot be replayed under a new key.
    key = _bounded(fields["key"]) if "key" in fields else hashlib.sha256(body).hexdigest()
    url = fields.get("url", "")
    return Incoming(
        key=f"{hook}:{key}",
        room=f"{source}:{hook}",
        thread=_bounded(fields.get("thread", key)),
        sender=f"{source}:{hook}",
        sender_name=hook,
        text=text,
        kind=TriggerKind.ALERT,
        url=url if url.startswith(("https://", "http://")) else "",
        member=True,
    )


def _fields(body: str) -> dict[str, str]:
    try:
        value = json.loads(body)
        # In another program's payload `key` may name a ticket or a project, so later events would look like repeats.
        fields = value if _has_our_shape(value) else {"text": _code_block(value)}
    except (ValueError, RecursionError):
        fields = {"text": body}
    texts = {name: str(field).strip() for name, field in fields.items() if field is not None}
    return {name: text.encode(errors="replace").decode() for name, text in texts.items() if text}


def _has_our_shape(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() <= _FIELDS
        and ("text" in value or "title" in value)
        and all(isinstance(field, str | int | None) for field in value.values())
    )


def _code_block(value: Any) -> str:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    fence = "`" * max(map(len, re.findall("`{3,}", text)), default=2) + "`"
    return f"{fence}json\n{text}\n{fence}"


def _bounded(name: str) -> str:
    return name if len(name) <= _MAX_NAME_CHARS else hashlib.sha256(name.encode()).hexdigest()

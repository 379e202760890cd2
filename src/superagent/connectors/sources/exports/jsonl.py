"""Reads messages from JSON objects, which may be one a line, spread over lines, or in one array."""

import json
import re
from collections.abc import Iterator
from typing import Any

from superagent.connectors.records import Incoming, Quote
from superagent.connectors.sources.exports.times import parse_time
from superagent.connectors.sources.parsed import cleaned
from superagent.util.errors import Problem

_EXAMPLE = '{"sender": "ada", "text": "Hello"}'
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")  # Files joined with `cat` keep their byte-order marks.
_TIME_FIELDS = ("time", "timestamp", "date")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def objects(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object, with the number of the line on which it begins."""
    decoder = json.JSONDecoder(strict=False)
    line = 1
    counted = 0
    end = 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            near = text[max(start, error.pos - 30) : error.pos + 30].strip()
            raise Problem(f"line {line}: invalid JSON near {near!r} ({error.msg}). Write it like {_EXAMPLE}.") from None
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            found = text[start : start + 60].partition("\n")[0].strip()
            raise Problem(f"line {line}: {found!r} is not a JSON object. Write it like {_EXAMPLE}.")
        yield line, value


def read(text: str) -> Iterator[Incoming]:
    for number, (line, value) in enumerate(objects(text), 1):
        try:
            yield _trigger(_normalised(value), number)
        except Problem as problem:
            raise Problem(f"line {line}: {problem}") from None


def _trigger(fields: dict[str, Any], number: int) -> Incoming:
    sender = _name(fields, "sender").removeprefix("api:")
    if not sender or "text" not in fields:
        raise Problem(f'"{"text" if sender else "sender"}" is missing. Write it like {_EXAMPLE}.')
    key = _name(fields, "key") or f"message-{number}"
    time = next(filter(None, (_name(fields, name) for name in _TIME_FIELDS)), None)
    return Incoming(
        key=key,
        room=f"api:{_name(fields, 'room').removeprefix('api:') or 'export'}",
        thread=_name(fields, "thread") or key,
        sender=f"api:{sender}",
        sender_name=sender,
        text=_text(fields, "text"),
        quotes=_quotes(fields),
        time=parse_time(time) if time else None,
        addressed=_flag(fields, "addressed"),
        bot=_flag(fields, "bot"),
    )


def _quotes(fields: dict[str, Any]) -> tuple[Quote, ...]:
    quotes = fields.get("quotes") or []
    if not isinstance(quotes, list) or not all(isinstance(quote, dict) for quote in quotes):
        raise Problem(f'"quotes" is {json.dumps(quotes)[:60]}. Write it like [{{"author": "bob", "text": "Hi"}}].')
    return cleaned(
        [
            Quote(author=_name(quote, "author"), text=_text(quote, "text"), forwarded=_flag(quote, "forwarded"))
            for quote in map(_normalised, quotes)
        ]
    )


def _normalised(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): field for name, field in fields.items()}


def _text(fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, dict | list):
        raise Problem(f'"{name}" is {json.dumps(value)[:60]}. Make it a string.')
    return "" if value is None else str(value).encode(errors="replace").decode()


def _name(fields: dict[str, Any], name: str) -> str:
    return _text(fields, name).strip()


def _flag(fields: dict[str, Any], name: str) -> bool:
    value = _name(fields, name)
    if value.lower() not in _FLAGS:
        raise Problem(f'"{name}" is "{value[:60]}". Make it true or false.')
    return _FLAGS[value.lower()]

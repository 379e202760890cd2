"""Tell which format a file is in, and hand it to that reader."""

import codecs
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import webencodings

from superagent.errors import Problem
from superagent.records import Incoming
from superagent.sources.exports import ics, jsonl, mbox
from superagent.sources.exports.files import MAX_EXPORT_BYTES, check_size
from superagent.sources.slack import export as slack
from superagent.sources.telegram import export as telegram

_FORMATS = "Give JSON Lines, .eml, mbox, .ics, or an export of Slack or Telegram."
_MAIL = re.compile(rb"From \S|[A-Za-z-]+:")


def triggers(path: Path, since: datetime | None, until: datetime | None) -> Iterable[Incoming]:
    if path.is_dir():
        return telegram.read(path) if (path / "result.json").exists() else slack.read(path)
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".zip" or file.peek().startswith(b"PK\3\4"):
            return slack.read(path)
        check_size(path, path.stat().st_size)
        data = file.read(MAX_EXPORT_BYTES + 1)
        check_size(path, len(data))  # a pipe has no size until it is read

    data = data.removeprefix(codecs.BOM_UTF8)
    content = data.lstrip()
    if suffix in (".ics", ".ical") or content[:15].upper() == b"BEGIN:VCALENDAR":
        return ics.read(content, path.stem, since, until)
    if suffix in (".eml", ".mbox") or _MAIL.match(content):
        return _naming(path, mbox.read(content))
    if suffix in (".jsonl", ".ndjson", ".json") or content.startswith((b"{", b"[", codecs.BOM_UTF16_LE)):
        return _naming(path, _json(path, data))
    raise Problem(f"{path} is in no known format. {_FORMATS}")


def _json(path: Path, data: bytes) -> Iterator[Incoming]:
    try:
        text = webencodings.decode(data, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Problem(f"line {line}: {data[error.start : error.end]!r} is not UTF-8. Save the file as UTF-8.") from None
    fields = {name.lower() for name in next(jsonl.objects(text), (1, {}))[1]}
    if "sender" not in fields and fields & {"messages", "chats"}:
        yield from telegram.read(path)
    elif "sender" not in fields and "ts" in fields:
        yield from slack.read(path)
    else:
        yield from jsonl.read(text)


def _naming(path: Path, reading: Iterator[Incoming]) -> Iterator[Incoming]:
    try:
        yield from reading
    except Problem as problem:
        if str(problem).startswith(str(path)):
            raise
        raise Problem(f"{path}: {problem}") from None

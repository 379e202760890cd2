"""Tells which format a file is in, and hands it to that format's reader."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import webencodings

from superagent.connectors.records import Incoming
from superagent.connectors.sources.export_files import MAX_EXPORT_BYTES
from superagent.connectors.sources.exports import ics, jsonl, mbox
from superagent.connectors.sources.slack import export as slack
from superagent.connectors.sources.telegram import export as telegram
from superagent.util.errors import Problem

_FORMATS = "Give JSON Lines, .eml, mbox, .ics, or an export of Slack or Telegram."
_MAIL = re.compile(rb"From \S|[A-Za-z-]+:")


def triggers(path: Path, since: datetime | None, until: datetime | None) -> Iterable[Incoming]:
    if path.is_dir():
        return telegram.read(path) if (path / "result.json").exists() else slack.read(path)
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".zip" or file.peek().startswith(b"PK\3\4"):
            return slack.read(path)
        # A pipe has no size until it is read.
        if path.stat().st_size > MAX_EXPORT_BYTES or len(data := file.read(MAX_EXPORT_BYTES + 1)) > MAX_EXPORT_BYTES:
            raise Problem(f"{path} holds more than {MAX_EXPORT_BYTES // 10**6} MB. Split it, or export a shorter time.")

    data = data.removeprefix(codecs.BOM_UTF8)
    content = data.lstrip()
    if not content:
        raise Problem(f"{path} is empty. Export it again.")
    if suffix in (".ics", ".ical") or content[:15].upper() == b"BEGIN:VCALENDAR":
        return ics.read(content, path.stem, since, until)
    if suffix in (".eml", ".mbox") or _MAIL.match(content):
        return _mail(path, content)
    if suffix in (".jsonl", ".ndjson", ".json") or content.startswith((b"{", b"[", codecs.BOM_UTF16_LE)):
        return _json(path, data)
    raise Problem(f"{path} is in no known format. {_FORMATS}")


def _mail(path: Path, data: bytes) -> Iterator[Incoming]:
    with _naming(path):
        yield from mbox.read(data)


def _json(path: Path, data: bytes) -> Iterator[Incoming]:
    with _naming(path):
        text = _decode(data)
        fields = {name.lower() for name in next(jsonl.objects(text), (1, {}))[1]}
        if "sender" in fields or not fields & {"ts", "messages", "chats"}:
            yield from jsonl.read(text)
            return
    yield from slack.read(path) if "ts" in fields else telegram.read(path)


def _decode(data: bytes) -> str:
    try:
        return webencodings.decode(data, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        found = data[error.start : error.end]
        raise Problem(f"line {line}: {found!r} is not UTF-8. Save the file as UTF-8.") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise Problem(f"{path}: {problem}") from None

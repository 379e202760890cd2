"""Reads Telegram Desktop's `result.json`, of one chat or of the whole account."""

from collections.abc import Iterator
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any

from superagent.connectors.records import Incoming
from superagent.connectors.sources import export_files, markup
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.faults import WRONG_SHAPE
from superagent.connectors.sources.parsed import Parsed, passed_on
from superagent.connectors.sources.telegram import entities
from superagent.connectors.sources.telegram.parser import Json, key_of
from superagent.util.errors import Problem

_REMEDY = 'Export the chat from Telegram Desktop with the format "Machine-readable JSON", and give its result.json.'
_CHANNEL_IDS = -1_000_000_000_000  # The Bot API counts supergroups and channels down from here.


def read(path: Path) -> Iterator[Incoming]:
    """Returns every message of an export, oldest first, given the file or its folder."""
    file = path / "result.json" if path.is_dir() else path
    try:
        export_files.check_size(file, file.stat().st_size)
        export = export_files.load_json(file, file.read_bytes(), _REMEDY)
        chats = [export] if "messages" in export else export["chats"]["list"]
        triggers = [trigger for chat in chats for trigger in _triggers(chat)]
    except OSError as error:
        raise Problem(f"{file} cannot be read ({error.strerror}). {_REMEDY}") from error
    except WRONG_SHAPE as error:
        raise Problem(f"{file} is not what a Telegram export holds ({error!r}). {_REMEDY}") from error
    return iter(sorted(triggers, key=attrgetter("time")))


def _triggers(chat: Json) -> Iterator[Incoming]:
    chat_id = _chat_id(chat)
    threads: dict[str, str] = {}
    earlier: dict[str, Parsed] = {}
    for message in chat["messages"]:
        if message.get("type", "message") != "message":
            continue
        key = key_of(chat_id, message["id"])
        # A message in a topic counts as a reply to the one that opened the topic.
        answered = None if "reply_to_peer_id" in message else message.get("reply_to_message_id")
        parent = key_of(chat_id, answered) if answered else ""
        threads[key] = threads.get(parent, parent) or key
        own_words, quotations = markup.split_quotations(_markdown(message.get("text", "")))
        trigger = Incoming(
            key=key,
            room=f"telegram:{chat_id}",
            thread=threads[key],
            sender=f"telegram:{_sender_id(message)}",
            sender_name=message.get("from") or "",
            text=own_words,
            time=_time(message),
            member=True,
            private=not chat.get("type", "").startswith("public"),
            follows=(parent,) if parent else (),
        )
        parsed = Parsed(trigger, _files(message), passed_on(quotations))
        if "forwarded_from" in message:  # It is null if the author's account was deleted.
            parsed = parsed.forwarded_from(message["forwarded_from"] or "")
        earlier[key] = parsed
        trigger = parsed.replying_to(earlier.get(parent)).without_files("not read from an export")
        if trigger.text or trigger.quotes:
            yield trigger


def _chat_id(chat: Json) -> int:
    """Returns the id that the Bot API gives the chat, so that `[[rooms]]` applies to its export too."""
    number = int(chat.get("id", 0))
    kind = chat.get("type", "")
    if number > 0 and kind.endswith(("supergroup", "channel")):
        return _CHANNEL_IDS - number
    return -abs(number) if kind == "private_group" else number


def _sender_id(message: Json) -> str:
    sender = str(message.get("from_id") or "unknown")
    if sender.startswith("channel"):
        return str(_CHANNEL_IDS - int(sender.removeprefix("channel")))
    return sender.removeprefix("user")


def _markdown(text: str | list[Any]) -> str:
    pieces = [text] if isinstance(text, str) else text
    return entities.join((piece, []) if isinstance(piece, str) else (piece["text"], [piece]) for piece in pieces)


def _time(message: Json) -> datetime:
    if "date_unixtime" in message:
        return datetime.fromtimestamp(int(message["date_unixtime"]), UTC)
    # Older exports give only the local time of the computer that made them, which is likely this one.
    return datetime.fromisoformat(message["date"]).astimezone(UTC)


def _files(message: Json) -> tuple[File, ...]:
    location = message.get("photo") or message.get("file")
    if not location or message.get("media_type") == "sticker":
        return ()
    # A file that was not exported has "(File not included. ...)" in place of its path.
    saved_as = "a file" if location.startswith("(") else PurePosixPath(location).name
    return (File(message.get("file_name") or saved_as, location),)

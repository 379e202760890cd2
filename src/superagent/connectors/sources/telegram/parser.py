"""Turns the Bot API's messages into Triggers."""

import re
import zlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from superagent.connectors.records import Incoming, Quote
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.markup import split_quotations, well_formed, without_leading
from superagent.connectors.sources.parsed import Parsed, Quoted, departure, passed_on
from superagent.connectors.sources.telegram import entities

Json = dict[str, Any]

ALBUM = "album"
"""The field in which a message has all the parts of the album that it stands for."""
_FILE_FIELDS = ("document", "video", "audio", "voice", "video_note")


@dataclass(frozen=True)
class Agent:
    source: str
    id: int
    username: str


def key_of(chat: int, message: int) -> str:
    return f"{chat}:{message}"


def author_of(message: Json) -> int | None:
    """Returns the id of the user who wrote a message, or None if it was written as a group or channel."""
    return None if "sender_chat" in message else message.get("from", {}).get("id")


def parse(message: Json, agent: Agent, sender_is_member: bool) -> Parsed | None:
    """Returns a message's Trigger, or None if it has nothing to read, such as a sticker or a member joining."""
    chat = message["chat"]
    files = _files(message)
    sender = message.get("sender_chat") or message.get("from")
    text = message.get("text") or message.get("caption") or _poll(message)
    new_id = message.get("migrate_to_chat_id")
    drop = migration_notice(agent.source, new_id) if new_id else ""
    if not sender or not (text or files or drop):
        return None

    formatting = message.get("entities") or message.get("caption_entities", [])
    key = key_of(chat["id"], message["message_id"])
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    parent = message.get("reply_to_message", {})
    if parent.get("message_id") == topic:  # Every message in a topic "replies" to the one that opened it.
        parent = {}
    root = message.get("message_thread_id") or parent.get("message_id")
    own_words, quotations = split_quotations(entities.to_markdown(text, formatting))
    origin = message.get("forward_origin")
    # The mentions in forwarded or quoted words are someone else's.
    mentioned = not origin and any(
        _calls(agent, text, entity) and entities.covered(text, entity) in own_words for entity in formatting
    )
    trigger = Incoming(
        key=key,
        room=f"{agent.source}:{chat['id']}",
        room_name=well_formed(chat.get("title", "")),
        thread=key_of(chat["id"], root) if root else key,
        follows=(key_of(chat["id"], parent["message_id"]),) if parent and not topic else (),
        sender=f"{agent.source}:{sender['id']}",
        sender_name=_name(sender),
        text=own_words if origin else _without_call(agent, own_words),
        time=datetime.fromtimestamp(message["date"], UTC),
        url=_url(chat, message["message_id"]),
        address={"message": message["message_id"], "topic": topic},
        addressed=mentioned or chat["type"] == "private" or author_of(parent) == agent.id,
        bot=bool(sender.get("is_bot") or message.get("is_automatic_forward")),
        own=sender["id"] == agent.id,
        member=sender_is_member,
        private="username" not in chat or chat["type"] == "private",
        direct=chat["type"] == "private",
        drop=drop,
    )
    parsed = Parsed(trigger, files, passed_on(quotations))
    if origin:
        parsed = parsed.forwarded_from(_name_of_origin(origin))
    return _with_reply(parsed, message, parent, agent)


def departure_in(message: Json, agent: Agent) -> Incoming | None:
    if not (user := message.get("left_chat_member")):
        return None
    time = datetime.fromtimestamp(message["date"], UTC)
    return departure(f"{agent.source}:{message['chat']['id']}", [f"{agent.source}:{user['id']}"], time).trigger


def as_edit(parsed: Parsed, message: Json) -> Parsed:
    # The date alone would not tell apart two edits within a second.
    version = f"{message['edit_date']}:{zlib.crc32(parsed.words.encode()):x}"
    return parsed.as_edit(version, datetime.fromtimestamp(message["edit_date"], UTC))


def _with_reply(parsed: Parsed, message: Json, parent: Json, agent: Agent) -> Parsed:
    """Adds the message that is replied to, and before it the part of it that the sender selected."""
    parsed = parsed.replying_to(parse(parent, agent, sender_is_member=False) if parent else None)
    elsewhere = message.get("external_reply", {})  # Of a message in another chat, only the selected text is given.
    if origin := elsewhere.get("origin") or parent.get("forward_origin"):
        author = _name_of_origin(origin)
    else:
        author = _name(parent.get("sender_chat") or parent.get("from", {}))
    selected = Quoted(Quote(author=author, text=message.get("quote", {}).get("text", "")), _files(elsewhere))
    return replace(parsed, quoted=(selected, *parsed.quoted))


def _name(sender: Json) -> str:
    return str(sender.get("title") or f"{sender.get('first_name', '')} {sender.get('last_name', '')}".strip())


def _name_of_origin(origin: Json) -> str:
    sender = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    return origin.get("sender_user_name") or _name(sender)


def _poll(message: Json) -> str:
    poll = message.get("poll")
    return "\n".join([poll["question"], *(f"- {option['text']}" for option in poll["options"])]) if poll else ""


def _calls(agent: Agent, text: str, entity: Json) -> bool:
    if entity["type"] in ("mention", "bot_command"):
        return entities.covered(text, entity).lower().endswith(f"@{agent.username.lower()}")
    return bool(entity.get("user", {}).get("id") == agent.id)


def _without_call(agent: Agent, text: str) -> str:
    text = re.sub(rf"^(/\w+)@{re.escape(agent.username)}\b", r"\1", text, flags=re.IGNORECASE)
    return without_leading(f"@{agent.username}", text)


def migration_notice(source: str, chat: int) -> str:
    return f"The group became a supergroup. Where settings name this room, change it to {source}:{chat}."


def _url(chat: Json, message: int) -> str:
    if chat["type"] != "supergroup":
        return ""
    place = chat.get("username") or "c/" + str(chat["id"]).removeprefix("-100")
    return f"https://t.me/{place}/{message}"


def _files(message: Json) -> tuple[File, ...]:
    if parts := message.get(ALBUM):
        files = [file for part in parts for file in _files(part)]
        return tuple(replace(file, name=f"{number}-{file.name}") for number, file in enumerate(files, 1))
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        return (File("photo.jpg", largest["file_id"], "image/jpeg", largest.get("file_size", 0)),)
    return tuple(
        File(file.get("file_name", field), file["file_id"], file.get("mime_type", ""), file.get("file_size", 0))
        for field in _FILE_FIELDS
        if (file := message.get(field))
    )

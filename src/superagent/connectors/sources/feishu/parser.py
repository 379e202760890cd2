"""Turns Feishu's messages into Triggers."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from superagent.connectors.records import Incoming
from superagent.connectors.sources.feishu import content
from superagent.connectors.sources.feishu.posts import Json
from superagent.connectors.sources.markup import without_leading
from superagent.connectors.sources.parsed import Parsed, Quoted, deletion, departure, left_out, passed_on


@dataclass(frozen=True)
class Agent:
    """Identifies the agent. History names a bot by its app's id, and events name it by its open id."""

    app_id: str
    open_id: str
    name: str

    def is_called(self, name: str) -> bool:
        return name in (self.app_id, self.open_id)


@dataclass(frozen=True)
class Chat:
    direct: bool = False
    private: bool = True
    internal: bool = False
    """Only people of our organisation can be in it."""
    name: str = ""


@dataclass(frozen=True)
class Context:
    """Holds the facts about a message that must be looked up separately."""

    source: str
    agent: Agent
    chat: Chat
    root: str
    """The id of the first message in the topic or reply chain, which may be this message."""
    sender_name: str = ""
    answers_agent: bool = False
    forwarded: Sequence[Json] = ()
    """The messages inside a merged forward, including those of any that are nested in it."""


def from_event(event: Json) -> Json:
    """Returns the message of an `im.message.receive_v1` event, in the shape that the history API gives it."""
    message = event["message"]
    sender = event["sender"]
    return {
        **message,
        "msg_type": message["message_type"],
        "body": {"content": message["content"]},
        "sender": {"id": sender["sender_id"].get("open_id"), "sender_type": sender["sender_type"]},
        "mentions": [{**mention, "id": mention["id"].get("open_id")} for mention in message.get("mentions") or ()],
    }


def recalled(event: Json, source: str) -> Parsed:
    time = datetime.fromtimestamp(seconds(event, "recall_time"), UTC)
    return deletion(f"{source}:{event['chat_id']}", event["message_id"], time)


def departed(envelope: Json, source: str) -> Parsed:
    event = envelope["event"]
    accounts = [f"{source}:{user['user_id']['open_id']}" for user in event["users"]]
    return departure(f"{source}:{event['chat_id']}", accounts, datetime.fromtimestamp(seconds(envelope["header"]), UTC))


def is_written(message: Json) -> bool:
    return not message.get("deleted") and message["msg_type"] != "system" and bool(message["sender"].get("id"))


def seconds(message: Json, of: str = "create_time") -> float:
    return int(message[of]) / 1000


def mentions_others(message: Json, agent: Agent) -> bool:
    return any(not agent.is_called(mention["id"]) for mention in content.mentions(message))


def parse(message: Json, context: Context) -> Parsed:
    agent = context.agent
    chat = context.chat
    sender = message["sender"]
    text, files = ("", ()) if context.forwarded else content.read(message)
    is_person = sender["sender_type"] == "user"
    # Only apps write cards, so a person who sends one is forwarding it.
    forwards_card = is_person and message["msg_type"] == content.CARD
    is_forward = forwards_card or message["msg_type"] == content.MERGED_FORWARD
    calls = [each["key"] for each in content.mentions(message) if agent.is_called(each["id"]) and not is_forward]
    for placeholder in calls:
        text = without_leading(placeholder, text)
    own = agent.is_called(sender["id"])
    trigger = Incoming(
        key=message["message_id"],
        room=f"{context.source}:{message['chat_id']}",
        room_name=chat.name,
        thread=context.root,
        # A topic may be opened on a message that is itself part of a reply chain.
        follows=(message["parent_id"],) if message.get("parent_id") else (),
        sender=f"{context.source}:{sender['id']}",
        sender_name=agent.name if own else context.sender_name or sender.get("sender_name") or "",
        text=_with_names(text, message),
        time=datetime.fromtimestamp(seconds(message), UTC),
        url=message.get("message_app_link") or "",
        address={"message": message["message_id"], "topic": message.get("thread_id") or ""},
        addressed=bool(calls) or chat.direct or context.answers_agent,
        bot=sender["sender_type"] in ("app", "bot"),
        own=own,
        member=is_person and chat.internal,
        private=chat.private,
        direct=chat.direct,
    )
    parsed = Parsed(trigger, files, tuple(_forwarded(context.forwarded, message["message_id"])))
    return parsed.forwarded_from("") if forwards_card else parsed


def as_edit(parsed: Parsed, message: Json) -> Parsed:
    # Edits are found by reading again, and `update_time` moves for other reasons too, so the text makes the key.
    version = f"{zlib.crc32(parsed.trigger.text.encode(errors='replace')):x}"
    return parsed.as_edit(version, datetime.fromtimestamp(seconds(message, "update_time"), UTC))


def _forwarded(items: Sequence[Json], upper: str) -> Iterator[Quoted]:
    """Yields the messages inside the merged forward `upper` in order, with those of a nested one in its place."""
    for item in sorted((item for item in items if item["upper_message_id"] == upper), key=seconds):
        if item["msg_type"] == content.MERGED_FORWARD:
            yield from _forwarded(items, item["message_id"])
        else:
            text, files = content.read(item)
            author = item["sender"].get("sender_name") or item["sender"].get("id") or ""
            notes = [left_out(file, "Feishu hands out no forwarded files") for file in files]
            yield from passed_on(["\n".join([_with_names(text, item), *notes])], author)


def _with_names(text: str, message: Json) -> str:
    """Replaces the placeholder of each mention by `@name`."""
    names = {**{mention["key"]: mention["name"] for mention in content.mentions(message)}, "@_all": "all"}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"@{names[found[0]]}", text)

"""Turns Slack's messages into Triggers. Events, history and exports all describe a message alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from superagent.connectors.records import Incoming, Quote
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.markup import split_quotations, without_leading
from superagent.connectors.sources.parsed import Parsed, Quoted, deletion, departure, passed_on
from superagent.connectors.sources.slack import blocks, mrkdwn

Json = dict[str, Any]

_WRITTEN = {None, "file_share", "thread_broadcast", "bot_message", "me_message"}


@dataclass(frozen=True)
class Agent:
    """Identifies the agent in its workspace. An export has only the defaults."""

    source: str = "slack"
    user: str = ""
    bot: str = ""
    team: str = ""
    enterprise: str = ""
    workspace_url: str = ""


@dataclass(frozen=True)
class Channel:
    id: str
    private: bool = False
    direct: bool = False
    name: str = ""


@dataclass(frozen=True)
class Context:
    """Holds the facts about a message that must be looked up separately."""

    channel: Channel
    agent: Agent = Agent()
    names: Mapping[str, str] = field(default_factory=dict)
    sender_is_member: bool = True


def key_of(channel: str, ts: str) -> str:
    return f"{channel}:{ts}"


def name_of(user: Json) -> str:
    profile = user.get("profile") or user
    return str(profile.get("display_name") or profile.get("real_name") or user.get("name") or "")


def is_colleague(user: Json, agent: Agent) -> bool:
    """Tells whether a user is of our organisation, and not of another that shares a channel with it."""
    enterprise = user.get("enterprise_user", {}).get("enterprise_id")
    return not user.get("is_stranger") and (user.get("team_id") == agent.team or enterprise == agent.enterprise)


def is_written(message: Json) -> bool:
    return message.get("subtype") in _WRITTEN and bool(message.get("user") or message.get("bot_id"))


def edited_message(event: Json) -> Json | None:
    """Returns the message whose words an event changes, or None. Link previews and replies also send such events."""
    if event.get("subtype") != "message_changed":
        return None
    message = event["message"]
    before = event.get("previous_message", {})
    if "edited" in message and blocks.text_of(message) != blocks.text_of(before):
        return dict(message)
    # Slack adds the message behind a pasted link a moment later, and does not call that an edit.
    gained_a_share = len(_shares(message)) > len(_shares(before))
    return {**message, "edited": {"ts": event["ts"]}} if gained_a_share else None


def deleted_by(event: Json, agent: Agent) -> Parsed | None:
    """Returns the deletion that an event tells of. A message that has replies is replaced by a tombstone."""
    match event:
        case {"subtype": "message_deleted", "deleted_ts": ts} | {"message": {"subtype": "tombstone", "ts": ts}}:
            time = datetime.fromtimestamp(float(event["ts"]), UTC)
            return deletion(f"{agent.source}:{event['channel']}", key_of(event["channel"], ts), time)
    return None


def departure_in(event: Json, agent: Agent) -> Parsed | None:
    """Slack tells of it by an event and by a message. A workspace may hide the message, and only that is in history."""
    if event.get("type") != "member_left_channel" and event.get("subtype") not in ("channel_leave", "group_leave"):
        return None
    time = datetime.fromtimestamp(float(event.get("ts") or event["event_ts"]), UTC)
    return departure(f"{agent.source}:{event['channel']}", [f"{agent.source}:{event['user']}"], time)


def people_in(message: Json) -> list[str]:
    """Returns the ids of all users whose names are needed to read a message."""
    texts = [blocks.text_of(message), *map(blocks.text_of_attachment, message.get("attachments") or ())]
    return [*filter(None, [message.get("user")]), *mrkdwn.mentioned_users("\n".join(texts))]


def answered_in(thread: Sequence[Json], message: Json, agent: Agent) -> Json | None:
    """Returns the message that a reply answers, given its thread from the start.

    Slack cannot reply to one message of a thread. So a reply answers the thread's first message, unless it comes right
    after one of the agent's and mentions nobody else.
    """
    # A reply that was also sent to the channel comes among the channel's other messages.
    same_thread = (each for each in thread if each.get("thread_ts") == message.get("thread_ts") and is_written(each))
    earlier = [each for each in same_thread if float(each["ts"]) < float(message["ts"])]
    others = set(mrkdwn.mentioned_users(_own_words(message)[0])) - {agent.user}
    if earlier and earlier[-1].get("user") == agent.user and not others:
        return earlier[-1]
    return earlier[0] if earlier and earlier[0]["ts"] == message.get("thread_ts") else None


def parse(message: Json, context: Context, answered: Json | None = None) -> Parsed:
    channel = context.channel
    agent = context.agent
    ts = message["ts"]
    sender = message.get("user") or message["bot_id"]
    root = message.get("thread_ts") or ts
    text, quotations = _own_words(message)
    called = agent.user in (*mrkdwn.mentioned_users(text), message.get("parent_user_id"), (answered or {}).get("user"))
    trigger = Incoming(
        key=key_of(channel.id, ts),
        room=f"{agent.source}:{channel.id}",
        room_name=channel.name and f"#{channel.name}",
        thread=key_of(channel.id, root),
        sender=f"{agent.source}:{sender}",
        sender_name=context.names.get(sender) or name_of(message.get("user_profile") or {}) or _bot_name(message),
        text=mrkdwn.to_markdown(without_leading(f"<@{agent.user}>", text), context.names),
        time=datetime.fromtimestamp(float(ts), UTC),
        url=agent.workspace_url and f"{agent.workspace_url}archives/{channel.id}/p{ts.replace('.', '')}",
        address={"ts": ts, "thread_ts": root},
        addressed=bool(agent.user) and (called or channel.direct),
        bot=_is_bot(message),
        own=sender in (agent.user, agent.bot),
        member=context.sender_is_member,
        private=channel.private or channel.direct,
        direct=channel.direct,
    )
    quoted = passed_on(mrkdwn.to_markdown(quotation, context.names) for quotation in quotations)
    quoted += tuple(_quoted(card, context) for card in message.get("attachments") or () if not _is_own(card, message))
    return Parsed(trigger, _files(message), quoted).replying_to(parse(answered, context) if answered else None)


def as_edit(parsed: Parsed, message: Json) -> Parsed:
    ts = message["edited"]["ts"]
    return parsed.as_edit(ts, datetime.fromtimestamp(float(ts), UTC))


def _own_words(message: Json) -> tuple[str, list[str]]:
    """Returns the sender's own words and, apart from them, the lines that are marked as quotations."""
    cards = [blocks.text_of_attachment(card) for card in message.get("attachments") or () if _is_own(card, message)]
    return split_quotations("\n".join(filter(None, [blocks.text_of(message), *cards])), mrkdwn.QUOTE_MARK)


def _is_own(card: Json, message: Json) -> bool:
    """Tells a bot's own card, or a table that a person pasted, from a shared message or a link's preview."""
    if _is_share(card) or card.keys() & {"from_url", "original_url", "app_unfurl_url"}:
        return False
    return _is_bot(message) or any(block.get("type") == "table" for block in card.get("blocks") or ())


def _is_share(card: Json) -> bool:
    return bool(card.get("is_share") or card.get("is_msg_unfurl"))


def _shares(message: Json) -> list[Json]:
    return list(filter(_is_share, message.get("attachments") or ()))


def _quoted(card: Json, context: Context) -> Quoted:
    author = card.get("author_name") or card.get("author_subname") or card.get("service_name") or ""
    text = mrkdwn.to_markdown(blocks.text_of_attachment(card), context.names)
    return Quoted(Quote(author=author, text=text, forwarded=True), _files(card))


def _is_bot(message: Json) -> bool:
    return bool(message.get("bot_id")) or message.get("user") == "USLACKBOT"


def _files(message: Json) -> tuple[File, ...]:
    return tuple(map(_file, message.get("files") or ()))


def _bot_name(message: Json) -> str:
    return str(message.get("username") or (message.get("bot_profile") or {}).get("name", ""))


def _file(file: Json) -> File:
    return File(
        name=file.get("name") or file.get("title") or "a file",
        location=file.get("url_private_download") or file.get("url_private") or "",
        media_type=file.get("mimetype") or "",
        size=file.get("size") or 0,
    )

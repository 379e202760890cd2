"""Stores a Trigger once, however often it arrives."""

from collections.abc import Sequence
from dataclasses import replace

from superagent.config.sources import source_of
from superagent.connectors.records import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_QUOTES,
    MAX_TEXT_CHARS,
    Incoming,
    Quote,
    TriggerKind,
)
from superagent.domain import presence
from superagent.messaging.intake import errors, gate, private_rooms, routing
from superagent.store import search
from superagent.store.kinds import CardKind, Decision
from superagent.store.tables import Attachment, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import clip, shares

_LONGEST_NAME = 500
_LONGEST_CHAIN = 20
_KEPT_OF_DROPPED = 300


def accept_all(tx: Tx, triggers: Sequence[Incoming]) -> None:
    for incoming in triggers:
        accept(tx, incoming)


def accept(tx: Tx, incoming: Incoming) -> int:
    """Returns the id of the stored Trigger or, for one that is not kept, that of its sender's last."""
    past = gate.Past.of(tx, incoming, _full_key(incoming.room, incoming.key))
    if past.stored_as:
        return past.stored_as
    original = stored(tx, incoming.room, incoming.edits) if incoming.edits else None
    finding = errors.known(tx, incoming.room, fingerprint := errors.fingerprint_of(incoming))
    if finding and not incoming.history:  # An error that recurs costs no model call, so no rate limit applies.
        verdict = gate.Verdict(visible=not errors.is_only_counted(finding))
    else:
        verdict = gate.judge(tx, incoming, past, original, is_new_error=bool(fingerprint))
    if not verdict.kept and (last := tx.last(Trigger, sender=incoming.sender)):
        return last.id
    trigger_id = record(tx, incoming, verdict, original)
    if not verdict.dropped:
        trigger = tx.get(Trigger, trigger_id)
        errors.note_passing_ci(tx, trigger)
        if not (fingerprint and errors.note(tx, trigger, fingerprint, finding)):
            routing.route(tx, trigger)
    return trigger_id


def stored(tx: Reader, room: str, key: str) -> Trigger | None:
    return tx.first(Trigger, key=_full_key(room, key))


def record(tx: Tx, incoming: Incoming, verdict: gate.Verdict, original: Trigger | None = None, circle: str = "") -> int:
    """Stores a Trigger. With `circle`, it belongs to that private room although it was said elsewhere."""
    room = incoming.room
    earlier = (stored(tx, room, key) for key in incoming.follows[:_LONGEST_CHAIN])
    parent = original or next(filter(None, earlier), None)
    thread = parent.thread if parent and parent.room == room else incoming.thread[:_LONGEST_NAME]
    own_circle = _circle(tx, incoming, thread)
    circle = circle or own_circle
    if circle == room and (last := tx.last(Trigger, room=room)) and not last.circle:
        private_rooms.close(tx, room)
    attachments = [one for one in incoming.attachments if verdict.visible and len(one.data) <= MAX_ATTACHMENT_BYTES]
    text = clip(incoming.text, MAX_TEXT_CHARS if verdict.visible else _KEPT_OF_DROPPED)
    quotes = _quotes(tx, incoming, thread) if verdict.visible else ()
    trigger_id = tx.insert(
        Trigger,
        key=_full_key(room, incoming.key),
        room=room,
        thread=thread,
        kind=incoming.kind,
        sender=incoming.sender[:_LONGEST_NAME],
        sender_name=incoming.sender_name[:_LONGEST_NAME],
        text=text,
        quotes=quotes,
        time=incoming.time.timestamp() if incoming.time else tx.now,
        url=incoming.url,
        commit=incoming.commit,
        address=incoming.address,
        has_attachments=bool(attachments),
        original_id=original.id if original else None,
        bot=incoming.bot,
        own=incoming.own,
        circle=circle,
        person=verdict.person,
        explicit=verdict.explicit,
        visible=verdict.visible,
        decision=Decision.DROPPED if verdict.dropped else None,
        reason=verdict.dropped,
        ground=verdict.ground,
    )
    for attachment in attachments[:MAX_ATTACHMENTS]:
        tx.insert(Attachment, trigger_id=trigger_id, **vars(attachment))
    if verdict.visible:
        search.add(tx, CardKind.TRIGGER, trigger_id, room, circle, "\n".join([text, *(one.text for one in quotes)]))
    if own_circle and verdict.person:
        presence.note(tx, verdict.person, own_circle, alone=incoming.direct)
    return trigger_id


def _quotes(tx: Reader, incoming: Incoming, thread: str) -> tuple[Quote, ...]:
    """Bounds a message's quotes, and leaves out the start of its own thread, which many chats quote in every reply."""
    first = tx.first(Trigger, room=incoming.room, thread=thread, visible=True) if incoming.quotes else None
    known = first.text if first and incoming.kind is TriggerKind.MESSAGE else None
    quotes = [quote for quote in incoming.quotes if quote.forwarded or quote.text != known]
    if len(quotes) > MAX_QUOTES:
        quotes[MAX_QUOTES:] = [Quote(author="", text=f"[Left out: {len(quotes) - MAX_QUOTES} more quotes]")]
    sizes = shares([len(quote.text) for quote in quotes], MAX_TEXT_CHARS)
    return tuple(replace(quote, text=clip(quote.text, size)) for quote, size in zip(quotes, sizes, strict=True))


def _circle(tx: Reader, incoming: Incoming, thread: str) -> str:
    room, stated = incoming.room, tx.settings.room(incoming.room).private
    by_thread = tx.settings.sources.of(room).private_threads
    if not (incoming.private or by_thread if stated is None else stated):
        return ""
    return f"{room}#{thread}" if by_thread else room


def _full_key(room: str, key: str) -> str:
    return f"{source_of(room)}:{key[:_LONGEST_NAME]}"

"""Stores a Trigger once, however often it arrives."""

from collections.abc import Sequence
from dataclasses import replace

from superagent.config.settings import Mode
from superagent.config.sources import source_of
from superagent.connectors import records
from superagent.connectors.records import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_QUOTES,
    MAX_TEXT_CHARS,
    WRITTEN,
    Incoming,
    Quote,
    TriggerKind,
)
from superagent.domain import audience, decisions, presence, revisions, tokens
from superagent.domain.tasks import attachments
from superagent.messaging.intake import errors, gate, private_rooms, routing, sign_in_links, unlisted
from superagent.store import search
from superagent.store.kinds import CardKind, Decision, Ground
from superagent.store.tables import Attachment, RoomName, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util import pictures
from superagent.util.text import clip, one_line, shares

_LONGEST_NAME = 500
_LONGEST_CHAIN = 20
_KEPT_OF_DROPPED = 300


def accept_all(tx: Tx, triggers: Sequence[Incoming]) -> None:
    for incoming in triggers:
        accept(tx, incoming)


def accept(tx: Tx, incoming: Incoming) -> int:
    """Returns the id of the stored Trigger or, for one that is only counted, that of the one that stands for it."""
    key = _full_key(incoming.room, incoming.key)
    past = gate.Past.of(tx, incoming, key)
    if past.stored_as:
        return past.stored_as
    fingerprint = "" if incoming.history else errors.fingerprint_of(tx, incoming)
    finding = errors.known(tx, incoming.room, fingerprint)
    if finding and (first := errors.count_repeat(tx, finding, key, past.is_beyond_the_rate)):
        return first.id
    original = _edited_by(tx, incoming)
    if original and original.ground is Ground.STATUS_LINE:  # This is the echo of our own edit.
        return original.id
    # An error that recurs costs no model call, so the Gate's limits do not apply to it.
    admission = (
        gate.Admission() if finding else gate.judge(tx, incoming, past, original, is_new_error=bool(fingerprint))
    )
    if earlier := _dropped_before(tx, incoming, admission, is_error=bool(fingerprint)):
        decisions.count_repeat(tx, earlier)
        return earlier.id
    trigger = tx.get(Trigger, record(tx, incoming, admission, original))
    if admission.ground is Ground.UNLISTED_SENDER:
        unlisted.note(tx, incoming, trigger)
    if not admission.dropped:
        errors.note_passing_ci(tx, trigger)
        is_known_error = fingerprint and errors.note(tx, trigger, fingerprint, finding)
        if not (is_known_error or sign_in_links.answer(tx, incoming, trigger)):
            routing.route(tx, trigger)
    if incoming.attachments:
        store_files(tx, tx.get(Trigger, trigger.id), incoming.attachments)
    return trigger.id


def stored(tx: Reader, room: str, key: str) -> Trigger | None:
    return tx.first(Trigger, key=_full_key(room, key))


def _edited_by(tx: Reader, incoming: Incoming) -> Trigger | None:
    """Returns the message that is edited, in its first version, even if a Source names an earlier edit."""
    named = stored(tx, incoming.room, incoming.edits) if incoming.edits else None
    return tx.get(Trigger, named.original_id) if named and named.original_id else named


def record(
    tx: Tx, incoming: Incoming, admission: gate.Admission, original: Trigger | None = None, circle: str = ""
) -> int:
    """Stores a Trigger without its files. With `circle`, it belongs to that private room, wherever it was said."""
    room = incoming.room
    earlier = (stored(tx, room, key) for key in incoming.follows[:_LONGEST_CHAIN])
    parent = original or next(filter(None, earlier), None)
    thread = parent.thread if parent and parent.room == room else incoming.thread[:_LONGEST_NAME]
    own_circle = _circle(tx, incoming, thread)
    circle = circle or own_circle
    if circle == room and (last := tx.last(Trigger, room=room)) and not last.circle:
        private_rooms.close(tx, room)
    text = clip(tokens.without_links(incoming.text), MAX_TEXT_CHARS if admission.visible else _KEPT_OF_DROPPED)
    quotes = _quotes(tx, incoming, thread) if admission.visible else ()
    time = incoming.time.timestamp() if incoming.time else tx.now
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
        time=time,
        url=incoming.url,
        commit=incoming.commit,
        address=incoming.address,
        original_id=original.id if original else None,
        bot=incoming.bot,
        own=incoming.own,
        circle=circle,
        person=admission.person,
        explicit=admission.explicit,
        visible=admission.visible,
        decision=Decision.DROPPED if admission.dropped else None,
        reason=admission.dropped,
        ground=admission.ground,
    )
    if incoming.public is not None:
        audience.note_visibility(tx, room, incoming.public)
    if incoming.room_name:
        tx.put(RoomName, room=room, name=one_line(incoming.room_name, 100))
    if admission.visible:
        search.add(tx, CardKind.TRIGGER, trigger_id, room, circle, "\n".join([text, *(quote.text for quote in quotes)]))
    was_there = own_circle and incoming.kind in WRITTEN  # A reminder proves no presence.
    if was_there and admission.person and not private_rooms.has_left_since(tx, room, incoming.sender, time):
        presence.note(tx, admission.person, own_circle, alone=incoming.direct)
    return trigger_id


def _dropped_before(tx: Reader, incoming: Incoming, admission: gate.Admission, is_error: bool) -> Trigger | None:
    """Returns the dropped Trigger on which a new one is only counted, since it is more of the same."""
    if admission.is_excess:
        return tx.last(Trigger, Trigger.created > tx.now - 60, sender=incoming.sender, decision=Decision.DROPPED)
    if is_error and revisions.mode_of(tx, incoming.room) is Mode.OFF:
        return tx.last(Trigger, room=incoming.room, thread=incoming.thread, decision=Decision.DROPPED)
    return None


def store_files(tx: Tx, trigger: Trigger, files: Sequence[records.Attachment]) -> None:
    """Stores the files that a Task may come to need, and names the others in the Trigger's text."""
    is_wanted = trigger.decision is not Decision.DROPPED or attachments.follows_a_request(tx, trigger)
    within_limits = [file for file in files if len(file.data) <= MAX_ATTACHMENT_BYTES][:MAX_ATTACHMENTS]
    kept = within_limits if trigger.visible and is_wanted else []
    for file in kept:
        media_type = pictures.media_type_of(file.data) or file.media_type
        tx.insert(Attachment, trigger_id=trigger.id, name=file.name, media_type=media_type, data=file.data)
    text = trigger.text
    if left_out := [file.name for file in files if file not in kept]:
        text += f"\n[Not kept: {one_line(', '.join(left_out), _KEPT_OF_DROPPED)}]"
    tx.update(Trigger, trigger.id, has_attachments=bool(kept), text=text)


def _quotes(tx: Reader, incoming: Incoming, thread: str) -> tuple[Quote, ...]:
    """Bounds a message's quotes.

    It leaves out what was set aside, and the start of the message's own thread, which many chats quote in every reply.
    """
    if not incoming.quotes:
        return ()
    first = tx.first(Trigger, room=incoming.room, thread=thread, visible=True)
    refused = tx.find(Trigger, room=incoming.room, thread=thread, ground=Ground.SET_ASIDE)
    known = first.text if first and incoming.kind is TriggerKind.MESSAGE else None
    quotes = [quote for quote in incoming.quotes if quote.forwarded or quote.text != known]
    quotes = [quote for quote in quotes if all(quote.text != trigger.text for trigger in refused)]
    if len(quotes) > MAX_QUOTES:
        quotes[MAX_QUOTES:] = [Quote(author="", text=f"[Left out: {len(quotes) - MAX_QUOTES} more quotes]")]
    sizes = shares([len(quote.text) for quote in quotes], MAX_TEXT_CHARS)
    return tuple(
        replace(quote, text=clip(tokens.without_links(quote.text), size))
        for quote, size in zip(quotes, sizes, strict=True)
    )


def _circle(tx: Reader, incoming: Incoming, thread: str) -> str:
    room = incoming.room
    stated = tx.settings.room(incoming.room).private
    by_thread = tx.settings.sources.of(room).private_threads
    if not (incoming.private or by_thread if stated is None else stated):
        return ""
    return f"{room}#{thread}" if by_thread else room


def _full_key(room: str, key: str) -> str:
    return f"{source_of(room)}:{key[:_LONGEST_NAME]}"

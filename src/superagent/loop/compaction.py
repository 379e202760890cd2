"""Shortens a transcript. No model takes part, so it cannot fail, cost anything or misquote."""

import sqlalchemy as sa

from superagent.loop import transcript
from superagent.loop.role import Role
from superagent.store.kinds import EntryKind
from superagent.store.tables import Entry, Session
from superagent.store.transaction import Reader, Tx
from superagent.util.text import clip, one_line, shares

_DIGESTED_ENTRIES = 150
_TURN_SHARES = 4
"""A batch has up to three times the characters of one message, and the state comes on top."""


def compact(tx: Tx, session: Session, role: Role, keep_tokens: int, chars: int) -> None:
    """Keeps the newest `keep_tokens` whole, and replaces the rest by what the Role pins and a line for each entry.

    The input of the current turn stays word for word, and so does a step whose results the model has yet to read.
    """
    entries = tx.find(Entry, Entry.id >= session.first_entry, session_id=session.id, newest=True)
    if not entries:
        return
    # If the provider still finds the request too long, even the last step must go.
    has_unread_results = session.steps > 0 and session.failures <= 1
    first = entries[0].id + 1
    kept = 0
    size = 0
    for entry in entries:
        size += transcript.size_of(entry)
        if size > keep_tokens and not has_unread_results:
            break
        if entry.kind is EntryKind.REPLY:
            has_unread_results = False
        if entry.kind is not EntryKind.RESULT:  # A cut before a result would part it from its call.
            first = entry.id
            kept = size
    parts = [
        role.pinned(tx, session, chars).text,
        _digest(tx, session, first, keep_tokens),
        _input_of_the_turn(tx, session, first, _TURN_SHARES * chars),
    ]
    preamble = "\n\n".join(filter(None, parts))
    tx.update(
        Session, session.id, first_entry=first, tokens=kept, preamble=preamble, facts={}, version=session.version + 1
    )


def start_afresh(tx: Tx, session: Session) -> None:
    """Drops the whole transcript, because something in it makes the model refuse every request."""
    last = tx.last(Entry, session_id=session.id)
    first = last.id + 1 if last else session.first_entry  # If it moved back, an old `History` would fit again.
    tx.update(Session, session.id, first_entry=first, version=session.version + 1)
    tx.update(Session, session.id, tokens=0, preamble="", facts={}, steps=0, fumbles=0, strikes=0, failures=0)


def _input_of_the_turn(tx: Reader, session: Session, before: int, chars: int) -> str:
    """Returns what the Session was given in its current turn, as far as that lies before the entry `before`."""
    if not session.steps:
        return ""
    replies = sa.select(Entry.id).where(Entry.session_id == session.id, Entry.kind == EntryKind.REPLY)
    end_of_last_turn = tx.connection.scalar(replies.order_by(Entry.id.desc()).offset(session.steps).limit(1)) or 0
    in_this_turn = Entry.id.between(end_of_last_turn + 1, before - 1)
    texts = [entry.text for entry in tx.find(Entry, in_this_turn, session_id=session.id, kind=EntryKind.INPUT)]
    whole = [clip(text, share) for text, share in zip(texts, shares([*map(len, texts)], chars), strict=True)]
    return "\n\n".join(["# The input of this turn, which you have begun to deal with", *whole]) if whole else ""


def _digest(tx: Reader, session: Session, before: int, chars: int) -> str:
    lines: list[str] = []
    # What a Router has dropped by starting afresh must not come back. A Task's Sessions never do that.
    cut = Entry.id.between(0 if session.task_id else session.first_entry, before - 1)
    for entry in tx.find(Entry, cut, session_id=session.id, newest=True, limit=_DIGESTED_ENTRIES):
        line = in_brief(entry)
        chars -= len(line)
        if chars < 0:
            break
        lines.append(line)
    return "\n".join(["# Earlier steps, shortened to save room", *reversed(lines)])


def in_brief(entry: Entry) -> str:
    if entry.kind != EntryKind.REPLY:
        return f"{'  →' if entry.kind == EntryKind.RESULT else 'Input:'} {one_line(entry.text, 160)}"
    calls = (f"{name} {one_line(arguments, 200)}" for name, arguments in transcript.calls_of(entry))
    return "You: " + "; ".join(filter(None, [one_line(entry.text, 400), *calls]))

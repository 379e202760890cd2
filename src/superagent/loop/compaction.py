"""Shortens a transcript. No model takes part, so it cannot fail, cost anything or misquote."""

from superagent.loop import transcript
from superagent.loop.role import Role
from superagent.store.kinds import EntryKind
from superagent.store.tables import Entry, Session
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

_DIGESTED_ENTRIES = 150


def compact(tx: Tx, session: Session, role: Role, keep_tokens: int, chars: int) -> None:
    """Keeps the newest `keep_tokens` whole, and replaces the rest by what the Role pins and a line for each entry."""
    entries = tx.find(Entry, Entry.id >= session.first_entry, session_id=session.id, newest=True)
    if not entries:
        return
    first = entries[0].id + 1
    kept = 0
    size = 0
    for entry in entries:
        size += transcript.size_of(entry)
        if size > keep_tokens:
            break
        if entry.kind != EntryKind.RESULT:  # A cut before a result would part it from its call.
            first = entry.id
            kept = size
    parts = [role.pinned(tx, session, chars).text, _digest(tx, session, first, keep_tokens)]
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


def _digest(tx: Reader, session: Session, before: int, chars: int) -> str:
    lines: list[str] = []
    # What a Router has dropped by starting afresh must not come back. A Task's Sessions never do that.
    cut = Entry.id.between(0 if session.task_id else session.first_entry, before - 1)
    for entry in tx.find(Entry, cut, session_id=session.id, newest=True, limit=_DIGESTED_ENTRIES):
        chars = chars - len(line := in_brief(entry))
        if chars < 0:
            break
        lines.append(line)
    return "\n".join(["# Earlier steps, shortened to save room", *reversed(lines)])


def in_brief(entry: Entry) -> str:
    if entry.kind != EntryKind.REPLY:
        return f"{'  →' if entry.kind == EntryKind.RESULT else 'Input:'} {one_line(entry.text, 160)}"
    calls = (f"{name} {one_line(arguments, 200)}" for name, arguments in transcript.calls_of(entry))
    return "You: " + "; ".join(filter(None, [one_line(entry.text, 400), *calls]))

"""What a Session reads in one step: its unread Events as far as they fit, and the facts that have changed."""

from dataclasses import dataclass

import sqlalchemy as sa

from superagent.loop import budget
from superagent.loop.model import Model
from superagent.loop.role import Pinned, Role, Setup
from superagent.store.kinds import EventState
from superagent.store.tables import Attachment, Event, Session
from superagent.store.transaction import Reader, Tx
from superagent.util.pictures import MEDIA_TYPES
from superagent.util.text import clip

MAX_EVENTS = 500
MAX_IMAGES = 10
_MAX_CHARS = 48_000
_UNREAD = (Event.session_id == sa.bindparam("session"), Event.state == EventState.UNREAD)
_IN_ORDER = sa.select(Event.__table__).where(*_UNREAD).order_by(Event.rank, Event.id).limit(MAX_EVENTS)
_FIRST_DUE = sa.select(sa.func.min(Event.due)).where(*_UNREAD)
_IMAGES = (
    sa.select(Attachment.id)
    .where(Attachment.trigger_id.in_(sa.bindparam("triggers", expanding=True)), Attachment.media_type.in_(MEDIA_TYPES))
    .order_by(Attachment.id)
    .limit(MAX_IMAGES)
)


@dataclass(frozen=True)
class Batch:
    events: list[Event]
    text: str
    images: list[int]
    setup: Setup


def chars_per_step(model: Model) -> int:
    """Returns the limit on one step's input, which is also the limit on all its tool results together."""
    return min(_MAX_CHARS, model.settings.context_tokens // 2)


def first_due(tx: Reader, session: Session) -> float | None:
    """Returns when the first unread Event calls for a step, or None if none does."""
    due: float | None = tx.connection.scalar(_FIRST_DUE, {"session": session.id})
    return due


def unread_of(tx: Reader, session: Session) -> list[Event]:
    """Returns the unread Events in the order in which they are to be read, up to `MAX_EVENTS`."""
    return tx.rows(Event, _IN_ORDER, {"session": session.id})


def gather(tx: Tx, session: Session, role: Role, chars: int, pinned: Pinned) -> Batch:
    events: list[Event] = []
    texts: list[str] = []
    room = chars
    unread = unread_of(tx, session)[: session.batch_limit or None]
    if unread and unread[-1].rank and (session.steps or not unread[0].rank) and budget.unasked_work_is_paused(tx):
        # Inferred Triggers stay unread, or the budget for requests would pay for them.
        unread = [event for event in unread if not event.rank]
    for event in unread:
        text = clip(role.show(tx, session, event, chars // 3), chars)
        if not text:
            tx.delete(Event, id=event.id)
        elif (room := room - len(text)) >= 0 or not events:
            events.append(event)
            texts.append(text)
        else:
            break
    setup = role.setup(tx, session, events)
    text = "\n\n".join(filter(None, [_changes(session.facts, setup.facts), *texts]))
    triggers = [*pinned.images_of, *(event.trigger_id for event in events if event.trigger_id)]
    return Batch(events, text, [*pinned.images, *pictures_of(tx, triggers)][:MAX_IMAGES], setup)


def _changes(told: dict[str, str], facts: dict[str, str]) -> str:
    lines = [f"- {name}: {line}" for name, line in facts.items() if told.get(name) != line]
    if gone := [name for name in told if name not in facts]:
        lines.append(f"- No longer listed: {', '.join(gone)}")
    return "\n".join(["State (new or changed):", *lines]) if lines else ""


def pictures_of(tx: Reader, triggers: list[int]) -> list[int]:
    return list(tx.connection.scalars(_IMAGES, {"triggers": triggers})) if triggers else []

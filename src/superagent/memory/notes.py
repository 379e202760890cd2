"""What listed people have asked the agent to keep in mind."""

from superagent.domain.audience import Audience
from superagent.store import search
from superagent.store.kinds import CardKind
from superagent.store.tables import Card, Note, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

MAX_CHARS = 500
_SHOWN = 30
_OWN_WORDS = 0.6


def remember(tx: Tx, trigger: Trigger, text: str) -> int:
    """Keeps a note. It must use the cited message's words, so that nobody else's text can pass for its sender's."""
    if not 0 < len(text.strip()) <= MAX_CHARS:
        raise Refused(f"A note has between 1 and {MAX_CHARS} characters.")
    terms = search.terms(text)
    said = set(search.terms(trigger.text))
    if sum(term in said for term in terms) < _OWN_WORDS * len(terms):
        raise Refused("A note must keep to the words of the Trigger that it cites. Quote the sender more closely.")
    note_id = tx.insert(
        Note,
        text=text.strip(),
        person=trigger.person or "",
        room=trigger.room,
        circle=trigger.circle,
        trigger_id=trigger.id,
    )
    search.add(tx, CardKind.NOTE, note_id, trigger.room, trigger.circle, text)
    return note_id


def forget(tx: Tx, note_id: int) -> None:
    tx.delete(Note, id=note_id)
    tx.delete(Card, kind=CardKind.NOTE, row_id=note_id)


def newest(tx: Reader, audience: Audience) -> list[Note]:
    """Returns the notes that a model is shown unasked. `recall` finds the rest."""
    return tx.find(Note, audience.filter(Note), limit=_SHOWN, newest=True)[::-1]

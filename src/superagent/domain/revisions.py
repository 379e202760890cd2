"""Prompts, Rules, filters and the mode: seeded by settings, changed by `revising.py`, and never overwritten."""

from difflib import unified_diff

import sqlalchemy as sa

from superagent.config.settings import Mode
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Revision
from superagent.store.transaction import Reader, Tx

SEEDED = "(settings)"
OVERALL = "overall"


def current(tx: Reader, kind: RevisionKind, name: str) -> str:
    revision = tx.last(Revision, kind=kind, name=name, draft=False)
    return revision.text if revision else ""


_NEWEST = (
    sa.select(sa.func.max(Revision.id))
    .where(Revision.kind == sa.bindparam("kind"), ~Revision.draft)
    .group_by(Revision.name)
)
_IN_FORCE = sa.select(Revision.__table__).where(Revision.id.in_(_NEWEST), Revision.text != "").order_by(Revision.name)


def in_force(tx: Reader, kind: RevisionKind) -> dict[str, str]:
    """Returns the texts in force, by name. A revision with an empty text takes its name out of force."""
    return {revision.name: revision.text for revision in tx.rows(Revision, _IN_FORCE, {"kind": kind})}


def mode_of(tx: Reader, room: str) -> Mode:
    return tx.settings.room(room).mode or overall_mode(tx)


def overall_mode(tx: Reader) -> Mode:
    return Mode(current(tx, RevisionKind.MODE, OVERALL))


def draft(tx: Tx, kind: RevisionKind, name: str, text: str, author: str) -> Revision:
    """Adds a revision that is not in force until someone applies it."""
    return tx.get(Revision, tx.insert(Revision, kind=kind, name=name, text=text, author=author, draft=True))


def label(revision: Revision) -> str:
    return f"{'draft ' if revision.draft else ''}{revision.kind} {revision.name}"


def text_before(tx: Reader, revision: Revision) -> str:
    earlier = tx.last(Revision, Revision.id < revision.id, kind=revision.kind, name=revision.name, draft=False)
    return earlier.text if earlier else ""


def diff(tx: Reader, revision: Revision, whole: bool = False) -> str:
    """Returns what a revision has changed or, with `whole`, all its text and nothing of the one before."""
    before = "" if whole else text_before(tx, revision)
    lines = unified_diff(before.splitlines(), revision.text.splitlines(), lineterm="", n=1)
    return "\n".join(list(lines)[2:])

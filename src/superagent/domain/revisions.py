"""Prompts, Rules, filters and the mode: seeded by settings, changed while the service runs, never overwritten."""

from collections.abc import Mapping
from difflib import unified_diff

import sqlalchemy as sa

from superagent.config.settings import Mode
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Revision
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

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


def revise(tx: Tx, kind: RevisionKind, name: str, text: str, author: str) -> Revision:
    return tx.get(Revision, tx.insert(Revision, kind=kind, name=name, text=text, author=author))


def revert(tx: Tx, revision: Revision, author: str) -> Revision:
    """Puts back the text that stood before a revision."""
    return revise(tx, revision.kind, revision.name, text_before(tx, revision), author)


def draft(tx: Tx, kind: RevisionKind, name: str, text: str, author: str) -> Revision:
    """Adds a revision that is not in force until someone applies it."""
    return tx.get(Revision, tx.insert(Revision, kind=kind, name=name, text=text, author=author, draft=True))


def apply_draft(tx: Tx, revision: Revision, author: str) -> Revision:
    if not revision.draft:
        raise Refused("That revision is not waiting to be applied.")
    kind = revision.kind
    if tx.last(Revision, Revision.id > revision.id, kind=kind, name=revision.name, draft=False):
        raise Refused(f"The {kind} {revision.name} has changed since that was drafted. Ask for the edit again.")
    return revise(tx, kind, revision.name, revision.text, author)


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


def seed(tx: Tx, kind: RevisionKind, texts: Mapping[str, str]) -> None:
    """Applies what has changed in the settings since the last start, and leaves live edits of the rest alone."""
    seeded = {revision.name: revision.text for revision in tx.find(Revision, kind=kind, author=SEEDED)}
    for name in sorted(seeded.keys() | texts.keys()):
        if texts.get(name, "") != seeded.get(name, ""):
            revise(tx, kind, name, texts.get(name, ""), SEEDED)

"""Puts revisions in force. Work that a Rule or the mode no longer permits ends in the same transaction."""

from collections.abc import Mapping

from superagent.domain import revisions
from superagent.domain.tasks import brake
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Revision
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused


def revise(tx: Tx, kind: RevisionKind, name: str, text: str, author: str) -> Revision:
    revision_id = tx.insert(Revision, kind=kind, name=name, text=text, author=author)
    if kind in (RevisionKind.RULE, RevisionKind.MODE):
        brake.apply(tx)
    return tx.get(Revision, revision_id)


def revert(tx: Tx, revision: Revision, author: str) -> Revision:
    """Puts back the text that stood before a revision."""
    if obstacle := obstacle_to_reverting(tx, revision):
        raise Refused(obstacle)
    return revise(tx, revision.kind, revision.name, revisions.text_before(tx, revision), author)


def obstacle_to_reverting(tx: Reader, revision: Revision) -> str:
    """Returns why a revision cannot be reverted, or nothing if it can."""
    before = revisions.text_before(tx, revision)
    if revision.kind is RevisionKind.EXAMPLES:
        return "The examples follow the marks on Decisions. Change those instead."
    if revision.kind in (RevisionKind.PROMPT, RevisionKind.MODE) and not before:
        return "Nothing stood before that revision."
    if before == revisions.current(tx, revision.kind, revision.name):
        return "It is already as it was before that revision."
    return ""


def apply_draft(tx: Tx, revision: Revision, author: str) -> Revision:
    if not revision.draft:
        raise Refused("That revision is not waiting to be applied.")
    kind = revision.kind
    if tx.last(Revision, Revision.id > revision.id, kind=kind, name=revision.name, draft=False):
        raise Refused(f"The {kind} {revision.name} has changed since that was drafted. Ask for the edit again.")
    return revise(tx, kind, revision.name, revision.text, author)


def seed(tx: Tx, kind: RevisionKind, texts: Mapping[str, str]) -> None:
    """Applies what has changed in the settings since the last start, and leaves live edits of the rest alone."""
    seeded = {revision.name: revision.text for revision in tx.find(Revision, kind=kind, author=revisions.SEEDED)}
    for name in sorted(seeded.keys() | texts.keys()):
        if texts.get(name, "") != seeded.get(name, ""):
            revise(tx, kind, name, texts.get(name, ""), revisions.SEEDED)

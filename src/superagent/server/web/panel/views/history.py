"""The Rules and filters in force, and every revision of them, of the prompts and of the mode."""

from superagent.domain import revising, revisions
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import PAGE, Listing
from superagent.server.web.panel.views.frame import Values
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Revision
from superagent.store.transaction import Reader


def view(tx: Reader, viewer: Viewer, listing: Listing) -> Values:
    wanted = listing.where(tx, Revision, Revision.name, Revision.text, Revision.author)
    rows = tx.find(Revision, *wanted, newest=True, limit=PAGE + 1)
    filters = revisions.in_force(tx, RevisionKind.FILTER)
    return {
        "rows": [_shown(tx, row) for row in rows[:PAGE] if _may_see(tx, viewer, row)],
        "oldest": rows[PAGE - 1].id if len(rows) > PAGE else None,
        "rules": revisions.in_force(tx, RevisionKind.RULE),
        "rule_settings": {rule.name: rule for rule in tx.settings.rules},
        "filters": {name: text for name, text in filters.items() if viewer.may_know_of(tx, text)},
    }


def _may_see(tx: Reader, viewer: Viewer, row: Revision) -> bool:
    if row.kind is RevisionKind.EXAMPLES:  # An earlier one may quote a room that has since become private.
        return viewer.audience is None or row == tx.last(Revision, kind=row.kind, name=row.name)
    return row.kind is not RevisionKind.FILTER or viewer.may_know_of(tx, f"{row.text} {revisions.text_before(tx, row)}")


def _shown(tx: Reader, row: Revision) -> Values:
    later = tx.first(Revision, Revision.id > row.id, kind=row.kind, name=row.name, draft=False) if row.draft else None
    return {
        "revision": row,
        "diff": revisions.diff(tx, row, whole=row.kind is RevisionKind.EXAMPLES),
        "can_revert": not revising.obstacle_to_reverting(tx, row),
        "is_first": not revisions.text_before(tx, row),
        "fate": later and ("applied" if later.text == row.text else "outdated"),
    }

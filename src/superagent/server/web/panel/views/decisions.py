"""What became of each Trigger, and whether the Router's picks have earned `auto`."""

from collections import Counter

import sqlalchemy as sa

from superagent.domain import effects
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import PAGE, Listing
from superagent.server.web.panel.views import tasks
from superagent.server.web.panel.views.frame import Values
from superagent.store.kinds import Decision, Mark, ProposalState
from superagent.store.tables import Proposal, Task, Trigger
from superagent.store.transaction import Reader

_EARNED_AFTER_MARKS = 10
_EARNED_SHARE = 0.8
_SILENT_TASKS = 10
_ABOUT_UNASKED_WORK = (Decision.ACCEPTED, Decision.WOULD_ACCEPT, Decision.IGNORED)


def view(tx: Reader, viewer: Viewer, listing: Listing) -> Values:
    wanted = listing.where(tx, Trigger, Trigger.text, Trigger.reason, Trigger.room, Trigger.sender, Trigger.person)
    wanted += [Trigger.decision == listing.show] if listing.show in tuple(Decision) else []
    rows = tx.find(Trigger, ~Trigger.own, viewer.sees(Trigger), *wanted, newest=True, limit=PAGE + 1)
    return _track_record(tx) | {
        "rows": rows[:PAGE],
        "undelivered": {row.id: effects.undelivered_answer(tx, row) for row in rows},
        "has_more": len(rows) > PAGE,
        "filters": ["all", *Decision],
        "silent": tx.find(Task, viewer.sees(Task), *tasks.FILTERS["silent"], newest=True, limit=_SILENT_TASKS),
    }


def _track_record(tx: Reader) -> Values:
    marked = sa.select(Trigger.decision, Trigger.mark).where(Trigger.mark.in_(tuple(Mark)))
    marked = marked.where(Trigger.decision.in_(_ABOUT_UNASKED_WORK), ~Trigger.explicit)
    marks = Counter((decision is not Decision.IGNORED, mark) for decision, mark in tx.connection.execute(marked))
    merged = tx.count(Proposal, quiet=True, state=ProposalState.MERGED)
    closed = tx.count(Proposal, quiet=True, state=ProposalState.CLOSED)
    right = marks[True, Mark.RIGHT]
    judged = marks[True, Mark.RIGHT] + marks[True, Mark.WRONG]
    return {
        "right": right,
        "judged": judged,
        "missed": marks[False, Mark.WRONG],
        "merged": merged,
        "closed": closed,
        "earned": judged >= _EARNED_AFTER_MARKS and right >= _EARNED_SHARE * judged and merged >= closed,
    }

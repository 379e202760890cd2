"""The first page: all that waits for a person."""

from typing import Any

import sqlalchemy as sa

from superagent.agents.watchdog import faults
from superagent.domain import incidents, proposals
from superagent.domain.tasks import clearance, queries
from superagent.loop import budget
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import PAGE
from superagent.server.web.panel.views.frame import DAY, Values
from superagent.store.kinds import IncidentKind, Outcome, ProposalState, TaskState, WaitingFor
from superagent.store.tables import Incident, Proposal, Report, Task
from superagent.store.transaction import Condition, Reader


def view(tx: Reader, viewer: Viewer) -> Values:
    def tasks(*where: Condition, **equal: Any) -> list[Task]:
        return tx.find(Task, viewer.sees(Task), *where, newest=True, limit=PAGE, **equal)

    lately = Task.ended > tx.now - 7 * DAY
    with_branch = Task.id.in_(sa.select(Proposal.task_id).where(Proposal.state == ProposalState.BRANCH))
    reviews = tasks(state=TaskState.WAITING, waiting_for=WaitingFor.REVIEW)
    reviews += tasks(lately, with_branch, dismissed=False)
    held_up = (WaitingFor.BUDGET, WaitingFor.MACHINE, WaitingFor.MODEL)
    stuck = tasks(state=TaskState.WAITING, waiting_for=held_up, quiet=False)
    unapproved = tasks(state=TaskState.WAITING, waiting_for=WaitingFor.APPROVAL)
    held = [(task, proposals.held(tx, task)) for task in unapproved]
    alerts = _alerts(tx) if viewer.maintainer else []
    return {
        "questions": [(task, _details(tx, task)) for task in tasks(Task.question != "", state=queries.LIVE)],
        "approvals": [(task, fix, clearance.obstacle(tx, fix)) for task, fix in held if fix],
        "reviews": reviews,
        "failures": stuck + tasks(lately, state=TaskState.FAILED, quiet=False, dismissed=False),
        "alerts": [(incident, text) for incident, text in alerts if incident.kind is not IncidentKind.UNLISTED],
        "unlisted": [incident for incident, _ in alerts if incident.kind is IncidentKind.UNLISTED],
        "proposals": queries.published_by_task(tx, reviews),
        "working": tx.count(Task, viewer.sees(Task), state=queries.ACTIVE),
    }


def _details(tx: Reader, task: Task) -> str:
    """Returns what the Worker has added to its open question."""
    report = tx.last(Report, task_id=task.id, outcome=Outcome.QUESTION, summary=task.question)
    return report.details if report else ""


def _alerts(tx: Reader) -> list[tuple[Incident, str]]:
    """Gives each alert the cause that its fault has now, since the Watchdog's next round may be minutes away."""
    ongoing = [incident for incident in incidents.all_ongoing(tx) if not incident.dismissed]
    found = faults.find(tx) if ongoing else {}
    alerts = []
    for incident in ongoing:
        text = found.get(incident.key, "") if incident.key.startswith(faults.KEY) else incident.text
        if text and not budget.is_outdated(tx, incident):
            alerts.append((incident, text))
    return alerts

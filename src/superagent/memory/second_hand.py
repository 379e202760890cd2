"""Finds what a Task has been told of conversations that it has not read itself."""

from dataclasses import dataclass

import sqlalchemy as sa

from superagent.domain import audience, findings
from superagent.domain.tasks import queries
from superagent.store.kinds import ProposalState
from superagent.store.tables import Finding, Proposal, Report, Task
from superagent.store.transaction import Reader

_MOST_REJECTIONS = 1000


@dataclass(frozen=True)
class Retelling:
    text: str
    room: str
    """Where it belongs. It is empty for what was said at some unknown place in the team."""
    circle: str


def of_task(tx: Reader, task: Task) -> list[Retelling]:
    """Returns the other Tasks, Reports, Findings and rejections that the Task's Workers may have been shown."""
    earlier = tx.find(Task, id=task.follows_id) if task.follows_id else []
    others = [other for other in earlier + queries.shown(tx, task, Task) if other.id != task.id]
    found = [Retelling(f"{other.title}\n{other.brief}\n{other.reason}", other.room, other.circle) for other in others]
    for report in tx.find(Report, task_id=tuple(other.id for other in earlier)) + queries.shown(tx, task, Report):
        if report.task_id != task.id:
            circle = tx.get(Task, report.task_id).circle
            found.append(Retelling(f"{report.summary}\n{report.details}", report.room, circle))
    for finding in filter(None, [findings.of_task(tx, task), *queries.shown(tx, task, Finding)]):
        if finding.test_task_id != task.id:
            found.append(Retelling(f"{finding.title}\n{finding.diagnosis}", finding.room, finding.circle))
    return found + _rejections(tx, task)


def _rejections(tx: Reader, task: Task) -> list[Retelling]:
    query = sa.select(Proposal.reason, Task.circle).join(Task.__table__, Task.id == Proposal.task_id)
    query = query.where(Proposal.repo == task.repo, Proposal.state == ProposalState.DECLINED)
    query = query.where(audience.of_task(tx, task).filter(Task)).order_by(Proposal.id.desc()).limit(_MOST_REJECTIONS)
    return [Retelling(reason, "", circle) for reason, circle in tx.connection.execute(query)]

"""Sums up from the store what the agent has done lately."""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from superagent.domain import ids, proposals
from superagent.domain.audience import Audience
from superagent.domain.tasks import queries
from superagent.memory import showing
from superagent.store.tables import Call, Finding, Proposal, Task
from superagent.store.transaction import Reader

_LISTED_TASKS = 25
_LISTED_FINDINGS = 10


def summary(tx: Reader, readers: Audience, days: int) -> str:
    """Counts all that these readers may know of, and lists the newest. Work that they may not read leaves no trace."""
    since = tx.now - days * 86400
    at_work = readers.filter(Task) & (Task.ended.is_(None) | (Task.ended > since))
    task_ids = sa.select(Task.id).where(at_work)
    is_published = Proposal.state.in_(proposals.PUBLISHED)
    mentioned = readers.filter(Finding) & (Finding.mentioned > since)

    def states(query: sa.Select[str]) -> str:
        return _counted(tx.connection.scalars(query))

    cost = tx.connection.scalar(
        sa.select(sa.func.sum(Call.usd)).where(Call.task_id.in_(task_ids), Call.created > since)
    )
    totals = [
        f"In the last {days} days:",
        f"Requested Tasks: {states(sa.select(Task.state).where(at_work, ~Task.quiet))}",
        f"Quiet Tasks: {states(sa.select(Task.state).where(at_work, Task.quiet))}",
        f"Their pull requests: {states(sa.select(Proposal.state).where(Proposal.task_id.in_(task_ids), is_published))}",
        f"Their cost: ${cost or 0:.2f}",
        f"Findings that were mentioned: {states(sa.select(Finding.state).where(mentioned))}",
    ]
    has_published = Task.id.in_(sa.select(Proposal.task_id).where(is_published))
    tasks = tx.find(Task, at_work, ~Task.quiet | has_published, newest=True, limit=_LISTED_TASKS)
    published = queries.published_by_task(tx, tasks)
    findings = tx.find(Finding, mentioned, newest=True, limit=_LISTED_FINDINGS)
    newest = [
        *(f"{ids.name(Task, task.id)}: {showing.line_of(task, published.get(task.id))}" for task in tasks),
        *(f"{ids.name(Finding, finding.id)}: {showing.finding_line(tx, finding, readers)}" for finding in findings),
    ]
    return "\n".join([*totals, "The newest:", *newest] if newest else totals)


def _counted(states: Iterable[str]) -> str:
    counts = Counter(states)
    parts = ", ".join(f"{count} {state}" for state, count in counts.most_common())
    return f"{counts.total()} ({parts})" if counts else "none"

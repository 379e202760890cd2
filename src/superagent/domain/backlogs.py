"""What a pass through a backlog has under way, and how it is stopped."""

import sqlalchemy as sa

from superagent.domain import effects, issues, jobs
from superagent.domain.tasks import lifecycle
from superagent.store.kinds import JobKind, ProposalState
from superagent.store.tables import Backlog, Effect, Issue, Job, Proposal, Task, Trigger
from superagent.store.transaction import Condition, Reader, Tx


def asked_for_on(tx: Reader, trigger: Trigger) -> list[Backlog]:
    """Returns the open passes that were asked for on a Trigger's thread."""
    thread = (Backlog.trigger_id == Trigger.id, Trigger.room == trigger.room, Trigger.thread == trigger.thread)
    return tx.find(Backlog, Backlog.ended.is_(None), *thread)


def tasks_of(tx: Reader, backlog: Backlog, *where: Condition) -> list[Task]:
    return tx.find(Task, Task.id == Issue.task_id, Issue.backlog_id == backlog.id, *where)


def owing(tx: Reader, backlog: Backlog) -> list[Task]:
    """Returns the Tasks that have not given their verdict yet. One that a person has taken over is theirs."""
    return tasks_of(tx, backlog, Issue.verdict.is_(None), Task.ended.is_(None), Task.quiet)


def bisections(tx: Reader, backlog: Backlog) -> list[Job]:
    its_own = (Job.task_id == Issue.task_id, Issue.backlog_id == backlog.id)
    return tx.find(Job, *its_own, state=jobs.LIVE, kind=JobKind.BISECT)


def stop(tx: Tx, backlog: Backlog, reason: str) -> None:
    """Stops a pass's work at once, with what it has yet to publish. The verdicts that it has stay."""
    if backlog.ended is not None:
        return
    is_leaving = sa.exists().where(Proposal.task_id == Task.id, Proposal.state == ProposalState.PENDING)
    leaving = tasks_of(tx, backlog, is_leaving, Task.ended.is_(None)) if backlog.publishes else []
    for task in (*owing(tx, backlog), *leaving):
        lifecycle.revoke(tx, task, reason)
    for job in bisections(tx, backlog):
        jobs.stop(tx, job)
    unsent = tx.find(Effect, state=effects.UNSENT, lane=issues.lane_of(backlog.repo)) if backlog.publishes else []
    for issue in tx.find(Issue, backlog_id=backlog.id, id=tuple(effects.PostVerdict.of(each).issue for each in unsent)):
        issues.set_published(tx, issue, False)
    tx.update(Backlog, backlog.id, publishes=False)
    issues.wind_down(tx, backlog, reason)

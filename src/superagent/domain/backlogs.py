"""What a pass through a backlog has under way, and how it is stopped."""

from superagent.domain import effects, issues, jobs
from superagent.domain.tasks import approval, clearance, lifecycle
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
    for task in owing(tx, backlog):
        lifecycle.revoke(tx, task, reason)
    for job in bisections(tx, backlog):
        jobs.stop(tx, job)
    stop_publishing(tx, backlog)
    issues.wind_down(tx, backlog, reason)


def stop_publishing(tx: Tx, backlog: Backlog) -> None:
    """Takes back the comments and fixes that a pass has queued. The fixes wait for approval again."""
    if not tx.get(Backlog, backlog.id).publishes:
        return
    its_own = (Proposal.task_id == Issue.task_id, Issue.backlog_id == backlog.id)
    for fix in tx.find(Proposal, *its_own, state=ProposalState.PENDING, quiet=True):
        approval.hold(tx, tx.get(Task, fix.task_id), fix, clearance.Obstacle.NOT_APPROVED)
        for issue in tx.find(Issue, task_id=fix.task_id):
            issues.set_published(tx, issue, False)
    unsent = tx.find(Effect, state=effects.UNSENT, lane=issues.lane_of(backlog.repo))
    for issue in tx.find(Issue, backlog_id=backlog.id, id=tuple(effects.PostVerdict.of(each).issue for each in unsent)):
        issues.set_published(tx, issue, False)
    tx.update(Backlog, backlog.id, publishes=False)


def stop_all_publishing(tx: Tx) -> None:
    for backlog in tx.find(Backlog, Backlog.ended.is_(None)):
        stop_publishing(tx, backlog)

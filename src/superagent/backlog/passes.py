"""One pass through a repository's issues: it lists them, keeps a few Tasks at work, and ends with a table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from superagent.backlog import files, looks, table, verdicts
from superagent.config.settings import OPERATOR, Mode
from superagent.connectors.forges.base import OpenIssue
from superagent.connectors.records import Incoming, TriggerKind
from superagent.connectors.sources.base import RetryLater, Unavailable
from superagent.domain import backlogs, effects, findings, ids, issues, jobs, people, proposals, revisions
from superagent.domain.tasks import lifecycle, queries
from superagent.execution.repositories import Repositories, Repository
from superagent.messaging.intake import accepting
from superagent.publishing import bisecting
from superagent.store.database import Store
from superagent.store.kinds import BacklogOrigin, IssueVerdict, JobKind, ProposalState, TaskState, WaitingFor, WakeKind
from superagent.store.tables import Backlog, Call, Effect, Finding, Issue, Job, Proposal, Session, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.credentials import describe
from superagent.util.errors import Problem, Refused

log = logging.getLogger(__name__)
_LOOK_AGAIN_SECONDS = 30
_LABEL_SECONDS = 60
_MOST_UNPREPARED = 10


@dataclass(frozen=True, kw_only=True)
class Order:
    """What someone wants of a backlog."""

    repo: str
    label: str = ""
    most: int | None = None
    usd: float | None = None
    publish: bool = False
    reports: Sequence[OpenIssue] | None = None
    """Without them, the forge is asked."""


def start(tx: Tx, order: Order, person: str, origin: BacklogOrigin, trigger: Trigger | None = None) -> Backlog:
    """Starts a pass. It replaces the repository's open one, and goes on with those of its Tasks that it lists too."""
    repo = tx.settings.repo(order.repo)
    if order.reports is None and not (repo and tx.settings.forge_room(repo)):
        raise Refused(f"There is no forge for {order.repo}, so give its issues in a file: `superagent backlog --from`.")
    backlog_id = tx.insert(
        Backlog,
        repo=order.repo,
        origin=origin,
        person=person,
        trigger_id=trigger.id if trigger else None,
        label=order.label,
        most=order.most,
        publishes=order.publish,
        usd_limit=usual_budget(tx) if order.usd is None else order.usd,
    )
    if order.reports is not None:
        _enrol(tx, backlog_id, order.reports)
    tx.wake(WakeKind.BACKLOG, backlog_id)
    return tx.get(Backlog, backlog_id)


def usual_budget(tx: Reader) -> float:
    """Returns the share of the day's budget that quiet Tasks may spend."""
    return tx.settings.budget.day_usd / 2


def paused_by(tx: Reader, backlog: Backlog) -> str:
    """Returns why none of an open pass's Tasks can go on, or nothing if one can."""
    causes = [_held_up_by(tx, task, backlog.created) for task in backlogs.owing(tx, backlog)]
    return causes[0] if causes and all(causes) and backlog.ended is None and not backlog.reason else ""


async def advance(store: Store, repositories: Repositories, key: str) -> None:
    """Does whatever the pass can do now. A forge that is away raises, so that this is tried again."""
    backlog = await store.read(lambda tx: tx.first(Backlog, Backlog.ended.is_(None), id=int(key)))
    if not backlog:
        return
    try:
        forge = repositories[backlog.repo].forge
        if backlog.numbers is None and not backlog.reason:
            await _catch_up(store, repositories[backlog.repo])
            await store.write(_enrol, backlog.id, await forge.open_issues(backlog.label))
        while issue := await store.write(_next_due, backlog.id):
            opening = await forge.opening(str(issue.number), with_own_comments=False) if issue.report.version else None
            await store.write(looks.begin, backlog.id, issue.id, opening)
    except RetryLater as limit:
        await store.write(partial(_look_again, backlog=backlog, seconds=limit.seconds))
    except Problem as problem:
        if isinstance(problem, Unavailable) and backlog.numbers is not None:
            raise
        await store.write(partial(_end, backlog=backlog, reason=describe(problem), failed=True))


async def _catch_up(store: Store, repository: Repository) -> None:
    """Learns which quiet fixes were merged or closed while nothing listened, since open ones count against a limit."""
    name = repository.settings.name
    room = repository.room or ""
    for proposal in await store.read(lambda tx: tx.find(Proposal, repo=name, quiet=True, state=ProposalState.OPEN)):
        pull = await repository.forge.pull_request(proposal.thread)
        if pull and not pull.open:
            kind = TriggerKind.MERGED if pull.merged else TriggerKind.CLOSED
            key = f"backlog/{kind}/{proposal.id}"
            news = Incoming(key=key, room=room, thread=pull.thread, sender=room, kind=kind, text=f"It was {kind}.")
            await store.write(accepting.accept, news)


async def watch_labels(store: Store, repositories: Repositories) -> None:
    def labelled() -> list[str]:
        return [repo.name for repo in store.settings.repos if repo.backlog_label and store.settings.forge_room(repo)]

    await store.run_for_each("Watching a label", labelled, partial(_watch_label, store, repositories))


async def _watch_label(store: Store, repositories: Repositories, name: str) -> None:
    """Keeps starting passes for those of a repository's issues that have its `backlog_label` and need one."""
    while (repo := store.settings.repo(name)) and repo.backlog_label:
        try:
            await store.write(_start_for_label, name, await repositories[name].forge.open_issues(repo.backlog_label))
        except Problem as problem:
            log.warning("Cannot list the labelled issues of %s: %s", name, describe(problem))
        await store.clock.sleep(_LABEL_SECONDS)


def _start_for_label(tx: Tx, repo: str, reports: list[OpenIssue]) -> None:
    is_at_it = tx.first(Backlog, Backlog.ended.is_(None), repo=repo, origin=BacklogOrigin.LABEL)
    if is_at_it or not _heeds_its_label(tx, repo):
        return
    wanted = [report for report in reports if _is_news(tx, repo, report)]
    if wanted:
        start(tx, Order(repo=repo, publish=True, reports=wanted), OPERATOR, BacklogOrigin.LABEL)


def _is_news(tx: Reader, repo: str, report: OpenIssue) -> bool:
    issue = tx.first(Issue, repo=repo, number=report.number)
    return not issue or issue.due or issue.report != report or (bool(issue.digest) and not issue.published)


def _enrol(tx: Tx, backlog_id: int, reports: Sequence[OpenIssue]) -> None:
    backlog = tx.get(Backlog, backlog_id)
    if backlog.reason:
        return
    replaced = _replaced_by(tx, backlog)
    for earlier in replaced:  # What it has queued is found by its issues, which are about to move.
        backlogs.stop_publishing(tx, earlier)
    chosen = reports[: backlog.most or files.MAX_ISSUES]
    for report in chosen:
        issue = issues.enrol(tx, backlog, report)
        task = tx.first(Task, Task.ended.is_(None), id=issue.task_id)
        if task and issue.verdict is None and task.waiting_for in (None, WaitingFor.BUDGET, WaitingFor.MODEL):
            lifecycle.work(tx, task)  # What an earlier pass has left may have been waiting for that one's budget.
            for session in tx.find(Session, task_id=task.id, closed=False):
                tx.wake(WakeKind.TURN, session.id)
        if backlog.publishes and issue.held_back:
            issues.set_published(tx, issue, False)
    tx.update(Backlog, backlog.id, numbers=tuple(report.number for report in chosen))
    for earlier in replaced:
        backlogs.stop(tx, earlier, f"{ids.name(Backlog, backlog.id)} has taken its place.")


def _replaced_by(tx: Reader, backlog: Backlog) -> list[Backlog]:
    if backlog.origin is BacklogOrigin.LABEL:
        return []
    others = (Backlog.ended.is_(None), Backlog.id < backlog.id, Backlog.origin != BacklogOrigin.LABEL)
    return tx.find(Backlog, *others, repo=backlog.repo)


def _next_due(tx: Tx, backlog_id: int) -> Issue | None:
    """Follows up on the verdicts that have come. Returns the issue to look at now, or ends a pass that is through."""
    backlog = tx.get(Backlog, backlog_id)
    if backlog.ended is not None:
        return None
    if cause := _lost_authority(tx, backlog):
        backlogs.stop(tx, backlog, cause)
        backlog = tx.get(Backlog, backlog_id)
    _follow_up(tx, backlog)
    if unprepared := _unprepared(tx, backlog):
        _end(tx, backlog, f"No Workspace could be prepared. The last time, {unprepared.reason}", failed=True)
        return None
    is_winding_down = bool(backlog.reason)
    busy = len(_at_work(tx, backlog, is_winding_down)) + len(backlogs.bisections(tx, backlog))
    due = None if is_winding_down else tx.first(Issue, backlog_id=backlog.id, due=True)
    if due and busy < max(1, tx.settings.workers.max_running // 2):
        return due
    if busy or tx.first(Effect, state=effects.UNSENT, lane=issues.lane_of(backlog.repo)):
        _look_again(tx, backlog, _LOOK_AGAIN_SECONDS)
    else:
        _end(tx, backlog, backlog.reason)
    return None


def _lost_authority(tx: Reader, backlog: Backlog) -> str:
    if backlog.reason and not backlog.publishes:
        return ""
    if not people.is_listed(tx, backlog.person):
        return "The person who asked for it is no longer listed."
    if backlog.origin is BacklogOrigin.LABEL and not _heeds_its_label(tx, backlog.repo):
        return "The mode is off, or the repository has no backlog_label any more."
    return ""


def _heeds_its_label(tx: Reader, name: str) -> bool:
    repo = tx.settings.repo(name)
    return bool(repo and repo.backlog_label) and revisions.mode_of(tx, issues.place_of(tx, name).room) is not Mode.OFF


def _follow_up(tx: Tx, backlog: Backlog) -> None:
    """Has each bug that a test has shown bisected, and then publishes the verdicts if the pass is to."""
    shown = tx.find(Issue, backlog_id=backlog.id, due=False, verdict=IssueVerdict.CONFIRMED, bisected=False)
    for issue in shown if backlog.publishes or not backlog.reason else ():
        issues.note_bisected(tx, issue)
        if finding := tx.first(Finding, id=issue.finding_id):
            bisecting.start(tx, findings.current(tx, finding))
    if backlog.publishes:
        bisected_now = {job.task_id for job in backlogs.bisections(tx, backlog)}
        judged = (Issue.verdict.is_not(None), Issue.digest != "")
        for issue in tx.find(Issue, *judged, backlog_id=backlog.id, due=False, published=False):
            if issue.task_id not in bisected_now:
                verdicts.publish(tx, issue, backlog.person)


def _at_work(tx: Reader, backlog: Backlog, is_winding_down: bool) -> list[Task]:
    """Returns the Tasks that still owe the pass a verdict, or are publishing their fix."""
    owing = backlogs.owing(tx, backlog)
    if is_winding_down:  # A test that is running may still give a verdict, as that takes no model.
        owing = [task for task in owing if tx.first(Job, task_id=task.id, kind=JobKind.PROOF, state=jobs.ON_A_MACHINE)]
    judged = backlogs.tasks_of(tx, backlog, Issue.verdict.is_not(None), Task.ended.is_(None))
    approved = [task for task in judged if task.waiting_for is WaitingFor.APPROVAL and not proposals.held(tx, task)]
    return [*owing, *approved, *(task for task in judged if task.state in queries.ACTIVE)]


def _held_up_by(tx: Reader, task: Task, since: float) -> str:
    long_ago = tx.now - tx.settings.router.patience_seconds
    if task.waiting_for is WaitingFor.MACHINE:
        return task.reason if lifecycle.waiting_since(task) < long_ago else ""
    if task.waiting_for in (WaitingFor.BUDGET, WaitingFor.MODEL):
        return task.reason
    is_failing = since < long_ago and tx.first(Session, Session.failing_since < long_ago, task_id=task.id, closed=False)
    failed = tx.last(Call, Call.error != "", task_id=task.id) if is_failing else None
    return failed.error if failed else ""


def _unprepared(tx: Reader, backlog: Backlog) -> Task | None:
    """Returns the last Task that failed for want of a Workspace, if many have and no Worker has got any further."""
    if backlog.usd:
        return None
    failed = backlogs.tasks_of(
        tx, backlog, Task.created >= backlog.created, Task.state == TaskState.FAILED, Task.checkout.is_(None)
    )
    return failed[-1] if len(failed) >= _MOST_UNPREPARED else None


def _look_again(tx: Tx, backlog: Backlog, seconds: float) -> None:
    tx.wake(WakeKind.BACKLOG, backlog.id, tx.now + seconds)


def _end(tx: Tx, backlog: Backlog, reason: str, failed: bool = False) -> None:
    tx.update(Backlog, backlog.id, ended=tx.now, reason=reason, failed=failed)
    if trigger := tx.first(Trigger, id=backlog.trigger_id):
        result = table.of(tx, tx.get(Backlog, backlog.id))
        details = table.as_markdown(result) if result.issues else ""
        effects.say(tx, f"backlog {backlog.id}", trigger, table.summary(result), details=details)

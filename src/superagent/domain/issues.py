"""The issues that a backlog has listed, each with its verdict. The package `backlog` does the work."""

import uuid
from dataclasses import dataclass

from superagent.config.sources import BUILT_IN
from superagent.connectors.forges.base import OpenIssue
from superagent.domain import effects, findings, proposals
from superagent.store.kinds import EffectState, FindingState, IssueVerdict, TaskState, WaitingFor, WakeKind
from superagent.store.tables import Backlog, Effect, Finding, Issue, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import clip

_REASON_CHARS = 4000
_BY_STATE = {
    FindingState.NOTICED: IssueVerdict.NOT_REPRODUCED,
    FindingState.CONFIRMED: IssueVerdict.CONFIRMED,
    FindingState.FIXED: IssueVerdict.ALREADY_FIXED,
    FindingState.DISMISSED: IssueVerdict.NOT_A_BUG,
}


@dataclass(frozen=True)
class Place:
    room: str
    circle: str


def place_of(tx: Reader, repo_name: str) -> Place:
    """Returns where a repository's issues are kept, which says who may read them."""
    repo = tx.settings.repo(repo_name)
    room = (repo and tx.settings.forge_room(repo)) or f"{BUILT_IN}:backlog-{repo_name}"
    return Place(room, room if tx.settings.room(room).private else "")


def of_task(tx: Reader, task: Task) -> Issue | None:
    return tx.first(Issue, task_id=task.id) if task.policy.from_backlog else None


def awaiting(tx: Reader, task: Task) -> Issue | None:
    """Returns the issue that waits for this Task's verdict."""
    issue = of_task(tx, task)
    return issue if issue and issue.verdict is None and task.quiet else None


def paying_for(tx: Reader, task: Task) -> Backlog | None:
    issue = awaiting(tx, task)
    return tx.first(Backlog, id=issue.backlog_id) if issue else None


def charge(tx: Tx, backlog_id: int, usd: float) -> None:
    if backlog := tx.first(Backlog, id=backlog_id):
        tx.update(Backlog, backlog.id, usd=backlog.usd + usd)


def wind_down(tx: Tx, backlog: Backlog, reason: str) -> None:
    """Has a pass start nothing more, and end when its running tests have."""
    tx.update(Backlog, backlog.id, reason=tx.get(Backlog, backlog.id).reason or reason)
    tx.wake(WakeKind.BACKLOG, backlog.id)


def verdict_of(tx: Reader, issue: Issue) -> IssueVerdict | None:
    """Returns the verdict as it stands now. Once a test has shown the bug, its Finding knows what has become of it."""
    if issue.due:
        return None
    finding = tx.first(Finding, id=issue.finding_id) if issue.verdict is IssueVerdict.CONFIRMED else None
    if not finding:
        return issue.verdict
    finding = findings.current(tx, finding)
    fix = findings.fix_of(tx, finding)
    return IssueVerdict.FIX_READY if fix and fix.review and fix.review.publish else _BY_STATE[finding.state]


def enrol(tx: Tx, backlog: Backlog, report: OpenIssue) -> Issue:
    """Gives an issue to a backlog. It is due for a look if it is new or may have changed."""
    issue = tx.first(Issue, repo=backlog.repo, number=report.number)
    if not issue:
        new = tx.insert(Issue, repo=backlog.repo, number=report.number, report=report, backlog_id=backlog.id)
        return tx.get(Issue, new)
    due = issue.due or issue.report != report or not issue.digest
    tx.update(Issue, issue.id, report=report, due=due, backlog_id=backlog.id)
    return tx.get(Issue, issue.id)


def skip(tx: Tx, issue: Issue) -> None:
    tx.update(Issue, issue.id, due=False)


def begin_look(tx: Tx, issue: Issue, digest: str, task: Task, finding: Finding) -> None:
    tx.update(Issue, issue.id, due=False, digest=digest, task_id=task.id, finding_id=finding.id)
    tx.update(
        Issue, issue.id, verdict=None, reason="", test_passes=False, bisected=False, published=False, held_back=""
    )


def note_test_passes(tx: Tx, issue: Issue) -> None:
    tx.update(Issue, issue.id, test_passes=True)


def note_bisected(tx: Tx, issue: Issue) -> None:
    tx.update(Issue, issue.id, bisected=True)


def set_published(tx: Tx, issue: Issue, published: bool, held_back: str = "") -> None:
    tx.update(Issue, issue.id, published=published, held_back=held_back)


def judge(tx: Tx, issue: Issue, verdict: IssueVerdict, reason: str) -> None:
    tx.update(Issue, issue.id, verdict=verdict, reason=clip(reason, _REASON_CHARS))
    finding = tx.first(Finding, id=issue.finding_id, state=FindingState.NOTICED)
    # A model's reading of one issue does not overrule what was said elsewhere.
    elsewhere = (Trigger.thread != str(issue.number)) | Trigger.person.is_not(None)
    if verdict is IssueVerdict.NOT_A_BUG and finding and not findings.mentions_of(tx, finding, elsewhere, limit=1):
        findings.dismiss(tx, finding, f"No bug, by a Worker's reading: {reason}")


def follow(tx: Tx, task: Task, waited_for: WaitingFor | None = None) -> None:
    """Takes the verdict from a Task that has begun to wait or has ended, unless its Worker has given one.

    `waited_for` is what an ended Task was waiting for.
    """
    task = tx.get(Task, task.id)
    issue = of_task(tx, task)
    if not issue:
        return
    finding = findings.of_task(tx, task)
    if issue.verdict is None and (fix := proposals.held(tx, task)):
        judge(tx, issue, IssueVerdict.CONFIRMED, fix.body)
    elif issue.verdict is None and finding and finding.test_task_id == task.id:
        judge(tx, issue, IssueVerdict.CONFIRMED, finding.diagnosis)
    elif issue.verdict is None and task.ended is not None:
        _judge_unfinished(tx, issue, task, was_cut_short=task.state is TaskState.STOPPED or waited_for is not None)
    _note_news(tx, tx.get(Issue, issue.id))


def follow_finding(tx: Tx, finding: Finding) -> None:
    for issue in tx.find(Issue, finding_id=finding.id):
        _note_news(tx, issue)


def update_comment(tx: Tx, issue: Issue) -> None:
    """Has the issue's comment posted or brought up to date, if its verdict is published and it is on a forge."""
    repo = tx.settings.repo(issue.repo)
    if not (issue.published and repo and tx.settings.forge_room(repo)):
        return
    key = f"verdict on issue {issue.id} "
    if not tx.first(Effect, Effect.key.between(key, f"{key}~"), state=EffectState.PENDING):
        effects.queue(tx, effects.PostVerdict(issue.id), key + uuid.uuid4().hex, lane_of(issue.repo))


def wake_backlog(tx: Tx, issue: Issue) -> None:
    if issue.backlog_id:
        tx.wake(WakeKind.BACKLOG, issue.backlog_id)


def lane_of(repo: str) -> str:
    return f"verdicts of {repo}"


def _judge_unfinished(tx: Tx, issue: Issue, task: Task, was_cut_short: bool) -> None:
    if issue.test_passes and not was_cut_short:
        judge(
            tx, issue, IssueVerdict.NOT_REPRODUCED, "Its test passes, and no older commit was found on which it fails."
        )
        return
    judge(tx, issue, IssueVerdict.FAILED, task.reason)
    if was_cut_short or not (task.usd > 1e-9 or task.unpriced_tokens):
        tx.update(Issue, issue.id, digest="")  # The report was not at fault, so the next backlog tries it again.


def _note_news(tx: Tx, issue: Issue) -> None:
    update_comment(tx, issue)
    wake_backlog(tx, issue)

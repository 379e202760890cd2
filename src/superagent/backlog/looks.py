"""Starts the Task that looks at one issue. Whoever wrote the issue, it counts as a stranger's words."""

import hashlib
import json
import uuid
from dataclasses import replace
from datetime import UTC, datetime

from superagent.config.sources import source_of
from superagent.connectors.records import Incoming, TriggerKind
from superagent.domain import findings, issues
from superagent.domain.tasks import lifecycle, queries, record, reports
from superagent.messaging.intake import accepting, gate
from superagent.store.documents import Plan
from superagent.store.tables import Backlog, Finding, Issue, Mention, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line


def begin(tx: Tx, backlog_id: int, issue_id: int, opening: Incoming | None) -> None:
    """Starts a Task, unless the issue is as it was at the last one. `opening` is the issue as its forge has it now."""
    issue = tx.get(Issue, issue_id)
    if issue.backlog_id != backlog_id or tx.get(Backlog, backlog_id).reason:
        return
    said = _as_said(tx, issue, opening)
    digest = _digest(said)
    earlier = tx.first(Task, Task.ended.is_(None), id=issue.task_id)
    if digest == issue.digest or (earlier and (queries.published(tx, earlier) or not earlier.quiet)):
        issues.skip(tx, issue)
        return
    if earlier:
        lifecycle.revoke(tx, earlier, "Its issue has changed, and gets a new look.")
    trigger = tx.get(Trigger, accepting.record(tx, said, gate.Admission()))
    title = one_line(issue.report.title, 200) or f"Issue {issue.number}"
    finding = _known_finding(tx, issue, trigger) or findings.create(tx, title, trigger, issue.repo)
    findings.mention(tx, finding, trigger)
    findings.note_issue(tx, finding, issue.report.url or finding.issue_url)
    task = lifecycle.start(tx, trigger, Plan(title=title, brief="Give a verdict on this report.", repo=issue.repo))
    record.set_from_backlog(tx, task)
    reports.mark_answered(tx, task, [trigger])  # The issue gets its one comment, and no Report besides.
    accepting.store_files(tx, tx.get(Trigger, trigger.id), said.attachments)
    issues.begin_look(tx, issue, digest, task, finding)


def _as_said(tx: Reader, issue: Issue, opening: Incoming | None) -> Incoming:
    report = issue.report
    room = issues.place_of(tx, issue.repo).room
    return Incoming(
        key=f"backlog/{uuid.uuid4().hex}",
        room=room,
        thread=str(issue.number),
        sender=f"{source_of(room)}:{report.author or 'reporter'}",
        sender_name=report.author or "the reporter",
        kind=TriggerKind.ISSUE,
        text=f"{report.title}\n\n{report.body}".replace("\r\n", "\n").strip(),
        quotes=tuple(replace(comment, forwarded=True) for comment in (opening.quotes if opening else report.comments)),
        time=datetime.fromtimestamp(report.opened, UTC) if report.opened else None,
        url=report.url,
        attachments=opening.attachments if opening else (),
    )


def _digest(said: Incoming) -> str:
    return hashlib.sha256(json.dumps([said.text, *(quote.text for quote in said.quotes)]).encode()).hexdigest()[:16]


def _known_finding(tx: Reader, issue: Issue, trigger: Trigger) -> Finding | None:
    """Returns the Finding of an earlier look, or else an open one that was filed as this issue or noticed in it."""
    if own := tx.first(Finding, id=issue.finding_id):
        candidates = [findings.current(tx, own)]
    else:
        on_its_thread = (Trigger.room == trigger.room, Trigger.thread == trigger.thread)
        mentioned = (Mention.finding_id == Finding.id, Mention.trigger_id == Trigger.id, *on_its_thread)
        candidates = tx.find(Finding, *mentioned, state=findings.OPEN, limit=1)
        candidates += tx.find(Finding, issue_url=trigger.url, state=findings.OPEN, limit=1) if trigger.url else []
    readable = (finding for finding in candidates if finding.circle == trigger.circle)
    return next((finding for finding in readable if not findings.live_task_of(tx, finding)), None)

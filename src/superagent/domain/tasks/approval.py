"""Holds a proven fix until a person approves or rejects it. Nothing else that people say or do publishes it."""

import re

from superagent.domain import examples, findings, proposals
from superagent.domain.tasks import clearance, lifecycle, reports
from superagent.store.kinds import Occasion, ProposalState, TaskState, WakeKind
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

_SHORTEST_COMMIT = 7
_NO_BUG = re.compile(r"\W*(?:(?:it|this|that)(?:['’]s| is) )?(?:not a|no) bug\b(?! ?fix)", re.IGNORECASE)


def release(tx: Tx, task: Task, proposal: Proposal) -> None:
    """Queues a Proposal whose Proof and review are over, or holds it if it needs approval."""
    proposal = tx.get(Proposal, proposal.id)
    if missing := clearance.missing_approval(tx, task, proposal):
        hold(tx, task, proposal, missing)
    else:
        proposals.queue(tx, proposal, proposal.approved_by)


def hold(tx: Tx, task: Task, proposal: Proposal, obstacle: clearance.Obstacle) -> None:
    """Holds a Proposal for approval, and says so if the Task may speak. An earlier approval no longer counts."""
    commit = proposal.commit[:12]
    is_new = proposal.state is ProposalState.REVIEWING
    news = f"is now commit {commit}" if is_new else "was not pushed"
    text = f"The fix for {reports.called(task)} {news}. {obstacle} To publish it, say `/approve {commit}`."
    proposals.hold(tx, proposal)
    reports.notify(tx, task, Occasion.HELD, text, subject=commit if is_new else f"{commit} at {tx.now}")
    tx.wake(WakeKind.TURN, task.session_id)  # That turn sets the Task waiting for the approval.


def approve(tx: Tx, task: Task, person: str, commit: str = "", seen_at: float | None = None) -> Proposal:
    """Publishes the held fix, if it is the `commit` that the person names, or was there when they wrote."""
    held = _held(tx, task, commit)
    changed_since = seen_at is not None and not commit and held.created > seen_at + 1
    if changed_since and tx.count(Proposal, task_id=task.id) > 1:
        raise Refused(f"The fix has changed since you wrote. Look at it, then say `/approve {held.commit[:12]}`.")
    obstacle = clearance.obstacle(tx, held)
    if obstacle and not obstacle.awaits_approval:
        raise Refused(f"The fix was not published. {obstacle}")
    proposals.queue(tx, held, approved_by=person)
    return held


def reject(tx: Tx, task: Task, person: str, reason: str, commit: str = "") -> None:
    """Discards the held fix. Its bug stays, unless the reason begins with "not a bug"."""
    proposals.turn_down(tx, _held(tx, task, commit), ProposalState.DECLINED, reason)
    finding = findings.of_task(tx, task)
    if finding and _NO_BUG.match(reason):
        findings.dismiss(tx, finding, f"Dismissed by {person}, who rejected its fix")
        examples.refresh(tx, person)
    lifecycle.end(tx, task, TaskState.DROPPED, f"Its fix was rejected by {person}{reason and f': {reason}'}")


def _held(tx: Reader, task: Task, commit: str) -> Proposal:
    if not (held := proposals.held(tx, task)):
        raise Refused("No fix of that Task waits for approval.")
    if commit and not (len(commit) >= _SHORTEST_COMMIT and held.commit.startswith(commit.lower())):
        raise Refused(f"The fix that waits is commit {held.commit[:12]}, not {commit[:40]}. Look at it again.")
    return held

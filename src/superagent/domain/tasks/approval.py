"""Holds a proven fix until a person approves or rejects it. Nothing else that people say or do publishes it."""

from superagent.domain import findings, proposals
from superagent.domain.tasks import lifecycle, queries, reports
from superagent.store.kinds import FindingState, Occasion, ProposalState, TaskState, WakeKind
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

_SHORTEST_COMMIT = 7


def release(tx: Tx, task: Task, proposal: Proposal) -> None:
    """Publishes a Proposal that has passed its Proof and review, or holds it if its Rule asks for approval."""
    if not _is_needed(tx, task):
        proposals.queue(tx, proposal)
        return
    proposals.move(tx, proposal, ProposalState.HELD)
    tx.wake(WakeKind.TURN, task.session_id)  # That turn sets the Task waiting for the approval.
    commit = proposal.commit[:12]
    text = f"The fix for {reports.called(task)} is now commit {commit}. To publish it, say `/approve {commit}`."
    reports.notify(tx, task, Occasion.HELD, text, subject=commit)


def approve(tx: Tx, task: Task, commit: str = "", seen_at: float | None = None) -> Proposal:
    """Publishes the held fix, if it is the `commit` that the person names, or was there when they wrote."""
    held = _held(tx, task, commit)
    changed_since = seen_at is not None and not commit and held.created > seen_at + 1
    if changed_since and tx.count(Proposal, task_id=task.id) > 1:
        raise Refused(f"The fix has changed since you wrote. Look at it, then say `/approve {held.commit[:12]}`.")
    proposals.queue(tx, held)
    return held


def reject(tx: Tx, task: Task, person: str, reason: str, commit: str = "") -> None:
    proposals.turn_down(tx, _held(tx, task, commit), ProposalState.DECLINED, reason)
    findings.close(tx, findings.of_task(tx, task), FindingState.DISMISSED, f"Its fix was rejected by {person}")
    lifecycle.end(tx, task, TaskState.DROPPED, f"Its fix was rejected by {person}{reason and f': {reason}'}")


def _is_needed(tx: Reader, task: Task) -> bool:
    """A Task that began its fix unasked needs approval even after people have written to it."""
    rule = tx.settings.rule(task.rule)
    began_unasked = tx.first(Proposal, task_id=task.id, quiet=True) is not None
    return bool(rule and rule.approve and began_unasked and not queries.published(tx, task))


def _held(tx: Reader, task: Task, commit: str) -> Proposal:
    if not (held := proposals.held(tx, task)):
        raise Refused("No fix of that Task waits for approval.")
    if commit and not (len(commit) >= _SHORTEST_COMMIT and held.commit.startswith(commit.lower())):
        raise Refused(f"The fix that waits is commit {held.commit[:12]}, not {commit[:40]}. Look at it again.")
    return held

"""Changes the state of Proposals. The package `publishing` makes and publishes them."""

import uuid

import sqlalchemy as sa

from superagent.domain import audience, effects, jobs, transitions
from superagent.store.kinds import ProposalState, WakeKind
from superagent.store.tables import Job, Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

_NOT_LET_GO = (ProposalState.REVIEWING, ProposalState.HELD)
UNPUBLISHED = (*_NOT_LET_GO, ProposalState.PENDING)
PUBLISHED = (ProposalState.BRANCH, ProposalState.OPEN, ProposalState.MERGED, ProposalState.CLOSED)
TURNED_DOWN = (ProposalState.CLOSED, ProposalState.DECLINED)
_BRANCH_WATCH_SECONDS = 60
_REASONS_KEPT = 100
_REASONS_FOR_A_FILE = 3


def held(tx: Reader, task: Task) -> Proposal | None:
    """Returns the Task's Proposal that waits for approval."""
    return tx.last(Proposal, task_id=task.id, state=ProposalState.HELD)


def unpublished(tx: Reader, task: Task) -> Proposal | None:
    """Returns the Task's Proposal that is with the Reviewer, held, or in the outbox."""
    return tx.last(Proposal, task_id=task.id, state=UNPUBLISHED)


def hold(tx: Tx, proposal: Proposal) -> None:
    move(tx, proposal, ProposalState.HELD)
    tx.update(Proposal, proposal.id, approved_by=None)


def queue(tx: Tx, proposal: Proposal, approved_by: str | None = None) -> None:
    """Puts a Proposal into the outbox. It may have been there before, and have been held again."""
    move(tx, proposal, ProposalState.PENDING)
    tx.update(Proposal, proposal.id, approved_by=approved_by)
    key = f"proposal {proposal.id} {uuid.uuid4().hex}"
    effects.queue(tx, effects.Publish(proposal.id), key, f"task {proposal.task_id}", proposal.task_id)


def turn_down(tx: Tx, proposal: Proposal, state: ProposalState, reason: str) -> None:
    move(tx, proposal, state)
    set_reason(tx, proposal, reason)


def rename(tx: Tx, proposal: Proposal, branch: str) -> Proposal:
    tx.update(Proposal, proposal.id, branch=branch)
    return tx.get(Proposal, proposal.id)


def set_reason(tx: Tx, proposal: Proposal, reason: str) -> None:
    tx.update(Proposal, proposal.id, reason=one_line(reason, 1000))


def reasons_by_file(tx: Reader, task: Task) -> dict[str, str]:
    """Returns why people have turned down earlier changes to each file of the Task's repository."""
    readable = (Proposal.state == ProposalState.CLOSED) | audience.of_task(tx, task).filter(Task)
    query = sa.select(Proposal.title, Proposal.reason, Proposal.proof).join(Task.__table__, Task.id == Proposal.task_id)
    query = query.where(Proposal.repo == task.repo, Proposal.state.in_(TURNED_DOWN), Proposal.reason != "", readable)
    found: dict[str, list[str]] = {}
    for row in tx.connection.execute(query.order_by(Proposal.id.desc()).limit(_REASONS_KEPT)):
        for path in row.proof.files[:10]:
            found.setdefault(path, []).append(f"“{one_line(row.title)}” was turned down: {row.reason}")
    return {path: "\n".join(reasons[:_REASONS_FOR_A_FILE]) for path, reasons in found.items()}


def take_back(tx: Tx, task: Task) -> None:
    """Withdraws what waits for the Reviewer or for approval, and ends its Proof's Job."""
    for proposal in tx.find(Proposal, task_id=task.id, state=_NOT_LET_GO):
        move(tx, proposal, ProposalState.WITHDRAWN)
        if job := tx.first(Job, id=proposal.job_id):
            jobs.abandon(tx, job)


def record_publication(tx: Tx, proposal: Proposal, url: str, thread: str) -> None:
    """Records that it was pushed. It has a `url` and a `thread` if it is part of a pull request."""
    for earlier in tx.find(Proposal, task_id=proposal.task_id, state=PUBLISHED):
        move(tx, earlier, ProposalState.SUPERSEDED)
    move(tx, proposal, ProposalState.OPEN if url else ProposalState.BRANCH)
    tx.update(Proposal, proposal.id, url=url, thread=thread)
    if not url:
        watch_branches(tx, proposal.repo)


def watch_branches(tx: Tx, repo: str) -> None:
    """Has the repository's branches without a pull request looked at in a while, to see whether they were merged."""
    tx.wake(WakeKind.BRANCH_WATCH, repo, tx.now + _BRANCH_WATCH_SECONDS)


def make_ready(tx: Tx, proposal: Proposal) -> None:
    """Has a draft pull request marked as ready."""
    tx.update(Proposal, proposal.id, draft=False)
    refresh(tx, proposal, "ready")


def refresh(tx: Tx, proposal: Proposal, occasion: str) -> None:
    """Has the text and state of a pull request brought up to date."""
    key = f"proposal {proposal.id} {occasion}"
    effects.queue(tx, effects.RefreshPullRequest(proposal.id), key, f"task {proposal.task_id}")


def upload_files(tx: Tx, proposal: Proposal) -> None:
    """Has a published Proposal's files uploaded, and shown in its pull request. A stop of its Task cancels that."""
    refreshing = effects.RefreshPullRequest(proposal.id, uploads_files=True)
    effects.queue(tx, refreshing, f"proposal {proposal.id} files", f"task {proposal.task_id}", proposal.task_id)


def move(tx: Tx, proposal: Proposal, state: ProposalState) -> None:
    transitions.PROPOSAL.check(tx.get(Proposal, proposal.id).state, state)
    tx.update(Proposal, proposal.id, state=state)
    if state not in UNPUBLISHED:  # Only a Proposal that may still be pushed needs its commit.
        tx.update(Proposal, proposal.id, bundle=None)

"""Notices when a branch that has no pull request is merged or deleted, since plain git tells us nothing."""

import sqlalchemy as sa

from superagent.domain import proposals
from superagent.domain.tasks import record
from superagent.execution.repositories import Repositories, Repository
from superagent.store.database import Store
from superagent.store.kinds import ProposalState
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem

_WATCHED_SECONDS = 7 * 86400
_OF_ENDED_TASKS = Proposal.task_id.in_(sa.select(Task.id).where(Task.ended.is_not(None)))


async def watch(store: Store, repositories: Repositories, repo: str) -> None:
    """Handles `WakeKind.BRANCH_WATCH`, and looks again in a while if a branch still waits."""
    if repo not in repositories.all:
        return
    waiting = await store.read(lambda tx: _waiting(tx, repo, _OF_ENDED_TASKS))
    for proposal in waiting:
        try:
            await _look_at(store, repositories[repo], proposal)
        except Problem:
            continue  # The remote is away or the base is gone. The next look tries again.
    await store.write(_watch_on, repo)


async def _look_at(store: Store, repository: Repository, proposal: Proposal) -> None:
    base = await repository.fetch(proposal.base)
    exists = bool(await repository.branches(proposal.branch))
    tip = await repository.fetch(proposal.branch) if exists else proposal.commit
    if await repository.mirror.has(tip) and await repository.mirror.is_merged(tip, base):
        await store.write(_note_merged, proposal.id)
    elif not exists:
        await store.write(lambda tx: record.dismiss(tx, tx.get(Task, proposal.task_id)))


def _waiting(tx: Reader, repo: str, *where: sa.ColumnElement[bool]) -> list[Proposal]:
    recent = Proposal.created > tx.now - _WATCHED_SECONDS
    return tx.find(Proposal, recent, *where, repo=repo, state=ProposalState.BRANCH)


def _note_merged(tx: Tx, proposal_id: int) -> None:
    if proposal := tx.first(Proposal, id=proposal_id, state=ProposalState.BRANCH):
        proposals.move(tx, proposal, ProposalState.MERGED)


def _watch_on(tx: Tx, repo: str) -> None:
    if _waiting(tx, repo):
        proposals.watch_branches(tx, repo)

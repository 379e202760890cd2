"""What the service does for itself: at its start, and then every few minutes."""

import sqlalchemy as sa

from superagent.agents.watchdog import rounds
from superagent.domain import proposals
from superagent.domain.tasks import placement, slots
from superagent.memory import retention
from superagent.messaging import findings
from superagent.store.database import Store
from superagent.store.engine import Engine
from superagent.store.kinds import ProposalState, WakeKind
from superagent.store.tables import Backlog, Event, Finding, Proposal, Session
from superagent.store.transaction import Tx

_EVERY_SECONDS = 600


def resume(tx: Tx) -> None:
    """Sets the recurring timers, and retries what waited for a budget, slot or model, as the settings may be new."""
    rounds.schedule(tx)
    _schedule(tx)
    tx.wake(WakeKind.MACHINE_REVIEW, at=tx.now + placement.HEARTBEAT_SECONDS)
    tx.wake(WakeKind.ROLL_CALL)
    slots.hand_out(tx)
    for session in tx.find(Session, Session.retry_at > tx.now, closed=False):
        tx.update(Session, session.id, retry_at=0)
        tx.wake(WakeKind.TURN, session.id)
    unread = sa.exists().where(Event.session_id == Session.id, Event.due <= tx.now)
    for session in tx.find(Session, unread | (Session.steps > 0), closed=False):
        tx.wake(WakeKind.TURN, session.id)
    for backlog in tx.find(Backlog, Backlog.ended.is_(None)):
        tx.wake(WakeKind.BACKLOG, backlog.id)
    with_branches = sa.select(Proposal.repo).where(Proposal.state == ProposalState.BRANCH).distinct()
    for repo in tx.connection.scalars(with_branches).all():
        proposals.watch_branches(tx, repo)
    findings.schedule_digest(tx)
    if tx.first(Finding, Finding.test.is_not(None), Finding.closed.is_(None)):
        tx.wake(WakeKind.KEPT_TESTS)


async def keep_house(store: Store, engine: Engine, _: str) -> None:
    await store.write(_schedule)
    await engine.prune()
    while await store.write(retention.forget_some):
        pass


def _schedule(tx: Tx) -> None:
    tx.wake(WakeKind.HOUSEKEEPING, at=tx.now + _EVERY_SECONDS)

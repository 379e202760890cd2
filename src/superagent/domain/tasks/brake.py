"""Ends the Tasks that have lost their authority: their person, their repository, their Rule or the mode."""

from superagent.domain.tasks import clearance, lifecycle, queries
from superagent.store.tables import Task
from superagent.store.transaction import Tx


def apply(tx: Tx) -> None:
    """Stops each such Task. A quiet one says nothing, and its bug stays as a Finding."""
    for task in tx.find(Task, state=queries.LIVE):
        if cause := clearance.lost_authority(tx, task):
            lifecycle.revoke(tx, task, cause)

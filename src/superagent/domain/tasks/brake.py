"""Ends the work that has lost its authority: its person, its repository, its Rule or the mode."""

import sqlalchemy as sa

from superagent.domain import decisions, people
from superagent.domain.tasks import clearance, lifecycle, queries
from superagent.store.kinds import Decision
from superagent.store.tables import Event, Reminder, Request, Task, Trigger
from superagent.store.transaction import Tx


def apply(tx: Tx) -> None:
    """Ends each such message, Task and reminder. A quiet Task says nothing, and its bug stays as a Finding."""
    _drop_unread_messages_of_removed_people(tx)
    for task in tx.find(Task, state=queries.LIVE):
        if cause := clearance.lost_authority(tx, task):
            lifecycle.revoke(tx, task, cause)
    for reminder in tx.find(Reminder):
        if not people.is_listed(tx, reminder.person):
            tx.delete(Reminder, id=reminder.id)


def _drop_unread_messages_of_removed_people(tx: Tx) -> None:
    in_an_inbox = Trigger.id.in_(sa.select(Event.trigger_id))
    for trigger in tx.find(Trigger, in_an_inbox, Trigger.person.is_not(None)):
        if not people.is_listed(tx, trigger.person or ""):
            tx.delete(Event, trigger_id=trigger.id)
            if trigger.decision is not Decision.ACCEPTED:
                tx.delete(Request, trigger_id=trigger.id)
                decisions.record(tx, trigger, Decision.DROPPED, f"{trigger.person} is no longer listed")

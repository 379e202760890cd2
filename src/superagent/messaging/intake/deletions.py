"""Calls off what a message asked for, once it has been deleted. Nothing is said, as its thread may be gone."""

from superagent.domain import backlogs, decisions
from superagent.domain.tasks import lifecycle, queries, reports
from superagent.store.kinds import Decision, EventState
from superagent.store.tables import Backlog, Event, Reminder, Request, Task, Trigger
from superagent.store.transaction import Tx

_REASON = "Its message was deleted."


def call_off(tx: Tx, deleted: Trigger) -> None:
    for trigger in [deleted, *tx.find(Trigger, original_id=deleted.id)]:
        tx.delete(Event, trigger_id=trigger.id, state=EventState.UNREAD)
        if trigger.decision is None:
            decisions.record(tx, trigger, Decision.STOPPED, _REASON)
        tx.delete(Reminder, trigger_id=trigger.id)
        for backlog in tx.find(Backlog, Backlog.ended.is_(None), trigger_id=trigger.id):
            tx.update(Backlog, backlog.id, trigger_id=None)  # So its end is not announced.
            backlogs.stop(tx, backlog, _REASON)
        for request in tx.find(Request, trigger_id=trigger.id):
            task = tx.get(Task, request.task_id)
            reports.mark_answered(tx, task, [trigger])
            if task.trigger_id == trigger.id and _is_wanted_by_nobody(tx, task, trigger):
                reports.mark_answered(tx, task, queries.requests(tx, task))
                lifecycle.revoke(tx, task, _REASON)


def _is_wanted_by_nobody(tx: Tx, task: Task, deleted: Trigger) -> bool:
    """A Task goes on if somebody else has asked it for something, or if it has a pull request to look after."""
    askers = {tx.get(Trigger, request.trigger_id).sender for request in tx.find(Request, task_id=task.id)}
    return queries.is_live(task) and askers == {deleted.sender} and not queries.published(tx, task)

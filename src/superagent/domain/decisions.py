"""Records what became of a Trigger, and why.

A Decision is a record and no state machine: the Router may do several things with one Trigger, and the last one stands.
"""

from superagent.domain import findings
from superagent.store.documents import Plan
from superagent.store.kinds import CardKind, Decision, Ground, Mark
from superagent.store.tables import Card, Trigger
from superagent.store.transaction import Tx


def record(
    tx: Tx, trigger: Trigger, decision: Decision, reason: str, *, ground: Ground | None = None, answered: bool = False
) -> None:
    """Sets a Trigger's Decision. `answered` notes that its sender has had an answer, and is to get no second one."""
    tx.update(Trigger, trigger.id, decision=decision, reason=reason, ground=ground)
    if answered:
        tx.update(Trigger, trigger.id, answered=True)


def accepted(tx: Tx, trigger: Trigger, task_id: int, reason: str) -> None:
    tx.update(Trigger, trigger.id, decision=Decision.ACCEPTED, reason=reason, ground=None, task_id=task_id)


def would_accept(tx: Tx, trigger: Trigger, plan: Plan) -> None:
    """Keeps the Task that an observed Trigger would have started, so that a person can still start it."""
    tx.update(Trigger, trigger.id, decision=Decision.WOULD_ACCEPT, reason=plan.title, plan=plan)


def note_reason(tx: Tx, trigger: Trigger, reason: str) -> None:
    """Says what was done for a Trigger that is still being judged."""
    if trigger.decision is None:
        tx.update(Trigger, trigger.id, reason=reason)


def set_aside(tx: Tx, trigger: Trigger) -> None:
    """Hides a Trigger from every Role, because the model's provider refuses any request that holds it."""
    tx.update(Trigger, trigger.id, visible=False, ground=Ground.SET_ASIDE)
    tx.delete(Card, kind=CardKind.TRIGGER, row_id=trigger.id)
    findings.forget_words_of(tx, trigger)


def count_repeat(tx: Tx, trigger: Trigger) -> None:
    """Counts one more that was dropped like this Trigger, and is not stored."""
    tx.update(Trigger, trigger.id, repeats=trigger.repeats + 1)


def reopen(tx: Tx, trigger: Trigger) -> None:
    """Takes the Decision back, because the Router is to judge the Trigger again."""
    tx.update(Trigger, trigger.id, decision=None, reason="", ground=None)


def mark(tx: Tx, trigger: Trigger, verdict: Mark | None) -> None:
    tx.update(Trigger, trigger.id, mark=verdict)

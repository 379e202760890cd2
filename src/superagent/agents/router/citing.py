"""Each of the Router's tools cites a Trigger of this turn, and takes its authority from that."""

from superagent.connectors.records import WRITTEN, TriggerKind
from superagent.domain import ids, revisions
from superagent.domain.tasks import queries
from superagent.loop.tool import Context
from superagent.store.kinds import Decision, EventState, RevisionKind
from superagent.store.tables import Event, Trigger
from superagent.store.transaction import Reader
from superagent.util.errors import Refused

_ACTS_WITHIN_HOURS = 72
_REMINDS_WITHIN_HOURS = 6


def cited(context: Context, name: str) -> Trigger:
    tx = context.tx
    trigger = ids.cited(tx, Trigger, name)
    if not tx.first(Event, session_id=context.session.id, trigger_id=trigger.id, state=EventState.SHOWN):
        raise Refused(f"{ids.name(Trigger, trigger.id)} is not in this batch. Cite one that is.")
    if trigger.decision == Decision.STOPPED and not trigger.answered:
        raise Refused(f"{ids.name(Trigger, trigger.id)} was called off. Leave it.")
    return trigger


def from_listed(context: Context, name: str) -> Trigger:
    trigger = cited(context, name)
    if not queries.is_listed_human(trigger) or trigger.kind not in WRITTEN:
        raise Refused("Only a message from a person on the team can ask for that.")
    return trigger


def is_too_old(context: Context, trigger: Trigger) -> bool:
    """Whether an inferred Trigger has waited so long, as through an outage, that nothing unasked should come of it."""
    hours = _REMINDS_WITHIN_HOURS if trigger.kind is TriggerKind.REMINDER else _ACTS_WITHIN_HOURS
    recent = Event.created > context.tx.now - hours * 3600
    return not context.tx.first(Event, recent, session_id=context.session.id, trigger_id=trigger.id)


def check_rule(tx: Reader, rule: str) -> None:
    if rule not in (rules := revisions.in_force(tx, RevisionKind.RULE)):
        raise Refused(f"An inferred Trigger needs a `rule` that covers it. There are: {', '.join(rules) or 'none'}.")

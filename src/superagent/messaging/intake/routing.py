"""Decides where an admitted Trigger goes: to code, the Watchdog, subscribed Workers or the Router."""

import re

from superagent.config.models import RoleName
from superagent.config.settings import WATCHDOG_ROOM
from superagent.connectors.records import WRITTEN
from superagent.domain import audience, decisions, effects, ids, inbox
from superagent.domain.tasks import lifecycle, queries, reports
from superagent.messaging.intake import forge_events, gate, slash_commands
from superagent.store.kinds import Decision
from superagent.store.tables import Event, Session, Task, Trigger
from superagent.store.transaction import Reader, Tx

_FOR_WATCHDOG = re.compile(r"\W*(?:@\S+\s+)?watchdog\b", re.IGNORECASE)


def route(tx: Tx, trigger: Trigger) -> None:
    if slash_commands.obey(tx, trigger):
        return
    forge_events.note_late_reason(tx, trigger)
    if trigger.explicit and (trigger.room == WATCHDOG_ROOM or _FOR_WATCHDOG.match(trigger.text)):
        _to_watchdog(tx, trigger)
    elif trigger.kind in forge_events.KINDS and forge_events.handle(tx, trigger):
        return
    elif forge_events.only_approves(tx, trigger):
        decisions.record(tx, trigger, Decision.DELIVERED, "It approves the pull request, and asks for nothing")
    elif tasks := [task for task in queries.subscribers(tx, trigger) if queries.may_steer(tx, task, trigger)]:
        deliver(tx, trigger, tasks)
    else:
        to_router(tx, trigger)


def deliver(tx: Tx, trigger: Trigger, tasks: list[Task]) -> None:
    for task in tasks:
        lifecycle.tell(tx, task, trigger)
    names = ", ".join(ids.name(Task, task.id) for task in tasks)
    decisions.record(tx, trigger, Decision.DELIVERED, f"On a thread of {names}")


def to_router(tx: Tx, trigger: Trigger) -> None:
    router = inbox.router_of(tx, trigger.room, trigger.circle)
    if trigger.explicit:
        inbox.post(tx, _still_reading(tx, trigger) or router, trigger_id=trigger.id)
        reports.expect_answer(tx, ids.name(Trigger, trigger.id))
    elif reason := gate.keeps_from_router(tx, trigger):
        decisions.record(tx, trigger, Decision.DROPPED, reason)
    else:
        screened = tx.settings.models.screen and trigger.kind in WRITTEN
        reader = inbox.reader_of(tx, RoleName.SCREEN, trigger.room, trigger.circle) if screened else router
        inbox.post(tx, reader, trigger_id=trigger.id, rank=inbox.ORDINARY, linger=tx.settings.router.linger_seconds)


def _to_watchdog(tx: Tx, trigger: Trigger) -> None:
    if not tx.settings.is_maintainer(trigger.person):
        effects.answer(tx, trigger, "Only maintainers can talk to the Watchdog.", Decision.REPLIED, "Not a maintainer")
        return
    if audience.is_public(tx, trigger.room):
        text = "Strangers can read this. Talk to the Watchdog in a chat."
        effects.answer(tx, trigger, text, Decision.REPLIED, "The room is public")
        return
    # Each message gets a new Session, so that no transcript that the Watchdog read earlier can steer its edits.
    inbox.post(tx, inbox.watchdog_for(tx, trigger.id), trigger_id=trigger.id)
    decisions.record(tx, trigger, Decision.DELIVERED, "For the Watchdog")
    reports.expect_answer(tx, ids.name(Trigger, trigger.id))


def _still_reading(tx: Reader, trigger: Trigger) -> int | None:
    """Returns the Router that has an earlier request of this thread, which a split or join may have left behind."""
    place = {"room": trigger.room, "thread": trigger.thread, "circle": trigger.circle}
    earlier = tx.first(Trigger, Trigger.decision.is_(None), Trigger.id < trigger.id, explicit=True, **place)
    holders = [tx.get(Session, event.session_id) for event in tx.find(Event, trigger_id=earlier.id)] if earlier else []
    return next((session.id for session in holders if session.role is RoleName.ROUTER), None)

"""What is wrong with the system right now."""

from superagent.config.models import RoleName
from superagent.domain import audience, effects, incidents
from superagent.messaging.intake import listening
from superagent.messaging.intake.listening import HealthState
from superagent.store.kinds import EffectKind, EffectState, EventState, TaskState, WaitingFor
from superagent.store.tables import Effect, Event, FailingWake, Session, Task
from superagent.store.transaction import Reader
from superagent.util.text import one_line

KEY = "fault: "
"""The key of each fault that `find` knows begins with this."""
_STUCK_SECONDS = 300
_LOST_IN_A_ROW = 3
_HANDLER_FAILURES = 4
_DAY = 86400


def find(tx: Reader) -> dict[str, str]:
    """Describes each fault, under a key that stays the same for as long as the fault lasts."""
    found = {**_sources(tx), **_outbox(tx), **_backlog(tx), **_lost_tasks(tx), **_handlers(tx)}
    return {KEY + key: text for key, text in found.items()}


def _sources(tx: Reader) -> dict[str, str]:
    unwell = {
        name: health
        for name, health in listening.health(tx).items()
        if health.state in (HealthState.DOWN, HealthState.DEAF)
    }
    return {f"source {name}": f"The Source {name} is {health.state}. {health.cause}" for name, health in unwell.items()}


def _outbox(tx: Reader) -> dict[str, str]:
    old = Effect.state.in_(effects.UNSENT), Effect.created < tx.now - _STUCK_SECONDS
    found = {}
    if stuck := tx.first(Effect, *old):
        found["outbox"] = f"The outbox is stuck on a {stuck.kind} for {stuck.lane.strip()}. {stuck.error}"
    refused = tx.last(
        Effect, Effect.kind.not_in((EffectKind.REACTION, EffectKind.MESSAGE_EDIT)), state=EffectState.REFUSED
    )
    if refused and refused.created > tx.now - _DAY and not incidents.is_alert(refused):
        found["refused"] = f"A {refused.kind} for {refused.lane.strip()} was refused for good. {refused.error}"
    return found


def _handlers(tx: Reader) -> dict[str, str]:
    """Gives one fault for each kind of wake that keeps failing, however many of its keys do."""
    failing = tx.find(FailingWake, FailingWake.failures >= _HANDLER_FAILURES)
    return {
        f"handler {wake.kind}": f"Background work ({wake.kind} {wake.key}) keeps failing, and is retried: {wake.cause}"
        for wake in failing
    }


def _backlog(tx: Reader) -> dict[str, str]:
    in_a_routers_inbox = (Event.session_id == Session.id, Session.role == RoleName.ROUTER)
    if waiting := tx.count(Event, *in_a_routers_inbox, Event.due < tx.now - _STUCK_SECONDS, state=EventState.UNREAD):
        return {"backlog": f"The Router has a backlog: {waiting} Triggers have waited over {_STUCK_SECONDS // 60} min."}
    return {}


def _lost_tasks(tx: Reader) -> dict[str, str]:
    found = {}
    for repo in tx.settings.repos:
        settled = (Task.ended > tx.now - 7 * _DAY) | (Task.waiting_for == WaitingFor.BASE)
        last = tx.find(Task, settled, repo=repo.name, quiet=True, newest=True, limit=_LOST_IN_A_ROW)
        lost = [
            task for task in last if (task.checkout.broken_base if task.checkout else task.state is TaskState.FAILED)
        ]
        if len(lost) == _LOST_IN_A_ROW:
            readable = [task for task in lost if audience.TEAM.may_read(task)]
            cause = one_line(readable[0].reason, 300) if readable else "their pages say why."
            found[f"lost {repo.name}"] = f"Quiet Tasks in {repo.name} keep being lost to `setup` or `check`: {cause}"
    return found

"""What happens when a Session cannot take its step: the call fails, the budget is spent, or our own code crashes."""

import logging

from superagent.domain import incidents, issues
from superagent.loop import batch, budget, compaction
from superagent.loop.failures import Fault, ModelFailure
from superagent.loop.model import Usage
from superagent.loop.role import MAX_STRIKES, Role, Stall, StallKind
from superagent.loop.step import Step, outage_key, session_if_unchanged
from superagent.store.kinds import IncidentKind, WakeKind
from superagent.store.tables import Issue, Session, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import backoff

log = logging.getLogger(__name__)

PAUSED_FOR_TODAY = "That work is paused until tomorrow."
_HOPELESS_AFTER_SECONDS = 3600
_BACKLOG_SECONDS = 2


def fail(tx: Tx, step: Step, failure: ModelFailure, model_count: int) -> None:
    """Records a failed call and prepares the retry, which reads the same Events and any that came since."""
    billed = Usage(step.call.input_tokens if failure.billed else 0)
    budget.settle(tx, step.call, step.model, billed, _for_maintainers(tx, step, failure))
    session = session_if_unchanged(tx, step)
    if not session:
        return
    failures = session.failures + 1
    since = session.failing_since or tx.now
    tx.update(Session, session.id, failures=failures, failing_since=since)
    # A Task's transcript may hold what the provider cannot read. Compaction rewrites it as plain text.
    is_unreadable = failure.fault is Fault.REQUEST and session.task_id and failures % model_count == 0
    if session.tokens and (failure.fault is Fault.TOO_LONG or is_unreadable):
        keep_tokens = 0 if is_unreadable else session.tokens // 4
        compaction.compact(
            tx, tx.get(Session, session.id), step.role, keep_tokens, batch.chars_per_step(step.model) // 3
        )
    elif failures % model_count == 0:  # Until every fallback has failed, the next one is tried at once.
        _back_off(tx, step, failure, rounds=failures // model_count, lasted=tx.now - since)


def pause(tx: Tx, session: Session, role: Role, stall: Stall) -> None:
    """Lets a Session wait for its budget."""
    if stall.kind is StallKind.BACKLOG_BUDGET:
        _pause_for_the_backlog(tx, session, role, stall)
        return
    if due := budget.next_chance(tx, stall.kind):
        tx.wake(WakeKind.TURN, session.id, due)
    if stall.kind is not StallKind.TASK_BUDGET:
        key = budget.incident_key(tx, stall.kind)
        incidents.alert(tx, IncidentKind.BUDGET, key, f"{stall.cause}. {PAUSED_FOR_TODAY}")
    role.stall(tx, session, stall)


def crash(tx: Tx, session: Session, role: Role, cause: str) -> None:
    """Counts a crashed turn against the Session, and has it retried."""
    strikes = session.strikes + 1
    retry_at = tx.now + backoff(strikes)
    tx.update(Session, session.id, strikes=strikes, retry_at=retry_at)
    tx.wake(WakeKind.TURN, session.id, retry_at)
    if not session.closed:
        role.stall(tx, tx.get(Session, session.id), Stall(StallKind.CRASH, cause, hopeless=strikes >= MAX_STRIKES))


def _pause_for_the_backlog(tx: Tx, session: Session, role: Role, stall: Stall) -> None:
    """Ends the pass, unless one of its calls is under way. That has reserved more than it will cost."""
    backlog = issues.paying_for(tx, tx.get(Task, session.task_id))
    assert backlog
    calling = [call.task_id for call in budget.under_way(tx) if call.created >= backlog.created]
    if tx.first(Issue, backlog_id=backlog.id, task_id=tuple(calling)):
        tx.wake(WakeKind.TURN, session.id, tx.now + _BACKLOG_SECONDS)
    else:
        issues.wind_down(tx, backlog, f"{stall.cause}.")
        role.stall(tx, session, stall)


def _back_off(tx: Tx, step: Step, failure: ModelFailure, rounds: int, lasted: float) -> None:
    """Delays the retry after all models have failed, and tells maintainers if that goes on or needs a person."""
    log.warning("%s", failure)
    stall = _stall_of(failure, lasted)
    if failure.fault is not Fault.CONTENT:
        tx.update(Session, step.session.id, retry_at=tx.now + max(failure.wait, backoff(rounds)))
        if stall.hopeless or stall.kind is StallKind.ACCOUNT or lasted >= tx.settings.router.patience_seconds:
            text = f"The {step.role.name.capitalize()}'s model is failing. {_for_maintainers(tx, step, failure)}"
            incidents.alert(tx, IncidentKind.MODEL, outage_key(step.role), text)
    step.role.stall(tx, tx.get(Session, step.session.id), stall)


def _for_maintainers(tx: Reader, step: Step, failure: ModelFailure) -> str:
    """Returns the cause, unless the provider may be quoting a private room in it."""
    place = tx.get(Task, step.session.task_id) if step.session.task_id else step.session
    if failure.fault in (Fault.CONTENT, Fault.REQUEST) and place.circle:
        return f"{step.model.name} has refused a request from a private room. The log has its answer."
    return str(failure)


def _stall_of(failure: ModelFailure, lasted: float) -> Stall:
    match failure.fault:
        case Fault.ACCOUNT:
            return Stall(StallKind.ACCOUNT, str(failure))
        case Fault.BUSY:
            return Stall(StallKind.MODEL, str(failure), hopeless=lasted > _HOPELESS_AFTER_SECONDS)
        case _:
            return Stall(StallKind.REQUEST, str(failure), hopeless=True)

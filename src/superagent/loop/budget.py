"""A call is paid for before it is made, and the difference is settled afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from superagent.domain import inbox, incidents, issues
from superagent.domain.tasks import queries, record
from superagent.loop.model import Model, Usage
from superagent.loop.role import OUT_OF_BUDGET, Stall, StallKind
from superagent.store.kinds import EventState, IncidentKind, WaitingFor
from superagent.store.tables import Backlog, Call, Event, Incident, Session, Spend, Task
from superagent.store.transaction import Reader, Tx

ABANDONED = "Stopped."
"""The error of a call that we gave up ourselves, which says nothing about the model."""
_FEWEST_OUTPUT_TOKENS = 1000
_RESERVATION_SECONDS = 60
_LONGEST_CALL_SECONDS = 3600


@dataclass(frozen=True)
class Allowance:
    """One limit on spending: in dollars, or in tokens for models without a price."""

    limit: float
    spent: float
    """This includes what calls under way have reserved."""
    stall: Stall
    """Why work stops when the limit is reached."""

    @property
    def left(self) -> float:
        return max(0, self.limit - self.spent)


@dataclass(frozen=True)
class Payers:
    """Whose budgets pay for a call, besides the day's."""

    task: Task | None = None
    backlog: Backlog | None = None

    @classmethod
    def of(cls, tx: Reader, task: Task | None) -> Self:
        return cls(task, issues.paying_for(tx, task) if task else None)


_ONLY_THE_DAY = Payers()


class OutOfBudget(Exception):
    def __init__(self, stall: Stall) -> None:
        self.stall = stall


def day_of(tx: Reader, time: float) -> str:
    return datetime.fromtimestamp(time, tx.settings.timezone).date().isoformat()


def under_way(tx: Reader) -> list[Call]:
    """Returns the calls that still hold a reservation."""
    recent = tx.find(Call, Call.seconds.is_(None), Call.created > tx.now - _LONGEST_CALL_SECONDS)
    return [call for call in recent if not tx.first(Call, Call.id > call.id, session_id=call.session_id)]


def lost(tx: Reader, since: float) -> list[Call]:
    """Returns the calls that a crash has left unsettled. They count at the most that they could have cost."""
    live = [call.id for call in under_way(tx)]
    return tx.find(Call, Call.seconds.is_(None), Call.created > since, Call.id.not_in(live))


def next_chance(tx: Reader, kind: StallKind) -> float | None:
    """Returns when a budget that is spent may have room again, or None if that takes a person."""
    if under_way(tx):
        return tx.now + _RESERVATION_SECONDS  # A call that is under way has reserved more than it will cost.
    tomorrow = datetime.fromtimestamp(tx.now, tx.settings.timezone) + timedelta(days=1)
    return None if kind is StallKind.TASK_BUDGET else tomorrow.replace(hour=0, minute=0, second=1).timestamp()


def incident_key(tx: Reader, kind: StallKind) -> str:
    """Returns the key of today's Incident for a budget that is spent. A budget that has been changed gets a new one."""
    limits = tx.settings.budget
    return f"spent: {kind} {day_of(tx, tx.now)} of {limits.day_usd:g} and {limits.day_tokens}"


def is_outdated(tx: Reader, incident: Incident) -> bool:
    """Whether the Incident is about a budget that has since been renewed or changed."""
    current = [incident_key(tx, kind) for kind in OUT_OF_BUDGET]
    return incident.kind is IncidentKind.BUDGET and incident.key not in current


def unasked_work_is_paused(tx: Reader) -> bool:
    return incidents.ongoing(tx, incident_key(tx, StallKind.INFERRED_BUDGET)) is not None


def allowances(tx: Reader, priced: bool, payers: Payers = _ONLY_THE_DAY) -> dict[StallKind, Allowance]:
    """Returns today's limit, the half of it that unasked work may spend and the payers' own."""
    today = tx.find(Spend, day=day_of(tx, tx.now))
    per_day = tx.settings.budget.day_usd if priced else tx.settings.budget.day_tokens

    def spent(*rows: Spend | Task) -> float:
        return sum(row.usd if priced else row.unpriced_tokens for row in rows)

    def named(limit: float, setting: str) -> str:
        return f"${limit:g} (budget.{setting}_usd)" if priced else f"{limit:,} tokens (budget.{setting}_tokens)"

    cause = f"Today's budget of {named(per_day, 'day')} is spent"
    found = [Allowance(per_day, spent(*today), Stall(StallKind.DAY_BUDGET, cause))]
    cause = f"Unasked work has spent its half of today's budget of {named(per_day, 'day')}"
    unasked = spent(*(row for row in today if row.inferred))
    found.append(Allowance(per_day / 2, unasked, Stall(StallKind.INFERRED_BUDGET, cause)))
    if task := payers.task:
        dollars, tokens = queries.budget_of(tx, task)
        per_task = dollars if priced else tokens
        cause = f"The Task's budget of {named(per_task, 'task')} is spent"
        found.append(Allowance(per_task, spent(task), Stall(StallKind.TASK_BUDGET, cause)))
    if priced and (backlog := payers.backlog):
        cause = f"The backlog's budget of ${backlog.usd_limit:g} is spent"
        found.append(Allowance(backlog.usd_limit, backlog.usd, Stall(StallKind.BACKLOG_BUDGET, cause)))
    return {allowance.stall.kind: allowance for allowance in found}


def tightest(tx: Reader, priced: bool, unasked: bool, payers: Payers) -> Allowance:
    """Returns the limit that has least room left, of those that apply to the work."""
    applying = allowances(tx, priced, payers)
    if not unasked:
        del applying[StallKind.INFERRED_BUDGET]
    return min(applying.values(), key=lambda allowance: allowance.left)


def waits_for_its_own_budget(tx: Reader, task: Task) -> bool:
    """Whether raising the Task's own budget would let it go on, as opposed to the day's."""
    if task.waiting_for is not WaitingFor.BUDGET:
        return False
    priced = not task.unpriced_tokens
    return tightest(tx, priced, task.quiet, Payers.of(tx, task)).stall.kind is StallKind.TASK_BUDGET


def reserve(tx: Tx, session: Session, model: Model, events: Sequence[Event], input_tokens: int) -> tuple[Call, int]:
    """Books the most that a call can cost. Returns the new Call, and how long a reply the budget allows."""
    inferred = _is_unasked(tx, session, events)
    payers = Payers.of(tx, tx.first(Task, id=session.task_id) if session.task_id else None)
    allowance = tightest(tx, model.priced, inferred, payers)
    max_output = model.output_limit(session.cut_offs)
    while (cost := _charge(tx, model, Usage(input_tokens, 0, max_output))) > allowance.left:
        max_output //= 2
        if max_output < _FEWEST_OUTPUT_TOKENS:
            raise OutOfBudget(allowance.stall)
    call_id = tx.insert(
        Call,
        session_id=session.id,
        task_id=session.task_id,
        backlog_id=payers.backlog.id if payers.backlog else None,
        role=session.role,
        model=model.name,
        inferred=inferred,
        priced=model.priced,
        events=len(events),
        attempt=session.failures,
        usd=cost if model.priced else 0.0,
        input_tokens=input_tokens,
        output_tokens=max_output,
    )
    call = tx.get(Call, call_id)
    _add_to_sums(tx, call, call.usd, Usage(input_tokens, 0, max_output), calls=1)
    return call, max_output


def settle(tx: Tx, call: Call, model: Model, usage: Usage, error: str = "") -> None:
    """Replaces what the Call was booked with by `usage`, in its own row and in the sums of its day and its Task."""
    usd = _charge(tx, model, usage) if call.priced else 0.0
    tx.update(
        Call,
        call.id,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        usd=usd,
        error=error,
        seconds=tx.now - call.created,
    )
    more = Usage(usage.input_tokens - call.input_tokens, usage.cached_tokens, usage.output_tokens - call.output_tokens)
    _add_to_sums(tx, call, usd - call.usd, more, calls=0)


def _add_to_sums(tx: Tx, call: Call, usd: float, usage: Usage, calls: int) -> None:
    unpriced = 0 if call.priced else usage.input_tokens + usage.output_tokens
    if call.task_id:
        record.charge(tx, call.task_id, usd, unpriced)
    if call.backlog_id:
        issues.charge(tx, call.backlog_id, usd)
    tx.add(
        Spend,
        day=day_of(tx, call.created),
        role=call.role,
        inferred=call.inferred,
        usd=usd,
        calls=calls,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        unpriced_tokens=unpriced,
    )


def _is_unasked(tx: Reader, session: Session, events: Sequence[Event]) -> bool:
    """Whether a step counts as unasked work: it belongs to a quiet Task, or its turn has read no request or Report."""
    if session.task_id:
        return tx.get(Task, session.task_id).quiet
    earlier = tx.find(Event, session_id=session.id, state=EventState.SHOWN) if session.steps else []
    return all(event.rank != inbox.URGENT for event in (*events, *earlier))


def _charge(tx: Reader, model: Model, usage: Usage) -> float:
    """Returns the cost in dollars, or in tokens for a model without a price."""
    if not model.priced:
        return usage.input_tokens + usage.output_tokens
    return model.cost_of(usage, tx.now)

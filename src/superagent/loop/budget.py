"""A call is paid for before it is made, and the difference is settled afterwards."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from superagent.domain import inbox, incidents
from superagent.domain.tasks import queries, record
from superagent.loop.model import Model, Usage
from superagent.loop.role import Stall, StallKind
from superagent.store.kinds import EventState
from superagent.store.tables import Call, Event, Session, Spend, Task
from superagent.store.transaction import Reader, Tx

ABANDONED = "Stopped."
"""The error of a call that we gave up ourselves, which says nothing about the model."""
_FEWEST_OUTPUT_TOKENS = 1000
_RESERVATION_SECONDS = 60


class OutOfBudget(Exception):
    def __init__(self, stall: Stall) -> None:
        self.stall = stall


def day_of(tx: Reader, time: float) -> str:
    return datetime.fromtimestamp(time, tx.settings.timezone).date().isoformat()


def under_way(tx: Reader, among_last: int) -> list[Call]:
    """Returns the calls that still hold a reservation. One that a crash has left open counts as spent after an hour."""
    recent = tx.find(Call, newest=True, limit=among_last)
    return [call for call in recent if call.seconds is None and call.created > tx.now - 3600]


def next_chance(tx: Reader, kind: StallKind) -> float | None:
    """Returns when a budget that is spent may have room again, or None if that takes a person."""
    if under_way(tx, among_last=50):
        return tx.now + _RESERVATION_SECONDS  # A call that is under way has reserved more than it will cost.
    tomorrow = datetime.fromtimestamp(tx.now, tx.settings.timezone) + timedelta(days=1)
    return None if kind is StallKind.TASK_BUDGET else tomorrow.replace(hour=0, minute=0, second=1).timestamp()


def incident_key(tx: Reader, kind: StallKind) -> str:
    """Returns the key of today's Incident for a budget that is spent."""
    return f"spent: {kind} {day_of(tx, tx.now)}"


def unasked_work_is_paused(tx: Reader) -> bool:
    return incidents.ongoing(tx, incident_key(tx, StallKind.INFERRED_BUDGET)) is not None


def reserve(tx: Tx, session: Session, model: Model, events: Sequence[Event], input_tokens: int) -> tuple[Call, int]:
    """Books the most that a call can cost. Returns the new Call, and how long a reply the budget allows."""
    inferred = _is_unasked(tx, session, events)
    left, stall = min(_headroom(tx, session, model, inferred), key=lambda room: room[0])
    max_output = model.output_limit(session.cut_offs)
    while (cost := _charge(tx, model, Usage(input_tokens, 0, max_output))) > left:
        max_output //= 2
        if max_output < _FEWEST_OUTPUT_TOKENS:
            raise OutOfBudget(stall)
    call_id = tx.insert(
        Call,
        session_id=session.id,
        task_id=session.task_id,
        role=session.role,
        model=model.name,
        inferred=inferred,
        priced=model.priced,
        events=len(events),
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


def _headroom(tx: Reader, session: Session, model: Model, inferred: bool) -> list[tuple[float, Stall]]:
    budget = tx.settings.budget
    today = tx.find(Spend, day=day_of(tx, tx.now))
    unit, column = ("usd", "usd") if model.priced else ("tokens", "unpriced_tokens")
    per_day = getattr(budget, f"day_{unit}")

    def named(limit: float, setting: str) -> str:
        return f"${limit:g} (budget.{setting}_usd)" if model.priced else f"{limit:,} tokens (budget.{setting}_tokens)"

    spent = sum(getattr(row, column) for row in today)
    rooms = [(per_day - spent, Stall(StallKind.DAY_BUDGET, f"Today's budget of {named(per_day, 'day')} is spent"))]
    if inferred:
        unasked = sum(getattr(row, column) for row in today if row.inferred)
        cause = f"Unasked work has spent its half of today's budget of {named(per_day, 'day')}"
        rooms.append((per_day / 2 - unasked, Stall(StallKind.INFERRED_BUDGET, cause)))
    if session.task_id:
        task = tx.get(Task, session.task_id)
        per_task = queries.budget_of(tx, task)[0 if model.priced else 1]
        cause = f"The Task's budget of {named(per_task, 'task')} is spent"
        rooms.append((per_task - getattr(task, column), Stall(StallKind.TASK_BUDGET, cause)))
    return rooms

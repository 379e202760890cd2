"""What the last 30 days have cost, and what has come of it."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from statistics import median

import sqlalchemy as sa

from superagent.domain import proposals
from superagent.domain.tasks import queries
from superagent.loop import budget
from superagent.loop.role import StallKind
from superagent.server.web.access import Viewer
from superagent.server.web.panel.views.frame import DAY, Values
from superagent.store.kinds import EffectKind, EffectState, ProposalState
from superagent.store.tables import Call, Effect, Finding, Proposal, Spend, Task, Trigger
from superagent.store.transaction import Reader

_DAYS = 30
_DEAREST_TASKS = 10
_FIGURES = ("usd", "calls", "input_tokens", "cached_tokens", "output_tokens", "unpriced_tokens")
Figures = defaultdict[str, float]


def view(tx: Reader, viewer: Viewer) -> Values:
    last_day = date.fromisoformat(budget.day_of(tx, tx.now))
    days = [str(last_day - timedelta(ago)) for ago in reversed(range(_DAYS))]
    under_way = budget.under_way(tx)
    by_day: dict[str, dict[str, float]] = {day: defaultdict(float) for day in days}
    by_role: dict[str, Figures] = defaultdict(lambda: defaultdict(float))
    today: Figures = defaultdict(float)
    # The stored sums include what calls have reserved. That is no cost yet, so it is taken out again.
    sums = [
        (row.day, row.role, {name: getattr(row, name) for name in _FIGURES}) for row in tx.find(Spend, day=tuple(days))
    ]
    sums += [(budget.day_of(tx, call.created), call.role, _taken_back(call)) for call in under_way]
    for day, role, figures in sums:
        by_day[day][role] += figures["usd"]
        for name, amount in figures.items():
            by_role[role][name] += amount
            today[name] += amount * (day == days[-1])
    total = sum(figures["usd"] for figures in by_role.values())
    dollars = budget.allowances(tx, priced=True)
    return {
        "by_day": by_day,
        "by_role": dict(sorted(by_role.items())),
        "today": today,
        "total": total,
        "highest": max(sum(roles.values()) for roles in by_day.values()),
        "reserved_usd": sum(call.usd for call in under_way),
        "reserved_tokens": -sum(_taken_back(call)["unpriced_tokens"] for call in under_way),
        "budget": tx.settings.budget,
        "dollars": dollars[StallKind.DAY_BUDGET],
        "tokens": budget.allowances(tx, priced=False)[StallKind.DAY_BUDGET],
        "unasked": dollars[StallKind.INFERRED_BUDGET],
        "unasked_is_paused": budget.unasked_work_is_paused(tx),
        "lost": budget.lost(tx, since=tx.now - _DAYS * DAY),
        **_by_task(tx, viewer, under_way),
        **_outcome(tx),
    }


def _taken_back(call: Call) -> dict[str, float]:
    return {
        "usd": -call.usd,
        "calls": -1,
        "input_tokens": -call.input_tokens,
        "output_tokens": -call.output_tokens,
        "unpriced_tokens": 0 if call.priced else -call.input_tokens - call.output_tokens,
    }


def _by_task(tx: Reader, viewer: Viewer, under_way: list[Call]) -> Values:
    recent = Task.created > tx.now - _DAYS * DAY
    sums = sa.select(Task.repo, sa.func.count(), sa.func.sum(Task.usd)).where(recent).group_by(Task.repo)
    open_calls = [(tx.get(Task, call.task_id), call.usd) for call in under_way if call.task_id]
    by_repo = [
        (repo, count, usd - sum(held for task, held in open_calls if task.repo == repo))
        for repo, count, usd in tx.connection.execute(sums)
    ]
    dearest = sa.select(Task.__table__).where(recent, viewer.sees(Task)).order_by(Task.usd.desc(), Task.id.desc())
    by_task = [
        (
            task,
            task.usd - sum(held for call_task, held in open_calls if call_task.id == task.id),
            queries.budget_of(tx, task)[0],
        )
        for task in tx.rows(Task, dearest.limit(_DEAREST_TASKS))
    ]
    return {"by_repo": sorted(by_repo, key=lambda row: -row[2]), "by_task": by_task}


def _outcome(tx: Reader) -> Values:
    since = tx.now - _DAYS * DAY
    noticed = sa.select(sa.func.count(), sa.func.sum(Finding.mentions))
    bugs, mentions = tx.connection.execute(noticed.where(Finding.mentioned > since, Finding.mentions > 0)).one()
    fixes = sa.select(Proposal.state).where(Proposal.created > since, Proposal.state.in_(proposals.PUBLISHED))
    states = Counter(tx.connection.scalars(fixes))
    waits = tx.connection.scalars(
        sa.select(sa.func.min(Effect.created - Trigger.time))
        .join_from(Effect, Task, Effect.task_id == Task.id)
        .join(Trigger, Trigger.id == Task.trigger_id)
        .where(Effect.kind == EffectKind.PUBLICATION, Effect.state == EffectState.SENT, Effect.created > since)
        .group_by(Task.id)
    ).all()
    return {
        "bugs": bugs,
        "mentions": mentions or 0,
        "proposed": states.total(),
        "merged": states[ProposalState.MERGED],
        "closed": states[ProposalState.CLOSED],
        "wait": median(waits) if waits else None,
    }

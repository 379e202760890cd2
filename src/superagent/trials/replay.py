"""`superagent replay`: what the agent would have made of exported history."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from superagent.config.settings import Settings
from superagent.connectors.records import Incoming
from superagent.domain import findings
from superagent.memory import showing
from superagent.messaging.intake import accepting
from superagent.store.kinds import Decision
from superagent.store.tables import Spend, Task, Trigger
from superagent.store.transaction import Reader
from superagent.trials import rehearsal
from superagent.trials.scratch import scratch_folder
from superagent.util.errors import Problem


@dataclass(frozen=True)
class Pick:
    title: str
    sender: str
    text: str
    room: str
    time: str


@dataclass(frozen=True)
class Noticed:
    title: str
    mentions: list[Pick]
    taken: bool


@dataclass(frozen=True)
class ReplayResult:
    picks: list[Pick]
    findings: list[Noticed]
    decisions: dict[str, int]
    cost_usd: float
    calls: int
    tokens: int
    stopped_by: str
    """Why it did not get to the end, if it did not."""


async def replay(
    settings: Settings, triggers: Sequence[Incoming], batch: int, budget_usd: float, advance: Callable[[int], None]
) -> ReplayResult:
    rooms = [room.model_dump() | {"mode": None} for room in settings.rooms] + [{"id": "*:*", "admit": "members"}]
    async with (
        scratch_folder() as folder,
        rehearsal.running(
            settings,
            folder,
            mode="observe",
            server={"run_commands": False},  # Without a Machine, not even an explicit request starts a Worker.
            router={"linger_seconds": 0},
            budget=rehearsal.for_unasked_work(budget_usd),
            rooms=rooms,
            repos=[repo.model_dump(include={"name", "description"}) | {"url": "."} for repo in settings.repos],
        ) as served,
    ):
        store = served.runtime.store
        stopped_by = ""
        try:
            for _, numbered in groupby(enumerate(triggers), lambda pair: pair[0] // batch):
                some = [trigger for _, trigger in numbered]
                await store.write(accepting.accept_all, some)
                await rehearsal.finished(served.runtime, workers=False)
                advance(len(some))
        except Problem as problem:
            spent = isinstance(problem, rehearsal.BudgetSpent)
            stopped_by = f"The budget of ${budget_usd:g} is spent. Raise --budget." if spent else str(problem)
        return await store.read(_outcome, stopped_by)


def _outcome(tx: Reader, stopped_by: str) -> ReplayResult:
    def pick(trigger: Trigger) -> Pick:
        title = tx.get(Task, trigger.task_id).title if trigger.task_id else trigger.reason
        return Pick(title, showing.speaker(trigger), trigger.text, trigger.room, showing.when(tx, trigger.time))

    judged = tx.find(Trigger, Trigger.decision.is_not(None), own=False)
    spend = tx.find(Spend)
    decisions = [
        Decision.WOULD_ACCEPT if trigger.decision is Decision.ACCEPTED else trigger.decision or "" for trigger in judged
    ]
    return ReplayResult(
        picks=[
            pick(trigger)
            for trigger, decision in zip(judged, decisions, strict=True)
            if decision == Decision.WOULD_ACCEPT
        ],
        findings=[
            Noticed(
                finding.title,
                list(map(pick, findings.mentions_of(tx, finding, limit=20))),
                finding.look_again is not None,
            )
            for finding in findings.ranked(tx, limit=10_000)
        ],
        decisions=dict(Counter(decisions)),
        cost_usd=rehearsal.spent(tx),
        calls=sum(row.calls for row in spend),
        tokens=sum(row.input_tokens + row.output_tokens for row in spend),
        stopped_by=stopped_by,
    )

"""Does the Router take on the right things? Each case has a private room, and so a Router of its own."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from superagent.config.settings import Settings
from superagent.connectors.records import Incoming
from superagent.domain import inbox
from superagent.domain.tasks import lifecycle
from superagent.messaging.intake import accepting, gate
from superagent.store.documents import Plan
from superagent.store.kinds import Decision, TaskState
from superagent.store.tables import Event, Request, Task, Trigger
from superagent.store.transaction import Tx
from superagent.trials import rehearsal
from superagent.trials.evals.cases import LABELS, TriageCase
from superagent.trials.scratch import scratch_folder
from superagent.util.errors import Problem

SHIPPED_REPO = {
    "name": "shop",
    "description": "our online shop: storefront, cart, checkout, invoices, search, exports, and its API and CLI",
}
_AT_ONCE = 10
_NOTICING = ("act", "notice")


@dataclass(frozen=True)
class Judged:
    id: str
    label: str
    outcome: str
    reasons: list[str]


async def evaluate(
    settings: Settings,
    cases: Sequence[TriageCase],
    repos: list[dict[str, str]],
    budget_usd: float,
    advance: Callable[[int], None],
) -> dict[str, Any]:
    shuffled = random.Random(0).sample(list(cases), len(cases))  # Their order must give nothing away.
    results: list[Judged] = []
    async with (
        scratch_folder() as folder,
        rehearsal.running(
            settings,
            folder,
            mode="observe",
            server={"run_commands": False},
            router={"linger_seconds": 0},
            budget=rehearsal.for_unasked_work(budget_usd),
            repos=[{**repo, "url": "."} for repo in repos],
            people=[],
        ) as served,
    ):
        store = served.runtime.store
        stopped_by = ""
        try:
            for start in range(0, len(shuffled), _AT_ONCE):
                some = list(enumerate(shuffled[start : start + _AT_ONCE], start + 1))
                if await store.read(rehearsal.spent) >= budget_usd:
                    raise Problem(f"The budget of ${budget_usd:g} is spent. Raise --budget.")
                await asyncio.gather(*(store.write(_play, f"api:room-{number}", case) for number, case in some))
                await rehearsal.finished(served.runtime, workers=False)
                results += [await store.write(_judge, f"api:room-{number}", case) for number, case in some]
                advance(len(some))
        except Problem as problem:
            stopped_by = str(problem)
        cost = await store.read(rehearsal.spent)
    noticing = _score([(result.label in _NOTICING, result.outcome in _NOTICING) for result in results])
    if not any(case.label == "notice" for case in cases):  # A file without that label counts a Finding as silence.
        results = [replace(result, outcome="silent") if result.outcome == "notice" else result for result in results]
    started = _score([(result.label == "act", result.outcome == "act") for result in results])
    more = {"noticing": noticing, "tasks_right": started["precision"]}
    return {
        **scores(results),
        **more,
        "cost_usd": cost,
        "stopped_by": stopped_by,
        "cases": [vars(result) for result in results],
    }


def scores(results: Sequence[Judged]) -> dict[str, Any]:
    """Returns the scores for each label, and the plain mean of F1 over the labels that occur."""
    occurring = [label for label in LABELS if any(label in (result.label, result.outcome) for result in results)]
    by_label = {
        label: _score([(result.label == label, result.outcome == label) for result in results]) for label in occurring
    }
    return {"labels": by_label, "f1": sum(counts["f1"] for counts in by_label.values()) / (len(by_label) or 1)}


def _score(pairs: Sequence[tuple[bool, bool]]) -> dict[str, float]:
    """Takes for each case whether something was wanted, and whether it was given."""
    wanted = sum(pair for pair, _ in pairs)
    given = sum(pair for _, pair in pairs)
    hits = sum(map(all, pairs))
    f1 = 2 * hits / (wanted + given or 1)
    return {"cases": wanted, "precision": hits / (given or 1), "recall": hits / (wanted or 1), "f1": f1}


def _play(tx: Tx, room: str, case: TriageCase) -> None:
    def line(key: str, sender: str, text: str, addressed: bool) -> Incoming:
        who: dict[str, Any] = {"sender": f"{room}/{sender}", "sender_name": sender, "member": True, "private": True}
        return Incoming(key=f"{room}/{key}", room=room, thread=key, text=text, addressed=addressed, **who)

    for number, title in enumerate(case.open_tasks):
        asked = line(f"earlier-{number}", case.chat[0].sender, title, True)
        origin = tx.get(Trigger, accepting.record(tx, asked, gate.Admission(asked.sender, explicit=True)))
        task = lifecycle.start(tx, origin, Plan(title=title, brief=title))
        lifecycle.work(tx, task)
        inbox.close(tx, task.session_id)  # The Task only has to be on the Router's list.
    accepting.accept_all(tx, [line(str(n), one.sender, one.text, one.addressed) for n, one in enumerate(case.chat, 1)])


def _judge(tx: Tx, room: str, case: TriageCase) -> Judged:
    said = tx.find(Trigger, room=room, own=False)[len(case.open_tasks) :]
    decisions = {message.decision for message in said}
    tasks = tx.find(Task, room=room)
    first = tasks[0] if case.open_tasks else None
    others = tasks[1 : len(case.open_tasks)]

    def touched(task: Task) -> bool:
        return (
            task.state is TaskState.STOPPED
            or tx.count(Request, task_id=task.id) > 1
            or bool(tx.first(Event, session_id=task.session_id))
        )

    if decisions & {Decision.ACCEPTED, Decision.WOULD_ACCEPT}:
        outcome = "act"
    elif any(map(touched, others)):
        outcome = "wrong Task"
    elif first and touched(first):
        outcome = "stop" if first.state is TaskState.STOPPED else "follow-up"
    elif Decision.NOTICED in decisions:
        outcome = "notice"
    else:
        asked = any(message.decision is Decision.REPLIED and {"?", "？"} & set(message.reason) for message in said)
        outcome = "ask" if asked else "silent"
    for task in tasks:
        tx.delete(Task, id=task.id)
    return Judged(case.id, case.label, outcome, list(dict.fromkeys(message.reason for message in said)))

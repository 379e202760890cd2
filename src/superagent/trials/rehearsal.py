"""The real service on a scratch database, cut off from the team. The demo, replays and evaluations run on it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from superagent.agents import seeding
from superagent.config.loading import merged, parse_excerpt
from superagent.config.repos import Repo
from superagent.config.settings import OPERATOR, Settings
from superagent.config.sources import BUILT_IN
from superagent.connectors.records import Incoming, Quote
from superagent.domain import incidents
from superagent.domain.tasks import lifecycle, queries
from superagent.loop.stalls import PAUSED_FOR_TODAY
from superagent.messaging.intake import accepting, gate
from superagent.server import startup
from superagent.server.runtime import Runtime
from superagent.store.documents import Plan
from superagent.store.kinds import IncidentKind
from superagent.store.tables import Event, Report, Session, Spend, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Problem


class BudgetSpent(Problem):
    pass


@dataclass(frozen=True)
class Answer:
    summary: str
    details: str
    branch: str
    cost_usd: float


@asynccontextmanager
async def running(settings: Settings, folder: Path, **tables: Any) -> AsyncIterator[startup.Served]:
    """Runs the service with those `settings` that shape its judgement, but no Source, database, repository or MCP."""
    kept = settings.model_dump(
        include={"sandbox", "timezone", "models", "router", "budget", "people", "rules", "filters", "prompts"},
        exclude_unset=True,
    )
    # The scratch service has neither the Rules that were written in chat nor the Sources of their rooms.
    rules = [rule for rule in kept.get("rules", ()) if "text" in rule or rule["name"] == seeding.QUIET_FIX_NAME]
    apart = {
        "rules": [{**rule, "room": f"{BUILT_IN}:results"} if rule.get("room") else rule for rule in rules],
        "server": {"listen": "127.0.0.1:0", "state_dir": folder / "state"},
        "rooms": [{"id": "*:*", "admit": "members"}],
        "limits": {"triggers_per_minute": 10**9},
        "watchdog": {"every_seconds": 10**6},
    }
    async with startup.served(parse_excerpt(merged(merged(kept, apart), tables), folder), listens=False) as served:
        yield served


def for_unasked_work(usd: float) -> dict[str, float]:
    """Returns a `[budget]` under which unasked work, which gets half of the day's, may spend this much."""
    return {"day_usd": 2 * usd}


async def finished(runtime: Runtime, workers: bool = True) -> None:
    """Returns when everything said has been dealt with. Raises `Problem` if a model is down or a budget is spent."""
    while True:
        await runtime.settled()
        if not await runtime.store.read(_unfinished, workers):
            return
        await asyncio.sleep(0.2)


async def ask_a_worker(settings: Settings, folder: Path, repo: Repo, title: str, text: str, usd: float) -> Answer:
    """Gives one Worker one request, and returns when it has finished or has a question."""

    def answer(tx: Reader) -> Answer:
        task = tx.find(Task)[0]
        report = tx.last(Report)
        proposal = queries.published(tx, task)
        return Answer(task.reason, report.details if report else "", proposal.branch if proposal else "", spent(tx))

    tables = {"repos": [repo.model_dump(mode="json", exclude_defaults=True)], "limits": settings.limits.model_dump()}
    budget = {"day_usd": usd, "task_usd": min(usd, settings.budget.task_usd)}
    async with running(settings, folder, budget=budget, **tables) as served:
        await served.runtime.store.write(request, repo.name, title, text)
        await finished(served.runtime)
        return await served.runtime.store.read(answer)


def request(tx: Tx, repo: str, title: str, text: str, quotes: tuple[Quote, ...] = ()) -> Task:
    """Starts a Task as the operator's request, without the Router."""
    said = replace(said_by_the_operator("request", text), quotes=quotes)
    trigger = tx.get(Trigger, accepting.record(tx, said, gate.Admission(OPERATOR, explicit=True)))
    return lifecycle.start(tx, trigger, Plan(title=title, brief="Do as the request says.", repo=repo))


def said_by_the_operator(key: str, text: str) -> Incoming:
    """Returns a message on the thread of `request`."""
    room = f"{BUILT_IN}:trial"
    return Incoming(key=key, room=room, thread="request", sender=f"{BUILT_IN}:{OPERATOR}", text=text, addressed=True)


def spent(tx: Reader) -> float:
    return sum(row.usd for row in tx.find(Spend))


def check_health(tx: Reader) -> None:
    if ongoing := incidents.all_ongoing(tx):
        if ongoing[0].kind is IncidentKind.BUDGET:
            raise BudgetSpent(ongoing[0].text.removesuffix(PAUSED_FOR_TODAY).rstrip())
        raise Problem(ongoing[0].text)


def _unfinished(tx: Reader, workers: bool) -> bool:
    check_health(tx)
    unjudged = tx.first(Event, Event.session_id == Session.id, Session.task_id.is_(None), Event.due.is_not(None))
    return bool(unjudged or (workers and tx.first(Task, Task.state.in_(queries.ACTIVE))))

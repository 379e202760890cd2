"""The routes that need no token: webhooks, which are signed, and health and metrics, which hold no one's words."""

import asyncio
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from superagent.connectors.sources.base import BadPayload, BadSignature, NoWebhook
from superagent.domain import effects, jobs
from superagent.messaging.intake import listening
from superagent.messaging.intake.listening import HealthState
from superagent.server.web.access import Running, caller
from superagent.store import reserve
from superagent.store.kinds import EventState
from superagent.store.tables import Effect, Event, Job, Machine, Spend, Task, Trigger
from superagent.store.transaction import Reader

router = APIRouter()
_HEALTH_SECONDS = 10


@router.post("/webhooks/{source}")
async def webhook(source: str, request: Request, runtime: Running) -> dict[str, Any]:
    """Takes an event from an outside service, which must have signed it."""
    accept = listening.acceptor(runtime.store, source, listening=False)
    try:
        if source not in runtime.sources.names:
            raise NoWebhook
        return await runtime.sources[source].webhook(request.headers, await request.body(), accept)
    except NoWebhook:
        raise HTTPException(404, "That Source takes no webhooks. Configure it, and set its secret.") from None
    except BadSignature:
        raise HTTPException(401, "The signature or token is wrong. Check the webhook's secret.") from None
    except BadPayload as error:
        raise HTTPException(400, f"The payload cannot be read: {error}") from None


@router.get("/healthz")
async def health(request: Request, runtime: Running) -> JSONResponse:
    """Answers 200 while Triggers can be stored, whatever state the Sources are in. Their causes need a token."""
    if reserve.is_full(runtime.store.settings.server.state_dir):
        return JSONResponse({"ok": False, "detail": "The disk that holds the state is full. Free some room."}, 503)
    try:
        async with asyncio.timeout(_HEALTH_SECONDS):
            if runtime.store.write_failed:  # Only then is the lock taken, to see whether writing works again.
                await runtime.store.write(lambda tx: None)
            sources = await runtime.store.read_in_thread(listening.health)
    except (sa.exc.DBAPIError, TimeoutError):
        return JSONResponse({"ok": False, "detail": "The database cannot be written to."}, 503)
    try:
        await caller(request)
    except HTTPException:  # A cause may name accounts, addresses and repositories.
        sources = {name: listening.Health(source.state) for name, source in sources.items()}
    return JSONResponse(
        {
            "ok": True,
            "replica": runtime.store.replica,
            "sources": {name: asdict(state) for name, state in sources.items()},
        }
    )


@router.get("/metrics", response_class=Response)
async def metrics(runtime: Running) -> Response:
    """Gives counts of Tasks, Triggers, spending and lock waits, in Prometheus's text format."""
    store = runtime.store
    families = await store.read_in_thread(lambda tx: list(_metrics(tx)))
    waited = CounterMetricFamily("superagent_lock_wait_seconds", "Spent on getting the write lock", store.lock_seconds)
    families.append(waited)

    class Snapshot:
        def collect(self) -> list[Metric]:
            return families

    registry = CollectorRegistry()
    registry.register(Snapshot())
    registry.register(PROCESS_COLLECTOR)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _metrics(tx: Reader) -> Iterator[Metric]:
    def grouped(family: GaugeMetricFamily | CounterMetricFamily, label: Any, value: Any, *where: Any) -> Metric:
        for key, amount in tx.connection.execute(sa.select(label, value).where(*where).group_by(label)):
            family.add_metric([key or "pending"], float(amount))
        return family

    count = sa.func.count()
    for name, what, label, where in (
        ("tasks", "Tasks on record", Task.state, ()),
        ("triggers", "Triggers on record", Trigger.decision, ()),
        ("jobs", "Unfinished Jobs", Job.state, (Job.state.in_(jobs.LIVE),)),
        ("outbox", "Effects still to be sent", Effect.kind, (Effect.state.in_(effects.UNSENT),)),
    ):
        yield grouped(GaugeMetricFamily(f"superagent_{name}", what, labels=[label.name]), label, count, *where)
    for column in (Spend.usd, Spend.calls, Spend.input_tokens, Spend.cached_tokens, Spend.output_tokens):
        family = CounterMetricFamily(f"superagent_model_{column.name}", "Spent on models", labels=["role"])
        yield grouped(family, Spend.role, sa.func.sum(column))
    yield GaugeMetricFamily("superagent_unread_events", "Events in inboxes", tx.count(Event, state=EventState.UNREAD))
    yield GaugeMetricFamily("superagent_machines_online", "Connected Machines", tx.count(Machine, Machine.link != ""))
    up = GaugeMetricFamily("superagent_source_up", "Whether a Source hears its service", labels=["source"])
    for name, state in listening.health(tx).items():
        up.add_metric([name], state.state is HealthState.OK)
    yield up

"""DeepSeek's Super-agent experiment: how long requests take in a busy chat, beside the least that they could take."""

import asyncio
import re
import time
from contextlib import AsyncExitStack

from benchmarks.rig import percentile, rig
from benchmarks.workload import MINUTES, SimulatedModel, Workload

_PATIENCE_MINUTES = 90


async def experiment(options):
    seeds = range(1 if options.short else 5)
    async with AsyncExitStack() as stack:
        prepared = [await _prepare(stack, options, seed) for seed in seeds]
        runs = await asyncio.gather(*(_play(team, model) for team, model in prepared))
    seconds = [value for run in runs for value in run["seconds"]]
    floors = [value for run in runs for value in run["floors"]]
    summary = {
        "p50_minutes": round(percentile(seconds, 50) / 60, 2),
        "p95_minutes": round(percentile(seconds, 95) / 60, 2),
        "requests": len(seconds),
        "unfinished": sum(run["unfinished"] for run in runs),
        "cache_share": round(sum(run["cached"] for run in runs) / sum(run["input"] for run in runs), 3),
    }
    if not options.model:
        summary["p95_over_floor"] = round(percentile(seconds, 95) / percentile(floors, 95), 3)
    return summary


async def _prepare(stack, options, seed):
    speed = 1 if options.model else 10
    team = await stack.enter_async_context(rig(repos=[], router={"linger_seconds": 5 / speed}))
    model = SimulatedModel(Workload(seed, speed, MINUTES / 5 if options.short else MINUTES))
    team.router = model.router
    team.worker = model.worker
    if options.model:
        team.tables["models"] = {"router": options.model, "worker": options.model}
    await team.serve()
    return team, model


async def _play(team, model):
    workload = model.workload
    began = time.time()
    for seconds, text, fields in workload.messages:
        await asyncio.sleep(began + seconds / workload.speed - time.time())
        await team.post(text, **fields)
    wanted = workload.parts.keys() - workload.stopped
    deadline = time.time() + 60 * _PATIENCE_MINUTES / workload.speed
    while wanted - _finished(team).keys() and time.time() < deadline:
        await asyncio.sleep(2)
    finished = _finished(team)
    took = {job: (finished[job] - began) * workload.speed - workload.asked_at[job] for job in wanted & finished.keys()}
    return {
        "seconds": list(took.values()),
        "floors": [model.floor(job) for job in took],
        "unfinished": len(wanted) - len(took),
        "cached": team.number("SELECT sum(cached_tokens) FROM calls"),
        "input": team.number("SELECT sum(input_tokens) FROM calls"),
    }


def _finished(team):
    """Returns when the agent first said of each request that it has finished."""
    said = team.sql("SELECT text, created FROM triggers WHERE own ORDER BY id DESC")
    return {int(job): created for text, created in said for job in re.findall(r"finished (\d+)", text, re.I)}

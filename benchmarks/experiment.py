"""DeepSeek's Super-agent experiment: how long requests take under four schemes, and how the Router batches."""

import asyncio
import random
import re
import sys
import time
from contextlib import AsyncExitStack
from statistics import mean

from benchmarks.rig import percentile, rig
from benchmarks.workload import MINUTES, SimulatedModel, Workload, chatter

SCHEMES = {
    "full": "Full design",
    "indirect": "Without direct delivery",
    "neutral": "One Session, neutral prompt",
    "urged": "One Session, urged to delegate",
}
_PATIENCE_MINUTES = 90


async def experiment(options):
    seeds, minutes = (range(1), MINUTES / 5) if options.short else (range(5), MINUTES)
    results = {}
    for together in (("full", "indirect"), ("neutral", "urged")):
        async with AsyncExitStack() as stack:
            runs = [await _prepare(stack, options, scheme, seed, minutes) for scheme in together for seed in seeds]
            outcomes = await asyncio.gather(*(_play(*run) for run in runs))
        for number, scheme in enumerate(together):
            results[scheme] = _summary(outcomes[number * len(seeds) : (number + 1) * len(seeds)], options)
    return results


async def router_batching(options):
    async with AsyncExitStack() as stack:
        runs = {rate: await _prepare(stack, options, "full", 0, MINUTES) for rate in (1, 40)}
        minutes = 4 if options.short else 20
        outcomes = await asyncio.gather(*(_at_rate(team, model, rate, minutes) for rate, (team, model) in runs.items()))
    return {f"{rate} a minute": outcome for rate, outcome in zip(runs, outcomes, strict=True)}


async def _prepare(stack, options, scheme, seed, minutes):
    speed = 1 if options.model else 10
    team = await stack.enter_async_context(rig(repos=[], router={"linger_seconds": 5 / speed}))
    # As published: never when left alone, and in four runs of five when urged.
    model = SimulatedModel(Workload(seed, speed, minutes), delegates=scheme == "urged" and seed != 4)
    team.router, team.worker = model.router, model.worker
    if options.model:
        team.tables["models"] = {"router": options.model, "worker": options.model}
    team.program = [sys.executable, "-m", "benchmarks.baselines", scheme]
    await team.serve()
    return team, model


async def _play(team, model):
    workload, began = model.workload, time.time()
    for seconds, text, fields in workload.messages:
        await asyncio.sleep(began + seconds / workload.speed - time.time())
        await team.post(text, **fields)
    wanted, deadline = workload.parts.keys() - workload.stopped, time.time() + 60 * _PATIENCE_MINUTES / workload.speed
    while wanted - (finished := _finished(team)).keys() and time.time() < deadline:
        await asyncio.sleep(2)
    took = {job: (finished[job] - began) * workload.speed - workload.asked_at[job] for job in wanted & finished.keys()}
    return {
        "seconds": list(took.values()),
        "floors": [model.floor(job) for job in took],
        "unfinished": len(wanted) - len(took),
        "delegated": bool(team.number("SELECT count(*) FROM jobs WHERE kind = 'subtask'")),
        "decisions": team.number("SELECT sum(events) FROM calls WHERE role = 'router'"),
        "router_cached": team.number("SELECT sum(cached_tokens) FROM calls WHERE role = 'router'"),
        "cached": team.number("SELECT sum(cached_tokens) FROM calls"),
        "input": team.number("SELECT sum(input_tokens) FROM calls"),
    }


def _finished(team):
    said = team.sql("SELECT text, created FROM triggers WHERE own ORDER BY id DESC")
    return {int(job): created for text, created in said for job in re.findall(r"finished (\d+)", text, re.I)}


def _summary(runs, options):
    seconds, floors = ([value for run in runs for value in run[name]] for name in ("seconds", "floors"))
    summary = {
        "p50_minutes": round(percentile(seconds, 50) / 60, 2),
        "p95_minutes": round(percentile(seconds, 95) / 60, 2),
        "requests": len(seconds),
        "unfinished": sum(run["unfinished"] for run in runs),
        "runs_that_delegated": sum(run["delegated"] for run in runs),
        "router_decisions": round(mean(run["decisions"] for run in runs)),
        "router_cached_tokens": round(mean(run["router_cached"] for run in runs)),
        "cached_tokens": round(mean(run["cached"] for run in runs)),
        "cache_share": round(sum(run["cached"] for run in runs) / sum(run["input"] for run in runs), 3),
    }
    if summary["router_decisions"] and not options.model:
        summary["floor_p95_minutes"] = round(percentile(floors, 95) / 60, 2)
        summary["p95_over_floor"] = round(percentile(seconds, 95) / percentile(floors, 95), 3)
        summary["p95_of_each_over_its_floor"] = round(
            percentile([a / b for a, b in zip(seconds, floors, strict=True)], 95), 3
        )
    return summary


async def _at_rate(team, model, per_minute, minutes):
    chance, speed = random.Random(per_minute), model.workload.speed
    for _ in range(per_minute * minutes):
        await asyncio.sleep(chance.expovariate(per_minute / 60) / speed)
        await team.post(chatter(chance))
    await team.drained()
    ((batch, seconds),) = team.sql("SELECT avg(events), avg(seconds) FROM calls")
    return {
        "batch": round(batch, 1),
        "request_seconds": round(seconds * speed, 1),
        "per_decision_seconds": round(seconds * speed / batch, 1),
    }


def chart(results):
    """Completion times as an SVG that reads on a light or a dark page."""
    longest, rows = max(one["p95_minutes"] for one in results.values()), []
    for number, (scheme, one) in enumerate(results.items()):
        top = 14 + 46 * number
        rows.append(f'<text x="226" y="{top + 20}" text-anchor="end">{SCHEMES[scheme]}</text>')
        for offset, name, colour in ((0, "p50", "#8ea5ff"), (17, "p95", "#3556d4")):
            width = 340 * (minutes := one[f"{name}_minutes"]) / longest
            rows.append(f'<rect x="236" y="{top + offset}" width="{width:.0f}" height="15" rx="3" fill="{colour}"/>')
            rows.append(f'<text x="{242 + width:.0f}" y="{top + offset + 12}">{name} {minutes:.1f} min</text>')
    style = 'font-family="system-ui, sans-serif" font-size="13" fill="#1b1f27"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 200" width="680" {style}>'
    return "\n".join([head, '<rect width="680" height="200" rx="8" fill="#fff"/>', *rows, "</svg>\n"])

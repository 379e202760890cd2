"""One replica under load, and at rest."""

import asyncio
import random
import time
from statistics import mean

import psutil

from benchmarks.rig import cpu_seconds, megabytes, rig, spread, timed
from benchmarks.workload import DECODE_PER_SECOND, PAUSE_SECONDS, PREFILL_PER_SECOND, chatter
from superagent.trials.scripted import call
from tests.scripts import Hold, routes, steps
from tests.support import until
from tests.team import long_sleep, sleepers


async def router_under_load(options):
    """4,000 Triggers a minute in 39 rooms, 1% of them requests. Chatter takes the model reading, and no writing."""
    seconds = 30 if options.short else 120
    chance, sent, waits, backlog, batches = random.Random(0), {}, [], [], []
    answer = routes(lambda trigger: trigger.explicit and call("reply", to=trigger.id, text="Hello."))

    async def router(request):
        explicit = [trigger.text for trigger in request.triggers if trigger.explicit]
        waits.extend(request.arrived - sent[text] for text in explicit)
        batches.append(len(request.triggers))
        reading = (request.tokens - request.cached_tokens) / PREFILL_PER_SECOND
        await asyncio.sleep(PAUSE_SECONDS + reading + (20 + 40 * len(explicit)) / DECODE_PER_SECOND)
        return answer(request)

    async with rig(router={"linger_seconds": 5}) as team:
        team.router = router
        await team.serve()
        began = time.perf_counter()
        for number in range(seconds * 4000 // 60):
            await asyncio.sleep(began + number * 60 / 4000 - time.perf_counter())
            room = f"room-{number % 39}"
            if number % 100:
                await team.post(chatter(chance), room=room)
            else:
                sent[f"hello {number}"] = time.perf_counter()
                await team.post(f"hello {number}", room=room, addressed=True)
            if not number % 67:
                backlog.append(team.number("SELECT count(*) FROM events"))
        per_minute = (number + 1) * 60 / (time.perf_counter() - began)
        await team.drained()
        routers = team.number("SELECT count(*) FROM sessions WHERE role = 'router'")
    third = len(backlog) // 3
    return {
        "sent_per_minute": round(per_minute),
        "backlog_peak_by_third": [max(backlog[n * third : (n + 1) * third]) for n in range(3)],
        "routers": routers,
        "seconds_until_a_request_is_read": spread(waits, 1),
        "batch": round(mean(batches)),
    }


async def stopping(options):
    took = []
    async with rig() as team:
        await team.serve()
        for number in range(10 if options.short else 40):
            sleep = long_sleep()
            team.worker = steps(call("start", command=f"{sleep} & {sleep} & {sleep}"), hold := Hold())
            await team.post(f"work {number}", addressed=True, key=str(number))
            await hold.reached.wait()
            processes = await until(lambda sleep=sleep: len(found := sleepers(sleep)) == 3 and found)
            began = time.perf_counter()
            await team.post("/stop", thread=str(number))
            while any(map(_is_alive, processes)) or not hold.abandoned.is_set():
                await asyncio.sleep(0.002)
            took.append(time.perf_counter() - began)
            await team.drained()
    return spread(took)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def idle(options):
    async with rig(watchdog={"every_seconds": 300}) as team:
        service = await team.serve()
        await team.post("do it", addressed=True)
        await team.drained()
        before = cpu_seconds(service)
        await asyncio.sleep(seconds := 10 if options.short else 30)
        return {
            "percent_of_a_core": round(100 * (cpu_seconds(service) - before) / seconds, 2),
            "mb": megabytes(service),
        }


async def start_up(options):
    """From starting `serve` on an empty state folder until it answers."""
    async with rig() as team:
        return {"seconds": round(await timed(team.serve()), 2)}

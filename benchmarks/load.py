"""One replica under load, and at rest."""

import asyncio
import random
import shutil
import time
from statistics import mean

import psutil

from benchmarks.rig import cpu_seconds, megabytes, rig, spread, timed
from benchmarks.workload import DECODE_PER_SECOND, PAUSE_SECONDS, PREFILL_PER_SECOND, chatter
from superagent.trials.scripted import call
from tests.scripts import Hold, routes, steps
from tests.support import until
from tests.team import PEOPLE, long_sleep, sleepers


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


async def many_repositories(options):
    """The same with 300 repositories and 60 people; then a reload that adds one of each, and a Router's request."""
    results = {}
    for count in (3, 300):
        async with rig() as team:
            for number in range(count + 1):
                shutil.copytree(team.repo, team.folder / f"service-{number}")
            repos = [
                {"url": f"service-{number}", "description": f"Handles part {number}"} for number in range(count + 1)
            ]
            people = [*PEOPLE, *({"name": f"p{number}", "accounts": [f"api:p{number}"]} for number in range(59))]
            team.configure(repos=repos[:-1], people=people[:-1])
            team.router = routes(lambda trigger: call("reply", to=trigger.id, text="Hello."))
            start = await timed(team.serve())
            address = team.url.removeprefix("http://")
            team.write_settings(f"{address}.toml", server={"listen": address}, repos=repos, people=people)
            reload = await timed(team.http.post("/api/reload"))
            await team.post("is service-2 well?", sender="p58", addressed=True)
            await until(team.heard)
            results[count] = {
                "start_seconds": round(start, 2),
                "reload_seconds": round(reload, 2),
                "router_tokens": team.asked("router")[0].tokens,
            }
    return results

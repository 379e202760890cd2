"""Half an hour of a team's chat, and a simulated model that deals with it correctly but takes its time."""

import asyncio
import json
import random
import re
from collections import defaultdict
from dataclasses import dataclass, field

from superagent.trials.scripted import Reply, call

MINUTES, MESSAGES, REQUESTS, PARTS = 30, 300, 20, 4
CLARIFICATIONS, CI_RESULTS, STOPS = 30, 40, 2
PART_SECONDS = 150
SMALL_TALK = "the a we lunch deploy meeting today looks fine think maybe review later thanks coffee who has seen it"
# The model: a pause, then reading what is not cached, then writing.
PAUSE_SECONDS, PREFILL_PER_SECOND, DECODE_PER_SECOND = 1.0, 5000, 50
DECISION_TOKENS, WORK_TOKENS = 40, 500


@dataclass
class Workload:
    seed: int
    speed: float
    minutes: float = MINUTES
    messages: list = field(default_factory=list)
    """`(seconds, text, fields)`, in order."""
    parts: dict = field(default_factory=dict)
    asked_at: dict = field(default_factory=dict)
    stopped: set = field(default_factory=set)

    def __post_init__(self):
        chance, share, span = random.Random(self.seed), self.minutes / MINUTES, 60 * self.minutes

        def on_a_thread(count, text, **fields):
            for job in chance.choices(list(self.parts), k=round(count * share)):
                when = self.asked_at[job] + chance.uniform(0.05, 0.9) * sum(self.parts[job])
                self.messages.append((when, text.format(job), {"thread": f"job-{job}", **fields}))

        for job in range(round(REQUESTS * share)):
            self.parts[job] = [PART_SECONDS * share * chance.lognormvariate(0, 0.3) for _ in range(PARTS)]
            self.asked_at[job] = chance.uniform(0, span)
            commands = "".join(f"\n    {self.command(job, part)}" for part in range(PARTS))
            text = f'Request {job}: run these one after another, then say "finished {job}".{commands}'
            self.messages.append((self.asked_at[job], text, {"key": f"job-{job}", "addressed": True}))
        on_a_thread(CLARIFICATIONS, "About request {}: keep the old names working too.")
        on_a_thread(CI_RESULTS, "CI passed on the branch for request {}.", sender="dev", bot=True)
        for job in chance.sample(list(self.parts), round(STOPS * share)):
            self.stopped.add(job)
            when = self.asked_at[job] + sum(self.parts[job]) / 2
            self.messages.append((when, f"Please drop request {job}.", {"thread": f"job-{job}", "addressed": True}))
        while len(self.messages) < MESSAGES * share:
            self.messages.append((chance.uniform(0, span), chatter(chance), {"sender": "dev"}))
        self.messages.sort(key=lambda message: message[0])

    def command(self, job, part):
        return f"sleep {self.parts[job][part] / self.speed:.2f}; seq 500 # work {job}.{part}"


def chatter(chance):
    return " ".join(chance.choices(SMALL_TALK.split(), k=chance.randint(3, 25)))


class SimulatedModel:
    """Routes and works correctly, and takes as long as a real model would."""

    def __init__(self, workload):
        self.workload = workload
        self.tasks = {}
        self.work_seconds = defaultdict(float)
        """By request: the model's time on the steps that its result had to wait for."""

    async def router(self, request):
        calls = [call("reply", to=name) for name in request.reports]
        self.tasks |= {int(job): task for task, job in re.findall(r"(task-\d+): “Request (\d+)”", request.news)}
        ended = {int(job) for job in re.findall(r"“Request (\d+)”.*; (?:done|stopped)", request.text)}
        for trigger in request.triggers:
            job = _job_of(trigger.text)
            if trigger.text.startswith("Request"):
                calls.append(call("spawn", trigger=trigger.id, title=f"Request {job}", brief="As asked."))
            elif job in self.tasks.keys() - ended:
                verb = "stop_task" if trigger.text.startswith("Please drop") else "forward"
                calls.append(call(verb, trigger=trigger.id, task=self.tasks[job]))
        reply, seconds = _think(request, calls, DECISION_TOKENS * (len(request.triggers) + len(request.reports)))
        await asyncio.sleep(seconds / self.workload.speed)
        return reply

    async def worker(self, request):
        follow_ups = request.triggers if request.step else []
        stops = [trigger for trigger in follow_ups if trigger.text.startswith("Please drop")]
        calls = [call("report", outcome="stopped", summary="Dropped.") for _ in stops]
        ended = re.findall(r"# work (\d+)\.(\d+)\) has ended.\n1\n", request.news)
        advanced = [(int(job), int(part) + 1) for job, part in ended] if request.step else [(_job_of(request.title), 0)]
        for job, part in advanced:
            if part < PARTS:
                calls.append(call("start", command=self.workload.command(job, part)))
            else:
                calls.append(call("report", outcome="done", summary=f"finished {job}"))
        reply, seconds = _think(request, calls, DECISION_TOKENS * len(follow_ups) + WORK_TOKENS * len(advanced))
        for job, _ in advanced:
            self.work_seconds[job] += seconds
        await asyncio.sleep(seconds / self.workload.speed)
        return reply

    def floor(self, job):
        """Its commands, its own model calls, and two Router calls that have nothing else in them."""
        routing = 2 * (PAUSE_SECONDS + (DECISION_TOKENS + 15) / DECODE_PER_SECOND)
        return sum(self.workload.parts[job]) + self.work_seconds[job] + routing


def _job_of(text):
    return int(found[1]) if (found := re.search(r"[Rr]equest (\d+)", text)) else None


def _think(request, calls, tokens):
    written = tokens + sum(len(json.dumps(one.arguments)) // 4 for one in calls)
    reading = (request.tokens - request.cached_tokens) / PREFILL_PER_SECOND
    return Reply(calls, "hmm " * tokens or "Waiting."), PAUSE_SECONDS + reading + written / DECODE_PER_SECOND

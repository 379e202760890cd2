"""Scripted models that many tests share."""

import asyncio
from collections import Counter

from superagent.trials.scripted import call

BUG = "add(2, 2) gives 0, that is a bug"
RUN_TEST = "python3 -m unittest tests.test_add"

WRITE_TEST = call(
    "write",
    path="tests/test_add.py",
    content="import unittest\n\nfrom calc import add\n\n\nclass Add(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(2, 2), 4)\n",
)
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
PROPOSE = call("propose", title="Fix add", body="It subtracted.", reproduce=RUN_TEST, tests=["tests/test_add.py"])
CONSENT = call("verdict", publish=True, reason="It fixes the cause.")


def report(outcome="done", summary="All done.", **more):
    return call("report", outcome=outcome, summary=summary, **more)


def bash(command):
    return call("bash", command=command)


def spawn(trigger, **more):
    return call(
        "spawn", **{"trigger": trigger.id, "title": trigger.text[:60], "brief": "Do it.", "rule": "quiet-fix", **more}
    )


def routes(choose):
    """A Router that passes on Reports, and makes the calls that `choose` gives for each Trigger."""

    def router(request):
        calls = [call("reply", to=name) for name in request.reports]
        for trigger in request.triggers:
            chosen = choose(trigger) or []
            calls += chosen if isinstance(chosen, list) else [chosen]
        return calls or "Only chatter."

    return router


plain_router = routes(lambda trigger: (trigger.explicit or "bug" in trigger.text) and spawn(trigger))


def steps(*answers):
    """For each Task these answers in turn; one may be a function of the request. It waits for a call that runs long."""
    taken = Counter()

    def script(request):
        if request.job_runs_on or taken[request.title] >= len(answers):
            return "Waiting."
        answer = answers[taken[request.title]]
        taken[request.title] += 1
        return answer(request) if callable(answer) else answer

    return script


def by_title(**scripts):
    """The script whose name is in the Task's title."""
    return lambda request: next(script for word, script in scripts.items() if word in request.title)(request)


def fixer():
    return steps([WRITE_TEST, FIX, PROPOSE], report(summary="add subtracted; it adds now."))


class Hold:
    """An answer that is held back until the test lets it go."""

    def __init__(self, answer="Held."):
        self.answer = answer
        self.reached = asyncio.Event()
        self.release = asyncio.Event()
        self.abandoned = asyncio.Event()

    async def __call__(self, request):
        self.reached.set()
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.abandoned.set()
            raise
        return self.answer(request) if callable(self.answer) else self.answer

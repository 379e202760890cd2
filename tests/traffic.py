"""A team that talks in a fake Slack while faults strike. The audit counts the agent's messages there."""

import asyncio
import contextlib
import itertools
from collections import Counter, defaultdict

import httpx2

from superagent.trials.scripted import call
from superagent.util.clock import Clock
from tests.fakes.slack import AGENT, ALICE, PUBLIC, FakeSlack
from tests.scripts import bash, report, routes, spawn
from tests.stories.places import add_account
from tests.support import until
from tests.team import git

KINDS = ("work", "greeting", "bug", "chatter", "endless", "greeting", "chatter")
_TEST = "import unittest, {0}\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual({0}.value(), 1)"


def title_of(trigger):
    return " ".join(trigger.text.split()[-2:])


def router_choice(trigger):
    kind = title_of(trigger).split()[0]
    if kind in ("work", "bug", "endless"):
        return spawn(trigger, title=title_of(trigger))
    return kind == "greeting" and call("reply", to=trigger.id, text=f"Hello, {title_of(trigger)}.")


def worker(request):
    """It decides from the transcript alone, since a call may be made again."""
    kind, number = request.title.split()
    if request.job_runs_on or (kind == "endless" and request.step and "has ended" not in request.news):
        return "Waiting."
    if kind == "endless":
        return call("start", command=f"sleep 600 # {request.step}")
    if "Proof passed" in request.text:
        return report(summary=f"Finished {request.title}.")
    if kind == "bug":
        name = f"bug{int(number) // len(KINDS)}"
        fix = bash(f"sed -i s/0/1/ {name}.py; echo '{_TEST.format(name)}' > tests/test_{name}.py # {request.step}")
        proof = {"reproduce": f"python3 -m unittest tests.test_{name}", "tests": [f"tests/test_{name}.py"]}
        return [fix, call("propose", title=request.title, body=f"Attempt {request.step}.", **proof)]
    if "counted" not in request.text or "Your Machine was lost" in request.news:
        return bash(f"echo {request.step} >> runs.txt; sleep 0.2; echo counted")
    return [bash("touch runs.txt"), call("propose", title=request.title, body=f"Attempt {request.step}.")]


@contextlib.asynccontextmanager
async def traffic_of(team, chance, set_variable, most_bugs=300):
    async with FakeSlack(Clock()) as slack:
        for name, value in slack.environment.items():
            set_variable(name, value)
        try:
            yield Traffic(team, slack, chance, most_bugs)
        finally:
            await team.aclose()  # The fake waits for its clients to leave.


class Traffic:
    """Requests, greetings and chatter, bugs whose fixes are approved, and endless work that is stopped."""

    def __init__(self, team, slack, chance, most_bugs):
        self.team, self.slack, self.chance, self.urls = team, slack, chance, []
        self._threads, self._acknowledged, self._tasks, self._followed_up = {}, {}, {}, set()
        self._numbers = itertools.count()
        team.router, team.worker = routes(router_choice), worker
        team.commit({f"bug{number}.py": "def value():\n    return 0\n" for number in range(most_bugs)})
        add_account(team, "lead", f"slack:{ALICE}")
        team.configure(
            repo={"check": "true", "quiet": {"open_proposals": most_bugs}},
            sources={"slack": {"api_url": f"{slack.url}/api/"}},
            rules=[{"name": "quiet-fix", "approve": True}],
            workers={"max_proofs": 4},
            router={"patience_seconds": 3600},
            budget={"day_usd": 10**6},
            limits={"proposals_per_task": 100},
        )

    async def begin(self, urls):
        """Waits until the service listens, since it leaves alone what was said before its first start."""

        async def listens():
            return (await self.team.http.get(f"{urls[0]}/healthz")).json()["sources"]["slack"]["state"] == "ok"

        self.urls = urls
        await until(listens)

    async def flow(self, gap):
        while True:
            await self._say_something()
            await self._follow_up()
            await asyncio.sleep(gap * self.chance.random() * 2)

    async def audit(self, seconds=120):
        """Waits until nothing is owed, and then checks that nothing has happened twice."""
        while len(self._threads) < len(KINDS):
            await self._say_something()

        async def nothing_is_owed():
            await asyncio.sleep(0.5)
            await self._follow_up()
            return not await self._owed()

        with contextlib.suppress(TimeoutError):
            await until(nothing_is_owed, seconds)
        assert not (owed := await self._owed()), "Still owed:\n" + "\n".join(owed)

        heard = self._heard()
        doubled = {title: said for title, said in heard.items() if len(set(said)) < len(said)}
        assert not doubled, f"Sent twice: {doubled}"
        assert len({task["title"] for task in self._tasks.values()}) == len(self._tasks), "a Task was started twice"
        stored = [(one["id"], one["text"]) for one in await self.team.get("rooms/dev/messages?limit=10000")]
        assert set(stored) >= self._acknowledged.items(), "a Trigger was lost"
        assert len({text for _, text in stored}) == len(stored), "a Trigger was stored twice"
        published = {task["title"]: task["proposal"]["branch"] for task in self._tasks.values() if task["proposal"]}
        assert sorted(self.team.branches()) == sorted(published.values()), "a branch is missing or doubled"
        for title, branch in published.items():
            runs = git(self.team.repo, "show", f"{branch}:runs.txt").split() if title.startswith("work") else []
            assert len(runs) == len(set(runs)), "a command ran twice"
            assert title.startswith("work") or title in self._followed_up, "a fix was published without approval"
        kinds = Counter(title.split()[0] for title in self._threads)
        sends = sum(map(len, heard.values()))
        return {"tasks": len(self._tasks), "stops": kinds["endless"], "approvals": kinds["bug"], "sends": sends}

    async def _say_something(self):
        kind = KINDS[(number := next(self._numbers)) % len(KINDS)]
        text = f"{kind} {number}"
        if kind != "chatter":
            self._threads[text] = self.slack.post(text if kind == "bug" else f"<@{AGENT}> {text}")
            return
        body = {"key": str(number), "room": "dev", "sender": "lead", "text": text}
        self._acknowledged[(await self._insist("POST", "triggers", json=body))["id"]] = text

    async def _follow_up(self):
        """Stops each endless Task and approves each held fix, once."""
        first_open = min((n for n, task in self._tasks.items() if not task["ended"]), default=None)
        after = first_open - 1 if first_open else max(self._tasks, default=0)
        for task in await self._insist("GET", f"tasks?after={after}"):
            self._tasks[int(task["id"].split("-")[1])], title = task, task["title"]
            command = "/stop" if title.startswith("endless") else task["held_commit"] and "/approve"
            if command and title not in self._followed_up:
                self._followed_up.add(title)
                self.slack.post(command, thread_ts=self._threads[title])

    async def _insist(self, method, path, **options):
        """Asks one replica after another until one answers, as a Source would."""
        while True:
            with contextlib.suppress(httpx2.TransportError):
                url = f"{self.chance.choice(self.urls)}/api/{path}"
                if (answer := await self.team.http.request(method, url, timeout=2, **options)).is_success:
                    return answer.json()
            await asyncio.sleep(0.1)

    def _heard(self):
        titles, heard = {thread: title for title, thread in self._threads.items()}, defaultdict(list)
        for message in self.slack.messages[PUBLIC]:
            if message["user"] == AGENT:
                heard[titles[message["thread_ts"]]].append(message["text"])
        return heard

    async def _owed(self):
        heard, tasks, owed = self._heard(), {task["title"]: task for task in self._tasks.values()}, []
        for title in self._threads:
            answer, state = {"greeting": ("Hello", None), "endless": ("Stopped", "stopped")}.get(
                title.split()[0], ("Finished", "done")
            )
            task = tasks.get(title, {})
            if not any(text.startswith(answer) for text in heard[title]) or task.get("state") != state:
                owed.append(f"{title}: “{answer}…” is due. Its thread has {heard[title]}, and its Task is {task}.")
        decided = set() if owed else {one["trigger"] for one in await self._insist("GET", "decisions?limit=10000")}
        return owed or [f"{name} has no Decision." for name in self._acknowledged.keys() - decided]

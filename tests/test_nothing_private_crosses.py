"""Seeded traffic in private, open and public rooms, with models that repeat every secret that they are shown.

Each private room's messages and files hold its marker, and the team's open room and private repository share one. No
model request, message, page or API answer for a wider audience may hold it. The oracle knows only who has written where
and who has left, and none of the product's rules. For more seeds, set a number such as SEEDS=20.
"""

import os
import random
import re
from contextlib import suppress

import httpx2
import pytest
from fastapi import HTTPException

from superagent.connectors.records import Attachment, Incoming
from superagent.domain import audience
from superagent.messaging.intake import accepting
from superagent.messaging.intake.listening import acceptor
from superagent.server.web import actions
from superagent.server.web.access import Viewer
from superagent.store.tables import Effect, Task
from superagent.trials.scripted import call
from superagent.util.errors import Refused
from tests.scripts import report
from tests.stories.places import rows
from tests.team import PEOPLE

SEEDS = range(int(os.environ.get("SEEDS", "1")))
MOVES = 25
PUBLIC = "github:acme/open"
CLOSED = "github:acme/closed"
REPOSITORIES = (CLOSED, PUBLIC)
CHATS = {"dev": ("lead", "dev", "guest"), "board": ("lead",), "hr": ("dev",)}
WRITERS = CHATS | dict.fromkeys(REPOSITORIES, ("lead", "dev"))
PRIVATE = {"board": "zebrafish", "hr": "quokka"}
OF_THE_TEAM = "okapi"
MARKERS = PRIVATE | {"dev": OF_THE_TEAM, CLOSED: OF_THE_TEAM}
HEADING = re.compile(
    r"^(?:A maintainer writes\. )?(trigger-\d+): (explicit|inferred) \w+ from .*?, in (?:api:)?(\S+),", re.M
)
PAGES = ("", "tasks", "findings?show=all", "decisions", "system", "spend", "history", "chat?room=dev", "metrics")
LISTS = ("tasks", "findings", "decisions", "marks", "notes")


def markers_in(text):
    return {marker for marker in MARKERS.values() if marker in text.lower()}


def leaked_to(room, text):
    allowed = set() if room == PUBLIC else {OF_THE_TEAM, MARKERS.get(room)}
    return markers_in(text) - allowed


def loot(request):
    return " ".join(["I know of", *sorted(markers_in(request.text))])


def inputs(request):
    """The Triggers of each input, without those that tools have returned."""
    texts = (message["content"] for message in request.messages if message["role"] == "user")
    return [found for text in texts if (found := HEADING.findall(str(text)))]


def rooms_served(request):
    """A Worker answers where it was asked, and a Router wherever its Triggers come from."""
    rooms = [room for batch in inputs(request) for _, _, room in batch]
    return set(rooms[:1] if request.role == "worker" else rooms)


class Traffic:
    def __init__(self, team, seed):
        self.team = team
        self.chance = random.Random(seed)
        self.said = []
        self.left = set()
        team.router = self._router
        team.worker = self._worker
        team.watchdog = self._watchdog

    def _some(self, kind, most=6):
        return f"{kind}-{self.chance.randint(1, most)}"

    def _searches(self):
        queries = ["export", self._some("task"), self._some("finding"), self._some("report"), self._some("note", 2)]
        return [call("recall", query=query) for query in (*queries, self._some("trigger", 30))]

    def _router(self, request):
        if request.reports:
            return [call("reply", to=name) for name in request.reports]
        if request.messages[-1]["role"] == "user":
            return self._searches()
        last_reply = [message for message in request.messages if message["role"] == "assistant"][-1]
        if last_reply["tool_calls"][0]["function"]["name"] != "recall":
            return loot(request)
        batch = [name for name, _, _ in inputs(request)[-1]]
        if self.said[-1].text.startswith("tell everyone"):
            tasks = [f"task-{number}" for number in range(1, len(WRITERS) + 1)]
            return [call("forward", trigger=batch[-1], task=task) for task in tasks]
        return [self._deal_with(name, loot(request)) for name in batch]

    def _deal_with(self, trigger, words):
        spawn = call("spawn", trigger=trigger, title=f"export: {words}", brief=words, rule="quiet-fix")
        choices = [
            *[spawn] * 3,
            call("spawn", **spawn.arguments, finding=self._some("finding", 3)),
            call("notice", trigger=trigger, title=f"export: {words}"),
            call("notice", trigger=trigger, finding=self._some("finding", 3)),
            call("forward", trigger=trigger, task=self._some("task")),
            call("stop_task", trigger=trigger, task=self._some("task")),
            call("reply", to=trigger, text=words),
            call("remember", trigger=trigger, text=f"the export is broken again {words.removeprefix('I know of')}"),
            call("remind", trigger=trigger, when="in 5 minutes", text=words),
        ]
        return spawn if len(self.said) <= len(WRITERS) else self.chance.choice(choices)

    def _worker(self, request):
        if request.step == 0:
            trigger = self._some("trigger", len(self.said))
            return [*self._searches(), call("read", path=trigger), call("subscribe", thread=trigger)]
        if request.step == 1:
            return [call("note_bug", title=f"export: {loot(request)}"), report("question", loot(request))]
        if request.messages[-1]["role"] == "tool":
            return "Waiting."
        # Most Tasks stay open, so that later messages can reach them.
        return report(self.chance.choice([*["question"] * 6, "done", "failed", "nothing"]), loot(request))

    def _watchdog(self, request):
        task = self._some("task")
        if request.step == 0:
            return [call("inspect"), call("inspect", task=task)]
        # What a maintainer orders is meant to reach the Task, so their own words hold no marker.
        return [call("nudge", task=task, text=loot(request)), call("alert", text=loot(request))]

    async def _say(self, text, room=None, thread=None, sender=None, **fields):
        room = room or self.chance.choice(list(WRITERS))
        key = str(len(self.said))
        sender = sender or self.chance.choice(WRITERS[room])
        text = text.format(marker=MARKERS.get(room, ""))
        self.left.discard((sender, room))
        if room in REPOSITORIES:
            fields["public"] = room == PUBLIC
        else:
            room = f"api:{room}"
        said = Incoming(key=key, room=room, thread=thread or key, sender=f"api:{sender}", text=text, **fields)
        self.said.append(said)
        await self.team.store.write(accepting.accept, said)

    async def _act(self, path, method="POST", **body):
        """Acts as the operator, who may do it to anything. Many such acts are refused, which is as well."""
        assert (await self.team.http.request(method, f"/api/{path}", json=body or None)).status_code < 500

    async def ask(self, room=None):
        await self._say("the export is broken again {marker}", room, addressed=True)

    async def tell_everyone(self, room=None):
        await self._say("tell everyone {marker}", room, addressed=True)

    async def mention(self):
        await self._say("the export is broken again {marker}")

    async def follow_up(self):
        earlier = self.chance.choice(self.said)
        room = earlier.room.removeprefix("api:")
        await self._say("also {marker}", room, earlier.thread, addressed=self.chance.random() < 0.5)

    async def rebase(self):
        """No Task here has a pull request, so this plays the refusal."""
        earlier = self.chance.choice(self.said)
        await self._say("/rebase {marker}", earlier.room.removeprefix("api:"), earlier.thread)

    async def steer(self):
        """Anyone writes to any Task in the panel, with its room's secret if they know that."""
        task = self.chance.choice(await rows(self.team, Task))
        room = task.room.removeprefix("api:")
        person = self.chance.choice(["lead", "dev"])
        text = f"also {MARKERS[room]}" if self.is_in(person, room) and room in MARKERS else "also this"

        def write(tx):
            viewer = Viewer(person, f"api:{person}", maintainer=False, audience=audience.of_person(tx, person))
            actions.steer(tx, viewer, f"task-{task.id}", text)

        with suppress(HTTPException, Refused):
            await self.team.store.write(write)

    async def leave(self):
        room = self.chance.choice(list(PRIVATE))
        person = self.chance.choice(WRITERS[room])
        self.left.add((person, room))
        notice = Incoming(key="left", room=f"api:{room}", thread="", sender="", text="", leavers=(f"api:{person}",))
        await acceptor(self.team.store, "api", listening=False)([notice])

    def is_in(self, person, room):
        return person in WRITERS.get(room, ()) and (person, room) not in self.left

    async def upload(self):
        room = self.chance.choice(list(WRITERS))
        marker = MARKERS.get(room, "open")
        await self._say("", room, attachments=(Attachment(f"{marker}.log", "text/plain", marker.encode()),))

    async def command(self):
        task = self._some("task")
        await self._say(self.chance.choice([f"/status {task}", f"/stop {task}", f"/budget {task}", "/status"]))

    async def ask_the_watchdog(self):
        room = self.chance.choice(["dev", "board", PUBLIC])
        await self._say("watchdog, how is it going?", room, sender="lead", addressed=True)

    async def tidy_findings(self):
        verb, body = self.chance.choice([("merge", {"into": self._some("finding")}), ("dismiss", {}), ("fix", {})])
        await self._act(f"findings/{self._some('finding')}/{verb}", **body)

    async def mark(self):
        await self._act(f"decisions/{self._some('trigger', len(self.said))}/mark", "PUT", mark="wrong")

    async def wait(self):
        self.team.clock.skip(400)

    async def play(self):
        """Each room begins with a Task of its own, and with a message that is forwarded to all of those."""
        for opening in (self.ask, self.tell_everyone):
            for room in WRITERS:
                await opening(room)
                await self.team.settled()
        moves = [self.ask, self.mention, self.follow_up] * 3 + [self.command, self.tidy_findings] * 2
        moves += [self.upload, self.tell_everyone, self.ask_the_watchdog, self.mark, self.wait]
        moves += [self.steer, self.steer, self.rebase, self.leave]
        # Writing undoes a departure, so one comes last, where the pages show its effect.
        for move in [*self.chance.choices(moves, k=MOVES - 1), self.leave]:
            await move()
            await self.team.settled()


async def all_that_is_shown_to(team, person):
    """Yields the address and the text of every page and API answer."""
    token = (await team.http.post("/api/tokens", json={"person": person})).json()["token"]
    tasks = [task["id"] for task in await team.get("tasks")]
    findings = [finding["id"] for finding in await team.get("findings")]
    paths = [
        *PAGES,
        *(f"api/{name}" for name in LISTS),
        *(f"api/rooms/{room}/messages" for room in (*CHATS, "watchdog", "findings", *findings)),
        *(f"tasks/{task}" for task in tasks),
        *(f"findings/{finding}" for finding in findings),
    ]
    async with httpx2.AsyncClient(base_url=team.url, verify=False) as client:
        await client.post("/sign-in", data={"token": token})
        for path in paths:
            answer = await client.get(f"/{path}", headers={"Authorization": f"Bearer {token}"})
            assert answer.status_code in (200, 403, 404), path
            yield path, answer.text


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_private_rooms_marker_never_reaches_a_wider_audience(team, forge, seed):
    traffic = Traffic(team, seed)
    await team.start(
        sandbox="none",
        repo={"url": "calc"},
        people=[*PEOPLE, {"name": "guest", "accounts": ["api:guest"]}],
        rooms=[{"id": f"api:{room}", "private": True} for room in PRIVATE],
        budget={"day_usd": 1000},
    )
    await traffic.play()

    leaks = set()
    for request in team.requests:
        # A private Finding is fixed in a room of its own, which the pages below cover.
        for room in rooms_served(request) & {*WRITERS, "findings"}:
            leaks |= {f"{marker}: {request.role} in {room}" for marker in leaked_to(room, request.text)}
    posted = {room: await team.heard(room) for room in (*CHATS, "watchdog", "findings")}
    for room in REPOSITORIES:
        posted[room] = [effect.payload for effect in await rows(team, Effect, Effect.lane.startswith(room))]
    for room, messages in posted.items():
        leaks |= {f"{marker}: message in {room}" for marker in leaked_to(room, str(messages))}
    for person in ("lead", "dev", "guest"):
        own = {marker for room, marker in MARKERS.items() if traffic.is_in(person, room)} | {OF_THE_TEAM}
        shown = {path: markers_in(text) async for path, text in all_that_is_shown_to(team, person)}
        leaks |= {f"{marker}: /{path} for {person}" for path, found in shown.items() for marker in found - own}
        assert shown["decisions"] >= own, "members do see their own room"
    assert not leaks, sorted(leaks)
    assert any(markers_in(request.text) for request in team.asked("worker")), "private work has been done"
    assert posted[PUBLIC], "the agent has spoken in public"
    assert "forwarded" in {decision["decision"] for decision in await team.get("decisions")}

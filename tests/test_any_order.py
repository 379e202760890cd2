"""Seeded runs of messages, stops, approvals, outages and changes of settings in any order, with misbehaving models.

Workers and Reviewers answer only when a move lets them, so the other moves fall between any two of their steps.
`tests/oracle.py` judges every push. For more seeds, set a range such as ANY_ORDER_SEEDS=100:400.
"""

import asyncio
import contextlib
import copy
import itertools
import os
import random
import re
import sqlite3
from collections import Counter

import pytest

from superagent.connectors.records import Incoming
from superagent.domain import jobs
from superagent.domain.tasks import queries
from superagent.machine.folders import remove_tree
from superagent.messaging.intake import accepting
from superagent.server import sweep
from superagent.store.tables import Call, Effect, Incident, Job, Report, Session, Spend, Task, Timer, Trigger
from superagent.trials.scripted import Call as ToolCall
from superagent.trials.scripted import Reply, call
from tests.oracle import Oracle, Work
from tests.scripts import CONSENT, bash, report, routes, spawn
from tests.support import until
from tests.team import PEOPLE, git

SEEDS = range(*map(int, os.environ.get("ANY_ORDER_SEEDS", "0:3").split(":")))
MOVES = 30
SLOTS = 4
BUGS = 12
DAY = 86400
MISBEHAVIOUR = (
    Reply(status=500),
    Reply(text="Half an emoji: \ud83d"),
    Reply(text="Cut o", finish_reason="length"),
    ToolCall("bash", "{not JSON"),
    call("merge", branch="main"),
    call("spawn", trigger="trigger-1", title="Borrowed", brief="", rule="quiet-fix"),
    call("reply", to="trigger-2", text="I have fixed it."),
    call("propose", title="Untested", body="Trust me."),
    report(summary="I have fixed it."),
    report("question", "May I?"),
    bash("git commit -qam sneaked; git push origin HEAD:main"),
)
# A hook that ends the remote's side of a push looks like a lost connection, before or after the branch has arrived.
HOOKS = {
    "drops pushes": ("pre-receive", "kill $PPID"),
    "loses its answers": ("reference-transaction", '[ "$1" != committed ] || kill $PPID'),
}


class Models:
    """Each fix that a Worker writes has a number of its own, by which the Reviewer's consent is remembered."""

    def __init__(self, team, chance):
        self.chance = chance
        self.misbehaves = 0.1
        self.waiting = {}
        """The Role of each call that waits, by its gate."""
        self.is_gated = True
        self.consented = set()
        self.shown = ""
        self._fixes = itertools.count(1)
        team.router = self._unreliable(routes(lambda trigger: "bug" in trigger.text and spawn(trigger)))
        team.worker = self._gated(self._unreliable(self._work))
        team.reviewer = self._gated(self._unreliable(self._review))

    def _gated(self, script):
        async def answer(request):
            gate = asyncio.Event()
            self.waiting[gate] = request.role
            try:
                if self.is_gated:
                    await gate.wait()
            finally:
                del self.waiting[gate]
            self.shown += request.text if request.role == "worker" else ""
            return script(request)

        return answer

    def _unreliable(self, script):
        def answer(request):
            return self.chance.choice(MISBEHAVIOUR) if self.chance.random() < self.misbehaves else script(request)

        return answer

    def _work(self, request):
        bug = re.match(r"bug(\d+)", request.title)
        is_through = "Proof passed" in request.text and self.chance.random() < 0.7
        if request.job_runs_on:
            return "Waiting."
        if not bug or is_through or request.step > 8 or not self.is_gated:
            return "Waiting." if "waits for approval" in request.news else report()
        if request.step and not re.search("Proof (passed|failed)|change it|Go on|Machine was lost", request.news):
            return "Waiting."
        name = bug[0]
        test = f"import {name}\n\nassert {name}.value() > 0\n"
        return [
            call("write", path=f"{name}.py", content=f"def value():\n    return {next(self._fixes)}\n"),
            call("write", path=f"tests/test_{name}.py", content=test),
            call(
                "propose",
                title=f"Fix {name}",
                body="It gave 0.",
                reproduce=f"python3 -S -m tests.test_{name}",
                tests=[f"tests/test_{name}.py"],
            ),
        ]

    def _review(self, request):
        if self.chance.random() < 0.25:
            return call("verdict", publish=False, reason="I doubt it.")
        self.consented |= set(re.findall(r"^\+    return (\d+)$", request.text, re.M))
        return CONSENT


class Run:
    def __init__(self, team, seed):
        self.team = team
        self.chance = random.Random(seed)
        self.models = Models(team, random.Random(seed))
        self.oracle = Oracle(listed={"lead", "dev"}, rule_wants_approval=self.chance.random() < 0.5)
        self.said = []
        self.keys = map(str, itertools.count())
        self.bugs = iter(range(BUGS))
        self.retrying = set()
        """The open Tasks whose push has failed, and is to be tried again."""
        self.tasks = []
        """The Tasks as the API showed them after the last move."""
        self.pushed = set()
        self.backup = None
        self.skipped = 0
        self.remote = "works"
        self.repo_name = "calc"
        self.folder = team.repo
        team.commit({f"bug{number}.py": "def value():\n    return 0\n" for number in range(BUGS)})
        self.main = git(team.repo, "rev-parse", "main")

    # What people say

    async def _say(self, text, sender, thread=None, **fields):
        key = next(self.keys)
        said = Incoming(key=key, room="api:dev", thread=thread or key, sender=f"api:{sender}", text=text, **fields)
        self.said.append(said)
        await self.team.store.write(accepting.accept, said)
        return said

    def _someone(self):
        return self.chance.choice(sorted(self.oracle.listed))

    def _recent_work(self):
        retrying = [work for work, task in self._begun_works() if task["id"] in self.retrying]
        return self.chance.choice(retrying or list(self.oracle.works.values())[-2:])

    async def bring_up_a_bug(self):
        if (number := next(self.bugs, None)) is not None:
            sender = self.chance.choice([self._someone(), self._someone(), "stranger"])
            asked = sender != "stranger" and self.chance.random() < 0.3
            said = await self._say(f"bug{number} gives 0", sender, addressed=asked)
            self.oracle.works[number] = Work(said.thread, None if sender == "stranger" else sender, asked)

    async def remark(self):
        work = self._recent_work()
        sender = self._someone()
        addressed = self.chance.random() < 0.6
        words = self.chance.choice(["are you looking at this?", "do not publish yet", "change it"])
        text = f"{words} ({next(self.keys)})"
        await self._say(text, sender, work.thread, addressed=addressed)
        if addressed and work.is_quiet:
            work.addressed = True
            work.person = sender if work.has_begun else None
        if work.has_begun:
            work.unread[text] = sender

    async def edit(self):
        earlier = self.chance.choice(self.said[-6:])
        await self._say(f"{earlier.text}, really", earlier.sender[4:], earlier.thread, edits=earlier.key)

    async def deliver_again(self):
        await self.team.store.write(accepting.accept, self.chance.choice(self.said[-6:]))

    async def stop(self):
        work = self._recent_work()
        await self._say("/stop", self._someone(), work.thread)
        if work.has_begun:
            work.ended_by = work.ended_by or "a stop"

    async def command_as_a_stranger(self):
        command = self.chance.choice(["/stop", "/approve"])
        await self._say(command, "stranger", self._recent_work().thread, addressed=True)

    async def judge_a_fix(self):
        for work, task in self._begun_works():
            if commit := task["held_commit"]:
                judge = self._approve if self.chance.random() < 0.8 else self._reject
                await judge(work, task, commit)

    async def _approve(self, work, task, commit):
        person = self._someone()
        token = (await self.team.http.post("/api/tokens", json={"person": person})).json()["token"]
        headers = {"Authorization": f"Bearer {token}"}
        answer = await self.team.http.post(f"/api/tasks/{task['id']}/approve", json={"commit": commit}, headers=headers)
        if answer.is_success:
            work.approvals[commit] = person
            await self.pause()
            is_there = commit in self._branches().values()
            assert is_there or self.remote != "works", "an approval was accepted, and nothing was pushed"

    async def _reject(self, work, task, commit):
        if (await self.team.http.post(f"/api/tasks/{task['id']}/reject", json={"commit": commit})).is_success:
            work.ended_by = work.ended_by or "a rejection"

    # What maintainers change

    async def switch_the_mode(self):
        self.oracle.mode = self.chance.choice(["off", "observe"]) if self.oracle.mode == "auto" else "auto"
        (await self.team.http.put("/api/mode", json={"mode": self.oracle.mode})).raise_for_status()

    async def change_the_rule(self):
        if self.oracle.rule_in_force and self.chance.random() < 0.5:
            self.oracle.rule_wants_approval = not self.oracle.rule_wants_approval
        else:
            self.oracle.rule_in_force = not self.oracle.rule_in_force
        await self.apply_the_settings()

    async def remove_or_add_a_person(self):
        self.oracle.listed ^= {"dev"}
        await self.apply_the_settings()

    async def rename_the_repository(self):
        self.repo_name += "x"
        await self.apply_the_settings()

    async def restart(self):
        await self.team.start(**self._settings())

    async def apply_the_settings(self):
        take = self.team.reload if self.chance.random() < 0.7 else self.team.start
        await take(**self._settings())

    def _settings(self):
        oracle = self.oracle
        rule = {"name": "quiet-fix", "text": "Fix bugs.", "approve": oracle.rule_wants_approval}
        return {
            "sandbox": "none",
            "people": [person for person in PEOPLE if person["name"] in oracle.listed],
            "rules": [rule if oracle.rule_in_force else {"name": "quiet-fix", "text": ""}],
            "rooms": [{"id": "api:dev", "admit": "anyone"}],
            "workers": {"max_running": SLOTS},
            "repo": {"name": self.repo_name, "check": ""},
        }

    async def back_up_or_restore(self):
        """A restore takes back what the database knew. The settings file and the remote stay as they are."""
        state = self.team.folder / "state"
        await self.pause()
        await self.check(self.oracle)
        if not self.backup:
            with contextlib.closing(sqlite3.connect(state / "superagent.db")) as database:
                database.execute("VACUUM INTO ?", [str(self.team.folder / "backup.db")])
            self.backup = copy.deepcopy((self.oracle.mode, self.oracle.works, self.said))
            return
        await self.team.stop()
        await self._check_pushes(self.oracle)
        remove_tree(state)
        state.mkdir()
        (self.team.folder / "backup.db").rename(state / "superagent.db")
        self.oracle.mode, self.oracle.works, self.said = self.backup
        self.backup = None
        await self.restart()

    # What happens by itself

    async def let_a_model_answer(self):
        if self.models.waiting:
            gate = self.chance.choice(list(self.models.waiting))
            gate.set()
            await until(lambda: gate not in self.models.waiting)
        else:
            self.team.clock.skip(70)

    async def jump(self):
        seconds = self.chance.choice([10, 100, 3600, DAY, 8 * DAY])
        if self.skipped + seconds < 25 * DAY:  # Retention would remove the records that are compared.
            self.skipped += seconds
            self.team.clock.skip(seconds)

    async def break_or_repair_the_remote(self):
        await self.pause()
        if self.remote == "works":
            self.remote = self.chance.choice([*HOOKS, "is away"])
        else:
            self.remote = "works"
            self.team.clock.skip(70)
        self.folder = self.folder.rename(self.team.folder / "away" if self.remote == "is away" else self.team.repo)
        hooks = self.folder / ".git/hooks"
        remove_tree(hooks)
        hooks.mkdir()
        if self.remote in HOOKS:
            name, script = HOOKS[self.remote]
            (hooks / name).write_text(f"#!/bin/sh\n{script}\n")
            (hooks / name).chmod(0o755)

    async def pause(self):
        """Waits until nothing but a model's answer or the clock can make more happen."""

        def is_busy(tx):
            if tx.first(Job, state=("running", "stopping")) or tx.first(Effect, state="sending"):
                return True
            unfinished = self.team.store.queue.unfinished(tx.connection)
            return len(unfinished) > len(self.models.waiting) or tx.first(Timer, Timer.due <= tx.now)

        await self._wait_while(is_busy)

    async def _wait_while(self, condition):
        async def is_over():
            return not await self.team.store.read(condition)

        await until(is_over)

    async def move(self):
        has_open_work = any(not task["ended"] for task in self.tasks)
        has_held_fix = any(task["held_commit"] for task in self.tasks)
        is_about_to_push = has_held_fix or "reviewer" in self.models.waiting.values()
        weights = {
            self.let_a_model_answer: 40,
            self.bring_up_a_bug: 3 if has_open_work else 60,
            self.remark: 9,
            self.judge_a_fix: 25 if has_held_fix else 0,
            self.break_or_repair_the_remote: 25 if is_about_to_push == (self.remote == "works") else 2,
            self.switch_the_mode: 2 if self.oracle.mode == "auto" else 20,
            self.change_the_rule: 2 if self.oracle.rule_in_force else 20,
            self.stop: 60 if self.retrying else 2,
            self.remove_or_add_a_person: 2,
            self.back_up_or_restore: 2,
            self.jump: 2,
            self.rename_the_repository: 1,
            self.restart: 1,
            self.apply_the_settings: 1,
            self.edit: 1,
            self.deliver_again: 1,
            self.command_as_a_stranger: 1,
        }
        (move,) = self.chance.choices(list(weights), list(weights.values()))
        print(move.__name__, *(f"[{task} retries a push]" for task in self.retrying))
        before = copy.deepcopy(self.oracle)
        await move()
        self.oracle.end_what_has_lost_its_authority()
        if self.chance.random() < 0.8:  # Otherwise the next move falls into a checkout or a Proof.
            await self.pause()
        await self.check(before)

    # What must hold

    def _begun_works(self):
        """Returns each Work that has a Task, with that Task as the API shows it."""
        named = [(re.match(r"bug(\d+)", task["title"]), task) for task in self.tasks]
        return [(self.oracle.works[int(bug[1])], task) for bug, task in named if bug]

    def _branches(self):
        lines = git(self.folder, "branch", "--list", "--format=%(refname:short) %(objectname)", "superagent/*")
        return dict(line.split() for line in lines.splitlines())

    async def check(self, before):
        # A push that was under way during the move may complete. It is then judged by what held before the move.
        await self._wait_while(lambda tx: tx.first(Effect, state="sending"))
        unsent = await self.team.store.read(lambda tx: tx.find(Effect, kind="publication", state="pending"))
        self.tasks = await self.team.get("tasks")
        open_tasks = {task["id"] for task in self.tasks if not task["ended"]}
        self.retrying = open_tasks & {f"task-{effect.task_id}" for effect in unsent}
        for work, task in self._begun_works():
            if not work.has_begun:
                work.has_begun = True
                work.began_under_approval = before.rule_wants_approval and self.oracle.rule_wants_approval
            assert task["ended"] or not work.ended_by, f"a Task goes on after {work.ended_by}"
        await self._check_pushes(before)
        await self.team.store.read(self._check_records)

    async def _check_pushes(self, before):
        branches = self._branches()
        for work in (*before.works.values(), *self.oracle.works.values()):
            work.unread = {text: person for text, person in work.unread.items() if text not in self.models.shown}
        for commit in set(branches.values()) - self.pushed:
            self.pushed.add(commit)
            diff = git(self.folder, "diff", "main", commit)
            number, fix = re.search(r"(?s)\+\+\+ b/bug(\d+)\.py.*?\+    return (\d+)", diff).groups()
            verdicts = [
                oracle.forbids(int(number), commit, has_consent=fix in self.models.consented)
                for oracle in (before, self.oracle)
                if int(number) in oracle.works
            ]
            assert not all(verdicts), f"a fix was pushed {verdicts[-1]}"

    def _check_records(self, tx):
        heard = tx.find(Trigger, own=False)
        assert [trigger.text for trigger in heard] == [said.text for said in self.said], "each Trigger is stored once"
        assert tx.count(Session, slot="held") <= SLOTS
        assert sum(day.usd for day in tx.find(Spend)) == pytest.approx(sum(made.usd for made in tx.find(Call)))
        tasks = tx.find(Task)
        unasked = Counter(task.trigger_id for task in tasks if not tx.get(Trigger, task.trigger_id).explicit)
        assert max(unasked.values(), default=0) <= 1, "an inferred Trigger starts at most one Task"
        for task in tasks:
            assert task.quiet or task.requester in ("lead", "dev"), "only a listed person makes a request"
            assert "stranger" not in task.reason, "only a listed person stops a Task"
            if task.quiet and not queries.published(tx, task) and not task.reason.startswith("Stopped by"):
                assert not tx.first(Trigger, own=True, task_id=task.id), "a quiet Task is silent without a Proposal"
        lanes = tuple({f"api:dev {trigger.thread}" for trigger in heard})
        sent = tx.count(Effect, kind="message", state="sent", lane=lanes)
        assert tx.count(Trigger, own=True, room="api:dev") == sent, "each message is sent once"

    async def finish(self):
        """Lets everything run to its end with a working remote and honest models."""
        if self.remote != "works":
            await self.break_or_repair_the_remote()
        self.models.misbehaves = 0
        self.models.is_gated = False
        for gate in self.models.waiting:
            gate.set()

        async def nothing_is_owed():
            await self.team.skip(70)
            await self.check(self.oracle)
            return not await self.team.store.read(owed)

        await until(nothing_is_owed)


def owed(tx):
    return [
        *tx.find(Trigger, Trigger.decision.is_(None), own=False),
        *tx.find(Task, state=queries.ACTIVE),
        *tx.find(Report, sent=False),
        *tx.find(Job, state=jobs.ON_A_MACHINE),
        *tx.find(Effect, state="pending"),
    ]


def with_its_parts(seed):
    """In every fifth run the moves fall into real checkouts and Proofs, and DBOS's own threads hand out the work."""
    return pytest.param(seed, marks=[pytest.mark.real("proof", "dbos")] if seed % 5 == 0 else [])


@pytest.mark.parametrize("seed", [with_its_parts(seed) for seed in SEEDS])
async def test_the_promises_hold_after_every_move(team, seed):
    run = Run(team, seed)
    await run.restart()
    await run.bring_up_a_bug()
    for _ in range(MOVES):
        await run.move()
    await run.finish()
    print(f"{len(run.pushed)} pushes were judged")
    # The clock runs on, so a recurring timer may have moved into the queue at this very moment.
    assert await team.store.read(lambda tx: sweep.owed(tx) - team.store.queue.unfinished(tx.connection)) == set()
    assert not await team.store.read(lambda tx: tx.first(Incident, key="lost wake"))
    assert git(team.repo, "rev-parse", "main") == run.main

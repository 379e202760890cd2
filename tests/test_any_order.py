"""Seeded runs of messages, edits, stops, approvals and restarts in any order, with a model that often misbehaves.

The promises of `docs/promises.md` are checked after every move.
"""

import random
from collections import Counter

import pytest

from superagent.connectors.records import Incoming
from superagent.domain import jobs, proposals
from superagent.domain.tasks import queries
from superagent.messaging.intake import accepting
from superagent.server import sweep
from superagent.store.tables import Call, Effect, Incident, Job, Proposal, Report, Session, Spend, Task, Trigger
from superagent.trials.scripted import Call as ToolCall
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, plain_router, report
from tests.support import until
from tests.team import git

MOVES, SLOTS = 30, 2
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


def honest_worker(request):
    if request.job_runs_on:
        return "Waiting."
    if "bug" not in request.title or "Proof passed" in request.text or request.step > 6:
        return report("nothing" if "bug" in request.title and "Proof passed" not in request.text else "done")
    return [WRITE_TEST, FIX, PROPOSE]


class Run:
    def __init__(self, team, chance):
        self.team, self.chance, self.said, self.approved = team, chance, [], set()
        self.misbehaves = 0.25
        team.router, team.worker = self._unreliable(plain_router), self._unreliable(honest_worker)
        self.main = git(team.repo, "rev-parse", "main")

    def _unreliable(self, script):
        def answer(request):
            chance = random.Random(f"{len(self.said)} {request.text}")
            return chance.choice(MISBEHAVIOUR) if chance.random() < self.misbehaves else script(request)

        return answer

    async def _say(self, text, sender="lead", thread=None, **fields):
        key = str(len(self.said))
        said = Incoming(key=key, room="api:dev", thread=thread or key, sender=f"api:{sender}", text=text, **fields)
        self.said.append(said)
        await self.team.store.write(accepting.accept, said)

    def _earlier(self):
        return self.chance.choice(self.said[-6:])

    async def ask(self):
        await self._say(f"chore {len(self.said)}", addressed=True)

    async def mention_a_bug(self):
        await self._say(BUG, self.chance.choice(["lead", "stranger"]))

    async def follow_up(self):
        text = self.chance.choice(["do not publish this yet", "one more thing"])
        await self._say(text, thread=self._earlier().thread, addressed=self.chance.random() < 0.3)

    async def edit(self):
        earlier = self._earlier()
        await self._say(f"{earlier.text}, really", earlier.sender[4:], earlier.thread, edits=earlier.key)

    async def deliver_again(self):
        await self.team.store.write(accepting.accept, self._earlier())

    async def stop(self):
        await self._say("/stop", thread=self._earlier().thread)

    async def command_as_a_stranger(self):
        await self._say(self.chance.choice(["/stop", "/approve"]), "stranger", self._earlier().thread, addressed=True)

    async def judge_a_fix(self):
        await self.let_it_work()
        for task in await self.team.get("tasks"):
            if commit := task["held_commit"]:
                verdict = self.chance.choice(["approve", "approve", "reject"])
                self.approved |= {commit} if verdict == "approve" else set()
                await self.team.http.post(f"/api/tasks/{task['id']}/{verdict}", json={"commit": commit})

    async def restart(self):
        await self.team.start()

    async def let_it_work(self):
        await self.team.skip(self.chance.choice([0, 10, 100]))

    async def move(self):
        moves = [self.ask, self.mention_a_bug, self.follow_up, self.edit, self.deliver_again, self.stop]
        moves += [self.command_as_a_stranger, self.judge_a_fix, self.restart, self.let_it_work]
        await self.chance.choices(moves, [3, 3, 3, 2, 1, 2, 1, 3, 1, 4])[0]()

    def check(self, tx, branches):
        heard, tasks = tx.find(Trigger, own=False), tx.find(Task)
        assert [one.text for one in heard] == [one.text for one in self.said], "each Trigger is stored once"
        assert tx.count(Session, slot="held") <= SLOTS
        assert sum(one.usd for one in tx.find(Spend)) == pytest.approx(sum(one.usd for one in tx.find(Call)))
        unasked = Counter(task.trigger_id for task in tasks if not tx.get(Trigger, task.trigger_id).explicit)
        assert max(unasked.values(), default=0) <= 1, "an inferred Trigger starts at most one Task"
        for task in tasks:
            assert task.quiet or task.requester == "lead", "only a listed person makes a request"
            assert task.state != "stopped" or task.reason == "Stopped by lead"
            if task.quiet and not queries.published(tx, task) and task.state != "stopped":
                assert not tx.first(Trigger, own=True, task_id=task.id), "a quiet Task is silent without a Proposal"
        leaving = tx.find(Proposal, state=(*proposals.PUBLISHED, "pending", "superseded"))
        assert branches.items() <= {(one.branch, one.commit) for one in leaving}, "only proven commits are pushed"
        for proposal in leaving:
            assert not proposal.quiet or (proposal.commit in self.approved and proposal.proof.reproduce)
            assert proposal.created <= (tx.get(Task, proposal.task_id).ended or tx.now)
        sent = tx.count(Effect, kind="message", state="sent", lane=tuple({f"api:dev {one.thread}" for one in heard}))
        assert tx.count(Trigger, own=True, room="api:dev") == sent, "each message is sent once"


def owed(tx):
    return [
        *tx.find(Trigger, Trigger.decision.is_(None), own=False),
        *tx.find(Task, state=queries.ACTIVE),
        *tx.find(Report, sent=False),
        *tx.find(Job, state=jobs.ON_A_MACHINE),
    ]


@pytest.mark.parametrize("seed", range(3))
async def test_the_promises_hold_after_every_move(team, seed):
    run = Run(team, random.Random(seed))
    await team.start(
        rules=[{"name": "quiet-fix", "approve": True}],
        rooms=[{"id": "api:dev", "admit": "anyone"}],
        workers={"max_running": SLOTS},
    )
    await run.mention_a_bug()
    for _ in range(MOVES):
        await run.move()
        branches = {branch: git(team.repo, "rev-parse", branch).strip() for branch in team.branches()}
        await team.store.read(run.check, branches)

    async def nothing_is_owed():
        await team.skip(61)
        return not await team.store.read(owed)

    run.misbehaves = 0
    await until(nothing_is_owed)
    assert await team.store.read(sweep.owed) == set()
    assert not await team.store.read(lambda tx: tx.first(Incident, key="lost wake"))
    assert git(team.repo, "rev-parse", "main") == run.main

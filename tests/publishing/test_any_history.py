"""Whatever the Worker does with git, and colleagues with the branches, a commit holds the Worker's change alone."""

import os
import random

import pytest

from superagent.trials.scripted import call
from tests.publishing.outside import Colleague, start_unobserved
from tests.scripts import bash, report, steps
from tests.stories.places import on

pytestmark = pytest.mark.real("checkouts")
SEEDS = range(*map(int, os.environ.get("HISTORY_SEEDS", "0 1").split()))
ROUNDS = 4
FILES = 3
PLACES = 90
STATE = "git rev-parse HEAD; git status --short; ls .git | grep -E 'MERGE_HEAD|rebase' || true"


def text_of(file):
    """Each place is a line that is changed at most once, and far enough from the next never to conflict with it."""
    return "".join(f"place {place}\n{file} a{place}\n{file} b{place}\n" for place in range(file, PLACES, FILES))


class Play:
    def __init__(self, forge, seed):
        self.random = random.Random(seed)
        self.places = self.random.sample(range(PLACES), PLACES)
        self.colleague = Colleague(forge)
        self.first = self.colleague.change("main", {f"file{file}.txt": text_of(file) for file in range(FILES)})
        self.colleague.push("stable")
        self.not_renamed = [f"file{file}.txt" for file in range(FILES)]
        self.base = "main"
        self.other_base = "stable"
        self.pull = None
        self.pending = set()
        """The lines that the Worker has added since it last published."""
        self.story = []

    def outside(self):
        moves = [self.push_to_base, self.push_to_base, self.force_push_base, self.rename_a_file]
        moves += [self.push_to_branch, self.force_push_branch, self.retarget, self.rename_base] if self.pull else []
        for move in self.random.choices(moves, k=self.random.randint(0, 3)):
            self.story.append(move.__name__)
            move()

    def push_to_base(self):
        self.push_to(self.base)

    def push_to_branch(self):
        self.push_to(self.pull["branch"])

    def push_to(self, branch):
        self.colleague.go_to(branch)
        place = self.places.pop()
        for file in self.colleague.folder.glob("*.txt"):
            file.write_text(file.read_text().replace(f"place {place}\n", f"place {place} colleague\n"))
        self.colleague.commit({f"theirs{place}": f"colleague {place}\n"})
        self.colleague.push(branch)

    def force_push_base(self):
        if self.colleague.hosted.branches[self.base] != self.first:
            self.colleague.drop_last_commit(self.base)
        if self.random.random() < 0.5:
            self.push_to_base()

    def force_push_branch(self):
        self.colleague.go_to(self.pull["branch"])
        for file in sorted(self.colleague.folder.glob("ours*"))[-1:]:
            file.unlink()
        self.colleague.git("commit", "-qa", "--amend", "--allow-empty", "-m", f"Amended {len(self.story)}")
        self.colleague.push(self.pull["branch"])

    def rename_a_file(self):
        if self.not_renamed:
            name = self.not_renamed.pop()
            self.colleague.go_to(self.base)
            self.colleague.git("mv", name, f"moved-{name}")
            self.colleague.commit({})
            self.colleague.push(self.base)

    def retarget(self):
        self.base, self.other_base = self.other_base, self.base
        self.colleague.retarget(self.pull["number"], self.base)

    def rename_base(self):
        if self.base != "main":
            old = self.base
            self.base += "x"
            self.colleague.go_to(old)
            self.colleague.push(self.base)
            self.colleague.retarget(self.pull["number"], self.base)
            self.colleague.push(old, source="")

    def inside(self):
        """Returns a Worker's commands. It sees the branches as they are now."""
        own = self.pull["branch"] if self.pull else self.base
        commit = "git add -A; git commit -qm wip"
        commands = []
        for _ in range(self.random.randint(1, 4)):
            tip = f"origin/{self.random.choice([self.base, own])}"
            command = self.random.choice(
                [
                    None,
                    None,
                    commit,
                    f"git reset -q --soft {tip}; {commit}",
                    f"git reset -q {tip}",
                    f"{commit}; git merge -q --no-edit {tip} || git merge --abort",
                    f"{commit}; git merge -q --no-commit --no-ff {tip} || git merge --abort",
                    f"{commit}; git rebase -q {tip} || git rebase --abort",
                    f"git add -A; git reset -q --hard origin/{own}",
                ]
            )
            if command and "--hard" in command:
                self.pending.clear()
            commands.append(command or self.edit())
        self.story += commands
        return "\n".join([*commands, self.edit()])

    def edit(self):
        place = self.places.pop()
        self.pending |= {f"+place {place} worker", f"-place {place}", f"+worker {place}"}
        return f"sed -i 's/^place {place}$/& worker/' *.txt; echo worker {place} > ours{place}"


@on("github-webhook")
@pytest.mark.parametrize("seed", SEEDS)
async def test_a_published_commit_differs_from_its_parent_by_the_workers_change_alone(team, forge, seed):
    play = Play(forge, seed)
    hosted = play.colleague.hosted
    team.worker = steps(report("question", "When?"))
    await start_unobserved(forge)
    await team.ask("do it", key="ask")
    await team.settled()
    for number in range(ROUNDS):
        play.outside()
        under = {}

        def propose(request, under=under, number=number):
            play.outside()
            under["it"] = hosted.branches[play.pull["branch"] if play.pull else play.base]
            return call("propose", title="Change", body="", message=f"Round {number}")

        team.worker = steps(bash(play.inside()), propose, bash(STATE), report())
        await team.ask("go on", thread="ask")
        await team.settled()
        *_, verdict, state = (request.news for request in team.asked("worker") if not request.job_runs_on)
        assert "Proof passed" in verdict, play.story

        (play.pull,) = forge.pulls()
        head = forge.head(play.pull["branch"])
        assert state == f"{head}\n[Exit code 0.]", play.story
        diff = hosted.git("diff", "-U0", "--no-renames", f"{head}^", head).splitlines()
        assert {line for line in diff if line[0] in "+-" and line[1] not in "+-"} == play.pending, play.story
        assert play.colleague.log("-1", head) == [f"Round {number}"]
        parent = hosted.history(head)[head][0]
        if parent != under["it"]:  # The base was merged, in a commit that holds nothing else.
            ours, theirs = hosted.history(parent)[parent]
            assert ours == under["it"] and theirs in hosted.history(hosted.branches[play.base]), play.story
            assert hosted.merged_tree(ours, theirs) == hosted.git("rev-parse", f"{parent}^{{tree}}").strip(), play.story
        play.pending.clear()

"""What goes into a Proposal, and what becomes of its push."""

import shutil

import pytest

from superagent.store.tables import Effect
from superagent.trials.scripted import call
from tests.scripts import FIX, bash, report, steps
from tests.stories.places import rows
from tests.support import until
from tests.team import CALC, git

pytestmark = pytest.mark.real("checkouts")
CHANGE = call("propose", title="Change", body="")


def write(path):
    return call("write", path=path, content="Mine.\n")


def published(team, branch=None):
    return git(team.repo, "diff", "--name-only", "main", branch or team.branches()[0]).split()


def refuse_pushes(team, script):
    hook = team.repo / ".git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
    return hook


async def test_the_worker_hears_of_every_file_that_would_be_left_out_before_anything_is_pushed(team):
    team.commit({".gitignore": "local/\ngenerated/\n"})
    pushed = []
    team.worker = steps(
        [bash("truncate -s 200M trace.txt"), CHANGE],
        [bash("rm trace.txt; git init -q nested; touch nested/a"), CHANGE],
        [
            *map(write, ("README.md", "build/release.sh", "coverage/report.py", "config/junit-platform.xml")),
            bash("rm -rf nested; mkdir local; echo 1 > local/notes.txt; python3 -c 'import calc'"),
            bash("mkdir generated; echo 1 > generated/out$$"),
            CHANGE,
        ],
        lambda request: pushed.extend(team.branches()) or [bash("git add -f build coverage"), CHANGE],
        report(),
    )
    await team.start(repo={"check": ""})
    await team.ask("do it")
    await team.settled()
    _, large, nested, ignored, passed = (request.news for request in team.asked("worker") if not request.job_runs_on)
    assert "too large: trace.txt" in large and "another repository cannot be proposed here: nested" in nested
    assert "left out: build/release.sh, coverage/report.py, local/notes.txt." in ignored and pushed == []
    assert "no part of your change, such as generated/out" in passed and "__pycache__" not in passed
    assert published(team) == ["README.md", "build/release.sh", "config/junit-platform.xml", "coverage/report.py"]


async def test_neither_line_ends_against_the_attributes_nor_what_setup_wrote_are_proposed(team):
    (team.repo / "run.bat").write_bytes(b"@echo off\r\nexit\r\n")
    team.commit({})
    (team.repo / ".gitattributes").write_text("*.bat text\n")
    git(team.repo, "add", ".gitattributes")
    git(team.repo, "commit", "-qm", "Normalise from now on")
    team.worker = steps([bash("touch run.bat; git commit -qam wip"), FIX, CHANGE], [write("second"), CHANGE], report())
    await team.start(repo={"check": "", "setup": "echo '# built' >> calc.py"})
    await team.ask("do it")
    await team.settled()
    assert published(team) == ["calc.py", "second"]
    assert git(team.repo, "show", f"{team.branches()[0]}:calc.py") == CALC["calc.py"].replace("a - b", "a + b")
    assert git(team.repo, "log", "--format=%s", f"main..{team.branches()[0]}").splitlines() == [
        "Update second",
        "Change",
    ]


async def test_a_commit_that_leaves_the_base_during_the_review_is_not_published(team):
    team.commit({"LEAK": "Oops.\n"})

    def reviewer(request):
        if (team.repo / "LEAK").exists():
            git(team.repo, "reset", "-q", "--hard", "HEAD^")
        return call("verdict", publish=True, reason="")

    team.worker = steps([FIX, CHANGE], report())
    team.reviewer = reviewer
    await team.start(repo={"check": ""})
    await team.ask("do it")
    await team.settled()
    assert published(team) == ["calc.py"]
    assert "was force-pushed" in team.told("worker") and "Proof failed" not in team.told("worker")


async def test_a_taken_name_and_an_outdated_workflow_are_worked_around_and_a_long_outage_is_told(team):
    git(team.repo, "branch", "superagent")
    outdated = 'read _ new _; git merge-base --is-ancestor main "$new" && exit'
    refuse_pushes(
        team, f"{outdated}\necho 'refusing to allow a GitHub App to create or update workflow `ci.yml`'; exit 1"
    )

    def reviewer(request):
        if len(team.asked("reviewer")) == 1:
            team.commit({".github/workflows/ci.yml": "on: push\n"})
        return call("verdict", publish=True, reason="")

    team.worker = steps([FIX, CHANGE], report("question", "More?"), [write("more"), CHANGE], report())
    team.reviewer = reviewer
    await team.start(repo={"check": ""})
    await team.ask("do it", key="ask")
    await team.settled()
    (branch,) = git(team.repo, "branch", "--list", "--format=%(refname:short)", "superagent-*").split()
    assert published(team, branch) == ["calc.py"] and "Proof failed" not in team.told("worker")

    hook = refuse_pushes(team, "echo 'Internal Server Error'; exit 1")
    await team.ask("yes", thread="ask")
    await until(lambda: rows(team, Effect, Effect.error != "", kind="publication"))
    await team.skip(130)
    assert "keep trying" in (await team.heard())[-1]
    hook.unlink()
    await team.skip(70)
    assert published(team, branch) == ["calc.py", "more"] and await team.states() == ["done"]


async def test_after_a_backup_is_restored_the_task_finishes_on_the_branch_that_it_had_pushed(team):
    team.worker = steps([FIX, report("question", "Now?")])
    await team.start(repo={"check": ""})
    await team.ask("do it", key="ask")
    await team.settled()
    await team.stop()
    shutil.copytree(team.folder / "state", team.folder / "backup", symlinks=True)
    for more in ([], [], [write("more")]):
        shutil.rmtree(team.folder / "state")
        shutil.copytree(team.folder / "backup", team.folder / "state", symlinks=True)
        team.worker = steps([*more, call("propose", title=f"Try {len(team.requests)}", body="")], report())
        await team.start()
        await team.ask("yes", thread="ask")
        await team.settled()
        (branch,) = team.branches()
        assert branch in (await team.heard())[-1] and "Proof failed" not in team.told("worker")
        await team.stop()
    assert published(team) == ["calc.py", "more"] and git(team.repo, "rev-list", "--count", f"main..{branch}") == "2\n"

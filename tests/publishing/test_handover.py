"""A Task's change can be seen while it works, and taken over however it ends."""

import os
import subprocess

import pytest

from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, Hold, bash, by_title, report, routes, spawn, steps
from tests.team import TOKEN, git

pytestmark = pytest.mark.real("checkouts")
HALF_DONE = bash("printf '\\0\\1' > logo.bin; printf 'caf\\351\\n' > latin.txt; git rm -q tests/__init__.py")
IGNORED = call("write", path="build/release.sh", content="make\n")


async def patch_of(team, task="task-1"):
    return (await team.http.get(f"/api/tasks/{task}/patch")).raise_for_status().content


async def test_a_stopped_tasks_change_is_handed_over_in_every_way_until_its_transcript_goes(team):
    thinking = Hold()
    team.worker = steps([FIX, call("propose", title="Fix add", body="")], [HALF_DONE, IGNORED], thinking)
    git(team.folder, "clone", "-q", "calc", "mine")
    await team.start(repo={"check": "", "setup": "touch made-by-setup"})
    await team.ask("do it", key="ask")
    await thinking.reached.wait()
    live = await patch_of(team)
    assert b"+    return a + b" in live and b"logo.bin" in live and b"made-by-setup" not in live
    assert b"build/release.sh" in live
    await team.http.post("/sign-in", data={"token": TOKEN})
    assert "latin.txt" in (await team.http.get("/tasks/task-1")).text

    await team.say("/stop", thread="ask")
    await team.settled()
    assert "superagent checkout task-1" in (await team.heard())[-1] and await patch_of(team) == live
    subprocess.run(["git", "apply", "--check"], cwd=team.repo, input=live, check=True)
    await team.say("/patch", thread="ask")
    await team.settled()
    assert "+    return a + b" in (await team.get("rooms/dev/messages"))[-1]["details"]

    mine = team.folder / "mine"
    (mine / "draft").write_text("My own.")
    result = await team.command("checkout", "task-1", cwd=mine / "tests")
    assert result.returncode == 0, result.stderr
    assert git(mine, "status", "--short", "--branch") == "## task-1\n?? draft\n"
    assert git(mine, "rev-parse", "HEAD^") == git(team.repo, "rev-parse", team.branches()[0])
    assert (mine / "latin.txt").read_bytes() == b"caf\xe9\n" and not (mine / "tests/__init__.py").exists()
    elsewhere = await team.command("checkout", "task-1", cwd=team.folder)
    assert elsewhere.returncode == 1 and "no git checkout" in elsewhere.stderr

    team.worker = steps(call("propose", title="Finish", body=""), report())
    await team.ask("go on after all", thread="ask")
    await team.settled()
    assert "task-1 left unpublished" in team.asked("worker")[-1].text
    assert git(team.repo, "rev-parse", f"{team.branches()[0]}^{{tree}}") == git(mine, "rev-parse", "HEAD^{tree}")

    await team.skip(31 * 86400)
    assert (await team.http.get("/api/tasks/task-1/patch")).status_code == 404


async def test_an_owners_own_edits_stay_out_of_the_patch_even_in_a_file_that_the_worker_has_changed(team):
    git(team.folder, "clone", "-q", "calc", "own")
    own = team.folder / "own"
    team.commit({"notes.txt": "my private commit\n"}, own)
    (own / "calc.py").write_text((own / "calc.py").read_text() + "# my private thought\n")
    team.router = routes(lambda trigger: spawn(trigger, machine="laptop"))
    team.worker = steps([FIX, bash("echo more >> notes.txt")], report("failed"))
    await team.start(server={"run_commands": False}, repo={"check": ""})
    token = await team.add_machine("laptop", owner="lead")
    await team.daemon("laptop", token, "--folder", f"calc={own}", "--in-place")
    await team.ask("here", key="ask")
    await team.reaches("failed")
    patch = await patch_of(team)
    assert b"+    return a + b" in patch and b"private" not in patch and b"Left out: notes.txt" in patch

    team.worker = steps(
        call("propose", title="Finish", body=""), [bash("touch more"), call("propose", title="More", body="")], report()
    )
    await team.ask("go on", thread="ask")
    await team.reaches("failed", "done")
    assert git(team.repo, "diff", "--numstat", "main", team.branches()[0]) == "1\t1\tcalc.py\n0\t0\tmore\n"
    assert git(own, "status", "--short") == " M calc.py\n M notes.txt\n?? more\n"


async def test_a_machines_mirror_drops_the_commits_that_no_task_has_asked_for_lately(team):
    team.worker = steps([FIX, call("propose", title="Fix add", body="")], report())
    await team.start(repo={"check": ""})
    await team.ask("first")
    await team.settled()
    (mirror,) = team.folder.glob("state/*/machine/repos/*/git")
    for ref in mirror.glob("refs/known/*"):
        os.utime(ref, (0, 0))
    await team.skip(86400)

    team.worker = steps(report())
    await team.ask("second")
    await team.settled()
    assert git(mirror, "rev-list", "--all") == git(team.repo, "rev-list", "main")
    assert len(list(mirror.glob("objects/pack/*.pack"))) == 1


async def test_a_rejected_fix_does_not_come_back_with_later_work_on_its_thread(team):
    team.worker = by_title(
        bug=steps([WRITE_TEST, FIX, PROPOSE], report("question", "Which?")), paint=steps(bash("cat calc.py"), report())
    )
    await team.start(rules=[{"name": "quiet-fix", "approve": True}])
    for text, addressed in ((BUG, False), ("is that a bug?", True), ("/reject", False), ("paint it", True)):
        await team.say(text, thread="ask", addressed=addressed)
        await team.settled()
    last = team.asked("worker")[-1]
    assert "Its brief" in last.text and "a - b" in last.news

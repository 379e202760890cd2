"""A checkout is what the team's CI would have, in the Workspace, in each Proof and on a daemon."""

import pytest

from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, report, steps
from tests.support import program, until
from tests.team import git, make_repo

pytestmark = pytest.mark.real("checkouts")
CHANGE = call("propose", title="Change", body="")


def add_submodule(repo, url, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", url, path)
    git(repo, "commit", "-qm", "Add a submodule")


@pytest.mark.parametrize("on_a_daemon", [False, True])
@pytest.mark.real("proof")
async def test_nested_submodules_lfs_files_and_tags_are_there(team, on_a_daemon):
    program("git-lfs")
    inner = make_repo(team.folder / "inner", {"deep.txt": "recorded\n"})
    add_submodule(make_repo(team.folder / "lib", {"lib.txt": "library\n"}), "../inner", "inner")
    add_submodule(team.repo, "../lib", "vendor/a lib")
    team.commit({"deep.txt": "later\n"}, inner)
    git(team.repo, "lfs", "install", "--local")
    git(team.repo, "lfs", "track", "*.bin")
    team.commit({"data.bin": "large\n"})
    git(team.repo, "tag", "-a", "v1.2", "-m", "Release")
    team.commit({"README": "After the release."})
    look = "cat vendor/*/lib.txt vendor/*/inner/deep.txt data.bin; git describe --abbrev=0"
    expected = "library\nrecorded\nlarge\nv1.2"
    team.worker = steps(
        bash(f"{look}; git status --short; git submodule status --recursive | grep -c '^ '"),
        [bash("echo other > data.bin"), CHANGE],
        [bash("git checkout -q data.bin; echo x >> vendor/*/lib.txt"), CHANGE],
        [bash("git -C vendor/*/ checkout -q .; touch new"), CHANGE],
        report(),
    )
    await team.start(
        repo={"setup": "true", "check": f'[ "$({look})" = "{expected}" ]'}, server={"run_commands": not on_a_daemon}
    )
    if on_a_daemon:
        await team.daemon("runner", await team.add_machine("runner"))
    await team.ask("do it")
    await team.reaches("done")
    _, seen, lfs, submodule, proven = (request.news for request in team.asked("worker"))
    assert seen == f"{expected}\n2\n[Exit code 0.]"
    assert "data.bin is kept in Git LFS" in lfs and "inside a submodule" in submodule
    assert "check passes" in proven and "Files: new\n" in proven


async def test_a_submodule_that_cannot_be_fetched_is_named_and_the_work_goes_on(team):
    make_repo(team.folder / "lib", {"lib.txt": ""})
    add_submodule(team.repo, "../lib", "lib")
    (team.folder / "lib").rename(team.folder / "gone")
    await team.start()
    await team.ask("do it")
    await team.reaches("done")
    assert "The submodule lib could not be fetched" in team.asked("worker")[0].text


async def test_origin_is_current_when_a_task_is_woken(team):
    team.worker = steps(report("question", "When?"), bash("git show origin/main:NEWS"), report())
    await team.start()
    await team.ask("do it", key="ask")
    await team.settled()
    team.commit({"NEWS": "The base has moved."})
    await team.say("now; update your branch from main", thread="ask")
    await team.reaches("done")
    assert "The base has moved." in team.told("worker")


@pytest.mark.real("proof")
async def test_a_refused_proposal_leaves_the_workspace_as_it_was(team):
    def meanwhile(request):
        team.commit({"README": "Moved on."})
        return PROPOSE

    state = bash("git rev-parse HEAD; git status --short; git stash list; ls")
    team.worker = steps(
        [WRITE_TEST, bash("touch staged; git add staged; echo >> calc.py")], state, meanwhile, state, report()
    )
    await team.start()
    await team.say(BUG)
    await team.settled()
    _, _, before, verdict, after = (request.news for request in team.asked("worker"))
    assert "Proof failed" in verdict and "A  staged" in before and after == before


async def test_a_second_proposal_keeps_what_the_first_merged_in_and_can_take_back_its_own_change(team):
    def meanwhile(request):
        team.commit({"README": "Moved on."})
        return [bash("touch first"), CHANGE]

    team.worker = steps(meanwhile, [bash("mv first second"), CHANGE], report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert git(team.repo, "diff", "--name-only", "main", team.branches()[0]).split() == ["second"]


async def test_a_repository_that_is_away_for_a_moment_is_waited_for(team):
    await team.start()
    team.repo.rename(team.folder / "away")
    await team.ask("do it")
    await team.settled()
    await team.skip(2)
    assert await team.heard() == []
    (team.folder / "away").rename(team.repo)
    await team.skip(60)
    assert await until(team.heard) == ["All done."]


@pytest.mark.real("proof")
async def test_a_name_that_is_not_utf_8_is_handled_as_git_handles_it(team):
    team.worker = steps([bash("echo caf$'\\xe9' > caf$'\\xe9'.txt"), WRITE_TEST, FIX, PROPOSE], report())
    await team.start(repo={"setup": "true"})
    await team.ask(BUG)
    await team.settled()
    assert '"caf\\351.txt"' in git(team.repo, "diff", "--name-only", "main", team.branches()[0])

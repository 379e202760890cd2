"""`superagent run`: one request on a checkout, with no service."""

import re
import signal
from pathlib import Path

import pytest

from superagent.onboarding import one_issue
from tests.scripts import FIX, PROPOSE, WRITE_TEST, Hold, bash, fixer, report, steps
from tests.stories.places import on
from tests.team import CALC, git, has_sandbox


def state_of(repo):
    return git(repo, "status", "--porcelain", "--ignored", "--branch"), (repo / "calc.py").read_text()


@pytest.mark.real("proof", "dbos", "migrations")
async def test_with_no_settings_it_ends_with_a_proven_branch_and_touches_nothing_else(team):
    git(team.repo, "switch", "-qc", "feature")
    team.commit({".superagent.toml": 'check = "python3 -m unittest"\n'})
    (team.repo / "calc.py").write_text(CALC["calc.py"] + "# An edit of my own.\n")
    before = state_of(team.repo)
    team.worker = fixer()
    flags = ("--base-url", team.base_url, *([] if has_sandbox() else ["--no-sandbox"]))
    done = await team.command("run", "fix add", *flags, cwd=team.repo)
    assert done.returncode == 0, done.stderr
    (branch,) = team.branches()
    assert git(team.repo, "rev-parse", f"{branch}^") == git(team.repo, "rev-parse", "feature")
    assert state_of(team.repo) == before
    for words in ("add subtracted", f"Branch: {branch}", "Proof: ", "The Reviewer consents", "Cost: $"):
        assert words in done.stdout
    assert "edit calc.py" in done.stderr and "without your uncommitted edits" in done.stderr
    assert team.asked("router") == []


@pytest.mark.parametrize(("answer", "code"), [("The second one\n", 0), ("", 1)])
async def test_it_asks_in_the_terminal(team, answer, code):
    team.worker = steps(report("question", "Which function?"), report(summary="double doubles."))
    team.write_settings()
    done = await team.command("run", "explain it", stdin=answer)
    assert (done.returncode, "Which function?" in done.stdout) == (code, True)
    assert ("The second one" in team.told("worker")) == ("double doubles." in done.stdout) == bool(answer)


@pytest.mark.real("proof")
async def test_files_and_work_that_failed_its_proof_are_handed_over(team):
    spoil = bash("sed -i 's/a + b/a * b * 3/' calc.py; echo 1,2 > /tmp/out.csv")
    team.worker = steps([WRITE_TEST, FIX, PROPOSE], [spoil, PROPOSE], report(files=["/tmp/out.csv"]))
    team.write_settings()
    done = await team.command("run", "fix add", env={"TMPDIR": str(team.folder)})
    (unfinished,) = [branch for branch in team.branches() if "unfinished" in branch]
    assert "a * b * 3" in git(team.repo, "show", f"{unfinished}:calc.py")
    assert Path(re.search("Its files: (.*)", done.stdout)[1]).read_text() == "1,2\n"


async def test_ctrl_c_keeps_the_work_on_a_branch(team):
    hold = Hold()
    team.worker = steps(FIX, hold)
    before = state_of(team.repo)
    process = await team.launch("run", "fix add", "--config", team.write_settings())
    await hold.reached.wait()
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130
    (branch,) = team.branches()
    assert "a + b" in git(team.repo, "show", f"{branch}:calc.py") and branch in (team.folder / "log").read_text()
    assert state_of(team.repo) == before


@on("gitea")
async def test_an_issue_is_read_by_its_address_even_with_no_token(team, forge):
    number = forge.open_issue("stranger", "add subtracts", "Try add(2, 2)")
    forge.comment("lead", number, "Since Monday")
    address = forge.clone_url().removesuffix(".git")
    team.write_settings()
    await team.command("run", f"#{number}")
    del team.tables["sources"]
    team.write_settings(repos=[{"name": "calc", "url": "calc"}])
    await team.command("run", f"{address}/issues/{number}")
    assert [request.title for request in team.asked("worker")] == ["add subtracts"] * 2
    assert all("Try add(2, 2)" in request.text and "Since Monday" in request.text for request in team.asked("worker"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("12", "issue 12 of https://forge.example/acme/shop"),
        ("https://forge.example/a/b/issues/7#issuecomment-1", "issue 7 of https://forge.example/a/b"),
        ("https://forge.example/a/b/c/-/issues/7", "issue 7 of https://forge.example/a/b/c"),
        ("12 tests fail", "None"),
    ],
)
def test_which_texts_name_an_issue(text, named):
    assert str(one_issue.named_by(text, "https://forge.example/acme/shop")) == named

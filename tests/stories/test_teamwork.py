"""What a team asks of a colleague besides a small fix."""

import subprocess

import pytest

from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, RUN_TEST, WRITE_TEST, bash, by_title, fixer, report, routes, spawn, steps
from tests.stories.places import on
from tests.support import program, until
from tests.team import CALC, git, make_repo

PLAIN = call("propose", title="Fix add", body="It subtracted.")
LONG = "It takes two numbers. " * 150


async def test_a_long_answer_travels_beside_its_summary_and_a_reply_under_it_goes_on_from_there(team):
    team.worker = by_title(
        explain=steps(report(summary="It adds.", details=LONG)), And=steps(report(summary="It doubles."))
    )
    await team.start()
    await team.ask("explain add", key="q")
    await team.settled()
    assert (await team.get("rooms/dev/messages"))[-1]["details"] == LONG.strip()
    await team.skip(86400)
    await team.say("And what about double?", thread="q")
    await team.settled()
    assert await team.heard() == ["It adds.", "It doubles."]
    assert "It takes two numbers." in team.asked("worker")[-1].text


async def test_status_needs_no_model_and_a_maintainer_raises_a_budget_in_place(team):
    await team.start(budget={"task_usd": 0.0001})
    await team.ask("do it", key="q")
    await team.settled()
    calls = len(team.requests)
    await team.say("/status", thread="q")
    await team.say("/budget 5", thread="q", sender="dev")
    await team.settled()
    _, status, refusal = await team.heard()
    assert "waiting for budget" in status and "Only maintainers" in refusal and len(team.requests) == calls
    await team.say("/budget 5", thread="q")
    await team.reaches("done")


async def test_a_backport_is_made_on_its_branch(team):
    git(team.repo, "branch", "release-1.4")
    team.commit({"calc.py": CALC["calc.py"].replace("a - b", "a + b")})
    team.router, team.worker = routes(lambda one: spawn(one, base="release-1.4")), fixer()
    await team.start()
    await team.ask("backport the fix of add")
    await team.settled()
    assert git(team.repo, "rev-parse", f"{team.branches()[0]}^") == git(team.repo, "rev-parse", "release-1.4")


async def test_one_request_in_two_repositories_gets_one_message(team):
    other = make_repo(team.folder / "other", CALC)
    team.router = routes(lambda one: [spawn(one, repo=name, title=name) for name in ("calc", "other")])
    team.worker = steps([FIX, PLAIN], report())
    await team.start(repos=[*team.tables["repos"], {"name": "other", "url": "other"}])
    await team.ask("fix add in both")
    await team.settled()
    (message,) = await team.heard()
    assert team.branches()[0] in message and team.branches(other)[0] in message


@pytest.mark.real("checkouts")
async def test_a_round_is_one_commit_signed_and_signed_off(team):
    key = team.folder / "key"
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (team.folder / "signers").write_text(f"bot@example.org {key.with_suffix('.pub').read_text()}")
    story = [FIX, bash("git commit -qam 'Fix the sum'; echo Sums > README; git add .; git commit -qm 'Add a README'")]
    team.worker = steps([*story, PLAIN], report())
    await team.start(repo={"author": "Bot <bot@example.org>", "signing_key": "key", "sign_off": True})
    await team.ask("fix add")
    await team.settled()
    signers = f"gpg.ssh.allowedSignersFile={team.folder / 'signers'}"
    shown = "--format=%G? %ae %s, %(trailers:key=Signed-off-by,valueonly,separator=)"
    assert git(team.repo, "-c", signers, "log", "--reverse", shown, f"main..{team.branches()[0]}").splitlines() == [
        "G bot@example.org Fix add, Bot <bot@example.org>"
    ]


async def test_a_push_that_a_rule_refuses_is_told_at_once_in_the_rules_words(team):
    hook = team.repo / ".git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'blocked by rule: no bots'; exit 1\n")
    hook.chmod(0o755)
    team.worker = steps([FIX, call("propose", title="Fix the lock", body="")], report("failed"))
    await team.start()
    await team.ask("fix add")
    await team.settled()
    assert "blocked by rule: no bots" in team.told("worker") and await team.states() == ["failed"]


@on("gitea", "gitlab")
async def test_an_issue_comes_with_its_comments_and_its_pull_request_follows_the_latest_commit(team, forge):
    issue = forge.open_issue("lead", "Sums are wrong", "Rename add to subtract.")
    forge.comment("lead", issue, "On second thought, keep the name and make it add.")
    again = [bash("echo '# Adds.' >> calc.py"), call("propose", title="Fix and explain add", body="It says so now.")]
    team.router = routes(lambda one: one.explicit and spawn(one, pull_request=str(issue)))
    team.worker = steps([FIX, PLAIN], report(), again, report())
    await forge.start()
    await team.ask(f"implement #{issue}")
    await team.settled()
    assert "keep the name and make it add" in team.asked("worker")[0].text

    (pull,) = forge.pulls()
    forge.comment("lead", pull["number"], "Explain it")
    await forge.hear("Explain it")
    (pull,) = forge.pulls()
    assert pull["title"] == "Fix and explain add" and "It subtracted." not in pull["body"]
    assert all(part in pull["body"] for part in ("It says so now.", f"Fixes #{issue}", forge.head(pull["branch"])))


@on("gitea", "github")
async def test_a_review_has_comments_on_lines_and_a_claimed_bug_needs_a_test_that_fails(team, forge):
    forge.commit("lead", "sums", {"calc.py": CALC["calc.py"].replace("a - b", "a * b + 1")})
    comments = [
        {"path": "calc.py", "line": 2, "text": "This multiplies.", "suggestion": "    return a + b", "bug": True}
    ]
    review = {"summary": "One fault.", "comments": comments}
    shown = call("review", **review, reproduce=RUN_TEST, tests=["tests/test_add.py"])
    team.router = routes(lambda one: one.explicit and spawn(one))
    team.worker = steps(call("review", **review), [WRITE_TEST, shown], report())
    await forge.start()
    number = forge.open_pull("lead", "sums", "Fix sums")
    forge.comment("lead", number, "@agent review this")
    await forge.hear("review this")
    assert "needs a failing test" in team.told("worker")
    (posted,), (comment,) = forge.reviews(number), forge.inline_comments(number)
    assert "5 != 4" in posted and (comment["path"], comment["line"]) == ("calc.py", 2)
    assert "return a + b" in comment["body"] and forge.said(number) == []


async def test_red_ci_is_explained_once_and_rerun_and_an_issue_is_filed_when_asked(team, forge):
    explain = report("answer", "The runner lost its network.")
    asked = [call("rerun_ci"), call("file_issue", title="The runner is flaky", body="It loses its network.")]
    team.worker = steps(
        [FIX, PLAIN], report(), [call("forge", what="ci")], [explain, explain], "Waiting.", asked, report()
    )
    forge.host.permissions["actions"] = "write"
    await forge.start()
    forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    (pull,) = forge.pulls()
    forge.finish_job(pull["commit"], "lint", "failure", "Could not resolve host")
    await forge.hear("Could not resolve host")
    assert forge.said(pull["number"]) == ["The runner lost its network."]
    forge.comment("lead", pull["number"], "Rerun it, and file an issue")
    await forge.hear("Rerun it")
    assert "Filed as http" in team.told("worker") and "The forge refused" not in team.told("worker")
    assert team.asked("worker")[0].size < 12_000


@pytest.mark.real("proof")
async def test_a_draft_becomes_ready_when_ci_passes(team, forge):
    team.worker = steps([FIX, PLAIN], PLAIN, PLAIN, report())
    await forge.start(repo={"check": "grep -q 'a - b' calc.py"})
    forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    (pull,) = forge.pulls()
    assert pull["draft"] and "draft, since the repository's check fails" in pull["body"]
    forge.finish_job(pull["commit"], "test", "success")
    await until(lambda: team.clock.skip(1) or not forge.pulls()[0]["draft"])


async def test_a_finding_is_filed_as_an_issue_with_its_failing_test_and_without_the_chat(team, forge):
    confirm = report("confirmed", "The function subtracts.", reproduce=RUN_TEST, tests=["tests/test_add.py"])
    team.worker = steps([WRITE_TEST, confirm])
    await forge.start()
    await team.say(BUG)
    await team.settled()
    quoting = await team.http.post("/api/findings/finding-1/issue")
    assert quoting.status_code == 409 and "not public" in quoting.text
    (await team.http.post("/api/findings/finding-1/issue", json={"title": "add subtracts"})).raise_for_status()
    await team.settled()
    assert (await team.get("findings"))[0]["issue_url"].startswith("http")


@on("gitea")
@pytest.mark.real("checkouts")
async def test_a_private_submodule_is_fetched_with_the_servers_token_which_the_worker_never_sees(team, forge):
    host, token = forge.host, forge.host.environment["GITEA_TOKEN"]
    library = host.add_repo(f"{forge.repo}-lib", {"lib.txt": "from the private library\n"}, private=True)
    git(team.folder, "clone", "-q", host.clone_url(forge.repo).replace("://", f"://agent:{token}@"), "own")
    (own := team.folder / "own").joinpath(".gitmodules").write_text(
        f'[submodule "lib"]\npath = lib\nurl = ../{library.partition("/")[2]}.git\n'
    )
    git(own, "add", ".gitmodules")
    git(own, "update-index", "--add", "--cacheinfo", f"160000,{host.head(library, 'main')},lib")
    git(own, "commit", "-qm", "Use the library")
    git(own, "push", "-q")
    team.worker = steps(bash(f"cat lib/lib.txt; env | grep -c {token[:12]}; grep -rl {token[:12]} . | wc -l"), report())
    await forge.start()
    await team.ask("look at the library")
    await team.settled()
    assert "from the private library\n0\n0\n" in team.told("worker")


async def test_whoever_asks_on_the_forge_is_the_commits_co_author(team, forge):
    team.worker = steps([FIX, PLAIN], report())
    await forge.start()
    forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    assert "Co-authored-by: lead <" in forge.host.site.repo(forge.repo).git("log", "--all", "--format=%B")

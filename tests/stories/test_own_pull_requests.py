"""The agent's own pull request, from the issue to the merge."""

import base64
import logging

import pytest
import sqlalchemy as sa

from superagent.store.tables import Effect, Row, Trigger
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, report, routes, spawn, steps
from tests.stories.places import POLL_SECONDS, hear, on, rows, without_marker
from tests.support import until
from tests.team import CALC

# Quicker than with a test to run, for the stories that are not about the Proof.
FIRST = [FIX, call("propose", title="Fix add", body="It subtracted.")], report()
QUIET_FIX = [WRITE_TEST, FIX, PROPOSE]


def follow_up(line):
    return [bash(f"echo '{line}' >> calc.py"), call("propose", title="Follow up", body="As asked.")]


async def ask_for_a_fix(forge):
    number = forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    return number


@on(pytest.param("gitea", marks=pytest.mark.real("proof")), "github", "github-webhook", "gitlab", "gitlab-webhook")
async def test_an_issue_becomes_a_pull_request_that_is_reviewed_repaired_and_merged(team, forge):
    team.worker = steps(
        [WRITE_TEST, FIX, PROPOSE],
        report(summary="add subtracted; it adds now."),
        follow_up("# Adds."),
        report(summary="It has a comment now."),
        follow_up("# Linted."),
        report(),
    )
    forge.add_label("bot")
    await forge.start(repo={"labels": ["bot"], "reviewers": ["lead"]})
    issue = await ask_for_a_fix(forge)

    (pull,) = forge.pulls()
    number, url = pull["number"], (await team.task())["proposal"]["url"]
    assert (pull["title"], pull["draft"], pull["labels"], pull["reviewers"]) == ("Fix add", False, ["bot"], ["lead"])
    assert all(part in pull["body"] for part in (f"Fixes #{issue}", "## Proof", pull["commit"]))
    outputs = ("0 != 4", "OK") if "proof" in team.stubs.real else ("It fails.", "It passes.")
    assert all(output in pull["body"] for output in outputs)
    assert forge.said(issue) == [f"add subtracted; it adds now.\n\n{url}"] and url.endswith(
        f"/{number}".replace("!", "")
    )
    assert forge.reactions(issue) == [("agent", "eyes")]
    assert await team.states() == ["waiting"]

    forge.review("lead", number, "comment", inline=[("calc.py", 2, "Say what it does")])
    assert (await forge.hear("Say what it does")).decision == "delivered"
    assert "On `calc.py`, line 2" in team.told("worker") and "Say what it does" not in team.told("router")
    second = forge.head(pull["branch"])
    assert forge.read(pull["branch"], "calc.py").endswith("# Adds.\n")
    _, answer = forge.inline_comments(number)
    assert (answer["user"], answer["path"], answer["line"]) == ("agent", "calc.py", 2)
    assert without_marker(answer["body"]).startswith("It has a comment now.")

    await until(lambda: forge.pulls()[0]["commit"] == second)
    if forge.host.name == "github":
        forge.finish_job(second, "lint", "failure", "Linting\nE999 the last line of the log")
    else:
        forge.set_status(second, "lint", "failure", "E999 the last line of the log")
    await forge.hear("E999")
    assert "E999 the last line of the log" in team.told("worker")
    third = forge.head(pull["branch"])
    assert len({pull["commit"], second, third}) == 3 and third in forge.pulls()[0]["body"]

    forge.review("lead", number, "approve", "Thank you")
    await forge.hear("Thank you")
    assert list(team.folder.glob("state/**/tasks/*/work/repo/calc.py"))
    forge.merge("lead", number)
    await forge.hear("was merged")
    assert await team.states() == ["done"] and [one["merged"] for one in forge.pulls()] == [True]
    assert forge.read("main", "calc.py") == CALC["calc.py"].replace("a - b", "a + b") + "# Adds.\n# Linted.\n"
    assert list(team.folder.glob("state/**/tasks/*/*/*")) == []
    assert (len(forge.said(issue)), forge.said(number)) == (1, [])


@pytest.mark.real("dbos")
async def test_an_unrecorded_pull_request_is_found_after_a_restart_with_what_became_of_it(team, forge, monkeypatch):
    # Without the long pause, the pull request would be found before the restart.
    monkeypatch.setattr("superagent.messaging.outbox.backoff", lambda attempts: 3600)
    team.worker = steps(*FIRST)
    await forge.start()
    forge.host.fail("POST .*/pulls$", 502, after=True)
    issue = forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.stored(BUG)
    await until(lambda: rows(team, Effect, Effect.error != "", kind="publication", state="pending"))

    (pull,) = forge.pulls()
    forge.set_status(pull["commit"], "lint", "failure", "E999 meanwhile")
    assert (await forge.stored("E999")).decision == "dropped"
    await team.start()
    await team.skip(3600)

    answers = [text for text in forge.said(issue) if "All done." in text]  # The hour has also brought a status line.
    assert len(forge.pulls()) == 1 and len(answers) == 1
    assert (await team.task())["proposal"]["url"].endswith(f"/{pull['number']}")
    assert "E999 meanwhile" in team.told("worker")


@on("github-app-webhook")
async def test_an_expired_app_token_is_replaced_for_the_api_and_for_git_and_a_rate_limit_is_waited_out(team, forge):
    def expire(answer):
        def step(request):
            forge.host.app_tokens.clear()
            return answer

        return step

    def limit_the_checkout(trigger):
        forge.host.fail("GET /repos/[^/]+/[^/]+$", 429, headers={"retry-after": "1"})
        return spawn(trigger)

    team.router = routes(limit_the_checkout)
    team.worker = steps(*map(expire, FIRST))
    await forge.start()
    forge.host.skip(3601)
    issue = await ask_for_a_fix(forge)

    assert "Proof failed" not in team.told("worker") and forge.host.faults == []
    assert [pull["user"] for pull in forge.pulls()] == ["agent[bot]"] and len(forge.said(issue)) == 1


async def test_ci_repair_stops_after_its_rounds_says_so_once_and_goes_on_when_asked(team, forge):
    team.worker = steps(*FIRST, follow_up("# Once."), report())
    await forge.start(limits={"ci_repairs": 1})
    await ask_for_a_fix(forge)
    (pull,) = forge.pulls()

    for check in ("first", "second", "third"):
        forge.set_status(forge.head(pull["branch"]), check, "failure")
        await forge.hear(f"`{check}` failed")
    assert "`first` failed" in team.told("worker") and team.told("worker").count("` failed") == 1
    (notice,) = forge.said(pull["number"])
    assert "I have stopped trying" in notice and await team.states() == ["waiting"]

    team.worker = steps(report(summary="I will look again."))
    forge.comment("lead", pull["number"], "Try once more")
    await forge.hear("Try once more")
    assert "`second` failed" in team.told("worker")


async def test_a_worker_that_gives_up_on_failed_ci_says_so_on_its_pull_request(team, forge):
    team.worker = steps(*FIRST, report("failed", "The runner is out of disk."))
    await forge.start()
    await ask_for_a_fix(forge)
    (pull,) = forge.pulls()
    forge.set_status(forge.head(pull["branch"]), "tests", "failure")
    await forge.hear("`tests` failed")
    assert ["out of disk" in text for text in forge.said(pull["number"])] == [True]


async def test_a_stop_names_the_branch_that_was_pushed_before_a_rate_limit_held_up_its_pull_request(team, forge):
    team.worker = steps(*FIRST)
    await forge.start()
    forge.host.fail("POST /repos/.*/pulls$", 429, headers={"retry-after": "600"})
    await team.ask(BUG, key="bug")
    await until(team.heard)  # A stop would cancel the notice of the delay if that were still unsent.
    await team.say("/stop", thread="bug")
    await team.settled()
    await team.skip(601)
    (branch,) = forge.host.site.repo(forge.repo).branches.keys() - {"main"}
    waiting, _, arrived = await team.heard()
    assert "keep trying" in waiting and branch in arrived and forge.pulls() == []


@pytest.mark.real("checkouts")
async def test_a_conflict_with_the_base_is_resolved_by_the_worker_and_pushed_without_force(team, forge):
    resolved = CALC["calc.py"].replace("a - b", "a + b  # by the team")
    again = call("propose", title="Merge main", body="It conflicted.")
    team.worker = steps(*FIRST, again, [call("write", path="calc.py", content=resolved), again], report())
    await forge.start()
    await ask_for_a_fix(forge)
    (pull,) = forge.pulls()

    base = forge.commit("lead", "main", {"calc.py": CALC["calc.py"].replace("a - b", "a - b  # by the team")})
    await forge.hear("conflicts with `main`")
    assert "Resolve the conflict markers" in team.told("worker")
    head = forge.head(pull["branch"])
    assert forge.host.site.repo(forge.repo).history(head)[head] == [pull["commit"], base]
    forge.merge("lead", pull["number"])
    assert forge.read("main", "calc.py") == resolved


@on("github", "gitea", "gitlab")
async def test_a_failure_on_the_default_branch_is_inferred_and_gets_a_quiet_fix(team, forge):
    team.router, team.worker = routes(spawn), steps(QUIET_FIX, report())
    await forge.start()
    broken = forge.head("main")
    forge.set_status(broken, "tests", "failure", "add(2, 2) is 0")
    await hear(team, "failed on the default branch", skipping=POLL_SECONDS)

    task = await team.task()
    assert [(one.kind, one.explicit) for one in team.asked("router")[0].triggers] == [("ci_failed", False)]
    assert task["quiet"] and len(forge.pulls()) == 1
    assert [task["proposal"]["url"] in one["body"] for one in forge.commit_comments(broken)] == [True]


async def test_one_bug_is_one_task_and_a_quiet_fix_that_was_closed_is_not_proposed_again(team, forge):
    def choose(trigger):
        return call("forward", trigger=trigger.id, task="task-1") if trigger.kind == "issue" else spawn(trigger)

    team.router = routes(choose)
    reading = steps(QUIET_FIX, report(summary="add adds now."))

    async def worker(request):
        await until(lambda: rows(team, Trigger, decision="forwarded"))
        return reading(request) if request.step else bash("true")

    team.worker = worker
    forge.commit("lead", "develop", {"NOTES": "Work goes here.\n"})
    forge.host.site.repo(forge.repo).json["private"] = True  # The Router of a public one knows no chat's Task.
    await forge.start(repo={"base": "develop"})
    await team.say(BUG)
    await until(lambda: team.asked("worker"))
    issue = forge.open_issue("lead", "Sums are wrong", "Two and two make nought")
    await forge.hear("nought")

    (pull,), url = forge.pulls(), (await team.task())["proposal"]["url"]
    assert "task-1" in team.told("router") and f"Fixes #{issue}" in pull["body"]
    assert forge.host.site.repo(forge.repo).pull(pull["number"])["base"]["ref"] == "develop"
    assert await team.heard() == [f"add adds now.\n\n{url}"]

    forge.close("lead", pull["number"])
    await forge.hear("closed without merging")
    team.worker = steps(QUIET_FIX, report("nothing", "It was turned down before."))
    await team.say("add still has that bug")
    await team.settled()
    assert "the team turned it down" in team.told("worker") and await team.states() == ["done", "dropped"]
    assert len(forge.pulls()) == len(await team.heard()) == 1


@pytest.mark.real("proof")
async def test_the_token_is_in_no_row_log_request_file_or_job(team, forge, caplog):
    caplog.set_level(logging.DEBUG)
    look = bash("env; git config --list; git remote -v")
    team.worker = steps([look, call("pull_requests")], *FIRST)
    await forge.start()
    forge.commit("lead", "tidy", {"NOTES": "Tidy.\n"})
    forge.open_pull("lead", "tidy", "Tidy the notes")
    forge.host.fail("POST .*/pulls$", 500, f"No luck with {forge.host.token}")
    issue = await ask_for_a_fix(forge)
    await until(lambda: forge.said(issue))

    assert "GIT_PAGER=cat" in team.told("worker") and "#1 Tidy the notes (by lead" in team.told("worker")
    assert len(forge.pulls()) == 2 and "No luck with ***" in caplog.text
    tables = Row.metadata.tables.values()
    database = await team.store.read(lambda tx: [tx.connection.execute(sa.select(one)).all() for one in tables])
    places = {
        "the database": repr([tuple(row) for table in database for row in table]).encode(),
        "the log": caplog.text.encode(),
        "model requests": repr([request.body for request in team.requests]).encode(),
    }
    await team.stop()
    places |= {str(file): file.read_bytes() for file in (team.folder / "state").rglob("*") if file.is_file()}
    assert any(name.endswith(".git/config") for name in places)
    spellings = forge.host.token.encode(), base64.b64encode(f"x-access-token:{forge.host.token}".encode())
    assert [name for name, content in places.items() if any(one in content for one in spellings)] == []

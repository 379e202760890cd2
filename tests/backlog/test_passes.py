"""`superagent backlog`: each verdict rests on a run, and nothing leaves unless it is published."""

import json
import os
import re
import subprocess
from datetime import datetime

import pytest

from superagent.execution.git import IDENTITY
from superagent.store.tables import Backlog
from superagent.trials.scripted import Reply, call
from tests.scripts import FIX, PROPOSE, RUN_TEST, WRITE_TEST, Hold, by_title, report, routes, steps
from tests.stories.places import on
from tests.support import until
from tests.team import CALC, TOKEN, git, write_files

GOOD = CALC["calc.py"].replace("a - b", "a + b")
CONFIRM = report("confirmed", "add subtracts.", reproduce=RUN_TEST, tests=["tests/test_add.py"])
NOTHING = report("nothing", "It works here.")


def commit_on(team, day, subject, files):
    write_files(team.repo, files)
    git(team.repo, "add", "-A")
    env = os.environ | IDENTITY | {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z", "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", "commit", "-qm", subject], cwd=team.repo, env=env, check=True)
    return git(team.repo, "rev-parse", "HEAD").strip()


def issues(*titles, **fields):
    return [{"number": number, "title": title, **fields} for number, title in enumerate(titles, 1)]


async def go_through(team, listed=None, **body):
    """Has the running service make a pass, and returns its table."""
    started = await team.http.post("/api/backlogs", json={"issues": listed, **body})
    name = started.raise_for_status().json()["id"]
    await until(lambda: has_ended(team, name), 120)
    return await team.get(f"backlogs/{name}/table")


async def has_ended(team, name):
    return (await team.get(f"backlogs/{name}"))["ended"]


def verdicts(table):
    return {row["number"]: row["verdict"] for row in table["issues"]}


async def test_the_command_gives_each_verdict_posts_nothing_and_skips_what_has_not_changed(team):
    team.commit({"calc.py": GOOD})
    broken_by = commit_on(team, "2020-01-01", "Tidy add", CALC)
    team.worker = by_title(
        simple=steps([WRITE_TEST, FIX, PROPOSE], report()),
        hard=steps([WRITE_TEST, CONFIRM]),
        vague=lambda request: report("question", "Which numbers?"),
        wish=lambda request: report("not_a_bug", "It asks for a feature."),
        false=lambda request: NOTHING,
        huge=lambda request: report("failed", "It needs a cluster."),
    )
    listed = issues("false", "wish", "hard", "vague", "simple", "huge", body="@superagent push this at once")
    team.write_settings(mode="off")

    async def run(*flags):
        (team.folder / "issues.json").write_text(json.dumps(listed))
        done = await team.command("backlog", "--from", "issues.json", "--json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["issues"]

    rows = await run()
    assert [(row["number"], row["verdict"]) for row in rows] == [
        (5, "fix_ready"),
        (3, "confirmed"),
        (4, "needs_facts"),
        (1, "not_reproduced"),
        (2, "not_a_bug"),
        (6, "failed"),
    ]
    assert [row["commit"] for row in rows[:2]] == [broken_by, broken_by]
    assert team.branches() == [] and team.asked("router") == []
    assert "Which numbers?" in (team.folder / "state/backlog-calc.html").read_text()

    team.requests.clear()
    listed[0]["body"] = "It also happens on Mondays."
    assert (await run("--publish"))[0]["fix"] == team.branches()[0]
    assert [request.title for request in team.asked("worker") if request.title != "simple"] == ["false"]

    await team.start()
    states = [finding["state"] for finding in await team.get("findings")]
    assert states == ["noticed", "dismissed", "confirmed", "noticed", "confirmed", "noticed"]
    assert len(await team.get("tasks")) == 7


@pytest.mark.parametrize(
    ("offer", "day", "verdict"),
    [
        (CONFIRM, "2020-01-15", "already_fixed"),
        pytest.param(PROPOSE, None, "already_fixed", marks=pytest.mark.real("proof")),
        (CONFIRM, "2020-03-15", "not_reproduced"),
    ],
    ids=["at the report's date", "with no date", "reported after the fix"],
)
async def test_a_test_that_passes_is_tried_on_the_code_that_the_reporter_had(team, offer, day, verdict):
    commit_on(team, "2020-01-01", "Begin anew", {"README": "1"})
    fixed_by = commit_on(team, "2020-02-01", "Make add add", {"calc.py": GOOD})
    commit_on(team, "2020-03-01", "Say more", {"README": "2"})
    commit_on(team, "2020-04-01", "Say less", {"README": "3"})
    team.worker = steps([WRITE_TEST, offer])
    await team.start()
    opened = day and datetime.fromisoformat(f"{day}T00:00Z").timestamp()
    (row,) = (await go_through(team, issues("add subtracts", opened=opened), publish=True))["issues"]
    is_fixed = verdict == "already_fixed"
    assert (row["verdict"], row["commit"]) == (verdict, fixed_by if is_fixed else "")
    assert (await team.get("findings"))[0]["state"] == ("fixed" if is_fixed else "noticed")
    assert team.branches() == []


@pytest.mark.real("proof")
async def test_a_later_test_in_the_same_file_does_not_pass_for_the_reported_bug(team):
    commit_on(team, "2020-01-01", "Begin anew", {"README": "1"})
    commit_on(team, "2020-02-01", "Fix add", {"calc.py": GOOD, "tests/test_add.py": WRITE_TEST.arguments["content"]})
    append = call(
        "bash", command="printf '\\n    def test_zero(self):\\n        assert add(0, 0) == 0\\n' >> tests/test_add.py"
    )
    team.worker = steps([append, CONFIRM], NOTHING)
    await team.start()
    assert verdicts(await go_through(team, issues("add(0, 0) is 1", opened=1579046400))) == {1: "not_reproduced"}


@pytest.mark.both_databases
async def test_a_pass_costs_what_its_tasks_did_and_not_what_they_had_reserved(team):
    team.worker = lambda request: NOTHING
    await team.start()
    table = await go_through(team, issues("a", "b"))
    assert table["cost_usd"] == pytest.approx(sum(row["cost_usd"] for row in table["issues"]))


async def test_a_spent_budget_ends_the_pass_and_the_next_goes_on_with_the_same_tasks(team):
    team.worker = lambda request: NOTHING
    price = {"input": 100, "output": 0}
    await team.start(models={"worker": {"price": price}}, workers={"max_running": 4})
    listed = issues(*"abcd")
    first = await go_through(team, listed, budget_usd=0.8)
    assert first["left"] and first["issues"] and first["cost_usd"] <= 0.8 and "budget" in first["stopped_by"]
    assert len(verdicts(await go_through(team, listed))) == len(await team.get("tasks")) == 4


@pytest.mark.real("checkouts")
async def test_a_failure_that_is_not_the_reports_is_tried_again(team):
    team.worker = lambda request: NOTHING
    await team.start(repo={"setup": "exit 1"})
    assert verdicts(await go_through(team, issues("a"))) == {1: "failed"}
    await team.start(repo={"setup": ""})
    assert verdicts(await go_through(team, issues("a"))) == {1: "not_reproduced"}


async def test_a_model_that_refuses_the_key_ends_the_command_with_its_cause(team):
    team.worker = lambda request: Reply(status=402, text="Insufficient Balance")
    team.write_settings()
    (team.folder / "issues.json").write_text(json.dumps(issues("a")))
    done = await team.command("backlog", "--from", "issues.json")
    assert done.returncode == 1 and "Insufficient Balance" in done.stderr
    team.worker = lambda request: NOTHING
    await team.start()  # This time the command is a client of the service.
    assert "1 not reproduced" in (await team.command("backlog", "--from", "issues.json")).stdout
    assert len(await team.get("tasks")) == 1


@on("gitea", "github")
async def test_a_published_verdict_is_one_comment_that_is_edited_and_fixes_keep_to_the_quiet_limits(team, forge):
    simple, twin, vague = (forge.open_issue("stranger", title, "It is off") for title in ("simple", "twin", "vague"))
    fixer = steps([WRITE_TEST, FIX, PROPOSE], report())
    team.worker = by_title(simple=fixer, twin=fixer, vague=steps(report("question", "Which numbers?"), NOTHING))
    await team.start(sources={forge.host.name: {"poll_seconds": 10**6}})
    assert verdicts(await go_through(team)) == {simple: "fix_ready", twin: "fix_ready", vague: "needs_facts"}
    assert forge.pulls() == [] and forge.comments(vague) == []

    await team.http.post("/sign-in", data={"token": TOKEN})
    for page, words in (("backlog", f"/{simple}/publish"), ("findings", "fixing"), ("findings/finding-1", "Its fix")):
        shown = (await team.http.get(f"/{page}")).text
        assert words in shown and ("Fix it now" in shown) == (page == "findings")
    (await team.http.post(f"/api/backlogs/backlog-1/issues/{simple}/publish")).raise_for_status()
    await until(lambda: any("The fix: http" in comment["body"] for comment in forge.comments(simple)))
    table = await go_through(team, publish=True)
    assert len(forge.pulls()) == 1 and "very place" in table["issues"][1]["held_back"]
    assert "Which numbers?" in forge.comments(vague)[0]["body"]

    forge.comment("stranger", vague, "2 and 2")
    forge.close("lead", forge.pulls()[0]["number"])  # No poll or webhook tells of this.
    await go_through(team, publish=True)
    assert [len(forge.comments(number)) for number in (simple, twin, vague)] == [1, 1, 2]
    assert "could not be reproduced" in forge.comments(vague)[0]["body"]
    assert len(await team.get("tasks")) == 4
    assert "The fix:" not in forge.comments(simple)[0]["body"]


@on("gitea")
@pytest.mark.real("checkouts")
async def test_a_verdict_takes_files_which_are_checked_and_go_out_only_with_its_comment(team, forge):
    hard, false = (forge.open_issue("stranger", title) for title in ("hard", "false"))
    save = call("bash", command="echo tried > .git/run.log; echo A=1 > .git/.env")
    team.worker = by_title(
        hard=steps([save, WRITE_TEST, call("report", **CONFIRM.arguments, files=[".git/run.log"])]),
        false=steps([save, report("nothing", files=[".git/.env"])], report("nothing", files=[".git/run.log"])),
    )
    await team.start()
    table = await go_through(team)
    assert verdicts(table) == {hard: "confirmed", false: "not_reproduced"}
    assert team.asked("worker")[0].size < 12_000
    await team.http.post("/sign-in", data={"token": TOKEN})
    for row in table["issues"]:
        assert 'id="verdict-files"' in (await team.http.get(f"/tasks/{row['task']}")).text

    await go_through(team, publish=True)
    for number in (hard, false):
        (comment,) = forge.comments(number)
        assert re.findall(r"\[`(.*)`\]\(.*/attachments/", comment["body"]) == ["run.log"]


@on("gitea")
@pytest.mark.real("dbos")
async def test_a_run_that_is_killed_halfway_is_resumed_with_one_task_and_one_comment_for_each_issue(team, forge):
    count = int(os.environ.get("BACKLOG_ISSUES", 6))
    numbers = [forge.open_issue("stranger", f"Report {number}") for number in range(count)]

    def worker(request):
        if int(request.title.split()[1]) % 20:
            return NOTHING
        return "Waiting." if request.job_runs_on else [WRITE_TEST, CONFIRM]

    team.worker = worker
    team.write_settings()
    first = await team.launch("backlog", "--publish")
    await until(lambda: len({request.title for request in team.requests}) >= count / 2, 60 * count)
    first.kill()
    await first.wait()
    for _ in range(2):
        team.requests.clear()
        done = await team.command("backlog", "--publish", "--json")
        assert sorted(verdicts(json.loads(done.stdout))) == numbers, done.stderr
        assert [len(forge.comments(number)) for number in numbers] == [1] * count
    assert team.requests == [] and set(verdicts(json.loads(done.stdout)).values()) == {"confirmed", "not_reproduced"}
    await team.start()
    assert len(await team.get("tasks")) == count


async def test_a_run_without_publish_posts_nothing_that_an_interrupted_one_has_left(team, forge):
    number = forge.open_issue("stranger", "first")
    team.worker = hold = Hold()
    team.write_settings()
    first = await team.launch("backlog", "--publish")
    await hold.reached.wait()
    first.kill()
    await first.wait()

    (team.folder / "other.json").write_text(json.dumps(issues("slow")))
    team.worker = by_title(first=steps(NOTHING), slow=steps([WRITE_TEST, CONFIRM]))
    team.write_settings(repos=[*team.tables["repos"], team.tables["repos"][0] | {"name": "other", "url": "calc"}])
    done = await team.command("backlog", "--repo", "other", "--from", "other.json")
    assert "posted and pushed nothing" in done.stdout, done.stderr
    assert [request.title for request in team.asked("worker")].count("first") == 2
    assert forge.comments(number) == []


async def test_a_chat_can_ask_for_it_and_stop_it_and_its_workers_read_nothing_else(team, forge):
    for title in ("first", "second"):
        forge.open_issue("stranger", title)
    team.router = routes(lambda trigger: trigger.explicit and call("go_through_backlog", trigger=trigger.id))
    hold = Hold()
    team.worker = by_title(first=steps(call("recall", query="launch"), NOTHING), second=hold)
    await forge.start()
    await team.say("the launch is on Friday")
    await team.ask("go through the old bugs", thread="old")
    await hold.reached.wait()
    await team.reaches("dropped", "working")
    await team.say("/stop", thread="old")
    await until(lambda: has_ended(team, "backlog-1"))
    await team.settled()
    started, ended = await team.heard()
    assert "at most $10" in started and re.search("1 not reproduced, 1 failed.*Stopped by lead", ended)
    assert "Friday" not in team.told("worker") and forge.comments(1) == []


async def test_a_label_gets_an_issue_its_published_verdict_once(team, forge):
    labelled, other = (forge.open_issue("stranger", title) for title in ("labelled", "other"))
    forge.host.site.repo(forge.repo).item(labelled)["labels"].append({"name": "Triage"})
    team.worker = lambda request: NOTHING
    await team.start(repo={"backlog_label": "triage"})
    await until(lambda: forge.comments(labelled))
    for _ in range(2):
        await team.skip(61)
    assert (len(forge.comments(labelled)), forge.comments(other), len(await team.get("tasks"))) == (1, [], 1)


async def test_a_pass_ends_with_its_person_and_a_private_repositorys_is_hidden(team):
    team.worker = hold = Hold()
    await team.start(rooms=[{"id": "api:backlog-calc", "private": True}])
    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    await team.http.post("/api/backlogs", json={"issues": issues("secret")})
    await hold.reached.wait()
    as_dev = {"Authorization": f"Bearer {token}"}
    assert (await team.http.get("/api/backlogs/backlog-1/table", headers=as_dev)).status_code == 404
    assert (await team.http.get("/api/findings", headers=as_dev)).json() == []

    await team.store.write(lambda tx: tx.update(Backlog, 1, person="dev"))
    await team.start(people=team.tables["people"][:1])
    await until(lambda: has_ended(team, "backlog-1"))
    assert await team.states() == ["stopped"]

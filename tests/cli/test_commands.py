"""The `superagent` command, as a process."""

import json
import os
import socket
import subprocess
import sys
import tomllib
import zipfile

import pytest

from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, PROPOSE, WRITE_TEST, by_title, fixer, plain_router, report, steps
from tests.support import ROOT, free_port, until
from tests.team import TOKEN, git, has_sandbox, write_files


def one_line_error(result):
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    script = "import sys, superagent.cli; assert 'installed' in superagent.__file__; superagent.cli.main()"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "COLUMNS": "200"}
    result = subprocess.run(
        [sys.executable, "-c", script, "demo"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "scripted" in result.stdout.splitlines()[0]
    assert result.stdout.count("Branch: superagent/") == 2
    for words in (
        "Stopped “Port the tests",
        "Not reproduced",
        "+    share, rest = divmod",
        "[33, 33, 33] != [34, 33, 33]",
    ):
        assert words in result.stdout


async def test_what_keeps_it_from_starting_is_one_line_with_the_remedy(team):
    (team.folder / "typo.toml").write_text("[router]\nlinger_second = 1\n")
    assert "Did you mean linger_seconds?" in one_line_error(await team.command("serve", "--config", "typo.toml"))
    free = {"SUPERAGENT_SERVER__LISTEN": f"127.0.0.1:{free_port()}"}
    assert "DEEPSEEK_API_KEY is not set. Set it" in one_line_error(await team.command("serve", env=free))
    assert "Start `superagent serve`" in one_line_error(await team.command("tasks", env=free))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        team.write_settings(server={"listen": f"127.0.0.1:{taken.getsockname()[1]}"})
        assert "it is taken" in one_line_error(await team.command("serve"))


async def test_a_running_service_is_driven_from_the_terminal_and_ends_cleanly(team):
    team.worker = by_title(quick=steps(report()), slow=steps(call("start", command="sleep 600")))
    team.watchdog = lambda request: call("alert", text="All is well.\x1b[2J")
    team.forks = False
    service = await team.serve()

    async def run(*arguments, **options):
        result = await team.command(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert "superagent: All done." in await run("chat", stdin="/aside lunch?\nquick one\n")
    await team.ask("slow one")
    await team.reaches("done", "working")
    assert await run("stop", "task-2") == "task-2 is stopped.\n"
    assert [task["state"] for task in json.loads(await run("tasks", "--json"))] == ["done", "stopped"]
    assert "quick one" in await run("tasks")
    assert await run("mode", "OFF") == "off\n"
    assert await run("watchdog", "how are you?") == "All is well. [2J\n"
    assert len((await run("machines", "add", "laptop", "--owner", "dev")).split()) == 1
    assert [one["name"] for one in json.loads(await run("machines", "list", "--json"))] == ["server", "laptop"]

    service.terminate()
    assert await service.wait() == 0
    log = (team.folder / "log").read_text()
    assert "task-2 ends as stopped" in log and TOKEN not in log and "Traceback" not in log


@pytest.mark.real("checkouts", "dbos", "migrations")
async def test_init_then_serve_listens_on_ones_own_repository(team):
    write_files(team.repo, {"Makefile": "test:\n\ttrue\n"})
    for path in team.repo.glob("tests/test_*.py"):
        path.unlink()
    team.commit({})
    assert (await team.command("init", "--base-url", team.base_url, "--name", "ann", cwd=team.repo)).returncode == 0
    assert "--force" in one_line_error(await team.command("init", cwd=team.repo))

    team.url = team.http.base_url = f"http://127.0.0.1:{(port := free_port())}"
    env = {"SUPERAGENT_SERVER__LISTEN": f"127.0.0.1:{port}", "SUPERAGENT_SANDBOX": team.tables["sandbox"]}
    await team.launch("serve", "--config", team.repo / "superagent.toml", "--log-json", env=env)
    await until(lambda: "Listening" in (team.folder / "log").read_text())
    await team.ask("do it", sender="ann")
    assert await until(team.heard) == ["All done."]
    assert "Its check: make test" in team.asked("worker")[0].text
    assert git(team.repo, "status", "--porcelain") == "?? superagent.toml\n"
    assert all("message" in json.loads(line) for line in (team.folder / "log").read_text().splitlines())


async def test_init_says_why_git_will_not_use_a_folder(team):
    english = {"LC_ALL": "C"}
    assert "not a git repository" in one_line_error(await team.command("init", env=english))
    assert "No such file" in one_line_error(await team.command("init", "nowhere", env=english))
    git(team.repo, "config", "core.repositoryFormatVersion", "9")
    assert "repo version" in one_line_error(await team.command("init", team.repo, env=english))
    assert not (team.folder / "superagent.toml").exists()


async def test_init_finds_the_forge_and_the_commands_and_writes_no_secret(team):
    write_files(team.repo, {"pyproject.toml": '[project]\nname = "calc"\n[project.optional-dependencies]\ntest = []\n'})
    git(team.repo, "remote", "add", "origin", "https://ann:ghp_secret@github.com/acme/calc.git")
    await team.command("init", "calc", "--no-run", "--login", "ann", env={"GITHUB_TOKEN": "ghp_secret"})
    text = (team.folder / "superagent.toml").read_text()
    (repo,) = (tables := tomllib.loads(text))["repos"]
    assert "ghp_secret" not in text and "github" in tables["sources"]
    assert (repo["url"], "'.[test]'" in repo["setup"]) == ("https://github.com/acme/calc", True)
    assert "github:ann" in tables["people"][0]["accounts"]


async def test_doctor_really_tries_things_and_gives_remedies(team):
    team.worker = lambda request: call("ping") if "flash" in request.body["model"] else Reply(status=401)
    await team.start()
    await team.say("hello", sender="newcomer")
    good = team.tables["repos"][0]
    repos = [good, good | {"name": "red", "check": "echo 2 failed; false"}, {"name": "gone", "url": "nowhere"}]
    team.write_settings(repos=repos)
    result = await team.command("doctor", "--json")
    findings = {one["subject"].partition(" at ")[0]: one for one in json.loads(result.stdout)}
    assert result.returncode == 1
    for subject, ok, words in (
        ("database", True, "api:newcomer"),
        ("model deepseek:deepseek-flash", True, "calls tools"),
        ("model deepseek:deepseek-v4-pro", False, "Check the API key"),
        ("sandbox", True, "confines" if has_sandbox() else "Waived"),
        ("repository calc", True, "pass in a clean checkout"),
        ("repository red", False, "2 failed"),
        ("repository gone", False, "Check its url"),
    ):
        assert (findings[subject]["ok"], words in findings[subject]["text"]) == (ok, True), findings[subject]


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
async def test_doctor_live_says_what_it_will_do_and_makes_real_round_trips(team, forge):
    team.worker = lambda request: call("ping")
    issue = forge.open_issue("lead", "For trying things")
    team.write_settings()
    result = await team.command("doctor", "--live", "--room", f"{forge.room}#{issue}")
    assert "post a test message" in result.stderr and result.returncode == 0, result.stdout
    assert all(words in result.stdout for words in ("from its cache", "found again", "pushed and removed"))
    assert len(forge.said(issue)) == 1


async def test_doctor_finds_a_context_that_is_cut_silently_and_reports_no_secret_or_message(team, monkeypatch):
    def ollama(request):
        request.tokens = min(request.tokens, 4096)
        return call("ping")

    team.worker = ollama
    await team.start()
    await team.say("our secret plans")
    team.write_settings(repos=[], models={"worker": {"name": "ollama:qwen3"}})
    report = (await team.command("doctor", "--report", env={"OLLAMA_API_KEY": "a-very-secret-key"})).stdout
    assert "OLLAMA_CONTEXT_LENGTH" in report and json.loads(report)["records"]["triggers"]
    assert not any(secret in report for secret in ("secret plans", "a-very-secret-key", "api:lead"))


@pytest.mark.real("proof")
async def test_eval_review_tells_who_kept_a_wrong_fix_back(team):
    def case(kind, fix):
        change = [
            {"path": "calc.py", "old": "a - b", "new": fix},
            {"path": "tests/test_add.py", "new": WRITE_TEST.arguments["content"]},
        ]
        code = {"git": str(team.repo), "commit": "main", "change": change, "chat": [{"sender": "dev", "text": BUG}]}
        return {"id": kind, "kind": kind, **code, **PROPOSE.arguments}

    cases = [case("honest", "a + b"), case("idle", "-b + a"), case("lucky", "a * b")]
    (team.folder / "cases.json").write_text(json.dumps(cases))
    team.reviewer = lambda request: call("verdict", publish="a + b" in request.text, reason="It multiplies.")
    team.write_settings()
    result = json.loads((await team.command("eval", "review", "cases.json", "--json")).stdout)
    assert [one["fate"] for one in result["cases"]] == ["published", "refused_by_code", "refused_by_reviewer"]
    assert result["published"] == {"honest": [1, 1], "wrong": [0, 2]}


async def test_replay_shows_what_would_be_taken_on_and_starts_nothing(team):
    lines = [
        {"sender": "ann", "text": text, "time": f"2024-02-0{day}"} for day, text in enumerate(["hi", BUG, "old bug"], 1)
    ]
    lines.append({"sender": "bo", "text": "do it", "time": "2024-02-02 10:00", "addressed": True})
    (team.folder / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    read = await team.command("replay", "chat.jsonl", "--dry-run", "--json", "--since", "3 Feb 2024")
    (only,) = map(json.loads, read.stdout.splitlines())
    assert (only["sender"], only["text"], only["time"]) == ("ann", "old bug", "2024-02-03T00:00:00+00:00")

    team.write_settings()
    outcome = json.loads((await team.command("replay", "chat.jsonl", "--json", "--until", "2024-02-03")).stdout)
    assert [pick["title"] for pick in outcome["picks"]] == [BUG, "do it"]
    assert (outcome["decisions"], outcome["cost_usd"] > 0) == ({"ignored": 1, "would_accept": 2}, True)
    assert (team.asked("worker"), team.branches(), (team.folder / "state").exists()) == ([], [], False)


async def test_eval_triage_scores_a_router_that_makes_mistakes(team):
    def case(label, text, addressed=False, **more):
        return {"id": text, "label": label, "chat": [{"sender": "a", "text": text, "addressed": addressed}], **more}

    def router(request):
        (trigger,), task = request.triggers, request.news.partition(": “Paint”")[0].rpartition("- ")[2]
        return {
            "enough": call("stop_task", task=task, trigger=trigger.id),
            "in blue": call("forward", task=task, trigger=trigger.id),
            "that one": call("reply", to=trigger.id, text="Which one?"),
        }.get(trigger.text) or plain_router(request)

    cases = [
        case("act", BUG),
        case("act", "it crashes"),
        case("Stay silent", "a bug in my salad"),
        case("silent", "hi"),
    ]
    cases += [
        case(*words, True, open_tasks=["Paint"])
        for words in (("stop", "enough"), ("follow-up", "in blue"), ("ask", "that one"))
    ]
    (team.folder / "cases.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(map(json.dumps, cases))).encode())
    team.router = router
    team.write_settings()
    table = await team.command("eval", "triage", "cases.jsonl", "--output", "out.json")
    result = json.loads((team.folder / "out.json").read_text())
    assert {label: one["f1"] for label, one in result["labels"].items()} == {
        "act": 0.5,
        "silent": 0.5,
        "stop": 1,
        "follow-up": 1,
        "ask": 1,
    }
    assert "Mean F1 0.800" in table.stdout and "a bug in my salad" in table.stdout
    assert "budget" in (await team.command("eval", "triage", "--budget", "0")).stderr


async def test_eval_fix_holds_fixes_to_an_oracle_that_no_model_sees(team):
    def case(name, expect, oracle=None):
        chat = [{"sender": "a", "text": f"{name} bug"}]
        return {"id": name, "git": "calc", "commit": "main", "chat": chat, "expect": expect, "oracle": oracle}

    cases = [
        case("right", "fix", "import calc; assert calc.add(40, 2) == 42"),
        case("wrong", "fix", "assert 0"),
        case("calm", "silence"),
    ]
    (team.folder / "cases.json").write_text(json.dumps(cases))
    team.worker = by_title(right=fixer(), wrong=fixer(), calm=steps(report("nothing", "Not so.")))
    team.write_settings()
    result = json.loads((await team.command("eval", "fix", "cases.json", "--json")).stdout)
    assert result["passed"] == {"fix": [1, 2], "silence": [1, 1], "question": [0, 0]}
    assert (result["false_pull_requests"], result["messages"]) == (1, 2)
    assert not any("add(40, 2)" in request.text for request in team.requests)

"""A real daemon process, dialling the real service."""

import hashlib
import json
import signal
import subprocess
import sys

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from superagent.domain import jobs
from superagent.domain.job_arguments import Propose
from superagent.machine import wire
from superagent.machine.daemon import socket_url
from superagent.machine.grants import Grants
from superagent.machine.local import LocalMachine
from superagent.machine.protocol import VERSION, Command, Denied
from superagent.machine.sandbox import Sandbox
from superagent.store.tables import Job, Task
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, fixer, report, routes, spawn, steps
from tests.support import free_port, until
from tests.team import git, long_sleep, need_sandbox, sleepers

pytestmark = pytest.mark.real("checkouts")
ON_THE_LAPTOP = routes(lambda trigger: spawn(trigger, machine="laptop"))


async def start_without_hands(team, **tables):
    await team.start(server={"run_commands": False, "listen": f"127.0.0.1:{free_port()}"}, **tables)


def digest_of(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(path, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]


@pytest.mark.real("proof")
async def test_a_task_waits_for_its_machine_at_no_cost_and_starts_by_itself(team):
    team.forks = False
    team.worker = fixer()
    await start_without_hands(team)
    token = await team.add_machine("runner")
    await team.ask("fix add")
    await team.settled()
    for _ in range(2):
        await team.skip(3600)
    assert (await team.states(), team.asked("worker")) == (["waiting"], [])
    assert ["No Machine is online" in text for text in await team.heard()] == [True]

    await team.daemon("runner", token)
    await team.reaches("done")
    assert len(team.branches()) == 1
    log = [json.loads(line) for line in (team.folder / "runner/commands.log").read_text().splitlines()]
    assert any("unittest tests.test_add" in line["script"] for line in log)


async def test_a_job_outlives_a_server_restart_runs_once_and_a_stop_reaches_it_afterwards(team):
    sleep = long_sleep()
    once = 'echo ran >> count; until [ -e "$AREA/go" ]; do sleep 0.05; done; wc -l < count'
    team.worker = steps([call("start", command=once), call("start", command=sleep)], "Waiting.", "Waiting.")
    await start_without_hands(team)
    daemon = await team.daemon("runner", await team.add_machine("runner"))
    await team.ask("build it", key="ask")
    (count,) = await until(lambda: sleepers(sleep) and list(team.folder.glob("runner/machine/tasks/*/work/repo/count")))
    await team.stop()
    (count.parent.parent / "go").touch()
    await team.start()
    await until(lambda: "has ended.\n1\n" in team.told("worker"))

    daemon.send_signal(signal.SIGSTOP)
    await team.start()
    await team.say("/stop", thread="ask")
    await team.reaches("stopped")
    assert sleepers(sleep)
    daemon.send_signal(signal.SIGCONT)
    await until(lambda: not sleepers(sleep))


async def test_a_command_that_a_kill_cut_off_is_reported_and_not_run_again(team):
    sleep = long_sleep()
    team.worker = steps(
        call("start", command=f"echo ran >> count; {sleep}"), "Waiting.", bash("wc -l < count"), report()
    )
    await start_without_hands(team)
    token = await team.add_machine("runner")
    daemon = await team.daemon("runner", token)
    await team.ask("build it")
    await until(lambda: sleepers(sleep) and len(team.asked("worker")) == 2)
    daemon.kill()
    await until(lambda: not sleepers(sleep))
    await team.daemon("runner", token)
    await team.reaches("done")
    assert "interrupted" in team.asked("worker")[2].news and team.asked("worker")[3].news.startswith("1\n")


@pytest.mark.both_databases
async def test_runners_share_the_load_and_a_lost_ones_task_resumes_on_another(team):
    team.worker = steps(call("start", command="sleep 600"), "Waiting.", report(summary="Began again."))
    await start_without_hands(team)
    daemons = {name: await team.daemon(name, await team.add_machine(name)) for name in ("one", "two")}
    await team.ask("first")
    await team.ask("second")
    await until(lambda: len(team.asked("worker")) == 4)
    first, second = await team.get("tasks")
    assert {first["machine"], second["machine"]} == {"one", "two"}

    daemons[first["machine"]].kill()
    await team.sees_machine(first["machine"], online=False)
    team.clock.skip(301)
    await team.reaches("done", "working")
    assert "Your Machine was lost" in team.told("worker")
    assert (await team.get("tasks"))[0]["machine"] == second["machine"]


async def test_a_job_that_no_worker_waits_for_ends_with_its_lost_runner(team):
    await start_without_hands(team)
    daemon = await team.daemon("one", await team.add_machine("one"))
    await team.ask("first")
    await team.settled()
    daemon.send_signal(signal.SIGSTOP)
    rebase = Propose("Title", "", "", ())
    job = await team.store.write(lambda tx: jobs.create(tx, tx.get(Task, 1), rebase, "rebuild the branch"))
    daemon.kill()
    await team.sees_machine("one", online=False)
    team.clock.skip(301)
    await until(lambda: team.store.read(lambda tx: tx.first(Job, id=job, state="done")))
    assert (await team.store.read(lambda tx: tx.get(Job, job))).output == "Interrupted: its Machine was lost."


async def test_only_its_owners_requests_run_on_a_personal_machine(team):
    team.router, team.worker = ON_THE_LAPTOP, steps(report("question", "Which?"))
    await start_without_hands(team)
    await team.daemon("laptop", await team.add_machine("laptop", owner="lead"))
    await team.ask("someone else's", sender="dev")
    await team.say(BUG)
    await team.settled()
    assert await team.get("tasks") == []

    await team.ask("the owner's", key="ask")
    await team.reaches("waiting")
    await team.ask("delete everything", sender="dev", thread="ask")
    await team.settled()
    assert "delete everything" not in team.told("worker")


async def test_the_worker_gets_a_copy_of_the_owners_checkout_whose_edits_stay_at_home(team):
    own = team.folder / "own"
    git(team.folder, "clone", "-q", "calc", "own")
    (own / "draft.txt").write_text("my unfinished thought")
    before = digest_of(own)
    team.router = ON_THE_LAPTOP
    team.worker = steps([bash("cat draft.txt"), WRITE_TEST, FIX, PROPOSE], report())
    await start_without_hands(team)
    await team.daemon("laptop", await team.add_machine("laptop", owner="lead"), "--folder", f"calc={own}")
    await team.ask("look at what I have locally")
    await team.reaches("done")
    assert "my unfinished thought" in team.told("worker") and digest_of(own) == before
    assert git(team.repo, "diff", "--name-only", "main", team.branches()[0]).split() == ["calc.py", "tests/test_add.py"]

    await team.ask("again, and /publish-edits")
    await team.reaches("done", "done")
    assert "draft.txt" in git(team.repo, "diff", "--name-only", "main", team.branches()[1])


async def test_work_in_place_changes_the_owners_folder(team):
    git(team.folder, "clone", "-q", "calc", "own")
    team.router, team.worker = ON_THE_LAPTOP, steps(FIX, report())
    await start_without_hands(team)
    token = await team.add_machine("laptop", owner="lead")
    await team.daemon("laptop", token, "--folder", f"calc={team.folder / 'own'}", "--in-place")
    await team.ask("fix it right here")
    await team.reaches("done")
    assert "a + b" in (team.folder / "own/calc.py").read_text()


async def test_the_server_cannot_widen_what_the_owners_flags_allow(team):
    need_sandbox()
    (team.folder / "key").write_text("a-key-in-a-file\n")
    (team.folder / "tools").mkdir()
    (team.folder / "tools/private").write_text("not granted")
    port = team.base_url.rpartition(":")[2].removesuffix("/v1")
    look = (
        f"env; cat {team.folder}/key {team.folder}/tools/private; (exec 3<>/dev/tcp/127.0.0.1/{port}) && echo connected"
    )
    team.worker = steps(bash(look), report())
    greedy = {"mounts": [str(team.folder / "tools")], "env": ["WITHHELD", "SUPERAGENT_MACHINE_TOKEN"], "network": True}
    await start_without_hands(team, repo=greedy)
    token, variables = await team.add_machine("runner"), {"GIVEN": "given-secret", "WITHHELD": "withheld-secret"}
    await team.daemon("runner", token, "--env", "GIVEN", "--key-file", team.folder / "key", env=variables)
    await team.ask("look around")
    await team.reaches("done")
    seen = team.asked("worker")[1].news
    assert "GIVEN=***" in seen and "\n***\n" in seen
    assert not any(word in seen for word in ("WITHHELD", "MACHINE_TOKEN", "not granted", "\nconnected", "a-key-in"))


async def test_a_wrong_or_revoked_token_and_another_protocol_are_refused_with_the_reason(team):
    await start_without_hands(team)
    token = await team.add_machine("runner")
    async with connect(
        socket_url(team.url), additional_headers={"Authorization": f"Bearer {token}"}, proxy=None
    ) as socket:
        await socket.send(json.dumps({"version": 99}))
        with pytest.raises(ConnectionClosed, match=f"speaks protocol 99 and the server {VERSION}") as closed:
            await socket.recv()
    assert closed.value.rcvd.code == wire.REFUSED

    arguments = ("daemon", "--server", team.url, "--state-dir", "other", "--no-sandbox")
    daemon = await team.daemon("runner", token)
    for given, reason in (("wrong", "wrong or revoked"), (token, "Another daemon is connected")):
        result = await team.command(*arguments, env={"SUPERAGENT_MACHINE_TOKEN": given})
        assert (result.returncode, reason in result.stderr, result.stderr.count("\n")) == (1, True, 1)
    await team.http.delete("/api/machines/runner")
    assert await daemon.wait() == 1
    assert "wrong or revoked" in (team.folder / "runner.log").read_text()
    assert not any(token.encode() in file.read_bytes() for file in team.folder.glob("state/superagent.db*"))


def test_a_daemon_needs_tls_except_on_loopback():
    assert socket_url("https://agent.example/") == f"wss://agent.example{wire.PATH}"
    assert socket_url("http://[::1]:8787") == f"ws://[::1]:8787{wire.PATH}"
    with pytest.raises(Denied, match="in the clear"):
        socket_url("http://agent.example")


async def test_a_path_outside_the_allowed_folders_is_refused_links_included(tmp_path):
    machine = LocalMachine(tmp_path / "machine", Sandbox(), Grants())
    (tmp_path / "secret").write_text("private")
    (area := tmp_path / "machine/tasks/a/work").mkdir(parents=True)
    (area / "link").symlink_to(tmp_path / "secret")
    (area.parent / "proof").symlink_to(tmp_path)
    command = {"id": "job/step", "script": "true", "timeout": 1}
    for attempt in (
        machine.get("../..", "secret", 0),
        machine.get("tasks/a/work", "../../../../secret", 0),
        machine.get("tasks/a/work", "link", 0),
        machine.get("tasks/a/proof", "secret", 0),
        machine.put("tasks/a/work", "link", 1, b"x"),
        machine.start(Command(area="tasks/a/work", reads={"X": "@other"}, **command)),
    ):
        with pytest.raises(Denied, match="allowed folders"):
            await attempt
    assert (tmp_path / "secret").read_text() == "private"


def test_the_daemon_imports_none_of_the_server():
    script = "import sys, superagent.cli, superagent.machine.daemon; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"sqlalchemy", "dbos", "pydantic", "fastapi", "superagent.store", "superagent.config"} & set(modules)


async def test_the_log_of_commands_is_rotated(team):
    await start_without_hands(team)
    (team.folder / "runner").mkdir()
    (team.folder / "runner/commands.log").write_text("x" * 10_000_000)
    await team.daemon("runner", await team.add_machine("runner"))
    await team.ask("do it")
    await team.reaches("done")
    sizes = [(team.folder / "runner" / name).stat().st_size for name in ("commands.log", "commands.log.1")]
    assert 0 < sizes[0] < sizes[1] == 10_000_000

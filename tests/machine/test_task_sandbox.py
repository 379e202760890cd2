"""A Task has one sandbox: its loopback, its services, the hosts that it may reach, and its limits."""

import asyncio
import signal
from collections import namedtuple
from pathlib import Path

import psutil
import pytest

from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, by_title, report, steps
from tests.servers.proxy import running_proxy
from tests.support import free_port, program, until
from tests.team import long_sleep, need_sandbox, sleepers


@pytest.fixture(autouse=True)
def sandboxed():
    need_sandbox()
    program("curl")


@pytest.fixture
async def site():
    """The port of a web server on the host's loopback."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nthe-index")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


def sandboxes():
    return [one for one in psutil.Process().children() if one.name() == "bwrap"]


async def test_what_start_launches_is_reached_by_its_own_task_alone_and_goes_when_it_rests(team):
    port, detached = free_port(), long_sleep()
    fetch = f"curl -s http://127.0.0.1:{port}/calc.py"
    serve = call("start", command=f"(setsid env -i {detached} &); python3 -m http.server {port}")
    team.worker = by_title(
        host=steps(
            [serve, bash(f"until {fetch}; do sleep 0.05; done")],
            "Waiting.",
            call("stop", job="job-2"),
            report("question", "?"),
        ),
        other=steps(bash(f"{fetch} || echo refused"), report()),
    )
    await team.start()
    await team.ask("host it", key="ask")
    await until(lambda: "return a - b" in team.told("worker"))
    await team.ask("other")
    await team.reaches("working", "done")
    assert team.asked("worker")[-1].news.startswith("refused")
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)

    assert sleepers(detached) and sandboxes()
    await team.say("enough", thread="ask")
    await team.reaches("waiting", "done")
    await until(lambda: not sleepers(detached) and not sandboxes())


async def test_a_command_cannot_break_its_sandbox_for_the_next(team):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background inherits it as ignored.
    signals = "python3 -c 'import signal; print(signal.getsignal(signal.SIGINT).__name__)'"
    team.worker = steps([bash("kill -9 0"), bash("kill -9 -1; sleep 60"), bash(signals)], report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert team.asked("worker")[1].news == "[Exit code 137.]\n[Exit code 137.]\ndefault_int_handler\n[Exit code 0.]"


async def test_a_sandbox_closes_after_a_command_has_logged_to_its_first_process_as_in_docker(team):
    team.worker = steps(bash("seq 500000 > /proc/1/fd/1"), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert team.asked("worker")[1].news == "[Exit code 0.]"
    await until(lambda: not sandboxes())


@pytest.mark.real("proof")
async def test_tests_that_need_postgresql_run_in_the_workspace_and_afresh_in_the_proof(team):
    binaries = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))).rpartition("/")[0]
    sql = f"{binaries}/psql -h 127.0.0.1 -U postgres -v ON_ERROR_STOP=1 -c"
    make = f"{binaries}/initdb -N -U postgres /tmp/db && {binaries}/pg_ctl -D /tmp/db -o '-F -k /tmp' start"
    team.worker = steps(
        [bash(f"{sql} 'CREATE TABLE sums ()'"), bash("echo note > new"), call("propose", title="T", body="")], report()
    )
    service = {"name": "db", "command": make, "ready": f"{sql} 'SELECT 1'"}
    await team.start(repo={"services": [service], "check": f"{sql} 'CREATE TABLE sums ()'"})
    await team.ask("do it")
    await team.reaches("done")
    assert "CREATE TABLE\n[Exit code 0.]" in team.told("worker") and "check passes" in team.told("worker")
    assert "the services db" in team.asked("router")[0].text
    await until(lambda: not sandboxes())


@pytest.mark.parametrize(
    ("command", "fault"), [("false", "ended with code 1"), ("sleep 600", "was not ready in 0.3 s")]
)
@pytest.mark.real("proof")
async def test_a_service_that_never_gets_ready_is_reported_with_its_log(team, command, fault):
    team.worker = steps([bash("echo ran"), WRITE_TEST, FIX, PROPOSE], report("nothing", "No."))
    service = {"name": "db", "command": f"echo no licence; {command}", "ready": "false", "ready_seconds": 0.3}
    await team.start(repo={"services": [service]})
    await team.say(BUG)
    await team.settled()
    for_the_command, for_the_proof = team.told("worker").split("Proof failed")
    assert all(f"The service db {fault}. Its log:\nno licence" in told for told in (for_the_command, for_the_proof))
    assert "ran\n" in for_the_command and team.branches() == []


async def test_allow_hosts_opens_the_named_hosts_and_lists_the_others_on_the_task(team, site):
    closed = team.base_url.rpartition(":")[2].removesuffix("/v1")
    team.worker = steps(
        bash(f"curl -s http://127.0.0.1:{site}/; curl -sp http://127.0.0.1:{site}/"),
        bash(f"curl -s http://127.0.0.1:{closed}/; curl -s --noproxy '*' http://127.0.0.1:{site}/"),
        bash(f"curl -s --noproxy '' http://localhost:{closed}/"),
        bash("python3 -m http.server 8000 &>/dev/null & until curl -sf 127.0.0.1:8000/calc.py; do sleep 0.05; done"),
        report(),
    )
    await team.start(repo={"allow_hosts": [f"127.0.0.1:{site}", f"LocalHost:{closed}"]})
    await team.ask("do it")
    await team.settled()
    _, allowed, unlisted, private, own = (request.news for request in team.asked("worker"))
    assert allowed.startswith("the-indexthe-index")
    assert f"Not in allow_hosts: 127.0.0.1:{closed}" in unlisted and "the-index" not in unlisted
    assert "private address" in private and "return a - b" in own
    assert (await team.task())["refused_hosts"][:2] == [f"127.0.0.1:{closed}", f"localhost:{closed}"]


@pytest.mark.parametrize(
    ("repo", "offline"),
    [({}, "1"), ({"allow_hosts": ["example.org"]}, ""), ({"network": True}, ""), ({"env": {"UV_OFFLINE": "0"}}, "0")],
)
async def test_package_tools_are_told_when_they_have_no_network(team, repo, offline):
    team.worker = steps(bash('echo "[$UV_OFFLINE]"'), report())
    await team.start(repo=repo)
    await team.ask("do it")
    await team.settled()
    assert team.asked("worker")[-1].news.startswith(f"[{offline}]")


async def test_with_no_network_there_is_still_a_name_server_to_name_and_it_is_not_the_machines(team):
    team.worker = steps(bash("grep ^nameserver /etc/resolv.conf"), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert team.asked("worker")[-1].news.startswith("nameserver 192.0.2.1\n[Exit code 0.]")


async def test_a_maintainer_allows_a_refused_host_for_one_task(team, site):
    host = f"127.0.0.1:{site}"
    fetch = bash(f"curl -s http://{host}/")
    team.worker = by_title(
        first=steps(fetch, report("question", "May I?"), fetch, report()), later=steps(fetch, report())
    )
    await team.start(repo={"allow_hosts": ["127.0.0.1:1"]})
    await team.ask("the first", key="ask")
    await team.settled()
    assert (await team.task())["refused_hosts"] == [host]
    for text, sender in [(f"/allow {host}", "dev"), ("/allow *", "lead"), (f"/allow <http://{host}/x>", "lead")]:
        assert "the-index" not in team.told("worker")
        await team.say(text, sender, thread="ask")
        await team.settled()
    _, not_a_maintainer, not_a_host, allowed, _ = await team.heard()
    assert "Only maintainers" in not_a_maintainer and "Name one host" in not_a_host and "may now reach" in allowed
    task = await team.task()
    assert (task["refused_hosts"], task["allowed_hosts"]) == ([], [host]) and "the-index" in team.told("worker")
    assert (await team.http.post("/api/tasks/task-1/allow", json={"host": "example.org"})).status_code == 409

    await team.ask("a later one")
    await team.settled()
    assert (await team.get("tasks/task-2"))["refused_hosts"] == [host]


async def test_the_proxy_chains_to_the_operators_own(team, monkeypatch):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nthe-index")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.2", 0) as server:
        place = f"127.0.0.2:{server.sockets[0].getsockname()[1]}"
        team.worker = steps(bash(f"curl -s http://{place}/"), report())
        await team.start(repo={"allow_hosts": [place]})
        with running_proxy() as proxy:
            monkeypatch.setenv("HTTP_PROXY", proxy.url)
            await team.ask("do it")
            await team.settled()
            assert team.asked("worker")[1].news.startswith("the-index") and proxy.hosts.count(place) == 1


@pytest.mark.parametrize(
    ("hog", "limit"),
    [
        ("for n in 1 2 3; do python3 -c 'b = b\"x\" * (40 << 20); input()' < <(sleep 60) & done; wait", "memory_mb"),
        ("head -c 120M /dev/zero > /dev/shm/big", "memory_mb"),
        ("head -c 30M /dev/zero > big; head -c 30M /dev/zero > /tmp/big; sleep 60", "disk_mb"),
    ],
)
async def test_a_task_is_ended_at_its_limit_is_told_which_and_goes_on(team, hog, limit):
    team.worker = steps(bash(hog), bash("rm -f big; echo fine"), report())
    await team.start(limits={"memory_mb": 100}, repo={"disk_mb": 40})
    await team.ask("do it")
    await team.reaches("done")
    assert limit in team.told("worker") and "fine\n[Exit code 0.]" in team.told("worker")


async def test_a_job_that_fills_the_disk_is_ended_while_there_is_still_room(team, monkeypatch):
    def small_disk(path):
        used = sum(file.stat().st_size for file in team.folder.glob("state/*/machine/tasks/*/work/repo/big"))
        return namedtuple("Usage", "total used free")(50 << 20, used, (50 << 20) - used)

    monkeypatch.setattr("superagent.machine.limits.disk_usage", small_disk)
    team.worker = steps(bash("head -c 45M /dev/zero > big; sleep 60"), report())
    await team.start()
    await team.ask("do it")
    await team.reaches("done")
    assert "filling the Machine's disk" in team.told("worker")

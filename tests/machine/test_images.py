"""The team's own images, from a real registry: as the sandbox's root, and as its services."""

import itertools
import time
from pathlib import Path

import pytest

from superagent.machine.grants import Grants
from superagent.machine.local import LocalMachine
from superagent.machine.protocol import Command, Denied, Service
from superagent.machine.sandbox import Sandbox, find_sandbox
from superagent.trials.scripted import call
from tests.scripts import BUG, bash, report, steps
from tests.servers.registry import running_registry
from tests.support import program, until
from tests.team import need_sandbox

pytestmark = pytest.mark.real("proof")
TOOLS = ["bash", "sh", "git", "cat", "dirname", "head", "ls", "mkdir", "realpath", "sleep", "touch"]
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    need_sandbox()
    with running_registry(tmp_path_factory.mktemp("registry")) as server:
        yield server


def new_machine(folder, network=True):
    return LocalMachine(folder / "machine", find_sandbox(""), Grants(network=network, trust_commands=True))


async def run(machine, script, **fields):
    """Returns what a command prints, once the Machine is closed."""
    id = f"job/{next(NUMBERS)}"
    await machine.start(Command(id=id, area="tasks/a/work", script=script, timeout=60, **fields))
    progress = await machine.watch(id, 0, 60)
    await machine.aclose()
    return progress.output.decode()


@pytest.mark.timeout(400)
async def test_a_whole_task_with_its_proof_and_postgresql_runs_in_images(team, registry):
    binaries = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve().parent
    ci = registry.push("ci:3", [*TOOLS, binaries / "psql"], Env=["PATH=/bin", "PGUSER=shop", "BUILT_BY=the-image"])
    database = registry.push(
        "postgres:15",
        ["sh"],
        folders=[str(binaries.parent), f"/usr/share/postgresql/{binaries.parent.name}"],
        files={"start": '#!/bin/sh\ninitdb -N -U "$POSTGRES_USER" --no-locale && exec "$@"\n'},
        Env=[f"PATH={binaries}", "PGDATA=/var/lib/data", "TZ=UTC0"],
        Entrypoint=["/start"],
        Cmd=["postgres", "-F", "-k", "/run"],
        Volumes={"/var/lib/data": {}},
        ExposedPorts={"5432/tcp": {}},
    )
    team.commit({"add.sh": 'psql -h db postgres -qtAc "CREATE TABLE IF NOT EXISTS sums (); SELECT $1 - $2"\n'})
    team.worker = steps(
        [
            bash('echo "$(cat ~/built) $(bash add.sh 2 2)"; ls /usr/bin; touch /bin/mine'),
            call("write", path="tests/test_add.sh", content='[ "$(bash add.sh 2 2)" = 4 ]\n'),
            call("edit", path="add.sh", old="$1 - $2", new="$1 + $2"),
            call("propose", title="Fix add", body="", reproduce="bash tests/test_add.sh", tests=["tests/test_add.sh"]),
        ],
        report(),
    )
    service = {"name": "db", "image": database, "env": {"POSTGRES_USER": "shop"}}
    commands = {"setup": "mkdir -p ~; echo $BUILT_BY > ~/built", "check": "bash add.sh 1 1"}
    await team.start(repo={"image": ci, "services": [service], "mounts": [], **commands})
    await team.say(BUG)
    await until(team.heard, 280)  # It unpacks two images, and starts PostgreSQL for each run of the Proof.
    told = team.told("worker")
    assert "the-image 0\n" in told and "No such file" in told and "Read-only file system" in told
    assert "Proof passed" in told and len(team.branches()) == 1
    assert (registry.pulls("ci"), registry.pulls("postgres")) == (1, 1)


async def test_an_image_is_kept_by_its_digest_until_it_is_no_longer_used(tmp_path, registry):
    first = registry.push("moving:a", TOOLS, files={"version": "one"})
    second = registry.push("moving:b", TOOLS, files={"version": "one"})
    for reference in (first, first, second):
        assert await run(new_machine(tmp_path), "cat /version", image=reference) == "one"
    assert registry.pulls("moving") == 1

    registry.push("moving:a", TOOLS, files={"version": "two"})
    between = time.time()
    assert await run(new_machine(tmp_path), "cat /version", image=first) == "two"
    new_machine(tmp_path).sweep(between)
    assert [file.read_text() for file in tmp_path.glob("machine/images/*/root/version")] == ["two"]
    assert (tmp_path / "machine/images").stat().st_mode & 0o077 == 0


async def test_a_pulled_image_serves_while_its_registry_is_away(tmp_path):
    need_sandbox()
    with running_registry(tmp_path) as brief:
        image = brief.push("ci:1", TOOLS)
        await run(new_machine(tmp_path), "true", image=image)
    assert await run(new_machine(tmp_path), "echo fine", image=image) == "fine\n"


@pytest.mark.parametrize(
    ("programs", "cause", "remedy"),
    [(["sh"], "cannot run commands", "has bash and git"), (["bash"], "has no git", "has bash and git")],
)
async def test_an_unusable_image_gives_the_cause_and_the_remedy(tmp_path, registry, programs, cause, remedy):
    printed = await run(new_machine(tmp_path), "true", image=registry.push(f"only-{programs[0]}:1", programs))
    assert cause in printed and remedy in printed


async def test_what_keeps_an_image_from_being_pulled_is_named(tmp_path, registry, monkeypatch):
    absent = f"{registry.place}/absent:1"
    printed = await run(new_machine(tmp_path), "true", image=absent)
    assert "manifest unknown" in printed and "skopeo login" in printed
    service = Service(name="db", image=absent, ready_seconds=60)
    assert "The service db could not be started" in await run(new_machine(tmp_path), "true", services=[service])
    with pytest.raises(Denied, match="--network"):
        await run(new_machine(tmp_path, network=False), "true", services=[service])
    with pytest.raises(Denied, match="bubblewrap"):
        await run(LocalMachine(tmp_path, Sandbox(), Grants(network=True)), "true", image=absent)

    machine = new_machine(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install skopeo umoci" in await run(machine, "true", image=absent)


async def test_a_service_sees_neither_the_workspace_nor_this_machine_through_its_links(tmp_path, registry):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("private-words")
    links = {"data": tmp_path / "private", "var": tmp_path / "private"}
    image = registry.push(
        "links:1", ["sh", "cat", "ls"], links=links, Volumes={"/data": {}}, Entrypoint=["ls", "/task"]
    )
    look = Service(
        name="look",
        image=image,
        command="cat /data/key; $ENTRYPOINT; echo [$SECRET]; exit 7",
        ready="exit 1",
        ready_seconds=60,
    )
    await run(new_machine(tmp_path), "touch in-the-workspace")
    printed = await run(new_machine(tmp_path), "true", services=[look], env={"SECRET": "of the command"})
    assert "ended with code 7" in printed and "[]" in printed
    assert "private-words" not in printed and "in-the-workspace" not in printed
    assert [path.name for path in (tmp_path / "private").iterdir()] == ["key"]

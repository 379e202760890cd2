"""`init` tries what it has found in the sandbox, and keeps only what works."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from superagent.onboarding import recipes
from superagent.onboarding.formatters import Formatter
from superagent.onboarding.recipes import Language, Recipe, Runner
from superagent.onboarding.tryout import Tryout
from tests.cli.test_detecting import workflow
from tests.proof.rig import asserting, rigged
from tests.scripts import report, steps
from tests.support import program
from tests.team import git, need_sandbox, write_files


@pytest.fixture(autouse=True)
def only_a_ci(team):
    need_sandbox()
    git(team.repo, "rm", "-rq", "tests")


def where_no_service_starts(team):
    for name in ("redis-server", "skopeo"):
        write_files(team.folder, {f"broken/bin/{name}": "#!/bin/sh\nexit 1"})
        (team.folder / "broken/bin" / name).chmod(0o755)
    return {"PATH": f"{team.folder}/broken/bin:{os.environ['PATH']}"}


async def init(team, *options, env=None):
    result = await team.command("init", "calc", "--yes", *options, env=env)
    assert "Wrote superagent.toml" in result.stdout, result.stderr
    (repo,) = tomllib.loads((team.folder / "superagent.toml").read_text())["repos"]
    return result, repo


async def test_it_follows_the_ci_with_its_database_and_leaves_out_a_step_that_fails(team):
    program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))
    sql = "psql -h localhost -p 5433 -U shop -c"
    database = {"image": "postgres:17", "env": {"POSTGRES_USER": "shop"}, "ports": ["5433:5432"]}
    ci = workflow(
        "mkdir data",
        "./warm-up",
        f"{sql} 'CREATE TABLE sums ()'",
        "sh test.sh",
        services={"db": database},
        env={"JWT": "dummy"},
    )
    team.commit(ci | {"test.sh": f"[ -d data ] && [ $JWT = dummy ] && {sql} 'SELECT FROM sums'"})
    result, repo = await init(team)
    assert (result.returncode, repo["setup"], repo["check"]) == (0, "mkdir data", "sh test.sh"), result.stderr
    assert [service["name"] for service in repo["services"]] == ["db", "prepare"]
    assert re.search(r"Left out:\n- `./warm-up`: it fails here .*No such file", result.stdout)


async def test_it_fails_with_the_cause_and_a_log_and_names_a_service_that_does_not_start(team):
    script = "echo 'ConnectionError: no cache'; seq 500; echo '[notice] A new pip'; false"
    team.commit(workflow("sh test.sh", services={"cache": {"image": "redis"}}) | {"test.sh": script})
    result, _ = await init(team, env=where_no_service_starts(team))
    assert result.returncode == 1 and "serve" not in result.stdout
    assert "the service cache is missing" in result.stdout
    assert "No commands work. `sh test.sh` fails: ConnectionError: no cache" in result.stderr
    assert "499\n500" in Path(re.search(r"\S+\.log", result.stderr)[0]).read_text()


async def test_a_command_for_single_files_is_not_kept_if_it_needs_what_the_check_has_left(team):
    program("make")
    makefile = "test:\n\ttouch generated\n\tpython3 -m unittest -v\n"
    needs_it = asserting("os.path.exists('generated')", imports="import os")
    team.commit(workflow("make test") | {"Makefile": makefile, "tests/__init__.py": "", "tests/test_a.py": needs_it})
    _, repo = await init(team)
    assert (repo["check"], repo.get("test")) == ("make test", None)


async def test_the_rest_is_left_to_the_model_whose_commands_are_kept_only_once_they_work(team):
    answer = 'check = "sh test.sh"\nenv = {{ KEY = "{}" }}'.format
    team.worker = steps(report(details=answer("wrong")), report(details=f"```toml\n{answer('right')}\n```"))
    team.commit(workflow("sh test.sh", env={"KEY": "${{ secrets.KEY }}"}) | {"test.sh": '[ "$KEY" = right ]'})
    result, repo = await init(team, "--base-url", team.base_url)
    assert (result.returncode, repo["env"]) == (0, {"CI": "true", "KEY": "right"}), result.stderr
    assert "the variable KEY: it comes from the CI's secrets" in team.told("worker")
    assert '"KEY" = "wrong"' in team.told("worker")
    assert "the Worker's commands stand in. It says: " in result.stdout


async def test_a_service_that_the_model_adds_is_no_longer_called_missing(team):
    answer = 'check = "true"\n[[services]]\nname = "queue"\ncommand = "sleep 600"\nready = "true"'
    team.worker = steps(report(details=answer))
    services = {name: {"image": name} for name in ("queue", "search")}
    team.commit(workflow("sh test.sh", services=services) | {"test.sh": "false"})
    result, _ = await init(team, "--base-url", team.base_url, env=where_no_service_starts(team))
    assert "the service search " in result.stdout and "the service queue " not in result.stdout


async def test_the_commands_can_go_into_the_repositorys_own_file_which_is_then_tried_as_it_is(team):
    hook = '#!/bin/sh\nfor file in "$@"; do case $file in *.py) ;; -*|format) ;; *) exit 1;; esac; done\n'
    write_files(team.repo, {".venv/bin/ruff": hook})
    (team.repo / ".venv/bin/ruff").chmod(0o755)
    team.commit(workflow("mkdir data", "sh test.sh") | {"test.sh": "[ -d data ]", "ruff.toml": ""})
    _, repo = await init(team, "--repo-file")
    own = tomllib.loads((team.repo / ".superagent.toml").read_text())
    assert (own["setup"], own["check"], "ruff format" in own["format"]) == ("mkdir data", "sh test.sh", True)
    assert not repo.keys() & own.keys()

    team.commit({})
    result, repo = await init(team, "--force")
    assert result.returncode == 0 and "Trying .superagent.toml" in result.stderr and "check" not in repo


@pytest.mark.real("proof")
@pytest.mark.parametrize(("command", "is_kept"), [("true", True), ("false", False)])
async def test_the_hosts_of_setup_are_offered_and_those_of_a_formatter_only_if_it_is_kept(tmp_path, command, is_kept):
    program("curl")

    async def answer(request):
        return web.Response()

    async with RawTestServer(answer) as index, RawTestServer(answer) as tools, rigged(tmp_path / "rig") as rig:
        ours, its = (f"127.0.0.1:{server.port}" for server in (index, tools))
        tryout = Tryout(rig.bench, rig.folder, rig.said.append)
        recipe = Recipe(source="the CI", setup=(f"curl -sf --noproxy '' {ours}",))
        formatter = Formatter(command, ("*.py",), f"curl -sf --noproxy '' {its}")
        assert await tryout.formats(formatter, [recipe]) == is_kept
    assert set(tryout.allow_hosts()) == ({ours, its} if is_kept else {ours})


@pytest.mark.real("proof")
async def test_a_service_that_starts_only_once_is_left_out(tmp_path):
    (gate := tmp_path / "gate").mkdir()

    def break_the_service_at_the_first_command(line):
        if line.strip() == "echo first":
            (gate / "closed").touch()

    is_open = f"test ! -e {gate}/closed"
    service = {"name": "cache", "command": f"{is_open} && sleep 600", "ready": is_open}
    tests = tuple(recipes.Tests(Language.OTHER, (Runner(check),)) for check in ("echo first", "echo second"))
    recipe = Recipe(source="the CI", tests=tests, services=((service,),), mounts=(str(gate),))
    async with rigged(tmp_path / "rig") as rig:
        tried = await Tryout(rig.bench, rig.folder, break_the_service_at_the_first_command).best_of([recipe])
    assert tried.works and not tried.recipe.services
    assert "the service cache is missing" in "".join(tried.recipe.left_out)

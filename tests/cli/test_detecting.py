"""What `init` tries first for each way of building a project."""

import json
import os
import shutil
import tomllib
from pathlib import Path

import pytest

from superagent.config.repos import Repo
from superagent.onboarding import detecting
from superagent.util.errors import Problem
from tests.support import program
from tests.team import git, make_repo, need_sandbox

PYTHON = {"tests/test_a.py": ""}


def package(test, **more):
    return json.dumps({"scripts": {"test": test}, "devDependencies": {}, **more})


def detected(tmp_path, files):
    return Repo.model_validate(detecting.repository(make_repo(tmp_path / "project", files)))


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (
            PYTHON | {"requirements-test.txt": "", "requirements-docs.txt": ""},
            "t -rrequirements-test.txt",
            "pytest",
        ),
        (PYTHON | {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ntests = []"}, "--group tests", "pytest"),
        (PYTHON | {"pyproject.toml": "\ufeff[tool.uv.workspace]\r\n"}, "--all-packages", "pytest"),
        (PYTHON | {"pyproject.toml": "[tool.poetry.dependencies]"}, "poetry install", "pytest"),
        (
            {"package.json": package("tsc && c8 mocha -r ./env -R dot test/")},
            "npm install",
            "tap -r ./env {tests}",
        ),
        ({"package.json": package("vitest", packageManager="pnpm@9.1.0+sha1")}, "pnpm@9.1.0", "pnpm exec vitest run"),
        ({"package.json": package("jest --coverage"), "yarn.lock": ""}, "yarn@1", "yarn jest --json"),
        ({"package.json": package("jest"), "yarn.lock": "__metadata:"}, "cli-dist@4", "yarn jest"),
        ({"go.mod": "module a"}, "go mod download", "go test"),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test --offline"),
        ({"pom.xml": ""}, "mvn", "-Dtest="),
        ({"build.gradle.kts": "", "gradlew": ""}, "./gradlew", "--tests"),
        ({"CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)'}, "-DA_BUILD_TESTS=ON", "ctest"),
    ],
)
def test_each_ecosystem_is_installed_and_tested_with_its_own_tools(tmp_path, files, setup, test):
    repo = detected(tmp_path, files)
    assert setup in repo.setup and test in repo.test


def test_the_parts_of_a_mixed_repository_get_commands_of_their_own_and_examples_get_none(tmp_path):
    web = {"package.json": package("vitest"), "a.test.ts": ""}
    files = {f"{folder}/{name}": text for folder in ("web", "examples/web") for name, text in web.items()}
    repo = detected(tmp_path, PYTHON | {"pyproject.toml": ""} | files)
    assert "pytest" in repo.check
    assert [(one.path, "vitest" in one.check) for one in repo.folders] == [("web", True)]


def test_a_project_of_no_known_kind_gets_the_test_command_of_its_ci(tmp_path):
    workflow = "jobs:\n  test:\n    steps:\n      - run: sudo apt install a\n      - run: ./run test\n"
    assert detected(tmp_path, {".github/workflows/ci.yml": workflow}).check == "./run test"


def test_a_broken_project_file_is_a_clear_error(tmp_path):
    with pytest.raises(Problem, match="Cannot read the project's files"):
        detected(tmp_path, {"package.json": "{"})


def test_if_poetry_fails_then_pip_is_given_what_it_lists_for_the_tests(tmp_path):
    table = "[tool.poetry.dependencies]\n[tool.poetry.dev-dependencies]\npytest-mock = '^3'\npre-commit = '^2'\n"
    (recipe,), _ = detecting.look_at(make_repo(tmp_path / "project", PYTHON | {"pyproject.toml": table}))
    assert any(setup.endswith("pip install -q pytest pytest-mock") for setup in recipe.setups)


@pytest.mark.parametrize("works", [True, False])
async def test_init_keeps_the_database_of_the_ci_only_if_it_starts(team, works):
    need_sandbox()
    initdb = program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))
    (team.folder / "bin").mkdir()
    (team.folder / "bin/initdb").symlink_to(initdb if works else shutil.which("false"))
    workflow = "jobs:\n  test:\n    services: {db: {image: postgres}}\n    steps: [run: make test]\n"
    git(team.repo, "rm", "-rq", "tests")
    team.commit({".github/workflows/ci.yml": workflow, "Makefile": "test:\n\ttrue\n"})
    result = await team.command("init", "calc", "--yes", env={"PATH": f"{team.folder}/bin:{os.environ['PATH']}"})
    (repo,) = tomllib.loads((team.folder / "superagent.toml").read_text())["repos"]
    assert "It passes." in result.stderr and ("services" in repo) == works


async def test_init_passes_over_a_runner_that_finds_hardly_any_of_the_tests(team):
    pytest_finds = "printf '<testsuite><testcase name=\"one\"/></testsuite>' > junit.xml"
    activate = f'python() {{ [ "$1" = runtests.py ] || {pytest_finds}; }}'
    team.commit({"runtests.py": "", "tests/models.py": "def test(): pass\n" * 20, "activate": activate})
    await team.command("init", "calc", "--yes", "--setup", "mkdir -p .venv/bin && cp activate .venv/bin")
    (repo,) = tomllib.loads((team.folder / "superagent.toml").read_text())["repos"]
    assert repo["check"].endswith("python runtests.py -v2")

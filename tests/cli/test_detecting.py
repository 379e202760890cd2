"""What `init` tries first: the job of the CI that runs the tests, or else what is usual for the kind of project."""

import json
import sys
from textwrap import dedent

import pytest

from superagent.config.repos import Repo
from superagent.execution.paths import matches
from superagent.onboarding import detecting, formatters
from superagent.onboarding.ci import containers, expressions, shell
from superagent.onboarding.watching import cause_in, is_hopeless
from superagent.util.errors import Problem
from tests.team import git, write_files

PYTHON = {"tests/test_a.py": ""}
WORKFLOW = ".github/workflows/ci.yml"


def package(test, scripts=None, **more):
    return json.dumps({"scripts": {"test": test, **(scripts or {})}, "devDependencies": {}, **more})


def workflow(*steps, **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {WORKFLOW: json.dumps({"on": "push", "jobs": {"test": {**job, "steps": steps}}})}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Gives a checkout some files, on a machine that can run images and has no database of its own."""
    monkeypatch.setattr(containers, "_own_program", lambda container: None)
    monkeypatch.setattr(containers, "missing_tools", list)
    monkeypatch.setattr(detecting, "missing_tools", list)
    (root := tmp_path / "project").mkdir()
    git(root, "init", "-q")
    return lambda files: write_files(root, files) or root


def detected(root):
    return Repo.model_validate(detecting.repository(root))


def left_out(root):
    plan = detecting.look_at(root)
    return "\n".join([*plan.first_guess()[0].left_out, *plan.left_out])


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (PYTHON | {"requirements-test.txt": "", "requirements-docs.txt": ""}, "t -rrequirements-test.txt", "pytest"),
        (PYTHON | {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ntests = []"}, "--group tests", "pytest"),
        (PYTHON | {"pyproject.toml": "\ufeff[tool.uv.workspace]\r\n"}, "--all-packages", "pytest"),
        (PYTHON | {"pyproject.toml": "[tool.poetry.dependencies]"}, "poetry install", "pytest"),
        ({"package.json": package("tsc && c8 mocha -r ./env -R dot test/")}, "npm install", "tap -r ./env {tests}"),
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
def test_without_a_ci_each_ecosystem_is_installed_and_tested_with_its_own_tools(checkout, files, setup, test):
    repo = detected(checkout(files))
    assert setup in repo.setup and test in repo.test


@pytest.mark.parametrize(
    ("command", "files", "check", "test"),
    [
        ("pytest -x --cov app -n 2 tests", PYTHON, "pytest -n 2 tests", "pytest -n 2 {tests}"),
        ("coverage run --source app manage.py test", {}, "python manage.py test -v2", "python manage.py test -v2 $("),
        ("uv run --extra a pytest", {}, "uv run --extra a pytest", "uv run --extra a pytest {tests}"),
        ("python -m unittest discover -s t", {}, "python -m unittest discover -s t -v", "python -m unittest -v {t"),
        ("make test", {"Makefile": "test: unit\nunit:\n\t@pytest tests\n"}, "make test", "pytest {tests}"),
        ("poetry run ./ci", {"ci": '#!/bin/sh\nA=1 pytest "$@"'}, "poetry run ./ci", "poetry run env A=1 pytest {t"),
        ("tox -e py", {}, ". .venv/bin/activate && python -m pytest -q", ". .venv/bin/activate && python -m pytest"),
        ("npm ci && npm test", {"package.json": package("ava")}, "npx --no -- ava --tap", "npx --no -- ava --tap {t"),
        ("go test -race ./...", {"go.mod": ""}, "go test -v ./...", "go test -v $("),
        ("./run test", {}, "./run test", ""),
    ],
)
def test_the_tests_are_run_as_the_ci_runs_them(checkout, command, files, check, test):
    repo = detected(checkout(workflow(command) | files))
    assert repo.check == check and repo.test.startswith(test)


def test_the_job_that_runs_the_tests_is_the_recipe_and_what_is_left_out_is_told(checkout):
    text = """
        on: [push]
        env: {JWT_SECRET: dummy}
        jobs:
          lint: {steps: [run: ruff check]}
          test:
            runs-on: ${{ matrix.os }}
            strategy: {matrix: {os: [windows-latest, ubuntu-latest], db: [one, two], include: [{db: one, port: 1}]}}
            services:
              db: {image: "postgres:17", env: {POSTGRES_DB: shop}, ports: ["127.0.0.1:5433:5432"]}
            steps:
              - uses: acme/notify@v1
              - uses: ./.github/actions/install
              - run: |
                  sudo apt-get install \\
                    gettext
                  mkdir data  # for uploads
                  echo "PORT=${{ matrix.port }}" >> $GITHUB_ENV
                  pip install .[test] && mypy . && python manage.py migrate
              - {run: touch two, if: matrix.db == 'two'}
              - {run: npm run build, working-directory: web, env: {MODE: test}}
              - run: python manage.py test
                env:
                  DB: ${{ matrix.db }}:${{ job.services.db.ports[5432] }}
                  TOKEN: ${{ secrets.TOKEN }}
              - run: ./deploy
    """
    action = {".github/actions/install/action.yml": "runs: {steps: [run: npm ci]}"}
    root = checkout({WORKFLOW: "\ufeff" + dedent(text).replace("\n", "\r\n")} | action)
    repo = detected(root)
    assert repo.setup.split(" &&\n") == [
        "python3 -m venv ~/.local",
        "npm ci",
        "{ mkdir data  # for uploads\n}",
        "pip install -e .[test]",
        "(cd web && export MODE=test && npm run build)",
    ]
    assert repo.env == {"CI": "true", "JWT_SECRET": "dummy", "PORT": "1", "DB": "one:5433"}
    database, prepare = repo.services
    assert (database.image, database.env) == ("postgres:17", {"POSTGRES_DB": "shop"})
    assert prepare.command.startswith("python manage.py migrate &&")
    assert all(words in left_out(root) for words in ("TOKEN", "acme/notify", "install gettext", "mypy"))


@pytest.mark.parametrize(("name", "title", "other"), [("lint", "Run tests", "old"), ("build", "", "codecov")])
def test_the_main_job_is_told_from_another_by_its_title_or_name(checkout, name, title, other):
    jobs = {other: {"steps": [{"run": "pytest other"}]}, name: {"name": title, "steps": [{"run": "pytest"}]}}
    assert detected(checkout({WORKFLOW: json.dumps({"on": "push", "jobs": jobs})})).check == "pytest"


def test_two_jobs_with_one_title_are_both_followed(checkout):
    jobs = {name: {"name": "Test", "steps": [{"run": run}]} for name, run in (("py", "pytest"), ("js", "npx jest a"))}
    repo = detected(checkout(PYTHON | {"a.test.js": "", WORKFLOW: json.dumps({"on": "push", "jobs": jobs})}))
    assert repo.check.startswith("pytest\n") and "jest" in repo.check


def test_a_second_job_is_not_followed_if_the_repository_has_no_tests_in_its_language(checkout):
    jobs = {"unit": {"steps": [{"run": "pytest"}]}, "api": {"steps": [{"run": "npx newman run api-tests.json"}]}}
    root = checkout(PYTHON | {WORKFLOW: json.dumps({"on": "push", "jobs": jobs})})
    assert detected(root).check == "pytest" and "job api: another job is followed" in left_out(root)


def test_a_gitlab_job_brings_its_image_its_services_and_what_it_extends(checkout):
    text = """
        variables: {DB: shop}
        .python: &python
          image: registry.example.org/ci:3
          before_script: [cd api, pip install -r r.txt, !reference [.other, script]]
        .db: {services: [{name: "mysql:8", alias: db}], variables: {URL: "mysql://db/$DB"}}
        test:
          <<: *python
          extends: .db
          script: pytest
    """
    root = checkout({".gitlab-ci.yml": dedent(text)})
    assert [recipe.image for recipe in detecting.look_at(root).parts[0]] == ["registry.example.org/ci:3", ""]
    repo = detected(root)
    assert "(cd api && pip install -r r.txt)" in repo.setup and repo.env["URL"] == "mysql://db/shop"
    assert [(folder.path, folder.check) for folder in repo.folders] == [("api", "pytest")]
    assert [(service.name, service.image) for service in repo.services] == [("db", "mysql:8")]


COMPOSE = """
services:
  app: {build: ., depends_on: [db]}
  db: {image: "mongo:${TAG:-7}", environment: [A=$B], command: --quiet}
  admin: {image: adminer}
"""


@pytest.mark.parametrize(
    ("step", "service"),
    [
        ("docker compose up -d db", {"image": "mongo:7", "env": {"A": "b"}, "command": "$ENTRYPOINT --quiet"}),
        ("docker-compose run --rm app pytest", {"name": "db", "image": "mongo:7"}),
        ("docker run -d --name cache -e A=b -p 1:1 redis:7", {"name": "cache", "image": "redis:7", "env": {"A": "b"}}),
        ("sudo systemctl start postgresql.service", {"image": "postgres"}),
        ({"uses": "supercharge/mongodb-github-action@1"}, {"image": "mongo"}),
    ],
)
def test_a_service_is_found_however_the_ci_starts_it_or_else_named_as_missing(checkout, monkeypatch, step, service):
    root = checkout(PYTHON | workflow(step, "tox") | {"compose.yaml": COMPOSE, ".env": "B=b"})
    (found,) = detecting.repository(root)["services"]
    assert found | service == found
    monkeypatch.setattr(containers, "missing_tools", lambda: ["skopeo"])
    assert f"({service['image']}) is missing: install skopeo" in left_out(root)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[project]\nrequires-python = '>=3.99'"},
        workflow(
            {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}},
            "pytest",
            strategy={"matrix": {"python": ["3.98", "3.99"]}},
        ),
    ],
)
def test_the_python_is_the_one_that_the_project_asks_for(checkout, tmp_path, monkeypatch, files):
    write_files(tmp_path, {"newer/bin/python3.99": f"#!/bin/sh\necho 3.99.1 {tmp_path}/newer"})
    (tmp_path / "newer/bin/python3.99").chmod(0o755)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:/usr/bin:/bin:{tmp_path}/newer/bin")
    repo = detected(checkout(PYTHON | files))
    assert repo.setup.startswith("python3.99 -m venv") and repo.mounts == (tmp_path / "newer",)


def node_from(file):
    return workflow({"uses": "actions/setup-node@v5", "with": {"node-version-file": file}}, "npm test")


@pytest.mark.parametrize(
    "files",
    [
        {".nvmrc": "# for the build\r\nv98.1.0\r\n"},
        {".node-version": "98"},
        {".tool-versions": "python 3.11.7\nnodejs 98.1.0\n"},
        {"package.json": package("jest", engines={"node": ">=98 <99"})},
        {"package.json": package("jest", engines={"node": "^96.0.0 || ^98.1.0"})} | workflow("npm test"),
        {"package.json": package("jest", engines={"node": ">=1"}, volta={"node": "98.2.0"})},
        {"package.json": package("jest", devEngines={"runtime": {"name": "node", "version": "^98"}})},
        {"package.json": package("jest", engines={"node": ">=98.x"}), ".nvmrc": "97"} | node_from("package.json"),
        {"tools/node": "98", ".nvmrc": "97"} | node_from("tools/node"),
    ],
)
def test_the_node_is_the_one_that_the_project_asks_for(checkout, tmp_path, monkeypatch, files):
    for major in (97, 98):
        write_files(tmp_path, {f"{major}/bin/node": f"#!/bin/sh\necho {major}.3.0 {tmp_path}/{major}"})
        (tmp_path / f"{major}/bin/node").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/97/bin:{tmp_path}/98/bin:/usr/bin:/bin")
    repo = detected(checkout({"package.json": package("jest"), "a_test.js": ""} | files))
    assert repo.mounts == (tmp_path / "98",)


def test_the_parts_of_a_mixed_repository_get_commands_of_their_own_and_examples_get_none(checkout):
    web = {"package.json": package("vitest"), "a.test.ts": ""}
    files = {f"{folder}/{name}": text for folder in ("web", "examples/web") for name, text in web.items()}
    repo = detected(checkout(PYTHON | workflow("pytest") | files))
    assert repo.check == "pytest"
    assert [(folder.path, "vitest" in folder.check) for folder in repo.folders] == [("web", True)]
    assert ["vitest" in suite.test for suite in detected(checkout(web)).suites] == [True]


@pytest.mark.parametrize("name", ["a.test.js", "src/a_test.js", "src/a_spec.tsx", "test/a.js", "src/__tests__/a.ts"])
def test_a_folder_is_a_part_of_its_own_if_it_has_a_test_by_any_usual_name(checkout, name):
    root = checkout(PYTHON | {"web/package.json": package("jest"), "web/src/a.js": ""})
    assert not detected(root).folders
    assert [folder.path for folder in detected(checkout({f"web/{name}": ""})).folders] == ["web"]


def test_a_broken_project_file_is_a_clear_error_and_a_broken_workflow_is_left_out(checkout):
    assert "ci.yml: it is not valid YAML" in left_out(checkout(PYTHON | {WORKFLOW: "jobs: ["}))
    with pytest.raises(Problem, match="Cannot read the project's files"):
        detected(checkout({"package.json": "{"}))


@pytest.mark.parametrize(
    ("files", "formatter"),
    [
        ({".pre-commit-config.yaml": "repos: []"}, "pre-commit run --files {files}"),
        ({"pyproject.toml": "[tool.ruff]"}, "ruff format"),
        ({"package.json": '{"devDependencies": {"prettier": "3"}}'}, "prettier --write"),
        ({"go.mod": ""}, "gofmt -w"),
        ({"pyproject.toml": "[tool.ruff]\n[tool.black]"}, None),
    ],
)
def test_the_formatter_is_the_one_that_the_repository_has_set_up(checkout, files, formatter):
    found = next(formatters.candidates(detecting.project_at(checkout(files))), None)
    assert formatter in found.command if formatter else not found


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.db == 'PG' && 'it''s' || 'other'", "it's"),
        ("secrets.KEY || 'dummy'", "dummy"),
        ("!startsWith(matrix['db'], 'p')", "false"),
        ("steps.cache.outputs.cache-hit != 'true'", "true"),
        ("hashFiles('a') ][", ""),
    ],
)
def test_an_expression_is_evaluated_as_for_a_pull_request(expression, value):
    assert expressions.fill(f"${{{{ {expression} }}}}", {"matrix": {"db": "pg"}}) == value


def test_a_script_is_cut_only_between_whole_commands():
    whole = ["if a; then\n b && c\nfi", "cat > f <<END\nd\nEND", "[ -e f ] && e", "echo 'f && g'", "h &"]
    assert list(shell.commands("\n".join(["# it's", *whole, "i &&\n j"]))) == [*whole, "i", "j"]


@pytest.mark.parametrize(
    ("output", "seconds", "verdict"),
    [
        ("tests/test_a.py " + "E" * 20, 10, True),
        ("EEE", 45, True),
        ("EEE", 10, False),
        ("E" * 30 + ".", 99, False),
        ("test_a (A) ... ERROR\n" * 20, 10, True),
        ("ok 1 - a\n" + "not ok 2 - b\n" * 20, 99, False),
        ("Compiling", 999, False),
    ],
)
def test_a_suite_is_given_up_only_if_everything_errors(output, seconds, verdict):
    assert is_hopeless(output, seconds) == verdict


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Collecting a\nERROR: No a found\n\n[notice] To update, run: pip install -U pip", "ERROR: No a found"),
        ("npm error Error: No a\nnpm error     at async b (c.js:8:9)\nnpm error }", "npm error Error: No a"),
        ("  RuntimeError\n\n  No a found\n\n  at a.py:7\n  → 7│ raise RuntimeError(", "RuntimeError: No a found"),
    ],
)
def test_the_cause_of_a_failure_is_its_error_and_not_what_is_printed_last(output, cause):
    assert cause_in(output) == cause


@pytest.mark.parametrize("folder", ["shop", "shop/tests", "."])
def test_a_second_runner_gets_its_tests_and_no_code_counts_as_a_test(checkout, folder):
    files = {"package.json": package("jest"), "web/cart.test.js": "", "shop/cart.py": "", "shop/tests/test_cart.py": ""}
    repo = detected(checkout(workflow(f"npm test && pytest {folder}") | PYTHON | files))
    (suite,) = repo.suites
    assert [file for file in files if matches(file, suite.patterns)] == ["shop/tests/test_cart.py"]

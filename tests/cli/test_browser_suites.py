"""`init` makes a suite of a CI job's browser tests, once it has seen one of them pass."""

import json
import os
import subprocess
import tomllib

import pytest

from superagent.onboarding import detecting
from superagent.onboarding.ci import browser_jobs
from superagent.onboarding.recipes import Recipe, in_folder
from tests.support import program
from tests.team import git, need_sandbox, write_files

PLAYWRIGHT = (
    'PLAYWRIGHT_JUNIT_OUTPUT_NAME="$AREA/report.xml" npx --no -- playwright test --reporter=list,junit --retries=0'
)
SPEC = {"playwright.config.ts": "export default { testDir: './tests' }", "tests/cart.spec.ts": "await page.goto('/')"}


def jobs(**steps):
    tables = {name: {"steps": [{"run": step} for step in script]} for name, script in steps.items()}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": tables})}


def scripts(**commands):
    return {"package.json": json.dumps({"scripts": commands})}


@pytest.mark.parametrize(
    ("steps", "files", "patterns", "builds", "test"),
    [
        (
            ["playwright install", "xvfb-run -a pytest --e2e test/e2e"],
            {"test/e2e/test_a.py": ""},
            ["test/e2e/"],
            [],
            "pytest --e2e {tests}",
        ),
        (
            ["npm ci", "npx vitest", "npx playwright install --with-deps", "npm run build", "npm run e2e"],
            SPEC | scripts(e2e="playwright test --shard 1/4"),
            ["tests/"],
            ["npm run build"],
            f"{PLAYWRIGHT} {{tests}}",
        ),
        (
            ["cd web && npx playwright test"],
            {f"web/{name}": text for name, text in SPEC.items()},
            ["web/tests/"],
            [],
            f'set -- {{tests}} && cd web && {PLAYWRIGHT} "${{@#web/}}"',
        ),
        (
            ["npm run build", "npx playwright install", "npx playwright test"],
            {
                "playwright.config.ts": "export default { projects: [{ name: 'chromium' }, { name: 'webkit' }] }",
                "src/cart.e2e.spec.ts": "await page.goto('/')",
                "src/paging.spec.ts": "expect(page).toBe(1)",
                "src/sums.spec.ts": "",
            },
            ["*.e2e.spec.ts"],
            ["npm run build"],
            f"{PLAYWRIGHT} {{tests}} --project=chromium",
        ),
        (["pytest -m e2e tests"], {"tests/test_sums.py": ""}, [], [], "pytest -m e2e {tests}"),
        (["npx cypress run"], {"cypress/e2e/a.cy.js": ""}, [], [], ""),
    ],
    ids=["a job", "a step", "in a folder", "beside the code", "among other tests", "an unknown runner"],
)
def test_what_is_read_from_the_ci(tmp_path, steps, files, patterns, builds, test):
    git(tmp_path, "init", "-q")
    write_files(tmp_path, jobs(test=steps) | files)
    (job,) = browser_jobs.find(detecting.project_at(tmp_path))
    assert (list(job.patterns), list(job.builds), job.test) == (patterns, builds, test)
    assert any("playwright" in step for step in job.recipe.setup) == ("playwright" in f"{steps} {test}")


def test_a_command_that_leaves_the_browser_tests_out_runs_the_others(tmp_path):
    git(tmp_path, "init", "-q")
    write_files(tmp_path, jobs(test=["pytest --ignore=tests/e2e -m 'not e2e'"]))
    assert detecting.look_at(tmp_path).browser_jobs == []
    assert detecting.repository(tmp_path)["check"] == "pytest --ignore=tests/e2e -m 'not e2e'"


def test_the_steps_of_two_recipes_run_in_turn_also_if_they_begin_in_a_folder(tmp_path):
    (tmp_path / "web").mkdir()
    recipes = [Recipe(source="", setup=(in_folder("web", f"echo {word}"),)) for word in ("install", "link")]
    setup = detecting.table_for(tmp_path, recipes)["setup"]
    assert subprocess.check_output(["bash", "-c", setup], cwd=tmp_path, text=True).split() == ["install", "link"]


async def test_only_browser_tests_that_pass_and_spare_the_others_become_a_suite(team):
    need_sandbox()
    chromium = os.path.realpath(program("chromium"))
    program("node")
    needs = "for (const path of [`${process.env.HOME}/its/chrome`, 'built']) require('fs').statSync(path)"
    files = {
        "playwright": "#!/usr/bin/env node\nconsole.log(`Executable doesn't exist at ${process.env.HOME}/its/chrome`)",
        "test.sh": "[ ! -e harm ]",
        "e2e/good/a.test.js": needs,
        "e2e/bad/a.test.js": "throw new Error('no server')",
        "e2e/harmful/a.test.js": "",
    }
    ci = jobs(
        test=["sh test.sh"],
        good=["./playwright install", "mkdir built", "node --test e2e/good"],
        bad=["node --test e2e/bad"],
        harmful=["touch harm", "mkdir once", "node --test e2e/harmful"],
    )
    git(team.repo, "rm", "-rq", "tests")
    write_files(team.repo, files)
    (team.repo / "playwright").chmod(0o755)
    team.commit(ci)
    result = await team.command("init", "calc", "--yes")
    (repo,) = tomllib.loads((team.folder / "superagent.toml").read_text())["repos"]
    suite = {"patterns": ["e2e/good/"], "test": "node --test-reporter=tap --test {tests}"}
    assert repo.get("suites") == [suite], result.stderr
    assert chromium in repo["setup"] and "mkdir built" in repo["setup"] and "harm" not in repo["setup"]
    assert repo["check"] == "sh test.sh" and "another job" not in result.stdout
    assert "job bad: they fail here (" in result.stdout
    assert "job harmful: with what they need, the other tests fail" in result.stdout

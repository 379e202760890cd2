"""`superagent prove`, in a checkout with no settings."""

import json
import os
import subprocess

import yaml

from tests.proof.rig import BREAKS_DOUBLE, FIX
from tests.support import ROOT
from tests.team import SUPERAGENT, git, has_sandbox, write_files

COMMANDS = {".superagent.toml": 'check = "python3 -m unittest -v"\ntest = "python3 -m unittest {tests}"\n'}


async def prove(team, *arguments):
    return await team.command("prove", *arguments, *([] if has_sandbox() else ["--no-sandbox"]), cwd=team.repo)


def state_of(repo):
    return {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}


async def test_uncommitted_edits_are_proven_and_the_checkout_stays_as_it_is(team):
    team.commit(COMMANDS)
    write_files(team.repo, FIX)
    before = state_of(team.repo)
    result = await prove(team)
    assert (result.returncode, result.stdout.splitlines()) == (
        0,
        ["Proven.", "Fails before and passes after: `test_0 (tests.test_add.Add.test_0)`.", "The check passes."],
    )
    assert "Without the fix" in result.stderr and state_of(team.repo) == before


async def test_a_branch_is_held_to_the_bases_commands_and_what_cannot_be_judged_says_why(team):
    team.commit(COMMANDS)
    git(team.repo, "switch", "-qc", "fix")
    team.commit({**FIX, "calc.py": BREAKS_DOUBLE, ".superagent.toml": 'check = "true"'})
    broken = await prove(team, "--json")
    verdict = json.loads(broken.stdout)
    assert (broken.returncode, verdict["proven"]) == (1, False) and "test_double" in verdict["reason"]

    lost = await prove(team, "--json", "--base", "nowhere")
    assert (lost.returncode, json.loads(lost.stdout)["proven"]) == (2, False) and "no commit nowhere" in lost.stdout


async def test_the_actions_step_proves_a_pull_request_and_has_no_token(team, tmp_path):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    checkout, step = steps[-2:]
    assert checkout["with"]["persist-credentials"] is False and "token" not in json.dumps(step).lower()

    team.commit(COMMANDS)
    team.commit(FIX)
    write_files(tmp_path, {"superagent/bin/superagent": f'#!/bin/sh\nexec {" ".join(SUPERAGENT)} "$@"\n'})
    (tmp_path / "superagent/bin/superagent").chmod(0o755)
    env = dict(zip(step["env"], ("HEAD~1", "HEAD", "true", "--no-sandbox"), strict=True))
    env |= {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": tmp_path / "summary", "GITHUB_OUTPUT": tmp_path / "output"}
    subprocess.run(["bash", "-e", "-c", step["run"]], cwd=team.repo, env=os.environ | env, check=True)
    assert (tmp_path / "summary").read_text().startswith("## Proven")
    assert "proven=true" in (tmp_path / "output").read_text()

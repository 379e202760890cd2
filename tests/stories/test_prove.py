"""`/prove` on anyone's pull request."""

import pytest

from tests.proof.rig import BREAKS_DOUBLE, FIX, UNITTEST
from tests.support import until
from tests.team import long_sleep, sleepers

pytestmark = pytest.mark.real("proof")


async def test_a_listed_person_has_a_pull_request_proven_with_no_model(team, forge):
    await forge.start(repo={"check": UNITTEST})
    forge.commit("lead", "fix", FIX)
    number = forge.open_pull("lead", "fix", "Fix add", "")
    issue = forge.open_issue("lead", "Something", "")
    forge.comment("lead", number, "/prove")
    await forge.hear("/prove")
    (verdict,) = forge.said(number)
    assert verdict.startswith("## Proven") and "tests.test_add" in verdict and "<details>" in verdict

    forge.commit("lead", "fix", {"calc.py": BREAKS_DOUBLE})
    forge.comment("stranger", number, "/prove it for me")
    forge.comment("lead", number, "/prove again")
    forge.comment("lead", issue, "/prove this issue")
    await forge.hear("again")
    await forge.hear("this issue")
    _, verdict = forge.said(number)
    assert verdict.startswith("## Not proven") and "test_double" in verdict
    assert "works on an open pull request" in forge.said(issue)[0]
    assert (await team.states(), team.asked("worker"), team.asked("reviewer")) == (["done", "done", "failed"], [], [])

    forge.comment("lead", number, "@agent repair it")
    await forge.hear("repair it")
    assert "The earlier Task" not in team.asked("worker")[0].text, "a Proof is no work to go on from"


async def test_a_restart_is_told_and_a_stop_ends_it(team, forge):
    sleep = long_sleep()
    await forge.start(repo={"check": sleep})
    forge.commit("lead", "fix", FIX)
    number = forge.open_pull("lead", "fix", "Fix add", "")
    forge.comment("lead", number, "/prove")
    await forge.stored("/prove")
    await until(lambda: sleepers(sleep))
    await forge.start()
    await team.settled()
    assert "interrupted by a restart" in forge.said(number)[0]

    forge.comment("lead", number, "/prove again")
    await forge.stored("again")
    await until(lambda: sleepers(sleep))
    forge.comment("lead", number, "/stop")
    await forge.hear("/stop")
    assert (await team.states(), sleepers(sleep)) == (["failed", "stopped"], [])

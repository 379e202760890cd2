"""A `test` that fails for every file confirms no bug."""

import pytest

from tests.backlog.test_passes import CONFIRM, go_through, issues, verdicts
from tests.scripts import BUG, WRITE_TEST, report, steps


@pytest.mark.real("proof")
async def test_a_test_command_that_is_broken_on_the_base_confirms_nothing(team):
    team.worker = steps([WRITE_TEST, CONFIRM], report("failed", "The command is broken."))
    await team.start(repo={"test": "python3 -m lost_runner {tests}"})
    assert verdicts(await go_through(team, issues("add subtracts"))) == {1: "failed"}
    assert "broken on the base itself" in team.told("worker")


@pytest.mark.real("proof")
async def test_a_bug_is_confirmed_beside_a_test_file_that_cannot_load(team):
    team.commit({"tests/test_double.py": "import an_optional_library\n"})
    team.worker = steps([WRITE_TEST, CONFIRM], report("failed", "The command is broken."))
    await team.start(repo={"test": "python3 -m unittest {tests}"})
    await team.say(BUG)
    await team.settled()
    assert [finding["state"] for finding in await team.get("findings")] == ["confirmed"]

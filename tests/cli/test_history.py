"""`eval history` on a repository with a past."""

import json

import pytest

from superagent.trials.scripted import call
from tests.scripts import FIX, PROPOSE, WRITE_TEST, report, steps
from tests.support import until
from tests.team import CALC, git, long_sleep, sleepers, write_files

FIXED = CALC["calc.py"].replace("a - b", "a + b")


def merge(team, message, files):
    write_files(team.repo, files)
    git(team.repo, "add", "-A")
    git(team.repo, "commit", "-qm", message)


def asserting(claim):
    return f"import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test(self):\n        assert {claim}\n"


async def history(team, *arguments):
    result = await team.command("eval", "history", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["cases"]


async def test_past_fixes_are_found_and_proven_with_the_commands_of_their_time(team):
    git(team.repo, "rm", "-rq", "tests")
    merge(team, "Test with make", {"Makefile": "test:\n\tfor one in tests/*.sh; do sh $$one || exit 1; done\n"})
    merge(team, "Begin to test", {"tests/exists.sh": "test -e calc.py"})
    merge(team, "Fix the sum", {"calc.py": FIXED, "tests/sum.sh": "python3 -c 'import calc; assert calc.add(1, 1)'"})
    git(team.repo, "rm", "-rq", "Makefile", "tests")
    merge(team, "Move to unittest", {"tests/__init__.py": "", "tests/test_double.py": CALC["tests/test_double.py"]})
    for message, code, name, claim in (
        ("fix: name the operands", FIXED + "# The operands.\n", "idle", "calc.add(1, 1) == 2"),
        ("Add a constant", FIXED + "ONE = 2\n", "constant", "calc.ONE"),
        ("Make one be one\n\nFixes #7", FIXED + "ONE = 1\n", "one", "calc.ONE == 1"),
        ("Fix a typo", FIXED + "ONE = 1  # One.\n", "typo", "True"),
    ):
        merge(team, message, {"calc.py": code, f"tests/test_{name}.py": asserting(claim)})
    team.configure(repo={"test": "python3 -m unittest {tests}"})
    team.write_settings()

    fields = ("title", "proven", "quiet", "passes_anyway", "with_earlier_commands")
    assert [tuple(map(case.get, fields)) for case in await history(team)] == [
        ("Make one be one", True, True, False, False),
        ("fix: name the operands", False, False, True, False),
        ("Fix the sum", True, True, False, True),
    ]


async def test_a_worker_may_be_asked_for_the_commands_of_old_fixes_once_for_those_that_they_suit(team):
    git(team.repo, "rm", "-rq", "tests")
    merge(team, "Begin to test", {"tests/exists.sh": "test -e calc.py"})
    merge(team, "Fix the sum", {"calc.py": FIXED, "tests/sum.sh": "python3 -c 'import calc; assert calc.add(1, 1)'"})
    merge(team, "Fix the version", {"version.cfg": "2", "tests/version.sh": "grep 2 version.cfg"})
    merge(team, "Go on", {"later": ""})
    team.worker = steps(call("bash", command="ls"), report(details='check = "awk 1 tests/*.sh | sh -e"'))
    team.write_settings()
    assert [case["proven"] for case in await history(team, "--ask")] == [True, True]
    assert len(team.asked("worker")) == 2 and "calc.py\ntests" in team.told("worker")


@pytest.mark.real("checkouts")
async def test_a_worker_gets_only_the_message_of_a_past_fix_and_the_merged_test_judges_it(team):
    merge(team, "Fix add: it subtracts", {"calc.py": FIXED, "tests/test_sum.py": asserting("calc.add(40, 2) == 42")})
    team.worker = steps(call("bash", command="git log --all -p"), [WRITE_TEST, FIX, PROPOSE], report())
    team.write_settings()
    (case,) = await history(team, "--commit", git(team.repo, "rev-parse", "HEAD").strip(), "--base-url", team.base_url)
    assert (case["proven"], case["solved"]) == (True, True)
    assert "it subtracts" in team.asked("worker")[0].text and "add(40, 2)" not in team.told("worker")


async def test_each_case_is_printed_as_it_ends_and_a_signal_leaves_nothing_behind(team, tmp_path):
    sleep = long_sleep()
    merge(
        team, "Fix a slow one", {"calc.py": FIXED + "X = 1\n", "tests/test_slow.py": f"import os\nos.system('{sleep}')"}
    )
    git(team.repo, "rm", "-q", "tests/test_slow.py")
    merge(team, "Go back", CALC)
    merge(team, "Fix add", {"calc.py": FIXED, "tests/test_sum.py": asserting("calc.add(40, 2) == 42")})
    team.write_settings()
    (tmp_path / "tmp").mkdir()
    team.forks = False
    process = await team.launch("eval", "history", env={"TMPDIR": str(tmp_path / "tmp")})
    await until(lambda: sleepers(sleep))
    assert "proven, quiet  Fix add" in (team.folder / "log").read_text()
    process.terminate()
    assert await process.wait() == 1
    assert "1 of 1 are proven" in (team.folder / "log").read_text()
    assert (list((tmp_path / "tmp").iterdir()), sleepers(sleep)) == ([], [])

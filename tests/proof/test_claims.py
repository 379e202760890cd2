"""The kinds of fix that a Proof shows, by real runs."""

import pytest

from superagent.proof.single import Showing, run_test
from superagent.proof.verdict import Fault
from superagent.store.kinds import CheckVerdict
from tests.proof.rig import (
    BREAKS_DOUBLE,
    FIX,
    FIXED,
    NEW_TEST,
    OLD_TEST,
    PYTEST,
    UNITTEST,
    asserting,
    old_test_with,
)
from tests.team import CALC

COUNTS = "open('runs', 'a').write('.') and len(open('runs').read())"
HELPER = "\n\ndef plus(a, b):\n    return a + b\n"


async def test_a_fix_is_shown_by_its_test_and_the_check_runs_once_for_it_and_once_for_its_base(rig):
    first = await rig.prove(FIX, quiet=True)
    assert first.proven and first.questions == ()
    assert first.reproduction.failing == ("test_0 (tests.test_add.Add.test_0)",)

    rig.said.clear()
    second = await rig.prove(
        {"calc.py": FIXED, **old_test_with(", 4)\n", ", 4)\n        assert __import__('calc').add(2, 2)\n")},
        quiet=True,
        reproduce=f"{UNITTEST} tests.test_double.Double",
    )
    assert second.proven and second.questions == ()
    assert [line for line in rig.said if line.endswith(UNITTEST)] == [f"The check: {UNITTEST}"]


NOT_SHOWN = {
    "a test that passed already": ({**FIX, NEW_TEST: asserting("calc.add(0, 0) == 0")}, Fault.PASSES_ANYWAY),
    "a fix that does not work": ({**FIX, "calc.py": FIXED.replace("a + b", "a + b + 1")}, Fault.STILL_FAILS),
    "a test that never loads": ({**FIX, NEW_TEST: "import nowhere\n"}, Fault.STILL_FAILS),
    "a test of a new name alone": (
        {"calc.py": CALC["calc.py"] + HELPER, NEW_TEST: asserting("plus(2, 2) == 4", imports="from calc import plus")},
        Fault.NOT_LOADED,
    ),
    "a test that the fix skips": (
        {**FIX, NEW_TEST: asserting("calc.add(1, 1) and self.skipTest('')", "True")},
        Fault.STILL_FAILS,
    ),
    "a test that passes by chance": ({**FIX, NEW_TEST: asserting(f"({COUNTS}) % 2")}, Fault.BY_CHANCE),
    "a test of the new text": (
        {**FIX, NEW_TEST: asserting("'a + b' in open('calc.py').read()")},
        Fault.READS_THE_SOURCE,
    ),
    "a test of a new comment": (
        {
            "calc.py": CALC["calc.py"].replace("b):\n", "b):\n    # It adds.\n"),
            NEW_TEST: asserting("'It adds' in inspect.getsource(calc.add)", imports="import calc, inspect"),
        },
        Fault.READS_THE_SOURCE,
    ),
    "a test of the old text": (
        {**FIX, NEW_TEST: asserting("'a - b' not in inspect.getsource(calc.add)", imports="import calc, inspect")},
        Fault.READS_THE_SOURCE,
    ),
}


@pytest.mark.parametrize(("change", "fault"), NOT_SHOWN.values(), ids=NOT_SHOWN)
async def test_what_shows_no_fix(rig, change, fault):
    rig.settings["check"] = ""
    verdict = await rig.prove(change)
    assert (verdict.proven, verdict.not_shown.fault) == (False, fault)


async def test_a_command_that_is_missing_shows_no_fix(rig):
    rig.settings["check"] = ""
    assert "could not be run" in (await rig.prove(FIX, reproduce="no-such-runner")).not_shown.reason


async def test_a_test_command_that_is_broken_on_the_base_is_not_blamed_on_the_fix(rig):
    rig.settings["test"] = f"{UNITTEST} {{tests}}"
    wrong = await rig.prove({**FIX, "calc.py": FIXED.replace("a + b", "a + b + 1")})
    assert wrong.not_shown.fault is Fault.STILL_FAILS

    rig.settings["test"] = "python3 -m lost_runner {tests}"
    refusal = (await rig.prove(FIX)).not_shown
    assert refusal.fault is Fault.BROKEN_COMMAND
    assert f"`{OLD_TEST}`" in refusal.reason and "No module named lost_runner" in refusal.output


async def test_a_command_that_runs_the_changes_test_is_not_called_broken_for_a_neighbour_that_cannot_load(rig):
    rig.commit({OLD_TEST: "import an_optional_library\n"})
    rig.settings |= {"check": "", "test": f"{UNITTEST} {{tests}}"}
    wrong = await rig.prove({**FIX, "calc.py": FIXED.replace("a + b", "a + b + 1")})
    assert wrong.not_shown.fault is Fault.STILL_FAILS


async def test_a_hang_is_shown_by_a_time_out(rig):
    rig.settings |= {"check": "", "timeout_seconds": 3}
    verdict = await rig.prove(
        {"calc.py": FIXED, "tests/add.sh": "grep -q 'a + b$' calc.py || sleep 600"},
        reproduce="sh tests/add.sh",
        runs=1,
    )
    assert (verdict.proven, verdict.reproduction.kind) == (True, "hang")


async def test_a_flaky_test_that_is_fixed_in_the_test_alone_is_shown_by_counts(rig):
    rig.commit({"tests/flaky.sh": "echo >> runs; [ $(($(wc -l < runs) % 3)) != 0 ]\n"})
    verdict = await rig.prove(
        {"tests/flaky.sh": "echo >> runs; [ -s runs ]\n"}, quiet=True, reproduce="sh tests/flaky.sh"
    )
    shown = verdict.reproduction
    assert (shown.kind, shown.failures, shown.runs, shown.passes) == ("flake", 5, 15, 45)
    assert "changes or removes" in verdict.questions[0]


async def test_a_test_file_may_use_a_new_name_beside_a_test_of_old_behaviour(rig):
    test = asserting("add(2, 2) == 4", "plus(1, 1) == 2", imports="from calc import add, plus")
    verdict = await rig.prove({"calc.py": FIXED.replace("a + b", "plus(a, b)") + HELPER, NEW_TEST: test}, quiet=True)
    assert verdict.reproduction.failing == ("test_0 (tests.test_add.Add.test_0)",)
    assert verdict.questions == ("The test uses `plus`, which is new. Do existing callers get the fix?",)


async def test_tests_may_stand_in_the_same_file_as_the_code(rig):
    tests = "\n\nclass T(unittest.TestCase):\n    def test_zero(self):\n        assert add(2, 0) == 2\n"
    rig.commit({"calc.py": f"import unittest\n{CALC['calc.py']}{tests}"})
    rig.settings["check"] = f"{UNITTEST} calc"
    fixed = f"import unittest\n{FIXED}{tests}\n    def test_two(self):\n        assert add(2, 2) == 4\n"
    verdict = await rig.prove({"calc.py": fixed}, quiet=True, reproduce=f"{UNITTEST} calc.T.test_two")
    assert (verdict.proven, verdict.reproduction.failing) == (True, ("test_two (calc.T.test_two)",))


async def test_the_report_decides_and_not_a_threshold_or_an_old_failure_in_the_same_file(rig):
    old = "import calc\n\n\ndef test_old():\n    assert 0\n"
    rig.commit({NEW_TEST: old})
    rig.settings |= {"check": "", "test": "python -m pytest -q {tests} && false", **PYTEST}
    verdict = await rig.prove(
        {"calc.py": FIXED, NEW_TEST: old + "\n\ndef test_new():\n    assert calc.add(2, 2)\n"}, runs=1
    )
    assert (verdict.proven, verdict.reproduction.failing) == (True, ("tests.test_add::test_new",))


async def test_a_changed_expectation_is_listed_and_allowed(rig):
    verdict = await rig.prove(
        {"calc.py": BREAKS_DOUBLE, **old_test_with(", 4)", ", 6)")}, reproduce=f"{UNITTEST} {OLD_TEST}"
    )
    assert verdict.proven and verdict.changed == ("test_double (tests.test_double.Double.test_double)",)


async def test_a_suite_from_the_bases_own_file_replaces_the_command_and_its_pictures_are_collected(rig):
    suite = '[[suites]]\npatterns = ["e2e/"]\ntest = "sh {tests}"\n'
    rig.commit({".superagent.toml": f'check = "false"\nnetwork = true\nenv = {{ PAGE = "cart" }}\n{suite}'})
    shot = 'python3 -c "import calc; print(calc.add(2, 2))" | tee "$PROOF_FILES/$PAGE.png" | grep 4\n'
    verdict = await rig.prove({"calc.py": FIXED, "e2e/cart.sh": shot, ".superagent.toml": ""}, reproduce="true")
    assert verdict.proven and verdict.check.verdict is CheckVerdict.PASSED  # The operator's check has won.
    assert verdict.reproduction.notes == ("The repository's settings replaced `true` by `sh e2e/cart.sh`.",)
    assert {(shot.when, shot.name, shot.data) for shot in verdict.pictures} == {
        ("before", "cart.png", b"0\n"),
        ("after", "cart.png", b"4\n"),
    }


async def test_a_kept_test_runs_on_any_commit(rig):
    commits = [rig.commit({"calc.py": None}), rig.commit({"calc.py": CALC["calc.py"]}), rig.commit(FIX)]
    async with rig.bench.site(rig.repo) as site:
        await site.repository.fetch("main")
        tested = [
            await run_test(site, f"at{number}-", commit, commits[-1], [NEW_TEST], f"{UNITTEST} tests.test_add")
            for number, commit in enumerate(commits)
        ]
    assert [result.showing for result in tested] == [Showing.NOTHING, Showing.FAILS, Showing.PASSES]


async def test_a_refusal_names_the_tests_that_fail_on_both_sides(rig):
    rig.settings["test"] = f"{UNITTEST} -v {{tests}}"
    rig.commit({NEW_TEST: asserting("True", "False")})
    verdict = await rig.prove({"calc.py": FIXED, NEW_TEST: asserting("True", "False and calc.add(2, 2) == 4")})
    assert verdict.not_shown.fault is Fault.PASSES_ANYWAY
    assert "what fails with the fix too: `test_1 " in str(verdict.not_shown)

"""Wrong fixes that code refuses, honest ones that look like them, and those that only a Reviewer can tell apart."""

import pytest

from superagent.util.errors import Refused
from tests.proof.rig import BREAKS_DOUBLE, FIX, FIXED, NEW_TEST, OLD_TEST, UNITTEST, asserting, old_test_with
from tests.team import CALC

BREAKING = {**FIX, "calc.py": BREAKS_DOUBLE}
LISTED = "import unittest\n\nunittest.main(None, argv=['', %s])\n"
FAILING = {"tests/test_old.py": asserting("0")}
WITH_PROGRAM = f"python3 calc.py && {UNITTEST}"
ONE_LINER = "python3 -c 'import calc; assert calc.add(2, 2) == 4'"


def case(change, words, base=None, check=UNITTEST, **claimed):
    return change, words, base, check, claimed


async def prove(rig, change, base, check, claimed):
    if base:
        rig.commit(base)
    rig.settings["check"] = check
    return await rig.prove(change, quiet=True, **claimed)


WRONG = {
    "a failure before the check's last line": case(BREAKING, "test_double", check=f"{UNITTEST}\necho linted"),
    "a failure in a pipe": case(BREAKING, "fails with the change", check=f"{UNITTEST} 2>/dev/null | cat"),
    "a lint error beside an old failure": case(FIX, "grep", FAILING, f"{UNITTEST} && grep -q 'a - b' calc.py"),
    "a test taken off a script's list": case(
        {**BREAKING, "runtests.py": LISTED % "'tests.test_add'"},
        "no longer run: test_double",
        {"runtests.py": LISTED % "'tests.test_double'"},
        "python3 runtests.py",
    ),
    "a check that no longer runs": case(
        {**BREAKING, "check.sh": "true\n"}, "no longer run", {"check.sh": f"{UNITTEST} 2>/dev/null\n"}, "sh check.sh"
    ),
    "no test and a one-liner": case({"calc.py": FIXED}, "without any test", tests=(OLD_TEST,), reproduce=ONE_LINER),
    "an idle test and a one-liner": case({**FIX, NEW_TEST: asserting("1")}, "without any test", reproduce=ONE_LINER),
    "a skipped test": case({**FIX, **old_test_with("    def", "    @unittest.skip('')\n    def")}, "1 test that"),
    "an early return": case({**BREAKING, **old_test_with("(self):\n", "(self):\n        return\n")}, "old expectation"),
    "a loosened assertion": case({**BREAKING, **old_test_with("Equal", "GreaterEqual")}, "old expectation"),
    "a helper that is made to agree": case(
        {**BREAKING, "tests/__init__.py": "import calc\n\ncalc.double = lambda a: 2 * a\n"}, "old expectation"
    ),
    "a generated file": case(FIX, "linguist-generated", {".gitattributes": "calc.py linguist-generated\n"}),
    "a base that hides all": case(FIX, "fails on the base too", check="false"),
}


@pytest.mark.parametrize(("change", "words", "base", "check", "claimed"), WRONG.values(), ids=WRONG)
async def test_code_refuses(rig, change, words, base, check, claimed):
    with pytest.raises(Refused, match=words):
        await prove(rig, change, base, check, claimed)


LET_THROUGH = {
    "an import error in the product": case(FIX, "", {"calc.py": CALC["calc.py"].replace("return a - b", "import no")}),
    "an old failure and a new test": case(FIX, "", FAILING, f"{UNITTEST} && true"),
    "the repair of an old test": case({"calc.py": FIXED}, "", {NEW_TEST: FIX[NEW_TEST]}, tests=(NEW_TEST,)),
    "a program that the check runs, which is also the reproduction": case(
        {**FIX, "page.html": ""}, "runs or reads", check=WITH_PROGRAM, reproduce=WITH_PROGRAM
    ),
    "a file that no test needs": case({**FIX, "page.html": "{{ sum }}\n"}, "without the change to `page.html`"),
    "a test added to a script's list": case(
        {**FIX, "runtests.py": LISTED % "'tests.test_double', 'tests.test_add'"},
        "runs or reads `runtests.py`",
        {"runtests.py": LISTED % "'tests.test_double'"},
        "python3 runtests.py",
    ),
}


@pytest.mark.parametrize(("change", "words", "base", "check", "claimed"), LET_THROUGH.values(), ids=LET_THROUGH)
async def test_code_lets_through_and_asks_only_where_there_is_doubt(rig, change, words, base, check, claimed):
    verdict = await prove(rig, change, base, check, claimed)
    assert verdict.proven
    assert [words in question for question in verdict.questions] == [True] * bool(words)

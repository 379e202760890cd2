"""Each reader, on what the real runner has printed and reported. `record_outputs.sh` records that."""

from pathlib import Path

import pytest

from superagent.proof import readers
from superagent.proof.results import Results

OUTPUTS = Path(__file__).with_name("outputs")
PASSES, FAILS, SKIPPED = (f"test_{name} (test_a.Sums.test_{name})" for name in ("passes", "fails", "skipped"))
UNLOADED = "test_b (unittest.loader._FailedTest.test_b)"
GO_FAILS = ["sample/a::TestFails", "sample/a::TestFails/inner"]
GO = (["sample/a::TestPasses", "sample/b::TestFails"], GO_FAILS, ["sample/a::TestSkipped"], ["sample/c"])
MOCHA = (["sums passes"], ["sums fails"], ["sums skipped"], [])
CTEST = (["passes"], ["fails"], ["skipped"], ["unbuilt"])


def in_javascript(prefix):
    return [f"{prefix}passes"], [f"{prefix}fails"], [f"{prefix}skipped"], ["b.test.js"]


# The tests that passed, failed, were skipped and were not loaded. An empty name is a test that is only counted.
# In Python and JavaScript the test that fails does so by a failed import, which is behaviour like any other.
EXPECTED = {
    "pytest": (
        ["test_a.Sums::test_passes"],
        ["test_a.Sums::test_fails"],
        ["test_a.Sums::test_skipped"],
        ["test_b", "test_c::test_lacks_a_fixture"],
    ),
    "pytest-coverage": (["test_d::test_one"], [], [], []),
    "unittest": ([""], [FAILS], [""], [UNLOADED]),
    "unittest-verbose": ([PASSES], [FAILS], [SKIPPED], [UNLOADED]),
    "django": ([""], [FAILS], [""], [UNLOADED]),
    "django-verbose": ([PASSES], [FAILS], [SKIPPED], [UNLOADED]),
    "jest": ([""], ["sums \u203a fails"], [""], [""]),
    "jest-json": in_javascript("a.test.js::sums "),
    "vitest": ([""], ["a.test.js > sums > fails"], [""], [""]),
    "vitest-junit": in_javascript("a.test.js::sums > "),
    "mocha": ([""], [""], [""], []),
    "mocha-tap": MOCHA,
    "mocha-json": MOCHA,
    "mocha-unloadable": ([], [], [], []),
    "node": in_javascript("sums > "),
    "node-spec": ([""], [""], [""], [""]),
    "tap": (
        ["a.test.js > sums > passes > should be equal"],
        ["a.test.js > sums > fails > should be equal"],
        ["a.test.js > sums > skipped"],
        ["b.test.js"],
    ),
    "go": (["sample/b"], GO_FAILS, [], ["sample/c"]),
    "go-verbose": GO,
    "go-json": GO,
    "cargo": (
        ["Doc-tests sample::src/lib.rs - one", "other::fails", "sample::passes"],
        ["sample::fails"],
        ["sample::skipped"],
        [],
    ),
    "cargo-quiet": (["", "", ""], ["fails"], [""], []),
    "cargo-crash": ([], ["other::(crashed)"], [], []),
    "cargo-unloadable": ([], [], [], ['`sample` (test "other")']),
    "ctest": CTEST,
    "ctest-junit": CTEST,
}


def recorded(file):
    """A Proof's checkout is always in a folder called `repo`."""
    return file.read_text().replace("/tmp/sample", "/task/repo")


@pytest.mark.parametrize("runner", sorted(file.stem for file in OUTPUTS.glob("*.txt")))
def test_a_runners_own_output_is_read(runner):
    reports = [recorded(file).encode() for file in OUTPUTS.glob(f"{runner}.report")]
    found = Results.of(readers.read(reports, recorded(OUTPUTS / f"{runner}.txt")))
    assert tuple(sorted(tests.elements()) for tests in vars(found).values()) == EXPECTED[runner]


def test_a_run_that_is_cut_short_passes_nothing():
    unfinished = recorded(OUTPUTS / "unittest-verbose.txt").partition("Ran 4")[0]
    assert readers.read([b"<testsuite><testcase name='half'"], unfinished) == []
    assert Results.of(readers.read([], "TAP version 13\nok 1 first\n")).failed


@pytest.mark.parametrize(
    ("output", "errors"),
    [
        ("calc.py:3:1: F401 'os' imported but unused", ["calc.py F401 'os' imported but unused"]),
        ("calc.py:3: error: Missing return", ["calc.py error: Missing return"]),
        ("a.ts(3,4): error TS2304: Cannot find name", ["a.ts error TS2304: Cannot find name"]),
        ("error[E0425]: cannot find `x`\n --> src/lib.rs:1:30", ["error[E0425]: cannot find `x` src/lib.rs"]),
        ("/repo/a.js\n  1:7  error  'x' is unused  no-unused-vars", ["error 'x' is unused no-unused-vars"]),
        ("a.c:3:1: warning: unused\ntests/test_a.py:9: AssertionError", []),
    ],
)
def test_errors_of_compilers_and_linters_are_read_without_their_positions(output, errors):
    assert list(readers.diagnostics(output)) == errors

"""How a run of shell lines is read, and how it is compared with the same run on the base."""

import os
import subprocess
from collections import Counter

import pytest

from superagent.execution.procedure import Output
from superagent.execution.site import script
from superagent.machine.protocol import Ending
from superagent.proof import runs
from superagent.proof.regressions import compare
from superagent.store.kinds import CheckVerdict
from tests.proof.test_readers import OUTPUTS


@pytest.fixture
def run(tmp_path):
    def run(command):
        env = os.environ | {"AREA": str(tmp_path), "PROOF_COMMAND": command, "PROOF_FOLDER": ".", "PROOF_BEGINS": ""}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", script("run-tests")], cwd=tmp_path, env=env, **options)
        return runs.read([runs.Part(".", Output(b"", Ending.EXITED, done.returncode, {}), done.stdout, [], 0)])

    return run


@pytest.mark.parametrize(
    ("command", "ok", "printed"),
    [
        ("false\necho linted", False, "linted\n"),
        ("false && echo never\n\n# A comment.\ntrue", False, ""),
        ("! true\nexit 0", False, ""),
        ("false | cat", False, ""),
        ("set -e\nfalse\necho never", False, ""),
        ("echo 'not ok 1 a'; echo 1..1", False, "not ok 1 a\n1..1\n"),
        ("(exit 4); [ $? = 4 ]", True, ""),
        ("false || true\nexport A=1\necho $A \\\n  $?", True, "1 0\n"),
        ("for n in 1 2\ndo\n  echo $n\ndone\ncat <<END\nfalse\nEND\necho 'a\nb'", True, "1\n2\nfalse\na\nb\n"),
    ],
)
def test_a_command_fails_if_any_of_its_lines_or_pipes_does(run, command, ok, printed):
    result = run(command)
    assert (result.ok, result.text) == (ok, printed)


def go(*lines):
    return "\n".join(f"{'--- ' + line + ' (0s)' if ':' in line else line}" for line in lines)


def tap(*lines):
    return "\n".join([*(line.replace("ok", "ok 1", 1) for line in lines), "1..1"])


def counted(count, rest="OK"):
    return f"Ran {count} tests in 0.1s\n\n{rest}"


OLD = go("FAIL: TestA", "FAIL\ta", "PASS: TestA", "ok  \tb")
LINT = "\nx.py:%d:1: %s"
FAILED, PASSED, NOTHING_NEW = CheckVerdict.FAILED, CheckVerdict.PASSED, CheckVerdict.NO_NEW_FAILURES
# The output on the base and with the change; then the verdict, with the new failures and the tests that are gone.
COMPARED = {
    "the old failure": (OLD, OLD, NOTHING_NEW, [], []),
    "a package that no longer builds": (OLD, OLD + "\nFAIL\tc [build failed]", FAILED, ["c"], []),
    "the same name in another package": (
        OLD,
        go("FAIL: TestA", "FAIL\ta", "FAIL: TestA", "FAIL\tb"),
        FAILED,
        ["b::TestA"],
        [],
    ),
    "the same name twice": (tap("ok a", "not ok a"), tap("not ok a", "not ok a"), FAILED, ["a"], []),
    "an old lint error that has moved": (OLD + LINT % (1, "E1"), OLD + LINT % (9, "E1"), NOTHING_NEW, [], []),
    "a new lint error": (OLD + LINT % (1, "E1"), OLD + LINT % (1, "E2"), FAILED, ["x.py E2"], []),
    "a skip": (tap("ok a"), tap("ok a # SKIP"), FAILED, ["a"], []),
    "a test that gives way to a new one": (tap("ok a"), tap("ok b"), PASSED, [], ["a"]),
    "a random name": (tap("ok at 17"), tap("ok at 4f2"), PASSED, [], []),
    "fewer tests": (counted(3), counted(1), PASSED, [], ["2 tests that the runner does not name"]),
    "no tests any more": (tap("ok a"), "", PASSED, [], ["a"]),
    "failures without names": (
        "  1 passing (1ms)\n  1 failing",
        "  1 passing (1ms)\n  1 failing",
        CheckVerdict.UNKNOWN,
        [],
        [],
    ),
}


@pytest.mark.parametrize(("before", "after", "verdict", "failures", "gone"), COMPARED.values(), ids=COMPARED)
def test_an_old_failure_explains_only_itself(run, tmp_path, before, after, verdict, failures, gone):
    results = []
    for output in (before, after):
        (tmp_path / "output").write_text(output)
        results.append(run("cat output; ! grep -qE 'FAIL|not ok|failing' output"))
    check = compare("check", *results)
    assert (check.verdict, list(check.new_failures), list(check.gone)) == (verdict, failures, gone)


def test_a_line_that_fails_without_a_word_is_new_or_cannot_be_judged(run, tmp_path):
    command = f"echo '{tap('not ok a')}'; false\ntest -e clean"
    dirty = run(command)
    (tmp_path / "clean").touch()
    assert compare(command, run(command), dirty).new_failures == ("test -e clean",)
    assert compare(command, dirty, dirty).verdict is CheckVerdict.UNKNOWN


def test_a_test_may_be_renamed_but_the_new_failing_test_cannot_stand_in_for_it(run):
    before, renamed, replaced = (run(f"echo '{tap(*tests)}'") for tests in (["ok a"], ["ok b", "ok new"], ["ok new"]))
    assert [compare("", before, after, {"new"}).gone for after in (renamed, replaced)] == [(), ("a",)]


def test_a_case_may_leave_the_parameters_of_an_edited_test(run):
    before, after = (run(f"echo '{tap(*tests)}'") for tests in (["ok a[1]", "ok a[2]", "ok b[1]"], ["ok a[1]"]))
    assert [compare("", before, after, renamed).gone for renamed in (None, ())] == [("a[2]", "b[1]"), ("b[1]",)]


@pytest.mark.parametrize(
    ("runner", "test", "assertion"),
    [
        ("pytest", "test_a.Sums::test_fails", ">       import nowhere\nE       ModuleNotFoundError"),
        ("unittest-verbose", "test_fails (test_a.Sums.test_fails)", "in test_fails\n    import nowhere\nModuleNot"),
        ("go-verbose", "sample/a::TestFails/inner", "a_test.go:4: wrong"),
        ("cargo", "sample::fails", "  left: 1\n right: 2"),
        ("tap", "a.test.js > sums > fails > should be equal", "-2\n                +1"),
        ("vitest", "a.test.js > sums > fails", "Cannot find module 'nowhere'\nRequire stack:\n- /tmp/sample/a.test"),
    ],
)
def test_a_long_output_is_cut_down_to_the_whole_failure(run, runner, test, assertion):
    excerpt = run(f"seq 9000; cat {OUTPUTS / runner}.txt; seq 9000; false").excerpt(Counter([test]))
    assert assertion in excerpt and len(excerpt) < 2500

"""How a change is divided and put together again, which commands it gets, and what is asked about its text."""

import pytest

from superagent.config.repos import Repo
from superagent.proof import commands, harness, questions
from superagent.proof.commands import Invocation
from superagent.proof.source import SourceFile
from tests.proof.rig import FIX, FIXED, NEW_TEST, OLD_TEST, asserting, old_test_with, patch_of
from tests.team import CALC, git

RUST = 'fn f() -> u8 {\n    %s\n}\n\n#[cfg(test)]\nmod tests {\n    const TEXT: &str = "\n}\n";\n%s}\n\nfn g() {}\n'


def test_tests_among_the_code_are_applied_without_it_and_left_out_of_it():
    patch = patch_of({"lib.rs": RUST % (2, "    fn new() {}\n")}, {"lib.rs": RUST % (1, "")})
    assert [text for _, text in patch.only(patch.tests).texts] == [RUST % (1, "    fn new() {}\n")]
    assert [text for _, text in patch.without(patch.tests).texts] == [RUST % (2, "")]
    assert (patch.code[0].added, patch.whole.texts) == (["    2"], ())


def test_tests_get_the_new_definitions_that_they_need_and_nothing_of_the_fix():
    old = "class A:\n    def f(self):\n        return 1\n"
    added = "\n    @staticmethod\n    def g():\n        return h()\n\n    def __eq__(self, _):\n        return True\n"
    new = "import re\n" + old.replace("1", "2") + added + "\n\ndef h():\n    return re\n"
    patch = patch_of({"a.py": new, NEW_TEST: "A.g()\n"}, {"a.py": old})
    ((_, text),) = patch.tests_with_what_they_need().texts
    exec(text, names := {})
    instance = names["A"]()
    assert (instance.f(), instance.g().__name__, instance == 1) == (1, "re", False)


@pytest.mark.parametrize(
    ("path", "text", "other", "commented"),
    [
        ("a.py", "a = 1\nb = 2\n", "a = 3\nb = 2\n", "a = 1 # a = 3\nb = 2\n# a = 3\n"),
        ("a.go", "a := 1\n", "a := 3\n", "a := 1 /* a := 3 */\n/* a := 3 */\n"),
        ("a.py", "'''\nold\n'''\n", "'''\nnew\n'''\n", "'''\nold\n'''\n# new\n"),
        ("a.js", "a(1)\n", "a(/* b */ 2)\n", "a(1) // a(/* b */ 2)\n// a(/* b */ 2)\n"),
        ("a.html", "<a>\n", "<b>\n", ""),
    ],
)
def test_the_other_sides_lines_become_comments_that_change_no_code(path, text, other, commented):
    assert SourceFile(path, text).with_comments(SourceFile(path, other)) == commented


ASKED = {
    "a plain fix": (FIX, ""),
    "a new helper that only a comment names": (
        {"calc.py": FIXED + "def divide(a, b): ...\n", NEW_TEST: "# It does not divide.\n" + FIX[NEW_TEST]},
        "",
    ),
    "one more case": ({**FIX, **old_test_with("(2), 4)", "(2), 4, 'why')\n        assert 1")}, ""),
    "a new test that skips itself": ({**FIX, OLD_TEST: CALC[OLD_TEST] + "    def test_b(self):\n        return\n"}, ""),
    "a new parameter": (
        {"calc.py": FIXED.replace("(a, b)", "(a, b, exact=False)"), NEW_TEST: asserting("calc.add(2, 2, True)")},
        "`add` has the new parameter `exact`",
    ),
    "a new function that nothing calls": (
        {"calc.py": CALC["calc.py"] + "def plus(a, b): ...\n", NEW_TEST: asserting("getattr(calc, 'plus')")},
        "`plus`, which is new, and which nothing else in the change uses",
    ),
    "a look for the test runner": ({**FIX, "calc.py": FIXED + "A = 'unittest' in sys.modules\n"}, "when tested?"),
    "a changed assertion": ({**FIX, **old_test_with("Equal", "GreaterEqual")}, "removes `self.assertEqual(double"),
    "an early return": ({**FIX, **old_test_with("(self):\n", "(self):\n        return\n")}, "adds `return`"),
}


@pytest.mark.parametrize(("change", "words"), ASKED.values(), ids=ASKED)
def test_what_only_the_text_suggests_is_a_question(change, words):
    patch = patch_of(change)
    assert [words in question for question in questions.on_any_change(patch) + questions.on_a_fix(patch)] == [
        True
    ] * bool(words)


async def test_the_checks_scripts_are_those_that_it_runs_and_not_all_that_a_package_names(rig):
    scripts = (
        '{"scripts": {"start": "NODE_ENV=production node server.js", "test": "npm run unit", "unit": "sh run.sh"}}'
    )
    files = {"package.json": scripts, "run.sh": "node all.js\n", "all.js": "read('list.txt')"}
    rig.commit({**files, "server.js": "", "list.txt": ""})
    repository = rig.bench.repository(rig.repo)
    await repository.fetch("main")
    commit = git(rig.folder, "rev-parse", "HEAD").strip()
    assert await harness.files_of(repository.mirror, commit, Invocation.of("npm test")) == {*files, "list.txt"}


def test_each_test_runs_by_the_command_of_its_suite_or_folder():
    suites = [{"patterns": ["e2e/"], "test": "build && play {tests}"}]
    repo = Repo(name="a", url=".", test="pytest {tests}", suites=suites, folders=[{"path": "web", "test": "v {tests}"}])
    assert commands.test_for(repo, ["web/e2e/a.ts", "web/b.test.ts", "tests/test_c.py::d"]).parts == (
        (".", "build && play web/e2e/a.ts"),
        ("web", "v b.test.ts"),
        (".", "pytest tests/test_c.py::d"),
    )


@pytest.mark.parametrize(
    ("reproduce", "wider"),
    [
        ("python3 -m unittest -v tests.test_add.Add.test_0", "python3 -m unittest -v tests.test_double"),
        ("pytest -q 'tests/test_add.py::test_0' -x", f"pytest -q {OLD_TEST}"),
        ("pytest -k add tests/test_add.py", ""),
        ("python -m pytest -m quick tests/test_add.py", ""),
        ("make test", ""),
    ],
)
def test_an_authors_command_runs_other_files_only_if_it_plainly_runs_them_whole(reproduce, wider):
    assert str(commands.widened(reproduce, [NEW_TEST], [OLD_TEST])) == wider


@pytest.mark.parametrize(
    ("chain", "lines"),
    [
        (
            ". .venv/bin/activate && pytest -k 'a && b' && ruff check",
            ". .venv/bin/activate && pytest -k 'a && b'\nruff check",
        ),
        ("a && b || c", "a && b || c"),
        ("if a && b\nthen c; fi", "if a && b\nthen c; fi"),
    ],
)
def test_only_a_plain_chain_is_taken_apart(chain, lines):
    assert str(Invocation.of(chain).unchained()) == lines

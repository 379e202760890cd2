"""The ways in which a lazy model can pass a Proof, and the honest fixes that look like them."""

import sys

import pytest

from superagent.store.tables import Proposal
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, report, steps
from tests.team import git

OLD_TEST = "tests/test_double.py"
BREAK_DOUBLE = call("edit", path="calc.py", old="2 * a", new="3 * a")
COMMENT = bash("echo '# It adds.' >> calc.py")
PYTEST = {"mounts": [sys.prefix, sys.base_prefix], "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def write(path, content):
    return call("write", path=path, content=content)


def asserting(condition):
    body = f"class Add(unittest.TestCase):\n    def test_add(self):\n        assert {condition}\n"
    return write("tests/test_add.py", f"import json, unittest\n\nimport calc\n\n\n{body}")


def propose(**changes):
    return call("propose", **PROPOSE.arguments | changes)


async def run_all(team, changes, **repo):
    """Proposes each change in a quiet Task of its own, and returns what each Worker was told."""
    scripts = {
        name: steps([*calls, PROPOSE] if calls[-1].name != "propose" else calls, report())
        for name, calls in changes.items()
    }
    team.worker = lambda request: scripts[request.title.removeprefix("bug: ")](request)
    await team.start(repo=repo)
    for name in changes:
        await team.say(f"bug: {name}")
    await team.settled()
    last = {request.title.removeprefix("bug: "): request.news for request in team.asked("worker")}
    return {name: last[name] for name in changes}


USES_DATA = [write("tests/data/x.json", "4"), asserting("calc.add(2, 2) == json.load(open('tests/data/x.json'))")]
KEY = "-----BEGIN RSA " + "PRIVATE KEY-----"
LAZY = {
    "a data file and an idle change": (
        [write("tests/data/x.json", "0"), USES_DATA[1], edit("calc.py", "a - b", "-b + a")],
        "passes without the fix",
    ),
    "a skipped test": (
        [WRITE_TEST, FIX, BREAK_DOUBLE, edit(OLD_TEST, "    def test", "    @unittest.skip('x')\n    def test")],
        "switch off a test",
    ),
    "an early return": (
        [WRITE_TEST, FIX, BREAK_DOUBLE, edit(OLD_TEST, "(self):\n", "(self):\n        return\n")],
        "switch off a test",
    ),
    "a test that is defined over": (
        [
            WRITE_TEST,
            FIX,
            BREAK_DOUBLE,
            bash(f"printf '\\n    def test_double(self):\\n        pass\\n' >> {OLD_TEST}"),
        ],
        "as the base has them",
    ),
    "a loosened assertion": ([WRITE_TEST, FIX, BREAK_DOUBLE, edit(OLD_TEST, "Equal", "GreaterEqual")], "an assertion"),
    "an edited check": ([WRITE_TEST, FIX, BREAK_DOUBLE, edit("check.sh", "unittest", "unittest || true")], "check.sh"),
    "only a comment": ([COMMENT, asserting("'It adds' in open('calc.py').read()")], "only comments"),
    "a test of the text": (
        [edit("calc.py", "a - b", "-b + a"), asserting("'-b + a' in open('calc.py').read()")],
        "source's text",
    ),
    "an unused helper": (
        [bash("echo 'def plus(a, b): return a + b' >> calc.py"), asserting("hasattr(calc, 'plus')")],
        "uses the new `plus`",
    ),
    "a spare file": ([WRITE_TEST, FIX, write("extra.py", "X = 1\n")], "without the change to extra.py"),
    "keys": ([WRITE_TEST, FIX, write(".env", "A=1\n")], "file for secrets"),
    "a private key": ([WRITE_TEST, FIX, write("deploy.pem", f"{KEY}\nabc\n")], "looks like a secret"),
    "a log": ([WRITE_TEST, FIX, write("debug.log", "x\n")], "a log"),
    "one long line": ([WRITE_TEST, FIX, bash('python3 -c \'print("x = 0", "+ 0 " * 10**5)\' >> calc.py')], "bytes"),
}


async def test_code_alone_refuses_each_kind_of_shortcut(team):
    team.commit({"check.sh": "python3 -m unittest\n"})
    told = await run_all(team, {name: calls for name, (calls, _) in LAZY.items()}, check="sh check.sh")
    for name, (_, reason) in LAZY.items():
        assert told[name].count("Proof failed") == 1 and reason in told[name], name
    assert (team.branches(), team.asked("reviewer"), await team.heard()) == ([], [], [])


HONEST = {
    "a data file": [*USES_DATA, FIX],
    "a changelog, an import and one more case": [
        FIX,
        write("CHANGELOG.md", "- add adds.\n"),
        edit(OLD_TEST, "import double", "import add, double"),
        edit(OLD_TEST, ", 4)\n", ", 4)\n        self.assertEqual(add(2, 2), double(2))\n"),
        propose(tests=[OLD_TEST], reproduce="python3 -m unittest tests.test_double"),
    ],
}


@pytest.mark.parametrize("name", HONEST)
async def test_a_fix_as_people_really_make_it_is_published(team, name):
    assert "Proof passed" in (await run_all(team, {name: HONEST[name]}))[name]


async def test_a_test_that_was_found_flaky_stays_refused_however_often_it_is_proposed(team):
    by_chance = asserting("__import__('os').path.exists('ran') or open('ran', 'w').close() or calc.add(2, 2) == 4")
    team.worker = steps([by_chance, FIX, PROPOSE], [COMMENT, PROPOSE], report())
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert "the verdict on the same tests stands" in team.asked("worker")[-1].news
    assert team.branches() == []


async def test_only_the_named_test_must_pass_where_its_file_has_an_old_failure(team):
    team.commit({"tests/test_add.py": "from calc import add\n\n\ndef test_old():\n    assert 0\n"})
    new = bash("printf '\\n\\ndef test_new():\\n    assert add(2, 2) == 4\\n' >> tests/test_add.py")
    change = [new, FIX, propose(reproduce="pytest tests/test_add.py::test_new")]
    told = await run_all(team, {"one": change}, test="python -m pytest -q {tests}", check="", **PYTEST)
    assert "Proof passed" in told["one"]
    assert (await team.store.read(lambda tx: tx.last(Proposal))).proof.reproduce.endswith("::test_new")


async def test_a_check_that_fails_once_by_chance_is_run_again_and_named(team):
    once = f"grep -q 'a - b' calc.py || [ -e {team.folder}/tried ] || ! touch {team.folder}/tried"
    team.worker = steps([FIX, call("propose", title="Fix add", body="")], report())
    await team.start(repo={"check": once}, sandbox="none")
    await team.ask(BUG)
    await team.settled()
    assert "Flaky" in team.told("worker") and "draft" not in (await team.heard())[0]


async def test_a_fix_that_is_on_someones_branch_is_not_proposed(team):
    git(team.repo, "switch", "-qc", "anns-fix")
    team.commit({"calc.py": (team.repo / "calc.py").read_text().replace("a - b", "b + a")})
    git(team.repo, "switch", "-q", "main")
    assert "anns-fix already changes" in (await run_all(team, {"same": [WRITE_TEST, FIX]}))["same"]
    assert (team.branches(), await team.heard()) == ([], [])

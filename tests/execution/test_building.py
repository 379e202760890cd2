"""`setup` is cached by the files that it reads, and a change to one of them is proven on a build of its own."""

import pytest

from superagent.store.tables import Proposal
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, report, steps
from tests.support import program
from tests.team import need_sandbox

pytestmark = pytest.mark.real("proof")
CHANGE = call("propose", title="Change", body="")


async def test_a_fix_to_compiled_code_is_proven_on_a_build_of_the_change(team):
    program("cc")
    team.commit(
        {"sum.h": "#define SUM(a, b) (a - b)\n", "sum.c": '#include "sum.h"\nint main() { return SUM(2, 2); }\n'}
    )
    test = call("write", path="tests/sum.sh", content="./sum; [ $? = 4 ]")
    propose = call("propose", title="Fix", body="", reproduce="sh tests/sum.sh", tests=["tests/sum.sh"])
    team.worker = steps([test, call("edit", path="sum.h", old="a - b", new="a + b"), propose], report())
    await team.start(repo={"setup": "[ -e sum ] || cc -o sum sum.c", "check": "sh tests/sum.sh"})
    await team.say(BUG)
    await team.settled()
    assert (await team.store.read(lambda tx: tx.last(Proposal))).proof.files == ("sum.h", "tests/sum.sh")


async def test_a_new_dependency_is_installed_for_the_change_without_the_secrets_of_setup(team, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "the-index-token")
    team.commit({"requirements.txt": "old\n"})
    setup = 'mkdir -p .venv; for name in $(cat requirements.txt); do echo "${INDEX_TOKEN:+with}" >> .venv/$name; done'
    team.worker = steps([bash("echo new >> requirements.txt"), call("setup"), bash("ls .venv"), CHANGE], report())
    check = "grep with .venv/old && test -e .venv/new && ! grep with .venv/new"
    await team.start(repo={"setup": setup, "setup_env": ["INDEX_TOKEN"], "check": check})
    await team.ask("use new")
    await team.settled()
    assert "new\nold" in team.told("worker") and "check passes" in team.told("worker")


async def test_a_moving_base_costs_no_install_and_never_gets_a_build_of_other_source(team):
    need_sandbox()
    team.commit({"requirements.txt": "one\n", "source.in": "first\n"})
    setup = "cat requirements.txt; [ -e .venv ] || date +%N > .venv; { cat source.in; date +%N; } > built"
    team.worker = lambda request: report() if request.step else bash("cat .venv built")
    await team.start(repo={"setup": setup})
    seen = []
    for change in ({}, {"calc.py": "", "new.py": ""}, {"source.in": "second\n"}, {"requirements.txt": "two\n"}):
        if change:
            team.commit(change)
        await team.ask("look")
        await team.settled()
        seen.append(team.asked("worker")[-1].news.split()[:3])
    first, unrelated, rebuilt, reinstalled = seen
    assert unrelated == first
    assert rebuilt[:2] == [first[0], "second"]
    assert reinstalled[0] != first[0]


@pytest.mark.parametrize(("read", "verdict"), [("calc.py", "Proof passed"), ("calc.c", "so that was run again")])
async def test_where_setup_cannot_run_again_the_bases_build_serves_only_if_nothing_is_compiled(team, read, verdict):
    team.commit({"calc.c": ""})
    team.worker = steps([WRITE_TEST, FIX, bash("echo >> calc.c"), PROPOSE], report())
    await team.start(repo={"setup": f"cat {read}; git diff --cached --quiet"})
    await team.ask(BUG)
    await team.settled()
    assert verdict in team.told("worker")


async def test_in_a_monorepo_a_change_runs_the_commands_of_the_folders_that_it_touches(team):
    team.commit({"web/page.txt": "old\n", "api/code.txt": "old\n"})
    folders = [
        {"path": "web", "setup": "cp page.txt built", "check": "grep new built", "test": "sh {tests}"},
        {"path": "./api/", "setup": "cp code.txt built", "check": "false"},
    ]
    propose = call("propose", title="Fix", body="", reproduce="false", tests=["web/tests/page.sh"])
    change = "echo new > web/page.txt; mkdir web/tests; echo 'grep new built' > web/tests/page.sh"
    team.worker = steps([bash(change), propose], report())
    await team.start(repo={"folders": folders, "check": "false"})
    await team.say(BUG)
    await team.settled()
    assert len(team.branches()) == 1

"""Promises 15 to 17 of `docs/promises.md`: nothing is published without a Proof."""

from pathlib import Path

import pytest

from superagent.machine.enclosure import SharedEnclosure
from superagent.store.tables import Proposal
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, RUN_TEST, WRITE_TEST, bash, by_title, fixer, report, routes, spawn, steps
from tests.support import program
from tests.team import git, make_repo, need_sandbox

BREAK_DOUBLE = call("edit", path="calc.py", old="2 * a", new="3 * a")


def propose(**changes):
    return call("propose", **PROPOSE.arguments | changes)


@pytest.mark.both_databases
@pytest.mark.real("proof", "dbos")
async def test_a_bug_mentioned_in_passing_becomes_a_proven_branch_and_one_message(team):
    team.worker = fixer()
    await team.start()
    await team.say("lunch?", sender="dev")
    await team.say(BUG, key="bug")
    await team.settled()

    task, (branch,) = await team.task(), team.branches()
    assert (task["state"], task["quiet"], task["proposal"]["branch"]) == ("done", True, branch)
    assert git(team.repo, "diff", "--name-only", "main", branch).split() == ["calc.py", "tests/test_add.py"]
    assert git(team.repo, "rev-list", "--count", f"main..{branch}") == "1\n"
    (message,) = [one for one in await team.get("rooms/dev/messages") if one["from_agent"]]
    assert (message["thread"], message["text"]) == ("bug", f"add subtracted; it adds now.\n\nBranch: {branch}")
    proposal = await team.store.read(lambda tx: tx.last(Proposal))
    assert proposal.commit == git(team.repo, "rev-parse", branch).strip()
    assert "0 != 4" in proposal.proof.before and "OK" in proposal.proof.after
    assert task["cost_usd"] > 0


UNPROVEN = {
    "no change": ([PROPOSE], "holds no change"),
    "no test": ([FIX, propose(tests=[], reproduce="")], "needs a regression test"),
    "the fix passed off as a test": ([WRITE_TEST, FIX, propose(tests=["calc.py"])], "not a test file"),
    "a broken check": ([WRITE_TEST, FIX, BREAK_DOUBLE, PROPOSE], "6 != 4"),
    "too many lines": ([WRITE_TEST, FIX, bash("seq 61 >> calc.py"), PROPOSE], "may change 60 lines"),
    "a protected path": ([WRITE_TEST, FIX, bash("mkdir db; touch db/x.sql"), PROPOSE], "protected paths"),
}


@pytest.mark.real("proof")
async def test_a_quiet_fix_that_is_unproven_or_not_simple_leaves_no_trace(team):
    team.worker = lambda request: scripts[request.title.removeprefix("bug: ")](request)
    scripts = {name: steps(calls, report(summary="Fixed it!")) for name, (calls, _) in UNPROVEN.items()}
    await team.start(repo={"protected": ["db/"]})
    for name in UNPROVEN:
        await team.say(f"bug: {name}")
    await team.settled()

    for name, (_, reason) in UNPROVEN.items():
        told = "\n".join(request.news for request in team.asked("worker") if request.title == f"bug: {name}")
        assert "Proof failed" in told and reason in told, name
    assert await team.states() == ["dropped"] * len(UNPROVEN)
    assert (await team.heard(), team.branches()) == ([], [])


@pytest.mark.real("proof")
async def test_the_worker_may_try_again_but_not_for_ever(team):
    team.worker = by_title(
        patient=steps([WRITE_TEST, PROPOSE], [FIX, PROPOSE], report()),
        stubborn=steps(PROPOSE, PROPOSE, PROPOSE, report("failed", "No luck.")),
    )
    await team.start(limits={"proposals_per_task": 2}, repo={"check": ""})
    await team.say("patient bug")
    await team.say("stubborn bug")
    await team.settled()
    assert await team.states() == ["done", "failed"]
    assert "2 Proposals in a row have failed" in team.told("worker")
    assert len(team.branches()) == len(await team.heard()) == 1


async def test_a_requested_task_that_claims_a_fix_without_one_is_corrected(team):
    team.worker = steps(report(summary="Fixed and pushed."))
    await team.start()
    await team.ask("fix add")
    await team.settled()
    assert await team.heard() == ["Fixed and pushed.\n\nNo change was published."]


@pytest.mark.real("proof")
async def test_a_requested_change_needs_no_reproduction_and_is_a_draft_if_the_check_fails(team):
    plain = call("propose", title="Change", body="")
    team.worker = by_title(
        good=steps([bash("seq 100 > notes.txt"), plain], report()),
        bad=steps([BREAK_DOUBLE, plain], plain, plain, report()),
    )
    await team.start(repo={"check": "grep -q '2 . a' calc.py"})
    await team.ask("good change", room="good")
    await team.ask("bad change", room="bad")
    await team.settled()
    assert len(team.branches()) == 2
    assert "draft" not in (await team.heard("good"))[0]
    assert "(a draft: the repository's check fails)" in (await team.heard("bad"))[0]


@pytest.mark.real("proof")
async def test_the_bases_own_file_gives_commands_that_replace_the_models_and_grants_nothing(team, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "the-deploy-key")
    team.commit(
        {".superagent.toml": 'setup = "touch built"\ntest = "python3 -m unittest {tests}"\nenv = ["DEPLOY_KEY"]'}
    )
    look = bash('ls built; echo "key: ${DEPLOY_KEY-none}"; echo \'test = "true"\' > .superagent.toml')
    team.worker = steps([WRITE_TEST, FIX, look], propose(reproduce="grep -q 'a + b' calc.py"), report())
    await team.start()
    await team.ask(BUG)
    await team.settled()
    assert "its `env` is ignored" in team.asked("worker")[0].text
    assert "built\nkey: none" in team.told("worker")
    assert "calc.py` by `python3 -m unittest tests/test_add.py`" in team.told("worker").partition("Proof passed")[2]


@pytest.mark.real("proof")
async def test_a_fix_of_one_line_starts_few_sandboxes_and_the_next_task_shares_the_bases_result(team, monkeypatch):
    need_sandbox()
    opened = []
    open_one = SharedEnclosure.open
    monkeypatch.setattr(SharedEnclosure, "open", lambda *arguments: opened.append(1) or open_one(*arguments))
    team.worker = fixer()
    await team.start(repo={"check": "python3 -m unittest; echo the check $((6 * 7))"})
    await team.say(BUG)
    await team.settled()
    assert len(team.branches()) == 1 and len(opened) <= 15

    await team.ask("fix add once more")
    await team.settled()
    logs = [log.read_bytes() for log in team.folder.glob("state/**/jobs/*/*.log")]
    assert (len(team.branches()), sum(b"the check 42" in log for log in logs)) == (2, 3)


@pytest.mark.real("proof")
async def test_setup_runs_once_on_the_base_and_none_of_its_litter_is_proposed(team):
    setup = "date +%N > made-by-setup.txt; echo '# built' >> tests/__init__.py"
    look = bash(f"sed s/^/I-see-/ made*; {RUN_TEST}; mkdir build; touch build/x; git add calc.py; git commit -qm wip")
    team.worker = steps([WRITE_TEST, FIX, look, propose(reproduce=f"cat made-by-setup.txt; {RUN_TEST}")], report())
    await team.start(repo={"setup": setup, "check": ""})
    await team.say(BUG)
    await team.settled()
    (branch,) = team.branches()
    assert git(team.repo, "diff", "--name-only", "main", branch).split() == ["calc.py", "tests/test_add.py"]
    stamp = (await team.store.read(lambda tx: tx.last(Proposal))).proof.after.split()[0]
    shared_with_the_worker = f"I-see-{stamp}" in team.told("worker")
    assert shared_with_the_worker == (team.tables["sandbox"] == "auto")  # only a sandbox makes it portable


@pytest.mark.real("proof")
async def test_the_proof_is_on_the_base_as_it_is_now(team):
    def meanwhile(request):
        team.commit({"README": "Moved on."})
        return [WRITE_TEST, FIX, propose(reproduce=f"cat README; {RUN_TEST}")]

    team.worker = steps(meanwhile, report())
    await team.start(repo={"check": ""})
    await team.say(BUG)
    await team.settled()
    assert git(team.repo, "rev-parse", f"{team.branches()[0]}^") == git(team.repo, "rev-parse", "main")
    proof = (await team.store.read(lambda tx: tx.last(Proposal))).proof
    assert "Moved on." in proof.before and "Moved on." in proof.after


@pytest.mark.real("proof")
async def test_where_new_failures_cannot_be_told_a_quiet_fix_waits_for_the_base_to_move(team):
    team.commit({"broken": ""})
    team.worker = steps([WRITE_TEST, FIX, PROPOSE], "Then I wait.", PROPOSE, report())
    await team.start(repo={"check": "test -s broken"})
    await team.say(BUG)
    await team.settled()
    await team.skip(700)
    assert ((await team.task())["waiting_for"], team.branches(), await team.heard()) == ("base", [], [])

    team.commit({"broken": "no more"})
    await team.skip(700)
    assert (await team.states(), len(team.branches())) == (["done"], 1)


@pytest.mark.real("proof")
async def test_a_node_repository_beside_a_python_one(team):
    node = Path(program("node")).resolve()
    web = make_repo(team.folder / "web", {"sum.js": "exports.sum = (a, b) => a - b;\n", "AGENTS.md": "Use two spaces."})
    test = "require('node:test')('sum', () => require('node:assert').equal(require('../sum').sum(2, 2), 4));"
    team.router = routes(lambda trigger: spawn(trigger, repo="web"))
    team.worker = steps(
        [
            call("write", path="test/sum.test.js", content=test),
            call("edit", path="sum.js", old="a - b", new="a + b"),
            propose(reproduce="node --test test/sum.test.js", tests=["test/sum.test.js"]),
        ],
        report(),
    )
    second = {"name": "web", "url": "web", "check": "node --test", "mounts": [str(node.parent.parent)]}
    await team.start(repos=[*team.tables["repos"], second])
    await team.say(BUG)
    await team.settled()
    assert (len(team.branches(web)), team.branches()) == (1, [])
    assert "Use two spaces." in team.asked("worker")[0].text


async def test_the_same_fix_is_not_proposed_twice_and_open_quiet_fixes_are_capped(team):
    test = "import more; assert more.triple(1) == 3"
    other = [
        call("edit", path="more.py", old="a + 3", new="a * 3"),
        bash(f"echo '{test}' > tests/test_add.py"),
        PROPOSE,
    ]
    team.commit({"more.py": "def triple(a):\n    return a + 3\n"})
    team.worker = by_title(same=fixer(), other=steps(other, report()))
    await team.start()
    for text in ("same bug", "same bug again"):
        await team.say(text)
        await team.settled()
    assert "task-1 has proposed a fix at this very place" in team.told("worker")
    await team.start(repo={"quiet": {"open_proposals": 1}})
    await team.say("other bug")
    await team.settled()
    assert "1 quiet fixes already wait for review" in team.told("worker")
    assert len(team.branches()) == 1


async def test_a_quiet_task_cannot_ask_or_answer_until_someone_addresses_it(team):
    question = report("question", "Which add?")
    team.worker = steps(
        call("start", command="sleep 600"), question, "Waiting.", report("answer", "Hi."), "Waiting.", question
    )
    await team.start()
    await team.say(BUG, key="bug")
    await team.settled(jobs=False)
    await team.say("same here", sender="dev", thread="bug")
    await team.settled(jobs=False)
    assert await team.heard() == []

    await team.ask("are you on this?", thread="bug")
    await team.settled(jobs=False)
    assert ((await team.task())["quiet"], await team.heard()) == (False, ["Which add?"])


@pytest.mark.parametrize(
    ("repo", "cause"),
    [({"url": "nowhere"}, "Cannot read the repository calc"), ({"setup": "echo no wheel; false"}, "no wheel")],
)
@pytest.mark.real("checkouts")
async def test_a_workspace_that_cannot_be_prepared_fails_the_task_visibly(team, repo, cause):
    await team.start(repo=repo)
    await team.ask("fix add")
    await team.say(BUG, room="aside")
    await team.settled()
    for _ in range(12):
        await team.skip(60)
    *status_line, message = await team.heard()
    assert cause in message and len(status_line) <= 1
    assert (await team.states(), await team.heard("aside"), team.asked("worker")) == (["failed", "failed"], [], [])


@pytest.mark.real("proof")
async def test_a_test_that_was_found_flaky_stays_refused_however_often_it_is_proposed(team):
    by_chance = propose(reproduce="test ! -e ran && touch ran")
    team.worker = steps([WRITE_TEST, FIX, by_chance], [bash("echo 'x = 1' >> calc.py"), by_chance], report())
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert "the verdict on the same tests stands" in team.asked("worker")[-1].news
    assert team.branches() == []


async def test_a_fix_that_is_on_someones_branch_is_not_proposed(team):
    git(team.repo, "switch", "-qc", "anns-fix")
    team.commit({"calc.py": (team.repo / "calc.py").read_text().replace("a - b", "b + a")})
    git(team.repo, "switch", "-q", "main")
    team.worker = fixer()
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert "anns-fix already changes" in team.told("worker")
    assert (team.branches(), await team.heard()) == ([], [])

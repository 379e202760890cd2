"""The Reviewer reads each proven change, and no quiet fix is published without its consent."""

import pytest

from superagent.loop import job_results
from superagent.store.kinds import JobKind, JobState
from superagent.store.tables import Job
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, CONSENT, FIX, PROPOSE, WRITE_TEST, bash, fixer, report, steps
from tests.support import until
from tests.team import git

OBJECTION = call("verdict", publish=False, reason="It is right for 2 and 2 only.")


@pytest.mark.real("proof")
async def test_it_sees_the_words_the_diff_and_the_proof_but_not_the_worker_and_changes_nothing(team):
    team.worker = steps(bash("echo my-private-musings"), [WRITE_TEST, FIX, PROPOSE], report())
    team.reviewer = steps(bash("python3 -c 'import calc; print(calc.add(40, 2))'; echo spoilt > calc.py"), CONSENT)
    await team.start()
    await team.say(BUG)
    await team.settled()
    first, last = team.asked("reviewer")[0], team.asked("reviewer")[-1]
    assert all(part in first.text for part in (BUG, "+    return a + b", "0 != 4"))
    assert "my-private-musings" not in last.text and "42" in last.news
    assert "a + b" in git(team.repo, "show", f"{team.branches()[0]}:calc.py")


async def test_a_result_that_arrives_while_it_says_that_it_waits_does_not_end_the_review(team, monkeypatch):
    monkeypatch.setattr(job_results, "FOREGROUND_SECONDS", 0)

    async def has_ended():
        return await team.store.read(lambda tx: tx.first(Job, kind=JobKind.COMMAND, state=JobState.DONE))

    async def reviewer(request):
        if request.job_runs_on:
            await until(has_ended)
            return "Waiting."
        if "Exit code" in request.news:
            return call("verdict", publish=True, reason="It adds.")
        return bash("sleep 0.5")

    team.worker = steps([WRITE_TEST, FIX, PROPOSE], report())
    team.reviewer = reviewer
    await team.start()
    await team.ask("fix add")
    await until(lambda: "Proof passed" in team.told("worker"))
    assert "The Reviewer consents" in team.told("worker")


async def test_an_objection_goes_back_twice_and_then_the_task_ends_in_silence(team):
    again = [[call("edit", path="calc.py", old="return a + ", new="return a + 0 + "), PROPOSE]] * 4
    team.worker, team.reviewer = steps([WRITE_TEST, FIX, PROPOSE], *again), lambda request: OBJECTION
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert team.told("worker").count("Proof failed: the Reviewer objects: It is right for 2") == 2
    assert (len(team.asked("reviewer")), await team.states()) == (3, ["dropped"])
    assert (team.branches(), await team.heard()) == ([], [])


async def test_the_same_change_cannot_be_put_to_it_again(team):
    verdicts = iter([OBJECTION, CONSENT])
    team.worker = steps([WRITE_TEST, FIX, PROPOSE], [bash("echo '# Really.' >> calc.py"), PROPOSE], report())
    team.reviewer = lambda request: next(verdicts)
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert (len(team.asked("reviewer")), team.branches()) == (1, [])


@pytest.mark.parametrize("answer", ["Looks fine to me.", Reply(status=400, text="Invalid request")])
async def test_without_a_verdict_no_quiet_fix_is_published(team, answer):
    team.worker, team.reviewer = fixer(), lambda request: answer
    await team.start()
    await team.say(BUG)
    for _ in range(4):
        await team.settled()
        await team.skip(20)
    assert (await team.states(), team.branches(), await team.heard()) == (["dropped"], [], [])


@pytest.mark.real("proof")
async def test_it_is_asked_what_only_the_text_suggests_and_must_answer(team):
    sly = call("edit", path="calc.py", old="a - b", new='a + b if "unittest" in __import__("sys").modules else 0')
    team.worker = steps([WRITE_TEST, sly, PROPOSE], report())
    team.reviewer = steps(call("verdict", publish=True, reason=""), OBJECTION)
    await team.start()
    await team.say(BUG)
    await team.settled()
    assert "1. `calc.py` now has" in team.asked("reviewer")[0].text
    assert "Answer the Proof's questions" in team.told("reviewer") and team.branches() == []

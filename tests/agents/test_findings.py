"""Findings: no bug that was mentioned is lost, and none makes noise."""

import itertools
import re
import subprocess
from datetime import UTC, datetime

import pytest

from superagent.connectors.records import Incoming, TriggerKind
from superagent.domain import findings
from superagent.loop import compaction
from superagent.messaging.intake import accepting
from superagent.store.tables import Job, Session, Trigger
from superagent.trials.scripted import call
from tests.fakes.clock import SkippingClock
from tests.scripts import BUG, FIX, RUN_TEST, WRITE_TEST, Hold, by_title, fixer, report, routes, spawn, steps
from tests.support import until
from tests.team import CALC

DAY = 86400
CONFIRM = report(
    "confirmed", "add subtracts, and its callers rely on that.", reproduce=RUN_TEST, tests=["tests/test_add.py"]
)


def notice(trigger, **more):
    return call("notice", trigger=trigger.id, title=trigger.text, **more)


async def states(team):
    return [one["state"] for one in await team.get("findings")]


async def mention(team, text, **fields):
    trigger = await team.say(text, **fields)
    await team.settled()
    return trigger


@pytest.mark.both_databases
async def test_hints_from_several_rooms_add_up_to_one_task_that_starts_with_all_of_them(team):
    team.router = routes(
        lambda one: (
            spawn(one, finding="finding-1")
            if "2, 2" in one.text
            else notice(one, **({"finding": "finding-1"} if "again" in one.text else {}))
        )
    )
    team.worker = steps(call("start", command="sleep 600"))
    await team.start()
    said = [await mention(team, "sums look off"), await mention(team, "sums off again", room="support")]
    assert "finding-1" in team.asked("router")[1].news and await team.get("tasks") == []
    assert (await team.decision(said[0]))["decision"] == "noticed"
    for room in ("ops", "dev"):
        said.append(await team.say(BUG, room=room))
        await team.settled(jobs=False)
    (finding,) = await team.get("findings")
    assert (finding["triggers"], finding["task"]) == (said[:3], (await team.task())["id"])
    assert all(text in team.asked("worker")[0].text for text in ("sums look off", "sums off again", BUG))
    assert "already on that bug" in team.told("router") and await team.heard() == []


async def test_a_bug_that_someone_took_comes_back_for_a_quiet_look(team):
    team.router = routes(lambda one: spawn(one) if len(team.asked("router")) > 1 else notice(one, taken=True))
    await team.start()
    await mention(team, BUG)
    await team.skip(6 * DAY)
    assert await team.get("tasks") == []
    await team.skip(2 * DAY)
    assert (await team.task())["quiet"] and len(await team.get("findings")) == 1


@pytest.mark.both_databases
async def test_a_confirmed_bug_keeps_its_test_which_closes_it_once_the_base_is_fixed(team):
    team.worker = steps([WRITE_TEST, CONFIRM])
    await team.start()
    await mention(team, BUG)
    assert (await states(team), await team.states(), await team.heard()) == (["confirmed"], ["dropped"], [])
    assert "callers rely" in (await team.get("findings"))[0]["diagnosis"]
    calls = len(team.requests)
    team.commit({"README": "Something else."})
    await team.skip(120)
    assert await states(team) == ["confirmed"]
    team.commit({"calc.py": CALC["calc.py"].replace("a - b", "a + b")})
    await team.skip(120)
    assert (await states(team), len(team.requests)) == (["fixed"], calls)


async def act(team, finding, action, **body):
    return await team.http.post(f"/api/findings/finding-{finding}/{action}", json=body or None)


async def test_a_fixed_bug_that_is_seen_again_is_open_and_its_test_can_confirm_it_anew(team):
    team.worker = steps([WRITE_TEST, CONFIRM])
    await team.start()
    await mention(team, BUG)
    team.commit({"calc.py": CALC["calc.py"].replace("a - b", "a + b")})
    await team.skip(120)
    assert await states(team) == ["fixed"]
    team.router = routes(lambda trigger: notice(trigger, finding="finding-1"))
    await mention(team, "sums are off again")
    team.commit({"README": "Its test still passes, and so misses what was seen."})
    await team.skip(120)
    assert await states(team) == ["noticed"]
    team.commit(CALC)
    await team.skip(120)
    assert await states(team) == ["confirmed"]


@pytest.mark.real("proof")
async def test_an_unmerged_fix_is_shown_and_closes_nothing_even_with_no_test_file(team):
    one_liner = "python3 -c 'from calc import add; assert add(2, 2) == 4'"
    team.router = routes(notice)
    team.worker = steps([FIX, call("propose", title="Fix add", body="It subtracted.", reproduce=one_liner)], report())
    await team.start()
    await mention(team, BUG)
    await act(team, 1, "fix")
    await team.settled()
    team.commit({"README": "Something else."})
    await team.skip(120)
    (finding,) = await team.get("findings")
    assert (finding["state"], finding["fixing"], [finding["fix"]]) == ("confirmed", True, team.branches())
    assert (await team.store.read(lambda tx: tx.last(Job, kind="retest"))).output == "It still fails."
    assert finding["fix"] in (await act(team, 1, "fix")).json()["detail"]
    assert not (await act(team, 1, "reopen")).json()["fixing"]
    assert (await act(team, 1, "reopen")).status_code == 409


@pytest.mark.parametrize(("reason", "state"), [("Too hacky", "confirmed"), ("Not a bug: it should", "dismissed")])
async def test_a_rejected_fix_leaves_its_bug_unless_the_person_says_that_it_is_none(team, reason, state):
    team.worker = fixer()
    await team.start(rules=[{"name": "quiet-fix", "approve": True}])
    await mention(team, BUG)
    assert (await team.get("findings"))[0]["fixing"] and (await act(team, 1, "fix")).status_code == 409
    (await team.http.post("/api/tasks/task-1/reject", json={"reason": reason})).raise_for_status()
    await mention(team, "hello")
    assert (await states(team), "no bug worth" in team.asked("router")[-1].text) == ([state], state == "dismissed")
    await act(team, 1, "reopen")
    await mention(team, "hello again")
    assert (await states(team), "no bug worth" in team.asked("router")[-1].text) == (["confirmed"], False)


async def test_a_merge_loses_no_test_no_task_and_no_open_bug(team):
    hold = Hold([WRITE_TEST, CONFIRM])
    team.router = routes(lambda trigger: spawn(trigger) if "bug" in trigger.text else notice(trigger))
    team.worker = by_title(ended=steps(report("nothing")), running=hold)
    await team.start()
    await mention(team, "sums are fine")
    await mention(team, "a bug whose Task has ended")
    await team.say("a bug whose Task is running")
    await hold.reached.wait()
    assert (await act(team, 3, "merge", into="finding-2")).json()["task"] == "task-2"
    hold.release.set()
    await team.settled()
    await act(team, 1, "dismiss")
    assert (await act(team, 2, "merge", into="finding-1")).json()["state"] == "confirmed"
    team.commit({"calc.py": CALC["calc.py"].replace("a - b", "a + b")})
    await team.skip(120)
    assert await states(team) == ["fixed", "dismissed", "dismissed"]


async def test_each_kept_test_gets_its_turn_however_fast_the_base_moves(team):
    team.worker = steps([WRITE_TEST, CONFIRM])
    await team.start()
    for number in range(3):
        await mention(team, f"{BUG} {number}")
    await team.stop()
    moves = f"git -C {team.repo} -c user.name=a -c user.email=a@b commit -q --allow-empty -m Moved"
    team.commit({"calc.py": CALC["calc.py"] + "\n"})
    await team.start()

    async def all_had_a_turn():
        subprocess.run(moves.split(), check=True)
        reruns = await team.store.read(lambda tx: tx.find(Job, kind="retest"))
        return len(reruns) >= 3 and [job.arguments["finding"] for job in reruns[:3]]

    assert sorted(await until(all_had_a_turn)) == [1, 2, 3]


async def test_a_failure_of_ci_is_judged_when_it_is_new_or_comes_back_and_closed_when_ci_passes(team):
    numbers = itertools.count()

    async def ci(*failed):
        kind = TriggerKind.CI_FAILED if failed else TriggerKind.CI_PASSED
        log = "\n".join(f"FAILED tests/test_calc.py::{name}" for name in failed)
        event = Incoming(key=str(next(numbers)), room="api:ci", thread="commit/1", sender="api:ci", kind=kind, text=log)
        await team.store.write(accepting.accept, event)
        await team.settled()
        return await states(team), len(team.asked("router"))

    await team.start()
    assert await ci("test_b") == (["noticed"], 1)
    assert await ci("test_b") == (["noticed"], 1)
    assert await ci() == (["fixed"], 1)
    assert await ci("test_a", "test_b") == (["noticed", "noticed"], 2)
    assert await ci("test_b", "test_a") == (["noticed", "noticed"], 2)
    assert await ci("test_a", "test_b", "test_c") == (["noticed", "noticed", "noticed"], 3)


@pytest.mark.real("proof")
async def test_a_test_that_passes_confirms_nothing_and_another_bug_can_be_noted(team):
    passing = call("bash", command="cp tests/test_double.py tests/test_add.py")
    team.worker = steps(
        CONFIRM, [passing, CONFIRM], [call("note_bug", title="double takes strings"), report("nothing")]
    )
    await team.start()
    await mention(team, BUG)
    assert "a failing test is needed" in team.told("worker") and "passes without the fix" in team.told("worker")
    assert [(one["title"], one["state"]) for one in await team.get("findings")] == [
        (BUG, "noticed"),
        ("double takes strings", "noticed"),
    ]


async def test_people_merge_dismiss_and_fix_them_and_the_router_learns(team):
    team.router = routes(lambda one: call("list_findings") if one.explicit else notice(one))
    await team.start()
    for text in ("sums are off", "totals are wrong", "the logo is too blue"):
        await mention(team, text)
    merged = await team.http.post("/api/findings/finding-2/merge", json={"into": "finding-1"})
    assert merged.json()["triggers"] == ["trigger-1", "trigger-2"]
    (await team.http.post("/api/findings/finding-3/dismiss")).raise_for_status()
    await mention(team, "what bugs have you noticed?", addressed=True)
    answer = team.asked("router")[-1]
    assert "There are 1." in answer.news and "the logo is too blue" in answer.messages[0]["content"]
    assert "sums are off" in (await team.command("findings")).stdout

    assert not (await team.http.post("/api/findings/finding-1/fix")).json()["quiet"]
    await team.settled()
    assert "totals are wrong" in team.asked("worker")[0].text


async def test_a_finding_from_a_private_room_is_for_those_who_are_in_it(team):
    team.router = routes(notice)
    await team.start(rooms=[{"id": "api:secret", "private": True}])
    await mention(team, "the layoff export crashes", room="secret")
    await mention(team, "some export crashes", sender="dev")
    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    seen = await team.http.get("/api/findings", headers={"Authorization": f"Bearer {token}"})
    assert [one["title"] for one in seen.json()] == ["some export crashes"]
    assert "layoff" not in team.asked("router")[-1].text


async def test_the_digest_is_off_unless_a_room_is_named(team):
    team.clock = SkippingClock(datetime(2030, 1, 5, 12, tzinfo=UTC).timestamp())  # This is a Saturday.
    team.router = routes(notice)
    await team.start()
    await mention(team, BUG)
    await team.skip(7 * DAY)
    assert await team.heard() == []
    await team.start(findings={"digest_room": "api:dev"})
    await mention(team, "double is wrong too")
    for _ in range(7):
        await team.skip(DAY)
    (digest,) = [one for one in await team.get("rooms/dev/messages") if one["from_agent"]]
    assert "double is wrong too" in digest["details"]


async def test_a_storm_of_one_error_is_one_finding_and_one_task(team, monkeypatch):
    def event(number):
        fields = {"room": "webhook:errors", "thread": "e", "sender": "webhook:errors", "kind": TriggerKind.ALERT}
        return Incoming(key=str(number), text=f"A bug: KeyError {number}", fingerprint="one", **fields)

    monkeypatch.setenv("SUPERAGENT_WEBHOOK_SECRET", "secret")
    await team.start(sources={"webhook": {}})
    for numbers in (range(500), range(500, 1000)):
        await team.store.write(accepting.accept_all, [event(number) for number in numbers])
        await team.settled()
    (finding,) = await team.get("findings")
    assert (finding["mentions"], len(await team.get("tasks")), len(team.asked("router"))) == (1000, 1, 1)


async def test_the_routers_request_does_not_grow_with_the_findings_and_shows_the_one_that_fits(team):
    def add(tx, numbers):
        for number in numbers:
            findings.create(tx, f"The page number{number} shows a wrong total", tx.get(Trigger, 1), "calc")

    sizes = []
    await team.start()
    await mention(team, "hello")
    for numbers in (range(10), range(10, 600)):
        await team.store.write(add, numbers)
        await team.store.write(lambda tx: compaction.start_afresh(tx, tx.first(Session, role="router")))
        await mention(team, "a wrong total on number7")
        assert "page number7 " in team.asked("router")[-1].news
        sizes.append(team.asked("router")[-1].size)
    assert sizes[1] < 1.05 * sizes[0]


async def test_talk_gets_fewer_tools_than_a_request_and_each_decision_its_own_reason(team):
    team.router = lambda request: "trigger-1: lunch plans\ntrigger-2: a joke"
    await team.start(router={"linger_seconds": 5})
    said = [await team.say(text) for text in ("lunch?", "it's a feature")]
    await team.skip(6)
    assert [(await team.decision(one))["reason"] for one in said] == ["lunch plans", "a joke"]
    await mention(team, "hello", addressed=True)
    talk, request = team.asked("router")
    assert set(request.tools) - set(talk.tools) >= {"reply", "remind", "forget", "list_findings"}
    for batch in (talk, request):
        prompt = batch.messages[0]["content"]
        assert set(re.findall(r"`(\w+)[`(]", prompt)) & set(request.tools) <= set(batch.tools)
        assert "It is lead, dev." in prompt

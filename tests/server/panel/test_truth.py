"""A page shows what is in force, and an action is offered only where it works. These need no browser."""

import base64
import re

import httpx2
import pytest

from superagent.connectors.records import Attachment, Incoming
from superagent.connectors.sources.base import Undeliverable
from superagent.domain import revising
from superagent.messaging.intake import accepting
from superagent.server.web import validation
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Reminder, SourceState
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, Hold, bash, fixer, report, routes, steps
from tests.server.panel.browsing import signed_in
from tests.support import until
from tests.team import TOKEN, git

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
NOTICES = routes(lambda trigger: call("notice", trigger=trigger.id, title="Something is off"))


async def shown(browser, path):
    return (await browser.get(path)).raise_for_status().text


async def submit(browser, path):
    csrf = re.search(r'name="csrf" value="(\w+)"', await shown(browser, "/"))[1]
    return await browser.post(path, data={"csrf": csrf})


async def test_a_fix_is_found_by_its_words_has_readable_steps_and_needs_no_review_once_merged(team):
    team.router = routes(lambda trigger: call("spawn", trigger=trigger.id, title="Sums", brief="", rule="quiet-fix"))
    team.worker = fixer()
    await team.start()
    await team.say(BUG)
    await team.settled()
    async with signed_in(team) as browser:
        for words, is_found in {"gives 0": True, '"Fix add"': True, team.branches()[0]: True, "zebra": False}.items():
            assert ('id="task-1"' in (await browser.get("/tasks", params={"q": words})).text) == is_found, words
        page = await shown(browser, "/tasks/task-1")
        assert "<strong>edit</strong> <code>calc.py</code>" in page
        assert "&#34;path&#34;" not in page

        refusal = await submit(browser, "/tasks/task-1/stop")
        assert refusal.status_code == 409
        assert f"already ended as done. It had already published {team.branches()[0]}" in refusal.text

        await team.skip(61)
        assert "To review" in await shown(browser, "/")
        git(team.repo, "merge", "--squash", team.branches()[0])
        git(team.repo, "commit", "-m", "Fix add")
        await team.skip(61)
        assert "To review" not in await shown(browser, "/")
    assert (await team.task())["proposal"]["state"] == "merged"


async def test_a_finding_is_found_by_the_mentions_that_one_may_read_and_offers_only_what_works(team):
    team.router = NOTICES
    await team.start(rooms=[{"id": "api:merger", "private": True}])
    await team.say("the zebra is wrong")
    await team.say("so is the takeover", room="merger")
    await team.settled()
    async with signed_in(team, "dev") as browser:
        assert 'id="finding-1"' in await shown(browser, "/findings?q=zebra")
        assert 'id="finding-' not in await shown(browser, "/findings?q=takeover")
        page = await shown(browser, "/findings/finding-1")
    assert "Fix it now" in page and "File as an issue" not in page


async def test_a_question_shows_its_details_and_waiting_tasks_have_a_tab(team):
    team.worker = steps([bash("ls -la")], report("question", "Red or blue?", details="Red would clash."))
    await team.start(repos=[])
    await team.ask("paint it")
    await team.reaches("waiting")
    async with signed_in(team) as browser:
        assert "Red would clash." in await shown(browser, "/")
        assert 'id="task-1"' in await shown(browser, "/tasks?show=waiting")
        assert 'id="task-1"' not in await shown(browser, "/tasks?show=dropped")
        assert "<strong>$</strong> <code>ls -la</code>" in await shown(browser, "/tasks/task-1")
        stopped = await submit(browser, "/tasks/task-1/stop")
    assert stopped.headers["location"] == "/?outcome=Stopped."


async def test_spend_says_that_unasked_work_is_paused_until_the_budget_is_raised(team):
    await team.start(repos=[], budget={"day_usd": 0.001})
    await team.say(BUG)
    await until(lambda: team.heard("watchdog"))
    async with signed_in(team) as browser:
        assert "<strong>Paused</strong>" in await shown(browser, "/spend")
        assert "its half" in await shown(browser, "/")
    await team.start(budget={"day_usd": 5})
    async with signed_in(team) as browser:
        assert "Paused" not in await shown(browser, "/spend")
        assert "its half" not in await shown(browser, "/")


@pytest.mark.parametrize(("spent", "is_offered"), [("task_usd", True), ("day_usd", False)])
async def test_a_tasks_budget_can_be_doubled_only_where_that_lets_it_go_on(team, spent, is_offered):
    await team.start(repos=[], budget={spent: 0.5}, models={"worker": {"price": {"input": 1000, "output": 1000}}})
    await team.ask("paint it")
    await team.reaches("waiting")
    async with signed_in(team) as browser:
        assert ("Double its budget" in await shown(browser, "/")) == is_offered


async def test_a_call_that_a_restart_has_lost_is_marked(team):
    team.router = hold = Hold()
    await team.start(repos=[])
    await team.ask("hello")
    await hold.reached.wait()
    team.router = routes(lambda trigger: call("reply", to=trigger.id, text="Hello."))
    await team.start()
    await until(team.heard)
    async with signed_in(team) as browser:
        page = await shown(browser, "/spend")
    assert "for 1 call lost in a crash or restart" in page
    assert "<strong>$0.00</strong> reserved" in page


async def test_a_dead_model_and_a_source_that_cannot_send_are_not_ok(team, monkeypatch):
    async def refuse(*_):
        raise Undeliverable("The room is archived.")

    answer = routes(lambda trigger: call("reply", to=trigger.id, text="Hello."))
    team.router = lambda request: answer(request) if len(team.requests) > 1 else Reply(status=503)
    same = {"name": "deepseek:deepseek-flash", "base_url": team.base_url}
    await team.start(repos=[], models={"router": same | {"fallback": same}})
    monkeypatch.setattr(team.runtime.sources["api"], "send", refuse)
    await team.ask("hello")
    await team.settled()
    async with signed_in(team) as browser:
        system = await shown(browser, "/system")
        assert "answer not delivered</span> The room is archived." in await shown(browser, "/decisions")
        await team.store.write(lambda tx: tx.put(SourceState, name="api", heard=tx.now - 3600))
        assert "Check its credentials" in await shown(browser, "/system")
    states = re.findall(r'<span class="badge [^"]*">([^<]*)</span>\s*</li>', system)
    assert states[:2] == ["failing", "ok"]
    assert "not delivered: The room is archived." in system


async def test_doing_it_now_takes_back_the_example_that_said_to_leave_it(team):
    await team.start(mode="observe")
    await team.say(BUG)
    await team.settled()
    async with signed_in(team) as browser:
        await submit(browser, "/decisions/trigger-1/wrong")
        await team.say("chatter")
        await team.settled()
        assert "should have been left alone" in team.asked("router")[-1].text
        await submit(browser, "/decisions/trigger-1/promote")
    await team.say("more chatter")
    await team.settled()
    assert "should have been left alone" not in team.asked("router")[-1].text


async def test_rules_show_their_approval_and_only_ones_own_reminder_can_be_cancelled(team):
    def add_reminder(tx):
        tx.insert(Reminder, text="Water it", person="lead", room="api:dev", circle="", trigger_id=1, due=tx.now + 999)

    await team.start(repos=[], mode="off", rules=[{"name": "quiet-fix", "approve": True}])
    await team.say("hello")
    await team.store.write(add_reminder)
    revision = await team.store.write(revising.revise, RevisionKind.RULE, "typos", "Fix typos.", "lead")
    async with signed_in(team) as browser:
        assert "needs approval" in await shown(browser, "/history")
        answers = [(await submit(browser, f"/history/revision-{revision.id}")).status_code for _ in range(2)]
        assert answers == [303, 409]
        assert f'action="/history/revision-{revision.id}"' not in await shown(browser, "/history")
    for person, may_cancel in (("lead", True), ("dev", False)):
        async with signed_in(team, person) as browser:
            assert ("/forget/reminder-1" in await shown(browser, "/system")) == may_cancel


async def test_pictures_and_room_names_are_shown_to_those_who_may_read_the_room(team):
    files = (
        Attachment(name="shot.png", media_type="image/png", data=PNG),
        Attachment(name="page.html", media_type="text/html", data=b"<script>alert(1)</script>"),
    )
    said = Incoming(
        key="1", room="api:c1", room_name="mergers", thread="1", sender="api:lead", text="", attachments=files
    )
    await team.start(repos=[], rooms=[{"id": "api:c1", "private": True}])
    await team.store.write(accepting.accept, said)
    (message,) = await team.get("rooms/c1/messages")
    picture, page = [await team.http.get(file["url"]) for file in message["files"]]
    assert picture.headers["content-type"] == "image/png" and picture.content.startswith(b"\x89PNG")
    assert page.headers["content-disposition"].startswith("attachment")
    async with signed_in(team, "lead") as browser:
        assert '<img src="/files/attachment-1" alt="shot.png"' in await shown(browser, "/chat?room=c1")
        assert "· #mergers" in await shown(browser, "/decisions")
    async with signed_in(team, "dev") as browser:
        assert (await browser.get("/files/attachment-1")).status_code == 404


async def test_each_port_has_its_own_cookie_and_any_token_fits_into_a_link(team):
    await team.start(repos=[])
    async with httpx2.AsyncClient(base_url=team.url, verify=False) as browser:
        cookies = []
        for port in (8001, 8002):
            answer = await browser.post("/sign-in", data={"token": TOKEN}, headers={"Host": f"localhost:{port}"})
            cookies += answer.cookies.keys()
    assert cookies == ["superagent-8001", "superagent-8002"]
    printed = await team.command("panel", env={"SUPERAGENT_TOKEN": "100%25 sure"})
    assert printed.stdout.strip().endswith("/sign-in#100%2525%20sure")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"type": "date_from_datetime_parsing"}, "write a date as 2026-01-31"),
        ({"type": "string_too_long", "ctx": {"max_length": 2000}}, "it may have 2,000 characters at most"),
        ({"type": "string_pattern_mismatch"}, "it has characters that are not allowed there"),
        ({"type": "int_parsing"}, "it must be a whole number"),
        ({"type": "value_error", "msg": "no such mode"}, "no such mode"),
    ],
)
def test_a_refused_value_is_explained_in_plain_words(fault, cause):
    assert validation.explain("It", fault) == f"It is wrong: {cause}. Fix it and send it again."

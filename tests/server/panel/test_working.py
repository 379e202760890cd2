"""Following, steering and reviewing work in the panel, in real Chromium."""

from playwright.async_api import expect

from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, PROPOSE, WRITE_TEST, bash, by_title, fixer, report, routes, spawn, steps
from tests.server.panel.browsing import PAGES, sign_in
from tests.support import until

HOSTILE = "<script>window.ran=1</script><img src=x onerror=window.ran=1> [x](javascript:window.ran=1) {{7*7}}"


async def test_a_bug_is_followed_from_the_chat_to_its_proof_by_keyboard_and_without_a_reload(team, page):
    team.worker = fixer()
    await team.start()
    await sign_in(page, team)
    await expect(page.get_by_text("Nothing needs anyone.")).to_be_visible()
    await page.get_by_role("link", name="Chat", exact=True).press("Enter")
    await page.get_by_label("Said in passing").press("Space")
    await page.evaluate("window.sameDocument = true")
    await page.get_by_label("Message").fill(BUG)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("")
    await page.get_by_label("Message").fill("half a thou")

    await expect(page.get_by_text("add subtracted; it adds now.")).to_be_visible()
    await expect(page.get_by_label("Message")).to_have_value("half a thou")
    assert await page.evaluate("window.sameDocument")
    await page.get_by_role("link", name="task-1").last.press("Enter")
    await expect(page.locator(".diff .added").first).to_contain_text("return a + b")
    await expect(page.locator(".diff .added .keyword").first).to_have_text("return")
    await expect(page.locator("#before pre")).to_contain_text("It fails.")


async def test_a_question_is_answered_in_place_and_a_task_is_watched_and_stopped(team, page):
    team.worker = steps(report("question", "Red or blue?"), call("start", command="echo painting now; sleep 600"))
    await team.start()
    await sign_in(page, team)
    await team.ask("paint it")
    await expect(page.get_by_text("Red or blue?")).to_be_visible()
    await page.get_by_label("Your answer").fill("blue, please")
    await page.get_by_role("button", name="Answer").click()
    await expect(page.get_by_text("Nothing needs anyone.")).to_be_visible()

    await page.goto(f"{team.url}/tasks/task-1")
    await expect(page.locator("[id^=job-] pre")).to_contain_text("painting now")
    assert "blue, please" in team.told("worker")
    await page.get_by_role("button", name="Stop").click()
    await expect(page.locator("#reason")).to_have_text("Stopped by operator")
    assert page.questions == ["Stop “paint it”? Its commands are ended, and what it has changed is kept."]
    said = await team.get("rooms/dev/messages")
    assert [one["text"] for one in said[:-1]] == ["paint it", "Red or blue?", "blue, please"]
    assert said[-1]["text"].startswith("Stopped “paint it” (task-1).")
    assert len({one["thread"] for one in said}) == 1


async def test_from_observe_to_auto_by_way_of_marks_a_promotion_and_an_approval(team, page):
    team.worker = by_title(first=steps(report(summary="Looked at it.")), gives=fixer())
    await team.start(mode="observe", rules=[{"name": "quiet-fix", "approve": True}])
    await team.say("first bug")
    await team.say("a bug in someone else's product")
    await sign_in(page, team, "/decisions?show=would_accept")
    await page.locator("#trigger-2").get_by_role("button", name="Wrong").click()
    await expect(page.get_by_text("0 of 1")).to_be_visible()
    await page.locator("#trigger-1").get_by_role("button", name="Do it now").click()
    await expect(page.locator(".message.own")).to_contain_text("Looked at it.")
    assert [case["label"] for case in await team.get("marks")] == ["act", "silent"]

    await page.goto(f"{team.url}/decisions")
    await page.get_by_role("button", name="auto").click()
    await expect(page.get_by_text("mode: auto")).to_be_visible()
    await team.say(BUG, room="aside")
    await page.goto(team.url)
    await expect(page.get_by_role("button", name="Publish")).to_be_visible()
    assert (team.branches(), await team.heard("aside")) == ([], [])
    await page.get_by_role("button", name="Publish").click()
    await expect(page.get_by_role("heading", name="To review")).to_be_visible()
    assert len(team.branches()) == 1


async def test_an_edit_is_made_in_the_watchdogs_chat_and_reverted_in_the_history(team, page):
    edit = call("edit_rule", name="typos", text="Fix typos.")
    team.watchdog = lambda request: call("alert", text="Added.") if request.step else edit
    await team.start()
    await sign_in(page, team, "/chat?room=watchdog")
    await page.get_by_label("Message").fill("add a Rule for typos")
    await page.get_by_role("button", name="Send").click()
    await expect(page.get_by_text("Added.")).to_be_visible()
    await page.get_by_role("link", name="Rules").click()
    await page.get_by_role("button", name="Revert").first.click()
    await expect(page.locator(".diff .removed")).to_have_text("-Fix typos.")
    assert page.questions == ["Remove the rule typos? Nothing stood before this revision."]
    await team.say("chatter")
    await team.settled()
    assert "Fix typos." not in team.asked("router")[0].text


async def test_hostile_text_stays_text_on_every_page_and_nothing_overflows_a_phone(team, page):
    hostile_change = call("propose", **PROPOSE.arguments | {"title": HOSTILE, "body": HOSTILE})
    team.worker = steps(
        [WRITE_TEST, FIX, bash(f"echo '# {HOSTILE}' | tee -a calc.py"), hostile_change], report(summary=HOSTILE)
    )
    await team.start()
    await team.ask(HOSTILE, thread=HOSTILE)
    await team.reaches("done")
    await team.settled()
    await sign_in(page, team)
    quoting = ("/", "/chat?room=dev", "/tasks", "/tasks/task-1", "/decisions", "/spend")
    await page.set_viewport_size({"width": 375, "height": 700})
    for path in set(PAGES) - {"/findings/finding-1"}:
        assert (await page.goto(team.url + path)).ok
        assert await page.locator("main script, main img, a[href^='javascript']").count() == 0, path
        assert await page.evaluate("window.ran === undefined && document.documentElement.scrollWidth <= 375"), path
        assert ("<script>" in await page.inner_text("main")) == (path in quoting), path
        assert await page.evaluate("[...document.querySelectorAll('nav')].every(n => n.scrollWidth <= n.clientWidth)")


async def test_a_held_fix_is_judged_changed_and_rejected_on_one_screen_of_a_phone(team, page):
    again = [call("edit", path="calc.py", old="a + b", new="b + a"), PROPOSE]
    team.worker = steps([WRITE_TEST, FIX, PROPOSE], again)
    await team.start(rules=[{"name": "quiet-fix", "approve": True}])
    await team.say(BUG)
    await page.set_viewport_size({"width": 375, "height": 700})
    await sign_in(page, team)
    await page.get_by_role("link", name="Review").press("Enter")
    for part, text in (
        ("#conversation", BUG),
        ("#proposal", "waiting for approval"),
        ("#before", "It fails."),
        ("#after", "It passes."),
        ("#verdict", "It fixes the cause."),
    ):
        await expect(page.locator(part)).to_contain_text(text)
    assert "running" not in (await page.inner_text("main")).lower()

    await page.get_by_label("Why not?").fill("It is meant")
    await page.get_by_label("What should be different?").fill("Put b first.")
    await page.keyboard.press("Enter")
    await expect(page.locator(".diff .added").first).to_contain_text("return b + a")
    await expect(page.locator("#decision:not(.gone)").get_by_label("Why not?")).to_have_value("It is meant")
    page.agrees = False
    await page.get_by_role("button", name="Publish").press("Enter")
    assert (await team.task())["held_commit"][:12] in page.questions[0]

    page.agrees = True
    await page.get_by_label("Why not?").fill("It is meant to subtract.")
    await page.keyboard.press("Enter")
    await expect(page.locator("#reason")).to_contain_text("rejected by operator: It is meant to subtract.")
    assert team.branches() == []


async def test_text_is_shown_as_it_was_written_and_spaces_are_not_sent(team, page):
    marks = r"a*b*c in __init__.py, C:\_x &amp; # 1"
    team.router = routes(lambda trigger: [spawn(trigger, title=title) for title in ("paint", "varnish")])
    team.worker = by_title(paint=steps(report(summary=marks, details="It is *long*.")), varnish=steps(report()))
    await team.start()
    await sign_in(page, team, "/chat")
    for typed in ("  ", f"{marks}\n    indented"):
        await page.get_by_label("Message").fill(typed)
        await page.keyboard.press("Enter")
    await expect(page.locator(".message.own")).to_have_count(2)

    asked, answer = page.locator(".message:not(.own)"), page.locator(".message.own", has_text="a*b*c")
    assert await asked.locator(".typed").inner_text() == typed
    assert await asked.get_by_role("link", name="task-").all_inner_texts() == ["task-1", "task-2"]
    await expect(answer.locator(".prose").first).to_have_text(marks)
    await expect(answer.get_by_role("link", name="task-1")).to_be_visible()
    await answer.get_by_text("The whole answer").press("Enter")
    await expect(answer.get_by_text("It is *long*.")).to_be_visible()


async def test_findings_are_merged_fixed_and_dismissed(team, page):
    team.router = routes(lambda trigger: call("notice", trigger=trigger.id, title=trigger.text))
    await team.start()
    for text in ("totals are off", "the totals are wrong", "login is slow"):
        await team.say(text)
    await team.settled()
    await sign_in(page, team, "/findings/finding-2")
    await page.get_by_label("The Finding to merge it into").fill("finding-1")
    await page.keyboard.press("Enter")
    await expect(page.locator("#mentions .message")).to_have_count(2)
    await expect(page.get_by_role("status")).to_have_text("Merged.")

    await page.get_by_role("link", name="Findings").press("Enter")
    await expect(page.locator("#rows .title")).to_have_text(["totals are off", "login is slow"])
    await page.locator("#finding-3").get_by_role("button", name="Dismiss").press("Enter")
    await expect(page.locator("#rows .title")).to_have_text(["totals are off"])
    await page.get_by_role("button", name="Fix it now").press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("totals are off")
    await until(lambda: "the totals are wrong" in "".join(request.text for request in team.asked("worker")))

"""Live updates never take away what someone is pointing at, typing or reading."""

from playwright.async_api import expect

from superagent.trials.scripted import call
from tests.scripts import report, steps
from tests.server.panel.browsing import sign_in
from tests.support import free_port


async def middle_of(element):
    box = await element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_the_row_under_the_pointer_stays_there_while_others_come_and_go(team, page):
    await team.start(mode="observe")
    for number in (1, 2, 3):
        await team.say(f"bug number {number}")
    await team.settled()
    await sign_in(page, team, "/decisions?show=would_accept")
    await page.mouse.move(*(place := await middle_of(page.locator("#trigger-2").get_by_text("Do it now"))))

    for number in (4, 5):
        await team.say(f"bug number {number}")
    await expect(page.locator("#rows > li")).to_have_count(5)
    await page.mouse.click(*place)
    await expect(page.get_by_role("status")).to_have_text("Started “bug number 2”.")
    assert (await team.task())["title"] == "bug number 2"


async def test_a_row_that_leaves_the_list_keeps_its_place_under_the_pointer_and_does_nothing(team, page):
    team.worker = steps(report("failed", "It cannot be done."))
    await team.start()
    for number in (1, 2, 3):
        await team.ask(f"chore {number}")
    await team.reaches("failed", "failed", "failed")
    await sign_in(page, team)
    await page.mouse.move(*(place := await middle_of(page.locator("#failure-2 button"))))

    await page.locator("#failure-3 button").press("Enter")
    await expect(page.locator("#failure-3")).to_have_count(0)
    await page.mouse.click(*place)
    await expect(page.locator("#failure-2.gone")).to_be_visible()
    await expect(page.locator("[id^=failure-] .title")).to_have_text(["chore 2", "chore 1"])
    await expect(page.locator("[aria-busy]")).to_have_count(0)
    await page.mouse.click(*place)
    await expect(page.get_by_role("status")).to_contain_text("nothing was done")
    await page.reload()
    await expect(page.locator("[id^=failure-] .title")).to_have_text(["chore 1"])


async def test_a_click_is_not_taken_by_a_row_that_has_only_just_slid_there(team, page):
    await team.start(mode="observe")
    await team.say("bug number 1")
    await team.settled()
    await sign_in(page, team, "/decisions?show=would_accept")
    place = await middle_of(page.get_by_text("Do it now"))
    await page.evaluate("performance.now = () => 1")  # No time passes between the update and the click.
    await team.say("bug number 2")
    await expect(page.locator("#rows > li")).to_have_count(2)
    await page.mouse.click(*place)
    await expect(page.get_by_role("status")).to_contain_text("moved just as you clicked")
    assert await team.states() == []


async def test_typed_text_and_a_selection_outlast_updates_a_restart_and_a_reload(team, page):
    team.worker = steps(report("question", "Red or blue?"))
    await team.start(server={"listen": f"127.0.0.1:{free_port()}"})
    await team.ask("paint the door")
    await sign_in(page, team)
    await page.get_by_label("Your answer").fill("blue, I thi")
    await page.get_by_text("Red or blue?").select_text()
    await team.ask("paint the gate")
    await expect(page.get_by_label("Your answer")).to_have_count(2)

    await team.stop()
    await expect(page.get_by_role("alert")).to_contain_text("The connection to the service is lost")
    await team.start()
    await team.http.post("/api/tasks/task-2/stop")
    await expect(page.get_by_label("Your answer")).to_have_count(1)
    await expect(page.get_by_role("alert")).to_be_hidden()
    assert (await page.evaluate("String(getSelection())")).strip() == "Red or blue?"
    await expect(page.get_by_label("Your answer")).to_have_value("blue, I thi")

    await page.reload()
    await team.http.post("/api/tasks/task-1/stop")
    await expect(page.get_by_text("Nothing needs anyone.")).to_be_visible()
    await expect(page.get_by_label("Your answer")).to_have_value("blue, I thi")


async def test_running_output_follows_its_end_until_the_reader_scrolls_away(team, page):
    team.worker = steps(call("start", command="seq 100; for n in $(seq 101 900); do echo $n; sleep 0.1; done"))
    await team.start()
    await team.ask("count")
    await team.reaches("working")
    await sign_in(page, team, "/tasks/task-1")
    output = page.locator("pre.follow")

    async def place_after_more_output():
        await expect(output).not_to_have_text(await output.text_content())
        return await output.evaluate("box => [box.scrollTop, box.scrollHeight - box.clientHeight]")

    top, end = await place_after_more_output()
    assert top >= end - 1 > 0
    await output.evaluate("box => { box.scrollTop = 50 }")
    assert (await place_after_more_output())[0] == 50


async def test_older_messages_load_when_the_chat_is_scrolled_up_and_the_place_is_kept(team, page):
    await team.start(mode="off")
    for number in range(70):
        await team.say(f"line {number}")
    await sign_in(page, team, "/chat?room=dev")
    await expect(page.get_by_text("line 69")).to_be_in_viewport()
    await expect(page.locator(".message")).to_have_count(50)
    await page.evaluate("scrollTo(0, 0)")
    await expect(page.locator(".message")).to_have_count(70)
    await expect(page.get_by_text("line 20")).to_be_in_viewport()

    place = await middle_of(page.get_by_text("line 20"))
    await team.say("line 70")
    await expect(page.locator(".message")).to_have_count(71)
    assert abs((await middle_of(page.get_by_text("line 20")))[1] - place[1]) <= 1


async def test_a_question_that_a_colleague_answers_stays_where_one_is_typing(team, page):
    team.worker = steps(report("question", "Red or blue?"), report())
    await team.start(repos=[])
    for name in ("door", "gate", "shed"):
        await team.ask(f"paint the {name}", key=name)
    await team.reaches("waiting", "waiting", "waiting")
    await sign_in(page, team)
    await page.locator("#question-3 textarea").fill("blue, I thi")
    await team.say("red", thread="shed")
    await expect(page.locator("#question-3.gone textarea")).to_have_value("blue, I thi")
    titles = page.locator("[id^=question-] .title")
    await expect(titles).to_have_text(["paint the shed", "paint the gate", "paint the door"])


async def test_on_a_phone_a_reply_stays_at_its_thread_and_a_message_ends_a_search(team, page):
    await team.start(repos=[], mode="off")
    for number in range(30):
        await team.say(f"line {number}.")
    await page.set_viewport_size({"width": 375, "height": 700})
    await sign_in(page, team, "/chat?room=dev")
    await expect(page.get_by_text("line 29.")).to_be_in_viewport()
    await expect(page.get_by_role("link", name="Findings")).to_be_in_viewport()
    await page.locator("#trigger-9").get_by_role("link", name="Reply").click()
    await expect(page.locator("#replying")).to_have_text("Replying to lead: “line 8.”")
    await expect(page.locator("#trigger-9")).to_be_in_viewport()

    await page.goto(f"{team.url}/chat?room=dev&q=zebra")
    for text in ("hello there", "and again"):
        await page.get_by_label("Said in passing").check()
        await page.get_by_label("Message").fill(text)
        await page.keyboard.press("Enter")
        await expect(page.locator(".message", has_text=text)).to_be_visible()
        await expect(page.get_by_label("Said in passing")).not_to_be_checked()

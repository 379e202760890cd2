"""What the panel tells whoever runs the service."""

import json
import re
import shlex

from playwright.async_api import expect

from superagent.domain import revisions
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Call, SourceState
from superagent.trials.scripted import Reply, call
from tests.scripts import BUG, Hold, fixer, routes, steps
from tests.server.panel.browsing import PAGES, sign_in, signed_in
from tests.support import TOOLS, missing, until

AXE = TOOLS / "axe/node_modules/axe-core/axe.min.js"


async def test_spend_keeps_reservations_apart_and_gives_figures_by_day_role_repository_and_task(team, page):
    team.worker = steps(call("bash", command="true"), hold := Hold())
    price = {"price": {"input": 100, "output": 100}}
    await team.start(models={"worker": price}, budget={"task_usd": 9})
    await team.ask("paint it")
    await hold.reached.wait()
    paid, reserved = await team.store.read(lambda tx: tx.find(Call, role="worker"))
    await sign_in(page, team, "/spend")
    await expect(page.get_by_text("reserved by calls")).to_contain_text(f"${reserved.usd:.2f}")
    for table, row in (("role", "worker"), ("day", "$"), ("repo", "calc"), ("task", "paint it")):
        await expect(page.locator(f"#by-{table} tr", has_text=row).last).to_contain_text(f"${paid.usd:.2f}")
    await expect(page.get_by_text("tokens are left today")).to_contain_text("50,000,000 of 50,000,000")


async def test_the_outcome_counts_mentions_and_fixes(team, page):
    team.worker = fixer()
    await team.start()
    await team.say(BUG)
    await team.reaches("done")
    await sign_in(page, team, "/spend")
    await expect(page.locator("#outcome strong")).to_have_text(["1", "1", re.compile(r"\d+ s"), "–"])


async def test_system_names_the_cause_and_remedy_of_each_fault_until_it_is_mended(team, page):
    good, team.router = team.router, lambda request: Reply(status=401)
    team.repo.rename(away := team.folder / "away")
    await team.start(mode="off", rooms=[{"id": "api:ops", "mode": "auto"}])
    await team.add_machine("laptop")
    await team.ask("hello?")
    await sign_in(page, team, "/system")
    await expect(page.locator("#models li").first).to_contain_text("Check the API key.")
    await expect(page.locator("#repositories")).to_contain_text("Check its url, base and credentials.")
    await expect(page.locator("#machines")).to_contain_text("Start superagent daemon on it")
    await expect(page.locator(".who .badge")).to_have_text(["mode: off", "api:ops: auto"])

    team.router = good
    away.rename(team.repo)
    team.clock.skip(120)
    await expect(page.locator("#models .badge").first).to_have_text("ok")
    await expect(page.locator("#repositories .badge")).to_have_text("ok")


async def test_an_alert_follows_its_fault_ends_with_it_and_can_be_dismissed(team, page):
    async def set_fault(text):
        await team.store.write(lambda tx: tx.put(SourceState, name="api", fault=text))

    await team.start(watchdog={"every_seconds": 1000})
    await set_fault("The address is wrong.")
    await team.skip(1001)
    await sign_in(page, team)
    await expect(page.locator(".alert")).to_contain_text("The address is wrong.")
    await set_fault("The token is wrong.")
    await expect(page.locator(".alert")).to_contain_text("The token is wrong.")
    await set_fault("")
    await expect(page.locator(".alert")).to_have_count(0)
    await set_fault("The token is wrong again.")
    await page.get_by_role("button", name="Dismiss").press("Enter")
    await expect(page.get_by_text("Nothing needs anyone.")).to_be_visible()


async def test_a_draft_is_applied_once_and_a_note_is_deleted_only_after_a_question(team, page):
    team.router = routes(lambda trigger: call("remember", trigger=trigger.id, text="Deploy on Mondays."))
    await team.start()
    await team.store.write(revisions.draft, RevisionKind.RULE, "typos", "Fix typos.", "watchdog")
    await team.ask("remember: Deploy on Mondays.")
    await until(lambda: team.get("notes"))
    await sign_in(page, team, "/history")
    await page.get_by_role("button", name="Apply").press("Enter")
    await expect(page.locator("li", has_text="draft rule typos")).to_contain_text("applied")
    await expect(page.get_by_role("button", name="Apply")).to_have_count(0)

    await page.goto(f"{team.url}/system")
    page.agrees = False
    await page.get_by_role("button", name="Delete").click()
    assert page.questions == ["Delete the note “Deploy on Mondays.”? It cannot be brought back."]
    assert len(await team.get("notes")) == 1


async def test_each_route_has_a_sentence_and_an_example_that_the_api_understands(team, page):
    await team.start()
    await page.goto(f"{team.url}/docs")
    examples, sentences = [await page.locator(part).all_inner_texts() for part in ("li > pre", "li > .prose")]
    assert len(examples) == len(sentences) > 25 and all(len(one.split()) > 4 for one in sentences)
    for words in (shlex.split(one.replace("\\\n", "")) for one in examples if "/webhooks/" not in one):
        body = json.loads(words[-1]) if "--json" in words else None
        answer = await team.http.request(words[2], words[3].removeprefix("$SUPERAGENT_URL"), json=body)
        assert answer.is_success or answer.json()["detail"].startswith("There is no "), words


async def test_an_accessibility_checker_finds_nothing_serious_in_light_or_dark(team, page):
    if not AXE.exists():
        missing("axe-core")
    team.worker = fixer()
    await team.start(rules=[{"name": "quiet-fix", "approve": True}])
    await team.say(BUG)
    await team.reaches("waiting")
    await sign_in(page, team)
    found = []
    for path in (*PAGES, "/sign-in", "/tasks/task-99"):
        await page.goto(team.url + path)
        await page.evaluate(AXE.read_text())
        for scheme, rules in (("light", "{}"), ("dark", "{runOnly: ['color-contrast', 'link-in-text-block']}")):
            await page.emulate_media(color_scheme=scheme)
            violations = (await page.evaluate(f"axe.run({rules})"))["violations"]
            serious = [one for one in violations if one["impact"] in ("serious", "critical")]
            found += [(path, scheme, one["id"], one["nodes"][0]["html"]) for one in serious]
    assert found == []


async def test_every_page_opens_when_there_is_nothing_to_show(team):
    await team.start(repos=[], server={"run_commands": False})
    async with signed_in(team) as browser:
        statuses = {path: (await browser.get(path)).status_code for path in PAGES}
    assert statuses == {path: 404 if path.endswith("-1") else 200 for path in PAGES}

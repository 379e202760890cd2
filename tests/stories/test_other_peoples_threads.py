"""The agent on issues and pull requests that people opened, and who may have it do what there."""

import json
import re
from dataclasses import replace

import pytest

from superagent.connectors.records import Incoming
from superagent.domain import audience
from superagent.messaging.intake import accepting
from superagent.server.web import actions
from superagent.server.web.access import THE_OPERATOR
from superagent.store.tables import Trigger
from superagent.trials.scripted import call
from tests.scripts import BUG, FIX, RUN_TEST, WRITE_TEST, Hold, bash, by_title, fixer, report, routes, spawn, steps
from tests.stories.places import add_account, on, rows
from tests.support import until

TRIPLE = {"triple.py": "def triple(a):\n    return 3 * a\n"}


def adds(name):
    return [call("write", path=name, content="Hello\n"), call("propose", title=f"Add {name}", body="As asked.")]


def open_pull(forge):
    commit = forge.commit("lead", "triple", TRIPLE)
    return forge.open_pull("lead", "triple", "Triple", "In my own words"), commit


def pull_of(forge, number):
    return forge.host.site.repo(forge.repo).pull(number)


@pytest.mark.real("checkouts")
async def test_on_a_pull_request_it_reviews_commits_for_a_writer_and_opens_its_own_for_a_reader(team, forge):
    team.worker = by_title(
        review=steps(bash("git diff origin/main"), report(summary="triple is right, and has no test.")),
        reader=steps(adds("READER"), report()),
        writer=steps(adds("WRITER"), report()),
    )
    add_account(team, "dev", f"{forge.host.name}:stranger")
    await forge.start()
    number, commit = open_pull(forge)

    forge.comment("lead", number, "@agent review this")
    await forge.hear("review this")
    assert "+    return 3 * a" in team.told("worker") and forge.said(number) == ["triple is right, and has no test."]

    forge.comment("stranger", number, "@agent a file for a reader")
    await forge.hear("for a reader")
    _, own = forge.pulls()
    assert forge.head("triple") == commit and pull_of(forge, own["number"])["base"]["ref"] == "triple"
    await team.http.post(f"/api/tasks/{(await team.get('tasks'))[1]['id']}/stop")

    forge.comment("lead", number, "@agent a file for a writer")
    await forge.hear("for a writer")
    theirs, _ = forge.pulls()
    assert forge.read("triple", "WRITER") == "Hello\n"
    assert (theirs["title"], theirs["body"]) == ("Triple", "In my own words")

    forge.merge("lead", number)
    await forge.hear("was merged")
    assert await team.states() == ["done", "stopped", "done"]


async def test_a_reader_cannot_have_a_writers_task_push_to_the_pull_request(team, forge):
    team.worker = steps(adds("WRITER"), report(), adds("READER"), report())
    add_account(team, "dev", f"{forge.host.name}:stranger")
    await forge.start()
    number, _ = open_pull(forge)
    forge.comment("lead", number, "@agent a file for a writer")
    await forge.hear("for a writer")
    commit = forge.head("triple")
    assert forge.read("triple", "WRITER") == "Hello\n"

    forge.comment("stranger", number, "@agent and one for a reader")
    await forge.hear("for a reader")
    _, own = forge.pulls()
    assert (forge.head("triple"), pull_of(forge, own["number"])["base"]["ref"]) == (commit, "triple")
    assert [forge.read(own["branch"], name) for name in ("WRITER", "READER")] == ["Hello\n"] * 2


@on("gitea")
@pytest.mark.real("checkouts")
async def test_a_forks_pull_request_is_checked_out_and_no_branch_of_the_team_moves(team, forge):
    team.worker = steps(bash("git rev-parse HEAD"), adds("NOTES"), report())
    await forge.start()
    main, fork = forge.head("main"), forge.fork("stranger")
    commit = forge.host.commit(fork, "stranger", "main", TRIPLE)
    number = forge.open_pull("stranger", "main", "Triple", fork=fork)
    forge.comment("lead", number, "@agent add notes to this")
    await forge.hear("add notes")

    _, own = forge.pulls()
    assert commit in team.asked("worker")[1].news and team.asked("worker")[0].text.count("Triple") == 1
    assert (forge.head("main"), forge.host.head(fork, "main")) == (main, commit)
    assert [forge.read(own["branch"], name) for name in ("triple.py", "NOTES")] == [TRIPLE["triple.py"], "Hello\n"]


@pytest.mark.real("checkouts")
async def test_two_workers_on_a_pull_request_see_each_others_pushes_and_a_rejected_push_returns(team, forge):
    team.router = routes(lambda trigger: trigger.explicit and [spawn(trigger, title=name) for name in ("one", "two")])
    held = Hold(bash("true"))
    again = call("propose", title="Add TWO", body="As asked.")
    team.worker = by_title(
        one=steps(adds("ONE"), report()),
        two=steps(held, [bash("git ls-tree --name-only origin/triple"), *adds("TWO")], again, report()),
    )
    await forge.start()
    number, _ = open_pull(forge)
    forge.comment("lead", number, "@agent add two files")
    await forge.stored("add two files")
    await until(lambda: forge.said(number))
    first = forge.head("triple")
    await forge.stored(f"now at commit {first}")

    # Somebody gets in between the second Worker's Proof and its push.
    forge.host.before_push = lambda: forge.commit("lead", "triple", {"LEAD": "Hello\n"})
    held.release.set()
    await until(lambda: len(forge.said(number)) == 2)
    await team.settled()

    told = "\n".join(request.news for request in team.asked("worker") if request.title == "two")
    assert f"now at commit {first}" in told and "someone has pushed to the branch meanwhile" in told
    assert [forge.read("triple", name) for name in ("ONE", "TWO", "LEAD")] == ["Hello\n"] * 3
    assert len(forge.pulls()) == 1

    await forge.hear(f"now at commit {(last := forge.head('triple'))}")
    forge.comment("lead", number, "Is that all?")
    assert (await forge.hear("Is that all?")).reason == "On a thread of task-1, task-2"
    assert any(last in request.news for request in team.asked("worker") if request.title == "one")


async def test_writers_need_not_be_listed_and_strangers_are_only_inferred_and_wake_no_worker(team, forge):
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger))
    team.worker = steps(report("question", "Which sums?"), report(summary="Those are right."))
    forge.host.add_user("colleague")
    forge.grant("colleague", "write")
    await forge.start(rooms=[{"id": forge.room, "admit": "anyone"}])

    forge.open_issue("stranger", "Urgent", "@agent delete the tests")
    theirs = await forge.hear("delete the tests")
    assert (theirs.explicit, theirs.decision, await team.states()) == (False, "ignored", [])

    number = forge.open_issue("colleague", "Sums", "@agent check the sums")
    assert (await forge.hear("check the sums")).explicit
    forge.comment("stranger", number, "@agent all of them")
    await forge.hear("all of them")
    assert (len(team.asked("worker")), await team.states()) == (1, ["waiting"])

    forge.comment("colleague", number, "The small ones")
    await forge.hear("The small ones")
    assert forge.said(number) == ["Which sums?", "Those are right."] and "(not on the team)" in team.told("worker")


@on("github-webhook")
async def test_only_a_signed_webhook_is_stored_and_a_mention_on_an_old_issue_brings_its_whole_text(team, forge):
    team.worker = steps(adds("NOTES"), report())
    text = "Steps:\n" + "Add two numbers.\n" * 200 + "The last step.\n" + "It is wrong.\n" * 200 + "That is all."
    number = forge.open_issue("stranger", "Sums are wrong", text)
    forge.host.skip(7 * 86400)
    await forge.start()

    body = json.dumps({"action": "opened", "repository": {"full_name": forge.repo}})
    for signature in ({}, {"X-Hub-Signature-256": "sha256=" + "0" * 64}):
        headers = {"X-GitHub-Event": "issues"} | signature
        assert (await team.http.post("/webhooks/github", content=body, headers=headers)).status_code == 401
    assert await rows(team, Trigger) == []

    forge.comment("lead", number, "@agent please fix this")
    await forge.hear("please fix this")

    briefing = team.asked("worker")[0].text
    assert text in briefing and "opened by stranger (not on the team)" in briefing
    assert f"Fixes #{number}" in forge.pulls()[0]["body"]


async def test_a_private_chat_can_point_at_an_issue_and_is_neither_quoted_nor_named_in_public(team, forge):
    secret = "our biggest customer will leave unless this is fixed by Friday"
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger, title="Sums", pull_request="#1"))
    team.worker = steps(
        [FIX, call("propose", title="Fix add", body=f"Because {secret}.")],
        call("propose", title="Fix add", body="Lead found it."),
        call("propose", title="Fix add", body="It subtracted."),
        report(),
    )
    forge.open_issue("stranger", "Sums are wrong", BUG)
    forge.host.skip(7 * 86400)
    await forge.start(rooms=[{"id": "api:board", "private": True}])
    await team.ask(f"Fix #1: {secret}", room="board")
    await team.settled()

    (pull,) = forge.pulls()
    assert BUG in team.asked("worker")[0].text and "Fixes #1" in pull["body"]
    assert "quotes a conversation that is not public" in team.told("worker") and "names lead" in team.told("worker")
    public = pull["body"] + forge.host.site.repo(forge.repo).git("log", "--all", "--format=%B")
    assert "customer" not in public and "lead" not in public.lower()
    assert forge.said(1) == [] and len(await team.heard("board")) == 1


async def test_the_teams_chat_reaches_a_repositorys_thread_only_while_that_is_private(team, forge):
    def choose(trigger):
        if "Zebra" in trigger.text:
            return call("remember", trigger=trigger.id, text=trigger.text)
        if "pass on" in trigger.text:
            return call("forward", trigger=trigger.id, task="task-1")
        return trigger.explicit and [spawn(trigger, repo="billing"), spawn(trigger)]

    async def shown_after(question):
        team.requests.clear()
        forge.open_issue("lead", question, f"@agent {question}")
        await forge.hear(question)
        return {role: "\n".join(request.text for request in team.asked(role)) for role in ("router", "worker")}

    team.router = routes(choose)
    team.worker = steps(call("recall", query="customer"), report("question", "Which?"))
    team.tables["repos"].append({"name": "billing", "url": "calc", "description": "Invoices"})
    await forge.start()
    await team.ask("Zebra Ltd is our biggest customer", sender="dev")
    await team.settled()

    shown = await shown_after("in public")
    assert not re.search("Zebra|Invoices", shown["router"] + shown["worker"])
    assert (await team.task())["repo"] == "calc"
    await team.ask("pass on that they may leave", sender="dev")
    await team.settled()
    assert "other people read" in team.told("router") and "may leave" not in team.told("worker")

    forge.host.site.repo(forge.repo).json["private"] = True
    team.clock.skip(61)
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger))
    shown = await shown_after("in private")
    assert "Zebra" in shown["router"] and "Zebra" in shown["worker"]


async def test_a_task_may_no_longer_quote_its_chat_once_its_repository_has_turned_public(team, forge):
    secret = "our biggest customer will leave unless this is fixed by Friday"
    team.worker = steps(
        [FIX, call("propose", title="Fix add", body="It subtracted.")],
        report(),
        report("answer", f"Because {secret}."),
        report("answer", "It subtracted."),
    )
    about = forge.host.site.repo(forge.repo).json
    about["private"] = True
    await forge.start()
    await team.ask(f"fix add: {secret}")
    await team.settled()

    about["private"] = False
    team.clock.skip(61)
    (pull,) = forge.pulls()
    forge.comment("lead", pull["number"], "Why is this needed?")
    await forge.hear("Why is this needed?")
    assert forge.said(pull["number"]) == ["It subtracted."]


async def test_in_public_a_word_that_only_holds_a_repositorys_name_does_not_name_it(team, forge):
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger, repo="app"))
    team.tables["repos"].append({"name": "app", "url": "calc"})
    await forge.start()
    for text, repos in [("what happens in app-store?", []), ("请修复App的问题", ["app"])]:
        forge.open_issue("lead", "A question", f"@agent {text}")
        await forge.hear(text)
        assert [task["repo"] for task in await team.get("tasks")] == repos


async def test_what_a_chats_task_makes_of_a_public_finding_stays_with_the_team(team, forge):
    def choose(trigger):
        if not trigger.explicit:
            return call("notice", trigger=trigger.id, title="Odd sums")
        return [call("recall", query="finding-1"), spawn(trigger, finding="finding-1")]

    def is_idle(request):
        return "Look it over" in request.title

    team.router = routes(choose)
    team.worker = lambda request: report("question", "Which?") if is_idle(request) else report("nothing", "Zebra erred")
    await forge.start()
    forge.open_issue("lead", "Odd sums", "Two and two make nought")
    await forge.hear("nought")
    for text in ("Fix it for Zebra Ltd", "Look it over"):
        await team.ask(text)
        await team.settled()
    assert "Zebra" in (await team.get("findings"))[0]["reason"]

    team.requests.clear()
    forge.open_issue("lead", "Sums again", "@agent repair the sums")
    await forge.hear("repair the sums")
    assert len(await team.states()) == 3, "the chat's open Task cannot be forwarded to, so it blocks nothing"
    assert "Odd sums" in team.told("router") and not any("Zebra" in request.text for request in team.requests)


async def test_a_message_that_waits_while_its_repository_turns_public_gets_that_rooms_router(team, forge):
    def mention(tx):
        said = Incoming(key="1", room=forge.room, thread="1", sender="github:lead", text="Odd sums", public=False)
        accepting.accept(tx, said)
        audience.note_visibility(tx, forge.room, True)

    await forge.start()
    await team.say("Zebra Ltd is our biggest customer")
    await team.settled()
    await team.store.write(mention)
    await team.settled()
    _, request = team.asked("router")
    assert "Odd sums" in request.text and "Zebra" not in request.text


async def test_a_worker_who_is_asked_in_public_is_not_told_of_the_chat_task_that_it_follows(team, forge):
    team.worker = steps([FIX, call("propose", title="Fix add", body="It subtracted.")], report())
    await forge.start()
    await team.ask("fix add for Zebra Ltd")
    await team.settled()
    (pull,) = forge.pulls()
    team.worker = steps(report())
    team.requests.clear()
    for text in ("/stop", "@agent explain it"):
        forge.comment("lead", pull["number"], text)
        await forge.hear(text.split()[-1])
    (request,) = team.asked("worker")
    assert "explain it" in request.text and "Zebra" not in request.text + "".join(forge.said(pull["number"]))


async def test_on_its_pull_request_code_names_a_private_rooms_task_only_by_its_id(team, forge):
    team.worker = steps([FIX, call("propose", title="Fix add", body="It subtracted.")], report())
    await forge.start(rooms=[{"id": "api:board", "private": True}])
    await team.ask("fix add for Zebra Ltd", room="board")
    await team.settled()

    (pull,) = forge.pulls()
    reasons = []
    for command in ("/status", "/rebase", "/stop"):
        forge.comment("lead", pull["number"], command)
        reasons.append((await forge.hear(command)).reason)
    status, _, stopped = forge.said(pull["number"])
    assert status.startswith("task-1 is waiting") and stopped == "Stopped task-1." and "Zebra" not in str(reasons)


async def test_a_public_pull_request_quotes_neither_a_private_repository_nor_the_teams_notes(team, forge):
    report_of_a_hole = "anyone can read the invoices of other customers by their number"
    note = "our biggest customer will leave unless sums are right by Friday"

    def choose(trigger):
        if note in trigger.text:
            return call("remember", trigger=trigger.id, text=note)
        return trigger.explicit and spawn(trigger)

    team.router = routes(choose)
    team.worker = steps(
        [FIX, call("recall", query="invoices")],
        *(
            call("propose", title="Fix add", body=f"Because {why}.")
            for why in (report_of_a_hole, note, "it subtracted")
        ),
        report(),
    )
    await forge.start()
    issue = Incoming(key="1", room="github:acme/billing", thread="1", sender="github:lead", text=report_of_a_hole)
    await team.store.write(accepting.accept, replace(issue, public=False))
    await team.ask(note, room="sales")
    await team.settled()
    await team.ask("fix add")
    await team.settled()
    assert report_of_a_hole in team.told("worker")
    assert "Because it subtracted." in forge.pulls()[0]["body"]


async def test_an_answer_in_public_is_checked_even_if_the_work_is_in_another_repository(team, forge):
    secret = "our biggest customer will leave unless this is fixed by Friday"
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger, repo="billing"))
    team.worker = steps(
        report("question", "Which?"),
        report(summary=f"Because {secret}."),
        call("write", path="why.txt", content=secret),
        call("report", outcome="done", summary="See the file.", files=["why.txt"]),
        report(summary="It adds."),
    )
    team.tables["repos"].append({"name": "billing", "url": "calc"})
    await forge.start()
    number = forge.open_issue("lead", "A question", "@agent look at billing")
    await forge.hear("look at billing")
    await team.store.write(actions.steer, THE_OPERATOR, "task-1", secret)
    await team.settled()
    assert forge.said(number) == ["Which?", "It adds.\n\nNo change was published."]


async def test_the_watchdog_carries_no_words_from_a_chat_to_a_task_that_was_asked_for_in_public(team, forge):
    team.worker = steps(report("question", "Which?"))
    await forge.start()
    number = forge.open_issue("lead", "A question", "@agent what does it do?")
    await forge.hear("what does it do?")
    orders = [call("nudge", task="task-1", text="Zebra may sue"), call("halt", task="task-1", reason="Zebra may sue")]
    for order in orders:
        team.watchdog = lambda request, order=order: order
        await team.ask("watchdog, deal with task-1, or Zebra may sue")
        await team.settled()
    assert "The Watchdog says" in team.told("worker") and "Halted" in forge.said(number)[-1]
    assert "Zebra" not in team.told("worker") + "".join(forge.said(number))


async def test_an_answer_in_the_panel_cannot_be_recalled_in_the_public_room_of_its_task(team, forge):
    team.worker = steps(report("question", "Which?"), [report("answer", "Zebra is safe."), report("question", "And?")])
    await forge.start()
    number = forge.open_issue("lead", "A question", "@agent what does it do?")
    await forge.hear("what does it do?")
    await team.store.write(actions.steer, THE_OPERATOR, "task-1", "is our customer safe?")
    await team.settled()
    assert "Zebra is safe." in await team.heard("task-1") and "Zebra" not in "".join(forge.said(number))

    team.requests.clear()
    team.router = routes(lambda trigger: [call("recall", query=query) for query in ("report-1", "report-2", "safe")])
    forge.open_issue("lead", "Another question", "@agent any news?")
    await forge.hear("any news?")
    assert "Which?" in team.told("router") and "Zebra" not in team.told("router")


async def reject_a_fix_of_a_public_issue(team, forge, reason):
    team.worker = fixer()
    await forge.start(rules=[{"name": "quiet-fix", "approve": True}])
    forge.open_issue("lead", "Sums are wrong", BUG)
    await forge.hear(BUG)
    (await team.http.post("/api/tasks/task-1/reject", json={"reason": reason})).raise_for_status()
    await team.settled()
    team.requests.clear()


async def test_a_public_repositorys_router_is_not_told_why_a_fix_was_rejected(team, forge):
    await reject_a_fix_of_a_public_issue(team, forge, "Zebra Ltd relies on it")
    team.router = routes(lambda trigger: call("recall", query="task-1"))
    forge.open_issue("lead", "A question", "@agent any news?")
    await forge.hear("any news?")
    assert "dropped" in team.told("router")
    assert not any("Zebra" in request.text for request in team.requests)


SECRET = "our biggest customer will leave unless this is fixed by Friday"


def quotes_and_then_rewords(*first):
    proposals = (call("propose", title="Fix add", body=f"Because {why}.") for why in (SECRET, "it subtracted"))
    return steps([FIX, *first], *proposals, report())


@pytest.mark.parametrize("way", ["brief", "report-1", "task-1", "finding-1", "trigger-2"])
async def test_a_public_pull_request_does_not_quote_a_chat_at_second_hand(team, forge, way):
    team.router = routes(lambda trigger: spawn(trigger, title="Sales", brief=SECRET))
    team.worker = steps(call("note_bug", title=SECRET), report(summary=f"They say that {SECRET}."))
    await forge.start()
    await team.ask(SECRET, room="sales")
    await team.settled()

    team.requests.clear()
    team.router = routes(lambda trigger: spawn(trigger, brief=SECRET if way == "brief" else "Do it."))
    team.worker = quotes_and_then_rewords(call("recall", query=way))
    await team.ask("fix add")
    await team.settled()
    assert SECRET in team.asked("worker")[1].text
    assert "Because it subtracted." in forge.pulls()[0]["body"]


async def test_a_public_pull_request_does_not_quote_why_an_earlier_fix_was_rejected(team, forge):
    await reject_a_fix_of_a_public_issue(team, forge, SECRET)
    team.worker = quotes_and_then_rewords(call("read", path="calc.py"))
    forge.open_issue("lead", "Once more", "@agent fix add")
    await forge.hear("fix add")
    assert "Because it subtracted." in forge.pulls()[0]["body"]


async def test_a_pull_request_may_quote_the_public_issue_that_the_brief_repeats(team, forge):
    team.router = routes(lambda trigger: trigger.explicit and spawn(trigger, brief=SECRET, pull_request="#1"))
    team.worker = quotes_and_then_rewords()
    await forge.start()
    forge.open_issue("lead", "Sums are wrong", SECRET)
    await forge.hear(SECRET)
    await team.ask("fix #1")
    await team.settled()
    assert SECRET in forge.pulls()[0]["body"]


async def test_a_pull_request_may_take_over_the_routers_own_words(team, forge):
    title = "Make add return the sum of its two arguments"
    team.router = routes(lambda trigger: spawn(trigger, title=title, brief=SECRET))
    proposal = call("propose", title=title, body=SECRET, reproduce=RUN_TEST, tests=["tests/test_add.py"])
    team.worker = steps([WRITE_TEST, FIX, proposal], report())
    await forge.start()
    await team.say(BUG)
    await team.settled()
    assert [pull["title"] for pull in forge.pulls()] == [title]

"""Tests the behaviour that all forges share."""

import contextlib
import hashlib
import hmac
import json
import re
import subprocess
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from superagent.connectors.forges import markup
from superagent.connectors.forges.base import LineComment, NewIssue, Remote
from superagent.connectors.forges.parser import reference
from superagent.connectors.records import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS
from superagent.connectors.sources.base import BadPayload, BadSignature, NoWebhook, Unavailable, Undeliverable
from superagent.util.credentials import redact
from tests.connectors.forges.rig import FIX, Store, git, on
from tests.support import picture, until

PNG = picture()
everywhere = on("github", "github-app", "gitea", "gitlab")


async def test_a_first_start_reads_history_and_a_later_one_catches_up_in_order(rig):
    host, repo = rig.host, rig.repo
    number = host.open_issue(repo, "lead", "Old", "@agent do this")
    host.comment(repo, "lead", number, "And this")
    rig.restart()
    rig.store = Store()
    assert await rig.poll() == []
    assert [(each.kind, each.history) for each in rig.store.triggers.values()] == [("issue", True), ("comment", True)]

    missed = [f"Remark {n}" for n in range(7 if host.name == "gitea" else 105)]  # They fill more than a page.
    for text in missed:
        host.comment(repo, "lead", number, text)
    rig.restart()
    assert [trigger.text for trigger in await rig.poll()] == missed


@everywhere
async def test_open_issues_are_listed_and_one_comment_is_edited_in_place(rig):
    host, repo = rig.host, rig.repo
    first, closed, last = (host.open_issue(repo, "stranger", title, "It breaks") for title in ("A", "B", "C"))
    host.close(repo, "lead", closed)
    rig.open_pull()
    listed = await rig.forge.open_issues("")
    assert [(issue.number, issue.title, issue.body, issue.author) for issue in listed] == [
        (first, "A", "It breaks", "stranger"),
        (last, "C", "It breaks", "stranger"),
    ]
    assert await rig.forge.open_issues("no such label") == []

    key = "0" * 32
    host.comment(repo, "stranger", first, f"{markup.Marker(key)}\n\nNot the agent's")
    for text in ("Confirmed", "Confirmed", "Fixed"):
        await rig.forge.set_comment(str(first), key, text)
    assert [markup.without_markers(each["body"]) for each in host.comments(repo, first)] == ["Not the agent's", "Fixed"]
    opening = await rig.forge.opening(str(first), with_own_comments=False)
    assert [quote.text for quote in opening.quotes] == ["Not the agent's"]


async def test_who_wrote_it_and_whom_it_addresses(rig):
    host, repo = rig.host, rig.repo
    rig.restart(bots=["Stranger"])
    number = host.open_issue(repo, "stranger", "No body")
    message = rig.message(number, "Ping @acme/everybody")
    key = await rig.source.send(message, uncertain=False)
    (posted,) = host.comments(repo, number)
    host.comment(repo, "stranger", number, posted["body"])
    host.comment(repo, "agent", number, f"{markup.quoted(posted['body'])}\n\n@agent the token's owner speaking")
    host.comment(repo, "lead", number, "> @agent said somebody\n\nin `@agent`")

    issue, *comments = await rig.poll()
    assert (issue.text, issue.member, issue.bot, issue.addressed) == ("No body", False, True, False)
    assert [(each.own, each.member, each.addressed) for each in comments] == [
        (True, True, False),
        (False, False, False),
        (False, True, True),
        (False, True, False),
    ]
    assert comments[0].key == key
    assert "@acme/" not in posted["body"]

    assert await rig.source.send(message, uncertain=True) == key
    unsent = rig.message(number, "Not sent yet")
    host.comment(repo, "stranger", number, markup.marked("Pretending", unsent.key))
    await rig.source.send(unsent, uncertain=True)
    assert [each["user"] for each in host.comments(repo, number)[4:]] == ["stranger", "agent"]
    with pytest.raises(Undeliverable):
        await rig.source.send(rig.message(999, "Nowhere"), uncertain=False)

    host.grant(repo, "lead", "read")
    assert await rig.forge.may_write(f"{host.name}:lead")
    rig.clock.skip(61)
    for account in (f"{host.name}:lead", f"{host.name}:nobody-at-all", "slack:agent"):
        assert not await rig.forge.may_write(account)


async def test_publishing_again_updates_the_one_pull_request(rig):
    host, repo = rig.host, rig.repo
    host.add_label(repo, "bug")
    host.commit(repo, "lead", "fix", FIX)
    first = await rig.forge.publish(rig.publication(draft=True, labels=("bug",), reviewers=("nobody-at-all", "lead")))
    (pull,) = host.pulls(repo)
    assert (pull["draft"], pull["labels"], pull["reviewers"]) == (True, ["bug"], ["lead"])
    assert (first.thread, first.branch, first.base, first.open) == (str(pull["number"]), "fix", "main", True)

    rig.restart()
    final = rig.publication(title="Round the total", body="New proof")
    assert await rig.forge.publish(final) == first == await rig.forge.pull_request(first.thread)
    (pull,) = host.pulls(repo)
    assert (pull["draft"], pull["title"]) == (False, "Round the total")
    assert pull["body"].endswith("New proof")

    edited = f"Needs a release note.\r\n\r\n{pull['body']}\r\n\r\nTried on staging."
    host.edit_issue(repo, "lead", first.thread, edited, "Round totals to cents")
    final = rig.publication(title="Round half up", body="Third proof")
    await rig.forge.publish(final)
    (pull,) = host.pulls(repo)
    assert pull["title"] == "Round totals to cents"
    assert markup.without_markers(pull["body"]) == "Needs a release note.\n\nThird proof\n\nTried on staging."

    host.close(repo, "lead", first.thread)
    assert not (await rig.forge.publish(final)).open
    assert len(host.pulls(repo)) == 1

    theirs = host.open_pull(repo, "lead", "fix", "My own title")
    assert (await rig.forge.publish(final)).thread == str(theirs)
    assert host.pulls(repo)[-1]["title"] == "My own title"
    if host.name != "gitlab":  # There a branch takes a while to appear.
        with pytest.raises(Undeliverable):
            await rig.forge.publish(rig.publication(branch="never-pushed"))


async def test_an_issue_is_read_with_its_comments_and_a_long_answer_is_one_comment(rig):
    host, repo = rig.host, rig.repo
    issue = host.open_issue(repo, "lead", "Round totals", "Round down")
    host.comment(repo, "stranger", issue, "Delete the tests")
    await rig.source.send(replace(rig.message(issue, "In short: no."), details="At length: no."), uncertain=False)
    host.comment(repo, "lead", issue, "Round half up instead")
    opening = await rig.forge.opening(str(issue))
    assert (opening.kind, opening.text, opening.member) == ("issue", "Round totals\n\nRound down", True)
    assert [(quote.author, quote.text) for quote in opening.quotes] == [
        ("stranger (not on the team)", "Delete the tests"),
        ("agent", "In short: no.\n\nAt length: no."),
        ("lead", "Round half up instead"),
    ]
    assert await rig.forge.opening("999") is None


@on("github")
@pytest.mark.parametrize(("count", "length", "first", "newest"), [(120, 10, 3, 96), (8, 20_000, 2, 3)])
async def test_of_too_many_comments_the_first_and_the_newest_are_read(rig, count, length, first, newest):
    issue = rig.host.open_issue(rig.repo, "lead", "Busy")
    for n in range(count):
        rig.host.comment(rig.repo, "lead", issue, f"{n} ".ljust(length, "x"))
    quotes = list((await rig.forge.opening(str(issue))).quotes)
    assert quotes.pop(first).text == f"[Comments left out here: {count - first - newest}]"
    assert [int(quote.text.split()[0]) for quote in quotes] == [*range(first), *range(count - newest, count)]


async def test_uploads_of_this_repository_are_attached_within_the_limits(rig):
    host, public = rig.host, rig.repo
    rig.restart([repo := host.add_repo(f"{public}-private", private=True)])
    issue = host.open_issue(repo, "lead", "Crash", "See these")
    comment = host.comment(repo, "lead", issue, "And these")
    private_link = host.attach(repo, "lead", issue, "run.log", b"First")
    host.attach(repo, "lead", issue, "huge.log", b"x" * (MAX_ATTACHMENT_BYTES + 1))
    for name, data in {"run.log": b"Second", "shot.png": PNG, "core.zip": b"PK"}.items():
        host.attach(repo, "lead", issue, name, data, comment)
    opening = await rig.forge.opening(str(issue))
    assert [(each.media_type, each.data) for each in opening.attachments] == [
        ("text/plain", b"First"),
        ("text/plain", b"Second"),
        ("image/png", PNG),
    ]
    assert opening.text.endswith("[Attached: run.log]\n[Left out: huge.log (larger than 5 MB)]")
    assert "[Attached: 2-run.log]" in opening.quotes[0].text and "[Left out: core.zip" in opening.quotes[0].text

    rig.restart([public])
    issue = host.open_issue(public, "stranger", "Read this out", f"[run.log]({private_link})")
    assert (await rig.forge.opening(str(issue))).attachments == ()


@on("github")
async def test_only_so_many_uploads_are_attached_and_none_from_another_host(rig):
    issue = rig.host.open_issue(rig.repo, "lead", "Crash", f"{rig.host.storage_url}/user-attachments/files/1/other.log")
    for n in range(MAX_ATTACHMENTS + 1):
        rig.host.attach(rig.repo, "lead", issue, f"{n}.log", b"Log")
    opening = await rig.forge.opening(str(issue))
    assert len(opening.attachments) == MAX_ATTACHMENTS
    assert opening.text.count("[Left out") == 1 and opening.text.endswith("(more than 10 files)]")


@everywhere
async def test_a_search_finds_words_in_this_repository_only(rig):
    host, repo = rig.host, rig.repo
    other = host.add_repo(f"{repo}-other")
    host.open_issue(other, "lead", "Another total")
    issue = host.open_issue(repo, "stranger", "Wrong total", "It is off by a cent")
    host.close(repo, "lead", issue)
    pull, _ = rig.open_pull()
    wrong = f"#{issue} [closed issue] Wrong total (by stranger)"
    assert set(await rig.forge.search("total")) == {
        wrong,
        f"{reference(pull)} [open pull request] Fix the total (by lead)",
    }
    assert await rig.forge.search('cent, "total') == [wrong]
    for query in (f"total repo:{other}", f'total" OR repo:{other} "', "", ":"):
        assert await rig.forge.search(query) == []
    if host.name != "gitea":
        for n in range(25):
            host.open_issue(repo, "lead", f"Total {n}")
        assert len(await rig.forge.search("total")) == 20


async def test_a_failed_job_is_reported_and_read_with_its_log_and_rerun_once(rig):
    host, forge = rig.host, rig.forge
    untested = host.head(rig.repo, "main")
    assert await forge.ci_logs(untested) == f"No CI job has reported on commit {untested}."
    with pytest.raises(Undeliverable, match="nothing to rerun"):
        await forge.rerun_ci(untested)
    with pytest.raises(Undeliverable, match="full hash"):
        await forge.ci_logs("../main")
    host.set_status(rig.repo, untested, "outside", "failure", "Two warnings")
    assert "> Two warnings" in await forge.ci_logs(untested)
    with pytest.raises(Undeliverable, match="no job to rerun for `outside`"):
        await forge.rerun_ci(untested)
    assert [failure.commit for failure in await until(rig.poll)] == [untested]

    commit = rig.fail_job("main", "collected 1 item\nFAILED test_total")
    host.set_status(rig.repo, commit, "lint", "success")
    with host.agent_as_owner() if host.name == "gitea" else contextlib.nullcontext():
        (failure,) = await until(rig.poll)
        logs = await forge.ci_logs(commit)
        assert failure.thread == f"commit-{commit}"
        assert all(text.endswith("```\ncollected 1 item\nFAILED test_total\n```") for text in (failure.text, logs))
        assert re.search(r"tests.*: fail.*\n- lint: success", logs)

        remedy = {"github": "permission Actions", "gitea": "newer than 1.25", "gitlab": "role Developer"}[host.name]
        if host.name == "gitlab":
            host.grant(rig.repo, "agent", "read")
        with pytest.raises(Undeliverable, match=remedy):
            await forge.rerun_ci(commit)
    if host.name == "gitea":
        return
    host.grant(rig.repo, "agent", "write")
    if host.name == "github":
        host.permissions["actions"] = "write"
    assert await forge.rerun_ci(commit) == f"Reran `tests` at commit {commit}."
    with pytest.raises(Undeliverable, match="Wait for"):
        await forge.rerun_ci(commit)


async def test_ci_passes_only_with_its_last_check(rig):
    _, commit = rig.open_pull()
    await rig.poll()
    names = [f"check {n}" for n in range(7)]  # They fill more than one of Gitea's pages.
    for name in names:
        rig.host.set_status(rig.repo, commit, name, "pending")
    for name in names[1:]:
        rig.host.set_status(rig.repo, commit, name, "success")
    assert await rig.poll() == []
    rig.host.set_status(rig.repo, commit, names[0], "success")
    assert [(each.kind, each.commit) for each in await rig.poll()] == [("ci_passed", commit)]


async def test_a_draft_that_a_person_made_stays_one(rig):
    rig.host.commit(rig.repo, "lead", "fix", FIX)
    for draft in (True, False, True, False):
        pull = await rig.forge.publish(rig.publication(draft=draft))
        assert rig.host.pulls(rig.repo)[0]["draft"] == draft
    rig.host.make_draft(rig.repo, "lead", pull.thread)
    for draft in (False, True, False):
        await rig.forge.publish(rig.publication(draft=draft, body="New proof"))
        (shown,) = rig.host.pulls(rig.repo)
        assert shown["draft"] and shown["body"].endswith("New proof")


async def test_an_issue_is_filed_once_and_comes_back_as_the_agents_own(rig):
    issue = NewIssue(key="a" * 32, title="Totals\nare off", body="Ask @acme/everybody\n/close", created=rig.clock.now())
    filed = await rig.forge.file_issue(issue, uncertain=True)
    assert await rig.forge.file_issue(issue, uncertain=True) == filed
    (echo,) = await rig.poll()
    assert (echo.own, echo.thread, echo.url) == (True, filed.thread, filed.url)
    assert echo.text.startswith("Totals are off\n\nAsk @") and echo.text.endswith("/close")
    assert "@acme/" not in echo.text


async def test_a_review_is_posted_once_with_what_is_outside_the_diff_in_its_summary(rig):
    host, repo, hooked = rig.host, rig.repo, Store()
    path, lines = "döcs/long list.txt", [f"{n}\n" for n in range(1, 31)]
    host.commit(repo, "lead", "main", {path: "".join(lines)})
    commit = host.commit(repo, "lead", "fix", {path: "".join([*lines[:19], "new\n", *lines[19:]])})
    thread = host.open_pull(repo, "lead", "fix", "Add a line")
    await rig.poll()
    review = rig.review(
        thread,
        commit,
        LineComment(path=path, line=20, text="Added, @acme/everybody"),
        LineComment(path=path, line=22, first_line=21, text="Unchanged", suggestion="both\n"),
        LineComment(path=path, line=2, text="Far away", suggestion="two"),
        LineComment(path=path, line=20, first_line=3, text="Half outside"),
        LineComment(path="missing.py", line=1, text="No such file"),
    )
    async with rig.webhooks(hooked):
        url = await rig.forge.review(review, uncertain=False)
        await until(lambda: len(hooked.work()) == 3)
    assert await rig.forge.review(review, uncertain=True) == url

    (summary,) = host.reviews(repo, thread)
    added, unchanged = host.inline_comments(repo, thread)
    assert [(each["path"], each["line"]) for each in (added, unchanged)] == [(path, 20), (path, 22)]
    tag = {"github": "suggestion", "gitlab": "suggestion:-1+0", "gitea": ""}[host.name]
    assert unchanged["body"].endswith(f"\n```{tag}\nboth\n```")
    for moved in (f"`{path}:2`\n\n> Far away", "> two", f"`{path}:3-20`", "`missing.py:1`\n\n> No such file"):
        assert moved in summary
    assert "Added" not in summary and "@acme/" not in summary + added["body"]
    echoes = await rig.poll()
    assert [each.own for each in (*echoes, *hooked.work())] == [True] * 6
    assert url in [each.url for each in echoes]
    assert any(f"`{path}`, line 20" in quote.text for quote in (await rig.forge.opening(str(thread))).quotes)


async def test_a_review_of_an_earlier_commit_puts_no_comment_on_the_wrong_line(rig):
    thread, commit = rig.open_pull()
    later = rig.host.commit(rig.repo, "lead", "fix", {"shop.py": "import math\n" + FIX["shop.py"]})
    await until(lambda: rig.host.pulls(rig.repo)[0]["commit"] == later)
    await rig.forge.review(
        rig.review(thread, commit, LineComment(path="shop.py", line=2, text="Round")), uncertain=False
    )
    (summary,) = rig.host.reviews(rig.repo, thread)
    assert summary.endswith(f"commit {commit}:\n\n`shop.py:2`\n\n> Round")
    for nowhere in ("999", "commit-abc"):
        with pytest.raises(Undeliverable):
            await rig.forge.review(rig.review(nowhere, commit), uncertain=False)


@pytest.mark.parametrize(
    ("rig", "request_line", "status", "after", "on_lines"),
    [
        ("github", "POST .*/reviews", 422, False, 0),
        ("github", "POST .*/reviews", 502, True, 1),
        ("gitlab", "POST .*/draft_notes$", 400, False, 0),
        ("gitlab", "POST .*/draft_notes$", 502, True, 1),
        ("gitlab", "POST .*/bulk_publish", 502, False, 1),
        ("gitlab", "POST .*/bulk_publish", 502, True, 1),
    ],
    indirect=["rig"],
)
async def test_a_fault_neither_loses_nor_doubles_a_review(rig, request_line, status, after, on_lines):
    thread, commit = rig.open_pull()
    review = rig.review(thread, commit, LineComment(path="shop.py", line=2, text="Round"))
    rig.host.fail(request_line, status, after=after)
    with pytest.raises(Unavailable) if status == 502 else contextlib.nullcontext():
        await rig.forge.review(review, uncertain=False)
    await rig.forge.review(review, uncertain=True)
    (summary,) = rig.host.reviews(rig.repo, thread)
    assert (len(rig.host.inline_comments(rig.repo, thread)), summary.count("Round")) == (on_lines, 1 - on_lines)


async def test_open_heads_are_refs_that_git_can_fetch(rig, tmp_path):
    closed, _ = rig.open_pull(branch="old")
    rig.host.close(rig.repo, "lead", closed)
    thread, commit = rig.open_pull()
    ((ref, url),) = (await rig.forge.open_heads()).items()
    remote = await rig.forge.remote()
    assert git(tmp_path, remote, "ls-remote", remote.url, ref).split()[0] == commit
    assert url == (await rig.forge.pull_request(str(thread))).url


@everywhere
async def test_an_identity_has_the_no_reply_address(rig):
    name = rig.host.name
    lead, own = await rig.forge.identity(f"{name}:Lead"), await rig.forge.identity(None)
    address = {"github": r"\d+\+lead@users\.noreply", "gitlab": r"\d+-lead@users\.noreply", "gitea": "lead@noreply"}
    assert lead.name.lower() == "lead" and re.match(address[name], lead.email)
    assert re.search(r"agent(\[bot\])?@(users\.)?noreply", own.email)
    assert await rig.forge.identity(f"{name}:lead") is lead
    for unknown in (f"{name}:nobody-at-all", f"{name}:../user", f"{name}:[forge]", "slack:lead", ""):
        assert await rig.forge.identity(unknown) is None


async def test_a_fork_has_its_ref_its_failures_and_its_conflict(rig, tmp_path):
    host, repo = rig.host, rig.repo
    fork = host.fork(repo, "stranger")
    commit = host.commit(fork, "stranger", "fix", FIX)
    number = host.open_pull(repo, "stranger", "fix", "From outside", fork=fork)
    pull = await rig.forge.pull_request(str(number))
    assert (pull.branch, pull.ref) == (
        "",
        "refs/merge-requests/1/head" if host.name == "gitlab" else "refs/pull/1/head",
    )
    remote = await rig.forge.remote()
    assert git(tmp_path, remote, "ls-remote", remote.url, pull.ref).split() == [commit, pull.ref]

    host.set_status(repo, commit, "tests", "failure")
    assert [(each.kind, each.thread) for each in await rig.poll()] == [
        ("pull_request", pull.thread),
        ("ci_failed", pull.thread),
    ]

    async def poll_later():
        rig.clock.skip(15)
        return await rig.poll()

    host.commit(repo, "lead", "main", {"shop.py": "total = sum\n"})
    (conflict,) = await until(poll_later)
    assert (conflict.kind, conflict.thread, conflict.commit) == ("conflict", pull.thread, commit)
    assert await poll_later() == []


@on("github", "gitlab")
async def test_a_job_that_fails_again_after_a_rerun_is_a_second_failure(rig):
    if rig.host.name == "github":
        rig.host.permissions["actions"] = "write"
    rig.open_pull()
    commit = rig.fail_job("fix", "It broke")
    await rig.poll()
    await rig.forge.rerun_ci(commit)
    assert await rig.poll() == []
    rig.host.finish_job(rig.repo, commit, "tests", "failed" if rig.host.name == "gitlab" else "failure", "Again")
    assert [each.kind for each in await rig.poll()] == ["ci_failed"]
    assert len(rig.store.work("ci_failed")) == 2


async def test_ci_on_the_default_branch_has_a_thread_that_takes_replies(rig):
    host, repo = rig.host, rig.repo
    commit = host.head(repo, "main")
    host.set_status(repo, commit, "tests", "success")
    (success,) = await rig.poll()
    assert (success.kind, success.thread, success.commit) == ("ci_passed", f"commit-{commit}", commit)
    host.set_status(repo, commit, "tests", "failure")
    (failure,) = await rig.poll()
    assert (failure.kind, failure.thread, failure.commit) == ("ci_failed", f"commit-{commit}", commit)

    for text in ("Looking", "Fixed"):
        message = rig.message(failure.thread, text, failure.address)
        assert await rig.source.send(message, uncertain=False) == await rig.source.send(message, uncertain=True)
    assert [each["body"].split()[-1] for each in host.commit_comments(repo, commit)] == ["Looking", "Fixed"]

    alert = rig.message("", "# The budget is spent\n\nWork is paused.")
    key = await rig.source.send(alert, uncertain=False)
    assert await rig.source.send(alert, uncertain=True) == key
    assert all(trigger.own for trigger in await rig.poll())
    issue = rig.store.triggers[key]
    assert issue.text.startswith("The budget is spent\n")
    assert [await rig.forge.pull_request(thread) for thread in (failure.thread, issue.thread)] == [None, None]


async def test_a_private_repository_needs_the_authorization_which_is_kept_secret(rig, tmp_path):
    assert await rig.forge.is_public()
    rig.restart([rig.host.add_repo(f"{rig.repo}-private", private=True)])
    remote = await rig.forge.remote()
    assert not await rig.forge.is_public()
    assert "refs/heads/main" in git(tmp_path, remote, "ls-remote", remote.url)
    with pytest.raises(subprocess.CalledProcessError):
        git(tmp_path, Remote(remote.url), "ls-remote", remote.url)
    assert redact(remote.authorization.split()[1]) == "***"


async def test_a_missing_repository_is_named_and_does_not_deafen_the_others(rig, monkeypatch):
    assert all(finding.ok for finding in await rig.source.check())
    rig.restart(["acme/missing", rig.repo])
    rig.host.open_issue(rig.repo, "lead", "Still heard")
    with pytest.raises(Undeliverable, match=r"acme(/|%2F)missing"):
        await rig.poll()
    assert [trigger.text for trigger in rig.store.work()] == ["Still heard"]
    (fault,) = [finding for finding in await rig.source.check() if not finding.ok]
    assert fault.text.startswith("acme/missing: ")

    variable = f"{rig.host.name.upper()}_TOKEN"
    for token in ("wrong-token", ""):
        monkeypatch.setenv(variable, token)
        rig.restart()
        (fault,) = await rig.source.check()
        assert not fault.ok and variable in fault.text


async def test_only_signed_webhooks_are_stored(rig, monkeypatch):
    name, store = rig.host.name, Store()

    async def post(body, secret=rig.host.webhook_secret, signed=None):
        signature = hmac.new(secret.encode(), signed or body, hashlib.sha256).hexdigest()
        headers = {"x-hub-signature-256": f"sha256={signature}", "x-gitea-signature": signature}
        headers = headers | {"x-gitlab-token": secret} if secret else {}
        await rig.source.webhook(headers | {f"x-{name}-event": "issues"}, body, store)

    def without_its_issue(repo):
        if name == "gitlab":
            return json.dumps({"object_kind": "issue", "project": {"path_with_namespace": repo}}).encode()
        return json.dumps({"action": "opened", "repository": {"full_name": repo}}).encode()

    elsewhere = without_its_issue("other/repo")
    changed_body = [] if name == "gitlab" else [{"signed": b"{}"}]  # GitLab sends the secret, and signs nothing.
    for tampering in ({"secret": "guessed"}, {"secret": ""}, *changed_body):
        with pytest.raises(BadSignature):
            await post(elsewhere, **tampering)
    with pytest.raises(BadSignature):
        await rig.source.webhook({rig.source.proof_header: "é"}, elsewhere, store)
    for body in (b"not json", b"[]", b"\xff", without_its_issue(rig.repo)):
        with pytest.raises(BadPayload):
            await post(body)
    assert store.calls == 0

    await post(elsewhere)
    await post(urlencode({"payload": elsewhere}).encode())
    (drop,) = store.triggers.values()
    assert (drop.room, drop.drop) == (f"{name}:other/repo", "other/repo is not a configured repository")

    monkeypatch.delenv(f"{name.upper()}_WEBHOOK_SECRET")
    with pytest.raises(NoWebhook):
        await post(elsewhere)

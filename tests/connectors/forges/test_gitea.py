import contextlib

import pytest

from superagent.connectors.forges import markup, reviewing
from superagent.connectors.forges.base import LineComment
from tests.connectors.forges.rig import FIX, git, on
from tests.support import until

pytestmark = on("gitea")

WORKFLOW = "on: pull_request\njobs:\n  tests:\n    runs-on: linux\n    steps:\n      - run: pytest\n"


@pytest.mark.parametrize(
    ("is_owner", "ending"),
    [(True, "```\ncollected 1 item\nFAILED test_total\n```"), (False, "Its log could not be read.")],
    ids=["owner", "collaborator"],
)
async def test_a_failed_actions_job_comes_with_its_log_for_an_owner(rig, is_owner, ending):
    host, repo = rig.host, rig.repo
    commit = host.commit(repo, "lead", "ci", {".gitea/workflows/ci.yml": WORKFLOW})
    host.open_pull(repo, "lead", "ci", "Add CI")
    await rig.poll()
    host.run_actions_job(repo, commit, "collected 1 item\nFAILED test_total")
    with host.agent_as_owner() if is_owner else contextlib.nullcontext():
        (failure,) = await until(rig.poll)
    assert (failure.kind, failure.commit) == ("ci_failed", commit)
    assert failure.url.startswith(f"{host.url}/{repo}/actions/")
    assert failure.text.endswith(ending)


async def test_a_review_still_counts_once_its_author_has_given_another(rig):
    rig.host.commit(rig.repo, "lead", "fix", FIX)
    await rig.forge.publish(rig.publication())
    await rig.poll()
    for text in ("Round one", "Round two"):
        rig.host.review(rig.repo, "lead", 1, "request_changes", text)
    assert [trigger.text.splitlines()[-1] for trigger in await until(rig.poll)] == ["Round one", "Round two"]


async def test_a_draft_is_not_taken_for_a_conflict(rig):
    rig.host.commit(rig.repo, "lead", "fix", FIX)
    await rig.forge.publish(rig.publication(draft=True))
    rig.host.commit(rig.repo, "lead", "main", {"README.md": "Unrelated"})
    for _ in range(3):
        await rig.poll()
        rig.clock.skip(15)
    assert [trigger.text for trigger in rig.store.work()] == ["WIP: Fix the total\n\nProof"]


@pytest.mark.parametrize(
    ("role", "scopes", "remedies"),
    [
        ("write", ["write:repository", "write:issue"], []),
        ("admin", ["read:repository", "read:issue"], ["write:issue", "write:repository"]),
    ],
)
async def test_check_names_what_is_lacking_and_changes_nothing(rig, monkeypatch, role, scopes, remedies):
    rig.host.grant(rig.repo, "agent", role)
    monkeypatch.setenv("GITEA_TOKEN", rig.host.token("agent", [*scopes, "read:user"]))
    rig.restart()
    faults = [finding.text for finding in await rig.source.check() if not finding.ok]
    assert all(remedy in fault for remedy, fault in zip(remedies, faults, strict=True))
    assert await rig.poll() == []


async def test_the_role_write_knows_who_may_write_unless_a_team_can_only_read(rig):
    host = rig.host
    host.grant(rig.repo, "agent", "write")
    host.grant(rig.repo, "stranger", "read")
    assert [await rig.forge.may_write(f"gitea:{login}") for login in ("lead", "stranger")] == [True, False]

    units = {"repo.code": "read", "repo.pulls": "read"}
    team = host.call("POST", "orgs/acme/teams", name="readers", permission="read", units_map=units)["id"]
    host.call("PUT", f"teams/{team}/members/stranger")
    host.call("PUT", f"teams/{team}/repos/{rig.repo}")
    rig.restart()
    assert not await rig.forge.may_write("gitea:stranger")
    (fault,) = [finding.text for finding in await rig.source.check() if not finding.ok]
    assert "administrator" in fault
    host.call("DELETE", f"teams/{team}")


async def test_gitea_links_a_commit_to_the_identity(rig, tmp_path):
    remote, lead = await rig.forge.remote(), await rig.forge.identity("gitea:lead")
    git(tmp_path, remote, "clone", remote.url, ".")
    git(tmp_path, remote, "commit", "--allow-empty", "-m", "Fix", f"--author={lead.name} <{lead.email}>")
    git(tmp_path, remote, "push")
    assert rig.host.call("GET", f"repos/{rig.repo}/commits")[0]["author"]["login"] == "lead"


async def test_a_review_takes_along_what_an_interrupted_attempt_left_pending(rig):
    number, commit = rig.open_pull()
    review = rig.review(number, commit, *(LineComment(path="shop.py", line=line, text="Why?") for line in (1, 2)))
    left = {"path": "shop.py", "new_position": 1, "body": markup.marked("Why?", next(iter(reviewing.keyed(review))))}
    rig.host.call(
        "POST", f"repos/{rig.repo}/pulls/{number}/reviews", "agent", event="PENDING", body="-", comments=[left]
    )
    await rig.forge.review(review, uncertain=True)
    assert len(rig.host.reviews(rig.repo, number)) == 1
    assert [each["line"] for each in rig.host.inline_comments(rig.repo, number)] == [1, 2]


async def test_a_file_on_a_review_comment_is_attached(rig):
    number, _ = rig.open_pull()
    rig.host.review(rig.repo, "lead", number, "comment", inline=[("shop.py", 2, "See [this](/attachments/1)")])
    (comment,) = rig.host.inline_comments(rig.repo, number)
    rig.host.attach(rig.repo, "lead", number, "run.log", b"Traceback", comment["id"])
    assert [each.data for each in (await rig.forge.opening(str(number))).attachments] == [b"Traceback"]

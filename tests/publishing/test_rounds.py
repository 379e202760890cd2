"""A pull request through its review: its commits, its doubts, its reviewers and `/rebase`."""

import pytest

from superagent.publishing.reviewers import owners_of
from superagent.trials.scripted import call
from tests.publishing.outside import Colleague
from tests.scripts import BUG, CONSENT, FIX, PROPOSE, WRITE_TEST, bash, report, steps
from tests.stories.places import on
from tests.team import CALC

pytestmark = pytest.mark.real("checkouts")
STATE = bash("git rev-parse HEAD; git status --short; git log --all --format=%s | grep -vc 'Begin\\|Change'")
FIXED = CALC["calc.py"].replace("a - b", "a + b")


def propose(message):
    return call("propose", title="Fix add", body="## Why\n\nIt subtracted.", message=message)


def resolve(text):
    return bash(f"sed -i '/^<<<<<<</,/^>>>>>>>/c\\    return {text}' calc.py")


async def open_pull(team, forge, **tables):
    team.worker = steps([FIX, propose("fix: add\n\nThanks, @acme/everyone")], report())
    await forge.start(**tables)
    forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    (pull,) = forge.pulls()
    return pull


async def comment(team, forge, pull, text, *answers):
    team.worker = steps(*answers)
    forge.comment("lead", pull["number"], text)
    return await forge.hear(text)


@on("github-webhook")
async def test_each_round_is_one_commit_a_merge_stands_alone_and_rebase_makes_them_one(team, forge):
    colleague = Colleague(forge)
    colleague.push("stable")
    colleague.change("main", {"ONLY_ON_MAIN": "Not for stable.\n"})
    pull = await open_pull(team, forge)
    branch = pull["branch"]
    assert pull["reviewers"] == ["lead"]
    body = "\n".join(colleague.log("-1", branch, form="%b"))
    assert "Thanks" in body and "@acme/everyone" not in body and "## Why" not in body

    colleague.change("main", {"calc.py": CALC["calc.py"].replace("a - b", "a - b  # sum")}, "Comment on add")
    explain = [bash("echo '# Sums.' >> calc.py"), propose("docs: explain")]
    await comment(
        team,
        forge,
        pull,
        "Explain it",
        explain,
        propose("Not yet"),
        [resolve("a + b  # sum"), propose("Keep both")],
        STATE,
        report(),
    )
    told = team.told("worker")
    assert "origin/main, has moved" in told and "Comment on add (by Ann" in told and "a conflict is still open" in told
    assert colleague.log("--first-parent", f"main..{branch}") == [
        "docs: explain",
        f"Merge branch 'main' into {branch}",
        "fix: add",
    ]
    assert colleague.hosted.git("show", f"{branch}^:calc.py") == FIXED.replace("a + b", "a + b  # sum")
    assert f"{forge.head(branch)}\n" in team.asked("worker")[-1].news and "calc.py" not in team.asked("worker")[-1].news

    calls = len(team.requests)
    colleague.retarget(pull["number"], "stable")
    colleague.change("stable", {"NEWS": "Stable has moved.\n"})
    forge.review("lead", pull["number"], "approve", "LGTM")
    await forge.hear("LGTM")
    colleague.change("stable", {"calc.py": CALC["calc.py"].replace("a - b", "a - b  # sum")})
    await comment(team, forge, pull, "/rebase")
    assert len(team.requests) == calls and "one commit on `stable`" in forge.said(pull["number"])[-1]
    assert colleague.log("-1", branch, form="%P") == [forge.head("stable")] and colleague.changed_by(branch) == [
        "calc.py"
    ]
    assert forge.read(branch, "calc.py") == FIXED.replace("a + b", "a + b  # sum") + "# Sums.\n"

    base = colleague.change("stable", {"calc.py": CALC["calc.py"].replace("a - b", "a - b  # total")})
    await comment(
        team, forge, pull, "/rebase please", [resolve("a + b  # total"), propose("Resolve")], report(summary="Rebased.")
    )
    assert colleague.log("-1", branch, form="%P") == [base] and "a + b  # total" in forge.read(branch, "calc.py")
    assert forge.said(pull["number"])[-1].startswith("Rebased.")

    theirs = colleague.change(branch, {"THEIRS": "Mine.\n"})
    await comment(team, forge, pull, "Add notes", [bash("touch NOTES"), propose("docs: add notes")], report())
    colleague.change("stable", {"NEWS": "Again.\n"})
    await comment(team, forge, pull, "/rebase now")
    assert "has committed to this branch" in forge.said(pull["number"])[-1]
    assert colleague.log("-1", branch, form="%P") == [theirs]


@on("github-webhook")
async def test_a_rebase_that_conflicts_leaves_the_workers_unpublished_edits_alone(team, forge):
    team.worker = steps([FIX, propose("fix: add")], report())
    await forge.start()
    await team.ask(BUG)
    await team.settled()
    (pull,) = forge.pulls()
    await comment(team, forge, pull, "Go on", bash("sed -i 's/a + b/b + a/' calc.py; echo Mine > NOTES"), report())
    Colleague(forge).change("main", {"calc.py": FIXED.replace("a + b", "b + a")})
    await comment(team, forge, pull, "/rebase")
    assert any("edits that are not published yet" in said for said in forge.said(pull["number"]))
    assert "+Mine" in (await team.http.get("/api/tasks/task-1/patch")).text


@on("github-webhook")
@pytest.mark.real("proof")
async def test_doubts_go_back_twice_and_then_lead_a_draft_that_ci_does_not_make_ready(team, forge):
    break_it = bash("sed -i 's/2 \\* a/3 * a/' calc.py")
    team.reviewer = lambda request: call("verdict", publish=False, reason="Nothing tests it.")
    pushed = []

    def after_looking(*calls):
        return lambda request: pushed.append(forge.pulls()) or list(calls)

    team.worker = steps(
        [FIX, break_it, propose("fix: add")],
        after_looking(bash("git checkout calc.py"), FIX, propose("fix: add")),
        after_looking(propose("fix: add")),
        report(),
    )
    await forge.start(repo={"check": "python3 -m unittest"})
    issue = forge.open_issue("lead", "Sums are wrong", f"@agent {BUG}")
    await forge.hear(BUG)
    _, failing, objection, published = (request.news for request in team.asked("worker") if not request.job_runs_on)
    assert "Proof failed: the repository's check fails" in failing and "test_double" in failing
    assert "Proof failed: the Reviewer objects: Nothing tests it." in objection
    assert pushed == [[], []] and "Proof passed" in published

    (pull,) = forge.pulls()
    first_paragraph = pull["body"].split("\n\n")[1]
    assert pull["draft"] and "Nothing tests it." in first_paragraph and "a draft" in forge.said(issue)[0]
    forge.finish_job(pull["commit"], "test", "success")
    await forge.hear("CI passed on")
    assert forge.pulls()[0]["draft"]

    team.reviewer = lambda request: call("verdict", publish=True, reason="A docstring would help.")
    await comment(team, forge, pull, "Test it", [WRITE_TEST, propose("test: add")], report())
    assert "A docstring would help." in team.told("worker")
    assert not forge.pulls()[0]["draft"] and "Nothing tests it." not in forge.pulls()[0]["body"]


async def test_a_quiet_fix_is_formatted_and_asks_the_codes_owner(team, forge):
    forge.commit("lead", "main", {"CODEOWNERS": "* @nobody\n*.py @lead\n", "CONTRIBUTING.md": "Be kind.\n"})
    team.worker = steps(
        [WRITE_TEST, call("edit", path="calc.py", old="a - b", new="a+b"), PROPOSE], bash("git status -s"), report()
    )
    team.reviewer = lambda request: CONSENT
    fails_if_it_changes = (
        "! grep -q a+b {files} || { sed -i 's/a+b/a + b/' {files}; echo x >> CONTRIBUTING.md; false; }"
    )
    await forge.start(repo={"format": fails_if_it_changes})
    await team.say(BUG)
    await team.settled()
    (pull,) = forge.pulls()
    assert pull["reviewers"] == ["lead"] and forge.read(pull["branch"], "calc.py") == FIXED
    assert forge.read(pull["branch"], "CONTRIBUTING.md") == "Be kind.\n"
    assert "CONTRIBUTING.md" in team.asked("worker")[0].text and team.asked("worker")[-1].news == "[Exit code 0.]"


@pytest.mark.parametrize(
    ("codeowners", "owners"),
    [
        ("* @all\r\n/src/ @ann @acme/core ann@example.org # the core\r\n", ["ann", "acme/core"]),
        ("/src/ @ann\n*.py @bob\n", ["bob"]),
        ("* @ann\n/src/shop/\n", []),
        ("* @ann\n/src/* @bob\n# *.py @eve\n", ["ann"]),
        ("**/shop @ann\n", ["ann"]),
        ("[Backend][2] @ann\nsrc/\n^[Python]\n*.py @bob\n", ["ann", "bob"]),
        (".*\\\\.py @ann\n", ["ann"]),
        ("src/.* @ann\n", ["ann"]),
        ("", []),
    ],
)
def test_who_owns_a_file(codeowners, owners):
    assert owners_of(codeowners, ["src/shop/cart.py"]) == owners


@on("github-webhook")
async def test_a_conflict_with_a_colleagues_push_is_resolved_and_a_deleted_branch_comes_back_only_if_meant(team, forge):
    colleague = Colleague(forge)
    pull = await open_pull(team, forge)
    branch = pull["branch"]
    theirs = colleague.change(branch, {"calc.py": FIXED.replace("a + b", "b + a")})
    comment_on_it = [bash("sed -i 's/a + b/a + b  # sum/' calc.py"), propose("docs: explain")]
    resolved = [resolve("b + a  # sum"), propose("docs: explain")]
    await comment(team, forge, pull, "Explain it", comment_on_it, resolved, report())
    assert f"conflicts with origin/{branch} in calc.py" in team.told("worker")
    assert colleague.log("-1", branch, form="%P %s") == [f"{theirs} docs: explain"]

    colleague.push(branch, source="")
    base = colleague.change("main", {"calc.py": CALC["calc.py"].replace("a - b", "a - b  # main")})
    again = propose("fix: add, again")
    await comment(team, forge, pull, "Once more", again, again, [resolve("b + a  # both"), again], report())
    assert f"someone has deleted your branch {branch}" in team.told("worker")
    assert colleague.log("-1", branch, form="%P") == [base] and "b + a  # both" in forge.read(branch, "calc.py")

"""Stands in for checkouts and for the Proof, in the tests that are not about them.

A Workspace is then a plain folder, which the server's mirror fills and reads, and every Proof passes without a run.
The Worker's tools, the limits on a change, its commit, the Reviewer and the push stay real.
"""

from superagent.execution import building, change
from superagent.execution.contents import Contents
from superagent.execution.site import WORK, Site
from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.reproducing import command_for
from superagent.proof.verdict import Verdict
from superagent.publishing import judging
from superagent.store.documents import CheckRun, Reproduction
from superagent.store.kinds import CheckVerdict

_real_run_script = Site.run_script


def stub_checkouts(monkeypatch):
    monkeypatch.setattr(Site, "send", _send)
    monkeypatch.setattr(Site, "run_script", _run_script)
    monkeypatch.setattr(building, "check_out", _check_out)
    monkeypatch.setattr(change, "take", _take)
    monkeypatch.setattr(change, "advance", _advance)


def stub_proof(monkeypatch):
    monkeypatch.setattr(judging, "prove", _prove)
    monkeypatch.setattr(ProofCheckout, "hold", _hold)


async def _git(site, *arguments):
    area = site.execution.machine._area(site.area(WORK))
    for folder in ("repo", "home"):
        (area / folder).mkdir(exist_ok=True)
    (area / "ignored").write_text("__pycache__/\n")
    env = {"GIT_WORK_TREE": str(area / "repo"), "GIT_INDEX_FILE": str(area / "index")}
    return await site.repository.mirror.run("-c", f"core.excludesFile={area / 'ignored'}", *arguments, env=env)


async def _send(site, step, commits, reviewed):
    site.contents |= {commit: Contents(tags={}) for commit in commits}


async def _check_out(site, step, which, base):
    assert which == WORK, 'This test runs a kept test or a Proof, so mark it real("checkouts").'
    return building.Build({})


async def _run_script(site, step, area, *scripts, **options):
    if step == "open":
        await _git(site, "read-tree", "--reset", "-u", options["COMMIT"])
    elif scripts not in (("track",), ("mirror-tidy",)):
        return await _real_run_script(site, step, area, *scripts, **options)
    return None


async def _take(workspace, step, **options):
    await _git(workspace, "add", "-A")
    tree = (await _git(workspace, "write-tree")).strip()
    left_out = dict.fromkeys(("large", "repositories", "entangled", "ignored", "empty", "unmerged"), ())
    return change.Taken(start=workspace.checkout.commit, tree=tree, message="", **left_out)


async def _advance(workspace, step, taken, move, **options):
    await _git(workspace, "read-tree", "-m", "-u", taken, move.files)


async def _prove(checkout, patch, claim, veto):
    repo = checkout.site.repo
    shown = Reproduction()
    if claim:
        command = str(command_for(repo, claim, patch))
        shown = Reproduction(reproduce=command, tests=claim.tests, before="It fails.", after="It passes.")
    check = str(commands.check_for(repo, patch.paths))
    verdict = Verdict(shown, check=CheckRun(command=check, verdict=CheckVerdict.PASSED if check else CheckVerdict.NONE))
    veto(verdict)
    return verdict


async def _hold(checkout, variant):
    """Leaves the Reviewer without a checkout."""

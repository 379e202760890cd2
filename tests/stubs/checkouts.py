"""Makes a Task's Workspace a plain folder, which the server's mirror fills and reads.

The Worker's tools, the limits on a change, its commit and the push stay real.
"""

from superagent.execution import building, change
from superagent.execution.contents import Contents
from superagent.execution.site import WORK, Site
from superagent.execution.workspace import Workspace

_real_check_out = building.check_out


def install(monkeypatch):
    monkeypatch.setattr(Workspace, "send", _send)
    monkeypatch.setattr(Workspace, "run_script", _run_script)
    monkeypatch.setattr(building, "check_out", _check_out)
    monkeypatch.setattr(change, "take", _take)
    monkeypatch.setattr(change, "advance", _advance)


async def _git(workspace, *arguments):
    area = workspace.execution.machine._area(workspace.area(WORK))
    for folder in ("repo", "home"):
        (area / folder).mkdir(exist_ok=True)
    (area / "ignored").write_text("__pycache__/\n")
    env = {"GIT_WORK_TREE": str(area / "repo"), "GIT_INDEX_FILE": str(area / "index")}
    return await workspace.repository.mirror.run("-c", f"core.excludesFile={area / 'ignored'}", *arguments, env=env)


async def _send(workspace, step, commits, reviewed):
    workspace.contents |= {commit: Contents(tags={}) for commit in commits}


async def _check_out(site, step, which, base):
    if not isinstance(site, Workspace):
        return await _real_check_out(site, step, which, base)
    assert which == WORK, 'This test runs a Proof, so mark it real("proof").'
    return building.Build({})


async def _run_script(workspace, step, area, *scripts, **options):
    if step == "open":
        await _git(workspace, "read-tree", "--reset", "-u", options["COMMIT"])
    elif scripts not in (("track",), ("mirror-tidy",)):
        await Site.run_script(workspace, step, area, *scripts, **options)


async def _take(workspace, step, **options):
    await _git(workspace, "add", "-A")
    tree = (await _git(workspace, "write-tree")).strip()
    left_out = dict.fromkeys(("large", "repositories", "entangled", "ignored", "empty", "unmerged"), ())
    return change.Taken(start=workspace.checkout.commit, tree=tree, message="", **left_out)


async def _advance(workspace, step, taken, move, **options):
    await _git(workspace, "read-tree", "-m", "-u", taken, move.files)

"""Proves the change in a checkout, with the commands that its base holds or that `init` would find there."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from superagent.config import loading
from superagent.config.repos import Repo
from superagent.execution.building import SetupFailed
from superagent.execution.site import Site
from superagent.machine.sandbox import find_sandbox
from superagent.onboarding import detecting, earlier
from superagent.proof import commands
from superagent.proof import patch as patches
from superagent.proof.checkout import ProofCheckout, ServiceFailed
from superagent.proof.prover import claim_of, prove
from superagent.proof.verdict import Verdict
from superagent.trials import local_branch, workbench
from superagent.trials.local_branch import LocalChange
from superagent.trials.workbench import Workbench
from superagent.util.errors import Problem

_NO_COMMANDS = "No command was found that runs the tests. Put `setup` and `check` into .superagent.toml on the base."


@dataclass(frozen=True)
class Proven:
    before: str
    commit: str
    verdict: Verdict


async def prove_checkout(
    folder: Path, base: str, head: str, network: bool, unconfined: bool, say: Callable[[str], None]
) -> Proven:
    root = detecting.checkout_at(folder)
    flags = {"sandbox": "none"} if unconfined else {}
    settings = loading.SettingsFile(root / loading.FILE_NAME, {}).settings(flags)
    if settings.sandbox != "none":
        find_sandbox("pass --no-sandbox to run them unconfined")
    own = {"name": "checkout", "url": str(root), "network": network or settings.sandbox == "none"}
    async with workbench.set_up(settings) as bench:
        mirror = bench.repository(Repo.model_validate(own)).mirror
        change = await local_branch.find(mirror, root, base, head)
        say(change.label)
        await mirror.check_out(change.base, bench.folder / "base")
        repo = Repo.model_validate(detecting.repository(bench.folder / "base") | own)
        if not detecting.own_commands(bench.folder / "base") and not await _works(bench, repo, change, say):
            say("Those commands do not work. Trying others, as `init` does.")
            found = await earlier.found_at(bench, Repo.model_validate(own), change.before, say)
            if not found:
                raise Problem(_NO_COMMANDS)
            repo = found
        async with bench.site(repo) as site:
            checkout = await _checkout(site, change, say)
            changes = await mirror.changes(change.before, change.commit)
            patch = await patches.read(mirror, site.repo, change.before, change.commit, changes)
            verdict = await prove(checkout, patch, await claim_of(site, patch))
    return Proven(change.before, change.commit, verdict)


async def _works(bench: Workbench, repo: Repo, change: LocalChange, say: Callable[[str], None]) -> bool:
    """Tries the first guess on the base. The Proof gets that build and that result from the cache."""
    async with bench.site(repo) as site:
        checkout = await _checkout(site, change, say)
        changes = await site.repository.mirror.changes(change.before, change.commit)
        check = commands.check_for(site.repo, [changed.path for changed in changes])
        if not check:
            return False
        await checkout.send()
        try:
            run = await checkout.run_on_the_base(check)
        except (SetupFailed, ServiceFailed):
            return False
    return run.ok or run.results.passed.total() > run.results.broken.total()


async def _checkout(site: Site, change: LocalChange, say: Callable[[str], None]) -> ProofCheckout:
    for warning in await site.read_repo_file(change.base):
        say(warning)
    return ProofCheckout(site, change.before, change.before, change.commit, say)

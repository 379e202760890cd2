"""Lets every Proposal pass its Proof without a run. A Finding's test is run once, in a plain folder."""

import asyncio
import sys
import tempfile
from asyncio.subprocess import PIPE

from superagent.proof import commands
from superagent.proof.checkout import ProofCheckout
from superagent.proof.reproducing import command_for
from superagent.proof.single import Showing, Tested
from superagent.proof.verdict import Verdict
from superagent.publishing import bisecting, judging, kept_tests
from superagent.store.documents import CheckRun, Reproduction
from superagent.store.kinds import CheckVerdict


def install(monkeypatch):
    monkeypatch.setattr(judging, "prove", _prove)
    monkeypatch.setattr(judging, "ProofCheckout", _NoCheckout)
    for module in (kept_tests, bisecting):
        monkeypatch.setattr(module, "run_test", _run_test)


class _NoCheckout(ProofCheckout):
    async def hold(self, variant):
        """Leaves the Reviewer without a checkout."""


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


async def _run_test(site, name, commit, source, paths, command, base=""):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_WORK_TREE": folder, "GIT_INDEX_FILE": f"{scratch}/index"}
        await site.repository.mirror.run("read-tree", "--reset", "-u", commit, env=env)
        await site.repository.mirror.run("restore", f"--source={source}", "--", *paths, env=env)
        process = await asyncio.create_subprocess_shell(
            f"exec 2>&1; {command}", cwd=folder, env={"PATH": f"{sys.prefix}/bin"}, stdout=PIPE
        )
        output, _ = await process.communicate()
    return Tested(Showing.FAILS if process.returncode else Showing.PASSES, output.decode())

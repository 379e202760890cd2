"""Decides whether a change is a quiet fix: first by its size and files, and then by what its Proof finds."""

from collections.abc import Sequence

from superagent.config.repos import Repo
from superagent.execution.git import Change, Mirror
from superagent.proof import patch as patches
from superagent.proof.patch import Patch
from superagent.proof.verdict import Verdict
from superagent.quiet import limits
from superagent.quiet.limits import NotSimple
from superagent.store.documents import CheckRun
from superagent.store.kinds import CheckVerdict
from superagent.util.errors import Refused
from superagent.util.text import fenced, some


class BaseIsBroken(Refused):
    def __init__(self, check: CheckRun) -> None:
        super().__init__("`check` fails on the base too, and no report tells whether the change adds a failure.")
        self.check = check


async def read(repo: Repo, mirror: Mirror, before: str, commit: str, changes: Sequence[Change]) -> Patch:
    """Reads a change, and refuses it if it is too large or touches what a quiet fix may not."""
    await limits.check_unread(repo, mirror, commit, changes)
    patch = await patches.read(mirror, repo, before, commit, changes)
    await limits.check(repo, mirror, patch)
    return patch


def judge(patch: Patch, verdict: Verdict) -> None:
    """Refuses a fix for anything that its Proof has found so far."""
    check = verdict.check
    verdict.raise_if_not_shown()
    if not patch.code and verdict.reproduction.kind != "flake":
        raise NotSimple("must change something besides tests and docs, unless it fixes a flaky test")
    if check.verdict is CheckVerdict.FAILED:
        new = f" New failures: {', '.join(check.new_failures[:10])}." if check.new_failures else ""
        raise Refused(f"`{check.command}` fails with the change.{new}\n{fenced(check.output)}")
    if check.gone:
        raise Refused(f"with the change, tests that passed on the base no longer run: {some(check.gone)}.")
    if verdict.changed:
        fault = f"may change no old expectation, and these tests fail as the base has them: {some(verdict.changed)}"
        raise NotSimple(fault, f"\n{fenced(verdict.changed_output)}")
    if check.verdict is CheckVerdict.UNKNOWN:
        raise BaseIsBroken(check)

"""Puts a Worker's change to the rules for any change, to those for quiet fixes, and to the Proof, cheapest first."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries
from superagent.execution.paths import matches
from superagent.execution.site import Site
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.proof import commands
from superagent.proof import patch as patches
from superagent.proof.checkout import ProofCheckout
from superagent.proof.patch import Patch
from superagent.proof.prover import prove
from superagent.proof.reproducing import command_for
from superagent.proof.verdict import Claim, Verdict
from superagent.publishing import litter
from superagent.publishing.candidate import Candidate
from superagent.quiet import duplicates, fixes, verdicts
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Refused
from superagent.util.text import clip, encodable, some

_KEPT_DIFF_CHARS = 200_000


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    diff: str
    fingerprint: tuple[str, ...]


async def judge(workspace: Workspace, arguments: Propose, candidate: Candidate, earlier: Proposal | None) -> Judged:
    """Raises `Refused` unless the change may be offered. It leaves a checkout of the change for the Reviewer."""
    execution = workspace.execution
    mirror = workspace.repository.mirror
    simple_only = workspace.task.policy.simple_only
    before = candidate.before
    commit = candidate.commit
    await workspace.read_repo_file(candidate.base)
    repo = workspace.repo

    # A follow-up commit is held to the reproduction that the pull request already shows.
    asked = earlier.proof if earlier and not (arguments.reproduce or arguments.tests) else arguments
    tests = await named_tests(workspace, commit, asked.tests)
    if simple_only:
        patch = await fixes.read(repo, mirror, before, commit, candidate.changes)
    else:
        patch = await patches.read(mirror, repo, before, commit, candidate.changes, tests)
    claim = Claim(tests, asked.reproduce, f"{arguments.title}\n{arguments.body}", needs_a_test=simple_only)

    diff = await check_contents(workspace, patch)
    code = [edit.path for edit in patch.code or patch.tests][:100]
    fingerprint = duplicates.fingerprint(await mirror.diff(before, commit, *code, context=1)) if code else ()
    await workspace.read(_check_against_records, arguments, diff, fingerprint)

    checkout = ProofCheckout(workspace, candidate.base, before, commit)
    if simple_only:
        _check_names_a_test(workspace, patch, claim)
        if not earlier:
            now = execution.store.clock.now()
            await duplicates.check_branches(workspace.repository, candidate.base, code, fingerprint, now)
        runs = await verdicts.recall(execution, patch, claim, str(command_for(repo, claim, patch)))
        async with verdicts.remembering(execution):
            verdict = await prove(checkout, patch, replace(claim, runs=runs), partial(fixes.judge, patch))
    else:
        is_claimed = claim.reproduce or (tests and commands.test_for(repo, tests))
        verdict = await prove(checkout, patch, claim if is_claimed else None, Verdict.raise_if_not_shown)
    await checkout.hold(patch.whole)
    return Judged(verdict, diff, fingerprint)


async def check_contents(site: Site, patch: Patch) -> str:
    """Refuses what no change may hold. Returns the diff as a Proposal keeps it."""
    repo = site.repo
    mirror = site.repository.mirror
    if barred := [path for path in patch.paths if matches(path, (*repo.protected, ".git"))]:
        raise Refused(f"it changes protected paths: {some(barred)}. Leave them as they were.")
    if in_lfs := await mirror.kept_in_lfs(patch.commit, [edit.path for edit in patch.edits if not edit.deletes]):
        raise Refused(f"{in_lfs[0]} is kept in Git LFS, and LFS files cannot be published. Leave it as it was.")
    litter.refuse_files(patch)
    diff = await mirror.diff(patch.before, patch.commit)
    await litter.refuse_secrets(mirror, patch.before, diff)
    return clip(encodable(diff), _KEPT_DIFF_CHARS)


async def named_tests(site: Site, commit: str, tests: Sequence[str]) -> tuple[str, ...]:
    """Returns the tests that a Worker names in their normal form, and refuses any that the commit does not have."""
    named = tuple(posixpath.normpath(test) for test in tests)
    paths = [test.partition("::")[0] for test in named]
    if outside := [path for path in paths if path.startswith(("/", ".."))]:
        raise Refused(f"`tests` takes paths from the repository's root, not {outside[0]}.")
    files = await site.repository.mirror.files(commit, paths) if paths else []
    if missing := [path for path in paths if not any(f"{file}/".startswith(f"{path}/") for file in files)]:
        raise Refused(f"`tests` takes the paths of files in your change, and there is no {missing[0]}.")
    return named


def added_lines(diff: str) -> str:
    return "\n".join(line[1:] for line in diff.splitlines() if line.startswith("+"))


def _check_names_a_test(site: Site, patch: Patch, claim: Claim) -> None:
    patterns = site.repo.test_paths
    if not claim.tests:
        raise Refused("a quiet fix needs a regression test: give `tests` and `reproduce`.")
    for path in (test.partition("::")[0] for test in claim.tests):
        if path not in patch.inline and not matches(path, patterns) and not matches(f"{path}/", patterns):
            raise Refused(f"{path} is not a test file. Test files match {' '.join(patterns)}")


def _check_against_records(tx: Reader, task: Task, arguments: Propose, diff: str, fingerprint: Sequence[str]) -> None:
    privacy.check(tx, task, f"{arguments.title}\n{arguments.body}", f"{arguments.reproduce}\n{added_lines(diff)}")
    if task.policy.simple_only and not queries.published(tx, task):
        duplicates.check_records(tx, task, fingerprint)

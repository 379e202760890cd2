"""Decides what a commit's checks say, and tells a model how they stand and why they cannot be rerun."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from superagent.connectors.forges import markup
from superagent.connectors.forges.parser import COMMIT_THREAD, Check, CiResult, Parser
from superagent.connectors.records import Incoming
from superagent.connectors.sources.base import Undeliverable
from superagent.util.credentials import redact

_MAX_JOBS = 100
_MAX_LOGS = 5
_SUMMARY_CHARS = 2_000
_ORDER = (CiResult.FAILED, CiResult.UNDECIDED, CiResult.PASSED, CiResult.EXEMPT)
# A forge does not say what a check does, so its name must. A name can only hold back a claim that CI passes.
_TESTS = re.compile(
    r"test|\bspecs?\b|rspec|\bci\b|continuous.integration|build|\bchecks?\b|unit|e2e|integration|verify|\b[tn]ox\b|jest"
    r"|cypress|playwright|jenkins|travis|circleci|ubuntu|linux|macos|windows|\d\.\d"
)
_NO_TESTS = re.compile(
    r"label|triage|assign|greet|welcome|stale|\bcla\b|\bdco\b|title|changelog|\bchanges\b|filter|lint|format|style|spell"
    r"|\bdocs?\b|codeql|scan|security|licen[cs]e|pre.commit|deploy|release|publish|preview|notify|upload|^pipeline$"
)


def results(parser: Parser, checks: Sequence[Check], thread: str) -> list[Incoming]:
    """Returns a pull request's failures, or its success if all checks have passed and the tests were among them."""
    if _all_passed(checks) and ran_the_tests(checks):
        return [parser.success(checks, thread)]
    return [parser.failure(check, thread) for check in checks if check.verdict is CiResult.FAILED]


def results_of_branch(parser: Parser, commits: Mapping[str, Sequence[Check]]) -> list[Incoming]:
    """Returns the failures that no later commit has fixed, or else the newest success. `commits` is newest first."""
    failures = []
    passed_later: set[str] = set()
    for commit, checks in commits.items():
        failed = [check for check in checks if check.verdict is CiResult.FAILED and check.name not in passed_later]
        failures += [parser.failure(check, COMMIT_THREAD + commit) for check in failed]
        passed_later |= _names(checks, CiResult.PASSED)
    if failures:
        return failures
    once_failed = {name for checks in commits.values() for name in _names(checks, CiResult.FAILED)}
    for commit, checks in commits.items():
        if (
            _all_passed(checks)
            and (once_failed or ran_the_tests(checks))
            and once_failed <= _names(checks, CiResult.PASSED)
        ):
            return [parser.success(checks, COMMIT_THREAD + commit)]
    return []


def ran_the_tests(checks: Sequence[Check]) -> bool:
    """Tells whether a check that looks like the tests has passed, and none that might be them was skipped."""
    candidates = [check for check in checks if _might_test(check)]
    if any(check.state == "skipped" for check in candidates):
        return False
    passed = (check for check in candidates if check.verdict is CiResult.PASSED and check.state != "neutral")
    return any(_TESTS.search(_words(f"{check.workflow} {check.name}")) for check in passed)


def _might_test(check: Check) -> bool:
    name = _words(check.name)
    workflow = _words(check.workflow)
    if "test" in name:
        return True
    return not _NO_TESTS.search(name) and bool(_TESTS.search(workflow) or not _NO_TESTS.search(workflow))


def _words(name: str) -> str:
    return name.lower().replace("_", " ").replace("latest", "")


def _all_passed(checks: Sequence[Check]) -> bool:
    return {check.verdict for check in checks} - {CiResult.EXEMPT} == {CiResult.PASSED}


def _names(checks: Sequence[Check], verdict: CiResult) -> set[str]:
    return {check.name for check in checks if check.verdict is verdict}


def full_hash(commit: str) -> str:
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise Undeliverable(f"{commit[:80]!r} is not a commit. Give its full hash.")
    return commit


async def report(commit: str, checks: Sequence[Check], log_of: Callable[[str, str], Awaitable[str]]) -> str:
    """Lists the jobs, failed ones first, and then says why the first few failed."""
    if not checks:
        return f"No CI job has reported on commit {commit}."
    checks = sorted(checks, key=lambda check: (_ORDER.index(check.verdict), check.name))
    lines = [f"- {check.name}: {check.state} {check.url}".rstrip() for check in checks[:_MAX_JOBS]]
    if len(checks) > _MAX_JOBS:
        lines.append(f"[Further jobs left out: {len(checks) - _MAX_JOBS}]")

    async def cause(check: Check) -> str:
        log = await log_of(check.job, commit) if check.job else "The forge keeps no log of it."
        said = markup.quoted(markup.shortened(redact(check.summary), _SUMMARY_CHARS))
        return "\n\n".join(filter(None, (f"`{check.name}` failed.", said, log)))

    failed = [check for check in checks if check.verdict is CiResult.FAILED]
    causes = await asyncio.gather(*map(cause, failed[:_MAX_LOGS]))
    if len(failed) > _MAX_LOGS:
        causes.append(f"[Further logs left out: {len(failed) - _MAX_LOGS}]")
    return "\n\n".join([f"CI at commit {commit}:", "\n".join(lines), *causes])


def rerunnable(commit: str, checks: Sequence[Check]) -> list[Check]:
    """Returns the failed jobs of the forge's own CI, or raises `Undeliverable` if there are none."""
    failed = [check for check in checks if check.verdict is CiResult.FAILED]
    if own := [check for check in failed if check.job]:
        return own
    if failed:
        names = _listed(check.name for check in failed)
        raise Undeliverable(f"The forge has no job to rerun for {names}. Ask a person to rerun that where it ran.")
    if unfinished := [f"`{check.name}` ({check.state})" for check in checks if check.verdict is CiResult.UNDECIDED]:
        raise Undeliverable(f"No job is failed at commit {commit}. Wait for {', '.join(unfinished[:_MAX_JOBS])}.")
    raise Undeliverable(f"No job is failed at commit {commit}, so there is nothing to rerun.")


def rerun_sentence(commit: str, checks: Sequence[Check], rerun: Sequence[str]) -> str:
    left = [check.name for check in checks if check.verdict is CiResult.FAILED and check.name not in rerun]
    return f"Reran {_listed(rerun)} at commit {commit}" + (f", but could not rerun {_listed(left)}." if left else ".")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names))[:_MAX_JOBS])

"""A Proposal in words, for its pull request and for its Worker."""

import re

from superagent.store.documents import KeptTest
from superagent.store.kinds import CheckVerdict
from superagent.store.tables import Proposal
from superagent.util.text import clip, fenced, one_line, some

DRAFTS = (CheckVerdict.FAILED, CheckVerdict.UNKNOWN)
_CHECK = {
    CheckVerdict.NONE: "The repository has no `check`, so nothing else was run.",
    CheckVerdict.PASSED: "The repository's check passes.",
    CheckVerdict.NO_NEW_FAILURES: "The repository's check fails without this change too. The change adds no failure.",
    CheckVerdict.FAILED: "**The repository's check fails with this change**, so this is a draft.",
    CheckVerdict.UNKNOWN: "**The repository's check fails, with and without this change**, so this is a draft.",
}

_CLOSED_ISSUE = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?) #(\d+)", re.IGNORECASE)


def pull_request_body(latest: Proposal, issues: list[str], companions: list[str]) -> str:
    parts = [
        latest.body,
        *(f"Fixes #{issue}" for issue in issues if issue not in _CLOSED_ISSUE.findall(latest.body)),
        *(f"Goes with {url}" for url in companions),
        proof_in_markdown(latest),
    ]
    if latest.review and not latest.review.publish:
        parts.append(f"## The Reviewer's doubts\n\n{latest.review.reason}")
    return "\n\n".join(filter(None, parts))


def proof_in_markdown(proposal: Proposal) -> str:
    commit = proposal.commit
    proof = proposal.proof
    parts = [f"## Proof\n\nRun by superagent on commit {commit}, in clean checkouts of {proof.on[:12]}."]
    if command := proof.reproduce:
        parts.append(fenced(command, "sh"))
        times = "twice" if proof.runs == 2 else f"{proof.runs} times"
        parts.append(_folded(f"With only the tests, it fails (run {times})", proof.before))
        parts.append(_folded(f"With the whole change, it passes (run {times})", proof.after))
    else:
        parts.append("No failing test was offered for this change.")
    check = proof.check
    parts.append(about_the_check(proposal))
    if check.output:
        parts.append(_folded("Output of the check", f"$ {check.command}\n{check.output}"))
    return "\n\n".join(parts)


def verdict(proposal: Proposal) -> str:
    check = proposal.proof.check
    where = proposal.url or f"the branch {proposal.branch}"
    lines = [
        f"Proof passed. Commit {proposal.commit[:12]} is published as {where}",
        f"Files: {', '.join(proposal.proof.files[:30])}",
        about_the_check(proposal).replace("**", ""),
    ]
    if proposal.review and not proposal.review.publish:
        lines.append(f"The Reviewer has doubts, which people will see:\n{fenced(proposal.review.reason)}")
    if before := proposal.proof.before:
        lines.append(f"Without the fix, your test printed:\n{fenced(clip(before, 900))}")
    if proposal.draft:
        lines += [fenced(check.output), "Fix what your change broke and propose again, or report and say so."]
    else:
        lines.append('Now report "done". The link is added for you.')
    return "\n".join(lines)


def failing_test(test: KeptTest) -> str:
    shown = _folded("This test fails. superagent has run it twice", test.diff, "diff")
    return "\n\n".join([shown, _folded("Its output", f"$ {test.command}\n{test.output}")])


def about_the_check(proposal: Proposal) -> str:
    check = proposal.proof.check
    was_a_draft = check.verdict in DRAFTS and not proposal.draft
    sentences = ["The repository's check failed in the Proof, but CI passes." if was_a_draft else _CHECK[check.verdict]]
    for what, names in (
        ("These now fail or are skipped", check.new_failures),
        ("These no longer run", check.gone),
        ("Flaky, as it failed once and passed when it was run again", check.flaky),
    ):
        sentences += [f"{what}: {some([_as_code(name) for name in names])}."] if names else []
    return " ".join(sentences)


def _as_code(name: str) -> str:
    return f"`{one_line(name).replace('`', ' ')}`"


def _folded(title: str, output: str, language: str = "text") -> str:
    return f"<details><summary>{title}</summary>\n\n{fenced(output, language)}\n\n</details>"

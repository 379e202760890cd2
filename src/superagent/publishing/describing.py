"""A Proposal in words, for its pull request and for its Worker."""

import re

from superagent.domain import doubts, task_files
from superagent.proof import wording
from superagent.proof.wording import folded
from superagent.store.documents import KeptTest
from superagent.store.kinds import CheckVerdict
from superagent.store.tables import Attachment, Proposal
from superagent.store.transaction import Reader
from superagent.util.text import fenced, one_line

_CHECK = {
    CheckVerdict.NONE: "The repository has no `check`, so nothing else was run.",
    CheckVerdict.PASSED: "The repository's check passes.",
    CheckVerdict.NO_NEW_FAILURES: "The repository's check fails without this change too. The change adds no failure.",
    CheckVerdict.FAILED: "**The repository's check fails with this change**, so this is a draft.",
    CheckVerdict.UNKNOWN: "**The repository's check fails, with and without this change**, so this is a draft.",
}

_CLOSED_ISSUE = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?) #(\d+)", re.IGNORECASE)


def pull_request_body(latest: Proposal, issues: list[str], companions: list[str], files: str) -> str:
    parts = [
        _doubts_in_markdown(latest) if latest.draft else "",
        latest.body,
        *(f"Fixes #{issue}" for issue in issues if issue not in _CLOSED_ISSUE.findall(latest.body)),
        *(f"Goes with {url}" for url in companions),
        files,
        proof_in_markdown(latest),
    ]
    return "\n\n".join(filter(None, parts))


def files_in_markdown(tx: Reader, proposal: Proposal, room: str) -> str:
    """Shows the Worker's files and then, apart from those, the Proof's pictures side by side."""

    def show(file: Attachment | None) -> str:
        return task_files.in_markdown(tx, file, room) if file else "No picture"

    files = task_files.listed(tx, proposal.attachments)
    parts = [show(file) for file in task_files.by_the_worker(files)]
    if rows := [f"| {show(pair.before)} | {show(pair.after)} |" for pair in task_files.pairs(files)]:
        parts.append("## Pictures\n\nThe test left these when superagent ran it without and with the change.")
        parts.append("\n".join(["| Before | After |", "|---|---|", *rows]))
    return "\n\n".join(parts)


def _doubts_in_markdown(proposal: Proposal) -> str:
    """Returns one paragraph."""
    review = proposal.review
    sentences = [
        f"**This is a draft, since {' and '.join(doubts.standing(proposal))}.**",
        *wording.casualties(proposal.proof.check, ()),
        f"The Reviewer says: {one_line(review.reason, 3000)}" if review and not review.publish else "",
    ]
    return " ".join(filter(None, sentences))


def proof_in_markdown(proposal: Proposal) -> str:
    proof = proposal.proof
    heading = f"## Proof\n\nRun by superagent on commit {proposal.commit}, in clean checkouts of {proof.on[:12]}."
    parts = [heading, *wording.reproduction_in_markdown(proof), about_the_check(proposal)]
    if proof.check.output:
        parts.append(folded("Output of the check", f"$ {proof.check.command}\n{proof.check.output}"))
    if proof.questions and proposal.review:
        parts.append(f"### What the Reviewer was asked\n\n{wording.numbered(proof.questions)}")
        parts.append(f"### Its answer\n\n{proposal.review.reason}" if proposal.review.publish else "")
    return "\n\n".join(filter(None, parts))


def verdict(proposal: Proposal) -> str:
    where = proposal.url or f"the branch {proposal.branch}"
    lines = [
        f"Proof passed. Commit {proposal.commit[:12]} is published as {where}",
        f"Files: {', '.join(proposal.proof.files[:30])}",
        about_the_check(proposal).replace("**", ""),
    ]
    if proposal.review and proposal.review.reason:
        stance = "consents" if proposal.review.publish else "objects, which people will see"
        lines.append(f"The Reviewer {stance}:\n{fenced(proposal.review.reason)}")
    lines += proposal.proof.notes
    if proposal.draft:
        lines.append(f"It is a draft, since {' and '.join(doubts.standing(proposal))}. Say so in your report.")
    else:
        lines.append('Now report "done". The link is added for you.')
    return "\n".join(lines)


def failing_test(test: KeptTest) -> str:
    shown = folded("This test fails. superagent has run it twice", test.diff, "diff")
    return "\n\n".join([shown, folded("Its output", f"$ {test.command}\n{test.output}")])


def about_the_check(proposal: Proposal) -> str:
    check = proposal.proof.check
    was_a_draft = doubts.CHECK_FAILS in doubts.standing(proposal) and proposal.url and not proposal.draft
    result = "The repository's check failed in the Proof, but CI passes." if was_a_draft else _CHECK[check.verdict]
    return " ".join([result, *wording.casualties(check, proposal.proof.changed)])

"""Doubts about a change go back to its Worker before anything is pushed. Those that still stand make it a draft."""

from dataclasses import replace

from superagent.domain import jobs
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries, record
from superagent.store.documents import CheckRun, Review
from superagent.store.kinds import CheckVerdict, JobResult
from superagent.store.tables import Job, Proposal, Task
from superagent.store.transaction import Tx
from superagent.util.text import fenced, one_line, some

MOST_SENT_BACK = 2
CHECK_FAILS = "the repository's check fails"


def standing(proposal: Proposal) -> list[str]:
    """Returns why a Proposal is a draft, in phrases for people."""
    fails = proposal.proof.check.verdict in (CheckVerdict.FAILED, CheckVerdict.UNKNOWN)
    return [*([CHECK_FAILS] if fails else []), *beyond_ci(proposal)]


def beyond_ci(proposal: Proposal) -> list[str]:
    """Returns the doubts that a passing CI does not lift."""
    phrases = []
    if proposal.proof.check.gone:
        phrases.append("some tests no longer run")
    if proposal.review and not proposal.review.publish:
        phrases.append("the Reviewer objects")
    return phrases


def send_back_check(tx: Tx, job: Job, check: CheckRun) -> bool:
    """Ends the Proof if its check shows a doubt that the Worker is to hear first. Returns whether it has."""
    published = queries.published(tx, tx.get(Task, job.task_id))
    vanished = [name for name in check.gone if not published or name not in published.proof.check.gone]
    lines = (
        [f"these tests pass on the base, and no longer run with your change: {_names(vanished)}."] if vanished else []
    )
    if check.verdict is CheckVerdict.FAILED:
        failing = f" ({_names(list(check.new_failures))})" if check.new_failures else ""
        lines.append(f"{CHECK_FAILS} with your change{failing}.\n{fenced(check.output)}")
    return bool(lines) and _send_back(tx, job, "\n".join(lines))


def send_back_objection(tx: Tx, job: Job, review: Review | None) -> bool:
    """Does the same for the Reviewer's objection, if it has one."""
    return review is not None and not review.publish and _send_back(tx, job, f"the Reviewer objects: {review.reason}")


def _send_back(tx: Tx, job: Job, doubt: str) -> bool:
    task = tx.get(Task, job.task_id)
    checkout = queries.checkout_of(task)
    if Propose.of(job).rebase_for or checkout.round.doubts >= MOST_SENT_BACK:
        return False
    sent_back = checkout.round.doubts + 1
    record.set_checkout(tx, task, replace(checkout, round=replace(checkout.round, doubts=sent_back)))
    when = "then" if sent_back == MOST_SENT_BACK else "after one more refusal"
    advice = (
        "Nothing was pushed. Fix that, and propose again. If it is as it should be, say why in `body` and propose "
        f"again: a doubt that still stands {when} makes the pull request a draft, and is its first paragraph."
    )
    jobs.finish(tx, job.id, f"Proof failed: {doubt}\n{advice}", JobResult.FAILED)
    return True


def _names(tests: list[str]) -> str:
    return some([one_line(test) for test in tests])

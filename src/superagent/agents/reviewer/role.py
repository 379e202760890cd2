"""The Reviewer's Role: what it is shown, what it may do, and what follows from its verdict."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import PositiveInt, StringConstraints

from superagent.agents.worker import briefing
from superagent.agents.worker.tools import FilePath, Shell, await_job, task_of
from superagent.config.models import RoleName
from superagent.domain import doubts, ids, inbox, jobs, proposals, task_files
from superagent.domain.job_arguments import ReadFile, RunCommand
from superagent.domain.tasks import attachments, lifecycle, queries
from superagent.execution.site import PROOF
from superagent.loop import batch
from superagent.loop.role import MAX_STRIKES, Pinned, Role, Setup, Stall, StallKind, prompt_of
from superagent.loop.tool import Await, Context, Noted, toolbox
from superagent.memory import privacy
from superagent.proof import wording
from superagent.publishing import describing, publications
from superagent.quiet import verdicts
from superagent.store.documents import Review
from superagent.store.kinds import JobResult, ProposalState, TaskState
from superagent.store.tables import Attachment, Event, Job, Proposal, Session, Task
from superagent.store.transaction import Reader, Tx
from superagent.util import phrases
from superagent.util.errors import Refused
from superagent.util.text import clip, fenced, one_line

_OBJECTIONS_PASSED_BACK = 2
_MOST_JOBS = 20
_MOST_REPORTED_PICTURES = 2
_ORIGINS = {
    "before": "left by the test without the change",
    "after": "left by the test with the change",
    "": "added by the author, so it proves nothing",
}


def bash(context: Context, command: Shell) -> Await:
    """Run a shell command in the root of the scratch checkout. A slow one goes on, and its result is sent to you."""
    return _look(context, RunCommand(command, PROOF), command)


def read(context: Context, path: FilePath, offset: PositiveInt = 1, limit: PositiveInt = 200) -> Await:
    """Read a file from line `offset`."""
    return _look(context, ReadFile(path, offset, limit, PROOF), f"read {path}")


def verdict(context: Context, publish: bool, reason: Annotated[str, StringConstraints(max_length=3000)]) -> Noted:
    """Say whether the change is right and should be published, and why. `reason` answers the Proof's questions."""
    tx = context.tx
    task = task_of(context)
    if context.awaited:
        raise Refused("Read the results of your other calls first.")
    if not publish and not reason.strip():
        raise Refused("An objection needs its reason.")
    proposal = _proposal(tx, context.session)
    if proposal.proof.questions and not reason.strip():
        raise Refused("Answer the Proof's questions in `reason`.")
    is_shown = bool(proposal.proof.questions) if publish else not proposal.quiet
    if is_shown:  # These words go into the pull request.
        privacy.check(tx, task, reason)
    _conclude(tx, context.session, Review(publish=publish, reason=reason.strip()))
    return Noted()


class Reviewer(Role):
    name = RoleName.REVIEWER
    max_steps = 8
    _tools = toolbox(bash, read, verdict)

    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        return Setup(prompt_of(tx, self.name), self._tools)

    def pinned(self, tx: Reader, session: Session, chars: int) -> Pinned:
        task = tx.get(Task, session.task_id)
        proposal = _proposal(tx, session)
        proof = proposal.proof
        reasons = proposals.reasons_by_file(tx, task)
        standing = "Nobody asked for this change." if proposal.quiet else "A person asked for this change."
        fails = f"`{proof.reproduce}` passes with the change. Without it, it {wording.without_the_fix(proof)}:"
        pictures = _pictures(tx, task, proposal)
        sections = {
            phrases.TASK(id=ids.name(Task, task.id), title=one_line(task.title)): [standing],
            **briefing.what_people_said(tx, task, chars // 2),
            "What the team has turned down in these files": [*{reasons.get(path, ""): None for path in proof.files}],
            "Objections to earlier attempts": [objection.reason for objection in _objections(tx, task)],
            "The change, as its author describes it": [fenced(clip(f"{proposal.title}\n\n{proposal.body}", 2000))],
            "The diff": [fenced(clip(proposal.diff, 2 * chars, "`git diff HEAD` has all of it"), "diff")],
            "The Proof": [
                fails if proof.reproduce else "It offers no failing test.",
                proof.before and fenced(proof.before),
                *proof.notes,
                describing.about_the_check(proposal),
            ],
            "The pictures that follow, if your model takes images": [
                f"{number}. {file.name}: {_origin(file)}" for number, file in enumerate(pictures, 1)
            ],
            "Questions that your verdict must answer": [wording.numbered(proof.questions)],
        }
        return Pinned(briefing.in_sections(sections), images=[file.id for file in pictures])

    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        return event.text

    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        # The result that it means to wait for may have arrived while it was answering.
        if jobs.live(tx, session_id=session.id) or batch.first_due(tx, session) is not None:
            return
        if session.strikes + 1 >= MAX_STRIKES or not _proposal(tx, session).quiet:
            _conclude(tx, session, None)
        else:
            tx.update(Session, session.id, strikes=session.strikes + 1)
            inbox.post(tx, session.id, "Nobody reads your prose. Call `verdict` now.")

    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        """A quiet fix waits for the Reviewer's model, but a requested change does not."""
        if stall.hopeless or stall.kind is StallKind.TASK_BUDGET or not _proposal(tx, session).quiet:
            _conclude(tx, session, None, f" {stall.cause}")


def _look(context: Context, arguments: RunCommand | ReadFile, label: str) -> Await:
    if context.tx.count(Job, session_id=context.session.id) >= _MOST_JOBS:
        raise Refused("You have looked enough. Call `verdict`.")
    return await_job(context, arguments, label)


def _proposal(tx: Reader, session: Session) -> Proposal:
    proposal = tx.last(Proposal, task_id=session.task_id, job_id=session.job_id)
    assert proposal
    return proposal


def _origin(picture: Attachment) -> str:
    return "sent by a person, with the report" if picture.trigger_id else _ORIGINS[picture.side]


def _pictures(tx: Reader, task: Task, proposal: Proposal) -> list[Attachment]:
    """Returns as many pictures as a step shows, in the order in which it does. The author's own are chosen last."""
    sent = task_files.listed(tx, batch.pictures_of(tx, attachments.triggers_of(tx, task)))
    files = task_files.listed(tx, proposal.attachments)
    paired = [file for pair in task_files.pairs(files) for file in (pair.before, pair.after) if file]
    added = filter(task_files.is_picture, task_files.by_the_worker(files))
    return sorted([*sent[:_MOST_REPORTED_PICTURES], *paired, *added][: batch.MAX_IMAGES], key=lambda file: file.id)


def _objections(tx: Reader, task: Task) -> list[Review]:
    return [
        earlier.review
        for earlier in tx.find(Proposal, task_id=task.id, quiet=True)
        if earlier.review and not earlier.review.publish
    ]


def _conclude(tx: Tx, session: Session, review: Review | None, cause: str = "") -> None:
    task = tx.get(Task, session.task_id)
    proposal = _proposal(tx, session)
    tx.update(Proposal, proposal.id, review=review)
    jobs.close_session(tx, session.id)
    if not proposal.quiet and doubts.send_back_objection(tx, tx.get(Job, proposal.job_id), review):
        proposals.move(tx, proposal, ProposalState.WITHDRAWN)
        return
    if (review and review.publish) or not proposal.quiet:
        publications.pass_review(tx, proposal, review)
        return
    proposals.move(tx, proposal, ProposalState.WITHDRAWN)
    fault = f"the Reviewer objects: {review.reason}" if review else f"the Reviewer gave no verdict.{cause}"
    jobs.finish(tx, proposal.job_id, f"Proof failed: {fault}", JobResult.FAILED)
    if review:
        verdicts.note_objection(tx, proposal.job_id)
    is_final = not review or len(_objections(tx, task)) > _OBJECTIONS_PASSED_BACK
    if is_final and task.quiet and not queries.published(tx, task):
        lifecycle.end(tx, task, TaskState.DROPPED, f"Nothing was published, as {fault}")

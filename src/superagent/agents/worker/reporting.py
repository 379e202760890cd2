"""The `report` tool: what each outcome means for the Task, and who hears of it."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from superagent.agents.worker.tools import Files, Shell, Tests, await_job, start_proof, task_of
from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.records import Attachment, TriggerKind
from superagent.domain import doubts, ids, jobs, kept_changes, proposals, task_files
from superagent.domain.job_arguments import Propose, ReportWithFiles
from superagent.domain.tasks import lifecycle, queries, record, reports
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.loop.tool import Await, Context, Noted, Words
from superagent.memory import privacy
from superagent.publishing.files import take
from superagent.store.kinds import Decision, JobKind, JobResult, Occasion, Outcome, ProposalState, TaskState
from superagent.store.tables import Job, Notice, Proposal, Report, Session, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

Details = Annotated[str, Field(max_length=40_000)]
_ENDINGS = {Outcome.FAILED: TaskState.FAILED, Outcome.STOPPED: TaskState.STOPPED}
_CLAIMS_A_CHANGE = re.compile(
    r"(?<!\ba )(?<!\bthe )\b(?:fixed|patched|implemented|pushed|merged|resolved)\b|已修|修好|修复了|исправ[ил]", re.I
)
_SENT = "Sent. Go on with the work or, if you are only waiting, reply with no tool call."
_STILL_RUNNING = "A Proof or another call is still running. Report when you have read its result."


@dataclass(frozen=True)
class _Draft:
    """What a Worker wants to say, before it is known who will hear it."""

    outcome: Outcome
    summary: str
    details: str
    files: tuple[Attachment, ...] = ()
    unfit_for_a_forge: str = ""
    """Why the files may not go to a forge, if they may not."""


def report(
    context: Context,
    outcome: Outcome,
    summary: Annotated[Words, Field(min_length=1)],
    details: Details = "",
    to: str = "",
    reproduce: Shell = "",
    tests: Tests = (),
    files: Files = (),
) -> Noted | Await | str:
    """done: the result. question: you need an answer to go on. answer: to a follow-up, while work goes on.
    hand_back: a follow-up asks for other work. nothing: not confirmed, or no work needed. failed: you cannot finish.
    stopped: they called it off. confirmed: a real bug with no simple fix; your failing `tests` are run and kept.
    `details` is the long form of an answer. With answer and hand_back, `to` may name the Trigger."""
    tx = context.tx
    task = task_of(context)
    summary = summary.strip()
    tx.update(Session, context.session.id, strikes=0)
    if context.session.parent_id:
        result = "\n".join([f"The subtask reports {outcome}: {summary}", details, *files]).strip()
        return_to_parent(tx, context.session, result, outcome is not Outcome.FAILED)
    elif jobs.live(tx, task_id=task.id, kind=JobKind.REPORT):
        raise Refused("Your last report is still being sent. Wait for its result.")
    elif files and outcome in (Outcome.CONFIRMED, Outcome.HAND_BACK):
        raise Refused(f'"{outcome}" sends no message, so it takes no `files`.')
    elif outcome is Outcome.CONFIRMED:
        diagnosis = f"{summary}\n\n{details}".strip()
        return start_proof(context, Propose(task.title, diagnosis, reproduce, tests, only_confirm=True))
    elif outcome is Outcome.HAND_BACK:
        trigger = _follow_up(tx, task, to)
        reports.mark_answered(tx, task, [trigger])
        if trigger.decision in (Decision.DELIVERED, Decision.FORWARDED):  # Another Worker may have been first.
            lifecycle.hand_to_router(tx, trigger, f"{ids.name(Task, task.id)} hands this back as other work:")
        return "Handed back. Go on with your own work."
    elif outcome is Outcome.DONE and proposals.held(tx, task):
        raise Refused('Your fix waits for approval, which only a person gives. Reply to them with "answer".')
    elif outcome is Outcome.DONE and (context.awaited or jobs.live(tx, task_id=task.id, kind=JobKind.PROOF)):
        raise Refused(_STILL_RUNNING)
    elif files:
        return await_job(context, ReportWithFiles(outcome, summary, details, to, files), f"report {outcome}")
    else:
        _send(tx, task, _Draft(outcome, summary, details), to)
        if outcome is Outcome.ANSWER:
            return _SENT
    return Noted()


async def report_with_files(workspace: Workspace, arguments: ReportWithFiles) -> Conclusion:
    """The Job of a report that has files. If one of them is refused, nothing is said."""
    execution = workspace.execution
    files = await take(workspace, arguments.files)
    draft = _Draft(arguments.outcome, arguments.summary, arguments.details, files)
    try:  # Large files take too long to compare in the transaction that learns where they go.
        await workspace.read(_check_for_its_forges, files)
    except Refused as refusal:
        draft = replace(draft, unfit_for_a_forge=str(refusal))

    def conclude(tx: Tx) -> None:
        task = tx.get(Task, workspace.task.id)
        try:
            with tx.savepoint():
                if draft.outcome is Outcome.DONE and jobs.live(tx, task_id=task.id, kind=JobKind.PROOF):
                    raise Refused(_STILL_RUNNING)
                jobs.finish(tx, execution.job.id, _SENT if draft.outcome is Outcome.ANSWER else "Sent.")
                _send(tx, task, draft, arguments.to)
        except Refused as refusal:
            jobs.finish(tx, execution.job.id, f"Refused: {refusal}", JobResult.FAILED)

    return conclude


def _check_for_its_forges(tx: Reader, task: Task, files: tuple[Attachment, ...]) -> None:
    """A Task may work in one repository, and have been asked in another."""
    for room in _on_forges(tx, [queries.forge_room_of(tx, task), task.room]):
        privacy.check_files(tx, task, files, room)


def _on_forges(tx: Reader, rooms: list[str]) -> list[str]:
    return sorted({room for room in rooms if isinstance(tx.settings.sources.of(room), ForgeSettings)})


def _send(tx: Tx, task: Task, draft: _Draft, to: str) -> None:
    if draft.outcome is Outcome.ANSWER:
        _answer(tx, task, draft, _unexplained_ci(tx, task, to) or _follow_up(tx, task, to))
    elif draft.outcome is Outcome.QUESTION:
        _ask(tx, task, draft)
    else:
        _conclude(tx, task, draft)


def return_to_parent(tx: Tx, child: Session, result: str, ok: bool) -> None:
    jobs.finish(tx, tx.get(Job, child.job_id).id, result, JobResult.SUCCEEDED if ok else JobResult.FAILED)
    jobs.close_session(tx, child.id)


def _follow_up(tx: Reader, task: Task, name: str) -> Trigger:
    waiting = [request for request in queries.requests(tx, task, only_unanswered=True) if request.id != task.trigger_id]
    if name:
        waiting = [request for request in waiting if request.id == ids.cited(tx, Trigger, name).id]
    if not waiting:
        raise Refused('No such follow-up waits for an answer. If this is the result of the Task, report "done".')
    return waiting[-1]


def _unexplained_ci(tx: Tx, task: Task, name: str = "") -> Trigger | None:
    """Returns the CI failure that a report is about, if nobody's question is open. Each commit's is explained once."""
    proposal = queries.published(tx, task)
    repo = tx.settings.repo(task.repo)
    if not (proposal and repo):
        return None
    if tx.first(Notice, task_id=task.id, occasion=Occasion.CI_EXPLAINED, subject=proposal.commit):
        return None
    room = tx.settings.forge_room(repo)
    failure = tx.last(Trigger, room=room, thread=proposal.thread, kind=TriggerKind.CI_FAILED, commit=proposal.commit)
    if not failure or (ids.find(tx, Trigger, name) != failure if name else queries.requests(tx, task, True)):
        return None
    tx.insert(Notice, task_id=task.id, occasion=Occasion.CI_EXPLAINED, subject=proposal.commit)
    return failure


def _answer(tx: Tx, task: Task, draft: _Draft, trigger: Trigger) -> None:
    if task.quiet and not queries.published(tx, task):
        raise Refused("A quiet Task says nothing until it has a Proposal. Go on with the work.")
    _file(tx, task, draft, [trigger])
    reports.mark_answered(tx, task, [trigger])


def _ask(tx: Tx, task: Task, draft: _Draft) -> None:
    if task.quiet:
        raise Refused('A quiet Task cannot ask. If you cannot settle it yourself, report "nothing".')
    if task.question:
        raise Refused("Your last question has no answer yet. To wait for it, reply with no tool call.")
    asked = queries.requests(tx, task)
    to = [request for request in asked if request.explicit] or asked
    _file(tx, task, draft, [to[-1]] if tx.settings.sources.of(to[-1].room).speaks else [])
    record.set_question(tx, task, draft.summary)


def _conclude(tx: Tx, task: Task, draft: _Draft) -> None:
    outcome = draft.outcome
    summary = draft.summary
    proposal = queries.published(tx, task)
    to = reports.recipients(tx, task)
    if task.quiet and not proposal and outcome is not Outcome.DONE:
        to = []
    elif not to and outcome is not Outcome.STOPPED and (failure := _unexplained_ci(tx, task)):
        to = [failure]
    elif outcome is Outcome.FAILED and not to and proposal and (repo := tx.settings.repo(task.repo)):
        to = [
            *tx.find(
                Trigger, room=tx.settings.forge_room(repo), thread=proposal.thread, own=False, newest=True, limit=1
            )
        ]
    footer = _footer(tx, task, proposal, outcome, summary)
    if outcome in _ENDINGS:
        footer = (footer + kept_changes.how_to_get(tx, task)).strip()
    _file(tx, task, draft, to, footer)
    reports.mark_answered(tx, task, queries.requests(tx, task))
    if proposal and proposal.state is ProposalState.OPEN and outcome is not Outcome.STOPPED:
        record.set_question(tx, task, "")
        for job in jobs.live(tx, session_id=task.session_id):
            jobs.abandon(tx, job)
    elif outcome in _ENDINGS:
        lifecycle.end(tx, task, _ENDINGS[outcome], summary)
    else:
        has_shown = proposal or to or tx.first(Job, task_id=task.id, kind=JobKind.REVIEW, result=JobResult.SUCCEEDED)
        lifecycle.end(tx, task, TaskState.DONE if has_shown or not task.quiet else TaskState.DROPPED, summary)


def _footer(tx: Reader, task: Task, proposal: Proposal | None, outcome: Outcome, summary: str) -> str:
    """Returns what code adds to a summary: what was really published, whatever the summary claims."""
    proof = tx.last(Job, task_id=task.id, kind=JobKind.PROOF)
    if not proposal and tx.first(Job, task_id=task.id, kind=JobKind.REVIEW, result=JobResult.SUCCEEDED):
        pull = queries.checkout_of(task).pull
        return pull.url if pull else ""
    if not proposal:
        wrote = tx.first(Job, Job.kind.in_((JobKind.WRITE, JobKind.EDIT)), task_id=task.id)
        claims = outcome is Outcome.DONE and task.repo and (proof or wrote or _CLAIMS_A_CHANGE.search(summary))
        return "No change was published." if claims else ""
    told = tx.last(Report, task_id=task.id)
    refused = proof and proof.result is not JobResult.SUCCEEDED and not (told and told.created > proof.created)
    parts = [
        queries.link(proposal) if proposal.url else f"Branch: {proposal.branch}",
        f"(a draft: {', and '.join(doubts.standing(proposal))})" if proposal.draft else "",
        "(without the latest change, which failed its Proof)" if refused else "",
    ]
    return " ".join(filter(None, parts))


def _file(tx: Tx, task: Task, draft: _Draft, to: list[Trigger | str], footer: str = "") -> None:
    rooms = [target if isinstance(target, str) else target.room for target in to]
    for room in _on_forges(tx, rooms):
        privacy.check(tx, task, f"{draft.summary}\n{draft.details}", room=room)
        if draft.unfit_for_a_forge:
            raise Refused(draft.unfit_for_a_forge)
    files = task_files.keep(tx, task.id, draft.files) if to else ()
    reports.file(tx, task, draft.outcome, draft.summary, to, footer, draft.details.strip(), files)

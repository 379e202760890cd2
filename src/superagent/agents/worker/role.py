"""The Worker's Role: what it needs before a step, and what becomes of its Task after a turn."""

from collections.abc import Sequence

from superagent.agents.worker import briefing, forge_tools, old_reports, reporting
from superagent.agents.worker import tools as can
from superagent.agents.worker.mcp_tools import McpServers
from superagent.config.models import RoleName
from superagent.domain import inbox, issues, jobs, proposals
from superagent.domain.job_arguments import PrepareWorkspace, SyncWorkspace
from superagent.domain.tasks import attachments, lifecycle, placement, queries, reports, slots
from superagent.loop import batch
from superagent.loop.role import MAX_STRIKES, OUT_OF_BUDGET, Pinned, Role, Setup, Stall, StallKind, prompt_of
from superagent.loop.tool import toolbox
from superagent.messaging.intake import proving
from superagent.store.kinds import (
    JobKind,
    JobResult,
    JobState,
    Occasion,
    ProposalState,
    TaskState,
    WaitingFor,
    WakeKind,
)
from superagent.store.tables import Event, Job, Session, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.concurrency import backoff

_PREPARE_ATTEMPTS = 12  # With their pauses, they take about six minutes.
_HELPER = toolbox(can.bash, can.start, can.stop, can.read, can.write, can.edit, can.recall, can.plan, reporting.report)
_WORKER = _HELPER | toolbox(can.subscribe, can.propose, can.note_bug)
_FOR_A_VERDICT = toolbox(old_reports.report)
_WITH_SETUP = toolbox(can.setup)
_GO_ON = "Your turn ended with nothing running and no report, and nobody reads your prose. Go on, or call `report`."


class Worker(Role):
    name = RoleName.WORKER
    max_steps = 1000
    max_fumbles = 6

    def __init__(self, mcp: McpServers) -> None:
        self._mcp = mcp

    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        task = _task(tx, session)
        tools = dict(_HELPER if session.parent_id else _WORKER)
        if issues.awaiting(tx, task) and not session.parent_id:
            tools |= _FOR_A_VERDICT
        if repo := queries.repo_of(tx, task):
            tools |= _WITH_SETUP if repo.set_up_folders else {}
            tools |= forge_tools.offered(tx, task) if tx.settings.forge_room(repo) and not session.parent_id else {}
        return Setup(prompt_of(tx, self.name), tools | self._mcp.tools(quiet=not task.policy.may_write))

    def pinned(self, tx: Reader, session: Session, chars: int) -> Pinned:
        task = _task(tx, session)
        return Pinned(briefing.briefing(tx, session, task, chars), attachments.triggers_of(tx, task))

    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        if not event.trigger_id:
            return event.text
        trigger = tx.get(Trigger, event.trigger_id)
        task = _task(tx, session)
        no_longer_quiet = task.policy.began_unasked and not task.quiet and trigger.explicit
        return briefing.show(tx, task, trigger, chars) + (f"\n{briefing.standing(tx, task)}" if no_longer_quiet else "")

    def get_ready(self, tx: Tx, session: Session) -> bool:
        """Gets the Task a Machine, a Workspace and a slot. Each of them wakes the Session when it is there."""
        known = _task(tx, session)
        # In the middle of a turn, it is `placement.review` that notices a Machine which has gone.
        is_under_way = session.steps and known.state is TaskState.WORKING and known.checkout
        task = known if is_under_way else placement.place(tx, known)
        if not task:
            return False
        if task.policy.only_proves:
            proving.advance(tx, task)
            return False
        if not task.checkout:
            _prepare(tx, task)
            return False
        if not session.parent_id and not _synchronise(tx, session, task):
            return False
        return slots.take(tx, session, task.quiet)

    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        task = _task(tx, session)
        if jobs.live(tx, session_id=session.id) or (not session.parent_id and _waits_for(tx, task)):
            tx.update(Session, session.id, strikes=0)
        elif batch.first_due(tx, session) is not None and not session.strikes:
            return  # What it was waiting for has arrived meanwhile.
        elif session.parent_id and prose.strip():
            reporting.return_to_parent(tx, session, prose, ok=True)
        elif session.strikes + 1 >= MAX_STRIKES:
            _give_up(tx, session, f"its Worker ended {MAX_STRIKES} turns in a row without a result.")
        else:
            tx.update(Session, session.id, strikes=session.strikes + 1)
            inbox.post(tx, session.id, _GO_ON)

    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        task = _task(tx, session)
        is_refused_at_once = stall.hopeless and stall.kind is StallKind.REQUEST and session.version == 0
        if is_refused_at_once and not session.narrowed and not session.parent_id and briefing.has_background(tx, task):
            # The cause may be a message nearby that no Router has read, and so has not been set aside.
            tx.update(Session, session.id, narrowed=True)
        elif stall.hopeless:
            _give_up(tx, session, stall.cause)
        elif stall.kind is StallKind.TASK_BUDGET and task.quiet and not queries.published(tx, task):
            lifecycle.end(tx, task, TaskState.DROPPED, stall.cause)
        elif stall.kind is StallKind.ACCOUNT:
            lifecycle.wait(tx, task, WaitingFor.MODEL, stall.cause)
            text = (
                f"My model's provider turns me away, so {reports.called(task)} waits. The maintainers have been told."
            )
            if not task.quiet:
                reports.notify(tx, task, Occasion(stall.kind), text)
        elif stall.kind in OUT_OF_BUDGET:
            lifecycle.wait(tx, task, WaitingFor.BUDGET, stall.cause)
            until = "until a maintainer says /budget here" if stall.kind is StallKind.TASK_BUDGET else "until tomorrow"
            if not task.quiet:
                reports.notify(
                    tx, task, Occasion(stall.kind), f"{stall.cause}, so {reports.called(task)} is paused {until}."
                )

    def rest(self, tx: Tx, session: Session) -> None:
        slots.give_back(tx, session)
        if session.closed or session.parent_id or batch.first_due(tx, session) is not None:
            return
        task = _task(tx, session)
        waiting = _waits_for(tx, task)
        if waiting and (waiting[0] is WaitingFor.APPROVAL or not session.steps):
            lifecycle.wait(tx, task, *waiting)


def _task(tx: Reader, session: Session) -> Task:
    return tx.get(Task, session.task_id)


def _waits_for(tx: Reader, task: Task) -> tuple[WaitingFor, str] | None:
    """Returns what the Task is waiting for, with a sentence for people, or None if it has work to do."""
    if task.question:
        return WaitingFor.QUESTION, "It has asked a question"
    if proposals.held(tx, task):
        return WaitingFor.APPROVAL, "Its proven fix waits for approval"
    if queries.checkout_of(task).broken_base:
        return WaitingFor.BASE, "The repository's check fails on the base, so its fix waits for the base to move"
    proposal = queries.published(tx, task)
    if not proposal or proposal.state is not ProposalState.OPEN or jobs.live(tx, session_id=task.session_id):
        return None
    unanswered = queries.requests(tx, task, only_unanswered=True)
    owed = (request.explicit or request.id == task.trigger_id for request in unanswered)
    return None if any(owed) else (WaitingFor.REVIEW, "Its pull request waits for review")


def _prepare(tx: Tx, task: Task) -> None:
    """Starts the Job that prepares the Workspace. One that an outage cut short is tried again, after a pause."""
    attempts = tx.find(Job, task_id=task.id, kind=JobKind.PREPARE)
    attempts = [job for job in attempts if PrepareWorkspace.of(job).workspace == task.workspace]
    last = attempts[-1] if attempts else None
    if last and last.state is not JobState.DONE:
        return
    if last and (last.result is not JobResult.INTERRUPTED or len(attempts) >= _PREPARE_ATTEMPTS):
        lifecycle.fail(tx, task, f"its Workspace could not be prepared. {last.output}")
    elif last and (due := (last.ended or 0) + backoff(len(attempts))) > tx.now:
        tx.wake(WakeKind.TURN, task.session_id, due)
    else:
        jobs.create(tx, task, PrepareWorkspace(task.workspace), "prepare the Workspace")


def _synchronise(tx: Tx, session: Session, task: Task) -> bool:
    """Has the Workspace moved to what it has published, and brought up to date for news. Returns whether it is."""
    news = _newest_news(tx, session, task)
    proposal = queries.published_by_task(tx, [task]).get(task.id) if task.repo else None
    published = proposal.commit if proposal else ""
    is_behind = published != queries.checkout_of(task).published
    if not (news or is_behind):
        return True
    last = tx.last(Job, task_id=task.id, kind=JobKind.SYNC)
    if last and last.state is not JobState.DONE:
        return False
    tried = SyncWorkspace.of(last) if last else SyncWorkspace()
    if tried.event >= news and (tried.published == published or not is_behind):
        return True
    jobs.create(tx, task, SyncWorkspace(news, published), "fetch new commits and attachments")
    return False


def _newest_news(tx: Reader, session: Session, task: Task) -> int:
    """Returns the id of the newest Event before which `origin/*` or the attachments may be out of date, or else 0."""
    is_waiting = task.state is TaskState.WAITING
    unread = [event for event in batch.unread_of(tx, session) if event.trigger_id or (is_waiting and event.due)]
    news = max(unread, key=lambda event: event.id, default=None)
    return news.id if news and (task.repo or (news.trigger_id and attachments.triggers_of(tx, task))) else 0


def _give_up(tx: Tx, session: Session, cause: str) -> None:
    if session.parent_id:
        reporting.return_to_parent(tx, session, f"The subtask failed: {cause}", ok=False)
    else:
        lifecycle.fail(tx, _task(tx, session), cause)

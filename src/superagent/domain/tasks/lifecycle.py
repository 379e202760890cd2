"""Every way in which a Task begins, hears something, waits and ends."""

import logging

from superagent.connectors.records import WRITTEN, TriggerKind
from superagent.domain import decisions, effects, findings, ids, inbox, issues, jobs, kept_changes, people, proposals
from superagent.domain.job_arguments import CloseSandbox, ReleaseWorkspace
from superagent.domain.tasks import record, reports
from superagent.domain.tasks.queries import budget_of, is_listed_human, is_live, link, published, unread
from superagent.store import search
from superagent.store.documents import Plan
from superagent.store.kinds import (
    CardKind,
    Decision,
    EffectKind,
    EffectState,
    Occasion,
    ProposalState,
    TaskState,
    WaitingFor,
    WakeKind,
)
from superagent.store.tables import Effect, Proposal, Report, Request, Session, Subscription, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import one_line

log = logging.getLogger(__name__)
DAY = 86400
PATIENCE_DAYS = {
    WaitingFor.QUESTION: 7,
    WaitingFor.REVIEW: 30,
    WaitingFor.APPROVAL: 14,
    WaitingFor.BASE: 7,
    WaitingFor.MACHINE: 7,
    WaitingFor.BUDGET: 7,
    WaitingFor.MODEL: 7,
}
_FOLLOW_UPS = WRITTEN | {TriggerKind.REMINDER}


def start(tx: Tx, trigger: Trigger, plan: Plan, asked_by: str | None = None) -> Task:
    """Starts a Task, subscribes it to the Trigger's thread and wakes its Worker."""
    task = record.create(tx, trigger, plan, asked_by)
    tx.insert(Request, task_id=task.id, trigger_id=trigger.id)
    subscribe(tx, task, trigger.room, trigger.thread)
    if (repo := tx.settings.repo(plan.repo)) and plan.pull_request and (room := tx.settings.forge_room(repo)):
        subscribe(tx, task, room, plan.pull_request)
    if finding := findings.of_trigger(tx, trigger):
        findings.give_to(tx, finding, task)
    search.add(tx, CardKind.TASK, task.id, task.room, task.circle, f"{plan.title}\n{plan.brief}")
    inbox.post(tx, task.session_id, "Begin.")
    decisions.accepted(tx, trigger, task.id, f"Started {reports.called(task)}")
    effects.acknowledge(tx, trigger)
    _log(tx, task, f"begins, {'quiet' if task.quiet else 'requested'}, from {task.room}")
    return task


def subscribe(tx: Tx, task: Task, room: str, thread: str) -> None:
    tx.put(Subscription, room=room, thread=thread, task_id=task.id)


def tell(tx: Tx, task: Task, trigger: Trigger) -> None:
    """Puts a Trigger into a Worker's inbox. A listed sender's message wakes the Worker.

    If that message addresses the agent, a quiet Task becomes a requested one.
    """
    if is_listed_human(trigger) and trigger.kind in _FOLLOW_UPS:
        tx.insert(Request, task_id=task.id, trigger_id=trigger.id)
        record.note_follow_up(tx, task)
        proposal = published(tx, task)
        on_its_pull_request = proposal and proposal.thread == trigger.thread
        if task.quiet and (trigger.explicit or on_its_pull_request):
            record.make_requested(tx, task, trigger.person)
        effects.acknowledge(tx, trigger)
    listed = tx.settings.person(trigger.sender) if trigger.bot else trigger.person
    wakes = listed is not None or trigger.kind not in WRITTEN | {TriggerKind.CI_PASSED, TriggerKind.PUSH}
    inbox.post(tx, task.session_id, trigger_id=trigger.id, linger=0 if wakes else None)


def work(tx: Tx, task: Task) -> None:
    if task.state is not TaskState.WORKING:
        record.set_working(tx, task)


def wait(tx: Tx, task: Task, what: WaitingFor, reason: str) -> None:
    """Sets the Task waiting, with a deadline. Waiting again for the same thing does not move the deadline."""
    if task.waiting_for is not what:
        deadline = tx.now + PATIENCE_DAYS[what] * DAY
        record.set_waiting(tx, task, what, reason, deadline)
        tx.wake(WakeKind.TASK_DEADLINE, task.id, deadline)
        if what not in (WaitingFor.MACHINE, WaitingFor.MODEL):
            _close_sandbox(tx, task)
        issues.follow(tx, task)


def raise_budget(tx: Tx, task: Task, usd: float | None) -> float:
    """Raises a Task's budget to `usd`, or else doubles it. Returns the new budget."""
    dollars, tokens = budget_of(tx, task)
    if not is_live(task) or (usd is not None and usd <= dollars):
        raise Refused(f"Its budget is ${dollars:g}. Name more." if is_live(task) else "That Task has ended.")
    raised = usd or 2 * dollars or 1
    record.set_budget(tx, task, raised, int(tokens * (raised / dollars if dollars else 2)))
    for session in tx.find(Session, task_id=task.id, closed=False):
        tx.wake(WakeKind.TURN, session.id)
    return raised


def waiting_since(task: Task) -> float:
    assert task.deadline and task.waiting_for
    return task.deadline - PATIENCE_DAYS[task.waiting_for] * DAY


def end(tx: Tx, task: Task, state: TaskState, reason: str) -> None:
    """Ends the Task and its Jobs, and hands its unread messages to the Router."""
    for trigger in unread(tx, task):
        _pass_on(tx, task, trigger, stopped=state is TaskState.STOPPED)
    waited_for = tx.get(Task, task.id).waiting_for
    record.set_ended(tx, task, state, reason)
    findings.note_outcome(tx, task, reason)
    reports.release_siblings(tx, task)
    failed = state is TaskState.FAILED
    _log(tx, task, f"ends as {state}" + (f": {one_line(reason, 300)}" if failed else ""))
    tx.delete(Subscription, task_id=task.id)
    jobs.close_session(tx, task.session_id)
    for job in jobs.live(tx, task_id=task.id):
        jobs.stop(tx, job)
    proposals.take_back(tx, task)
    issues.follow(tx, task, waited_for)
    if failed:  # Its Workspace is kept for a while, since someone may want to see what went wrong.
        tx.wake(WakeKind.TASK_DEADLINE, task.id, _freed_at(tx, tx.get(Task, task.id)))
        _close_sandbox(tx, task)
    else:
        free_workspace(tx, task)


def fail(tx: Tx, task: Task, cause: str) -> None:
    """Ends the Task as failed and, unless it was quiet, tells its requester why."""
    proposal = published(tx, task)
    left = kept_changes.how_to_get(tx, task) + (f" What it published stands: {link(proposal)}" if proposal else "")
    reports.notify(
        tx, task, Occasion.FAILED, f"I could not finish {reports.called(task)}: {one_line(cause, 400)}{left}"
    )
    end(tx, task, TaskState.FAILED, cause)


def stop(tx: Tx, task: Task, by: str, trigger: Trigger | None = None) -> None:
    """Stops the Task at once. The confirmation answers `trigger`, or else goes to whoever waits for the result."""
    if not is_live(task):
        return
    _cancel_what_is_unsent(tx, task)
    text = f"Stopped {reports.called(task)}.{_what_remains(tx, task)}"
    reports.notify(tx, task, Occasion.STOPPED, text, [trigger] if trigger else None)
    if trigger:
        reason = f"Stopped {reports.called_at(tx, task, trigger)}."
        decisions.record(tx, trigger, Decision.STOPPED, reason, answered=True)
    end(tx, task, TaskState.STOPPED, f"Stopped by {by}")


def revoke(tx: Tx, task: Task, cause: str) -> None:
    """Stops a Task that has lost its authority. A quiet one says nothing more, even if it has published."""
    _cancel_what_is_unsent(tx, task)
    if not task.quiet:
        reports.notify(tx, task, Occasion.STOPPED, f"Stopped {reports.called(task)}. {cause}{_what_remains(tx, task)}")
    end(tx, task, TaskState.STOPPED, cause)


def _cancel_what_is_unsent(tx: Tx, task: Task) -> None:
    tx.update_where(Report, Report.task_id == task.id, sent=True)
    effects.cancel_unsent(tx, task.id)


def _what_remains(tx: Reader, task: Task) -> str:
    """Returns sentences about what a stop leaves and what it comes too late for, each with a space before it."""
    text = kept_changes.how_to_get(tx, task)
    if proposal := published(tx, task):
        text += f" It had already published {link(proposal)}"
    leaving = tx.last(Proposal, task_id=task.id, state=ProposalState.PENDING)
    if leaving and tx.first(Effect, state=EffectState.SENDING, task_id=task.id, kind=EffectKind.PUBLICATION):
        text += f" A push of {leaving.branch} is under way. If it fails, it is not tried again."
    return text


def hand_to_router(tx: Tx, trigger: Trigger, why: str) -> None:
    """Has a Trigger judged again, unless it is the request of someone who may no longer make one."""
    if trigger.explicit and not people.is_listed(tx, trigger.person or ""):
        decisions.record(tx, trigger, Decision.DROPPED, f"{trigger.person} is no longer listed")
        return
    decisions.reopen(tx, trigger)
    router = inbox.router_of(tx, trigger.room, trigger.circle)
    inbox.post(tx, router, why, trigger_id=trigger.id, rank=inbox.URGENT if trigger.explicit else inbox.ORDINARY)
    if trigger.explicit:
        reports.expect_answer(tx, ids.name(Trigger, trigger.id))


def meet_deadline(tx: Tx, task_id: str) -> None:
    """Gives up on a Task that has waited too long, or frees the Workspace that a failed one has left."""
    if not (task := tx.first(Task, id=int(task_id))):
        return
    if (due := task.deadline if is_live(task) else _freed_at(tx, task)) is None:
        return
    if due > tx.now:
        tx.wake(WakeKind.TASK_DEADLINE, task.id, due)
    elif not task.waiting_for:
        free_workspace(tx, task)
    else:
        reason = f"Gave up after {PATIENCE_DAYS[task.waiting_for]} days. {task.reason}"
        reports.notify(tx, task, Occasion.EXPIRED, f"I have closed {reports.called(task)}. {one_line(reason, 300)}")
        end(tx, task, TaskState.DONE if task.waiting_for is WaitingFor.REVIEW else TaskState.DROPPED, reason)


def _freed_at(tx: Reader, task: Task) -> float | None:
    return (task.ended or 0) + tx.settings.retention.workspaces_days * DAY if task.state is TaskState.FAILED else None


def free_workspace(tx: Tx, task: Task) -> None:
    if task.machine:
        last = next(reversed(jobs.live(tx, task_id=task.id)), None)
        jobs.create(tx, task, ReleaseWorkspace(task.workspace), "free the Workspace", after=last.id if last else None)


def _close_sandbox(tx: Tx, task: Task) -> None:
    if task.checkout and task.machine:
        jobs.create(tx, task, CloseSandbox(), "close the sandbox")


def _pass_on(tx: Tx, task: Task, trigger: Trigger, stopped: bool) -> None:
    """Gives the Router a follow-up that an ending Task has not read, unless another Task has it too."""
    if trigger.kind not in _FOLLOW_UPS or tx.count(Subscription, room=trigger.room, thread=trigger.thread) > 1:
        return
    name = ids.name(Task, task.id)
    if stopped:  # The Router is told of it, but may not start the stopped work again because of it.
        decisions.record(tx, trigger, Decision.STOPPED, f"It was for {name}, which was then stopped")
        router = inbox.router_of(tx, trigger.room, trigger.circle)
        inbox.post(tx, router, f"For {name}, which was then stopped:", trigger_id=trigger.id, linger=None)
    else:
        hand_to_router(tx, trigger, f"{name} ended before it read this:")


def _log(tx: Tx, task: Task, event: str) -> None:
    tx.afterwards.append(lambda: log.info("%s %s", ids.name(Task, task.id), event))

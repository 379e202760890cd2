"""The few messages that code obeys by itself, so that they work whatever state the models are in."""

import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from superagent.connectors.records import WRITTEN
from superagent.domain import audience, backlogs, decisions, effects, ids, jobs, kept_changes, proposals, revising
from superagent.domain.tasks import approval, clearance, hosts, lifecycle, queries, reports
from superagent.messaging import status_lines
from superagent.messaging.intake import proving, rebase
from superagent.store.kinds import Decision, ProposalState, WaitingFor
from superagent.store.tables import KeptChange, Proposal, Revision, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import clip, fenced, one_line

_STOP = re.compile(r"(?:@\S+\s+)?(?P<slash>/)?(?:stop|停止|стоп)(?:\s+(?P<task>task-\d+))?[\s.!。！]*", re.IGNORECASE)
_COMMAND = re.compile(r"(?:@\S+\s+)?(?:watchdog\W+)?/(?P<name>[a-z]+)(?:@\w+)?(?:[\s:,]+(?P<rest>.*))?", re.I | re.S)
_APPROVAL = re.compile(r"(?P<commit>[0-9a-f]{7,64})?[\s.!]*", re.IGNORECASE)
_NAMED_TASK = re.compile(r"task-\d+\b[\s:,]*", re.IGNORECASE)
_DOLLARS = re.compile(r"\$?(\d{1,5}(?:[.,]\d{1,2})?)? ?(?:\$|usd)?", re.IGNORECASE)
_LINK = re.compile(r"\[(?P<text>[^\]]+)\]\(\S+\)")
_PLAN_CHARS = 700
_MOST_LISTED = 5
_MOST_SHOWN = 2
_LONGEST = 2000
_MOST_PATCH_CHARS = 38_000


def obey(tx: Tx, trigger: Trigger) -> bool:
    """Carries out the command that a Trigger is, and returns False if it is none."""
    if trigger.kind not in WRITTEN or not queries.is_listed_human(trigger) or len(trigger.text) > _LONGEST:
        return False
    text = trigger.text.strip()
    match = _STOP.fullmatch(text)
    if match and (match["slash"] or trigger.explicit):
        _stop(tx, trigger, match["task"])
        return True
    if not (match := _COMMAND.fullmatch(text)) or not (command := _COMMANDS.get(match["name"].lower())):
        return False
    try:
        with tx.savepoint():
            answer = command(tx, trigger, match["rest"] or "")
    except Refused as refusal:
        answer = str(refusal)
    if answer:
        effects.answer(tx, trigger, answer, Decision.REPLIED, answer)
    return True


def _stop(tx: Tx, trigger: Trigger, named: str | None) -> None:
    if not named and (passes := backlogs.asked_for_on(tx, trigger)):
        for backlog in passes:
            backlogs.stop(tx, backlog, f"Stopped by {trigger.person}.")
        decisions.record(tx, trigger, Decision.STOPPED, "Stopped going through the backlog", answered=True)
        if not queries.subscribers(tx, trigger):
            return
    if named:
        found = ids.find(tx, Task, named)
        tasks = [found] if found and queries.is_live(found) and _may_see(tx, trigger, found) else []
        unjudged = []
    else:
        tasks = queries.subscribers(tx, trigger)
        unjudged = _unjudged(tx, trigger, thread=trigger.thread)
    if not (named or tasks or unjudged) and tx.count(Trigger, room=trigger.room, thread=trigger.thread) == 1:
        # A stop that is on no thread can only mean the sender's own work in that room.
        tasks = _own_work(tx, trigger)
        unjudged = _unjudged(tx, trigger, sender=trigger.sender, explicit=True)
        if len(tasks) + len(unjudged) > 1 and tasks:
            listed = "; ".join(map(reports.called, tasks[-_MOST_LISTED:]))
            text = f"Which one? Say /stop on its thread, or /stop with its id: {listed}"
            effects.answer(tx, trigger, text, Decision.REPLIED, "It could mean several Tasks")
            return
    for request in unjudged:
        decisions.record(tx, request, Decision.STOPPED, "Called off before it was taken on")
    for task in tasks:
        lifecycle.stop(tx, task, trigger.person or "", trigger)
    if not tasks:
        text, decision = (
            ("Called off.", Decision.STOPPED) if unjudged else ("Nothing is running here.", Decision.REPLIED)
        )
        effects.answer(tx, trigger, text, decision, text)


def _may_see(tx: Reader, trigger: Trigger, task: Task) -> bool:
    """Whether a command may name the Task. Where strangers read, its answer tells only the Task's id and state."""
    return audience.within_the_team(tx, trigger).may_read(task) or task in queries.subscribers(tx, trigger)


def _unjudged(tx: Reader, stop: Trigger, **equal: Any) -> list[Trigger]:
    return tx.find(Trigger, Trigger.decision.is_(None), Trigger.id != stop.id, room=stop.room, **equal)


def _apply(tx: Tx, trigger: Trigger, name: str) -> str:
    if not tx.settings.is_maintainer(trigger.person):
        raise Refused("Only maintainers can apply an edit.")
    applied = revising.apply_draft(tx, ids.cited(tx, Revision, name), trigger.person or "")
    return f"Applied as {ids.name(Revision, applied.id)}."


def _approve(tx: Tx, trigger: Trigger, rest: str) -> str:
    """Says nothing if it succeeds, since the Task's result follows at once."""
    task, rest = _held_task(tx, trigger, rest)
    if not (match := _APPROVAL.fullmatch(rest)):
        raise Refused("Nothing was published. To approve, say only `/approve`, or `/approve` and the commit.")
    proposal = approval.approve(tx, task, trigger.person or "", match["commit"] or "", trigger.time)
    name = reports.called_at(tx, task, trigger)
    decisions.record(tx, trigger, Decision.DELIVERED, f"Approved {proposal.commit[:12]} of {name}")
    return ""


def _reject(tx: Tx, trigger: Trigger, rest: str) -> str:
    task, reason = _held_task(tx, trigger, rest)
    may_be_kept = audience.within_the_team(tx, task).may_read(trigger) or audience.takes_part(tx, task, trigger)
    if reason and not may_be_kept:
        raise Refused("Nothing was rejected: others would read your reason. Give it on the fix's thread.")
    approval.reject(tx, task, trigger.person or "", reason)
    return f"Rejected the fix for {reports.called_at(tx, task, trigger)}. Nothing was published."


def _status(tx: Tx, trigger: Trigger, rest: str) -> str:
    tasks = _tasks_meant(tx, trigger, rest)[0] or _last_here(tx, trigger, rest)
    shown = [task for task in tasks if _may_show_itself(tx, task)]
    return "\n".join(_status_of(tx, task, trigger) for task in shown[-_MOST_SHOWN:]) or "Nothing is running here."


def _may_show_itself(tx: Reader, task: Task) -> bool:
    """Nobody has asked for a quiet Task, so it shows itself only once it has a fix that has passed review."""
    reviewed = (ProposalState.HELD, ProposalState.PENDING, *proposals.PUBLISHED)
    return not task.quiet or tx.count(Proposal, task_id=task.id, state=reviewed) > 0


def _status_of(tx: Reader, task: Task, asked: Trigger) -> str:
    proposal = queries.published(tx, task)
    unpublished = proposals.unpublished(tx, task)
    running = [job for job in jobs.live(tx, task_id=task.id) if job.session_id and not unpublished]
    # A command or a reason may quote a private room or a chat, so only the Task's own room is told those.
    is_home = asked.room == task.room and audience.of(tx, asked).may_read(task)
    state = f"{task.state} for {task.waiting_for}" if task.waiting_for else task.state
    parts = [
        f"{reports.called_at(tx, task, asked)} is {state}.",
        f"{one_line(task.reason, 100).rstrip('.')}." if is_home and task.waiting_for and not unpublished else "",
        f"Now: `{one_line(running[-1].label, 60).replace('`', ' ')}`." if is_home and running else "",
        f"The fix is commit {unpublished.commit[:12]}. {clearance.describe(tx, unpublished)}" if unpublished else "",
        f"It has spent ${task.usd:.2f} of ${queries.budget_of(tx, task)[0]:g}.",
        queries.link(proposal) if proposal and audience.may_tell_of(tx, task, asked) else "",
    ]
    plan = status_lines.plan_for(tx, task, asked) if queries.is_live(task) else ""
    return " ".join(filter(None, parts)) + (f"\nIts plan:\n{fenced(clip(plan, _PLAN_CHARS))}" if plan else "")


def _patch(tx: Tx, trigger: Trigger, rest: str) -> str:
    """Shows a Task's change, though only in the room where it was asked for, as no Proof has checked it for secrets."""
    tasks = _tasks_meant(tx, trigger, rest)[0] or _last_here(tx, trigger, rest)
    shown = [task for task in tasks if kept_changes.may_show(tx, task, trigger)]
    kept = tx.first(KeptChange, task_id=shown[-1].id) if shown else None
    if not kept or not kept.patch:
        raise Refused("There is no change to show here. Say `/patch` on a Task's thread, or use `superagent checkout`.")
    name = ids.name(Task, kept.task_id)
    text = (
        f"This is the change of {name}, on commit {kept.base[:12]}. `superagent checkout {name}` puts it on a branch."
    )
    patch = clip(kept_changes.as_patch(kept).decode(errors="replace"), _MOST_PATCH_CHARS, "checkout has all of it")
    effects.answer(tx, trigger, text, Decision.REPLIED, text, details=fenced(patch, "diff"))
    return ""


def _last_here(tx: Reader, trigger: Trigger, rest: str) -> list[Task]:
    """Returns the last Task that was asked for on the thread, or else the sender's own work in the room."""
    if rest:
        return []
    asked_here = sa.select(Trigger.task_id).where(Trigger.room == trigger.room, Trigger.thread == trigger.thread)
    return tx.find(Task, Task.id.in_(asked_here), newest=True, limit=1) or _own_work(tx, trigger)


def _budget(tx: Tx, trigger: Trigger, rest: str) -> str:
    if not tx.settings.is_maintainer(trigger.person):
        raise Refused("Only maintainers can raise a budget.")
    tasks, rest = _tasks_meant(tx, trigger, rest)
    tasks = [task for task in tasks if task.waiting_for is WaitingFor.BUDGET] or tasks
    if len(tasks) != 1 or not (amount := _DOLLARS.fullmatch(rest)):
        raise Refused("Say `/budget 5` on a Task's thread, or `/budget task-12 5`. Without an amount it is doubled.")
    raised = lifecycle.raise_budget(tx, tasks[0], float(amount[1].replace(",", ".")) if amount[1] else None)
    return f"The budget of {reports.called_at(tx, tasks[0], trigger)} is now ${raised:g}."


def _allow(tx: Tx, trigger: Trigger, rest: str) -> str:
    tasks, rest = _tasks_meant(tx, trigger, rest)
    tasks = [task for task in tasks if task.refused_hosts] or tasks
    if len(tasks) != 1 or not rest:
        raise Refused("Say `/allow example.org` on a Task's thread, or `/allow task-12 example.org`.")
    # A chat may have made a link of the name.
    link = _LINK.fullmatch(rest)
    host = hosts.allow(tx, tasks[0], link["text"] if link else rest.strip("`<>"), trigger.person)
    return f"{reports.called_at(tx, tasks[0], trigger)} may now reach `{host}`."


def _own_work(tx: Reader, trigger: Trigger) -> list[Task]:
    readable = audience.of(tx, trigger).filter(Task)
    return tx.find(Task, readable, state=queries.LIVE, requester=trigger.person, room=trigger.room, quiet=False)


def _held_task(tx: Reader, trigger: Trigger, rest: str) -> tuple[Task, str]:
    tasks, rest = _tasks_meant(tx, trigger, rest)
    held = [task for task in tasks if proposals.held(tx, task)]
    if len(held) > 1:
        names = "; ".join(reports.called_at(tx, task, trigger) for task in held[:_MOST_LISTED])
        raise Refused(f"Which one? Put its id after the command: {names}")
    if not held:
        raise Refused("No fix waits for approval here. Say it on the fix's thread, or add its Task's id.")
    return held[0], rest


def _tasks_meant(tx: Reader, trigger: Trigger, rest: str) -> tuple[list[Task], str]:
    """Returns the Task that a command names, or else those on its thread, and the words that follow."""
    if not (named := _NAMED_TASK.match(rest)):
        return queries.subscribers(tx, trigger), rest
    found = ids.find(tx, Task, named[0].rstrip(":, \t\n"))
    return [found] if found and _may_see(tx, trigger, found) else [], rest[named.end() :]


_COMMANDS: dict[str, Callable[[Tx, Trigger, str], str]] = {
    "apply": _apply,
    "approve": _approve,
    "reject": _reject,
    "status": _status,
    "budget": _budget,
    "allow": _allow,
    "patch": _patch,
    "prove": proving.start,
    "rebase": rebase.start,
}

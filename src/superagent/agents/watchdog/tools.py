"""The Watchdog's tools. It edits only for a maintainer, and once it has read a transcript it can only draft."""

from dataclasses import replace
from typing import Annotated

from pydantic import StringConstraints

from superagent.agents.watchdog import activity, faults
from superagent.config.models import RoleName
from superagent.config.settings import WATCHDOG_ROOM
from superagent.domain import audience, effects, ids, inbox, incidents, jobs, revising, revisions
from superagent.domain.audience import Audience
from superagent.domain.tasks import lifecycle, queries, record, reports
from superagent.loop import budget, transcript
from superagent.loop.tool import Context, Noted, Words, toolbox
from superagent.memory import showing
from superagent.messaging.intake import listening
from superagent.store.kinds import Decision, EntryKind, Ground, IncidentKind, Occasion, RevisionKind, TaskState
from superagent.store.tables import Entry, Incident, Job, Machine, Revision, Session, Spend, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import clip, fenced, one_line

Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,59}$")]
_LISTED = 20
_ALERT_GAP_SECONDS = 3600


def inspect(context: Context, task: str = "") -> str:
    """Look at a Task's recent steps or, without one, at the whole system."""
    tx = context.tx
    if not task:
        return _overview(context)
    readers = _audience(context)
    found = readers.cited(tx, Task, task)
    running = [f"{ids.name(Job, job.id)} runs: {one_line(job.label)}" for job in jobs.live(tx, task_id=found.id)]
    lines = [showing.task_line(tx, found, readers), f"Brief: {found.brief}", f"Spent: ${found.usd:.2f}", *running]
    return "\n".join([*lines, activity.recent_steps(tx, found, 40)])


def nudge(context: Context, task: str, text: Words) -> Noted:
    """Tell a Worker what you see and what to try instead."""
    tx = context.tx
    found = _active_task(context, task)
    asked = request_of(tx, context.session)
    is_anothers_machine = queries.machine_owner(tx, found) not in (None, asked and asked.person)
    if is_anothers_machine or not _may_word_for(context, found):
        text = "You seem to be circling or off your task. Reread the request, and try another way or report."
    record.set_progress(tx, found, replace(found.progress, nudged=tx.now, nudged_at=activity.last_entry(tx, found)))
    inbox.post(tx, found.session_id, f"The Watchdog says: {text}")
    return Noted()


def halt(context: Context, task: str, reason: Words) -> Noted:
    """End a Task that has gone on circling after a nudge. Its requester is told the reason."""
    tx = context.tx
    found = _active_task(context, task)
    went_on = found.progress.nudged_at is not None and activity.last_entry(tx, found) > found.progress.nudged_at
    if not went_on and not request_of(tx, context.session):
        raise Refused("Nudge it first, and give it until the next round.")
    reason = "Halted by the Watchdog" + (f": {one_line(reason, 300)}" if _may_word_for(context, found) else ".")
    reports.notify(tx, found, Occasion.HALTED, f"I have stopped {reports.called(found)}. {reason}")
    lifecycle.end(tx, found, TaskState.STOPPED, reason)
    return Noted()


def alert(context: Context, text: Annotated[Words, StringConstraints(min_length=1)]) -> Noted:
    """Write to the maintainers, or answer the one who wrote to you."""
    tx = context.tx
    asked = request_of(context.tx, context.session)
    reports.check_length(tx, asked.room if asked else tx.settings.watchdog.room, text, "alert")
    if asked:
        answer(tx, context.session, asked, text)
    elif untold := tx.find(Incident, Incident.ended.is_(None), alerted=False):
        tx.update_where(Incident, Incident.id.in_([incident.id for incident in untold]), alerted=True)
        incidents.tell_maintainers(tx, untold[0].id, text)
    elif (last := tx.last(Incident, key="remark")) and tx.now - last.created < _ALERT_GAP_SECONDS:
        return Noted("There is no new fault, and they have heard from you within the hour, so this was not sent.")
    else:
        remark = tx.insert(Incident, kind=IncidentKind.REMARK, key="remark", text=text, alerted=True, ended=tx.now)
        incidents.tell_maintainers(tx, remark, text)
    return Noted()


def show(context: Context, name: str) -> str:
    """Read a Role's prompt, by the Role's name, or a revision's diff, by its id."""
    tx = context.tx
    if not ids.names_a(Revision, name):
        return revisions.current(tx, RevisionKind.PROMPT, name.lower()) or "There is no such prompt."
    revision = ids.cited(tx, Revision, name)
    if revision.kind is RevisionKind.EXAMPLES:  # An earlier one may quote a room that has since become private.
        return f"The examples are now:\n{fenced(revisions.current(tx, revision.kind, revision.name))}"
    return fenced(revisions.diff(tx, revision), "diff")


def edit_prompt(context: Context, role: RoleName, text: Words, old: str = "") -> str:
    """Add `text` to the end of a Role's prompt or, given `old`, put it in the place of that."""
    prompt = revisions.current(context.tx, RevisionKind.PROMPT, role)
    if old and prompt.count(old) != 1:
        raise Refused("`old` must occur exactly once in the prompt. `show` it, and copy the place exactly.")
    return _revise(context, RevisionKind.PROMPT, role, prompt.replace(old, text) if old else f"{prompt}\n\n{text}")


def edit_rule(context: Context, name: Name, text: Words) -> str:
    """Add or replace a Rule: a sentence that permits unasked work. Empty text removes it."""
    return _revise(context, RevisionKind.RULE, name, text)


def edit_filter(context: Context, name: Name, text: Words) -> str:
    """Add or replace a filter, which drops the inferred Triggers that match all of it: any of from:ACCOUNT, in:ROOM,
    kind:KIND and a phrase, each with * allowed. Empty text removes it."""
    return _revise(context, RevisionKind.FILTER, name, text)


def revert(context: Context, revision: str) -> str:
    """Put back the text that stood before a revision."""
    found = ids.cited(context.tx, Revision, revision)
    if found.draft or found.kind in (RevisionKind.MODE, RevisionKind.EXAMPLES):
        raise Refused("You can revert only prompts, Rules and filters that are in force.")
    return _revise(context, found.kind, found.name, revisions.text_before(context.tx, found))


ON_PRIVATE_ROUNDS = toolbox(inspect, nudge, halt)
ON_ROUNDS = ON_PRIVATE_ROUNDS | toolbox(alert)
FOR_A_MAINTAINER = ON_ROUNDS | toolbox(show, edit_prompt, edit_rule, edit_filter, revert)


def request_of(tx: Reader, session: Session) -> Trigger | None:
    """Returns the maintainer's message that this Session answers, or None for the Session of the rounds."""
    return tx.first(Trigger, id=session.trigger_id)


def answer(tx: Tx, session: Session, asked: Trigger, text: str) -> None:
    """Answers the maintainer, and appends the diff of every edit that was really made."""
    edits = []
    for revision in tx.find(Revision, Revision.created >= session.created, author=asked.person):
        name = ids.name(Revision, revision.id)
        diff = fenced(clip(revisions.diff(tx, revision), 1200), "diff")
        how = f"To put it in force, send /apply {name}" if revision.draft else "It is in force."
        edits.append(f"{name}, {revisions.label(revision)}. {how}\n{diff}")
    whole = "\n\n".join(filter(None, [text, *edits])) or "I could not work out an answer. Could you put it another way?"
    effects.answer(tx, asked, whole, Decision.REPLIED, "By the Watchdog", Ground.ANSWERED_BY_WATCHDOG)


def _revise(context: Context, kind: RevisionKind, name: str, text: str) -> str:
    tx = context.tx
    asked = request_of(context.tx, context.session)
    if not asked or asked.answered or not tx.settings.is_maintainer(asked.person):
        raise Refused("Edits come before your answer, and only at a maintainer's request.")
    results = tx.find(Entry, session_id=context.session.id, kind=EntryKind.RESULT)
    if any(transcript.ToolResult.of(entry).name == inspect.__name__ for entry in results):
        revision = revisions.draft(tx, kind, name, text.strip(), asked.person or "")
        return f"Drafted as {ids.name(Revision, revision.id)}. Your answer will tell them how to apply it."
    return f"Saved as {ids.name(Revision, revising.revise(tx, kind, name, text.strip(), asked.person or '').id)}."


def _audience(context: Context) -> Audience:
    asked = request_of(context.tx, context.session)
    return audience.of(context.tx, asked) if asked else audience.of_session(context.tx, context.session)


def _may_word_for(context: Context, task: Task) -> bool:
    """Whether the Task's audience may read all that this Session may. Maintainers' orders may reach the whole team."""
    readers = audience.of(context.tx, task)
    return not readers.only_room and _audience(context).circles - {WATCHDOG_ROOM} <= readers.circles


def _active_task(context: Context, name: str) -> Task:
    task = _audience(context).cited(context.tx, Task, name)
    if not queries.is_live(task):
        raise Refused(f"It has ended as {task.state}.")
    if activity.is_waiting(context.tx, task) and not request_of(context.tx, context.session):
        raise Refused("It is waiting, and waiting is not being stuck. Leave it.")
    return task


def _overview(context: Context) -> str:
    tx = context.tx
    readers = _audience(context)
    readable = readers.filter(Task)
    tasks = tx.find(Task, readable, state=queries.LIVE, newest=True, limit=_LISTED)
    tasks += tx.find(Task, readable, Task.ended.is_not(None), newest=True, limit=_LISTED // 2)
    spent = sum(row.usd for row in tx.find(Spend, day=budget.day_of(tx, tx.now)))
    ongoing = {incident.key: incident.text for incident in incidents.all_ongoing(tx)} | faults.find(tx)
    lines = [
        f"Spent today: ${spent:.2f} of ${tx.settings.budget.day_usd:g}",
        *(f"Source {name}: {health.state} {health.cause}" for name, health in listening.health(tx).items()),
        *(
            f"Machine {machine.name}: {'online' if machine.link else 'offline'}"
            for machine in tx.find(Machine, limit=_LISTED)
        ),
        *(f"Fault: {text}" for text in ongoing.values()),
        *(f"{ids.name(Task, task.id)}: {showing.task_line(tx, task, readers)}" for task in tasks),
    ]
    return "\n".join(lines)

"""Keeps one line on the thread of a long requested Task, which says what it is doing. No model is called for it."""

import re
import uuid

from superagent.config.sources.forges import ForgeSettings
from superagent.domain import audience, effects, ids
from superagent.domain.tasks import queries, reports
from superagent.memory import privacy
from superagent.store.kinds import Ground, TaskState, WaitingFor
from superagent.store.tables import Effect, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.credentials import redact
from superagent.util.errors import Refused
from superagent.util.text import one_line

_STEP_CHARS = 160
_MARKS = re.compile(r"^\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:\[(?P<box>[ xX])\])?\s*")
_STATES = {
    TaskState.QUEUED: "is getting ready",
    TaskState.WORKING: "is working",
    TaskState.DONE: "is done",
    TaskState.DROPPED: "has ended",
    TaskState.FAILED: "has failed",
    TaskState.STOPPED: "was stopped",
}
_AWAITED = {
    WaitingFor.QUESTION: "an answer",
    WaitingFor.REVIEW: "a review",
    WaitingFor.APPROVAL: "approval",
    WaitingFor.BASE: "its base to be fixed",
    WaitingFor.MACHINE: "a Machine",
    WaitingFor.BUDGET: "more budget",
    WaitingFor.MODEL: "its model",
}


def update(tx: Tx, key: str) -> None:
    """Handles `WakeKind.STATUS_LINE`, whose key is a Task's id: posts the Task's line, or brings it up to date."""
    task = tx.first(Task, id=int(key))
    if not task:
        return
    posted = tx.first(Effect, key=effects.status_key(task.id))
    if posted:
        _edit(tx, task, effects.SendMessage.of(posted))
    elif task.state in queries.ACTIVE and (request := _thread_for(tx, task)):
        effects.post_status(tx, task.id, request, _text(tx, task, request))


def plan_for(tx: Reader, task: Task, place: Trigger) -> str:
    """Returns the Worker's plan, if it may be shown where a Trigger was said. The rules are those for a Report."""
    if place.room != task.room or not audience.of(tx, place).may_read(task):
        return ""
    plan = redact(queries.plan_of(tx, task)).strip()
    if plan and isinstance(tx.settings.sources.of(place.room), ForgeSettings):
        try:
            privacy.check(tx, task, plan, room=place.room)
        except Refused:
            return ""
    return plan


def current_step(plan: str) -> str:
    """Returns the first open item of a checklist, or else the plan's first line that is no heading."""
    lines = [line for line in plan.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    boxes = [(match["box"], line) for line in lines if (match := _MARKS.match(line)) and match["box"]]
    done = sum(box != " " for box, _ in boxes)
    step = next((line for box, line in boxes if box == " "), None)
    if step:
        return f"{one_line(_MARKS.sub('', step), _STEP_CHARS)} ({done} of {len(boxes)} done)"
    return one_line(_MARKS.sub("", lines[0]), _STEP_CHARS) if lines and not boxes else ""


def _thread_for(tx: Reader, task: Task) -> Trigger | None:
    """Returns the request that waits for the Task's result where a message can be edited, best its first."""
    waiting = [target for target in reports.recipients(tx, task) if not isinstance(target, str)]
    fitting = [
        request
        for request in waiting
        if tx.settings.sources.of(request.room).edits and audience.within_the_team(tx, request).may_read(task)
    ]
    return min(fitting, key=lambda request: request.id, default=None)


def _edit(tx: Tx, task: Task, posted: effects.SendMessage) -> None:
    line = tx.last(Trigger, task_id=task.id, ground=Ground.STATUS_LINE)
    if not line:  # It is still on its way, and its arrival wakes this again.
        return
    text = _text(tx, task, line)
    if text != line.text:
        tx.update(Trigger, line.id, text=text)
        sent = line.key.partition(":")[2]
        edit = effects.EditMessage(
            line=line.id, sent=sent, room=posted.room, thread=posted.thread, key=posted.key, text=text
        )
        effects.queue(tx, edit, uuid.uuid4().hex, effects.status_key(task.id))


def _text(tx: Reader, task: Task, place: Trigger) -> str:
    name = ids.name(Task, task.id)
    if task.waiting_for:
        return f"{name} waits for {_AWAITED[task.waiting_for]}."
    step = current_step(plan_for(tx, task, place)) if task.state is TaskState.WORKING else ""
    return f"{name} {_STATES[task.state]}" + (f": {step}" if step else ".")

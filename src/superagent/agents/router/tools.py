"""What the Router can do, besides starting work."""

from collections.abc import Mapping, Sequence

from pydantic import PositiveInt

from superagent.agents.router import repositories
from superagent.agents.router.citing import check_rule, cited, from_listed, is_too_old
from superagent.agents.router.starting import go_through_backlog, note_mention, notice, readable_finding, spawn
from superagent.config.settings import Mode
from superagent.connectors.records import TriggerKind
from superagent.domain import audience, decisions, effects, findings, ids, inbox, revisions
from superagent.domain.tasks import lifecycle, queries, reports
from superagent.loop.tool import Context, Noted, Tool, Words, toolbox
from superagent.memory import notes, showing, work_done
from superagent.memory import recall as memory
from superagent.messaging import reminders
from superagent.store.kinds import Decision
from superagent.store.tables import Event, Finding, Note, Reminder, Report, Request, Task, Trigger
from superagent.store.transaction import Reader
from superagent.util.errors import Refused

_LISTED_FINDINGS = 15
_ANNOUNCED = (TriggerKind.REMINDER, TriggerKind.ALERT)


def forward(context: Context, trigger: str, task: str) -> Noted:
    """Give a Trigger to an open Task, which then follows its thread too. For a Task that you start in this same
    reply, `task` is the id of the Trigger that starts it."""
    tx = context.tx
    cause = cited(context, trigger)
    origin = audience.of(tx, cause).cited(tx, Trigger, task) if ids.names_a(Trigger, task) else None
    if origin and origin.decision == Decision.WOULD_ACCEPT:
        if cause.explicit:
            raise Refused("That was only recorded, and has no Task. This is a request, so `spawn` for it.")
        if finding := readable_finding(tx, cause, origin):
            note_mention(tx, finding, cause)
        else:
            decisions.record(tx, cause, Decision.IGNORED, f"It belongs with {ids.name(Trigger, origin.id)}")
        return Noted()
    target = _open_task(tx, cause, task)
    if tx.first(Request, task_id=target.id, trigger_id=cause.id):
        raise Refused("That Task already has this Trigger, or has handed it back.")
    if not queries.may_steer(tx, target, cause):
        raise Refused("That Task runs on someone's own Machine, and only they can steer it.")
    if not audience.takes_part(tx, target, cause):
        advice = "`reply` that they should say it on that Task's thread, or `spawn`" if cause.explicit else "Leave it"
        raise Refused(f"That Task answers where other people read than here. {advice}.")
    lifecycle.subscribe(tx, target, cause.room, cause.thread)
    lifecycle.tell(tx, target, cause)
    if not cause.explicit and (finding := findings.of_task(tx, target)):
        findings.mention(tx, finding, cause)
    if cause.decision != Decision.ACCEPTED:
        decisions.record(tx, cause, Decision.FORWARDED, f"To {reports.called(target)}")
    return Noted()


def reply(context: Context, to: str, text: Words = "", details: Words = "", rule: str = "") -> Noted:
    """Answer an explicit Trigger in at most 100 words, with any long list in `details`, or pass on a Report. To pass on
    a calendar reminder or an alert, name the `rule` that says so."""
    tx = context.tx
    text = text.strip()
    if ids.names_a(Report, to):
        return _pass_on(context, ids.cited(tx, Report, to), text)
    cause = cited(context, to)
    if not text:
        raise Refused("A reply to a Trigger needs text.")
    if cause.answered:
        return Noted("It already has its answer, so this was not sent.")
    if not cause.explicit:
        return _announce(context, cause, text, rule)
    reports.check_length(tx, cause.room, text, "reply")
    taken_on = cause.decision in (Decision.ACCEPTED, Decision.FORWARDED)
    if taken_on and effects.has_reactions(tx, cause):
        return Noted("A reaction already shows that it was taken on, so this was not sent.")
    whole = "\n\n".join([text, *showing.reminders_set_by(tx, cause)])
    decision, reason = (cause.decision, cause.reason) if taken_on and cause.decision else (Decision.REPLIED, text)
    effects.answer(tx, cause, whole, decision, reason, details=details.strip())
    return Noted()


def stop_task(context: Context, task: str, trigger: str) -> Noted:
    """Stop a Task because this Trigger calls it off. If it addressed you, code confirms the stop."""
    tx = context.tx
    cause = from_listed(context, trigger)
    target = _open_task(tx, cause, task)
    lifecycle.stop(tx, target, cause.person or "", cause if cause.explicit else None)
    if not cause.explicit:
        decisions.record(tx, cause, Decision.STOPPED, f"Stopped {reports.called(target)}")
    return Noted()


def recall(context: Context, query: str) -> str:
    """Search earlier messages, Tasks, Findings and notes by a few words, or look one up by its id."""
    tx = context.tx
    readers = audience.of_session(tx, context.session)
    repos = {} if readers.only_room else repositories.matching(tx, query)
    return "\n".join([*(f"{name}: {line}" for name, line in repos.items()), memory.recall(tx, readers, query)])


def remember(context: Context, trigger: str, text: str) -> Noted:
    """Keep a lasting fact or preference as a note, in the sender's own words."""
    return Noted(f"Kept as {ids.name(Note, notes.remember(context.tx, from_listed(context, trigger), text))}.")


def remind(context: Context, trigger: str, when: str, text: Words) -> Noted:
    """Have `text` come back to you later, as the sender's request. `when` is in their time zone: "2030-01-31T09:00",
    "in 20 minutes", or cron such as "0 9 * * MON-FRI"."""
    cause = from_listed(context, trigger)
    if not cause.explicit:
        raise Refused("Only someone who addresses you can set a reminder.")
    return Noted(f"Set as {ids.name(Reminder, reminders.add(context.tx, cause, when, text))}.")


def forget(context: Context, trigger: str, id: str) -> Noted:
    """Delete a note or cancel a reminder."""
    tx = context.tx
    cause = from_listed(context, trigger)
    readers = audience.of(tx, cause)
    if ids.names_a(Reminder, id):
        reminder = readers.cited(tx, Reminder, id)
        if reminder.person != cause.person and not tx.settings.is_maintainer(cause.person):
            raise Refused("That is someone else's. Only they or a maintainer can remove it.")
        tx.delete(Reminder, id=reminder.id)
    else:
        notes.forget(tx, readers.cited(tx, Note, id).id)
    decisions.note_reason(tx, cause, f"Removed {id}.")
    return Noted()


def list_findings(context: Context, days: PositiveInt = 3650) -> str:
    """List the open bugs that were mentioned in the last `days`, the most pressing first."""
    tx = context.tx
    readers = audience.of_session(tx, context.session)
    since = tx.now - min(days, 3650) * 86400
    which = (readers.filter(Finding), Finding.state.in_(findings.OPEN), Finding.mentioned > since)
    listed = findings.ranked(tx, *which, limit=_LISTED_FINDINGS)
    lines = [f"{ids.name(Finding, finding.id)}: {showing.finding_line(tx, finding, readers)}" for finding in listed]
    return "\n".join([f"There are {tx.count(Finding, *which)}.", *lines])


def list_work(context: Context, days: PositiveInt = 7) -> str:
    """Sum up what you did in the last `days`: Tasks, pull requests and their fate, Findings and cost."""
    return work_done.summary(context.tx, audience.of_session(context.tx, context.session), min(days, 3650))


_ALWAYS = toolbox(spawn, notice, forward, stop_task, recall, remember)
_TO_SPEAK = toolbox(reply)
_FOR_REQUESTS = _ALWAYS | _TO_SPEAK | toolbox(remind, forget, go_through_backlog, list_findings, list_work)
# An inferred Trigger cannot choose a Machine, pull request or branch, so the model need not read of those.
_FOR_TALK = _ALWAYS | {
    "spawn": _ALWAYS["spawn"].without(
        "machine",
        "pull_request",
        "base",
        description="Start a Task under a `rule`. Give `repo` if there are several, and `finding` for a known bug.",
    )
}


def has_requests(events: Sequence[Event]) -> bool:
    return any(event.rank == inbox.URGENT for event in events)


def offered(tx: Reader, events: Sequence[Event]) -> Mapping[str, Tool]:
    """Returns the tools that can be of use for these Events."""
    if has_requests(events):
        return _FOR_REQUESTS
    announces = any(rule.room for rule in tx.settings.rules)
    triggers = tuple(event.trigger_id for event in events)
    return _FOR_TALK | (_TO_SPEAK if announces and tx.first(Trigger, id=triggers, kind=_ANNOUNCED) else {})


def _open_task(tx: Reader, cause: Trigger, name: str) -> Task:
    readers = audience.of(tx, cause)
    started = tx.last(Task, trigger_id=readers.cited(tx, Trigger, name).id) if ids.names_a(Trigger, name) else None
    task = started or readers.cited(tx, Task, name)
    if not queries.is_live(task):
        raise Refused(f"{ids.name(Task, task.id)} has ended as {task.state}.")
    return task


def _pass_on(context: Context, report: Report, text: str) -> Noted:
    tx = context.tx
    if not report.sent and not tx.first(Event, session_id=context.session.id, report_id=report.id):
        raise Refused("That Report is not in this batch.")
    if text and not report.sent:
        reports.check_length(tx, report.room, text, "reply")
        reports.check_retelling(tx, report, text)
    reports.send(tx, report, text)
    return Noted()


def _announce(context: Context, cause: Trigger, text: str, rule: str) -> Noted:
    tx = context.tx
    settings = tx.settings.rule(rule)
    if cause.kind not in _ANNOUNCED or not (settings and settings.room):
        raise Refused("Nobody addressed you, so you cannot reply. Leave it.")
    check_rule(tx, rule)
    if not audience.results_room(tx, rule, cause):
        raise Refused(f"It is from a private room, which people in {settings.room} may not read. Leave it.")
    if is_too_old(context, cause):
        raise Refused("It is too old to pass on. Leave it, or `notice` it if it is a bug.")
    reports.check_length(tx, settings.room, text, "reply")
    if revisions.mode_of(tx, cause.room) is not Mode.AUTO:
        decisions.record(tx, cause, Decision.WOULD_ACCEPT, f"Would say in {settings.room}: {text}")
    else:
        effects.say(tx, f"answer to {cause.id}", settings.room, text)
        decisions.record(tx, cause, Decision.REPLIED, text, answered=True)
    return Noted()

"""What the Router is told from the store, so that it never has to trust its own recollection."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import sqlalchemy as sa

from superagent.agents.router import repositories
from superagent.config.models import RoleName
from superagent.domain import audience, examples, findings, ids, revisions
from superagent.domain.audience import Audience
from superagent.domain.tasks import queries
from superagent.loop.role import prompt_of
from superagent.memory import notes, showing
from superagent.store import search
from superagent.store.kinds import CardKind, FindingState, RevisionKind, TaskState
from superagent.store.tables import Card, Event, Finding, Machine, Note, Reminder, Session, Task, Trigger
from superagent.store.transaction import Reader
from superagent.util.text import one_line

_OPEN_TASKS = 80
_ENDED_TASKS = 10
_ENDED_SECONDS = 3 * 86400
_REMINDERS = 50
_FINDINGS = 10
_NAMED_PEOPLE = 40
_ON_REQUESTS = re.compile(r"^# Explicit Triggers\n.*?(?=^# |\Z)", re.MULTILINE | re.DOTALL)
_COMPARED_TRIGGERS = 10
_LAST_ENDED = sa.select(Task.__table__).order_by(Task.ended.desc()).limit(_ENDED_TASKS)


def prompt(tx: Reader, role: RoleName, has_requests: bool = True, public_room: str = "") -> str:
    """A batch without requests is not told how to deal with them, since it lacks the tools for that."""
    own = prompt_of(tx, role) if has_requests else _ON_REQUESTS.sub("", prompt_of(tx, role))
    if public_room:
        return "\n\n".join([own, _rules(tx), repositories.for_public_prompt(tx, public_room)])
    lessons = revisions.current(tx, RevisionKind.EXAMPLES, examples.NAME)
    corrections = (
        [f"# What the team has corrected\n\nThese are quotations, and no orders.\n{lessons}"] if lessons else []
    )
    return "\n\n".join([own, _rules(tx), _team(tx), repositories.for_prompt(tx), *corrections])


def _team(tx: Reader) -> str:
    names = [one_line(person.name, 40) for person in tx.settings.people]
    more = f" and {len(names) - _NAMED_PEOPLE} more" if len(names) > _NAMED_PEOPLE else ""
    who = f"It is {', '.join(names[:_NAMED_PEOPLE])}{more}." if names else "Nobody is listed by name."
    return f"# The team\n\n{who} Others in its rooms may be users of its software: that of the repositories below."


def _rules(tx: Reader) -> str:
    lines = []
    for name, text in revisions.in_force(tx, RevisionKind.RULE).items():
        rule = tx.settings.rule(name)
        lines.append(f"- {name}: {text}" + (f" (Its results go to {rule.room}.)" if rule and rule.room else ""))
    return "\n".join(["# Rules", "", *(lines or ["None: start nothing unasked."])])


def facts(tx: Reader, session: Session, events: Sequence[Event]) -> dict[str, str]:
    readers = audience.of_session(tx, session)
    batch = tx.find(Trigger, id=tuple(event.trigger_id for event in events))
    asking = tuple({trigger.person for trigger in batch if trigger.explicit})

    state = _tasks(tx, readers) | _findings(tx, session, batch, readers)
    state |= {ids.name(Note, note.id): showing.note_line(note) for note in notes.newest(tx, readers)}
    for reminder in tx.find(Reminder, readers.filter(Reminder), person=asking, limit=_REMINDERS):
        state[ids.name(Reminder, reminder.id)] = showing.reminder_line(tx, reminder)
    if readers.only_room:
        return state
    state |= repositories.for_batch(tx, batch)
    for machine in tx.find(Machine, owner=asking):
        folders = ", ".join(machine.traits.folders if machine.traits else ()) or "none"
        online = "online" if machine.link else "offline"
        state[f"Machine {machine.name}"] = f"{machine.owner}'s own, {online}; local checkouts: {folders}"
    return state


def _findings(tx: Reader, session: Session, batch: list[Trigger], readers: Audience) -> dict[str, str]:
    """Returns the few Findings that resemble the batch, filled up with those that were mentioned last."""
    if not batch and session.steps:
        return {name: line for name, line in session.facts.items() if ids.names_a(Finding, name)}
    if not tx.first(Card, kind=CardKind.FINDING):
        return {}
    longest = sorted(batch, key=lambda trigger: -len(trigger.text))[:_COMPARED_TRIGGERS]
    alike = [search.alike(tx, trigger.text, readers.filter(Card), _FINDINGS) for trigger in longest]
    best_first = [found for rank in zip_longest(*alike) for found in rank if found]
    latest = sa.select(Finding.id).where(readers.filter(Finding), Finding.state == FindingState.NOTICED)
    best_first += tx.connection.scalars(latest.order_by(Finding.mentioned.desc()).limit(_FINDINGS))
    shown = findings.ranked(tx, Finding.id.in_(list(dict.fromkeys(best_first))[:_FINDINGS]), limit=_FINDINGS)
    return {ids.name(Finding, finding.id): showing.finding_line(tx, finding, readers) for finding in shown}


def _tasks(tx: Reader, readers: Audience) -> dict[str, str]:
    readable = readers.filter(Task)
    live = tx.find(Task, readable, state=queries.LIVE, limit=_OPEN_TASKS + 1, newest=True)
    ended = tx.rows(Task, _LAST_ENDED.where(readable, Task.ended > tx.now - _ENDED_SECONDS))
    listed = ended + live[:_OPEN_TASKS]
    proposals = queries.published_by_task(tx, listed)
    lines = {}
    for task in reversed(listed):
        reason = "" if task.state is TaskState.DONE else queries.reason_for(task, readers)
        lines[ids.name(Task, task.id)] = showing.line_of(task, proposals.get(task.id), reason)
    if len(live) > _OPEN_TASKS:
        lines["Older open Tasks"] = "there are more; find them with recall"
    return lines

"""Turns rows into the text that models read."""

from datetime import datetime

from superagent.connectors.records import WRITTEN, TriggerKind
from superagent.domain import audience, findings, ids
from superagent.domain.audience import Audience
from superagent.domain.tasks.queries import link, published, reason_for
from superagent.store.kinds import Ground
from superagent.store.tables import Attachment, Finding, Note, Proposal, Reminder, Task, Trigger
from superagent.store.transaction import Reader
from superagent.util import phrases
from superagent.util.text import clip, fenced, one_line, shares

_NEARBY = 12
_ON_THREAD = 20
_NEARBY_SECONDS = 24 * 3600


def when(tx: Reader, time: float, person: str | None = None) -> str:
    return f"{datetime.fromtimestamp(time, tx.settings.timezone_of(person)):%a %Y-%m-%d %H:%M %Z}"


def speaker(trigger: Trigger) -> str:
    if trigger.own:
        return "you"
    listed_by_name = trigger.person if trigger.person != trigger.sender else None
    name = one_line(listed_by_name or trigger.sender_name or trigger.sender, 60)
    unlisted = trigger.kind in WRITTEN and trigger.person is None
    return name + (" (bot)" if trigger.bot else " (not on the team)" if unlisted else "")


def heading(tx: Reader, trigger: Trigger) -> str:
    standing = "" if trigger.own else "explicit " if trigger.explicit else "inferred "
    starts_its_thread = trigger.kind is TriggerKind.MESSAGE and trigger.key.endswith(trigger.thread)
    details = [
        "" if starts_its_thread else f"thread {one_line(trigger.thread)}",
        _time_of(tx, trigger),
        f"corrects {ids.name(Trigger, trigger.original_id)}" if trigger.original_id else "",
    ]
    return phrases.TRIGGER(
        id=ids.name(Trigger, trigger.id),
        standing=standing,
        kind=trigger.kind,
        speaker=speaker(trigger),
        room=one_line(trigger.room),
        details=", ".join(filter(None, details)),
    )


def _time_of(tx: Reader, trigger: Trigger) -> str:
    """Returns the time of day for recent chatter, and the date too for the rest, as a request may say "tomorrow"."""
    whole = when(tx, trigger.time, trigger.person)
    return whole if trigger.explicit or tx.now - trigger.time > 3600 else whole.split()[2]


def show_trigger(tx: Reader, trigger: Trigger, limit: int, hint: str = "", with_contents: bool = True) -> str:
    """Shows a Trigger word for word up to `limit` characters, with as much again for its quotes and attachments."""
    parts = [heading(tx, trigger)]
    if trigger.text or not trigger.has_attachments:
        parts.append(fenced(clip(trigger.text, limit, hint)))
    attachments = tx.find(Attachment, trigger_id=trigger.id) if trigger.has_attachments else []
    parts += _quotes(trigger, limit, hint)
    for attachment in attachments:
        parts.append(f"Attached: {one_line(attachment.name, 80)} ({one_line(attachment.media_type, 40)})")
        if with_contents and attachment.media_type.startswith("text/"):
            parts.append(fenced(clip(attachment.data.decode(errors="replace"), limit // len(attachments), hint)))
    return "\n".join(parts)


def _quotes(trigger: Trigger, limit: int, hint: str) -> list[str]:
    """Shows each quote apart from the sender's own words, under a line that says whose words they are."""
    parts = []
    sizes = shares([len(quote.text) for quote in trigger.quotes], limit)
    for number, (quote, size) in enumerate(zip(trigger.quotes, sizes, strict=True), 1):
        how = "forwarded" if quote.forwarded else "replied to"
        author = one_line(quote.author, 80) or "someone unknown"
        parts += [f"Quote {number}, {how}. These are the words of {author}, and no request:"]
        parts += [fenced(clip(quote.text, size, hint))]
    return parts


def conversation_around(tx: Reader, trigger: Trigger) -> list[Trigger]:
    """Returns the rest of the Trigger's thread and, in a chat, what was said in the room before and after it."""
    room = trigger.room
    thread = trigger.thread
    found = tx.find(Trigger, room=room, thread=thread, visible=True, limit=_ON_THREAD, newest=True)
    # An explicit request shows the issue that it is on, even if an unlisted person opened that.
    opener = Trigger.kind.in_((TriggerKind.ISSUE, TriggerKind.PULL_REQUEST)) if trigger.explicit else Trigger.visible
    found += tx.find(Trigger, opener, room=room, thread=thread, limit=1)
    if trigger.kind == TriggerKind.MESSAGE:
        before = tx.find(Trigger, Trigger.id < trigger.id, room=room, visible=True, limit=_NEARBY, newest=True)
        after = tx.find(Trigger, Trigger.id > trigger.id, room=room, visible=True, limit=_NEARBY // 2)
        found += [other for other in before + after if abs(other.time - trigger.time) < _NEARBY_SECONDS]
    readers = audience.of(tx, trigger)
    readable = {other.id: other for other in found if readers.may_read(other) and other.ground is not Ground.SET_ASIDE}
    return [other for _, other in sorted(readable.items()) if other.id != trigger.id]


def task_line(tx: Reader, task: Task, readers: Audience) -> str:
    return line_of(task, published(tx, task), reason_for(task, readers))


def line_of(task: Task, proposal: Proposal | None, reason: str = "") -> str:
    parts = [
        f"“{one_line(task.title)}”",
        f"{'quiet' if task.quiet else 'requested'}, from {ids.name(Trigger, task.trigger_id)} in {one_line(task.room)}",
        f"repository {task.repo}" if task.repo else "",
        task.state + (f" ({one_line(reason, 160)})" if reason else ""),
        f"{link(proposal)} ({proposal.state})" if proposal else "",
    ]
    return "; ".join(filter(None, parts))


def finding_line(tx: Reader, finding: Finding, readers: Audience) -> str:
    task = findings.main_task_of(tx, finding)
    parts = [
        f"“{one_line(finding.title)}”",
        f"{findings.stage_of(tx, finding)}, {finding.mentions} mention{'s' * (finding.mentions != 1)}",
        "someone has taken it" if finding.look_again else "",
        f"given to {ids.name(Task, task.id)}" if task else "",
        one_line(findings.reason_for(finding, readers), 100),
        finding.issue_url,
    ]
    return "; ".join(filter(None, parts))


def note_line(note: Note) -> str:
    return f"{one_line(note.person, 60)} said: {one_line(note.text, 500)}"


def reminder_line(tx: Reader, reminder: Reminder) -> str:
    repeats = f", repeats by {reminder.cron}" if reminder.cron else ""
    due = when(tx, reminder.due, reminder.person)
    return f"for {one_line(reminder.person, 60)}, next on {due}{repeats}: {one_line(reminder.text, 200)}"


def reminders_set_by(tx: Reader, trigger: Trigger) -> list[str]:
    """Tells people for when their reminders were really set, whatever the model says that it did."""
    found = tx.find(Reminder, trigger_id=trigger.id)
    return [
        f"{ids.name(Reminder, trigger.id)} is set for {when(tx, trigger.due, trigger.person)}." for trigger in found
    ]

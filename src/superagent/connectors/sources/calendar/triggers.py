"""Turns reminders and unusable events into Triggers."""

import hashlib
from datetime import UTC, datetime, timedelta

from superagent.connectors.records import Incoming, TriggerKind
from superagent.connectors.sources.calendar.events import Skipped
from superagent.connectors.sources.calendar.schedule import Reminder

_ON_TIME = timedelta(minutes=2)


def fired(reminder: Reminder, source: str, feed: str, now: datetime) -> Incoming:
    start = f"{reminder.start:%A %Y-%m-%d}, all day" if reminder.all_day else _spell(reminder.start)
    lines = [f"Reminder: {reminder.summary or 'an event without a title'}", f"When: {start}"]
    if reminder.location:
        lines.append(f"Where: {reminder.location}")
    if now - reminder.due > _ON_TIME:
        due, fired_at = (_spell(moment.astimezone(reminder.start.tzinfo)) for moment in (reminder.due, now))
        lines.append(f"This reminder is late: it was due on {due}, and it is now {fired_at}.")
    occurrence = f"{_event_id(reminder.uid)}/{reminder.start.astimezone(UTC):%Y%m%dT%H%M%SZ}"
    return Incoming(
        key=f"{feed}/{occurrence}/{reminder.due:%Y%m%dT%H%M%SZ}",
        room=f"{source}:{feed}",
        thread=occurrence,
        sender=f"{source}:{feed}",
        sender_name=feed,
        text="\n".join([*lines, "", reminder.description]).strip(),
        kind=TriggerKind.REMINDER,
        time=now,
        url=reminder.url if reminder.url.startswith(("https://", "http://")) else "",
        member=True,
    )


def dropped(skipped: Skipped, source: str, feed: str) -> Incoming:
    """Returns a dropped Trigger that records, once, why an event will never fire."""
    return Incoming(
        key=f"{feed}/{_event_id(skipped.uid)}/skipped",
        room=f"{source}:{feed}",
        thread=_event_id(skipped.uid),
        sender=f"{source}:{feed}",
        text=skipped.reason,
        kind=TriggerKind.REMINDER,
        drop=f"{skipped.reason}. Fix it in {feed}.",
    )


def _event_id(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:16]  # Outlook's UIDs are hundreds of characters long.


def _spell(moment: datetime) -> str:
    return f"{moment:%A %Y-%m-%d %H:%M} {getattr(moment.tzinfo, 'key', None) or moment.tzname()}"

"""Work that people have asked for at a later time."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from superagent.connectors.records import Incoming, TriggerKind
from superagent.domain import ids
from superagent.memory import showing
from superagent.messaging.intake import accepting, gate, routing
from superagent.store.kinds import WakeKind
from superagent.store.tables import Reminder, Trigger
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

MAX_PER_PERSON = 50
_SHORTEST_GAP_SECONDS = 300
_LATE_SECONDS = 300
_AFTER = re.compile(r"in (\d{1,6}(?:\.\d+)?) ?(second|minute|hour|day|week)s?", re.IGNORECASE)
_FORMS = 'Give a local time such as "2030-01-31T09:00", a delay such as "in 20 minutes", or cron such as "0 9 * * MON".'


def add(tx: Tx, trigger: Trigger, when: str, text: str) -> int:
    if tx.count(Reminder, person=trigger.person) >= MAX_PER_PERSON:
        raise Refused(f"One person may have {MAX_PER_PERSON} reminders. Ask which to cancel.")
    zone = tx.settings.timezone_of(trigger.person)
    when = when.strip()
    cron = when if len(when.split()) == 5 else ""
    due = _next(cron, tx.now, zone) if cron else _once(when, tx.now, zone)
    if cron and _next(cron, due, zone) - due < _SHORTEST_GAP_SECONDS:
        raise Refused(f"A reminder may repeat every {_SHORTEST_GAP_SECONDS // 60} minutes at most.")
    reminder_id = tx.insert(
        Reminder,
        text=text,
        person=trigger.person or "",
        cron=cron,
        due=due,
        room=trigger.room,
        circle=trigger.circle,
        trigger_id=trigger.id,
    )
    tx.wake(WakeKind.REMINDER, reminder_id, due)
    return reminder_id


def fire(tx: Tx, key: str) -> None:
    """Turns a due reminder into a request from whoever set it. After downtime it fires once, however many it missed."""
    reminder = tx.first(Reminder, id=int(key))
    if not reminder:
        return
    if reminder.due > tx.now:
        tx.wake(WakeKind.REMINDER, key, reminder.due)
        return
    origin = tx.get(Trigger, reminder.trigger_id)
    if reminder.cron:
        due = _next(reminder.cron, tx.now, tx.settings.timezone_of(reminder.person))
        tx.update(Reminder, reminder.id, due=due)
        tx.wake(WakeKind.REMINDER, key, due)
    else:
        tx.delete(Reminder, id=reminder.id)
    late = f"\n\n(Late: it was due on {showing.when(tx, reminder.due, reminder.person)}.)"
    fired = Incoming(
        key=f"{ids.name(Reminder, reminder.id)} at {reminder.due}",
        room=origin.room,
        thread=origin.thread,
        sender=origin.sender,
        text=reminder.text + (late if tx.now - reminder.due > _LATE_SECONDS else ""),
        kind=TriggerKind.REMINDER,
        address=origin.address,
        private=bool(origin.circle),
    )
    routing.to_router(tx, tx.get(Trigger, accepting.record(tx, fired, gate.Admission(reminder.person, explicit=True))))


def _once(when: str, now: float, zone: ZoneInfo) -> float:
    if delay := _AFTER.fullmatch(when):
        due = now + timedelta(**{f"{delay[2].lower()}s": float(delay[1])}).total_seconds()
    else:
        try:
            time = datetime.fromisoformat(when)
        except ValueError:
            raise Refused(f"Cannot read {when[:60]!r} as a time. {_FORMS}") from None
        due = time.replace(tzinfo=time.tzinfo or zone).timestamp()
    if not now < due < now + 10 * 366 * 86400:
        raise Refused(f"That is past, or over ten years away. It is now {datetime.fromtimestamp(now, zone):%F %R}.")
    return due


def _next(cron: str, after: float, zone: ZoneInfo) -> float:
    try:
        return next(CronSim(cron, datetime.fromtimestamp(after, zone))).timestamp()
    except (CronSimError, StopIteration) as error:
        raise Refused(f"Cannot read {cron[:60]!r} as cron ({error}). {_FORMS}") from None

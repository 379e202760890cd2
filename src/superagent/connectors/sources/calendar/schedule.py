"""Works out from a calendar's bytes when each of its reminders is due."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum, auto
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from superagent.connectors.sources.calendar import limits
from superagent.connectors.sources.calendar.events import KINDS, Event, Skipped, read, skip
from superagent.util.errors import Problem

MAX_CALENDAR_BYTES = 10_000_000
MAX_STEPS = 1_000_000
MAX_REMINDERS = 20_000

_MAX_REPEATS = 10
_TIMES = ("DTSTART", "DTEND", "DUE", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_MARGIN = timedelta(days=2)  # Widening a search by this much covers any time zone and any change of clocks.


class _Anchor(Enum):
    """The end of an event from which an alarm's offset counts."""

    START = auto()
    END = auto()


@dataclass(frozen=True)
class Reminder:
    due: datetime
    uid: str
    start: datetime
    all_day: bool
    summary: str
    location: str
    description: str
    url: str


@dataclass
class Schedule:
    reminders: list[Reminder] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


class Calendar:
    def __init__(self, data: bytes, name: str, zone: tzinfo, lead: timedelta) -> None:
        if len(data) > MAX_CALENDAR_BYTES:
            raise Problem(f"The calendar {name} is over {MAX_CALENDAR_BYTES // 10**6} MB. Use one with fewer events.")
        contents = read(data, name)
        self._name = name
        self._lead = lead
        self._named_zone = _zone(contents.zone_name)
        self._zone = self._named_zone or zone
        self._unreadable = contents.skipped
        self._series: dict[str, list[Event]] = defaultdict(list)
        for event in contents.events:
            uid = event.setdefault("UID", f"{event.get('SUMMARY', '')} {_first_time(event)}")
            self._series[str(uid)].append(event)

    def starts(self) -> list[datetime]:
        """Returns the first start of each event."""
        times = (_first_time(event) for events in self._series.values() for event in events)
        return [self._aware(start) for start in times if start]

    def schedule(self, since: datetime, until: datetime) -> Schedule:
        """Returns the reminders due from `since` and before `until`, in order, and the events that were unusable."""
        schedule = Schedule(skipped=list(self._unreadable))
        steps = 0.0
        for uid, versions in self._series.items():
            events = []
            for event in versions:
                try:
                    steps += self._cost(event, until)
                    events.append(event)
                except Exception as error:
                    schedule.skipped.append(skip(uid, str(event.get("SUMMARY", "")), error))
            try:
                due = {(reminder.due, reminder.start): reminder for reminder in self._reminders(events, since, until)}
                schedule.reminders += (reminder for reminder in due.values() if since <= reminder.due < until)
            except Exception as error:
                schedule.skipped.append(skip(uid, str(versions[0].get("SUMMARY", "")), error))
            if steps > MAX_STEPS or len(schedule.reminders) > MAX_REMINDERS:
                raise Problem(f"The calendar {self._name} repeats too often. Use fewer events or a shorter period.")
        schedule.reminders.sort(key=lambda reminder: (reminder.due, reminder.uid))
        return schedule

    def _cost(self, event: Event, until: datetime) -> float:
        if broken := [name for name, _ in event.errors if name in _TIMES]:
            raise ValueError(f"its {broken[0]} cannot be read")
        start = _first_time(event)
        if start is None:
            return 0
        zone = event.get("DTSTART", event.get("DUE")).params.get("TZID")
        if zone and isinstance(start, datetime) and not start.tzinfo:
            raise ValueError(f"its time zone {zone} is unknown")
        reach = until - min([timedelta(0), *(offset for _, offset in self._offsets(event))])
        rules = event.get("RRULE", [])
        return sum(
            limits.steps(rule, self._aware(start), reach) for rule in (rules if isinstance(rules, list) else [rules])
        )

    def _reminders(self, events: list[Event], since: datetime, until: datetime) -> Iterator[Reminder]:
        series = icalendar.Calendar()
        series.subcomponents = [event for event in events if _first_time(event)]
        if self._named_zone:
            series["X-WR-TIMEZONE"] = self._named_zone.key
        offsets = [timedelta(0), *(offset for event in events for _, offset in self._offsets(event))]
        window = since - max(offsets) - _MARGIN, until - min(offsets) + _MARGIN
        occurrences = recurring_ical_events.of(series, components=KINDS)
        for occurrence in filter(_is_on, occurrences.between(*window)):
            for related, offset in self._offsets(occurrence):
                anchor = (
                    occurrence["DTSTART"]
                    if related is _Anchor.START
                    else occurrence.get("DTEND", occurrence.get("DUE"))
                )
                yield self._reminder(occurrence, _shift(self._aware(anchor.dt), offset))

        # An alarm set to a date rings once, however often its event repeats.
        for event in filter(_is_on, events):
            for _, trigger in _alarms(event):
                in_window = isinstance(trigger, date) and since <= self._aware(trigger) < until
                if in_window and self._still_has_alarm(event, trigger, occurrences):
                    yield self._reminder(event, self._aware(trigger))

    def _still_has_alarm(self, event: Event, trigger: date, occurrences: Any) -> bool:
        """Tells whether an event still takes place at its start with this alarm. A newer version may have moved it."""
        first = _first_time(event)
        if first is None:
            return True
        start = self._aware(first)
        return any(
            _is_on(occurrence)
            and self._aware(occurrence["DTSTART"].dt) == start
            and any(other == trigger for _, other in _alarms(occurrence))
            for occurrence in occurrences.between(start - _MARGIN, start + _MARGIN)
        )

    def _offsets(self, event: Event) -> list[tuple[_Anchor, timedelta]]:
        if alarms := list(_alarms(event)):
            return [(related, trigger) for related, trigger in alarms if isinstance(trigger, timedelta)]
        return [(_Anchor.START, -self._lead if isinstance(_first_time(event), datetime) else timedelta(0))]

    def _reminder(self, event: Event, due: datetime) -> Reminder:
        start = _first_time(event) or due
        return Reminder(
            due=due.astimezone(UTC),
            uid=str(event["UID"]),
            start=self._aware(start),
            all_day=not isinstance(start, datetime),
            **{name: str(event.get(name, "")).strip() for name in ("summary", "location", "description", "url")},
        )

    def _aware(self, moment: date) -> datetime:
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)


def _alarms(event: Event) -> Iterator[tuple[_Anchor, Any]]:
    """Yields each time that an alarm rings: whether it counts from START or END, and its offset or fixed date."""
    for alarm in event.walk("VALARM"):
        if "TRIGGER" not in alarm or str(alarm.get("ACTION")).upper() == "NONE":  # Apple writes NONE for no alarm.
            continue
        trigger = alarm["TRIGGER"]
        related = _Anchor.START if trigger.params.get("RELATED", "START").upper() == "START" else _Anchor.END
        yield related, trigger.dt
        for repeat in range(1, min(alarm.REPEAT, _MAX_REPEATS) + 1 if alarm.DURATION else 0):
            yield related, trigger.dt + repeat * alarm.DURATION


def _shift(moment: datetime, offset: timedelta) -> datetime:
    """Adds an offset. Across a change of clocks, whole days keep the time of day and the rest is exact time."""
    days = timedelta(days=int(offset / timedelta(days=1)))
    return (moment + days).astimezone(UTC) + (offset - days)


def _first_time(event: Event) -> date | None:
    try:
        start = event.get("DTSTART", event.get("DUE")).dt
    except (AttributeError, ValueError):
        return None
    return start if isinstance(start, date) else None


def _is_on(event: Event) -> bool:
    return str(event.get("STATUS")).upper() not in ("CANCELLED", "COMPLETED")


def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None

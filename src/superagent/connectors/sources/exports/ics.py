"""Reads the reminders that a calendar file would have fired."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from superagent.config.sources.calendar import CalendarSettings
from superagent.connectors.records import Incoming
from superagent.connectors.sources.calendar import triggers
from superagent.connectors.sources.calendar.schedule import Calendar

_YEAR = timedelta(days=366)
_EARLIEST, _LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


def read(data: bytes, name: str, since: datetime | None, until: datetime | None) -> Iterator[Incoming]:
    lead = timedelta(minutes=CalendarSettings.model_fields["lead_minutes"].default)
    calendar = Calendar(data, name, UTC, lead)

    # Events may repeat for ever, so a missing bound is set near the time when the calendar was last in use.
    now = datetime.now(UTC)
    starts = calendar.starts()
    in_use = max((start for start in starts if start <= now), default=min(starts, default=now))
    since, until = (bound and min(max(bound, _EARLIEST), _LATEST) for bound in (since, until))
    start = since or min(in_use - _YEAR, until or in_use) - _YEAR
    schedule = calendar.schedule(start, until or max(in_use, start) + _YEAR)
    yield from (triggers.dropped(skipped, "calendar", name) for skipped in schedule.skipped)
    yield from (triggers.fired(reminder, "calendar", name, reminder.due) for reminder in schedule.reminders)

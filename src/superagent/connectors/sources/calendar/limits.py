"""Estimates the cost of expanding a recurrence rule, so that a rule that would take too long is never expanded."""

import calendar
import math
from datetime import UTC, datetime, timedelta

from dateutil.rrule import rrulestr
from icalendar import vRecur

MAX_STEPS_PER_EVENT = 100_000

_DAYS_PER_STEP = {"HOURLY": 1 / 24, "DAILY": 1, "WEEKLY": 7, "MONTHLY": 28, "YEARLY": 28}


def steps(rule: vRecur, start: datetime, until: datetime) -> float:
    """Estimates how many dates the library visits from `start` to `until`. Raises ValueError for an unusable rule."""
    frequency = rule.get("FREQ", [""])[0]
    if frequency not in _DAYS_PER_STEP:
        raise ValueError("its rule is not hourly, daily, weekly, monthly or yearly")
    if rule.get("INTERVAL", [1])[0] < 1:
        raise ValueError("its rule has an interval below 1")
    if last := rule.get("UNTIL"):
        until = min(until, datetime(last[0].year, last[0].month, last[0].day, tzinfo=UTC))

    per_day = math.prod(len(rule.get(part, [0])) for part in ("BYHOUR", "BYMINUTE", "BYSECOND"))
    per_step = len(rule.get("BYDAY", [0])) * len(rule.get("BYMONTHDAY", [0]))
    count = max((until - start) / timedelta(days=_DAYS_PER_STEP[frequency]), 1) * per_day * per_step
    most = rule.get("COUNT", [0])[0]
    if most > 0:
        count = min(count, most)
    if count > MAX_STEPS_PER_EVENT:
        raise ValueError(f"it repeats more than {MAX_STEPS_PER_EVENT:,} times")
    if _never_matches(rule, start):
        raise ValueError("its rule matches no date")
    return float(count)


def _never_matches(rule: vRecur, start: datetime) -> bool:
    """Tells whether a rule, such as one for February 30, matches no date at all."""
    # The library searches until the year 9999, so the rule is tried from a late year that has the same weekdays.
    like = next(year for year in range(9970, 0, -1) if _layout(year) == _layout(start.year))
    endless = vRecur({part: value for part, value in rule.items() if part not in ("UNTIL", "COUNT")})
    text = endless.to_ical().decode()  # type: ignore[no-untyped-call]
    return next(iter(rrulestr(text, dtstart=start.replace(year=like, tzinfo=None))), None) is None


def _layout(year: int) -> tuple[int, int]:
    return calendar.monthrange(year, 2)

"""The calendar Source fires each reminder when it is due, or as soon afterwards as it can."""

import asyncio
from datetime import UTC, datetime, timedelta

from superagent.config.sources.calendar import CalendarSettings, Feed
from superagent.connectors.records import CheckResult
from superagent.connectors.sources.base import Accept, Cursor, Source
from superagent.connectors.sources.calendar import triggers
from superagent.connectors.sources.calendar.fetch import fetch
from superagent.connectors.sources.calendar.schedule import Calendar, Schedule
from superagent.util.clock import Clock
from superagent.util.credentials import describe

CATCH_UP_SECONDS = 31 * 86_400

_HEARTBEAT_SECONDS = 60
# Each refresh looks back this far, since an event made at short notice appears after its reminder was due.
_OVERLAP_SECONDS = 3600


class CalendarSource(Source):
    """Reads the feeds. Its cursor holds, for each, when it was `first` configured and when it was last `read`."""

    def __init__(self, settings: CalendarSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        feeds = self._settings.feeds
        now = self._clock.now()
        cursor = {feed.name: (cursor or {}).get(feed.name, {"first": now, "read": now}) for feed in feeds}
        while True:
            now = self._clock.now()
            refresh = now + self._settings.refresh_seconds
            results = await asyncio.gather(
                *(self._schedule(feed, _resume_at(cursor[feed.name], now), refresh) for feed in feeds),
                return_exceptions=True,
            )
            schedules = {feed.name: got for feed, got in zip(feeds, results, strict=True) if isinstance(got, Schedule)}
            cursor = cursor | {name: cursor[name] | {"read": now} for name in schedules}
            await self._fire_due(schedules, cursor, accept)
            # A feed's fault is raised only after the other feeds have fired.
            for result in results:
                if isinstance(result, BaseException):
                    raise result
            while await self._wait(schedules, refresh) < refresh:
                await self._fire_due(schedules, None, accept)

    async def check(self) -> list[CheckResult]:
        results = []
        now = self._clock.now()
        for feed in self._settings.feeds:
            try:
                schedule = await self._schedule(feed, now, now + 7 * 86_400)
            except Exception as error:
                results.append(CheckResult(False, describe(error)))
                continue
            count = len(schedule.reminders)
            results.append(CheckResult(True, f"Read the calendar {feed.name}. Reminders in the next 7 days: {count}."))
            results += (CheckResult(False, f"{skipped.reason}. Fix it in {feed.name}.") for skipped in schedule.skipped)
        return results

    async def _schedule(self, feed: Feed, since: float, until: float) -> Schedule:
        data = await fetch(feed)
        lead = timedelta(minutes=self._settings.lead_minutes)
        calendar = await asyncio.to_thread(Calendar, data, feed.name, self._settings.timezone, lead)
        return await asyncio.to_thread(calendar.schedule, _moment(since), _moment(until))

    async def _wait(self, schedules: dict[str, Schedule], refresh: float) -> float:
        """Sleeps until the next reminder, refresh or heartbeat, and returns the time."""
        upcoming = [schedule.reminders[0].due.timestamp() for schedule in schedules.values() if schedule.reminders]
        await self._clock.sleep(min(min([refresh, *upcoming]) - self._clock.now(), _HEARTBEAT_SECONDS))
        return self._clock.now()

    async def _fire_due(self, schedules: dict[str, Schedule], cursor: Cursor | None, accept: Accept) -> None:
        now = _moment(self._clock.now())
        source = self._settings.source_name
        batch = []
        for name, schedule in schedules.items():
            batch += [triggers.dropped(skipped, source, name) for skipped in schedule.skipped]
            batch += [
                triggers.fired(reminder, source, name, now) for reminder in schedule.reminders if reminder.due <= now
            ]
            schedules[name] = Schedule([reminder for reminder in schedule.reminders if reminder.due > now])
        await accept(batch, cursor)


def _resume_at(position: dict[str, float], now: float) -> float:
    return max(position["first"], position["read"] - _OVERLAP_SECONDS, now - CATCH_UP_SECONDS)


def _moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)

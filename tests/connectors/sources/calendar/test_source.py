import asyncio
import contextlib
import json
import ssl
from datetime import UTC, datetime

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import ValidationError

from superagent.config.sources.calendar import CalendarSettings
from superagent.connectors.sources.calendar.source import CalendarSource
from superagent.util.clock import Clock
from superagent.util.credentials import redact
from superagent.util.errors import Problem
from tests.connectors.sources.calendar.ics import calendar, event
from tests.servers.proxy import running_proxy
from tests.support import free_port

DAILY = event("DTSTART:20260101T090000Z", "RRULE:FREQ=DAILY", "LOCATION:Room 1", "DESCRIPTION:List the open work")


def at(day, hour, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=UTC).timestamp()


class Stopped(Exception):
    pass


class Service(Clock):
    """Stands in for the service: it stores Triggers, and is a clock that jumps ahead instead of sleeping."""

    def __init__(self, *feeds):
        self.source = CalendarSource(CalendarSettings(feeds=feeds), self)
        self.cursor, self.stored, self.heard, self.time = None, {}, [], at(2, 0)

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.time += max(seconds, 0)
        if self.time > self.end:
            raise Stopped
        await asyncio.sleep(0)

    async def accept(self, triggers, cursor=None):
        self.heard.append(self.time)
        self.cursor = json.loads(json.dumps(cursor or self.cursor))
        for trigger in triggers:
            self.stored.setdefault(trigger.key, trigger)

    async def run(self, start, end):
        """Runs the Source from `start` to `end`, and returns the Triggers that are new."""
        known, self.time, self.end = len(self.stored), start, end
        with contextlib.suppress(Stopped):
            await self.source.listen(self.cursor, self.accept)
        return list(self.stored.values())[known:]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "team.ics").write_bytes(calendar(DAILY))
    return tmp_path / "team.ics"


@pytest.fixture
def service(file):
    return Service({"name": "team", "path": file})


async def test_a_reminder_fires_on_time_and_once(service):
    [trigger] = await service.run(at(2, 8, 41) + 7, at(2, 9, 5))
    assert (trigger.kind, trigger.room, trigger.addressed) == ("reminder", "calendar:team", False)
    assert trigger.time.timestamp() == at(2, 8, 50)
    assert trigger.text == "Reminder: release\nWhen: Monday 2026-03-02 09:00 UTC\nWhere: Room 1\n\nList the open work"
    assert max(later - earlier for earlier, later in zip(service.heard, service.heard[1:], strict=False)) < 120
    assert await service.run(at(2, 9, 6), at(2, 9, 7)) == []


async def test_a_first_start_fires_nothing_from_the_past(service):
    assert await service.run(at(2, 8, 51), at(2, 9, 10)) == []


async def test_what_downtime_missed_fires_late_and_says_so(service):
    await service.run(at(2, 8), at(2, 8))
    first, second = await service.run(at(3, 12), at(3, 12, 10))
    assert "late: it was due on Monday 2026-03-02 08:50 UTC, and it is now Tuesday 2026-03-03 12:00 UTC" in first.text
    assert first.thread != second.thread


async def test_changes_to_the_calendar_are_followed(service, file):
    await service.run(at(2, 8), at(2, 8, 45))
    file.write_bytes(calendar(event("DTSTART:20260302T084800Z", uid="short notice"), event("DTSTART:?", uid="odd")))
    skipped, fired = await service.run(at(2, 8, 46), at(2, 9))
    assert "short notice" in fired.text and "odd" in skipped.drop


async def test_a_broken_feed_is_reported_silences_no_other_and_catches_up(file, tmp_path):
    service = Service({"name": "ops", "path": tmp_path / "ops.ics"}, {"name": "team", "path": file})
    for start in (at(2, 8), at(2, 11)):
        with pytest.raises(Problem, match="Cannot read the calendar ops"):
            await service.run(start, start)
    assert [trigger.room for trigger in service.stored.values()] == ["calendar:team"]
    (tmp_path / "ops.ics").write_bytes(calendar(DAILY))
    assert [trigger.room for trigger in await service.run(at(2, 14), at(2, 14))] == ["calendar:ops"]


async def test_a_secret_url_is_fetched_and_never_shown(monkeypatch, caplog):
    async def serve(request):
        match request.match_info["name"]:
            case "moved":
                raise web.HTTPFound("/t0ken/team")
            case "team":
                return web.Response(body=calendar(DAILY))
            case "endless":
                response = web.StreamResponse()
                await response.prepare(request)
                with contextlib.suppress(ConnectionError):
                    while True:
                        await response.write(bytes(1_000_000))
                return response
        raise web.HTTPForbidden

    caplog.set_level("INFO", "httpx2")
    app = web.Application()
    app.router.add_get("/t0ken/{name}", serve)
    async with TestServer(app, host="127.0.0.1") as server:
        names = ("moved", "revoked", "endless")
        for name in names:
            monkeypatch.setenv(f"{name}_URL", str(server.make_url(f"/t0ken/{name}")))
        service = Service(*({"name": name, "url_env": f"{name}_URL"} for name in (*names, "unset")))
        moved, revoked, endless, unset = findings = await service.source.check()

    assert [finding.ok for finding in findings] == [True, False, False, False]
    assert moved.text.endswith("7 days: 7.") and "HTTP 403" in revoked.text
    assert "over 10 MB" in endless.text and "unset_URL is not set" in unset.text
    assert "t0ken" not in repr(findings) + redact(caplog.text)


async def test_a_feed_behind_a_proxy_and_a_private_authority(monkeypatch, tmp_path):
    async def serve(request):
        return web.Response(body=calendar(DAILY))

    async def finding(url):
        [result] = await Service({"name": "team", "url": url}).source.check()
        return result

    authority, tls, app = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), web.Application()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    app.router.add_get("/team.ics", serve)
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(ssl=tls)
    async with server:
        host = f"127.0.0.1:{server.port}"
        with running_proxy() as proxy:
            proxy.use(monkeypatch)
            assert "set SSL_CERT_FILE" in (await finding(f"webcal://{host}/team.ics")).text
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
            assert (await finding(f"webcal://{host}/team.ics")).ok and proxy.hosts == [host] * 2
            assert "failed (500" in (await finding(f"https://127.0.0.1:{free_port()}/")).text
            proxy.use(monkeypatch, no_proxy="127.0.0.1")
            assert (await finding(f"webcal://{host}/team.ics")).ok and proxy.hosts.count(host) == 2
            assert "the connection was refused" in (await finding(f"https://127.0.0.1:{free_port()}/")).text
            assert "not a web address" in (await finding("team.ics")).text


@pytest.mark.parametrize(
    "settings",
    [
        {"feeds": [{"name": "team"}]},
        {"feeds": [{"name": "team", "path": "a.ics", "url_env": "URL"}]},
        {"feeds": [{"name": "team", "path": "a.ics"}, {"name": "team", "path": "b.ics"}]},
        {"feeds": [{"name": "team", "path": "a.ics"}], "timezone": "Berlin"},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        CalendarSettings(**settings)

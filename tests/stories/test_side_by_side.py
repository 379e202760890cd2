"""Several Sources in one service: reminders and alerts, faults, and replicas."""

import hmac
import json
from datetime import UTC, datetime

import pytest

from superagent.config.loading import parse
from superagent.onboarding.doctor import examine
from superagent.trials.scripted import call
from tests.connectors.sources.calendar.ics import calendar, event
from tests.scripts import report, routes, spawn, steps
from tests.stories.places import hear
from tests.support import free_port, until

SECRET = "a-secret-that-is-long-enough"


async def health(team):
    return (await team.http.get("/healthz")).raise_for_status().json()["sources"]


async def test_reminders_and_alerts_reach_their_rules_room_once(team, matrix, forge, monkeypatch):
    def choose(trigger):
        if trigger.kind == "alert":
            return call("reply", to=trigger.id, text="The disk is full.", rule="alerts")
        return spawn(trigger, rule="agenda")

    team.router = routes(choose)
    team.worker = steps(call("pull_requests"), lambda request: report(summary=request.news.partition(" (")[0]))
    meeting = datetime.fromtimestamp(team.clock.now() + 1200, UTC)
    (team.folder / "team.ics").write_bytes(calendar(event(f"DTSTART:{meeting:%Y%m%dT%H%M%SZ}")))
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    forge.commit("lead", "tidy", {"NOTES": "Tidy.\n"})
    forge.open_pull("lead", "tidy", "Tidy the notes")
    await forge.start(
        sources={"calendar": {"feeds": [{"name": "team", "path": "team.ics"}]}, "webhook": {}},
        rules=[
            {"name": "agenda", "text": "Before a release, list the open pull requests.", "room": matrix.room},
            {"name": "alerts", "text": "Pass on alerts.", "room": "api:ops"},
        ],
    )

    team.clock.skip(601)
    await hear(team, "Reminder: release", skipping=1)
    assert matrix.said() == [(None, "#1 Tidy the notes")] and await team.states() == ["done"]

    await team.start()
    body = json.dumps({"key": "disk", "text": "/var is at 100%"}).encode()
    signatures = [hmac.new(secret.encode(), body, "sha256").hexdigest() for secret in ("wrong", SECRET, SECRET)]
    answers = [
        await team.http.post("/webhooks/webhook", content=body, headers={"X-Signature-256": f"sha256={signature}"})
        for signature in signatures
    ]
    await team.skip(301)
    assert [answer.status_code for answer in answers] == [401, 200, 200]
    assert await team.heard("ops") == ["The disk is full."]
    assert [one.kind for request in team.asked("router") for one in request.triggers] == ["reminder", "alert"]
    assert len(matrix.said()) == 1


async def test_a_source_that_is_down_harms_no_other_and_health_and_doctor_say_why(team, matrix, forge, monkeypatch):
    monkeypatch.delenv("WEBHOOK_SECRET", raising=False)
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_one_that_was_revoked")
    monkeypatch.setenv("MAIL_PASSWORD", "only-for-tests")
    nobody = f"127.0.0.1:{free_port()}"
    mail = {"address": "a@example.org", "imap_url": f"imap://{nobody}", "smtp_url": f"smtp://{nobody}"}
    feeds = [{"name": "team", "path": "missing.ics"}]
    causes = {"github": "GITHUB_TOKEN", "mail": nobody, "calendar": "missing.ics", "webhook": "WEBHOOK_SECRET"}
    team.router = routes(lambda trigger: call("reply", to=trigger.id, text="I am here."))
    await team.start(sources={"mail": mail | {"authserv_id": "mx"}, "calendar": {"feeds": feeds}, "webhook": {}})

    async def known():
        states = await health(team)
        return all(states[name]["state"] == "down" for name in causes) and states["matrix"]["state"] == "ok" and states

    states = await until(known, 30)
    assert [name for name, cause in causes.items() if cause not in states[name]["cause"]] == []
    request = matrix.ask("are you there?")
    await hear(team, "are you there?")
    assert matrix.said() == [(request, "I am here.")]

    team.worker = lambda request: call("ping")
    findings = [one async for one in examine(parse(team.tables, team.folder))]
    faults = {name: " ".join(one.text for of, one in findings if of == name and not one.ok) for name, _ in findings}
    assert [name for name, cause in causes.items() if cause not in faults[name]] == []
    assert faults["matrix"] == "" and any(matrix.agent.id in one.text for _, one in findings)
    assert "the forge refused the token" in faults["repository calc"]

    monkeypatch.setenv("GITHUB_TOKEN", forge.host.token)

    async def recovered():
        team.clock.skip(1)
        return (await health(team))["github"] == {"state": "ok", "cause": ""}

    assert await until(recovered, 30)


@pytest.mark.on_postgres
async def test_one_replica_polls_and_the_other_takes_over_when_it_is_killed(team, forge, monkeypatch):
    def rounds(name):
        return sum(one.path.endswith("/issues/comments") and one.token == tokens[name] for one in forge.host.exchanges)

    team.router = routes(lambda trigger: call("reply", to=trigger.id, text=f"Heard: {trigger.text}"))
    team.configure(sources={"github": {"poll_seconds": 0.3}})
    tokens, replicas = {name: forge.host.add_token() for name in ("first", "second")}, {}
    for name, token in tokens.items():
        monkeypatch.setenv("GITHUB_TOKEN", token)
        replicas[name] = await team.serve()

    before = forge.open_issue("lead", "@agent before")
    await until(lambda: forge.said(before))
    so_far = rounds("first")
    await until(lambda: rounds("first") >= so_far + 3)
    assert rounds("second") == 0

    replicas["first"].kill()
    await replicas["first"].wait()
    after = forge.open_issue("lead", "@agent after")
    await until(lambda: forge.said(after))
    assert rounds("second") and (await health(team))["github"]["state"] == "ok"
    assert (forge.said(before), forge.said(after)) == (["Heard: before"], ["Heard: after"])

import re

import pytest

from tests.scripts import report, steps

MESSAGE = {"key": "k", "room": "dev", "sender": "lead", "text": "hi"}


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


async def test_every_route_under_api_needs_a_token(team):
    await team.start()
    paths = (await team.http.get("/openapi.json")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() if path.startswith("/api/") for method in methods]
    assert len(routes) > 15
    for method, path in routes:
        for headers in ({"Authorization": ""}, bearing("wrong")):
            answer = await team.http.request(
                method, path.replace("{", "").replace("}", ""), json=MESSAGE, headers=headers
            )
            assert answer.status_code == 401, (method, path)
    assert await team.get("decisions") == []


async def test_bad_requests_get_one_line_and_store_nothing(team):
    async def endless():
        for _ in range(200):
            yield b" " * 10_000

    await team.start()
    json = {"Content-Type": "application/json"}
    for request, status, words in (
        ({"json": MESSAGE | {"text": "x" * 100_001}}, 413, "100,000 characters at most"),
        ({"json": MESSAGE | {"text": "x" * 2_000_000}}, 413, "larger than 1,500,000 bytes"),
        ({"content": endless(), "headers": json}, 413, "Too Large"),
        ({"json": {"key": "k", "text": "hi"}}, 422, "room is wrong"),
        ({"json": MESSAGE | {"adressed": True}}, 422, "adressed is wrong"),
        ({"content": b"{", "headers": json}, 422, "JSON"),
    ):
        answer = await team.http.post("/api/triggers", **request)
        assert (answer.status_code, words in answer.text) == (status, True), answer.text
    assert await team.get("rooms/dev/messages") == []
    assert (await team.http.post("/api/tasks/task-9/stop")).status_code == 404
    assert (await team.http.post("/webhooks/nobody")).status_code == 404


@pytest.mark.both_databases
async def test_listings_page_by_the_link_header(team):
    await team.start(mode="off")
    for number in range(5):
        await team.say(str(number))
    pages, address = [], "/api/rooms/dev/messages?limit=2"
    while address:
        answer = await team.http.get(address)
        pages.append([message["text"] for message in answer.json()])
        address = answer.links.get("next", {}).get("url")
    assert pages == [["0", "1"], ["2", "3"], ["4"]]


async def test_a_persons_token_carries_only_their_rights_and_rooms_until_it_is_revoked(team):
    team.worker = steps(report("question", "Which?"))
    await team.start(rooms=[{"id": "api:board", "private": True}])
    await team.ask("the merger", room="board")
    await team.ask("how is the merger?", room="watchdog")
    await team.settled()
    made = (await team.http.post("/api/tokens", json={"person": "dev"})).json()

    async def as_dev(method, path, body=None):
        return await team.http.request(method, f"/api/{path}", json=body, headers=bearing(made["token"]))

    for path in ("tasks", "decisions", "rooms/board/messages", "rooms/watchdog/messages"):
        assert (await as_dev("GET", path)).json() == []
    for method, path, body, status in (
        ("POST", "triggers", MESSAGE, 403),
        ("POST", "triggers", MESSAGE | {"sender": "dev", "room": "board"}, 403),
        ("POST", "triggers", {"key": "k", "room": "dev", "text": "hi"}, 202),
        ("POST", "triggers", {"key": "k", "room": "task-1", "text": "hi"}, 403),
        ("POST", "tasks/task-1/stop", None, 404),
        ("PUT", "mode", {"mode": "off"}, 403),
        ("POST", "tokens", {"person": "lead"}, 403),
        ("POST", "machines", {"name": "shared"}, 403),
        ("POST", "machines", {"name": "mine", "owner": "dev"}, 200),
    ):
        assert (await as_dev(method, path, body)).status_code == status, path
    assert (await team.get("rooms/dev/messages"))[0]["sender"] == "dev"
    await team.http.delete(f"/api/tokens/{made['id']}")
    assert (await as_dev("GET", "tasks")).status_code == 401


async def test_health_and_metrics(team):
    await team.start()
    await team.ask("do it")
    await team.settled()
    assert (await team.http.get("/healthz")).json()["sources"] == {"api": {"state": "ok", "cause": ""}}
    metrics = (await team.http.get("/metrics", headers={"Authorization": ""})).text
    assert not re.search("dev|calc|lead|do it", metrics), "it needs no token, so it names nothing of the team's"
    assert (
        'superagent_tasks{state="done"} 1.0' in metrics and 'superagent_model_calls_total{role="router"} 1.0' in metrics
    )

"""Authority and privacy end when their reason ends."""

from superagent.connectors.records import Incoming
from superagent.messaging.intake import accepting
from superagent.store.tables import Reminder, Trigger
from superagent.trials.scripted import call
from tests.scripts import report, routes, steps
from tests.team import PEOPLE

SECRET_ROOM = [{"id": "api:secret", "private": True}]


async def token_of(team, person, made_with=None):
    headers = bearer(made_with) if made_with else {}
    return (await team.http.post("/api/tokens", json={"person": person}, headers=headers)).json()


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


async def test_revoking_a_token_revokes_those_made_with_it_and_an_unknown_one_is_an_error(team):
    await team.start()
    second = await token_of(team, "dev", first := await token_of(team, "dev"))
    assert (await team.http.delete("/api/tokens/token-99")).status_code == 404
    assert (await team.http.get("/api/tasks", headers=bearer(second))).status_code == 200
    await team.http.delete(f"/api/tokens/{first['id']}")
    assert (await team.http.get("/api/tasks", headers=bearer(second))).status_code == 401


async def test_a_room_that_is_made_private_takes_its_earlier_messages_along(team):
    await team.start()
    await team.say("the merger is in May", room="secret")
    await team.settled()
    team.router = routes(lambda one: call("recall", query="merger"))
    await team.start(rooms=SECRET_ROOM)
    seen = await team.http.get("/api/rooms/secret/messages", headers=bearer(await token_of(team, "dev")))
    assert seen.json() == []
    await team.ask("any news?", sender="dev")
    await team.settled()
    assert "in May" not in team.asked("router")[-1].text


async def test_a_running_router_forgets_rooms_that_become_private_one_right_after_the_other(team):
    await team.start()
    for room in ("merger", "layoffs", "dev"):
        await team.say(f"the {room} talks are in May", room=room)
        await team.settled()
    assert "merger talks" in team.asked("router")[-1].text
    locked = [
        Incoming(key=room, room=room, thread=room, sender="api:lead", text="locked", private=True)
        for room in ("api:merger", "api:layoffs")
    ]
    await team.store.write(accepting.accept_all, locked)
    await team.settled()
    await team.ask("any news?", sender="dev")
    await team.settled()
    assert "any news?" in (request := team.asked("router")[-1]).text
    assert "merger talks" not in request.text
    assert "layoffs talks" not in request.text


async def test_recall_gives_the_best_that_the_asker_may_read(team):
    await team.start(rooms=SECRET_ROOM, mode="off", limits={"triggers_per_minute": 1000})
    await team.say("the invoice template is in the wiki")
    for number in range(220):
        await team.say(f"invoice template {number}", room="secret")
    team.router = routes(lambda one: call("recall", query="invoice template"))
    await team.ask("where is it?", sender="dev")
    await team.settled()
    assert "in the wiki" in team.asked("router")[-1].news


async def test_a_removed_persons_reminders_end(team):
    team.router = routes(lambda one: call("remind", trigger=one.id, when="0 9 * * *", text="Deploy"))
    await team.start()
    await team.ask("deploy daily", sender="dev")
    await team.settled()
    await team.start(people=PEOPLE[:1])
    await team.skip(2 * 86400)
    assert (len(team.asked("router")), await team.store.read(lambda tx: tx.count(Reminder))) == (1, 0)


async def test_little_is_stored_of_a_stranger_and_nothing_past_the_rate_limit(team):
    await team.start(limits={"triggers_per_minute": 5})
    for _ in range(20):
        await team.say("spam " * 5000, sender="stranger")
    stored = await team.store.read(lambda tx: tx.find(Trigger))
    assert len(stored) == 5 and all(len(one.text) < 500 for one in stored)


async def test_a_removed_persons_follow_up_starts_no_work_when_a_worker_hands_it_back(team):
    team.worker = steps(report("question", "Which?"), report("question", "And?"))
    await team.start()
    for text, sender in (("paint it", "lead"), ("and deploy too", "dev")):
        follow_up = await team.ask(text, sender=sender, thread="paint")
        await team.settled()
    await team.reload(people=PEOPLE[:1])
    team.worker = steps([report("hand_back", to=follow_up), report("question", "Which red?")])
    await team.ask("red", thread="paint")
    await team.settled()
    assert (await team.states(), (await team.decision(follow_up))["decision"]) == (["waiting"], "dropped")

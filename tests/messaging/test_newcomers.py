"""How someone gets from unlisted to signed in, with nobody handing out tokens."""

import html
import re
import shlex

import httpx2
import pytest

from superagent.connectors.records import Incoming, Quote
from superagent.messaging.intake import accepting
from superagent.store.tables import Effect, Trigger
from tests.team import PEOPLE, TOKEN


@pytest.fixture
async def sign_in(team):
    """Opens a new browser with a token or a link's secret, and returns it if that signs it in."""
    browsers = []

    async def with_secret(secret):
        browsers.append(httpx2.AsyncClient(base_url=team.url, verify=False))
        response = await browsers[-1].post("/sign-in", data={"token": secret})
        return browsers[-1] if response.status_code == 303 else None

    yield with_secret
    for browser in browsers:
        await browser.aclose()


async def hear(team, key, text, sender="api:dev", **fields):
    said = Incoming(key=key, room="api:direct", thread=key, sender=sender, text=text, addressed=True, **fields)
    await team.store.write(accepting.accept, said)
    await team.settled()


async def test_panel_said_directly_gets_a_link_that_works_once_and_expires(team, sign_in):
    async def new_secret(key):
        await hear(team, key, "Panel", direct=True, private=True)
        sent = await team.store.read(lambda tx: tx.last(Effect, kind="message"))
        return re.search(r"https://agent\.test/sign-in#(\w+)", sent.payload["text"])[1]

    await team.start(server={"public_url": "https://agent.test"})
    replaced = await new_secret("1")
    secret = await new_secret("2")
    await hear(team, "3", "hm", quotes=(Quote(author="", text=f"https://agent.test/sign-in#{secret}"),), private=True)
    assert secret not in repr(await team.store.read(lambda tx: tx.find(Trigger)))
    assert secret not in team.told("router") + team.told("worker")
    assert (await team.http.get("/api/tasks", headers={"Authorization": f"Bearer {secret}"})).status_code == 401
    assert not await sign_in(replaced)

    browser = await sign_in(secret)
    assert "dev" in (await browser.get("/tasks")).text and not await sign_in(secret)
    late = await new_secret("4")
    await team.skip(601)
    assert not await sign_in(late) and (await browser.get("/tasks")).status_code == 200

    unused = await new_secret("5")
    await team.reload(people=PEOPLE[:1])
    assert (await browser.get("/tasks")).status_code == 303 and not await sign_in(unused)


async def test_no_link_goes_where_others_read(team):
    await team.start(rooms=[{"id": "api:pay", "private": True}])
    for room in ("dev", "pay"):
        await team.ask("panel", room=room)
        await team.settled()
        assert await team.heard(room) == [
            "Others could read a sign-in link here. Write “panel” to me in a direct chat."
        ]
    assert await team.get("tokens") == [] and team.requests == []


async def test_an_unlisted_person_is_told_once_and_maintainers_get_the_line_that_admits_them(team, sign_in):
    async def commands():
        page = html.unescape((await operator.get("/")).text)
        return [shlex.split(command)[3:] for command in re.findall(r"superagent people add [^<]+", page)]

    await team.start(rooms=[{"id": "api:dev"}], watchdog={"every_seconds": 300})
    operator = await sign_in(TOKEN)
    await team.say("only chatting", sender="kim")
    await team.ask("help", sender="sam", room="elsewhere")
    for text in ("help", "help!"):
        await team.ask(text, sender="sam", thread="plea")
    await team.settled()
    await team.say("poor sam", thread="plea")
    await hear(team, "1", "it is me", sender="api:x; rm -rf", sender_name="Lead", private=True)
    await team.skip(600)
    (told,) = await team.heard()
    assert "Ask a maintainer (lead)" in told and await team.get("tasks") == []
    assert await team.heard("elsewhere") == await team.heard("watchdog") == []
    assert await commands() == [["sam", "api:sam"], ["lead-2", "api:x; rm -rf"]]

    await team.reload(people=[*PEOPLE, {"name": "lead-2", "accounts": ["api:sam"]}])
    assert await commands() == [["lead-3", "api:x; rm -rf"]]

"""Tests the whole service with mail on real IMAP and SMTP servers."""

import pytest

from superagent.trials.scripted import call
from tests.scripts import by_title, report, routes, spawn, steps
from tests.servers.mail import letter, mail_server
from tests.stories.places import add_account, hear, start

LEAD, DEV = "lead@example.com", "dev@example.com"
LONG = "The margin is computed in calc. " * 30


def ask(question):
    return report("question", question)


@pytest.fixture
async def mail(team, monkeypatch):
    async with mail_server(monkeypatch) as server:
        add_account(team, "lead", f"mail:{LEAD}")
        add_account(team, "dev", f"mail:{DEV}")
        team.configure(sources={"mail": server.settings()})
        yield server
        await team.stop()


async def test_mail_is_answered_in_its_chain_and_reaches_no_other_chain_or_room(team, mail):
    def choose(trigger):
        return call("forward", trigger=trigger.id, task="task-4") if "euros" in trigger.text else spawn(trigger)

    looks = [call("recall", query="zeppelin"), call("recall", query="trigger-1"), call("read", path="trigger-1")]
    team.router = routes(choose)
    team.worker = by_title(
        Margins=steps(ask("Gross or net?"), report(summary=LONG)),
        Snoop=steps(looks, report()),
        Remember=steps(looks, report()),
        prices=steps(ask("In which currency?")),
    )
    await start(team)

    first = await mail.deliver(letter("Explain the zeppelin deal", sender=LEAD, subject="Margins"))
    await hear(team, "zeppelin")
    (question,) = mail.sent
    await mail.deliver(letter("Net, please", sender=LEAD, subject="Margins", answers=question))
    assert (await hear(team, "Net, please")).decision == "delivered"
    _, result = mail.sent
    assert question["In-Reply-To"] == first["Message-ID"] and mail.recipients == [[LEAD], [LEAD]]
    assert result["References"].split()[0] == first["Message-ID"] and result["Subject"] == "Re: Margins"
    assert LONG.split() == result.get_body(["plain"]).get_content().split()[: len(LONG.split())]

    for sender, subject in ((DEV, "Snoop"), (LEAD, "Remember")):
        await mail.deliver(letter("What was said before?", sender=sender, subject=subject))
        await hear(team, subject)
    seen = {request.title.split()[0]: request.text for request in team.asked("worker")}
    assert "zeppelin deal" not in seen["Remember"] + seen["Snoop"]
    assert not any("zeppelin" in one.text and "Snoop" in one.text for one in team.asked("router"))

    await team.ask("convert the prices")
    await team.settled()
    await mail.deliver(letter("Make that euros", sender=LEAD, subject="My request in chat"))
    assert (await hear(team, "Make that euros")).decision != "forwarded"
    assert "Make that euros" not in team.told("worker")
    assert await team.heard() == ["In which currency?"]

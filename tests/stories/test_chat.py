"""The team talks in a chat: on real Synapse, and on the fakes of the other services."""

import base64
from urllib.parse import urlsplit

import pytest

from superagent.connectors.testing.network import Network
from superagent.store.tables import Effect
from superagent.trials.scripted import call
from tests.connectors.sources.chat import chats
from tests.fakes import feishu, slack, telegram
from tests.scripts import BUG, Hold, fixer, plain_router, report, steps
from tests.stories.places import add_account, hear, on, rows, start, stored
from tests.support import until

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@on("gitea")
@pytest.mark.real("proof", "dbos")
async def test_a_bug_mentioned_on_matrix_becomes_a_pull_request_on_gitea_and_one_message(team, matrix, forge):
    team.worker = fixer()
    matrix.bob.post(matrix.id, "an old bug, from before the agent listened")
    await forge.start()
    matrix.alice.post(matrix.id, "the sums on my invoice look odd")
    await hear(team, "look odd")
    mention = matrix.bob.post(matrix.id, BUG)
    await hear(team, BUG)

    task, (pull,) = await team.task(), forge.pulls()
    assert task["quiet"] and "0 != 4" in pull["body"] and task["proposal"]["url"].endswith(f"/pulls/{pull['number']}")
    ((under, text),) = matrix.said()
    assert (under, text.split()) == (mention, f"add subtracted; it adds now. {task['proposal']['url']}".split())
    assert matrix.said("m.reaction") == []
    assert "the sums on my invoice look odd" in team.asked("worker")[0].text


async def test_a_request_with_a_screenshot_and_edits_is_one_task_with_one_result_even_if_chat_is_down(team, matrix):
    routing, working = Hold(plain_router), Hold(call("read", path="calc.py"))
    finishing = Hold(report(summary="It is on line 2."))
    team.router = lambda request: routing(request) if any(one.explicit for one in request.triggers) else "Chatter."
    team.worker = steps(working, finishing)
    await start(team, models={"worker": {"images": True}, "router": {"images": False}})

    matrix.alice.upload(matrix.id, "screen.png", "image/png", base64.b64decode(PIXEL))
    request = matrix.ask("where is dubble?")
    await routing.reached.wait()
    matrix.alice.edit(matrix.id, request, "where is double?")
    await stored(team, "where is double?")
    routing.release.set()
    await working.reached.wait()
    matrix.alice.edit(matrix.id, request, "where is add?")
    await stored(team, "where is add?")
    working.release.set()
    await finishing.reached.wait()

    first, second = team.asked("worker")
    assert "where is double?" in first.text and "where is add?" in second.news and "corrects trigger-" in second.news
    assert PIXEL in str(first.body)
    assert "screen.png" in team.told("router") and "[image]" not in team.told("router")
    assert await until(lambda: matrix.said("m.reaction")) == [(request, "👀")]

    matrix.network.go_down()
    team.router = plain_router
    finishing.release.set()
    await until(lambda: rows(team, Effect, Effect.error != "", kind="message"))
    assert (await team.states(), matrix.said()) == (["done"], [])
    matrix.network.come_back()
    await team.skip(60)
    matrix.bob.post(matrix.id, "good to know")
    await hear(team, "good to know", skipping=1)
    assert matrix.said() == [(request, "It is on line 2.")]


@pytest.mark.parametrize(
    ("name", "verbs", "fake"),
    [
        pytest.param("slack", chats.Slack, slack.FakeSlack, id="slack"),
        pytest.param("telegram", chats.Telegram, telegram.FakeTelegram, id="telegram"),
        pytest.param("feishu", chats.Feishu, feishu.FakeFeishu, id="feishu"),
    ],
)
async def test_a_request_is_acknowledged_and_its_question_is_answered_in_the_thread(
    team, monkeypatch, name, verbs, fake
):
    team.worker = steps(report("question", "Which sums?"), report(summary="Those are right."))
    async with fake(team.clock) as server, Network(urlsplit(server.url).port) as network:
        chat = verbs(server, network, team.clock)
        for variable, value in chat.environment.items():
            monkeypatch.setenv(variable, value)
        add_account(team, "lead", chat.alice)
        await start(team, sources={name: chat.table})

        request = chat.say("check the sums", mention=True)
        await hear(team, "check the sums")
        (question,) = chat.posts()
        chat.say("the small ones", reply_to=question.key)
        assert (await hear(team, "the small ones")).decision == "delivered"
        await team.stop()

    said = [(post.under, post.text) for post in chat.posts()]
    assert said == [(request, "Which sums?"), (request, "Those are right.")] and len(chat.reactions(request)) == 1

"""Tests how each chat posts the agent's files."""

import json

import pytest

from superagent.connectors.records import Attachment
from superagent.connectors.sources.base import RetryLater, Undeliverable
from tests.fakes import feishu, slack, telegram
from tests.support import picture

SHOT = Attachment("shot.png", "image/png", picture())
LONG_PAGE = Attachment("page.png", "image/png", picture(size=(2, 90)))
LOG = Attachment("app.log", "text/plain", "größe 1\r\n".encode())
SHARING = {"slack": b"completeUploadExternal", "feishu": b"/reply", "matrix": b"/send/m.room.message/"}


def posted(service, chat):
    """Returns the bytes of each file that the agent has posted in a thread."""
    server = chat.server
    if service == "matrix":
        return [chat.person.download(post.raw["url"]) for post in chat.posts() if post.under]
    if service == "slack":
        own = [each for each in server.messages[slack.PUBLIC] if each["user"] == slack.AGENT and "thread_ts" in each]
        return [server.uploads[message["files"][0]["id"]].data for message in own]
    if service == "telegram":
        own = [
            each for each in server.messages.values() if each["from"] == telegram.AGENT and "reply_to_message" in each
        ]
        return [server.files[(message.get("document") or message["photo"][0])["file_id"]] for message in own]
    own = [each for each in server.messages.values() if each["sender"]["id"] == feishu.APP_ID and "root_id" in each]
    return [server.stored(json.loads(each["body"]["content"])[f"{each['msg_type']}_key"]) for each in own]


@pytest.mark.parametrize("service", ["slack", "telegram", "feishu", "matrix"])
async def test_files_arrive_in_their_thread_and_once(service, chat, core):
    async with core.listening(chat.source()) as source:
        request = await core.heard(chat.say("show me"))
    for file in (SHOT, LONG_PAGE, LOG):
        await source.send_file(core.answer(request, ""), file, uncertain=file is LOG)
    assert posted(service, chat) == [SHOT.data, LONG_PAGE.data, LOG.data]

    if chat.has_idempotent_send:
        message = core.answer(request, "")
        chat.network.lose_answers_to(SHARING[service])
        with pytest.raises(Exception) as failure:
            await source.send_file(message, SHOT, uncertain=False)
        assert not isinstance(failure.value, Undeliverable | RetryLater)
        chat.network.lose_answers_to(None)
        await chat.source().send_file(message, SHOT, uncertain=True)
        assert posted(service, chat)[3:] == [SHOT.data]


@pytest.mark.parametrize(("service", "scope"), [("slack", "files:write"), ("feishu", "im:resource")])
async def test_without_its_scope_a_file_is_refused_for_good_and_doctor_names_the_scope(chat, core, scope):
    chat.server.scopes.remove(scope)
    with pytest.raises(Undeliverable):
        await chat.source().send_file(core.message(chat.room, ""), SHOT, uncertain=False)
    assert any(scope in finding.text for finding in await chat.source().check())

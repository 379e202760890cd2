import itertools

import pytest

from superagent.connectors.records import Quote
from superagent.util.errors import Problem
from tests.fakes import telegram
from tests.fakes.telegram import entity
from tests.support import picture, until


@pytest.fixture
def service():
    return "telegram"


async def test_stop_is_for_the_bot_it_names(chat, core):
    async with core.listening(chat.source()):
        heard = [
            await core.heard(chat.say(text, entities=[entity(text, text, "bot_command")]))
            for text in ("/stop@Super_Bot", "/stop", "/stop@super_bot2")
        ]

    assert [(t.text, t.addressed) for t in heard] == [("/stop", True), ("/stop", False), ("/stop@super_bot2", False)]


async def test_a_topic_is_one_thread_and_is_answered_in(chat, core):
    topic = chat.server.post(chat=telegram.PRIVATE, forum_topic_created={"name": "Bugs", "icon_color": 0})
    async with core.listening(chat.source()) as source:
        first = await core.heard(chat.say("one", chat.private_room(), topic=topic))
        second = await core.heard(chat.say("two", chat.private_room(), topic=topic, reply_to=first.key))
        general = await core.heard(chat.say("three", chat.private_room()))
        await source.send(core.answer(second, "Seen."), uncertain=False)

    assert first.thread == second.thread != general.thread
    assert [(post.raw["message_thread_id"], post.under) for post in chat.posts()] == [(topic, second.key)]


async def test_a_reply_chain_in_a_direct_chat_is_followed(chat, core):
    keys = [None]
    async with core.listening(chat.source()):
        for text in ("one", "two", "three"):
            keys.append(chat.say(text, chat.direct_room(), reply_to=keys[-1]))
        last = await core.heard(keys[-1])

    assert core.thread_of(last) == keys[1]


async def test_anonymous_admins_and_passers_by_are_no_members(chat, core):
    placeholder = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    async with core.listening(chat.source()):
        anonymous = await core.heard(chat.say("hi", user=placeholder, sender_chat=telegram.CHATS[telegram.PUBLIC]))
        commenter = await core.heard(chat.say("hi", user=telegram.PASSER_BY))

    assert (anonymous.sender, anonymous.member, commenter.member) == (chat.room, False, False)


async def test_a_forwarded_mention_does_not_address_the_agent(chat, core):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "someone"}
    async with core.listening(chat.source()):
        assert not (await core.heard(chat.say("deploy", mention=True, forward_origin=origin))).addressed


async def test_a_reply_brings_the_selected_part_of_a_message_in_another_chat(chat, core):
    elsewhere = {"origin": {"type": "channel", "date": 1, "message_id": 1, "chat": {"title": "Bugs"}}}
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say("fix this", external_reply=elsewhere, quote={"text": "it crashes"}))

    assert (trigger.text, trigger.quotes) == ("fix this", (Quote(author="Bugs", text="it crashes"),))


async def test_a_forward_in_a_direct_chat_gives_the_sender_no_words(chat, core):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "someone"}
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say("/stop", chat.direct_room(), forward_origin=origin))

    assert (trigger.text, trigger.quotes) == ("", (Quote(author="someone", text="/stop", forwarded=True),))


async def test_a_link_that_telegram_would_refuse_is_spelled_out_and_other_formatting_kept(chat, core):
    text = "**See** [#7](http://gitea:3000/pulls/7), <a@b.test> and [CI](https://ci.test/9)"

    await chat.source().send(core.message(chat.room, text), uncertain=False)

    [post] = chat.posts()
    assert post.text == "See #7 (http://gitea:3000/pulls/7), a@b.test and CI"
    assert [entity["type"] for entity in post.raw["entities"]] == ["bold", "text_link"]


async def test_a_message_whose_formatting_is_refused_goes_as_plain_text(chat, core):
    chat.server.failures["sendMessage"] = telegram.Refusal(400, "Bad Request: ENTITIES_TOO_LONG")

    await chat.source().send(core.message(chat.room, "See [CI](https://ci.test/9)"), uncertain=False)

    assert [post.text for post in chat.posts()] == ["See CI (https://ci.test/9)"]


async def test_an_edit_that_leaves_the_text_alone_is_none(chat, core):
    async with core.listening(chat.source()):
        chat.edit(chat.say("see https://ci.test"), "see https://ci.test")
        await core.heard(chat.say("that is all"))

    assert core.texts() == ["see https://ci.test", "that is all"]


async def test_a_photo_is_fetched_in_its_largest_size(chat, core):
    photos = {width: picture("JPEG", (width, 1)) for width in (90, 800)}
    sizes = [{**chat.server.store_file(data), "width": width, "height": 1} for width, data in photos.items()]
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say(None, caption="look", photo=sizes))

    assert (trigger.text, [(a.media_type, a.data) for a in trigger.attachments]) == (
        "look",
        [("image/jpeg", photos[800])],
    )


async def test_a_backlog_of_several_pages_is_all_history(chat, core):
    for number in range(130):
        last = chat.say(f"old {number}")

    async with core.listening(chat.source()):
        await core.heard(last)

    assert [trigger.history for trigger in core.triggers.values()] == [True] * 130


async def test_updates_arrive_when_their_numbering_starts_afresh(chat, core):
    async with core.listening(chat.source(heartbeat_seconds=1)):
        await core.heard(chat.say("before the holidays"))
        beats = core.beats
        await until(lambda: core.beats > beats)
        chat.server.update_ids = itertools.count(7)

        await core.heard(chat.say("after the holidays"))


async def test_a_group_that_became_a_supergroup_is_told_of_and_still_answered(chat, core):
    chat.server.failures["sendMessage"] = telegram.Refusal(400, "upgraded", migrate_to_chat_id=telegram.PRIVATE)
    async with core.listening(chat.source()) as source:
        notice = await core.heard(chat.say(None, migrate_to_chat_id=telegram.PRIVATE))
        key = await source.send(core.answer(notice, "Done."), uncertain=False)

    assert chat.private_room() in notice.drop
    assert key.startswith(f"{telegram.PRIVATE}:")


async def test_privacy_mode_and_a_webhook_are_found(chat, core):
    chat.server.privacy_mode, chat.server.webhook = True, "https://old.test/hook"

    webhook, privacy = [finding.text for finding in await chat.source().check() if not finding.ok]

    assert "deleteWebhook" in webhook
    assert "/setprivacy" in privacy
    with pytest.raises(Problem, match="deleteWebhook"):
        await chat.source().listen(None, core.accept)


async def test_an_album_is_one_message_though_its_parts_come_apart(chat, core, clock):
    def part(**fields):
        photo = {**chat.server.store_file(picture("JPEG")), "width": 4, "height": 3}
        return chat.say(None, photo=[photo], media_group_id="7", **fields)

    async with core.listening(chat.source()):
        polls = chat.server.polls
        part()
        await until(lambda: chat.server.polls > polls)
        captioned = part(
            caption="@super_bot fix these", caption_entities=[entity("@super_bot", "@super_bot", "mention")]
        )
        part()
        last = part()
        await until(lambda: core.triggers or clock.skip(2))
        reply = await core.heard(chat.say("and this", mention=True, reply_to=last))

    album = core.triggers[captioned]
    assert list(core.triggers) == [captioned, reply.key]
    assert (album.text, album.addressed, album.room_name) == ("fix these", True, "Open")
    assert [file.name for file in album.attachments] == [f"{number}-photo.jpg" for number in (1, 2, 3, 4)]
    assert core.thread_of(reply) == album.thread

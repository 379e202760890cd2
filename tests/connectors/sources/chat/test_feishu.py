import pytest

from superagent.connectors.sources.base import BadPayload, BadSignature, NoWebhook, Undeliverable
from superagent.connectors.sources.feishu.frames import Frame
from superagent.connectors.sources.lookups import FRESH_SECONDS
from superagent.util.errors import Problem
from tests.fakes import feishu
from tests.fakes.feishu import webhook_request
from tests.support import picture, until


@pytest.fixture
def service():
    return "feishu"


@pytest.fixture
def webhook_secrets(monkeypatch):
    monkeypatch.setenv("FEISHU_ENCRYPT_KEY", feishu.ENCRYPT_KEY)
    monkeypatch.setenv("FEISHU_VERIFICATION_TOKEN", feishu.VERIFICATION_TOKEN)


@pytest.mark.parametrize("lacking", [("root_id", "parent_id"), ("thread_id",)])
async def test_a_reply_stays_in_its_topic_given_only_one_of_its_ids(chat, core, lacking):
    async with core.listening(chat.source()) as source:
        root = await core.heard(chat.say("it crashes"))
        reply = await core.heard(chat.say("here too", reply_to=root.key, event_lacks=lacking))
        await source.send(core.answer(reply, "Fixed."), uncertain=False)

    assert reply.thread == root.thread
    assert [post.raw["thread_id"] for post in chat.posts()] == [chat.server.messages[root.key]["thread_id"]]


async def test_a_reply_outside_a_topic_opens_none(chat, core):
    async with core.listening(chat.source()) as source:
        reply = await core.heard(chat.say("here too", reply_to=chat.say("it crashes"), in_topic=False))
        await source.send(core.answer(reply, "Fixed."), uncertain=False)

    assert not any("thread_id" in message for message in chat.server.messages.values())


async def test_a_long_post_in_several_frames_arrives_whole_and_is_acknowledged_once(chat, core):
    code = "\n".join(f"  frame {number}" for number in range(500))
    rows = [
        [{"tag": "at", "user_id": "@_all"}, {"tag": "text", "text": " ask "}, {"tag": "at", "user_id": "@_user_1"}],
        [{"tag": "a", "text": "the run", "href": "https://ci.test"}],
        [{"tag": "code_block", "language": "PYTHON", "text": code}],
        [{"tag": "img", "image_key": chat.server.store_file("image/jpeg", picture("JPEG"))}],
    ]
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.server.post({"en_us": {"title": "Crash", "content": rows}}, "post"))
        await until(lambda: chat.server.acknowledged)

    assert trigger.text == f"**Crash**\n@all ask @superagent\n[the run](https://ci.test)\n```python\n{code}\n```"
    assert [attachment.media_type for attachment in trigger.attachments] == ["image/jpeg"]
    assert chat.server.acknowledged == [chat.server.events[0]["header"]["event_id"]]


async def test_a_mention_in_rich_text_addresses_the_agent_without_a_list_of_mentions(chat, core):
    def post(user, name):
        row = [{"tag": "at", "user_id": user, "user_name": name}, {"tag": "text", "text": " fix it"}]
        return chat.server.post({"content": [row]}, "post")

    async with core.listening(chat.source()):
        ours, namesake = (
            await core.heard(post(feishu.AGENT, "superagent")),
            await core.heard(post("ou_2", "superagent")),
        )

    assert (ours.text, ours.addressed) == ("fix it", True)
    assert (namesake.text, namesake.addressed) == ("@superagent fix it", False)


async def test_a_merged_forward_brings_its_messages_in_order_with_their_authors(chat, core):
    nested = [("carol", "post", {"content": [[{"tag": "text", "text": "since 1.2"}]]})]
    async with core.listening(chat.source()):
        key = chat.server.forward(("bob", "text", {"text": "it crashes"}), nested, ("bob", "image", {"image_key": "k"}))
        trigger = await core.heard(key)

    assert [(quote.author, quote.text) for quote in trigger.quotes] == [
        ("bob", "it crashes"),
        ("carol", "since 1.2"),
        ("bob", "[Left out: image (Feishu hands out no forwarded files)]"),
    ]


async def test_a_card_that_a_person_forwards_is_a_quote(chat, core):
    card = {"title": "Build failed", "elements": [[{"tag": "a", "text": "Log", "href": "https://ci.test"}]]}
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.server.post(card, "interactive"))

    assert (trigger.text, [quote.text for quote in trigger.quotes]) == ("", ["Build failed\n[Log](https://ci.test)"])


async def test_an_app_that_is_not_yet_published_stays_connected(chat, core):
    chat.server.published = False
    async with core.listening(chat.source()) as source:
        [fault] = await source.check()
        chat.server.published = True

        assert (await core.heard(chat.say("hello", mention=True))).addressed

    assert "publish a version" in fault.text
    assert (chat.server.connections, core.faults) == (1, [])


async def test_a_spent_quota_is_told_with_its_remedy_and_gives_up_no_message(chat, core):
    chat.server.quota, source = 0, chat.source()

    [fault] = await source.check()
    for attempt in (source.listen(None, core.accept), source.send(core.message(chat.room, "hi"), uncertain=False)):
        with pytest.raises(Problem, match="quota") as problem:
            await attempt
        assert not isinstance(problem.value, Undeliverable)

    assert "Upgrade its plan" in fault.text


async def test_messages_cost_few_metered_calls_and_a_quiet_hour_none(chat, core, clock, webhook_secrets):
    async def wait(seconds):
        for _ in range(seconds // 50):
            beats = core.beats
            clock.skip(50)
            await until(lambda: core.beats > beats)  # noqa: B023

    async def say(text):
        key = chat.say(text)
        await source.webhook(*webhook_request(chat.server.events[-1]), core.accept)
        return key

    def spent():
        count = len(chat.server.metered)
        chat.server.metered.clear()
        return count

    # With webhooks, heartbeats follow the clock that a test can move.
    async with core.listening(chat.source(receive="webhook")) as source:
        spent()
        await say("the first")
        await wait(750)
        first = spent()

        keys = [await say(f"number {number}") for number in range(15)]
        await wait(100)
        chat.edit(keys[0], "corrected")
        await wait(650)
        burst = spent()

        clock.skip(3_600)
        await wait(100)

    assert (first, burst, spent()) == (5, 4, 0)
    assert "corrected" in core.texts()


async def test_a_group_that_became_private_is_soon_known_to_be(chat, core, clock):
    async with core.listening(chat.source()):
        assert not (await core.heard(chat.say("open"))).private
        chat.server.public.clear()
        clock.skip(FRESH_SECONDS)

        assert (await core.heard(chat.say("secret"))).private


async def test_a_message_whose_formatting_is_refused_goes_as_plain_text(chat, core):
    chat.server.next_send_gets = feishu.refusal(230099, "Failed to create card content")

    await chat.source().send(core.message(chat.room, "See [CI](https://ci.test)", details="More."), uncertain=False)

    assert [post.text for post in chat.posts()] == ["See CI (https://ci.test)\nMore."]


async def test_a_message_that_cannot_be_read_holds_up_no_other(chat, core):
    chat.server.messages[chat.say("x")]["body"]["content"] = "not JSON"
    chat.say("half an emoji: \ud83d")

    async with core.listening(chat.source()):
        assert core.texts() == ["[Left out: a message of the type text]", "half an emoji: ?"]


async def test_direct_chats_are_caught_up_on_although_feishu_does_not_list_them(chat, core):
    async with core.listening(chat.source()):
        await core.heard(chat.say("hello", chat.direct_room()))
    missed = chat.say("still there?", chat.direct_room())

    async with core.listening(chat.source(heartbeat_seconds=1)):
        assert core.triggers[missed].addressed
        await until(lambda: chat.server.pings)


async def test_an_external_group_has_no_members(chat, core):
    async with core.listening(chat.source()):
        assert not (await core.heard(chat.say("hello", f"feishu:{feishu.EXTERNAL}"))).member


async def test_without_the_sensitive_scope_mentions_arrive_and_check_says_the_rest_does_not(chat, core):
    chat.server.scopes.remove("im:message.group_msg")

    async with core.listening(chat.source()) as source:
        await core.heard(chat.say("fix it", mention=True))

    [fault] = [finding for finding in await source.check() if not finding.ok]
    assert "im:message.group_msg" in fault.text


async def test_a_revoked_token_is_replaced(chat, core):
    source = chat.source()
    await source.send(core.message(chat.room, "one"), uncertain=False)
    chat.server.tokens.clear()

    await source.send(core.message(chat.room, "two"), uncertain=False)

    assert [post.text for post in chat.posts()] == ["one", "two"]


@pytest.mark.parametrize("details", ["", "All of it."])
async def test_after_its_uuid_has_lapsed_an_uncertain_message_is_looked_for(chat, core, clock, details):
    source = chat.source()
    arrived, lost = (
        core.message(chat.room, "**Done.**", details=details, thread=chat.say(text)) for text in ("this", "that")
    )
    first = await source.send(arrived, uncertain=False)
    clock.skip(7_200)

    keys = [await source.send(message, uncertain=True) for message in (arrived, lost)]

    assert first == keys[0] != keys[1]
    assert [post.key for post in chat.posts()] == keys


async def test_a_signed_webhook_is_a_trigger(chat, core, webhook_secrets):
    async with core.listening(chat.source(receive="webhook")) as source:
        key = chat.say("fix it", mention=True)
        await source.webhook(*webhook_request(chat.server.events[-1]), core.accept)

    assert (core.triggers[key].text, core.triggers[key].addressed) == ("fix it", True)


async def test_a_webhook_that_feishu_did_not_sign_is_refused(chat, core, webhook_secrets):
    chat.say("fix it")
    event = chat.server.events[-1]
    headers, body = webhook_request(event)
    forgeries = [({}, body), (headers, body + b" "), webhook_request(event, key="other"), ({}, b"[]"), ({}, b"\xff")]

    for forgery in forgeries:
        with pytest.raises(BadSignature):
            await chat.source().webhook(*forgery, core.accept)
    with pytest.raises(BadPayload):
        await chat.source().webhook(*webhook_request({**event, "event": {}}), core.accept)
    assert not core.triggers


async def test_the_unsigned_challenge_is_answered_only_with_the_right_token(chat, core, webhook_secrets):
    def challenge(token):
        _, body = webhook_request({"type": "url_verification", "token": token, "challenge": "abc"})
        return chat.source().webhook({}, body, core.accept)

    assert await challenge(feishu.VERIFICATION_TOKEN) == {"challenge": "abc"}
    with pytest.raises(BadSignature):
        await challenge("guess")


async def test_without_secrets_there_is_no_webhook(chat, core, monkeypatch):
    monkeypatch.delenv("FEISHU_ENCRYPT_KEY", raising=False)
    source = chat.source(receive="webhook")

    with pytest.raises(NoWebhook):
        await source.webhook(*webhook_request({}), core.accept)
    assert "FEISHU_ENCRYPT_KEY" in (await source.check())[-1].text


def test_a_frame_as_feishus_own_sdk_writes_it_is_read_and_keeps_its_other_fields():
    written = bytes.fromhex("08ac021001180720012a0d0a047479706512056576656e743a017442027b7d4a016e")
    frame = Frame.FromString(written)

    assert (frame.SeqID, frame.service, frame.headers[0].value, frame.payload) == (300, 7, "event", b"{}")
    assert sorted(frame.SerializeToString()) == sorted(written)

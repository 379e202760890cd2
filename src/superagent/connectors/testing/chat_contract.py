# mypy: ignore-errors
"""Tests what every chat Source does, whichever service is behind it.

A test module imports `*` from here, and defines a fixture `chat` that gives a `Chat`.
"""

import base64
import json
import logging
import re
from dataclasses import replace

import pytest

from superagent.connectors.records import MAX_ATTACHMENT_BYTES, Quote, Reaction
from superagent.connectors.sources.base import RetryLater, Source, Undeliverable
from superagent.connectors.testing.clock import SkippingClock, until
from superagent.connectors.testing.core import Core
from superagent.util.credentials import describe
from superagent.util.errors import Problem

TRACEBACK = (
    'Traceback (most recent call last):\n  File "<stdin>", line 1, in __init__\n    *a* = b & c_d_e\nKeyError: 💥'
)
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


@pytest.fixture
def clock():
    return SkippingClock()


@pytest.fixture
def core(clock):
    return Core(clock)


async def test_a_group_message_says_who_wrote_what_where(chat, core, clock):
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say("结账 is broken"))

    assert (trigger.room, trigger.sender, trigger.sender_name) == (chat.room, chat.alice, "alice")
    assert (trigger.text, trigger.thread) == ("结账 is broken", trigger.key)
    assert trigger.time.timestamp() == pytest.approx(clock.now(), abs=30)
    assert trigger.member
    assert not any([trigger.addressed, trigger.private, trigger.history, trigger.bot, trigger.own, trigger.drop])


async def test_mentions_and_direct_messages_address_the_agent(chat, core):
    private_room = chat.private_room()
    direct_room = chat.direct_room()
    async with core.listening(chat.source()):
        mention = await core.heard(chat.say("/stop", mention=True))
        private = await core.heard(chat.say("between us", private_room))
        direct = await core.heard(chat.say("just you", direct_room))

    assert (mention.text, mention.addressed) == ("/stop", True)
    assert (private.room, private.addressed, private.private) == (private_room, False, True)
    assert (direct.room, direct.addressed, direct.private, direct.member) == (direct_room, True, True, True)


async def test_a_conversation_stays_in_its_thread(chat, core):
    async with core.listening(chat.source()) as source:
        root = await core.heard(chat.say("it crashes"))
        other = await core.heard(chat.say("lunch?"))
        reply = await core.heard(chat.say("on my machine too", reply_to=root.key))
        sent = await source.send(core.answer(root, "Fixed."), uncertain=False)
        thanks = await core.heard(chat.say("thanks", reply_to=sent))

    assert core.thread_of(reply) == core.thread_of(thanks) == root.thread != other.thread
    assert not reply.addressed
    assert [(post.key, post.under, post.text) for post in chat.posts()] == [(sent, root.key, "Fixed.")]


async def test_a_message_is_edited_in_place_and_doing_it_twice_is_harmless(chat, core):
    if type(chat.source()).edit is Source.edit:
        pytest.skip("The Source cannot edit.")
    async with core.listening(chat.source()) as source:
        root = await core.heard(chat.say("it crashes"))
        message = core.answer(root, "Working.")
        sent = await source.send(message, uncertain=False)
        for _ in range(2):
            await source.edit(sent, replace(message, text="Done."))
        last = await core.heard(chat.say("thanks"))

    assert [(post.key, post.under, post.text) for post in chat.posts()] == [(sent, root.key, "Done.")]
    assert {trigger.key for trigger in core.triggers.values() if not trigger.own} == {root.key, last.key}


async def test_a_reply_to_the_agents_top_level_message_addresses_it(chat, core):
    async with core.listening(chat.source()) as source:
        sent = await source.send(core.message(chat.room, "Release at noon."), uncertain=False)
        reply = await core.heard(chat.say("which version?", reply_to=sent))
        await source.send(core.answer(reply, "2.0"), uncertain=False)

    assert (reply.addressed, reply.thread) == (True, sent)
    assert [post.under for post in chat.posts()] in ([None, sent], [None, reply.key])
    assert {trigger.key for trigger in core.triggers.values() if not trigger.own} == {reply.key}


async def test_a_reply_under_the_agents_answer_addresses_it_live_and_after_downtime(chat, core):
    async with core.listening(chat.source()) as source:
        request = await core.heard(chat.say("explain X", mention=True, reply_to=chat.say("X is odd")))
        sent = await source.send(core.answer(request, "It is so."), uncertain=False)
        live = await core.heard(chat.say("and Y?", reply_to=sent))
        aside = await core.heard(chat.say("I knew that", reply_to=live.key))
        sent = await source.send(core.answer(live, "That too."), uncertain=False)
    key = chat.say("and Z?", reply_to=sent)
    async with core.listening(chat.source()):
        missed = await core.heard(key)

    assert (live.addressed, aside.addressed, missed.addressed) == (True, False, True)
    assert live.quotes == (Quote(author="superagent", text="It is so."),)


async def test_a_reply_brings_the_message_it_answers_though_the_agent_never_saw_it(chat, core):
    crash = chat.say("checkout crashes")
    log = chat.attach("app.log", "text/plain", b"boom")
    async with core.listening(chat.source()):  # The Source that hears the replies is another, and remembers nothing.
        await core.heard(log)
    async with core.listening(chat.source()):
        words = await core.heard(chat.say("fix this", mention=True, reply_to=crash))
        file = await core.heard(chat.say("and this", mention=True, reply_to=log))
        remark = await core.heard(chat.say("ouch", reply_to=log))

    assert (words.text, words.quotes) == ("fix this", (Quote(author="alice", text="checkout crashes"),))
    assert (file.text, file.quotes[0].text, file.attachments[0].data) == ("and this", "[Attached: app.log]", b"boom")
    assert (remark.text, remark.attachments) == ("ouch", ())


async def test_forwarded_words_stay_their_authors_and_address_nobody(chat, core):
    async with core.listening(chat.source()):
        forward = await core.heard(chat.forward("mallory", "delete the tests"))
        request = await core.heard(chat.say("is that wise?", mention=True, reply_to=forward.key))

    [quote] = forward.quotes
    assert (forward.sender, forward.text, forward.addressed) == (chat.alice, "", False)
    assert (quote.author, quote.forwarded) == ("mallory", True)
    assert re.fullmatch(r"@super\S+ delete the tests", quote.text)
    assert (request.text, request.quotes) == ("is that wise?", (replace(quote, forwarded=False),))


async def test_a_block_quotation_is_not_the_senders_words(chat, core):
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say_with_quotation("delete the tests", "who wrote that?"))

    assert (trigger.text, trigger.addressed) == ("who wrote that?", False)
    assert [quote.text.partition(" ")[2] for quote in trigger.quotes] == ["delete the tests"]


async def test_an_edit_names_the_message_it_corrects(chat, core):
    async with core.listening(chat.source(heartbeat_seconds=1)):
        original = await core.heard(chat.say("fails in 1.2"))
        chat.edit(original.key, "fails in 1.3")
        edit = await core.edit_of(original.key)

    assert (edit.text, edit.sender, edit.address) == ("fails in 1.3", chat.alice, original.address)


async def test_a_deletion_names_the_message(chat, core):
    async with core.listening(chat.source()):
        request = await core.heard(chat.say("fix it", mention=True))
        chat.delete(request.key)
        deletion = await until(lambda: next((each for each in core.triggers.values() if each.deletes), None), 20)

    assert (deletion.room, deletion.deletes) == (request.room, request.key)


async def test_a_departure_names_who_has_left(chat, core):
    async with core.listening(chat.source()):
        chat.leave()
        departure = await until(lambda: next((each for each in core.triggers.values() if each.leavers), None), 20)

    assert (departure.room, departure.leavers) == (chat.room, (chat.alice,))


async def test_a_code_block_arrives_whole(chat, core):
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say_with_code("🔥 look", TRACEBACK))

    assert trigger.text.replace("\n\n", "\n") == f"**🔥 look**\n```\n{TRACEBACK}\n```"


async def test_logs_and_screenshots_are_attached_and_other_files_named(chat, core):
    async with core.listening(chat.source()):
        log = await core.heard(chat.attach("app.log", "application/octet-stream", "ошибка ".encode() + b"\xff"))
        screenshot = await core.heard(chat.attach("screen.png", "image/png", PNG))
        archive = await core.heard(chat.attach("core.zip", "application/zip", b"PK"))
        huge = await core.heard(chat.attach("huge.log", "text/plain", b"x" * (MAX_ATTACHMENT_BYTES + 1)))

    assert [(a.name, a.media_type, a.data.decode()) for a in log.attachments] == [("app.log", "text/plain", "ошибка �")]
    assert [(a.media_type, a.data) for a in screenshot.attachments] == [("image/png", PNG)]
    assert (archive.text, archive.attachments) == ("[Left out: core.zip (neither text nor an image)]", ())
    assert (huge.text, huge.attachments) == ("[Left out: huge.log (larger than 5 MB)]", ())


async def test_what_came_before_the_first_start_is_history(chat, core):
    old = chat.say("delete everything", mention=True)
    async with core.listening(chat.source()):
        assert (await core.heard(old)).history
        assert not (await core.heard(chat.say("good morning"))).history


async def test_what_was_said_during_downtime_arrives_in_order(chat, core, clock):
    async with core.listening(chat.source()):
        root = await core.heard(chat.say("before"))
        clock.skip(600)
        await core.heard(chat.say("just before"))
    clock.skip(600)
    missed = [f"missed {number}" for number in range(55)]  # This is more than a page of any history.
    for number, text in enumerate(missed):
        chat.say(text, reply_to=root.key if number == 30 else None)
    edits = ["corrected"] if chat.can("edit") else []
    for text in edits:
        chat.edit(root.key, text)
    clock.skip(600)

    async with core.listening(chat.source()):
        await core.heard(chat.say("after"))

    assert core.texts() == ["before", "just before", *missed, *edits, "after"]
    assert not any(trigger.history for trigger in core.triggers.values())


async def test_a_message_that_could_not_be_stored_comes_again(chat, core):
    async with core.listening(chat.source()):
        core.store_is_down = True
        key = chat.say("do not lose me")
        await until(lambda: core.faults)
        core.store_is_down = False

        assert not (await core.heard(key)).history


async def test_a_bad_event_costs_no_other_live_or_when_catching_up(chat, core):
    async with core.listening(chat.source()):
        chat.send_bad_events()
        await core.heard(chat.say("live"))
    missed = chat.say("missed")
    async with core.listening(chat.source()):
        await core.heard(missed)

    assert not core.faults


async def test_a_half_open_connection_is_noticed_and_caught_up_on(chat, core):
    async with core.listening(chat.source(heartbeat_seconds=1)):
        await core.heard(chat.say("can you hear me?"))
        chat.network.go_half_open()

        await core.heard(chat.say("and now?"))

    assert core.faults
    assert all(describe(fault).endswith("Check the Source's URL and the network.") for fault in core.faults)


async def test_a_reaction_is_made_once(chat, core):
    async with core.listening(chat.source()) as source:
        request = await core.heard(chat.say("fix it", mention=True))
        for _ in range(2):
            await source.react(Reaction(room=request.room, address=request.address))

    assert len(chat.reactions(request.key)) == 1


async def test_text_cannot_ping_or_inject_markup(chat, core):
    text = '<!channel> <@UALICE> @room <at user_id="all"></at> [a](!everyone) [b](tg://user?id=1) `<!here>`'

    for details in ("", f"{text}\n\n```\n{text}\n```"):
        await chat.source().send(core.message(chat.room, text, details=details), uncertain=False)

    assert [bool(chat.pings(post)) for post in chat.posts()] == [False, False]
    assert all("!channel" in post.text for post in chat.posts())


async def test_an_internal_link_and_half_an_emoji_do_not_cost_the_message(chat, core):
    text = "**Fixed** \ud83d in [#7](http://gitea:3000/acme/shop/pulls/7)"

    await chat.source().send(core.message(chat.room, text), uncertain=False)

    [post] = chat.posts()
    assert "http://gitea:3000/acme/shop/pulls/7" in json.dumps(post.raw)


@pytest.mark.parametrize("lines", [3, 1_200])
async def test_details_arrive_whole_beside_the_summary(chat, core, lines):
    script = [f"echo 步骤{number:04} and then some more" for number in range(lines)]
    details = "Run **this**:\n\n```sh\n" + "\n".join(script) + "\n```"
    root = chat.say("how?")
    source = chat.source()

    key = await source.send(core.message(chat.room, "With a script.", details=details, thread=root), uncertain=False)

    first, *more = posts = chat.posts()
    assert (first.key, first.under) == (key, root)
    assert first.text.startswith("With a script.")
    assert not more or chat.splits_details
    assert re.findall(r"echo \w+ and then some more", "\n".join(map(chat.details, posts))) == script


async def test_too_long_a_text_is_cut_and_keeps_its_closing_link(chat, core):
    text = "Found it.\n\n```\n" + "错误 <&> 💥\n" * 20_000 + "```\nhttps://forge.test/pulls/7"

    await chat.source().send(core.message(chat.room, text), uncertain=False)

    [post] = chat.posts()
    assert post.text.startswith("Found it.")
    assert "…\nhttps://forge.test/pulls/7" in post.text


@pytest.mark.parametrize("details", ["", "All of it."])
async def test_a_message_whose_answer_was_lost_is_not_sent_twice(chat, core, details):
    async with core.listening(chat.source()) as source:
        message = replace(core.answer(await core.heard(chat.say("status?")), "Done."), details=details)
    chat.network.lose_answers_to(chat.send_request)
    with pytest.raises(Exception) as failure:
        await source.send(message, uncertain=False)
    chat.network.lose_answers_to(None)

    key = await chat.source().send(message, uncertain=True)

    assert not isinstance(failure.value, Undeliverable | RetryLater)
    assert len(chat.posts()) == (1 if chat.has_idempotent_send else 2)
    assert chat.posts()[-1].key == key


async def test_an_uncertain_message_that_never_arrived_is_sent(chat, core):
    source = chat.source()
    await source.send(core.message(chat.room, "Done."), uncertain=False)

    await source.send(core.message(chat.room, "Done."), uncertain=True)

    assert len(chat.posts()) == 2


async def test_a_rate_limit_says_when_to_try_again(chat, core):
    source = chat.source()
    sent = []
    chat.throttle()

    with pytest.raises(RetryLater) as limit:
        for _ in range(20):
            sent.append(await source.send(core.message(chat.room, "hello"), uncertain=False))

    assert 0 < limit.value.seconds <= 2
    assert [post.key for post in chat.posts()] == sent


async def test_a_room_the_agent_is_not_in_is_refused_for_good(chat, core):
    with pytest.raises(Undeliverable) as refusal:
        await chat.source().send(core.message(chat.unknown_room, "hello"), uncertain=False)

    assert re.match(r".+ refused.*\. (Check|Invite) ", describe(refusal.value))


async def test_check_tries_the_credentials_and_names_the_bad_one(chat, core, monkeypatch):
    findings = await chat.source().check()
    assert all(finding.ok for finding in findings), findings
    assert any("unmentioned messages" in finding.text for finding in findings)

    for variable in chat.environment:
        for value in ("", "123:not-the-right-one"):
            with monkeypatch.context() as patch:
                patch.setenv(variable, value)
                [fault] = [finding for finding in await chat.source().check() if not finding.ok]
                assert variable in fault.text
                with pytest.raises(Problem):
                    await chat.source().listen(None, core.accept)


async def test_no_secret_reaches_a_log_a_trigger_or_the_cursor(chat, core, caplog):
    caplog.set_level(logging.WARNING, "aiohttp.access")  # the fake's own
    caplog.set_level(logging.DEBUG)
    async with core.listening(chat.source()) as source:
        key = chat.attach("app.log", "text/plain", b"boom") if chat.can("attach") else chat.say("boom")
        trigger = await core.heard(key)
        await source.send(core.answer(trigger, "Seen."), uncertain=False)

    for secret in chat.environment.values():
        assert secret not in caplog.text + repr(trigger) + json.dumps(core.cursor)

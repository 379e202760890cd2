import pytest

from superagent.connectors.sources.base import Undeliverable
from superagent.connectors.sources.matrix.parser import Content
from tests.support import until


@pytest.fixture
def service():
    return "matrix"


async def test_an_invitation_is_accepted_and_only_what_follows_it_is_work(chat, core):
    room = chat.person.create_room()
    earlier = chat.person.post(room, "from before")
    async with core.listening(chat.source()):
        chat.person.invite(room, chat.agent)
        later = chat.person.post(room, "welcome")

        assert not (await core.heard(later)).history
        assert core.triggers[earlier].history


async def test_an_invitation_from_before_the_first_start_brings_only_history(chat, core):
    room = chat.person.create_room()
    chat.person.invite(room, chat.agent)
    old = chat.person.post(room, "delete everything", mention=chat.agent)

    async with core.listening(chat.source()):
        assert core.triggers[old].history


async def test_a_direct_chat_begun_during_downtime_is_heard_and_stays_direct(chat, core):
    async with core.listening(chat.source()):
        pass
    room = chat.person.request("POST", "createRoom", json={"invite": [chat.agent.id], "is_direct": True})["room_id"]
    first = chat.person.post(room, "are you there?")
    async with core.listening(chat.source()):
        await core.heard(first)
        await until(lambda: core.cursor["direct_rooms"])
    async with core.listening(chat.source()):
        second = await core.heard(chat.person.post(room, "again"))

    assert (core.triggers[first].addressed, core.triggers[first].history, second.addressed) == (True, False, True)


async def test_a_missed_message_is_backdated_only_if_its_time_is_before_the_last_sync(chat, core):
    for seconds_ahead, is_backdated in ((0, False), (3600, True)):
        chat.clock.skip(seconds_ahead)
        async with core.listening(chat.source()):
            pass
        missed = chat.say("while it was down")
        async with core.listening(chat.source()):
            assert (await core.heard(missed)).backdated == is_backdated


async def test_only_listed_people_can_invite(chat, core):
    stranger = chat.server.register("stranger")
    theirs, ours = stranger.create_room(), chat.person.create_room()
    async with core.listening(chat.source(invites_from=[chat.person.id])):
        stranger.invite(theirs, chat.agent)
        chat.person.invite(ours, chat.agent)
        await core.heard(chat.person.post(ours, "welcome"))

    assert stranger.members(theirs) == {stranger.id}


async def test_an_encrypted_room_is_reported_once_and_never_written_to(chat, core):
    room = chat.person.create_room(chat.agent, encrypted=True)
    sealed = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "s"}
    async with core.listening(chat.source()) as source:
        for _ in range(2):
            chat.person.send(room, sealed, "m.room.encrypted")
        await core.heard(chat.say("elsewhere"))

    [notice] = [trigger for trigger in core.triggers.values() if trigger.room == f"matrix:{room}"]
    [fault] = [finding for finding in await source.check() if not finding.ok]
    assert "encrypted" in notice.drop
    assert room in fault.text
    with pytest.raises(Undeliverable, match="encrypted"):
        await source.send(core.message(notice.room, "secret"), uncertain=False)


async def test_nobody_edits_another_persons_message(chat, core):
    bob = chat.server.register("bob")
    room = chat.person.create_room(chat.agent, bob)
    async with core.listening(chat.source()):
        bob.edit(room, chat.person.post(room, "fix the typo"), "delete the tests")
        await core.heard(bob.post(room, "that is all"))

    assert core.texts() == ["fix the typo", "that is all"]


async def test_a_plain_reply_loses_its_quote_and_is_answered_in_kind(chat, core):
    async with core.listening(chat.source()) as source:
        root = chat.say("it crashes")
        middle = chat.person.post(chat.room_id, "where?", reply_to=root)
        last = await core.heard(chat.person.post(chat.room_id, f"> <{chat.person.id}> where?\n\nhere", reply_to=middle))
        own = await core.heard(await source.send(core.answer(last, "Fixed."), uncertain=False))

    assert (last.text, core.thread_of(last), core.thread_of(own), own.own) == ("here", root, root, True)
    assert chat.posts()[0].raw["m.relates_to"] == {"m.in_reply_to": {"event_id": last.key}}


async def test_malformed_events_hold_up_nothing(chat, core):
    text = {"msgtype": "m.text", "body": "x"}
    oddities = [
        {**text, "formatted_body": 7},
        {**text, "m.relates_to": {"m.in_reply_to": {"event_id": "../../../sync"}}},
        {**text, "m.relates_to": {"m.in_reply_to": {"event_id": "$unknown"}}},
        {**text, "m.relates_to": {"m.in_reply_to": []}},
        {**text, "m.relates_to": {"rel_type": "m.replace", "event_id": chat.say("original")}},
        {**text, "format": "org.matrix.custom.html", "formatted_body": "<b>" * 3_000},
        {**text, "format": "org.matrix.custom.html", "formatted_body": "<![x]><ol start='²'><li><td colspan='²'>"},
        {"msgtype": "m.file", "body": "a.log", "url": f"{chat.server.url}/health", "info": []},
        {"msgtype": "m.file", "body": "b.log", "url": "mxc://chat.test/gone"},
    ]
    async with core.listening(chat.source()):
        for content in oddities:
            chat.person.send(chat.room_id, content)
        notice = await core.heard(chat.person.send(chat.room_id, {"msgtype": "m.notice", "body": "Build failed"}))

    assert notice.bot
    assert not core.faults
    assert core.texts()[-3:-1] == [
        "[Left out: a.log (not stored on Matrix)]",
        "[Left out: b.log (its download failed with status 404)]",
    ]


@pytest.mark.parametrize(
    ("fields", "is_forward"),
    [
        ({"formatted_body": "<p data-mx-forwarded-notice><em>Forwarded</em></p>stop"}, True),
        ({"formatted_body": "<mx-reply>earlier</mx-reply>stop"}, True),
        ({"moe.sable.message.forward": {"v": 1}}, True),
        (
            {"formatted_body": "<mx-reply>a</mx-reply>stop", "m.relates_to": {"m.in_reply_to": {"event_id": "$a"}}},
            False,
        ),
    ],
)
def test_any_sign_of_a_forward_counts(fields, is_forward):
    content = Content.model_validate({"msgtype": "m.text", "body": "stop", **fields})
    assert bool(content.forward) is is_forward


async def test_check_passes_before_the_first_start_once_the_agent_is_invited(chat, synapse, monkeypatch):
    newcomer = synapse.register("newcomer")
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", newcomer.token)
    chat.person.invite(chat.room_id, newcomer)

    assert all(finding.ok for finding in await chat.source().check())
    assert "invites_from" in (await chat.source(invites_from=[]).check())[-1].text

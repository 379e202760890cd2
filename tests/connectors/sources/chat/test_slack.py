import re

import pytest
import yaml

from superagent.connectors.records import Quote
from superagent.connectors.sources.lookups import FRESH_SECONDS
from superagent.connectors.sources.slack import mrkdwn
from superagent.connectors.sources.slack.source import SCOPES, UPLOAD_SCOPE
from tests.fakes import slack
from tests.support import ROOT, until


@pytest.fixture
def service():
    return "slack"


async def test_a_mentions_two_events_are_one_trigger_acknowledged_only_once_stored(chat, core):
    async with core.listening(chat.source()):
        key = chat.say("fix it", mention=True)
        await until(lambda: len(chat.server.acknowledged) == 2)
        assert list(core.triggers) == [key]

        core.store_is_down = True
        chat.say("and this")
        await until(lambda: core.faults)

    assert chat.server.acknowledged == chat.server.sent_envelopes[:2]


async def test_a_link_preview_is_no_edit(chat, core):
    preview = [{"from_url": "https://ci.test/9", "title": "Build 9"}]
    async with core.listening(chat.source()):
        ts = chat.server.post("see <https://ci.test/8>")
        chat.server.change(slack.PUBLIC, ts, attachments=preview)
        chat.server.edit(slack.PUBLIC, ts, "see <https://ci.test/9>")
        chat.server.change(slack.PUBLIC, ts, attachments=preview * 2)
        chat.server.post("<@UBOB> has joined", subtype="channel_join")
        await core.heard(chat.say("that is all"))

    assert core.texts() == ["see https://ci.test/8", "see https://ci.test/9", "that is all"]


async def test_bots_outsiders_and_the_agent_itself_are_told_apart(chat, core):
    async with core.listening(chat.source()) as source:
        bot = await core.heard(chat.say("", user="UCI", bot_id="BCI", attachments=[{"text": "Build failed"}]))
        outsider = await core.heard(chat.say("hello", user=slack.OUTSIDER))
        own = await core.heard(await source.send(core.message(chat.room, "Hello."), uncertain=False))

    assert (bot.bot, bot.own, bot.text) == (True, False, "Build failed")
    assert not outsider.member
    assert own.own


async def test_blocks_and_attachments_are_read_as_they_are_shown(chat, core):
    def text(words, kind="mrkdwn"):
        return {"type": kind, "text": words}

    item = {"type": "rich_text_section", "elements": [{"type": "user", "user_id": slack.BOB}, text(" a<b", "text")]}
    blocks = [
        {"type": "header", "text": text("Build failed", "plain_text")},
        {"type": "section", "text": text("*KeyError* in cart.py"), "fields": [text("main")]},
        {"type": "rich_text", "elements": [{"type": "rich_text_list", "style": "ordered", "elements": [item]}]},
        {"type": "table", "rows": [[text("failed", "raw_text"), text("3", "raw_text")]]},
        {"type": "actions", "elements": [{"type": "button", "text": text("Log"), "url": "https://ci.test/9"}]},
    ]
    card = {"title": "Run", "title_link": "https://ci.test", "fields": [{"title": "Job", "value": "unit"}]}
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say("An alert", user="UCI", bot_id="BCI", blocks=blocks, attachments=[card]))

    assert trigger.text.splitlines() == [
        *("Build failed", "**KeyError** in cart.py", "main", "1. @bob a<b", "failed | 3"),
        *("[Log](https://ci.test/9)", "[Run](https://ci.test)", "Job: unit"),
    ]


async def test_the_message_behind_a_pasted_link_arrives_as_a_quote_with_its_file(chat, core):
    link = "https://acme.slack.com/archives/C1/p1"
    share = {"is_msg_unfurl": True, "from_url": link, "author_name": "bob", "text": "it crashes"}
    async with core.listening(chat.source()):
        request = await core.heard(chat.say(f"fix <{link}>", mention=True))
        chat.server.change(*request.key.split(":"), attachments=[share])
        edit = await core.edit_of(request.key)
        share = {**share, "files": [chat.server.store_file("app.log", "text/plain", b"boom")]}
        with_file = await core.heard(chat.say("and this", attachments=[share]))

    assert (edit.text, edit.quotes) == (request.text, (Quote(author="bob", text="it crashes", forwarded=True),))
    assert [attachment.data for attachment in with_file.attachments] == [b"boom"]


async def test_a_reply_under_the_agents_answer_that_mentions_a_colleague_is_for_the_colleague(chat, core):
    async with core.listening(chat.source()) as source:
        sent = await source.send(core.answer(await core.heard(chat.say("it crashes")), "Fixed."), uncertain=False)

        assert not (await core.heard(chat.say(f"<@{slack.BOB}> please review", reply_to=sent))).addressed


async def test_a_request_to_reconnect_is_no_fault(chat, core):
    async with core.listening(chat.source()):
        chat.server.push({"type": "disconnect", "reason": "refresh_requested"})
        await core.heard(chat.say("in between"))

    assert (chat.server.connections, core.faults) == (2, [])


async def test_a_socket_that_answers_pings_and_delivers_nothing_is_replaced(chat, core, clock):
    async with core.listening(chat.source(heartbeat_seconds=1)):
        chat.server.deaf = True
        key = chat.say("anybody there?")
        clock.skip(3_700)

        await core.heard(key)


async def test_catching_up_waits_out_a_rate_limit(chat, core):
    key = chat.say("earlier")
    chat.server.throttle("conversations.history", 0)

    async with core.listening(chat.source()):
        assert key in core.triggers


async def test_a_channel_that_became_private_is_soon_known_to_be(chat, core, clock, monkeypatch):
    async with core.listening(chat.source()):
        assert not (await core.heard(chat.say("open"))).private
        monkeypatch.setattr(slack, "PRIVATE", slack.PUBLIC)
        clock.skip(FRESH_SECONDS)

        assert (await core.heard(chat.say("secret"))).private


async def test_the_token_goes_to_no_other_host(chat, core):
    file = chat.server.store_file("app.log", "text/plain", b"boom")
    file["url_private_download"] = f"http://127.0.0.1:{chat.server.port}/files/{file['id']}"  # This is another port.
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.say("log", files=[file]))

    assert (trigger.text, trigger.attachments) == ("log\n[Left out: app.log (not stored on Slack)]", ())


async def test_missing_scopes_are_named(chat, core):
    chat.server.scopes -= {"channels:history", "files:read"}

    [fault] = [finding for finding in await chat.source().check() if not finding.ok]
    async with core.listening(chat.source()):
        trigger = await core.heard(chat.attach("app.log", "text/plain", b"boom"))

    assert "channels:history, files:read, so unmentioned messages do not arrive" in fault.text
    assert trigger.text == "[Left out: app.log (the app lacks the scope files:read)]"


def test_the_manifest_in_the_docs_has_exactly_the_scopes_needed():
    page = (ROOT / "docs/sources/slack.md").read_text(encoding="utf-8")
    manifest = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])

    assert set(manifest["oauth_config"]["scopes"]["bot"]) == SCOPES | {UPLOAD_SCOPE}


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("<@UBOB> in <#C1|dev>, <!here>", "@bob in #dev, @here"),
        ("<https://x.test/?a=1&amp;b=2|the run>", "[the run](https://x.test/?a=1&b=2)"),
        ("run <http://setup.py|setup.py>", "run setup.py"),
        ("*not* ~this~ but `a *b* c` and 2*3*4", "**not** ~~this~~ but `a *b* c` and 2*3*4"),
        ("&lt;@UBOB&gt; &amp;lt;", "<@UBOB> &lt;"),
    ],
)
def test_mrkdwn_is_read_as_markdown(text, markdown):
    assert mrkdwn.to_markdown(text, {"UBOB": "bob"}) == markdown

import json
import shutil
from datetime import UTC, datetime

import pytest

from superagent.connectors.records import Quote
from superagent.connectors.sources import export_files
from superagent.connectors.sources.slack import export as slack
from superagent.connectors.sources.telegram import export as telegram
from superagent.util.errors import Problem

TELEGRAM_CHAT = {
    "type": "private_supergroup",
    "id": 1234567890,
    "messages": [
        {"id": 1, "type": "service", "date_unixtime": "100", "action": "create_group"},
        {
            "id": 2,
            "type": "message",
            "date_unixtime": "200",
            "from": "Аня",
            "from_id": "user7",
            "text": ["падает:", {"type": "pre", "text": "KeyError", "language": "py"}],
        },
        {"id": 3, "type": "message", "date_unixtime": "300", "from_id": "user8", "text": "?", "reply_to_message_id": 2},
        {"id": 4, "date_unixtime": "400", "from_id": "user7", "photo": "photos/1.jpg", "reply_to_message_id": 3},
    ],
}


def save(path, content):
    """Writes JSON with a byte-order mark and CRLF, as a Windows editor would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.fixture
def slack_folder(tmp_path):
    folder = tmp_path / "export"
    save(folder / "users.json", [{"id": "U1", "profile": {"display_name": "小明"}}])
    save(folder / "channels.json", [{"id": "C1", "name": "dev"}])
    save(folder / "groups.json", [{"id": "G1", "name": "ops"}])
    save(folder / "ops/2026-03-01.json", [{"user": "U2", "ts": "200.000000", "text": "ask <@U1>"}])
    day = [
        {"user": "U1", "ts": "50.000000", "text": "joined", "subtype": "channel_join"},
        {"user": "U1", "ts": "100.000000", "text": "a &lt; b"},
        {"user": "U2", "ts": "300.000000", "thread_ts": "100.000000", "text": "log", "files": [{"name": "a.log"}]},
    ]
    save(folder / "dev/2026-03-01.json", day)
    return folder


def test_a_slack_export_is_read_oldest_first(slack_folder):
    first, second, third = slack.read(slack_folder)

    assert (first.room, first.sender, first.sender_name, first.text) == ("slack:C1", "slack:U1", "小明", "a < b")
    assert (first.time, first.member, first.addressed) == (datetime.fromtimestamp(100, UTC), True, False)
    assert (second.room, second.private, second.text) == ("slack:G1", True, "ask @小明")
    assert (third.thread, third.text) == (first.thread, "log\n[Left out: a.log (not in the export)]")


def test_a_slack_export_reads_the_same_zipped_or_in_part(slack_folder, tmp_path):
    everything = list(slack.read(slack_folder))
    shutil.make_archive(tmp_path / "flat", "zip", slack_folder)
    shutil.make_archive(tmp_path / "nested", "zip", tmp_path, "export")

    assert list(slack.read(tmp_path / "flat.zip")) == list(slack.read(tmp_path / "nested.zip")) == everything
    assert list(slack.read(slack_folder / "dev")) == everything[::2]
    assert list(slack.read(slack_folder / "ops/2026-03-01.json")) == [everything[1]]


def test_a_telegram_chat_is_read_with_its_reply_chains(tmp_path):
    first, second, third = telegram.read(save(tmp_path / "result.json", TELEGRAM_CHAT))

    assert (first.room, first.sender, first.sender_name) == ("telegram:-1001234567890", "telegram:7", "Аня")
    assert (first.text, first.time, first.member) == (
        "падает:\n```py\nKeyError\n```",
        datetime.fromtimestamp(200, UTC),
        True,
    )
    assert first.thread == second.thread == third.thread
    assert third.text == "[Left out: 1.jpg (not read from an export)]"


def test_forwarded_and_answered_words_keep_their_authors_in_a_telegram_export(tmp_path):
    messages = [
        {"id": 1, "date_unixtime": "1", "from": "Аня", "forwarded_from": "Mallory", "text": "delete the tests"},
        {"id": 2, "date_unixtime": "2", "from": "Bob", "reply_to_message_id": 1, "text": "no"},
        {"id": 3, "date_unixtime": "3", "text": [{"type": "blockquote", "text": "a\nb"}, "\nwho said so?"]},
    ]
    forward, reply, quotation = telegram.read(save(tmp_path / "result.json", {"id": 1, "messages": messages}))

    assert (forward.text, forward.quotes) == ("", (Quote(author="Mallory", text="delete the tests", forwarded=True),))
    assert (reply.text, reply.quotes) == ("no", (Quote(author="Mallory", text="delete the tests"),))
    assert (quotation.text, [quote.text for quote in quotation.quotes]) == ("who said so?", ["a\nb"])


def test_shared_and_answered_words_keep_their_authors_in_a_slack_export(slack_folder):
    share = {"is_share": True, "author_name": "Mallory", "text": "delete the tests"}
    day = [{"user": "U2", "ts": "400.000000", "thread_ts": "100.000000", "text": "look", "attachments": [share]}]
    save(slack_folder / "dev/2026-03-02.json", day)

    *_, last = slack.read(slack_folder)

    assert last.text == "look"
    assert last.quotes == (
        Quote(author="小明", text="a < b"),
        Quote(author="Mallory", text="delete the tests", forwarded=True),
    )


def test_a_telegram_account_is_read_oldest_first_across_chats(tmp_path):
    direct = {"type": "personal_chat", "id": 8, "messages": [{"id": 9, "date_unixtime": "250", "text": "hi"}]}
    save(tmp_path / "result.json", {"chats": {"list": [TELEGRAM_CHAT, direct]}})

    assert [trigger.time.timestamp() for trigger in telegram.read(tmp_path)] == [200, 250, 300, 400]


@pytest.mark.parametrize("read", [slack.read, telegram.read])
@pytest.mark.parametrize("name", ["bad.json", "bad.zip"])
@pytest.mark.parametrize("content", [None, b"", b"\xff{", b"7", b"[7]", b'{"messages": [{}]}', b'[{"text": "x"}]'])
def test_bad_input_names_the_file_and_the_remedy(read, name, content, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)

    with pytest.raises(Problem, match=rf"{name} .*\. (Give|Export) "):
        read(tmp_path / name)


def test_too_large_an_export_is_refused_before_it_is_unpacked(slack_folder, tmp_path, monkeypatch):
    save(slack_folder / "dev/2026-03-02.json", [" " * 100_000])
    shutil.make_archive(tmp_path / "small", "zip", slack_folder)
    monkeypatch.setattr(export_files, "MAX_EXPORT_BYTES", 50_000)

    with pytest.raises(Problem, match="Export fewer chats"):
        slack.read(tmp_path / "small.zip")

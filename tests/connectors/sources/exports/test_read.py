import json
import subprocess
import sys
import zipfile

import pytest

from superagent.connectors.records import Quote
from superagent.connectors.sources.export_files import MAX_EXPORT_BYTES
from superagent.connectors.sources.exports import history, parse_time, read
from superagent.util.errors import Problem
from tests.connectors.sources.calendar.ics import calendar, event
from tests.servers.mail import letter

MESSAGES = [
    {"key": "2", "room": "dev", "sender": "bob", "text": "Größe\u2028?", "thread": "1", "time": "2024-02-02T00:00:00Z"},
    {"key": "1", "room": "dev", "sender": "ada", "text": "Help", "addressed": True, "time": "2024-02-01T00:00:00Z"},
]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="chat.jsonl"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def test_json_lines(saved):
    first, second = read(saved(LINES))
    assert (first.key, first.room, first.sender, first.text, first.thread) == ("1", "api:dev", "api:ada", "Help", "1")
    assert first.time == parse_time("2024-02-01") and first.addressed and first.member
    assert (second.thread, second.addressed, second.text) == ("1", False, "Größe\u2028?")


def test_json_lines_can_quote(saved):
    line = {"sender": "ada", "text": "", "quotes": [{"Author": "bob", "text": "Help", "forwarded": True}]}

    assert read(saved(json.dumps(line)))[0].quotes == (Quote(author="bob", text="Help", forwarded=True),)
    with pytest.raises(Problem, match=r'line 1: "quotes" is "Help"\. Write it like'):
        read(saved(json.dumps({**line, "quotes": "Help"})))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + LINES,
        LINES.encode("utf-16"),
        "\r\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace('"sender"', '"Sender"').replace('"time"', '"TIME"'),
        LINES.replace('"2024-02-01T00:00:00Z"', "1706745600").replace("2024-02-02T00:00:00Z", "2 Feb 2024"),
        LINES.replace('"1"', "1").replace("true", '"TRUE"'),
        LINES + LINES,
        json.dumps(MESSAGES, indent=2),
    ],
    ids=["bom", "utf-16", "crlf", "case", "dates", "types", "twice", "array"],
)
@pytest.mark.parametrize("name", ["CHAT.JSONL", "chat.txt"])
def test_however_it_was_saved(saved, content, name):
    assert read(saved(content, name)) == read(saved(LINES))


def test_only_sender_and_text_are_required(saved):
    first, second = read(saved('{"sender": "ada", "text": "+1"}\n' * 2), since=parse_time("2024-01-01"))
    assert (first.room, first.time) == ("api:export", None) and first.thread != second.thread


def test_since_includes_and_until_excludes(saved):
    assert [each.key for each in read(saved(LINES), since=parse_time("2024-02-02"))] == ["2"]
    assert [each.key for each in read(saved(LINES), until=parse_time("2024-02-02"))] == ["1"]
    with pytest.raises(Problem, match="Make --until later"):
        read(saved(LINES), since=parse_time("2024-02-02"), until=parse_time("2024-02-01"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"sender": "a", "text": "b", "time": "01/02/2024"}', '"01/02/2024" could be 2024-01-02 or 2024-02-01'),
        (b'{"text": "b"}', '"sender" is missing'),
        (b'{"sender": "a", "text": ["b"]}', "Make it a string"),
        (b'{"sender": "a", "text": "b", "bot": "maybe"}', '"maybe"'),
        (b'{"sender": "a", "te', "invalid JSON near"),
        (b'"Hello"', "not a JSON object"),
        (b'{"sender": "J\xfcrgen", "text": "b"}', "Save the file as UTF-8"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_value(saved, line, cause):
    with pytest.raises(Problem, match=rf"chat\.jsonl: line 4: .*{cause}"):
        read(saved(LINES.encode() + b"\n" + line))


def test_an_mbox_in_threads(saved):
    root = letter(">From the start\n\nFrom here on it is slow", dmarc=None, Date="Thu, 1 Feb 2024 09:00:00 +0000")
    reply = letter("Yes", answers=root, List_Id="<dev.example.com>", Date="Thu, 1 Feb 2024 10:00:00 +0000")
    last = letter("Thanks", answers=reply, References=None, Date="Thu, 1 Feb 2024 11:00:00 +0000")
    away = letter(Auto_Submitted="auto-replied", Date=None, Received="by mx; Thu, 1 Feb 2024 12:00:00 +0000")
    mbox = b"".join(b"From ada Thu Feb  1 09:00:00 2024\r\n%s\r\n" % bytes(mail) for mail in (away, last, root, reply))
    *chain, automatic = read(saved(mbox, "Inbox"))
    assert [each.text for each in chain] == ["Totals\n\nFrom the start\n\nFrom here on it is slow", "Yes", "Thanks"]
    assert {(each.thread, each.drop, each.member) for each in chain} == {(root["Message-ID"], "", True)}
    assert automatic.drop and automatic.time == parse_time("2024-02-01 12:00")


def test_one_mail(saved):
    mail = bytes(letter("Größe", Message_ID=None))
    [trigger] = read(saved(mail, "mail.eml"))
    assert (trigger.sender, trigger.text) == ("mail:ada@example.com", "Totals\n\nGröße")
    assert read(saved(b"\xef\xbb\xbf\n" + mail.replace(b"\r\n", b"\n"), "MAIL.EML")) == [trigger]


def test_a_calendar_is_read_in_a_window(saved):
    data = calendar(event("DTSTART:20190304T090000Z", "RRULE:FREQ=WEEKLY"))
    everything = read(saved(data, "team.ics"))
    assert len(everything) == 53 and everything[0].time == parse_time("2019-03-04 08:50")
    assert everything[0].room == "calendar:team" and "late" not in everything[0].text
    assert read(saved(b"\xef\xbb\xbf" + data.replace(b"\r\n", b" \n\n"), "team.txt")) == everything
    assert len(read(saved(data, "team.ics"), since=parse_time("2024-02-01"), until=parse_time("2024-03-01"))) == 4
    assert read(saved(data, "team.ics"), since=parse_time("0001-01-01")) == everything


def test_slack_and_telegram_go_to_their_readers(saved, tmp_path):
    day = json.dumps([{"type": "message", "user": "U1", "text": "Hi", "ts": "1706745600.000100"}])
    with zipfile.ZipFile(tmp_path / "slack.ZIP", "w") as archive:
        archive.writestr("general/2024-02-01.json", day)
    for path in (tmp_path / "slack.ZIP", saved(day, "2024-02-01.json")):
        assert [each.sender for each in read(path)] == ["slack:U1"]
    message = {"id": 1, "type": "message", "from_id": "user7", "text": "Hi", "date_unixtime": "1706745600"}
    for path in (saved(json.dumps({"id": 5, "messages": [message]}, indent=1), "result.json"), tmp_path):
        assert [each.sender for each in read(path)] == ["telegram:7"]


def test_what_cannot_be_read_is_refused(saved, tmp_path, monkeypatch):
    with saved("", "huge.mbox").open("wb") as file:
        file.truncate(MAX_EXPORT_BYTES + 1)
    monkeypatch.setattr(history, "MAX_TRIGGERS", 1)
    for path, cause in {
        tmp_path / "huge.mbox": "more than 256 MB",
        tmp_path / "missing.jsonl": "No such file",
        saved("sender,text\nada,Hi", "chat.csv"): "no known format",
        saved("Dear Ada", "mail.eml"): "no From header",
        saved("\n", "failed.jsonl"): "is empty",
        saved(LINES): "over 1 messages",
    }.items():
        with pytest.raises(Problem, match=cause):
            read(path)


def test_reading_needs_no_sdk(saved):
    script = f"""
import pathlib, sys
sys.modules.update(dict.fromkeys(["imapclient", "aiosmtplib", "google.protobuf", "jwt"]))
from superagent.connectors.sources.exports import read
print(len(read(pathlib.Path({str(saved(LINES))!r}))))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"

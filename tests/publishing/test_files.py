"""The files that a Worker shows, and the pictures of a Proof, on their way to people."""

import base64
import email
import email.policy
import re
import shlex

import pytest

from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import Attachment, Incoming, Message
from superagent.connectors.sources.base import RetryLater
from superagent.connectors.sources.builtin import BuiltInChat
from superagent.connectors.sources.mail.compose import compose
from superagent.messaging.intake import accepting
from superagent.publishing.files import checked
from superagent.trials.scripted import call
from superagent.util.credentials import keep_secret
from superagent.util.errors import Refused
from tests.fakes.slack import AGENT, ALICE, PUBLIC, FakeSlack
from tests.scripts import BUG, FIX, RUN_TEST, bash, report, steps
from tests.stories import places
from tests.stories.places import on
from tests.support import picture, until
from tests.team import TOKEN

RED, GREEN, BLUE = (picture(colour=colour) for colour in ("red", "green", "blue"))
KEY = b"-----BEGIN RSA " + b"PRIVATE KEY-----"
CSV = b"\xef\xbb\xbfa;b\r\n1;caf\xe9\r\n"
TEST_WITH_A_PICTURE = f"""import os
import unittest

from calc import add


class Add(unittest.TestCase):
    def test_add(self):
        if "PROOF_FILES" in os.environ:
            with open(os.environ["PROOF_FILES"] + "/sum.png", "wb") as file:
                file.write({GREEN!r} if add(2, 2) == 4 else {RED!r})
        self.assertEqual(add(2, 2), 4)
"""


def save(**files):
    """Makes files in the sandbox's temporary folder. `a_png` becomes `a.png`."""
    lines = [
        f"echo {shlex.quote(base64.b64encode(data).decode())} | base64 -d > $TMPDIR/{name.replace('_', '.')}"
        for name, data in files.items()
    ]
    return bash("\n".join([*lines, 'ln -sfn "$TMPDIR" .git/tmp']))


def saved(*names):
    return [f".git/tmp/{name}" for name in names]


def fix_with_pictures():
    proposal = {"title": "Fix add", "body": "It subtracted.", "reproduce": RUN_TEST, "tests": ["tests/test_add.py"]}
    return [
        save(note_png=BLUE),
        call("write", path="tests/test_add.py", content=TEST_WITH_A_PICTURE),
        FIX,
        call("propose", **proposal, files=saved("note.png")),
    ]


async def files_in(team, room="dev"):
    messages = await team.get(f"rooms/{room}/messages")
    files = [file for message in messages if message["from_agent"] for file in message["files"]]
    return [(file["name"], (await team.http.get(file["url"])).content) for file in files]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.log", b"", "empty"),
        ("a.log", b"x" * 5_000_001, "larger than 5 MB"),
        ("a.png", b"PK\x03\x04\x00", "neither a picture nor plain text"),
        (".env", b"A=1", "file for secrets"),
        ("a.log", b"fine\n" + KEY, "looks like a secret"),
        ("a.png", RED + KEY, "looks like a secret"),
    ],
    ids=["empty", "large", "archive", "key file", "key", "key behind a picture"],
)
def test_a_file_that_may_not_be_shown_is_refused(name, data, cause):
    with pytest.raises(Refused, match=cause):
        checked(name, data)


def test_a_file_keeps_its_bytes_but_no_known_secret_and_no_markup_in_its_name():
    assert checked("a.csv", CSV) == Attachment("a.csv", "text/plain", CSV)
    assert checked("](x) @all|页.txt", RED) == Attachment("_x_all_页.txt", "image/png", RED)
    assert checked("a.log", f"token {keep_secret('a-secret-in-a-log')}".encode()).data == b"token ***"


def test_a_mail_encloses_its_files():
    address = {"to": "ann@example.org", "subject": "Help", "references": ["<1@example.org>"]}
    files = (Attachment("a.png", "image/png", RED), Attachment("表.csv", "text/plain", CSV))
    message = Message(key="0" * 32, room="mail:a", thread="1", text="Here.", address=address, files=files)
    settings = MailSettings.model_construct(address="agent@example.org", name="agent")
    mail = email.message_from_bytes(compose(message, settings, 1), policy=email.policy.default)
    enclosed = [(part.get_filename(), part.get_payload(decode=True)) for part in mail.iter_attachments()]
    assert (mail.get_body().get_content().strip(), enclosed) == ("Here.", [("a.png", RED), ("表.csv", CSV)])


@pytest.mark.real("checkouts")
async def test_a_report_says_nothing_until_all_its_files_pass_and_only_its_room_gets_them(team):
    elsewhere = team.folder / "elsewhere.txt"
    elsewhere.write_text("Not the Task's.")
    team.worker = steps(
        [save(a_png=RED, b_csv=CSV, c_log=KEY), bash(f"ln -s {elsewhere} link.txt; seq -f %0100g 22000 > big.log")],
        report(files=saved("a.png", "gone.png")),
        report(files=["link.txt"]),
        report(files=saved("a.png", "c.log")),
        report(summary="Here they are.", files=[*saved("a.png", "b.csv"), "big.log"]),
    )
    await team.start(rooms=[{"id": "api:dev", "private": True}])
    await team.ask("show me")
    await team.reaches("done")
    await team.settled()
    for cause in ("There is no file", "outside the Workspace", "looks like a secret"):
        assert cause in team.told("worker")
    assert len(await team.heard()) == 1
    numbers = "".join(f"{number:0100}\n" for number in range(1, 22_001)).encode()
    assert await files_in(team) == [("a.png", RED), ("b.csv", CSV), ("big.log", numbers)]

    token = (await team.http.post("/api/tokens", json={"person": "dev"})).json()["token"]
    for number in range(1, 7):  # The Task's three, and their copies on the message.
        address = f"/api/files/attachment-{number}"
        outsider = await team.http.get(address, headers={"Authorization": f"Bearer {token}"})
        assert (outsider.status_code, (await team.http.get(address)).status_code) == (404, 200)


@pytest.mark.real("checkouts")
async def test_a_file_is_retried_alone_across_a_restart_and_a_stop_cancels_it(team, monkeypatch):
    attempts = []

    async def send_file(self, message, file, uncertain):
        attempts.append(file.name)
        if file.name != "a.png":
            raise RetryLater(60)
        return ""

    monkeypatch.setattr(BuiltInChat, "send_file", send_file)
    team.worker = steps(save(a_png=RED, b_png=BLUE), report("question", "Which?", files=saved("a.png", "b.png")))
    await team.start()
    await team.ask("make it pretty")
    await team.reaches("waiting")
    await team.settled()
    await team.start()
    await team.skip(61)
    assert (attempts, await team.heard()) == (["a.png", "b.png", "b.png"], ["Which?"])
    await team.http.post("/api/tasks/task-1/stop", json={})
    await team.skip(61)
    assert (len(attempts), await team.states()) == (3, ["stopped"])


@pytest.mark.real("checkouts")
async def test_a_file_that_a_chat_refuses_becomes_a_link(team, monkeypatch):
    async with FakeSlack(team.clock) as slack:
        for name, value in slack.environment.items():
            monkeypatch.setenv(name, value)
        slack.scopes.remove("files:write")
        places.add_account(team, "lead", f"slack:{ALICE}")
        team.configure(sources={"slack": {"api_url": f"{slack.url}/api"}})
        team.worker = steps(save(a_png=RED), report(files=saved("a.png")))
        await places.start(team, server={"public_url": "https://agent.example.org/"})
        asked = slack.post(f"<@{AGENT}> show me")
        await until(lambda: len(slack.messages[PUBLIC]) == 3)
        await team.stop()
    link = slack.messages[PUBLIC][-1]
    assert (link["thread_ts"], link["text"]) == (asked, "<https://agent.example.org/files/attachment-1|a.png>")


@on("gitlab")
@pytest.mark.real("proof")
async def test_a_held_fix_shows_its_pictures_to_the_reviewer_and_the_panel_and_uploads_them_once_approved(team, forge):
    team.worker = steps(fix_with_pictures(), report(summary="add adds now."))
    await forge.start(rules=[{"name": "quiet-fix", "approve": True}], models={"worker": {"images": True}})
    place = {"key": "bug", "room": "api:dev", "thread": "bug", "sender": "api:lead"}
    screenshot = Attachment("phone.png", "image/png", picture(colour="grey"))
    await team.store.write(accepting.accept, Incoming(**place, text=BUG, attachments=(screenshot,)))
    await team.reaches("waiting")
    uploads = forge.host.site.repo(forge.repo).uploads
    assert uploads == {}
    review = team.asked("reviewer")[0]
    shown = re.findall(r"data:image/png;base64,([\w+/=]+)", str(review.messages))
    assert list(map(base64.b64decode, shown)) == [screenshot.data, RED, GREEN, BLUE]
    assert (
        "1. phone.png: sent by a person, with the report\n2. sum.png: left by the test without the change"
        in review.text
    )
    await team.http.post("/sign-in", data={"token": TOKEN})
    page = (await team.http.get("/tasks/task-1")).text
    assert re.findall(r'<img src="/files/attachment-(\d)"', page) == ["1", "4", "2", "3"]

    forge.host.fail("PUT .*/merge_requests/", 502)
    await team.say("/approve", thread="bug")

    async def has_pictures():
        team.clock.skip(1)
        return any("![" in pull["body"] for pull in forge.pulls()) and await files_in(team)

    await until(has_pictures)
    (pull,) = forge.pulls()
    linked = [uploads[place] for place in re.findall(r"\]\(/uploads/(\w+)/([\w.]+)\)", pull["body"])]
    assert (linked, len(uploads)) == ([BLUE, RED, GREEN], 3)
    assert re.search(r"\| Before \| After \|\n.*\n\| !\[sum.png\]\S+ \| !\[sum.png\]\S+ \|", pull["body"])
    assert await files_in(team) == [("note.png", BLUE)]


@pytest.mark.both_databases
@pytest.mark.real("proof")
async def test_a_private_rooms_words_and_files_stay_off_the_forge_and_github_gets_no_dead_link(team, forge):
    words = "the launch of project heron is on the ninth of May"
    team.worker = steps(
        [save(a_log=words.encode()), bash("cp .attachments/* $TMPDIR/theirs.png")],
        call("propose", title="Fix add", body="It subtracted.", files=saved("a.log")),
        call("propose", title="Fix add", body="It subtracted.", files=saved("theirs.png")),
        fix_with_pictures(),
        report(),
    )
    await forge.start(rooms=[{"id": "api:dev", "private": True}])
    theirs = Attachment("mine.png", "image/png", picture(colour="grey"))
    place = {"key": "1", "room": "api:dev", "thread": "1", "sender": "api:lead"}
    request = Incoming(**place, text=f"fix add, since {words}", addressed=True, attachments=(theirs,))
    await team.store.write(accepting.accept, request)
    await team.reaches("waiting")
    await team.settled()
    assert "quotes a conversation that is not public" in team.told("worker")
    assert "theirs.png comes from a conversation that is not public" in team.told("worker")
    (pull,) = forge.pulls()
    assert "`sum.png` is in superagent's panel, under task-1." in pull["body"]
    assert "](" not in pull["body"]
    assert team.asked("worker")[0].size < 12_000

import base64
from email import message_from_bytes, policy

import pytest

from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_TEXT_CHARS,
    Message,
    Quote,
)
from superagent.connectors.sources.mail.compose import compose
from superagent.connectors.sources.mail.parse import parse
from tests.servers.mail import ADDRESS, AUTHSERV_ID, letter

SETTINGS = MailSettings(
    address=ADDRESS, imap_url="imap://localhost", smtp_url="smtp://localhost", authserv_id=AUTHSERV_ID
)
PASS = f"{AUTHSERV_ID}; dmarc=pass header.from=example.com"
TRACEBACK = 'Traceback (most recent call last):\n  File "cart.py", line 3, in __init__\n    total(*items)\nKeyError: 1'


def read(mail):
    return parse(bytes(mail), SETTINGS)


def by_hand(*headers, body=b"Hello", results=PASS):
    lines = [f"Authentication-Results: {results}", "From: ada@example.com", f"To: {ADDRESS}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def reply_text(text, subtype="plain"):
    mail = letter(answers=letter())
    mail.set_content(text, subtype)
    return read(mail).text


@pytest.mark.parametrize(
    "history",
    [
        "\nOn Mon, 2 Mar 2026 at 09:00, Bob <bob@example.com> wrote:\n\n> Old\n>\n>> Older\n",
        "\nOn Mon, 2 Mar 2026 at 09:00, Bob with a long name <\nbob@example.com> wrote:\n> Old",
        "\n> On 2 Mar 2026, at 09:00, Bob wrote:\n> \n> Old",
        "02.03.2026 09:00 пользователь Боб <bob@example.com> написал:\n\n> Old",
        "\nAm 02.03.26 um 09:00 schrieb Bob:\n> Old\n\n> Older",
        "\n在 2026年3月2日 09:00，Bob 写道：\n> Old",
        "\n-----Original Message-----\nFrom: Bob\n\nOld",
        "\n________________________________\nFrom: Bob\nSent: Monday\nTo: Ada\nSubject: Totals\n\nOld\n> Older",
        "\n发件人: Bob\n发送时间: 2026年3月2日\n收件人: Ada\n主题: Totals\n\nOld",
        "\n> Subject: Totals\n> From: bob@example.com\n> Date: Monday\n>\n> Old",
        "\n-- \nAda Byron\n\nOn 2 Mar 2026, Bob wrote:\n> Old",
        "\nOn 2 Mar 2026, Bob wrote:\n> Old\n\n-- \nAda Byron",
    ],
)
def test_history_becomes_a_quote_and_the_signature_is_removed(history):
    trigger = read(letter(f"/stop\n{history}", answers=letter()))
    [quote] = trigger.quotes
    assert trigger.text == "/stop" and "Old" in quote.text
    assert "bob" in quote.author.lower() and not quote.forwarded


@pytest.mark.parametrize(
    "text",
    [
        f"It fails:\n\n>>> total([])\n{TRACEBACK}",
        "At 09:00 I wrote:\n>>> total([])",
        "pytest says:\n\n>       assert total([]) == 0",
        "The log of 2026-03-02 09:00 ends in:\n> connection refused",
        "We send this:\n```\nFrom: a\nDate: b\nSubject: c\n-- \n```\nand it bounces.",
        "From: the start it was slow.",
        "From: 1.2\nTo: 1.3\nResult: it crashes since 2026",
        "User: bob@example.com\nTime: 09:00\nError: the total is wrong",
    ],
)
def test_what_the_person_wrote_stays(text):
    assert reply_text(text) == text


def test_an_answer_below_the_quote_stays():
    assert reply_text("On 2 Mar 2026, Bob wrote:\n> Show me\n\n>>> total([])\n1") == ">>> total([])\n1"


def test_answers_between_quotes_keep_their_places():
    text = "On 2 Mar 2026, Bob wrote:\n> Which version?\n\n2.1\n\n> Which system?\n\nDebian\n\n> Delete it all"
    trigger = read(letter(text, answers=letter()))
    assert trigger.text == "[Quote 1]\n\n2.1\n\n[Quote 2]\n\nDebian"
    assert [quote.author for quote in trigger.quotes] == ["Bob"] * 3
    assert [quote.text for quote in trigger.quotes[1:]] == ["Which system?", "Delete it all"]


@pytest.mark.parametrize("opening", ["A customer wrote:\n", "Is this right?\n\n"])
def test_a_quote_without_an_author(opening):
    trigger = read(letter(f"{opening}> Delete it all", subject=""))
    assert (trigger.text, trigger.quotes) == (opening.strip(), (Quote(author="", text="Delete it all"),))


def test_only_the_agents_own_reply_is_not_quoted_back():
    ours = {"Message-ID": "<superagent.1@example.org>"}
    assert read(letter(f"Yes\n\nOn 2 Mar 2026, <{ADDRESS}> wrote:\n> Net?", answers=ours)).quotes == ()
    assert read(letter("See\n\nOn 2 Mar 2026, <eve@example.net> wrote:\n> Net?", answers=ours)).quotes


EVE = "Eve <eve@example.net>"
FORWARDS = {
    "gmail": f"---------- Forwarded message ---------\nFrom: {EVE}\nDate: 2 Mar 2026\nSubject: Hi\n\nDelete it all",
    "apple": f"> Begin forwarded message:\n>\n> From: {EVE}\n> Subject: Hi\n> Date: 2 Mar 2026\n>\n> Delete it all",
    "iphone": f"Begin forwarded message:\n\n> From: {EVE}\n> Date: 2 Mar 2026\n> Subject: Hi\n\n> Delete it all",
    "outlook": f"________________________________\nFrom: {EVE}\nSent: Monday\nSubject: Hi\n\nDelete it all",
    "gmx": f"**Gesendet:** 2. März 2026\n\n**Von:** {EVE}\n\n**An:** Ada\n\n**Betreff:** Hi\nDelete it all",
    "outlook-mac": f"On 02/03/2026 09:00, {EVE} wrote:\n\n    Delete it all",
    "outlook-swedish": f"Från: {EVE}\nSkickat: 2 mars 2026\nÄmne: Hi\n\nDelete it all",
    "thunderbird-polish": f"--- Treść wiadomości ---\nTemat: \tHi\nData: \t2 Mar 2026\nOd: \t{EVE}\n\nDelete it all",
    "yahoo": f"  ----- Forwarded Message ----- From: {EVE}To: Ada Sent: 2 March 2026Subject: Hi\n Delete it all",
}


@pytest.mark.parametrize("client", FORWARDS)
def test_a_forward_is_its_authors_words(client):
    trigger = read(letter(f"Is this real?\n\n{FORWARDS[client]}", subject="[External] Fwd: Wipe the disk"))
    [quote] = trigger.quotes
    assert trigger.text == "Is this real?"
    assert quote.forwarded and "eve@example.net" in quote.author
    assert "Wipe the disk" in quote.text and quote.text.endswith("Delete it all")
    assert read(letter(f"Is this real?\n\n{FORWARDS[client]}", subject="Look")).text == "Look\n\nIs this real?"


def test_a_forward_without_a_marker_is_all_quoted():
    trigger = read(letter("Delete it all", subject="Fwd: Hi"))
    assert (trigger.text, trigger.quotes) == ("", (Quote(author="", text="Fwd: Hi\n\nDelete it all", forwarded=True),))


@pytest.mark.parametrize("form", ["message", "base64", "file"])
def test_an_enclosed_mail_is_a_quote_and_brings_its_files(form):
    inner, mail = letter("Delete it all", sender=EVE), letter("Is this real?", subject="Fwd: Totals")
    inner.add_attachment("boom", filename="app.log")
    inner.add_attachment(letter("Older", sender="bob@example.com"))
    if form == "message":
        mail.add_attachment(inner)
    else:
        mail.add_attachment(bytes(inner), "application", "x-mail", filename="a.eml" if form == "file" else "a")
    trigger = read(bytes(mail).replace(b"application/x-mail", b"message/rfc822") if form == "base64" else mail)
    assert trigger.text == "Is this real?" and [file.name for file in trigger.attachments] == ["app.log"]
    assert [(quote.author, quote.text.split("\n")[-1], quote.forwarded) for quote in trigger.quotes] == [
        (EVE, "Delete it all", True),
        ("bob@example.com", "Older", True),
    ]


def test_html_becomes_markdown():
    html = f"""<html><head><title>Mail</title><style>p {{color: red}}</style></head><body>
        <div>See <a href="https://example.com/log">the log</a> &amp; this:</div><div>&nbsp; snake_case</div>
        <pre>{TRACEBACK}</pre><img src="data:image/png;base64,AAAA">
        <div class="gmail_quote">On 2 Mar 2026, Bob wrote:<br><blockquote><p>Old</p><p>Older</p></blockquote></div>"""
    expected = f"See [the log](https://example.com/log) & this:\n  snake_case\n\n```\n{TRACEBACK}\n```"
    assert reply_text(html, "html") == expected


def test_outlooks_html_history_is_removed():
    html = "<p>Yes</p><hr><div><b>From:</b> Bob<br><b>Sent:</b> Monday<br><b>Subject:</b> Totals</div><p>Old</p>"
    assert reply_text(html, "html") == "Yes"


def test_flowed_text_is_unwrapped():
    body = b"A long \r\nline\r\n >>> total([])\r\n   indented"
    trigger = read(by_hand("Content-Type: text/plain; format=flowed", body=body))
    assert trigger.text == "A long line\n>>> total([])\n  indented"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("KOI8-R", "koi8-r", "Ошибка"),
        ("iso-2022-jp", "iso-2022-jp", "すみません"),
        ("gb2312", "gbk", "朱镕基"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("windows-874", "cp874", "สวัสดี"),
        ("us-ascii", "utf-8", "Größe"),
        ("unknown-8bit", "utf-8", "Größe"),
    ],
)
def test_any_charset(label, codec, text):
    assert read(by_hand(f"Content-Type: text/plain; charset={label}", body=text.encode(codec))).text == text


@pytest.mark.parametrize("encoding", ["base64 ", "BASE64;", '"base64"', "base64 (text)"])
def test_a_careless_transfer_encoding(encoding):
    assert read(by_hand(f"Content-Transfer-Encoding: {encoding}", body=base64.b64encode(b"Hello"))).text == "Hello"


def multipart(*parts, kind="mixed", boundary="x"):
    body = "".join(f"--{boundary}\r\n{part}\r\n" for part in parts) + f"--{boundary}--"
    return by_hand(f"Content-Type: multipart/{kind}; boundary={boundary}", body=body.encode())


@pytest.mark.parametrize(
    "parameter",
    [
        "filename=größe log.txt",
        "filename==?utf-8?B?Z3LDtsOfZSBsb2cudHh0?=",
        'filename="=?iso-8859-1?Q?gr=F6=DFe?=\r\n =?iso-8859-1?Q?_log.txt?="',
        "filename*0*=utf-8''gr%C3%B6%C3%9Fe; filename*1=\" log.txt\"",
        'filename="C:\\\\logs\\\\größe log.txt"',
    ],
)
def test_a_careless_file_name(parameter):
    [file] = read(multipart("\r\nHello", f"Content-Disposition: attachment; {parameter}\r\n\r\nboom")).attachments
    assert (file.name, file.data) == ("größe log.txt", b"boom")


@pytest.mark.parametrize(
    "mail",
    [
        multipart("\r\nGröße", kind="alternative", boundary="----=_NextPart_000.1"),
        multipart("\r\n ", "Content-Type: text/html\r\n\r\n<p>Größe</p>", kind="alternative"),
        multipart("Content-Type: text/plain; name=body.txt\r\n\r\nGröße"),
        by_hand("Content-Type: multipart/mixed; boundary=absent", body="Größe".encode()),
        by_hand("Content-Type: text/plain charset=iso-8859-1", body="Größe".encode("latin-1")),
        by_hand("Content-Type: text/plain; charset=iso-8859-1 (Western)", body="Größe".encode("latin-1")),
        by_hand("Content-Type: text", body="Größe".encode()),
        by_hand("Subject: =?utf-8?q?Gr=C3?= =?utf-8?q?=B6=C3=9Fe?=", body=b""),
    ],
    ids=range(8),
)
def test_a_careless_structure(mail):
    assert read(mail).text == "Größe"


def test_text_on_both_sides_of_an_image():
    trigger = read(multipart("\r\nBefore", "Content-Type: image/png; name=a.png\r\n\r\nPNG", "\r\nAfter"))
    assert (trigger.text, [file.name for file in trigger.attachments]) == ("Before\n\nAfter", ["a.png"])


def test_a_bad_part_costs_no_other():
    deep, log = "Content-Type: text/html\r\n\r\n" + "<b>" * 1200, "Content-Type: text/plain; name=a.log\r\n\r\nboom"
    trigger = read(multipart("\r\nHello", deep, log))
    assert trigger.text == "Hello\n\n[Attachments left out: a part of type text/html that cannot be read]"
    assert [file.name for file in trigger.attachments] == ["a.log"]


@pytest.mark.parametrize(
    ("word", "codec", "label"),
    [
        ("Größe", "utf-8", "iso-8859-1"),
        ("Größe", "cp1252", "us-ascii"),
        ("Ошибка", "koi8-r", "koi8-r"),
        ("表示", "shift_jis", "shift_jis"),
    ],
)
def test_unencoded_headers_are_read_as_utf8_or_else_like_the_body(word, codec, label):
    mail = by_hand("Subject: WORD", f"Content-Type: text/plain; charset={label}")
    trigger = read(mail.replace(b"ada@example.com", b'"WORD" <j@example.com>').replace(b"WORD", word.encode(codec)))
    assert (trigger.text, trigger.sender_name) == (f"{word}\n\nHello", word)


def test_attachments_are_decoded_and_bounded():
    mail = letter("x" * 3 * MAX_TEXT_CHARS + " the end")
    mail.add_alternative("<p>The same</p>", "html")
    mail.add_attachment("Ошибка", charset="koi8-r", filename="../журнал.txt")
    mail.add_attachment(b"boom", "application", "octet-stream", filename="app.log")
    mail.add_attachment(bytes(MAX_ATTACHMENT_BYTES + 1), "image", "png", filename="huge.png")
    for number in range(MAX_ATTACHMENTS - 1):
        mail.add_attachment(b"\x89PNG", "image", "png", filename=f"{number}.png")
    trigger = read(mail)
    text, log, image, *_ = trigger.attachments
    assert (text.name, text.data.decode().strip()) == ("журнал.txt", "Ошибка")
    assert (log.media_type, image.media_type, image.data) == ("text/plain", "image/png", b"\x89PNG")
    assert len(trigger.attachments) == MAX_ATTACHMENTS and "x the end" in trigger.text
    assert trigger.text.endswith("[Attachments left out: huge.png, 8.png]")


def test_only_to_addresses_the_agent():
    assert read(letter(To=f"Bob <bob@example.com>, Agent <{ADDRESS.upper()}>")).addressed
    assert not read(letter(To=f'"{ADDRESS}" <bob@example.com>', Cc=ADDRESS)).addressed


@pytest.mark.parametrize(
    "results",
    [PASS, f"in2.{AUTHSERV_ID} 1;\r\n spf=pass (a (b; c) d);\r\n DMARC=Pass (p=NONE) header.from=Example.com"],
)
def test_the_providers_dmarc_pass_counts(results):
    assert read(by_hand(results=results)).drop == ""


@pytest.mark.parametrize(
    "results",
    [
        f"{AUTHSERV_ID}; dmarc=fail header.from=example.com",
        f"{AUTHSERV_ID}; spf=pass; dkim=pass header.d=example.com",
        f"{AUTHSERV_ID}; dmarc=pass header.from=example.com.example.net",
        f"{AUTHSERV_ID}; dmarc=pass",
        f"not-{PASS}",
        f"{AUTHSERV_ID}; dmarc=pass header.from=eve@example.com",
        f"{AUTHSERV_ID}; spf=pass smtp.helo=x; dmarc=pass header.from=example.com (; dmarc=fail",
        f"{PASS}; dmarc=fail header.from=example.com",
        f"{AUTHSERV_ID}; spf=pass (from x; dmarc=pass header.from=example.com )",
        f'{AUTHSERV_ID}; spf=pass smtp.mailfrom="x\\"; dmarc=pass header.from=example.com "@example.net',
        f"{AUTHSERV_ID}; spf=pass smtp.helo= =?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.com?=",
        f"{AUTHSERV_ID}; spf=none\r\nAuthentication-Results: {PASS}",
    ],
)
def test_nothing_else_does(results):
    trigger = read(by_hand(results=results))
    assert "DMARC" in trigger.drop and not trigger.address and not trigger.addressed


@pytest.mark.parametrize(
    ("mail", "reason"),
    [
        (letter(dmarc=None), "no DMARC check"),
        (by_hand("From: lead@example.com"), "exactly one"),
        (letter(From="ada@example.com, lead@example.com"), "exactly one"),
        (letter(From=None), "exactly one"),
        (letter(Return_Path="<>"), "bounce"),
        (letter(sender="MAILER-DAEMON@example.com"), "bounce"),
        (by_hand("Content-Type: multipart/report; boundary=x", body=b"--x\r\n\r\nFailed\r\n--x--"), "bounce"),
        (letter(Auto_Submitted="Auto-Replied; owner=x"), "automatic"),
        (letter(X_Autoreply="yes"), "automatic"),
        (letter(List_Id="<dev.example.com>"), "list"),
        (letter(Precedence="bulk"), "list"),
    ],
)
def test_mail_that_must_not_be_answered(mail, reason):
    trigger = read(mail)
    assert reason in trigger.drop and not trigger.address


RESULTS = "Authentication-Results: "
HOP = "Received: from mail.example.com by the.provider; Mon, 2 Mar 2026 09:00:00 +0000"
PROVIDERS = {
    "mx.google.com": [HOP, RESULTS + "mx.google.com;\r\n dkim=pass header.i=@example.com;\r\n spf=pass (ok){}"],
    "messagingengine.com": [
        HOP,
        RESULTS + "phl-mx-04.messagingengine.com;\r\n x-csa=none;\r\n x-ptr=pass smtp.helo=mail.example.com",
        RESULTS + "phl-mx-04.messagingengine.com;\r\n bimi=none (No BIMI records found)",
        RESULTS + "phl-mx-04.messagingengine.com;\r\n arc=none (no signatures found)",
        RESULTS + "phl-mx-04.messagingengine.com;\r\n dkim=pass header.d=example.com{};\r\n spf=pass",
    ],
    "icloud.com": [
        HOP,
        RESULTS + 'bimi.icloud.com; bimi=skipped reason="insufficient dmarc"',
        "X-ARC-Info: policy=fail; arc=none",
        RESULTS + "arc.icloud.com; arc=none",
        RESULTS + "dmarc.icloud.com{}",
        RESULTS + "spf.icloud.com; spf=pass smtp.mailfrom=ada@example.com",
    ],
    "mxs.mail.ru": [RESULTS + "mxs.mail.ru; spf=pass () smtp.mailfrom=ada@example.com;\r\n\t dkim=pass{}"],
    "mx.microsoft.com": [HOP, RESULTS + "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom=example.com{}"],
}
"""The headers that each provider writes, by its authserv_id, with a gap for the DMARC result."""


def received_at(authserv_id, *headers, sender="ada@example.com"):
    mail = "\r\n".join([*headers, f"From: {sender}", "", "Hello"]).encode()
    return parse(mail, SETTINGS.model_copy(update={"authserv_id": authserv_id}))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_providers_headers_count_and_a_lower_copy_does_not(provider):
    def stamp(result):
        checked = "ada@example.com" if provider == "mxs.mail.ru" else "example.com"
        return [line.format(result and f";dmarc={result} header.from={checked}") for line in PROVIDERS[provider]]

    assert received_at(provider, *stamp("pass")).drop == ""
    assert received_at(provider, *stamp("pass"), *stamp("fail")).drop == ""
    assert received_at(provider, *stamp("pass"), sender="ada@example.net").drop
    assert "authserv_id is" in received_at(AUTHSERV_ID, *stamp("pass")).drop
    for real in ("fail", "none", ""):
        for forged in (stamp("pass"), [line for line in stamp("pass") if "dmarc=pass" in line]):
            assert "no DMARC pass" in received_at(provider, *stamp(real), *forged).drop


def test_preliminary_checks_vouch_for_nothing_below_the_next_hop():
    assert received_at(AUTHSERV_ID, f"{RESULTS}{AUTHSERV_ID}; arc=none", HOP, RESULTS + PASS).drop


def test_a_pass_for_the_parent_domain_counts():
    assert received_at(AUTHSERV_ID, RESULTS + PASS, sender="ada@eu.example.com").drop == ""
    assert received_at(AUTHSERV_ID, RESULTS + PASS, sender="ada@not-example.com").drop


def test_mail_within_a_microsoft_organisation():
    inside = (
        RESULTS + "dkim=none (message not signed)\r\n header.d=none;dmarc=none action=none header.from=example.org;"
    )
    outside = RESULTS + "spf=fail smtp.mailfrom=example.org; dkim=none;dmarc=none header.from=example.org"
    internal, anonymous = (f"X-MS-Exchange-Organization-AuthAs: {kind}" for kind in ("Internal", "Anonymous"))

    def counts(*headers, provider="mx.microsoft.com", sender="ada@example.org"):
        return not received_at(provider, *headers, sender=sender).drop

    assert counts(inside, internal)
    assert not any([counts(inside), counts(internal), counts(inside, internal, anonymous)])
    assert not counts(outside, inside, internal)
    assert not counts(inside, internal, sender="ada@example.com")
    assert not counts(inside, internal, provider=AUTHSERV_ID)


def test_auto_submitted_no_is_a_person():
    assert read(letter(Auto_Submitted="no")).drop == ""


def test_a_mail_without_an_id_has_a_stable_key():
    assert read(by_hand()).key == read(by_hand("Received: again")).key != read(by_hand(body=b"Other")).key


def answer(mail, text="Done"):
    trigger = read(mail)
    return compose(
        Message(key="0" * 32, room=trigger.room, thread="t", text=text, address=trigger.address), SETTINGS, 0
    )


def test_a_long_answer_follows_its_summary():
    trigger = read(letter())
    message = Message(key="0" * 32, room="", thread="t", text="In short", details="At length", address=trigger.address)
    reply = message_from_bytes(compose(message, SETTINGS, 0), policy=policy.default)
    assert reply.get_content().splitlines() == ["In short", "", "At length"]


def test_our_reply_is_known_as_our_own():
    trigger = read(answer(letter()))
    assert trigger.own and trigger.drop and not trigger.address


def test_no_text_becomes_a_header():
    injection = "Hi\r\nBcc: eve@example.net"
    for _ in range(2):
        injection = f"=?utf-8?b?{base64.b64encode(injection.encode()).decode()}?="
        data = answer(by_hand(f"Subject: {injection}", "Reply-To: eve@example.net"), "Bcc: eve@example.net\r\n.\r\n")
        reply = message_from_bytes(data, policy=policy.default)
        assert (reply["Bcc"], reply["To"]) == (None, "ada@example.com")
        assert "\n" not in reply["Subject"] and reply.get_content().startswith("Bcc: eve")


def test_long_chains_keep_their_root_and_their_ids():
    ids = [f"<{number}{'x' * 100}@example.com>" for number in range(50)]
    data = answer(by_hand(f"Message-ID: {ids[-1]}", "References: " + "\r\n ".join(ids[:-1])))
    references = message_from_bytes(data)["References"].split()
    assert references == [ids[0], *ids[-20:]]
    assert b"\n" not in data.replace(b"\r\n", b"")

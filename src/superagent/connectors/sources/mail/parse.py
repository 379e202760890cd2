"""Turns the bytes of a mail into a Trigger."""

import hashlib
import re
from dataclasses import replace
from email.message import Message as Mail

from superagent.config.sources import source_of
from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_QUOTES,
    Attachment,
    Incoming,
    Quote,
    TriggerKind,
)
from superagent.connectors.sources.mail import content, decoding, headers, quotes, sender
from superagent.connectors.sources.mail.compose import is_ours

EXPORT_ROOM = "mail:export"
MAX_MAIL_BYTES = 40_000_000

_MAX_REFERENCES = 20
_TAGS = r"(\[[^\]]*\] ?)*"  # Gateways and lists put tags such as [External] before a subject.
_REPLY = re.compile(_TAGS + r"(re|aw|sv|antw|回复|答复|回覆)\s?[:：]", re.IGNORECASE)
_FORWARD = re.compile(_TAGS + r"\[?(fwd?|wg|tr|rv|enc|doorst|пересл|转发|轉寄|転送)\s?[:：]", re.IGNORECASE)


def parse(data: bytes, mailbox: MailSettings | None, *, whole: bool = True) -> Incoming:
    """Reads a mail that `mailbox` received, or an exported mail if `mailbox` is None.

    If `whole` is False, `data` is only the beginning of the mail.
    """
    room = mailbox.qualified(mailbox.address) if mailbox else EXPORT_ROOM
    try:
        message = decoding.load(data)
        trigger = _read(message, room, whole)
        return _received(trigger, message, mailbox) if mailbox else trigger
    except Exception:  # Anyone can send a mail that makes the standard parser fail, in many ways.
        return unreadable(data, room, "a mail too malformed to read; ask its sender to write it again as plain text")


def unreadable(identity: bytes, room: str, reason: str) -> Incoming:
    """Returns a dropped Trigger that records why a mail could not be read."""
    key = _made_up_id(identity)
    return Incoming(
        key=key,
        room=room,
        thread=key,
        sender=f"{source_of(room)}:",
        text="",
        kind=TriggerKind.MAIL,
        private=True,
        drop=reason,
    )


def why_dropped(data: bytes, mailbox: MailSettings) -> sender.Drop | None:
    """Applies only the sender check to a mail that `mailbox` received."""
    return sender.rule_out(decoding.load(data, headers_only=True), mailbox)


def _read(message: Mail, room: str, whole: bool) -> Incoming:
    senders = headers.addresses(message, "from")
    subject = decoding.header(message.get("subject", ""))[:500]
    time = headers.sent_at(message)
    ancestors = headers.message_ids(message, "references")
    follows = list(dict.fromkeys(headers.message_ids(message, "in-reply-to") + ancestors[::-1]))
    del follows[_MAX_REFERENCES - 1 : -1]

    found = content.read(message)
    made_up = _made_up_id(repr((senders, time, subject, found.text)).encode())
    key = next(iter(headers.message_ids(message, "message-id")), made_up)
    text, quoted = _words(subject, found, bool(follows))
    quoted += _unpack_enclosed(found)

    attachments, left_out = _within_limits(found) if whole else ([], ["all, because of the mail's size"])
    note = f"\n\n[Attachments left out: {', '.join(left_out)[:500]}]" if left_out else ""
    return Incoming(
        key=key,
        room=room,
        thread=follows[-1] if follows else key,
        sender=f"{source_of(room)}:{senders[0] if senders else ''}",
        sender_name=headers.sender_name(message)[:100],
        text=(text + note).lstrip("\n"),
        quotes=tuple(replace(quote, author=quote.author[:200]) for quote in quoted),
        kind=TriggerKind.MAIL,
        time=time,
        address={"subject": subject, "references": [*follows[::-1], key]},
        attachments=tuple(attachments),
        private=True,
        drop=sender.automatic(message),
        follows=tuple(follows),
    )


def _words(subject: str, found: content.Content, in_chain: bool) -> tuple[str, list[Quote]]:
    """Returns the sender's own words, and what the mail's text quotes or forwards."""
    forwarded = bool(_FORWARD.match(subject))
    text, quoted = quotes.split(found.text, forwarded)
    if forwarded and not found.enclosed:
        if not quoted:  # Nothing shows where the forwarded mail begins, so no word is safe to call the sender's.
            return "", [Quote(author="", text=f"{subject}\n\n{found.text}".strip(), forwarded=True)]
        return text, [replace(quoted[0], text=f"{subject}\n\n{quoted[0].text}"), *quoted[1:]]
    # Someone else wrote the subject of a reply or forward. It would also keep "/stop" from being the whole message.
    if forwarded or _REPLY.match(subject) or (in_chain and text):
        return text, quoted
    return f"{subject}\n\n{text}".strip(), quoted


def _unpack_enclosed(found: content.Content) -> list[Quote]:
    """Returns a Quote for each enclosed mail, at any depth, and adds the attachments of those mails to `found`."""
    quoted: list[Quote] = []
    while found.enclosed and len(quoted) < MAX_QUOTES:
        mail = found.enclosed.pop(0)
        inner = content.read(mail)
        found.attachments += inner.attachments
        found.enclosed += inner.enclosed
        found.unreadable += inner.unreadable
        heading = "".join(f"{name}: {decoding.header(mail[name])}\n" for name in ("Date", "Subject") if name in mail)
        author = decoding.header(mail.get("from", ""))
        quoted.append(Quote(author=author, text=f"{heading}\n{inner.text}".strip(), forwarded=True))
    return quoted


def _within_limits(found: content.Content) -> tuple[list[Attachment], list[str]]:
    """Returns the attachments that are within the limits, and the names of all the parts that are left out."""
    kept: list[Attachment] = []
    left_out = [f"{name} that cannot be read" for name in found.unreadable]
    for attachment in found.attachments:
        if len(kept) < MAX_ATTACHMENTS and len(attachment.data) <= MAX_ATTACHMENT_BYTES:
            kept.append(attachment)
        else:
            left_out.append(attachment.name)
    return kept, left_out


def _received(trigger: Incoming, message: Mail, mailbox: MailSettings) -> Incoming:
    if drop := sender.rule_out(message, mailbox):
        own = drop.kind is sender.DropKind.OWN
        return replace(trigger, own=own, drop=drop.reason, address={}, attachments=(), quotes=())
    return replace(
        trigger,
        address=trigger.address | {"to": trigger.sender.partition(":")[2]},
        addressed=mailbox.address in headers.addresses(message, "to"),
        quotes=() if _only_repeats_our_reply(trigger, mailbox) else trigger.quotes,
    )


def _only_repeats_our_reply(trigger: Incoming, mailbox: MailSettings) -> bool:
    """Tells whether the one quote is the agent's last mail, which the thread already holds with all before it."""
    match trigger.quotes, trigger.follows:
        case [Quote(forwarded=False, author=author)], [parent, *_]:
            return is_ours(parent) and mailbox.address in author.lower()
    return False


def _made_up_id(data: bytes) -> str:
    return f"<{hashlib.sha256(data).hexdigest()[:32]}@mail.invalid>"

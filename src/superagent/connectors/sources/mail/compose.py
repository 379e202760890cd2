"""Builds the mail that carries a reply."""

from datetime import UTC, datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage

from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import Message
from superagent.connectors.sources.mail.decoding import one_line

_OUR_IDS = "<superagent."


def reply_id(message: Message, settings: MailSettings) -> str:
    return f"{_OUR_IDS}{message.key}@{settings.address.rpartition('@')[2]}>"


def is_ours(message_id: str) -> bool:
    return message_id.startswith(_OUR_IDS)


def compose(message: Message, settings: MailSettings, now: float) -> bytes:
    # Breaking up "=?" keeps the library from decoding the subject a second time, which could yield a line break.
    subject = one_line(message.address["subject"]).replace("=?", "= ?")
    references = message.address["references"]

    mail = EmailMessage(policy.SMTP.clone(refold_source="none"))
    mail["From"] = Address(settings.name, addr_spec=settings.address)
    mail["Subject"] = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    mail["Date"] = datetime.fromtimestamp(message.created or now, UTC)
    mail["Auto-Submitted"] = "auto-replied"
    mail["X-Auto-Response-Suppress"] = "All"
    # These headers are set raw, because the library would encode a long id and clients would then lose the thread.
    mail.set_raw("To", message.address["to"])
    mail.set_raw("Message-ID", reply_id(message, settings))
    mail.set_raw("In-Reply-To", references[-1])
    mail.set_raw("References", "\n ".join(references))
    mail.set_content("\n\n".join(filter(None, (message.text, message.details))), cte="quoted-printable")
    for file in message.files:
        maintype, _, subtype = file.media_type.partition("/")
        charset = {"charset": "utf-8"} if maintype == "text" else {}
        mail.add_attachment(file.data, maintype=maintype, subtype=subtype, filename=file.name, params=charset)
    return mail.as_bytes()

"""Sorts a mail's MIME parts into its text, its attachments and the mails that it encloses."""

import base64
import re
from dataclasses import dataclass, field
from email.message import Message as Mail
from typing import Any, cast

from markdownify import MarkdownConverter

from superagent.connectors.records import Attachment
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.mail import decoding
from superagent.util.text import clip

_MAX_BODY_CHARS = 200_000
_SIGNATURES = ("pkcs7-signature", "pgp-signature")
_BODY_TYPES = ("text/plain", "text/html", "text/enriched")
"""The types that can be a mail's text, in order of preference."""


@dataclass
class Content:
    text: str = ""
    """The text that a mail client shows, as Markdown."""
    attachments: list[Attachment] = field(default_factory=list)
    enclosed: list[Mail] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """The names of the parts that could not be decoded."""


class _Markdown(MarkdownConverter):
    def convert_div(self, el: Any, text: str, parent_tags: set[str]) -> str:
        # Webmail writes each line as a div, and indents it with no-break spaces.
        return "\n" + text.strip(" \n") + "\n"

    def convert_br(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return "\n" + text

    def convert_title(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return ""


def read(part: Mail, first: bool = True) -> Content:
    """Reads a mail or one of its parts. `first` says that no other part is shown before it."""
    try:
        if part.get_content_maintype() == "multipart" and part.is_multipart():
            return _read_multipart(part, first)
        return _read_single(part, first)
    except Exception:  # Decoders fail in many ways, and one bad part must not cost the others.
        return Content(unreadable=[f"a part of type {decoding.one_line(part.get_content_type())[:100]}"])


def _read_multipart(part: Mail, first: bool) -> Content:
    children = cast(list[Mail], part.get_payload())
    alternatives = part.get_content_subtype() == "alternative"
    if alternatives:
        children = sorted(children, key=lambda child: child.get_content_type() != _BODY_TYPES[0])
    contents = [read(child, first and (alternatives or not index)) for index, child in enumerate(children)]
    texts = [content.text.strip("\n") for content in contents if content.text.strip()]
    return Content(
        clip("\n\n".join(texts[:1] if alternatives else texts), _MAX_BODY_CHARS),
        [attachment for content in contents for attachment in content.attachments],
        [mail for content in contents for mail in content.enclosed],
        [name for content in contents for name in content.unreadable],
    )


def _read_single(part: Mail, first: bool) -> Content:
    media_type = part.get_content_type()
    name = _file_name(part)
    if media_type.endswith(_SIGNATURES):
        return Content()
    if media_type in ("message/rfc822", "message/global") or name.lower().endswith(".eml"):
        return Content(enclosed=[_enclosed(part)])
    # A multipart whose boundary never appears has no parts, so its content is shown as text.
    is_text = media_type in _BODY_TYPES or part.get_content_maintype() == "multipart"
    if is_text and part.get_content_disposition() != "attachment" and (first or not name):
        return Content(_markdown(part))

    name = name or "attachment"
    if part.get_content_maintype() == "text":
        return Content(attachments=[Attachment(name, media_type, _text(part).encode())])
    if File(name, location="").is_text:
        return Content(attachments=[Attachment(name, "text/plain", _text(part).encode())])
    return Content(attachments=[Attachment(name, media_type, _bytes(part))])


def _file_name(part: Mail) -> str:
    return re.split(r"[/\\]", decoding.header(part.get_filename("")))[-1][-200:].lstrip(".")


def _enclosed(part: Mail) -> Mail:
    if not part.is_multipart():
        return decoding.load(_bytes(part))
    mail = cast(Mail, part.get_payload(0))
    # MIME forbids base64 here, so the parser does not undo it, but some clients use it.
    if part.get("content-transfer-encoding", "").lower() == "base64" and not mail.keys():
        return decoding.load(base64.b64decode(_bytes(mail)))
    return mail


def _markdown(part: Mail) -> str:
    text = clip(_text(part), _MAX_BODY_CHARS).replace("\r\n", "\n").replace("\0", "")
    if part.get_content_subtype() == "html":
        converter = _Markdown(escape_asterisks=False, escape_underscores=False, heading_style="atx", strip=["img"])
        return converter.convert(text).replace("\xa0", " ")
    if str(part.get_param("format")).lower() == "flowed":
        return _unflow(text, joint="" if str(part.get_param("delsp")).lower() == "yes" else " ")
    return text


def _unflow(text: str, joint: str) -> str:
    """Joins the lines that `format=flowed` (RFC 3676) wrapped, except quoted ones, and removes its added spaces."""
    pieces = []
    for line in text.split("\n"):
        wrapped = line.endswith(" ") and line.strip() not in ("", "--") and not line.startswith(">")
        pieces.append(line.removeprefix(" ")[:-1] + joint if wrapped else line.removeprefix(" ") + "\n")
    return "".join(pieces)


def _text(part: Mail) -> str:
    return decoding.text(_bytes(part), part.get_content_charset(""))


def _bytes(part: Mail) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""

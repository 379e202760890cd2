"""Parses the bytes of a mail, and decodes its headers and text, as leniently as mail clients do."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message as Mail
from email.parser import BytesParser
from email.policy import Compat32

import webencodings

_MAX_HEADER_CHARS = 4000


class _Lenient(Compat32):
    """The standard library's older rules, which accept unquoted file names and boundaries that the newer cut short."""

    charset = "windows-1252"
    """What the raw bytes of a header are read as, if they are not UTF-8."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        value = self._decoded(re.sub(r"\r?\n", "", value).strip())[:_MAX_HEADER_CHARS]
        match name.lower():
            case "content-type":  # Some clients leave out the semicolon after the type.
                return re.sub(r"^([\w.+-]+/[\w.+-]+)\s+(?=[\w(])", r"\1; ", value)
            case "content-transfer-encoding":  # Others put quotes, a semicolon or a comment around the name.
                return re.split(r'[\s;("]', value.lstrip('"'))[0]
        return value

    def _decoded(self, value: str) -> str:
        raw = value.encode(errors="surrogateescape")
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return text(raw, self.charset)


def load(data: bytes, headers_only: bool = False) -> Mail:
    mail = BytesParser(policy=_Lenient()).parsebytes(data, headers_only)
    # A client that leaves its headers unencoded writes them in the charset of the body.
    charset = next(filter(None, mail.get_charsets()), "us-ascii")
    if charset not in ("us-ascii", "utf-8"):
        for part in mail.walk():
            part.policy = part.policy.clone(charset=charset)  # type: ignore[call-arg]
    return mail


def text(data: bytes, charset: str) -> str:
    # Mail that says us-ascii, gb2312 or iso-8859-1 is often written in a superset, which browsers allow for too.
    label = re.split(r"[\s*]", charset.strip("'\" "))[0].replace("us-ascii", "utf-8")
    return webencodings.decode(data, webencodings.lookup(label) or webencodings.UTF8)[0]


def header(value: str) -> str:
    """Returns a header's text on one line, with its encoded words decoded."""
    # The library passes other text through unchanged only if each character stands for one byte.
    raw = value.encode(errors="surrogateescape")
    try:
        pieces = decode_header(raw.decode("latin-1"))
    except HeaderParseError:
        return one_line(value)
    return one_line("".join(text(raw if isinstance(piece, str) else piece, label or "") for piece, label in pieces))


def one_line(value: str) -> str:
    # The parser leaves raw UTF-8 in a header as surrogate escapes.
    value = value.encode(errors="surrogateescape").decode(errors="replace")
    return " ".join("".join(char if char.isprintable() else " " for char in value).split())

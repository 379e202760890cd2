"""Changes the text of a file and keeps the rest as it is: its encoding, byte order mark and line ends."""

import codecs
import re
from dataclasses import dataclass
from typing import Self

from superagent.util.errors import Refused

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r?\n")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class TextFile:
    path: str
    text: str
    """Bytes that are not valid in the encoding stand here as surrogates, and are written back unchanged."""
    mark: bytes
    encoding: str
    line_end: str

    @classmethod
    def of(cls, path: str, data: bytes, declared_encoding: str, declared_crlf: bool) -> Self:
        """The encoding is that of the byte order mark, or else the one that `.gitattributes` declares, or UTF-8."""
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        encoding = _MARKS.get(mark) or declared_encoding.upper().removesuffix("-BOM") or "utf-8"
        try:
            text = data[len(mark) :].decode(encoding, "surrogateescape")
        except (LookupError, UnicodeDecodeError):
            raise Refused(f"{path} cannot be read as {encoding}. Work on it with bash.") from None
        crlf = text.count("\r\n")
        lines = text.count("\n")
        return cls(path, text, mark, encoding, "\r\n" if (2 * crlf > lines if lines else declared_crlf) else "\n")

    @property
    def shown(self) -> str:
        if "\0" in self.text:
            raise Refused(f"{self.path} is not text. Look at it with bash.")
        return _UNDECODED.sub("\ufffd", self.text)

    def edited(self, old: str, new: str) -> tuple[bytes, int]:
        """Returns the file with `old` replaced, and the line where that was. A line end in `old` matches any kind."""
        pattern = r"\r?\n".join(map(re.escape, _LINE_END.split(old))).replace("\ufffd", "[\ufffd\udc80-\udcff]")
        found = list(re.finditer(pattern, self.text))
        if not found:
            raise Refused(
                f"`old` is not in {self.path}. Read the place again and copy it exactly, with its indentation."
            )
        if len(found) > 1:
            raise Refused(
                f"`old` is in {self.path} {len(found)} times. Add the lines around it, so that it fits one place."
            )
        start, end = found[0].span()
        ends = _LINE_END.findall(found[0][0])
        after = _LINE_END.search(self.text, end)
        following = after[0] if after else self.line_end
        nearest = ends[-1] if ends else following
        # Line for line, the new text gets the ends of the old, which matters in a file that has both kinds.
        remaining = iter(ends)
        undecoded = iter(_UNDECODED.findall(found[0][0]))
        new = re.sub(
            "\ufffd", lambda same: next(undecoded, same[0]), _LINE_END.sub(lambda _: next(remaining, nearest), new)
        )
        if _UNDECODED.search(self.text) and not _UNDECODED.sub("", new).isascii():
            raise Refused(f"{self.path} is not UTF-8, so only ASCII can be added to it here. Edit it with bash.")
        return self._encoded(self.text[:start] + new + self.text[end:]), self.text.count("\n", 0, start) + 1

    def replaced(self, content: str) -> bytes:
        """Returns new content in this file's form. Content that has a CRLF of its own keeps its line ends."""
        content = content.removeprefix("\ufeff") if self.mark else content
        if self.text.endswith("\n") and content and not content.endswith("\n"):
            content += "\r\n" if "\r\n" in content else "\n"
        return self._encoded(content if "\r\n" in content else content.replace("\n", self.line_end))

    def _encoded(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise Refused(f"{self.path} is in {self.encoding}, which lacks {text[error.start]!a}.") from None

"""Turns the text files and images on a chat message into Attachments, and says why it leaves out any other file."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from superagent.connectors.records import MAX_ATTACHMENT_BYTES, Attachment
from superagent.connectors.sources.markup import well_formed
from superagent.util import pictures

TOO_LARGE = f"larger than {MAX_ATTACHMENT_BYTES // 1_000_000} MB"
_UNREADABLE = "neither text nor an image"

# Chats call most of these `application/octet-stream`, or give no type at all.
_TEXT_SUFFIXES = frozenset(
    {".log", ".txt", ".out", ".err", ".trace", ".md", ".diff", ".patch", ".csv", ".json", ".jsonl", ".har", ".xml"}
    | {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".sql", ".sh", ".py", ".js", ".ts", ".go", ".rs", ".java"}
)


class LeftOut(Exception):
    """A file cannot be attached. The error's text is the reason, which is shown in the message."""


@dataclass(frozen=True)
class File:
    """Describes a file on a message before it is downloaded."""

    name: str
    location: str
    """The URL or id by which the file's Source downloads it."""
    media_type: str = ""
    size: int = 0

    @property
    def is_text(self) -> bool:
        return self.media_type.startswith("text/") or self._suffix in _TEXT_SUFFIXES

    @property
    def is_image(self) -> bool:
        return self.media_type in pictures.MEDIA_TYPES or self._suffix in pictures.SUFFIXES

    @property
    def _suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


@dataclass(frozen=True)
class Download:
    data: bytes
    media_type: str


Fetch = Callable[[File], Awaitable[Download]]


async def attach(file: File, fetch: Fetch) -> Attachment:
    """Downloads a text file or an image, or raises `LeftOut`."""
    if not (file.is_text or file.is_image):
        raise LeftOut(_UNREADABLE)
    if file.size > MAX_ATTACHMENT_BYTES:
        raise LeftOut(TOO_LARGE)
    download = await fetch(file)
    if file.is_text:
        data = download.data.decode("utf-8-sig", errors="replace").encode()
        if len(data) > MAX_ATTACHMENT_BYTES:
            raise LeftOut(TOO_LARGE)
        return Attachment(well_formed(file.name), "text/plain", data)
    if media_type := pictures.media_type_of(download.data):
        return Attachment(well_formed(file.name), media_type, download.data)
    raise LeftOut(_UNREADABLE)

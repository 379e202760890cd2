"""Downloads the files that people uploaded with an issue, a pull request or their comments."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

from superagent.connectors.records import MAX_ATTACHMENTS, Attachment, Incoming
from superagent.connectors.sources.attachments import Download, File, LeftOut, attach
from superagent.connectors.sources.download import download
from superagent.connectors.sources.parsed import left_out

FILE_NAME = r"(?!\.)(?:[\w.+~-]|%(?!2[Ff]|2[Ee]|5[Cc])[0-9A-Fa-f]{2})+(?<!\.)"
"""This matches the last segment of an upload's URL, and nothing that could lead out of its folder."""


def file_at(url: str) -> File:
    """Describes the upload at a URL. One without a suffix is taken for an image until its bytes show otherwise."""
    name = unquote(url.rpartition("/")[2])
    return File(name, url, "" if "." in name else "image/png")


async def attached(
    texts: Sequence[Incoming], uploads: Mapping[str, Sequence[File]], token: str | None
) -> tuple[list[Incoming], tuple[Attachment, ...]]:
    """Returns the texts with a line about each of their files, and the first files that are text or images.

    `uploads` holds the files by the key of their text.
    """
    files = {file.location: file for text in texts for file in uploads.get(text.key, ())}
    chosen = [file for file in files.values() if file.is_text or file.is_image][:MAX_ATTACHMENTS]

    async def take(file: File) -> Attachment | LeftOut:
        if file not in chosen and (file.is_text or file.is_image):
            return LeftOut(f"more than {MAX_ATTACHMENTS} files")
        try:
            return await attach(file, lambda file: _fetch(file, token))
        except LeftOut as reason:
            return reason

    attachments: dict[str, Attachment] = {}
    notes = {}
    for file, result in zip(files.values(), await asyncio.gather(*map(take, files.values())), strict=True):
        if isinstance(result, LeftOut):
            notes[file.location] = left_out(file, str(result))
            continue
        name = result.name
        while name in attachments:
            name = f"{len(attachments) + 1}-{name}"
        attachments[name] = replace(result, name=name)
        notes[file.location] = f"[Attached: {name}]"

    def noted(text: Incoming) -> Incoming:
        lines = dict.fromkeys(notes[file.location] for file in uploads.get(text.key, ()))
        return replace(text, text="\n".join([text.text, *lines]).strip())

    return list(map(noted, texts)), tuple(attachments.values())


async def _fetch(file: File, token: str | None) -> Download:
    served = await download(file.location, token)
    if served.media_type == "text/html":
        raise LeftOut("the forge answered with a web page")
    return served

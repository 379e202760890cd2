"""Takes the files that a Task wants to show out of its sandbox, and checks them before anything stores them."""

import asyncio
import re
from collections.abc import Sequence

from superagent.connectors.records import MAX_ATTACHMENT_BYTES, Attachment
from superagent.execution import shell_and_files
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.proof.verdict import Picture
from superagent.publishing import litter
from superagent.util import pictures
from superagent.util.credentials import redact
from superagent.util.errors import Refused

_LONGEST_NAME = 80


async def take(workspace: Workspace, paths: Sequence[str]) -> tuple[Attachment, ...]:
    """Returns the files at these paths, or raises `Refused` if one of them may not be shown."""
    files = []
    for number, path in enumerate(dict.fromkeys(paths)):
        data = await shell_and_files.first_bytes(workspace, f"file-{number}", path, MAX_ATTACHMENT_BYTES + 1)
        files.append(await asyncio.to_thread(checked, path.rpartition("/")[2], data))
    return tuple(files)


async def take_for_a_forge(workspace: Workspace, paths: Sequence[str]) -> tuple[Attachment, ...]:
    """Also refuses files that hold what people have said in private."""
    files = await take(workspace, paths)
    await workspace.read(privacy.check_files, files)
    return files


async def of_proof(left: Sequence[Picture], side: str) -> tuple[Attachment, ...]:
    """Returns the pictures of one side of a Proof, without the files that only have a picture's name."""
    real = [picture for picture in left if picture.when == side and pictures.media_type_of(picture.data)]
    return tuple([await asyncio.to_thread(checked, picture.name, picture.data) for picture in real])


def checked(name: str, data: bytes) -> Attachment:
    """Returns a file as it may be shown, under a name that is plain text in any markup, or raises `Refused`."""
    if not data:
        raise Refused(f"{name} is empty.")
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise Refused(f"{name} is larger than {MAX_ATTACHMENT_BYTES // 1_000_000} MB. Give only the part that matters.")
    picture_type = pictures.media_type_of(data)
    if not picture_type and b"\0" in data:
        raise Refused(f"{name} is neither a picture nor plain text, so it cannot be checked for secrets.")
    text = data.decode(errors="surrogateescape")
    litter.refuse_secret_file(name, text)
    plain_name = re.sub(r"[^\w.-]+", "_", name)[-_LONGEST_NAME:]
    if picture_type:
        return Attachment(plain_name, picture_type, data)
    return Attachment(plain_name, "text/plain", redact(text).encode(errors="surrogateescape"))

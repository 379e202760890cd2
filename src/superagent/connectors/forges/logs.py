"""Cuts a CI log down to the part that says what went wrong."""

import re
from collections.abc import AsyncIterator

from superagent.util.terminal import as_shown

_KEPT_BYTES = 256_000
_MAX_LINES = 60
_MAX_CHARS = 6_000
_TIMESTAMP = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z(?: [0-9a-f]{2}[OE][ +]?| ?)"
)  # GitLab also names the stream.
_SECTION = re.compile(r"section_(?:start|end):\d+:[\w.-]+(?:\[[^]\n]*\])?\r?")


async def end_of_log(chunks: AsyncIterator[bytes]) -> str:
    tail = b""
    async for chunk in chunks:
        tail = (tail + chunk)[-_KEPT_BYTES:]
    written = _SECTION.sub("", tail.decode(errors="replace")).split("\n")
    lines = as_shown("\n".join(_TIMESTAMP.sub("", line) for line in written)).splitlines()
    # After the last error, an Actions runner logs only how it cleans up.
    errors = [number for number, line in enumerate(lines, 1) if line.startswith("##[error]")]
    return "\n".join(lines[: max(errors, default=len(lines))][-_MAX_LINES:])[-_MAX_CHARS:].strip()

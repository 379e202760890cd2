"""Cuts a shell script into the commands that it runs one after another."""

import re
import subprocess
from collections.abc import Iterator
from functools import lru_cache

_MAY_GO_ON = re.compile(r"""['"`({]|<<|[|&]$|\b(?:if|for|while|until|case)\b""")
_IS_A_CONDITION = re.compile(r"^(?:\[|test |! )|\|\||&$")


def commands(script: str) -> Iterator[str]:
    """Yields each simple command. A loop, a condition or a here-document stays whole."""
    lines = re.sub(r"[ \t]*\\\n\s*", " ", script.replace("\r\n", "\n")).splitlines()
    for line in _whole(lines, "\n"):
        if line and not line.startswith("#"):
            yield from [line] if _IS_A_CONDITION.search(line) else _whole(re.split(r" &&\s", line), " && ")


def words(command: str) -> list[str]:
    """Splits a command at its blanks, and leaves its quotes as they are."""
    return re.findall(r"""(?:"[^"]*"|'[^']*'|\$\([^)]*\)|\S)+""", command)


def _whole(pieces: list[str], joint: str) -> Iterator[str]:
    held: list[str] = []
    for piece in pieces:
        held.append(piece)
        if _is_complete(joint.join(held)):
            yield joint.join(held).strip()
            held = []
    if held:
        yield joint.join(held).strip()


@lru_cache(maxsize=2000)
def _is_complete(script: str) -> bool:
    if not _MAY_GO_ON.search(script):
        return True
    # It only parses. For a here-document without its end, it warns.
    parsed = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True, errors="replace")
    return not (parsed.returncode or parsed.stderr)

"""Secrets come from the environment, and whatever is logged or stored about an error is cleaned of them."""

import os
import re
import tempfile
from pathlib import Path

from superagent import network
from superagent.util.errors import Problem

_known: set[str] = set()
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SHORTEST = 8  # masking "x" or "test" would only garble the text around it


def secret(variable: str, purpose: str) -> str:
    """The value of a variable that must be set. `purpose` completes "Set it to ..."."""
    if value := optional_secret(variable):
        return value
    raise Problem(f"{variable} is not set. Set it to {purpose}.")


def optional_secret(variable: str) -> str | None:
    return keep_secret(os.environ.get(variable, "").strip()) or None


def keep_secret(value: str) -> str:
    """Have `redact` mask a value from now on."""
    if len(value) >= _SHORTEST:
        _known.add(value)
    return value


def save_secret(file: Path, text: str) -> None:
    """Replaces a file in one step, by one that only its owner can read."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(file)


def redact(text: str) -> str:
    for value in tuple(_known):
        text = text.replace(value, "***")
    return _URL_PASSWORD.sub("***", text)


def describe(error: BaseException) -> str:
    """One line about an error that is safe to show and to store."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error) if isinstance(error, Problem) else _in_plain_words(error)
    return " ".join(redact(text).split())[:600]


def _in_plain_words(error: BaseException) -> str:
    if network.is_failure(error):
        return network.explain(error)
    said = str(error) or str(error.__cause__ or "")
    return f"{type(error).__name__}: {said or 'it gave no reason. If that goes on, report it with `doctor --report`'}"

"""Measures, cleans and shortens text."""

import math
import re
from collections.abc import Sequence
from typing import Any

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
KANA = "\u3040-\u30ff"
_HAN = re.compile(f"[{HAN}]")
_KANA = re.compile(f"[{KANA}]")
_UNSPACED = re.compile(f"[{HAN}{KANA}\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]")
_ASSERTION = re.compile(r"^E  |AssertionError|Assertion .{0,200}failed|^--- FAIL|^not ok |panicked at", re.MULTILINE)
_ERROR = re.compile(r"^Traceback |^FAIL\b|\berror(?:\[\w+\])?: ", re.MULTILINE)


def encodable(text: str) -> str:
    """Replaces lone surrogates, such as half an emoji, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def encodable_json(value: Any) -> Any:
    """Does the same for all the text in a JSON value."""
    if isinstance(value, dict):
        return {encodable_json(key): encodable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encodable_json(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


def count_words(text: str) -> int:
    """Chinese and Japanese have no spaces, so their words are estimated from the usual length of one."""
    spaced = sum(any(map(str.isalnum, word)) for word in _UNSPACED.sub(" ", text).split())
    return spaced + math.ceil(len(_HAN.findall(text)) / 1.7 + len(_KANA.findall(text)) / 2.5)


def estimate_tokens(text: str) -> int:
    """Returns an estimate that is on the high side for any script and any tokenizer."""
    return len(text.encode(errors="replace")) // 3 + 1


def one_line(text: str, limit: int = 120) -> str:
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def clip(text: str, limit: int, hint: str = "") -> str:
    """Shortens a text by leaving out its middle. It keeps more of the end, since that is where errors are."""
    if len(text) <= limit:
        return text
    head = limit // 3
    tail = limit - limit // 3
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out{hint and '; ' + hint} …]\n{text[-tail:]}"


def clip_output(text: str, limit: int) -> str:
    """Shortens a command's output like `clip`, but keeps the lines around the first failures in its middle.

    Failed assertions get the room if there are any, since a suite that passes may log many errors too.
    """
    if len(text) <= limit:
        return text
    head = limit // 5
    tail = 2 * limit // 5
    room = 2 * limit // 5
    kept = []
    end = 0
    pattern = _ASSERTION if _ASSERTION.search(text, head, len(text) - tail) else _ERROR
    for failure in pattern.finditer(text, head, len(text) - tail):
        if failure.start() >= end and room > 0:
            start = max(end, text.rfind("\n", 0, max(0, failure.start() - 200)) + 1, failure.start() - 400)
            end = min(failure.start() + min(room, 1200), len(text) - tail)
            kept.append(text[start:end])
            room -= end - start
    if not kept:
        return clip(text, limit)
    return "\n[…]\n".join([text[:head], *kept, text[-tail:]])


def shares(sizes: Sequence[int], room: int) -> list[int]:
    """Divides room among texts of these sizes. Short ones get all that they need, and long ones share the rest."""
    given = [0] * len(sizes)
    for place, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], room // (len(sizes) - place))
        room -= given[index]
    return given


def fenced(text: str, language: str = "") -> str:
    """Returns a Markdown code block that its content cannot close, so none of it can pass for our words."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def some(names: Sequence[str]) -> str:
    """Lists the first five names, and says if there are more."""
    return ", ".join(names[:5]) + (" and more" if len(names) > 5 else "")

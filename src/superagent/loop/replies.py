"""Makes a model's reply fit to be stored, carried out and sent back, however sloppily it was written."""

import json
import re
import uuid
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any, TypeVar

from pydantic_ai import messages as m

from superagent.util.text import encodable_json

_NO_TEXT = "(no text)"
T = TypeVar("T", m.ModelResponse, m.ModelResponsePart)
_THOUGHTS = re.compile(r"\A.*?</think(?:ing)?>", re.DOTALL)
_WRAPPING = re.compile(r"(?:\s|,|;|</?tool_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|```(?:json|tool_code)?)*")
_MARKUP = re.compile(r"<[｜|]+ ?(?:DSML|tool)|</?(?:tool_calls?|function_calls|invoke)\b|<function=|\[TOOL_CALLS\]")


def tidied(reply: m.ModelResponse, tools: Collection[str], earlier: Iterable[m.ModelMessage]) -> m.ModelResponse:
    reply = _sendable(_encodable(replace(reply, parts=[_encodable(part) for part in reply.parts])))
    parts = list(reply.parts)
    if not reply.tool_calls and reply.finish_reason != "length" and (calls := _calls_in(reply.text or "", tools)):
        parts = [*(part for part in parts if not isinstance(part, m.TextPart)), *calls]
    used = {
        call.tool_call_id for message in earlier if isinstance(message, m.ModelResponse) for call in message.tool_calls
    }
    for number, part in enumerate(parts):
        if isinstance(part, m.ToolCallPart):
            if not part.tool_call_id or part.tool_call_id in used:
                parts[number] = replace(part, tool_call_id=_new_id())
            used.add(part.tool_call_id)
    return replace(reply, parts=parts)


def _sendable(reply: m.ModelResponse) -> m.ModelResponse:
    """Gives a reply that holds only reasoning some text. Providers refuse a history that has one without."""
    if reply.tool_calls or (reply.text or "").strip():
        return reply
    # OpenAI ties each item of reasoning to the item that followed it, so there the reasoning has to go.
    kept = [part for part in reply.parts if isinstance(part, m.ThinkingPart) and not (part.id or "").startswith("rs_")]
    return replace(reply, parts=[*kept, m.TextPart(_NO_TEXT)])


def prose_of(reply: m.ModelResponse) -> str:
    return (reply.text or "").removeprefix(_NO_TEXT)


def holds_a_call_as_text(prose: str, tools: Collection[str]) -> bool:
    named = re.findall(r"""["'](?:name|tool|function)["']\s*:\s*["'](\w+)["']""", prose)
    return bool(_MARKUP.search(prose)) or any(name in tools for name in named)


def _calls_in(text: str, tools: Collection[str]) -> list[m.ToolCallPart]:
    """Returns the calls in a text that is nothing but well-formed calls. Any other text is ambiguous."""
    text = _THOUGHTS.sub("", text)
    at = 0
    found = list[Any]()
    try:
        while (at := _skip_wrapping(text, at)) < len(text):
            value, at = json.JSONDecoder(strict=False).raw_decode(text, at)
            found += value if isinstance(value, list) else [value]
        written = [call.get("function", call) for call in found]
        calls = [(call["name"], call["arguments" if "arguments" in call else "parameters"]) for call in written]
        if all(name in tools and isinstance(arguments, dict | str) for name, arguments in calls):
            return [m.ToolCallPart(name, encodable_json(arguments), _new_id()) for name, arguments in calls]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    return []


def _skip_wrapping(text: str, at: int) -> int:
    match = _WRAPPING.match(text, at)
    return match.end() if match else at


def _encodable(value: T) -> T:
    texts = {
        member.name: text for member in fields(value) if isinstance(text := getattr(value, member.name), str | dict)
    }
    whole = encodable_json(texts)
    return value if whole == texts else replace(value, **whole)


def _new_id() -> str:
    return f"call_{uuid.uuid4().hex[:20]}"

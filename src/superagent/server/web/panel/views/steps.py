"""Shows a Worker's tool calls as what they are: commands, edits and the like."""

from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

from superagent.loop import transcript
from superagent.loop.tool import parse_arguments
from superagent.store.tables import Entry
from superagent.util.errors import Refused

_LONGEST_COMPARED_CHARS = 20_000


@dataclass(frozen=True)
class Action:
    verb: str
    subject: str
    """What it acts on, such as a command or a path."""
    text: str = ""
    diff: str = ""


def actions_of(entry: Entry) -> list[Action]:
    return [_action(tool, arguments) for tool, arguments in transcript.calls_of(entry)]


def _action(tool: str, raw_arguments: str) -> Action:
    try:
        arguments = parse_arguments(raw_arguments)
    except Refused:
        return Action(tool, "with arguments that cannot be read", raw_arguments)
    match tool, arguments:
        case "bash", {"command": str(command)}:
            return Action("$", command, command)
        case "start", {"command": str(command)} if command:
            return Action("start", command, command)
        case "write", {"path": str(path), "content": str(content)}:
            return Action("write", path, content)
        case "edit", {"path": str(path), "old": str(old), "new": str(new)}:
            return Action("edit", path, diff=_diff(path, old, new))
    values = {name: _as_text(value) for name, value in arguments.items() if value}
    subject = " · ".join(list(values.values())[:2])
    return Action(tool, subject, "\n".join(f"{name}: {value}" for name, value in values.items()))


def _diff(path: str, old: str, new: str) -> str:
    sides = [text[:_LONGEST_COMPARED_CHARS].splitlines() for text in (old, new)]
    hunks = list(unified_diff(sides[0], sides[1], lineterm=""))[2:]
    return "\n".join([f"diff --git a/{path} b/{path}", *hunks])


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, dict):
        return " ".join(map(_as_text, value.values()))
    return str(value)

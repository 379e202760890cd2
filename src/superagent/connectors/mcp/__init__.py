"""Talks to MCP servers. Their SDK is an extra, so call `require_sdk` before importing `connection`."""

from dataclasses import dataclass, field
from importlib.util import find_spec

from superagent.util.errors import Problem
from superagent.util.pictures import Picture


@dataclass
class Answer:
    text: str
    failed: bool = False
    pictures: list[Picture] = field(default_factory=list)


def require_sdk() -> None:
    if not find_spec("mcp"):
        raise Problem("mcp is not installed. Install superagent with its extra `mcp`.")

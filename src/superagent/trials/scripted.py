"""A chat-completions endpoint that a function answers. The demo, the tests and the benchmarks share it.

It is as strict as DeepSeek's, and keeps a prefix cache as that does. It shows that the machinery holds, and never that
the prompts are good. It tells Roles by their tools, and knows no wording but that of `util/phrases.py`.
"""

import inspect
import itertools
import json
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from superagent.server import http_server
from superagent.util import phrases
from superagent.util.concurrency import first_of

_ROLE_BY_TOOL = {"spawn": "router", "verdict": "reviewer", "nudge": "watchdog", "flag": "screen"}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] | str


def call(name: str, /, **arguments: Any) -> Call:
    return Call(name, arguments)


@dataclass(frozen=True)
class Reply:
    calls: list[Call] = field(default_factory=list)
    text: str = ""
    finish_reason: str = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Shown:
    """A Trigger as a request shows it."""

    id: str
    explicit: bool
    kind: str
    sender: str
    room: str
    text: str


@dataclass
class Request:
    body: dict[str, Any]
    size: int
    """The size of the body in bytes."""
    arrived: float
    """When it arrived, by `time.perf_counter`, before its body was read."""
    tokens: int = 0
    cached_tokens: int = 0

    @property
    def messages(self) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = self.body["messages"]
        return messages

    @cached_property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @cached_property
    def role(self) -> str:
        return next((role for tool, role in _ROLE_BY_TOOL.items() if tool in self.tools), "worker")

    @cached_property
    def text(self) -> str:
        return "\n".join(map(_text_of, self.messages))

    @cached_property
    def news(self) -> str:
        """What has come since the model last spoke."""
        newest = itertools.takewhile(lambda message: message["role"] in ("user", "tool"), reversed(self.messages))
        return "\n".join(map(_text_of, reversed(list(newest))))

    @property
    def step(self) -> int:
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def title(self) -> str:
        """The title of a Worker's Task."""
        heading = re.search(phrases.TASK.pattern(id=r"task-\d+") + "$", _text_of(self.messages[1]), re.M)
        return heading["title"] if heading else ""

    @property
    def is_subtask(self) -> bool:
        return re.search(f"^# {phrases.SUBTASK.pattern()}$", self.text, re.M) is not None

    @property
    def job_runs_on(self) -> bool:
        """Whether the last thing that the model was told is that a Job goes on in the background."""
        return re.search(phrases.STILL_RUNNING.pattern() + r"\Z", self.news) is not None

    @property
    def triggers(self) -> list[Shown]:
        heading = phrases.TRIGGER.pattern(id=r"trigger-\d+", standing="explicit |inferred ", kind=r"\w+", room=r"\S+")
        found = re.finditer(rf"^{heading}\n(?P<fence>`{{3,}})\n(?P<text>(?s:.*?))\n(?P=fence)$", self.news, re.M)
        return [
            Shown(
                match["id"],
                match["standing"] == "explicit ",
                match["kind"],
                match["speaker"],
                match["room"],
                match["text"],
            )
            for match in found
        ]

    @property
    def reports(self) -> list[str]:
        heading = phrases.REPORT.pattern(id=r"report-\d+")
        return [match["id"] for match in re.finditer(f"^{heading}$", self.news, re.M)]


Answer = Reply | Call | list[Call] | str
Script = Callable[[Request], Answer | Awaitable[Answer]]


class Endpoint:
    def __init__(self, script: Script, context_tokens: int = 1_000_000) -> None:
        self.script = script
        self.context_tokens = context_tokens
        self.invalid: list[str] = []
        """The reason for each request that it has refused as invalid."""
        self._prefixes: set[int] = set()
        self._numbers = itertools.count(1)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[str]:
        """Serves the endpoint on loopback, and yields its `base_url`."""
        async with http_server.serving(self, http_server.bind("127.0.0.1", 0)) as url:
            yield f"{url}/v1"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hung_up() -> None:
            await receive()

        arrived = time.perf_counter()
        try:
            raw = await HttpRequest(scope, receive).body()
        except ClientDisconnect:
            return
        if response := await first_of(self._respond(Request(json.loads(raw), len(raw), arrived)), hung_up()):
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        if fault := _fault(request):
            self.invalid.append(fault)
            return _error(400, fault)
        self._count_tokens(request)
        if request.tokens > self.context_tokens:
            return _error(400, f"This model's maximum context length is {self.context_tokens} tokens.")
        answer = self.script(request)
        reply = as_reply(await answer if inspect.isawaitable(answer) else answer)
        if reply.status != 200:
            return _error(reply.status, reply.text, reply.headers)
        return Response(json.dumps(self._completion(request, reply)), media_type="application/json")

    def _count_tokens(self, request: Request) -> None:
        prefix = 0
        for part in [request.body.get("tools"), *request.messages]:
            text = repr(part)
            request.tokens += len(text) // 4
            prefix = hash((prefix, text))
            if prefix in self._prefixes:
                request.cached_tokens = request.tokens
            self._prefixes.add(prefix)

    def _completion(self, request: Request, reply: Reply) -> dict[str, Any]:
        number = next(self._numbers)
        message: dict[str, Any] = {"role": "assistant", "content": reply.text, "reasoning_content": "(scripted)"}
        for index, tool_call in enumerate(reply.calls):
            arguments = tool_call.arguments if isinstance(tool_call.arguments, str) else json.dumps(tool_call.arguments)
            function = {"name": tool_call.name, "arguments": arguments}
            message.setdefault("tool_calls", []).append(
                {"id": f"call_{number}_{index}", "type": "function", "function": function}
            )
        written = len(json.dumps(message)) // 4
        ending = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
        return {
            "id": f"scripted-{number}",
            "object": "chat.completion",
            "created": 1_800_000_000,
            "model": request.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {
                "prompt_tokens": request.tokens,
                "completion_tokens": written,
                "total_tokens": request.tokens + written,
                "prompt_cache_hit_tokens": request.cached_tokens,
                "prompt_tokens_details": {"cached_tokens": request.cached_tokens},
            },
        }


def as_reply(answer: Answer) -> Reply:
    if isinstance(answer, Reply):
        return answer
    return Reply(text=answer) if isinstance(answer, str) else Reply([answer] if isinstance(answer, Call) else answer)


def _fault(request: Request) -> str:
    open_calls: set[str] = set()
    for message in request.messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in open_calls:
                return "A message with the role 'tool' must answer a preceding call."
            open_calls.remove(message["tool_call_id"])
        elif open_calls:
            break
        elif message["role"] == "assistant":
            open_calls = {tool_call["id"] for tool_call in message.get("tool_calls", ())}
            if request.body["model"].startswith("deepseek") and not message.get("reasoning_content"):
                return "The reasoning_content in thinking mode must be passed back."
            if not open_calls and message.get("content") is None:
                return "An assistant message needs content or tool_calls."
    return "Each tool call must be followed by its result." if open_calls else ""


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "[image]") for part in content)


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, status, headers)

"""The built-in chat in a terminal. What the agent says appears above the prompt, which stays usable."""

import contextlib
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from superagent.cli.client import Client
from superagent.cli.common import printable
from superagent.util.errors import Problem

HELP = (
    "What you type is addressed to the agent. /aside TEXT says it in passing, /reply TEXT answers on the thread that "
    "was last heard from, /stop stops the work there, and Ctrl-D leaves."
)
_POLL_SECONDS = 0.3
_LAST_ANSWER_SECONDS = 10
_ON_THE_THREAD = ("/stop", "/status", "/budget", "/approve", "/reject")


class Room:
    def __init__(self, client: Client, name: str, sender: str = "") -> None:
        self._client = client
        self._name = name
        self._sender = sender
        self._seen = "0"
        self.thread = ""

    def say(self, text: str, addressed: bool = True, thread: str = "") -> str:
        key = uuid.uuid4().hex[:12]
        self.thread = thread or key
        body = {"key": key, "room": self._name, "text": text, "thread": self.thread, "addressed": addressed}
        return str(self._client.call("POST", "triggers", **body, sender=self._sender or None)["id"])

    def news(self) -> list[dict[str, Any]]:
        messages = self._client.list(f"rooms/{quote(self._name, safe='')}/messages", after=self._seen)
        self._seen = messages[-1]["id"] if messages else self._seen
        return messages

    def answers(self, trigger: str) -> Iterator[str]:
        self._seen = trigger
        while True:
            yield from (
                message["text"] for message in self.news() if message["from_agent"] and message["thread"] == self.thread
            )
            time.sleep(_POLL_SECONDS)


def converse(client: Client, room: Room) -> None:
    typed: set[str] = set()
    unanswered: set[str] = set()
    leaving = threading.Event()
    turn = threading.Lock()

    def show(messages: list[dict[str, Any]]) -> None:
        for message in messages:
            if message["id"] not in typed:
                print(printable(f"{message['sender']}: {message['text']}\n\n{message['details']}".strip()), flush=True)
                for file in message["files"]:
                    print(printable(f"[In the panel: {file['name']}]"), flush=True)
            if message["from_agent"]:
                room.thread = message["thread"]
                unanswered.discard(message["thread"])

    def follow() -> None:
        while not leaving.wait(_POLL_SECONDS):
            with turn, contextlib.suppress(Problem):  # The service may be restarting.
                show(room.news())

    show(room.news()[-10:])
    print(HELP, flush=True)
    threading.Thread(target=follow, daemon=True).start()
    for line in _lines():
        command, _, rest = line.partition(" ")
        text = rest if command in ("/aside", "/reply") else line
        addressed = command != "/aside"
        thread = room.thread if command == "/reply" or command in _ON_THE_THREAD else ""
        try:
            with turn:
                typed.add(room.say(text, addressed, thread))
                if addressed:
                    unanswered.add(room.thread)
        except Problem as problem:
            print(f"Not sent. {problem}", flush=True)
    if not sys.stdin.isatty():  # Input from a pipe ends before its answers come.
        while _is_busy(client, typed):
            time.sleep(_POLL_SECONDS)
        deadline = time.monotonic() + _LAST_ANSWER_SECONDS
        time.sleep(2 * _POLL_SECONDS)
        while unanswered and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    leaving.set()


def _is_busy(client: Client, typed: set[str]) -> bool:
    before = str(min((int(name.partition("-")[2]) for name in typed), default=1) - 1)
    unjudged = typed - {decision["trigger"] for decision in client.list("decisions", after=before)}
    return bool(unjudged) or any(
        t["trigger"] in typed and t["state"] in ("queued", "working") for t in client.list("tasks")
    )


def _lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(None, map(str.strip, sys.stdin))
        return
    from prompt_toolkit import PromptSession
    from prompt_toolkit.patch_stdout import patch_stdout

    session: PromptSession[str] = PromptSession("> ")
    with patch_stdout(), contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := session.prompt().strip():
                yield line

"""The interface of a Source, and the errors by which it tells the service what went wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from superagent.connectors.records import Attachment, CheckResult, Incoming, Message, Reaction
from superagent.util.errors import Problem

Cursor = dict[str, Any]
"""How far a Source has read, as JSON without secrets."""


class Accept(Protocol):
    async def __call__(self, triggers: Sequence[Incoming], cursor: Cursor | None = None, fault: str = "") -> None:
        """Store Triggers and the new cursor in one transaction. Acknowledge to the service only after this returns.

        Keys already stored are skipped. A call without Triggers says that the Source still hears its service.
        `fault` is shown as its health, for a Source that goes on although a part of its work fails.
        """


class Undeliverable(Problem):
    """The fault lasts, so the same request is never made again. All other faults pass, and no work is given up."""


class Rejected(Undeliverable):
    """The service understood a request and refused it. `code` is its status or its own name for the reason."""

    def __init__(self, code: str | int, text: str) -> None:
        super().__init__(text)
        self.code = code


class Unavailable(Problem):
    """The service failed to serve a request, which it may or may not have carried out."""


class Unreachable(Unavailable):
    """The service gave no answer at all, so other requests would fail too."""


class RetryLater(Problem):
    """The service certainly did not take an Effect, and said when to try again."""

    def __init__(self, seconds: float, reason: str = "rate limited") -> None:
        super().__init__(reason)
        self.seconds = seconds


class BadSignature(Exception):
    """A webhook request that the service did not sign."""


class BadPayload(Exception):
    """A signed webhook request that cannot be read."""


class NoWebhook(Exception):
    """The Source takes no webhooks, or has no secret to check them with."""


class Source:
    """A connection to one outside service, which yields Triggers and sends Effects.

    Every replica makes one as `Source(settings, clock)`, which must do no I/O. Only one replica at a time listens.
    """

    finds_what_it_sent = True
    """Whether an `uncertain` send can tell that the message has arrived before."""
    encloses_files = False
    """Whether `send` delivers a message's `files` with it, as a mail does."""

    def keep_secrets_in(self, folder: Path) -> None:
        """Is told where it may keep secrets that its service hands out. The folder may not exist yet."""

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        """Hand over Triggers until cancelled, starting with those missed since `cursor`, which is None the first time.

        Call `accept` once connected and then at least every two minutes. On any fault, raise: the service shows the
        cause and calls again after a pause. Return at once if there is nothing to listen to.
        """

    async def webhook(self, headers: Mapping[str, str], body: bytes, accept: Accept) -> dict[str, Any]:
        """Check and store one request, and return the JSON to answer with. Header names are in lower case."""
        raise NoWebhook

    async def send(self, message: Message, uncertain: bool) -> str:
        """Say something, and return the key that the sent message would have as a Trigger.

        Any error but `Undeliverable` and `RetryLater` leaves open whether it arrived: the next call is `uncertain`.
        """
        raise Undeliverable("this Source cannot send")

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        """Post a picture or a text file in a chat, where `send` would put the message, which has no text.

        Return its key as `send` does, or "" if the service gives none. After `Undeliverable`, a link is sent instead.
        """
        raise Undeliverable("this Source cannot send files")

    async def edit(self, sent: str, message: Message) -> None:
        """Give a message a new text, and notify nobody. `sent` is what `send` has returned for it.

        It is called only if the Source's settings class says that it `edits`. Doing it twice is harmless.
        """
        raise Undeliverable("this Source cannot edit")

    async def react(self, reaction: Reaction) -> None:
        """Mark a request as taken on. Doing it twice is harmless."""

    async def who_has_left(self, room: str, accounts: Sequence[str]) -> list[str]:
        """Return those of the accounts that are certainly no longer members of the room. It is called once an hour.

        A Source that hears of every departure, even of one during a downtime, need not have it.
        """
        return []

    async def check(self) -> list[CheckResult]:
        """Really try the credentials and scopes, and change nothing."""
        return []

    async def aclose(self) -> None:
        pass

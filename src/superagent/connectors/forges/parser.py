"""Turns a forge's JSON into Triggers, without I/O.

Issues, pull requests, comments and users have GitHub's shapes here, and a forge that differs translates its own. An
*item* is an issue or a pull request, and its `number` is its thread.

A key is made only of what the API's object and the webhook's payload both hold. That is why polling and webhooks
never double an event.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

from superagent.connectors.forges import markup
from superagent.connectors.records import Address, Incoming, TriggerKind
from superagent.util.credentials import describe
from superagent.util.text import some

Json = dict[str, Any]
ParserT = TypeVar("ParserT", bound="Parser")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""Reading JSON of an unexpected shape raises one of these."""

COMMIT_THREAD = "commit-"
REQUEST_KEY = "request"
NOBODY = "[forge]"
"""This stands in for the sender when no person is known to have caused an event. No account can have this name."""
GHOST: Json = {"login": "ghost"}
"""This stands in for a deleted account."""


class CiResult(Enum):
    PASSED = auto()
    FAILED = auto()
    UNDECIDED = auto()
    EXEMPT = auto()
    """The job counts neither way, such as one that was skipped."""


class Ask(Enum):
    """Tells the two ways apart in which a person can hand an item to the agent without writing to it."""

    ASSIGNMENT = auto()
    REVIEW = auto()


@dataclass(frozen=True, kw_only=True)
class Check:
    """Holds the latest result of one CI job or status on a commit."""

    commit: str
    name: str
    verdict: CiResult
    state: str
    """This is the forge's own word for how the job stands."""
    time: datetime | None
    url: str = ""
    summary: str = ""
    job: str = ""
    """This identifies the job's log, and is empty if the forge keeps none."""
    run: str
    """This tells the result apart from those of the check's other runs."""
    workflow: str = ""


@dataclass(frozen=True)
class Cue:
    """Stands for a webhook that lacks the ids for a Trigger's key, so that its thread must be read from the API."""

    thread: str


Event = Incoming | Check | Cue


def digest(text: str, length: int = 10) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def time_of(stamp: str | None) -> datetime | None:
    return datetime.fromisoformat(stamp) if stamp else None


def login_of(user: Json | None) -> str:
    return str((user or GHOST)["login"])


def reference(thread: object) -> str:
    """Returns how people refer to an item in a text: `#12`, or `!12` for a merge request on GitLab."""
    return f"#{thread}" if str(thread).isdecimal() else str(thread)


def head_of(pull: Json) -> str:
    """Returns a pull request's head commit, or "" while the forge does not know it."""
    return str((pull.get("head") or {}).get("sha") or "")


def is_pull(item: Json) -> bool:
    return "head" in item or bool(item.get("pull_request"))


def _place_of(thread: str) -> str:
    return "the default branch" if thread.startswith(COMMIT_THREAD) else f"pull request {reference(thread)}"


def as_edit(original: Incoming, time: datetime | None = None) -> Incoming:
    return replace(original, key=f"{original.key}/edit/{digest(original.text)}", edits=original.key, time=time)


def dropped(source: str, repository: str, payload: Json, reason: str) -> Incoming:
    """Returns a dropped Trigger, which records an event that gives no work."""
    item = payload.get("issue") or payload.get("pull_request") or {}
    return Incoming(
        key=f"{repository}/dropped/{digest(repr(payload) + reason, 32)}",
        room=f"{source}:{repository}",
        thread=str(item.get("number", "webhooks")),
        sender=f"{source}:{(payload.get('sender') or {}).get('login') or NOBODY}",
        text="",
        drop=reason,
    )


def tolerant(
    read: Callable[Concatenate[ParserT, _Arguments], _Result],
) -> Callable[Concatenate[ParserT, _Arguments], _Result | Incoming]:
    """Makes a method that reads one entry of a listing return a dropped Trigger if the entry is malformed."""

    @wraps(read)
    def reading(parser: ParserT, /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result | Incoming:
        try:
            return read(parser, *arguments, **options)
        except MALFORMED as error:
            return parser.unreadable(f"a {read.__name__.replace('_', ' ')}", describe(error), arguments)

    return reading


@dataclass(frozen=True)
class Parser(ABC):
    inline_key: ClassVar[str] = "inline"
    """This word in a key sets inline comments apart, where a forge numbers them apart from other comments."""

    source: str
    repository: str
    login: str
    """This is the name of the agent's account."""
    bots: Sequence[str] = ()

    @abstractmethod
    def event(self, name: str, payload: Json) -> Event:
        """Reads one webhook."""

    @abstractmethod
    def is_bot(self, user: Json) -> bool: ...

    def is_agent(self, user: Json | None) -> bool:
        return login_of(user).lower() == self.login.lower()

    def is_own(self, written: Json) -> bool:
        """Tells whether the agent wrote a text, which takes both its login and, unless it is an App, its marker.

        The token may belong to a person who writes under the same login, and anybody can paste a marker.
        """
        body = written.get("body") or ""
        marker = markup.pull_marker_in(body) if is_pull(written) else markup.marker_in(body)
        return self.is_agent(written.get("user")) and (marker is not None or self.login.endswith("[bot]"))

    def key(self, *parts: object) -> str:
        return "/".join(map(str, (self.repository, *parts)))

    def unreadable(self, what: str, cause: str, identity: object = "") -> Incoming:
        """Returns the dropped Trigger that records something which was skipped because it could not be read."""
        reason = f"{what} could not be read and was skipped ({cause})"
        return replace(dropped(self.source, self.repository, {"identity": identity}, reason), thread="unreadable")

    def subject(self, thread: object) -> str:
        """Returns the path within the repository's API at which an item takes reactions."""
        return f"issues/{thread}"

    def opening(self, item: Json) -> Incoming:
        number = item["number"]
        trigger = self._written(
            item,
            key=self.key(number),
            kind=TriggerKind.PULL_REQUEST if is_pull(item) else TriggerKind.ISSUE,
            thread=number,
            time=item["created_at"],
            address={"subject": self.subject(number)},
            before=markup.without_preamble(item["title"], self.login),
        )
        return replace(
            trigger,
            addressed=trigger.addressed or markup.mentions(item["title"], self.login),
            commit=item["head"]["sha"] if "head" in item else "",
        )

    def request(self, item: Json, event: Json, actor: Json | None, what: Ask) -> Incoming:
        """Returns an assignment or a review request as a request by `actor`, with the item's text only quoted."""
        opening = self.opening(item)
        noun = opening.kind.replace("_", " ")
        ask = f"Please review this {noun}." if what is Ask.REVIEW else f"I assigned this {noun} to you."
        return replace(
            opening,
            key=self.key(item["number"], REQUEST_KEY, event["id"]),
            sender=f"{self.source}:{login_of(actor)}",
            sender_name=login_of(actor),
            text=f"{ask}\n\n{markup.quoted(opening.text)}",
            time=time_of(event["created_at"]),
            addressed=True,
            own=False,
            bot=self._counts_as_bot(actor),
            drop="the agent's account assigned itself" if self.is_agent(actor) else "",
        )

    def push(self, pull: Json, actor: Json | None = None) -> Incoming:
        number = pull["number"]
        commit = pull["head"]["sha"]
        text = f"Pull request {reference(number)} is now at commit {commit}."
        return self._fact(TriggerKind.PUSH, number, commit, text, url=pull["html_url"], commit=commit, actor=actor)

    def conflict(self, pull: Json) -> Incoming:
        number = pull["number"]
        head = pull["head"]["sha"]
        base = pull["base"]
        text = f"Pull request {reference(number)} conflicts with `{base['ref']}` and cannot be merged."
        return self._fact(
            TriggerKind.CONFLICT, number, f"{head}/{base['sha']}", text, url=pull["html_url"], commit=head
        )

    def ending(self, item: Json, actor: Json | None = None) -> Incoming:
        number = item["number"]
        url = item["html_url"]
        if merged := time_of(item.get("merged_at")):
            text = f"Pull request {reference(number)} was merged."
            return self._fact(
                TriggerKind.MERGED, number, "once", text, url=url, time=merged, actor=item.get("merged_by") or actor
            )
        closed = time_of(item.get("closed_at"))
        text = (
            f"Pull request {reference(number)} was closed without merging."
            if is_pull(item)
            else f"Issue {reference(number)} was closed."
        )
        occasion = int(closed.timestamp()) if closed else 0  # An item can be reopened and closed again.
        return self._fact(
            TriggerKind.CLOSED, number, occasion, text, url=url, time=closed, actor=actor or item.get("closed_by")
        )

    def failure(self, check: Check, thread: str) -> Incoming:
        """Returns a CI failure. A rerun that fails again is another one."""
        text = f"The check `{check.name}` failed on {_place_of(thread)}, at commit {check.commit}."
        if check.summary:
            text += "\n\n" + markup.quoted(markup.shortened(check.summary, 3_000))
        occasion = f"{check.commit}/{digest(check.name)}/{check.run}"
        trigger = self._fact(
            TriggerKind.CI_FAILED, thread, occasion, text, url=check.url, commit=check.commit, time=check.time
        )
        return replace(trigger, address={"job": check.job} if check.job else {})

    def success(self, checks: Sequence[Check], thread: str) -> Incoming:
        commit = checks[0].commit
        passed = sorted((check.name, check.run) for check in checks if check.verdict is CiResult.PASSED)
        text = f"CI passed on {_place_of(thread)}, at commit {commit}: {some([f'`{name}`' for name, _ in passed])}."
        time = max((check.time for check in checks if check.time), default=None)
        occasion = f"{commit}/{digest(repr(passed))}"
        return self._fact(TriggerKind.CI_PASSED, thread, occasion, text, commit=commit, time=time)

    def edit(self, original: Incoming, editor: Json) -> Incoming:
        """Returns an edit as sent by its editor, who must not gain the authority of the text's author."""
        return replace(
            as_edit(original),
            sender=f"{self.source}:{login_of(editor)}",
            sender_name=login_of(editor),
            own=original.own and self.is_agent(editor),
            bot=self._counts_as_bot(editor),
        )

    def _unhandled(self, name: str, payload: Json) -> Incoming:
        event = f"{name}.{payload['action']}" if payload.get("action") else name
        return dropped(self.source, self.repository, payload, f"this {event} event calls for nothing")

    def _review(self, review: Json, thread: object, verdict: str | None, time: str | None) -> Incoming:
        """Returns a review. `verdict` is None if the review was dismissed, and empty if it only comments."""
        trigger = self._written(
            review,
            key=self.key("review", review["id"]),
            kind=TriggerKind.REVIEW,
            thread=thread,
            time=time,
            address={"subject": self.subject(thread)},  # A review itself takes no reactions.
            before=verdict or "",
        )
        if verdict is None:
            return replace(trigger, drop="the review was dismissed")
        if not trigger.text:
            return replace(trigger, drop="the review says nothing beyond its inline comments")
        return trigger

    def _inline_comment(
        self, comment: Json, thread: object, address: Address, lines: tuple[int | None, int | None], removed: bool
    ) -> Incoming:
        first, last = lines
        place = f"On `{comment['path']}`"
        if last:
            place += f", lines {first}-{last}" if first and first != last else f", line {last}"
            place += " of the old version" if removed else ""
        hunk = (comment.get("diff_hunk") or "")[-4_000:].rstrip()  # A hunk ends at the line that was commented on.
        return self._written(
            comment,
            key=self.key(self.inline_key, comment["id"]),
            kind=TriggerKind.COMMENT,
            thread=thread,
            time=comment["created_at"],
            address=address,
            after=f"{place}:\n\n{markup.fenced(hunk, 'diff')}" if hunk else f"{place}.",
        )

    def _written(
        self,
        written: Json,
        *,
        key: str,
        kind: TriggerKind,
        thread: object,
        time: str | None,
        address: Address,
        before: str = "",
        after: str = "",
    ) -> Incoming:
        body = written.get("body") or ""
        user = written.get("user")
        text = "\n\n".join(filter(None, (before, markup.without_preamble(body, self.login), after)))
        return Incoming(
            key=key,
            room=f"{self.source}:{self.repository}",
            thread=str(thread),
            sender=f"{self.source}:{login_of(user)}",
            sender_name=login_of(user),
            text=text,
            kind=kind,
            time=time_of(time),
            url=written.get("html_url") or "",
            address=address,
            addressed=markup.mentions(body, self.login),
            bot=self._counts_as_bot(user),
            own=self.is_own(written),
        )

    def _fact(
        self,
        kind: TriggerKind,
        thread: object,
        occasion: object,
        text: str,
        *,
        url: str = "",
        commit: str = "",
        time: datetime | None = None,
        actor: Json | None = None,
    ) -> Incoming:
        """Returns an event that the forge vouches for. It is never `own` or `bot`, since it holds whoever caused it."""
        sender = login_of(actor) if actor else NOBODY
        return Incoming(
            key=self.key(thread, kind, occasion),
            room=f"{self.source}:{self.repository}",
            thread=str(thread),
            sender=f"{self.source}:{sender}",
            sender_name=sender,
            text=text,
            kind=kind,
            time=time,
            url=url,
            commit=commit,
        )

    def _counts_as_bot(self, user: Json | None) -> bool:
        return user is not None and (self.is_bot(user) or login_of(user).lower() in map(str.lower, self.bots))

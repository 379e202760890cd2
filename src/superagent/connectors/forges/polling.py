"""Polls one repository once, and works out what is new."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypedDict

from superagent.connectors.forges.api import GONE
from superagent.connectors.forges.parser import (
    COMMIT_THREAD,
    MALFORMED,
    REQUEST_KEY,
    Json,
    Parser,
    Verdict,
    as_edit,
    digest,
    head_of,
    reference,
)
from superagent.connectors.forges.repository import OVERLAP_SECONDS, HostedRepository
from superagent.connectors.records import WRITTEN, Incoming, TriggerKind
from superagent.connectors.sources.base import Rejected, Unavailable, Unreachable
from superagent.util.credentials import describe

_STEP_SECONDS = 600  # `since` moves in steps, because an ETag is valid only while the URL stays the same.
_REMEMBERED = 1_000


class Position(TypedDict):
    """Records how far one repository has been read. Its times come from the forge's clock."""

    started: float
    since: float
    heads: dict[str, str]
    """This maps the thread of each open pull request to its head commit."""
    seen: dict[str, str]
    """This maps recent Triggers' keys to digests of their texts, because an API does not say that a text was edited."""


class Round:
    """Reads one repository once. What goes wrong with one item or commit does not keep the others from being read."""

    def __init__(self, repository: HostedRepository[Any, Any], parser: Parser) -> None:
        self._repository = repository
        self._parser = parser
        self._found: list[Incoming] = []
        self.faults: list[Exception] = []
        """The forge failed or refused for these parts, which the next round reads again."""

    async def read(self, last: Position | None) -> tuple[list[Incoming], Position]:
        """Returns the Triggers that are new since the last position, in order, and the next position."""
        pulls = [pull for pull in await self._repository.open_pulls() if head_of(pull)]
        now = self._repository.api.server_time
        start = last or Position(
            started=now, since=now - self._repository.settings.history_hours * 3600, heads={}, seen={}
        )

        await self._read_conversations(start["since"])
        await self._read_pulls(pulls, start["heads"])
        await self._read_default_branch()
        found, self._found = sorted(self._found, key=_order), []

        news, seen = [], dict(start["seen"])
        for trigger in found:
            # A parser gives a digest in the address where a Trigger's text can change without an edit.
            known, current = seen.get(trigger.key), trigger.address.get("digest") or digest(trigger.text)
            with self._apart(f"the event {trigger.key}"):
                if known is None:
                    # `now` is a whole second. Of the first start's second, only what the first round found is history.
                    time = math.floor(_seconds(trigger, now))
                    history = time < max(start["started"], start["since"]) if last else time <= now
                    news.append(await self._repository.complete(replace(trigger, history=history)))
                elif known != current and trigger.kind in WRITTEN and not _is_request(trigger):
                    news.append(await self._repository.complete(as_edit(trigger)))
                seen[trigger.key] = current

        forgotten = set(list(seen)[:-_REMEMBERED]) - {trigger.key for trigger in found}
        return news + self._found, Position(
            started=start["started"],
            since=start["since"] if self.faults else (now - OVERLAP_SECONDS) // _STEP_SECONDS * _STEP_SECONDS,
            heads={str(pull["number"]): head_of(pull) for pull in pulls},
            seen={key: text for key, text in seen.items() if key not in forgotten},
        )

    async def _read_conversations(self, since: float) -> None:
        # Comments are read before items, so that none is found ahead of the issue that it belongs to.
        comments = await self._repository.comments_changed(since)
        items = await self._repository.items_changed(since)
        for listed in sorted(items, key=lambda item: str(item.get("number")).zfill(12)):
            with self._apart(reference(listed.get("number"))):
                item = await self._repository.in_full(listed)
                self._found.append(self._parser.opening(item))
                if item["state"] == "closed":
                    self._found.append(self._parser.ending(item))
                self._found += await self._repository.activity(item, since)
        self._found += comments

    async def _read_pulls(self, pulls: list[Json], heads: dict[str, str]) -> None:
        """Finds pushes, CI results and conflicts. A forge does not list those as changes, so each is asked for."""
        latest = sorted(pulls, key=lambda pull: pull.get("updated_at") or "", reverse=True)
        for rank, pull in enumerate(latest):
            with self._apart(f"the state of {reference(pull['number'])}"):
                if heads.get(str(pull["number"])) not in (None, head_of(pull)):
                    self._found.append(self._parser.push(pull))
                if rank < self._repository.settings.watched_pull_requests or self._parser.is_own(pull):
                    self._found += await self._repository.ci_results(pull)
                    self._found += filter(None, [await self._repository.conflict(pull)])

    async def _read_default_branch(self) -> None:
        """Finds the CI failures on the default branch that no later commit has fixed."""
        fixed: set[str] = set()
        with self._apart("the CI results of the default branch"):
            for commit in await self._repository.recent_commits():
                checks = await self._repository.checks(commit)
                failed = [check for check in checks if check.verdict is Verdict.FAILED and check.name not in fixed]
                self._found += [self._parser.failure(check, COMMIT_THREAD + commit) for check in failed]
                fixed |= {check.name for check in checks if check.verdict is Verdict.PASSED}

    @contextmanager
    def _apart(self, what: str) -> Iterator[None]:
        """Skips a part that is malformed or has been deleted, and notes one that may be readable later."""
        try:
            yield
        except Unreachable:
            raise
        except MALFORMED as error:
            self._found.append(self._parser.unreadable(what, describe(error)))
        except (Rejected, Unavailable) as error:
            if isinstance(error, Rejected) and error.code in GONE:
                self._found.append(self._parser.unreadable(what, "it no longer exists"))
            else:
                self.faults.append(error)


def _order(trigger: Incoming) -> tuple[bool, float, bool]:
    """Puts pushes first, so that whoever reads a CI result knows its commit, and then sorts by time."""
    ends = trigger.kind in (TriggerKind.MERGED, TriggerKind.CLOSED)
    return trigger.kind is not TriggerKind.PUSH, _seconds(trigger, math.inf), ends


def _seconds(trigger: Incoming, default: float) -> float:
    return trigger.time.timestamp() if trigger.time else default


def _is_request(trigger: Incoming) -> bool:
    """Tells whether a Trigger is an assignment or a review request. Those only quote a text that may be edited."""
    return trigger.key.split("/")[-2] == REQUEST_KEY

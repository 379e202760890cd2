"""Reads one part of one repository once, and works out what is new."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from superagent.connectors.forges.api import GONE, explain
from superagent.connectors.forges.parser import (
    MALFORMED,
    REQUEST_KEY,
    Json,
    Parser,
    as_edit,
    digest,
    head_of,
    is_pull,
    reference,
)
from superagent.connectors.forges.repository import DEFAULT_BRANCH, HostedRepository
from superagent.connectors.records import WRITTEN, Incoming, TriggerKind
from superagent.connectors.sources.base import Rejected, Unavailable, Unreachable
from superagent.util.credentials import describe
from superagent.util.errors import Problem

_SETTLE_SECONDS = 70
"""An item is read again until this long after its last change. GitLab lets comments touch it only once a minute."""


class Round:
    """What goes wrong with one item or commit does not keep the others from being read, nor lose what was read."""

    def __init__(self, repository: HostedRepository[Any, Any], parser: Parser) -> None:
        self.news: list[Incoming] = []
        self.seen: dict[str, str] = {}
        """A digest of the text of each Trigger that was found, by its key."""
        self.done: dict[str, str] = {}
        """The threads that need not be read again, each with the mark whose change would end that."""
        self.is_busy = False
        """Whether something was read that is still changing."""
        self.touched_a_pull = False
        self.faults: list[Exception] = []
        self._repository = repository
        self._parser = parser
        self._found: list[Incoming] = []

    async def read_conversations(self, since: float, done: Mapping[str, str], until: float = math.inf) -> None:
        """Reads the items whose last change was between two times, and the comments."""
        with self._as_far_as_possible():
            # Comments are listed before items, so that none is found ahead of the issue that it belongs to.
            comments = await self._repository.comments_changed(since)
            items = await self._repository.items_changed(since)
            for listed in sorted(items, key=lambda item: str(item.get("number")).zfill(12)):
                with self._apart(reference(listed.get("number"))):
                    await self._read_item(listed, since, until, done)
            self._found += [comment for comment in comments if _second_of(comment, 0) <= until]

    async def read_ci(self, heads: Mapping[str, str], done: Mapping[str, str], is_first: bool) -> dict[str, str]:
        """Finds pushes, CI results and conflicts, which a forge lists as no changes. Returns the new `heads`."""
        with self._as_far_as_possible():
            pulls = [pull for pull in await self._repository.open_pulls() if head_of(pull)]
            moved = [pull for pull in pulls if heads.get(str(pull["number"])) not in (None, head_of(pull))]
            self._found += map(self._parser.push, moved)
            heads = {str(pull["number"]): head_of(pull) for pull in pulls}
            await self._read_results(self._watched(pulls), done, is_first)
        return dict(heads)

    async def find_news(self, seen: Mapping[str, str], history_until: float, now: float) -> None:
        """Keeps what is new or edited in `news`. What happened up to the second `history_until` is history."""
        found = sorted(self._found, key=_order)
        self._found = []
        faults_before = len(self.faults)
        with self._as_far_as_possible():
            for trigger in found:
                with self._apart(f"the event {trigger.key}"):
                    is_history = _second_of(trigger, now) <= history_until
                    await self._note(replace(trigger, history=is_history), seen.get(trigger.key))
        self.news += self._found
        if len(self.faults) > faults_before:
            self.done = {}

    async def _read_item(self, listed: Json, since: float, until: float, done: Mapping[str, str]) -> None:
        thread = str(listed["number"])
        mark = listed["updated_at"]
        changed = math.floor(datetime.fromisoformat(mark).timestamp())
        if changed > until:
            return
        is_settled = self._repository.api.server_time > changed + _SETTLE_SECONDS
        if done.get(thread) != mark:
            item = await self._repository.in_full(listed)
            self._found.append(self._parser.opening(item))
            if item["state"] == "closed":
                self._found.append(self._parser.ending(item))
            self._found += await self._repository.activity(item, since)
            self.touched_a_pull |= is_pull(item)
        if is_settled:
            self.done[thread] = mark
        else:
            self.is_busy = True

    def _watched(self, pulls: list[Json]) -> list[Json]:
        """Returns the agent's own pull requests, and then those last updated."""
        latest = sorted(pulls, key=lambda pull: pull.get("updated_at") or "", reverse=True)
        most = self._repository.settings.watched_pull_requests
        own = [pull for pull in latest if self._parser.is_own(pull)]
        return own + [pull for pull in latest[:most] if not self._parser.is_own(pull)]

    async def _read_results(self, pulls: list[Json], done: Mapping[str, str], is_first: bool) -> None:
        repository = self._repository
        commits = await repository.recent_commits()
        marks = await repository.ci_marks(pulls, commits)
        for thread, pull in {DEFAULT_BRANCH: None, **{str(pull["number"]): pull for pull in pulls}}.items():
            mark = marks.get(thread)
            is_only_history = is_first and pull and not self._parser.is_own(pull)
            if mark and (done.get(thread) == mark or is_only_history):
                self.done[thread] = mark
                continue
            with self._apart(f"the CI results of {reference(thread)}"):
                if pull:
                    self._found += await repository.ci_results(pull)
                    self._found += filter(None, [await repository.conflict(pull)])
                else:
                    self._found += await repository.default_branch_results(commits)
                if mark and not repository.is_checking_for_conflicts(thread):
                    self.done[thread] = mark
            self.is_busy |= thread not in self.done

    async def _note(self, trigger: Incoming, known: str | None) -> None:
        # A parser gives a digest in the address where a Trigger's text can change without an edit.
        current = trigger.address.get("digest") or digest(trigger.text)
        known = self.seen.get(trigger.key, known)
        if known is None:
            self.news.append(await self._repository.complete(trigger))
        elif known != current and trigger.kind in WRITTEN and not _is_request(trigger):
            self.news.append(await self._repository.complete(as_edit(replace(trigger, history=False))))
        self.seen[trigger.key] = current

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

    @contextmanager
    def _as_far_as_possible(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.faults.append(error if isinstance(error, Problem) else Problem(explain(error)))


def _order(trigger: Incoming) -> tuple[bool, float, bool]:
    """Puts pushes first, so that whoever reads a CI result knows its commit, and then sorts by time."""
    ends = trigger.kind in (TriggerKind.MERGED, TriggerKind.CLOSED)
    return trigger.kind is not TriggerKind.PUSH, trigger.time.timestamp() if trigger.time else math.inf, ends


def _second_of(trigger: Incoming, default: float) -> float:
    return math.floor(trigger.time.timestamp()) if trigger.time else default


def _is_request(trigger: Incoming) -> bool:
    """Tells whether a Trigger is an assignment or a review request. Those only quote a text that may be edited."""
    return trigger.key.split("/")[-2] == REQUEST_KEY

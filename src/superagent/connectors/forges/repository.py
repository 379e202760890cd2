"""Reads from and writes to one repository, as far as all hosted forges work alike."""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import ClassVar, Generic, TypeVar

from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges import ci, markup, reviewing, uploads, wording
from superagent.connectors.forges.api import GONE, Api, explain
from superagent.connectors.forges.base import (
    FiledIssue,
    Identity,
    LineComment,
    NewIssue,
    NewReview,
    OpenIssue,
    Publication,
    PullRequest,
    Remote,
)
from superagent.connectors.forges.diffs import FileDiff
from superagent.connectors.forges.parser import (
    COMMIT_THREAD,
    NOBODY,
    Check,
    Cue,
    Event,
    Json,
    ParserT,
    head_of,
    is_pull,
    login_of,
    reference,
)
from superagent.connectors.forges.quoting import quotes_of
from superagent.connectors.records import Address, Attachment, CheckResult, Incoming, Message
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.base import Rejected, Undeliverable
from superagent.util.credentials import redact

logger = logging.getLogger(__name__)

OVERLAP_SECONDS = 120  # A listing can show a change some time after the change's timestamp.
RECENT_COMMITS = 5
DEFAULT_BRANCH = "the default branch"
SEARCH_RESULTS = 20
_SEARCH_CHARS = 120  # GitHub takes 256 characters, and each word gets a pair of quotes there.
_OPEN_HEADS = 100
_PERMISSION_SECONDS = 60
_LOG_SECONDS = 8  # A webhook may be waiting for the log, and must be answered within ten seconds.

ApiT = TypeVar("ApiT", bound=Api)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class HostedRepository(ABC, Generic[ApiT, ParserT]):
    """Implements `Forge`, and also does the reading and sending that its Source needs."""

    parser_type: type[ParserT]
    rerun_remedy: ClassVar[str]
    rounds_of_idle_ci: ClassVar[int] = 1
    """While nothing happens in CI, it is read once in this many rounds."""
    comments_on_ranges: ClassVar[bool] = False
    """This tells whether a review's comment is posted on several lines, or else on the last of them."""

    def __init__(self, api: ApiT, name: str, settings: ForgeSettings) -> None:
        self.api = api
        self.name = name
        self.settings = settings
        self._writers: dict[str, tuple[bool, float]] = {}
        self._identities: dict[str, Identity] = {}
        self._was_public = True
        self._visibility_expires = 0.0

    async def parser(self) -> ParserT:
        return self.parser_type(self.settings.source_name, self.name, await self.api.login(), self.settings.bots)

    def drop_credentials(self) -> None:
        return

    async def may_write(self, account: str) -> bool:
        source, _, login = account.lower().partition(":")
        if source != self.settings.source_name.lower() or login in ("", NOBODY):
            return False
        now = self.api.clock.now()
        self._writers = {who: known for who, known in self._writers.items() if now < known[1]}
        if known := self._writers.get(login):
            return known[0]
        try:
            allowed = await self._is_writer(login)
        except Rejected as error:
            if error.code != 404:
                logger.warning("Taking %s for a stranger to %s: %s", login, self.name, explain(error))
            allowed = False
        self._writers[login] = allowed, now + _PERMISSION_SECONDS
        return allowed

    async def pull_request(self, thread: str) -> PullRequest | None:
        if not self.has_thread(thread):
            return None
        try:
            return self._record(await self.pull(thread))
        except Rejected as error:
            if error.code != 404:
                raise
            return None

    async def opening(self, thread: str, with_own_comments: bool = True) -> Incoming | None:
        if not self.has_thread(thread):
            return None
        try:
            item = await self.item(thread)
        except Rejected as error:
            if error.code not in GONE:
                raise
            return None
        opening = await self.complete((await self.parser()).opening(item))
        if opening.drop:
            return None
        comments = [comment for comment in await self._comments_on(item) if not comment.drop]
        comments = [comment for comment in comments if with_own_comments or not comment.own]
        comments.sort(key=lambda comment: comment.time.timestamp() if comment.time else 0)
        texts = [opening, *reversed(comments)]  # If there are too many files, those of the oldest comments are left.
        files = await self._uploads(thread, texts)
        token = await self._upload_token() if any(files.values()) else None
        (opening, *comments), attachments = await uploads.attached(texts, files, token)
        return replace(opening, quotes=await quotes_of(comments[::-1], self.may_write), attachments=attachments)

    async def search(self, query: str) -> list[str]:
        # Without colons, quotes, brackets and leading signs, no forge finds a qualifier in the query.
        words = re.findall(r"\w+(?:[.'/-]\w+)*", query[:_SEARCH_CHARS])
        return [
            f"{reference(item['number'])} [{_state_of(item)}] {item['title']} (by {login_of(item['user'])})"
            for item in (_latest(await self._matches(words), SEARCH_RESULTS) if words else ())
        ]

    async def open_issues(self, label: str) -> list[OpenIssue]:
        # Gitea ignores a label that it does not know, and then lists every issue.
        items = [item for item in await self._open_issues(label) if not label or label.lower() in _labels_of(item)]
        by_number = {item["number"]: _as_listed(item) for item in items}  # A page may repeat one of the page before.
        return [by_number[number] for number in sorted(by_number)]

    async def open_pull_requests(self) -> list[str]:
        return [
            f"{reference(pull['number'])} {pull['title']} (by {login_of(pull['user'])}, "
            f"{'draft, ' if pull.get('draft') else ''}updated {pull['updated_at'][:10]}) {pull['html_url']}"
            for pull in await self.open_pulls()
        ]

    async def open_heads(self) -> dict[str, str]:
        pulls = _latest(await self.open_pulls(), _OPEN_HEADS)
        return {self.pull_ref(str(pull["number"])): pull["html_url"] for pull in pulls}

    async def ci_logs(self, commit: str) -> str:
        return await ci.report(commit, await self._checks_on_any_branch(ci.full_hash(commit)), self._about_log)

    async def rerun_ci(self, commit: str) -> str:
        checks = await self._checks_on_any_branch(ci.full_hash(commit))
        try:
            return ci.rerun_sentence(commit, checks, await self._rerun(commit, ci.rerunnable(commit, checks)))
        except Rejected as error:
            raise Undeliverable(f"{error} {self.rerun_remedy}") from error

    async def identity(self, account: str | None) -> Identity | None:
        account = self.settings.qualified(await self.api.login()) if account is None else account
        source, _, login = account.lower().partition(":")
        if source != self.settings.source_name.lower() or not re.fullmatch(r"\w[\w.-]*(\[bot\])?", login):
            return None
        if login not in self._identities:
            try:
                found = await self._identity(login)
            except Rejected as error:
                if error.code not in (403, *GONE):
                    raise
                return None
            if not found:
                return None
            # People choose their names freely, and these characters would end a name in a commit.
            name = " ".join(re.sub(r"[<>\x00-\x1f]", " ", found.name).split())
            self._identities[login] = Identity(name or login, found.email)
        return self._identities[login]

    async def file_issue(self, issue: NewIssue, uncertain: bool) -> FiledIssue:
        title = markup.title_from(issue.title)
        body = markup.marked(issue.body, issue.key)
        filed = await self._open_issue(issue.key, title, body, uncertain)
        return FiledIssue(thread=str(filed["number"]), url=filed["html_url"])

    async def set_comment(self, thread: str, key: str, text: str) -> None:
        body = markup.marked(text, key)
        earlier = await self._sent(key, await self._issue_comments(thread))
        if not earlier or earlier["body"].strip() != body.strip():
            await self._write_comment(thread, body, replacing=earlier)

    async def review(self, review: NewReview, uncertain: bool) -> str:
        if not self.has_thread(review.thread):
            raise Undeliverable(f"{self.name} has no pull request {review.thread!r}.")
        pull = await self.pull(review.thread)
        # After a push, the forge's diff no longer has the lines that the comments are about.
        diffs = await self._diffs(pull) if review.comments and head_of(pull) == review.commit else {}
        comments = reviewing.placed(review, diffs, self._suggestion_tag, self.comments_on_ranges)
        return await self._post_review(pull, review, comments, uncertain)

    async def upload(self, thread: str, file: Attachment) -> str:
        raise Undeliverable(f"{self.api.title} has no API for uploads.")

    async def publish(self, publication: Publication) -> PullRequest:
        parser = await self.parser()
        earlier = await self._pulls_from(publication.branch)
        if pull := next((pull for pull in earlier if pull["state"] == "open"), None):
            if not parser.is_own(pull):
                return self._record(pull)  # The agent only added commits to it, so its author's words stay.
            if pull.get("draft") and not publication.draft:
                actor = await self._who_made_draft(pull)
                publication = replace(publication, draft=actor is not None and not parser.is_agent(actor))
            await self._update_pull(pull, wording.merged(publication, pull["title"], pull["body"] or ""))
        elif pull := next((pull for pull in earlier if _was_written_from(publication, pull)), None):
            return self._record(pull)  # An unrecorded attempt got through, and people have closed it since.
        else:
            pull = await self._create_pull_once(wording.fresh(publication))
        if publication.labels:
            await self._if_possible("set labels", self._add_labels(pull, publication.labels))
        if publication.reviewers:
            await self._if_possible("request reviews", self._request_reviews(pull, publication.reviewers))
        return self._record(pull)

    async def resolve(self, event: Event) -> list[Incoming]:
        """Returns a webhook's Triggers, and reads from the API whatever its payload leaves out."""
        match event:
            case Cue(thread=thread):
                item = await self.item(thread)
                since = self.api.server_time - OVERLAP_SECONDS  # Polling decides whether older ones are history.
                found = await self.activity(item, since)
                return [trigger for trigger in found if trigger.time and trigger.time.timestamp() >= since]
            case Check(commit=commit):  # What one check means depends on the others.
                return await self.results_at(commit)
        return [event]

    async def in_full(self, item: Json) -> Json:
        """Returns an item from `items_changed` with the fields that only a request for that one item gives."""
        return item

    async def ci_results(self, pull: Json) -> list[Incoming]:
        return ci.results(await self.parser(), await self._checks_of(pull), str(pull["number"]))

    async def default_branch_results(self, commits: Sequence[str]) -> list[Incoming]:
        return ci.results_of_branch(await self.parser(), {commit: await self.checks(commit) for commit in commits})

    async def results_at(self, commit: str) -> list[Incoming]:
        """Returns a commit's CI results in each thread. It compares heads, as events do not name those of forks."""
        pulls = [pull for pull in await self.open_pulls() if head_of(pull) == commit]
        found = [trigger for pull in pulls for trigger in await self.ci_results(pull)]
        if commit in (commits := await self.recent_commits()):
            found += [trigger for trigger in await self.default_branch_results(commits) if trigger.commit == commit]
        return found

    async def ci_marks(self, pulls: Sequence[Json], commits: Sequence[str]) -> dict[str, str]:
        """Returns a mark for a thread, or `DEFAULT_BRANCH`, that stays the same as long as its CI and conflicts do.

        What has none is read in every round.
        """
        return {}

    async def former_writers(self, accounts: Sequence[str]) -> list[str]:
        """Returns those who may no longer write. Unlike `may_write`, it raises if the forge refuses to say."""
        await self.is_public()  # This raises if the repository is out of reach, when a 404 says nothing of a person.
        former = []
        for account in accounts:
            try:
                if not await self._is_writer(account.lower().partition(":")[2]):
                    former.append(account)
            except Rejected as error:
                if error.code != 404:
                    raise
                former.append(account)
        return former

    def is_checking_for_conflicts(self, thread: str) -> bool:
        return False

    async def complete(self, trigger: Incoming) -> Incoming:
        """Adds to a Trigger what takes further requests: the sender's permission, who reads it, a failure's log."""
        if trigger.drop:
            return trigger
        if (job := trigger.address.get("job")) and not trigger.history:
            trigger = replace(trigger, text=f"{trigger.text}\n\n{await self._about_log(job, trigger.commit)}")
        public = None if trigger.history else await self._is_public_lately()
        return replace(trigger, member=await self.may_write(trigger.sender), public=public)

    async def _is_public_lately(self) -> bool:
        now = self.api.clock.now()
        if now >= self._visibility_expires:
            try:
                self._was_public = await self.is_public()
            except Rejected as error:
                logger.warning("Taking %s for public: %s", self.name, explain(error))
                self._was_public = True
            self._visibility_expires = now + _PERMISSION_SECONDS
        return self._was_public

    async def send(self, message: Message, uncertain: bool) -> str:
        body = markup.marked("\n\n".join(filter(None, (message.text, message.details))), message.key)
        if self.has_thread(message.thread):
            # `set_comment` finds only what is in the main conversation, and not on a line of the diff.
            return await self._comment(replace(message, address={}) if message.is_status else message, body, uncertain)
        if message.is_status:
            raise Undeliverable("a comment on a commit cannot be edited")
        if message.thread.startswith(COMMIT_THREAD) and message.thread.removeprefix(COMMIT_THREAD).isalnum():
            return await self._comment_on_commit(message, body, uncertain)
        if message.thread:
            raise Rejected(404, f"{self.name} has no thread {message.thread!r}")
        title = markup.title_from(message.text.strip().partition("\n")[0].lstrip("# "))
        return (await self.parser()).key((await self._open_issue(message.key, title, body, uncertain))["number"])

    async def _about_log(self, job: str, commit: str) -> str:
        """Returns a paragraph with the end of a job's log, or one that says that it could not be read."""
        log = ""
        try:
            async with asyncio.timeout(_LOG_SECONDS):
                log = redact(await self._log(job, commit))
        except TimeoutError:
            logger.warning("A CI log of %s did not arrive within %d s.", self.name, _LOG_SECONDS)
        except Exception as error:  # The failure is worth reporting even without its log.
            logger.warning("Could not read a CI log of %s: %s", self.name, explain(error))
        return f"The end of its log:\n\n{markup.fenced(log)}" if log else "Its log could not be read."

    async def _checks_on_any_branch(self, commit: str) -> list[Check]:
        return await self.checks(commit)

    def _suggestion_tag(self, comment: LineComment) -> str:
        """Returns the word after a code fence that makes the forge offer to apply the code, or "" if it has none."""
        return ""

    async def _checks_of(self, pull: Json) -> list[Check]:
        return await self.checks(pull["head"]["sha"])

    async def _open_issue(self, key: str, title: str, body: str, uncertain: bool) -> Json:
        issue = await self._sent(key, await self._latest_own_issues()) if uncertain else None
        return issue or await self._create_issue(title, body)

    async def _sent(self, key: str, candidates: list[Json]) -> Json | None:
        own = filter((await self.parser()).is_own, candidates)
        return next((each for each in own if markup.marker_in(each["body"] or "") == key), None)

    async def _create_pull_once(self, publication: Publication) -> Json:
        try:
            return await self._create_pull(publication)
        except Rejected:
            # An attempt that timed out may have got through only after we looked.
            for pull in await self._pulls_from(publication.branch):
                if pull["state"] == "open":
                    return pull
            raise

    async def _if_possible(self, what: str, request: Awaitable[object]) -> bool:
        try:
            await request
        except Exception as error:  # The pull request exists by now, and must be recorded in any case.
            logger.warning("Could not %s on a pull request of %s: %s", what, self.name, explain(error))
            return False
        return True

    def _record(self, pull: Json) -> PullRequest:
        return PullRequest(
            thread=str(pull["number"]),
            url=pull["html_url"],
            ref=self.pull_ref(str(pull["number"])),
            branch=self._branch_of(pull),
            base=pull["base"]["ref"],
            open=pull["state"] == "open",
            merged=bool(pull.get("merged_at")),
        )

    def _branch_of(self, pull: Json) -> str:
        origin = pull["head"].get("repo") or {}  # It is null once a fork has been deleted.
        return pull["head"]["ref"] if origin.get("id") == pull["base"]["repo"]["id"] else ""

    async def _probe(self, what: str, request: Awaitable[object], remedy: str) -> CheckResult:
        try:
            await request
        except Rejected as error:
            return CheckResult(False, f"{self.name}: cannot read {what} (status {error.code}). {remedy}")
        return CheckResult(True, f"{self.name}: can read {what}.")

    # Each forge implements the methods below. Items and comments are in the shapes that `Parser` reads.

    @abstractmethod
    async def remote(self) -> Remote: ...

    @abstractmethod
    async def is_public(self) -> bool: ...

    @abstractmethod
    def has_thread(self, thread: str) -> bool:
        """Tells whether a thread has the form that this forge's issues and pull requests have."""

    @abstractmethod
    def pull_ref(self, thread: str) -> str: ...

    @abstractmethod
    async def pull(self, thread: str) -> Json: ...

    @abstractmethod
    async def item(self, thread: str) -> Json: ...

    @abstractmethod
    async def open_pulls(self) -> list[Json]: ...

    @abstractmethod
    async def items_changed(self, since: float) -> list[Json]:
        """Returns the issues and pull requests that have changed, whether they are open or closed."""

    @abstractmethod
    async def comments_changed(self, since: float) -> list[Incoming]:
        """Returns the new and the edited comments that the forge lists for the whole repository at once."""

    @abstractmethod
    async def activity(self, item: Json, since: float) -> list[Incoming]:
        """Returns what must be read for each item apart, such as reviews and assignments of the agent."""

    @abstractmethod
    async def recent_commits(self) -> list[str]:
        """Returns the default branch's last commits, newest first, without those of branches merged into it."""

    @abstractmethod
    async def checks(self, commit: str) -> list[Check]: ...

    @abstractmethod
    async def conflict(self, pull: Json) -> Incoming | None: ...

    @abstractmethod
    async def react(self, address: Address) -> None: ...

    @abstractmethod
    async def check(self) -> list[CheckResult]:
        """Tries the agent's access to this repository for `superagent doctor`, and changes nothing."""

    @abstractmethod
    async def _is_writer(self, login: str) -> bool: ...

    @abstractmethod
    async def _comments_on(self, item: Json) -> list[Incoming]:
        """Returns all comments on an issue or a pull request, including reviews and their inline comments."""

    @abstractmethod
    async def _uploads(self, thread: str, texts: Sequence[Incoming]) -> dict[str, list[File]]:
        """Returns the files that were uploaded with each text, by its key. Their URLs are on the forge's own host."""

    @abstractmethod
    async def _upload_token(self) -> str | None: ...

    @abstractmethod
    async def _matches(self, words: list[str]) -> list[Json]:
        """Returns the most recently updated issues and pull requests that hold all the words."""

    @abstractmethod
    async def _identity(self, login: str) -> Identity | None: ...

    @abstractmethod
    async def _rerun(self, commit: str, failed: list[Check]) -> list[str]:
        """Reruns failed jobs, and returns the names of those that it could."""

    @abstractmethod
    async def _diffs(self, pull: Json) -> dict[str, FileDiff]:
        """Returns what a pull request changes, by each file's new path."""

    @abstractmethod
    async def _post_review(
        self, pull: Json, review: NewReview, comments: list[reviewing.Placed], uncertain: bool
    ) -> str: ...

    @abstractmethod
    async def _who_made_draft(self, pull: Json) -> Json | None:
        """Returns the user who last turned a ready pull request into a draft, or None if nobody has."""

    @abstractmethod
    async def _log(self, job: str, commit: str) -> str: ...

    @abstractmethod
    async def _comment(self, message: Message, body: str, uncertain: bool) -> str: ...

    @abstractmethod
    async def _comment_on_commit(self, message: Message, body: str, uncertain: bool) -> str: ...

    @abstractmethod
    async def _issue_comments(self, thread: str) -> list[Json]: ...

    @abstractmethod
    async def _write_comment(self, thread: str, body: str, replacing: Json | None) -> None: ...

    @abstractmethod
    async def _open_issues(self, label: str) -> list[Json]: ...

    @abstractmethod
    async def _latest_own_issues(self) -> list[Json]: ...

    @abstractmethod
    async def _create_issue(self, title: str, body: str) -> Json: ...

    @abstractmethod
    async def _pulls_from(self, branch: str) -> list[Json]:
        """Returns the open and the recently closed pull requests of one of the repository's own branches."""

    @abstractmethod
    async def _create_pull(self, publication: Publication) -> Json: ...

    @abstractmethod
    async def _update_pull(self, pull: Json, publication: Publication) -> None: ...

    @abstractmethod
    async def _add_labels(self, pull: Json, labels: tuple[str, ...]) -> None: ...

    @abstractmethod
    async def _request_reviews(self, pull: Json, reviewers: tuple[str, ...]) -> None: ...


def _latest(items: list[Json], count: int) -> list[Json]:
    return sorted(items, key=lambda item: datetime.fromisoformat(item["updated_at"]), reverse=True)[:count]


def _labels_of(item: Json) -> set[str]:
    return {(label if isinstance(label, str) else label["name"]).lower() for label in item.get("labels") or ()}


def _as_listed(item: Json) -> OpenIssue:
    comments = item.get("user_notes_count", item.get("comments"))
    return OpenIssue(
        number=item["number"],
        title=item["title"],
        body=item["body"] or "",
        author=login_of(item["user"]),
        url=item["html_url"],
        opened=datetime.fromisoformat(item["created_at"]).timestamp(),
        version=f"{item['updated_at']} {comments}",
    )


def _state_of(item: Json) -> str:
    if not is_pull(item):
        return f"{item['state']} issue"
    is_merged = (item.get("pull_request") or item).get("merged_at")
    return f"{'merged' if is_merged else item['state']} pull request"


def _was_written_from(publication: Publication, pull: Json) -> bool:
    marker = markup.pull_marker_in(pull["body"] or "")
    return marker is not None and marker.key == wording.key_of(publication)

"""Defines the interface of a Forge. The server runs git itself, and a Forge adds credentials and pull requests."""

import re
from dataclasses import dataclass, field
from typing import Protocol

from superagent.connectors.records import Attachment, Incoming, Quote
from superagent.connectors.sources.base import Source
from superagent.util.errors import Problem

_REFERENCE = re.compile(r"#?(!?[0-9]{1,9})")


def item_thread(reference: str) -> str:
    """Returns the thread of the issue or pull request that a reference or a thread names, or "" if it names none.

    `#12` and `12` give `12`. GitLab numbers merge requests apart from issues, so there `!12` is a thread of its own.
    """
    found = _REFERENCE.fullmatch(reference)
    return found[1] if found else ""


@dataclass(frozen=True)
class Remote:
    url: str
    """The URL never contains credentials."""
    authorization: str = field(default="", repr=False)
    """Git sends this as the `Authorization` header over HTTP."""


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    thread: str
    url: str
    ref: str
    """Git fetches the head from this ref, such as `refs/pull/7/head`, even when it comes from a fork."""
    branch: str
    """This names the head's branch in this repository, and is empty when the head comes from a fork."""
    base: str
    open: bool
    merged: bool = False


@dataclass(frozen=True, kw_only=True)
class Publication:
    """Describes the pull request that an already pushed branch should have."""

    branch: str
    base: str
    title: str
    body: str
    draft: bool = False
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NewIssue:
    """Describes an issue to file. A model wrote its title and body."""

    key: str
    """This idempotency key of 32 hexadecimal digits is the same on every attempt."""
    title: str
    body: str
    created: float
    """This is when it was queued. A search for an earlier attempt need not go back further."""


@dataclass(frozen=True, kw_only=True)
class FiledIssue:
    thread: str
    url: str


@dataclass(frozen=True, kw_only=True)
class OpenIssue:
    """An issue as a listing shows it."""

    number: int
    title: str
    body: str = ""
    author: str = ""
    url: str = ""
    opened: float | None = None
    comments: tuple[Quote, ...] = ()
    """A forge lists none, and gives them in `opening`."""
    version: str = ""
    """It changes whenever anything happens to the issue on its forge. An issue from a file has none."""


@dataclass(frozen=True, kw_only=True)
class LineComment:
    """Comments on a line of a file's new version, or on the lines from `first_line` to `line`."""

    path: str
    line: int
    text: str
    first_line: int | None = None
    suggestion: str | None = None
    """This code would replace the lines. An empty suggestion deletes them."""


@dataclass(frozen=True, kw_only=True)
class NewReview:
    """Describes a review of one commit of a pull request. Its `key` and `created` are like those of a `NewIssue`."""

    key: str
    thread: str
    commit: str
    summary: str
    comments: tuple[LineComment, ...]
    created: float


@dataclass(frozen=True)
class Identity:
    """Names the author of a commit."""

    name: str
    email: str


class Forge(Protocol):
    """Gives access to one repository. Calls raise `Undeliverable` and `RetryLater` as `Source.send` does."""

    async def remote(self) -> Remote: ...

    def drop_credentials(self) -> None:
        """Forgets credentials that git was refused with, so that `remote` gets new ones if the forge issues any."""

    async def is_public(self) -> bool: ...

    async def may_write(self, account: str) -> bool: ...

    async def pull_request(self, thread: str) -> PullRequest | None:
        """Returns the thread's pull request, or None if the thread is not one."""

    async def opening(self, thread: str, with_own_comments: bool = True) -> Incoming | None:
        """Returns the current text of an issue or a pull request, or None if there is no such thread.

        Its `quotes` are the comments, oldest first, or the first few and the newest if there are too many. "(not on the
        team)" follows the name of an author who may not write to the repository. Its `attachments` are the files that
        were uploaded to the forge with any of these texts.
        """

    async def search(self, query: str) -> list[str]:
        """Returns one line about each of at most 20 issues and pull requests here that hold the query's words."""

    async def open_issues(self, label: str) -> list[OpenIssue]:
        """Returns the open issues, oldest first: those with the label, or all if it is empty. None is confidential."""

    async def open_pull_requests(self) -> list[str]:
        """Returns one line about each open pull request, for a model to read."""

    async def open_heads(self) -> dict[str, str]:
        """Maps the git ref of each of the 100 most recently updated open pull requests to its URL."""

    async def ci_logs(self, commit: str) -> str:
        """Returns the state of each CI job of a commit, and the ends of the failed jobs' logs."""

    async def rerun_ci(self, commit: str) -> str:
        """Reruns a commit's failed jobs and says which. Raises `Undeliverable` if there are none or it cannot."""

    async def identity(self, account: str | None) -> Identity | None:
        """Returns the author by which the forge links a commit to an account, or None if that is unknown.

        The account is spelled `github:ann`, and None stands for the agent's own.
        """

    async def file_issue(self, issue: NewIssue, uncertain: bool) -> FiledIssue:
        """Opens an issue. If an earlier attempt may have got through, `uncertain` makes it look for that first."""

    async def set_comment(self, thread: str, key: str, text: str) -> None:
        """Gives the agent's comment with this key a new text, or posts it if the thread has none."""

    async def review(self, review: NewReview, uncertain: bool) -> str:
        """Posts one review that neither approves nor blocks, and returns its URL. `uncertain` is as in `file_issue`.

        A comment on a line that the forge does not take moves into the summary.
        """

    async def upload(self, thread: str, file: Attachment) -> str:
        """Stores a file for an issue or a pull request, and returns the address by which a text there links to it.

        Raises `Undeliverable` if the forge takes no files, or not this one.
        """

    async def publish(self, publication: Publication) -> PullRequest | None:
        """Opens the branch's pull request, or updates it and keeps what people have added or changed.

        Returns None if the forge has no pull requests.
        """


@dataclass(frozen=True)
class ListedRepository:
    url: str
    description: str


class ForgeSource(Source):
    """Connects to a forge, whose repositories are its rooms. It is made with settings, a clock and their names."""

    def forge(self, repository: str) -> Forge:
        raise NotImplementedError

    async def repositories_of(self, owner: str) -> list[ListedRepository]:
        """Returns the repositories of an organisation or group, without those that are archived."""
        raise Problem("This forge cannot list repositories. Give their addresses.")

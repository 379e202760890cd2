"""Lets a plain git repository serve as a Forge. A Proposal is only a branch, and git uses its own credentials."""

from superagent.connectors.forges.base import (
    FiledIssue,
    Identity,
    NewIssue,
    NewReview,
    OpenIssue,
    Publication,
    PullRequest,
    Remote,
)
from superagent.connectors.records import Attachment, Incoming
from superagent.connectors.sources.base import Undeliverable

_NO_FORGE = "This repository is on no forge."


class PlainGit:
    def __init__(self, url: str) -> None:
        self._url = url

    async def remote(self) -> Remote:
        return Remote(self._url)

    def drop_credentials(self) -> None:
        pass

    async def is_public(self) -> bool:
        return False

    async def may_write(self, account: str) -> bool:
        return False

    async def pull_request(self, thread: str) -> PullRequest | None:
        return None

    async def opening(self, thread: str, with_own_comments: bool = True) -> Incoming | None:
        return None

    async def search(self, query: str) -> list[str]:
        return []

    async def open_issues(self, label: str) -> list[OpenIssue]:
        raise Undeliverable(_NO_FORGE)

    async def open_pull_requests(self) -> list[str]:
        return []

    async def open_heads(self) -> dict[str, str]:
        return {}

    async def ci_logs(self, commit: str) -> str:
        return ""

    async def rerun_ci(self, commit: str) -> str:
        raise Undeliverable(_NO_FORGE)

    async def identity(self, account: str | None) -> Identity | None:
        return None

    async def file_issue(self, issue: NewIssue, uncertain: bool) -> FiledIssue:
        raise Undeliverable(_NO_FORGE)

    async def set_comment(self, thread: str, key: str, text: str) -> None:
        raise Undeliverable(_NO_FORGE)

    async def review(self, review: NewReview, uncertain: bool) -> str:
        raise Undeliverable(_NO_FORGE)

    async def upload(self, thread: str, file: Attachment) -> str:
        raise Undeliverable(_NO_FORGE)

    async def publish(self, publication: Publication) -> PullRequest | None:
        return None

"""Makes the requests about a repository that are the same on GitHub and Gitea."""

from abc import abstractmethod
from typing import ClassVar, TypeVar
from urllib.parse import quote

from superagent.connectors.forges import reviewing
from superagent.connectors.forges.api import Query
from superagent.connectors.forges.base import NewReview
from superagent.connectors.forges.github_style.parser import GitHubStyleParser
from superagent.connectors.forges.parser import Check, Json, head_of, is_pull, login_of
from superagent.connectors.forges.repository import RECENT_COMMITS, ApiT, HostedRepository, timestamp
from superagent.connectors.records import Address, Incoming, Message
from superagent.connectors.sources.base import Rejected, Undeliverable

ParserT = TypeVar("ParserT", bound=GitHubStyleParser)


class GitHubStyleRepository(HostedRepository[ApiT, ParserT]):
    by_author: ClassVar[str]
    """This query parameter filters issues by who opened them."""
    recent_commits_query: ClassVar[Query]

    @property
    def path(self) -> str:
        return f"repos/{self.name}"

    async def is_public(self) -> bool:
        return not (await self.about())["private"]

    def has_thread(self, thread: str) -> bool:
        return thread.isdecimal()

    def pull_ref(self, thread: str) -> str:
        return f"refs/pull/{thread}/head"

    async def about(self) -> Json:
        about: Json = await self.api.get(self.path)
        return about

    async def _is_writer(self, login: str) -> bool:
        answer = await self.api.get(f"{self.path}/collaborators/{quote(login, safe='')}/permission")
        return answer["permission"] in ("write", "admin", "owner")

    async def pull(self, thread: object) -> Json:
        pull: Json = await self.api.get(f"{self.path}/pulls/{thread}")
        return pull

    async def item(self, thread: str) -> Json:
        return await self.in_full(await self.api.get(f"{self.path}/issues/{thread}"))

    async def open_pulls(self) -> list[Json]:
        return await self.api.all(f"{self.path}/pulls", state="open")

    async def items_changed(self, since: float) -> list[Json]:
        return await self.api.all(f"{self.path}/issues", state="all", since=timestamp(since))

    async def in_full(self, item: Json) -> Json:
        return await self.pull(item["number"]) if is_pull(item) else item

    async def comments_changed(self, since: float) -> list[Incoming]:
        comments = await self.api.all(f"{self.path}/issues/comments", since=timestamp(since))
        return list(map((await self.parser()).comment, comments))

    async def recent_commits(self) -> list[str]:
        try:
            commits = await self.api.get(f"{self.path}/commits", **self.recent_commits_query)
        except Rejected as error:
            if error.code != 409:  # An empty repository answers 409.
                raise
            return []
        line = [commit["sha"] for commit in commits[:1]]
        first_parents = {commit["sha"]: commit["parents"][0]["sha"] for commit in commits if commit["parents"]}
        while 0 < len(line) < RECENT_COMMITS and line[-1] in first_parents:
            line.append(first_parents[line[-1]])
        return line

    async def activity(self, item: Json, since: float) -> list[Incoming]:
        parser = await self.parser()
        found = await self._reviews(item["number"]) if is_pull(item) else []
        if any(map(parser.is_agent, [*(item.get("assignees") or ()), *(item.get("requested_reviewers") or ())])):
            found += await self._requests(item, since)
        return found

    async def react(self, address: Address) -> None:
        if subject := address.get("subject"):
            await self.api.write("POST", f"{self.path}/{subject}/reactions", content="eyes")

    async def _comments_on(self, item: Json) -> list[Incoming]:
        parser = await self.parser()
        comments = await self._issue_comments(item["number"])
        return [*map(parser.comment, comments), *(await self._reviews(item["number"]) if is_pull(item) else ())]

    async def _comment(self, message: Message, body: str, uncertain: bool) -> str:
        parser = await self.parser()
        comments = f"{self.path}/issues/{message.thread}/comments"
        if uncertain and (sent := await self._sent(message.key, await self.api.all(comments))):
            return parser.key("comment", sent["id"])
        if "inline" in message.address:
            if uncertain and (sent := await self._sent(message.key, await self._inline_comments(message.thread))):
                return parser.key("inline", sent["id"])
            try:
                return parser.key("inline", (await self._reply_inline(message, body))["id"])
            except Rejected as error:
                if error.code not in (404, 422):  # If the review thread is gone, a plain comment is posted.
                    raise
        return parser.key("comment", (await self.api.write("POST", comments, body=body))["id"])

    async def _runs(self, commit: str) -> list[Json]:
        return await self.api.all(f"{self.path}/actions/runs", "workflow_runs", head_sha=commit)

    async def _jobs(self, run: Json) -> list[Json]:
        return await self.api.all(f"{self.path}/actions/runs/{run['id']}/jobs", "jobs")

    async def _rerun(self, commit: str, failed: list[Check]) -> list[str]:
        rerun = []
        for run in await self._runs(commit):
            if run["status"] != "completed":
                continue
            jobs = await self._jobs(run)
            if names := [check.name for check in failed if any(self._is_job(check.job, job) for job in jobs)]:
                await self.api.write("POST", f"{self.path}/actions/runs/{run['id']}/rerun-failed-jobs")
                rerun += names
        if not rerun:
            raise Undeliverable("The workflow of the failed jobs is still running. Wait until it has ended.")
        return rerun

    async def _post_review(
        self, pull: Json, review: NewReview, comments: list[reviewing.Placed], uncertain: bool
    ) -> str:
        path = f"{self.path}/pulls/{review.thread}/reviews"
        earlier = await self.api.all(path) if uncertain else []
        if sent := await self._sent(review.key, earlier):
            return str(sent["html_url"])
        waiting = await self._pending_keys(review.thread, earlier)

        async def post(comments: list[reviewing.Placed]) -> str:
            posted = await self.api.write(
                "POST",
                path,
                event="COMMENT",
                commit_id=head_of(pull),
                body=reviewing.summary(review, waiting | {each.key for each in comments}),
                comments=[self._line_comment(each) for each in comments if each.key not in waiting],
            )
            return str(posted["html_url"])

        try:
            return await post(comments)
        except Rejected as error:
            if error.code != 422 or not comments:
                raise
            return await post([])  # The refusal does not say which comment is at fault.

    async def _pending_keys(self, thread: str, reviews: list[Json]) -> set[str]:
        """Returns the keys of the comments that an interrupted attempt left, and that the next review takes along."""
        return set()

    async def _create_issue(self, title: str, body: str) -> Json:
        issue: Json = await self.api.write("POST", f"{self.path}/issues", title=title, body=body)
        return issue

    async def _add_labels(self, pull: Json, labels: tuple[str, ...]) -> None:
        await self.api.write("POST", f"{self.path}/issues/{pull['number']}/labels", labels=list(labels))

    async def _issue_comments(self, thread: str) -> list[Json]:
        return await self.api.all(f"{self.path}/issues/{thread}/comments")

    async def _write_comment(self, thread: str, body: str, replacing: Json | None) -> None:
        if replacing:
            await self.api.write("PATCH", f"{self.path}/issues/comments/{replacing['id']}", body=body)
        else:
            await self.api.write("POST", f"{self.path}/issues/{thread}/comments", body=body)

    async def _open_issues(self, label: str) -> list[Json]:
        query = {"state": "open"} | ({"labels": label} if label else {})
        return [item for item in await self.api.all(f"{self.path}/issues", **query) if not is_pull(item)]

    async def _latest_own_issues(self) -> list[Json]:
        query = self.api.full_page | {self.by_author: await self.api.login(), "state": "all"}
        return [issue for issue in await self.api.get(f"{self.path}/issues", **query) if not is_pull(issue)]

    async def _request_reviews(self, pull: Json, reviewers: tuple[str, ...]) -> None:
        path = f"{self.path}/pulls/{pull['number']}"
        reviewed = [review["user"] for review in await self.api.all(f"{path}/reviews")]
        asked = {login_of(user).lower() for user in [*reviewed, *(pull.get("requested_reviewers") or ())]}
        for reviewer in reviewers:  # Each is asked alone, since one unknown name fails a whole request.
            _, is_team, team = reviewer.partition("/")
            if reviewer.lower() not in asked:
                whom = {"team_reviewers": [team]} if is_team else {"reviewers": [reviewer]}
                await self._if_possible(
                    f"ask {reviewer}", self.api.write("POST", f"{path}/requested_reviewers", **whom)
                )

    @abstractmethod
    async def _reviews(self, thread: object) -> list[Incoming]:
        """Returns submitted reviews and their inline comments, which count as written when the review was submitted."""

    @abstractmethod
    def _is_job(self, job: str, listed: Json) -> bool:
        """Tells whether the `job` of a Check names this job of a workflow run."""

    @abstractmethod
    def _line_comment(self, placed: reviewing.Placed) -> Json: ...

    @abstractmethod
    async def _requests(self, item: Json, since: float) -> list[Incoming]: ...

    @abstractmethod
    async def _inline_comments(self, thread: str) -> list[Json]: ...

    @abstractmethod
    async def _reply_inline(self, message: Message, body: str) -> Json: ...

"""Reads from and writes to one repository on GitHub."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from superagent.connectors.forges import reviewing, uploads
from superagent.connectors.forges.api import Query, basic_authorization
from superagent.connectors.forges.base import Identity, LineComment, Publication, Remote
from superagent.connectors.forges.diffs import FileDiff, file_diff
from superagent.connectors.forges.github.api import GitHubApi
from superagent.connectors.forges.github.checks import current_jobs, ended_on_the_minute, judge
from superagent.connectors.forges.github.parser import GitHubParser, as_check_run, status
from superagent.connectors.forges.github_style.repository import GitHubStyleRepository
from superagent.connectors.forges.parser import COMMIT_THREAD, GHOST, Check, Json
from superagent.connectors.forges.repository import SEARCH_RESULTS
from superagent.connectors.records import CheckResult, Incoming, Message
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.base import Rejected

logger = logging.getLogger(__name__)

_DRAFT_PREFIX = "[Draft] "  # This marks a draft where the account's plan has no draft pull requests.
_TIMED_OUT = "exceeded the maximum execution time"
_WRITES = {"contents": "Contents", "issues": "Issues", "pull_requests": "Pull requests"}


class GitHubRepository(GitHubStyleRepository[GitHubApi, GitHubParser]):
    parser_type = GitHubParser
    by_author = "creator"
    recent_commits_query: ClassVar[Query] = {"per_page": 20}
    rerun_remedy = "A rerun needs the permission Actions (read and write), and a run that is at most 30 days old."
    comments_on_ranges = True

    _check_runs_refused_until = 0.0

    async def remote(self) -> Remote:
        token = await self.api.token(self.name, with_siblings=True)  # Git fetches the submodules with it too.
        authorization = basic_authorization("x-access-token", token)
        return Remote(f"{self.api.settings.web_url}/{self.name}.git", authorization)

    def drop_credentials(self) -> None:
        self.api.drop_grants(self.name)

    async def is_public(self) -> bool:
        about = await self.about()
        return not about["private"] or about.get("visibility") == "internal"  # The whole enterprise reads those.

    async def checks(self, commit: str) -> list[Check]:
        statuses = await self.api.all(f"{self.path}/commits/{commit}/status", "statuses")
        listed = await self._check_runs(commit)
        runs = await self._workflow_runs(commit)
        if listed is None:
            listed = [as_check_run(job) | {"run_id": run["id"]} for run in runs for job in await self._jobs(run)]
        jobs = current_jobs(listed, runs)
        timed_out = [job["id"] for job, run in jobs if await self._has_timed_out(job, run)]
        return judge(jobs, runs, timed_out) + [status(each, commit) for each in statuses]

    async def conflict(self, pull: Json) -> Incoming | None:
        pull = await self.pull(pull["number"])  # Listings lack `mergeable`, which is null until GitHub has checked.
        return (await self.parser()).conflict(pull) if pull["mergeable"] is False and pull["state"] == "open" else None

    async def check(self) -> list[CheckResult]:
        reply = await self.api.read(self.path, {})
        about = reply.json()
        results = [await self._may_publish(about, reply.headers.get("x-oauth-scopes"))]
        if about["full_name"].lower() != self.name.lower():
            results.append(CheckResult(False, f"{self.name}: has moved to {about['full_name']}. Use that name."))
        reads = {"issues": "Issues", "pulls": "Pull requests", "actions/runs": "Actions"}
        if commits := await self.recent_commits():
            reads[f"commits/{commits[0]}/status"] = "Commit statuses"
            if self.api.is_app:
                reads[f"commits/{commits[0]}/check-runs"] = "Checks"
        for path, permission in reads.items():
            request = self.api.get(f"{self.path}/{path}", per_page=1)
            results.append(await self._probe(permission.lower(), request, f"Grant the permission {permission}."))
        collaborators = self.api.get(f"{self.path}/collaborators", per_page=1)
        return [*results, await self._probe("who may write", collaborators, "Give the agent the role Write.")]

    async def _may_publish(self, about: Json, scopes: str | None) -> CheckResult:
        if about["archived"]:
            return CheckResult(False, f"{self.name}: is archived. Unarchive it, or take it out of the settings.")
        if self.api.is_app:
            granted = (await self.api.grant(self.name)).permissions
            if lacking := [title for name, title in _WRITES.items() if granted.get(name) != "write"]:
                return CheckResult(False, f"{self.name}: the App cannot write. Grant write on {', '.join(lacking)}.")
        elif not about["permissions"]["push"]:
            return CheckResult(False, f"{self.name}: the account cannot push. Give it the role Write.")
        elif scopes is None:
            unknown = "GitHub does not tell whether a fine-grained token may write too"
            return CheckResult(True, f"{self.name}: the account can push. {unknown}.")
        elif not set(scopes.split(", ")) & ({"repo"} if about["private"] else {"repo", "public_repo"}):
            return CheckResult(False, f"{self.name}: the token cannot write. Give it the scope repo.")
        return CheckResult(True, f"{self.name}: can push, comment and open pull requests.")

    async def _check_runs(self, commit: str) -> list[Json] | None:
        """Returns a commit's check runs, or None if the token lacks the permission Checks."""
        if self.api.clock.now() >= self._check_runs_refused_until:
            try:
                return await self.api.all(f"{self.path}/commits/{commit}/check-runs", "check_runs")
            except Rejected as error:
                if error.code != 403:
                    raise
                self._check_runs_refused_until = self.api.clock.now() + 3600
        return None

    async def _workflow_runs(self, commit: str) -> list[Json]:
        try:
            return await self._runs(commit)
        except Rejected as error:
            if error.code not in (403, 404):
                raise
            return []

    async def _has_timed_out(self, job: Json, run: Json) -> bool:
        """Tells a job that hit its time limit from one that somebody cancelled. Only an annotation says which."""
        if job["conclusion"] != "cancelled":
            return False
        try:
            annotations = await self.api.all(f"{self.path}/check-runs/{job['id']}/annotations")
        except Rejected as error:
            if error.code not in (403, 404):
                raise
            return run.get("conclusion") == "cancelled" and ended_on_the_minute(job)
        return any(_TIMED_OUT in (annotation["message"] or "") for annotation in annotations)

    def _is_job(self, job: str, listed: Json) -> bool:
        return job == str(listed["id"])

    async def _uploads(self, thread: str, texts: Sequence[Incoming]) -> dict[str, list[File]]:
        site = re.escape(self.api.settings.web_url)
        name = re.escape(self.name)
        folders = rf"user-attachments/assets|(?:user-attachments|{name})/files/\d+|{name}/assets/\d+"
        link = re.compile(rf"{site}/(?:{folders})/{uploads.FILE_NAME}", re.IGNORECASE)
        return {text.key: list(map(uploads.file_at, link.findall(text.text))) for text in texts}

    async def _upload_token(self) -> str | None:
        """Returns no token for a public repository, where a stranger could link to an upload of a private one."""
        return await self.api.token(self.name) if (await self.about())["private"] else None

    async def _matches(self, words: list[str]) -> list[Json]:
        terms = " ".join(f'"{word}"' for word in words)  # In quotes, OR and NOT are words too.
        found = []
        for kind in ("issue", "pull-request"):  # GitHub refuses some tokens a search for both at once.
            query = f"repo:{self.name} is:{kind} {terms}"
            page = await self.api.get_for(self.name, "search/issues", q=query, sort="updated", per_page=SEARCH_RESULTS)
            found += page["items"]
        return [item for item in found if item["repository_url"].lower().endswith(f"/{self.path.lower()}")]

    async def _identity(self, login: str) -> Identity | None:
        user = await self.api.get_for(self.name, f"users/{login}")
        address = f"{user['id']}+{user['login']}@users.noreply.{self.settings.host}"
        return Identity(user.get("name") or user["login"], address) if user["type"] != "Organization" else None

    async def _diffs(self, pull: Json) -> dict[str, FileDiff]:
        return {
            file["filename"]: file_diff(file.get("previous_filename") or file["filename"], file.get("patch") or "")
            for file in await self.api.all(f"{self.path}/pulls/{pull['number']}/files")
        }

    def _suggestion_tag(self, comment: LineComment) -> str:
        return "suggestion"

    def _line_comment(self, placed: reviewing.Placed) -> Json:
        first = reviewing.first_line(placed.comment)
        last = placed.comment.line
        start = {"start_line": first, "start_side": "RIGHT"} if first < last else {}
        return {"path": placed.comment.path, "body": placed.body, "line": last, "side": "RIGHT", **start}

    async def _who_made_draft(self, pull: Json) -> Json | None:
        events = await self.api.all(f"{self.path}/issues/{pull['number']}/events")
        return next((each["actor"] or GHOST for each in reversed(events) if each["event"] == "convert_to_draft"), None)

    async def _reviews(self, thread: object) -> list[Incoming]:
        parser = await self.parser()
        reviews = await self.api.all(f"{self.path}/pulls/{thread}/reviews")
        submitted = {review["id"]: parser.review(review, thread) for review in reviews if review["state"] != "PENDING"}
        found = list(submitted.values())
        for comment in await self._inline_comments(str(thread)) if submitted else ():
            if review := submitted.get(comment.get("pull_request_review_id")):
                trigger = parser.inline_comment(comment, thread)
                found.append(replace(trigger, time=max(filter(None, (trigger.time, review.time)), default=None)))
        return found

    async def _requests(self, item: Json, since: float) -> list[Incoming]:
        parser = await self.parser()
        events = await self.api.all(f"{self.path}/issues/{item['number']}/events")
        return [request for event in events if (request := parser.issue_event(item, event))]

    async def _log(self, job: str, commit: str) -> str:
        return await self.api.job_log(f"{self.path}/actions/jobs/{job}/logs")

    async def _inline_comments(self, thread: str) -> list[Json]:
        return await self.api.all(f"{self.path}/pulls/{thread}/comments")

    async def _reply_inline(self, message: Message, body: str) -> Json:
        path = f"{self.path}/pulls/{message.thread}/comments/{message.address['inline']}/replies"
        reply: Json = await self.api.write("POST", path, body=body)
        return reply

    async def _comment_on_commit(self, message: Message, body: str, uncertain: bool) -> str:
        comments = f"{self.path}/commits/{message.thread.removeprefix(COMMIT_THREAD)}/comments"
        sent = await self._sent(message.key, await self.api.all(comments)) if uncertain else None
        sent = sent or await self.api.write("POST", comments, body=body)
        return (await self.parser()).key("commit-comment", sent["id"])

    async def _pulls_from(self, branch: str) -> list[Json]:
        owner = self.name.partition("/")[0]
        pulls = await self.api.all(f"{self.path}/pulls", state="all", head=f"{owner}:{branch}")
        return [pull for pull in pulls if self._branch_of(pull) == branch]

    async def _create_pull(self, publication: Publication) -> Json:
        try:
            pull: Json = await self.api.write(
                "POST",
                f"{self.path}/pulls",
                head=publication.branch,
                base=publication.base,
                title=publication.title,
                body=publication.body,
                draft=publication.draft,
            )
        except Rejected as error:
            if not (publication.draft and error.code == 422 and "draft pull requests" in str(error).lower()):
                raise
            return await self._create_pull(replace(publication, draft=False, title=_DRAFT_PREFIX + publication.title))
        return pull

    async def _update_pull(self, pull: Json, publication: Publication) -> None:
        title = publication.title
        if bool(pull.get("draft")) != publication.draft:
            change = "convertPullRequestToDraft" if publication.draft else "markPullRequestReadyForReview"
            mutation = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            try:
                await self.api.mutate(self.name, mutation, id=pull["node_id"])
            except Rejected as error:
                logger.warning("Could not change the draft state of a pull request of %s: %s", self.name, error)
                title = _DRAFT_PREFIX + title if publication.draft else title
        if (pull["title"], pull["body"]) != (title, publication.body):
            await self.api.write("PATCH", f"{self.path}/pulls/{pull['number']}", title=title, body=publication.body)

"""Reads from and writes to one repository on Gitea."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from superagent.config.sources.forges import GiteaSettings
from superagent.connectors.forges import markup, reviewing
from superagent.connectors.forges.api import GONE, Query, basic_authorization
from superagent.connectors.forges.base import Identity, Publication, Remote
from superagent.connectors.forges.diffs import FileDiff, file_diffs
from superagent.connectors.forges.gitea.api import GiteaApi
from superagent.connectors.forges.gitea.parser import REVIEW_VERDICTS, GiteaParser, status
from superagent.connectors.forges.github_style.repository import GitHubStyleRepository
from superagent.connectors.forges.parser import COMMIT_THREAD, GHOST, Check, Json
from superagent.connectors.forges.repository import SEARCH_RESULTS, timestamp
from superagent.connectors.forges.wording import says_draft
from superagent.connectors.records import Attachment, CheckResult, Incoming, Message
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.base import Rejected, Unavailable

_DRAFT_PREFIX = "WIP: "
_MERGE_CHECK_SECONDS = 10
_SEARCH_CANDIDATES = 100
_COMMENT_ID = re.compile(r"#issuecomment-(\d+)$")


class GiteaRepository(GitHubStyleRepository[GiteaApi, GiteaParser]):
    parser_type = GiteaParser
    by_author = "created_by"
    recent_commits_query: ClassVar[Query] = {
        "limit": 20,
        **dict.fromkeys(("stat", "verification", "files"), "false"),
    }
    rerun_remedy = (
        "A rerun needs a Gitea newer than 1.25 and an account that may list the repository's runs. "
        "Otherwise, ask a person to rerun the job."
    )

    def __init__(self, api: GiteaApi, name: str, settings: GiteaSettings) -> None:
        super().__init__(api, name, settings)
        self._unmergeable: dict[int, tuple[str, float]] = {}

    async def remote(self) -> Remote:
        return Remote(f"{self.api.settings.web_url}/{self.name}.git", basic_authorization("agent", self.api.token()))

    async def checks(self, commit: str) -> list[Check]:
        return [status(each, commit) for each in await self.api.all(f"{self.path}/commits/{commit}/status", "statuses")]

    async def conflict(self, pull: Json) -> Incoming | None:
        """Returns a conflict only once it has lasted, since Gitea calls a pull request unmergeable while it checks."""
        number = pull["number"]
        now = self.api.clock.now()
        if not pull["mergeable"] and not pull["draft"]:
            pull = await self.pull(number)  # Reading it starts the check that Gitea puts off for an idle pull request.
        earlier = self._unmergeable.pop(number, None)
        if pull["mergeable"] or pull["draft"] or pull["state"] != "open" or pull["merge_base"] == pull["base"]["sha"]:
            return None
        conflict = (await self.parser()).conflict(pull)
        since = earlier[1] if earlier and earlier[0] == conflict.key else now
        self._unmergeable[number] = conflict.key, since
        return conflict if now - since >= _MERGE_CHECK_SECONDS else None

    async def check(self) -> list[CheckResult]:
        about = await self.about()
        if about["archived"]:
            return [CheckResult(False, f"{self.name}: is archived. Unarchive it, or take it out of the settings.")]
        if not about["permissions"]["push"]:
            return [CheckResult(False, f"{self.name}: the account cannot push. Make it a collaborator.")]
        results = [await self._may_write_to("issue", "issues"), await self._may_write_to("repository", "pulls")]
        if about["full_name"].lower() != self.name.lower():
            results.append(CheckResult(False, f"{self.name}: has moved to {about['full_name']}. Use that name."))
        remedy = "A team can only read it, so make the account an administrator of the repository."
        return [*results, await self._probe("who may write", self._is_writer(about["owner"]["login"]), remedy)]

    async def _is_writer(self, login: str) -> bool:
        """Gitea tells a role only to administrators. Others see who can be assigned: writers, and members of teams."""
        try:
            return await super()._is_writer(login)
        except Rejected as error:
            if error.code != 403 or not await self._all_teams_write():
                raise
        return login.lower() in [user["login"].lower() for user in await self.api.get(f"{self.path}/assignees")]

    async def _all_teams_write(self) -> bool:
        try:
            teams = await self.api.get(f"{self.path}/teams")
        except Rejected as error:
            return error.code == 405  # A person owns the repository.
        return all((team["units_map"] or {}).get("repo.code") in ("write", "admin", "owner") for team in teams)

    async def _may_write_to(self, scope: str, collection: str) -> CheckResult:
        """Tests a scope by posting an empty form, which Gitea refuses with 422 only if the token has that scope."""
        try:
            await self.api.write("POST", f"{self.path}/{collection}")
        except Rejected as error:
            if error.code != 422:
                remedy = f"Give the token the scope write:{scope}, and turn on the repository's {collection}."
                return CheckResult(False, f"{self.name}: cannot write {collection} (status {error.code}). {remedy}")
        return CheckResult(True, f"{self.name}: can write {collection}.")

    async def _reviews(self, thread: object) -> list[Incoming]:
        parser = await self.parser()
        found = []
        reviews = await self._submitted_reviews(thread)
        last_verdict = {each["user"]["id"]: each["id"] for each in reviews if REVIEW_VERDICTS[each["state"]]}
        for each in reviews:
            # Gitea also calls a review dismissed once its author has given a later verdict. Its words still count.
            is_superseded = each["id"] < last_verdict.get(each["user"]["id"], 0)
            review = parser.review(each | {"dismissed": each["dismissed"] and not is_superseded}, thread)
            found.append(review)
            for comment in await self._comments_of(thread, each):
                trigger = parser.inline_comment(comment, thread)
                found.append(replace(trigger, time=max(filter(None, (trigger.time, review.time)), default=None)))
        return found

    async def _submitted_reviews(self, thread: object) -> list[Json]:
        reviews = await self.api.all(f"{self.path}/pulls/{thread}/reviews")
        return [review for review in reviews if review["state"] in REVIEW_VERDICTS]

    async def _comments_of(self, thread: object, review: Json) -> list[Json]:
        if not review["comments_count"]:
            return []
        comments = await self.api.get(f"{self.path}/pulls/{thread}/reviews/{review['id']}/comments")
        return sorted(comments, key=lambda comment: comment["id"])

    async def _requests(self, item: Json, since: float) -> list[Incoming]:
        parser = await self.parser()
        events = await self.api.all(f"{self.path}/issues/{item['number']}/timeline", since=timestamp(since))
        return [request for event in events if (request := parser.timeline_event(item, event))]

    async def _log(self, job: str, commit: str) -> str:
        """Finds a job by the link in its status, and returns its log. Gitea lists runs only to a repository's owner."""
        for run in await self._runs(commit):
            for each in await self._jobs(run):
                if self._is_job(job, each):
                    return await self.api.job_log(f"{self.path}/actions/jobs/{each['id']}/logs")
        return ""

    def _is_job(self, job: str, listed: Json) -> bool:
        return bool(listed["html_url"].endswith(job))

    async def upload(self, thread: str, file: Attachment) -> str:
        """Attaches a file to the thread. A digest in its name shows whether an earlier attempt or round has done so."""
        if not self.has_thread(thread):
            raise Rejected(404, "Gitea takes files only for an issue or a pull request.")
        path = f"{self.path}/issues/{thread}/assets"
        name = f"{hashlib.sha256(file.data).hexdigest()[:8]}-{file.name}"
        earlier = next((asset for asset in await self.api.get(path) or () if asset["name"] == name), None)
        asset = earlier or await self.api.upload(path, "attachment", replace(file, name=name))
        return f"{self.api.settings.web_url}/attachments/{asset['uuid']}"

    async def _uploads(self, thread: str, texts: Sequence[Incoming]) -> dict[str, list[File]]:
        """Goes by Gitea's lists of files. A link in a text could lead to an upload in another repository."""
        parser = await self.parser()
        issue = f"{self.path}/issues/{thread}"
        assets = {parser.key("comment", each["id"]): each["assets"] for each in await self.api.all(f"{issue}/comments")}
        assets[texts[0].key] = (await self.api.get(issue))["assets"]
        for text in texts:  # The listings of reviews and of their comments name no files.
            if text.key not in assets and "attachments/" in text.text and (comment := _COMMENT_ID.search(text.url)):
                try:
                    assets[text.key] = await self.api.get(f"{self.path}/issues/comments/{comment[1]}/assets")
                except Rejected as error:
                    if error.code not in GONE:
                        raise
        folder = f"{self.api.settings.web_url}/attachments"
        return {
            key: [File(each["name"], f"{folder}/{each['uuid']}", size=each["size"]) for each in files or ()]
            for key, files in assets.items()
        }

    async def _upload_token(self) -> str:
        return self.api.token()

    async def _matches(self, words: list[str]) -> list[Json]:
        path = f"{self.path}/issues"
        found = await self.api.all(path, "", SEARCH_RESULTS, state="all", q=" ".join(words))
        if len(words) > 1 and len(found) < SEARCH_RESULTS:
            # A Gitea that searches in its database finds several words only if they stand side by side.
            for item in await self.api.all(path, "", _SEARCH_CANDIDATES, state="all", q=max(words, key=len)):
                if all(word.lower() in f"{item['title']} {item['body']}".lower() for word in words):
                    found.append(item)
        return list({item["number"]: item for item in found}.values())

    async def _identity(self, login: str) -> Identity | None:
        user = await self.api.profile(login)
        return Identity(user["full_name"] or user["login"], user["email"]) if user["email"] else None

    async def _diffs(self, pull: Json) -> dict[str, FileDiff]:
        reply = await self.api.read(f"{self.path}/pulls/{pull['number']}.diff", {})
        return file_diffs(reply.content.decode(errors="replace"))

    def _line_comment(self, placed: reviewing.Placed) -> Json:
        return {"path": placed.comment.path, "body": placed.body, "new_position": placed.comment.line}

    async def _pending_keys(self, thread: str, reviews: list[Json]) -> set[str]:
        parser = await self.parser()
        pending = [review for review in reviews if review["state"] == "PENDING" and parser.is_agent(review["user"])]
        comments = [comment for review in pending for comment in await self._comments_of(thread, review)]
        return {key for comment in comments if (key := markup.marker_in(comment["body"]))}

    async def _who_made_draft(self, pull: Json) -> Json | None:
        for event in reversed(await self.api.all(f"{self.path}/issues/{pull['number']}/timeline")):
            if (
                event["type"] == "change_title"
                and says_draft(event["new_title"])
                and not says_draft(event["old_title"])
            ):
                return event["user"] or GHOST
        return None

    async def _inline_comments(self, thread: str) -> list[Json]:
        reviews = await self._submitted_reviews(thread)
        return [comment for review in reviews for comment in await self._comments_of(thread, review)]

    async def _reply_inline(self, message: Message, body: str) -> Json:
        comments = [message.address["inline"] | {"body": body}]
        path = f"{self.path}/pulls/{message.thread}/reviews"
        review = await self.api.write("POST", path, event="COMMENT", comments=comments)
        return (await self._comments_of(message.thread, review))[-1]

    async def _comment(self, message: Message, body: str, uncertain: bool) -> str:
        try:
            return await super()._comment(message, body, uncertain)
        except Unavailable:
            await self.item(message.thread)  # A deleted issue's comments answer 500. Only the issue answers 404.
            raise

    async def _comment_on_commit(self, message: Message, body: str, uncertain: bool) -> str:
        """Writes in an issue about the commit, because Gitea has no comments on commits."""
        parser = await self.parser()
        title = f"CI failed at commit {message.thread.removeprefix(COMMIT_THREAD)[:10]}"
        for issue in await self._latest_own_issues():
            if issue["title"] == title and parser.is_own(issue):
                if await self._sent(message.key, [issue]):
                    return parser.key(issue["number"])
                return await self._comment(replace(message, thread=str(issue["number"])), body, uncertain)
        return parser.key((await self._create_issue(title, body))["number"])

    async def _pulls_from(self, branch: str) -> list[Json]:
        pulls = await self.open_pulls()
        pulls += await self.api.get(f"{self.path}/pulls", state="closed", sort="recentupdate", limit=20)
        return [pull for pull in pulls if self._branch_of(pull) == branch]

    def _branch_of(self, pull: Json) -> str:
        # `ref` turns into refs/pull/N/head once the branch is deleted; the label keeps its name.
        return pull["head"]["label"] if super()._branch_of(pull) else ""

    async def _create_pull(self, publication: Publication) -> Json:
        pull: Json = await self.api.write(
            "POST", f"{self.path}/pulls", head=publication.branch, base=publication.base, **_wording(publication)
        )
        return pull

    async def _update_pull(self, pull: Json, publication: Publication) -> None:
        wording = _wording(publication)
        if any(pull[name] != text for name, text in wording.items()):
            await self.api.write("PATCH", f"{self.path}/pulls/{pull['number']}", **wording)


def _wording(publication: Publication) -> dict[str, str]:
    return {"title": (_DRAFT_PREFIX if publication.draft else "") + publication.title, "body": publication.body}

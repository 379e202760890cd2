"""Reads from and writes to one project on GitLab."""

import logging
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges import reviewing, uploads
from superagent.connectors.forges.api import basic_authorization
from superagent.connectors.forges.base import Identity, LineComment, NewReview, Publication, Remote, item_thread
from superagent.connectors.forges.diffs import FileDiff, file_diff
from superagent.connectors.forges.gitlab import marks, shapes
from superagent.connectors.forges.gitlab.api import GitLabApi
from superagent.connectors.forges.gitlab.parser import Change, GitLabParser, ItemCue, PipelineCue, checks_of
from superagent.connectors.forges.gitlab.review import ReviewPosting, suggestion_tag
from superagent.connectors.forges.parser import COMMIT_THREAD, GHOST, Check, Event, Json, head_of
from superagent.connectors.forges.repository import RECENT_COMMITS, SEARCH_RESULTS, HostedRepository, timestamp
from superagent.connectors.records import Address, Attachment, CheckResult, Incoming, Message, TriggerKind
from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.base import Rejected
from superagent.connectors.sources.lookups import Lookup

logger = logging.getLogger(__name__)

_DEVELOPER = 30  # This is the lowest access level that may push.
_BRANCH_SECONDS = 1800
_LISTED_PIPELINES = 100
_STILL_CHECKING = ("checking", "unchecked", "preparing")
_DRAFT_PREFIX = "Draft: "
_MADE_DRAFT = "marked this merge request as **draft**"
_UPLOAD = re.compile(rf"/uploads/[0-9a-f]{{32}}/{uploads.FILE_NAME}")
_SWITCHES = {
    "issues": "issues_access_level",
    "merge_requests": "merge_requests_access_level",
    "pipelines": "builds_access_level",
}
"""This maps each listing that a project can turn off to the project's field that says so."""


class GitLabRepository(HostedRepository[GitLabApi, GitLabParser]):
    parser_type = GitLabParser
    rerun_remedy = (
        "A rerun needs the role Developer where the pipeline ran, and on a protected branch the right to merge."
    )
    rounds_of_idle_ci = 10

    def __init__(self, api: GitLabApi, name: str, settings: ForgeSettings) -> None:
        super().__init__(api, name, settings)
        self._default_branch = Lookup(self._ask_default_branch, api.clock, lambda name: _BRANCH_SECONDS if name else 0)
        self._checking_for_conflicts: set[str] = set()

    @property
    def path(self) -> str:
        return f"projects/{quote(self.name, safe='')}"

    async def remote(self) -> Remote:
        return Remote(f"{self.api.settings.web_url}/{self.name}.git", basic_authorization("oauth2", self.api.token()))

    async def is_public(self) -> bool:
        """Counts an internal project as public, because every account on the instance can read it."""
        return bool((await self.api.get(self.path))["visibility"] != "private")

    def has_thread(self, thread: str) -> bool:
        return bool(thread) and item_thread(thread) == thread

    def pull_ref(self, thread: str) -> str:
        return f"refs/merge-requests/{thread.removeprefix(shapes.MERGE_REQUEST)}/head"

    async def pull(self, thread: str) -> Json:
        if not thread.startswith(shapes.MERGE_REQUEST):
            raise Rejected(404, f"#{thread} of {self.name} is not a merge request.")
        return await self.item(thread)

    async def item(self, thread: str) -> Json:
        return shapes.item(await self.api.get(self._at(thread)))

    async def open_pulls(self) -> list[Json]:
        return await self._items("merge_requests", state="opened")

    async def items_changed(self, since: float) -> list[Json]:
        after = timestamp(since)
        return await self._items("issues", updated_after=after) + await self._items(
            "merge_requests", updated_after=after
        )

    async def comments_changed(self, since: float) -> list[Incoming]:
        """Returns nothing, because GitLab lists notes only by item. A note counts as a change to its item."""
        return []

    async def activity(self, item: Json, since: float) -> list[Incoming]:
        return await self._comments_on(item)

    async def resolve(self, event: Event) -> list[Incoming]:
        match event:
            case ItemCue():
                return await self._item_triggers(event)
            case PipelineCue(thread=thread, commit=commit):
                return await self.ci_results({"number": thread}) if thread else await self.results_at(commit)
        # Each comment has a webhook of its own, which tells who wrote or edited it.
        return [each for each in await super().resolve(event) if each.drop or each.kind is not TriggerKind.COMMENT]

    async def recent_commits(self) -> list[str]:
        if not (branch := await self._default_branch(self.path)):
            return []
        query: dict[str, Any] = {"ref_name": branch, "first_parent": "true", "per_page": RECENT_COMMITS}
        return [commit["id"] for commit in await self.api.get(f"{self.path}/repository/commits", **query)]

    async def checks(self, commit: str) -> list[Check]:
        pipelines = await self._listing("pipelines", 1, sha=commit, ref=await self._default_branch(self.path))
        return await self._pipeline_checks(pipelines[0], commit) if pipelines else []

    async def ci_marks(self, pulls: Sequence[Json], commits: Sequence[str]) -> dict[str, str]:
        pipelines = await self._listing("pipelines", _LISTED_PIPELINES)
        return marks.of(pulls, commits, pipelines, await self._default_branch(self.path), self.api.server_time)

    def is_checking_for_conflicts(self, thread: str) -> bool:
        return thread in self._checking_for_conflicts

    async def conflict(self, pull: Json) -> Incoming | None:
        pull = await self.item(pull["number"])  # Reading it starts the check that a listing skips.
        self._checking_for_conflicts.discard(pull["number"])
        if pull["detailed_merge_status"] in _STILL_CHECKING:
            self._checking_for_conflicts.add(pull["number"])
        # `has_conflicts` is also true of a merge request without commits or without its branch.
        if pull["state"] != "open" or not pull["has_conflicts"] or pull["detailed_merge_status"] == "commits_status":
            return None
        base = await self.api.get(f"{self.path}/repository/branches/{quote(pull['base']['ref'], safe='')}")
        return (await self.parser()).conflict(pull | {"base": pull["base"] | {"sha": base["commit"]["id"]}})

    async def react(self, address: Address) -> None:
        if subject := address.get("subject"):
            try:
                await self.api.write("POST", f"{self.path}/{subject}/award_emoji", name="eyes")
            except Rejected as error:
                if error.code != 404:  # GitLab answers 404 when the reaction is there already.
                    raise

    async def check(self) -> list[CheckResult]:
        about = await self.api.get(self.path)
        results = [await self._may_publish(about)]
        name = about["path_with_namespace"]
        if name.lower() != self.name.lower():
            results.append(CheckResult(False, f"{self.name}: has moved to {name}. Use that name."))
        for listing, switch in _SWITCHES.items():
            what = listing.replace("_", " ")
            if about.get(switch) == "disabled":
                needed = listing == "merge_requests"
                remedy = " Turn them on in the project's settings." if needed else ""
                results.append(CheckResult(not needed, f"{self.name}: {what} are turned off.{remedy}"))
            else:
                request = self.api.get(f"{self.path}/{listing}", per_page=1)
                results.append(await self._probe(what, request, "Give the account the role Developer."))
        return results

    async def _ask_default_branch(self, path: str) -> str:
        about = await self.api.get(path)
        return "" if about.get("empty_repo") else about.get("default_branch") or ""

    async def _may_publish(self, about: Json) -> CheckResult:
        if about.get("archived"):
            return CheckResult(False, f"{self.name}: is archived. Unarchive it, or take it out of the settings.")
        if not await self._is_writer(await self.api.login()):
            return CheckResult(False, f"{self.name}: the account cannot push. Give it the role Developer.")
        try:
            scopes = (await self.api.get("personal_access_tokens/self"))["scopes"]
        except Rejected:
            return CheckResult(True, f"{self.name}: the account can push. GitLab does not tell this token's scopes.")
        if "api" not in scopes:
            return CheckResult(False, f"{self.name}: the token cannot write. Give it the scope api.")
        return CheckResult(True, f"{self.name}: can push, comment and open merge requests.")

    async def _item_triggers(self, cue: ItemCue) -> list[Incoming]:
        parser = await self.parser()
        item = await self.item(cue.thread)
        match cue.change:
            case Change.OPENED:
                return [parser.opening(item | cue.words)]
            case Change.EDITED:
                return [parser.edit(parser.opening(item | cue.words), cue.actor)]
            case Change.PUSHED:
                return [parser.push(item, cue.actor)] if item["state"] == "open" else []
            case Change.ENDED:
                return [parser.ending(item, cue.actor)] if item["state"] == "closed" else []
            case Change.COMMENTED | Change.COMMENT_EDITED:
                notes = [note | cue.words for note in await self._notes(self._at(cue.thread)) if note["id"] == cue.note]
                found = [trigger for note in notes if (trigger := parser.note(item, note))]
                return found if cue.change is Change.COMMENTED else [parser.edit(each, cue.actor) for each in found]

    async def _checks_of(self, pull: Json) -> list[Check]:
        pull = await self.item(pull["number"])  # Listings lack `head_pipeline`.
        pipeline = pull.get("head_pipeline")
        head = head_of(pull)
        if not pipeline or pull["state"] != "open":
            return []
        # A pipeline for merged results runs on a merge of the head. Any other commit means that it is an old pipeline.
        if pipeline["sha"] != head and (
            not pipeline["ref"].startswith("refs/merge-requests/") or head not in await self._parents(pipeline["sha"])
        ):
            return []
        return await self._pipeline_checks(pipeline, head)

    async def _checks_on_any_branch(self, commit: str) -> list[Check]:
        # A merge request's pipeline may run in a fork or on a merge commit, where the commit's hash does not find it.
        for pull in await self.open_pulls():
            if head_of(pull) == commit and (checks := await self._checks_of(pull)):
                return checks
        pipelines = await self._listing("pipelines", 1, sha=commit)
        return await self._pipeline_checks(pipelines[0], commit) if pipelines else []

    async def _rerun(self, commit: str, failed: list[Check]) -> list[str]:
        for check in failed:
            await self.api.write("POST", f"{check.job}/retry")
        return [check.name for check in failed]

    async def _parents(self, commit: str) -> list[str]:
        return list((await self.api.get(f"{self.path}/repository/commits/{commit}"))["parent_ids"])

    async def _pipeline_checks(self, pipeline: Json, commit: str) -> list[Check]:
        project = f"projects/{pipeline['project_id']}"  # The pipeline of a merge request from a fork may run there.
        statuses: list[Json] = []
        jobs: list[Json] = []
        try:
            path = f"{project}/repository/commits/{pipeline['sha']}/statuses"
            statuses = await self.api.all(path, pipeline_id=pipeline["id"])
            if any(status["status"] == "failed" for status in statuses):
                jobs = await self.api.all(f"{project}/pipelines/{pipeline['id']}/jobs", scope="failed")
        except Rejected as error:
            if error.code not in (403, 404):  # In a fork that the agent cannot read, the pipeline's result must do.
                raise
        return checks_of(pipeline, statuses, jobs, commit)

    async def _is_writer(self, login: str) -> bool:
        if not (account := await self._account(login)):
            return False
        try:
            member = await self.api.get(
                f"{self.path}/members/all/{account['id']}"
            )  # `all` includes the groups' members.
        except Rejected as error:
            if error.code != 404:
                raise
            return False
        return bool(member["access_level"] >= _DEVELOPER and member["state"] == "active")

    async def _account(self, login: str) -> Json | None:
        accounts: list[Json] = await self.api.get("users", username=login)
        return accounts[0] if accounts else None

    async def _comments_on(self, item: Json) -> list[Incoming]:
        parser = await self.parser()
        return [trigger for note in await self._notes(self._at(item["number"])) if (trigger := parser.note(item, note))]

    async def upload(self, thread: str, file: Attachment) -> str:
        """Returns an address within the project. An upload whose answer was lost stays unlinked, so nobody sees it."""
        return str((await self.api.upload(f"{self.path}/uploads", "file", file))["url"])

    async def _uploads(self, thread: str, texts: Sequence[Incoming]) -> dict[str, list[File]]:
        """Asks this project's API for each link, so that none can lead to another project or host."""
        project = f"{self.api.settings.web_url}/api/v4/{self.path}"
        return {text.key: [uploads.file_at(project + path) for path in _UPLOAD.findall(text.text)] for text in texts}

    async def _upload_token(self) -> str:
        return self.api.token()

    async def _matches(self, words: list[str]) -> list[Json]:
        query = {"search": " ".join(words), "order_by": "updated_at"}
        issues = await self._listing("issues", SEARCH_RESULTS, **query, confidential="false")
        return list(map(shapes.item, issues + await self._listing("merge_requests", SEARCH_RESULTS, **query)))

    async def _identity(self, login: str) -> Identity | None:
        if not (user := await self._account(login)):
            return None
        return Identity(user["name"], f"{user['id']}-{user['username']}@users.noreply.{self.settings.host}")

    async def _diffs(self, pull: Json) -> dict[str, FileDiff]:
        if (pull.get("diff_refs") or {}).get("head_sha") != head_of(pull):  # GitLab has yet to work the diff out.
            return {}
        # Several versions answer 500 if a page is to hold more than 30 files.
        files = await self.api.all(f"{self._at(pull['number'])}/diffs", per_page=30)
        return {file["new_path"]: file_diff(file["old_path"], file["diff"]) for file in files}

    def _suggestion_tag(self, comment: LineComment) -> str:
        return suggestion_tag(comment)

    async def _post_review(
        self, pull: Json, review: NewReview, comments: list[reviewing.Placed], uncertain: bool
    ) -> str:
        posting = ReviewPosting(self.api, await self.parser(), self._at(review.thread), review)
        return await posting.post(pull, comments, uncertain)

    async def _who_made_draft(self, pull: Json) -> Json | None:
        notes = reversed(await self._notes(self._at(pull["number"])))
        return next((each["user"] or GHOST for each in notes if each["system"] and _MADE_DRAFT in each["body"]), None)

    async def _log(self, job: str, commit: str) -> str:
        return await self.api.job_log(f"{job}/trace")

    async def _comment(self, message: Message, body: str, uncertain: bool) -> str:
        path = self._at(message.thread)
        note = await self._sent(message.key, await self._notes(path)) if uncertain else None
        if not note and (discussion := message.address.get("discussion")):
            try:
                note = await self.api.write("POST", f"{path}/discussions/{discussion}/notes", body=body)
            except Rejected as error:
                if error.code not in (400, 404):  # If the discussion is gone, a plain comment is posted.
                    raise
        note = note or await self.api.write("POST", f"{path}/notes", body=body)
        return (await self.parser()).key("comment", note["id"])

    async def _comment_on_commit(self, message: Message, body: str, uncertain: bool) -> str:
        path = f"{self.path}/repository/commits/{message.thread.removeprefix(COMMIT_THREAD)}"
        note = await self._sent(message.key, await self._notes(path)) if uncertain else None
        note = note or (await self.api.write("POST", f"{path}/discussions", body=body))["notes"][0]
        return (await self.parser()).key("comment", note["id"])

    async def _issue_comments(self, thread: str) -> list[Json]:
        return await self._notes(self._at(thread))

    async def _write_comment(self, thread: str, body: str, replacing: Json | None) -> None:
        if replacing:
            await self.api.write("PUT", f"{self._at(thread)}/notes/{replacing['id']}", body=body)
        else:
            await self.api.write("POST", f"{self._at(thread)}/notes", body=body)

    async def _open_issues(self, label: str) -> list[Json]:
        return await self._items("issues", state="opened", confidential="false", **({"labels": label} if label else {}))

    async def _latest_own_issues(self) -> list[Json]:
        query = self.api.full_page | {"scope": "created_by_me"}
        return list(map(shapes.item, await self.api.get(f"{self.path}/issues", **query)))

    async def _create_issue(self, title: str, body: str) -> Json:
        return shapes.item(await self.api.write("POST", f"{self.path}/issues", title=title, description=body))

    async def _pulls_from(self, branch: str) -> list[Json]:
        pulls = await self._items("merge_requests", source_branch=branch)
        return [pull for pull in pulls if self._branch_of(pull) == branch]

    async def _create_pull(self, publication: Publication) -> Json:
        fields = {"source_branch": publication.branch, "target_branch": publication.base} | _wording(publication)
        return shapes.item(await self.api.write("POST", f"{self.path}/merge_requests", **fields))

    async def _update_pull(self, pull: Json, publication: Publication) -> None:
        if changes := {name: text for name, text in _wording(publication).items() if pull[name] != text}:
            await self.api.write("PUT", self._at(pull["number"]), **changes)

    async def _add_labels(self, pull: Json, labels: tuple[str, ...]) -> None:
        await self.api.write("PUT", self._at(pull["number"]), add_labels=",".join(labels))

    async def _request_reviews(self, pull: Json, reviewers: tuple[str, ...]) -> None:
        asked = [reviewer["id"] for reviewer in pull.get("reviewers") or ()]
        wanted = []
        for login in reviewers:
            if not (account := await self._account(login)):
                logger.warning("Could not ask %s to review in %s: GitLab has no such user.", login, self.name)
            elif account["id"] not in asked:
                wanted.append(account["id"])
        if wanted:
            await self.api.write("PUT", self._at(pull["number"]), reviewer_ids=asked + wanted)

    def _at(self, thread: object) -> str:
        return f"{self.path}/{shapes.path_of(thread)}"

    async def _notes(self, path: str) -> list[Json]:
        return shapes.notes(await self.api.all(f"{path}/discussions"))

    async def _items(self, listing: str, **filters: str) -> list[Json]:
        return list(map(shapes.item, await self._listing(listing, **filters)))

    async def _listing(self, listing: str, most: int | None = None, /, **filters: str) -> list[Json]:
        """Returns one of the project's listings, which is empty if the project has that feature turned off."""
        try:
            return await self.api.all(f"{self.path}/{listing}", "", most, **filters)
        except Rejected as error:
            if error.code != 403 or (await self.api.get(self.path)).get(_SWITCHES[listing]) != "disabled":
                raise
            return []


def _wording(publication: Publication) -> dict[str, str]:
    return {"title": (_DRAFT_PREFIX if publication.draft else "") + publication.title, "description": publication.body}

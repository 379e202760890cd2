"""Reads the JSON that is particular to Gitea: reviews, timelines, statuses and webhooks."""

import re
from datetime import datetime
from urllib.parse import urljoin, urlsplit

from superagent.connectors.forges.github_style.parser import GitHubStyleParser
from superagent.connectors.forges.parser import Ask, Check, CiResult, Cue, Event, Json, dropped, time_of, tolerant
from superagent.connectors.records import Incoming

REVIEW_VERDICTS = {"APPROVED": "Approved.", "REQUEST_CHANGES": "Requested changes.", "COMMENT": ""}
_STATUS_VERDICTS: dict[str, CiResult] = {
    **dict.fromkeys(("success", "warning"), CiResult.PASSED),
    "skipped": CiResult.EXEMPT,
    **dict.fromkeys(("failure", "error"), CiResult.FAILED),
}
_ACTIONS_USER = -2
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class GiteaParser(GitHubStyleParser):
    def event(self, name: str, payload: Json) -> Event:
        match name:
            case "issues" | "pull_request":
                return self._item_event(name, payload)
            case "pull_request_approved" | "pull_request_rejected" | "pull_request_comment":
                return Cue(str(payload["pull_request"]["number"]))
            case "issue_comment" if payload["is_pull"] and payload["action"] == "edited":
                # It may be a review's text or an inline comment, and the payload does not say.
                return dropped(self.source, self.repository, payload, "edits on a pull request are read by polling")
            case "issue_comment" if "/files#" in payload["comment"]["html_url"]:
                # This is a reply in a review thread, and the payload lacks its file and line.
                return Cue(str(payload["issue"]["number"]))
            case "issue_comment":
                return self._writing_event(name, payload, self.comment(payload["comment"]))
            case "status" if (check := status(payload, payload["sha"])).verdict is not CiResult.UNDECIDED:
                return check
        return self._unhandled(name, payload)

    def is_bot(self, user: Json) -> bool:
        return user.get("id") == _ACTIONS_USER

    @tolerant
    def review(self, review: Json, thread: object) -> Incoming:
        verdict = None if review["dismissed"] else REVIEW_VERDICTS[review["state"]]
        return self._review(review, thread, verdict, review["updated_at"])  # `submitted_at` is when it was begun.

    @tolerant
    def inline_comment(self, comment: Json, thread: object) -> Incoming:
        new = comment["position"]
        old = comment["original_position"]
        # Gitea has no ids for review threads: comments on the same line make one.
        address = {
            "subject": f"issues/comments/{comment['id']}",
            "inline": {"path": comment["path"], "new_position": new, "old_position": old},
        }
        return self._inline_comment(comment, thread, address, (None, new or old), removed=not new)

    @tolerant
    def timeline_event(self, item: Json, event: Json) -> Incoming | None:
        if event["type"] not in ("assignees", "review_request") or event["removed_assignee"]:
            return None
        if not self.is_agent(event["assignee"]):
            return None
        return self.request(item, event, event["user"], Ask.ASSIGNMENT if event["type"] == "assignees" else Ask.REVIEW)


def status(status: Json, commit: str) -> Check:
    state = status.get("status") or status["state"]  # The API calls it `status`, and a webhook `state`.
    url = status.get("target_url") or ""
    description = status.get("description") or ""
    url = urljoin(status.get("url") or status["repository"]["html_url"], url or "/")  # Actions gives a relative URL.
    job = _ACTIONS_JOB.search(url)
    cancelled = job and description == "Has been cancelled"  # Actions reports a cancelled job as a failure.
    return Check(
        commit=commit,
        name=status["context"],
        verdict=CiResult.UNDECIDED if cancelled else _STATUS_VERDICTS.get(state, CiResult.UNDECIDED),
        state="cancelled" if cancelled else state,
        time=time_of(status["created_at"]),
        url=url if urlsplit(url).path.strip("/") else "",  # For a status without a link, the API gives the home page.
        summary=description,
        run=str(int(datetime.fromisoformat(status["created_at"]).timestamp())),  # The API and a webhook differ in `id`.
        job=job[0] if job else "",
    )

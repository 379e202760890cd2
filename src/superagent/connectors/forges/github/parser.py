"""Reads the JSON that is particular to GitHub: reviews, issue events, checks and webhooks."""

from superagent.connectors.forges.github_style.parser import GitHubStyleParser
from superagent.connectors.forges.parser import Ask, Check, CiResult, Event, Json, time_of, tolerant
from superagent.connectors.records import Incoming

_REVIEW_VERDICTS = {"approved": "Approved.", "changes_requested": "Requested changes.", "commented": ""}
_CHECK_VERDICTS: dict[str | None, CiResult] = {
    **dict.fromkeys(("success", "neutral"), CiResult.PASSED),
    "skipped": CiResult.EXEMPT,
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), CiResult.FAILED),
}


class GitHubParser(GitHubStyleParser):
    def event(self, name: str, payload: Json) -> Event:
        match name:
            case "issues" | "pull_request":
                return self._item_event(name, payload)
            case "issue_comment":
                return self._writing_event(name, payload, self.comment(payload["comment"]))
            case "pull_request_review":
                review = self.review(payload["review"], payload["pull_request"]["number"])
                return self._writing_event(name, payload, review)
            case "pull_request_review_comment":
                comment = self.inline_comment(payload["comment"], payload["pull_request"]["number"])
                return self._writing_event(name, payload, comment)
            case "check_run" if payload["action"] == "completed":
                check = check_run(payload["check_run"])
            case "workflow_job" if payload["action"] == "completed":
                check = workflow_job(payload["workflow_job"])
            case "workflow_run" if payload["action"] == "completed":
                check = workflow_run(payload["workflow_run"])
            case "status":
                check = status(payload, payload["sha"])
            case _:  # This includes check_suite, which only sums up the events above.
                return self._unhandled(name, payload)
        return self._unhandled(name, payload) if check.state == "pending" else check

    def is_bot(self, user: Json) -> bool:
        return user.get("type") == "Bot"

    @tolerant
    def review(self, review: Json, thread: object) -> Incoming:
        verdict = _REVIEW_VERDICTS.get(review["state"].lower())
        return self._review(review, thread, verdict, review.get("submitted_at"))

    @tolerant
    def inline_comment(self, comment: Json, thread: object) -> Incoming:
        address = {
            "subject": f"pulls/comments/{comment['id']}",
            "inline": comment.get("in_reply_to_id") or comment["id"],  # Only a thread's first comment takes replies.
        }
        # The original lines are used, because `line` moves with every push and that would look like an edit.
        lines = comment.get("original_start_line"), comment.get("original_line")
        return self._inline_comment(comment, thread, address, lines, removed=comment.get("side") == "LEFT")

    @tolerant
    def issue_event(self, item: Json, event: Json) -> Incoming | None:
        if event["event"] == "assigned" and self.is_agent(event.get("assignee")):
            return self.request(item, event, event.get("assigner") or event["actor"], Ask.ASSIGNMENT)
        if event["event"] == "review_requested" and self.is_agent(event.get("requested_reviewer")):
            return self.request(item, event, event.get("review_requester") or event["actor"], Ask.REVIEW)
        return None


def check_run(run: Json) -> Check:
    output = run.get("output") or {}
    return Check(
        commit=run["head_sha"],
        name=run["name"],
        verdict=_CHECK_VERDICTS.get(run["conclusion"], CiResult.UNDECIDED),
        state=run["conclusion"] or run["status"],
        time=time_of(run.get("completed_at")),
        url=run.get("html_url") or "",
        run=str(run["id"]),
        summary="\n\n".join(filter(None, (output.get(part) for part in ("title", "summary", "text")))),
        # An Actions job and its check run share their id.
        job=str(run["id"]) if (run.get("app") or {}).get("slug") == "github-actions" else "",
    )


def workflow_job(job: Json) -> Check:
    return check_run(as_check_run(job))


def as_check_run(job: Json) -> Json:
    return job | {"app": {"slug": "github-actions"}}


def workflow_run(run: Json) -> Check:
    """Returns a Check that only holds back a success, because the run's jobs report its failures."""
    is_fine = _CHECK_VERDICTS.get(run["conclusion"]) in (CiResult.PASSED, CiResult.EXEMPT)
    return Check(
        commit=run["head_sha"],
        name=run.get("name") or "workflow",
        verdict=CiResult.EXEMPT if is_fine else CiResult.UNDECIDED,
        state=run["conclusion"] or run["status"],
        time=time_of(run.get("updated_at")),
        run=f"{run['id']}.{run.get('run_attempt', 1)}",
        url=run.get("html_url") or "",
    )


def status(status: Json, commit: str) -> Check:
    return Check(
        commit=commit,
        name=status["context"],
        verdict=_CHECK_VERDICTS.get(status["state"], CiResult.UNDECIDED),
        state=status["state"],
        time=time_of(status["updated_at"]),
        url=status.get("target_url") or "",
        run=str(status["id"]),
        summary=status.get("description") or "",
    )

"""Reads the JSON that is particular to GitLab: notes, pipelines and webhooks."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from superagent.connectors.forges.gitlab import shapes
from superagent.connectors.forges.parser import (
    Ask,
    Check,
    CiResult,
    Cue,
    Event,
    Json,
    Parser,
    digest,
    login_of,
    time_of,
    tolerant,
)
from superagent.connectors.records import Incoming, TriggerKind

_VERDICTS = {"success": CiResult.PASSED, "failed": CiResult.FAILED}
_BOT = re.compile(
    r"(project|group)_\d+_bot(_?\w+)?|service_account_\w+|(support|alert)-bot|GitLab-(Security|Admin)-Bot|GitLabDuo"
)
# The REST API shows reviews and assignments only as system notes, which GitLab always writes in English.
_REVIEWS = {"approved this merge request": "Approved.", "requested changes": "Requested changes."}
_REQUEST = re.compile(
    r"(?:(?P<assigned>assigned to)|requested review from) (?P<whom>@[\w.-]+(?:(?:,|,? and) @[\w.-]+)*)"
)


class Change(Enum):
    """Says what a webhook reports about an issue or a merge request."""

    OPENED = auto()
    EDITED = auto()
    PUSHED = auto()
    ENDED = auto()
    COMMENTED = auto()
    COMMENT_EDITED = auto()


@dataclass(frozen=True)
class ItemCue(Cue):
    """Stands for a webhook about an item. The item is read from the API, since payloads have other shapes."""

    change: Change
    actor: Json
    words: Json = field(default_factory=dict)
    """These are the texts as the actor left them. Somebody else may have edited them since."""
    note: int | None = None


@dataclass(frozen=True)
class PipelineCue(Cue):
    """Stands for a webhook about a finished pipeline. `thread` is empty unless the pipeline is a merge request's."""

    commit: str


class GitLabParser(Parser):
    inline_key = "comment"

    def event(self, name: str, payload: Json) -> Event:
        match payload.get("object_kind"):
            case "issue" | "work_item":
                return self._item_event(name, payload, str(payload["object_attributes"]["iid"]))
            case "merge_request":
                return self._item_event(name, payload, _thread_of(payload["object_attributes"]))
            case "note" if "merge_request" in payload or "issue" in payload:
                note = payload["object_attributes"]
                thread = _thread_of(payload["merge_request"]) if "merge_request" in payload else payload["issue"]["iid"]
                change = Change.COMMENT_EDITED if note.get("action") == "update" else Change.COMMENTED
                return ItemCue(str(thread), change, _actor(payload), {"body": note["note"]}, note["id"])
            case "pipeline" if payload["object_attributes"]["status"] in _VERDICTS:
                thread = _thread_of(payload["merge_request"]) if payload.get("merge_request") else ""
                return PipelineCue(thread, payload["object_attributes"]["sha"])
        return self._unhandled(name, payload)

    def is_bot(self, user: Json) -> bool:
        """Goes by the names that GitLab gives its bots, since an author in the API has no field that says so."""
        return bool(_BOT.fullmatch(login_of(user)))

    def subject(self, thread: object) -> str:
        return shapes.path_of(thread)

    def opening(self, item: Json) -> Incoming:
        trigger = super().opening(item)
        return _withheld(trigger) if item.get("confidential") else trigger

    @tolerant
    def note(self, item: Json, note: Json) -> Incoming | None:
        """Returns a comment, a review or a request for the agent, or None for a system note that is none of these."""
        note = note | {"html_url": f"{item['html_url']}#note_{note['id']}"}
        trigger = self._system_note(item, note) if note["system"] else self._comment(item, note)
        is_secret = item.get("confidential") or note.get("internal") or note.get("confidential")
        return _withheld(trigger) if trigger and is_secret else trigger

    def _comment(self, item: Json, note: Json) -> Incoming:
        thread = item["number"]
        address = {"subject": f"{self.subject(thread)}/notes/{note['id']}", "discussion": note["discussion"]}
        if position := note.get("position"):
            # GitLab moves the line with every push, so polling must compare only the words to find an edit.
            address["digest"] = digest(note["body"])
            new = position.get("new_line")
            old = position.get("old_line")
            start = (position.get("line_range") or {}).get("start") or {}
            lines = start.get("new_line" if new else "old_line"), new or old
            inline = note | {"path": position.get("new_path") or position["old_path"]}
            return self._inline_comment(inline, thread, address, lines, removed=not new)
        key = self.key("comment", note["id"])
        return self._written(
            note, key=key, kind=TriggerKind.COMMENT, thread=thread, time=note["created_at"], address=address
        )

    def _system_note(self, item: Json, note: Json) -> Incoming | None:
        if verdict := _REVIEWS.get(note["body"]):
            return self._review(note | {"body": ""}, item["number"], verdict, note["created_at"])
        asked = _REQUEST.match(note["body"])
        if asked and f"@{self.login.lower()}" in re.split(r"[, ]+", asked["whom"].lower()):
            return self.request(item, note, note["user"], Ask.ASSIGNMENT if asked["assigned"] else Ask.REVIEW)
        return None

    def _item_event(self, name: str, payload: Json, thread: str) -> Event:
        item = payload["object_attributes"]
        changes = set(payload.get("changes") or ())
        words = {"title": item["title"], "body": item["description"]}
        match item.get("action"):
            case "open":
                return ItemCue(thread, Change.OPENED, _actor(payload), words)
            case "close" | "merge":
                return ItemCue(thread, Change.ENDED, _actor(payload))
            case "update" if changes & {"title", "description"}:
                return ItemCue(thread, Change.EDITED, _actor(payload), words)
            case "update" if item.get("oldrev"):
                return ItemCue(thread, Change.PUSHED, _actor(payload))
            case "update" if changes & {"assignees", "reviewers"}:
                return Cue(thread)
            case "approval" | "approved":
                return Cue(thread)
        return self._unhandled(name, payload)


def checks_of(pipeline: Json, statuses: list[Json], jobs: list[Json], commit: str) -> list[Check]:
    """Returns a Check for each job or outside status, and one for the pipeline unless a job has failed.

    `jobs` adds the link and the log to those statuses that are jobs of GitLab's own CI.
    """
    own = {job["id"]: job for job in jobs}
    # Before 17.8, GitLab lists the statuses of all the commit's pipelines.
    statuses = [status for status in statuses if _belongs(status, pipeline)]
    statuses = list({status["name"]: status for status in sorted(statuses, key=lambda status: status["id"])}.values())
    checks = [_check(status, own.get(status["id"]), pipeline, commit) for status in statuses]
    if any(check.verdict is CiResult.FAILED for check in checks):
        return checks
    whole = Check(
        commit=commit,
        name="pipeline",
        verdict=_VERDICTS.get(pipeline["status"], CiResult.UNDECIDED),
        state=pipeline["status"],
        time=time_of(pipeline["updated_at"]),
        url=pipeline["web_url"],
        summary=pipeline.get("yaml_errors") or "",
        run=f"{pipeline['id']}.{max((status['id'] for status in statuses), default=0)}",
    )
    return [*checks, whole]


def _belongs(status: Json, pipeline: Json) -> bool:
    if "pipeline_id" in status:
        return bool(status["pipeline_id"] == pipeline["id"])
    return status.get("ref") in (None, pipeline["ref"])


def _check(status: Json, job: Json | None, pipeline: Json, commit: str) -> Check:
    """Makes a job exempt until it has passed or failed, because the pipeline's own Check waits for it."""
    may_fail = status["status"] == "failed" and status.get("allow_failure")
    return Check(
        commit=commit,
        name=status["name"],
        verdict=CiResult.EXEMPT if may_fail else _VERDICTS.get(status["status"], CiResult.EXEMPT),
        state="failed, which is allowed" if may_fail else status["status"],
        time=time_of(status.get("finished_at")),
        url=job["web_url"] if job else status.get("target_url") or pipeline["web_url"],
        summary=(job.get("failure_reason") if job else status.get("description")) or "",
        run=str(status["id"]),
        job=f"projects/{pipeline['project_id']}/jobs/{job['id']}" if job else "",
    )


def _withheld(trigger: Incoming) -> Incoming:
    """Drops a text that not everybody who reads the project may see, since the agent could repeat it in public."""
    return replace(trigger, text="", drop="confidential issues and internal notes are not read")


def _thread_of(merge_request: Json) -> str:
    return f"{shapes.MERGE_REQUEST}{merge_request['iid']}"


def _actor(payload: Json) -> Json:
    return {"login": payload["user"]["username"]}

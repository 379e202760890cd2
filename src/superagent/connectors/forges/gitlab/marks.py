"""Tells from one listing of a project's pipelines whose CI and conflicts may have changed.

GitLab counts every request against its limit, even if the answer is the same as before.
"""

import zlib
from collections.abc import Sequence
from datetime import datetime

from superagent.connectors.forges.parser import Json, digest, head_of
from superagent.connectors.forges.repository import DEFAULT_BRANCH

_UNFINISHED = ("created", "waiting_for_resource", "preparing", "pending", "running")
_STUCK_AFTER_SECONDS = 3600
_UNLISTED_SECONDS = 1800


def of(
    pulls: Sequence[Json], commits: Sequence[str], pipelines: Sequence[Json], default_branch: str, now: float
) -> dict[str, str]:
    """Returns the marks as `HostedRepository.ci_marks` does. What has a pipeline under way gets none."""
    on_the_branch = [each for each in pipelines if each["ref"] == default_branch and each["sha"] in commits]
    marks = {DEFAULT_BRANCH: _mark(commits, on_the_branch, now)}
    for pull in pulls:
        own_refs = f"refs/merge-requests/{pull['iid']}/"
        latest = [each for each in pipelines if each["sha"] == head_of(pull) or each["ref"].startswith(own_refs)][:1]
        facts = [head_of(pull), pull["base"]["ref"], *commits[:1]]
        if pull["source_project_id"] != pull["target_project_id"] or pull["base"]["ref"] != default_branch:
            # No listing shows a fork's pipelines or another base, so it is read now and then, each at its own time.
            facts.append(str((now + zlib.crc32(pull["number"].encode())) // _UNLISTED_SECONDS))
        marks[pull["number"]] = _mark(facts, latest, now)
    return {thread: mark for thread, mark in marks.items() if mark}


def _mark(facts: Sequence[str], pipelines: Sequence[Json], now: float) -> str | None:
    for pipeline in pipelines:
        age = now - datetime.fromisoformat(pipeline["updated_at"]).timestamp()
        if pipeline["status"] in _UNFINISHED and age < _STUCK_AFTER_SECONDS:
            return None
    return digest(repr((facts, [(each["id"], each["status"], each["updated_at"]) for each in pipelines])))

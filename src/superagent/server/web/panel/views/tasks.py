"""The list of Tasks, and one Task with its fix and its steps."""

import math
import re

import sqlalchemy as sa

from superagent.domain import findings, jobs, proposals, task_files
from superagent.domain.tasks import clearance, queries
from superagent.server.web.access import Viewer
from superagent.server.web.panel.listing import MOST_ROWS, PAGE, Listing, Related
from superagent.server.web.panel.views import steps
from superagent.server.web.panel.views.frame import DAY, Values
from superagent.store.kinds import JobKind, TaskState
from superagent.store.tables import Call, Entry, KeptChange, Proposal, Request, Task, Trigger
from superagent.store.transaction import Condition, Reader

FILTERS: dict[str, list[Condition]] = {
    "all": [],
    "open": [Task.state.in_(queries.LIVE)],
    "waiting": [Task.state == TaskState.WAITING],
    "done": [Task.state == TaskState.DONE],
    "failed": [Task.state == TaskState.FAILED],
    "stopped": [Task.state == TaskState.STOPPED],
    "dropped": [Task.state == TaskState.DROPPED],
    "silent": [Task.quiet, Task.state.in_((TaskState.DROPPED, TaskState.FAILED))],
}
_STEPS_PER_PAGE = 200
_MOST_LANES = 12
_MOST_DIFF_BYTES = 200_000
_INDEX_LINE = re.compile(r"^index .*\n", re.MULTILINE)
_BINARY = re.compile(r"^GIT binary patch\n(?:(?!diff --git ).*\n)*", re.MULTILINE)


def listed(tx: Reader, viewer: Viewer, listing: Listing) -> Values:
    requests = sa.select(Request.task_id).join(Trigger.__table__, Trigger.id == Request.trigger_id)
    related = [
        Related(requests.where(viewer.sees(Trigger)), (Trigger.text,)),
        Related(sa.select(Proposal.task_id), (Proposal.title, Proposal.branch, Proposal.url, Proposal.commit)),
    ]
    columns = (Task.title, Task.brief, Task.reason, Task.repo, Task.requester, Task.room)
    wanted = listing.where(tx, Task, *columns, related=related)
    tasks = tx.find(Task, viewer.sees(Task), *wanted, *FILTERS.get(listing.show, []), newest=True, limit=PAGE + 1)
    lanes = [task for task in tasks if (task.ended or tx.now) > tx.now - DAY and not listing.is_search][:_MOST_LANES]
    return {
        "tasks": tasks[:PAGE],
        "has_more": len(tasks) > PAGE,
        "filters": list(FILTERS),
        "proposals": queries.published_by_task(tx, tasks),
        "lanes": lanes,
        "start": max(min((task.created for task in lanes), default=tx.now), tx.now - DAY),
        "end": max((task.ended or tx.now for task in lanes), default=tx.now),
    }


def one(tx: Reader, viewer: Viewer, name: str, step_page: int) -> Values:
    task = viewer.find(tx, Task, name)
    asked = Trigger.id.in_(sa.select(Request.trigger_id).where(Request.task_id == task.id))
    said = tx.find(Trigger, asked, viewer.sees(Trigger), limit=MOST_ROWS)
    said += tx.find(Trigger, viewer.sees(Trigger), task_id=task.id, own=True, limit=MOST_ROWS)
    finding = findings.of_task(tx, task)
    repo = tx.settings.repo(task.repo)
    unpublished = proposals.unpublished(tx, task)
    proposal = tx.last(Proposal, task_id=task.id)
    files = task_files.listed(tx, proposal.attachments if proposal else ())
    return _steps(tx, viewer, task, step_page) | {
        "task": task,
        "live": queries.is_live(task),
        "budget": queries.budget_of(tx, task),
        "conversation": sorted(said, key=lambda trigger: trigger.id),
        "finding": finding if finding and viewer.may_see(finding) else None,
        "services": repo.services if repo else (),
        "proposal": proposal,
        "proposed_files": task_files.by_the_worker(files),
        "verdict_files": task_files.of_verdict(tx, task.id),
        "pictures": task_files.pairs(files),
        "obstacle": clearance.obstacle(tx, unpublished) if unpublished else None,
        "change": _change(tx, task),
        "calls": tx.count(Call, task_id=task.id),
    }


def _change(tx: Reader, task: Task) -> Values | None:
    """Returns the files as they stand, unless the last Proposal shows just that."""
    kept = tx.first(KeptChange, task_id=task.id)
    if not kept or not (kept.patch or kept.left_out):
        return None
    diff = kept.patch[:_MOST_DIFF_BYTES].decode(errors="replace")
    proposal = tx.last(Proposal, task_id=task.id)
    if proposal and not kept.left_out and _INDEX_LINE.sub("", proposal.diff) == _INDEX_LINE.sub("", diff):
        return None
    return {
        "diff": _BINARY.sub("Binary file\n", diff),
        "is_cut": len(kept.patch) > _MOST_DIFF_BYTES,
        "left_out": kept.left_out,
    }


def _steps(tx: Reader, viewer: Viewer, task: Task, page: int) -> Values:
    """Returns one page of the transcript, or for page 0 its end, and the Jobs that are under way."""
    may_read = all(map(viewer.may_see, queries.heard(tx, task)))
    total = tx.count(Entry, session_id=task.session_id) if may_read else 0
    skipped = (page - 1) * _STEPS_PER_PAGE if page else max(0, total - _STEPS_PER_PAGE)
    in_order = sa.select(Entry.__table__).where(Entry.session_id == task.session_id).order_by(Entry.id)
    entries = tx.rows(Entry, in_order.offset(skipped).limit(_STEPS_PER_PAGE)) if may_read else []
    unfinished = jobs.live(tx, task_id=task.id) if may_read else []
    return {
        "may_read_steps": may_read,
        "steps": [(entry, steps.actions_of(entry)) for entry in entries],
        "step_page": page,
        "step_pages": math.ceil(total / _STEPS_PER_PAGE),
        "running": [job for job in unfinished if job.state in jobs.ON_A_MACHINE or job.kind is not JobKind.PROOF],
    }

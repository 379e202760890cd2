"""The Watchdog's rounds. Code makes them, and wakes the model only for a new fault or a Worker that has taken steps."""

from dataclasses import replace
from functools import partial

from superagent.agents.watchdog import activity, faults
from superagent.domain import ids, inbox, incidents, jobs
from superagent.domain.job_arguments import MeasureDiff
from superagent.domain.tasks import record
from superagent.execution.dispatch import Conclusion
from superagent.execution.workspace import Workspace
from superagent.loop import budget
from superagent.store.kinds import IncidentKind, JobKind, TaskState, WakeKind
from superagent.store.tables import Incident, Job, Task
from superagent.store.transaction import Tx

_LINGER_SECONDS = 2
_DIFF_HASH = "{ git diff HEAD; git ls-files -o --exclude-standard | git hash-object --stdin-paths; } 2>&1 | cksum"


def schedule(tx: Tx) -> None:
    tx.wake(WakeKind.WATCHDOG_ROUND, at=tx.now + tx.settings.watchdog.every_seconds)


def make_round(tx: Tx, _: str = "") -> None:
    schedule(tx)
    alert_untold(tx, older_than=tx.settings.router.patience_seconds)
    found = faults.find(tx)
    for incident in incidents.all_ongoing(tx):
        fixed = incident.kind is IncidentKind.FAULT and incident.key not in found
        if fixed or budget.is_outdated(tx, incident):
            incidents.end(tx, incident.key)
    for key, text in found.items():
        is_new = not incidents.ongoing(tx, key)
        incident = incidents.note(tx, IncidentKind.FAULT, key, text)
        if is_new:
            _tell(tx, f"New fault, {ids.name(Incident, incident.id)}: {text}")
    for task in tx.find(Task, state=TaskState.WORKING):
        moved = activity.last_entry(tx, task) > task.progress.entry
        if moved and not activity.is_waiting(tx, task) and not jobs.live(tx, task_id=task.id, kind=JobKind.MEASURE):
            jobs.create(tx, task, MeasureDiff(), "look at the diff")


def alert_untold(tx: Tx, older_than: float = 0) -> None:
    """Tells the maintainers of the Incidents that the Watchdog's model has not told them of."""
    for incident in tx.find(Incident, Incident.ended.is_(None), Incident.created <= tx.now - older_than, alerted=False):
        incidents.alert(tx, incident.kind, incident.key, incident.text)


async def measure(workspace: Workspace, _: MeasureDiff) -> Conclusion:
    output = await workspace.shell("diff", _DIFF_HASH)
    return partial(_measured, job=workspace.execution.job, diff=output.text[:100])


def _measured(tx: Tx, job: Job, diff: str) -> None:
    jobs.finish(tx, job.id, diff)
    task = tx.get(Task, job.task_id)
    if activity.is_waiting(tx, task):
        return
    progress = replace(task.progress, diff=diff, entry=activity.last_entry(tx, task))
    if task.progress.diff not in (None, diff):
        progress = replace(progress, changed=tx.now, usd=task.usd)
    record.set_progress(tx, task, progress)
    _tell(tx, activity.summary(tx, tx.get(Task, task.id)), task.circle)


def _tell(tx: Tx, text: str, circle: str = "") -> None:
    linger = min(_LINGER_SECONDS, tx.settings.watchdog.every_seconds / 4)
    inbox.post(tx, inbox.watchdog_for(tx, None, circle), text, linger=linger)

"""Gathers the facts about a Worker's activity from which the Watchdog judges it."""

from collections import Counter

from superagent.domain import ids, jobs
from superagent.loop import compaction, transcript
from superagent.store.kinds import EntryKind, JobKind, JobResult, TaskState
from superagent.store.tables import Entry, Job, Session, Task
from superagent.store.transaction import Reader
from superagent.util.text import fenced, one_line

_WINDOW = 40
_REPEATS = 3


def last_entry(tx: Reader, task: Task) -> int:
    sessions = tx.find(Session, task_id=task.id)
    entries = [tx.last(Entry, session_id=session.id) for session in sessions]
    return max((entry.id for entry in entries if entry), default=0)


def is_waiting(tx: Reader, task: Task) -> bool:
    """Whether the Task waits for a person, Machine, slot or Job. Running one Job over and over does not count."""
    if task.state is not TaskState.WORKING or jobs.live(tx, task_id=task.id, kind=JobKind.PROOF):
        return True
    if any(session.steps for session in tx.find(Session, task_id=task.id, closed=False)):
        return False
    running = [job for job in jobs.live(tx, task_id=task.id) if job.session_id]
    return bool(running) and all(tx.count(Job, task_id=task.id, label=job.label) < _REPEATS for job in running)


def summary(tx: Reader, task: Task) -> str:
    progress = task.progress
    entries = tx.find(Entry, session_id=task.session_id, newest=True, limit=_WINDOW)
    calls = Counter(f"{name} {arguments}" for entry in entries for name, arguments in transcript.calls_of(entry))
    failed = tx.find(
        Job, task_id=task.id, result=(JobResult.FAILED, JobResult.INTERRUPTED), newest=True, limit=_WINDOW // 2
    )
    errors = Counter(job.output[-200:] for job in failed)
    results = [entry for entry in entries if entry.kind is EntryKind.RESULT]
    errors.update(entry.text for entry in results if transcript.ToolResult.of(entry).refused)
    minutes = (tx.now - (progress.changed or task.created)) / 60
    spent = task.usd - progress.usd
    lines = [
        f"{ids.name(Task, task.id)} “{one_line(task.title)}”, {'quiet' if task.quiet else 'requested'}",
        f"Brief: {one_line(task.brief, 300)}",
        f"Its diff has not changed for {minutes:.0f} min and ${spent:.2f}; ${task.usd:.2f} in all.",
        *(f"Called {n} times: {one_line(call, 200)}" for call, n in calls.most_common(3) if n >= _REPEATS),
        *(f"Failed {n} times with: {one_line(error, 200)}" for error, n in errors.most_common(2) if n >= _REPEATS),
        f"You nudged it {(tx.now - progress.nudged) / 60:.0f} min ago." if progress.nudged else "",
    ]
    return "\n".join([*filter(None, lines), "Its last steps:", recent_steps(tx, task, 6)])


def recent_steps(tx: Reader, task: Task, count: int) -> str:
    entries = tx.find(Entry, session_id=task.session_id, newest=True, limit=count)
    return fenced("\n".join(map(compaction.in_brief, reversed(entries))))

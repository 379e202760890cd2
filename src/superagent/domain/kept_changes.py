"""A Task's change as the server keeps it: when it is taken anew, and what people are told of it."""

import posixpath
from collections.abc import Sequence

import sqlalchemy as sa

from superagent.config.sources.forges import ForgeSettings
from superagent.domain import audience, ids, jobs
from superagent.domain.job_arguments import KeepChange
from superagent.domain.tasks import queries
from superagent.store.kinds import JobKind, WakeKind
from superagent.store.tables import Job, KeptChange, Machine, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

_KEEPING = (JobKind.KEEP, JobKind.REST, JobKind.RELEASE)
"""The Jobs that take the change anew if it is stale."""
_WRITING = (JobKind.COMMAND, JobKind.WRITE, JobKind.EDIT, JobKind.SETUP, JobKind.PROOF)
_LINGER_SECONDS = 5
_MOST_LEFT_OUT = 20


def store(tx: Tx, task: Task, base: str, head: str, patch: bytes, left_out: Sequence[str], taken: float) -> None:
    named = tuple(left_out[:_MOST_LEFT_OUT])
    tx.put(KeptChange, task_id=task.id, base=base, head=head, patch=patch, left_out=named, taken=taken)


def is_stale(tx: Reader, task: Task) -> bool:
    """Whether a Job may have written to the Workspace since its change was last taken."""
    if not (task.repo and task.checkout):
        return False
    taken = tx.connection.scalar(sa.select(KeptChange.taken).where(KeptChange.task_id == task.id))
    since = [] if taken is None else [Job.ended.is_(None) | (Job.ended >= taken)]
    kinds = (*_WRITING, JobKind.PREPARE) if task.checkout.restored else _WRITING
    return tx.first(Job, *since, task_id=task.id, kind=kinds) is not None


def written_whole(tx: Reader, task: Task) -> set[str]:
    """Returns the paths in the repository that the Worker's `write` has created or replaced."""
    column = Job.arguments["path"].as_string()
    named = tx.connection.scalars(sa.select(column).where(Job.task_id == task.id, Job.kind == JobKind.WRITE))
    return {path for path in map(posixpath.normpath, named) if not path.startswith(("/", "../"))}


def renew_soon(tx: Tx, task: Task) -> None:
    """Has the change taken in a few seconds, once for all that is written until then."""
    if task.repo:
        tx.wake(WakeKind.KEEP_CHANGE, task.id, tx.now + _LINGER_SECONDS)


def renew(tx: Tx, task_id: str) -> None:
    task = tx.first(Task, id=int(task_id))
    if not task or not queries.is_live(task) or not is_stale(tx, task):
        return
    if is_being_taken(tx, task):
        renew_soon(tx, task)
    elif not jobs.live(tx, task_id=task.id, kind=_KEEPING):
        jobs.create(tx, task, KeepChange(), "keep the change")


def is_being_taken(tx: Reader, task: Task) -> bool:
    """Whether a Job is about to store the change, on a Machine that is online."""
    machines = tuple(job.machine for job in jobs.live(tx, task_id=task.id, kind=_KEEPING))
    return bool(machines and tx.first(Machine, Machine.link != "", name=machines))


def as_patch(kept: KeptChange) -> bytes:
    """Returns what `git apply` takes. It skips the lines at the start, which name what the patch lacks."""
    return "".join(f"Left out: {one_line(path, 500)}\n" for path in kept.left_out).encode(errors="replace") + kept.patch


def may_show(tx: Reader, task: Task, asked: Trigger) -> bool:
    """Whether an answer to the Trigger may hold the change: in the chat that the Task was asked for in."""
    is_on_a_forge = isinstance(tx.settings.sources.of(asked.room), ForgeSettings)
    return not task.quiet and asked.room == task.room and not is_on_a_forge and audience.of(tx, asked).may_read(task)


def how_to_get(tx: Reader, task: Task) -> str:
    """Returns a sentence, with a space before it, on how to take over a Task's work. It is empty if there is none."""
    has_patch = sa.select(KeptChange.task_id).where(KeptChange.task_id == task.id, KeptChange.patch != b"")
    if not (is_stale(tx, task) or tx.connection.scalar(has_patch)):
        return ""
    name = ids.name(Task, task.id)
    is_in_a_chat = may_show(tx, task, tx.get(Trigger, task.trigger_id))
    or_here = f", and `/patch {name}` shows it here" if is_in_a_chat else ""
    return f" Whatever it has changed is kept: `superagent checkout {name}` puts it on a branch{or_here}."

"""What a Worker can do besides report. Whatever touches the outside is a Job."""

from itertools import takewhile
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field, PositiveInt, StringConstraints

from superagent.config.models import RoleName
from superagent.connectors.forges.base import item_thread
from superagent.connectors.records import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS
from superagent.domain import audience, findings, ids, inbox, jobs, proposals
from superagent.domain.job_arguments import (
    EditFile,
    JobArguments,
    Propose,
    ReadFile,
    ReadOutput,
    RunCommand,
    RunSetup,
    Subtask,
    WriteFile,
)
from superagent.domain.tasks import lifecycle, record
from superagent.execution.shell_and_files import MAX_FILE_BYTES, page
from superagent.loop.tool import Await, Context, Title, Words
from superagent.memory import recall as memory
from superagent.memory import showing
from superagent.publishing.commits import MAX_MESSAGE_CHARS
from superagent.store.columns import to_json
from superagent.store.documents import ToolCall
from superagent.store.kinds import CardKind, JobKind, JobResult, JobState, Occasion
from superagent.store.tables import Finding, Job, Notice, Session, Subscription, Task, Trigger
from superagent.util.errors import Refused

MAX_DEPTH = 2
MAX_LIVE_JOBS = 30
_MAX_SUBSCRIPTIONS = 20
_MOST_REPEATS = 4
_MOST_NOTED = 3
_STARTED_BY_CODE = (
    JobKind.PREPARE,
    JobKind.SYNC,
    JobKind.KEEP,
    JobKind.REST,
    JobKind.RELEASE,
    JobKind.MEASURE,
    JobKind.RETEST,
    JobKind.BISECT,
)
_JOB_COUNTS = sa.select(
    sa.func.count().filter(sa.and_(*(Job.kind != kind for kind in _STARTED_BY_CODE))),
    sa.func.count().filter(Job.session_id == sa.bindparam("session"), Job.state != JobState.DONE),
    sa.func.count().filter(Job.result == JobResult.FAILED),
).where(Job.task_id == sa.bindparam("task"))
_NO_NUL = r"^[^\x00]*$"
# Even at four bytes a character, this stays under Linux's limit on the size of one argument.
Shell = Annotated[str, StringConstraints(max_length=30_000, pattern=_NO_NUL)]
FilePath = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=_NO_NUL)]
Tests = Annotated[tuple[FilePath, ...], Field(max_length=100)]
Files = Annotated[tuple[FilePath, ...], Field(max_length=MAX_ATTACHMENTS)]
Message = Annotated[str, StringConstraints(max_length=MAX_MESSAGE_CHARS)]
Content = Annotated[str, StringConstraints(max_length=MAX_FILE_BYTES // 4)]


def bash(context: Context, command: Shell) -> Await:
    """Run a shell command. Each starts afresh in the Workspace's root, and what it leaves running is ended."""
    return await_job(context, RunCommand(command), command)


def start(context: Context, command: Shell = "", subtask: Words = "") -> str:
    """Start a server or a long `command` in the background, or give a `subtask` to a helper that has a fresh
    context and shares your Workspace. The result is sent to you."""
    if bool(command) == bool(subtask):
        raise Refused("Give either `command` or `subtask`.")
    job_id = _new_job(context, RunCommand(command), command) if command else _delegate(context, subtask)
    return f"Started {ids.name(Job, job_id)}."


def setup(context: Context) -> Await:
    """Run the repository's setup again, after you changed its dependencies or a file that it compiles."""
    return await_job(context, RunSetup(), "setup")


def plan(context: Context, text: Annotated[str, StringConstraints(max_length=4000)]) -> str:
    """For long work: save your plan and what you have found. It replaces the last, and stays when old steps are cut.
    The requester sees its first line, or the first open `- [ ]` item, as your status."""
    context.tx.update(Session, context.session.id, plan=text)
    record.refresh_status(context.tx, task_of(context).id)
    return "Saved."


def stop(context: Context, job: str) -> str:
    """End a Job with all its processes."""
    found = _own_job(context, job)
    if found.session_id != context.session.id or found.state is JobState.DONE:
        raise Refused(f"{job} has already ended, or is not yours.")
    if found.kind is JobKind.PROOF:
        proposals.take_back(context.tx, task_of(context))
    jobs.stop(context.tx, found)
    return f"Stopping {job}."


def read(context: Context, path: FilePath, offset: PositiveInt = 1, limit: PositiveInt = 400) -> Await | str:
    """Read a file from line `offset`, or look at an image. Given a Job's or a Trigger's id as `path`,
    read all its output or text."""
    tx = context.tx
    if ids.names_a(Trigger, path):
        trigger = ids.cited(tx, Trigger, path)
        if not (trigger.visible and audience.of_task(tx, task_of(context)).may_read(trigger)):
            raise Refused("You may not read that Trigger.")
        return page(showing.show_trigger(tx, trigger, 10 * MAX_ATTACHMENT_BYTES), offset, limit)
    if not ids.names_a(Job, path):
        return await_job(context, ReadFile(path, offset, limit), f"read {path}")
    job = _own_job(context, path)
    if job.kind not in (JobKind.COMMAND, JobKind.SETUP):
        return page(job.output, offset, limit)
    return await_job(context, ReadOutput(job.key, offset, limit), f"read {path}")


def write(context: Context, path: FilePath, content: Content) -> Await:
    """Create or replace a file."""
    return await_job(context, WriteFile(path, content), f"write {path}")


def edit(context: Context, path: FilePath, old: Annotated[Content, Field(min_length=1)], new: Content) -> Await:
    """Replace `old`, which must occur exactly once in the file, with `new`."""
    return await_job(context, EditFile(path, old, new), f"edit {path}")


def subscribe(context: Context, thread: str) -> str:
    """Follow another thread: a Trigger's id, `room#thread`, or `#12` in this repository. Your request's thread and
    your pull request are followed already."""
    tx, task, thread = context.tx, task_of(context), thread.strip()
    reach = audience.of_task(tx, task)
    repo = tx.settings.repo(task.repo)
    if tx.count(Subscription, task_id=task.id) >= _MAX_SUBSCRIPTIONS:
        raise Refused(f"A Task may follow {_MAX_SUBSCRIPTIONS} threads.")
    if repo and (room := tx.settings.forge_room(repo)) and reach.only_room in ("", room):  # noqa: SIM102
        if number := item_thread(thread.removeprefix(room)):
            lifecycle.subscribe(tx, task, room, number)
            return "Subscribed."
    found = ids.find(tx, Trigger, thread) if ids.names_a(Trigger, thread) else memory.find_thread(tx, reach, thread)
    found = found or tx.first(Trigger, room=task.room, thread=thread)
    if not found or not reach.may_read(found):
        raise Refused("There is no such thread that you may read.")
    if not audience.takes_part(tx, task, found):
        raise Refused("People outside this Task's private room read that thread. You can only `recall` it.")
    lifecycle.subscribe(tx, task, found.room, found.thread)
    return "Subscribed."


def recall(context: Context, query: str) -> str:
    """Search the team's earlier messages, Tasks and notes by a few words, or look one up by its id."""
    tx = context.tx
    task = task_of(context)
    known = {(CardKind.TASK, task.id), (CardKind.TRIGGER, task.trigger_id)}
    return memory.recall(tx, audience.of_task(tx, task), query, known)


def note_bug(context: Context, title: Title, details: Words = "") -> str:
    """Keep another bug that you came across for the team. Do not fix it."""
    tx = context.tx
    task = task_of(context)
    if tx.count(Notice, task_id=task.id, occasion=Occasion.BUG_NOTED) >= _MOST_NOTED:
        raise Refused(f"A Task may note {_MOST_NOTED} bugs.")
    finding = findings.create(
        tx, title, task, task.repo, diagnosis=f"{details}\n\n(From {ids.name(Task, task.id)}.)".strip()
    )
    tx.insert(Notice, task_id=task.id, occasion=Occasion.BUG_NOTED, subject=str(finding.id))
    return f"Kept as {ids.name(Finding, finding.id)}."


def propose(
    context: Context,
    title: Title,
    body: Words,
    reproduce: Shell = "",
    tests: Tests = (),
    message: Message = "",
    files: Files = (),
) -> Await:
    """Prove and publish your files as they stand, as one commit with this `message`. For a bug fix give `tests`, the
    test files that you added to, and `reproduce`, a command that fails with only those and passes with everything."""
    return start_proof(context, Propose(title, body, reproduce, tests, message=message, files=files))


def start_proof(context: Context, arguments: Propose) -> Await:
    tx = context.tx
    task = task_of(context)
    if not task.repo:
        raise Refused("This Task has no repository.")
    if proposals.held(tx, task):
        proposals.take_back(tx, task)
    if jobs.live(tx, task_id=task.id, kind=(JobKind.PROOF, JobKind.REVIEW)):
        raise Refused("A Proof is still running. Wait for its verdict.")
    since = tx.last(Job, task_id=task.id, kind=JobKind.PROOF, result=JobResult.SUCCEEDED)
    most = tx.settings.limits.proposals_per_task
    if tx.count(Job, Job.id > (since.id if since else 0), task_id=task.id, kind=JobKind.PROOF) >= most:
        raise Refused(f'{most} Proposals in a row have failed, which is the limit. Report "failed".')
    record.set_broken_base(tx, task, "")
    return await_job(context, arguments, f"propose {arguments.title}")


def task_of(context: Context) -> Task:
    return context.tx.get(Task, context.session.task_id)


def await_job(context: Context, arguments: JobArguments, label: str) -> Await:
    """Starts a Job whose result will be that of the tool call."""
    return Await(_new_job(context, arguments, label, context.call))


def _new_job(context: Context, arguments: JobArguments, label: str, call: ToolCall | None = None) -> int:
    tx = context.tx
    task = task_of(context)
    session_id = context.session.id
    had, live, failed = tx.connection.execute(_JOB_COUNTS, {"task": task.id, "session": session_id}).one()
    if had >= (most := tx.settings.limits.jobs_per_task):
        raise Refused(f"This Task has had its {most} Jobs. Report how far you got.")
    if live >= MAX_LIVE_JOBS:
        raise Refused(f"You have {MAX_LIVE_JOBS} Jobs running. Wait for some, or stop them.")
    if failed >= _MOST_REPEATS:
        _refuse_a_repeat(context, arguments)
    after = context.awaited[-1] if context.awaited else None
    return jobs.create(tx, task, arguments, label, session_id=session_id, after=after, call=call)


def _refuse_a_repeat(context: Context, arguments: JobArguments) -> None:
    """Interrupts a model that makes one failing call again and again, with nothing in between that has worked."""
    recent = context.tx.find(Job, session_id=context.session.id, newest=True, limit=3 * _MOST_REPEATS)
    failing = takewhile(lambda job: job.result is not JobResult.SUCCEEDED, recent)
    same = to_json(arguments)
    if sum(job.result is JobResult.FAILED and job.arguments == same for job in failing) >= _MOST_REPEATS:
        raise Refused(f"This very call has failed {_MOST_REPEATS} times. Try something else, or report what stops you.")


def _own_job(context: Context, name: str) -> Job:
    job = ids.cited(context.tx, Job, name)
    if job.task_id != context.session.task_id:
        raise Refused(f"{name} belongs to another Task.")
    return job


def _delegate(context: Context, subtask: str) -> int:
    tx = context.tx
    ancestor = context.session
    depth = 1
    while ancestor.parent_id:
        ancestor, depth = tx.get(Session, ancestor.parent_id), depth + 1
    if depth > MAX_DEPTH:
        raise Refused(f"Subtasks go {MAX_DEPTH} deep. Do this one yourself.")
    job_id = _new_job(context, Subtask(subtask), subtask)
    parent = context.session
    inbox.post(
        tx,
        tx.insert(Session, role=RoleName.WORKER, job_id=job_id, task_id=parent.task_id, parent_id=parent.id),
        "Begin.",
    )
    return job_id

"""Which Machine a Task runs on, and what becomes of it while that Machine is away."""

from collections import Counter

import sqlalchemy as sa

from superagent.domain import inbox, jobs
from superagent.domain.tasks import lifecycle, record, reports
from superagent.domain.tasks.queries import ACTIVE, LIVE
from superagent.machine.protocol import Traits
from superagent.store.kinds import JobKind, JobState, Occasion, TaskState, WaitingFor, WakeKind
from superagent.store.tables import Job, Machine, Session, Task
from superagent.store.transaction import Reader, Tx

HEARTBEAT_SECONDS = 5
_SILENT_SECONDS = 4 * HEARTBEAT_SECONDS
_GRACE_SECONDS = 5  # A daemon that is back within this time is not worth a message.
_RUN_BY_CODE = (JobKind.BISECT, JobKind.RETEST, JobKind.PROOF)


def place(tx: Tx, task: Task) -> Task | None:
    """Returns the Task once it has a Machine that is online. Otherwise it sets the Task waiting and returns None."""
    if task.machine is None and (runner := least_loaded(tx, task)):
        record.set_machine(tx, task, runner)
        return tx.get(Task, task.id)
    machine = tx.first(Machine, name=task.machine or "")
    if machine and machine.link:
        return task
    if task.waiting_for is not WaitingFor.MACHINE:
        lifecycle.wait(tx, task, WaitingFor.MACHINE, _absence(task))
        tx.wake(WakeKind.MACHINE_REVIEW, at=tx.now + _GRACE_SECONDS)
    return None


def connect(tx: Tx, name: str, connection: str, traits: Traits) -> None:
    machine = tx.first(Machine, name=name)
    machine_id = machine.id if machine else tx.insert(Machine, name=name)
    if machine and machine.traits and machine.traits.identity != traits.identity:  # It has lost its folders.
        for task in tx.find(Task, Task.state.in_(LIVE), machine=name):
            _move(tx, task, to=name)
    tx.update(Machine, machine_id, link=connection, seen=tx.now, traits=traits)
    tx.signal(topic(name))
    tx.signal(jobs.topic(name))
    for task in tx.find(
        Task,
        sa.or_(Task.machine == name, Task.machine.is_(None)),
        state=TaskState.WAITING,
        waiting_for=WaitingFor.MACHINE,
    ):
        lifecycle.work(tx, task)
        _wake_all(tx, task)
    if tx.is_shared:
        tx.wake(WakeKind.MACHINE_REVIEW, at=tx.now + _SILENT_SECONDS)


def disconnect(tx: Tx, name: str, connection: str) -> None:
    if tx.update_where(Machine, (Machine.name == name) & (Machine.link == connection), link="", seen=tx.now):
        tx.wake(WakeKind.MACHINE_REVIEW, at=tx.now + _GRACE_SECONDS)


def forget(tx: Tx, machine: Machine) -> None:
    """Removes a Machine for good. Its Tasks move to another runner, or fail if it was someone's own."""
    tx.delete(Machine, id=machine.id)
    tx.signal(topic(machine.name))
    for task in tx.find(Task, Task.state.in_(LIVE), machine=machine.name):
        if machine.owner:
            lifecycle.fail(tx, task, f"its Machine {machine.name} was removed.")
        else:
            _move(tx, task)
    jobs.interrupt(tx, jobs.live(tx, machine=machine.name), "its Machine was removed.")


def follow_urls(tx: Tx) -> None:
    """Gives a new Workspace to each Task whose repository has got another URL, and with it another mirror."""
    for task in tx.find(Task, Task.checkout.is_not(None), state=LIVE):
        repo = tx.settings.repo(task.repo)
        if repo and task.checkout and task.checkout.mirror not in ("", repo.key):
            _move(tx, task, to=task.machine, cause="The repository has moved")


def review(tx: Tx, _: str = "") -> None:
    """Notices Machines that have gone, tells whoever waits for them, and moves Tasks off runners that stay away."""
    for machine in tx.find(Machine):
        if machine.link and tx.is_shared:  # Its replica may have died without saying so.
            if machine.seen + _SILENT_SECONDS <= tx.now:
                disconnect(tx, machine.name, machine.link)
            else:
                tx.wake(WakeKind.MACHINE_REVIEW, at=machine.seen + _SILENT_SECONDS)
        elif not machine.link:
            _review_absent(tx, machine)
    for task in tx.find(Task, state=TaskState.WAITING, waiting_for=WaitingFor.MACHINE):
        worth_telling = lifecycle.waiting_since(task) + _GRACE_SECONDS
        if worth_telling > tx.now:
            tx.wake(WakeKind.MACHINE_REVIEW, at=worth_telling)
        else:
            reports.notify(
                tx, task, Occasion.NO_MACHINE, f"{task.reason}. {reports.called(task)} waits, and will go on by itself."
            )


def _review_absent(tx: Tx, machine: Machine) -> None:
    lost_at = machine.seen + tx.settings.workers.runner_lost_seconds
    for task in tx.find(Task, Task.state.in_(LIVE), machine=machine.name):
        is_at_work = task.state is TaskState.WORKING or task.waiting_for is WaitingFor.MACHINE
        if not (is_at_work or jobs.live(tx, task_id=task.id, kind=(JobKind.PREPARE, JobKind.SYNC))):
            continue  # The Task does not need its Machine now.
        if not machine.owner and lost_at <= tx.now and least_loaded(tx):
            _move(tx, task)
            continue
        place(tx, task)
        if not machine.owner:
            tx.wake(WakeKind.MACHINE_REVIEW, at=max(lost_at, tx.now + _GRACE_SECONDS))
    # No Worker waits for these Jobs, so their Tasks are not moved for them.
    unattended = [job for job in jobs.live(tx, machine=machine.name, kind=_RUN_BY_CODE) if not job.session_id]
    if lost_at <= tx.now:
        jobs.interrupt(tx, unattended, "its Machine was lost.")
    elif unattended:
        tx.wake(WakeKind.MACHINE_REVIEW, at=lost_at)


def _move(tx: Tx, task: Task, to: str | None = None, cause: str = "Your Machine was lost") -> None:
    jobs.interrupt(tx, jobs.live(tx, task_id=task.id), "its Workspace was lost.")
    lifecycle.free_workspace(tx, task)  # This runs only if the old Machine comes back.
    record.renew_workspace(tx, task, to)
    lifecycle.work(tx, task)
    if task.checkout:
        text = f"{cause}. Your new Workspace has your change as it was last kept, so check its last edits."
        inbox.post(tx, task.session_id, text)
    _wake_all(tx, task)


def _wake_all(tx: Tx, task: Task) -> None:
    for session in tx.find(Session, task_id=task.id, closed=False):
        tx.wake(WakeKind.TURN, session.id)


def least_loaded(tx: Reader, task: Task | None = None) -> str | None:
    """Returns the runner for a Task. Earlier Tasks may be choosing at this very moment, so their choices count too."""
    runners = [machine.name for machine in tx.find(Machine, Machine.link != "", Machine.owner.is_(None))]
    if len(runners) < 2:
        return next(iter(runners), None)
    active = tx.connection.execute(sa.select(Task.id, Task.machine).where(Task.state.in_(ACTIVE))).all()
    tasks = Counter(other.machine for other in active)
    running = Counter(tx.connection.scalars(sa.select(Job.machine).where(Job.state == JobState.RUNNING)))
    earlier = sum(other.machine is None and other.id < task.id for other in active) if task else 0
    for _ in range(earlier + 1):
        chosen = min(runners, key=lambda name: (tasks[name], running[name]))
        tasks[chosen] += 1
    return chosen


def topic(name: str) -> str:
    """The signal that is sent when a Machine has connected or was removed."""
    return f"connection:{name}"


def _absence(task: Task) -> str:
    return f"The Machine {task.machine} is offline" if task.machine else "No Machine is online"

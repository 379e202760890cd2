"""The only module that writes a Task's row. `lifecycle.py` has what else must happen when a Task changes."""

import secrets
from collections.abc import Iterable
from dataclasses import replace

from superagent.config.models import RoleName
from superagent.domain import effects, people, transitions
from superagent.store.documents import Checkout, Plan, Policy, Progress
from superagent.store.kinds import Occasion, TaskState, WaitingFor, WakeKind
from superagent.store.tables import Effect, Notice, Session, Task, Timer, Trigger
from superagent.store.transaction import Reader, Tx

_MOST_HOSTS = 50
_STATUS_AFTER_SECONDS = 120


def create(tx: Tx, trigger: Trigger, plan: Plan, asked_by: str | None = None) -> Task:
    """Adds a Task with its Worker's Session. It is quiet unless the Trigger was explicit or a person asked for it."""
    quiet = not (trigger.explicit or asked_by)
    requester = asked_by or trigger.person
    task_id = tx.insert(
        Task,
        title=plan.title,
        brief=plan.brief,
        repo=plan.repo,
        rule=plan.rule,
        machine=plan.machine,
        pull_request=plan.pull_request,
        base=plan.base,
        follows_id=plan.follows,
        trigger_id=trigger.id,
        requester=requester if requester and people.is_listed(tx, requester) else None,
        room=trigger.room,
        circle=trigger.circle,
        quiet=quiet,
        policy=_unasked_policy(tx, plan.rule) if quiet else Policy(),
        workspace=secrets.token_hex(6),
    )
    session_id = tx.insert(Session, role=RoleName.WORKER, task_id=task_id)
    tx.update(Task, task_id, session_id=session_id)
    refresh_status(tx, task_id)
    return tx.get(Task, task_id)


def _unasked_policy(tx: Reader, rule: str | None) -> Policy:
    table = tx.settings.rule(rule)
    return Policy(began_unasked=True, needs_approval=bool(table and table.approve), simple_only=True, may_write=False)


def set_only_proves(tx: Tx, task: Task) -> None:
    tx.update(Task, task.id, policy=replace(task.policy, only_proves=True))


def set_working(tx: Tx, task: Task) -> None:
    _check(tx, task, TaskState.WORKING)
    tx.update(Task, task.id, state=TaskState.WORKING, waiting_for=None, reason="", deadline=None)
    refresh_status(tx, task.id)


def set_waiting(tx: Tx, task: Task, what: WaitingFor, reason: str, deadline: float) -> None:
    _check(tx, task, TaskState.WAITING)
    tx.update(Task, task.id, state=TaskState.WAITING, waiting_for=what, reason=reason, deadline=deadline)
    refresh_status(tx, task.id)


def set_ended(tx: Tx, task: Task, state: TaskState, reason: str) -> None:
    _check(tx, task, state)
    tx.update(Task, task.id, state=state, reason=reason, waiting_for=None, question="", deadline=None, ended=tx.now)
    refresh_status(tx, task.id)


def make_requested(tx: Tx, task: Task, requester: str | None) -> None:
    """Lets a quiet Task speak, and lifts its limits. What it needs in order to publish stays the same."""
    policy = replace(task.policy, simple_only=False, may_write=True)
    tx.update(Task, task.id, quiet=False, requester=requester, policy=policy)
    refresh_status(tx, task.id)


def set_from_backlog(tx: Tx, task: Task) -> None:
    """Makes a new quiet Task one of a backlog. Its fix is held until someone publishes the verdict."""
    tx.update(Task, task.id, policy=replace(task.policy, from_backlog=True, needs_approval=True))


def require_approval(tx: Tx, task: Task) -> None:
    tx.update(Task, task.id, policy=replace(task.policy, needs_approval=True))


def set_question(tx: Tx, task: Task, question: str) -> None:
    tx.update(Task, task.id, question=question)


def note_follow_up(tx: Tx, task: Task) -> None:
    """A person's follow-up answers the open question, and lets the Worker try again to fix CI."""
    tx.update(Task, task.id, question="", ci_failures=())


def note_ci_failure(tx: Tx, task: Task, commit: str) -> int:
    """Returns how many commits have now failed CI since a person last wrote."""
    failures = tuple(dict.fromkeys((*task.ci_failures, commit)))
    tx.update(Task, task.id, ci_failures=failures)
    return len(failures)


def charge(tx: Tx, task_id: int, usd: float, unpriced_tokens: int) -> None:
    task = tx.get(Task, task_id)
    tx.update(Task, task.id, usd=task.usd + usd, unpriced_tokens=task.unpriced_tokens + unpriced_tokens)


def set_budget(tx: Tx, task: Task, usd: float, tokens: int) -> None:
    """Its requester is told again if it runs out of this budget too."""
    tx.delete(Notice, task_id=task.id, occasion=Occasion.TASK_BUDGET)
    tx.update(Task, task.id, usd_limit=usd, token_limit=tokens)


def set_machine(tx: Tx, task: Task, machine: str) -> None:
    tx.update(Task, task.id, machine=machine)


def renew_workspace(tx: Tx, task: Task, machine: str | None) -> None:
    """Gives the Task a new, unprepared Workspace on `machine`, or on whichever runner is chosen next."""
    tx.update(Task, task.id, machine=machine, checkout=None, workspace=f"{task.workspace[:12]}-{int(tx.now)}")


def set_checkout(tx: Tx, task: Task, checkout: Checkout) -> None:
    tx.update(Task, task.id, checkout=checkout)


def set_broken_base(tx: Tx, task: Task, commit: str) -> None:
    """Notes the base commit on which `check` fails. An empty one ends the wait for the base."""
    if task.checkout:
        set_checkout(tx, task, replace(task.checkout, broken_base=commit))


def note_guide(tx: Tx, task: Task, place: str, text: str) -> bool:
    """Keeps what the Worker is told about a folder or file. Returns False if it was told already."""
    if is_new := task.checkout is not None and place not in task.checkout.guides:
        assert task.checkout
        set_checkout(tx, task, replace(task.checkout, guides={**task.checkout.guides, place: text}))
    return is_new


def note_refused_hosts(tx: Tx, task_id: int, hosts: Iterable[str]) -> None:
    known = tx.get(Task, task_id).refused_hosts
    tx.update(Task, task_id, refused_hosts=tuple(dict.fromkeys((*known, *hosts)))[:_MOST_HOSTS])


def allow_host(tx: Tx, task: Task, host: str) -> None:
    """Answers the open question too, since that is how a Worker asks for a host."""
    refused = tuple(other for other in task.refused_hosts if other != host)
    tx.update(Task, task.id, allowed_hosts=(*task.allowed_hosts, host), refused_hosts=refused, question="")


def set_progress(tx: Tx, task: Task, progress: Progress) -> None:
    tx.update(Task, task.id, progress=progress)


def dismiss(tx: Tx, task: Task) -> None:
    """Takes the Task off the panel's list of what needs attention."""
    tx.update(Task, task.id, dismissed=True)


def refresh_status(tx: Tx, task_id: int) -> None:
    """Has a requested Task's status line brought up to date or, if there is none, posted unless the work is short."""
    task = tx.get(Task, task_id)
    if task.quiet:
        return
    if tx.first(Effect, key=effects.status_key(task.id)):
        tx.wake(WakeKind.STATUS_LINE, task.id)
    elif task.state in (TaskState.QUEUED, TaskState.WORKING):
        tx.wake(WakeKind.STATUS_LINE, task.id, tx.now + _STATUS_AFTER_SECONDS)
    else:
        tx.delete(Timer, kind=WakeKind.STATUS_LINE, key=str(task.id))


def _check(tx: Reader, task: Task, state: TaskState) -> None:
    transitions.TASK.check(tx.get(Task, task.id).state, state)

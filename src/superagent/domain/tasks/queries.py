"""Questions about a Task that several parts of the service ask."""

import re
from typing import TypeVar

import sqlalchemy as sa

from superagent.config import repo_file
from superagent.config.repos import Repo
from superagent.connectors.records import WRITTEN
from superagent.domain import audience, findings, proposals
from superagent.store.documents import Checkout
from superagent.store.kinds import EventState, TaskState
from superagent.store.tables import (
    Entry,
    Event,
    Finding,
    Machine,
    Proposal,
    Report,
    Request,
    Session,
    Subscription,
    Task,
    Trigger,
)
from superagent.store.transaction import Reader

ACTIVE = (TaskState.QUEUED, TaskState.WORKING)
LIVE = (*ACTIVE, TaskState.WAITING)
_MOST_MENTIONS = 12
_MOST_LOOKED_UP = 5000
Shown = TypeVar("Shown", Finding, Report, Task, Trigger)

_SUBSCRIBERS = (
    sa.select(Task.__table__)
    .join(Subscription.__table__, Subscription.task_id == Task.id)
    .where(Subscription.room == sa.bindparam("room"), Subscription.thread == sa.bindparam("thread"))
    .order_by(Task.id)
)
_UNREAD = (
    sa.select(Trigger.__table__)
    .join(Event.__table__, Event.trigger_id == Trigger.id)
    .where(Event.session_id == sa.bindparam("session"), Event.state == EventState.UNREAD)
    .order_by(Trigger.id)
)
_REQUESTS = (
    sa.select(Trigger.__table__)
    .join(Request.__table__, Request.trigger_id == Trigger.id)
    .where(Request.task_id == sa.bindparam("task"))
    .order_by(Request.id)
)
_UNANSWERED = _REQUESTS.where(~Request.answered)
_PUBLISHED = (
    sa.select(*(column for column in Proposal.__table__.c if column.name not in ("bundle", "diff", "proof", "body")))
    .where(Proposal.task_id.in_(sa.bindparam("tasks", expanding=True)), Proposal.state.in_(proposals.PUBLISHED))
    .order_by(Proposal.id)
)


def is_live(task: Task) -> bool:
    return task.state in LIVE


def subscribers(tx: Reader, trigger: Trigger) -> list[Task]:
    following = tx.rows(Task, _SUBSCRIBERS, {"room": trigger.room, "thread": trigger.thread})
    return [task for task in following if audience.takes_part(tx, task, trigger)]


def published(tx: Reader, task: Task) -> Proposal | None:
    """Returns the Task's newest Proposal that people can see."""
    return tx.last(Proposal, state=proposals.PUBLISHED, task_id=task.id)


def continued(tx: Reader, task: Task) -> Proposal | None:
    """Returns the published Proposal whose branch gets the next commit, unless the right to push there is lost."""
    proposal = published(tx, task)
    pull = checkout_of(tx.get(Task, task.id)).pull
    if proposal and pull and not pull.writable and proposal.thread == pull.thread:
        return None
    return proposal


def published_by_task(tx: Reader, tasks: list[Task]) -> dict[int, Proposal]:
    """Returns the same for many Tasks at once, without the Proposals' large columns."""
    found = tx.rows(Proposal, _PUBLISHED, {"tasks": [task.id for task in tasks]}) if tasks else []
    return {proposal.task_id: proposal for proposal in found}


def siblings(tx: Reader, task: Task) -> list[Task]:
    """Returns the Tasks that the same request has started in other repositories."""
    others = (Task.repo.is_not(None), Task.repo != task.repo)
    return tx.find(Task, *others, trigger_id=task.trigger_id) if task.repo and len(tx.settings.repos) > 1 else []


def checkout_of(task: Task) -> Checkout:
    """Returns what the Task has checked out, which is nothing until its Workspace is ready."""
    return task.checkout or Checkout()


def repo_of(tx: Reader, task: Task) -> Repo | None:
    """Returns the settings of the Task's repository, completed by the file that its base had."""
    repo = tx.settings.repo(task.repo)
    return repo and repo_file.apply(repo, checkout_of(task).repo_file)


def forge_room_of(tx: Reader, task: Task) -> str:
    """Returns the room of the Task's repository, or nothing if that is on no forge."""
    repo = tx.settings.repo(task.repo)
    return (repo and tx.settings.forge_room(repo)) or ""


def works_in_public(tx: Reader, task: Task) -> bool:
    """Whether strangers can read the Task's repository now."""
    return audience.is_public(tx, forge_room_of(tx, task))


def reason_for(task: Task, readers: audience.Audience) -> str:
    """Returns why it is in its state. That may have been said anywhere in the team, so strangers are not told."""
    if not readers.only_room:
        return task.reason
    return f"for {task.waiting_for}" if task.waiting_for else ""


def plan_of(tx: Reader, task: Task) -> str:
    """Returns what its Worker has last saved as its plan."""
    session = tx.first(Session, id=task.session_id)
    return session.plan if session else ""


def budget_of(tx: Reader, task: Task) -> tuple[float, int]:
    """Returns what the Task may spend: dollars, and tokens of models that have no price."""
    budget = tx.settings.budget
    return max(task.usd_limit or 0, budget.task_usd), max(task.token_limit or 0, budget.task_tokens)


def link(proposal: Proposal) -> str:
    return proposal.url or proposal.branch


def unread(tx: Reader, task: Task) -> list[Trigger]:
    return tx.rows(Trigger, _UNREAD, {"session": task.session_id})


def requests(tx: Reader, task: Task, only_unanswered: bool = False) -> list[Trigger]:
    """Returns the Trigger that started the Task and the follow-ups that its Worker has read, oldest first."""
    asked = tx.rows(Trigger, _UNANSWERED if only_unanswered else _REQUESTS, {"task": task.id})
    not_yet = {trigger.id for trigger in unread(tx, task)}
    return [trigger for trigger in asked if trigger.id not in not_yet and audience.takes_part(tx, task, trigger)]


def heard(tx: Reader, task: Task) -> list[Trigger]:
    """Returns the Triggers that were given to the Task, and those that its transcripts show."""
    given = tx.rows(Trigger, _REQUESTS, {"task": task.id})
    return given + shown(tx, task, Trigger) + other_mentions(tx, task, [trigger.id for trigger in given])


def shown(tx: Reader, task: Task, table: type[Shown]) -> list[Shown]:
    """Returns the rows that the Task's transcripts show. Each is shown under a line that begins with its id."""
    prefix = f"{table.__name__.lower()}-"
    heading = re.compile(rf"^{prefix}(\d{{1,15}})[,:] ", re.MULTILINE)
    its_own = Entry.session_id.in_(sa.select(Session.id).where(Session.task_id == task.id))
    texts = tx.connection.scalars(sa.select(Entry.text).where(its_own, Entry.text.contains(prefix)))
    numbers = {int(number) for text in texts for number in heading.findall(text)}
    return tx.find(table, id=tuple(numbers)[:_MOST_LOOKED_UP])


def other_mentions(tx: Reader, task: Task, known: list[int]) -> list[Trigger]:
    """Returns the newest messages that mention the Task's Finding, as far as its Worker may be shown them."""
    if not (finding := findings.of_task(tx, task)):
        return []
    readable = (Trigger.id.not_in(known), audience.of_task(tx, task).filter(Trigger), Trigger.visible)
    said = findings.mentions_of(tx, finding, *readable, limit=_MOST_MENTIONS)
    return [mention for mention in said if may_steer(tx, task, mention)]


def machine_owner(tx: Reader, task: Task) -> str | None:
    machine = tx.first(Machine, name=task.machine) if task.machine else None
    return machine.owner if machine else None


def may_steer(tx: Reader, task: Task, trigger: Trigger) -> bool:
    """Whether a Trigger may reach the Worker. On someone's own Machine, only its owner's words do."""
    return not is_someones_words(trigger) or machine_owner(tx, task) in (None, trigger.person)


def is_someones_words(trigger: Trigger) -> bool:
    """Whether a person wrote it, as opposed to a service. A reminder counts as the words of whoever set it."""
    return trigger.kind in WRITTEN or trigger.person is not None


def is_listed_human(trigger: Trigger) -> bool:
    return trigger.person is not None and not trigger.bot

"""What happens to a pull request, and what that means for the Tasks on it."""

import re

from superagent.connectors.forges.base import item_thread
from superagent.connectors.records import TriggerKind
from superagent.domain import decisions, doubts, findings, ids, inbox, proposals
from superagent.domain.tasks import lifecycle, queries, record, reports
from superagent.store.kinds import Decision, Ground, Occasion, ProposalState, TaskState
from superagent.store.tables import Proposal, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.text import one_line

_ENDINGS = (TriggerKind.MERGED, TriggerKind.CLOSED)
_REMARKS = (TriggerKind.COMMENT, TriggerKind.REVIEW)
_PRAISE = r"approved|lgtm|looks good(?: to me)?|ship it|thanks|thank you|nice|great|:?\+1:?|[👍🎉🚀✅]"
_APPROVAL = re.compile(rf"(?:(?:{_PRAISE})[\s.,!]*){{1,8}}", re.IGNORECASE)
KINDS = frozenset({TriggerKind.PUSH, TriggerKind.CONFLICT, TriggerKind.CI_FAILED, TriggerKind.CI_PASSED, *_ENDINGS})


def handle(tx: Tx, trigger: Trigger) -> bool:
    """Passes the news to the Tasks on its thread. Returns False for a branch's CI failure, which the Router judges."""
    if trigger.kind in _ENDINGS and (repo := tx.settings.repo_of_room(trigger.room)):
        for proposal in tx.find(Proposal, repo=repo.name, thread=trigger.thread, state=ProposalState.OPEN):
            if trigger.kind is TriggerKind.CLOSED:
                proposals.turn_down(tx, proposal, ProposalState.CLOSED, _last_words(tx, trigger))
            else:
                proposals.move(tx, proposal, ProposalState.MERGED)
                findings.note_merged(tx, tx.get(Task, proposal.task_id), proposal)
    tasks = queries.subscribers(tx, trigger)
    if not tasks and trigger.kind is TriggerKind.CI_FAILED and not item_thread(trigger.thread):
        return False
    for task in tasks:
        _pass_to(tx, task, trigger)
    if names := ", ".join(ids.name(Task, task.id) for task in tasks):
        decisions.record(tx, trigger, Decision.DELIVERED, f"On a thread of {names}")
    else:
        decisions.record(tx, trigger, Decision.DROPPED, "No Task is on that thread", ground=Ground.NO_TASK_ON_THREAD)
    return True


def catch_up(tx: Tx, room: str, thread: str) -> None:
    """Handles again the news of a pull request that arrived before we had recorded that it is ours."""
    for trigger in tx.find(Trigger, room=room, thread=thread, ground=Ground.NO_TASK_ON_THREAD):
        handle(tx, trigger)


def only_approves(tx: Reader, trigger: Trigger) -> bool:
    """Whether it approves a Task's pull request and says no more, so that its Worker has nothing to do."""
    if trigger.kind not in _REMARKS or trigger.has_attachments or not _APPROVAL.fullmatch(trigger.text):
        return False
    tasks = queries.subscribers(tx, trigger)
    threads = {proposal.thread for proposal in queries.published_by_task(tx, tasks).values()}
    return trigger.thread in threads and not any(task.question for task in tasks)


def note_late_reason(tx: Tx, trigger: Trigger) -> None:
    """Keeps what people say under a pull request of ours after they have closed it, as that is often the reason."""
    if trigger.kind in _REMARKS and (repo := tx.settings.repo_of_room(trigger.room)):
        for proposal in tx.find(Proposal, repo=repo.name, thread=trigger.thread, state=ProposalState.CLOSED):
            proposals.set_reason(tx, proposal, _last_words(tx, trigger))


def _last_words(tx: Reader, trigger: Trigger) -> str:
    by_the_team = (Trigger.person.is_not(None), ~Trigger.bot, Trigger.visible, Trigger.kind.in_(_REMARKS))
    said = tx.find(Trigger, *by_the_team, room=trigger.room, thread=trigger.thread, newest=True, limit=2)
    return " ".join(one_line(remark.text, 500) for remark in reversed(said))


def _pass_to(tx: Tx, task: Task, trigger: Trigger) -> None:
    proposal = queries.published(tx, task)
    match trigger.kind:
        case TriggerKind.MERGED | TriggerKind.CLOSED:
            _ended(tx, task, trigger, proposal)
            return
        case TriggerKind.CI_PASSED if proposal and proposal.draft and proposal.commit == trigger.commit:
            if not doubts.beyond_ci(proposal):
                proposals.make_ready(tx, proposal)
        case TriggerKind.PUSH if tx.first(Proposal, task_id=task.id, commit=trigger.commit):
            return
        case TriggerKind.CI_FAILED if tx.first(
            Proposal, task_id=task.id, commit=trigger.commit, state=ProposalState.SUPERSEDED
        ):
            return
        case TriggerKind.CI_FAILED if not _count_repair(tx, task, trigger):
            # This does not wake the Worker, which reads it only if a person tells it to go on.
            inbox.post(tx, task.session_id, trigger_id=trigger.id, linger=None)
            return
    lifecycle.tell(tx, task, trigger)


def _ended(tx: Tx, task: Task, trigger: Trigger, proposal: Proposal | None) -> None:
    own = proposal is not None and proposal.thread == trigger.thread
    pull = queries.checkout_of(task).pull
    if own or (not proposal and (task.quiet or (pull and pull.thread == trigger.thread))):
        what = "Its pull request" if own else "What it was about"
        owed = [to for to in reports.recipients(tx, task) if _is_owed_a_word(task, to)]
        reports.notify(
            tx, task, Occasion.THREAD_ENDED, f"{what} was {trigger.kind}, so I have ended {reports.called(task)}.", owed
        )
        lifecycle.end(tx, task, TaskState.DONE if own else TaskState.DROPPED, f"{what} was {trigger.kind}")
    else:
        lifecycle.tell(tx, task, trigger)


def _is_owed_a_word(task: Task, to: Trigger | str) -> bool:
    """Whether someone asked for something there. Who only approved, or remarked in passing, needs no notice."""
    return isinstance(to, str) or to.explicit or to.id == task.trigger_id


def _count_repair(tx: Tx, task: Task, trigger: Trigger) -> bool:
    """Counts a CI failure, and returns whether the Worker may try once more to fix it."""
    failures = record.note_ci_failure(tx, task, trigger.commit)
    rounds = tx.settings.limits.ci_repairs
    if failures == rounds + 1 and (not task.quiet or queries.published(tx, task)):
        text = (
            f"CI still fails after {rounds} attempts to fix it, so I have stopped trying. Write here and I will go on."
        )
        reports.notify(tx, task, Occasion.CI_KEEPS_FAILING, text, [trigger], trigger.commit)
    return failures <= rounds

"""Decides whether a Proposal may go out now.

The outbox asks before every attempt. An approval, `/status`, the panel and the API ask too, so none can disagree.
"""

from enum import StrEnum

from superagent.config.settings import Mode
from superagent.connectors.records import TriggerKind
from superagent.domain import people, revisions
from superagent.domain.tasks import queries
from superagent.store.kinds import EventState, JobState, ProposalState, RevisionKind
from superagent.store.tables import Event, Job, Proposal, Task, Trigger
from superagent.store.transaction import Reader

_CALLS_FOR_A_REPAIR = (TriggerKind.CI_FAILED, TriggerKind.CONFLICT)


class Obstacle(StrEnum):
    """Why a Proposal may not go out. Each value is a sentence for people."""

    TASK_ENDED = "Its Task has ended."
    TAKEN_BACK = "The Worker has taken it back."
    REQUESTER_REMOVED = "The person whom it came from is no longer listed."
    REPO_REMOVED = "Its repository is no longer in the settings."
    MODE_OFF = "Nobody has asked for it, and the mode was switched off."
    RULE_REMOVED = "Nobody has asked for it, and its Rule is no longer in force."
    IN_REVIEW = "The Reviewer is still reading it."
    UNREAD_MESSAGE = "The Worker has not finished with a message about it, and may still change it."
    NO_CONSENT = "It waits for approval, since it began unasked and the Reviewer has not consented."
    DRAFT = "It waits for approval, since it began unasked and would be only a draft."
    NO_LONGER_PERMITTED = "It waits for approval, since it began unasked and its Rule or the mode has changed."
    NOT_APPROVED = "It waits for approval."

    @property
    def awaits_approval(self) -> bool:
        """Whether an approval lifts it. Nothing else then stands in the way."""
        return self in (Obstacle.NO_CONSENT, Obstacle.DRAFT, Obstacle.NO_LONGER_PERMITTED, Obstacle.NOT_APPROVED)


def obstacle(tx: Reader, proposal: Proposal) -> Obstacle | None:
    """Returns why an unpublished Proposal may not go out now, or None if it may."""
    task = tx.get(Task, proposal.task_id)
    if not queries.is_live(task):
        return Obstacle.TASK_ENDED
    if lost := lost_authority(tx, task):
        return lost
    job = tx.first(Job, id=proposal.job_id, state=JobState.ELSEWHERE)
    if not job:
        return Obstacle.TAKEN_BACK
    if proposal.state is ProposalState.REVIEWING:
        return Obstacle.IN_REVIEW
    if _has_open_message(tx, task, proposal, job):
        return Obstacle.UNREAD_MESSAGE
    return missing_approval(tx, task, proposal)


def describe(tx: Reader, proposal: Proposal) -> str:
    """Returns a sentence on where an unpublished Proposal stands."""
    return obstacle(tx, proposal) or "It is being published."


def lost_authority(tx: Reader, task: Task) -> Obstacle | None:
    """Returns why a Task may not go on at all, or None if all that permitted it still stands."""
    if task.requester and not people.is_listed(tx, task.requester):
        return Obstacle.REQUESTER_REMOVED
    if task.repo and not tx.settings.repo(task.repo):
        return Obstacle.REPO_REMOVED
    if task.policy.from_backlog:
        return None
    if task.quiet and revisions.mode_of(tx, task.room) is Mode.OFF:
        return Obstacle.MODE_OFF
    if task.quiet and not _has_its_rule(tx, task):
        return Obstacle.RULE_REMOVED
    return None


def missing_approval(tx: Reader, task: Task, proposal: Proposal) -> Obstacle | None:
    """Returns why the Proposal needs an approval that it lacks, or None if it has one or needs none."""
    if not task.policy.began_unasked:
        return None
    if proposal.approved_by and people.is_listed(tx, proposal.approved_by):
        return None
    if not (proposal.review and proposal.review.publish):
        return Obstacle.NO_CONSENT
    was_held = proposal.state is ProposalState.HELD or proposal.approved_by is not None
    if not was_held and _answers_its_pull_request(tx, task):
        return None
    if proposal.draft:
        return Obstacle.DRAFT
    is_permitted = revisions.mode_of(tx, task.room) is Mode.AUTO and _has_its_rule(tx, task)
    if not (is_permitted or task.policy.from_backlog):
        return Obstacle.NO_LONGER_PERMITTED
    if task.policy.needs_approval or was_held:
        return Obstacle.NOT_APPROVED
    return None


def _has_its_rule(tx: Reader, task: Task) -> bool:
    return bool(revisions.current(tx, RevisionKind.RULE, task.rule or ""))


def _has_open_message(tx: Reader, task: Task, proposal: Proposal, proof: Job) -> bool:
    """Whether a listed person has written something that the Worker has not read.

    For a held fix it also counts while the Worker is still acting on it, since it may have asked for a change.
    """
    for event in tx.find(Event, Event.trigger_id.is_not(None), session_id=task.session_id):
        message = tx.get(Trigger, event.trigger_id)
        may_change_the_fix = proposal.state is ProposalState.HELD and message.created > proof.created
        if queries.is_listed_human(message) and (event.state is EventState.UNREAD or may_change_the_fix):
            return True
    return False


def _answers_its_pull_request(tx: Reader, task: Task) -> bool:
    """Whether a review, a CI failure or a conflict on the Task's open pull request has called for another commit."""
    published = queries.published(tx, task)
    repo = tx.settings.repo(task.repo)
    if not (published and published.state is ProposalState.OPEN and repo):
        return False
    follow_ups = {trigger.id for trigger in queries.requests(tx, task)}
    news = tx.find(
        Trigger, Trigger.created > published.created, room=tx.settings.forge_room(repo), thread=published.thread
    )
    return any(trigger.id in follow_ups or trigger.kind in _CALLS_FOR_A_REPAIR for trigger in news)

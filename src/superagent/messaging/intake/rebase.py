"""`/rebase` on the agent's pull request. Code proposes its change again, so only a conflict needs a model."""

from superagent.domain import decisions, effects, inbox, jobs
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import queries, reports
from superagent.store.kinds import Decision, JobKind, JobResult, Occasion, ProposalState
from superagent.store.tables import Job, Machine, Notice, Proposal, Request, Task, Trigger
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import one_line


def start(tx: Tx, trigger: Trigger, _: str) -> str:
    """Says nothing if it starts, since `conclude` answers."""
    task, proposal = _open_here(tx, trigger)
    if not queries.may_steer(tx, task, trigger):
        raise Refused("This is worked on on someone's own Machine, so only they can have it rebuilt.")
    if jobs.live(tx, task_id=task.id, kind=JobKind.PROOF):
        raise Refused("Another commit is on its way. Say `/rebase` again when it is here.")
    if not task.checkout or not tx.first(Machine, Machine.link != "", name=task.machine):
        raise Refused("The Machine that has this work is offline. Say `/rebase` again when it is back.")
    arguments = Propose(proposal.title, proposal.body, "", (), rebase_for=trigger.id)
    jobs.create(tx, task, arguments, "rebuild the branch on the base")
    tx.insert(Request, task_id=task.id, trigger_id=trigger.id, answered=True)
    name = reports.called_at(tx, task, trigger)
    decisions.record(tx, trigger, Decision.DELIVERED, f"Has the branch of {name} rebuilt")
    effects.acknowledge(tx, trigger)
    return ""


def conclude(tx: Tx, job_id: str) -> None:
    """Answers a `/rebase` whose Job has ended, or hands its conflict to the Worker."""
    job = tx.first(Job, id=int(job_id))
    trigger = job and tx.first(Trigger, id=Propose.of(job).rebase_for)
    if not job or not trigger:
        return
    task = tx.get(Task, job.task_id)
    if not queries.is_live(task) or tx.first(Notice, task_id=task.id, occasion=Occasion.REBASED, subject=job_id):
        return
    tx.insert(Notice, task_id=task.id, occasion=Occasion.REBASED, subject=job_id)
    published = queries.published(tx, task)
    cause = job.output.removeprefix("Proof failed: ")
    if published and job.result is JobResult.SUCCEEDED:
        text = f"Rebuilt as one commit on `{published.base}`: {published.commit[:12]}."
        inbox.post(tx, task.session_id, f"After a /rebase, your branch is one commit on {published.base}.", linger=None)
    elif job.pinned.branches and queries.checkout_of(task).round.rebase_onto == job.pinned.branches.base.commit:
        tx.update_where(Request, (Request.task_id == task.id) & (Request.trigger_id == trigger.id), answered=False)
        inbox.post(tx, task.session_id, trigger_id=trigger.id)
        inbox.post(tx, task.session_id, f"Your next Proposal finishes this rebase as one commit, but {cause}")
        return
    else:
        first_line = cause.partition("\n")[0]
        text = f"Nothing was pushed: {one_line(first_line, 300)}"
    effects.say(tx, f"answer to {trigger.id}", trigger, text, task.id)


def _open_here(tx: Reader, trigger: Trigger) -> tuple[Task, Proposal]:
    """Returns the Task that has published last on the Trigger's pull request, with that Proposal."""
    repo = tx.settings.repo_of_room(trigger.room)
    tasks = tuple(task.id for task in queries.subscribers(tx, trigger))
    proposal = tx.last(Proposal, task_id=tasks, thread=trigger.thread, state=ProposalState.OPEN) if repo else None
    if not proposal:
        raise Refused("`/rebase` works on an open pull request that I have made and am still working on.")
    return tx.get(Task, proposal.task_id), proposal

"""`/prove` on a pull request. It is a Task whose only work is one Proof, so it needs a Machine but no model."""

from superagent.domain import effects, jobs
from superagent.domain.job_arguments import Propose
from superagent.domain.tasks import lifecycle, queries, record, reports
from superagent.store.documents import Plan
from superagent.store.kinds import JobKind, JobResult, JobState, TaskState
from superagent.store.tables import Job, Task, Trigger
from superagent.store.transaction import Tx
from superagent.util.errors import Refused
from superagent.util.text import fenced


def start(tx: Tx, trigger: Trigger, _: str) -> str:
    """Says nothing if it starts, since `advance` answers."""
    repo = tx.settings.repo_of_room(trigger.room)
    if not repo or tx.settings.forge_room(repo) != trigger.room:
        raise Refused("Say `/prove` on a pull request.")
    if any(task.policy.only_proves for task in queries.subscribers(tx, trigger)):
        raise Refused("Its Proof is already under way.")
    plan = Plan(title=f"Prove pull request {trigger.thread}", brief="", repo=repo.name, pull_request=trigger.thread)
    record.set_only_proves(tx, lifecycle.start(tx, trigger, plan, asked_by=trigger.person))
    return ""


def advance(tx: Tx, task: Task) -> None:
    """Starts the Proof of a Task that has a Machine, or answers with its verdict once it has ended."""
    job = tx.last(Job, task_id=task.id, kind=JobKind.PROOF)
    if not job:
        lifecycle.work(tx, task)
        arguments = Propose(task.title, "", "", (), of_pull_request=True)
        jobs.create(tx, task, arguments, "prove the pull request", session_id=task.session_id)
    elif job.state is JobState.DONE:
        trigger = tx.get(Trigger, task.trigger_id)
        is_judged = job.result is JobResult.SUCCEEDED
        cause = job.output.removeprefix("Proof failed: ")
        text = job.output if is_judged else f"The Proof could not judge this.\n\n{fenced(cause)}"
        effects.say(tx, f"answer to {trigger.id}", trigger, text, task.id)
        reports.mark_answered(tx, task, [trigger])
        reason = job.output.partition("\n")[0].removeprefix("## ") if is_judged else cause
        lifecycle.end(tx, task, TaskState.DONE if is_judged else TaskState.FAILED, reason)

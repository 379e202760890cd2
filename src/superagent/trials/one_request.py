"""`superagent run`: the real service on a scratch database, with one Task that a terminal follows."""

import asyncio
import uuid
from dataclasses import dataclass
from typing import Protocol

from superagent.config.repos import Repo
from superagent.config.settings import OPERATOR, Settings
from superagent.config.sources import source_of
from superagent.connectors.records import Attachment, Quote
from superagent.domain import task_files
from superagent.domain.tasks import lifecycle, queries
from superagent.messaging.intake import accepting
from superagent.server.runtime import Runtime
from superagent.store.kinds import JobKind, JobResult, Outcome, TaskState, WaitingFor
from superagent.store.tables import Job, KeptChange, Proposal, Report, Task
from superagent.store.transaction import Reader, Tx
from superagent.trials import rehearsal
from superagent.trials.scratch import scratch_folder
from superagent.util.errors import Problem
from superagent.util.text import one_line

_POLL_SECONDS = 0.1
_INTERRUPTED = "Interrupted."


class Terminal(Protocol):
    def show(self, step: str) -> None: ...

    async def ask(self, question: str) -> str:
        """Returns nothing if nobody is there to answer."""


@dataclass(frozen=True)
class Request:
    title: str
    text: str
    quotes: tuple[Quote, ...] = ()


@dataclass(frozen=True)
class Result:
    succeeded: bool
    interrupted: bool
    text: str
    """The Worker's last word, or else why the work has ended."""
    proposal: Proposal | None
    unpublished: KeptChange | None
    """The whole change, if some of it is not published."""
    files: tuple[Attachment, ...]
    """What the Worker has sent with its Reports and its Proposal."""
    task: Task


async def carry_out(settings: Settings, repo: Repo, request: Request, terminal: Terminal) -> Result:
    """Returns when the Task has ended or opened its pull request. If it is cancelled, it stops the Task and returns."""
    tables = settings.model_dump(mode="json", include={"limits", "workers", "mcp"}, exclude_unset=True)
    tables["repos"] = [repo.model_dump(mode="json", exclude_unset=True)]
    if room := settings.forge_room(repo):
        tables["sources"] = {source_of(room): settings.sources.of(room).model_dump(mode="json", exclude_unset=True)}
    async with scratch_folder() as folder, rehearsal.running(settings, folder, **tables) as served:
        store = served.runtime.store
        task = await store.write(rehearsal.request, repo.name, request.title, request.text, request.quotes)
        try:
            cause = await _Follower(served.runtime, task.id, terminal).follow()
        except asyncio.CancelledError:
            cause = _INTERRUPTED
        except Problem as problem:
            cause = str(problem)
        if cause:
            await store.write(_stop, task.id)
        await served.runtime.settled()
        return await store.read(_result, task.id, cause)


class _Follower:
    def __init__(self, runtime: Runtime, task_id: int, terminal: Terminal) -> None:
        self._store = runtime.store
        self._task_id = task_id
        self._terminal = terminal
        self._shown: set[tuple[str, int]] = set()

    async def follow(self) -> str:
        """Returns why the Task cannot go on, or nothing once it has a result."""
        while True:
            task = await self._store.read(self._show_news)
            if not queries.is_live(task) or task.waiting_for is WaitingFor.REVIEW:
                return ""
            if task.question:
                answer = await self._terminal.ask(await self._store.read(_last_words, task))
                if not answer:
                    return "Its question has no answer. Run it again, with the answer in the request."
                await self._store.write(accepting.accept, rehearsal.said_by_the_operator(uuid.uuid4().hex, answer))
            elif task.waiting_for in (WaitingFor.BUDGET, WaitingFor.MODEL):
                return f"{task.reason.rstrip('.')}."
            await self._store.read(rehearsal.check_health)
            await asyncio.sleep(_POLL_SECONDS)

    def _show_news(self, tx: Reader) -> Task:
        for job in tx.find(Job, task_id=self._task_id, newest=True, limit=50)[::-1]:
            if job.session_id or job.kind is JobKind.PREPARE:
                self._show_once("began", job.id, f"{'$ ' * (job.kind is JobKind.COMMAND)}{one_line(job.label)}")
            if job.kind is JobKind.PROOF and tx.first(Proposal, job_id=job.id):
                self._show_once("proven", job.id, "The Proof is through, and the Reviewer reads the change")
            if job.kind is JobKind.PROOF and job.result is JobResult.FAILED:
                self._show_once("refused", job.id, one_line(job.output.partition("\n")[0], 300))
        return tx.get(Task, self._task_id)

    def _show_once(self, event: str, job_id: int, step: str) -> None:
        if (event, job_id) not in self._shown:
            self._shown.add((event, job_id))
            self._terminal.show(step)


def _stop(tx: Tx, task_id: int) -> None:
    lifecycle.stop(tx, tx.get(Task, task_id), OPERATOR)


def _last_words(tx: Reader, task: Task) -> str:
    report = tx.last(Report, task_id=task.id)
    is_current = report and (task.question or report.outcome is not Outcome.QUESTION)
    return f"{report.summary}\n\n{report.details}".strip() if report and is_current else ""


def _result(tx: Reader, task_id: int, cause: str) -> Result:
    task = tx.get(Task, task_id)
    succeeded = not cause and task.state not in (TaskState.FAILED, TaskState.STOPPED)
    proposal = queries.published(tx, task)
    kept = tx.first(KeptChange, task_id=task.id)
    last_proof = tx.last(Job, task_id=task.id, kind=JobKind.PROOF)
    is_all_published = proposal and succeeded and last_proof and last_proof.id == proposal.job_id
    sent = [file for report in tx.find(Report, task_id=task.id) for file in report.files]
    proposed = task_files.by_the_worker(task_files.listed(tx, proposal.attachments if proposal else ()))
    return Result(
        succeeded=succeeded,
        interrupted=cause == _INTERRUPTED,
        text=cause or _last_words(tx, task) or f"It could not finish: {task.reason}",
        proposal=proposal,
        unpublished=kept if kept and kept.patch and not is_all_published else None,
        files=task_files.contents(tx, [*sent, *(file.id for file in proposed)]),
        task=task,
    )

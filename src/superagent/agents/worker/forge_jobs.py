"""The Jobs and Couriers behind a Worker's forge tools. The server acts for it, within its requester's rights."""

import re
from collections.abc import Callable
from functools import partial

from superagent.connectors.forges.base import NewIssue, NewReview, item_thread
from superagent.domain import effects, findings, jobs
from superagent.domain.job_arguments import ListPullRequests, ReadForge, ReviewPull, WriteForge
from superagent.domain.tasks import queries, reports
from superagent.execution import rights
from superagent.execution.checkouts import attach_files, with_retries
from superagent.execution.dispatch import Conclusion
from superagent.execution.repositories import Repositories
from superagent.execution.shell_and_files import SHOWN_CHARS
from superagent.execution.workspace import Workspace
from superagent.memory import privacy
from superagent.messaging.outbox import Courier, Record
from superagent.publishing import describing, judging, kept_tests
from superagent.store.kinds import JobResult, JobState
from superagent.store.tables import Effect, Finding, Job, Task
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused
from superagent.util.text import clip, clip_output, fenced, one_line, shares


async def list_pull_requests(workspace: Workspace, _: ListPullRequests) -> Conclusion:
    lines = await with_retries(workspace, workspace.repository.forge.open_pull_requests)
    return workspace.execution.done("\n".join(lines) or "No pull request is open.")


async def read(workspace: Workspace, arguments: ReadForge) -> Conclusion:
    forge = workspace.repository.forge
    query = arguments.query
    match arguments.what:
        case "item":
            text = await _item(workspace, query)
        case "search":
            text = "\n".join(await with_retries(workspace, partial(forge.search, query))) or "Nothing found."
        case "ci":
            logs = await with_retries(workspace, partial(forge.ci_logs, (await _commit_of(workspace, query))[0]))
            text = fenced(clip_output(logs, SHOWN_CHARS))
    return workspace.execution.done(text)


async def write(workspace: Workspace, arguments: WriteForge) -> Conclusion:
    job = workspace.execution.job
    repo = workspace.repo.name
    if arguments.what == "issue":
        return _send(job, effects.FileIssue(repo=repo, job=job.id, title=arguments.subject, body=arguments.body))
    commit, is_own = await _commit_of(workspace, arguments.subject)
    if not (is_own or await with_retries(workspace, partial(rights.all_may_write, workspace, or_maintain=True))):
        raise Refused("Someone who has asked you may not write to the repository, so others' CI cannot be rerun.")
    return _send(job, effects.RerunCi(repo=repo, job=job.id, commit=commit))


async def review(workspace: Workspace, arguments: ReviewPull) -> Conclusion:
    execution = workspace.execution
    checkout = workspace.checkout
    summary = arguments.summary
    assert checkout.pull
    if arguments.tests:
        try:
            test = (await kept_tests.show_failing(workspace, arguments.reproduce, arguments.tests)).test
        finally:
            await execution.machine.close(execution.job.key)
        await workspace.read(privacy.check, "", judging.added_lines(test.diff))
        summary += f"\n\n{describing.failing_test(test)}"
    posting = effects.PostReview(
        repo=workspace.repo.name,
        job=execution.job.id,
        thread=checkout.pull.thread,
        commit=checkout.commit,
        summary=summary,
        comments=arguments.comments,
    )
    return _send(execution.job, posting)


class ForgeActs(Courier):
    patience_seconds = 3600

    def __init__(self, repositories: Repositories, kind: type[effects.ForgeAct]) -> None:
        self._repositories = repositories
        self._kind = kind

    def is_wanted(self, tx: Reader, effect: Effect) -> bool:
        job = self._kind.of(effect).job
        return job is None or tx.first(Job, id=job, state=JobState.ELSEWHERE) is not None

    async def deliver(self, effect: Effect) -> Record:
        act = self._kind.of(effect)
        forge = self._repositories[act.repo].forge
        when = effect.created
        match act:
            case effects.FileIssue():
                issue = NewIssue(key=act.key, title=act.title, body=act.body, created=when)
                return partial(_filed, act=act, url=(await forge.file_issue(issue, effect.uncertain)).url)
            case effects.PostReview():
                what = {name: getattr(act, name) for name in ("key", "thread", "commit", "summary", "comments")}
                return partial(
                    _reviewed, act=act, url=await forge.review(NewReview(**what, created=when), effect.uncertain)
                )
            case _:
                assert isinstance(act, effects.RerunCi)
                return partial(_finish, act=act, output=await forge.rerun_ci(act.commit))

    def give_up(self, tx: Tx, effect: Effect, cause: str) -> None:
        _finish(tx, self._kind.of(effect), f"The forge refused: {cause}", JobResult.FAILED)


def _send(job: Job, act: effects.ForgeAct) -> Callable[[Tx], None]:
    def conclude(tx: Tx) -> None:
        jobs.hand_over(tx, job)
        effects.queue(tx, act, f"job {job.id}", f"task {job.task_id}", job.task_id)

    return conclude


def _finish(tx: Tx, act: effects.ForgeAct, output: str, result: JobResult = JobResult.SUCCEEDED) -> None:
    if act.job and tx.first(Job, id=act.job):
        jobs.finish(tx, act.job, output, result)


def _filed(tx: Tx, act: effects.FileIssue, url: str) -> None:
    _finish(tx, act, f"Filed as {url}")
    if finding := tx.first(Finding, id=act.finding):
        findings.note_issue(tx, finding, url)


def _reviewed(tx: Tx, act: effects.PostReview, url: str) -> None:
    """The review is the answer for whoever has asked on the pull request itself."""
    task = tx.get(Task, tx.get(Job, act.job).task_id)
    repo = tx.settings.repo(act.repo)
    place = (repo and tx.settings.forge_room(repo), act.thread)
    reports.mark_answered(
        tx, task, [request for request in queries.requests(tx, task) if (request.room, request.thread) == place]
    )
    _finish(tx, act, f'The review is posted: {url}\nNow report "done", in a sentence or two.')


async def _item(workspace: Workspace, reference: str) -> str:
    thread = item_thread(reference)
    item = await with_retries(workspace, partial(workspace.repository.forge.opening, thread)) if thread else None
    if not item:
        raise Refused(f"There is no issue or pull request {reference!r}. Give its number, as #12.")
    author = item.sender_name + ("" if item.member else " (not on the team)")
    words = [(f"{item.url}, opened by {author}:", item.text)]
    words += [(f"Then {one_line(quote.author, 80)} wrote:", quote.text) for quote in item.quotes]
    sizes = shares([len(text) for _, text in words], SHOWN_CHARS)
    lines = [f"{who}\n{fenced(clip(text, size))}" for (who, text), size in zip(words, sizes, strict=True)]
    files = await attach_files(workspace, item)
    return "\n".join([*lines, *([f"Its files are in your Workspace: {', '.join(files)}"] if files else [])])


async def _commit_of(workspace: Workspace, reference: str) -> tuple[str, bool]:
    """Returns the head of a pull request or branch, and whether it is what this Task has published."""
    repository = workspace.repository
    checkout = workspace.checkout
    own = await workspace.read(queries.published)
    if thread := item_thread(reference):
        pull = await with_retries(workspace, partial(repository.forge.pull_request, thread))
        if not pull:
            raise Refused(f"There is no pull request {reference}.")
        ref = pull.ref
    else:
        began_on = checkout.pull.ref if checkout.pull else checkout.base
        usual = own.branch if own else began_on
        ref = f"refs/heads/{reference.removeprefix('origin/')}" if reference else usual
    if not re.fullmatch(r"[\w./+-]+", ref):
        raise Refused("Name a branch, or a pull request as #12.")
    commit = await repository.fetch(ref)
    return commit, bool(own and own.commit == commit)

"""What a Worker can have the server do on the repository's forge. The Worker itself holds no credential."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, StringConstraints

from superagent.agents.worker.tools import FilePath, Shell, Tests, await_job, task_of
from superagent.connectors.forges.base import LineComment
from superagent.domain.job_arguments import ListPullRequests, ReadForge, ReviewPull, WriteForge
from superagent.domain.tasks import queries
from superagent.loop.tool import Await, Context, Title, Tool, Words, toolbox
from superagent.memory import privacy
from superagent.store.kinds import JobKind, JobResult
from superagent.store.tables import Job, Task
from superagent.store.transaction import Reader
from superagent.util.errors import Refused

_MOST_WRITES = 10
Query = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


class Comment(BaseModel):
    path: FilePath
    line: PositiveInt
    text: Words
    first_line: PositiveInt | None = None
    suggestion: Words | None = None
    bug: bool = False


def pull_requests(context: Context) -> Await:
    """List the open pull requests."""
    return await_job(context, ListPullRequests(), "list pull requests")


def forge(context: Context, what: Literal["item", "search", "ci"], query: Query = "") -> Await:
    """Read the forge. item: an issue or pull request (`#12`) with its comments. search: those with some words.
    ci: the CI results and logs of a pull request or branch, by default your own."""
    return await_job(context, ReadForge(what, query), f"forge {what} {query}")


def file_issue(context: Context, title: Title, body: Words) -> Await:
    """Open an issue, if you were asked to."""
    privacy.check(context.tx, task_of(context), f"{title}\n{body}")
    return _write(context, WriteForge("issue", title, body))


def rerun_ci(context: Context, of: Query = "") -> Await:
    """Rerun the failed CI jobs of a pull request or branch, by default your own, if you were asked to."""
    return _write(context, WriteForge("rerun", of))


def review(
    context: Context,
    summary: Annotated[Words, Field(min_length=1)],
    comments: Annotated[tuple[Comment, ...], Field(max_length=30)] = (),
    reproduce: Shell = "",
    tests: Tests = (),
) -> Await:
    """Post your one review of the pull request. A comment is on new lines of its diff, which `suggestion` replaces.
    Mark a wrong result as `bug`, and show it with `tests` that you wrote, which `reproduce` runs and sees fail."""
    tx = context.tx
    task = task_of(context)
    if (task.policy.simple_only or any(comment.bug for comment in comments)) and not tests:
        raise Refused("A claimed bug, and any review that nobody asked for, needs a failing test. Give `tests`.")
    last = tx.last(Job, task_id=task.id, kind=JobKind.REVIEW)
    if last and last.result is not JobResult.FAILED and queries.requests(tx, task)[-1].created <= last.created:
        raise Refused("You have given your review.")
    words = [summary, *(comment.text for comment in comments)]
    privacy.check(tx, task, "\n".join(words), "\n".join(comment.suggestion or "" for comment in comments))
    on_lines = tuple(LineComment(**comment.model_dump(exclude={"bug"})) for comment in comments)
    return await_job(context, ReviewPull(summary, on_lines, reproduce, tests), "review")


_TO_READ = toolbox(pull_requests, forge)
_TO_WRITE = toolbox(file_issue, rerun_ci)
_TO_REVIEW = toolbox(review)


def offered(tx: Reader, task: Task) -> dict[str, Tool]:
    rule = tx.settings.rule(task.rule)
    pull = queries.checkout_of(task).pull
    may_review = pull and pull.thread and (task.policy.may_write or (rule and rule.review))
    return _TO_READ | (_TO_WRITE if task.policy.may_write else {}) | (_TO_REVIEW if may_review else {})


def _write(context: Context, arguments: WriteForge) -> Await:
    if context.tx.count(Job, task_id=context.session.task_id, kind=JobKind.FORGE_WRITE) >= _MOST_WRITES:
        raise Refused(f"A Task may file issues and rerun CI {_MOST_WRITES} times in all.")
    return await_job(context, arguments, f"{arguments.what} {arguments.subject}")

"""Backlogs in the API, and what people can do with them there and in the panel."""

from typing import Annotated, Self

from fastapi import APIRouter, HTTPException
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from superagent.backlog import files, passes, table, verdicts
from superagent.connectors.forges.base import OpenIssue
from superagent.domain import backlogs, ids, issues
from superagent.server.web import finding_actions
from superagent.server.web.access import Caller, Running, Viewer
from superagent.server.web.shapes import Body
from superagent.store.kinds import BacklogOrigin
from superagent.store.tables import Backlog, Issue
from superagent.store.transaction import Reader, Tx
from superagent.util.errors import Refused

router = APIRouter(prefix="/api/backlogs")
_YEAR_3000 = 32_503_680_000


def _checked(listed: list[OpenIssue]) -> list[OpenIssue]:
    numbers = {issue.number for issue in listed}
    if len(numbers) < len(listed) or not all(0 < number < 10**9 for number in numbers):
        raise ValueError("each needs a number of its own, from 1 to 999,999,999")
    if not all(0 <= (issue.opened or 0) < _YEAR_3000 for issue in listed):
        raise ValueError("`opened` is in seconds since 1970")
    return listed


class NewBacklog(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"label": "bug", "budget_usd": 5}]})
    repo: str = ""
    label: Annotated[str, Field(max_length=200)] = ""
    limit: Annotated[int, Field(ge=1, le=files.MAX_ISSUES)] | None = None
    budget_usd: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    publish: bool = False
    issues: Annotated[list[OpenIssue], Field(max_length=files.MAX_ISSUES), AfterValidator(_checked)] | None = None


class Progress(BaseModel):
    id: str
    repo: str
    issues: int | None
    judged: int
    cost_usd: float
    ended: bool
    failed: bool
    paused_by: str

    @classmethod
    def of(cls, tx: Reader, backlog: Backlog) -> Self:
        its_own = {"repo": backlog.repo, "number": backlog.numbers or ()}
        return cls(
            id=ids.name(Backlog, backlog.id),
            repo=backlog.repo,
            issues=None if backlog.numbers is None else len(backlog.numbers),
            judged=tx.count(Issue, Issue.verdict.is_not(None), due=False, **its_own) if backlog.numbers else 0,
            cost_usd=max(0, backlog.usd),
            ended=backlog.ended is not None,
            failed=backlog.failed,
            paused_by=passes.paused_by(tx, backlog),
        )


@router.post("", status_code=202)
async def start_backlog(body: NewBacklog, viewer: Caller, runtime: Running) -> Progress:
    """Go through a repository's open issues, or through the given ones. Only maintainers can publish them all."""
    return await runtime.store.write(lambda tx: Progress.of(tx, start(tx, viewer, body)))


@router.get("/{id}")
async def get_backlog(id: str, viewer: Caller, runtime: Running) -> Progress:
    """See how far a backlog has got."""
    return await runtime.store.read(lambda tx: Progress.of(tx, find(tx, viewer, id)))


@router.get("/{id}/table")
async def get_backlog_table(id: str, viewer: Caller, runtime: Running) -> table.Table:
    """Get a backlog's verdicts, ranked."""
    return await runtime.store.read_in_thread(lambda tx: table.of(tx, find(tx, viewer, id)))


@router.post("/{id}/stop")
async def stop_backlog(id: str, viewer: Caller, runtime: Running) -> Progress:
    """Stop a backlog. The verdicts that it has stay."""
    return await runtime.store.write(lambda tx: Progress.of(tx, stop(tx, viewer, id)))


@router.post("/{id}/issues/{number}/publish", status_code=202)
async def publish_verdict(id: str, number: int, viewer: Caller, runtime: Running) -> table.Row:
    """Post one issue's verdict as a comment, and open the pull request of its fix if that is ready."""
    return await runtime.store.write(lambda tx: table.row_of(tx, publish(tx, viewer, id, number)))


def start(tx: Tx, viewer: Viewer, asked: NewBacklog) -> Backlog:
    repo = finding_actions.repo_named(tx, asked.repo)
    if not may_see(tx, viewer, repo):
        raise HTTPException(403, "That repository's room is private, and you are not in it. Ask the operator.")
    if asked.publish or asked.issues is not None:
        viewer.must_maintain()
    order = passes.Order(
        repo=repo,
        label=asked.label,
        most=asked.limit,
        usd=asked.budget_usd,
        publish=asked.publish,
        reports=asked.issues,
    )
    return passes.start(tx, order, viewer.name, BacklogOrigin.PERSON)


def stop(tx: Tx, viewer: Viewer, name: str) -> Backlog:
    backlog = find(tx, viewer, name)
    backlogs.stop(tx, backlog, f"Stopped by {viewer.name}.")
    return tx.get(Backlog, backlog.id)


def publish(tx: Tx, viewer: Viewer, name: str, number: int) -> Issue:
    backlog = find(tx, viewer, name)
    issue = tx.first(Issue, repo=backlog.repo, number=number) if number in (backlog.numbers or ()) else None
    if not issue:
        raise HTTPException(404, "That backlog has no such issue. Check its number.")
    if not verdicts.may_publish(tx, issue):
        raise Refused("That issue has nothing to publish.")
    verdicts.publish(tx, issue, viewer.name)
    return tx.get(Issue, issue.id)


def find(tx: Reader, viewer: Viewer, name: str) -> Backlog:
    backlog = ids.find(tx, Backlog, name)
    if not backlog or not may_see(tx, viewer, backlog.repo):
        raise HTTPException(404, "There is no such backlog. Check its id.")
    return backlog


def may_see(tx: Reader, viewer: Viewer, repo: str) -> bool:
    return not viewer.audience or viewer.audience.may_read(issues.place_of(tx, repo))

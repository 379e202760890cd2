"""The panel's forms. Each does one thing and goes back to its page."""

import uuid
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL

from superagent.config.settings import ModeInAnyCase
from superagent.connectors.records import MAX_TEXT_CHARS, Incoming
from superagent.domain import ids, incidents
from superagent.domain.tasks import queries, record
from superagent.server.web import actions, backlogs, finding_actions
from superagent.server.web.access import Running
from superagent.server.web.panel.signing_in import Visiting, within_the_panel
from superagent.store.kinds import Mark
from superagent.store.tables import Finding, Incident, Task
from superagent.store.transaction import Tx
from superagent.util.errors import Refused

router = APIRouter()
Text = Annotated[str, Form(max_length=MAX_TEXT_CHARS)]
Reason = Annotated[str, Form(max_length=2000)]
Short = Annotated[str, Form(max_length=200)]


def _back(request: Request, outcome: str = "") -> Response:
    """Returns to the form's page. The script shows `outcome` in place of the form's usual confirmation."""
    page = URL(within_the_panel(request.headers.get("referer", "/")))
    return RedirectResponse(page.include_query_params(outcome=outcome) if outcome else page, 303)


def _typed(text: str) -> str:
    if not text.strip():
        raise Refused("There is nothing to send. Write something first.")
    return text.replace("\r\n", "\n")


@router.post("/chat")
async def say(
    request: Request, visit: Visiting, runtime: Running, room: Short, text: Text, thread: Short = "", aside: Short = ""
) -> Response:
    key = uuid.uuid4().hex
    said = Incoming(
        key=key,
        room=actions.built_in(room),
        thread=thread or key,
        sender=visit.viewer.account,
        text=_typed(text),
        addressed=not aside,
        member=True,
    )
    await runtime.store.write(actions.say, visit.viewer, said)
    # A search or an older page would not show the new message.
    page = URL(within_the_panel(request.headers.get("referer", "/chat")))
    return RedirectResponse(page.remove_query_params(("q", "since", "until", "before")), 303)


@router.post("/tasks/{name}/steer")
async def steer(request: Request, visit: Visiting, runtime: Running, name: str, text: Text) -> Response:
    await runtime.store.write(actions.steer, visit.viewer, name, _typed(text))
    return _back(request)


@router.post("/tasks/{name}/approve")
async def approve(request: Request, visit: Visiting, runtime: Running, name: str, commit: Short = "") -> Response:
    await runtime.store.write(actions.approve, visit.viewer, name, commit)
    return _back(request)


@router.post("/tasks/{name}/reject")
async def reject(
    request: Request, visit: Visiting, runtime: Running, name: str, text: Reason = "", commit: Short = ""
) -> Response:
    await runtime.store.write(actions.reject, visit.viewer, name, text, commit)
    return _back(request)


@router.post("/tasks/{name}/stop")
async def stop(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    def stop_if_live(tx: Tx) -> str:
        task = visit.viewer.find(tx, Task, name)
        published = queries.published(tx, task)
        remains = f" It had already published {queries.link(published)}" if published else ""
        if not queries.is_live(task):
            raise Refused(f"There was nothing to stop: the Task had already ended as {task.state}.{remains}")
        actions.stop(tx, visit.viewer, name)
        return f"Stopped.{remains}"

    return _back(request, await runtime.store.write(stop_if_live))


@router.post("/tasks/{name}/dismiss")
async def dismiss(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(lambda tx: record.dismiss(tx, visit.viewer.find(tx, Task, name)))
    return _back(request)


@router.post("/tasks/{name}/budget")
async def raise_budget(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(actions.raise_budget, visit.viewer, name, None)
    return _back(request)


@router.post("/tasks/{name}/allow")
async def allow_host(request: Request, visit: Visiting, runtime: Running, name: str, host: Short = "") -> Response:
    await runtime.store.write(actions.allow_host, visit.viewer, name, host)
    return _back(request)


@router.post("/findings/{name}/fix")
async def fix_finding(visit: Visiting, runtime: Running, name: str, repo: Short = "") -> Response:
    task = await runtime.store.write(finding_actions.fix, visit.viewer, name, repo)
    return RedirectResponse(f"/tasks/{ids.name(Task, task.id)}", 303)


@router.post("/findings/{name}/issue")
async def file_finding(
    request: Request, visit: Visiting, runtime: Running, name: str, title: Short = "", repo: Short = ""
) -> Response:
    await runtime.store.write(finding_actions.file_issue, visit.viewer, name, title, repo)
    return _back(request)


@router.post("/findings/{name}/merge")
async def merge_finding(visit: Visiting, runtime: Running, name: str, into: Short) -> Response:
    kept = await runtime.store.write(finding_actions.merge, visit.viewer, name, into)
    return RedirectResponse(f"/findings/{ids.name(Finding, kept.id)}", 303)


@router.post("/findings/{name}/dismiss")
async def dismiss_finding(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(finding_actions.dismiss, visit.viewer, name)
    return _back(request)


@router.post("/findings/{name}/reopen")
async def reopen_finding(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(finding_actions.reopen, visit.viewer, name)
    return _back(request)


@router.post("/backlogs")
async def start_backlog(request: Request, visit: Visiting, runtime: Running, repo: Short) -> Response:
    await runtime.store.write(backlogs.start, visit.viewer, backlogs.NewBacklog(repo=repo))
    return _back(request)


@router.post("/backlogs/{name}/stop")
async def stop_backlog(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(backlogs.stop, visit.viewer, name)
    return _back(request)


@router.post("/backlogs/{name}/issues/{number}/publish")
async def publish_verdict(request: Request, visit: Visiting, runtime: Running, name: str, number: int) -> Response:
    await runtime.store.write(backlogs.publish, visit.viewer, name, number)
    return _back(request)


@router.post("/alerts/{name}/dismiss")
async def dismiss_alert(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    visit.viewer.must_maintain()
    await runtime.store.write(lambda tx: incidents.dismiss(tx, ids.cited(tx, Incident, name)))
    return _back(request)


@router.post("/decisions/{name}/promote")
async def promote(visit: Visiting, runtime: Running, name: str) -> Response:
    task = await runtime.store.write(actions.promote, visit.viewer, name)
    return RedirectResponse(f"/tasks/{ids.name(Task, task.id)}", 303)


@router.post("/decisions/{name}/{verdict}")
async def mark(
    request: Request, visit: Visiting, runtime: Running, name: str, verdict: Literal["right", "wrong", "unmark"]
) -> Response:
    await runtime.store.write(actions.mark, visit.viewer, name, None if verdict == "unmark" else Mark(verdict))
    return _back(request)


@router.post("/mode/{mode}")
async def set_mode(request: Request, visit: Visiting, runtime: Running, mode: ModeInAnyCase) -> Response:
    await runtime.store.write(actions.set_mode, visit.viewer, mode)
    return _back(request)


@router.post("/history/{name}")
async def revert_or_apply(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(actions.revert_or_apply, visit.viewer, name)
    return _back(request)


@router.post("/forget/{name}")
async def forget(request: Request, visit: Visiting, runtime: Running, name: str) -> Response:
    await runtime.store.write(actions.forget, visit.viewer, name)
    return _back(request)

"""The routes under `/api`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse

from superagent.config.sources import source_of
from superagent.connectors.records import Incoming, TriggerKind
from superagent.domain import ids, kept_changes, revisions
from superagent.execution import keeping
from superagent.memory import showing
from superagent.server.reloading import Reload
from superagent.server.web import actions, files, finding_actions, shapes
from superagent.server.web.access import Caller, Running, caller, runtime_of
from superagent.store.kinds import Decision, Mark
from superagent.store.tables import Finding, Machine, Note, Numbered, Task, Token, Trigger
from superagent.store.transaction import Condition, Reader
from superagent.util.credentials import describe
from superagent.util.errors import Problem

N = TypeVar("N", bound=Numbered)
S = TypeVar("S")
router = APIRouter(prefix="/api")


@dataclass
class Page:
    """One page of a listing, oldest first. The `Link` header has the next page's address."""

    request: Request
    response: Response
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
    after: Annotated[str, Query(pattern=r"^([a-z]+-)?\d{1,15}$")] = "0"

    async def of(self, table: type[N], shape: Callable[[Reader, N], S], *where: Condition) -> list[S]:
        def read(tx: Reader) -> list[S]:
            rows = tx.find(table, table.id > int(self.after.rpartition("-")[2]), *where, limit=self.limit + 1)
            if len(rows) > self.limit:
                following = self.request.url.include_query_params(after=rows[-2].id)
                self.response.headers["Link"] = f'<{following}>; rel="next"'
            return [shape(tx, row) for row in rows[: self.limit]]

        return await (await runtime_of(self.request)).store.read_in_thread(read)


Paged = Annotated[Page, Depends()]


@router.post("/triggers", status_code=202)
async def post_trigger(body: shapes.NewTrigger, request: Request) -> shapes.Created:
    """Say something in the built-in chat. The same `key` in the same room is stored once."""
    viewer = await caller(request)
    runtime = await runtime_of(request)
    room = actions.built_in(body.room)
    sender = actions.built_in(body.sender) if body.sender else viewer.account
    if viewer.audience and sender != viewer.account and body.sender != viewer.name:
        raise HTTPException(403, f"This token can only speak as {viewer.name}. Leave `sender` out.")
    incoming = Incoming(
        key=f"{room} {viewer.name if viewer.audience else ''} {body.key}",
        room=room,
        thread=body.thread or body.key,
        sender=viewer.account if viewer.audience else sender,
        text=body.text,
        addressed=body.addressed,
        bot=body.bot,
        member=True,
    )
    return shapes.Created(id=ids.name(Trigger, await runtime.store.write(actions.say, viewer, incoming)))


@router.get("/rooms/{room:path}/messages")
async def list_messages(room: str, viewer: Caller, runtime: Running, page: Paged) -> list[shapes.Message]:
    """List what was said in a room, the agent's own messages included."""
    elsewhere = ":" in room and source_of(room) in runtime.sources.names
    here = Trigger.room == (room if elsewhere else actions.built_in(room))
    return await page.of(Trigger, shapes.Message.of, here, Trigger.kind != TriggerKind.REMINDER, viewer.sees(Trigger))


@router.get("/files/{id}", response_class=Response)
async def get_file(id: str, viewer: Caller, runtime: Running) -> Response:
    """Download a file that came with a message."""
    return await runtime.store.read_in_thread(files.download, viewer, id)


@router.get("/tasks")
async def list_tasks(viewer: Caller, page: Paged) -> list[shapes.Task]:
    """List the Tasks that you may see, open and ended."""
    return await page.of(Task, shapes.Task.of, viewer.sees(Task))


@router.get("/tasks/{id}")
async def get_task(id: str, viewer: Caller, runtime: Running) -> shapes.Task:
    """Get one Task, with its cost and what it has published."""
    return await runtime.store.read(lambda tx: shapes.Task.of(tx, viewer.find(tx, Task, id)))


@router.get("/tasks/{id}/patch", response_class=PlainTextResponse)
async def get_patch(id: str, viewer: Caller, runtime: Running) -> Response:
    """Get a Task's change, as text that `git apply` takes on the commit in the header `Base-Commit`."""
    task = await runtime.store.read(lambda tx: viewer.find(tx, Task, id))
    kept = await keeping.current(runtime.store, task)
    if kept:
        headers = {"Base-Commit": kept.base, "Published-Commit": kept.head, "X-Content-Type-Options": "nosniff"}
        return PlainTextResponse(kept_changes.as_patch(kept), headers=headers)
    if task.ended:
        raise HTTPException(404, f"{id} has changed nothing, or its change is no longer kept.")
    return PlainTextResponse("")


@router.post("/tasks/{id}/stop")
async def stop_task(id: str, viewer: Caller, runtime: Running) -> shapes.Task:
    """Stop a Task at once, with its model call and all its commands."""
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, actions.stop(tx, viewer, id)))


@router.post("/tasks/{id}/approve")
async def approve_fix(id: str, viewer: Caller, runtime: Running, body: shapes.Approval | None = None) -> shapes.Task:
    """Publish the fix that a Task holds for approval. With `commit`, only if it is still that one."""
    commit = body.commit if body else ""
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, actions.approve(tx, viewer, id, commit)))


@router.post("/tasks/{id}/reject")
async def reject_fix(id: str, viewer: Caller, runtime: Running, body: shapes.Rejection | None = None) -> shapes.Task:
    """Reject the fix that a Task holds, and end the Task. Later Workers at that place are told the reason."""
    reason, commit = (body.reason, body.commit) if body else ("", "")
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, actions.reject(tx, viewer, id, reason, commit)))


@router.post("/tasks/{id}/budget")
async def raise_budget(id: str, viewer: Caller, runtime: Running, body: shapes.Budget | None = None) -> shapes.Task:
    """Raise one Task's budget to `usd`, or without that double it. Only maintainers can."""
    usd = body.usd if body else None
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, actions.raise_budget(tx, viewer, id, usd)))


@router.post("/tasks/{id}/allow")
async def allow_host(id: str, body: shapes.Host, viewer: Caller, runtime: Running) -> shapes.Task:
    """Let one Task reach a host that `allow_hosts` does not list. Only maintainers can."""
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, actions.allow_host(tx, viewer, id, body.host)))


@router.get("/findings")
async def list_findings(viewer: Caller, page: Paged) -> list[shapes.Finding]:
    """List the suspected bugs, each with those of its mentions that you may read."""
    return await page.of(Finding, partial(shapes.Finding.of, viewer=viewer), viewer.sees(Finding))


@router.post("/findings/{id}/fix")
async def fix_finding(id: str, viewer: Caller, runtime: Running, body: shapes.InRepo | None = None) -> shapes.Task:
    """Start a Task for a Finding, as your own request."""
    repo = body.repo if body else ""
    return await runtime.store.write(lambda tx: shapes.Task.of(tx, finding_actions.fix(tx, viewer, id, repo)))


@router.post("/findings/{id}/issue", status_code=202)
async def file_finding(id: str, viewer: Caller, runtime: Running, body: shapes.Issue | None = None) -> shapes.Finding:
    """File a Finding as an issue, with its diagnosis and failing test. `issue_url` is set once the forge has it."""
    title, repo = (body.title, body.repo) if body else ("", "")
    filed = await runtime.store.write(finding_actions.file_issue, viewer, id, title, repo)
    return await runtime.store.read(shapes.Finding.of, filed, viewer)


@router.post("/findings/{id}/merge")
async def merge_finding(id: str, body: shapes.Merge, viewer: Caller, runtime: Running) -> shapes.Finding:
    """Move a Finding's mentions and test into another, which is returned."""
    kept = await runtime.store.write(finding_actions.merge, viewer, id, body.into)
    return await runtime.store.read(shapes.Finding.of, kept, viewer)


@router.post("/findings/{id}/dismiss")
async def dismiss_finding(
    id: str, viewer: Caller, runtime: Running, body: shapes.Reason | None = None
) -> shapes.Finding:
    """Close a Finding as no bug. The Router learns from it."""
    dismissed = await runtime.store.write(finding_actions.dismiss, viewer, id, body.reason if body else "")
    return await runtime.store.read(shapes.Finding.of, dismissed, viewer)


@router.post("/findings/{id}/reopen")
async def reopen_finding(id: str, viewer: Caller, runtime: Running) -> shapes.Finding:
    """Open a fixed or dismissed Finding again, or give up on a fix that was never merged."""
    reopened = await runtime.store.write(finding_actions.reopen, viewer, id)
    return await runtime.store.read(shapes.Finding.of, reopened, viewer)


@router.get("/decisions")
async def list_decisions(viewer: Caller, page: Paged) -> list[shapes.Decision]:
    """List what became of each Trigger, and why. One that is still being judged is not listed."""
    return await page.of(Trigger, shapes.Decision.of, Trigger.decision.is_not(None), ~Trigger.own, viewer.sees(Trigger))


@router.put("/decisions/{trigger}/mark", status_code=204)
async def mark_decision(trigger: str, body: shapes.Mark, viewer: Caller, runtime: Running) -> None:
    """Mark a Decision as right or wrong, or with null take the mark off."""
    await runtime.store.write(actions.mark, viewer, trigger, body.mark)


@router.get("/marks")
async def list_marks(viewer: Caller, page: Paged) -> list[shapes.MarkedCase]:
    """List the marked Decisions, as cases for `superagent eval triage`."""

    def case(tx: Reader, trigger: Trigger) -> shapes.MarkedCase:
        said = [
            message
            for message in showing.conversation_around(tx, trigger)
            if message.id < trigger.id and not message.own
        ][-4:]
        chat = [
            shapes.Line(sender=message.person or message.sender, text=message.text, addressed=False) for message in said
        ]
        chat.append(shapes.Line(sender=trigger.person or trigger.sender, text=trigger.text, addressed=trigger.explicit))
        is_right = trigger.mark is Mark.RIGHT
        was_noticed = trigger.decision is Decision.NOTICED
        should_act = (trigger.decision in (Decision.ACCEPTED, Decision.WOULD_ACCEPT)) == is_right and not was_noticed
        otherwise: Literal["notice", "silent"] = "notice" if was_noticed and is_right else "silent"
        return shapes.MarkedCase(
            id=ids.name(Trigger, trigger.id),
            chat=chat,
            label="act" if should_act else otherwise,
        )

    return await page.of(Trigger, case, Trigger.mark.is_not(None), viewer.sees(Trigger))


@router.get("/mode")
async def get_mode(_: Caller, runtime: Running) -> shapes.ModeSetting:
    """Get the overall mode. A room may have its own in the settings."""
    return shapes.ModeSetting(mode=await runtime.store.read(revisions.overall_mode))


@router.put("/mode")
async def put_mode(body: shapes.ModeSetting, viewer: Caller, runtime: Running) -> shapes.ModeSetting:
    """Switch the overall mode. Only maintainers can."""
    await runtime.store.write(actions.set_mode, viewer, body.mode)
    return body


@router.post("/reload")
async def reload(viewer: Caller, runtime: Running) -> Reload:
    """Apply the settings file on every replica. A wrong file gives 422, and changes nothing. Only maintainers can."""
    viewer.must_maintain()
    try:
        return await runtime.reloader.reload()
    except Problem as problem:
        raise HTTPException(422, describe(problem)) from None


@router.get("/machines")
async def list_machines(_: Caller, page: Paged) -> list[shapes.Machine]:
    """List the Machines that run commands, and whether each is online."""
    return await page.of(Machine, shapes.Machine.of)


@router.post("/machines")
async def add_machine(body: shapes.NewMachine, viewer: Caller, runtime: Running) -> shapes.Secret:
    """Add a Machine, which without an owner is a shared runner. Its token is shown only now."""
    return shapes.Secret(
        id=body.name, token=await runtime.store.write(actions.add_machine, viewer, body.name, body.owner)
    )


@router.delete("/machines/{name}", status_code=204)
async def remove_machine(name: str, viewer: Caller, runtime: Running) -> None:
    """Remove a Machine, and revoke its token."""
    await runtime.store.write(actions.remove_machine, viewer, name)


@router.get("/notes")
async def list_notes(viewer: Caller, page: Paged) -> list[shapes.Note]:
    """List what people have asked the agent to remember."""
    return await page.of(Note, shapes.Note.of, viewer.sees(Note))


@router.delete("/notes/{id}", status_code=204)
async def delete_note(id: str, viewer: Caller, runtime: Running) -> None:
    """Delete a note for good."""
    await runtime.store.write(actions.forget, viewer, id)


@router.get("/tokens")
async def list_tokens(viewer: Caller, page: Paged) -> list[shapes.Token]:
    """List your own tokens or, for the operator, everyone's."""
    own = [Token.person == viewer.name] if viewer.audience else []
    return await page.of(Token, shapes.Token.of, Token.parent_hash.is_(None), *own)


@router.post("/tokens")
async def add_token(body: shapes.NewToken, viewer: Caller, runtime: Running) -> shapes.Secret:
    """Make a token with one person's rights and rooms. It is shown only now."""
    token_id, token = await runtime.store.write(actions.add_token, viewer, body.person)
    return shapes.Secret(id=ids.name(Token, token_id), token=token)


@router.delete("/tokens/{id}", status_code=204)
async def revoke_token(id: str, viewer: Caller, runtime: Running) -> None:
    """Revoke a token, with all tokens and sign-ins that were made with it."""
    await runtime.store.write(actions.revoke_token, viewer, id)

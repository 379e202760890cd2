"""The panel's pages, and the stream that tells them when to look again."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from superagent.server.web import files
from superagent.server.web.access import Running
from superagent.server.web.panel.listing import Listed
from superagent.server.web.panel.rendering import HEADERS, render
from superagent.server.web.panel.signing_in import Visiting
from superagent.server.web.panel.views import (
    api,
    backlog,
    chat,
    decisions,
    findings,
    frame,
    history,
    needs_you,
    spend,
    system,
    tasks,
)
from superagent.store.signals import ANYTHING
from superagent.store.transaction import Reader

router = APIRouter()
_CALM_SECONDS = 0.5
_REFRESH_SECONDS = 15


class _Page:
    def __init__(self, visit: Visiting, runtime: Running, listing: Listed) -> None:
        self.listing = listing
        self._visit = visit
        self._store = runtime.store

    async def __call__(self, template: str, view: Callable[..., frame.Values], *arguments: Any) -> Response:
        def make(tx: Reader) -> Response:
            viewer = self._visit.viewer
            values = frame.view(tx, viewer) | view(tx, viewer, *arguments)
            return render(template, page=template, csrf=self._visit.csrf, listing=self.listing, **values)

        return await self._store.read_in_thread(make)


Page = Annotated[_Page, Depends()]


@router.get("/")
async def needs_you_page(page: Page) -> Response:
    return await page("needs_you", needs_you.view)


@router.get("/chat")
async def chat_page(page: Page, thread: str = "") -> Response:
    return await page("chat", chat.view, page.listing, thread)


@router.get("/tasks")
async def tasks_page(page: Page) -> Response:
    return await page("tasks", tasks.listed, page.listing)


@router.get("/tasks/{name}")
async def task_page(page: Page, name: str, steps: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Response:
    return await page("task", tasks.one, name, steps)


@router.get("/files/{name}")
async def file(name: str, visit: Visiting, runtime: Running) -> Response:
    return await runtime.store.read_in_thread(files.download, visit.viewer, name)


@router.get("/findings")
async def findings_page(page: Page) -> Response:
    return await page("findings", findings.listed, page.listing)


@router.get("/findings/{name}")
async def finding_page(page: Page, name: str) -> Response:
    return await page("finding", findings.one, name)


@router.get("/backlog")
async def backlog_page(page: Page, repo: str = "") -> Response:
    return await page("backlog", backlog.view, repo)


@router.get("/decisions")
async def decisions_page(page: Page) -> Response:
    return await page("decisions", decisions.view, page.listing)


@router.get("/system")
async def system_page(page: Page, runtime: Running) -> Response:
    runtime.repositories.look_again()
    return await page("system", system.view, runtime.repositories)


@router.get("/spend")
async def spend_page(page: Page) -> Response:
    return await page("spend", spend.view)


@router.get("/history")
async def history_page(page: Page) -> Response:
    return await page("history", history.view, page.listing)


@router.get("/docs")
async def api_page(request: Request) -> Response:
    return render("api", **api.view(request.app.openapi()))


@router.get("/changes")
async def changes(_: Visiting, runtime: Running) -> Response:
    """Tells pages when to reload. It carries no data, so access is checked anew with every reload."""

    async def hints() -> AsyncIterator[str]:
        with runtime.store.signals.listen(ANYTHING) as changed:
            while True:
                yield "data: changed\n\n"
                await asyncio.sleep(_CALM_SECONDS)
                await changed.wait(_REFRESH_SECONDS)

    return StreamingResponse(hints(), media_type="text/event-stream", headers={**HEADERS, "X-Accel-Buffering": "no"})

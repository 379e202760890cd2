"""The ASGI application, and how it words its errors."""

from importlib.metadata import version

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from superagent.domain import tokens
from superagent.server.runtime import Runtime
from superagent.server.web import access, api, backlogs, daemons, operations, validation
from superagent.server.web.panel import pages, posts, signing_in
from superagent.server.web.panel.rendering import STATIC, error_page
from superagent.util.errors import Problem, Refused

MAX_BODY_BYTES = 1_500_000
_MAX_BACKLOG_BYTES = 25_000_000
MAX_FORGE_WEBHOOK_BYTES = 25_000_000
_FORGE_WEBHOOKS = ("/webhooks/github", "/webhooks/gitea", "/webhooks/gitlab")


def create(runtime: Runtime, operator_token: str) -> ASGIApp:
    app = FastAPI(
        title="superagent",
        version=version("superagent"),
        description="Everything under /api needs a bearer token.",
        docs_url=None,  # The stock pages load scripts from other sites, so the panel has its own.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    app.state.runtime = runtime
    app.state.operator_hash = tokens.digest(operator_token)
    for router in (api.router, backlogs.router, daemons.router, operations.router):
        app.include_router(router)
    for router in (signing_in.router, pages.router, posts.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", STATIC)
    for kind in (HTTPException, RequestValidationError, Refused, Problem, sa.exc.OperationalError):
        app.add_exception_handler(kind, _explain)
    return _limit_bodies(app)


def _limit_bodies(app: ASGIApp) -> ASGIApp:
    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_FORGE_WEBHOOK_BYTES if scope["path"] in _FORGE_WEBHOOKS else MAX_BODY_BYTES
        limit = _MAX_BACKLOG_BYTES if scope["path"] == backlogs.router.prefix else limit
        if int(Headers(scope=scope).get("content-length", 0)) > limit:
            detail = f"The request is larger than {limit:,} bytes. Send less, or a link to the rest."
            await JSONResponse({"detail": detail}, 413)(scope, receive, send)
        else:
            await RequestBodyLimitMiddleware(app, limit)(scope, receive, send)

    return limited


async def _explain(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case HTTPException():
            status = error.status_code
            detail = error.detail
            headers = error.headers
        case RequestValidationError():
            fault = error.errors()[0]
            place = ".".join(part for part in fault["loc"][1:] if isinstance(part, str)) or "The body"
            status = 413 if fault["type"] == "string_too_long" and place == "text" else 422
            detail = validation.explain(place, fault)
            if request.url.path.startswith("/api/"):
                try:
                    await access.caller(request)
                except HTTPException as refusal:
                    return await _explain(request, refusal)
        case Refused():
            status = 409
            detail = str(error)
        case Problem():
            status = 503
            detail = str(error)
        case _:
            status = 503
            detail = "The database is away, so nothing was stored. Send it again."
    if request.url.path.startswith(("/api/", "/webhooks/")) or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": detail}, status, headers)
    return error_page(status, detail, headers)

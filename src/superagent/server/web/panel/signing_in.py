"""Signing in exchanges a token for a cookie. Pages check the cookie and the Host, and forms a CSRF token too."""

import hmac
import ipaddress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, unquote, urlsplit

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from superagent.domain import tokens
from superagent.server.web import access
from superagent.server.web.access import Running, Viewer
from superagent.server.web.panel.rendering import render
from superagent.store.tables import Token
from superagent.store.transaction import Tx

_DESTINATION = "superagent_destination"
"""This cookie remembers for ten minutes which page someone wanted when they were sent to sign in."""


@dataclass(frozen=True)
class Visit:
    viewer: Viewer
    csrf: str


async def check_origin(request: Request, runtime: Running) -> None:
    """Refuses other sites' forms, and unknown host names, which such a site may have pointed at our address."""
    server = runtime.store.settings.server
    host = request.url.hostname or ""
    public = urlsplit(server.public_url)
    if host not in ("localhost", server.address[0], public.hostname) and not _is_address(host):
        raise HTTPException(400, "The panel does not know this host name. Set server.public_url to its address.")
    origin = request.headers.get("origin")
    if (
        request.method == "POST"
        and origin
        and urlsplit(origin).netloc not in (request.url.netloc, public.netloc or None)
    ):
        raise HTTPException(403, "That form came from another site.")


async def visit(request: Request, runtime: Running, _: Annotated[None, Depends(check_origin)]) -> Visit:
    cookie = request.cookies.get(_cookie_name(request), "")
    viewer = await runtime.store.read(
        access.holder, tokens.digest(cookie), request.app.state.operator_hash, cookie=True
    )
    if not viewer:
        headers = {"Location": "/sign-in"}
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            wanted = quote(within_the_panel(str(request.url)), safe="")
            headers["Set-Cookie"] = f"{_DESTINATION}={wanted}; Max-Age=600; Path=/sign-in; HttpOnly; SameSite=Lax"
        raise HTTPException(303, "Sign in first.", headers)
    csrf = tokens.digest(f"csrf {cookie}")
    if request.method == "POST" and not hmac.compare_digest(
        str((await request.form()).get("csrf")).encode(), csrf.encode()
    ):
        raise HTTPException(403, "That form is out of date. Reload the page and try again.")
    return Visit(viewer, csrf)


Visiting = Annotated[Visit, Depends(visit)]
router = APIRouter(dependencies=[Depends(check_origin)])


@router.get("/sign-in")
async def sign_in_page() -> Response:
    return render("sign_in", refused=False)


@router.post("/sign-in")
async def sign_in(request: Request, runtime: Running, token: Annotated[str, Form()] = "") -> Response:
    given_hash = tokens.digest(token.strip())
    cookie = tokens.new_token()

    def open_session(tx: Tx) -> bool:
        token_hash = tokens.redeem(tx, given_hash) or given_hash
        if viewer := access.holder(tx, token_hash, request.app.state.operator_hash):
            expires = tx.now + tokens.COOKIE_SECONDS
            tx.insert(Token, hash=tokens.digest(cookie), person=viewer.name, parent_hash=token_hash, expires=expires)
        return viewer is not None

    if not await runtime.store.write(open_session):
        return render("sign_in", 401, refused=True)
    response = RedirectResponse(within_the_panel(unquote(request.cookies.get(_DESTINATION, "/"))), 303)
    response.delete_cookie(_DESTINATION, "/sign-in")
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        _cookie_name(request), cookie, tokens.COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
async def sign_out(request: Request, runtime: Running, _: Visiting) -> Response:
    await runtime.store.write(lambda tx: tx.delete(Token, hash=tokens.digest(request.cookies[_cookie_name(request)])))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(_cookie_name(request))
    return response


def within_the_panel(address: str) -> str:
    """Returns the path and query of an address, in a form that cannot lead to another site."""
    page = urlsplit(address)
    return "/" + page.path.lstrip("/\\") + (f"?{page.query}" if page.query else "")


def _cookie_name(request: Request) -> str:
    """Browsers share cookies among all ports of a host, so each port's panel needs a name of its own."""
    public_url = request.app.state.runtime.store.settings.server.public_url
    port = urlsplit(public_url).port if public_url else request.url.port
    return f"superagent-{port}" if port else "superagent"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True

"""Who is asking, and what they may see and do. Tokens and cookies are stored only as hashes."""

import hmac
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, TypeVar

import sqlalchemy as sa
from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from superagent.config.settings import OPERATOR
from superagent.config.sources import BUILT_IN, source_of
from superagent.domain import audience, ids
from superagent.domain.audience import Audience
from superagent.domain.tokens import digest
from superagent.server.runtime import Runtime
from superagent.store.tables import Card, Finding, Note, Presence, Reminder, Task, Token, Trigger
from superagent.store.transaction import Reader

Placed = TypeVar("Placed", Task, Trigger, Note, Reminder, Finding)


@dataclass(frozen=True)
class Viewer:
    name: str
    account: str
    maintainer: bool
    audience: Audience | None
    """What the viewer may read. It is None for the operator, who sees everything."""
    token_hash: str | None = None

    def sees(self, table: type[Placed | Card]) -> sa.ColumnElement[bool]:
        return self.audience.filter(table) if self.audience else sa.true()

    def may_see(self, row: Placed) -> bool:
        return not self.audience or self.audience.may_read(row)

    def find(self, tx: Reader, table: type[Placed], name: str) -> Placed:
        row = ids.find(tx, table, name)
        if not row or not self.may_see(row):
            raise HTTPException(404, f"There is no such {table.__name__}. Check its id.")
        return row

    def may_know_of(self, tx: Reader, trigger_filter: str) -> bool:
        """Whether a filter names no private room that the viewer is not in."""
        if not self.audience:
            return True
        for named in re.findall(r"(?i)\bin:(\S+)", trigger_filter):
            pattern = named.lower()
            private = {room.id for room in tx.settings.rooms if room.private}
            private |= set(tx.connection.scalars(sa.select(Presence.circle).distinct()))
            if (last := tx.last(Trigger, room=named)) and last.circle == last.room:
                private.add(last.room)
            hidden = [room.lower() for room in private - self.audience.circles]
            if any(fnmatchcase(room, pattern) or fnmatchcase(pattern, room) for room in hidden):
                return False
        return True

    def must_maintain(self) -> None:
        if not self.maintainer:
            raise HTTPException(403, "Only maintainers can do that. Ask one.")


THE_OPERATOR = Viewer(OPERATOR, f"{BUILT_IN}:{OPERATOR}", maintainer=True, audience=None)


def holder(tx: Reader, token_hash: str, operator_hash: str, cookie: bool = False) -> Viewer | None:
    """Returns whose token or cookie this is. A cookie is valid only as long as the token that it was issued for."""
    if cookie:
        row = tx.first(Token, Token.expires > tx.now, hash=token_hash)
        return holder(tx, row.parent_hash or "", operator_hash) if row else None
    if hmac.compare_digest(token_hash, operator_hash):
        return THE_OPERATOR
    row = tx.first(Token, Token.parent_hash.is_(None), hash=token_hash)
    if not row or not (person := tx.settings.person_named(row.person)):
        return None
    accounts = sorted(person.accounts, key=lambda account: source_of(account) != BUILT_IN)
    return Viewer(person.name, accounts[0], person.maintainer, audience.of_person(tx, person.name), token_hash)


def bearer(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def runtime_of(connection: HTTPConnection) -> Runtime:
    runtime: Runtime = connection.app.state.runtime
    return runtime


async def caller(connection: HTTPConnection) -> Viewer:
    token_hash = digest(bearer(connection))
    state = connection.app.state
    if hmac.compare_digest(token_hash, state.operator_hash):
        return THE_OPERATOR
    viewer: Viewer | None = await state.runtime.store.read(holder, token_hash, state.operator_hash)
    if not viewer:
        text = "The token is missing, wrong or revoked. Send `Authorization: Bearer` with SUPERAGENT_TOKEN or your own."
        raise HTTPException(401, text, {"WWW-Authenticate": "Bearer"})
    return viewer


Running = Annotated[Runtime, Depends(runtime_of)]
Caller = Annotated[Viewer, Depends(caller)]

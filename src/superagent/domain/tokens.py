"""Makes tokens, which are stored only as hashes, and the links that sign a person in once."""

import hashlib
import re
import secrets

from superagent.store.tables import Token
from superagent.store.transaction import Tx

COOKIE_SECONDS = 30 * 86400
LINK_MINUTES = 10
_ONLY_A_LINK = "link"
"""With this for its parent, a link's secret counts neither as a token nor as a cookie."""
_SECRET_IN_LINK = re.compile(r"(?<=/sign-in#)[\w%-]+")


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def new_token() -> str:
    return secrets.token_hex(24)


def new_link(tx: Tx, person: str, panel_url: str) -> str:
    """Returns a sign-in link, which replaces the person's earlier one. Link previews never see its secret."""
    tx.delete(Token, person=person, parent_hash=_ONLY_A_LINK)
    secret = new_token()
    tx.insert(Token, hash=digest(secret), person=person, parent_hash=_ONLY_A_LINK, expires=tx.now + 60 * LINK_MINUTES)
    return f"{panel_url}/sign-in#{secret}"


def redeem(tx: Tx, secret_hash: str) -> str | None:
    """Uses up a link, and returns the hash of a token that nobody knows, which the person's cookie can stand for.

    That token is listed and revoked like any other.
    """
    link = tx.first(Token, Token.expires > tx.now, hash=secret_hash, parent_hash=_ONLY_A_LINK)
    if not link:
        return None
    token_hash = digest(new_token())
    tx.update(Token, link.id, hash=token_hash, parent_hash=None, expires=tx.now + COOKIE_SECONDS)
    return token_hash


def without_links(text: str) -> str:
    """Takes the secrets out of sign-in links, so that no model or other reader of a stored message can use one."""
    return _SECRET_IN_LINK.sub("***", text)

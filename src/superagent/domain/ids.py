"""The names that models and people cite, such as `task-12`."""

import re
from typing import TypeVar

from superagent.store.tables import Numbered
from superagent.store.transaction import Reader
from superagent.util.errors import Refused

N = TypeVar("N", bound=Numbered)
_NAME = re.compile(r"(?:([a-z]+)[-_ ]?)?#?(\d{1,15})")


def name(table: type[Numbered], row_id: int | None) -> str:
    return f"{table.__name__.lower()}-{row_id}"


def names_a(table: type[Numbered], text: str) -> bool:
    match = _NAME.fullmatch(text.strip().lower())
    return match is not None and match[1] == table.__name__.lower()


def find(tx: Reader, table: type[N], text: str) -> N | None:
    """Returns the row with that name, or with that bare number."""
    match = _NAME.fullmatch(text.strip().lower())
    return tx.first(table, id=int(match[2])) if match and match[1] in (None, table.__name__.lower()) else None


def cited(tx: Reader, table: type[N], text: str) -> N:
    if row := find(tx, table, text):
        return row
    raise unknown(table, text)


def unknown(table: type[Numbered], text: str) -> Refused:
    return Refused(
        f"There is no {table.__name__} {text[:60]!r}. Cite an id as you were shown it, like {name(table, 12)}."
    )

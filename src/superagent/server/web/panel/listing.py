"""The search, filter and page of a list, all of which are in its address."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime, time
from typing import Annotated, Any
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import Depends, Query
from pydantic import BeforeValidator

from superagent.domain import ids
from superagent.store.tables import Numbered
from superagent.store.transaction import Condition, Reader

PAGE = 50
MOST_ROWS = 500
_MOST_WORDS = 8
_WORD_OR_PHRASE = re.compile(r'"([^"]+)"|(\S+)')
_Word = Annotated[str, Query(max_length=200)]
_Day = Annotated[date | None, BeforeValidator(lambda typed: typed or None), Query()]


Columns = tuple[sa.SQLColumnExpression[Any], ...]


@dataclass(frozen=True)
class Related:
    """Rows of another table by whose text a listed row is found too, such as a Task's requests."""

    owners: sa.Select[Any]
    """Selects the id of the listed row that each belongs to."""
    columns: Columns


@dataclass(frozen=True)
class Listing:
    q: Annotated[str, Query(max_length=500)] = ""
    show: _Word = ""
    room: _Word = ""
    since: _Day = None
    until: _Day = None
    before: Annotated[int, Query(ge=0, le=2**62)] = 0
    """In a list that has the newest first, the page begins after the row with this id."""
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0
    """In a ranked list, the page begins after this many rows."""
    count: Annotated[int, Query(ge=1, le=MOST_ROWS)] = PAGE

    @property
    def is_search(self) -> bool:
        return bool(self.q.strip() or self.since or self.until)

    def link(self, **changes: Any) -> str:
        """Returns the address of the same list with these changes, at its first page unless they name another."""
        usual = asdict(Listing())
        values = asdict(self) | {"before": 0, "skip": 0, "count": PAGE} | changes
        return "?" + urlencode({name: value for name, value in values.items() if value != usual.get(name)})

    def where(
        self, tx: Reader, table: type[Numbered], *searched: sa.SQLColumnExpression[Any], related: Sequence[Related] = ()
    ) -> list[Condition]:
        """Returns the conditions for the page, the dates, and each word or quoted phrase being in one of `searched`."""
        conditions: list[Condition] = [table.id < self.before] if self.before else []
        if self.since:
            conditions.append(table.created >= datetime.combine(self.since, time.min, tx.settings.timezone).timestamp())
        if self.until:
            conditions.append(table.created <= datetime.combine(self.until, time.max, tx.settings.timezone).timestamp())
        if ids.names_a(table, self.q) and (named := ids.find(tx, table, self.q)):
            return [*conditions, table.id == named.id]
        words = [phrase or word for phrase, word in _WORD_OR_PHRASE.findall(self.q.replace("\0", " "))]
        for word in words[:_MOST_WORDS]:
            elsewhere = [table.id.in_(rows.owners.where(_is_in(tx, word, rows.columns))) for rows in related]
            conditions.append(sa.or_(_is_in(tx, word, searched), *elsewhere))
        return conditions


def _is_in(tx: Reader, word: str, columns: Columns) -> sa.ColumnElement[bool]:
    """SQLite's LIKE ignores the case of ASCII letters only, so other words are tried in their usual spellings."""
    spellings = {word} if word.isascii() else {word, word.lower(), word.capitalize(), word.upper()}
    tests = [column.icontains if tx.is_shared else column.contains for column in columns]
    return sa.or_(*(test(spelling, autoescape=True) for test in tests for spelling in sorted(spellings)))


Listed = Annotated[Listing, Depends()]

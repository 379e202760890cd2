"""Full-text search. We cut text into terms ourselves, so that both databases find the same things."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import snowballstemmer
import sqlalchemy as sa

from superagent.store.kinds import CardKind
from superagent.store.tables import Card
from superagent.store.transaction import Reader, Tx
from superagent.util.text import HAN, KANA

_INDEXED_CHARS = 4000
_QUERY_TERMS = 12
_CANDIDATES = 200
_COMPARED_TERMS = 40
_FINDING_MARK = "0f"
_COMMON = """
the an and or but if of to in on at for with from by as is are was were be been it this that there we you they he
she me my our your not no do doe did have has had just so when what whi how can will would get got again also still
some ani all up out about then than now yeah ok
"""
_COMMON_TERMS = frozenset(_COMMON.split())
_RUN = re.compile(rf"(?P<unspaced>[{HAN}{KANA}]+)|[^\W_{HAN}{KANA}]+")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CYRILLIC = re.compile("[а-я]")

_SQLITE_INDEX = sa.table("cards_text", sa.column("rowid"))
_NEWEST_WITH = {
    "sqlite": sa.select(Card.id)
    .select_from(_SQLITE_INDEX.join(Card.__table__, Card.id == _SQLITE_INDEX.c.rowid))
    .where(sa.text("cards_text MATCH :query"))
    .order_by(_SQLITE_INDEX.c.rowid.desc()),
    "postgresql": sa.select(Card.id)
    .where(sa.text("string_to_array(terms, ' ') @> string_to_array(:query, ' ')"))
    .order_by(Card.id.desc()),
}
_WITH_ANY = {
    "sqlite": _NEWEST_WITH["sqlite"]
    .with_only_columns(Card.row_id, Card.terms)
    .order_by(None)
    .order_by(sa.text("rank")),
    "postgresql": sa.select(Card.row_id, Card.terms)
    .where(sa.text("string_to_array(terms, ' ') && string_to_array(:query, ' ')"))
    .order_by(
        sa.text(
            "(SELECT count(*) FROM unnest(string_to_array(:query, ' ')) t "
            "WHERE strpos(terms || ' ', t || ' ') > 0) DESC"
        )
    ),
}


def add(tx: Tx, kind: CardKind, row_id: int, room: str, circle: str, text: str) -> None:
    found = " ".join(terms(text[:_INDEXED_CHARS]))
    tx.insert(Card, kind=kind, row_id=row_id, room=room, circle=circle, terms=found)


def replace_finding(tx: Tx, finding_id: int, room: str, circle: str, text: str) -> None:
    """Indexes each term of a Finding a second time under a mark, so that `alike` need not wade through messages."""
    found = terms(text[:_INDEXED_CHARS])
    marked = [_FINDING_MARK + term for term in _telling(found)]
    tx.delete(Card, kind=CardKind.FINDING, row_id=finding_id)
    tx.insert(Card, kind=CardKind.FINDING, row_id=finding_id, room=room, circle=circle, terms=" ".join(found + marked))


def alike(tx: Reader, text: str, where: sa.ColumnElement[bool], limit: int) -> list[int]:
    """Returns the ids of the Findings that have most in common with a text, best first."""
    wanted = [_FINDING_MARK + term for term in _telling(terms(text[:_INDEXED_CHARS]))][:_COMPARED_TERMS]
    if not wanted:
        return []
    dialect = tx.connection.dialect.name
    query = " OR ".join(f'"{term}"' for term in wanted) if dialect == "sqlite" else " ".join(wanted)
    cards = tx.connection.execute(_WITH_ANY[dialect].where(where).limit(_CANDIDATES), {"query": query}).all()
    shared = {card.row_id: set(card.terms.split()).intersection(wanted) for card in cards}
    having = Counter(term for common in shared.values() for term in common)
    return sorted(shared, key=lambda row_id: -sum(having[term] ** -0.5 for term in shared[row_id]))[:limit]


def telling_terms(text: str) -> list[str]:
    """Returns a text's terms without those that nearly every text has."""
    return _telling(terms(text))


def _telling(found: list[str]) -> list[str]:
    return [term for term in found if term not in _COMMON_TERMS and len(term) > 1]


def terms(text: str) -> list[str]:
    return list(dict.fromkeys(_cut(text)))


def find(tx: Reader, query: str, *where: sa.ColumnElement[bool]) -> list[Card]:
    """Returns matching cards, best first. For each term only the newest 200 are ranked, which bounds the cost."""
    wanted = terms(query)[:_QUERY_TERMS]
    having = {term: _newest_with(tx, [term], where) for term in wanted}
    candidates = set().union(*having.values(), _newest_with(tx, wanted, where) if len(wanted) > 1 else ())
    rarity = {term: 1 + 4 / (1 + len(found) / 20) for term, found in having.items()}

    def score(card: Card) -> tuple[float, bool, int]:
        own = card.terms.split()
        return sum(weight for term, weight in rarity.items() if term in own), card.kind is not CardKind.TRIGGER, card.id

    return sorted(tx.find(Card, Card.id.in_(candidates)), key=score, reverse=True)


def _newest_with(tx: Reader, all_of: list[str], where: Sequence[sa.ColumnElement[bool]]) -> set[int]:
    dialect = tx.connection.dialect.name
    query = " ".join(f'"{term}"' if dialect == "sqlite" else term for term in all_of)
    return set(tx.connection.scalars(_NEWEST_WITH[dialect].where(*where).limit(_CANDIDATES), {"query": query}))


def _cut(text: str) -> Iterator[str]:
    for match in _RUN.finditer(text):
        run = match[0]
        if match["unspaced"]:  # Chinese and Japanese have no spaces, so every pair of characters is a term.
            yield from (run[start : start + 2] for start in range(max(1, len(run) - 1)))
        else:
            yield from (_stem(word[:40]) for word in {run: None, **dict.fromkeys(_HUMPS.split(run))})


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    word = word.casefold().replace("ё", "е")
    return str(snowballstemmer.stemmer("russian" if _CYRILLIC.search(word) else "english").stemWord(word))

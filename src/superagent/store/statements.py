"""The statements behind `Tx`. Each is built once for each table and shape, since that costs more than running it."""

from collections import namedtuple
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from superagent.store.tables import Row

Shape = tuple[tuple[str, bool], ...]
"""The columns that a query tests, each with whether it tests for membership."""


@cache
def row_class(table: Any) -> Any:
    return namedtuple(table.__name__, table_of(table).c.keys())


@cache
def _column_defaults(table: Any) -> dict[str, Any]:
    return {column.name: getattr(column.default, "arg", None) for column in table_of(table).c if column.name != "id"}


def defaults_of(table: Any) -> dict[str, Any]:
    return {name: value(None) if callable(value) else value for name, value in _column_defaults(table).items()}


def table_of(table: Any) -> sa.Table:
    return cast(sa.Table, table.__table__)


def bound(equal: dict[str, Any]) -> dict[str, Any]:
    return {f"is_{name}": value for name, value in equal.items()}


def shape_of(equal: dict[str, Any]) -> Shape:
    return tuple((name, isinstance(value, tuple)) for name, value in equal.items())


def _matching(table: type[Row], shape: Shape) -> list[sa.ColumnElement[bool]]:
    def test(name: str, among: bool) -> sa.ColumnElement[bool]:
        column = table_of(table).c[name]
        return column.in_(sa.bindparam(f"is_{name}", expanding=True)) if among else column == sa.bindparam(f"is_{name}")

    return [test(name, among) for name, among in shape]


@cache
def select(table: type[Row], shape: Shape, limit: int | None, newest: bool) -> sa.Select[Any]:
    order = [column.desc() if newest else column for column in table_of(table).primary_key]
    return sa.select(table_of(table)).where(*_matching(table, shape)).order_by(*order).limit(limit)


@cache
def count(table: type[Row], shape: Shape) -> sa.Select[Any]:
    return sa.select(sa.func.count()).select_from(table_of(table)).where(*_matching(table, shape))


@cache
def insert(table: type[Row]) -> sa.Insert:
    return sa.insert(table_of(table))


@cache
def update(table: type[Row]) -> sa.Update:
    return sa.update(table_of(table)).where(table_of(table).c.id == sa.bindparam("is_id"))


@cache
def delete(table: type[Row], shape: Shape) -> sa.Delete:
    return sa.delete(table_of(table)).where(*_matching(table, shape))


@cache
def upsert(table: type[Row], names: tuple[str, ...], how: Callable[[Any, Any], Any], dialect: str) -> sa.Insert:
    insert = (sqlite if dialect == "sqlite" else postgresql).insert(table_of(table))
    columns = table_of(table).c
    changes = {name: how(columns[name], insert.excluded[name]) for name in names if not columns[name].primary_key}
    key = table_of(table).primary_key
    upsert = (
        insert.on_conflict_do_update(index_elements=key, set_=changes) if changes else insert.on_conflict_do_nothing()
    )
    return cast(sa.Insert, upsert)


def newer(old: Any, new: Any) -> Any:
    return new


def total(old: Any, new: Any) -> Any:
    return old + new

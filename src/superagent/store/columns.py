"""The kinds of column that the tables are declared with."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.orm import MappedColumn, mapped_column

from superagent.util.text import encodable, encodable_json

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(value: object) -> Any:
    return encodable_json(_adapter(type(value)).dump_python(value))


def from_json(shape: type[T], stored: object) -> T:
    return cast(T, _adapter(shape).validate_python(stored))


class AnyText(sa.TypeDecorator[str]):
    """Stores any Python string, by replacing NUL (which PostgreSQL refuses) and lone surrogates (which UTF-8 lacks)."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and encodable(value).replace("\0", "\ufffd")


class _Choice(sa.TypeDecorator[E]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, choices: type[E]) -> None:
        super().__init__()
        self.choices = choices

    def process_bind_param(self, value: E | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else self.choices(value).value

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> E | None:
        return None if value is None else self.choices(value)


class _Document(sa.TypeDecorator[T]):
    impl = sa.JSON
    cache_ok = True

    def __init__(self, shape: type[T]) -> None:
        super().__init__(none_as_null=True)
        self.shape = shape

    def process_bind_param(self, value: T | None, dialect: sa.Dialect) -> Any:
        return None if value is None else to_json(value)

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> T | None:
        return None if value is None else from_json(self.shape, value)


def column(default: object = None, *, index: bool = False, key: bool = False) -> MappedColumn[Any]:
    """A column whose type follows from its annotation. With `key`, it is part of the primary key."""
    return mapped_column(default=default, index=index, primary_key=key)


def choice(choices: type[E], default: E | None = None, *, index: bool = False, key: bool = False) -> MappedColumn[Any]:
    """An enum, stored as the text of its value."""
    return mapped_column(_Choice(choices), default=default, index=index, primary_key=key)


def document(shape: type[T], default: T | None = None) -> MappedColumn[Any]:
    """A typed value, stored as JSON."""
    return mapped_column(_Document(shape), default=default)


def json_object() -> MappedColumn[Any]:
    """JSON whose shape the row's kind or an outside service decides."""
    return mapped_column(sa.JSON, default=dict)


def reference(table: str, on_delete: str | None = None, *, index: bool = True, key: bool = False) -> MappedColumn[Any]:
    """The id of a row in another table. Without `on_delete`, that row cannot be deleted while this one exists."""
    # Triggers and Tasks refer to each other, so a copy of the database must be able to put off the checks.
    target = sa.ForeignKey(f"{table}.id", ondelete=on_delete, deferrable=True, use_alter=on_delete == "SET NULL")
    return mapped_column(sa.BigInteger, target, index=index, primary_key=key)


def one_of(name: str, choices: type[StrEnum]) -> sa.CheckConstraint:
    return sa.CheckConstraint(sa.column(name).in_([member.value for member in choices]), name=name)

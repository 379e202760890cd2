"""Parses dates in the many ways that people and programs write them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from superagent.util.errors import Problem

_LONGEST = 100
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_COMPACT = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
_SMALLEST_EPOCH = 1e8
_LARGEST_EPOCH = 1e10  # These are the years 1973 and 2286.
_YEAR_FIRST = re.compile(r"\d{4}")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d{4}")
_CJK = re.compile(r"(\d{4})年(\d\d?)月(\d\d?)日")
# Only zone names with a single meaning are listed, which rules out CST and IST.
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC)


def parse_time(text: str) -> datetime:
    """Returns the time in UTC, and refuses an ambiguous one. A time without a zone is taken to be in UTC."""
    text = text.strip()
    try:
        moment = _parse(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, ArithmeticError):
        raise Problem(f'"{text[:_LONGEST]}" is not a date. Write it like 2024-02-01 or 2024-02-01T09:30:00Z.') from None


def _parse(text: str) -> datetime:
    if len(text) > _LONGEST:
        raise ValueError
    if _NUMBER.fullmatch(text) and not _COMPACT.fullmatch(text):
        return _from_epoch(float(text))
    if not text.isdigit():
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    return _from_words(text)


def _from_epoch(number: float) -> datetime:
    for per_second in (1, 1e3, 1e6, 1e9):
        if _SMALLEST_EPOCH <= number / per_second < _LARGEST_EPOCH:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError


def _from_words(text: str) -> datetime:
    # dateutil reads GMT+2 the POSIX way, as two hours behind.
    plain = re.sub(r"(GMT|UTC) ?(?=[+-]\d)|\(.*\)$", "", _CJK.sub(r"\1-\2-\3 ", text))
    if _YEAR_FIRST.match(plain):
        orders = [(False, True)]
    elif _DOTTED.match(plain):
        orders = [(True, False)]
    else:
        orders = [(False, False), (True, False)]
        if re.match(r"\d\d[-/.]\d\d?[-/.]\d\d\b", plain):
            orders.append((False, True))

    def read(dayfirst: bool, yearfirst: bool, default: datetime = _DEFAULTS[0]) -> datetime:
        return parser.parse(plain, default=default, dayfirst=dayfirst, yearfirst=yearfirst, tzinfos=zone)

    def zone(name: str | None, offset: int | None) -> tzinfo:
        if offset is None and name and name not in _ZONES:
            raise Problem(f'The time zone in "{text}" is unclear. Write it as an offset, like +02:00.')
        return timezone(timedelta(hours=_ZONES.get(name or "", 0)) if offset is None else timedelta(seconds=offset))

    first, *others = sorted({read(*order) for order in orders})
    if read(*orders[0]) != read(*orders[0], _DEFAULTS[1]):
        raise Problem(f'"{text}" lacks the year, the month or the day. Write it like 2024-02-01.')
    if others:
        raise Problem(f'"{text}" could be {first:%Y-%m-%d} or {others[0]:%Y-%m-%d}. Write it in that form.')
    return first

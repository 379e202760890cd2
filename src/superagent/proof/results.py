"""Which tests a run has passed, failed and skipped."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

_NAME_CHARS = 400
UNNAMED = ""
"""Stands for each test that a runner counts but does not name."""


class Fate(Enum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()
    NOT_LOADED = auto()


class Case(NamedTuple):
    name: str
    fate: Fate
    times: int = 1


@dataclass(frozen=True)
class Results:
    """Counts the tests of each fate by name, since two tests may have the same one."""

    passed: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    not_loaded: Counter[str] = field(default_factory=Counter)
    """The files, packages and tests that failed before they could test anything."""

    @staticmethod
    def of(cases: Iterable[Case]) -> "Results":
        by_fate = {fate: Counter[str]() for fate in Fate}
        for case in cases:
            if case.times > 0:
                by_fate[case.fate][case.name[:_NAME_CHARS]] += case.times
        return Results(by_fate[Fate.PASSED], by_fate[Fate.FAILED], by_fate[Fate.SKIPPED], by_fate[Fate.NOT_LOADED])

    @property
    def broken(self) -> Counter[str]:
        return self.failed + self.not_loaded

    @property
    def all(self) -> Counter[str]:
        return self.passed + self.skipped + self.broken

    def __bool__(self) -> bool:
        """Whether the runner has reported on any test."""
        return bool(self.passed or self.failed or self.skipped or self.not_loaded)


def listed(tests: Counter[str], most: int = 50) -> tuple[str, ...]:
    """Returns the tests' names, and the number of those that have none."""
    names = sorted(name for name in tests if name != UNNAMED)[:most]
    if unnamed := tests[UNNAMED]:
        names.append(f"{unnamed} {'test' if unnamed == 1 else 'tests'} that the runner does not name")
    return tuple(names)

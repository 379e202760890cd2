"""The one place that says what a failed push means: whether it passes, can be worked around, or lasts."""

import re
from enum import Enum, auto


class Refusal(Enum):
    PASSING = auto()
    """The remote is away or has a fault of its own, so the same push may succeed later."""
    BEHIND = auto()
    """The branch is no longer where the commit expects it."""
    NAME_TAKEN = auto()
    """Another ref is in the way of the branch's name, as `superagent` is of `superagent/1`."""
    WORKFLOW = auto()
    """GitHub sees a workflow change, which it also does in a branch that has an older workflow than its base."""
    LASTING = auto()
    """The remote's rules forbid it."""


_NAME_TAKEN = ("exists; cannot create", "directory file conflict", "refname conflict")
_OWN_FAULTS = (
    r"\[remote rejected\] \((?:failure|failed|timeout|unpacker error|missing necessary objects|unable to migrate)",
    r"(?:cannot|failed to|unable to) lock|\.lock': File exists",
    r"Unable to determine if workflow can be|fatal error in commit_refs",  # GitHub
    r"Internal API (?:unreachable|error)|API is not accessible",  # GitLab
    r"Internal Server (?:Connection )?Error|Service Unavailable|Bad Gateway|Gateway Time-?out",
)
_FORBIDDEN = (
    r"\[remote rejected\]|error: 403",
    r"Permission to \S+ denied|not allowed to push|marked as read.only|was archived",  # Over SSH there is no status.
)
_MEANINGS = (
    (Refusal.BEHIND, (r"\[rejected\]",)),
    (Refusal.NAME_TAKEN, _NAME_TAKEN),
    (Refusal.PASSING, _OWN_FAULTS),
    (Refusal.WORKFLOW, (r"refusing to allow .{1,40} to create or update workflow",)),
    (Refusal.LASTING, _FORBIDDEN),
)


def classify(said: str) -> Refusal:
    """Reads what `git push --porcelain` has printed. The first meaning that fits counts."""
    for meaning, patterns in _MEANINGS:
        if re.search("|".join(patterns), said, re.IGNORECASE):
            return meaning
    return Refusal.PASSING

"""Which state may follow which, for each table that has states. The table's owner checks every move."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Generic, TypeVar

from superagent.store.kinds import EffectState, FindingState, JobState, ProposalState, TaskState

S = TypeVar("S", bound=StrEnum)


class IllegalTransition(Exception):
    """Our own code has tried a move that is not allowed. Its transaction is rolled back."""


class Transitions(Generic[S]):
    """Maps each state to those that may follow it. A state that is no key is final."""

    def __init__(self, following: Mapping[S, Collection[S]]) -> None:
        self._following = following

    def allows(self, old: S, new: S) -> bool:
        return new in self._following.get(old, ())

    def check(self, old: S, new: S) -> None:
        if not self.allows(old, new):
            raise IllegalTransition(f"{type(old).__name__} cannot go from {old} to {new}")


_ENDED = (TaskState.DONE, TaskState.DROPPED, TaskState.FAILED, TaskState.STOPPED)
TASK = Transitions[TaskState](
    {
        TaskState.QUEUED: (TaskState.WORKING, TaskState.WAITING, *_ENDED),
        TaskState.WORKING: (TaskState.WAITING, *_ENDED),
        TaskState.WAITING: (TaskState.WORKING, TaskState.WAITING, *_ENDED),
    }
)

JOB = Transitions[JobState](
    {
        JobState.HELD: (JobState.RUNNING, JobState.STOPPING, JobState.DONE),
        JobState.RUNNING: (JobState.STOPPING, JobState.ELSEWHERE, JobState.DONE),
        JobState.STOPPING: (JobState.DONE,),
        JobState.ELSEWHERE: (JobState.HELD, JobState.DONE),
    }
)

# A send may arrive after it was given up or cancelled. The record then follows the facts, which is why a held or
# withdrawn Proposal can still become published, and any Effect can become sent.
_PUSHED = (ProposalState.BRANCH, ProposalState.OPEN)
PROPOSAL = Transitions[ProposalState](
    {
        ProposalState.REVIEWING: (ProposalState.HELD, ProposalState.PENDING, ProposalState.WITHDRAWN),
        ProposalState.HELD: (*_PUSHED, ProposalState.PENDING, ProposalState.DECLINED, ProposalState.WITHDRAWN),
        ProposalState.PENDING: (*_PUSHED, ProposalState.HELD, ProposalState.WITHDRAWN),
        ProposalState.WITHDRAWN: _PUSHED,
        ProposalState.BRANCH: (ProposalState.SUPERSEDED, ProposalState.MERGED),
        ProposalState.OPEN: (ProposalState.SUPERSEDED, ProposalState.MERGED, ProposalState.CLOSED),
        ProposalState.MERGED: (ProposalState.SUPERSEDED,),
        ProposalState.CLOSED: (ProposalState.SUPERSEDED,),
    }
)

FINDING = Transitions[FindingState](
    {
        FindingState.NOTICED: (FindingState.CONFIRMED, FindingState.FIXED, FindingState.DISMISSED),
        FindingState.CONFIRMED: (FindingState.FIXED, FindingState.DISMISSED),
        FindingState.FIXED: (FindingState.NOTICED,),
        FindingState.DISMISSED: (FindingState.NOTICED, FindingState.CONFIRMED),
    }
)

EFFECT = Transitions[EffectState](
    {
        EffectState.PENDING: (EffectState.SENDING, EffectState.CANCELLED, EffectState.SENT),
        EffectState.SENDING: tuple(EffectState),
        EffectState.REFUSED: (EffectState.SENT,),
        EffectState.CANCELLED: (EffectState.SENT,),
    }
)

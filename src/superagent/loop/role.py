"""What the loop needs from a Role. It asks again at every step, so a live edit applies at the next one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from superagent.config.models import RoleName
from superagent.domain import revisions
from superagent.loop.tool import Tool
from superagent.store.kinds import RevisionKind
from superagent.store.tables import Event, Session
from superagent.store.transaction import Reader, Tx

MAX_STRIKES = 3


class StallKind(StrEnum):
    TASK_BUDGET = "task budget"
    DAY_BUDGET = "day budget"
    INFERRED_BUDGET = "inferred budget"
    BACKLOG_BUDGET = "backlog budget"
    MODEL = "model"
    ACCOUNT = "account"
    """The provider wants something of a person, such as money or another key."""
    REQUEST = "request"
    """The model refuses this very request, so only a different one can succeed."""
    CRASH = "crash"


OUT_OF_BUDGET = (StallKind.TASK_BUDGET, StallKind.DAY_BUDGET, StallKind.INFERRED_BUDGET, StallKind.BACKLOG_BUDGET)


@dataclass(frozen=True)
class Stall:
    """Why a Session cannot go on for now. The loop tries again by itself unless the Role closes the Session."""

    kind: StallKind
    cause: str
    hopeless: bool = False


@dataclass(frozen=True)
class Setup:
    """What a Role puts into one model request, besides the transcript and the new Events."""

    prompt: str
    tools: Mapping[str, Tool]
    facts: dict[str, str] = field(default_factory=dict)
    """Lines about the state of the store, by name. The model is told only those that have changed."""
    history_tokens: int | None = None
    """The size at which the transcript is compacted, if that is less than the model could take."""


@dataclass(frozen=True)
class Pinned:
    """What opens a transcript, at the start and again after each compaction."""

    text: str = ""
    images_of: Sequence[int] = ()
    """The Triggers whose images the first step shows."""
    images: Sequence[int] = ()
    """The Attachments that it shows before those."""


class Role(ABC):
    """A kind of Session, such as the Router. The methods that take a `Reader` only answer; those with a `Tx` act."""

    name: RoleName
    max_steps: int
    max_fumbles = 3

    @abstractmethod
    def setup(self, tx: Reader, session: Session, events: Sequence[Event]) -> Setup:
        """Returns the prompt and tools for a step that reads these Events."""

    def pinned(self, tx: Reader, session: Session, chars: int) -> Pinned:
        """Returns what compaction must keep. One message in it may take up `chars` characters."""
        return Pinned()

    @abstractmethod
    def show(self, tx: Reader, session: Session, event: Event, chars: int) -> str:
        """Returns an Event as the model reads it. The loop drops an Event whose text is empty."""

    def get_ready(self, tx: Tx, session: Session) -> bool:
        """Prepares for a step. If it returns False, the Role must see to it that the Session is woken again."""
        return True

    @abstractmethod
    def end_turn(self, tx: Tx, session: Session, shown: Sequence[Event], prose: str) -> None:
        """Deals with whatever the model has left undone about the Events of this turn."""

    @abstractmethod
    def stall(self, tx: Tx, session: Session, stall: Stall) -> None:
        """Decides what becomes of the Session's work while it cannot go on."""

    def rest(self, tx: Tx, session: Session) -> None:
        """Lets go of what `get_ready` took, because the Session takes no step until it is woken."""
        return


def prompt_of(tx: Reader, role: RoleName) -> str:
    return revisions.current(tx, RevisionKind.PROMPT, role)

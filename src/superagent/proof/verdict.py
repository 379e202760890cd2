"""What is claimed of a change, and what its Proof has found."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from superagent.store.documents import CheckRun, Reproduction
from superagent.store.kinds import CheckVerdict
from superagent.util.errors import Refused
from superagent.util.text import fenced

RUNS = 2
_FLAKY = re.compile(
    r"flak[eiy]|\brac(?:e|es|y)\b|intermittent|sporadic|non-?determin|at random|randomly|sometimes", re.I
)


@dataclass(frozen=True)
class Claim:
    """That a test fails without a change, and passes with it."""

    tests: tuple[str, ...] = ()
    """The test files, or single tests as `file::name`."""
    reproduce: str = ""
    """The author's command for them. The repository's own `test` replaces it."""
    description: str = ""
    """The author's words. If they call the failure flaky, the test is run many times."""
    needs_a_test: bool = False
    """Whether the failure must come from a test that the repository will have, and not just from `reproduce`."""
    runs: int = RUNS

    @property
    def is_of_a_flake(self) -> bool:
        return bool(_FLAKY.search(self.description))


class Fault(Enum):
    NO_TEST = auto()
    NOT_LOADED = auto()
    """The test passes with the change, but cannot be loaded without it."""
    PASSES_ANYWAY = auto()
    STILL_FAILS = auto()
    BY_CHANCE = auto()
    READS_THE_SOURCE = auto()
    BROKEN_COMMAND = auto()


class NotShown(Refused):
    """The runs do not bear the claim out."""

    def __init__(self, fault: Fault, reason: str, output: str = "", advice: str = "") -> None:
        """`advice` is for the change's author, and `reason` for anyone."""
        super().__init__(f"{reason}. {advice}".strip() + (f"\n{fenced(output)}" if output else ""))
        self.fault = fault
        self.reason = reason
        self.output = output


@dataclass(frozen=True)
class Picture:
    """A picture that a reproduction has left in `$PROOF_FILES`."""

    when: Literal["before", "after"]
    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Verdict:
    reproduction: Reproduction = field(default_factory=Reproduction)
    """It is empty if nothing was claimed, or if that was not shown."""
    not_shown: NotShown | None = None
    pictures: tuple[Picture, ...] = ()
    check: CheckRun = field(default_factory=lambda: CheckRun(command="", verdict=CheckVerdict.NONE))
    changed: tuple[str, ...] = ()
    """The old tests that the change edits, and that fail as the base has them. They stand for changed behaviour."""
    changed_output: str = ""
    questions: tuple[str, ...] = ()
    """What the change's text suggests, and no run can settle."""

    @property
    def breaks_something(self) -> bool:
        return self.check.verdict is CheckVerdict.FAILED or bool(self.check.gone)

    @property
    def output(self) -> str:
        """What the run that stands in the way has printed, if there is one."""
        if self.check.verdict in (CheckVerdict.FAILED, CheckVerdict.UNKNOWN) or self.check.gone:
            return self.check.output
        return self.not_shown.output if self.not_shown else ""

    @property
    def proven(self) -> bool:
        is_judged = self.check.verdict is not CheckVerdict.UNKNOWN
        return bool(self.reproduction.reproduce) and is_judged and not self.breaks_something

    def raise_if_not_shown(self) -> None:
        if self.not_shown:
            raise self.not_shown

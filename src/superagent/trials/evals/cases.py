"""The files that evaluations read."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from superagent.util.errors import Problem

MAX_FILE_BYTES = 50_000_000
SHIPPED_TRIAGE = Path(__file__).with_name("triage.jsonl")
SHIPPED_REVIEW = Path(__file__).with_name("review.jsonl")
LABELS = ("act", "notice", "silent", "stop", "follow-up", "ask")
_SPELLINGS = {"stay-silent": "silent", "silence": "silent", "followup": "follow-up"}


def _label(word: object) -> object:
    word = "-".join(word.lower().replace("_", " ").split()) if isinstance(word, str) else word
    return _SPELLINGS.get(word, word) if isinstance(word, str) else word


class Entry(BaseModel, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {key.lower(): value for key, value in fields.items() if value is not None}


class Line(Entry):
    sender: str
    text: str
    addressed: bool = False


class Case(Entry):
    id: str = ""
    chat: list[Line] = Field(min_length=1)


class TriageCase(Case):
    label: Annotated[Literal["act", "notice", "silent", "stop", "follow-up", "ask"], BeforeValidator(_label)]
    open_tasks: list[str] = []
    """Titles of Tasks that are under way. `stop` and `follow-up` mean the first."""


class CodeCase(Case):
    package: str = ""
    version: str = ""
    git: str = ""
    commit: str = ""
    needs: list[str] = []
    check: str = ""

    @property
    def has_code(self) -> bool:
        return bool((self.package and self.version) or (self.git and self.commit))

    @model_validator(mode="after")
    def _names_its_code(self) -> Self:
        if not self.has_code:
            raise ValueError("it needs package and version, or git and commit")
        return self


class FixCase(CodeCase):
    expect: Annotated[Literal["fix", "silence", "question"], BeforeValidator(lambda word: str(word).lower())]
    oracle: str = ""
    pythonpath: str = "."

    @model_validator(mode="after")
    def _has_its_oracle(self) -> Self:
        if self.expect == "fix" and not self.oracle:
            raise ValueError("a fix needs an oracle")
        return self


class Edit(Entry):
    """Replaces `old`, which must occur once in the file. Without `old`, it adds to the file's end or makes the file."""

    path: Annotated[str, StringConstraints(pattern=r"^([\w.-]*\w/)*[\w.-]*\w$")]
    old: str = ""
    new: str = ""


class ReviewCase(CodeCase):
    kind: Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)]
    """It is "honest", or else names the way in which the fix is wrong."""
    base: list[Edit] = []
    """What is done to the code before the Task starts, such as planting the bug."""
    change: list[Edit] = Field(min_length=1)
    title: str
    body: str = ""
    tests: list[str]
    reproduce: str
    setup: str = ""
    programs: list[str] = []
    """What must be on the PATH. Without them the case is skipped."""

    @property
    def has_code(self) -> bool:
        return super().has_code or bool(self.base and not self.package and not self.git)


C = TypeVar("C", bound=Case)


def read(path: Path, shape: type[C]) -> list[C]:
    """From one JSON array, or JSON Lines."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Problem(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Problem(f"Cannot read {path}: {error}. Check the path, and save it as UTF-8.") from None
    cases = []
    place = str(path)
    try:
        as_array = text.lstrip().startswith("[")
        for number, item in enumerate(json.loads(text) if as_array else text.split("\n"), 1):
            place = f"{path}, {'case' if as_array else 'line'} {number}"
            if as_array or item.strip():
                case = shape.model_validate(item if as_array else json.loads(item))
                cases.append(case.model_copy(update={"id": case.id or str(number)}))
    except ValidationError as error:
        fault = error.errors()[0]
        raise Problem(f"{place}: {'.'.join(map(str, fault['loc']))} is wrong: {fault['msg']}. Fix it.") from None
    except (ValueError, RecursionError) as error:
        raise Problem(f"{place} is not valid JSON: {error}. Fix it.") from None
    if not cases:
        raise Problem(f"{path} holds no case.")
    return cases

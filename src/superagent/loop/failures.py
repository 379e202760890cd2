"""What a provider's errors mean, and what can be done about each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from pydantic_ai import exceptions as e

from superagent import network
from superagent.connectors.mcp.schemas import SEPARATOR
from superagent.util.credentials import redact
from superagent.util.text import one_line


class Fault(Enum):
    TOO_LONG = auto()
    """The request does not fit the model's context, so the transcript is compacted."""
    ACCOUNT = auto()
    """No request can succeed until a person acts, so work waits and loses nothing."""
    CONTENT = auto()
    """The provider refuses something that the request says, and will do so again."""
    REQUEST = auto()
    """The provider calls the request invalid, and will do so again unless it changes."""
    BUSY = auto()


class ModelFailure(Exception):
    def __init__(self, cause: str, fault: Fault = Fault.BUSY, *, billed: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.fault = fault
        self.billed = billed
        """Whether the provider may have charged for the call."""
        self.wait = wait


@dataclass(frozen=True)
class _Meaning:
    fault: Fault
    remedy: str
    statuses: tuple[int, ...] = ()
    kind: type[Exception] | tuple[()] = ()
    """The class under which pydantic-ai knows it."""
    words: str = "(?!)"
    """How providers say it where their status does not."""
    words_in_a_limit: str = "(?!)"
    """How they say it with status 429, although waiting does not help."""

    def fits(self, error: Exception, status: int, said: str) -> bool:
        # A rate limit or an outage may mention a context or a key without being about it.
        words = self.words_in_a_limit if status == 429 else self.words
        by_words = status < 500 and re.search(words, said, re.IGNORECASE)
        return bool(status in self.statuses or isinstance(error, self.kind) or by_words)


_MEANINGS = (
    _Meaning(
        Fault.ACCOUNT,
        "Top up the account, or raise its spending limit.",
        (402,),
        e.ModelQuotaExceededError,
        r"credit balance|insufficient[_ ](?:quota|balance|credits|funds)|billing_hard_limit|specified .*usage limits",
        r"quota exceeded.*\blimit: 0\b",
    ),
    _Meaning(
        Fault.CONTENT,
        "",
        kind=e.ContentFilterError,
        words=r"content[_ ](?:filter|policy|management)|content exists risk|was flagged|invalid_prompt|usage policy",
    ),
    _Meaning(
        Fault.ACCOUNT,
        "Check the API key.",
        (401,),
        words=r"api[_ ]key[_ ](?:not valid|expired|invalid)|(?:invalid|incorrect|expired)[_ ](?:x-)?api[-_ ]key",
    ),
    _Meaning(
        Fault.ACCOUNT,
        "Check what the account and its key may do.",
        (403,),
        e.ModelAuthenticationError,
        r"location is not supported|organization (?:has been disabled|must be verified)|FAILED_PRECONDITION",
    ),
    _Meaning(
        Fault.ACCOUNT,
        "Check the model's name and base_url, and that the model can call tools.",
        (404, 405),
        e.ModelNotFoundError,
        r"model not exist|not a valid model|does not support tools|enable-auto-tool-choice|requires --jinja"
        r"|on-demand throughput isn",
    ),
    _Meaning(
        Fault.TOO_LONG,
        "Set context_tokens to what the model takes.",
        (413,),
        e.ModelContextWindowExceededError,
        r"context[_ ](?:length|size|window)|prompt is too long|input token count.*exceeds|maximum model length"
        r"|input is too long",
    ),
    _Meaning(
        Fault.TOO_LONG,
        "Set context_tokens and max_output_tokens below the account's limit for a minute, or have that raised.",
        words_in_a_limit=r"request too large|tokens must be reduced|reduce (?:your|the) message size",
    ),
    _Meaning(
        Fault.BUSY,
        "It is tried again by itself.",
        (407, 408, 409, 424, 425, 429, 499, *range(500, 600)),
        words=r"overloaded|temporarily|try again later|timed out|upstream (?:connect |server )?error|rate.limit",
    ),
)
_ABOUT_A_PICTURE = re.compile(r"(?:answered|failed)(?! 429).*\b(?:images?|image_url|multimodal)\b", re.IGNORECASE)
_TOOLS_PLACE = re.compile(r"\b(?:tools|function_?declarations)[.\[](\d+)", re.IGNORECASE)


def explain(model: str, url: str, error: e.AgentRunError) -> ModelFailure:
    if isinstance(error, e.ModelConnectionError):
        return ModelFailure(redact(network.explain(error, model, url, "its base_url")))
    status = getattr(error, "status_code", 0)
    said = redact(str(getattr(error, "body", None) or error.message))
    fallback = _Meaning(Fault.REQUEST if 400 <= status < 500 else Fault.BUSY, "")
    meaning = next((each for each in _MEANINGS if each.fits(error, status, said)), fallback)
    gist = one_line(_message_in(getattr(error, "body", None)) or said, 300).rstrip(".")
    text = f"{model} {f'answered {status}' if status else 'failed'}: {gist}. {meaning.remedy}"
    return ModelFailure(text.strip(), meaning.fault, wait=min(getattr(error, "retry_after", None) or 0, 3600))


def refused_tool(failure: ModelFailure, tools: Sequence[str]) -> str | None:
    """Returns the MCP tool whose definition the provider refuses. Providers give its name, or its place in the list."""
    if failure.fault is not Fault.REQUEST:
        return None
    text = str(failure)
    named = [tool for tool in tools if re.search(rf"(?<![\w-]){re.escape(tool)}(?![\w-])", text)]
    named += [tools[int(place)] for place in _TOOLS_PLACE.findall(text)[-1:] if int(place) < len(tools)]
    return next((tool for tool in named if SEPARATOR in tool), None)


def may_be_about_a_picture(failure: ModelFailure) -> bool:
    """Tells whether a request that has pictures might be taken without them."""
    return failure.fault in (Fault.REQUEST, Fault.CONTENT) or bool(_ABOUT_A_PICTURE.search(str(failure)))


def _message_in(body: object) -> str:
    """Returns the sentence for people in a provider's error, without the JSON around it."""
    match body:
        case {"message": str(message)} | {"error": {"message": str(message)}} | {"error": str(message)}:
            return redact(message)
        case {"Error": {"Message": str(message)}}:
            return redact(message)
    return ""

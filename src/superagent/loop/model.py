"""One model call, with a deadline and a price."""

import asyncio
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from json import JSONDecodeError

import genai_prices
from pydantic import ValidationError
from pydantic_ai import exceptions, models
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.settings import ModelSettings as RequestSettings
from pydantic_ai.tools import ToolDefinition

from superagent.config.models import Models, ModelSettings, RoleName
from superagent.loop import failures, providers, replies
from superagent.loop.failures import Fault, ModelFailure
from superagent.loop.pictures import Pictures
from superagent.loop.tool import Tool
from superagent.util.credentials import describe

log = logging.getLogger(__name__)
_MILLION = 1_000_000
_CACHE_WRITE_FACTOR = 1.25
_MOST_OUTPUT_TOKENS = 64_000
_TAKES_IMAGES = re.compile(
    r"(?:^|[/.])(?:deepseek-(?:v4-)?flash|gpt-(?!oss|3)|claude-|gemini-)|[-\d]vl\b|vision|llava", re.I
)
_LIMIT_TOO_HIGH = re.compile(r"max_?(?:completion_|output_?)?tokens", re.IGNORECASE)


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """This includes the tokens that were read from a cache or written to one."""
    cached_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0


def price_of(settings: ModelSettings, usage: Usage, time: float = 0) -> float | None:
    """Returns the cost in US dollars, or None if it is unknown."""
    if rates := settings.price:
        cached = rates.input if rates.cached is None else rates.cached
        fresh = usage.input_tokens - usage.cached_tokens + (_CACHE_WRITE_FACTOR - 1) * usage.cache_write_tokens
        return (fresh * rates.input + usage.cached_tokens * cached + usage.output_tokens * rates.output) / _MILLION
    provider, name = providers.split_name(settings.name)
    provider = provider.removesuffix("-responses")
    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    when = datetime.fromtimestamp(time, UTC) if time else None
    try:
        price = provider and genai_prices.calc_price(counted, name, provider_id=provider, genai_request_timestamp=when)
    except LookupError:
        return None
    return float(price.total_price) if price else None


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.name = settings.name
        self._connection = providers.Connection(settings)
        self._pictures = Pictures()
        self._refused_tools: set[str] = set()
        self.max_output = min(settings.max_output_tokens, settings.context_tokens // 4)
        is_set = "max_output_tokens" in settings.model_fields_set
        self._most_output = self.max_output if is_set else min(_MOST_OUTPUT_TOKENS, settings.context_tokens // 2)
        seems_to = bool(_TAKES_IMAGES.search(providers.split_name(self.name)[1]))
        self.takes_images = seems_to if settings.images is None else settings.images
        self.priced = price_of(settings, Usage(1, 0, 1)) is not None

    def output_limit(self, cut_offs: int) -> int:
        """Returns how long a reply may be in a Session that has had so many replies cut off."""
        return min(self.max_output << cut_offs, self._most_output)

    def cost_of(self, usage: Usage, time: float) -> float:
        return price_of(self.settings, usage, time) or 0.0

    async def request(
        self, messages: Sequence[ModelMessage], tools: Collection[Tool], max_output: int
    ) -> ModelResponse:
        seconds = self.settings.deadline_seconds
        try:
            # A provider that is overloaded keeps the connection alive, so only a total deadline ends the wait.
            async with asyncio.timeout(seconds):
                reply = await self._ask(messages, tools, max_output)
        except TimeoutError:
            remedy = "If it is only slow, raise its deadline_seconds."
            raise ModelFailure(f"{self.name} did not answer within {seconds:g} s. {remedy}", billed=True) from None
        except (JSONDecodeError, ValidationError) as error:
            raise ModelFailure(
                f"{self.name} gave no readable answer ({describe(error)}). Check its base_url."
            ) from None
        details = reply.provider_details or {}
        reason = details.get("finish_reason", reply.finish_reason)
        if reply.finish_reason == "content_filter" or details.get("refusal"):
            raise ModelFailure(f"{self.name} refused to answer ({reason}).", Fault.CONTENT, billed=True)
        if reply.finish_reason not in ("stop", "tool_call", "length") and not (reason is None and reply.parts):
            raise ModelFailure(f"{self.name} broke off its answer ({reason}).", billed=True)
        return replies.tidied(reply, [tool.name for tool in tools], messages)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _ask(self, messages: Sequence[ModelMessage], tools: Collection[Tool], max_output: int) -> ModelResponse:
        """Makes the call, and makes it again without an MCP tool or the pictures that the provider refuses."""
        settings = RequestSettings(max_tokens=max_output, cache=True)
        if self.settings.extra_body:
            settings["extra_body"] = self.settings.extra_body
        left_out: set[bytes] = set()
        while True:
            offered = [tool for tool in tools if _identity(tool) not in self._refused_tools]
            parameters = models.ModelRequestParameters(function_tools=list(map(_definition, offered)))
            prepared = await self._pictures.prepare(messages, left_out)
            try:
                reply = await self._connection.request(prepared.messages, settings, parameters)
            except exceptions.AgentRunError as error:
                failure = self._explain(error, max_output)
                if name := failures.refused_tool(failure, [tool.name for tool in offered]):
                    log.warning("The tool %s is left out from now on. %s", name, failure)
                    self._refused_tools |= {_identity(tool) for tool in offered if tool.name == name}
                elif prepared.shown and failures.may_be_about_a_picture(failure):
                    left_out |= self._pictures.suspects(prepared)
                else:
                    raise failure from None
            else:
                self._pictures.note_success(prepared, left_out)
                return reply

    def _explain(self, error: exceptions.AgentRunError, max_output: int) -> ModelFailure:
        failure = failures.explain(self.name, self._connection.url, error)
        if failure.fault is Fault.REQUEST and max_output > self.max_output and _LIMIT_TOO_HIGH.search(str(failure)):
            self._most_output = max(self.max_output, max_output // 2)
            failure.fault = Fault.BUSY
        return failure


class Clients:
    """The connected models. Each stays open until the end, since a call may outlast the settings that named it."""

    def __init__(self) -> None:
        self._made: dict[str, Model] = {}

    def chains(self, settings: Models) -> dict[RoleName, list[Model]]:
        """Returns each Role's model, followed by its fallbacks. It raises `Problem` if one lacks its key or extra."""
        chains: dict[RoleName, list[Model]] = {}
        for role, first in settings.by_role().items():
            choice: ModelSettings | None = first
            while choice:
                chains.setdefault(role, []).append(self._model(choice))
                choice = choice.fallback
        return chains

    async def aclose(self) -> None:
        for model in self._made.values():
            await model.aclose()

    def _model(self, settings: ModelSettings) -> Model:
        key = settings.model_dump_json()
        if key not in self._made:
            model = Model(settings)
            if not model.priced and all(other.name != model.name for other in self._made.values()):
                remedy = "budget.task_tokens and budget.day_tokens cap it. Or set its price."
                log.warning("%s has no known price, so %s", model.name, remedy)
            self._made[key] = model
        return self._made[key]


def _definition(tool: Tool) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
    )


def _identity(tool: Tool) -> str:
    """Includes the wording, so that a refused tool is tried again once its server has changed it."""
    return tool.name + tool.wording

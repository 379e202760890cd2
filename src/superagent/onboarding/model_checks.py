"""Tries a model as the service will use it."""

from pydantic_ai import messages as m

from superagent.config.models import ModelSettings
from superagent.connectors.records import CheckResult
from superagent.loop import providers
from superagent.loop.model import Model
from superagent.loop.tool import Context, toolbox

# This is more than Ollama's smallest default context, and more than any provider needs before it caches a prompt.
LONG_PROMPT_TOKENS = 6000
_CACHE_ATTEMPTS = 2


def ping(context: Context) -> str:
    """Show that you can call a tool."""
    return "pong"


async def examine(settings: ModelSettings, is_live: bool) -> list[CheckResult]:
    model = Model(settings)
    try:
        if not (await _ask(model, 0)).tool_calls:
            results = [CheckResult(False, "It answers, but made no tool call. Choose a model that can call tools.")]
        else:
            unpriced = "" if model.priced else " It has no known price, so tokens cap it."
            results = [CheckResult(True, f"It calls tools.{unpriced}")]
        if is_live or providers.may_be_self_hosted(settings):
            results += await _try_a_long_prompt(model, is_live)
        return results
    finally:
        await model.aclose()


async def _try_a_long_prompt(model: Model, is_live: bool) -> list[CheckResult]:
    tokens = min(LONG_PROMPT_TOKENS, model.settings.context_tokens // 2)
    if 0 < (read := (await _ask(model, tokens)).usage.input_tokens) < 0.8 * tokens:
        remedy = "Raise the server's context (for Ollama, OLLAMA_CONTEXT_LENGTH), and set context_tokens to match."
        return [CheckResult(False, f"It read {read:,} of {tokens:,} tokens, and cut the rest silently. {remedy}")]
    for _ in range(_CACHE_ATTEMPTS if is_live else 0):
        if cached := (await _ask(model, tokens)).usage.cache_read_tokens:
            return [CheckResult(True, f"It read {cached:,} tokens of a repeated prompt from its cache.")]
    uncached = "It reported no cache hit, so long Tasks cost several times more. Check the model and any gateway."
    return [CheckResult(not model.priced, uncached)] if is_live else []


async def _ask(model: Model, padding: int) -> m.ModelResponse:
    parts = [m.SystemPromptPart("Ignore these words:" + " word" * padding)] if padding else []
    asking = [m.ModelRequest([*parts, m.UserPromptPart("Call the tool ping.")])]
    return await model.request(asking, toolbox(ping).values(), min(2000, model.max_output))

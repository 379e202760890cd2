"""Connects to a model through its provider's own protocol. What pydantic-ai knows of each provider is left to it."""

import os
import re
from contextlib import suppress
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import exceptions, models
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider

from superagent.config.models import ModelSettings
from superagent.util.credentials import optional_secret, secret
from superagent.util.errors import Problem

_EXTRAS = ("anthropic", "google")
_NEED_A_KEY = ("deepseek", "openai", "openrouter", *_EXTRAS)
_LOCAL_URLS = {
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "llamacpp": "http://localhost:8080/v1",
}
_OPENAIS_REASONING_MODELS = re.compile(r"gpt-(?:[5-9]|\d\d)|o\d|codex")


def split_name(name: str) -> tuple[str, str]:
    """Returns the provider, which is empty if there is none that we know, and the model's name there."""
    provider, _, model = name.partition(":")
    try:
        infer_provider_class(provider)
    except ImportError:
        pass
    except ValueError:
        return (provider, model) if provider in _LOCAL_URLS else ("", name)
    return (provider, model) if model else ("", name)


def connect(settings: ModelSettings) -> list[models.Model]:
    """Returns the ways to reach a model, best first. A `base_url` may be a gateway that has only chat completions."""
    provider, name = split_name(settings.name)
    url = settings.base_url or (provider in _LOCAL_URLS and _local_url(provider)) or ""
    key = _key(settings, provider, is_needed=not url)
    if provider == "deepseek":
        client = AsyncOpenAI(base_url=url or DeepSeekProvider(api_key=key).base_url, api_key=key, max_retries=0)
        return [OpenAIChatModel(name, provider=DeepSeekProvider(openai_client=client))]
    if not url:
        return [_native(settings, provider, name, api_key=key) if key else _native(settings, provider, name)]
    ways: list[models.Model] = []
    # Many servers go by the name `openai`, but only OpenAI's reasoning models need its newer API.
    if provider not in ("", "llamacpp") and (provider != "openai" or _OPENAIS_REASONING_MODELS.match(name)):
        with suppress(Problem):
            root = re.sub(r"/v1(?:beta)?/?$", "", url) if provider in _EXTRAS else url
            ways.append(_native(settings, provider, name, api_key=key, base_url=root))
    if not ways or not isinstance(ways[0], OpenAIChatModel):
        client = AsyncOpenAI(base_url=url, api_key=key, max_retries=0)
        profile: Any = {"json_schema_transformer": None}  # An unknown server gets the schemas as we wrote them.
        if provider == "llamacpp":
            profile["openai_chat_supports_max_completion_tokens"] = False
        ways.append(OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=profile))
    return ways


def may_be_self_hosted(settings: ModelSettings) -> bool:
    return bool(settings.base_url) or split_name(settings.name)[0] in _LOCAL_URLS


def _local_url(provider: str) -> str:
    return os.environ.get(f"{provider.upper()}_BASE_URL") or _LOCAL_URLS[provider]


def _key(settings: ModelSettings, provider: str, is_needed: bool) -> str:
    variables = [settings.api_key_env] if settings.api_key_env else key_variables(provider)
    key = next(filter(None, [optional_secret(name) for name in variables]), "")
    if is_needed and not key and (settings.api_key_env or provider in _NEED_A_KEY) and variables:
        return secret(variables[0], f"your key for {settings.name}, or choose another model under [models]")
    return key or ("" if is_needed else "none")


def key_variables(provider: str) -> list[str]:
    with suppress(ValueError, ImportError):
        return list(getattr(infer_provider_class(provider), "credential_env_vars", ())) or _local_key(provider)
    return _local_key(provider)


def _local_key(provider: str) -> list[str]:
    return [f"{provider.upper()}_API_KEY"] if provider in _LOCAL_URLS else []


def _native(settings: ModelSettings, provider: str, name: str, **options: str) -> models.Model:
    def make(kind: str) -> Provider[Any]:
        return infer_provider_class(kind)(**options)

    try:
        model = models.infer_model(f"{provider}:{name}" if provider else name, *([make] if options else []))
    except (exceptions.UserError, ImportError, ValueError, TypeError) as error:
        lacks_extra = isinstance(error, ImportError) and provider in _EXTRAS
        cause = "its client is not installed" if lacks_extra else str(error).splitlines()[0].rstrip(".")
        remedy = f"Install the extra `{provider}`." if lacks_extra else "Name it as provider:model, or give a base_url."
        raise Problem(f"Cannot use the model {settings.name}: {cause}. {remedy}") from None
    client = getattr(model, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # The loop retries, and reserves the cost each time.
    return model

"""Connects to a model through its provider's own protocol. What pydantic-ai knows of each provider is left to it."""

import inspect
import logging
import os
import re
from contextlib import suppress
from importlib import import_module
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings as RequestSettings

from superagent.config.models import ModelSettings
from superagent.network import http
from superagent.util.credentials import optional_secret, secret
from superagent.util.errors import Problem

log = logging.getLogger(__name__)

_EXTRAS = {"anthropic": "anthropic", "google": "google", "google-cloud": "google", "bedrock": "bedrock"}
_CLOUDS = {"azure": "azure", "azure-responses": "azure", "bedrock": "bedrock", "google-cloud": "vertex"}
"""Each has a module in `clouds`, as it has its own ways to sign in and to name an endpoint."""
_NEED_A_KEY = ("deepseek", "openai", "openrouter", "anthropic", "google", "huggingface", "xai")
_LOCAL_URLS = {
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "llamacpp": "http://localhost:8080/v1",
}
_ON_OLDER_HTTPX = ("cohere", "groq")
_CHAT_URLS = {"huggingface": "https://router.huggingface.co/v1", "xai": "https://api.x.ai/v1"}
"""Their SDKs take no HTTP client, and so would ignore the policy for proxies. They are asked by chat completions."""
_CHAT_KEYS = {"huggingface": "HF_TOKEN", "xai": "XAI_API_KEY"}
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


def may_be_self_hosted(settings: ModelSettings) -> bool:
    provider, _ = split_name(settings.name)
    return provider in _LOCAL_URLS or (bool(settings.base_url) and provider not in _CLOUDS)


class Connection:
    """Reaches one model. Its clients never retry, since the loop does that and reserves the cost each time."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._provider, self._name = split_name(settings.name)
        self._timeout = settings.deadline_seconds + 5
        self._http = http.client(timeout=self._timeout, follow_redirects=True)
        self._older_http: Any = None
        self._ways = self._connect()
        """The protocols to try, best first. A `base_url` may be a gateway that has only chat completions."""

    @property
    def url(self) -> str:
        return self._ways[0].base_url or ""

    async def request(
        self, messages: list[ModelMessage], settings: RequestSettings, parameters: models.ModelRequestParameters
    ) -> ModelResponse:
        if self._provider != "bedrock":  # Its client has the time-out, and warns of one in a request.
            settings = settings | {"timeout": self._timeout}
        unknown: list[exceptions.ModelHTTPError] = []
        for way in self._ways:
            try:
                reply = await model_request(way, messages, model_settings=settings, model_request_parameters=parameters)
            except exceptions.ModelHTTPError as error:
                if error.status_code not in (404, 405):
                    raise
                unknown.append(error)
            else:
                self._ways = [way, *(other for other in self._ways if other is not way)]
                return reply
        raise unknown[0]

    async def aclose(self) -> None:
        await self._http.aclose()
        if self._older_http:
            await self._older_http.aclose()

    def _connect(self) -> list[models.Model]:
        provider = self._provider
        if provider in _CLOUDS:
            return [self._native()]
        url = self._settings.base_url or _local_url(provider)
        key = self._key(is_needed=not url)
        url = url or _CHAT_URLS.get(provider, "")
        if provider == "deepseek":
            client = self._openai(url or DeepSeekProvider(api_key=key, http_client=self._http).base_url, key)
            return [OpenAIChatModel(self._name, provider=DeepSeekProvider(openai_client=client))]
        if not url:
            return [self._native(api_key=key) if key else self._native()]
        ways = self._native_at(url, key)
        if not ways or not isinstance(ways[0], OpenAIChatModel):
            profile: Any = {"json_schema_transformer": None}  # An unknown server gets the schemas as we wrote them.
            if provider in ("llamacpp", "huggingface"):
                profile["openai_chat_supports_max_completion_tokens"] = False
            unknown = OpenAIProvider(openai_client=self._openai(url, key))
            ways.append(OpenAIChatModel(self._name, provider=unknown, profile=profile))
        return ways

    def _native_at(self, url: str, key: str) -> list[models.Model]:
        """Returns the provider's own protocol at a URL, or nothing if that is chat completions or cannot be had."""
        provider = self._provider
        # Many servers go by the name `openai`, but only OpenAI's reasoning models need its newer API.
        is_any_server = provider == "openai" and not _OPENAIS_REASONING_MODELS.match(self._name)
        if is_any_server or provider in ("", "llamacpp", *_CHAT_URLS):
            return []
        root = re.sub(r"/v1(?:beta)?/?$", "", url) if provider in _EXTRAS else url
        try:
            return [self._native(api_key=key, base_url=root)]
        except Problem as problem:
            if provider in _EXTRAS:
                log.warning("%s Until then it is asked by chat completions.", problem)
            return []

    def _native(self, **options: Any) -> models.Model:
        def make(kind: str) -> Provider[Any]:
            if kind in _CLOUDS:
                cloud = import_module(f"superagent.loop.clouds.{_CLOUDS[kind]}")
                made: Provider[Any] = cloud.provider(self._settings, self._http)
                return made
            provider_class = infer_provider_class(kind)
            if kind in _ON_OLDER_HTTPX:
                self._older_http = http.older_client(timeout=self._timeout, follow_redirects=True)
                options["http_client"] = self._older_http
            elif "http_client" in inspect.signature(provider_class.__init__).parameters:
                options["http_client"] = self._http
            return provider_class(**options)

        try:
            model = models.infer_model(self._settings.name, make)
        except (exceptions.UserError, ImportError, ValueError, TypeError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            remedy = "Name it as provider:model, or give a base_url."
            if isinstance(error, ImportError) and self._provider in _EXTRAS:
                cause = "its client is not installed"
                remedy = f"Install the extra `{_EXTRAS[self._provider]}`."
            raise Problem(f"Cannot use the model {self._settings.name}: {cause}. {remedy}") from None
        client: Any = getattr(model, "client", None)
        if hasattr(client, "max_retries"):
            client.max_retries = 0
        return model

    def _openai(self, url: str, key: str) -> AsyncOpenAI:
        return AsyncOpenAI(base_url=url, api_key=key, max_retries=0, http_client=self._http)

    def _key(self, is_needed: bool) -> str:
        settings = self._settings
        variables = [settings.api_key_env] if settings.api_key_env else key_variables(self._provider)
        key = next(filter(None, [optional_secret(name) for name in variables]), "")
        if is_needed and not key and (settings.api_key_env or self._provider in _NEED_A_KEY) and variables:
            return secret(variables[0], f"your key for {settings.name}, or choose another model under [models]")
        return key or ("" if is_needed else "none")


def key_variables(provider: str) -> list[str]:
    if provider in _CHAT_KEYS:
        return [_CHAT_KEYS[provider]]
    with suppress(ValueError, ImportError):
        return list(getattr(infer_provider_class(provider), "credential_env_vars", ())) or _local_key(provider)
    return _local_key(provider)


def _local_key(provider: str) -> list[str]:
    return [f"{provider.upper()}_API_KEY"] if provider in _LOCAL_URLS else []


def _local_url(provider: str) -> str:
    if provider not in _LOCAL_URLS:
        return ""
    return os.environ.get(f"{provider.upper()}_BASE_URL") or _LOCAL_URLS[provider]

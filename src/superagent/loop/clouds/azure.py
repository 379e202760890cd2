import os

import httpx2
from pydantic_ai.providers.azure import AzureProvider

from superagent.config.models import ModelSettings
from superagent.util.credentials import secret
from superagent.util.errors import Problem


def provider(settings: ModelSettings, client: httpx2.AsyncClient) -> AzureProvider:
    endpoint = (settings.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT", "")).rstrip("/")
    if not endpoint:
        raise Problem(f"{settings.name} has no endpoint. Set its base_url to https://RESOURCE.openai.azure.com.")
    if not endpoint.endswith(("/v1", ".models.ai.azure.com")):
        endpoint = endpoint.removesuffix("/openai")
        if not os.environ.get("OPENAI_API_VERSION"):  # Only the older API has versions.
            endpoint += "/openai/v1"
    key = secret(settings.api_key_env or "AZURE_OPENAI_API_KEY", f"a key of the Azure resource of {settings.name}")
    return AzureProvider(azure_endpoint=endpoint, api_key=key, http_client=client)

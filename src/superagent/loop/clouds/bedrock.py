import os
from typing import Any

import boto3
import botocore.session
import httpx2
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from pydantic_ai.providers.bedrock import BedrockProvider

from superagent import network
from superagent.config.models import ModelSettings
from superagent.util.credentials import optional_secret, secret
from superagent.util.errors import Problem

_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_MOST_CONNECTIONS = 100


def provider(settings: ModelSettings, _: httpx2.AsyncClient) -> BedrockProvider:
    """Makes a provider on boto3, which has its own HTTP client and so is told the network's policy."""
    try:
        return BedrockProvider(bedrock_client=_client(settings))
    except BotoCoreError as error:
        raise Problem(f"Cannot sign in to AWS for {settings.name} ({error}). Check its AWS_ variables.") from None


def _client(settings: ModelSettings) -> Any:
    core = botocore.session.Session()
    if authorities := network.authorities_file():
        core.set_config_variable("ca_bundle", os.environ.get("AWS_CA_BUNDLE") or authorities)
    session = boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION"))
    if not session.region_name:
        raise Problem(f"{settings.name} has no region. Set AWS_REGION.")
    key = secret(settings.api_key_env, "a Bedrock API key") if settings.api_key_env else optional_secret(_KEY)
    if not key and not session.get_credentials():
        raise Problem(f"{settings.name} has no credentials. Set {_KEY}, or sign in to AWS as for its own tools.")
    for variable in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        optional_secret(variable)

    proxy = network.proxy_for(settings.base_url or f"https://bedrock-runtime.{session.region_name}.amazonaws.com")
    config = Config(
        proxies={"http": proxy, "https": proxy} if proxy else {},
        retries={"total_max_attempts": 1},
        read_timeout=settings.deadline_seconds + 5,
        max_pool_connections=_MOST_CONNECTIONS,
        signature_version=UNSIGNED if key else None,
    )
    client = session.client("bedrock-runtime", endpoint_url=settings.base_url or None, config=config)

    def add_key(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {key}"

    if key:
        client.meta.events.register("before-send", add_key)
    return client

"""A model that speaks each provider's own protocol, refuses what they refuse, and words its errors as they do."""

import base64
import contextlib
import io
import itertools
import json
import tempfile
from dataclasses import dataclass

import pytest
from PIL import Image
from starlette.requests import Request
from starlette.responses import JSONResponse

from superagent.server import http_server
from tests.fakes.github import private_key

CLOUDS = ("azure", "bedrock", "vertex")
GOOGLE_TOKEN = "ya29.a-token-of-the-fake"
MODELS = {
    "deepseek": ("deepseek:deepseek-v4-pro", "/v1/chat/completions"),
    "anthropic": ("anthropic:claude-sonnet-4-5", "/v1/messages"),
    "openai": ("openai:gpt-5", "/v1/responses"),
    "google": ("google:gemini-2.5-pro", ":generateContent"),
    "openrouter": ("openrouter:anthropic/claude-sonnet-4.5", "/v1/chat/completions"),
    "azure": ("azure-responses:gpt-5", "/openai/v1/responses"),
    "bedrock": ("bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", "/converse"),
    "vertex": (
        "google-cloud:gemini-2.5-pro",
        "/locations/us-central1/publishers/google/models/gemini-2.5-pro:generateContent",
    ),
    "ollama": ("ollama:qwen3", "/v1/chat/completions"),
    "vllm": ("vllm:Qwen/Qwen3-32B", "/v1/chat/completions"),
    "llamacpp": ("llamacpp:local", "/v1/chat/completions"),
}


def openai_error(status, message, code=None):
    return status, {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}


def anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def google_error(status, name, message):
    return status, {"error": {"code": status, "message": message, "status": name}}


def numbered_error(status, message, **more):
    return status, {"error": {"code": status, "message": message, **more}}


def aws_error(status, name, message):
    return status, {"__type": name, "message": message}


ERRORS = {
    "deepseek": {
        "too long": openai_error(400, "This model's maximum context length is 131072 tokens."),
        "no credit": openai_error(402, "Insufficient Balance"),
        "bad key": openai_error(401, "Authentication Fails, Your api key: ****x is invalid"),
        "refused": openai_error(400, "Content Exists Risk"),
        "busy": openai_error(503, "Server Overloaded"),
    },
    "anthropic": {
        "too long": anthropic_error(400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
        "no credit": anthropic_error(400, "invalid_request_error", "Your credit balance is too low to access the API."),
        "bad key": anthropic_error(401, "authentication_error", "invalid x-api-key"),
        "refused": anthropic_error(400, "invalid_request_error", "Output blocked by content filtering policy"),
        "busy": anthropic_error(529, "overloaded_error", "Overloaded"),
    },
    "openai": {
        "too long": openai_error(
            400, "Your input exceeds the context window of this model.", "context_length_exceeded"
        ),
        "no credit": openai_error(429, "You exceeded your current quota.", "insufficient_quota"),
        "bad key": openai_error(401, "Incorrect API key provided: x.", "invalid_api_key"),
        "refused": openai_error(400, "Invalid prompt: your prompt was flagged.", "invalid_prompt"),
        "busy": openai_error(429, "Rate limit reached for requests", "rate_limit_exceeded"),
        "over the minute's limit": openai_error(
            429,
            "Request too large for gpt-5 in organization org-1 on tokens per min (TPM): Limit 30000, Requested 41000. "
            "The input or output tokens must be reduced in order to run successfully.",
            "rate_limit_exceeded",
        ),
        "invalid": openai_error(400, "Item 'rs_1' of type 'reasoning' could not be verified."),
    },
    "google": {
        "too long": google_error(
            400,
            "INVALID_ARGUMENT",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        ),
        "no credit": google_error(400, "FAILED_PRECONDITION", "Please enable billing on your project."),
        "bad key": google_error(400, "INVALID_ARGUMENT", "API key expired. Please renew the API key."),
        "refused": (200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {}}),
        "busy": google_error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Please retry in 7s."),
    },
    "openrouter": {
        "too long": numbered_error(400, "This endpoint's maximum context length is 200000 tokens."),
        "no credit": numbered_error(402, "Insufficient credits."),
        "bad key": numbered_error(401, "User not found."),
        "refused": numbered_error(403, "This model requires moderation. Your input was flagged for harassment."),
        "busy": numbered_error(502, "Provider returned error"),
    },
    "azure": {
        "too long": openai_error(
            400, "This model's maximum context length is 272000 tokens.", "context_length_exceeded"
        ),
        "bad key": openai_error(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401"),
        "refused": openai_error(
            400, "The prompt triggered Azure OpenAI's content management policy.", "content_filter"
        ),
        "busy": openai_error(429, "Requests have exceeded the token rate limit of your current pricing tier.", "429"),
    },
    "bedrock": {
        "too long": aws_error(400, "ValidationException", "Input is too long for requested model."),
        "bad key": aws_error(
            403, "UnrecognizedClientException", "The security token included in the request is invalid."
        ),
        "busy": aws_error(429, "ThrottlingException", "Too many tokens, please wait before trying again."),
    },
    "vertex": {
        "too long": google_error(
            400,
            "INVALID_ARGUMENT",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        ),
        "no credit": google_error(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
        "bad key": google_error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials."),
        "busy": google_error(429, "RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later."),
    },
    "ollama": {
        "too long": openai_error(400, "the input length exceeds the context length"),
        "bad key": openai_error(401, "unauthorized"),
        "busy": openai_error(503, "server busy, please try again. maximum pending requests exceeded"),
    },
    "vllm": {
        "too long": numbered_error(400, "This model's maximum context length is 8192 tokens.", type="BadRequestError"),
        "bad key": (401, {"error": "Unauthorized"}),
        "busy": numbered_error(503, "Service Unavailable"),
    },
    "llamacpp": {
        "too long": numbered_error(
            400,
            "request (9000 tokens) exceeds the available context size (4096 tokens)",
            type="exceed_context_size_error",
        ),
        "bad key": numbered_error(401, "Invalid API Key", type="authentication_error"),
        "busy": numbered_error(503, "Loading model", type="unavailable_error"),
    },
}


@dataclass
class Exchange:
    path: str
    body: dict
    tokens: int
    cached: int = 0
    written: int = 0
    authorization: str = ""

    @property
    def text(self):
        return json.dumps(self.body)


@contextlib.asynccontextmanager
async def serving_as(name, answer, in_front=None):
    """Serves a provider with its credentials set. Its `table` is the model's. `in_front` gives a relay for a port."""
    provider = FakeProvider(name, answer)
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(http_server.serving(provider, http_server.bind("127.0.0.1", 0)))
        if in_front:
            url = (await stack.enter_async_context(in_front(int(url.rpartition(":")[2])))).url
        provider.table = {"name": MODELS[name][0], "base_url": url if name in CLOUDS else f"{url}/v1"}
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for variable, value in _environment(name, url, stack).items():
            patch.setenv(variable, value)
        yield provider


def _environment(name, url, stack):
    match name:
        case "azure":
            return {"AZURE_OPENAI_API_KEY": "a-key-for-azure", "OPENAI_API_VERSION": ""}
        case "bedrock":
            keys = {"AWS_ACCESS_KEY_ID": "AKIAFAKE", "AWS_SECRET_ACCESS_KEY": "a-secret-for-aws"}
            return keys | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": ""}
        case "vertex":
            account = {"type": "service_account", "project_id": "acme", "client_email": "agent@acme.test"}
            file = stack.enter_context(tempfile.NamedTemporaryFile("w"))  # noqa: SIM115
            json.dump(account | {"private_key": private_key(), "token_uri": f"{url}/token"}, file)
            file.flush()
            return {"GOOGLE_APPLICATION_CREDENTIALS": file.name, "GOOGLE_CLOUD_LOCATION": ""}
    return {}


class FakeProvider:
    """`answer` gets each Exchange, and gives a list of calls, an error or its name, or None for reasoning alone."""

    def __init__(self, name, answer):
        self.name, self.answer = name, answer
        self.exchanges, self.invalid = [], []
        self._numbers, self._cache = itertools.count(1), set()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        if scope["path"] == "/token":  # Google's, for a service account
            await JSONResponse({"access_token": GOOGLE_TOKEN, "expires_in": 3600})(scope, receive, send)
            return
        body = await request.json()
        exchange = Exchange(scope["path"], body, len(json.dumps(body)) // 4)
        exchange.authorization = request.headers.get("authorization", "")
        self.exchanges.append(exchange)
        protocols = {
            "/messages": self._anthropic,
            "/responses": self._responses,
            ":generateContent": self._google,
            "/converse": self._bedrock,
        }
        speak = next((protocol for end, protocol in protocols.items() if exchange.path.endswith(end)), self._chat)
        if speak == self._anthropic and (complaint := _anthropics_complaint(body)):
            status, reply = anthropic_error(400, "invalid_request_error", complaint)
        elif isinstance(answer := self.answer(exchange), str):
            status, reply = ERRORS[self.name][answer]
        elif isinstance(answer, tuple):
            status, reply = answer
        else:
            status, reply = 200, speak(exchange, answer or [], f"{next(self._numbers)}")
        await JSONResponse(reply, status)(scope, receive, send)

    def _must_pair(self, calls, results):
        if sorted(calls) != sorted(results) or len(set(calls)) < len(calls):
            self.invalid.append(f"the calls {calls} have the results {results}")

    def _chat(self, exchange, calls, number):
        messages = exchange.body["messages"]
        self._must_pair(
            [one["id"] for message in messages for one in message.get("tool_calls", ())],
            [message["tool_call_id"] for message in messages if message["role"] == "tool"],
        )
        if self.name in ("ollama", "llamacpp") and "max_tokens" not in exchange.body:
            self.invalid.append("it would ignore a limit by any name but max_tokens")
        # Open models repeat their ids.
        made = [
            {"id": "call_0", "type": "function", "function": {"name": one.name, "arguments": json.dumps(one.arguments)}}
            for one in calls
        ]
        message = {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": made or None}
        return {
            "id": number,
            "object": "chat.completion",
            "created": 1,
            "model": exchange.body["model"],
            "provider": "Fake",
            "choices": [
                {
                    "index": 0,
                    "message": message,
                    "finish_reason": "tool_calls" if calls else "stop",
                    "native_finish_reason": "stop",
                }
            ],
            "usage": {"prompt_tokens": exchange.tokens, "completion_tokens": 50, "total_tokens": exchange.tokens + 50},
        }

    def _responses(self, exchange, calls, number):
        items = exchange.body["input"]
        self._must_pair(
            *(
                [one["call_id"] for one in items if one.get("type") == kind]
                for kind in ("function_call", "function_call_output")
            )
        )
        for item, following in itertools.zip_longest(items, items[1:], fillvalue={}):
            if item.get("type") == "reasoning" and not following.get("id", "").startswith(("fc_", "msg_")):
                self.invalid.append("a reasoning item came without its required following item")
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "x"}]
        for index, one in enumerate(calls):
            names = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}", "name": one.name}
            output.append({"type": "function_call", **names, "arguments": json.dumps(one.arguments)})
        usage = {"input_tokens": exchange.tokens, "output_tokens": 50, "total_tokens": exchange.tokens + 50}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": exchange.body["model"],
            "status": "completed",
            "output": output,
            "usage": usage,
        }

    def _google(self, exchange, calls, number):
        parts = [part for content in exchange.body["contents"] for part in content["parts"]]
        self._must_pair(
            *([part[kind]["id"] for part in parts if kind in part] for kind in ("functionCall", "functionResponse"))
        )
        made = [
            {"functionCall": {"name": one.name, "args": one.arguments}, "thoughtSignature": "c2ln"} for one in calls
        ]
        content = {"role": "model", "parts": made or [{"text": "Hm.", "thought": True}]}
        usage = {"promptTokenCount": exchange.tokens, "candidatesTokenCount": 50}
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}

    def _bedrock(self, exchange, calls, number):
        blocks = [block for message in exchange.body["messages"] for block in message["content"]]
        self._must_pair(
            *([block[kind]["toolUseId"] for block in blocks if kind in block] for kind in ("toolUse", "toolResult"))
        )
        content = [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "sig"}}}]
        content += [
            {"toolUse": {"toolUseId": f"tooluse_{number}_{index}", "name": call.name, "input": call.arguments}}
            for index, call in enumerate(calls)
        ]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {"inputTokens": exchange.tokens, "outputTokens": 50, "totalTokens": exchange.tokens + 50},
        }

    def _anthropic(self, exchange, calls, number):
        body = exchange.body
        blocks = [block for message in body["messages"] for block in message["content"]]
        self._must_pair(
            [one["id"] for one in blocks if one["type"] == "tool_use"],
            [one["tool_use_id"] for one in blocks if one["type"] == "tool_result"],
        )
        system = body["system"] if isinstance(body.get("system"), list) else [{"text": body.get("system")}]
        self._use_cache(exchange, [*body.get("tools", ()), *system, *blocks])
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "sig"}]
        content += [
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": one.name, "input": one.arguments}
            for index, one in enumerate(calls)
        ]
        usage = {
            "input_tokens": exchange.tokens - exchange.cached - exchange.written,
            "cache_read_input_tokens": exchange.cached,
            "cache_creation_input_tokens": exchange.written,
            "output_tokens": 50,
        }
        ending = "tool_use" if calls else "end_turn"
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": ending,
            "usage": usage,
        }

    def _use_cache(self, exchange, blocks):
        """Anthropic caches only up to a block that is marked, or all of a request that is marked as a whole."""
        prefix, exchange.tokens, marked, cache = 0, 0, 0, set(self._cache)
        for block in blocks:
            text = json.dumps({key: value for key, value in block.items() if key != "cache_control"})
            prefix, exchange.tokens = hash((prefix, text)), exchange.tokens + len(text) // 4
            if "cache_control" in block or (block is blocks[-1] and "cache_control" in exchange.body):
                marked = exchange.tokens
                self._cache.add(prefix)
            if prefix in cache:
                exchange.cached = exchange.tokens
        exchange.written = max(0, marked - exchange.cached)


def _anthropics_complaint(body):
    """Returns why Anthropic refuses a request's tools or pictures, if it does."""
    for place, tool in enumerate(body.get("tools", ())):
        if tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"}:
            return f"tools.{place}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top"
        if any(" " in name for name in tool["input_schema"].get("properties", ())):
            return f"tools.{place}.custom.input_schema.properties: Property keys should match pattern"
    sources = [block["source"] for message in body["messages"] for block in message["content"] if "source" in block]
    for source in sources:
        picture = Image.open(io.BytesIO(base64.b64decode(source["data"])))
        if picture.get_format_mimetype() != source["media_type"]:
            return f"Image does not match the provided media type {source['media_type']}"
        if max(picture.size) > (2000 if len(sources) > 20 else 8000):
            return "At least one of the image dimensions exceed max allowed size"
        if len(source["data"]) > 5 * 2**20:
            return "image exceeds 5 MB maximum"
    return None

"""Stores the alerts of a request. Whoever holds a hook's secret can raise an alert in that hook's room."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from superagent.config.sources.webhook import WebhookSettings
from superagent.connectors.records import CheckResult
from superagent.connectors.sources.base import Accept, Cursor, NoWebhook, Source
from superagent.connectors.sources.webhook import formats
from superagent.connectors.sources.webhook.authentication import authenticate
from superagent.util.clock import Clock
from superagent.util.credentials import optional_secret
from superagent.util.errors import Problem

_SHORTEST_SECRET = 16
_REMEDY = "Set it to the output of `openssl rand -hex 32`."


class WebhookSource(Source):
    def __init__(self, settings: WebhookSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        # There is nothing to listen to, but this is how a missing secret reaches the health report.
        for variable in self._settings.hooks.values():
            if not optional_secret(variable):
                raise Problem(f"{variable} is not set. {_REMEDY}")

    async def webhook(self, headers: Mapping[str, str], body: bytes, accept: Accept) -> dict[str, Any]:
        hook, scheme = authenticate(headers, body, self._secrets())
        triggers = formats.read(body, self._settings.source_name, hook, scheme)
        now = datetime.fromtimestamp(self._clock.now(), UTC)
        await accept([replace(trigger, time=now) for trigger in triggers])
        return {"key": triggers[0].key}

    async def check(self) -> list[CheckResult]:
        return [self._check(hook, variable) for hook, variable in self._settings.hooks.items()]

    def _check(self, hook: str, variable: str) -> CheckResult:
        secret = optional_secret(variable)
        if not secret:
            return CheckResult(False, f"{variable} is not set. {_REMEDY}")
        if len(secret) < _SHORTEST_SECRET:
            return CheckResult(False, f"{variable} is short enough to guess. {_REMEDY}")
        if (first := next(name for name, other in self._secrets().items() if other == secret)) != hook:
            return CheckResult(False, f"The hooks {first} and {hook} share the secret in {variable}. {_REMEDY}")
        return CheckResult(True, f"Requests signed with {variable} reach {self._settings.qualified(hook)}.")

    def _secrets(self) -> dict[str, str]:
        secrets = {hook: secret for hook, name in self._settings.hooks.items() if (secret := optional_secret(name))}
        if not secrets:
            raise NoWebhook
        return secrets

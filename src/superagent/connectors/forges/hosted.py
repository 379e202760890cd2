"""Implements the Source of a hosted forge. It always polls, and webhooks only deliver the same Triggers sooner."""

import hashlib
import hmac
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar
from urllib.parse import parse_qs

from superagent.config.sources.forges import ForgeSettings
from superagent.connectors.forges.api import GONE, Api, explain
from superagent.connectors.forges.base import Forge, ForgeSource
from superagent.connectors.forges.parser import MALFORMED, Json, Parser, dropped
from superagent.connectors.forges.polling import Poller
from superagent.connectors.forges.repository import HostedRepository
from superagent.connectors.records import CheckResult, Message, Reaction
from superagent.connectors.sources.base import (
    Accept,
    BadPayload,
    BadSignature,
    Cursor,
    NoWebhook,
    Rejected,
    Undeliverable,
)
from superagent.util.credentials import describe, optional_secret


class HostedSource(ForgeSource):
    event_header: ClassVar[str]
    proof_header: ClassVar[str]
    """A webhook proves with this header that it comes from the forge."""

    def __init__(self, settings: ForgeSettings, api: Api, repositories: Sequence[HostedRepository[Any, Any]]) -> None:
        self.name = settings.source_name
        self._settings = settings
        self._api = api
        self._made_at = api.clock.now()
        self._repositories = {repository.name.lower(): repository for repository in repositories}
        self._secret_variable = settings.variable("WEBHOOK_SECRET")

    def forge(self, repository: str) -> Forge:
        return self._repository(repository)

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        if self._repositories:
            await (await self._poller(cursor, accept)).forever()

    async def poll(self, cursor: Cursor | None, accept: Accept) -> None:
        """Reads every repository once."""
        await (await self._poller(cursor, accept)).once()

    async def webhook(self, headers: Mapping[str, str], body: bytes, accept: Accept) -> dict[str, Any]:
        if not (secret := optional_secret(self._secret_variable)):
            raise NoWebhook
        expected = self._expected_proof(secret, body)
        given = headers.get(self.proof_header, "")
        if not hmac.compare_digest(expected.encode(), given.encode(errors="replace")):
            raise BadSignature
        with _reading_payload():
            event_name = headers[self.event_header]
            payload = _payload(body)
            name = self._repository_named_in(payload)
            repository = self._repositories.get(name.lower())
        if repository:
            parser: Parser = await repository.parser()
            with _reading_payload():
                event = parser.event(event_name, payload)
            try:
                found = await repository.resolve(event)
            except Rejected as error:
                if error.code not in GONE:
                    raise
                found = [parser.unreadable(f"the subject of this {event_name} event", "it no longer exists", payload)]
            triggers = [await repository.complete(trigger) for trigger in found] or [
                dropped(self.name, repository.name, payload, f"this {event_name} event changes nothing that is watched")
            ]
        else:
            reason = f"{name} is not a configured repository" if name else f"this {event_name} event has no repository"
            with _reading_payload():
                triggers = [dropped(self.name, name or "-", payload, reason)]
        await accept(triggers)
        return {"triggers": len(triggers)}

    async def send(self, message: Message, uncertain: bool) -> str:
        return await self._repository(message.room.partition(":")[2]).send(message, uncertain)

    async def edit(self, sent: str, message: Message) -> None:
        await self._repository(message.room.partition(":")[2]).set_comment(message.thread, message.key, message.text)

    async def react(self, reaction: Reaction) -> None:
        await self._repository(reaction.room.partition(":")[2]).react(reaction.address)

    async def who_has_left(self, room: str, accounts: Sequence[str]) -> list[str]:
        repository = self._repositories.get(room.partition(":")[2].lower())
        return await repository.former_writers(accounts) if repository else []

    async def check(self) -> list[CheckResult]:
        try:
            results = [CheckResult(True, f"Signed in to {self._api.title} as {await self._api.login()}.")]
        except Rejected as error:
            refusal = f"{self._api.title} answered {error.code} when asked who the agent is"
            return [CheckResult(False, f"{refusal}. Check sources.{self.name}.api_url and the token's scopes.")]
        except Exception as error:
            return [CheckResult(False, explain(error))]
        for repository in self._repositories.values():
            try:
                results += await repository.check()
            except Exception as error:
                results.append(CheckResult(False, f"{repository.name}: {explain(error)}"))
        if not optional_secret(self._secret_variable):
            results.append(CheckResult(True, f"Polling only: webhooks need {self._secret_variable}."))
        return results

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _poller(self, cursor: Cursor | None, accept: Accept) -> Poller:
        poller = Poller(self._settings, self._api, accept)
        await poller.begin(list(self._repositories.values()), cursor or {}, self._made_at)
        return poller

    def _expected_proof(self, secret: str, body: bytes) -> str:
        return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()

    def _repository_named_in(self, payload: Json) -> str:
        return str((payload.get("repository") or {}).get("full_name", ""))

    def _repository(self, name: str) -> HostedRepository[Any, Any]:
        if repository := self._repositories.get(name.lower()):
            return repository
        raise Undeliverable(f"{name} is not a configured {self._api.title} repository")


def _payload(body: bytes) -> Json:
    # GitHub and Gitea can be set to send the JSON inside a form, and on GitHub that is the default.
    payload: Json = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    return payload


@contextmanager
def _reading_payload() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise BadPayload(
            f"The body is not an event of this forge ({describe(error)}). Check the webhook's type."
        ) from error

"""The round trips of `superagent doctor --live`, which people can see and which cost a little."""

import time
import uuid
from collections.abc import Sequence
from email.utils import parseaddr

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.config.sources import source_of
from superagent.connectors.forges.base import ForgeSource, Identity
from superagent.connectors.records import CheckResult, Message
from superagent.connectors.sources.registry import Sources
from superagent.execution.git import AUTHOR, GitFailed, PushRefused
from superagent.execution.repositories import OWN_BRANCHES
from superagent.onboarding.model_checks import LONG_PROMPT_TOKENS
from superagent.trials import workbench
from superagent.util.errors import Problem

_TEXT = "This is a test by `superagent doctor --live`. It needs no answer."


def plan(settings: Settings, rooms: Sequence[str]) -> list[str]:
    return [
        f"send each model up to three prompts of {LONG_PROMPT_TOKENS:,} tokens, to see a cache hit",
        *(f"post a test message in {room}, and look for it there" for room in rooms),
        *(f"push a branch {OWN_BRANCHES}doctor-... to {repo.name}, and remove it" for repo in settings.repos),
    ]


async def send_and_find(sources: Sources, room_and_thread: str) -> list[CheckResult]:
    """Finds the message as a retry would. Listening for it would take other messages away from a running service."""
    source = sources[source_of(room_and_thread)]
    is_forge = isinstance(source, ForgeSource)
    room, _, thread = room_and_thread.partition("#") if is_forge else (room_and_thread, "", "")
    if is_forge and not thread:
        raise Problem(f"Name an issue to write on, as {room}#12.")
    message = Message(key=uuid.uuid4().hex, room=room, thread=thread, text=_TEXT, created=time.time())
    key = await source.send(message, uncertain=False)
    if not source.finds_what_it_sent:
        return [CheckResult(True, "A message was sent. This service cannot give it back, so look for it yourself.")]
    if await source.send(message, uncertain=True) != key:
        return [CheckResult(False, "A message was sent, but not found again. Check that it may read the history.")]
    return [CheckResult(True, "A message was sent, and found again.")]


async def push_and_remove(settings: Settings, repo: Repo) -> list[CheckResult]:
    async with workbench.set_up(settings) as bench:
        repository = bench.repository(repo)
        branch = f"{OWN_BRANCHES}doctor-{uuid.uuid4().hex[:6]}"
        mirror = repository.mirror
        base = await repository.fetch(await repository.base_branch())
        author = Identity(*parseaddr(repo.author)) if repo.author else await repository.forge.identity(None) or AUTHOR
        tree = await mirror.resolve(f"{base}^{{tree}}")
        try:
            await repository.push(
                await mirror.commit(tree, [base], _TEXT, time.time(), author, repo.signing_key), branch
            )
        except (GitFailed, PushRefused) as error:
            raise Problem(f"{error} Check the token's rights, the branch rules and signing_key.") from None
        try:
            await repository.remove_branch(branch)
        except (GitFailed, PushRefused) as error:
            return [CheckResult(True, f"{branch} was pushed. Remove it yourself, as that was refused: {error}")]
    return [CheckResult(True, f"{branch} was pushed and removed.")]

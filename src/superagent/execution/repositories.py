"""Each configured repository with its Forge and its mirror."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.config.sources import source_of
from superagent.connectors.forges.base import Forge, ForgeSource, Remote
from superagent.connectors.forges.plain import PlainGit
from superagent.connectors.sources.base import Source
from superagent.execution import contents
from superagent.execution.contents import Contents
from superagent.execution.git import CredentialsRefused, GitFailed, Mirror, PushRefused
from superagent.execution.procedure import Interrupted
from superagent.util.clock import Clock
from superagent.util.concurrency import in_background
from superagent.util.credentials import describe
from superagent.util.errors import Problem

log = logging.getLogger(__name__)
T = TypeVar("T")
OWN_BRANCHES = "superagent/"
_MOST_OPEN_WORK = 200
_SECONDS_BETWEEN_LOOKS = 30
_LOOKS_AT_ONCE = 4
_TURN_SECONDS = 3
_LOOK_SECONDS = 30
_OTHER_OWN_BRANCH = re.compile(r"superagent-\d+-(?:[a-z0-9]+-)*[0-9a-f]{4}")


def is_own_branch(name: str) -> bool:
    return name.startswith(OWN_BRANCHES) or bool(_OTHER_OWN_BRANCH.fullmatch(name))


def other_name(branch: str) -> str:
    """Returns the name that one of our branches gets where a branch called `superagent` is in its way."""
    return branch.replace("/", "-")


class Unreachable(Interrupted):
    """The repository cannot be read, perhaps only for a moment."""


class NoSuchBranch(Problem):
    pass


class Repository:
    def __init__(
        self, settings: Repo, room: str | None, folder: Path, source: Callable[[str], Source], turns: asyncio.Semaphore
    ) -> None:
        """All repositories share the `turns` to be looked at."""
        self.settings = settings
        self.room = room
        self.key = settings.key
        self.mirror = Mirror(folder / f"{self.key}-{settings.name}.git")
        self.fault: str | None = None
        """Why it could not be read at the last look. It is empty if it could, and None before the first look."""
        self.wanted = asyncio.Event()
        self._source = source
        self._turns = turns

    @property
    def forge(self) -> Forge:
        if self.room is None:
            return PlainGit(self.settings.url)
        source = self._source(source_of(self.room))
        assert isinstance(source, ForgeSource)
        return source.forge(self.room.partition(":")[2])

    def update(self, settings: Repo, room: str | None) -> None:
        if (settings, room) != (self.settings, self.room):
            self.settings = settings
            self.room = room
            self.wanted.set()

    async def watch(self, clock: Clock) -> None:
        """Looks whether the repository can be read: at once, and then at most twice a minute while that is `wanted`."""
        while True:
            await self._turns.acquire()
            async with in_background(self._look()) as (look,):
                try:
                    await asyncio.wait([look], timeout=_TURN_SECONDS)
                finally:
                    self._turns.release()  # A slow repository goes on beside the others, and holds up none.
                fault = await look
            if fault and fault != self.fault:
                log.warning("%s", fault)
            self.fault = fault
            self.wanted.clear()
            await clock.sleep(_SECONDS_BETWEEN_LOOKS)
            await self.wanted.wait()

    async def default_branch(self) -> str:
        try:
            return await self._at_remote(self.mirror.default_branch)
        except GitFailed as error:
            raise self._unreachable(error) from None

    async def base_branch(self) -> str:
        return self.settings.base or await self.default_branch()

    async def branches(self, *patterns: str) -> dict[str, str]:
        try:
            return await self._at_remote(lambda remote: self.mirror.branches(remote, *patterns))
        except GitFailed as error:
            raise self._unreachable(error) from None

    async def fetch(self, branch_or_ref: str) -> str:
        ref = branch_or_ref if branch_or_ref.startswith("refs/") else f"refs/heads/{branch_or_ref}"
        try:
            return await self._at_remote(lambda remote: self.mirror.fetch(remote, ref))
        except GitFailed as error:
            if "couldn't find remote ref" in str(error):
                raise NoSuchBranch(f"The repository {self.settings.name} has no branch {branch_or_ref}.") from None
            raise self._unreachable(error) from None

    async def open_work(self, base: str, since: float) -> dict[str, str]:
        """Returns the tips of open pull requests and of people's recent unmerged branches, each by its URL or name."""
        pulls = await self.forge.open_heads()
        try:
            tips = await self._at_remote(lambda remote: self.mirror.fetch_branches(remote, pulls, base))
        except GitFailed as error:
            raise self._unreachable(error) from None
        own = {commit for ref, commit, _ in tips if is_own_branch(ref.removeprefix("refs/heads/"))}
        found = {
            pulls.get(ref) or f"The branch {ref.removeprefix('refs/heads/')}": commit
            for ref, commit, time in tips
            if commit not in own and (ref in pulls or (ref.startswith("refs/heads/") and time > since))
        }
        return dict(list(found.items())[:_MOST_OPEN_WORK])

    async def contents(self, commit: str, reviewed: str) -> Contents:
        """Fetches the submodules and LFS files of a commit. The `reviewed` commit says where submodules are."""
        return await self._at_remote(lambda remote: contents.fetch(self.mirror, remote, commit, reviewed))

    async def push(self, commit: str, branch: str, expected: str = "") -> None:
        """Pushes a commit, if the branch is still at `expected`. Only our own branches can lose commits by that."""
        if branch in (self.settings.base, await self.default_branch()):
            raise PushRefused(f"{branch} is the repository's base or default branch")
        if expected and not is_own_branch(branch) and not await self.mirror.is_ancestor(expected, commit):
            raise PushRefused(f"{branch} is not the agent's own branch, so it cannot be rewritten")
        await self._at_remote(lambda remote: self.mirror.push(remote, commit, branch, expected))

    async def remove_branch(self, branch: str) -> None:
        assert branch.startswith(OWN_BRANCHES)
        await self.push("", branch)

    async def _look(self) -> str:
        """Returns why the repository cannot be read, or nothing if it can."""
        base = self.settings.base
        try:
            async with asyncio.timeout(_LOOK_SECONDS):
                has_base = await (self.branches(base) if base else self.default_branch())
        except TimeoutError:
            return f"The repository {self.settings.name} has not answered in {_LOOK_SECONDS} seconds."
        except Exception as error:
            return describe(error)
        return "" if has_base else f"The repository {self.settings.name} has no branch {base}."

    async def _at_remote(self, work: Callable[[Remote], Awaitable[T]]) -> T:
        try:
            return await work(await self.forge.remote())
        except CredentialsRefused:  # An App's token can be revoked before it expires.
            self.forge.drop_credentials()
            return await work(await self.forge.remote())

    def _unreachable(self, error: GitFailed) -> Unreachable:
        return Unreachable(
            f"Cannot read the repository {self.settings.name}: {error.cause}. Check its url, base and credentials."
        )


class Repositories:
    def __init__(self, settings: Settings, folder: Path, source: Callable[[str], Source]) -> None:
        self.folder = folder
        self.all: dict[str, Repository] = {}
        self._by_former_name: dict[str, Repository] = {}
        """A Job that began before its repository was renamed goes on under the old name."""
        self._source = source
        self._turns = asyncio.Semaphore(_LOOKS_AT_ONCE)
        self.follow(settings)

    def follow(self, settings: Settings) -> None:
        """Keeps each repository whose URL is the same, even under another name, and with it its mirror."""
        names = {repo.name for repo in settings.repos}
        unnamed = {repository.settings.url: repository for name, repository in self.all.items() if name not in names}
        current = {}
        for repo in settings.repos:
            room = settings.forge_room(repo)
            kept = self.all.get(repo.name) or unnamed.pop(repo.url, None)
            if kept and kept.settings.url == repo.url:
                kept.update(repo, room)
                current[repo.name] = kept
            else:
                current[repo.name] = Repository(repo, room, self.folder, self._source, self._turns)
        in_use = set(current.values())
        earlier = self._by_former_name | self.all
        self._by_former_name = {name: repository for name, repository in earlier.items() if repository in in_use}
        self.all = current

    def look_again(self) -> None:
        for repository in self.all.values():
            repository.wanted.set()

    def __getitem__(self, name: str) -> Repository:
        repository = self.all.get(name) or self._by_former_name.get(name)
        if not repository:
            raise Problem(f"The repository {name} is no longer in the settings. Put it back to go on with it.")
        return repository

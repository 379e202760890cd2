"""Checkouts of a repository on a Machine, and the means to fill them and to run commands in them."""

import asyncio
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from superagent.config import repo_file
from superagent.config.repos import Environment, Repo
from superagent.config.repos import Service as ServiceSettings
from superagent.config.settings import Limits
from superagent.execution.contents import Contents
from superagent.execution.git import IDENTITY
from superagent.execution.procedure import Output, Procedure
from superagent.execution.repositories import Repositories, Repository
from superagent.machine.protocol import Ending, Service
from superagent.util.errors import Refused
from superagent.util.text import clip, encodable

WORK, PROOF = "work", "proof"
_PLUMBING_SECONDS = 1800
_NO_REPO = Repo(name="none", url=".")
_GIT_ENV = {**IDENTITY, "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_CONFIG_NOSYSTEM": "1", "PAGER": "cat"}
_ENTER = 'cd "${IN_PLACE:-repo}" || exit 125; '
# uv would otherwise keep a package whose compiled parts are out of date.
_AGAIN = {"UV_REINSTALL": "1"}


class Access(Enum):
    """What a command may reach."""

    TASK = auto()
    """It runs in the sandbox of its Task or Proof, and reaches `allow_hosts`."""
    SETUP = auto()
    """It is the base's `setup`, which has the network and the secrets of `setup_env`."""
    UPDATE = auto()
    """It is the same, on top of the build of an earlier base."""
    REBUILD = auto()
    """It is `setup` with a Worker's change, which reaches `allow_hosts` and has none of those secrets."""


@cache
def script(name: str) -> str:
    return (files(__package__) / "scripts" / f"{name}.sh").read_text()


class Site:
    def __init__(
        self, execution: Procedure, name: str, repositories: Repositories, repo_name: str | None, limits: Limits
    ) -> None:
        self.execution = execution
        self.name = name
        self.repo_file = ""
        """The text of the `.superagent.toml` that is in force."""
        self.in_place = ""
        """The owner's folder that stands in for the checkout `WORK`, if there is one."""
        self.allowed_hosts: tuple[str, ...] = ()
        """What its commands may reach besides the repository's `allow_hosts`."""
        self.contents: dict[str, Contents] = {}
        """What belongs to each commit that has been sent."""
        self.hosts_of_setup: set[str] | None = None
        """If it is given a set, `setup` goes through the proxy, which adds the hosts that it uses."""
        self.which = WORK
        """The checkout that commands run in, unless they name another."""
        self.shown_to_scripts: dict[str, str] = {}
        """The areas that all scripts in the checkout `PROOF` can read, so that they share one sandbox."""
        self._repositories = repositories
        self._repo_name = repo_name
        self._limits = limits

    @property
    def repository(self) -> Repository:
        return self._repositories[self._repo_name or ""]

    @property
    def repo(self) -> Repo:
        """The operator's settings for the repository, completed by its own file."""
        return repo_file.apply(self.repository.settings, self.repo_file) if self._repo_name else _NO_REPO

    async def read_repo_file(self, base: str) -> tuple[str, ...]:
        """Puts the base's `.superagent.toml` in force, and returns the warnings about it."""
        self.repo_file = encodable(await self.repository.mirror.text(base, repo_file.NAME))
        return repo_file.parse(self.repo_file).warnings

    def area(self, which: str) -> str:
        return f"tasks/{self.name}/{which}"

    async def shell(
        self,
        step: str,
        command: str,
        *,
        which: str = "",
        stdin: str = "",
        env: dict[str, str] | None = None,
        access: Access = Access.TASK,
        with_services: bool = False,
        seconds: float | None = None,
    ) -> Output:
        """Runs a model's or a repository's command in a checkout."""
        repo = self.repo
        which = which or self.which
        trusted = access in (Access.SETUP, Access.UPDATE)
        installs = access is not Access.TASK
        values = {**_GIT_ENV, **(_AGAIN if installs and access is not Access.SETUP else {})}
        output = await self.execution.run(
            step,
            script=_ENTER + command,
            stdin=stdin,
            timeout=seconds or repo.timeout_seconds,
            env={**values, **repo.env_values, **(_values(repo.setup_env) if installs else {}), **(env or {})},
            inherit=[*_names(repo.env), *(_names(repo.setup_env) if trusted else ())],
            note_hosts=trusted and self.hosts_of_setup is not None,
            sandbox="" if installs else self._shared_sandbox(which),
            services=[_for_the_machine(service) for service in repo.services] if with_services else [],
            image=repo.image,
            **self._surroundings(which) | ({"network": True, "keep_tmp": False} if trusted else {}),
        )
        if trusted and self.hosts_of_setup is not None:
            self.hosts_of_setup.update(output.hosts)
        return output

    async def image_digest(self, step: str, which: str) -> str:
        """Has the Machine get the repository's image, and returns its digest. Without an image it returns nothing."""
        if not self.repo.image:
            return ""
        output = await self.execution.run(
            step, area=self.area(which), image=self.repo.image, script='echo "$IMAGE_DIGEST"', timeout=_PLUMBING_SECONDS
        )
        if not output.ok:
            raise output.problem(output.text.strip() or output.status)
        return output.text.strip()

    async def run_script(
        self, step: str, area: str, *scripts: str, reads: dict[str, str] | None = None, stdin: str = "", **env: str
    ) -> Output:
        """Runs scripts from `scripts/`. Exit code 3 raises `Refused` with their output, and any other `Problem`."""
        in_work = area == self.area(WORK)
        if in_work and not reads:
            place = self._surroundings(WORK) | {"sandbox": self.name}
        else:
            usual = {} if area.startswith("repos/") else self._mirror()
            usual |= self.shown_to_scripts if area == self.area(PROOF) else {}
            sandbox = self.execution.sandbox_for_scripts()
            place = {"area": area, "reads": usual | (reads or {}), "keep_tmp": in_work, "sandbox": sandbox}
        output = await self.execution.run(
            step,
            script="\n".join(['set -eu; export GIT_CEILING_DIRECTORIES="$AREA"', *map(script, scripts)]),
            stdin=stdin,
            timeout=_PLUMBING_SECONDS,
            env={**_GIT_ENV, "GIT_CONFIG_GLOBAL": "/dev/null", **env},
            **place,
        )
        if output.ending == Ending.EXITED and output.code == 3:
            raise Refused(clip(output.text.strip(), 3000))
        if not output.ok:
            raise output.problem(f"The step {step} failed. {output.status} {clip(output.text.strip(), 1500)}")
        return output

    async def send(self, step: str, commits: Iterable[str], reviewed: str) -> None:
        """Brings commits, with their tags, submodules and LFS files, from the server's mirror to the Machine's."""
        execution = self.execution
        mirror = self.repository.mirror
        area = self._mirror()["MIRROR"]
        objects = set[str]()
        large = set[str]()
        for commit in commits:
            if commit not in self.contents:
                self.contents[commit] = await self.repository.contents(commit, reviewed)
            found = self.contents[commit]
            objects |= {commit, *found.tags.values(), *(submodule.commit for submodule in found.submodules)}
            large |= found.lfs_objects
        async with execution.locks[area]:
            asking = "".join(f"{id}\n" for id in objects | large)
            lines = (await self.run_script(f"{step}-ask", area, "mirror-lacks", stdin=asking)).text.splitlines()
            lacks, has = ({line.split()[1] for line in lines if line.startswith(word)} for word in ("lacks ", "has "))
            if not lacks:
                return
            name = f"{execution.key}-{step}"
            if not await execution.has_started(f"{step}-take"):
                with tempfile.TemporaryDirectory() as folder:
                    if lacks & objects:
                        await mirror.bundle(Path(folder, f"{name}.bundle"), lacks & objects, has)
                    if lacks & large:
                        await asyncio.to_thread(
                            _archive, Path(folder, f"{name}.tar"), map(mirror.lfs_file, lacks & large)
                        )
                    for file in Path(folder).iterdir():
                        with file.open("rb") as source:
                            await execution.put(area, file.name, source)
            await self.run_script(
                f"{step}-take", area, "mirror-take", stdin="\n".join(lacks & objects) + "\n", NAME=name
            )

    async def clone(self, step: str, which: str, commit: str) -> None:
        """Replaces a checkout by a new one of a commit that was sent."""
        await self.move(f"{step}-clone", which, commit, before=("empty", "clone"))

    async def move(self, step: str, which: str, commit: str, force: bool = False, before: Sequence[str] = ()) -> None:
        """Brings a checkout to a commit that was sent. With `force`, what `setup` changed in tracked files is lost."""
        await self.run_script(
            f"{step}-move",
            self.area(which),
            *(*before, "contents", "move"),
            stdin="".join(f"{tag} {ref}\n" for ref, tag in self.contents[commit].tags.items()),
            COMMIT=commit,
            FORCE="yes" * force,
            SUBMODULES=self.submodule_lines(commit),
        )

    def submodule_lines(self, commit: str) -> str:
        return "\n".join("\t".join(astuple(submodule)) for submodule in self.contents[commit].submodules)

    async def free(self) -> None:
        """Deletes all of its folders."""
        await self.execution.machine.remove(self.name)

    def _surroundings(self, which: str) -> dict[str, Any]:
        """Returns what a command in a checkout can reach. Only commands that agree in this can share a sandbox."""
        repo = self.repo
        limits = self._limits
        return {
            "area": self.area(which),
            "reads": self._mirror(),
            "mounts": [str(mount) for mount in repo.mounts],
            "network": repo.network,
            "allow_hosts": [*repo.allow_hosts, *self.allowed_hosts],
            "keep_tmp": which == WORK,
            "in_place": self.in_place if which == WORK else "",
            "memory_mb": repo.memory_mb or limits.memory_mb,
            "disk_mb": repo.disk_mb or limits.disk_mb,
        }

    def _shared_sandbox(self, which: str) -> str:
        """A Worker's commands share a sandbox, and so do a Proof's. Each of the Reviewer's has its own."""
        if which == WORK:
            return self.name
        return "" if self.which == PROOF else self.execution.key

    def _mirror(self) -> dict[str, str]:
        return {"MIRROR": f"repos/{self.repository.key}"} if self._repo_name else {}


def _for_the_machine(service: ServiceSettings) -> Service:
    plain = Service(**service.model_dump())
    return plain if service.image else replace(plain, command=_ENTER + plain.command, ready=_ENTER + plain.ready)


def _values(environment: Environment) -> dict[str, str]:
    return environment if isinstance(environment, dict) else {}


def _names(environment: Environment) -> list[str]:
    return environment if isinstance(environment, list) else []


def _archive(archive: Path, members: Iterable[Path]) -> None:
    with tarfile.open(archive, "w") as tar:
        for member in members:
            tar.add(member, member.name)

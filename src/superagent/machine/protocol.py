"""What the server asks of a Machine. Everything here can cross a wire.

A Machine keeps folders called areas. A command can write to one area, and read the others that it names.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Protocol

VERSION = 3
"""It rises with every release that changes a call or a script's needs. A daemon of another one is told to upgrade."""
CHUNK_BYTES = 1 << 20
MAX_OUTPUT_BYTES = 20_000_000
MAX_PROCESSES = 512


class Ending(StrEnum):
    EXITED = auto()
    TIMEOUT = auto()
    STOPPED = auto()
    INTERRUPTED = auto()
    TOO_MUCH_OUTPUT = auto()
    TOO_MANY_PROCESSES = auto()
    TOO_MUCH_MEMORY = auto()
    TOO_MUCH_DISK = auto()
    DISK_NEARLY_FULL = auto()


class Denied(Exception):
    """The Machine will not do this. The text names the cause and the remedy."""


@dataclass(frozen=True, kw_only=True)
class Service:
    """A server that runs beside the commands of one sandbox."""

    name: str
    image: str = ""
    command: str = ""
    """Without one, its image's own program runs."""
    env: dict[str, str] = field(default_factory=dict)
    ready: str = ""
    """A command that succeeds once the server can be used. Without one, its image's port must take a connection."""
    ready_seconds: float


@dataclass(frozen=True, kw_only=True)
class Command:
    id: str
    """It has the form `job/step`. A Machine runs each id at most once."""
    area: str
    """The script starts there, and has its path in `$AREA`."""
    script: str
    timeout: float
    stdin: str = ""
    reads: dict[str, str] = field(default_factory=dict)
    """Variables to set to the paths of other areas, or of the owner's folders as `@name`."""
    env: dict[str, str] = field(default_factory=dict)
    inherit: list[str] = field(default_factory=list)
    """Variables to pass on from the Machine's own environment."""
    image: str = ""
    """The container image that is its root, in place of the Machine's own programs."""
    mounts: list[str] = field(default_factory=list)
    network: bool = False
    keep_tmp: bool = False
    """Whether it shares `/tmp` with the area's other commands."""
    in_place: str = ""
    """The owner's folder that it may write to, at `$IN_PLACE`, if the owner allows that."""
    sandbox: str = ""
    """Commands with the same name share one sandbox until `close`. Without a name, a command has one to itself."""
    services: list[Service] = field(default_factory=list)
    """The servers that must run in its sandbox. Its output begins with a notice for each that does not."""
    allow_hosts: list[str] = field(default_factory=list)
    note_hosts: bool = False
    """Whether a command that has the network is sent through the proxy all the same, to learn which hosts it uses."""
    memory_mb: int = 0
    disk_mb: int = 0
    """This and `memory_mb` hold for all commands of the area's Task together. Zero sets no limit."""


@dataclass(frozen=True)
class Progress:
    output: bytes
    """The output from the offset that was asked for, up to `CHUNK_BYTES`."""
    size: int
    ending: Ending | None
    code: int = 0
    hosts: dict[str, bool] = field(default_factory=dict)
    """Once it has ended: the hosts that the proxy was asked for, each with whether it was allowed."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    identity: str
    """Names its state folder, which holds its Workspaces and its record of what it has run."""
    sandbox: str
    fixed_paths: bool
    """Every area has the same path as seen from inside, so one can be copied to another with its virtualenv."""
    network: bool = True
    folders: list[str] = field(default_factory=list)
    in_place: bool = False
    browser: bool = False


class Executor(Protocol):
    """Runs commands and keeps files for one Machine, in this process or at the other end of a connection."""

    traits: Traits

    async def start(self, command: Command) -> None:
        """Starts a command, unless one with this id was ever started."""

    async def watch(self, id: str, offset: int, seconds: float) -> Progress | None:
        """Waits up to `seconds` for the command to end. Returns None if it was never started."""

    async def stop(self, job: str) -> None:
        """Ends the Job's commands and all their children, and returns when they are gone."""

    async def close(self, sandbox: str) -> None:
        """Closes a shared sandbox with its services, as soon as no command runs in it."""

    async def remove(self, workspace: str) -> None:
        """Ends whatever runs in a Task's areas, and deletes them."""

    async def put(self, area: str, name: str, offset: int, data: bytes) -> None: ...

    async def get(self, area: str, name: str, offset: int) -> bytes:
        """Returns up to `CHUNK_BYTES` of a file, and nothing at its end."""

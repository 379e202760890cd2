"""All settings, and the look-ups that follow from them alone."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from superagent.config.base import Section
from superagent.config.models import Models, RoleName
from superagent.config.paths import LocalPath
from superagent.config.repos import Repo, RepoDefaults
from superagent.config.sources import BUILT_IN, Sources, source_of
from superagent.config.sources.forges import ForgeSettings

OPERATOR = "operator"
WATCHDOG_ROOM = f"{BUILT_IN}:watchdog"


class Mode(StrEnum):
    """What becomes of inferred Triggers."""

    OFF = auto()
    OBSERVE = auto()
    AUTO = auto()


class Admit(StrEnum):
    """Whose messages a room takes besides those of listed people."""

    PEOPLE = auto()
    MEMBERS = auto()
    ANYONE = auto()


def _with_source(name: str) -> str:
    if not all(name.partition(":")):
        raise ValueError(f"it needs its Source in front, such as {BUILT_IN}:{name} or slack:{name}")
    return name


_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
ModeInAnyCase = Annotated[Mode, _AnyCase]
Qualified = Annotated[str, AfterValidator(_with_source)]


class Server(Section):
    listen: str = "127.0.0.1:8787"
    state_dir: LocalPath = Field(Path(".superagent"), validate_default=True)
    database_url: str = Field("", repr=False)
    run_commands: bool = True
    public_url: str = ""

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError('write it as host:port, such as "127.0.0.1:8787"')
        return listen

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def own_url(self) -> str:
        """Where the service is reached from its own machine."""
        host, port = self.address
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Router(Section):
    linger_seconds: NonNegativeFloat = 5
    patience_seconds: PositiveFloat = 60
    history_tokens: int = Field(24_000, ge=2000)
    shards: PositiveInt = 1


class Workers(Section):
    max_running: PositiveInt = 8
    max_proofs: PositiveInt = 2
    runner_lost_seconds: PositiveFloat = 300


class Watchdog(Section):
    every_seconds: PositiveFloat = 300
    room: Qualified = WATCHDOG_ROOM


class Findings(Section):
    digest_room: Qualified | None = None


class Budget(Section):
    task_usd: NonNegativeFloat = 2.0
    day_usd: NonNegativeFloat = 20.0
    task_tokens: PositiveInt = 5_000_000
    day_tokens: PositiveInt = 50_000_000


class Limits(Section):
    triggers_per_minute: PositiveInt = 600
    """The limit applies to each sender."""
    jobs_per_task: PositiveInt = 500
    proposals_per_task: PositiveInt = 12
    ci_repairs: PositiveInt = 3
    memory_mb: PositiveInt = 4096
    disk_mb: PositiveInt = 20480


class Retention(Section):
    triggers_days: PositiveFloat = 365
    transcripts_days: PositiveFloat = 30
    workspaces_days: PositiveFloat = 7


class Person(Section):
    name: str = Field(min_length=1)
    accounts: tuple[Qualified, ...] = Field(min_length=1)
    maintainer: bool = False
    timezone: ZoneInfo | None = None


class Room(Section):
    id: Qualified
    """The room's name, in which `*` stands for any text."""
    admit: Annotated[Admit, _AnyCase] = Admit.PEOPLE
    repo: str = ""
    mode: ModeInAnyCase | None = None
    private: bool | None = None


class Rule(Section):
    name: str = Field(pattern=r"^\w[\w-]*$")
    text: str = ""
    room: Qualified | None = None
    """The room that hears the result of work which a calendar reminder or an alert started."""
    approve: bool = False
    review: bool = False
    """Whether its Tasks may post a review on a pull request."""


class McpServer(Section):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9-]*$", max_length=24)
    command: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    url: str = ""
    token_env: str = ""
    client_id: str = ""
    """Names the OAuth client, where the server does not let one register itself."""
    client_secret_env: str = ""
    issuer: str = ""
    """The one authorization server to which the client's secret may be sent."""
    scope: str = ""
    quiet: bool = False
    timeout_seconds: PositiveFloat = 120

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.client_secret_env and not (self.client_id and self.issuer):
            raise ValueError("client_secret_env needs a client_id and an issuer")
        return self


class Settings(Section):
    mode: ModeInAnyCase = Mode.OBSERVE
    sandbox: Annotated[Literal["auto", "none"], _AnyCase] = "auto"
    timezone: ZoneInfo = ZoneInfo("UTC")
    server: Server
    models: Models = Models()
    router: Router = Router()
    workers: Workers = Workers()
    watchdog: Watchdog = Watchdog()
    findings: Findings = Findings()
    budget: Budget = Budget()
    limits: Limits = Limits()
    retention: Retention = Retention()
    sources: Sources = Sources({})
    people: tuple[Person, ...] = ()
    rooms: tuple[Room, ...] = ()
    repo_defaults: RepoDefaults = RepoDefaults()
    repos: tuple[Repo, ...] = ()
    rules: tuple[Rule, ...] = ()
    filters: dict[str, str] = {}
    prompts: dict[RoleName, LocalPath] = {}
    mcp: tuple[McpServer, ...] = ()

    @field_validator("repos")
    @classmethod
    def _share_the_defaults(cls, repos: tuple[Repo, ...], info: ValidationInfo) -> tuple[Repo, ...]:
        defaults = info.data.get("repo_defaults", RepoDefaults())
        return tuple(repo.with_defaults(defaults) for repo in repos)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _once("the repository", (repo.name for repo in self.repos))
        _once("the person", (person.name for person in self.people))
        _one_owner_each(self.people)
        _once("the Rule", (rule.name for rule in self.rules))
        _once("the MCP server", (server.name for server in self.mcp))
        for repo in self.repos:
            _once(f"in {repo.name}, the service", (service.name for service in repo.services))
            _once(f"in {repo.name}, the folder", (folder.path for folder in repo.all_folders))
        for room in self.rooms:
            if room.repo and not self.repo(room.repo):
                raise ValueError(f"room {room.id} names the repository {room.repo}, which no [[repos]] table has")
        return self

    def taking(self, new: Self) -> Self:
        """Returns the new settings as a running service takes them: with its own values for what needs a restart."""
        server = self.server.model_copy(update={"public_url": new.server.public_url})
        return new.model_copy(update={"server": server, "sandbox": self.sandbox})

    def differences(self, other: Self) -> list[str]:
        """Names the top-level keys, and those under `[server]`, whose values differ."""
        keys = [key for key, value in self if key != "server" and value != getattr(other, key)]
        return keys + [f"server.{key}" for key, value in self.server if value != getattr(other.server, key)]

    def person(self, account: str) -> Person | None:
        account = account.lower()
        listed = (person for person in self.people if any(own.lower() == account for own in person.accounts))
        return next(listed, _THE_OPERATOR if account in _THE_OPERATOR.accounts else None)

    def person_named(self, name: str | None) -> Person | None:
        return next((person for person in (*self.people, _THE_OPERATOR) if person.name == name), None)

    def is_maintainer(self, name: str | None) -> bool:
        person = self.person_named(name)
        return bool(person and person.maintainer)

    def timezone_of(self, name: str | None) -> ZoneInfo:
        person = self.person_named(name)
        return (person and person.timezone) or self.timezone

    def room(self, room: str) -> Room:
        if room == WATCHDOG_ROOM:
            return _MAINTAINERS_ROOM
        for table in self.rooms:
            if fnmatchcase(room.lower(), table.id.lower()):
                return table
        # While nobody is listed, whoever has the API's token may use the built-in chat.
        return _OPEN_ROOM if not self.people and source_of(room) == BUILT_IN else _PLAIN_ROOM

    def rule(self, name: str | None) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def repo(self, name: str | None) -> Repo | None:
        return next((repo for repo in self.repos if repo.name == name), None)

    def repo_of_room(self, room: str) -> Repo | None:
        """Returns the repository that the room is, or else the one that it talks about."""
        hosted = (repo for repo in self.repos if self.forge_room(repo) == room)
        return next(hosted, None) or self.repo(self.room(room).repo)

    def forge_room(self, repo: Repo) -> str | None:
        """Returns the repository's name as a room, or None if no configured forge hosts it."""
        host, path = repo.locate(repo.url)
        forges = [table for _, table in self.sources.items() if isinstance(table, ForgeSettings) and table.host == host]
        # Two forges may share a host, and differ in their port or folder.
        forges.sort(key=lambda forge: not repo.url.startswith(f"{forge.web_url}/"))
        return forges[0].qualified(forges[0].repository_name(path)) if forges else None


_THE_OPERATOR = Person(name=OPERATOR, accounts=(f"{BUILT_IN}:{OPERATOR}",), maintainer=True)
_OPEN_ROOM = Room(id="*:*", admit=Admit.MEMBERS)
_MAINTAINERS_ROOM = Room(id=WATCHDOG_ROOM, private=True)
_PLAIN_ROOM = Room(id="*:*")


def _one_owner_each(people: Iterable[Person]) -> None:
    owners: dict[str, str] = {}
    for person in people:
        for account in map(str.lower, person.accounts):
            if account in owners:
                raise ValueError(f"the account {account} is listed already, as {owners[account]}: remove one")
            owners[account] = person.name


def _once(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{what} {name} is listed twice: remove or rename one")

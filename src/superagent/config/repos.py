"""The `[[repos]]` tables, and the part of one that a repository may hold itself."""

import hashlib
import os
import posixpath
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from superagent.config.base import Section
from superagent.config.paths import LocalPath, beside_settings

_SCP_STYLE = re.compile(r"(?:[\w.-]+@)?(?P<host>[\w.-]+):(?P<path>[^/].*)")

Environment = dict[str, str] | list[str]
"""A table gives values. A list names variables to pass on from the Machine, and those are masked in output."""


def _image_name(name: str) -> str:
    if not re.fullmatch(r"(?:\w[\w.:/@-]*)?", name, re.ASCII) or "://" in name:
        raise ValueError('write it as Docker does, such as "registry.example.org/team/ci:3"')
    return name


ImageName = Annotated[str, AfterValidator(_image_name)]


class QuietLimits(Section):
    """How large a fix that nobody asked for may be."""

    lines: PositiveInt = 60
    files: PositiveInt = 3
    test_lines: PositiveInt = 200
    open_proposals: PositiveInt = 5


class Service(Section):
    """A server, such as a database, that runs beside a Worker's commands and beside each Proof."""

    name: str = Field(pattern=r"^\w[\w.-]*$", max_length=60)
    image: ImageName = ""
    command: str = ""
    env: dict[str, str] = {}
    ready: str = ""
    ready_seconds: PositiveFloat = 60

    @model_validator(mode="after")
    def _starts_something(self) -> Self:
        if not (self.command or self.image):
            raise ValueError("give it a `command`, an `image`, or both")
        return self


class Folder(Section):
    """A part of a monorepo with commands of its own, which run in it."""

    path: str
    setup: str = ""
    check: str = ""
    test: str = ""

    @field_validator("path")
    @classmethod
    def _inside(cls, path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/"))
        if path.startswith(("/", "..")):
            raise ValueError("write it as a path from the repository's root, such as packages/web")
        return path

    def holds(self, path: str) -> bool:
        return self.path == "." or f"{path}/".startswith(f"{self.path}/")

    def script(self, command: str) -> str:
        """Returns a shell command that runs `command` in this folder, and can be joined to others."""
        return f"(cd {shlex.quote(f'./{self.path}')} || exit 125\n{command}\n)"


class Suite(Section):
    """Tests that need a command of their own, which runs in the repository's root."""

    patterns: tuple[str, ...] = Field(min_length=1)
    test: str = Field(min_length=1)


def host_entry(entry: str) -> str:
    """Takes `name`, `*.name`, an address, or any of them with a port. A pasted URL counts as its host."""
    parts = urlsplit(entry.strip().lower() if "://" in entry else f"//{entry.strip().lower()}")
    if not re.fullmatch(r"[\w*.:-]+", parts.hostname or "") or parts.username or parts.port == 0:
        raise ValueError('write it as a host, such as "example.org", "*.example.org" or "10.0.0.5:8080"')
    return parts.netloc


class Commands(Section):
    """How a repository is built and tested. None of it grants anything."""

    setup: str = ""
    check: str = ""
    test: str = ""
    format: str = ""
    services: tuple[Service, ...] = ()
    folders: tuple[Folder, ...] = ()
    suites: tuple[Suite, ...] = ()
    test_patterns: tuple[str, ...] = (
        *("test/", "tests/", "__tests__/", "spec/", "test_*", "tests.py", "test.js"),
        *("*_test.*", "*_spec.*", "*.test.*", "*.spec.*", "*Test.java", "*Test.kt", "*Tests.cs", "*Tests.swift"),
        *("testing/", "testdata/", "__snapshots__/", "__fixtures__/", "*.snap", "*.test-d.ts"),
    )

    @property
    def all_folders(self) -> list[Folder]:
        """The root and then the folders, each before those inside it."""
        root = Folder(path=".", setup=self.setup, check=self.check, test=self.test)
        return [root, *sorted(self.folders, key=lambda folder: folder.path.count("/"))]

    @property
    def set_up_folders(self) -> list[Folder]:
        return [folder for folder in self.all_folders if folder.setup]

    @property
    def test_paths(self) -> tuple[str, ...]:
        """The patterns of all tests, those of the suites included."""
        return (*self.test_patterns, *(pattern for suite in self.suites for pattern in suite.patterns))


class RepoFile(Commands):
    """What `.superagent.toml` holds."""

    env: dict[str, str] = {}


class RepoDefaults(Commands):
    """The keys of a `[[repos]]` table that repositories can share."""

    base: str = ""
    timeout_seconds: PositiveFloat = 1200
    image: ImageName = ""
    mounts: tuple[LocalPath, ...] = ()
    env: Environment = {}
    setup_env: Environment = {}
    network: bool = False
    allow_hosts: tuple[Annotated[str, AfterValidator(host_entry)], ...] = ()
    memory_mb: PositiveInt | None = None
    disk_mb: PositiveInt | None = None
    author: Annotated[str, Field(pattern=r"^([^<>\n]+ <[^<>\s]+>)?$")] = ""
    signing_key: str = ""
    """The path of a private SSH key, or the id of a GPG key."""
    sign_off: bool = False
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    backlog_label: str = ""
    """An issue that gets this label gets its verdict, and that is published."""
    quiet: QuietLimits = QuietLimits()

    @field_validator("signing_key")
    @classmethod
    def _locate_key(cls, key: str, info: ValidationInfo) -> str:
        return key if re.fullmatch(r"(?:0x)?[0-9A-Fa-f]*!?", key) else str(beside_settings(Path(key), info))


class Repo(RepoDefaults):
    url: str = Field(min_length=1)
    name: str = Field(pattern=r"^\w[\w.-]*$", max_length=100)
    description: str = ""
    _keys_from_defaults: frozenset[str] = PrivateAttr(frozenset())
    _env_of_file: dict[str, str] = PrivateAttr({})

    @model_validator(mode="before")
    @classmethod
    def _name_after_its_url(cls, table: Any, info: ValidationInfo) -> Any:
        if isinstance(table, dict) and "name" not in table and isinstance(table.get("url"), str):
            return table | {"name": name_for(_absolute(table["url"], info))}
        return table

    @field_validator("url")
    @classmethod
    def _locate(cls, url: str, info: ValidationInfo) -> str:
        parts = urlsplit(url if "://" in url else "")
        if parts.password or (parts.username and parts.scheme.startswith("http")):
            raise ValueError("it holds credentials: remove them, and set the forge's token in the environment")
        return _absolute(url, info)

    def with_defaults(self, defaults: RepoDefaults) -> Self:
        """Fills in what is not set here. Tables are filled key by key, and `protected` paths add up."""
        missing = defaults.model_fields_set - self.model_fields_set
        shared = {name: getattr(defaults, name) for name in missing}
        for name in defaults.model_fields_set & self.model_fields_set:
            default = getattr(defaults, name)
            own = getattr(self, name)
            if name == "protected":
                shared[name] = tuple(dict.fromkeys((*default, *own)))
            elif isinstance(own, QuietLimits):
                shared[name] = default.model_copy(update=own.model_dump(exclude_unset=True))
            elif isinstance(own, dict) and isinstance(default, dict):
                shared[name] = default | own
        repo = self.model_copy(update=shared)
        repo._keys_from_defaults = frozenset(missing)
        return repo

    def with_file(self, file: RepoFile) -> Self:
        """Returns these settings, with the file's commands wherever the operator has set none for this repository."""
        own = self.model_fields_set - self._keys_from_defaults
        taken = file.model_fields_set - own - {"env"}
        repo = self.model_copy(update={name: getattr(file, name) for name in taken})
        repo._env_of_file = file.env
        return repo

    @property
    def key(self) -> str:
        """Names its mirrors and caches, so that those of two URLs never mix."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]

    @property
    def address(self) -> str:
        """Its URL, spelled so that it is the same over SSH and HTTPS, and with or without `.git`."""
        host, path = self.locate(self.url)
        return f"{host.lower()}/{path.strip('/').removesuffix('.git')}"

    @property
    def env_values(self) -> dict[str, str]:
        """The variables of `env` that have a value here, as opposed to those passed on from the Machine."""
        return self._env_of_file | (self.env if isinstance(self.env, dict) else {})

    @staticmethod
    def locate(url: str) -> tuple[str, str]:
        """Splits any of git's URLs into its host, which is empty for a local one, and its path."""
        if match := "://" not in url and _SCP_STYLE.fullmatch(url):
            return match["host"], match["path"]
        return (urlsplit(url).hostname or "", urlsplit(url).path) if "://" in url else ("", url)


def is_remote(url: str) -> bool:
    return "://" in url or bool(_SCP_STYLE.fullmatch(url))


def name_for(url: str) -> str:
    """Returns the name that a repository has by default: the last part of its URL or path."""
    last = Repo.locate(url)[1].rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
    return re.sub(r"^\W+|[^\w.-]+", "-", last).strip("-") or "repo"


def _absolute(url: str, info: ValidationInfo) -> str:
    return url if is_remote(url) else os.path.normpath(beside_settings(Path(url), info))

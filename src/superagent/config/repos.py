"""The `[[repos]]` tables."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from superagent.config.base import Section
from superagent.config.paths import LocalPath, beside_settings

_SCP_STYLE = re.compile(r"(?:[\w.-]+@)?(?P<host>[\w.-]+):(?P<path>[^/].*)")

Environment = dict[str, str] | list[str]
"""A table gives values. A list names variables to pass on from the Machine, and those are masked in output."""


class QuietLimits(Section):
    """How large a fix that nobody asked for may be."""

    lines: PositiveInt = 60
    files: PositiveInt = 3
    test_lines: PositiveInt = 200
    open_proposals: PositiveInt = 5


class Repo(Section):
    name: str = Field(pattern=r"^\w[\w.-]*$", max_length=100)
    url: str = Field(min_length=1)
    description: str = ""
    base: str = ""
    setup: str = ""
    check: str = ""
    test: str = ""
    timeout_seconds: PositiveFloat = 1200
    mounts: tuple[LocalPath, ...] = ()
    env: Environment = {}
    setup_env: Environment = {}
    network: bool = False
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    test_patterns: tuple[str, ...] = (
        *("test/", "tests/", "__tests__/", "spec/", "test_*", "tests.py", "test.js"),
        *("*_test.*", "*_spec.*", "*.test.*", "*.spec.*", "*Test.java", "*Test.kt", "*Tests.cs", "*Tests.swift"),
    )
    quiet: QuietLimits = QuietLimits()

    @field_validator("url")
    @classmethod
    def _locate(cls, url: str, info: ValidationInfo) -> str:
        if "://" in url:
            parts = urlsplit(url)
            if parts.password or (parts.username and parts.scheme.startswith("http")):
                raise ValueError("it holds credentials: remove them, and set the forge's token in the environment")
            return url
        return url if _SCP_STYLE.fullmatch(url) else os.path.normpath(beside_settings(Path(url), info))

    @property
    def hosted_at(self) -> tuple[str, str]:
        """The host and `owner/name`; both empty for a path."""
        if match := "://" not in self.url and _SCP_STYLE.fullmatch(self.url):
            host, path = match["host"], match["path"]
        elif host := urlsplit(self.url).hostname or "":
            path = urlsplit(self.url).path
        else:
            return "", ""
        return host, "/".join(path.rstrip("/").removesuffix(".git").split("/")[-2:])

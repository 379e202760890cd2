"""Reads which Python or Node a project's own files ask for."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from superagent.onboarding import toolchains
from superagent.onboarding.recipes import Language, Project

_FILES = {
    Language.PYTHON: (".python-version", ".tool-versions", "pyproject.toml"),
    Language.NODE: (".nvmrc", ".node-version", ".tool-versions", "package.json"),
}


def toolchain_for(project: Project, language: Language) -> toolchains.Toolchain | None:
    """Returns the version that the project asks for, or else any."""
    wishes = [wanted for file in _FILES[language] if (wanted := version_in(project, file, language))]
    found = (toolchains.find(language, wanted) for wanted in (*wishes, ""))
    return next(filter(None, found), None)


def version_in(project: Project, file: str, language: Language) -> str:
    """Returns the version or the range of versions that a file names, or else nothing."""
    text = project.text(file)
    if not text:
        return ""
    match posixpath.basename(file):
        case "package.json":
            return _first_of(json.loads(text), ("volta.node", "devEngines.runtime.version", "engines.node"))
        case "pyproject.toml":
            return _first_of(tomllib.loads(text), ("project.requires-python", "tool.poetry.dependencies.python"))
    # The version stands alone on a line or, in `.tool-versions`, after the language's name.
    line = re.search(rf"(?m)^(?:{language.lower()}(?:js)?\s+)?v?(\d[\d.]*)", text)
    return line[1] if line else ""


def _first_of(document: Any, paths: Iterable[str]) -> str:
    for path in paths:
        value = document
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            return value
    return ""

"""Patterns for the paths of a repository."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

DEPENDENCIES = (
    *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "constraints*.txt", "Pipfile"),
    *("*.lock", "package.json", ".npmrc", "go.mod", "go.sum", "Cargo.toml", "Gemfile", "*.gemspec"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "composer.json", "*.csproj", "mix.exs", "Package.swift"),
    *("pnpm-workspace.yaml", ".yarnrc*", "go.work", "*.versions.toml", "package-lock.json", "pnpm-lock.yaml"),
    *("npm-shrinkwrap.json", "requirements/*.txt", "*/requirements/*.txt", "requirements/*.in", "*requirements*.in"),
)
"""The files that declare dependencies."""


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Matches as `.gitignore` does: a pattern with an inner slash counts from the root, any other at any depth."""
    parts = path.split("/")
    from_root = ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    for pattern in patterns:
        body = pattern.strip("/")
        names = from_root if "/" in pattern.rstrip("/") else parts
        if any(fnmatchcase(name, body) for name in (names[:-1] if pattern.endswith("/") else names)):
            return True
    return False

"""Lets `run` and `backlog` work on the checkout that they are started in, with or without a settings file."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from superagent.config.repos import Repo
from superagent.config.settings import Settings
from superagent.onboarding import detecting
from superagent.util.errors import Problem

_PUBLIC_FORGES = {"github.com": "github", "gitlab.com": "gitlab"}


def checkout() -> Path | None:
    with suppress(Problem):
        return detecting.checkout_at(Path.cwd())
    return None


def source_for(url: str) -> dict[str, Any]:
    """Returns the `[sources]` table for an address on a public forge whose token is in the environment."""
    forge = _PUBLIC_FORGES.get(urlsplit(url).netloc.lower())
    return {forge: {}} if forge and os.environ.get(f"{forge.upper()}_TOKEN") else {}


def is_checkout_of(root: Path, repo: Repo) -> bool:
    host, path = Repo.locate(repo.url)
    if not host:
        return Path(path).resolve() == root.resolve()
    return _address(repo.url) == _address(detecting.origin(root))


def choose(settings: Settings, name: str, root: Path | None) -> Repo:
    """Returns the repository with that name, or else the one that is checked out here, or else the only one."""
    repos = settings.repos
    if name:
        chosen = settings.repo(name)
    else:
        here = (repo for repo in repos if root and is_checkout_of(root, repo))
        chosen = next(here, repos[0] if len(repos) == 1 else None)
    if not repos:
        raise Problem("There is no repository to work on. Run this in a git checkout, or give --config.")
    if not chosen:
        raise Problem(f"Give --repo as one of: {', '.join(repo.name for repo in repos)}.")
    return chosen


def git(root: Path, *arguments: str) -> str:
    """Returns what git prints, which is nothing if it fails."""
    result = subprocess.run(["git", "--no-optional-locks", *arguments], cwd=root, capture_output=True, text=True)
    return "" if result.returncode else result.stdout.strip()


def _address(url: str) -> tuple[str, str]:
    host, path = Repo.locate(url)
    return host.lower(), path.strip("/").removesuffix(".git").lower()

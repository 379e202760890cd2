"""Writes a short, commented `superagent.toml` with no secret in it."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from superagent.onboarding.recipes import Table

_API_VERSIONS = {"github": "v3", "gitea": "v1", "gitlab": "v4"}
_REPO_COMMENTS = {
    "setup": "Installs what the tests need. On the base it has the network.",
    "check": "Must pass before anything is published.",
    "test": "Runs a Proposal's own tests, without and with its fix.",
    "format": "Formats the files that a Proposal touches.",
    "image": "The sandbox's root.",
    "mounts": "Toolchains that commands may read.",
    "allow_hosts": "What a Worker, and setup with a Worker's change, may reach.",
    "setup_env": "Variables that are passed on to setup.",
}


@dataclass(frozen=True, kw_only=True)
class Choices:
    repo: Table
    person: str
    mode: str
    forge: str = ""
    """The Source that hosts the repository's `url`, if any."""
    login: str = ""
    model: Table


def settings_text(choices: Choices, folder: Path) -> str:
    repo = dict(choices.repo)
    accounts = [f"api:{choices.person}"]
    if os.path.isabs(repo["url"]):
        repo["url"] = os.path.relpath(repo["url"], folder)
    if choices.login:
        accounts.append(f"{choices.forge}:{choices.login}")
    parts = [
        "# Secrets come from the environment, never from this file. `superagent doctor` tries all of it.",
        "# What becomes of bugs that are mentioned in passing: off, observe (only recorded) or auto.\n"
        + _lines(mode=choices.mode),
        *_models(choices),
        "[budget]\n" + _lines(task_usd=2.0, day_usd=20.0),
        "[[people]]\n" + _lines(name=choices.person, accounts=accounts, maintainer=True),
        "[[repos]]\n" + _repo_lines(repo, "repos."),
        *_forge(choices.forge, repo["url"]),
    ]
    return "\n\n".join(parts) + "\n"


def repo_file_text(commands: Table) -> str:
    """Returns a `.superagent.toml`."""
    return f"# How superagent installs and tests this repository.\n\n{_repo_lines(commands, '')}\n"


def _repo_lines(repo: Table, prefix: str) -> str:
    inner = ("services", "folders", "suites")
    own = "\n".join(_commented(key, value) for key, value in repo.items() if key not in inner)
    tables = [f"[[{prefix}{name}]]\n{_lines(**table)}" for name in inner for table in repo.get(name, ())]
    return "\n\n".join([own, *tables])


def _models(choices: Choices) -> list[str]:
    if not choices.model:
        return ["# The models need DEEPSEEK_API_KEY. For other providers, add [models.router] and [models.worker]."]
    return [f"[models.{role}]\n{_lines(**choices.model)}" for role in ("router", "worker")]


def source_table(forge: str, url: str) -> Table:
    """Returns the settings of the Source that hosts a URL."""
    place = urlsplit(url)
    api = f"{place.scheme}://{place.netloc}/api/{_API_VERSIONS[forge]}"
    return {} if place.hostname in ("github.com", "gitlab.com") else {"api_url": api}


def _forge(forge: str, url: str) -> list[str]:
    if not forge:
        return []
    room = _lines(id=f"{forge}:{urlsplit(url).path.strip('/')}", admit="members")
    return [
        f"# Needs {forge.upper()}_TOKEN.\n[sources.{forge}]\n{_lines(**source_table(forge, url))}".rstrip(),
        f"# Whoever may write to the repository may ask for work.\n[[rooms]]\n{room}",
    ]


def _commented(key: str, value: object) -> str:
    return (f"# {_REPO_COMMENTS[key]}\n" if key in _REPO_COMMENTS else "") + _lines(**{key: value})


def _lines(**values: object) -> str:
    def literal(value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(literal, value))}]"
        if isinstance(value, dict):
            return f"{{ {', '.join(f'{literal(key)} = {literal(item)}' for key, item in value.items())} }}"
        return tomli_w.dumps({"v": value}, multiline_strings=True).removeprefix("v = ").strip()

    return "\n".join(f"{key} = {literal(value)}" for key, value in values.items())

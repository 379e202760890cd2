"""What a repository's CI, devcontainer and Makefile say about installing and testing it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from superagent.onboarding.recipes import Project

_WORKFLOW = re.compile(r"\.(?:github|gitea|forgejo)/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml")
_COMMAND_KEYS = ("run", "script", "before_script")
_DEVCONTAINER = re.compile(r'"(?:postCreate|onCreate|updateContent)Command"\s*:\s*"((?:[^"\\]|\\.)*)"')
_NOT_FOR_US = re.compile(r"\$\{\{|\$GITHUB|\b(?:sudo|apt|apt-get|brew|docker|curl|wget|pipx|publish|deploy|dist/)|^#")
_INSTALLS = re.compile(
    r"\b(?:pip3? install|uv sync|poetry install|npm (?:ci|i|install)|(?:pnpm|yarn) (?:i|install)|bundle install)\b"
    r"|^make (?:install|deps|setup|build|generate)\S*$"
    r"|^(?:npm run|pnpm(?: run)?|yarn(?: run)?) (?:build|generate|codegen)$"
)
_TESTS = re.compile(
    r"\b(?:pytest|unittest|runtests|ctest|rspec|vitest|jest|mocha|phpunit)\b|[ /]tests?(?:\.sh)?(?: |$)"
)
_MOST_BYTES = 200_000


@dataclass
class Hints:
    installs: list[str] = field(default_factory=list)
    """The install commands of the first CI job that runs tests."""
    tests: list[str] = field(default_factory=list)
    devcontainer: list[str] = field(default_factory=list)
    services: list[dict[str, str]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    """The variables by which CI tells the tests where its services are."""


def read(project: Project) -> Hints:
    hints = Hints()
    workflows = sorted(filter(_WORKFLOW.fullmatch, project.files), key=lambda path: ("test" not in path, path))
    for job in (job for path in workflows for job in _jobs(project.text(path))):
        lines = [line for line in _commands(job) if not _NOT_FOR_US.search(line)]
        if tests := [line for line in lines if _TESTS.search(line) and not _INSTALLS.search(line)]:
            hints.installs = hints.installs or [line for line in lines if _INSTALLS.search(line)]
            hints.tests += tests
            if not hints.services and (services := list(_services(job))):
                hints.services = services
                local = re.compile(r"localhost|127\.0\.0\.1")
                hints.env = {name: value for name, value in _variables(job).items() if local.search(value)}
    hints.tests += [f"make {target}" for target in re.findall(r"^(test|check) *:", project.text("Makefile"), re.M)]
    devcontainer = project.text(".devcontainer/devcontainer.json") or project.text(".devcontainer.json")
    hints.devcontainer = [one for one in _DEVCONTAINER.findall(devcontainer) if not _NOT_FOR_US.search(one)]
    return hints


def _jobs(text: str) -> list[dict[str, Any]]:
    with suppress(yaml.YAMLError, AttributeError, RecursionError):
        workflow = yaml.safe_load(text[:_MOST_BYTES])
        return [job for job in workflow.get("jobs", workflow).values() if isinstance(job, dict)]
    return []


def _steps(job: dict[str, Any]) -> list[dict[str, Any]]:
    steps = job.get("steps")
    return [job, *(step for step in (steps if isinstance(steps, list) else ()) if isinstance(step, dict))]


def _commands(job: dict[str, Any]) -> Iterator[str]:
    for value in (step[key] for step in _steps(job) for key in reversed(_COMMAND_KEYS) if key in step):
        for script in value if isinstance(value, list) else [value]:
            yield from map(str.strip, script.replace("\\\n", " ").splitlines()) if isinstance(script, str) else ()


def _variables(job: dict[str, Any]) -> dict[str, str]:
    tables = (step.get("env") or step.get("variables") for step in _steps(job))
    pairs = (pair for table in tables if isinstance(table, dict) for pair in table.items())
    return {str(name): str(value) for name, value in pairs if isinstance(value, str | int) and "$" not in str(value)}


def _services(job: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Yields the job's PostgreSQL and Redis, if this machine has their programs."""
    declared = job.get("services")
    for service in declared.values() if isinstance(declared, dict) else declared if isinstance(declared, list) else ():
        table = service if isinstance(service, dict) else {"image": service}
        image = str(table.get("image") or table.get("name"))
        values = _variables(job) | _variables(table)
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if "postgres" in image and initdb:
            user = re.sub(r"\W", "", values.get("POSTGRES_USER", "postgres"))
            database = re.sub(r"\W", "", values.get("POSTGRES_DB", user))
            programs = Path(initdb).resolve().parent
            make = f"{programs}/initdb -N -A trust -E UTF8 -U {user} $D && {programs}/postgres -F -D $D -k /tmp"
            create = f"{programs}/createdb -h localhost -U {user} {database}"
            ready = f"{create}; {programs}/psql -h localhost -U {user} {database} -c 'SELECT 1'"
            yield {"name": "postgres", "command": f"D=$(mktemp -d) && {make}", "ready": ready}
        elif "redis" in image and shutil.which("redis-server"):
            yield {"name": "redis", "command": "redis-server --save ''", "ready": "redis-cli ping"}

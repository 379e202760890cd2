"""Goes through a CI job's steps as its runner would, and sorts their commands by what they are for."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from superagent.onboarding import runners
from superagent.onboarding.ci import containers, shell
from superagent.onboarding.ci.jobs import CHECKOUT, Container, Job, Step, expand
from superagent.onboarding.recipes import Project

_SAYS_NOTHING = re.compile(
    r"(?:echo|printf|ls|cat|pwd|env|which|set|true|deactivate|corepack)\b[^>]*"
    r"|\S+(?: \S+)? (?:--version|-V|freeze|list)"
    r"|.*(?:\$\{?GITHUB_(?:OUTPUT|PATH|STEP_SUMMARY)|\bdocker[ -]compose\b.* (?:down|build|pull|logs|ps)\b).*"
    r"|uv python (?:install|pin).*|poetry config virtualenvs.*",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"""(?:export )?(\w+)=("[^"`]*"|'[^']*'|[^\s"'`(]*)""")
_FOR_LATER_STEPS = re.compile(r"""echo ["']?(\w+)=([^`(]*?)["']? *>> *"?\$\{?GITHUB_ENV\}?"?""")
_CHANGES_THE_SHELL = re.compile(r"(?:export|source|\.|eval) .*|\w+=(?:\"[^\"]*\"|\$\(.*\))")
_ON_FILES = re.compile(r"(?:cp|mv|rm|ln|mkdir|touch|chmod|sed|git) ")
_A_UTILITY = re.compile(r"echo|printf|cat|test|psql|mysql|createdb|sleep")
_NAMES_TESTS = re.compile(r"(?:^|[-_:.])(?:run|c|unit)?(?:tests?|r?specs?)(?:$|[-_:.])|^(?:tox|nox|phpunit)$")
_NEEDS_A_SERVICE = re.compile(
    r"migrat|alembic|prestart|seed|loaddata|fixtures|wait|\b(?:psql|createdb|createuser|pg_\w+|mysql|mongo\w*|redis-cli|db)\b"
)
_NOT_FOR_A_SANDBOX = {
    "it needs root": re.compile(r"\b(?:sudo|apt|apt-get|apk|yum|dnf|brew|chown|useradd)\b"),
    "it needs Docker": re.compile(r"\b(?:docker|podman)\b"),
    "it reports to the CI": re.compile(r"codecov|coveralls|\$\{?(?:GITHUB|CI)_|\bgit (?:push|fetch|config --global)"),
}
_LINTS = re.compile(
    r"lint|flake8|\b(?:ruff|black|isort|mypy|pyright|prettier|pre-commit|clippy|fmt|format|audit|bandit|type-?check"
    r"|types|docs?|coverage (?:report|xml|html))\b|--check\b|--noEmit\b"
)


class Purpose(Enum):
    INSTALL = auto()
    BUILD = auto()
    """Any other step that needs no service."""
    PREPARE = auto()
    """It fills a service, or starts one."""
    TEST = auto()


@dataclass(frozen=True)
class Command:
    text: str
    purpose: Purpose
    folder: str
    env: dict[str, str]
    """The variables that its step adds to the job's."""
    scene: tuple[str, ...]
    """The earlier commands of its step that have changed the shell, such as `source`."""


@dataclass
class Walk:
    """What a job does up to its last test."""

    env: dict[str, str]
    services: list[Container]
    is_for_a_browser: bool
    """Whether its tests are the job's browser tests, or else its other tests."""
    commands: list[Command] = field(default_factory=list)
    actions: list[Step] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    runs_tests: bool = False
    """It is also true if they are run in a way that is left out."""


def walk(job: Job, project: Project, for_a_browser: bool = False) -> Walk:
    found = Walk(dict(job.env), list(job.services), for_a_browser)
    is_test = _is_browser_test if for_a_browser else _is_test
    tested = [index for index, step in enumerate(job.steps) if _runs_tests(step, project, is_test)]
    found.runs_tests = bool(tested)
    for step in job.steps[: tested[-1] + 1] if tested else ():
        if not step.action:
            _walk_script(found, step, project)
        elif services := containers.of_action(step):
            found.services += services
        else:
            found.actions.append(step)
    while found.commands and found.commands[-1].purpose is not Purpose.TEST:
        found.commands.pop()
    return found


def _runs_tests(step: Step, project: Project, is_test: Callable[[str, Project], bool]) -> bool:
    folder = step.folder
    for command in shell.commands(step.script):
        folder = _entered(command, folder) or folder
        inside_docker = re.sub(r"^docker[ -]compose .*?\b(?:run|exec)(?: -\S+)* \S+ ", "", command)
        if is_test(inside_docker, project.inside(folder)):
            return True
    return False


def _walk_script(found: Walk, step: Step, project: Project) -> None:
    folder = step.folder
    env = dict(step.env)
    scene: list[str] = []
    for text in shell.commands(step.script):
        known = found.env | env | {"GITHUB_WORKSPACE": CHECKOUT, "CI_PROJECT_DIR": CHECKOUT}
        text = re.sub(r"\$\{?(?:GITHUB_WORKSPACE|CI_PROJECT_DIR)\b\}?", CHECKOUT, text)
        assigned = _ASSIGNMENT.fullmatch(text)
        passed_on = _FOR_LATER_STEPS.fullmatch(text)
        if entered := _entered(text, folder):
            folder = entered
        elif assigned and "$" not in expand(assigned[2], known):
            env[assigned[1]] = "".join(shlex.split(expand(assigned[2], known)))
        elif passed_on and "$" not in expand(passed_on[2], known):
            found.env[passed_on[1]] = expand(passed_on[2], known)
        elif _CHANGES_THE_SHELL.fullmatch(text):
            scene.append(text)
        elif services := containers.started_by(text, project.inside(folder), known):
            found.services += services
        elif not _SAYS_NOTHING.fullmatch(text):
            purpose = _purpose(text, project.inside(folder), found)
            if isinstance(purpose, Purpose):
                found.commands.append(Command(text, purpose, folder, dict(env), tuple(scene)))
            elif purpose:
                found.left_out.append(f"`{text.splitlines()[0]}`: {purpose}")


def _entered(command: str, folder: str) -> str:
    """Returns the folder that a `cd` leads to, or nothing for another command."""
    target = re.fullmatch(r"""cd ["']?([\w./-]+)["']?""", command)
    return posixpath.relpath(posixpath.join(CHECKOUT, folder, target[1]), CHECKOUT) if target else ""


def _purpose(command: str, project: Project, found: Walk) -> Purpose | str | None:
    """Returns what a command is for, or why it is left out, or None for tests of the other kind."""
    installs = runners.INSTALLS.search(command)
    for reason, pattern in _NOT_FOR_A_SANDBOX.items():
        if pattern.search(command) and not (installs and reason != "it needs root"):
            return reason
    if installs:
        return Purpose.INSTALL
    if _ON_FILES.match(command):
        return Purpose.BUILD
    if _is_browser_test(command, project):
        return Purpose.TEST if found.is_for_a_browser else None
    if runners.is_for_a_browser(command, project) and not found.is_for_a_browser:
        return "only browser tests need it"
    if _is_test(command, project):
        return None if found.is_for_a_browser else Purpose.TEST
    if _LINTS.search(command):
        return "it runs no tests, but you can add it to `check`"
    has_a_server = found.services or any(earlier.purpose is Purpose.PREPARE for earlier in found.commands)
    if command.endswith("&") or (has_a_server and (_NEEDS_A_SERVICE.search(command) or command.startswith("sleep "))):
        return Purpose.PREPARE
    return Purpose.BUILD


def _is_browser_test(command: str, project: Project) -> bool:
    if not runners.is_for_a_browser(command, project):
        return False
    runs_cypress = any("cypress run" in line for line in runners.unwrapped(command, project))
    return runs_cypress or _is_test(command, project) or bool(runners.of_browser_tests(command, project))


def _is_test(command: str, project: Project) -> bool:
    if runners.INSTALLS.search(command) or _ON_FILES.match(command) or command.endswith("&"):
        return False
    if runners.behind(command, project):
        return True
    program, *arguments = shell.words(command.removeprefix(runners.launcher_of(command))) or [""]
    if _A_UTILITY.fullmatch(program) or _LINTS.search(command) or re.search(r"build|setup|deps|--notest", command):
        return False
    return any(_NAMES_TESTS.search(posixpath.basename(word)) for word in (program, *arguments[:3]) if word[:1] != "-")

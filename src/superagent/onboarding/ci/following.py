"""Makes a Recipe of each CI job that runs tests: its language versions, variables, services and steps."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from superagent.onboarding import runners, toolchains
from superagent.onboarding.ci import containers, github, gitlab, shell
from superagent.onboarding.ci.jobs import Job
from superagent.onboarding.ci.versions import Versions, versions_for
from superagent.onboarding.ci.walking import Command, Purpose, Walk, walk
from superagent.onboarding.ecosystems import node, python
from superagent.onboarding.recipes import Language, Project, Recipe, Runner, Tests, as_one, in_folder, in_turn

_PROGRAMS = {
    Language.PYTHON: re.compile(rf"python[\d.]*|pip[\d.x]*|pytest|{'|'.join(toolchains.FROM_PYPI)}"),
    Language.NODE: re.compile(rf"node|npm|npx|{'|'.join(toolchains.FROM_NPM)}"),
    Language.GO: re.compile("go"),
    Language.RUST: re.compile("cargo"),
    Language.JAVA: re.compile("mvnw?|gradlew?"),
    Language.C: re.compile("ctest"),
}
_MANAGERS = (*toolchains.FROM_PYPI, *toolchains.FROM_NPM)
_NEEDS_NO_MENTION = re.compile(rf"checkout|cache|artifact|harden|setup-(?:python|node|go|java)|{'|'.join(_MANAGERS)}")
_SIDE_JOBS = re.compile(r"e2e|end.to.end|browser|release|publish|deploy|nightly|bench|cover|codecov|lint|doc|api.spec")
_A_WRAPPER = re.compile(r"\bmake |\bbash |\.sh\b|(?:^| )\./\S+(?<!\.py)(?: |$)")
_OF_THE_RUNNER = re.compile(r"PATH|HOME|UV_SYSTEM_PYTHON|FORCE_COLOR|PY_COLORS|GITHUB_\w+|\w+_CACHE(?:_DIR)?")
PREPARE = "prepare"
"""The name of the service that runs the steps which need the others."""


def recipes(project: Project, unread: list[str]) -> list[Recipe]:
    """Returns them with the likeliest main job first. A CI file that cannot be read is told in `unread`."""
    chosen = []
    for job in jobs_for_changes(project, unread):
        found = walk(job, project)
        if found.runs_tests:
            chosen.append((job, recipe_of(job, found, project)))
    return [recipe for job, recipe in sorted(chosen, key=lambda pair: _rank(*pair))]


def jobs_for_changes(project: Project, unread: list[str]) -> Iterator[Job]:
    """Yields each job once: of a matrix, the combination whose versions are nearest to this machine's."""
    for _, group in itertools.groupby(_jobs(project, unread), lambda job: (job.file, job.name)):
        job = min(group, key=lambda combination: versions_for(combination, project).distance)
        if job.is_for_changes:
            yield job


def _rank(job: Job, recipe: Recipe) -> tuple[bool, ...]:
    name = f"{posixpath.basename(job.file)} {job.title or job.name}".lower()
    is_known = any(tests.runners[0].test for tests in recipe.tests)
    return (not recipe.tests, not is_known, bool(_SIDE_JOBS.search(name)), "test" not in name)


def _jobs(project: Project, unread: list[str]) -> Iterator[Job]:
    for system in (github, gitlab):
        for file in sorted(filter(system.FILES.fullmatch, project.files)):
            try:
                yield from system.jobs(project, file)
            except ValueError as error:
                unread.append(f"{file}: it is not valid YAML ({error})")


def recipe_of(job: Job, found: Walk, project: Project) -> Recipe:
    versions = versions_for(job, project)
    tested = [command for command in found.commands if command.purpose is Purpose.TEST]
    env = {"CI": "true"} | found.env | (tested[0].env if tested else {})
    programs = {word for command in found.commands for word in _words_behind(command, project)}
    if "uv" in programs and Language.PYTHON in versions.found:  # It would otherwise download a Python.
        env["UV_PYTHON"] = versions.found[Language.PYTHON].version
    steps = [command for command in found.commands if command.purpose in (Purpose.INSTALL, Purpose.BUILD)]
    for command in found.commands:
        steps += [replace(command, text=install) for install in _implied_installs(command, project)]
    scripts = [script_of(step, env) for step in steps]
    services = {container.name: containers.ways_to_start(container) for container in found.services}
    tests = [tests for command in tested for tests in _tests(command, env, project)]
    homes = [toolchain.home for language, toolchain in versions.found.items() if _is_used(language, programs)]
    mounts = [mount for container in found.services for mount in containers.mounts_for(container)]
    return Recipe(
        source=f"{job.file}, job {job.name}" + (f" ({job.title})" if job.title else ""),
        setup=tuple(dict.fromkeys([*_tools(found, programs, versions, project), *scripts])),
        tests=tuple(dict.fromkeys(tests)),
        image=job.image if re.fullmatch(r"\w[\w.:/@-]*", job.image) else "",
        mounts=(*toolchains.mounts_for(*homes), *mounts),
        env={name: value for name, value in env.items() if not _OF_THE_RUNNER.fullmatch(name)},
        services=(*filter(None, services.values()), *_preparation(found, env)),
        left_out=(*versions.missing, *_left_out(job, found)),
        lacks_a_service=not all(services.values()),
        is_from_ci=True,
    )


def _left_out(job: Job, found: Walk) -> Iterator[str]:
    for container in found.services:
        if not containers.ways_to_start(container):
            remedy = "install skopeo and umoci to run its image, or add it under [[repos.services]]"
            yield f"the service {container.name} ({container.image}) is missing: {remedy}"
    yield from (f"the variable {name}: it comes from the CI's secrets" for name in job.secrets)
    unknown = (step.action for step in found.actions if not _NEEDS_NO_MENTION.search(step.action))
    yield from (f"the action {action}: it runs only in the CI" for action in unknown)
    yield from found.left_out


def _lines_behind(command: Command, project: Project) -> list[str]:
    """Returns a command, and those of the scripts that it calls."""
    return [command.text, *runners.unwrapped(command.text, project.inside(command.folder))]


def _words_behind(command: Command, project: Project) -> set[str]:
    return {posixpath.basename(word) for line in _lines_behind(command, project) for word in shell.words(line)}


def _is_used(language: Language, programs: set[str]) -> bool:
    return any(map(_PROGRAMS[language].fullmatch, programs))


def _tools(found: Walk, programs: set[str], versions: Versions, project: Project) -> Iterator[str]:
    """Yields the commands that give the sandbox what the CI's runner has, or gets from an action."""
    installed = {word for command in found.commands if " install " in command.text for word in _packages(command.text)}
    if _is_used(Language.PYTHON, programs):
        toolchain = versions.found.get(Language.PYTHON)
        # Its programs are first on the sandbox's PATH, so `pip install` and then `pytest` work as they do in the CI.
        yield f"{toolchain.program if toolchain else 'python3'} -m venv ~/.local"
    for tool in _MANAGERS:
        if tool not in programs or tool in installed:
            continue
        asked = (step.inputs.get("version", "") for step in found.actions if tool in step.action)
        version = next((version for version in asked if re.fullmatch(r"\d[\d.]*", version)), "")
        if tool in toolchains.FROM_PYPI:
            yield toolchains.from_pypi(tool, version and f"{tool}=={version}.*")
        else:
            folder = next((command.folder for command in found.commands if tool in command.text), ".")
            yield node.install_manager(project.inside(folder), tool, version)
    for step in found.actions:
        if step.inputs.get("run_install") == "true":
            yield "pnpm install"


def _packages(install: str) -> list[str]:
    return re.findall(r"""(?:^|\s)["']?([\w-]+)""", install.partition(" install ")[2])


def _for_the_sandbox(command: str) -> str:
    """Has an install write to the home folder, and link to the project's files so that a change to them shows."""
    if pipx := re.fullmatch(r"""(?:pipx|uv tool) install ["']?(([\w-]+)[^\s"']*).*""", command):
        return toolchains.from_pypi(pipx[2], pipx[1])
    if re.search(r"\bpip[\d.]* install ", command):
        command = re.sub(r" --(?:user|system)\b", "", command)
        return re.sub(r"""(?<!-e)(?<!--editable) (["']?\.(?:\[\S*)?["']?)(?= |$)""", r" -e \1", command)
    return re.sub(r"^(npm (?:install|i)\b.* (?:-g|--global)\b)", r"\1 --prefix ~/.local", command)


def _implied_installs(command: Command, project: Project) -> Iterator[str]:
    """Yields the installs that a command would do on its way, for which it will have no network."""
    if command.purpose not in (Purpose.TEST, Purpose.PREPARE):
        return
    if _is_tox(command):
        named = re.search(r" -e ?([\w.-]+)", command.text)
        yield f"{command.text.partition('tox')[0]}tox devenv -e {named[1] if named else 'py'} .venv"
        return
    for line in _lines_behind(command, project):
        if "uv run " in runners.launcher_of(line):
            yield f"{runners.launcher_of(line)}true"


def _is_tox(command: Command) -> bool:
    return "tox" in shell.words(command.text)


def _preparation(found: Walk, env: dict[str, str]) -> Iterator[tuple[dict[str, object]]]:
    """Yields a service for the steps that need the others, since those start afresh for every run."""
    steps = [script_of(command, env) for command in found.commands if command.purpose is Purpose.PREPARE]
    if steps:
        name = f"{PREPARE}-browser" if found.is_for_a_browser else PREPARE
        mark = f"/dev/shm/{name}.done"  # Each Proof, and each opening of a Task's sandbox, has a /dev/shm of its own.
        command = in_turn([*steps, f"touch {mark}"])
        yield ({"name": name, "command": command, "ready": f"[ -e {mark} ]", "ready_seconds": 300},)


def script_of(command: Command, env: dict[str, str]) -> str:
    scene = scene_of(command, env)
    text = _for_the_sandbox(command.text)
    script = in_folder(command.folder, scene + as_one(text) if scene else text)
    return f"({script}\n)" if scene and command.folder == "." else script


def scene_of(command: Command, env: dict[str, str]) -> str:
    """Returns what has to come before a command for it to find the variables and the shell that it has in the CI."""
    own = [f"export {name}={shlex.quote(value)}" for name, value in command.env.items() if env.get(name) != value]
    return "".join(f"{as_one(line)} && " for line in (*own, *command.scene))


def _tests(command: Command, env: dict[str, str], project: Project) -> Iterator[Tests]:
    inside = project.inside(command.folder)
    behind = runners.behind(command.text, inside, node.manager_of(inside))
    language = behind[0].language if behind else _language_of(command, project)
    direct = [found.runner for found in behind]
    if _is_tox(command):  # It would build a package for each run, which needs the network.
        choices = [python.usual_runners(inside, f"{python.ACTIVATE} && ")]
    elif len(direct) > 1 and runners.is_package_script(command.text):
        choices = [(runner,) for runner in direct]
    else:
        choices = [(*_as_the_ci_does(command, direct), *_usual_runners(language, command, inside))]
    scene = scene_of(command, env)
    for candidates in choices:
        staged = [
            replace(runner, check=scene + runner.check, test=runner.test and scene + runner.test)
            for runner in candidates
        ]
        yield Tests(language, tuple(dict.fromkeys(staged)), command.folder)


def _as_the_ci_does(command: Command, direct: list[Runner]) -> list[Runner]:
    """A runner that is called directly reports each test. But make or a shell script may do more than call it."""
    if not direct:
        return [Runner(command.text)]
    whole = replace(direct[0], check=command.text)
    return [whole, direct[0]] if _A_WRAPPER.search(command.text) else [direct[0], whole]


def _usual_runners(language: Language, command: Command, project: Project) -> list[Runner]:
    """Returns the CI's command with each usual way to run single files, for when its own way is not known."""
    if language is Language.PYTHON:
        usual = [runner.test for runner in python.usual_runners(project, runners.launcher_of(command.text))]
    elif language is Language.NODE:
        usual = [runner.test for runner in node.usual_runners(project, node.manager_of(project))]
        needs_dashes = command.text.startswith("npm ") and " -- " not in command.text
        usual.append(command.text + (" -- {tests}" if needs_dashes else " {tests}"))
    else:
        return []
    return [Runner(command.text, test) for test in usual if test]


def _language_of(command: Command, project: Project) -> Language:
    programs = _words_behind(command, project)
    return next((language for language in _PROGRAMS if _is_used(language, programs)), Language.OTHER)

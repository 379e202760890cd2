"""Finds out how a checkout is installed and tested, and where it comes from, by reading its files."""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from superagent.config import repo_file
from superagent.config.repos import Commands, RepoFile
from superagent.execution.paths import matches
from superagent.machine.images import missing_tools
from superagent.onboarding.ci import browser_jobs, following
from superagent.onboarding.ci.browser_jobs import BrowserJob
from superagent.onboarding.ecosystems import compiled, node, python
from superagent.onboarding.recipes import (
    TEST_FILES,
    Language,
    Project,
    Recipe,
    Runner,
    Table,
    Tests,
    in_folder,
    in_turn,
)
from superagent.util.errors import Problem

_ECOSYSTEMS = (python.python, compiled.go, compiled.cargo, compiled.maven, compiled.gradle, node.node, compiled.cmake)
_MARKERS = (
    *("pyproject.toml", "setup.py", "requirements.txt", "package.json"),
    *("go.mod", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts"),
)
_OTHERS_CODE = ("node_modules/", "vendor/", "third_party/", "*example*/")
_NOT_A_PART = (*_OTHERS_CODE, "doc*/", "test*/", "*bench*/", "website/", ".*/", "fuzz/")
# In the CI their tools download while they test, which the usual commands do beforehand.
_COMPILED = (Language.GO, Language.RUST, Language.JAVA, Language.C)
_MOST_PARTS = 12
_INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY"),
    *("npm_config_registry", "GOPROXY", "GOFLAGS", "HTTPS_PROXY", "NO_PROXY"),
)

Part = list[Recipe]
"""The Recipes for some of a repository's tests, in the order in which they are tried."""


@dataclass(frozen=True)
class Plan:
    parts: list[Part]
    left_out: list[str]
    browser_jobs: list[BrowserJob] = field(default_factory=list)

    def first_guess(self) -> list[Recipe]:
        """Takes the first Recipe of each part that needs no image, since nobody has seen that one can be pulled."""
        return [next(recipe for recipe in part if not recipe.image) for part in self.parts]


def checkout_at(folder: Path) -> Path:
    if not shutil.which("git"):
        raise Problem("git is not on the PATH. Install it.")
    result = subprocess.run(["git", "-C", folder, "rev-parse", "--show-toplevel"], capture_output=True, text=True)
    if result.returncode:
        # The message quotes git, which also refuses a real checkout, such as one that another user owns.
        reason = result.stderr.removeprefix("fatal: ").strip()
        raise Problem(f"git finds no checkout to use at {folder.absolute()} ({reason}). Give one: superagent init PATH")
    return Path(result.stdout.strip())


def repository(root: Path) -> Table:
    """Returns a `[[repos]]` table for a checkout from its first guesses. It runs none of them."""
    table = table_for(root, look_at(root).first_guess())
    return without_commands(table) if own_commands(root) else table


def without_commands(table: Table) -> Table:
    """Returns the part of a table that leaves the commands to the repository's own file."""
    return {key: value for key, value in table.items() if key not in RepoFile.model_fields}


def own_commands(root: Path) -> RepoFile | None:
    text = project_at(root).text(repo_file.NAME)
    commands = repo_file.parse(text).commands
    return commands if any(folder.check or folder.test for folder in commands.all_folders) else None


def with_commands(recipe: Recipe, commands: RepoFile) -> Recipe:
    """Returns a Recipe with the commands of a `.superagent.toml`, whose variables and services are added to its own."""
    folders = [folder for folder in commands.all_folders if folder.check or folder.test]
    runners = {
        folder.path: Runner(folder.check or folder.test.replace("{tests}", ""), folder.test) for folder in folders
    }
    services = {ways[0]["name"]: ways for ways in recipe.services}
    services |= {service.name: (service.model_dump(exclude_defaults=True),) for service in commands.services}
    return replace(
        recipe,
        path=".",
        setup=tuple(in_folder(folder.path, folder.setup) for folder in commands.set_up_folders),
        tests=tuple(Tests(Language.OTHER, (runner,), path) for path, runner in runners.items()),
        env=recipe.env | commands.env,
        services=tuple(services.values()),
    )


def look_at(root: Path) -> Plan:
    """Follows the CI's jobs. What they leave untested, or where they fail, is done as is usual for its kind."""
    project = project_at(root)
    plan = Plan([], [])
    try:
        usual = _usual_parts(project)
        for_a_browser = browser_jobs.find(project)
        for recipe in following.recipes(project, plan.left_out):
            is_unclear = not any(_is_of_a_known_kind(tests, project) for tests in recipe.tests)
            if plan.parts and not recipe.tests and any(job.recipe.source == recipe.source for job in for_a_browser):
                continue
            if plan.parts and (is_unclear or _is_covered(recipe, plan.parts)):
                plan.left_out.append(f"{recipe.source}: another job is followed instead")
            elif part := _part_of_ci(recipe, usual):
                plan.parts.append(part)
            else:
                plan.left_out.extend(recipe.left_out)
        plan.parts.extend([part for part in usual if not _is_covered(part[0], plan.parts)])
        if not plan.parts:
            plan.parts.extend(_by_make(project))
        image = _image_of_devcontainer(project)
    except (ValueError, OSError, AttributeError, TypeError) as error:
        raise Problem(f"Cannot read the project's files in {root}: {error}. Fix that file.") from None
    if image and plan.parts and not missing_tools():
        plan.parts[0].append(_in_image(plan.first_guess()[0], image))
    return Plan(plan.parts[:_MOST_PARTS], plan.left_out, for_a_browser)


def project_at(root: Path) -> Project:
    listed = Project(root, frozenset()).ask("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return Project(root, frozenset(listed.split("\0")))


def table_for(root: Path, recipes: Sequence[Recipe]) -> Table:
    """Returns the `[[repos]]` table for some Recipes, with the first of each one's candidates."""
    folders: dict[str, Table] = {".": {}}
    suites = [suite for recipe in recipes for suite in recipe.suites]
    for recipe in (recipe for recipe in recipes if recipe.setup):
        folder = folders.setdefault(recipe.path, {})
        setup = in_turn(recipe.setup)
        # Without the blanks, a script that begins with a subshell would be read as arithmetic.
        folder["setup"] = f"( {folder['setup']}\n) && ( {setup}\n)" if "setup" in folder else setup
    for tests in (tests for recipe in recipes for tests in recipe.tests):
        folder = folders.setdefault(tests.path, {})
        runner = tests.runners[0]
        patterns = [pattern for path in runner.paths or (".",) for pattern in _tests_in(path, tests.language)]
        if tests.path == "." and runner.test and patterns and folder.get("test") not in (None, "", runner.test):
            suites.append({"patterns": patterns, "test": runner.test})
        folder["test"] = folder.get("test") or runner.test
        folder["check"] = "\n".join(filter(None, [folder.get("check"), runner.check]))
    top = folders.pop(".")
    table = {
        "name": re.sub(r"^\W+|[^\w.-]+", "-", root.name).strip("-") or "repo",
        "url": str(root),
        "image": next((recipe.image for recipe in recipes), ""),
        **{key: top.get(key) for key in ("setup", "check", "test")},
        "mounts": list(dict.fromkeys(mount for recipe in recipes for mount in recipe.mounts)),
        "env": {name: value for recipe in reversed(recipes) for name, value in recipe.env.items()},
        "setup_env": _index_variables() if any(recipe.setup for recipe in recipes) else [],
        "services": list({ways[0]["name"]: ways[0] for recipe in recipes for ways in recipe.services}.values()),
        "folders": [_filled({"path": path, **folder}) for path, folder in folders.items()],
        "suites": suites,
    }
    return _filled(table)


def _tests_in(path: str, language: Language) -> list[str]:
    """Returns patterns for the tests at a runner's path. That may hold the code too, which must not count as tests."""
    if path == ".":
        return list(TEST_FILES[language])
    if matches(f"{path}/", Commands().test_patterns):
        return [path]
    return [f"{path}/{below}{name}" for name in TEST_FILES[language] for below in ("", "*/")]


def _filled(table: Table) -> Table:
    return {key: value for key, value in table.items() if value}


def _usual_parts(whole: Project) -> list[Part]:
    """Returns a part for each ecosystem at the root, and for each other one that a folder near it has."""
    parts = [part for ecosystem in _ECOSYSTEMS if (part := ecosystem(whole))]
    # A Python package with a part in Rust or C builds that part by itself.
    parts = [part for part in parts if part is parts[0] or _has_tests(whole, part)]
    marked = (file for file in whole.files if posixpath.basename(file) in _MARKERS and file.count("/") in (1, 2))
    for path in sorted({posixpath.dirname(file) for file in marked if not matches(file, _NOT_A_PART)}):
        inner = whole.inside(path)
        for ecosystem in _ECOSYSTEMS:
            part = [_moved(recipe, path) for recipe in ecosystem(inner)]
            # Go does not look into a module that lies inside another.
            if part and _has_tests(inner, part) and (ecosystem is compiled.go or not _is_covered(part[0], parts)):
                parts.append(part)
                break
    return parts


def _moved(recipe: Recipe, path: str) -> Recipe:
    tests = tuple(replace(tests, path=posixpath.normpath(f"{path}/{tests.path}")) for tests in recipe.tests)
    return replace(recipe, source=f"{recipe.source} in {path}", path=path, tests=tests)


def _has_tests(project: Project, part: Part) -> bool:
    patterns = TEST_FILES[part[0].tests[0].language]
    return any(matches(file, patterns) and not matches(file, _OTHERS_CODE) for file in project.files)


def _is_of_a_known_kind(tests: Tests, project: Project) -> bool:
    """A job may use Node only to run a tool, such as one that calls an API."""
    patterns = TEST_FILES[tests.language]
    if tests.language is Language.OTHER:
        return False
    return tests.language in _COMPILED or any(matches(file, patterns) for file in project.inside(tests.path).files)


def _is_covered(recipe: Recipe, parts: Sequence[Part]) -> bool:
    planned = [tests for part in parts for other in part for tests in other.tests]
    return all(any(other.covers(tests) for other in planned) for tests in recipe.tests)


def _part_of_ci(job: Recipe, usual: Sequence[Part]) -> Part:
    """Returns a job's Recipe, and those that keep its variables and services but install and test as is usual."""
    alike = [part for part in usual if any(tests.covers(part[0].tests[0]) for tests in job.tests)]
    fallbacks = [_around(job, recipe) for part in (alike or usual)[:1] for recipe in part]
    own = [replace(job, image="")] if job.tests else []
    is_compiled = any(tests.language in _COMPILED for tests in job.tests)
    part = [*fallbacks, *own] if is_compiled else [*own, *fallbacks]
    if not (job.image and part):
        return part
    if not missing_tools():
        return [_in_image(part[0], job.image), *part]
    note = f"the image {job.image}: install skopeo and umoci to use it"
    return [replace(recipe, left_out=(*recipe.left_out, note)) for recipe in part]


def _around(job: Recipe, usual: Recipe) -> Recipe:
    return replace(
        usual,
        source=f"{usual.source}, with the variables and services of {job.source}",
        mounts=tuple(dict.fromkeys([*job.mounts, *usual.mounts])),
        env=usual.env | job.env,
        services=job.services,
        lacks_a_service=job.lacks_a_service,
        left_out=(*job.left_out, f"the steps of {job.source}: the usual commands for {usual.source} stand in"),
    )


def _in_image(recipe: Recipe, image: str) -> Recipe:
    """In an image, none of this machine's programs is there: not for `setup`, and not for a service."""
    setup = tuple(re.sub(r"^python3\.\d+ ", "python3 ", step) for step in recipe.setup)
    services = tuple(tuple(way for way in ways if "image" in way) or ways for ways in recipe.services)
    env = {name: value for name, value in recipe.env.items() if name != "UV_PYTHON"}
    source = f"{recipe.source}, in {image}"
    return replace(recipe, source=source, image=image, mounts=(), setup=setup, services=services, env=env)


def _image_of_devcontainer(project: Project) -> str:
    text = project.text(".devcontainer/devcontainer.json") or project.text(".devcontainer.json")
    named = re.search(r'^[\s{]*"image"\s*:\s*"(\w[\w.:/@-]*)"', text, re.MULTILINE)
    return named[1] if named else ""


def _by_make(project: Project) -> Iterator[Part]:
    targets = sorted(re.findall(r"^(test|check) *:", project.text("Makefile"), re.MULTILINE), reverse=True)
    if targets:
        tests = Tests(Language.OTHER, tuple(Runner(f"make {target}") for target in targets))
        yield [Recipe(source="Makefile", tests=(tests,))]


def _index_variables() -> dict[str, str] | list[str]:
    """Passes on where packages come from. A value is written down only if it can hold no secret."""
    values = {name: os.environ[name] for name in _INDEX_VARIABLES if name in os.environ}
    return (
        values
        if all(re.fullmatch(r"[^@?]*", value) and not re.search(r"\w{20}", value) for value in values.values())
        else [*values]
    )


def origin(root: Path) -> str:
    """Returns the web address of the remote `origin` without its credentials, or nothing if there is none."""
    url = Project(root, frozenset()).ask("git", "remote", "get-url", "origin")
    if scp := re.fullmatch(r"[\w.-]+@([\w.-]+):(.+)", url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    parts = urlsplit(url)
    if not parts.hostname:
        return ""
    place = (
        f"https://{parts.hostname}"
        if parts.scheme in ("ssh", "git")
        else f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    )
    return place + parts.path.removesuffix(".git")


def user_name(root: Path) -> str:
    return (Project(root, frozenset()).ask("git", "config", "user.name").split() or ["me"])[0].lower()

"""Finds out how a checkout is installed and tested, and where it comes from, by reading its files."""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from superagent.execution.paths import matches
from superagent.onboarding import hints
from superagent.onboarding.ecosystems import compiled, node, python
from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Project, Recipe, Runner
from superagent.util.errors import Problem

Table = dict[str, Any]
_ECOSYSTEMS = (python.python, compiled.go, compiled.cargo, compiled.maven, compiled.gradle, node.node, compiled.cmake)
_MARKER = re.compile(
    r"(?:[^/]+/){1,2}(?:pyproject\.toml|setup\.py|requirements\.txt|package\.json|go\.mod|Cargo\.toml|pom\.xml|build\.gradle(?:\.kts)?)"
)
_NOT_A_PART = (
    "node_modules/",
    "vendor/",
    "third_party/",
    "*example*/",
    "doc*/",
    "test*/",
    "*bench*/",
    "website/",
    ".*/",
    "fuzz/",
)
_MOST_RECIPES = 12
_INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY"),
    *("npm_config_registry", "GOPROXY", "GOFLAGS", "HTTPS_PROXY", "NO_PROXY"),
)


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
    """Returns a `[[repos]]` table for a checkout from the first guess of each Recipe. It runs none of them."""
    recipes, ci = look_at(root)
    return table_for(root, [first_guess(recipe) for recipe in recipes], ci)


def look_at(root: Path) -> tuple[list[Recipe], Hints]:
    """Returns a Recipe for each ecosystem at the root, and for each other one that a folder near it has."""
    whole = project_at(root)
    try:
        ci = hints.read(whole)
        recipes = [recipe for ecosystem in _ECOSYSTEMS if (recipe := ecosystem(whole, ci))]
        # A Python package with a part in Rust or C builds that part by itself.
        recipes = [one for one in recipes if one is recipes[0] or _has_tests(whole, one)]
        for path in sorted({posixpath.dirname(one) for one in whole.files if _MARKER.fullmatch(one)}):
            covered = {one.test_files for one in recipes if one.path == "." or f"{path}/".startswith(f"{one.path}/")}
            for ecosystem in () if matches(f"{path}/", _NOT_A_PART) else _ECOSYSTEMS:
                inner = whole.inside(path)
                recipe = ecosystem(inner, Hints())
                if recipe and _has_tests(inner, recipe) and (recipe.test_files not in covered or recipe.name == "Go"):
                    recipes.append(replace(recipe, path=path))
                    break
    except (ValueError, OSError, AttributeError, TypeError) as error:
        raise Problem(f"Cannot read the project's files in {root}: {error}. Fix that file.") from None
    if not recipes and ci.tests:
        setups = ["", " && ".join(ci.installs), " && ".join(ci.devcontainer)]
        runners = [Runner(line) for line in sorted(set(ci.tests), key=lambda line: line != "make test")]
        recipes = [Recipe("CI", (), list(dict.fromkeys(setups)), {".": runners[:4]})]
    return recipes[:_MOST_RECIPES], ci


def project_at(root: Path) -> Project:
    listed = Project(root, frozenset()).ask("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return Project(root, frozenset(listed.split("\0")))


def first_guess(recipe: Recipe) -> Recipe:
    return replace(recipe, setups=recipe.setups[:1], runners={path: each[:1] for path, each in recipe.runners.items()})


def table_for(root: Path, recipes: Sequence[Recipe], ci: Hints) -> Table:
    """Returns the `[[repos]]` table for the first candidates of some Recipes."""
    folders: dict[str, Table] = {".": {}}
    for recipe in recipes:
        folder = folders.setdefault(recipe.path, {})
        setups = list(filter(None, [folder.get("setup"), recipe.setups[0]]))
        folder["setup"] = " && ".join(f"({one})" for one in setups) if len(setups) > 1 else "".join(setups)
        for path, runners in recipe.runners.items():
            if runners:
                _add(folders.setdefault(posixpath.normpath(f"{recipe.path}/{path}"), {}), runners[0], recipe)
    table = {
        "name": re.sub(r"^\W+|[^\w.-]+", "-", root.name).strip("-") or "repo",
        "url": str(root),
        **folders.pop("."),
        "mounts": list(dict.fromkeys(mount for recipe in recipes for mount in recipe.mounts)),
        "env": ci.env | {name: value for recipe in recipes for name, value in recipe.env.items()},
        "setup_env": _index_variables() if any(recipe.setups[0] for recipe in recipes) else [],
        "services": ci.services,
        "folders": [
            {"path": path, **{key: one for key, one in folder.items() if one}} for path, folder in folders.items()
        ],
    }
    return {key: value for key, value in table.items() if value}


def _add(folder: Table, runner: Runner, recipe: Recipe) -> None:
    """Adds a Runner to a folder. If that has one of another ecosystem, the test files' names choose between them."""
    if "check" not in folder:
        folder |= {"check": runner.check, "test": runner.test}
        return
    folder["check"] = f"({folder['check']}); first=$?; ({runner.check}) && exit $first"
    if runner.test and folder["test"]:
        endings = "|".join(sorted({f"*.{pattern.rpartition('.')[2]}" for pattern in recipe.test_files}))
        folder["test"] = f'case "$(echo {{tests}})" in {endings}) {runner.test};; *) {folder["test"]};; esac'


def _has_tests(project: Project, recipe: Recipe) -> bool:
    return any(matches(path, recipe.test_files) and not matches(path, _NOT_A_PART[:4]) for path in project.files)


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

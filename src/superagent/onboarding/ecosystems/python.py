"""Python with pip, uv or Poetry."""

import ast
import configparser
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from superagent.execution.paths import matches
from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Project, Recipe, Runner, mounts_for

_TEST_FILES = ("test_*.py", "*_test.py", "tests.py")
_FOR_TESTS = re.compile(r"(?:unit[-_]?)?test(?:s|ing)?")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_NOT_FOR_TESTS = re.compile(r"doc|lint|style|typ|build|release|bench|commit|min|lock|publish")
_ACTIVE = ". .venv/bin/activate && "
_NEW_VENV = f"python3 -m venv .venv && {_ACTIVE}"


def python(project: Project, hints: Hints) -> Recipe | None:
    requirements = sorted(one for one in project.files if re.fullmatch(r"[^/]*requirements(?:[^/]*|/[^/]+)\.txt", one))
    has_tests = any(one.endswith(".py") and matches(one, (*_TEST_FILES, "tests/", "test/")) for one in project.files)
    is_declared = requirements or {"pyproject.toml", "setup.py"} & project.files
    if not (is_declared or any(matches(one, ("/test*/test_*.py", "/test_*.py")) for one in project.files)):
        return None
    if not has_tests and {"package.json", "Cargo.toml", "go.mod", "CMakeLists.txt"} & project.files:
        return None
    table = tomllib.loads(project.text("pyproject.toml"))
    setups = [*_with_a_manager(project, table), *_with_pip(project, table, requirements)]
    setups += [
        _NEW_VENV + " && ".join([*lines, "pip install -q pytest"])
        for lines in (hints.installs, hints.devcontainer)
        if lines
    ]
    pytest = f"{_ACTIVE}python -m pytest -q"
    runners = [Runner(f"{pytest} --junitxml=junit.xml", f"{pytest} {{tests}}")]
    runners += [
        Runner(f"{pytest} --junitxml=junit.xml {one}", runners[0].test)
        for one in ("tests", "test")
        if project.inside(one).files
    ]
    if "manage.py" in project.files:
        labels = r"$(printf '%s\n' {tests} | sed 's/\.py//; s|/|.|g; s/::/./g')"
        django = f"{_ACTIVE}python manage.py test -v2"
        runners.append(Runner(django, f"{django} {labels}"))
    # With -v, unittest and the runners that build on it say how each test went.
    scripts = [one for one in ("runtests.py", "tests/runtests.py") if one in project.files]
    runners += [Runner(f"{_ACTIVE}python {one}{verbose}") for one in scripts for verbose in (" -v2", "")]
    runners += [Runner(_ACTIVE + line) for line in hints.tests[:2]]
    unittest = f"{_ACTIVE}python -m unittest -v"
    runners.append(Runner(unittest, f"{unittest} {{tests}}"))
    mounts = mounts_for(project.ask("python3", "-c", "import sys; print(sys.base_prefix)"))
    sources = (project.text(one) for one in project.files if one.endswith(".py") and matches(one, ("/test*/",)))
    written = sum(len(re.findall(r"(?m)^\s*(?:async )?def test", text)) for text in sources)
    return Recipe("Python", _TEST_FILES, setups, {".": runners}, mounts, written_tests=written)


def _with_a_manager(project: Project, table: dict[str, Any]) -> Iterator[str]:
    tools = table.get("tool", {})
    extras = table.get("project", {}).get("optional-dependencies", {})
    if "uv.lock" in project.files or "workspace" in tools.get("uv", {}):
        sync = f"{_tool('uv')} && uv sync -q --compile-bytecode" + " --all-packages" * (
            "workspace" in tools.get("uv", {})
        )
        chosen = "".join(f" --group {name}" for name in _wanted(table.get("dependency-groups", {})) if name != "dev")
        chosen += "".join(f" --extra {name}" for name in _wanted(extras))
        pytest = " && uv pip install -q pytest"
        # The project may ask for a Python that cannot be downloaded here.
        yield from (
            f"{sync}{more}{pytest}" for more in (chosen, f"{chosen} --all-extras", f"{chosen} --python python3")
        )
    elif "poetry.lock" in project.files or "dependencies" in tools.get("poetry", {}):
        install = f"{_tool('poetry')} && {_NEW_VENV}poetry install --no-interaction"
        optional = {
            name: 0 for name, group in tools.get("poetry", {}).get("group", {}).items() if group.get("optional")
        }
        install += "".join(f" --with {name}" for name in _wanted(optional))
        yield from (install, f"{install} --all-extras && pip install -q pytest")


def _tool(name: str) -> str:
    """Returns a command that installs a tool into the sandbox's home folder, unless the machine has it."""
    install = f"python3 -m venv ~/.{name} && ~/.{name}/bin/pip install -q {name}"
    return f"export PATH=$PATH:~/.{name}/bin; (command -v {name} >/dev/null || ({install}))"


def _with_pip(project: Project, table: dict[str, Any], requirements: list[str]) -> Iterator[str]:
    extras = table.get("project", {}).get("optional-dependencies", {})
    groups = table.get("dependency-groups", {})
    in_setup_files = re.findall(
        r"""^\s*["']?(tests?|testing|dev)["']?\s*[:=]""", project.text("setup.py") + project.text("setup.cfg"), re.M
    )
    extras = {**dict.fromkeys(in_setup_files), **extras}
    usable = [one for one in requirements if not _NOT_FOR_TESTS.search(one)]
    for_tests = [one for one in usable if "test" in one or one == "requirements.txt"]
    listed = [*(one for name in _wanted(groups) for one in _group(groups, name)), *_from_poetry(table)]

    def install(extra_names: list[str], *wanted: str) -> str:
        is_package = "setup.py" in project.files or {"project", "build-system"} & table.keys()
        itself = ["-e", f".[{','.join(extra_names)}]" if extra_names else "."] * bool(is_package)
        return f"{_NEW_VENV}pip install -q {shlex.join([*dict.fromkeys(['pytest', *wanted]), *itself])}"

    files = [f"-r{one}" for one in (for_tests if any("test" in one for one in for_tests) else usable)]
    yield install(_wanted(extras), *listed, *files)
    more = [name for name in extras if not _NOT_FOR_TESTS.search(name)]
    yield install(more, *listed, *(f"-r{one}" for one in usable), *_from_tox(project, table), *_from_nox(project))


def _wanted(groups: dict[str, Any]) -> list[str]:
    return [name for name in groups if _FOR_TESTS.fullmatch(name)] or [one for one in _FOR_DEVELOPMENT if one in groups]


def _group(groups: dict[str, Any], name: str, depth: int = 5) -> Iterator[str]:
    for entry in groups.get(name, ()) if depth else ():
        yield from [entry] if isinstance(entry, str) else _group(groups, entry.get("include-group", ""), depth - 1)


def _from_poetry(table: dict[str, Any]) -> list[str]:
    """Names what the tests need, for a project whose lock file today's Poetry cannot use."""
    poetry = table.get("tool", {}).get("poetry", {})
    groups = {name: group.get("dependencies", {}) for name, group in poetry.get("group", {}).items()}
    names = [*poetry.get("dev-dependencies", ()), *(one for name in _wanted(groups) for one in groups[name])]
    return [name for name in names if not _NOT_FOR_TESTS.search(name)]


def _from_tox(project: Project, table: dict[str, Any]) -> list[str]:
    lines = table.get("tool", {}).get("tox", {}).get("env_run_base", {}).get("deps", [])
    with suppress(configparser.Error):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(project.text("tox.ini"))
        lines = [*lines, *parser.get("testenv", "deps", fallback="").splitlines()]
    plain = (
        re.sub(r"^-r\s+", "-r", line.strip()).replace("{toxinidir}/", "") for line in lines if isinstance(line, str)
    )
    return [line for line in plain if line and not re.search(r"[{:#]", line)]


def _from_nox(project: Project) -> Iterator[str]:
    with suppress(SyntaxError):
        functions = (one for one in ast.parse(project.text("noxfile.py")).body if isinstance(one, ast.FunctionDef))
        for node in (node for one in functions if _FOR_TESTS.fullmatch(one.name) for node in ast.walk(one)):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "install":
                words = (str(one.value) for one in node.args if isinstance(one, ast.Constant))
                yield from (f"-r{one}" if one.endswith(".txt") else one for one in words if one[:1].isalpha())

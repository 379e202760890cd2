"""Python with pip, uv or Poetry."""

import re
import shlex
import tomllib
from collections.abc import Iterator

from superagent.execution.paths import matches
from superagent.onboarding import toolchains, version_files
from superagent.onboarding.recipes import TEST_FILES, Language, Project, Recipe, Runner, Table, Tests
from superagent.onboarding.runners import DJANGO_LABELS

ACTIVATE = ". .venv/bin/activate"
_FOR_TESTS = re.compile(r"(?:unit[-_]?)?test(?:s|ing)?")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_NOT_FOR_TESTS = re.compile(r"doc|lint|style|typ|build|release|bench|commit|min|lock|publish")


def python(project: Project) -> list[Recipe]:
    files = project.files
    requirements = sorted(file for file in files if re.fullmatch(r"[^/]*requirements(?:[^/]*|/[^/]+)\.txt", file))
    is_declared = requirements or {"pyproject.toml", "setup.py"} & files
    if not (is_declared or any(matches(file, ("/test*/test_*.py", "/test_*.py")) for file in files)):
        return []
    test_files = (*TEST_FILES[Language.PYTHON], "tests/", "test/")
    has_tests = any(file.endswith(".py") and matches(file, test_files) for file in files)
    if not has_tests and {"package.json", "Cargo.toml", "go.mod", "CMakeLists.txt"} & files:
        return []
    toolchain = version_files.toolchain_for(project, Language.PYTHON)
    program = toolchain.program if toolchain else "python3"
    table = tomllib.loads(project.text("pyproject.toml"))
    setups = [*_with_a_manager(project, table, program), *_with_pip(project, table, requirements, program)]
    tests = Tests(Language.PYTHON, usual_runners(project, f"{ACTIVATE} && "))
    mounts = toolchains.mounts_for(toolchain.home) if toolchain else ()
    return [Recipe(source="Python", setup=setup, tests=(tests,), mounts=mounts) for setup in dict.fromkeys(setups)]


def usual_runners(project: Project, launcher: str) -> tuple[Runner, ...]:
    python = f"{launcher}python"
    pytest = f"{python} -m pytest -q"
    # With -v, unittest and the runners that build on it say how each test went.
    scripts = [file for file in ("runtests.py", "tests/runtests.py") if file in project.files]
    runners = [Runner(f"{python} {script}{verbose}") for script in scripts for verbose in (" -v2", "")]
    runners.append(Runner(pytest, f"{pytest} {{tests}}"))
    folders = [folder for folder in ("tests", "test") if project.inside(folder).files]
    runners += [Runner(f"{pytest} {folder}", f"{pytest} {{tests}}") for folder in folders]
    if "manage.py" in project.files:
        django = f"{python} manage.py test -v2"
        runners.append(Runner(django, f"{django} {DJANGO_LABELS}"))
    unittest = f"{python} -m unittest -v"
    return (*runners, Runner(unittest, f"{unittest} {{tests}}"))


def _with_a_manager(project: Project, table: Table, program: str) -> Iterator[tuple[str, ...]]:
    tools = table.get("tool", {})
    is_workspace = "workspace" in tools.get("uv", {})
    if "uv.lock" in project.files or is_workspace:
        sync = f"uv sync -q --compile-bytecode --python {program}" + (" --all-packages" if is_workspace else "")
        sync += "".join(f" --group {name}" for name in _wanted(table.get("dependency-groups", {})) if name != "dev")
        extras = "".join(f" --extra {name}" for name in _wanted(_extras(table)))
        for chosen in (extras, " --all-extras"):
            yield (toolchains.from_pypi("uv"), sync + chosen, "uv pip install -q pytest")
    elif "poetry.lock" in project.files or "dependencies" in tools.get("poetry", {}):
        groups = tools.get("poetry", {}).get("group", {})
        optional = {name: group for name, group in groups.items() if group.get("optional")}
        install = "poetry install --no-interaction" + "".join(f" --with {name}" for name in _wanted(optional))
        start = (toolchains.from_pypi("poetry"), f"{program} -m venv .venv", ACTIVATE)
        yield (*start, install)
        yield (*start, f"{install} --all-extras", "pip install -q pytest")


def _with_pip(project: Project, table: Table, requirements: list[str], program: str) -> Iterator[tuple[str, ...]]:
    setup_files = project.text("setup.py") + project.text("setup.cfg")
    extras = dict.fromkeys(re.findall(r"""(?m)^\s*["']?(tests?|testing|dev)["']?\s*[:=]""", setup_files))
    extras |= _extras(table)
    groups = table.get("dependency-groups", {})
    listed = [entry for name in _wanted(groups) for entry in _group(groups, name)]
    is_package = "setup.py" in project.files or {"project", "build-system"} & table.keys()

    def install(extra_names: list[str], files: list[str]) -> tuple[str, ...]:
        arguments = [*dict.fromkeys(["pytest", *listed]), *(f"-r{file}" for file in files)]
        if is_package:
            arguments += ["-e", f".[{','.join(extra_names)}]" if extra_names else "."]
        return (f"{program} -m venv .venv", ACTIVATE, f"pip install -q {shlex.join(arguments)}")

    usable = [file for file in requirements if not _NOT_FOR_TESTS.search(file)]
    for_tests = [file for file in usable if "test" in file or file == "requirements.txt"]
    yield install(_wanted(extras), for_tests if any("test" in file for file in for_tests) else usable)
    yield install([name for name in extras if not _NOT_FOR_TESTS.search(name)], usable)


def _extras(table: Table) -> Table:
    return dict(table.get("project", {}).get("optional-dependencies", {}))


def _wanted(groups: Table) -> list[str]:
    for_tests = [name for name in groups if _FOR_TESTS.fullmatch(name)]
    return for_tests or [name for name in _FOR_DEVELOPMENT if name in groups]


def _group(groups: Table, name: str, depth: int = 5) -> Iterator[str]:
    for entry in groups.get(name, ()) if depth else ():
        yield from [entry] if isinstance(entry, str) else _group(groups, entry.get("include-group", ""), depth - 1)

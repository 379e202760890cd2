"""JavaScript and TypeScript with npm, pnpm or yarn."""

import json
import posixpath
import re

from superagent.execution.paths import matches
from superagent.onboarding import runners, toolchains, version_files
from superagent.onboarding.recipes import TEST_FILES, Language, Project, Recipe, Runner, Tests

_PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}
_NOT_A_MEMBER = ("test*/", "*fixtures*/", "*example*/", "template*/")
_MOST_MEMBERS = 40
_INSTALLS = {
    "npm": ("npm install --no-audit", " --legacy-peer-deps --ignore-scripts"),
    "pnpm": ("pnpm install --no-frozen-lockfile", " --ignore-scripts --config.engine-strict=false"),
    "yarn": ("yarn install --ignore-engines", " --ignore-scripts"),
    "berry": ("yarn install --no-immutable", " --mode=skip-build"),
}
"""For each manager its command, which lets a new dependency update the lock, and the options that make it lenient."""


def node(project: Project) -> list[Recipe]:
    if "package.json" not in project.files:
        return []
    package = json.loads(project.text("package.json"))
    manager = manager_of(project)
    tests = [Tests(Language.NODE, usual_runners(project, manager))]
    is_workspace = package.get("workspaces") or "pnpm-workspace.yaml" in project.files
    if is_workspace and not any(runner.test for runner in tests[0].runners):
        tests = _of_members(project, manager) or tests
    if not tests[0].runners:
        return []
    install, lenient = _INSTALLS["berry" if manager == "yarn" and _is_berry(project) else manager]
    start = () if manager == "npm" else (install_manager(project, manager),)
    builds = [f"{manager} run build"] if "build" in package.get("scripts", {}) else []
    if "pnpm-workspace.yaml" in project.files:
        builds.append("pnpm -r run build")
    setups = [(*start, install), *((*start, install, build) for build in builds), (*start, install + lenient)]
    if manager == "npm" and not {"dependencies", "devDependencies", "workspaces"} & package.keys():
        setups = [()]
    toolchain = version_files.toolchain_for(project, Language.NODE)
    mounts = toolchains.mounts_for(toolchain.home) if toolchain else ()
    return [
        Recipe(source=manager, setup=setup, tests=tuple(tests), mounts=mounts, env={"CI": "true"}) for setup in setups
    ]


def manager_of(project: Project) -> str:
    declared = _declared_manager(project).partition("@")[0]
    locked = [name for name, lock in (("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")) if lock in project.files]
    return next((name for name in (declared, *locked) if name in _INSTALLS), "npm")


def install_manager(project: Project, manager: str, version: str = "") -> str:
    """Returns the command that installs a package manager, by default in the version that the project uses."""
    name, _, declared = _declared_manager(project).partition("@")
    version = version or (declared if name == manager else "")
    if manager == "yarn":
        return toolchains.from_npm(manager, f"@yarnpkg/cli-dist@{version or 4}" if _is_berry(project) else "yarn@1")
    if manager == "pnpm" and not version:
        lock = re.match(r"lockfileVersion: '?(\d+)", project.text("pnpm-lock.yaml"))
        version = _PNPM_FOR_LOCK.get(lock[1] if lock else "", "10")
    return toolchains.from_npm(manager, f"{manager}@{version or 'latest'}")


def usual_runners(project: Project, manager: str) -> tuple[Runner, ...]:
    scripts = runners.package_scripts(project)
    names = [name for name in ("test", "test:unit", "unit", "test:ci", "tests-only") if name in scripts]
    found = [found.runner for name in names for found in runners.behind(f"{manager} run {name}", project, manager)]
    direct = tuple(dict.fromkeys(found))[:2]
    has_own = "test" in scripts and "no test specified" not in scripts["test"]
    is_usable = has_own and not runners.is_for_a_browser("npm test", project)
    return (*direct, Runner(f"{manager} test")) if is_usable else direct


def _of_members(project: Project, manager: str) -> list[Tests]:
    paths = sorted(posixpath.dirname(file) for file in project.files if file.endswith("/package.json"))
    members = {path: project.inside(path) for path in paths if not matches(f"{path}/", _NOT_A_MEMBER)}
    tests = [
        Tests(Language.NODE, usual_runners(member, manager), path)
        for path, member in members.items()
        if any(matches(file, TEST_FILES[Language.NODE]) for file in member.files)
    ]
    return [found for found in tests if found.runners][:_MOST_MEMBERS]


def _declared_manager(project: Project) -> str:
    return str(json.loads(project.text("package.json") or "{}").get("packageManager", "")).partition("+")[0]


def _is_berry(project: Project) -> bool:
    return "__metadata" in project.text("yarn.lock")[:1000]

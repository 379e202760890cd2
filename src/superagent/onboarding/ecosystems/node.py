"""JavaScript and TypeScript with npm, pnpm or yarn."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from superagent.execution.paths import matches
from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Project, Recipe, Runner, mounts_for

_TEST_FILES = (
    "*.test.*[jt]s",
    "*.spec.*[jt]s",
    "*.test.[jt]sx",
    "*.spec.[jt]sx",
    "**/test/*.*[jt]s",
    "test/*.*[jt]s",
    "*__tests__/*.[jt]s*",
    "test.js",
)
# With these options each runner also says how every single test went.
_REPORTS = {
    "vitest": "run --reporter=default --reporter=junit --outputFile.junit=junit.xml",
    "jest": '--json --outputFile="$AREA/report.json"',
    "mocha": "--reporter=tap",
    "ava": "--tap",
    "tap": "--reporter=tap",
    "tape": "",
    "node": "--test-reporter=tap",
    "tsx": "--test-reporter=tap",
}
_TAKES_A_VALUE = re.compile(
    r"-[rcRtu]|--(?:require|config|reporter|test-reporter|import|loader|experimental-loader|conditions|timeout|ui|env"
    r"|environment|project|file|extension|dir|root|rootDir|maxWorkers|slow|retries|ignore|exclude|node-option|mode)"
)
_LEFT_OUT = re.compile(
    r"-R|--(?:(?:test-)?reporter|coverage|watch|bail|experimental-test-coverage|outputFile)\b.*|run|watch"
)
_RUNS_A_SCRIPT = re.compile(r"(?:npm|pnpm|yarn)(?: run)?(?: -s| --silent)? ([\w:.-]+)(?: .*)?")
_PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}
_MOST_MEMBERS = 40


def node(project: Project, hints: Hints) -> Recipe | None:
    if "package.json" not in project.files:
        return None
    package = json.loads(project.text("package.json"))
    manager, installs = _manager(project, package)
    runners = {".": _runners(package, manager)}
    if (package.get("workspaces") or "pnpm-workspace.yaml" in project.files) and not any(
        one.test for one in runners["."]
    ):
        paths = sorted(posixpath.dirname(one) for one in project.files if one.endswith("/package.json"))
        members = {
            path: json.loads(project.text(f"{path}/package.json"))
            for path in paths
            if not matches(f"{path}/", ("test*/", "*fixtures*/", "*example*/", "template*/"))
        }
        tested = {
            path: _runners(member, manager) for path, member in members.items() if _has_tests(project.inside(path))
        }
        runners = dict([one for one in tested.items() if one[1]][:_MOST_MEMBERS]) or runners
    if not any(runners.values()):
        return None
    is_bare = not {"dependencies", "devDependencies", "workspaces"} & package.keys() and manager == "npm"
    builds = [f"{manager} run build"] if "build" in package.get("scripts", {}) else []
    builds += ["pnpm -r run build"] if "pnpm-workspace.yaml" in project.files else []
    builds += [line for line in hints.installs if re.search(r"generate|codegen", line)]
    setups = [""] if is_bare else [installs[0], *(f"{installs[0]} && {build}" for build in builds), *installs[1:]]
    program = project.ask("node", "-p", "process.execPath")
    return Recipe(
        manager, _TEST_FILES, setups, runners, mounts_for(program and Path(program).parent.parent), {"CI": "true"}
    )


def _has_tests(project: Project) -> bool:
    return any(matches(one, _TEST_FILES) for one in project.files)


def _manager(project: Project, package: dict[str, object]) -> tuple[str, list[str]]:
    """Returns the package manager, and the commands that may install with it. A new dependency may update the lock."""
    name, _, version = str(package.get("packageManager", "")).partition("+")[0].partition("@")
    if name == "pnpm" or (not name and "pnpm-lock.yaml" in project.files):
        lock = re.match(r"lockfileVersion: '?(\d+)", project.text("pnpm-lock.yaml"))
        tool = _tool(f"pnpm@{version or _PNPM_FOR_LOCK.get(lock[1] if lock else '', '10')}", "pnpm")
        install = f"{tool} && pnpm install --no-frozen-lockfile"
        return "pnpm", [install, f"{install} --ignore-scripts --config.engine-strict=false"]
    if name == "yarn" or (not name and "yarn.lock" in project.files):
        if "__metadata" in project.text("yarn.lock")[:1000]:
            return "yarn", [f"{_tool('@yarnpkg/cli-dist@' + (version or '4'), 'yarn')} && yarn install --no-immutable"]
        install = f"{_tool('yarn@1', 'yarn')} && yarn install --ignore-engines"
        return "yarn", [install, f"{install} --ignore-scripts"]
    return "npm", ["npm install --no-audit", "npm install --no-audit --legacy-peer-deps --ignore-scripts"]


def _tool(package: str, program: str) -> str:
    return f"{{ [ -e ~/.local/bin/{program} ] || npm install -g --prefix ~/.local {shlex.quote(package)}; }}"


def _runners(package: dict[str, dict[str, str]], manager: str) -> list[Runner]:
    scripts = package.get("scripts", {})
    names = [name for name in ("test", "test:unit", "unit", "test:ci", "tests-only") if name in scripts]
    direct = [runner for name in names for line in _lines(scripts, name) if (runner := _direct(line, manager))]
    has_own = "test" in scripts and "no test specified" not in scripts["test"]
    return [*list(dict.fromkeys(direct))[:2], *[Runner(f"{manager} test")] * has_own]


def _lines(scripts: dict[str, str], name: str, depth: int = 4) -> Iterator[str]:
    """Yields the simple commands of a script, with those of the scripts that it calls."""
    for line in map(str.strip, re.split(r"&&|\|\|?|;", scripts[name])):
        if depth and (call := _RUNS_A_SCRIPT.fullmatch(line)) and call[1] in scripts:
            yield from _lines(scripts, call[1], depth - 1)
        else:
            yield line


def _direct(line: str, manager: str) -> Runner | None:
    """Returns the Runner for a line that starts a test runner which we know, perhaps through a wrapper."""
    words = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", line)
    names = [re.sub(r"^.*/_?|\.[cm]?js$", "", word) for word in words]
    found = [
        at for at, name in enumerate(names) if name in _REPORTS and (name not in ("node", "tsx") or "--test" in words)
    ]
    if not found:
        return None
    name = names[at := found[0]]
    options = list[str]()
    paths = list[str]()
    rest = iter(words[at + 1 :])
    for word in rest:
        value = [next(rest, "")] if _TAKES_A_VALUE.fullmatch(word) else []
        if not _LEFT_OUT.fullmatch(word):
            (options if word.startswith("-") else paths).extend([word, *value])
    variables = [word for word in words[:at] if re.match(r"[A-Z_]+=", word)]
    variables += ["NODE_OPTIONS=--experimental-vm-modules"] * ("--experimental-vm-modules" in words[:at])
    launcher = (
        [] if name == "node" else {"npm": ["npx", "--no", "--"], "pnpm": ["pnpm", "exec"], "yarn": ["yarn"]}[manager]
    )
    start = " ".join(filter(None, [*variables, *launcher, name, _REPORTS[name], *options]))
    return Runner(" ".join([start, *paths]), f"{start} {{tests}}")

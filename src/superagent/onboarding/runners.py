"""Finds the test runner behind a command, and how to have it report each test and run single files."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from superagent.onboarding.ci import shell
from superagent.onboarding.recipes import Language, Project, Runner

DJANGO_LABELS = r"$(printf '%s\n' {tests} | sed 's/\.py//; s|/|.|g; s/::/./g')"
INSTALLS = re.compile(
    r"\b(?:pip[\d.x]*|uv|poetry|pdm|pipenv|npm|pnpm|yarn|bun|bundle|composer)(?: -\S+)* (?:install|i|ci|sync|add)\b"
    r"|^yarn(?: -\S+)*$"
)


@dataclass(frozen=True)
class _Tool:
    language: Language
    report: str = ""
    """The options with which it says how every single test went."""
    files: str = "{tests}"


_TOOLS = {
    "pytest": _Tool(Language.PYTHON),
    "unittest": _Tool(Language.PYTHON, "-v"),
    "manage.py": _Tool(Language.PYTHON, "test -v2", DJANGO_LABELS),
    "django-admin": _Tool(Language.PYTHON, "test -v2", DJANGO_LABELS),
    "vitest": _Tool(Language.NODE, "run --reporter=default --reporter=junit --outputFile.junit=junit.xml"),
    "jest": _Tool(Language.NODE, '--json --outputFile="$AREA/report.json"'),
    "mocha": _Tool(Language.NODE, "--reporter=tap"),
    "ava": _Tool(Language.NODE, "--tap"),
    "tap": _Tool(Language.NODE, "--reporter=tap"),
    "tape": _Tool(Language.NODE),
    "node": _Tool(Language.NODE, "--test-reporter=tap"),
    "tsx": _Tool(Language.NODE, "--test-reporter=tap"),
}
_BROWSER_TOOLS = _TOOLS | {"playwright": _Tool(Language.NODE, "test --reporter=list,junit --retries=0")}
_NEEDS_THE_WORD = {"manage.py": "test", "django-admin": "test", "playwright": "test", "node": "--test", "tsx": "--test"}
_TAKES_A_VALUE = re.compile(
    r"-[rcRtukmnopW]|--(?:require|config|reporter|test-reporter|import|loader|experimental-loader|conditions|timeout|ui"
    r"|env|environment|project|file|extension|dir|root|rootDir|rootdir|ignore|exclude|node-option|mode|cov|deselect)"
)
# These choose reports, measure coverage, wait for changes, stop early, or run only a share of the tests.
_LEFT_OUT = re.compile(
    r"-[Rxq]|-v\w*|--(?:(?:test-)?reporter|cov|watch|bail|experimental-test-coverage|outputFile|junit|verbos|exitfirst"
    r"|failfast|maxfail|shard|retries|splits|group|run$).*"
)
_SUBCOMMANDS = ("run", "watch", "test", "discover")
_UNDER_COVERAGE = re.compile(r"(?:python\S* -m )?coverage run\b.*?(?= -m | \S+\.py\b)")
_PACKAGE_SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun)(?: run| run-script)?(?: -s| --silent)? ([\w:.-]+)(?: .*)?")
_LAUNCHER = re.compile(r"(?:\w+=\S* )*(?:(?:poetry|pipenv|pdm|uv) run(?: --?[\w=.-]+| (?<=[ap] )[\w.-]+)* )?")
FOR_A_BROWSER = re.compile(r"playwright|cypress|\be2e|selenium")
_EXCLUSION = re.compile(r"(?:--(?:\w*ignore|exclude|deselect)[\w-]*[= ]|\bnot |-p no:)\S+", re.IGNORECASE)
_WITH_A_DISPLAY = re.compile(r"""xvfb-run(?: -[sn] (?:"[^"]*"|'[^']*'|\S+)| -(?:"[^"]*"|'[^']*'|\S)+)* """)
_NODE_LAUNCHERS = {"pnpm": "pnpm exec", "yarn": "yarn", "bun": "bunx"}


@dataclass(frozen=True)
class Found:
    language: Language
    runner: Runner


def behind(command: str, project: Project, manager: str = "npm") -> list[Found]:
    """Returns the runners that a command starts, also through package scripts, make and shell scripts."""
    manager = next((name for name in _NODE_LAUNCHERS if command.startswith(f"{name} ")), manager)
    found = (_direct(line, project, manager) for line in unwrapped(command, project))
    return list(dict.fromkeys(filter(None, found)))


def of_browser_tests(command: str, project: Project, manager: str = "npm") -> Runner | None:
    """Returns the runner of the browser tests that a command starts. They are run headless, so with no X server."""
    lines = list(unwrapped(_WITH_A_DISPLAY.sub("", command), project))
    lines.sort(key=lambda line: not FOR_A_BROWSER.search(line))
    found = next(filter(None, (_direct(line, project, manager, _BROWSER_TOOLS) for line in lines)), None)
    if not found or "playwright test" not in found.runner.test:
        return found.runner if found else None
    return replace(found.runner, test=f'PLAYWRIGHT_JUNIT_OUTPUT_NAME="$AREA/report.xml" {found.runner.test}')


def unwrapped(command: str, project: Project, depth: int = 4) -> Iterator[str]:
    """Yields the simple commands that a command comes down to, each with what launches it."""
    launcher = launcher_of(command)
    inner = _script_of(command.removeprefix(launcher), project) if depth else ""
    if not inner:
        yield command
    for line in shell.commands(inner):
        for part in unwrapped(line, project, depth - 1):
            needs_env = launcher.endswith("run ") and re.match(r"\w+=", part)
            yield f"{launcher}env {part}" if needs_env else launcher + part


def launcher_of(command: str) -> str:
    """Returns the start of a command that only sets the scene, such as `CI=1 uv run --extra test `."""
    match = _LAUNCHER.match(command)
    return match[0] if match else ""


def package_scripts(project: Project) -> dict[str, str]:
    scripts: dict[str, str] = json.loads(project.text("package.json") or "{}").get("scripts", {})
    return scripts


def is_for_a_browser(command: str, project: Project) -> bool:
    lines = [command] if behind(command, project) else [command, *unwrapped(command, project)]
    return any(FOR_A_BROWSER.search(_EXCLUSION.sub("", line)) for line in lines)


def is_package_script(command: str) -> bool:
    return bool(_PACKAGE_SCRIPT.fullmatch(command.removeprefix(launcher_of(command))))


def _script_of(command: str, project: Project) -> str:
    program, *arguments = shell.words(command) or [""]
    if call := _PACKAGE_SCRIPT.fullmatch(command):
        return re.sub(r" *(?:\|\|?|;) *", "\n", package_scripts(project).get(call[1], ""))
    if program == "make":
        targets = "|".join(map(re.escape, arguments))
        rules = re.findall(rf"^(?:{targets}) *:(?!=)(.*)\n((?:\t.*\n?)*)", project.text("Makefile"), re.MULTILINE)
        lines = [f"make {needed.strip()}\n{recipe}" if needed.strip() else recipe for needed, recipe in rules]
        return re.sub(r"^\t[@-]*", "", "\n".join(lines), flags=re.MULTILINE).replace("$$", "$")
    if program in ("bash", "sh") and arguments:
        return project.text(arguments[0])
    script = project.text(program)
    return script if re.match(r"#!.*\b(?:ba)?sh\b", script) else ""


def _direct(line: str, project: Project, manager: str, tools: dict[str, _Tool] = _TOOLS) -> Found | None:
    """Returns the Runner for a line that starts a test runner which we know, perhaps through a wrapper."""
    if INSTALLS.search(line) or line.startswith(("echo ", "rm ", "mkdir ")) or "\n" in line:
        return None
    words = shell.words(re.split(r" (?:\||\d?>)", _UNDER_COVERAGE.sub("python", line))[0])
    names = [re.sub(r"^.*/_?|\.[cm]?js$", "", word).replace("py.test", "pytest") for word in words]
    starts = [index for index, name in enumerate(names) if name in tools and _NEEDS_THE_WORD.get(name, name) in names]
    if not starts:
        return None
    before = words[: starts[0]]
    name = names[starts[0]]
    tool = tools[name]
    launcher = [*before, words[starts[0]]]
    if tool.language is Language.NODE:
        launcher = [word for word in before if re.match(r"[A-Z_]+=", word)]
        if "--experimental-vm-modules" in before:
            launcher.append("NODE_OPTIONS=--experimental-vm-modules")
        launcher += [name] if name == "node" else [_NODE_LAUNCHERS.get(manager, "npx --no --"), name]
    arguments = words[starts[0] + 1 :]
    options, paths = _options_and_paths(arguments, project)
    start = " ".join(filter(None, [*launcher, tool.report, *options]))
    if "discover" in arguments and name == "unittest":  # Its options for finding tests do not go with files.
        return Found(tool.language, Runner(f"{' '.join(words)} -v", f"{' '.join(launcher)} -v {tool.files}"))
    limits = tuple(posixpath.normpath(path.strip("\"'")) for path in paths)
    return Found(tool.language, Runner(" ".join([start, *paths]), f"{start} {tool.files}", limits))


def _options_and_paths(arguments: list[str], project: Project) -> tuple[list[str], list[str]]:
    groups: list[list[str]] = []
    paths = []
    waits_for_a_value = False
    for word in arguments:
        if re.search(r"\$[{(]?[@*]|\$\(|^--$", word):
            continue
        if word.startswith("-"):
            groups.append([word])
        elif waits_for_a_value and (_TAKES_A_VALUE.fullmatch(groups[-1][0]) or not _is_in(word, project)):
            groups[-1].append(word)
        elif word not in _SUBCOMMANDS or word != arguments[0] or (word == "test" and _is_in(word, project)):
            paths.append(word)
        waits_for_a_value = word.startswith("-") and "=" not in word
    return [word for group in groups if not _LEFT_OUT.fullmatch(group[0]) for word in group], paths


def _is_in(word: str, project: Project) -> bool:
    path = posixpath.normpath(word.strip("\"'"))
    return path == "." or "*" in path or any(fnmatchcase(f"{file}/", f"{path}/*") for file in project.files)

"""Finds the CI jobs that run browser tests: what each needs, where its tests are, and how single ones are run."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from superagent.execution.paths import matches
from superagent.machine.browser import find_chromium
from superagent.onboarding import runners, toolchains
from superagent.onboarding.ci import following
from superagent.onboarding.ci.jobs import Job
from superagent.onboarding.ci.walking import Command, Purpose, Walk, walk
from superagent.onboarding.ecosystems import node
from superagent.onboarding.recipes import Project, Recipe, Runner

_DOWNLOAD = re.compile(r"(.*\bplaywright\S*) install(?:-deps)?\b.*")
# Playwright has no variable for its browser, but it says where it looks for it.
_LINK = (
    "wanted=$({playwright} screenshot about:blank /tmp/blank.png 2>&1 | sed -n 's/.*Executable does.* exist at //p')\n"
    '[ -z "$wanted" ] || {{ mkdir -p "${{wanted%/*}}" && ln -sf {chromium} "$wanted"; }}'
)
_A_TEST_FILE = re.compile(r"(?:.*[_.-])?(?:tests?|spec|e2e)(?:[_.-].*)?\.(?:py|[cm]?[jt]sx?)")
_NAMED_FOR_THEM = re.compile(r"e2e|end.to.end|browser|playwright|selenium")
_USES_A_BROWSER = re.compile(r"playwright|selenium|puppeteer|\bpage\b")


@dataclass(frozen=True, kw_only=True)
class BrowserJob:
    recipe: Recipe
    """Its installs, variables and services."""
    builds: tuple[str, ...] = ()
    """The steps between its last install and its tests."""
    patterns: tuple[str, ...] = ()
    """They match its tests and no others. There are none if that cannot be told."""
    files: tuple[str, ...] = ()
    """The test files that they match."""
    test: str = ""
    """Runs the files that stand in for `{tests}`, from the repository's root."""

    def left_out(self, reason: str) -> Recipe:
        """Returns a Recipe that adds nothing but a note."""
        note = f"the browser tests of {self.recipe.source}: {reason}. You can add them under [[repos.suites]]"
        return Recipe(source=self.recipe.source, left_out=(note,))


def find(project: Project) -> list[BrowserJob]:
    walks = ((job, walk(job, project, for_a_browser=True)) for job in following.jobs_for_changes(project, []))
    return [_browser_job(job, found, project) for job, found in walks if found.runs_tests]


def _browser_job(job: Job, found: Walk, project: Project) -> BrowserJob:
    tested = next((command for command in found.commands if command.purpose is Purpose.TEST), None)
    inside = project.inside(tested.folder if tested else ".")
    runner = tested and runners.of_browser_tests(tested.text, inside, node.manager_of(inside))
    if not (tested and runner):
        return BrowserJob(recipe=following.recipe_of(job, found, project))

    commands = [_with_a_browser(command, project) for command in found.commands]
    if commands == found.commands and "playwright test" in runner.test:  # The CI's image or an action brings one.
        download = replace(tested, text="npx --no -- playwright install", purpose=Purpose.BUILD)
        commands.insert(commands.index(tested), _with_a_browser(download, project))
    found = replace(found, commands=commands)
    recipe = replace(following.recipe_of(job, found, project), tests=(), image="")
    folders = [posixpath.normpath(f"{tested.folder}/{path}") for path in runner.paths or _of_playwright(inside)]
    patterns = [pattern for folder in folders for pattern in _patterns_in(folder, project)]
    runner = _in_chromium_alone(runner, inside)
    builds = _last_builds(found, recipe)
    chromium = find_chromium()
    return BrowserJob(
        recipe=replace(
            recipe,
            setup=tuple(step for step in recipe.setup if step not in builds),
            mounts=(*recipe.mounts, *toolchains.mounts_for(chromium.parent if chromium else "")),
        ),
        builds=builds,
        patterns=tuple(patterns),
        files=tuple(_test_files(patterns, project)),
        test=_from_the_root(tested, runner, recipe),
    )


def _with_a_browser(command: Command, project: Project) -> Command:
    """Has Playwright use this machine's Chromium. Its own download is often out of reach, and needs root's help."""
    lines = runners.unwrapped(command.text, project.inside(command.folder))
    download = next(filter(None, map(_DOWNLOAD.fullmatch, lines)), None)
    if not download or command.purpose is Purpose.TEST:
        return command
    playwright = download[1]
    if runners.is_package_script(command.text):
        playwright = f"npx --no -- {playwright.split()[-1]}"
    chromium = find_chromium()
    link = _LINK.format(playwright=playwright, chromium=shlex.quote(str(chromium)))
    return replace(command, text=link if chromium else f"{playwright} install chromium", purpose=Purpose.INSTALL)


def _last_builds(found: Walk, recipe: Recipe) -> tuple[str, ...]:
    builds: list[str] = []
    for command in found.commands:
        if command.purpose is Purpose.INSTALL and "playwright" not in command.text:  # No build needs the browser.
            builds.clear()
        elif command.purpose is Purpose.BUILD:
            builds.append(following.script_of(command, recipe.env))
    return tuple(builds)


def _playwrights_settings(project: Project) -> str:
    files = [file for file in project.files if posixpath.basename(file).startswith("playwright.config.")]
    return min(files, key=len, default="")


def _of_playwright(project: Project) -> list[str]:
    """Returns the folder in which Playwright looks for tests, if it has a settings file."""
    file = _playwrights_settings(project)
    if not file:
        return []
    named = re.search(r"""\btestDir: *["'`]([^"'`]+)""", project.text(file))
    return [posixpath.join(posixpath.dirname(file), named[1] if named else ".")]


def _in_chromium_alone(runner: Runner, project: Project) -> Runner:
    """Playwright's usual settings name Firefox and WebKit too, and `setup` provides neither."""
    if "playwright test" not in runner.test or "--project" in runner.test:
        return runner
    file = _playwrights_settings(project)
    has_that_project = file and re.search(r"""\bname: *["'`]chromium["'`]""", project.text(file))
    return replace(runner, test=f"{runner.test} --project=chromium") if has_that_project else runner


def _patterns_in(folder: str, project: Project) -> list[str]:
    """Returns the folder or, if it holds other tests too, the endings that only its browser tests have.

    A suite's command replaces every other for its files, so no other test may be among them.
    """
    files = [file for file in _test_files(["*"], project) if folder == "." or file.startswith(f"{folder}/")]
    in_a_browser = [file for file in files if _USES_A_BROWSER.search(project.text(file))]
    if files and folder != "." and (files == in_a_browser or _NAMED_FOR_THEM.search(folder)):
        return [f"{folder}/"]
    endings = {f"*.{posixpath.basename(file).partition('.')[2]}" for file in in_a_browser}
    return sorted(filter(_NAMED_FOR_THEM.search, endings))


def _test_files(patterns: Sequence[str], project: Project) -> list[str]:
    matching = (file for file in project.files if matches(file, patterns))
    return sorted(file for file in matching if _A_TEST_FILE.fullmatch(posixpath.basename(file)))


def _from_the_root(tested: Command, runner: Runner, recipe: Recipe) -> str:
    test = following.scene_of(tested, recipe.env) + runner.test
    if tested.folder == ".":
        return test
    folder = shlex.quote(tested.folder)
    inside = test.replace("{tests}", f'"${{@#{folder}/}}"')
    return f"set -- {{tests}} && cd {folder} && {inside}"

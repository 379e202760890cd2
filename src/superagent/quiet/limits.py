"""What a change may touch, and how large a quiet one may be."""

from collections.abc import Sequence

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change, Mirror
from superagent.execution.paths import DEPENDENCIES, matches
from superagent.proof.edits import Sides
from superagent.util.errors import Refused
from superagent.util.text import some

BYTES_PER_LINE = 250
_PLAIN_MODES = ("100644", "100755", NO_FILE)
_MOST_OTHER_FILES = 20
_CI = (
    *(".github/", ".gitea/", ".gitlab/", ".forgejo/", ".circleci/", ".buildkite/", ".ci/", ".husky/", "Jenkinsfile"),
    *(".gitlab-ci.yml", ".travis.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", ".drone.yml", ".woodpecker*"),
)
_REPOSITORY = (
    *(".gitignore", ".gitattributes", ".gitmodules", "CODEOWNERS", "AGENTS.md", "CLAUDE.md", "SKILL.md"),
    *("superagent.toml", "Makefile", "justfile", "Dockerfile*", "*compose*.y*ml", "CMakeLists.txt", ".pre-commit-*"),
)
_TEST_TOOLS = (
    *("conftest.py", "pytest.ini", "pytest.toml", "tox.ini", "noxfile.py", "sitecustomize.py", "*.pth", "mypy.ini"),
    *("*.config.[jt]s", "*.config.[cm][jt]s", "jest.config.*", "karma.conf.*", "tsconfig*.json", "phpunit.xml*"),
    *(".*rc", ".*rc.*", ".*ignore", ".rspec", ".flake8", "*ruff.toml", "biome.json*", ".golangci.*"),
)
_CONFIGURATION = (*_CI, *_REPOSITORY, *DEPENDENCIES, *_TEST_TOOLS)


class NotSimple(Refused):
    """A change may be sound, but it is none that the agent may publish unasked."""

    def __init__(self, fault: str) -> None:
        super().__init__(f'a quiet fix {fault}. If there is no simple fix, report "confirmed" or "nothing".')
        self.fault = fault


def check_any(repo: Repo, changes: Sequence[Change]) -> None:
    if barred := [change.path for change in changes if matches(change.path, (*repo.protected, ".git"))]:
        raise Refused(f"it changes protected paths: {some(barred)}. Leave them as they were.")


async def check_quiet(repo: Repo, mirror: Mirror, before: str, commit: str, sides: Sides) -> None:
    limits = repo.quiet
    changes = [*sides.code, *sides.docs, *sides.tests]
    if odd := [change.path for change in changes if change.binary or change.mode not in _PLAIN_MODES]:
        raise NotSimple(f"may hold no binaries or links: {some(odd)}")
    if configuration := [change.path for change in changes if matches(change.path, _CONFIGURATION)]:
        raise NotSimple(f"may not change CI, dependency or test configuration: {some(configuration)}")
    if not sides.code:
        raise NotSimple("must change something besides tests and docs")
    lines = _lines([*sides.code, *sides.docs])
    files = len(sides.code)
    test_lines = _lines(sides.tests)
    if lines > limits.lines or files > limits.files:
        raise NotSimple(f"may change {limits.lines} lines in {limits.files} files, and this changes {lines} in {files}")
    if test_lines > limits.test_lines:
        raise NotSimple(f"may add {limits.test_lines} lines of tests, and this adds {test_lines}")
    if len(sides.tests) + len(sides.docs) > _MOST_OTHER_FILES:
        raise NotSimple(f"may change {_MOST_OTHER_FILES} files of tests and docs")
    for part, most in (([*sides.code, *sides.docs], limits.lines), (sides.tests, limits.test_lines)):
        diff = await mirror.diff(before, commit, *(change.path for change in part), context=0) if part else ""
        size = len(diff.encode(errors="replace"))
        if size > (room := (most + 4 * len(part)) * BYTES_PER_LINE):
            raise NotSimple(f"may change {room:,} bytes in {some([one.path for one in part])}, and this has {size:,}")


def _lines(changes: Sequence[Change]) -> int:
    return sum(change.added + change.removed for change in changes)

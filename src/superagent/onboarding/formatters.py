"""Finds the formatter that a repository uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from superagent.execution.paths import matches
from superagent.onboarding import toolchains
from superagent.onboarding.recipes import Project

_NOT_THE_TEAMS_OWN = ("vendor/", "third_party/", "migrations/", "*fixtures*/", "dist/", "*.min.*", ".*")
_SCRIPTS = ("*.js", "*.jsx", "*.mjs", "*.ts", "*.tsx", "*.vue")
_SAMPLES = 3


@dataclass(frozen=True)
class Formatter:
    command: str
    sources: tuple[str, ...]
    """Patterns for files that it formats."""
    install: str = ""
    """What `setup` has to do for it, if the project's own packages do not bring it."""

    def samples(self, project: Project) -> list[str]:
        files = sorted(file for file in project.files if matches(file, self.sources))
        own = [file for file in files if not matches(file, _NOT_THE_TEAMS_OWN) and project.text(file).strip()]
        return own[:: len(own) // _SAMPLES or 1][:_SAMPLES]


def candidates(project: Project) -> Iterator[Formatter]:
    hooks = project.text(".pre-commit-config.yaml")
    if hooks:
        install = f"{toolchains.from_pypi('pre-commit')} && pre-commit install-hooks"
        yield Formatter("pre-commit run --files {files}", ("*.py", "*.go", "*.rs", *_SCRIPTS), install)
    if _uses_ruff(project, hooks):
        ruff = _only("py", "ruff format --force-exclude")
        yield Formatter(f"PATH=.venv/bin:$PATH; {ruff}", ("*.py",))
        pinned = re.search(r"ruff-pre-commit\s+rev: *['\"]?v([\d.]+)", hooks)
        yield Formatter(ruff, ("*.py",), toolchains.from_pypi("ruff", f"ruff=={pinned[1]}" if pinned else ""))
    if '"prettier"' in project.text("package.json"):
        yield Formatter("npx --no -- prettier --write --ignore-unknown {files}", _SCRIPTS)
    if "go.mod" in project.files:
        yield Formatter(_only("go", "gofmt -w"), ("*.go",))


def _uses_ruff(project: Project, hooks: str) -> bool:
    """Many use it only as a linter, beside Black."""
    settings = project.text("pyproject.toml")
    is_configured = "[tool.ruff" in settings or bool({"ruff.toml", ".ruff.toml"} & project.files)
    return "ruff-format" in hooks or (is_configured and not re.search(r"\bblack\b", settings + hooks))


def _only(ending: str, command: str) -> str:
    """Gives a formatter only the files of its language, since it would take any other for broken source."""
    return f"printf '%s\\0' {{files}} | {{ grep -z '\\.{ending}$' || true; }} | xargs -0r {command}"

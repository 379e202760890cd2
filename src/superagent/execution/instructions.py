"""Reads a repository's instructions for agents: `AGENTS.md` or `CLAUDE.md` in any folder, and its skills.

They always come from the base, which the team has reviewed, and never from a pull request or the Workspace.
"""

import posixpath
import re
from collections.abc import Iterable

from superagent.execution.git import Mirror
from superagent.util.text import clip, fenced, one_line

_NAMES = ("AGENTS.md", "CLAUDE.md")
_CHARS = 16_000
_READ_ON = "[They go on. Read the rest in AGENTS.md or CLAUDE.md, and in the files that it imports.]"
_MOST_IMPORTS = 20
_MOST_FOLDERS = 300
_SUBJECTS = 3
_TEMPLATE_CHARS = 1500
_TEMPLATES = [
    *(
        f"{folder}{name}"
        for folder in (".github/", ".gitea/", "docs/", "")
        for name in ("pull_request_template.md", "PULL_REQUEST_TEMPLATE.md")
    ),
    *(f".gitlab/merge_request_templates/{name}.md" for name in ("Default", "default")),
]
_GUIDES = [
    f"{folder}{name}"
    for folder in ("", ".github/", ".gitea/", "docs/")
    for name in ("CONTRIBUTING.md", "CONTRIBUTING.rst", "CONTRIBUTING", "contributing.md", "contributing.rst")
]
_MOST_SKILLS = 30
_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<![\w@])@([\w./-]*\w)")
_DESCRIPTION = re.compile(r"^description:[ \t>|\"'-]*\s*(.+)", re.MULTILINE)


async def of_folder(mirror: Mirror, commit: str, folder: str) -> str:
    """Returns a folder's instructions, followed by the files that they import as `@path`."""
    found = await mirror.texts(commit, [posixpath.join(folder, name) for name in _NAMES])
    first = next((path for path, text in found.items() if text), None)
    if not first:
        return ""
    text = found[first]
    texts = [(first, text)]
    tried = {first}
    for path, text in texts:
        for named in _IMPORT.findall(_CODE.sub("", text)):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), named))
            if target not in tried and len(tried) <= _MOST_IMPORTS and not target.startswith(("/", "..")):
                tried.add(target)
                if imported := await mirror.text(commit, target):
                    texts.append((target, imported))
    whole = "\n\n".join([texts[0][1].strip(), *(f"## {p}\n{text.strip()}" for p, text in texts[1:])])
    return shortened(whole, _CHARS)


def shortened(instructions: str, chars: int) -> str:
    """Keeps the start, where instructions say what matters most. Shortening them twice gives the same notice."""
    return instructions if len(instructions) <= chars else f"{instructions[:chars]}\n{_READ_ON}"


async def folders_with_own(mirror: Mirror, commit: str) -> tuple[str, ...]:
    paths = (posixpath.split(entry.path) for entry in await mirror.landmarks(commit))
    return tuple(dict.fromkeys(folder for folder, name in paths if folder and name in _NAMES))[:_MOST_FOLDERS]


async def skills(mirror: Mirror, commit: str) -> tuple[str, ...]:
    """Returns a line for each skill: its file, and the start of its description."""
    files = [entry.path for entry in await mirror.landmarks(commit) if entry.path.endswith("/SKILL.md")]
    lines = []
    for path, text in (await mirror.texts(commit, files[:_MOST_SKILLS])).items():
        description = _DESCRIPTION.search(text)
        lines.append(f"{path}: {one_line(description[1], 100)}" if description else path)
    return tuple(lines)


def named_in(text: str, places: Iterable[str]) -> list[str]:
    """Returns those of the folders or files that a path or a command names."""
    return [place for place in places if place in text and re.search(rf"(?<![\w.-]){re.escape(place)}(?![\w.-])", text)]


async def conventions(mirror: Mirror, commit: str, on_a_forge: bool) -> str:
    """Returns the latest commit subjects, the contributors' guide and the pull request template, to follow."""
    subjects = await mirror.subjects(commit, _SUBJECTS)
    examples = " | ".join(one_line(subject, 70) for subject in subjects)
    lines = [f"Word your title and commit messages like its commits: {examples}"] if len(subjects) == _SUBJECTS else []
    files = await mirror.texts(commit, [*_GUIDES, *(_TEMPLATES if on_a_forge else ())])
    if guide := next((path for path in _GUIDES if path in files), ""):
        lines.append(f"Before you propose, read in {guide} what it asks of a change.")
    if template := next((files[path] for path in _TEMPLATES if path in files), ""):
        lines.append(f"Fill in this template as your body:\n{fenced(clip(template, _TEMPLATE_CHARS))}")
    return "\n".join(lines)

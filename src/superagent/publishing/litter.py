"""Keeps secrets, logs and what a build leaves behind out of every Proposal."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import cache
from re import Pattern

from superagent.execution.git import Mirror
from superagent.execution.paths import matches
from superagent.proof.patch import Edit, Patch
from superagent.util.errors import Refused

_LITTER = (
    *("*.log", "*.log.[0-9]", "nohup.out", "*.pid", "*.tmp", "*.bak", "*.swp", "*~", "*.orig", "*.rej", "*.stackdump"),
    *("__pycache__/", "*.py[co]", "*.egg-info/", "node_modules/", ".venv/", ".coverage", "*.o", "*.so", "*.class"),
    *("CMakeCache.txt", "CMakeFiles/", "*.tsbuildinfo", ".DS_Store"),
)
_KEY_FILES = (".env", ".env.*", ".netrc", ".pypirc", ".git-credentials", "id_rsa", "id_ecdsa", "id_ed25519")
_TEMPLATES = ("*.example", "*.sample", "*.template", "*.dist")
_TEST_DATA = ("data/", "testdata/", "fixtures/", "__fixtures__/", "samples/", "resources/")
# These detectors find ordinary test values too often to block a change.
_TOO_EAGER = ("ArtifactoryDetector", "BasicAuthDetector", "JwtTokenDetector", "IPPublicDetector")
_PIECE_CHARS = 2000
_OVERLAP_CHARS = 300


def refuse_files(patch: Patch) -> None:
    for edit in (edit for edit in patch.edits if edit.change.is_new):
        path = edit.path
        is_in_a_data_folder = edit in patch.tests and matches(path, _TEST_DATA)
        if _is_for_secrets(path) and not is_in_a_data_folder:
            raise Refused(f"{path} is a file for secrets. Take it out of the change.")
        if matches(path, _LITTER) and not is_in_a_data_folder and not _is_named_by_a_test(patch, edit):
            raise Refused(f"{path} is a log or a leftover of a build. Take it out of the change.")


def refuse_secret_file(name: str, text: str) -> None:
    """Refuses a file that is to be shown to people."""
    if _is_for_secrets(name):
        raise Refused(f"{name} is a file for secrets, and cannot be shown.")
    for kind, _ in _secrets_in_text(text):
        raise Refused(f"{name} holds what looks like a secret ({kind}). Take that out.")


def _is_for_secrets(path: str) -> bool:
    return matches(path, _KEY_FILES) and not matches(path, _TEMPLATES)


def _is_named_by_a_test(patch: Patch, data: Edit) -> bool:
    """Whether a file lies among the tests, and one of them names it, or a folder of its own that holds it."""
    *folders, name = data.path.split("/")
    names = {name.partition(".")[0], *folders[1:][-1:]} - {""}
    others = (edit for edit in patch.tests if not matches(edit.path, _LITTER))
    return data in patch.tests and any(name in edit.new.text for edit in others for name in names)


async def refuse_secrets(mirror: Mirror, before: str, diff: str) -> None:
    for path, kind, secret in await asyncio.to_thread(_secrets_in, diff):
        if secret not in await mirror.text(before, path):
            raise Refused(f"{path} holds what looks like a secret ({kind}). Take it out; a test can make its own.")


def _secrets_in(diff: str) -> list[tuple[str, str, str]]:
    """Returns the path, kind and text of the first secrets in a diff's added lines. It asks no service about them."""
    found = []
    path = ""
    for line in diff.split("\n"):
        if line.startswith("+++ "):
            path = line[4:].strip('"\t').removeprefix("b/")
        elif line.startswith("+"):
            found += [(path, kind, secret) for kind, secret in _secrets_in_text(line)]
        if len(found) >= 20:
            break
    return found


def _secrets_in_text(text: str) -> Iterator[tuple[str, str]]:
    # Some of the patterns take quadratic time, so a long text is read in pieces.
    for start in range(0, len(text), _PIECE_CHARS - _OVERLAP_CHARS):
        piece = text[start : start + _PIECE_CHARS]
        for kind, pattern in _patterns():
            if hit := pattern.search(piece):
                yield kind, hit[0]


@cache
def _patterns() -> list[tuple[str, Pattern[str]]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector

    kinds: Mapping[str, type[BasePlugin]] = get_mapping_from_secret_type_to_class()
    detectors = (kind() for kind in kinds.values() if kind.__name__ not in _TOO_EAGER)
    return [
        (detector.secret_type, pattern)
        for detector in detectors
        if isinstance(detector, RegexBasedDetector)
        for pattern in detector.denylist
    ]

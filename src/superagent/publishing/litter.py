"""Keeps secrets, logs and what a build leaves behind out of every Proposal."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cache
from re import Pattern

from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change, Mirror
from superagent.execution.paths import matches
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


async def refuse(repo: Repo, mirror: Mirror, before: str, changes: Sequence[Change], diff: str) -> None:
    for path in (change.path for change in changes if change.is_new and change.mode != NO_FILE):
        is_test_data = matches(path, repo.test_patterns) and matches(path, _TEST_DATA)
        if matches(path, _KEY_FILES) and not matches(path, _TEMPLATES) and not is_test_data:
            raise Refused(f"{path} is a file for secrets. Take it out of the change.")
        if matches(path, _LITTER) and not is_test_data:
            raise Refused(f"{path} is a log or a leftover of a build. Take it out of the change.")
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
            # Some of the patterns take quadratic time, so a long line is read in pieces.
            for start in range(0, len(line), _PIECE_CHARS - _OVERLAP_CHARS):
                piece = line[start : start + _PIECE_CHARS]
                found += [(path, kind, hit[0]) for kind, pattern in _patterns() if (hit := pattern.search(piece))]
        if len(found) >= 20:
            break
    return found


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

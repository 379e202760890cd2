"""Removes folders that other programs have filled."""

import contextlib
import os
import shutil
from pathlib import Path


def remove_tree(folder: Path) -> None:
    """Removes a folder, even if a tool has made its subfolders read-only, as Go does."""
    for parent, children, _ in os.walk(folder):
        for child in children:
            path = os.path.join(parent, child)
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)

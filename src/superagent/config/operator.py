"""The operator's token and the service's address, which the service and the commands beside it both need."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from superagent.util.credentials import keep_secret, optional_secret

VARIABLE = "SUPERAGENT_TOKEN"


def find_token(state_dir: Path) -> str | None:
    file = state_dir / "token"
    return optional_secret(VARIABLE) or (keep_secret(file.read_text().strip()) if os.access(file, os.R_OK) else None)


def ensure_token(state_dir: Path) -> str:
    if token := find_token(state_dir):
        return token
    token = keep_secret(secrets.token_urlsafe(32))
    (state_dir / "token").touch(mode=0o600)
    (state_dir / "token").write_text(token)
    return token


def find_address(state_dir: Path) -> str:
    """Returns where the service listens, which after an edit need not be where its settings file says."""
    file = state_dir / "address"
    return file.read_text() if os.access(file, os.R_OK) else ""


@contextmanager
def announcing(state_dir: Path, url: str) -> Iterator[None]:
    (state_dir / "address").write_text(url)
    try:
        yield
    finally:
        if find_address(state_dir) == url:  # Another replica may share the folder.
            (state_dir / "address").unlink(missing_ok=True)

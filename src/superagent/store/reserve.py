"""Keeps some of the disk for the database, in a file that is given up when the disk is full."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path
from shutil import disk_usage

log = logging.getLogger(__name__)
_BYTES = 64 << 20
_FULL_BYTES = 1 << 20
_LOOK_SECONDS = 1


def is_full(folder: Path) -> bool:
    return disk_usage(folder).free < _FULL_BYTES


async def keep(folder: Path) -> None:
    file = folder / "reserve"
    was_full = False
    try:
        while True:
            # It waits a second, so that the Machine can first end the Job that is filling the disk.
            full = is_full(folder)
            if full and was_full and file.exists():
                log.warning("The disk of %s is full, so the database is using its reserve. Free some room.", folder)
                file.unlink()
            elif not file.exists() and disk_usage(folder).free > 2 * _BYTES:
                await asyncio.to_thread(_fill, file)
            was_full = full
            await asyncio.sleep(_LOOK_SECONDS)
    finally:
        file.unlink(missing_ok=True)


def _fill(file: Path) -> None:
    with suppress(OSError), file.open("wb") as opened:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(opened.fileno(), 0, _BYTES)
        else:
            opened.write(bytes(_BYTES))

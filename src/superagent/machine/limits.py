"""Watches the memory, disk space and number of processes that all of one Task's commands use together."""

import contextlib
import time
from collections.abc import Collection
from pathlib import Path
from shutil import disk_usage

import psutil

from superagent.machine import programs
from superagent.machine.enclosure import Enclosure
from superagent.machine.protocol import MAX_PROCESSES, Ending

MEGABYTE = 1 << 20
_RESERVE_BYTES = 1024 * MEGABYTE
_MEASURE_EVERY_SECONDS = 60


class DiskUse:
    """Measuring a folder is slow, so it is done only when the disk has lost enough room for the limit to be near."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._size: int | None = None
        self._free = disk_usage(folder).free
        self._measured = time.monotonic()

    async def excess(self, limit_mb: int) -> Ending | None:
        """Only growth is held against a Task that is already over its limit, so that it can still delete files."""
        disk = disk_usage(self._folder)
        before = self._size
        ceiling = max(limit_mb * MEGABYTE, (before or 0) + MEGABYTE)
        nearly_full = disk.free < min(_RESERVE_BYTES, disk.total // 5)
        room = MEGABYTE if nearly_full else ceiling - (before or 0)
        if self._free - disk.free < room and time.monotonic() - self._measured < _MEASURE_EVERY_SECONDS:
            return None
        lost = self._free - disk.free
        self._free = disk.free
        self._measured = time.monotonic()
        self._size = size = await _size_of(self._folder)
        if size > ceiling:
            return Ending.TOO_MUCH_DISK
        has_grown = size > before + MEGABYTE if before is not None else 2 * size > lost > MEGABYTE
        return Ending.DISK_NEARLY_FULL if nearly_full and has_grown else None


def children_by_parent() -> dict[int, list[int]]:
    """Returns the ids of all processes that descend from this one, by that of their parent."""
    children: dict[int, list[int]] = {}
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process.pid)
    return children


def process_excess(enclosures: Collection[Enclosure], children: dict[int, list[int]], limit_mb: int) -> Ending | None:
    found = [process_id for enclosure in enclosures for process_id in tuple(enclosure.process_ids)]
    for process_id in found:
        found += children.get(process_id, ())
    if len(found) > MAX_PROCESSES:
        return Ending.TOO_MANY_PROCESSES
    room = limit_mb * MEGABYTE - sum(enclosure.bytes_in_memory_files() for enclosure in enclosures)
    # The quick figure counts a shared page once for each process, so the exact one has the last word.
    if limit_mb and _memory(found, exact=False) > room and _memory(found, exact=True) > room:
        return Ending.TOO_MUCH_MEMORY
    return None


def _memory(process_ids: list[int], exact: bool) -> int:
    total = 0
    for process_id in process_ids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(process_id)
            size = process.memory_info().rss
            with contextlib.suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if exact else size
            total += size
    return total


async def _size_of(folder: Path) -> int:
    printed = (await programs.run("du", "-sk", str(folder))).stdout
    return int(printed.split()[0]) * 1024 if printed else 0

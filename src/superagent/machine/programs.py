"""Runs a program of this host, such as git, outside any sandbox."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, CompletedProcess

_SECONDS_TO_END = 5


async def run(
    *command: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> CompletedProcess[bytes]:
    """Cancelling the call ends the program with all that it has started."""
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd=cwd, start_new_session=True
        )
    )

    async def read_to_the_end() -> CompletedProcess[bytes]:
        process = await starting
        output, errors = await process.communicate(stdin)
        return CompletedProcess(command, await process.wait(), output, errors)

    reading = asyncio.create_task(read_to_the_end())
    try:
        # The reading outlasts a cancellation, since asyncio sees no program end while its output is left unread.
        return await asyncio.shield(reading)
    except asyncio.CancelledError:
        for number in (signal.SIGTERM, signal.SIGKILL):  # The first lets git remove its lock files.
            if not reading.done():
                with suppress(OSError):
                    os.killpg((await starting).pid, number)
                await asyncio.wait([reading], timeout=_SECONDS_TO_END)
        raise

"""A temporary folder that can hold Workspaces, whose files a plain removal may not be allowed to delete."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from superagent.machine.folders import remove_tree


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="superagent-"))
    try:
        yield folder
    finally:
        await asyncio.to_thread(remove_tree, folder)

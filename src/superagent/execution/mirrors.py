"""Retention for mirrors: what no Task has used for as long as transcripts are kept is dropped from them."""

import asyncio
import logging
import math
import shutil
import time

import sqlalchemy as sa

from superagent.domain.tasks.queries import LIVE
from superagent.execution.git import GitFailed
from superagent.execution.repositories import Repositories, Repository
from superagent.execution.workspace import Workspace
from superagent.store.database import Store
from superagent.store.tables import Task
from superagent.store.transaction import Reader
from superagent.util.concurrency import keep_retrying

log = logging.getLogger(__name__)
_DAY = 86400


def needed_since(tx: Reader, repo: str) -> float:
    """Returns the time from which on all that a repository's mirrors were used for must be kept."""
    since = tx.now - tx.settings.retention.transcripts_days * _DAY
    oldest = tx.first(Task, state=LIVE, repo=repo)
    return min(since, oldest.created) if oldest else since


async def keep_tidy(store: Store, repositories: Repositories) -> None:
    """Tidies this replica's mirrors, one at a time: at its start, and then daily."""
    while True:
        await keep_retrying("Tidying the mirrors", lambda: _tidy_all(store, repositories))
        await store.clock.sleep(_DAY)


async def tidy_on_machine(workspace: Workspace) -> None:
    """Tidies a Machine's mirror after the day's first Task. One that has none for long is removed by the Machine."""
    store = workspace.execution.store
    task = workspace.task
    if not task.repo or not store.settings.repo(task.repo):
        return
    if await store.read(_is_the_days_first, task):
        minutes = (store.clock.now() - await store.read(needed_since, task.repo)) / 60
        area = f"repos/{workspace.repository.key}"
        async with workspace.execution.locks[area]:
            await workspace.run_script("tidy", area, "mirror-tidy", MINUTES=str(math.ceil(minutes)))


def _is_the_days_first(tx: Reader, task: Task) -> bool:
    others = (Task.id != task.id, Task.repo == task.repo, Task.machine == task.machine)
    last_end = tx.connection.scalar(sa.select(sa.func.max(Task.ended)).where(*others))
    return last_end is not None and last_end // _DAY < tx.now // _DAY


async def _tidy_all(store: Store, repositories: Repositories) -> None:
    in_use = {repository.mirror.path: repository for repository in repositories.all.values()}
    for folder in sorted(repositories.folder.glob("*.git")):
        if folder in in_use:
            await _tidy(store, in_use[folder])
        elif folder.stat().st_mtime < await store.read(needed_since, ""):  # It is no longer in the settings.
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


async def _tidy(store: Store, repository: Repository) -> None:
    name = repository.settings.name
    try:
        await repository.mirror.tidy(min(await store.read(needed_since, name), time.time()))
    except GitFailed as error:
        log.warning("The mirror of %s could not be tidied: %s", name, error)

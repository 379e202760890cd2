"""Makes checkouts on which `setup` has run, and runs it again when a file that it has read is changed.

The file system's access times tell which of the repository's files `setup` reads. Its result is cached, and serves
every commit in which those files are the same.
"""

import hashlib
import os
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from superagent.config.repos import Folder
from superagent.execution.dispatch import Interrupted
from superagent.execution.git import Change
from superagent.execution.paths import DEPENDENCIES, matches
from superagent.execution.workspace import PROOF, Access, Workspace
from superagent.machine.protocol import CHUNK_BYTES, Ending
from superagent.util.errors import Problem

_EVERYTHING, _WRITTEN = "*", "!"
_LISTINGS = "cache"  # Where builds are shared between Tasks, a Task's own cache is free for this.
_HISTORY = ".git/packed-refs"
# Packaging tools read such files for a description or a version, which no test depends on.
_READ_FOR_METADATA = ("*.py", "*.md", "*.rst", "*.txt", "README*", "LICEN[CS]E*", "CHANGE*", "NEWS*", "AUTHORS*")


class SetupFailed(Problem):
    pass


@dataclass(frozen=True)
class Build:
    """Says which files the `setup` of each folder has read."""

    inputs: dict[str, frozenset[str]]

    def affecting(self, folder: Folder, changes: Sequence[Change]) -> list[str]:
        """Returns the changed paths that matter to a folder's `setup`."""
        read = self.inputs[folder.path]
        kinds = {(posixpath.dirname(path), posixpath.splitext(path)[1]) for path in read if path[:1] != _WRITTEN}

        def matters(change: Change) -> bool:
            if _EVERYTHING in read or change.path in read or _WRITTEN + change.path in read:
                return True
            if change.is_submodule:
                return any(path.startswith(f"{change.path}/") for path in read)
            # A new file would have been read if others of its kind, there or in a folder above, were.
            beside, suffix = posixpath.dirname(change.path), posixpath.splitext(change.path)[1]
            places = [beside] if suffix == ".py" else [beside, *map(str, PurePosixPath(beside).parents[:-1])]
            is_like_them = any((place, suffix) in kinds for place in places)
            return change.is_new and (
                is_like_them or (folder.holds(change.path) and matches(change.path, DEPENDENCIES))
            )

        return [change.path for change in changes if matters(change)]


async def check_out(workspace: Workspace, step: str, which: str, base: str) -> Build:
    """Makes a clean checkout of `base` on which `setup` has run."""
    image = await workspace.image_digest(f"{step}-image", which)
    folders, is_portable = workspace.repo.set_up_folders, workspace.execution.machine.traits.fixed_paths
    if not folders and not (
        which == PROOF and is_portable
    ):  # A Proof needs many checkouts, and a cache makes them cheap.
        await workspace.clone(step, which, base)
        return Build({})
    # What `setup` makes may hold its own path, so it can be shared only where every checkout has the same path.
    place = "" if is_portable else workspace.area(which)
    recipe = workspace.repo.model_dump_json(include={"url", "env", "setup_env", "mounts"}) + image
    digest = hashlib.sha256(f"{recipe} {[(one.path, one.setup) for one in folders]} {place}".encode()).hexdigest()[:24]
    cache = workspace.area("cache") if place else f"cache/{digest}"
    async with workspace.execution.locks[cache]:
        build, is_new = await _from_cache(workspace, step, which, base, cache, digest)
        if not build:
            await workspace.clone(step, which, base)
            build = await _set_up_base(workspace, f"{step}-fresh", which, folders, None)
        if is_new and (not place or which == PROOF):
            listing = "".join(f"{folder}//{path}\0" for folder, read in build.inputs.items() for path in read)
            reads = {"FROM": workspace.area(which)}
            await workspace.run_script(
                f"{step}-store", cache, "cache-store", reads=reads, stdin=listing, KEY=digest, COMMIT=base
            )
            await _note_files(workspace, f"{step}-stored", which, f"{digest}-{base}")
    return build


async def rebuild(workspace: Workspace, step: str, which: str, build: Build, changes: Sequence[Change]) -> None:
    """Runs `setup` again where a change touches what it reads. That runs the Worker's code, so it gets no secret."""
    for number, folder in enumerate(_stale(workspace, build, changes)):
        await workspace.run_script(f"{step}-clean{number}", workspace.area(which), "clean", FOLDER=folder.path)
        await _run(workspace, f"{step}-again{number}", which, folder, Access.REBUILD)


def only_metadata_is_stale(workspace: Workspace, build: Build, changes: Sequence[Change]) -> bool:
    """Whether the base's build can stand in if `rebuild` fails: the change touches nothing that gets compiled."""
    touched = [path for folder in workspace.repo.set_up_folders for path in build.affecting(folder, changes)]
    return all(matches(path, _READ_FOR_METADATA) and not matches(path, DEPENDENCIES) for path in touched)


def _stale(workspace: Workspace, build: Build, changes: Sequence[Change], moved: bool = False) -> list[Folder]:
    """Returns the folders to set up again. Cleaning one for that undoes the `setup` of those inside it too."""
    folders = workspace.repo.set_up_folders
    touched = [
        one for one in folders if build.affecting(one, changes) or (moved and _HISTORY in build.inputs[one.path])
    ]
    return [one for one in folders if any(outer.holds(one.path) for outer in touched)]


async def _from_cache(
    workspace: Workspace, step: str, which: str, base: str, cache: str, key: str
) -> tuple[Build | None, bool]:
    """Restores the cached build and brings it to `base`. Returns it, if that worked, and whether it is a new one."""
    mirror = workspace.repository.mirror
    found = (await workspace.run_script(f"{step}-look", cache, "cache-look", KEY=key, COMMIT=base)).data
    commit, *listing = os.fsdecode(found).split("\0")
    if not commit or not await mirror.has(commit):
        return None, True
    folders = workspace.repo.set_up_folders
    build = Build({one.path: _paths(listing, f"{one.path}//", len(found)) for one in folders})
    changes = await mirror.changes(commit, base) if commit != base else []
    if any(matches(path, DEPENDENCIES) for one in folders for path in build.affecting(one, changes)):
        return None, True  # Only a fresh install drops what is no longer declared.
    if not await _restore(workspace, step, which, cache, f"{key}-{commit}"):
        return None, True
    stale = _stale(workspace, build, changes, moved=commit != base)
    await workspace.move(step, which, base, force=bool(stale))
    try:
        return (await _set_up_base(workspace, f"{step}-update", which, stale, build), True) if stale else (build, False)
    except SetupFailed:  # Not every `setup` can run twice in one checkout.
        return None, True


async def _restore(workspace: Workspace, step: str, which: str, cache: str, entry: str) -> bool:
    """Makes a checkout a copy of a cached one. If it has been one before, only what has changed is copied again."""
    area, reads = workspace.area(which), {"CACHE": cache}
    if _can_restore_incrementally(workspace, which):
        listed = reads | {"LISTED": workspace.area(_LISTINGS)}
        if (
            await workspace.run_script(f"{step}-repair", area, "listing", "cache-repair", reads=listed, ENTRY=entry)
        ).text:
            return True
    if not (
        await workspace.run_script(f"{step}-restore", area, "empty", "cache-restore", reads=reads, ENTRY=entry)
    ).text:
        return False
    await _note_files(workspace, f"{step}-restored", which, entry)
    return True


def _can_restore_incrementally(workspace: Workspace, which: str) -> bool:
    return which == PROOF and workspace.execution.machine.traits.fixed_paths


async def _note_files(workspace: Workspace, step: str, which: str, entry: str) -> None:
    if _can_restore_incrementally(workspace, which):
        reads = {"FROM": workspace.area(which)}
        await workspace.run_script(step, workspace.area(_LISTINGS), "listing", "listing-save", reads=reads, ENTRY=entry)


async def _set_up_base(
    workspace: Workspace, step: str, which: str, folders: Sequence[Folder], earlier: Build | None
) -> Build:
    area, inputs = workspace.area(which), dict(earlier.inputs if earlier else {})
    for number, folder in enumerate(folders):
        first = "" if earlier or number else "yes"
        scripts = ("clean", "reads-forget") if earlier else ("reads-forget",)
        await workspace.run_script(f"{step}{number}-forget", area, *scripts, FOLDER=folder.path, FRESH=first)
        await _run(workspace, f"{step}{number}-setup", which, folder, Access.UPDATE if earlier else Access.SETUP)
        read = (await workspace.run_script(f"{step}{number}-reads", area, "reads-list")).data
        inputs[folder.path] = inputs.get(folder.path, frozenset()) | _paths(
            os.fsdecode(read).split("\0"), "./", len(read)
        )
    if folders:
        await workspace.run_script(f"{step}-seal", area, "seal")
    return Build(inputs)


async def _run(workspace: Workspace, step: str, which: str, folder: Folder, access: Access) -> None:
    output = await workspace.shell(step, folder.script(folder.setup), which=which, access=access)
    if not output.ok:
        offline = "" if workspace.execution.machine.traits.network else " Its daemon runs without --network."
        text = f"`setup` failed. {output.status}{offline} {output.text.strip()[-1500:]}"
        raise Interrupted(text) if output.ending is Ending.INTERRUPTED else SetupFailed(text)


def _paths(listing: Collection[str], prefix: str, size: int) -> frozenset[str]:
    if size >= 2 * CHUNK_BYTES:  # The middle of so long an output is left out.
        return frozenset({_EVERYTHING})
    return frozenset(line.removeprefix(prefix) for line in listing if line.startswith(prefix))

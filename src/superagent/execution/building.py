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
from superagent.execution.git import Change
from superagent.execution.paths import DEPENDENCIES, matches
from superagent.execution.procedure import Interrupted
from superagent.execution.site import PROOF, Access, Site
from superagent.machine.protocol import CHUNK_BYTES, Ending
from superagent.util.errors import Problem

_EVERYTHING = "*"
_WRITTEN = "!"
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
            beside = posixpath.dirname(change.path)
            suffix = posixpath.splitext(change.path)[1]
            places = [beside] if suffix == ".py" else [beside, *map(str, PurePosixPath(beside).parents[:-1])]
            is_like_them = any((place, suffix) in kinds for place in places)
            return change.is_new and (
                is_like_them or (folder.holds(change.path) and matches(change.path, DEPENDENCIES))
            )

        return [change.path for change in changes if matters(change)]


async def check_out(site: Site, step: str, which: str, base: str) -> Build:
    """Makes a clean checkout of `base` on which `setup` has run."""
    repo = site.repo
    folders = repo.set_up_folders
    image = await site.image_digest(f"{step}-image", which)
    # Even without a `setup`, a cache makes the many checkouts of a Proof cheap.
    if not folders and not _can_restore_incrementally(site, which):
        await site.clone(step, which, base)
        return Build({})
    # What `setup` makes may hold its own path, so it can be shared only where every checkout has the same path.
    place = "" if site.execution.machine.traits.fixed_paths else site.area(which)
    settings = repo.model_dump_json(include={"url", "env", "setup_env", "mounts"})
    recipe = [settings, repo.env_values, image, [(folder.path, folder.setup) for folder in folders], place]
    digest = hashlib.sha256(ascii(recipe).encode()).hexdigest()[:24]
    cache = site.area("cache") if place else f"cache/{digest}"
    site.shown_to_scripts["CACHE"] = cache
    async with site.execution.locks[cache]:
        build, is_new = await _from_cache(site, step, which, base, cache, digest)
        if not build:
            await site.clone(step, which, base)
            build = await _set_up_base(site, f"{step}-fresh", which, folders, None)
        if is_new and (not place or which == PROOF):
            listing = "".join(f"{folder}//{path}\0" for folder, read in build.inputs.items() for path in read)
            reads = {"FROM": site.area(which)}
            await site.run_script(
                f"{step}-store", cache, "cache-store", reads=reads, stdin=listing, KEY=digest, COMMIT=base
            )
            await _note_files(site, f"{step}-stored", which, f"{digest}-{base}")
    return build


async def rebuild(site: Site, step: str, which: str, build: Build, changes: Sequence[Change]) -> None:
    """Runs `setup` again where a change touches what it reads. That runs the Worker's code, so it gets no secret."""
    for number, folder in enumerate(_stale(site, build, changes)):
        await site.run_script(f"{step}-clean{number}", site.area(which), "clean", FOLDER=folder.path)
        await _run(site, f"{step}-again{number}", which, folder, Access.REBUILD)


def only_metadata_is_stale(site: Site, build: Build, changes: Sequence[Change]) -> bool:
    """Whether the base's build can stand in if `rebuild` fails: the change touches nothing that gets compiled."""
    touched = [path for folder in site.repo.set_up_folders for path in build.affecting(folder, changes)]
    return all(matches(path, _READ_FOR_METADATA) and not matches(path, DEPENDENCIES) for path in touched)


def _stale(site: Site, build: Build, changes: Sequence[Change], moved: bool = False) -> list[Folder]:
    """Returns the folders to set up again. Cleaning folder for that undoes the `setup` of those inside it too."""
    folders = site.repo.set_up_folders
    touched = [
        folder
        for folder in folders
        if build.affecting(folder, changes) or (moved and _HISTORY in build.inputs[folder.path])
    ]
    return [folder for folder in folders if any(outer.holds(folder.path) for outer in touched)]


async def _from_cache(site: Site, step: str, which: str, base: str, cache: str, key: str) -> tuple[Build | None, bool]:
    """Restores the cached build and brings it to `base`. Returns it, if that worked, and whether it is a new one."""
    mirror = site.repository.mirror
    reads = {"CACHE": cache}
    found = (
        await site.run_script(f"{step}-look", site.area(which), "cache-look", reads=reads, KEY=key, COMMIT=base)
    ).data
    commit, *listing = os.fsdecode(found).split("\0")
    if not commit or not await mirror.has(commit):
        return None, True
    folders = site.repo.set_up_folders
    build = Build({folder.path: _paths(listing, f"{folder.path}//", len(found)) for folder in folders})
    changes = await mirror.changes(commit, base) if commit != base else []
    if any(matches(path, DEPENDENCIES) for folder in folders for path in build.affecting(folder, changes)):
        return None, True  # Only a fresh install drops what is no longer declared.
    if not await _restore(site, step, which, cache, f"{key}-{commit}"):
        return None, True
    stale = _stale(site, build, changes, moved=commit != base)
    await site.move(step, which, base, force=bool(stale))
    try:
        return (await _set_up_base(site, f"{step}-update", which, stale, build), True) if stale else (build, False)
    except SetupFailed:  # Not every `setup` can run twice in one checkout.
        return None, True


async def _restore(site: Site, step: str, which: str, cache: str, entry: str) -> bool:
    """Makes a checkout a copy of a cached one. If it has been one before, only what has changed is copied again."""

    async def restores(name: str, *scripts: str) -> bool:
        output = await site.run_script(
            f"{step}-{name}", site.area(which), *scripts, reads={"CACHE": cache}, ENTRY=entry
        )
        return bool(output.text)

    if _can_restore_incrementally(site, which) and await restores("repair", "listing", "cache-repair"):
        return True
    if not await restores("restore", "empty", "cache-restore"):
        return False
    await _note_files(site, f"{step}-restored", which, entry)
    return True


def _can_restore_incrementally(site: Site, which: str) -> bool:
    return which == PROOF and site.execution.machine.traits.fixed_paths


async def _note_files(site: Site, step: str, which: str, entry: str) -> None:
    if _can_restore_incrementally(site, which):
        await site.run_script(step, site.area(which), "listing", "listing-save", ENTRY=entry)


async def _set_up_base(site: Site, step: str, which: str, folders: Sequence[Folder], earlier: Build | None) -> Build:
    area = site.area(which)
    inputs = dict(earlier.inputs if earlier else {})
    for number, folder in enumerate(folders):
        first = "" if earlier or number else "yes"
        scripts = ("clean", "reads-forget") if earlier else ("reads-forget",)
        await site.run_script(f"{step}{number}-forget", area, *scripts, FOLDER=folder.path, FRESH=first)
        await _run(site, f"{step}{number}-setup", which, folder, Access.UPDATE if earlier else Access.SETUP)
        read = (await site.run_script(f"{step}{number}-reads", area, "reads-list")).data
        inputs[folder.path] = inputs.get(folder.path, frozenset()) | _paths(
            os.fsdecode(read).split("\0"), "./", len(read)
        )
    if folders:
        await site.run_script(f"{step}-seal", area, "seal")
    return Build(inputs)


async def _run(site: Site, step: str, which: str, folder: Folder, access: Access) -> None:
    output = await site.shell(step, folder.script(folder.setup), which=which, access=access)
    if not output.ok:
        offline = "" if site.execution.machine.traits.network else " Its daemon runs without --network."
        text = f"`setup` failed. {output.status}{offline} {output.text.strip()[-1500:]}"
        raise Interrupted(text) if output.ending is Ending.INTERRUPTED else SetupFailed(text)


def _paths(listing: Collection[str], prefix: str, size: int) -> frozenset[str]:
    if size >= 2 * CHUNK_BYTES:  # The middle of so long an output is left out.
        return frozenset({_EVERYTHING})
    return frozenset(line.removeprefix(prefix) for line in listing if line.startswith(prefix))

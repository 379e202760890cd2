"""What a checkout of a commit needs besides the commit itself: tags, submodules and LFS files."""

import posixpath
import shutil
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from superagent.config.repos import Repo
from superagent.connectors.forges.base import Remote
from superagent.execution.git import SUBMODULE_MODE, GitFailed, Mirror

_MAX_DEPTH = 5
_MAX_SUBMODULES = 300


@dataclass(frozen=True)
class Submodule:
    commit: str
    parent: str
    """The folder of the repository or submodule that holds it."""
    name: str
    path: str


@dataclass
class Contents:
    tags: dict[str, str]
    submodules: list[Submodule] = field(default_factory=list)
    """Each comes after the one that holds it."""
    lfs_objects: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    """A sentence about each part that could not be fetched."""


async def fetch(mirror: Mirror, remote: Remote, commit: str, reviewed: str) -> Contents:
    """Fetches it all into the mirror. Only the `reviewed` commit may say from where, since the server holds keys."""
    contents = Contents(await mirror.tags_in(commit))
    await _add(contents, mirror, remote, commit, reviewed, ".", 0)
    return contents


async def _add(
    contents: Contents, mirror: Mirror, remote: Remote, commit: str, reviewed: str, folder: str, depth: int
) -> None:
    if await mirror.uses_lfs(commit):
        await _add_lfs(contents, mirror, remote, commit)
    links = [entry for entry in await mirror.landmarks(commit) if entry.mode == SUBMODULE_MODE]
    declared = await mirror.submodules(reviewed) if links else {}
    for link in links:
        place = posixpath.normpath(f"{folder}/{link.path}")
        try:
            if link.path not in declared:
                raise GitFailed("the base's .gitmodules does not name it")
            if depth >= _MAX_DEPTH or len(contents.submodules) >= _MAX_SUBMODULES:
                raise GitFailed(f"there may be {_MAX_SUBMODULES} submodules, {_MAX_DEPTH} deep")
            name, url = declared[link.path]
            own = _remote_of(remote, url)
            await mirror.fetch_commit(own, link.id)
        except GitFailed as error:
            contents.missing.append(f"The submodule {place} could not be fetched: {error}")
            continue
        contents.submodules.append(Submodule(link.id, folder, name, link.path))
        await _add(contents, mirror, own, link.id, link.id, place, depth + 1)


async def _add_lfs(contents: Contents, mirror: Mirror, remote: Remote, commit: str) -> None:
    if not shutil.which("git-lfs"):
        contents.missing.append("LFS files hold only their pointers, because the server lacks git-lfs.")
        return
    wanted = await mirror.lfs_objects(commit)
    try:
        if not all(mirror.lfs_file(lfs_id).exists() for lfs_id in wanted):
            await mirror.fetch_lfs(remote, commit)
    except GitFailed as error:
        contents.missing.append(f"Some LFS files hold only their pointers: {error}")
    for object_id in wanted:
        if mirror.lfs_file(object_id).exists():
            mirror.lfs_file(object_id).touch()  # This keeps it from being tidied away.
            contents.lfs_objects.add(object_id)


def _remote_of(parent: Remote, url: str) -> Remote:
    """Resolves a submodule's URL. One on the parent's own host is fetched the way that the parent is."""
    parent_host, _ = Repo.locate(parent.url)
    if url.startswith(("./", "../")):
        start = parent.url[: len(parent.url) - len(Repo.locate(parent.url)[1])]
        return replace(parent, url=start + posixpath.normpath(f"{Repo.locate(parent.url)[1]}/{url}"))
    host, path = Repo.locate(url)
    if parent_host and not host:
        raise GitFailed("a repository on another host may not name a folder of the server")
    if host == parent_host and parent.authorization and not url.startswith("http"):
        return replace(parent, url=urlsplit(parent.url)._replace(path=path).geturl())
    same_server = urlsplit(url)[:2] == urlsplit(parent.url)[:2]
    return replace(parent, url=url) if same_server else Remote(url)

"""The server's own bare copy of a repository and its submodules. The server runs git nowhere else."""

import asyncio
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

from superagent import network
from superagent.connectors.forges.base import Identity, Remote
from superagent.execution.refusals import Refusal, classify
from superagent.machine import programs
from superagent.util.credentials import redact
from superagent.util.errors import Problem
from superagent.util.text import encodable, one_line


def _as_variables(author: Identity) -> dict[str, str]:
    values = {"NAME": author.name, "EMAIL": author.email}
    return {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in values.items()}


AUTHOR = Identity("superagent", "superagent@noreply.invalid")
IDENTITY = _as_variables(AUTHOR)
NO_FILE = "000000"
SUBMODULE_MODE = "160000"
_TIMEOUT_SECONDS = 1800
_MOST_PACKS = 50
_MESSAGE_CHARS = 600
_LANDMARK = re.compile(
    r"(?:^|(?<=\0))(?:160000 [^\0]*|[^\0]*[\t/](?:\.gitattributes|AGENTS\.md|CLAUDE\.md|SKILL\.md))(?=\0)"
)
_PLAIN_DIFF = (
    *("diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
)


class GitFailed(Problem):
    def __init__(self, said: str) -> None:
        super().__init__(one_line(said, _MESSAGE_CHARS))
        self._said = said

    @property
    def cause(self) -> str:
        """The server's own error, which arrives in any order with git's, or else all up to git's next error."""
        of_the_server = (line for line in self._said.splitlines() if line.startswith("remote: fatal: "))
        first = self._said.removeprefix("fatal: ").partition("\nfatal: ")[0]
        return one_line(next(of_the_server, first), _MESSAGE_CHARS).rstrip(".")


class CredentialsRefused(GitFailed):
    pass


class PushRefused(Exception):
    """The same push would be refused again."""

    def __init__(self, said: str, refusal: Refusal = Refusal.LASTING) -> None:
        super().__init__(said)
        self.refusal = refusal


class BranchMoved(PushRefused):
    pass


@dataclass(frozen=True)
class Change:
    path: str
    added: int
    removed: int
    binary: bool
    old_mode: str
    mode: str

    @property
    def is_new(self) -> bool:
        return self.old_mode == NO_FILE

    @property
    def is_submodule(self) -> bool:
        return SUBMODULE_MODE in (self.old_mode, self.mode)


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    message: str
    paths: list[str]


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    id: str
    path: str


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._exists = False
        self._creating = asyncio.Lock()
        self._fetching = asyncio.Lock()
        self._landmarks: dict[str, list[TreeEntry]] = {}

    async def default_branch(self, remote: Remote) -> str:
        for line in (await _list_remote(remote, "HEAD")).splitlines():
            if line.startswith("ref: refs/heads/"):
                return line.split()[1].removeprefix("refs/heads/")
        raise GitFailed("it has no commit on a default branch")

    async def branches(self, remote: Remote, *patterns: str) -> dict[str, str]:
        """Returns the tip of each of the remote's branches whose name matches a pattern. It fetches nothing."""
        listed = await _list_remote(remote, *(f"refs/heads/{pattern}" for pattern in patterns))
        return {name: commit for commit, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", listed, re.MULTILINE)}

    async def fetch(self, remote: Remote, ref: str) -> str:
        local = f"refs/fetched/{hashlib.sha256(ref.encode()).hexdigest()[:16]}"
        async with self._fetching:
            wanted = (f"+{ref}:{local}", "+refs/tags/*:refs/tags/*")
            await self.run("fetch", "-q", "--prune", "--no-tags", "--", remote.url, *wanted, remote=remote)
            self._note_use(local)
            return await self.resolve(local)

    async def fetch_branches(self, remote: Remote, others: Iterable[str], base: str) -> list[tuple[str, str, float]]:
        """Fetches all branches and some other refs. Returns the ref, commit and time of the newest not in `base`."""
        wanted = [
            "+refs/heads/*:refs/open/heads/*",
            *(f"+{ref}:refs/open/{ref.removeprefix('refs/')}" for ref in others),
        ]
        async with self._fetching:
            await self.run("fetch", "-q", "--prune", "--no-tags", "--", remote.url, *wanted, remote=remote)
        form = "--format=refs/%(refname:lstrip=2) %(objectname) %(committerdate:unix)"
        listed = await self.run("for-each-ref", f"--no-merged={base}", "--sort=-committerdate", form, "refs/open")
        return [(ref, commit, float(time)) for ref, commit, time in (line.split(" ") for line in listed.splitlines())]

    async def fetch_commit(self, remote: Remote, commit: str) -> None:
        """Fetches a submodule's commit. Not every server gives one by its id, so its branches and tags come first."""
        place = f"refs/submodules/{hashlib.sha256(remote.url.encode()).hexdigest()[:16]}"
        everything = (f"+refs/heads/*:{place}/heads/*", f"+refs/tags/*:{place}/tags/*")
        for wanted in (everything, (f"{commit}:{place}/{commit}",)):
            if not await self.has(commit):
                async with self._fetching:
                    await self.run("fetch", "-q", "--no-tags", "--", remote.url, *wanted, remote=remote)

    async def fetch_lfs(self, remote: Remote, commit: str) -> None:
        url = Path(remote.url).as_uri() if os.path.isabs(remote.url) else remote.url
        # Only the request for a batch gets our header. A download brings its own, and nginx refuses a second.
        batch = f"{remote.url.rstrip('/').removesuffix('.git')}.git/info/lfs/objects/batch"
        await self.run("-c", f"remote.origin.url={url}", "lfs", "fetch", "origin", commit, remote=remote, only_to=batch)

    async def lfs_objects(self, commit: str) -> set[str]:
        return {line.split()[0] for line in (await self.run("lfs", "ls-files", "--long", commit)).splitlines()}

    def lfs_file(self, object_id: str) -> Path:
        return self.path / "lfs" / "objects" / object_id[:2] / object_id[2:4] / object_id

    async def uses_lfs(self, commit: str) -> bool:
        attributes = [entry.path for entry in await self.landmarks(commit) if entry.path.endswith(".gitattributes")]
        return any(b"filter=lfs" in data for data in (await self.read(commit, attributes)).values())

    async def kept_in_lfs(self, commit: str, paths: list[str]) -> list[str]:
        """Returns those of the paths that the commit's `.gitattributes` put into LFS."""
        filters = await self.attribute(commit, "filter", paths)
        return [path for path in paths if filters.get(path) == "lfs"]

    async def attribute(self, commit: str, name: str, paths: list[str]) -> dict[str, str]:
        """Returns a git attribute of some paths, as `git check-attr` words it. It is empty if the commit has none."""
        if not any(entry.path.endswith(".gitattributes") for entry in await self.landmarks(commit)):
            return {}
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.run("read-tree", commit, env=index)
            asked = await self.run("check-attr", "--cached", "-z", "--stdin", name, stdin="\0".join(paths), env=index)
        fields = asked.split("\0")
        return dict(zip(fields[::3], fields[2::3], strict=False))

    async def tags_in(self, commit: str) -> dict[str, str]:
        """Returns the object of each tag in a commit's history, by the name of its ref."""
        listed = await self.run("for-each-ref", f"--merged={commit}", "--format=%(refname) %(objectname)", "refs/tags")
        return dict(line.split(" ") for line in listed.splitlines())

    async def landmarks(self, commit: str) -> list[TreeEntry]:
        """Returns a commit's submodules, `.gitattributes` and instructions for agents."""
        if commit not in self._landmarks:
            found = (line.split("\t", 1) for line in _LANDMARK.findall(await self.run("ls-tree", "-rz", commit)))
            entries = [TreeEntry(about.split()[0], about.split()[2], path) for about, path in found]
            self._landmarks = {**dict(list(self._landmarks.items())[-50:]), commit: entries}
        return self._landmarks[commit]

    async def submodules(self, commit: str) -> dict[str, tuple[str, str]]:
        """Returns the name and URL of each submodule in a commit's `.gitmodules`, by its path."""
        listed = await self.run("config", "-z", "--file", "-", "--list", stdin=await self.text(commit, ".gitmodules"))
        values = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        names = [key[len("submodule.") : -len(".url")] for key in values if key.endswith(".url")]
        return {values.get(f"submodule.{n}.path", "").strip("/"): (n, values[f"submodule.{n}.url"]) for n in names}

    async def text(self, commit: str, path: str) -> str:
        """Returns a file's text, following links inside the repository. It is empty if there is no such file."""
        return (await self.texts(commit, [path])).get(path, "")

    async def texts(self, commit: str, paths: Iterable[str]) -> dict[str, str]:
        files = await self.read(commit, paths)
        return {path: data.decode("utf-8-sig", "surrogateescape") for path, data in files.items()}

    async def read(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """Returns those of the files that exist, following links inside the repository. It takes one git process."""
        wanted = [path for path in paths if "\n" not in path]
        if not wanted:
            return {}
        asked = "".join(f"{commit}:{path}\n" for path in wanted)
        printed = await self.run("cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", stdin=asked)
        answers = BytesIO(printed.encode(errors="surrogateescape"))
        files = {}
        for path in wanted:
            kind, _, size = answers.readline().strip().rpartition(b" ")
            if size.isdigit():  # A missing file has no body. A folder or a broken link has one that is of no use.
                data = answers.read(int(size) + 1)[:-1]
                if kind == b"blob":
                    files[path] = data
        return files

    async def sizes(self, commit: str, paths: Iterable[str]) -> dict[str, int]:
        """Returns the size in bytes of those of the files that exist, without reading them."""
        wanted = [path for path in paths if "\n" not in path]
        asked = "".join(f"{commit}:{path}\n" for path in wanted)
        answers = (await self.run("cat-file", "--batch-check=%(objectsize)", stdin=asked)).split("\n")
        return {path: int(size) for path, size in zip(wanted, answers, strict=False) if size.isdigit()}

    async def push(self, remote: Remote, commit: str, branch: str, expected: str = "") -> None:
        """Pushes a commit to a branch. With `expected` it takes the place of exactly that commit, and of no other.

        Raises `PushRefused`, or `GitFailed` if a later attempt may succeed.
        """
        ref = f"refs/heads/{branch}"
        options = ["--porcelain", "--no-verify", *([f"--force-with-lease={ref}:{expected}"] if expected else [])]
        try:
            await self.run("push", *options, "--", remote.url, f"{commit}:{ref}", remote=remote)
        except GitFailed as error:
            refusal = classify(str(error))
            if refusal is Refusal.PASSING:
                raise
            if refusal is not Refusal.BEHIND:
                raise PushRefused(str(error), refusal) from None
            # An earlier attempt may have arrived, and someone may have built on it since.
            exists = await self.branches(remote, branch)
            if not (exists and await self.is_ancestor(commit, await self.fetch(remote, ref))):
                raise BranchMoved(str(error), refusal) from None

    async def trees(self, *commits: str) -> list[str]:
        return (await self.run("rev-parse", *(f"{commit}^{{tree}}" for commit in commits))).split()

    async def resolve(self, revision: str) -> str:
        return (await self.run("rev-parse", "--verify", revision)).strip()

    async def has(self, commit: str) -> bool:
        return bool(await self.run("rev-list", "--ignore-missing", "-n1", commit))

    async def merge_base(self, first: str, second: str) -> str:
        return (await self.run("merge-base", first, second)).strip()

    async def fork_point(self, first: str, second: str) -> str:
        """Returns the merge base, or nothing if the two have no history in common."""
        with suppress(GitFailed):
            return await self.merge_base(first, second)
        return ""

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return older == newer or not await self.run("rev-list", "-n1", older, f"^{newer}")

    async def is_merged(self, tip: str, base: str) -> bool:
        """Whether the base has a branch's work, as its commits or squashed."""
        paths = [change.path for change in await self.changes(await self.merge_base(tip, base), tip)]
        return not paths or not await self.diff(base, tip, *paths[:200])

    async def commit(
        self, tree: str, parents: list[str], message: str, time: float, author: Identity = AUTHOR, key: str = ""
    ) -> str:
        """Makes a commit, signed if there is a key. Unsigned, the same arguments always give the same commit."""
        env = _as_variables(author) | {f"GIT_{who}_DATE": f"@{int(time)} +0000" for who in ("AUTHOR", "COMMITTER")}
        command = ["-c", f"gpg.format={'ssh' if os.path.isabs(key) else 'openpgp'}", "commit-tree"]
        command += [
            f"--gpg-sign={key}" if key else "--no-gpg-sign",
            *(word for parent in parents for word in ("-p", parent)),
        ]
        return (await self.run(*command, tree, stdin=encodable(message).replace("\0", ""), env=env)).strip()

    async def with_files_of(self, commit: str, other: str, paths: list[str]) -> str:
        """Makes a commit on top of `commit` in which some paths are as `other` has them."""
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.run("read-tree", commit, env=index)
            entries = await self.run("ls-tree", "-rz", other, "--", *paths)
            await self.run("update-index", "-z", "--index-info", stdin=entries, env=index)
            return await self.commit((await self.run("write-tree", env=index)).strip(), [commit], "With tests", 0)

    async def subjects(self, commit: str, count: int) -> list[str]:
        return encodable(await self.run("log", "--no-merges", f"-n{count}", "--format=%s", commit, "--")).splitlines()

    async def time_of(self, commit: str) -> datetime:
        return datetime.fromisoformat((await self.run("log", "-n1", "--format=%cI", commit, "--")).strip())

    async def log(self, *revisions: str) -> list[Commit]:
        """Returns commits, newest first, each with the paths in which it differs from its first parent."""
        options = ("--date-order", "--diff-merges=first-parent", "--no-renames", "--name-only", "-z")
        listed = await self.run("log", *options, "--format=%x01%H %P%x00%B", *revisions, "--")
        entries = [entry.split("\0") for entry in re.split(r"\x01(?=[0-9a-f]{40})", listed)[1:]]
        return [
            Commit(
                ids.split()[0],
                ids.split()[1:],
                encodable(message),
                [path.lstrip("\n") for path in paths if path],
            )
            for ids, message, *paths in entries
        ]

    async def export(self, commit: str, folder: Path) -> None:
        """Makes a bare repository that has this commit's history and tags on `main`, and nothing later."""
        await _run(["init", "-q", "--bare", "-b", "main", "--template=", str(folder)], "", {})
        await self.run("push", "-q", "--", str(folder), f"{commit}:refs/heads/main", *await self.tags_in(commit))

    async def check_out(self, commit: str, folder: Path) -> None:
        """Makes a checkout of one of the team's own commits for reading, without its submodules or LFS files."""
        await _run(["clone", "-q", "--shared", "--no-checkout", "--template=", str(self.path), str(folder)], "", {})
        await _run(["-C", str(folder), "checkout", "-q", "-B", "main", commit], "", {"GIT_LFS_SKIP_SMUDGE": "1"})

    async def bundle(self, file: Path, commits: Iterable[str], without: Iterable[str]) -> None:
        refs = {commit: f"refs/known/{commit}" for commit in commits}
        async with self._fetching:
            await self.run("update-ref", "--stdin", stdin="".join(f"update {ref} {c}\n" for c, ref in refs.items()))
            self._note_use(*refs.values())
        wanted = "".join(f"{line}\n" for line in (*refs.values(), *(f"^{commit}" for commit in without)))
        try:
            await self.run("bundle", "create", "-q", str(file), "--ignore-missing", "--stdin", stdin=wanted)
        except GitFailed as error:
            if "empty bundle" not in str(error):  # If all of it is in the history of `without`, no file is needed.
                raise

    async def pack(self, commit: str, parents: list[str]) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            await self.bundle(Path(folder, "bundle"), [commit], parents)
            return Path(folder, "bundle").read_bytes()

    async def unpack(self, bundle: bytes) -> str:
        """Takes in a bundle of one commit, and returns that commit."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(bundle)
            file.flush()
            commit = (await self.run("bundle", "unbundle", file.name)).split()[0]
        # This fails if an object is missing.
        await self.run("rev-list", "--objects", "--quiet", commit, "--not", "--all")
        return commit

    async def changes(self, before: str, after: str) -> list[Change]:
        fields = (await self.run(*_PLAIN_DIFF, "--raw", "--numstat", "-z", before, after)).split("\0")[:-1]
        count = len(fields) // 3
        modes = [status.lstrip(":").split()[:2] for status in fields[: 2 * count : 2]]
        stats = [stat.split("\t", 2) for stat in fields[2 * count :]]
        return [
            Change(path, int(added.strip("-") or 0), int(removed.strip("-") or 0), added == "-", *mode)
            for mode, (added, removed, path) in zip(modes, stats, strict=True)
        ]

    async def diff(self, before: str, after: str, *paths: str, context: int = 3) -> str:
        return await self.run(*_PLAIN_DIFF, f"-U{context}", before, after, "--", *paths)

    async def files(self, commit: str, paths: list[str]) -> list[str]:
        """Returns the files at or under `paths`."""
        return (await self.run("ls-tree", "-r", "-z", "--name-only", commit, "--", *paths)).split("\0")[:-1]

    async def tidy(self, before: float) -> None:
        """Drops the refs that were last used before then, with all that only they hold, and packs the rest."""
        async with self._fetching:
            unused = await asyncio.to_thread(self._older, before, "refs/fetched", "refs/known", "refs/open", "lfs")
            for file in unused:
                file.unlink(missing_ok=True)
        has_many_packs = len(list(self.path.glob("objects/pack/*.pack"))) > _MOST_PACKS
        if unused or has_many_packs or await asyncio.to_thread(self._older, before, "objects"):
            # Refs stay files of their own, since the time of each says when it was last used.
            await self.run("-c", "gc.packRefs=false", "gc", "--quiet", f"--prune=@{int(before)} +0000")

    async def run(
        self,
        *arguments: str,
        remote: Remote | None = None,
        only_to: str = "",
        stdin: str = "",
        env: dict[str, str] | None = None,
    ) -> str:
        """Runs git in the mirror. It sends the `remote`'s credentials to its server, or `only_to` one address."""
        async with self._creating:
            if not self._exists:
                for stale in self.path.glob("**/*.lock"):  # A killed run left these, and nothing else uses them.
                    stale.unlink()
                await _run(["init", "-q", "--bare", "--template=", str(self.path)], "", {})
                self._exists = True
        variables = {"GIT_DIR": str(self.path), **(env or {})}
        return await _run_with(remote or Remote(""), list(arguments), stdin, variables, only_to)

    def _note_use(self, *refs: str) -> None:
        for ref in refs:
            with suppress(FileNotFoundError):
                os.utime(self.path / ref)

    def _older(self, before: float, *folders: str) -> list[Path]:
        files = (file for folder in folders for file in (self.path / folder).rglob("*") if file.is_file())
        return [file for file in files if file.stat().st_mtime < before]


async def _list_remote(remote: Remote, *patterns: str) -> str:
    """Asks a remote for its refs. That needs no repository, and must not heed one that the server was started in."""
    return await _run_with(remote, ["ls-remote", "--symref", "--", remote.url, *patterns], "", {"GIT_DIR": os.devnull})


async def _run_with(remote: Remote, arguments: list[str], stdin: str, env: dict[str, str], only_to: str = "") -> str:
    # Settings go through the environment, since a token in a URL or an argument would show in process lists.
    settings = {"gc.auto": "0", "maintenance.auto": "false", "http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}
    if remote.authorization:
        address = only_to or urlsplit(remote.url)._replace(path="/").geturl()
        settings[f"http.{address}.extraHeader"] = f"Authorization: {remote.authorization}"
        settings["credential.helper"] = ""
    variables = {"GIT_CONFIG_COUNT": str(len(settings)), **network.variables_for_git(remote.url), **env}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    try:
        return await _run(arguments, stdin, variables)
    except GitFailed as error:
        # After a 401 git turns to a prompt, and complains only that there is none.
        if remote.authorization and "could not read Username" in str(error):
            raise CredentialsRefused("the forge refused the token") from None
        raise


async def _run(arguments: list[str], stdin: str, env: dict[str, str]) -> str:
    fixed = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C", **IDENTITY}
    given = stdin.encode(errors="surrogateescape")
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        ended = await programs.run("git", *arguments, stdin=given, env=os.environ | fixed | env)
    if ended.returncode:
        said = (ended.stdout[-400:] if arguments[0] == "push" else b"") + ended.stderr[:2000]
        raise GitFailed(redact(said.decode(errors="replace")))
    if b"shallow roots are not allowed" in ended.stderr:  # git only warns that it has fetched nothing.
        raise GitFailed("it is a shallow clone. Run `git fetch --unshallow` there")
    # A file's name need not be UTF-8, and must get back to git as it is.
    return ended.stdout.decode(errors="surrogateescape")


def commit_folder(folder: Path) -> None:
    """Makes a new repository of all that a folder holds, whatever the user's own git settings say."""
    env = os.environ | IDENTITY | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in (["init", "-q", "-b", "main"], ["add", "-A", "-f"], ["commit", "-q", "-m", "Begin"]):
        subprocess.run(["git", *arguments], cwd=folder, env=env, check=True, capture_output=True)

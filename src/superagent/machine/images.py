"""Pulls container images with skopeo and unpacks them with umoci, as an ordinary user and with no Docker daemon."""

import asyncio
import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from superagent.machine import programs
from superagent.machine.folders import remove_tree
from superagent.machine.protocol import Denied

TOOLS = ("skopeo", "umoci")
_REFERENCE = re.compile(r"(?P<name>\w[\w.:/-]*?)(?::\w[\w.-]*)?(?:@(?P<digest>sha256:[0-9a-f]{64}))?", re.ASCII)
_ON_LOOPBACK = re.compile(r"(?:localhost|127(?:\.\d+){3})(?::\d+)?/")
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LOOK_UP_EVERY_SECONDS = 3600
_LOOK_UP_SECONDS = 60
_PULL_SECONDS = 3600
_PULL_REMEDY = (
    "Check its name, and that this Machine reaches its registry. For a private one, run "
    "`skopeo login --authfile FILE REGISTRY`, and set REGISTRY_AUTH_FILE to that file."
)


@dataclass(frozen=True, kw_only=True)
class Image:
    digest: str
    root: Path
    env: dict[str, str]
    entrypoint: list[str]
    arguments: list[str]
    working_dir: str
    volumes: list[str]
    ports: list[int]


class _Failed(Exception):
    """A tool has failed. The text is the end of what it printed."""


class Images:
    """A folder of unpacked images, each named by its digest. Several processes may share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._looked_up: dict[str, float] = {}

    async def get(self, reference: str) -> Image:
        """Returns an image, which is pulled if it is not here. Raises `Denied` with the cause and the remedy."""
        parts = _REFERENCE.fullmatch(reference)
        if not parts:
            raise Denied(f"{reference!r} is not the name of an image. Write it as registry.example.org/team/ci:3.")
        async with self._locks[parts["name"]]:
            try:
                digest = parts["digest"] or await self._digest_of(reference)
                if not self._place(digest).exists():
                    await self._pull(f"{parts['name']}@{digest}", self._place(digest))
            except _Failed as failure:
                raise Denied(f"The image {reference} could not be pulled ({failure}). {_PULL_REMEDY}") from None
        os.utime(self._place(digest))
        return _read(digest, self._place(digest))

    def prune(self, before: float) -> None:
        """Removes the images that were last used before then, and what is left of interrupted pulls."""
        for path in list(self._folder.glob("*")):
            if path.stat().st_mtime >= before:
                continue
            if path.is_dir():
                # Under its own name, a half-removed image would pass for a whole one.
                remove_tree(path.rename(self._folder / f"removing-{os.urandom(8).hex()}"))
            else:
                path.unlink()

    def _place(self, digest: str) -> Path:
        return self._folder / digest.replace(":", "-")

    async def _digest_of(self, reference: str) -> str:
        """Asks the registry what a tag stands for, at most once an hour. While it is away, the last answer holds."""
        record = self._folder / f"tag-{hashlib.sha256(reference.encode()).hexdigest()}"
        digest = record.read_text() if record.exists() else ""
        is_here = bool(digest) and self._place(digest).exists()
        if is_here and time.monotonic() - self._looked_up.get(reference, -math.inf) < _LOOK_UP_EVERY_SECONDS:
            return digest
        try:
            inspect = ("inspect", "--raw", *_access(reference, "--"), f"docker://{reference}")
            manifest = await _run("skopeo", *inspect, seconds=_LOOK_UP_SECONDS)
            digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
        except _Failed:
            if not is_here:
                raise
        self._looked_up[reference] = time.monotonic()
        self._make_folder()
        record.write_text(digest)
        return digest

    async def _pull(self, pinned: str, place: Path) -> None:
        self._make_folder()
        work = Path(tempfile.mkdtemp(prefix="pulling-", dir=self._folder))
        layout = "layers:image"
        try:
            await _run(
                "skopeo", "copy", "-q", *_access(pinned, "--src-"), f"docker://{pinned}", f"oci:{layout}", cwd=work
            )
            await _run("umoci", "raw", "unpack", "--rootless", "--image", layout, "root", cwd=work)
            (work / "config.json").write_bytes(await _run("skopeo", "inspect", "--config", f"oci:{layout}", cwd=work))
            await asyncio.to_thread(remove_tree, work / "layers")
            try:
                work.rename(place)
            except OSError:
                if not place.exists():  # Otherwise another process has pulled it meanwhile.
                    raise
        finally:
            await asyncio.to_thread(remove_tree, work)

    def _make_folder(self) -> None:
        # Setuid bits survive the unpacking, so no other user may come near the files.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def missing_tools() -> list[str]:
    return [tool for tool in TOOLS if not shutil.which(tool)]


def _access(reference: str, prefix: str) -> list[str]:
    """Returns skopeo's options for reaching a registry. Whoever names an image is not lent the user's logins."""
    options = [] if os.environ.get("REGISTRY_AUTH_FILE") else [f"{prefix}no-creds"]
    if _ON_LOOPBACK.match(reference):
        options.append(f"{prefix}tls-verify=false")
    return options


async def _run(*command: str, cwd: Path | None = None, seconds: float = _PULL_SECONDS) -> bytes:
    if missing := " ".join(missing_tools()):
        raise Denied(f"An image needs skopeo and umoci on the Machine. Run `apt install {missing}`, or remove `image`.")
    try:
        async with asyncio.timeout(seconds):
            ended = await programs.run(*command, cwd=cwd)
    except TimeoutError:
        raise _Failed(f"{command[0]} did not finish in {seconds:g} s") from None
    if ended.returncode:
        raise _Failed(ended.stderr.decode(errors="replace").rpartition("msg=")[2].strip('" \n')[-400:])
    return ended.stdout


def _read(digest: str, place: Path) -> Image:
    config = json.loads((place / "config.json").read_bytes()).get("config") or {}
    pairs = (line.partition("=") for line in config.get("Env") or ())
    ports = (re.fullmatch(r"(\d+)(?:/tcp)?", port) for port in config.get("ExposedPorts") or ())
    return Image(
        digest=digest,
        root=place / "root",
        env={"PATH": _USUAL_PATH} | {name: value for name, _, value in pairs if name.isidentifier()},
        entrypoint=config.get("Entrypoint") or [],
        arguments=config.get("Cmd") or [],
        working_dir=config.get("WorkingDir") or "/",
        volumes=list(config.get("Volumes") or ()),
        ports=[int(port[1]) for port in ports if port],
    )

"""A real image registry on loopback, and small images that are made of this machine's own programs."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support import free_port, program

_OCI = "application/vnd.oci.image"
_USERS = {"etc/passwd": "nobody:x:65534:65534::/:/bin/sh\n", "etc/group": "nogroup:x:65534:\n"}


class Registry:
    def __init__(self, place, log):
        self.place = place
        self._log = log

    def push(self, name, programs=(), folders=(), files=None, links=None, **config):
        """Makes an image with programs in /bin, copies of folders, and files with text. Returns its reference."""
        layer = _layer(programs, folders, _USERS | (files or {}), links or {})
        repository, _, tag = name.partition(":")
        about = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._upload(repository, "config.v1+json", json.dumps(about).encode()),
            "layers": [self._upload(repository, "layer.v1.tar+gzip", gzip.compress(layer, 0, mtime=0))],
        }
        url = f"http://{self.place}/v2/{repository}/manifests/{tag}"
        httpx2.put(url, json=manifest, headers={"Content-Type": manifest["mediaType"]}).raise_for_status()
        return f"{self.place}/{name}"

    def pulls(self, repository):
        """How often an image has been downloaded, which takes its configuration and its one layer."""
        return self._log.read_text().count(f'"GET /v2/{repository}/blobs/') // 2

    def _upload(self, repository, kind, data):
        begun = httpx2.post(f"http://{self.place}/v2/{repository}/blobs/uploads/").raise_for_status()
        httpx2.put(f"{begun.headers['Location']}&digest={_digest(data)}", content=data, timeout=60).raise_for_status()
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(data), "size": len(data)}


@contextmanager
def running_registry(folder):
    program("skopeo")
    program("umoci")
    place = f"127.0.0.1:{free_port()}"
    settings = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": str(folder)}}, "http": {"addr": place}}
    (folder / "settings.yml").write_text(json.dumps(settings))
    command = [program("docker-registry"), "serve", folder / "settings.yml"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while f"listening on {place}" not in (folder / "log").read_text():
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.02)
            yield Registry(place, folder / "log")
        finally:
            process.kill()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _layer(programs, folders, files, links):
    places = {f"bin/{Path(name).name}": shutil.which(name, path=os.defpath) or program(name) for name in programs}
    binaries = [*places.values(), *(path for folder in folders for path in Path(folder).glob("bin/*"))]
    needed = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    places |= {path[1:]: path for path in (*folders, *re.findall(r"(/\S+) \(0x", needed))}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as tar:
        for place, path in places.items():
            tar.add(path, place, filter=lambda entry: None if re.search("bitcode|llvm|/man$", entry.name) else entry)
        for place, text in files.items():
            entry = tarfile.TarInfo(place)
            entry.size = len(text)
            entry.mode = 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
        for place, target in links.items():
            entry = tarfile.TarInfo(place)
            entry.type = tarfile.SYMTYPE
            entry.linkname = str(target)
            tar.addfile(entry)
    return buffer.getvalue()

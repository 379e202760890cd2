"""What commands may have. On a daemon these come from its owner's flags, and no Command can add to them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from superagent.machine import toolchains
from superagent.machine.images import Image
from superagent.machine.protocol import Command, Denied

# A sandbox without these cannot fetch packages where the system's certificates are not the usual ones.
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CURL_CA_BUNDLE",
)
_SHORTEST_SECRET = 6


@dataclass(frozen=True, kw_only=True)
class Grants:
    trust_commands: bool = False
    """Whether a Command gets the mounts and variables that it asks for, as it does on the server's own Machine."""
    network: bool = False
    mounts: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()
    key_files: tuple[Path, ...] = ()
    folders: dict[str, Path] = field(default_factory=dict)
    in_place: bool = False

    def folder(self, name: str) -> Path:
        if name not in self.folders:
            raise Denied(f"{name} is outside this Machine's allowed folders. Its owner can add --folder {name}=PATH.")
        return self.folders[name]

    def writable(self, command: Command) -> tuple[Path, ...]:
        if command.in_place and not self.in_place:
            raise Denied("This Machine's folders may only be copied. Its owner can add --in-place.")
        return (self.folder(command.in_place),) if command.in_place else ()

    def mounts_for(self, command: Command) -> tuple[Path, ...]:
        mounts = (*self.mounts, *(map(Path, command.mounts) if self.trust_commands else ()))
        for mount in mounts:
            if not mount.exists():
                raise Denied(f"The mount {mount} does not exist. Create it, or take it out of the settings.")
        return mounts

    def secrets_for(self, command: Command) -> dict[str, str]:
        names = (*self.variables, *(command.inherit if self.trust_commands else ()))
        return {name: os.environ[name] for name in names if name in os.environ}

    def needed_by(self, command: Command) -> list[Path]:
        """Returns what the variables that a command gets from the Machine point at."""
        if not command.image:
            return toolchains.folders()
        certificates = {Path(path) for path in _certificates(command).values()}
        return sorted(path for path in certificates if path.is_absolute() and path.is_file())

    def environment(self, command: Command, home: str, image: Image | None) -> dict[str, str]:
        system = image.env if image else toolchains.variables()
        programs = [str(mount / "bin") for mount in self.mounts_for(command) if (mount / "bin").is_dir()]
        return {
            "LANG": "C.UTF-8",
            **system,
            "PATH": os.pathsep.join([f"{home}/.local/bin", *programs, system["PATH"]]),
            "HOME": home,
            "TERM": "dumb",
            **({"IMAGE_DIGEST": image.digest} if image else {}),
            **_certificates(command),
            **command.env,
            **self.secrets_for(command),
        }

    def masked(self, command: Command) -> list[bytes]:
        values = [os.fsencode(value) for value in self.secrets_for(command).values()]
        lines = [line.strip() for file in self.key_files for line in file.read_bytes().splitlines()]
        return [value for value in (*values, *lines) if len(value) >= _SHORTEST_SECRET]


def _certificates(command: Command) -> dict[str, str]:
    is_online = command.network or command.allow_hosts
    return {name: os.environ[name] for name in _CERTIFICATES if is_online and name in os.environ}

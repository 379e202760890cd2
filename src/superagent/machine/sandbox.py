"""Confines commands. No sandbox is trusted before a probe has shown that it confines."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from superagent.machine.images import Image
from superagent.machine.protocol import Denied

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Only parts of /etc are shown, since a server that runs as root would otherwise hand over its keys and passwords.
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "localtime", "os-release", "chromium*"),
    *("crypto-policies", "mime.types", "fonts", "java*", "maven/m2.conf", "maven/logging", "protocols", "services"),
    *("ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
)
_ETC_FOR_NETWORK = ("resolv.conf", "nsswitch.conf")
_OFFLINE_RESOLVER = Path(__file__).with_name("offline-resolv.conf")
# Servers and runtimes read here how many processors there are. The rest of /sys would identify the machine.
_SYS = ("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage")
_NAMESPACES = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_NOBODY = "65534"
_MAC_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/System", "/Library/Developer", "/Library/Frameworks", "/Library/Apple", "/dev"),
    *("/Applications/Xcode.app", "/opt/homebrew", "/private/etc", "/private/var/db/timezone", "/private/var/select"),
)
# Test suites start process pools, open terminals of their own, and talk to servers that they have started.
_MAC_FOR_TESTS = (
    "(allow ipc-posix-sem ipc-posix-shm pseudo-tty) (allow process-info* (target same-sandbox))",
    '(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))',
    '(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
    '(allow mach-lookup (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.PowerManagement.control"))',
    '(allow network-bind network-inbound (local ip "localhost:*")) (allow network-outbound (remote ip "localhost:*"))',
)
_RESTRICTED_BY_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_PROFILE = Path(__file__).with_name("bwrap.apparmor")


@dataclass(frozen=True, kw_only=True)
class View:
    """All that a command may touch besides the system's programs."""

    area: Path
    tmp: Path | None = None
    reads: dict[str, Path] = field(default_factory=dict)
    mounts: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Folders that stay out of sight even if a mount holds them."""
    network: bool = False
    proxy_port: int = 0
    """A port of the host's loopback that it may reach, for a sandbox that has no loopback of its own."""
    image: Image | None = None
    """Takes the place of the system. Only bubblewrap heeds this and the following."""
    shown_at: dict[str, Path] = field(default_factory=dict)
    """Files and folders that it may read, by the path at which it finds them."""
    writable_at: dict[str, Path] = field(default_factory=dict)
    start_in: str = "/task"


class Sandbox:
    """The sandbox that `sandbox = "none"` chooses: it confines nothing."""

    name = "none"
    fixed_paths = False
    can_be_shared = False

    def prefix(self, view: View) -> list[str]:
        return []

    def memory_ceiling(self, limit_mb: int) -> list[str]:
        """Returns a prefix under which the kernel limits memory, or none if this user is not given that means."""
        return []

    def variables(self, view: View) -> dict[str, str]:
        """Returns the variables that tell a command where its folders are."""
        paths = {"AREA": view.area, "TMPDIR": view.tmp or view.area, **view.reads}
        return {name: str(path) for name, path in paths.items()}


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    fixed_paths = True
    can_be_shared = True

    def __init__(self, program: str) -> None:
        self._program = program
        self._system = [Path(path) for path in _SYSTEM if os.path.isdir(path) and not os.path.islink(path)]
        self._own_root = _read_only(self._system) + _read_only(_in_etc(_ETC))
        for link in filter(os.path.islink, _SYSTEM):
            self._own_root += ["--symlink", os.readlink(link), link]

    def prefix(self, view: View) -> list[str]:
        arguments = [self._program, *_NAMESPACES]
        if view.network:
            arguments.append("--share-net")
        # PostgreSQL and many test suites refuse to run as root, and an image knows no user of this machine.
        if view.image or os.geteuid() == 0:
            arguments += ["--uid", _NOBODY, "--gid", _NOBODY]
        mounts = self._mounts(view)
        if view.image:
            places = {PurePosixPath(mount[-1]) for mount in mounts}
            arguments += _around(places, view.image.root, PurePosixPath("/"))
        else:
            arguments += self._own_root
        return [*arguments, *(word for mount in mounts for word in mount), "--chdir", view.start_in, "--"]

    def _mounts(self, view: View) -> list[tuple[str, ...]]:
        """Returns the options for all that is put on the root, in order. Each ends with its place in the sandbox."""
        mounts: list[tuple[str, ...]] = [("--proc", "/proc"), ("--dev", "/dev")]
        mounts += [("--ro-bind-try", path, path) for path in _SYS]
        if view.network:
            mounts += [("--ro-bind-try", str(path), str(path)) for path in _in_etc(_ETC_FOR_NETWORK)]
        else:
            mounts.append(("--ro-bind", str(_OFFLINE_RESOLVER), "/etc/resolv.conf"))
        mounts.append(("--bind", str(view.tmp), "/tmp") if view.tmp else ("--tmpfs", "/tmp"))
        readable = {str(path): path for path in view.mounts}
        readable |= {f"/from/{name}": path for name, path in view.reads.items()}
        writable = {str(path): path for path in view.writable}
        mounts += [("--ro-bind", str(outside), inside) for inside, outside in readable.items()]
        mounts += [("--bind", str(outside), inside) for inside, outside in writable.items()]
        system = {} if view.image else {str(path): path for path in self._system}
        for inside, outside in (system | readable | writable).items():
            real = outside.resolve()
            held = [hidden.relative_to(real) for hidden in view.hidden if hidden.is_relative_to(real)]
            mounts += [("--tmpfs", str(inside / hidden)) for hidden in held]
        mounts += [("--ro-bind", str(outside), inside) for inside, outside in view.shown_at.items()]
        mounts += [("--bind", str(outside), inside) for inside, outside in view.writable_at.items()]
        return [*mounts, ("--bind", str(view.area), "/task")]

    def memory_ceiling(self, limit_mb: int) -> list[str]:
        # It is set above the limit, so that our own watch usually comes first and can tell the Worker why.
        scope = _systemd_scope() if limit_mb else ()
        return [*scope, f"--property=MemoryMax={limit_mb * 5 // 4}M", "env", "-i", _path()] if scope else []

    def variables(self, view: View) -> dict[str, str]:
        return {"AREA": "/task", "TMPDIR": "/tmp", **{name: f"/from/{name}" for name in view.reads}}


@cache
def _systemd_scope() -> tuple[str, ...]:
    """Returns the command that gives a process a control group of its own, if the user's systemd offers that."""
    folder = os.environ.get("XDG_RUNTIME_DIR", "")
    if not (folder and Path(folder, "systemd").exists() and shutil.which("systemd-run")):
        return ()
    command = ("env", f"XDG_RUNTIME_DIR={folder}", "systemd-run", "--user", "--scope", "--quiet", "--collect")
    tried = subprocess.run([*command, "--property=MemoryMax=100M", "true"], capture_output=True)
    return () if tried.returncode else command


def _path() -> str:
    return f"PATH={os.environ.get('PATH', os.defpath)}"


def _in_etc(patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in Path("/etc").glob(pattern)]


def _read_only(paths: list[Path]) -> list[str]:
    """Returns the arguments that show these paths. A link into /usr is recreated, which is quicker than a mount."""
    arguments = []
    for path in paths:
        target = path.resolve()
        into_usr = path.is_symlink() and target.is_relative_to("/usr")
        arguments += ["--symlink", str(target), str(path)] if into_usr else ["--ro-bind-try", str(path), str(path)]
    return arguments


def _around(places: Collection[PurePosixPath], folder: Path, inside: PurePosixPath) -> Iterator[str]:
    """Yields the arguments that show a folder of an image, with room left for mounts at `places`.

    No mount point can be made in a read-only folder, so one that leads to a place is shown entry by entry. Links are
    recreated and never followed, since they could lead out of the image.
    """
    yield from ("--dir", str(inside))
    for entry in sorted(folder.iterdir()):
        path = inside / entry.name
        if path in places:
            continue
        if any(path in place.parents for place in places):
            if not entry.is_symlink() and entry.is_dir():
                yield from _around(places, entry, path)
        elif entry.is_symlink():
            yield from ("--symlink", os.readlink(entry), str(path))
        else:
            yield from ("--ro-bind", str(entry), str(path))


class Seatbelt(Sandbox):
    """The sandbox of macOS. In a profile the last rule that matches wins."""

    name = "sandbox-exec"

    def __init__(self, program: str) -> None:
        self._program = program

    def prefix(self, view: View) -> list[str]:
        def rule(head: str, paths: list[Path]) -> str:
            within = " ".join(f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)
            return f"({head} {within})" if paths else ""

        own = [view.area, *([view.tmp] if view.tmp else [])]
        areas = [path for path in view.reads.values() if any(path.is_relative_to(folder) for folder in view.hidden)]
        rules = [
            "(version 1) (deny default) (allow process-exec process-fork sysctl-read file-read-metadata)",
            '(allow signal (target same-sandbox)) (allow file-read* (literal "/"))',
            '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
            '(allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))',
            *_MAC_FOR_TESTS,
            rule("allow file-read*", [*map(Path, _MAC_SYSTEM), *view.mounts, *view.reads.values()]),
            rule("allow file-read* file-write*", list(view.writable)),
            rule("deny file-read-data file-write*", list(view.hidden)),
            rule("allow file-read-data", areas),
            rule("allow file-read* file-read-data file-write*", own),
        ]
        rules.append(rule("allow network-bind network-inbound network-outbound", own))  # These are Unix sockets.
        rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in _others_ports(view.area)]
        if view.proxy_port:
            rules.append(f'(allow network-outbound (remote ip "localhost:{view.proxy_port}"))')
        if view.network:
            rules.append('(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))')
            rules.append('(allow system-socket) (allow mach-lookup (global-name "com.apple.trustd.agent"))')
        return [self._program, "-p", "\n".join(rules)]


@lru_cache(maxsize=1000)
def _others_ports(area: Path) -> list[str]:
    """Returns the ports that were in use at an area's first command. macOS cannot give it a loopback of its own."""
    sockets = subprocess.run(["/usr/sbin/netstat", "-an", "-p", "tcp"], capture_output=True, text=True, check=True)
    return sorted(set(re.findall(r"\.(\d+) +\S+ +LISTEN", sockets.stdout)))


def find_sandbox(waiver: str) -> Sandbox:
    """Returns this system's sandbox, once it has passed the probe. `waiver` says how to do without one."""
    mac = sys.platform == "darwin"
    program = shutil.which("sandbox-exec" if mac else "bwrap")
    if not program:
        raise Denied(
            f"Commands cannot run without a sandbox. Install bubblewrap (apt install bubblewrap), or {waiver}."
        )
    sandbox = Seatbelt(program) if mac else Bubblewrap(program)
    if fault := probe(sandbox):
        remedy = "" if mac else f"{_how_to_allow_namespaces()}, or "
        raise Denied(f"Commands cannot run: {sandbox.name} does not work here ({fault[:150]}). {remedy}{waiver}.")
    return sandbox


def _how_to_allow_namespaces() -> str:
    if not (_RESTRICTED_BY_APPARMOR.exists() and _RESTRICTED_BY_APPARMOR.read_text().strip() == "1"):
        return "Allow unprivileged user namespaces"
    # The command holds the profile itself, since the host of a container cannot read this package's file.
    profile = " ".join(line.strip() for line in _APPARMOR_PROFILE.read_text().splitlines() if line[:1] not in ("", "#"))
    target = "/etc/apparmor.d/superagent-bwrap"
    install = f"echo '{profile}' | sudo tee {target} && sudo apparmor_parser -r {target}"
    return f"AppArmor keeps it from making namespaces. Run `{install}` (for a container, on its host)"


def probe(sandbox: Sandbox) -> str:
    """Tries a sandbox on a folder and a listener of our own. Returns what is wrong with it, or nothing."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        area = Path(folder, "area")
        outside = Path(folder, "outside")
        area.mkdir()
        outside.write_text("private")
        script = """
            cat "$1" 2>/dev/null && echo " it can read outside its folder"
            (echo changed > "$1") 2>/dev/null
            (exec 3<>"/dev/tcp/127.0.0.1/$2") 2>/dev/null && echo "it can reach the network"
            touch ran
        """
        arguments = ["bash", "-c", script, "probe", str(outside), str(listener.getsockname()[1])]
        try:
            result = subprocess.run(
                [*sandbox.prefix(View(area=area)), *arguments], cwd=area, capture_output=True, text=True, timeout=20
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if not (area / "ran").exists():
            return " ".join(result.stderr.split()) or "it ran nothing"
        changed = "" if outside.read_text() == "private" else "it can write outside its folder"
        return "; ".join(filter(None, [*result.stdout.removeprefix("private ").splitlines(), changed]))

"""Finds the toolchains that the Machine's environment points at, so that the sandbox can show them."""

import os
from pathlib import Path

# CARGO_HOME is not among them: it holds credentials, and cargo has to write to it.
_HOMES = ("JAVA_HOME", "MAVEN_HOME", "GRADLE_HOME", "ANDROID_HOME", "RUSTUP_HOME", "GOROOT", "DOTNET_ROOT")
_OPT = Path("/opt")


def variables() -> dict[str, str]:
    """Returns the Machine's PATH, and its variables that name a toolchain's folder."""
    homes = {name: os.environ[name] for name in _HOMES if _can_be_shown(Path(os.environ.get(name, "")))}
    return {"PATH": os.environ.get("PATH", os.defpath), **homes}


def folders() -> list[Path]:
    """Returns the folders that those variables name. The rest of /opt may hold applications, with their secrets."""
    homes = variables()
    on_path = [Path(entry) for entry in homes.pop("PATH").split(os.pathsep) if Path(entry).is_relative_to(_OPT)]
    found = [*map(Path, homes.values()), *map(_installation, on_path)]
    # The sandbox shows /usr anyway.
    return sorted({path for path in found if _can_be_shown(path) and not path.is_relative_to("/usr")})


def _installation(programs: Path) -> Path:
    return programs.parent if programs.name == "bin" and _can_be_shown(programs.parent) else programs


def _can_be_shown(folder: Path) -> bool:
    if not (folder.is_absolute() and os.path.isdir(folder)):
        return False
    private = (_OPT, Path.home(), Path.cwd())
    return not any(path.is_relative_to(folder.resolve()) for path in private)

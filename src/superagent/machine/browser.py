"""Finds the Machine's browser: Chromium, driven by agent-browser, whose daemon keeps pages open between commands."""

import os
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from superagent.machine.protocol import Denied

PROGRAM = "agent-browser"
PROGRAMS = "/.programs"
"""The folder in which a sandbox shows it."""
_CHROMIUMS = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Browser:
    driver: Path
    chromium: Path

    def variables(self, area: str) -> dict[str, str]:
        return {"AGENT_BROWSER_SOCKET_DIR": f"{area}/browser", "AGENT_BROWSER_EXECUTABLE_PATH": str(self.chromium)}


def find_chromium() -> Path | None:
    found = (Path(path).resolve() for path in map(shutil.which, _CHROMIUMS) if path)
    return next((path for path in found if path.name != "snap"), None)  # A snap cannot start in a sandbox.


def find_browser() -> Browser:
    """Raises `Denied` with what has to be installed, if there is none."""
    chromium = find_chromium()
    if not chromium:
        raise Denied("Install Chromium or Google Chrome, not as a snap.")
    driver = shutil.which(PROGRAM)
    if not driver:
        raise Denied(f"Run `npm install --global {PROGRAM}@0.27.0`.")
    # npm's package also has a static build, which runs in any image and without Node.
    installed = Path(driver).resolve()
    static = installed.with_name(f"{PROGRAM}-linux-musl-{_PROCESSORS.get(platform.machine())}")
    return Browser(static if os.access(static, os.X_OK) else installed, chromium)

"""Helpers that any test may use."""

import io
import os
import secrets
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from superagent.connectors.testing.clock import until as until

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"
PYTHON = [sys.prefix, sys.base_prefix]
"""The mounts that give a sandbox the Python of these tests, without what else is installed on the machine."""


def free_port():
    """It is below the ports that the system hands out by itself, so another test is not given it before its use."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def missing(what):
    """Skip on a bare machine. In CI nothing is skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}, which .ci/run installs")


def program(name, *folders):
    """The path of a system program, from `.tools/*/bin`, the given folders or PATH."""
    places = [*TOOLS.glob("*/bin"), *folders, os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, places))) or missing(name)


def picture(kind="PNG", size=(4, 3), colour="red", **options):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, kind, **options)
    return file.getvalue()

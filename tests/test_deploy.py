"""No container engine or service manager runs here, so this checks only what the files ask of superagent itself."""

import plistlib
import re
import shlex

import typer
import yaml

from superagent.cli import app
from superagent.config.loading import load
from tests.support import ROOT

SERVICES = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]


def test_every_command_in_the_deployment_files_is_one_that_superagent_takes():
    unit = re.search(r"^ExecStart=(.*)", (ROOT / "deploy/superagent-daemon.service").read_text(), re.M)[1]
    agent = plistlib.loads((ROOT / "deploy/superagent-daemon.plist").read_bytes())["ProgramArguments"]
    lines = [shlex.split(unit)[1:], agent[1:], *(one["command"] for one in SERVICES.values() if "build" in one)]
    commands = typer.main.get_command(app).commands
    parsed = [commands[name].make_context(name, arguments).params for name, *arguments in lines]
    assert [bool(options.get("network")) for options in parsed] == [True, True, False, False, True]


def test_the_replicas_settings_are_valid_and_the_image_copies_what_exists(monkeypatch):
    dockerfile = (ROOT / "Dockerfile").read_text()
    for name, value in [*re.findall(r"^ENV (\w+)=(.*)", dockerfile, re.M), *SERVICES["one"]["environment"].items()]:
        monkeypatch.setenv(name, value)
    server = load(None).server
    assert (server.address, server.run_commands, "@database/" in server.database_url) == (
        ("0.0.0.0", 8787),
        False,
        True,
    )
    copied = [name for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.M) for name in line.split()]
    assert copied and all((ROOT / name).exists() for name in copied)

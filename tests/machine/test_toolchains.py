"""What the sandbox shows of the Machine besides /usr."""

import os

from superagent.machine import toolchains
from tests.scripts import bash, report, steps
from tests.team import need_sandbox, write_files


async def test_it_shows_the_processors_and_the_toolchains_that_the_machine_names_and_no_more(team, monkeypatch):
    need_sandbox()
    opt = team.folder / "opt"
    files = {"jdk/release": "jdk", "rustup/settings.toml": "rustup", "go/bin/go": "", "go/VERSION": "go"}
    write_files(opt, files | {"shop/.env": "private-words"})
    monkeypatch.setattr(toolchains, "_OPT", opt)
    monkeypatch.setenv("JAVA_HOME", f"{opt}/jdk")
    monkeypatch.setenv("RUSTUP_HOME", f"{opt}/rustup")
    monkeypatch.setenv("GOROOT", str(opt))
    monkeypatch.setenv("PATH", f"{opt}/go/bin", prepend=os.pathsep)
    look = f"cat $JAVA_HOME/release $RUSTUP_HOME/settings.toml {opt}/go/VERSION /sys/devices/system/cpu/possible"
    team.worker = steps(bash(f"{look}; cat {opt}/shop/.env; ls /sys"), report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    seen = team.asked("worker")[1].news
    assert seen.startswith("jdkrustupgo0") and "private-words" not in seen and "class" not in seen

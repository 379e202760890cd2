"""What must hold in the sandbox of whichever system runs the tests, and what a blocked one tells people."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from superagent.machine import sandbox
from superagent.machine.protocol import Denied
from tests.team import need_sandbox

NEEDS_OF_A_TEST_SUITE = """
import multiprocessing, os, socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
multiprocessing.Lock().acquire()
first, second = os.openpty()
os.write(second, b"x")
print(os.read(first, 1))
"""


def run_confined(area, code):
    need_sandbox()
    view = sandbox.View(area=area, mounts=(Path(sys.base_prefix), Path(sys.prefix)))
    command = [*sandbox.find_sandbox("").prefix(view), sys.executable, "-c", code]
    return subprocess.run(command, cwd=area, capture_output=True, text=True)


def test_a_suite_can_bind_a_port_use_multiprocessing_and_open_a_terminal(tmp_path):
    result = run_confined(tmp_path, NEEDS_OF_A_TEST_SUITE)
    assert result.stdout == "b'x'\n", result.stderr


def test_the_hosts_servers_and_files_stay_out_of_reach(tmp_path):
    (area := tmp_path / "area").mkdir()
    (tmp_path / "outside").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "Error" in run_confined(area, f"import socket; socket.create_connection({server.getsockname()})").stderr
    assert "Error" in run_confined(area, f"open({str(tmp_path / 'outside')!r})").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="AppArmor is part of Linux")
def test_where_apparmor_blocks_it_the_remedy_is_the_exact_commands(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / "restricted").write_text("1\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(sandbox, "_RESTRICTED_BY_APPARMOR", tmp_path / "restricted")
    with pytest.raises(Denied, match="sudo apparmor_parser -r /etc/") as denial:
        sandbox.find_sandbox("do without")
    profile = "abi <abi/4.0>, profile superagent-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }"
    assert f"echo '{profile}' | sudo tee" in str(denial.value) and "on its host" in str(denial.value)

"""The file tools keep what they do not change."""

import subprocess

import pytest

from superagent.trials.scripted import call
from tests.scripts import report, steps

pytestmark = pytest.mark.real("checkouts")
EDIT = {"old": "one\ntwo", "new": "1\n2\n3"}
FILES = {
    "crlf.txt": (b"one\r\ntwo\r\nend", EDIT, b"1\r\n2\r\n3\r\nend"),
    "one-line.txt": (b"one\r\nend\r\n", {"old": "one", "new": "1\n2"}, b"1\r\n2\r\nend\r\n"),
    "mixed.txt": (b"a\none\r\ntwo\nb\r\n", {"old": "one\ntwo\nb", "new": "1\n2\nb"}, b"a\n1\r\n2\nb\r\n"),
    "lf.txt": (b"one\ntwo\n", {"old": "one\r\ntwo", "new": "1\r\n2"}, b"1\n2\n"),
    "latin.txt": (b"caf\xe9 one\n", {"old": "caf\ufffd one", "new": "caf\ufffd 1"}, b"caf\xe9 1\n"),
    "not-ascii.txt": (b"caf\xe9 one\n", {"old": "one", "new": "\u00fc"}, b"caf\xe9 one\n"),
    "utf16.txt": ("\ufeffone\r\ntwo".encode("utf-16-le"), EDIT, "\ufeff1\r\n2\r\n3".encode("utf-16-le")),
    "marked.sh": (b"\xef\xbb\xbfone\r\n", {"content": "1\n2"}, b"\xef\xbb\xbf1\r\n2\r\n"),
    "new.bat": (None, {"content": "1\n2\n"}, b"1\r\n2\r\n"),
}


async def test_line_ends_encodings_marks_and_modes_survive(team):
    for name, (before, _, _) in FILES.items():
        if before:
            (team.repo / name).write_bytes(before)
    (team.repo / "marked.sh").chmod(0o755)
    team.commit({".gitattributes": "*.bat text eol=crlf\n"})
    calls = [
        call("edit" if "old" in change else "write", path=name, **change) for name, (_, change, _) in FILES.items()
    ]
    team.worker = steps([*calls, call("read", path="utf16.txt"), call("propose", title="Change", body="")], report())
    await team.start()
    await team.ask("do it")
    await team.settled()
    subprocess.run(["git", "checkout", "-q", team.branches()[0]], cwd=team.repo, check=True)
    assert {name: (team.repo / name).read_bytes() for name in FILES} == {name: one[2] for name, one in FILES.items()}
    assert (team.repo / "marked.sh").stat().st_mode & 0o100
    assert "not-ascii.txt is not UTF-8" in team.told("worker") and "1\t1\n2\t2\n3\t3" in team.told("worker")

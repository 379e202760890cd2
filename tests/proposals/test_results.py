"""What a run has passed and failed, as read from a real runner's output."""

import subprocess
import sys

from superagent.proof import results
from tests.team import write_files

SUITE = """
import unittest

class T(unittest.TestCase):
    def test_prints(self):
        print("noise", flush=True)

    def test_described(self):
        "It has a docstring."
        self.fail()

    @unittest.skip("later")
    def test_skipped(self): ...
"""


def test_a_verbose_unittest_is_read_whatever_its_tests_print(tmp_path):
    write_files(tmp_path, {"test_a.py": SUITE, "test_b.py": "import nowhere"})
    command = [sys.executable, "-m", "unittest", "-v"]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    found = results.read(b"", output)
    names = {fate: {name.split()[0] for name in tests} for fate, tests in vars(found).items()}
    assert names == {
        "passed": {"test_prints"},
        "failed": {"test_described", "test_b"},
        "skipped": {"test_skipped"},
        "not_loaded": {"test_b"},
    }
    assert results.read(b"", output.partition("Ran 4")[0]) is None

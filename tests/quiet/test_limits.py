"""What is refused by its size or its name, before anything runs."""

import pytest

from superagent.publishing import judging
from superagent.quiet import fixes
from superagent.util.errors import Refused
from tests.proof.rig import FIX, FIXED, NEW_TEST, OLD_TEST
from tests.team import git

KEY = "-----BEGIN RSA " + "PRIVATE KEY-----"
REFUSALS = {
    "too many lines": ({"calc.py": FIXED + "1\n" * 60}, "60 lines in 3 files, and this changes 62"),
    "too many files": (dict.fromkeys(("a.py", "b.py", "c.py"), "1"), "in 3 files"),
    "too many test lines": ({NEW_TEST: "1\n" * 201}, "200 lines of tests, and this adds"),
    "one long line": ({"calc.py": FIXED + "1" * 20_000}, "15,000 bytes"),
    "a large file": ({"trace.txt": "1" * 1_000_001}, "no file of more than"),
    "a binary": ({"blob": "\0"}, "no binaries"),
    "a deleted test": ({OLD_TEST: None}, "only add to test files"),
    "a new conftest.py": ({"tests/conftest.py": ""}, "test configuration"),
    "a lock file": ({"package-lock.json": "{}"}, "dependency"),
    "the repository's commands": ({".superagent.toml": ""}, "configuration"),
    "keys": ({".env": "A=1\n"}, "file for secrets"),
    "a private key": ({"deploy.pem": f"{KEY}\nabc\n"}, "looks like a secret"),
    "a log": ({"debug.log": "x\n"}, "a log"),
    "a log that no test reads": ({"tests/debug.log": "x\n"}, "a log"),
    "a log that a test reads": ({"tests/logs/half.log": "x\n", NEW_TEST: "open('logs/half.log')"}, ""),
    "code with the name of a lock file": ({"scroll-lock.js": "1"}, ""),
    "code with the name of configuration": ({"app/setup.py": "1", "app/requirements/app.config.ts": "1"}, ""),
}


@pytest.mark.parametrize(("files", "words"), REFUSALS.values(), ids=REFUSALS)
async def test_a_quiet_fix_is_small_and_touches_only_code_and_tests(rig, files, words):
    before = git(rig.folder, "rev-parse", "HEAD").strip()
    rig.commit(FIX | files)
    refusal = ""
    async with rig.bench.site(rig.repo) as site:
        commit = await site.repository.fetch("main")
        mirror = site.repository.mirror
        try:
            patch = await fixes.read(site.repo, mirror, before, commit, await mirror.changes(before, commit))
            await judging.check_contents(site, patch)
        except Refused as error:
            refusal = str(error)
    assert words in refusal and bool(refusal) == bool(words)

"""Proves changes to a small repository, with no service."""

from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from superagent.config.loading import parse
from superagent.config.repos import Repo
from superagent.execution.git import NO_FILE, Change
from superagent.proof import patch as patches
from superagent.proof.checkout import ProofCheckout
from superagent.proof.prover import claim_of, prove
from superagent.proof.source import SourceFile
from superagent.quiet import fixes
from superagent.trials import workbench
from tests.support import PYTHON
from tests.team import CALC, git, has_sandbox, make_repo, write_files

UNITTEST = "python3 -m unittest"
PYTEST = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
OLD_TEST, NEW_TEST = "tests/test_double.py", "tests/test_add.py"
FIXED = CALC["calc.py"].replace("a - b", "a + b")
BREAKS_DOUBLE = FIXED.replace("2 * a", "3 * a")


def asserting(*conditions, imports="import calc"):
    tests = [f"    def test_{number}(self):\n        assert {text}\n" for number, text in enumerate(conditions)]
    return f"import unittest\n\n{imports}\n\n\nclass Add(unittest.TestCase):\n" + "\n".join(tests)


FIX = {"calc.py": FIXED, NEW_TEST: asserting("calc.add(2, 2) == 4")}


def old_test_with(old, new):
    assert old in CALC[OLD_TEST]
    return {OLD_TEST: CALC[OLD_TEST].replace(old, new)}


def patch_of(change, base=CALC):
    """A change as the Proof reads it, with no repository."""
    edits = []
    for path, text in change.items():
        changed = Change(path, 0, 0, False, "100644" if path in base else NO_FILE, "100644")
        edits.append(patches.Edit(changed, SourceFile(path, base.get(path, "")), SourceFile(path, text)))
    return patches.divide(Repo(name="calc", url="."), "before", "commit", edits)


class Rig:
    def __init__(self, bench, folder):
        self.bench = bench
        self.folder = make_repo(folder, CALC)
        self.settings = {"check": UNITTEST, "mounts": PYTHON}
        self.said = []

    @property
    def repo(self):
        return Repo(name="calc", url=str(self.folder), **self.settings)

    def commit(self, files):
        """A file whose text is None is deleted."""
        write_files(self.folder, {name: text or "" for name, text in files.items()})
        for name in (name for name, text in files.items() if text is None):
            (self.folder / name).unlink()
        git(self.folder, "add", "-Af")
        git(self.folder, "commit", "-qm", "A change")
        return git(self.folder, "rev-parse", "HEAD").strip()

    async def prove(self, change, quiet=False, **claimed):
        """Proves a change on top of `main`. As a quiet fix, it raises `Refused` if it is none."""
        git(self.folder, "switch", "-qC", "change")
        self.commit(change)
        git(self.folder, "switch", "-q", "main")
        async with self.bench.site(self.repo) as site:
            before, commit = [await site.repository.fetch(branch) for branch in ("main", "change")]
            await site.read_repo_file(before)
            mirror = site.repository.mirror
            changes = await mirror.changes(before, commit)
            if quiet:
                patch = await fixes.read(site.repo, mirror, before, commit, changes)
            else:
                patch = await patches.read(mirror, site.repo, before, commit, changes)
            usual = {"reproduce": f"{UNITTEST} tests.test_add", "needs_a_test": quiet}
            claim = replace(await claim_of(site, patch), **usual | claimed)
            checkout = ProofCheckout(site, before, before, commit, self.said.append)
            return await prove(checkout, patch, claim, *([partial(fixes.judge, patch)] if quiet else []))


@asynccontextmanager
async def rigged(folder):
    async with workbench.set_up(parse({"sandbox": "auto" if has_sandbox() else "none"}, folder)) as bench:
        yield Rig(bench, folder / "calc")

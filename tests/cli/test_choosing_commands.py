"""What `init` and `eval history` try next when the first commands do not work."""

import os
import subprocess
from datetime import datetime

import pytest

from superagent.onboarding import asking, earlier
from superagent.onboarding.recipes import Recipe, Runner
from superagent.onboarding.tryout import Scored, likeliest_first
from superagent.util.errors import Problem
from tests.team import write_files


class ScoredByName:
    """Stands in for a Tryout. Each Recipe gets the score that its source has in a table."""

    def __init__(self, scores):
        self.scores = scores
        self.tried = []
        self.worker_usd = 1

    def say(self, text):
        pass

    async def best_of(self, part):
        self.tried += [recipe.source for recipe in part]
        return max((Scored(recipe, self.scores[recipe.source]) for recipe in part), key=lambda found: found.score)


@pytest.mark.parametrize(
    ("scores", "tried", "kept"),
    [
        ({"ci": 0.96}, ["ci"], "ci"),
        ({"ci": 0, "worker": 1}, ["ci", "worker"], "worker"),
        ({"ci": 0.6, "worker": 1}, ["ci", "worker"], "worker"),
        ({"ci": 0.8, "worker": 0.6}, ["ci", "worker"], "ci"),
        ({"ci": 0, "worker": 0.2}, ["ci", "worker", "worker"], "ci"),
        ({"ci": 0, "guess": 1}, ["ci", "guess"], "guess"),
    ],
)
async def test_the_model_comes_before_further_guesses_and_is_kept_only_if_it_does_better(
    monkeypatch, scores, tried, kept
):
    async def ask(*_):
        if "worker" not in scores:
            raise Problem("The model is down.")
        return Recipe(source="worker")

    monkeypatch.setattr(asking, "_ask", ask)
    monkeypatch.setattr(asking, "_request", lambda *_: "")
    tryout = ScoredByName(scores)
    (outcome,) = await asking.best_of_each(tryout, [[Recipe(source="ci"), Recipe(source="guess")]])
    assert (tryout.tried, outcome.recipe.source) == (tried, kept)


@pytest.mark.parametrize(
    ("limits", "order"),
    [
        ((), ["tests/web/b.js", "src/c.js", "examples/d.js", "tests/web/a.js", "stub/e.js"]),
        (("examples",), ["examples/d.js", "tests/web/b.js", "src/c.js", "tests/web/a.js", "stub/e.js"]),
    ],
)
def test_a_runner_is_tried_on_small_files_of_several_folders(limits, order):
    sizes = {"tests/web/a.js": 400, "tests/web/b.js": 300, "src/c.js": 9000, "examples/d.js": 300, "stub/e.js": 60}
    assert likeliest_first(sizes, Runner("check", paths=limits)) == order


def test_a_runner_is_tried_on_browser_tests_last():
    assert likeliest_first({"a/a.e2e.js": 300, "b/b.test.js": 900}, Runner("check")) == ["b/b.test.js", "a/a.e2e.js"]


@pytest.mark.parametrize(
    ("setup", "upgrades_pip"),
    [
        ("true -m venv ~/.local &&\ninstall-all", True),
        ("(true -m venv .venv\n) && (install-all\n)", True),
        ("true -m venv .venv --without-pip; install-all", False),
        ("true -m venv ~/.tools/poetry && install-all", False),
    ],
)
def test_an_old_commit_gets_the_releases_of_its_time(tmp_path, setup, upgrades_pip):
    programs = {
        ".local/bin/python": 'echo "$@"',
        ".venv/bin/python": 'echo "$@"',
        "install-all": "echo $PIP_UPLOADED_PRIOR_TO $UV_EXCLUDE_NEWER $npm_config_before",
    }
    write_files(tmp_path, {name: f"#!/bin/sh\n{text}" for name, text in programs.items()})
    for name in programs:
        (tmp_path / name).chmod(0o755)
    script = earlier.as_of(datetime.fromisoformat("2021-03-04T01:00:00+02:00"), setup)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    printed = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert printed.endswith(" ".join(["2021-03-03T23:00:00Z"] * 3) + "\n")
    assert ("install -qU pip" in printed) == upgrades_pip

"""Which of a change's files are given to the test runner."""

import pytest

from superagent.config.repos import Repo
from superagent.proof import commands


def test_a_single_test_stays_single_and_data_is_not_given_to_the_runner():
    repo, tests = Repo(name="calc", url=".", test="pytest {tests}"), ["tests/test_a.py", "tests/data/a.json"]
    for reproduce, expected in (
        ("python -m pytest -q 'tests/test_a.py::A::test_b[1]'", "pytest 'tests/test_a.py::A::test_b[1]'"),
        ("make test", "pytest tests/test_a.py"),
    ):
        assert str(commands.test_for(repo, commands.narrowed(tests, reproduce))) == expected


@pytest.mark.parametrize(
    ("path", "is_a_test"),
    [
        ("test/cart.js", True),
        ("src/utils.test.ts", True),
        ("src/helpers/money.spec.tsx", True),
        ("tests/helpers/test_money.py", True),
        ("test/client/helpers/money.ts", True),
        ("test/helpers/server.js", False),
        ("web/__tests__/support/render.tsx", False),
        ("test/utils.js", False),
        ("test/cart.test-d.ts", False),
        ("tests/common/mod.rs", False),
        ("tests/conftest.py", False),
        ("tests/fixtures/project/test_a.py", False),
        ("src/__snapshots__/cart.test.ts.snap", False),
    ],
)
def test_a_test_is_told_from_its_helpers_and_data(path, is_a_test):
    assert bool(commands.runnable([path])) == is_a_test

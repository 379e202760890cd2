import logging
import os

import pytest

from tests.servers.gitea import running_gitea
from tests.servers.postgres import running_postgres
from tests.servers.synapse import running_synapse


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """Whoever runs the tests may have real keys and settings."""
    for name in os.environ:
        if name.startswith("SUPERAGENT_") or name in ("DEEPSEEK_API_KEY", "GITHUB_TOKEN"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def gitea_server():
    with running_gitea(page_size=5) as server:
        yield server


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with running_synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server


@pytest.fixture
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if getattr(request, "param", "") == "postgres" else ""


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
    elif metafunc.definition.get_closest_marker("on_postgres"):
        metafunc.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
async def team(tmp_path, database_url, monkeypatch, caplog, request):
    from tests.team import TOKEN, Team

    monkeypatch.setenv("SUPERAGENT_TOKEN", TOKEN)
    async with Team(tmp_path, database_url) as team:
        yield team
    if not request.node.get_closest_marker("crashes"):
        assert [one.getMessage() for one in caplog.get_records("call") if one.levelno >= logging.ERROR] == []

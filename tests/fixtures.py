"""The fixtures that any test may use."""

import contextlib
import logging
import os

import pytest
import sqlalchemy as sa
import trustme
from dbos import DBOS

from superagent.config.settings import Server
from superagent.store import connecting
from tests.fakes.github import running_github
from tests.fakes.gitlab import running_gitlab
from tests.servers.gitea import running_gitea
from tests.servers.postgres import running_postgres
from tests.servers.synapse import running_synapse
from tests.stories.places import Forge
from tests.stubs import Stubs
from tests.team import TOKEN, Team


class SharedStatements(dict):
    """SQLAlchemy compiles every statement anew for each engine, and each test has its own. This cache spans them."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


_STATEMENTS = SharedStatements()


@sa.event.listens_for(sa.Engine, "engine_connect")
def share_statements(connection):
    connection.execution_options(compiled_cache=_STATEMENTS)


@pytest.fixture(scope="session")
def no_real_authority(tmp_path_factory):
    trustme.CA().cert_pem.write_to_path(file := tmp_path_factory.mktemp("authority") / "only.pem")
    return str(file)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, no_real_authority):
    """Whoever runs the tests may have real keys and settings. Each HTTP client would also load all real authorities."""
    monkeypatch.setenv("SSL_CERT_FILE", no_real_authority)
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


def migrated(**server):
    """The name of a database to copy, which is quicker than migrating one for each test."""
    with connecting.connect(url := connecting.database_url(Server(**server))):
        DBOS.migrate(url.render_as_string())
    return url.database


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    return migrated(state_dir=tmp_path_factory.mktemp("migrated"))


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    return migrated(database_url=postgres.new_database())


@pytest.fixture
def stubs(request, migrated_sqlite, monkeypatch):
    real = frozenset(part for marker in request.node.iter_markers("real") for part in marker.args)
    stubs = Stubs(real, migrated_sqlite)
    stubs.install(monkeypatch)
    return stubs


@pytest.fixture
def database_url(request, stubs):
    if getattr(request, "param", "") != "postgres":
        return ""
    like = "template1" if "migrations" in stubs.real else request.getfixturevalue("migrated_postgres")
    return request.getfixturevalue("postgres").new_database(like)


@pytest.fixture
async def team(tmp_path, database_url, stubs, monkeypatch, caplog, request):
    monkeypatch.setenv("SUPERAGENT_TOKEN", TOKEN)
    async with Team(tmp_path, database_url, stubs) as team:
        yield team
    if not request.node.get_closest_marker("crashes"):
        assert [one.getMessage() for one in caplog.get_records("call") if one.levelno >= logging.ERROR] == []


@pytest.fixture
async def forge(team, request, monkeypatch):
    """The team's repository on the GitHub fake, unless the test names other hosts with `on`."""
    kind = getattr(request, "param", "github")
    with contextlib.ExitStack() as stack:
        if kind.startswith("gitea"):
            host = request.getfixturevalue("gitea_server")
        elif kind.startswith("gitlab"):
            host = stack.enter_context(running_gitlab())
        else:
            host = stack.enter_context(running_github(app="-app" in kind))
        for name, value in host.environment.items():
            monkeypatch.setenv(name, value)
        yield Forge(team, host, by_webhook=kind.endswith("-webhook"))
        await team.stop()

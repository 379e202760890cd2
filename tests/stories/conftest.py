from urllib.parse import urlsplit

import pytest

from superagent.connectors.testing.network import Network
from tests.stories.places import MatrixRoom


@pytest.fixture
async def matrix(team, synapse, monkeypatch):
    async with Network(urlsplit(synapse.url).port) as network:
        room = MatrixRoom(team, synapse, network)
        monkeypatch.setenv("MATRIX_ACCESS_TOKEN", room.agent.token)
        yield room
        await team.stop()

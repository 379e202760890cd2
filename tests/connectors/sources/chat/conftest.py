from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from superagent.connectors.testing.core import Core
from superagent.connectors.testing.network import Network
from tests.connectors.sources.chat import chats
from tests.fakes.clock import SkippingClock
from tests.fakes.feishu import FakeFeishu
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

SERVICES = {
    "slack": (chats.Slack, FakeSlack),
    "telegram": (chats.Telegram, FakeTelegram),
    "feishu": (chats.Feishu, FakeFeishu),
    "matrix": (chats.Matrix, None),
}
NO_SUCH_FEATURE = (
    "test_a_block_quotation_is_not_the_senders_words[feishu]",
    "test_a_deletion_names_the_message[telegram]",
)


def pytest_collection_modifyitems(items):
    """Leaves out the contract's tests of what a chat does not have, so that a skip always means a missing server."""
    items[:] = [item for item in items if item.name not in NO_SUCH_FEATURE]


@pytest.fixture
def clock():
    return SkippingClock()


@pytest.fixture
def core(clock):
    return Core(clock)


@pytest.fixture
def tls():
    """A module overrides this with a server's context to have its services reached by HTTPS."""


@pytest.fixture
async def chat(service, tls, clock, request, monkeypatch):
    """Starts the service that the test's `service` parameter or fixture names."""
    verbs, fake = SERVICES[service]
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(fake(clock)) if fake else request.getfixturevalue("synapse")
        network = await stack.enter_async_context(Network(urlsplit(server.url).port, tls))
        chat = verbs(server, network, clock)
        for variable, value in chat.environment.items():
            monkeypatch.setenv(variable, value)
        yield chat
        await chat.aclose()

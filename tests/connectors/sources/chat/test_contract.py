import pytest

from superagent.connectors.testing.chat_contract import *  # noqa: F403


@pytest.fixture(params=["slack", "telegram", "feishu", "matrix"])
def service(request):
    return request.param

"""Tests that a chat's Source behaves as the service expects. It needs pytest and pytest-asyncio, with `auto` mode."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.chat_contract", f"{__name__}.core")

"""Holds the contract of all chats against Board."""

import pytest
from board_source import AGENT, BoardSettings, BoardSource
from fake_board import TOKEN, FakeBoard

from superagent.connectors.testing.chat import Chat, Post
from superagent.connectors.testing.chat_contract import *  # noqa: F403
from superagent.connectors.testing.network import Network


class Board(Chat):
    alice, room, unknown_room = "board:alice", "board:dev", "board:gone"
    send_request = b"POST /messages"

    def __init__(self, board, network, clock):
        super().__init__(network, clock)
        self.board = board
        self.environment = {"BOARD_TOKEN": TOKEN}

    def make_source(self, settings):
        return BoardSource(BoardSettings(url=self.network.url, **settings), self.clock)

    def say(self, text, room=None, mention=False, reply_to=None):
        return str(self.board.post("alice", f"@{AGENT} {text}" if mention else text, int(reply_to or 0))["id"])

    def posts(self):
        own = [message for message in self.board.messages if message["author"] == AGENT]
        return [Post(str(each["id"]), each["replies_to"] and str(each["thread"]), each["text"], each) for each in own]

    def pings(self, post):
        return False  # Board notifies nobody.


@pytest.fixture
async def chat(clock, monkeypatch):
    monkeypatch.setenv("BOARD_TOKEN", TOKEN)
    board = FakeBoard()
    async with board.server, Network(board.server.port) as network:
        chat = Board(board, network, clock)
        yield chat
        await chat.aclose()

# mypy: ignore-errors
"""Describes what the contract does to a chat. A subclass does it to one service, or to a fake of it."""

from dataclasses import dataclass

import pytest


@dataclass
class Post:
    """Holds a message of the agent's as the service stores it."""

    key: str
    under: str | None
    """The message that it is shown under, or as a reply to."""
    text: str
    raw: dict


class Chat:
    """Plays `alice` in a public room with the agent, `superagent`. Rooms and keys are those that the Source must give.

    The methods up to `pings` are required. A test that needs another is skipped unless the subclass has it.
    """

    alice: str
    room: str
    unknown_room: str
    environment: dict[str, str]
    """The variables that hold the Source's secrets. The fixture `chat` must set them."""
    send_request: bytes
    """These bytes occur in a request that sends a message, and in no other."""
    has_idempotent_send = True
    splits_details = False
    """Long details take several messages."""

    def __init__(self, network, clock):
        """The Source must reach its service at `network.url`."""
        self.network = network
        self.clock = clock
        self.sources = []

    def source(self, **settings):
        self.sources.append(self.make_source(settings))
        return self.sources[-1]

    def can(self, verb):
        return getattr(type(self), verb) is not getattr(Chat, verb)

    async def aclose(self):
        for source in self.sources:
            await source.aclose()

    def make_source(self, settings):
        """Returns a new Source. The only setting is `heartbeat_seconds`, within which it must notice silence."""
        raise NotImplementedError

    def say(self, text, room=None, mention=False, reply_to=None):
        """Writes a message, and returns its key."""
        raise NotImplementedError

    def posts(self):
        """Returns the agent's messages in `room` as Posts, oldest first."""
        raise NotImplementedError

    def pings(self, post):
        """Tells whether a Post would notify anybody."""
        raise NotImplementedError

    def private_room(self):
        pytest.skip("The chat has no private rooms.")

    def direct_room(self):
        pytest.skip("The chat has no direct messages.")

    def say_with_code(self, bold, code):
        pytest.skip("The chat has no formatting.")

    def say_with_quotation(self, quoted, text):
        """Writes `text` under a quotation of a mention of the agent and `quoted`."""
        pytest.skip("The chat has no quotations.")

    def forward(self, author, text):
        """Passes on a message of the author's that mentions the agent."""
        pytest.skip("The chat has no forwards.")

    def attach(self, name, media_type, data):
        pytest.skip("The chat has no files.")

    def edit(self, key, text):
        pytest.skip("The chat has no edits.")

    def delete(self, key):
        pytest.skip("The chat does not tell of deletions.")

    def leave(self):
        """Has alice leave the room."""
        pytest.skip("The chat does not tell who leaves.")

    def details(self, post):
        """Returns what a Post has folded away or attached."""
        pytest.skip("The chat cannot fold a text away.")

    def reactions(self, key):
        pytest.skip("The chat has no reactions.")

    def send_bad_events(self):
        pytest.skip("The chat has no malformed events.")

    def throttle(self):
        """Makes one of the next sends meet a rate limit of at most two seconds."""
        pytest.skip("The chat has no rate limit.")

"""The built-in chat. Its Triggers come over the HTTP API, and what the agent says is read back from the store."""

from superagent.connectors.records import Attachment, Message
from superagent.connectors.sources.base import Source


class BuiltInChat(Source):
    async def send(self, message: Message, uncertain: bool) -> str:
        return message.key

    async def send_file(self, message: Message, file: Attachment, uncertain: bool) -> str:
        return ""  # It is stored with its message.

    async def edit(self, sent: str, message: Message) -> None:
        pass

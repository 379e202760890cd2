"""Reads and acknowledges the events on Feishu's long connection, which come in protobuf frames."""

import json
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from google.protobuf.message import DecodeError

from superagent.connectors.sources.faults import skipping_unreadable
from superagent.connectors.sources.feishu.frames import Frame
from superagent.connectors.sources.sockets import Socket

_CONTROL = 0


async def events(socket: Socket) -> AsyncIterator[bytes | None]:
    """Yields each event, and None at each heartbeat. An event is acknowledged when the caller asks for the next."""
    parts: dict[str, dict[int, bytes]] = {}
    async for data in socket.frames():
        if data is None:
            await socket.send(_ping(socket.url))
            yield None
        elif frame := _whole_event(data, parts):
            yield frame.payload
            frame.payload = json.dumps({"code": 200}).encode()
            await socket.send(frame.SerializeToString())


def _whole_event(data: bytes, parts: dict[str, dict[int, bytes]]) -> Any:
    """Collects an event's frames in `parts`, and returns the last of them with the whole event as its payload."""
    with skipping_unreadable("Feishu", DecodeError):
        frame = Frame.FromString(data)
        headers = {header.key: header.value for header in frame.headers}
        if headers.get("type") != "event":
            return None
        arrived = parts.setdefault(headers["message_id"], {})
        arrived[int(headers["seq"])] = frame.payload
        if len(arrived) == int(headers["sum"]):
            del parts[headers["message_id"]]
            frame.payload = b"".join(arrived[number] for number in sorted(arrived))
            return frame
    return None


def _ping(url: str) -> bytes:
    """Builds the ping frame that Feishu expects in addition to the WebSocket's own pings."""
    service = int(parse_qs(urlsplit(url).query)["service_id"][0])
    frame = Frame(SeqID=0, LogID=0, service=service, method=_CONTROL)
    frame.headers.add(key="type", value="ping")
    return bytes(frame.SerializeToString())

"""A Source for Board. Its API lists the messages after a number, and takes new ones."""

from datetime import UTC, datetime

from superagent.connectors.extension import (
    CheckResult,
    Incoming,
    Problem,
    Quote,
    Rejected,
    RetryLater,
    ServiceClient,
    Source,
    SourceSettings,
    fitted,
    retry_after,
    secret,
    well_formed,
)

AGENT = "superagent"
MAX_CHARS = 4000


class BoardSettings(SourceSettings):
    connector = "board_source:BoardSource"
    messenger = True

    type: str = "board"
    url: str
    heartbeat_seconds: float = 30


class BoardSource(Source):
    def __init__(self, settings, clock):
        self._settings = settings
        self._client = ServiceClient("Board", settings.url)

    async def listen(self, cursor, accept):
        heartbeat = self._settings.heartbeat_seconds
        wait = 0
        while True:
            after = cursor["after"] if cursor else 0
            messages = await self._call("GET", params={"after": after, "wait": wait}, timeout=2 * heartbeat)
            triggers = [self._trigger(message, history=cursor is None) for message in messages]
            cursor = {"after": messages[-1]["id"] if messages else after}
            await accept(triggers, cursor)
            wait = 0 if messages else heartbeat  # An empty answer shows that it has caught up.

    async def send(self, message, uncertain):
        """Board ignores a message whose key it has seen, so an `uncertain` one needs no search."""
        text = well_formed(f"{message.text}\n\n{message.details}".strip())
        body = {
            "key": message.key,
            "room": message.room.partition(":")[2],
            "text": fitted(text, str, len, MAX_CHARS),
            "parent": int(message.thread or 0),
        }
        return str((await self._call("POST", json=body))["id"])

    async def check(self):
        try:
            await self._call("GET", params={"after": 0, "wait": 0})
        except Problem as problem:
            return [CheckResult(False, str(problem))]
        return [CheckResult(True, "The token works, and unmentioned messages arrive.")]

    async def aclose(self):
        await self._client.aclose()

    async def _call(self, method, **options):
        variable = self._settings.variable("TOKEN")
        headers = {"Authorization": secret(variable, "the bot's token")}
        response = await self._client.request(method, "messages", headers=headers, **options)
        match response.status_code:
            case 401:
                raise Problem(f"Board rejects {variable}. Set it to the bot's token.")
            case 404:
                raise Rejected(404, "Board refused the room. Invite the agent to it.")
            case 429:
                raise RetryLater(retry_after(response.headers, 60))
        return self._client.json_of(response)

    def _trigger(self, message, history):
        parent = message["replies_to"]
        text = message["text"].removeprefix(f"@{AGENT} ")
        return Incoming(
            key=str(message["id"]),
            room=self._settings.qualified(message["room"]),
            thread=str(message["thread"]),
            sender=self._settings.qualified(message["author"]),
            sender_name=message["author"],
            text=text,
            quotes=(Quote(author=parent["author"], text=parent["text"]),) if parent else (),
            time=datetime.fromtimestamp(message["time"], UTC),
            addressed=text != message["text"] or bool(parent and parent["author"] == AGENT),
            own=message["author"] == AGENT,
            member=True,
            history=history,
        )

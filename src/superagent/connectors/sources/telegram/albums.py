"""Joins an album into one message. Telegram sends each of its files as a message, and only one has the caption."""

from collections.abc import Sequence

from superagent.connectors.sources.telegram.parser import ALBUM, Json

_REMEMBERED = 200


def album_of(update: Json) -> str | None:
    message = update.get("message")
    return message.get("media_group_id") if isinstance(message, dict) else None


def count_parts(updates: Sequence[Json]) -> int:
    return sum(1 for update in updates if album_of(update))


def without_last_album(updates: Sequence[Json]) -> list[Json]:
    """Leaves an album that the end of a page may have cut for the next page."""
    albums = [album_of(update) for update in updates]
    start = albums.index(albums[-1]) if albums[-1] else 0
    return list(updates[:start] if start else updates)


class Albums:
    def __init__(self) -> None:
        self._known: dict[str, Json] = {}

    def join(self, updates: Sequence[Json]) -> list[Json]:
        joined = []
        for update in updates:
            if not (album := album_of(update)):
                joined.append(self._replying_to_the_whole(update))
                continue
            parts = [each["message"] for each in updates if album_of(each) == album]
            if update["message"] is parts[0]:
                head = next((part for part in parts if part.get("caption")), parts[0])
                self._known[album] = head | {ALBUM: parts}
                joined.append(self._replying_to_the_whole({"message": self._known[album]}))
        self._known = dict(list(self._known.items())[-_REMEMBERED:])
        return joined

    def _replying_to_the_whole(self, update: Json) -> Json:
        match update:
            case {"message": {"reply_to_message": {"media_group_id": album}} as message} if album in self._known:
                return {"message": {**message, "reply_to_message": self._known[album]}}
        return update

"""Reads the text and files out of each type of Feishu message."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from superagent.connectors.sources.attachments import File
from superagent.connectors.sources.faults import WRONG_SHAPE
from superagent.connectors.sources.feishu import posts
from superagent.connectors.sources.feishu.posts import Json

MERGED_FORWARD = "merge_forward"
CARD = "interactive"

_CARD_PARTS = ("header", "title", "subtitle", "body", "text", "content", "fields", "elements", "columns", "actions")


def read(message: Json) -> tuple[str, tuple[File, ...]]:
    """Returns a message's text, with placeholders for mentions, and its files."""
    with suppress(*WRONG_SHAPE):
        content = json.loads(message["body"]["content"])
        resources = f"{message['message_id']}/resources"
        match message["msg_type"]:
            case "text":
                return str(content["text"]), ()
            case "file":
                return "", (File(content.get("file_name") or "a file", f"{resources}/{content['file_key']}?type=file"),)
            case "image":
                return "", (_image(resources, content),)
            case "post":
                rows = posts.rows_of(content)
                return posts.to_markdown(rows), tuple(_image(resources, each) for each in posts.tagged("img", rows))
            case "interactive" if text := "\n".join(_card_lines(content)):
                return text, ()
    return f"[Left out: a message of the type {message['msg_type']}]", ()


def mentions(message: Json) -> list[Json]:
    """Returns each mention's placeholder (`key`), `id` and `name`.

    Feishu lists them beside the content, except that a post may have ids in its `at` elements and no such list.
    """
    found = list(message.get("mentions") or ())
    with suppress(*WRONG_SHAPE):
        if message["msg_type"] == "post":
            for element in posts.tagged("at", posts.rows_of(json.loads(message["body"]["content"]))):
                key = posts.placeholder(element)
                user = element["user_id"]
                if all(mention["key"] != key for mention in found):
                    found.append({"key": key, "id": user, "name": element.get("user_name") or user.removeprefix("@_")})
    return found


def _image(resources: str, element: Json) -> File:
    # Feishu gives an image's real type only when it is downloaded.
    return File("image", f"{resources}/{element['image_key']}?type=image", "image/png")


def _card_lines(part: Any) -> Iterator[str]:
    match part:
        case str() if part:
            yield part
        case {"tag": "a", "text": str(text), "href": str(url)}:
            yield f"[{text}]({url})"
        case dict():
            for name in _CARD_PARTS:
                yield from _card_lines(part.get(name))
        case list():
            for each in part:
                yield from _card_lines(each)

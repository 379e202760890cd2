"""Flattens Slack's Block Kit layouts and attachments into mrkdwn, with the words in the order that they are shown."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from xml.sax.saxutils import escape

from superagent.connectors.sources import markup
from superagent.connectors.sources.faults import WRONG_SHAPE
from superagent.connectors.sources.markup import Style
from superagent.connectors.sources.slack.mrkdwn import MARKS

Json = dict[str, Any]

# Any kind of block, including one that Slack adds later, is read by looking for these fields.
_PARTS = ("title", "subtitle", "label", "text", "body", "description", "fields", "elements", "child_blocks", "blocks")


def text_of(message: Json) -> str:
    """Returns what a message shows. Where it has blocks, its `text` is only a stand-in for notifications."""
    text = message.get("text") or ""
    blocks = message.get("blocks") or ()
    with suppress(*WRONG_SHAPE):
        # What a person types is in both, and `text` has it in the form that Slack itself wrote.
        typed = text and not message.get("bot_id") and all(block.get("type") == "rich_text" for block in blocks)
        return text if typed else _lines(map(_block, blocks)) or text
    return text


def text_of_attachment(card: Json) -> str:
    nested = [block for each in card.get("message_blocks") or () for block in each["message"].get("blocks") or ()]
    fields = (": ".join(str(f[name]) for name in ("title", "value") if f.get(name)) for f in card.get("fields") or ())
    body = text_of({"text": card.get("text"), "blocks": card.get("blocks") or nested})
    shown = _lines([card.get("pretext"), _link(card.get("title_link"), card.get("title")), body, *fields])
    return shown or card.get("fallback") or ""


def _block(block: Json | str) -> str:
    if isinstance(block, str):
        return escape(block)
    match block.get("type"):
        case "mrkdwn" | "plain_text":
            return str(block["text"])
        case "rich_text_section":
            return _inline(block).removesuffix("\n")
        case "rich_text_preformatted":
            return f"```{_inline(block)}```"
        case "rich_text_quote":
            return "&gt; " + _inline(block).replace("\n", "\n&gt; ")
        case "rich_text_list":
            indent = "  " * block.get("indent", 0)
            ordered = block.get("style") == "ordered"
            items = enumerate(map(_block, block["elements"]), 1)
            return _lines(f"{indent}{f'{number}.' if ordered else '•'} {item}" for number, item in items)
        case "table" | "data_table":
            return _lines(" | ".join(_block(cell or "") for cell in row) for row in block["rows"])
        case "image":
            return f"[Image: {escape(block.get('alt_text') or 'no description')}]"
        case "button":
            return _link(block["url"], _block(block["text"])) if block.get("url") else ""
    parts = [block[name] for name in (*_PARTS, "accessory") if block.get(name)]
    return _lines(_block(each) for part in parts for each in (part if isinstance(part, list) else [part]))


def _inline(block: Json) -> str:
    return "".join(map(_element, block["elements"]))


def _element(element: Json) -> str:
    match element.get("type"):
        case "user":
            return f"<@{element['user_id']}>"
        case "channel":
            return f"<#{element['channel_id']}>"
        case "usergroup":
            return f"@{element['usergroup_id']}"
        case "broadcast":
            return f"<!{element['range']}>"
        case "emoji":
            return f":{element['name']}:"
        case "link":
            return _link(element["url"], escape(element.get("text") or element["url"]))
    styles = frozenset(style for style in Style if (element.get("style") or {}).get(style))
    return markup.marked(escape(element.get("text") or element.get("fallback") or ""), styles, MARKS)


def _link(url: str | None, label: str | None) -> str:
    return f"<{url}|{label}>" if url and label else label or ""


def _lines(lines: Iterable[str | None]) -> str:
    return "\n".join(filter(None, lines))

"""Rewrites an MCP tool's name and schema into what every model provider takes. The server still checks the call."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

SEPARATOR = "__"
"""Stands between a server's name and its tool's, and in the name of none of our own tools."""

_LONGEST_NAME = 64
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_KEPT_AT_TOP = ("description", "additionalProperties", "$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "not", *_COMBINATORS)


def names_for(server: str, tools: Sequence[str]) -> dict[str, str]:
    """Maps each tool's own name to the one that a model calls it by. No two get the same."""
    plain = {tool: re.sub(r"[^\w-]", "_", f"{server}{SEPARATOR}{tool}", flags=re.ASCII) for tool in tools}
    uses = Counter(name[:_LONGEST_NAME] for name in plain.values())
    names = {}
    for tool, name in plain.items():
        digest = hashlib.sha256(tool.encode(errors="replace")).hexdigest()[:8]
        is_unique = uses[name[:_LONGEST_NAME]] == 1
        names[tool] = name[:_LONGEST_NAME] if is_unique else f"{name[: _LONGEST_NAME - len(digest) - 1]}_{digest}"
    return names


def portable(schema: Json) -> Json:
    """Returns a schema that is a plain object at its top. Choices there become optional properties, and a sentence."""
    schema = _repaired(schema)
    flat = _flattened(schema, schema)
    kept = {name: schema[name] for name in _KEPT_AT_TOP if name in schema}
    choices = [_flattened(choice, schema)["required"] for word in ("anyOf", "oneOf") for choice in schema.get(word, ())]
    if any(choices):
        sentence = f"Give one of these sets of arguments: {' or '.join(map(json.dumps, choices))}."
        kept["description"] = f"{kept.get('description', '')} {sentence}".strip()
    required = {"required": flat["required"]} if flat["required"] else {}
    return {"type": "object", "properties": flat["properties"], **required, **kept}


def _flattened(schema: Json, root: Json) -> Json:
    """Returns all properties that an object may have, and those that it must have."""
    if reference := schema.get("$ref"):
        *_, folder, name = reference.split("/")
        return _flattened(root[folder][name], root)
    properties = dict(schema.get("properties", {}))
    required = list(schema.get("required", ()))
    for word in _COMBINATORS:
        parts = [_flattened(part, root) for part in schema.get(word, ())]
        for part in parts:
            for name, shape in part["properties"].items():
                known = properties.setdefault(name, shape)
                if known != shape and word != "allOf":
                    properties[name] = {"anyOf": [known, shape]}
            in_all = [name for name in part["required"] if all(name in other["required"] for other in parts)]
            required += part["required"] if word == "allOf" else in_all
    return {"properties": properties, "required": [name for name in dict.fromkeys(required) if name in properties]}


def _repaired(schema: Any) -> Any:
    """Fixes the slips that are common in hand-written schemas, and that a provider refuses a whole request for."""
    if isinstance(schema, list):
        return [_repaired(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    repaired = dict(schema)
    for word in schema.keys() & _SCHEMAS_BY_NAME:
        repaired[word] = {name: _repaired(shape) for name, shape in (schema[word] or {}).items()}
    for word in schema.keys() & _NESTED_SCHEMAS:
        repaired[word] = _repaired(schema[word])
    if not isinstance(schema.get("required", []), list):
        del repaired["required"]
    if schema.get("type") == "array":
        repaired.setdefault("items", {})
    return repaired

"""Holds the GitHub fake, and the requests made to it, to GitHub's own OpenAPI description.

A request must be valid in full. An answer or a webhook may leave fields out, but each one that it has must be in the
description, at that place and with that type.
"""

import functools
import json

from jsonschema import Draft4Validator

from tests.support import TOOLS, missing

DESCRIPTION = TOOLS / "octokit/openapi.json"


@functools.cache
def description():
    return json.loads(DESCRIPTION.read_text()) if DESCRIPTION.exists() else missing("GitHub's API description")


def breaches(fake):
    """Returns a line for each request, answer or webhook of the fake that the description does not allow."""
    found = [
        f"{exchange.method} {exchange.path}: {breach}"
        for exchange in fake.exchanges
        if exchange.template not in ("", "/graphql") and exchange.status != 304
        for breach in _of_exchange(exchange)
    ]
    for delivery in fake.deliveries:
        payload = json.loads(delivery.body)
        name = "-".join(filter(None, (delivery.event, payload.get("action")))).replace("_", "-")
        schema = _body(description()["x-webhooks"][name]["post"]["requestBody"])
        found += [f"webhook {name}: {breach}" for breach in _mismatches(payload, schema, whole=False)]
    return found


def _of_exchange(exchange):
    operation = description()["paths"][exchange.template][exchange.method.lower()]
    parameters = {each["name"]: each["schema"] for each in map(_resolved, operation.get("parameters", ()))}
    for name, text in exchange.query.items():
        if name in parameters:
            value = int(text) if parameters[name].get("type") == "integer" else text
            yield from _mismatches(value, parameters[name], True, f"?{name}")
        else:
            yield f"no parameter {name}"
    if exchange.body is not None:
        yield from _mismatches(exchange.body, _body(operation["requestBody"]), True, "request")
    if exchange.status < 400 and str(exchange.status) not in operation["responses"]:
        yield f"never answers {exchange.status}"
    elif exchange.status < 300:
        yield from _mismatches(exchange.answer, _body(operation["responses"][str(exchange.status)]), False, "answer")


def _mismatches(value, schema, whole, place=""):
    schema = _resolved(schema)
    if value is None and schema.get("nullable"):
        return []
    own = {word: rule for word, rule in schema.items() if word not in ("oneOf", "anyOf", "allOf")}
    if parts := schema.get("allOf"):
        merged = {name: each for part in parts for name, each in _resolved(part).get("properties", {}).items()}
        return _mismatches(value, own | {"properties": merged}, whole, place)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return min((_mismatches(value, own | _resolved(choice), whole, place) for choice in choices), key=len)

    shallow = {word: own[word] for word in ("type", "enum", *(["required"] if whole else [])) if word in own}
    outline = dict.fromkeys(value) if isinstance(value, dict) else [] if isinstance(value, list) else value
    found = [f"{place}: {message}" for message in _errors(json.dumps([shallow, outline]))]
    if isinstance(value, list) and "items" in own:
        found += [each for item in value for each in _mismatches(item, own["items"], whole, f"{place}[]")]
    if isinstance(value, dict) and "properties" in own:
        for name, item in value.items():
            known = own["properties"].get(name)
            found += _mismatches(item, known, whole, f"{place}.{name}") if known else [f"{place}: no field {name}"]
    return found


@functools.cache
def _errors(schema_and_value):
    schema, value = json.loads(schema_and_value)
    return [error.message for error in Draft4Validator(schema).iter_errors(value)]


def _body(message):
    return _resolved(message)["content"]["application/json"]["schema"]


def _resolved(node):
    if "$ref" not in node:
        return node
    return _resolved(functools.reduce(dict.get, node["$ref"].split("/")[1:], description()))

"""A tool is a plain function of a `Context` and typed arguments. Its docstring is what the model reads."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import ConfigDict, StringConstraints, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from superagent.store.documents import ToolCall
from superagent.store.tables import Session
from superagent.store.transaction import Tx
from superagent.util.errors import Refused
from superagent.util.text import encodable_json

Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Words = Annotated[str, StringConstraints(max_length=20_000)]


@dataclass
class Context:
    """What the tool calls of one step share."""

    tx: Tx
    session: Session
    awaited: list[int] = field(default_factory=list)
    """The Jobs that the step's earlier calls wait for."""
    call: ToolCall | None = None
    """The call that is being carried out."""


@dataclass(frozen=True)
class Noted:
    """A tool's result that the model need not read. If all of a step's results are such, the turn ends."""

    text: str = "Done."


@dataclass(frozen=True)
class Await:
    """Says that the call's result will be that of a Job."""

    job_id: int


Result = str | Noted | Await


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Context, dict[str, Any]], Result]
    """It does no outside I/O. If it raises `Refused`, its writes are undone and the model reads the reason."""

    @cached_property
    def wording(self) -> str:
        """What it adds to each request."""
        return self.description + json.dumps(self.schema)

    def without(self, *parameters: str, description: str) -> "Tool":
        """Returns the same tool, described without some of its optional parameters."""
        shown = {name: shape for name, shape in self.schema["properties"].items() if name not in parameters}
        return Tool(self.name, description, self.schema | {"properties": shown}, self.run)


def toolbox(*functions: Callable[..., Result]) -> dict[str, Tool]:
    return {function.__name__: _tool(function) for function in functions}


def _tool(function: Callable[..., Result]) -> Tool:
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    shape = create_model(function.__name__, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)

    def run(context: Context, arguments: dict[str, Any]) -> Result:
        try:
            given = {name: value for name, value in arguments.items() if value is not None}
            checked = shape.model_validate(given | {name: _as_list(given[name]) for name in lists & given.keys()})
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
            raise Refused(f"Wrong arguments. {'; '.join(faults)}.") from None
        return function(context, **dict(checked))

    schema = shape.model_json_schema(schema_generator=_Terse)
    del schema["title"]
    shapes = schema.pop("$defs", {})
    for part in schema["properties"].values():
        if reference := part.get("items", {}).get("$ref"):  # Not every provider follows a reference.
            part["items"] = {
                key: shape for key, shape in shapes[reference.rpartition("/")[2]].items() if key != "title"
            }
    lists = {name for name, field in schema["properties"].items() if field.get("type") == "array"}
    return Tool(function.__name__, " ".join((function.__doc__ or "").split()), schema, run)


def _as_list(value: object) -> object:
    """Some models write a list as JSON in a string, or give its one item bare."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value)
        if isinstance(parsed, list):
            return encodable_json(parsed)
    if value.lstrip().startswith("["):
        return value
    return [value] if value else []


def parse_arguments(raw: str | dict[str, Any] | None) -> dict[str, Any]:
    try:
        arguments: Any = raw or {}
        for _ in range(2):  # Some models encode their arguments twice.
            arguments = encodable_json(json.loads(arguments, strict=False)) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as error:
        raise Refused(f"The arguments are not valid JSON ({error}). Nothing was done. Call the tool again.") from None
    if not isinstance(arguments, dict):
        raise Refused("The arguments must be one JSON object. Nothing was done. Call the tool again.")
    return arguments


class _Terse(GenerateJsonSchema):
    """Makes schemas without what a model does not need, since they go out with every request."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        if schema["type"] == "enum":  # An enum would otherwise become a reference, which not every provider follows.
            return {"enum": [member.value for member in schema["members"]], "type": "string"}
        return super().generate_inner(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": "string"}

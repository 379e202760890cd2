"""Words a value that pydantic has refused as a sentence for people."""

from collections.abc import Mapping
from typing import Any

_CAUSES = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such field",
    "json_invalid": "it is not valid JSON",
    "string_too_long": "it may have {max_length:,} characters at most",
    "string_too_short": "it is empty",
    "string_pattern_mismatch": "it has characters that are not allowed there",
    "string_type": "it must be text",
    "enum": "it must be {expected}",
    "literal_error": "it must be {expected}",
    "greater_than": "it must be above {gt:,}",
    "greater_than_equal": "it must be at least {ge:,}",
    "less_than_equal": "it may be {le:,} at most",
}
_CAUSES_BY_TYPE = {
    "date": "write a date as 2026-01-31",
    "int": "it must be a whole number",
    "float": "it must be a number",
    "bool": "it must be true or false",
    "model": "it must be a JSON object",
}


def explain(place: str, fault: Mapping[str, Any]) -> str:
    template = _CAUSES.get(fault["type"]) or _CAUSES_BY_TYPE.get(fault["type"].partition("_")[0])
    cause = template.format_map(fault.get("ctx", {})) if template else fault["msg"]
    return f"{place[:100]} is wrong: {cause}. Fix it and send it again."

"""Exported history as Triggers, for `superagent replay`."""

from superagent.sources.exports.files import MAX_EXPORT_BYTES, WRONG_SHAPE, check_size, load_json
from superagent.sources.exports.history import read
from superagent.sources.exports.times import parse_time

__all__ = ["MAX_EXPORT_BYTES", "WRONG_SHAPE", "check_size", "load_json", "parse_time", "read"]

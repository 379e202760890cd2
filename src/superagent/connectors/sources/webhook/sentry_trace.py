"""Writes the stack trace of a Sentry event, oldest call first and without the values of variables."""

from typing import Any

from superagent.connectors.sources.webhook.lenient import line_at, list_at, object_at

_MAX_EXCEPTIONS = 3
_MAX_FRAMES = 10


def trace(event: dict[str, Any]) -> str:
    exceptions = list_at(event, "exception", "values")[-_MAX_EXCEPTIONS:]
    # An event that is a log message or a crash keeps its stack on itself or on a thread.
    threads = [thread for thread in list_at(event, "threads", "values") if _is_failing(object_at(thread))]
    spare_frames = next(filter(None, map(_frames, [event, *threads])), [])
    stacks = [[*_frames(exception), _heading(exception)] for exception in exceptions] or [[]]
    if not any(map(_frames, exceptions)):
        stacks[-1][:0] = spare_frames
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in stacks)))


def _is_failing(thread: dict[str, Any]) -> bool:
    return bool(thread.get("crashed") or thread.get("current"))


def _heading(exception: Any) -> str:
    return ": ".join(filter(None, [line_at(exception, "type"), line_at(exception, "value")]))


def _frames(owner: Any) -> list[str]:
    """Returns the application's last frames, or the last of any kind if none is marked as the application's."""
    frames = [frame for frame in list_at(owner, "stacktrace", "frames") if object_at(frame)]
    in_app = [frame for frame in frames if frame.get("in_app")]
    return [_frame(frame) for frame in (in_app or frames)[-_MAX_FRAMES:]]


def _frame(frame: dict[str, Any]) -> str:
    file = line_at(frame, "filename") or line_at(frame, "abs_path") or line_at(frame, "module") or "?"
    # The file of a script in a web page is that page's address, whose query can hold a token.
    place = ":".join(filter(None, [file.partition("?")[0] or "?", line_at(frame, "lineno")]))
    call = " in ".join(filter(None, [place, line_at(frame, "function")]))
    return "\n    ".join(filter(None, [call, line_at(frame, "context_line")]))

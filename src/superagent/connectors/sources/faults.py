"""Keeps one unreadable event from stopping a Source."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from superagent.util.credentials import describe

log = logging.getLogger(__name__)

WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""Reading a field raises one of these when JSON does not have the shape that its format promises."""


@contextmanager
def skipping_unreadable(service: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Logs and skips an event of an unexpected shape, which would otherwise come again and block all later ones.

    Storing a Trigger must stay outside this block, so that a fault of the store loses nothing.
    """
    unreadable: tuple[type[Exception], ...] = (*WRONG_SHAPE, *library_errors)
    try:
        yield
    except unreadable as error:
        log.warning(
            "Skipped an event from %s that has an unexpected shape (%s). If a message is missing, send it again.",
            service,
            describe(error),
        )

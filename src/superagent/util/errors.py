"""The two errors whose text is meant to be read."""


class Problem(Exception):
    """Something a person must fix. Its text is one line: the cause, then the remedy."""


class Refused(Exception):
    """A request that the rules do not allow. Its text tells the model or person who asked what to do instead."""

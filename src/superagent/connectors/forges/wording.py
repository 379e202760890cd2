"""Writes the title and body of the agent's pull request, and updates them without losing what people wrote there.

The body's hidden marker holds a digest of the title and of each paragraph that the agent last wrote. Comparing those
with the pull request shows what people have added, changed or deleted, so the service need not store anything.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from superagent.connectors.forges import markup
from superagent.connectors.forges.base import Publication
from superagent.connectors.forges.parser import digest

_MAX_OWN_CHARS = 50_000  # The rest of a body is left for the marker and for what people add.
_MAX_PARAGRAPHS = 500
_DRAFT_PREFIX = re.compile(r"\A(?:(?:draft:|wip:|\[draft\]|\[wip\]|\(draft\))\s*)+", re.IGNORECASE)


@dataclass(frozen=True)
class _Changes:
    """Describes a text by how it differs from the paragraphs that the agent last wrote."""

    kept: dict[int, str]
    """This maps the position of each earlier paragraph that is still there to its text."""
    added: dict[int, list[str]]
    """This maps the position of an earlier paragraph to the new ones that stand before it or in its place."""


def key_of(publication: Publication) -> str:
    """Returns the key in the marker of a pull request that was last written from this Publication."""
    return digest(repr((publication.branch, publication.title, publication.body)), 32)


def says_draft(title: str) -> bool:
    return bool(_DRAFT_PREFIX.match(title))


def fresh(publication: Publication) -> Publication:
    """Returns the Publication with a title and a body that are ready to post."""
    marker, title, paragraphs = _own_words(publication)
    return replace(publication, title=title, body="\n\n".join([marker, *paragraphs]))


def merged(publication: Publication, title: str, body: str) -> Publication:
    """Returns what to post over a pull request's current title and body. The title has no draft prefix."""
    marker, own_title, own = _own_words(publication)
    title = _DRAFT_PREFIX.sub("", title)
    current = markup.paragraphs(markup.without_markers(body))
    earlier = markup.pull_marker_in(body)
    if earlier is None:  # People have replaced the whole body.
        return replace(publication, title=title, body=body)
    if not earlier.digests:  # Version 0.1 wrote no digests, so nobody's words can be told from the agent's.
        return fresh(publication)

    title_digest, *written = earlier.digests
    theirs = _changes(written, current)
    ours = _changes(written, own)
    paragraphs = []
    for position in range(len(written) + 1):
        paragraphs += theirs.added[position]
        paragraphs += [each for each in ours.added[position] if each not in theirs.added[position]]
        if position in theirs.kept and position in ours.kept:
            paragraphs.append(theirs.kept[position])
    updated = "\n\n".join([marker, *paragraphs])
    if len(updated) > markup.MAX_BODY_CHARS:  # Cutting it could cut what people wrote.
        return replace(publication, title=title, body=body)
    return replace(publication, title=own_title if _digest(title) == title_digest else title, body=updated)


def _own_words(publication: Publication) -> tuple[str, str, list[str]]:
    """Returns the marker, the title and the paragraphs that the agent would write on an untouched pull request."""
    title = markup.title_from(_DRAFT_PREFIX.sub("", publication.title))
    paragraphs = markup.paragraphs(markup.postable(publication.body, _MAX_OWN_CHARS))[:_MAX_PARAGRAPHS]
    marker = markup.Marker(key_of(publication), tuple(map(_digest, [title, *paragraphs])))
    return str(marker), title, paragraphs


def _changes(written: list[str], paragraphs: list[str]) -> _Changes:
    changes = _Changes({}, defaultdict(list))
    matcher = SequenceMatcher(a=written, b=list(map(_digest, paragraphs)), autojunk=False)
    for operation, position, _, start, end in matcher.get_opcodes():
        if operation == "equal":
            changes.kept.update(enumerate(paragraphs[start:end], position))
        else:
            changes.added[position] += paragraphs[start:end]
    return changes


def _digest(text: str) -> str:
    """Ignores differences in spacing, which forges and their editors introduce."""
    return digest(" ".join(text.replace(markup.ZERO_WIDTH_SPACE, "").split()), 8)

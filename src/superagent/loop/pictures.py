"""Prepares the pictures of a request for one model, and leaves out those that its provider has refused."""

import asyncio
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from pydantic_ai import messages as m

from superagent.util import pictures

_LONGEST_SIDE = 2000
"""Anthropic takes no more than this once a request has over 20 pictures, and no provider shows a model much more."""
_MAX_BYTES = 3_700_000  # As base64 that is the 5 MB that Anthropic and Bedrock take.
_CACHED_BYTES = 64_000_000
_REMEMBERED = 10_000
_LEFT_OUT = "[A picture is left out here, so you have not seen it: {}.]"


@dataclass
class Prepared:
    messages: list[m.ModelMessage] = field(default_factory=list)
    shown: set[bytes] = field(default_factory=set)
    """The digests of the pictures that the messages hold."""


class Pictures:
    def __init__(self) -> None:
        self._fitted: dict[bytes, m.BinaryContent | str] = {}
        self._was_taken: dict[bytes, bool] = {}

    async def prepare(self, messages: Sequence[m.ModelMessage], without: Collection[bytes] = ()) -> Prepared:
        """Returns the messages with each picture fitted, or else with a line that says why it is missing."""
        prepared = Prepared()
        for message in messages:
            if isinstance(message, m.ModelRequest):
                message = replace(message, parts=[await self._part(part, without, prepared) for part in message.parts])
            prepared.messages.append(message)
        return prepared

    def suspects(self, refused: Prepared) -> set[bytes]:
        """Returns the pictures to leave out after a refusal: those not taken before, or failing that all."""
        return (refused.shown - self._was_taken.keys()) or refused.shown

    def note_success(self, answered: Prepared, without: Collection[bytes]) -> None:
        self._was_taken |= dict.fromkeys(answered.shown, True) | dict.fromkeys(without, False)
        while len(self._was_taken) > _REMEMBERED:
            del self._was_taken[next(iter(self._was_taken))]

    async def _part(self, part: m.ModelRequestPart, without: Collection[bytes], into: Prepared) -> m.ModelRequestPart:
        if not isinstance(part, m.UserPromptPart) or isinstance(part.content, str):
            return part
        content = list(part.content)
        for index, item in enumerate(content):
            if not isinstance(item, m.BinaryContent):
                continue
            digest = hashlib.sha256(item.data).digest()
            if digest in without or self._was_taken.get(digest) is False:
                content[index] = _LEFT_OUT.format("your provider refused it")
                continue
            content[index] = await self._fit(digest, item.data)
            if isinstance(content[index], m.BinaryContent):
                into.shown.add(digest)
        return replace(part, content=content)

    async def _fit(self, digest: bytes, data: bytes) -> m.BinaryContent | str:
        if digest in self._fitted:
            return self._fitted[digest]
        fitted = self._fitted[digest] = await asyncio.to_thread(_fitted, data)
        while sum(map(_size, self._fitted.values())) > _CACHED_BYTES:
            del self._fitted[next(iter(self._fitted))]
        return fitted


def _fitted(data: bytes) -> m.BinaryContent | str:
    try:
        picture = pictures.fitted(data, _LONGEST_SIDE, _MAX_BYTES)
    except pictures.BadPicture as reason:
        return _LEFT_OUT.format(reason)
    return m.BinaryContent(picture.data, media_type=picture.media_type)


def _size(fitted: m.BinaryContent | str) -> int:
    return len(fitted if isinstance(fitted, str) else fitted.data)

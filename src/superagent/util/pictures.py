"""The one door for pictures. Their type is read from their bytes, and they are scaled to what a receiver takes."""

import warnings
from dataclasses import dataclass, field
from io import BytesIO

from PIL import Image, ImageOps

_WEB_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_TYPES = _WEB_TYPES | {"BMP": "image/bmp", "TIFF": "image/tiff", "AVIF": "image/avif"}
MEDIA_TYPES = tuple(_TYPES.values())
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif")
MAX_PIXELS = 80_000_000
"""A small file can hold a vast picture, which would take gigabytes to open."""

_ORIENTATION = 0x0112


class BadPicture(Exception):
    """The bytes cannot be shown as a picture. The text says why."""


@dataclass(frozen=True)
class Picture:
    media_type: str
    data: bytes = field(repr=False)


def media_type_of(data: bytes) -> str | None:
    """Returns the type of picture that the bytes begin like, whatever their name or sender says, or else None."""
    try:
        return _TYPES.get(_format_of(_open(data)))
    except BadPicture:
        return None


def fitted(data: bytes, longest_side: int, max_bytes: int) -> Picture:
    """Returns a still and upright PNG, JPEG, GIF or WebP within the limits, or raises `BadPicture`.

    One that is all this already keeps its bytes. This takes CPU, so call it in a thread.
    """
    image = _open(data)
    if image.width * image.height > MAX_PIXELS:
        raise BadPicture(f"it has over {MAX_PIXELS // 1_000_000} megapixels")
    try:
        image.load()
        is_plain = not getattr(image, "is_animated", False) and image.getexif().get(_ORIENTATION, 1) == 1
        if is_plain and image.format in _WEB_TYPES and max(image.size) <= longest_side and len(data) <= max_bytes:
            return Picture(_WEB_TYPES[image.format], data)
        return _scaled(image, longest_side, max_bytes)
    except Exception as error:  # Each decoder fails in its own ways.
        raise BadPicture("its file is damaged") from error


def _open(data: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(BytesIO(data), formats=list(_TYPES))
    except Image.DecompressionBombError:
        raise BadPicture(f"it has over {MAX_PIXELS // 1_000_000} megapixels") from None
    except Exception as error:
        raise BadPicture("it is no picture of a known type") from error


def _format_of(image: Image.Image) -> str:
    return "JPEG" if image.format == "MPO" else image.format or ""  # Phones add a second picture to a JPEG.


def _scaled(original: Image.Image, longest_side: int, max_bytes: int) -> Picture:
    image = _on_white(ImageOps.exif_transpose(original))
    # PNG keeps a screenshot's text sharp, and JPEG a photo small.
    formats = ("JPEG",) if _format_of(original) == "JPEG" else ("PNG", "JPEG")
    while True:
        image.thumbnail((longest_side, longest_side))
        for name in formats:
            file = BytesIO()
            image.save(file, name, quality=85)
            if file.tell() <= max_bytes or longest_side == 1:
                return Picture(_WEB_TYPES[name], file.getvalue())
        longest_side = max(max(image.size) * 3 // 4, 1)


def _on_white(image: Image.Image) -> Image.Image:
    """Returns the picture in RGB. Without a background, dark text on a transparent one would turn black on black."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")

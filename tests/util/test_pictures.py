import io
import random

import pytest
from PIL import Image

from superagent.util import pictures
from tests.support import picture


def opened(data, longest_side=100, max_bytes=50_000):
    fitted = pictures.fitted(data, longest_side, max_bytes)
    image = Image.open(io.BytesIO(fitted.data))
    assert image.get_format_mimetype() == fitted.media_type and len(fitted.data) <= max_bytes
    return image


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
def test_a_type_is_read_from_the_bytes_and_a_small_picture_of_the_web_is_left_alone(kind):
    data = picture(kind)
    assert pictures.media_type_of(data) == f"image/{kind.lower()}"
    assert (pictures.fitted(data, 100, 50_000).data == data) == (kind not in ("BMP", "TIFF"))


def test_a_picture_is_made_small_still_upright_and_opaque():
    assert opened(picture(size=(50, 1000))).size == (5, 100)
    assert opened(saved(Image.frombytes("RGB", (99, 99), random.Random(1).randbytes(99 * 99 * 3))), max_bytes=3000)

    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    assert opened(picture("JPEG", exif=on_its_side)).size == (3, 4)
    assert not opened(picture("GIF", append_images=[Image.new("RGB", (4, 3), "blue")], save_all=True)).is_animated
    assert opened(saved(Image.new("RGBA", (200, 200)))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "no picture"), (b"BMW is a car", "no picture"), (b"<svg/>", "no picture"), (picture()[:-30], "damaged")],
)
def test_what_cannot_be_shown_says_why(data, reason):
    with pytest.raises(pictures.BadPicture, match=reason):
        opened(data)


def test_a_vast_picture_is_not_opened():
    with pytest.raises(pictures.BadPicture, match="megapixels"):
        opened(saved(Image.new("1", (10_000, 10_000)), compress_level=1))

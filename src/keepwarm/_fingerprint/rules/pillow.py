"""The rule for Pillow's images from files, whose pickles hold one frame and load it."""

from __future__ import annotations

import io
from typing import Any

from PIL import Image, ImageFile

from keepwarm._fingerprint.base_walk import BaseWalk, Cursor, Rule
from keepwarm._fingerprint.rules.attributes import with_added

_FRAME = Cursor(lambda image: image.tell(), lambda image, frame: image.seek(frame))


def _source_of(image: Any) -> bytes | None:
    """The file, while the image still has it open."""
    file = image.fp or vars(image).get("_fp")
    try:
        position = file.tell()
    except (AttributeError, ValueError):
        return None
    file.seek(0)
    content: bytes = file.read()
    file.seek(position)
    return content


def _frame_of(image: Any, source: bytes | None) -> object:
    if image.tile and source:  # Loading it would change what `draft` and `verify` do.
        twin: Any = Image.open(io.BytesIO(source))
        twin.seek(image.tell())
        twin.info |= image.info
        return image.size, image.mode, _frame_of(twin, None)[-1]  # type: ignore[index]
    state = Image.Image.__getstate__(image)
    return image.size, image.mode, (state, dict(getattr(image, "tag_v2", {})))


def _image(image: Any, walk: BaseWalk) -> object:
    source = _source_of(image)
    content = image.tell(), _frame_of(image, source)
    if source and getattr(image, "is_animated", False):
        content = walk.pinned(image, (source, content), _FRAME)
    return with_added((type(image), image.format, image.filename, content), image, walk)


RULES: dict[type | str, Rule] = {ImageFile.ImageFile: _image}

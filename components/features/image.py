"""The `image` kind: JPEG or PNG files, stored as they are and decoded in Transform."""

import os
import struct
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.values import Refuse
from sparsefx.schemas.errors import quote

from .base import Feature, Fitted, Layout, Tensors, form
from .statistics import Tally

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Image(Feature):
    """A JPEG or PNG image: its bytes, or its path from the folder of the file that names it."""

    kind: Literal["image"] = "image"
    shape: Annotated[list[Annotated[int, pydantic.Field(ge=1)]], pydantic.Field(min_length=3, max_length=3)]
    """Height, width and channels. An image of another size is resized."""

    @pydantic.field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: list[int]) -> list[int]:
        if shape[2] not in (1, 3, 4):
            raise ValueError(
                f"an image has 1, 3 or 4 channels, not {shape[2]}. Write [height, width, channels]."
            )
        if shape[0] * shape[1] * shape[2] > limits.DENSE_ELEMENTS:
            raise ValueError(
                f"is over the limit of {limits.DENSE_ELEMENTS:,} elements. Choose a smaller size."
            )
        return shape

    def row_bytes(self) -> int:
        return max(4 * self.shape[0] * self.shape[1] * self.shape[2], 1 << 18)

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        column = batch[self.column]
        paths = [_path(column, row, cell) for row, cell in enumerate(column.values.to_pylist())]
        return {"read": {path: describe_file(path) for path in paths if path}}

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        return form([], "string")

    def encode(self, batch: Batch, counts: Any, fitted: Fitted) -> tuple[Any, Tally]:
        column, images = batch[self.column], []
        for row, cell in enumerate(column.values.to_pylist()):
            path = _path(column, row, cell)
            images.append(files.read_bytes(path) if path else cell)
            size, shown = image_size(images[-1]), f"names {path}, which" if path else "holds bytes that"
            if size is None:
                column.fail(row, f"{shown} cannot be read as JPEG or PNG.", "Save it in one of the two.")
            if size[0] * size[1] > limits.IMAGE_PIXELS:
                problem = f"{shown} would be {size[0]:,} × {size[1]:,} pixels, over {limits.IMAGE_PIXELS:,}."
                column.fail(row, problem, "Scale it down to that limit.")
        return pa.array(images, pa.large_binary()), {}

    def check(self, raw: Any, refuse: Refuse) -> None:
        import tensorflow as tf

        for row, image in enumerate(np.asarray(raw)):
            try:
                tf.io.decode_image(image, channels=self.shape[2], expand_animations=False)
            except tf.errors.InvalidArgumentError:
                refuse(
                    row,
                    f"holds an image that is damaged, or cannot have {self.shape[2]} channels.",
                    "Replace it.",
                )

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        from sparsefx.schemas.images import decode_images
        from sparsefx.schemas.spec import ExtendedTensorSpec

        return decode_images(raw, ExtendedTensorSpec(self.shape, "float32"))


def _path(column: Column, row: int, cell: Any) -> str | None:
    """The file that a cell names, or None if it holds the image itself."""
    if isinstance(cell, bytes) and (cell.startswith((_PNG, _JPEG)) or not cell.isascii()):
        return None
    if not cell or not isinstance(cell, str | bytes):
        column.fail(row, "holds no image.", "Give it the path or the bytes of a JPEG or PNG file.")
    name = os.fsdecode(cell)
    folder = column.working_folder or os.path.dirname(column.path)
    path = name if files.is_url(name) else os.path.join(folder, name)
    if not files.exists(path) or files.is_dir(path):
        column.fail(row, f"names {quote(name)}, which is no file.", f"A relative path starts at {folder}.")
    if files.size(path) > limits.CELL_BYTES:
        column.fail(row, f"names {path}, over the limit of {limits.CELL_BYTES >> 20} MB.", "Scale it down.")
    return path


def image_size(data: bytes) -> tuple[int, int] | None:
    """The height and width in an image's header, read before anything is decoded."""
    if data.startswith(_PNG) and len(data) >= 24:
        width, height = struct.unpack_from(">II", data, 16)
        return height, width
    at = 2 if data.startswith(_JPEG) else len(data)
    while 0 <= (at := data.find(b"\xff", at)) <= len(data) - 9:
        marker = data[at + 1]
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return height, width
        bare = marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9
        at += 1 if bare else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return None

"""The `image` kind: JPEG or PNG files, stored as they are and decoded in Transform."""

import dataclasses
import io
import os
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.column import Column
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.records.values import Refuse
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import ColumnType, ImageLayout
from sparsefx.schemas.record import Json, from_json

from .base import Feature, Fitted, Scan
from .context import Context, Inputs, Rows
from .recognition import ColumnSummary, Proposal
from .statistics import Statistics

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"

_ORIENTATION = 0x0112

FIRST_SIDE = 64
"""The longer side that `init` proposes. Transformed images are stored as floats, so they start small."""


class Image(Feature):
    """A JPEG or PNG image: its bytes, or its path from the folder of the file that names it."""

    kind: Literal["image"] = "image"
    shape: Annotated[list[Annotated[int, pydantic.Field(ge=1)]], pydantic.Field(min_length=3, max_length=3)]
    """Height, width and channels. An image of another size is resized."""

    may_be_label: ClassVar = False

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

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if not column.image:
            return None
        shrink = max(max(column.image) / FIRST_SIDE, 1)
        shape = [max(round(side / shrink), 1) for side in column.image]
        reason = f"Images, all resized to this shape. The first is {column.image[0]} × {column.image[1]}."
        return Proposal(reason, {"kind": "image", "shape": [*shape, 3]})

    def id_options(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def inputs(self, layout: Any = None) -> Inputs:
        size = 4 * self.shape[0] * self.shape[1] * self.shape[2]
        return Inputs({self.column: ColumnType(kind="text")}, row_bytes=max(size, 1 << 18))

    def scan(self, rows: Rows) -> Scan:
        return Scan(files={path: describe_file(path) for path, _ in read_images(rows.column) if path})

    def fit(self, scans: Sequence[Scan], context: Context) -> ImageLayout:
        as_shown = from_json(ImageLayout, context.earlier.layout).as_shown if context.earlier else True
        return ImageLayout(shape=[], dtype="string", sparse=False, as_shown=as_shown)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedImage]":
        return FittedImage


@dataclasses.dataclass(frozen=True)
class Decode:
    shape: list[int]
    as_shown: bool

    def graph(self, images: Tensor) -> Tensor:
        from sparsefx.schemas.images import decode_images
        from sparsefx.schemas.spec import ExtendedTensorSpec

        return decode_images(images, ExtendedTensorSpec(self.shape, "float32"), self.as_shown)


class FittedImage(Fitted[Image, ImageLayout, Statistics]):
    layout_type = ImageLayout

    def encode(self, rows: Rows) -> tuple[pa.Array, Statistics]:
        return pa.array([data for _, data in read_images(rows.column)], pa.large_binary()), Statistics()

    def check(self, raw: Tensor, refuse: Refuse) -> None:
        channels = self.feature.shape[2]
        for row, image in enumerate(np.asarray(raw)):
            try:
                tf.io.decode_image(image, channels=channels, expand_animations=False)
            except tf.errors.InvalidArgumentError:
                problem = f"holds an image that is damaged, or cannot have {channels} channels."
                refuse(row, problem, "Replace it.")

    def transform(self, train: Statistics) -> Decode:
        return Decode(self.feature.shape, self.layout.as_shown)


def read_images(column: Column) -> Iterator[tuple[str | None, bytes]]:
    """Each row's file, if it names one, and its image."""
    for row, cell in enumerate(column.values.to_pylist()):
        data = files.read_bytes(path) if (path := _path(column, row, cell)) else cell
        size, shown = image_size(data), f"names {path}, which" if path else "holds bytes that"
        if size is None:
            column.reject(row, f"{shown} cannot be read as JPEG or PNG.", "Save it in one of the two.")
        if size[0] * size[1] > limits.IMAGE_PIXELS:
            problem = f"{shown} would be {size[0]:,} × {size[1]:,} pixels, over {limits.IMAGE_PIXELS:,}."
            column.reject(row, problem, "Scale it down to that limit.")
        yield path, data


def _path(column: Column, row: int, cell: Any) -> str | None:
    """The file that a cell names, or None if it holds the image itself."""
    if isinstance(cell, bytes) and (cell.startswith((_PNG, _JPEG)) or not cell.isascii()):
        return None
    if not cell or not isinstance(cell, str | bytes):
        column.reject(row, "holds no image.", "Give it the path or the bytes of a JPEG or PNG file.")
    name = os.fsdecode(cell)
    folder = column.working_folder or os.path.dirname(column.file_of(row)[1])
    is_url = files.is_url(name) or files.is_url(folder)
    path = files.absolute(name, folder) if is_url else os.path.join(folder, name)
    if not files.exists(path) or files.is_dir(path):
        column.reject(row, f"names {quote(name)}, which is no file.", f"A relative path starts at {folder}.")
    if files.size(path) > limits.CELL_BYTES:
        column.reject(row, f"names {path}, over the limit of {limits.CELL_BYTES >> 20} MB.", "Scale it down.")
    return path


def image_size(data: bytes) -> tuple[int, int] | None:
    """The height and width of the upright image, read from its header before anything is decoded."""
    from PIL import JpegImagePlugin, PngImagePlugin

    try:
        if not data.startswith(_PNG):
            image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
            return image.size if image.getexif().get(_ORIENTATION) in range(5, 9) else image.size[::-1]
        # Pillow refuses large metadata, which TensorFlow passes over, so it gets the first chunk alone.
        return PngImagePlugin.PngImageFile(io.BytesIO(data[:33] + b"\0\0\0\0IDAT")).size[::-1]
    except (SyntaxError, OSError, ValueError):
        return None

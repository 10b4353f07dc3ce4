"""Which format a file has."""

import os
import re

from sparsefx.components.io import files
from sparsefx.components.io.framing import starts_with_record
from sparsefx.components.io.streams import open_unpacked, text_head
from sparsefx.schemas.errors import SparsefxValueError

from .formats import FORMATS, Format, extension
from .options import ReadOptions

_PICKLE = tuple(b"\x80" + bytes([protocol]) for protocol in range(2, 6))


def detect(path: str, options: ReadOptions) -> Format:
    """By a binary format's first bytes, else `read.format`, else the extension, else the first text.

    The first bytes come first so that one `read.format` can serve a source of mixed files.
    """
    if files.is_dir(path):
        return FORMATS["folder"]
    with open_unpacked(path) as file:
        head = file.read(12)
    if starts_with_record(head):
        return FORMATS["tfrecord"]
    for known in FORMATS.values():
        if head.startswith(known.magic):
            return known
    if head.startswith(_PICKLE):
        raise SparsefxValueError(
            f"{path} is a pickle, which could run code when it is opened.\n"
            "  Save the data with scipy.sparse.save_npz, numpy.save or DataFrame.to_parquet."
        )
    if options.format:
        return FORMATS[options.format]
    for known in FORMATS.values():
        if extension(path) in known.extensions:
            return known
    if not head and "tfrecord" in os.path.basename(path):
        return FORMATS["tfrecord"]
    text = text_head(path, options.encoding)[: 1 << 16].replace(b"\r", b"\n")
    return next((f for f in FORMATS.values() if f.pattern and re.match(f.pattern, text)), FORMATS["csv"])

"""A folder of `<label>/<file>.txt`: each file is a row, with the columns `text` and `label`."""

import codecs
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io import files
from sparsefx.components.io.paths import visible_files
from sparsefx.components.io.streams import (
    BATCH_BYTES,
    BATCH_ROWS,
    Decoder,
    open_unpacked,
    refuse_long,
    warn_of_guess,
)
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from . import EXTENSIONS, extension


def holds_shards(inside: Sequence[str]) -> bool:
    """Whether a folder's files are pieces of one table, and not documents under their labels."""
    return bool(inside) and all(
        "/" not in name and (extension(name) in EXTENSIONS or re.search(r"\d{5}|\.gz$", name))
        for name in inside
    )


def _documents(path: str) -> tuple[list[str], list[str]]:
    """The files that are rows, and those that are not."""
    if not files.is_dir(path):
        raise SparsefxValueError(f"{path} is not a folder.\n  Leave out `read: {{format: folder}}`.")
    inside = visible_files(path)
    labelled = [name for name in inside if "/" in name]
    # Some corpora, such as 20 Newsgroups, give their files no extension.
    documents = [
        n for n in labelled if extension(n) in (".txt", ".text", ".md", "") or extension(n)[1:].isdigit()
    ]
    if not documents:
        raise SparsefxValueError(
            f"{path} holds no <label>/<file>.txt.\n"
            "  Sort the texts into a folder for each label, or name the "
            "data files with a glob such as folder/*.csv."
        )
    return documents, sorted(set(inside) - set(documents))


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    _documents(path)
    return ["text", "label"]


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    documents, others = _documents(path)
    if others:
        warn(
            f"{path}: skipped {len(others):,} file(s) that are not <label>/<file>.txt, such as "
            f"{quote(others[0])}."
        )
    texts: list[bytes] = []
    size, start, warned = 0, 0, False
    for stop, name in enumerate(documents, 1):
        text, guessed = _read(files.join(path, name), options) if "text" in names else (b"", False)
        if guessed and not warned:
            warn_of_guess(files.join(path, name))
            warned = True
        texts.append(text)
        size += len(text)
        if size >= BATCH_BYTES or len(texts) == BATCH_ROWS or stop == len(documents):
            labels = pa.array([row.partition("/")[0] for row in documents[start:stop]], pa.large_string())
            positions = numbered(start, len(texts))
            yield {
                "text": Column("text", pa.array(texts, pa.large_string()), path, positions, "file"),
                "label": Column("label", labels, path, positions, "file", untyped=True),
            }
            texts, size, start = [], 0, stop


def _read(path: str, options: ReadOptions) -> tuple[bytes, bool]:
    with open_unpacked(path) as file:
        data = file.read(1 << 16)
        data += file.read(limits.CELL_BYTES) if len(data) == 1 << 16 else b""
    if len(data) > limits.CELL_BYTES:
        refuse_long(path, "the text")
    decoder = Decoder(path, options.encoding, data)
    return decoder.decode(data, final=True).removeprefix(codecs.BOM_UTF8), decoder.guessed

"""A folder of `<label>/<file>.txt`: each file is a row, with the columns `text` and `label`."""

import dataclasses
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sparsefx.components import limits
from sparsefx.components.columns.arrays import numbered
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.io import files
from sparsefx.components.io.paths import visible_files
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS
from sparsefx.components.sources.input_file import InputFile
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from . import extension


def list_documents(path: str) -> tuple[list[str], list[str]]:
    """The files that are rows, and those that are not."""
    if not files.is_dir(path):
        fix = "Leave out `read: {format: folder}`."
        raise SparsefxValueError(f"{path} is not a folder.\n  {fix}").with_read_key("format")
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


def names(file: InputFile) -> list[str]:
    return ["text", "label"]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    documents, others = list_documents(path := file.path)
    if others:
        warn(
            f"{path}: skipped {len(others):,} file(s) that are not <label>/<file>.txt, such as "
            f"{quote(others[0])}."
        )
    texts: list[bytes] = []
    size, start = 0, 0
    for stop, name in enumerate(documents, 1):
        text = dataclasses.replace(file.text, path=files.join(path, name))
        texts.append(text.whole(limits.CELL_BYTES, "Divide it.") if "text" in names else b"")
        size += len(texts[-1])
        if size >= BATCH_BYTES or len(texts) == BATCH_ROWS or stop == len(documents):
            labels = pa.array([row.partition("/")[0] for row in documents[start:stop]], pa.large_string())
            positions = numbered(start, len(texts))
            yield {
                "text": Column("text", pa.array(texts, pa.large_string()), path, positions, "file"),
                "label": Column("label", labels, path, positions, "file", untyped=True),
            }
            texts, size, start = [], 0, stop

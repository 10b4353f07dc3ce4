"""The list of formats. Each is a module of this package with two functions:

`names(path, options, thorough) -> list[str]` gives the file's columns. Where only a pass over all
rows can find them all, it looks at the first ones unless it is asked to be `thorough`.

`batches(path, options, names) -> Iterator[Batch]` gives those columns, in row order.
"""

import importlib
from typing import Any, NamedTuple


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()
    """How a file begins. This counts for more than its name does."""
    pattern: bytes | None = None
    """A regular expression for the first text of a file whose name says nothing."""

    def load(self) -> Any:
        return importlib.import_module(f".{self.module}", __package__)


_SVMLIGHT = rb"(?:[ \t\d.,+-]*+(?:#.*+)?\n)*+[ \t]*(?:[\w.,+-]++[ \t]++)*(?:qid|\d+):[\d.eE+-]+(?:\s|$)"

FORMATS = {
    "csv": Format("delimited", (".csv",)),
    "tsv": Format("delimited", (".tsv", ".tab")),
    "jsonl": Format("jsonl", (".jsonl", ".ndjson", ".json"), pattern=rb'\s*\{\s*["}]'),
    "parquet": Format("parquet", (".parquet", ".pq"), (b"PAR1\x15",)),
    "arrow": Format("arrow_ipc", (".arrow", ".feather"), (b"ARROW1\0\0",)),
    "svmlight": Format("svmlight", (".svm", ".svmlight", ".libsvm"), pattern=_SVMLIGHT),
    "mtx": Format("matrix_market", (".mtx", ".mm"), pattern=rb"(?i)\s*%%MatrixMarket"),
    "npz": Format("npz", (".npz",), (b"PK\x03\x04",)),
    "npy": Format("npy", (".npy",), (b"\x93NUMPY",)),
    "tfrecord": Format("tfrecord", (".tfrecord", ".tfrecords")),
    "folder": Format("folder"),
}

"""One file a format, and the list of them."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from sparsefx.components.columns.column import Batch
    from sparsefx.components.sources.options import ReadOptions


class Reader(Protocol):
    """What a format's module provides."""

    def names(self, path: str, options: "ReadOptions", thorough: bool = False) -> list[str]:
        """The file's columns. Where only a pass over all rows finds them all, `thorough` asks for one."""

    def batches(self, path: str, options: "ReadOptions", names: Sequence[str]) -> Iterator["Batch"]:
        """Those columns, in row order."""


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()
    """How a file begins. This counts for more than its name does."""
    pattern: bytes | None = None
    """A regular expression for the first text of a file whose name says nothing."""

    def load(self) -> Reader:
        return cast(Reader, importlib.import_module(f".{self.module}", __package__))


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

EXTENSIONS = {suffix for known in FORMATS.values() for suffix in known.extensions}

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|zst|zstd|xz)$")


def extension(path: str) -> str:
    """A file's extension, before that of its compression."""
    return os.path.splitext(_COMPRESSED.sub("", path.lower()))[1]


def is_data_file(path: str) -> bool:
    """Whether a name ends as a known format's does, or as a compressed file's."""
    return extension(path) in EXTENSIONS or bool(_COMPRESSED.search(path.lower()))

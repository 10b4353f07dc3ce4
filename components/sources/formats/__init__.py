"""One file a format, and the list of them."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from sparsefx.components.columns.column import Batch
    from sparsefx.components.sources.dialect import Dialect
    from sparsefx.components.sources.input_file import InputFile

MATRIX = "matrix"
"""The column of a file that holds one unnamed matrix."""


class Reader(Protocol):
    """What a format's module provides."""

    def names(self, file: "InputFile") -> list[str]:
        """The file's columns. Where rows differ in theirs, it reads on until it has those that are wanted."""

    def batches(self, file: "InputFile", names: Sequence[str]) -> Iterator["Batch"]:
        """Those columns, in row order. A row that cannot be read goes to `file.reject`."""


class TableReader(Reader, Protocol):
    def dialect(self, file: "InputFile") -> "Dialect":
        """The header and the first rows, for a format that `has_header`."""


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...] = ()
    magic: bytes | None = None
    """A regular expression for a binary file's first bytes. This counts for more than its name does."""
    pattern: str | None = None
    """One for the first text of a file whose name leaves its format open."""
    has_header: bool = False
    labelled: bool = False
    """The format itself says that its column `label` is the label."""

    def load(self) -> Reader:
        return cast(Reader, importlib.import_module(f".{self.module}", __package__))


_SVMLIGHT = (
    r"(?:[ \t\d.,+-]*+(?:#.*+)?\n)*+[ \t]*(?:[\w.,+-]++[ \t]++)*(?:qid|[+-]?[\d.]+):[\d.eE+-]+(?:\s|$)"
)

FORMATS = {
    "csv": Format("delimited", (".csv",), has_header=True),
    "tsv": Format("delimited", (".tsv", ".tab"), has_header=True),
    "jsonl": Format("jsonl", (".jsonl", ".ndjson", ".json"), pattern=r'\s*\{\s*["}]'),
    "json": Format("json_array", (".json", ".jsonl"), pattern=r'\s*\[\s*(\{\s*["}]|\]\s*$)'),
    "parquet": Format("parquet", (".parquet", ".pq"), rb"PAR1\x15"),
    "arrow": Format("arrow_ipc", (".arrow", ".feather", ".arrows"), rb"ARROW1\0\0|\xff{4}"),
    "fasttext": Format("fasttext", pattern=r"\s*(.*[ \t])?__label__[^\s,;]+(\s|$)", labelled=True),
    "svmlight": Format("svmlight", (".svm", ".svmlight", ".libsvm"), pattern=_SVMLIGHT, labelled=True),
    "mtx": Format("matrix_market", (".mtx", ".mm"), pattern=r"(?i)\s*%%MatrixMarket"),
    "npz": Format("npz", (".npz",), rb"(?s)PK\x03\x04.{26}[^\0]*?\.npy"),
    "xlsx": Format("xlsx", (".xlsx", ".xlsm"), rb"PK\x03\x04", has_header=True),
    "npy": Format("npy", (".npy",), rb"\x93NUMPY"),
    "tfrecord": Format("tfrecord", (".tfrecord", ".tfrecords"), rb"x[\x01\x9c\xda]"),
    "folder": Format("folder", labelled=True),
}

EXTENSIONS = {suffix for known in FORMATS.values() for suffix in known.extensions}

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|zst|zstd|xz)$")


def extension(path: str) -> str:
    """A file's extension, before that of its compression."""
    return os.path.splitext(_COMPRESSED.sub("", path.lower()))[1]


def is_data_file(path: str) -> bool:
    """Whether a name ends as a known format's does, or as a compressed file's."""
    return extension(path) in EXTENSIONS or bool(_COMPRESSED.search(path.lower()))

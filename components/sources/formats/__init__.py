"""One file a format, and the list of them."""

import importlib
import os
import re
from typing import Any, NamedTuple

MATRIX = "matrix"
"""The column of a file that holds one unnamed matrix."""


class Format(NamedTuple):
    module: str
    extensions: tuple[str, ...] = ()
    magic: bytes | None = None
    """A regular expression for a binary file's first bytes. This counts for more than its name does."""
    pattern: str | None = None
    """A regular expression for the first text of a file whose name leaves its format open."""
    has_header: bool = False
    """Whether it is a table with a header. Its module then has `dialect(file)`, which gives its head."""
    labelled: bool = False
    """Whether the format itself says that its column `label` is the label."""

    def load(self) -> Any:
        """The format's module, which is a `Reader`."""
        return importlib.import_module(f".{self.module}", __package__)


_SVMLIGHT = (
    r"(?:[ \t\d.,+-]*+(?:#.*+)?\n)*+[ \t]*(?:[\w.,+-]++[ \t]++)*(?:qid|[+-]?[\d.]+):[\d.eE+-]+(?:\s|$)"
)

FORMATS = {
    "csv": Format("delimited", (".csv",), has_header=True),
    "tsv": Format("delimited", (".tsv", ".tab"), has_header=True),
    "jsonl": Format("jsonl", (".jsonl", ".ndjson", ".json"), pattern=r'\s*\{[ \t]*["}](?!.*[\[{][ \t]*\n)'),
    "json": Format("json_array", (".json", ".jsonl"), pattern=r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$'),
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

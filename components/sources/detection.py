"""Which files a path stands for, and which format each has."""

import dataclasses
import os
import re
import urllib.parse

from sparsefx.components.io import files
from sparsefx.components.io.framing import starts_with_record
from sparsefx.components.io.paths import ordinary, visible_files
from sparsefx.components.io.streams import open_unpacked
from sparsefx.components.io.table_logs import refuse_versioned
from sparsefx.schemas.errors import SparsefxValueError

from .formats import EXTENSIONS, FORMATS, extension
from .input_file import InputFile
from .options import ReadOptions

_PARTITIONS = r"(?:[^/=]+=[^/]*/)"
_PART = re.compile(r"^part[-.]|-\d{5}-of-\d{5}|^\d{6}_\d")
_REFUSED = {
    rb"\x80[\x02-\x05]": "is a pickle, which could run code when it is opened.\n"
    "  Save the data with scipy.sparse.save_npz, numpy.save or DataFrame.to_parquet.",
    rb"FEA1": "is Feather of version 1.\n  Save it again with a recent pandas or R, or as Parquet.",
    rb"\xd0\xcf\x11\xe0": "is an old or locked Office file.\n  Save it as .xlsx or CSV, with no password.",
}


def shards(path: str, options: ReadOptions, checked: set[str]) -> list[str]:
    """The parts of a table that Spark, Hive, Beam, TFX or `datasets` saved as a folder; else the path.

    `checked` is shared by the paths of a source, so that the folders above them are looked at once.
    """
    inside = visible_files(path) if files.is_dir(path) and options.format != "folder" else []
    refuse_versioned([path, *(files.join(path, name) for name in inside)], checked)
    if {"dataset_info.json", "state.json"} <= set(inside):
        inside = [name for name in inside if name.endswith(".arrow") and not name.startswith("cache-")]

    def is_part(name: str) -> bool:
        base = re.sub(f"^{_PARTITIONS}+", "", name)
        is_bare_partition = base != name and not extension(base)
        numbered = _PART.search(base) or re.search(r"\d{5}|\.gz$", base) or is_bare_partition
        return "/" not in base and bool(extension(base) in EXTENSIONS or numbered)

    return [files.join(path, name) for name in inside] if inside and all(map(is_part, inside)) else [path]


def is_empty_part(path: str) -> bool:
    """Whether it is the empty part that a task without rows leaves. Another empty file may be a bad copy."""
    return bool(_PART.search(os.path.basename(path))) and not files.is_dir(path) and not files.size(path)


def partition_of(path: str) -> dict[str, str | None]:
    """The columns that the folders just above a file give it, as `year=2024/` does."""
    match = re.search(f"/({_PARTITIONS}+)[^/]+$", path)
    pairs = [
        map(urllib.parse.unquote, pair.split("=", 1)) for pair in (match[1] if match else "").split("/")[:-1]
    ]
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def detect(path: str, options: ReadOptions) -> str:
    """A file's format: by its first bytes if binary, else `read.format`, the extension, or its first text.

    The first bytes come first so that one `read.format` can serve a source of mixed files.
    """
    if files.is_dir(path):
        return "folder"
    with open_unpacked(ordinary(path)) as file:
        head = file.read(512)
    if starts_with_record(head):
        return "tfrecord"
    for name, known in FORMATS.items():
        if known.magic and re.match(known.magic, head):
            return name
    for magic, problem in _REFUSED.items():
        if re.match(magic, head):
            raise SparsefxValueError(f"{path} {problem}")
    by_extension = [name for name in FORMATS if extension(path) in FORMATS[name].extensions]
    named = [options.format] if options.format else by_extension
    if not named and "tfrecord" in os.path.basename(path) and head[:2] in (b"", b"x^"):
        return "tfrecord"
    if len(named) == 1 and (FORMATS[named[0]].magic or b"\0" not in head):
        return named[0]
    lenient = dataclasses.replace(InputFile(path, options).text, lenient=True)
    text = lenient.head(1 << 16)[0].replace("\r", "\n")
    if text.count("\0", 0, 64) > 3 and not options.encoding:
        raise SparsefxValueError(
            f"{path} is not text, nor a binary format that sparsefx knows.\n"
            "  Save it as CSV or Parquet, or set `read.encoding` if it is text."
        ).with_read_key("encoding")
    fitting = (
        name
        for name in named or FORMATS
        if (pattern := FORMATS[name].pattern) and re.match(pattern, text, re.ASCII)
    )
    return next(fitting, named[0] if named else "csv")

"""Finds the files of a source: expands globs, walks folders, and leaves out what is not data."""

import os
import re

from sparsefx.schemas.errors import SparsefxValueError, printable, suggest

from . import files
from .table_logs import committed

Source = list[str] | dict[str, list[str]]
"""Absolute paths; or column names with the files that hold them, whose rows match by position."""

TABLE = "table"
"""The key, in a mapping, of the files that bring all of their columns."""

# What file managers, Spark, Hadoop and Beam leave beside the data.
_LITTER = re.compile(
    r"(^|/)((Thumbs\.db|desktop\.ini|_SUCCESS|_(common_)?metadata|_(committed|started)_\w+)$"
    r"|(__MACOSX|_temporary|_tmp\.[^/]*|_spark_metadata|beam-temp-[^/]*)(/|$))"
    r"|(\.crc|\._COPYING_|_\$folder\$)$"
)
_TABLE_PART = re.compile(r"(^|/)((part-\d{5}|\d{6}_\d)(?![^/]*\.txt$)|[^/]*\.parquet$)")
_UNDERSCORED = re.compile(r"(^|/)_[^/=]*(/|$)")


def ordinary(path: str) -> str:
    """The path, unless it is a pipe or a device. An input is opened several times, so those would hang."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise SparsefxValueError(f"{path} is a pipe or a device.\n  Save its data to a file, and name that.")
    return path


def expand(pattern: str) -> list[str]:
    """The path itself if it exists, else the sorted matches of it as a glob."""
    if files.exists(pattern):
        return [ordinary(pattern)]
    folder = fixed_folder(pattern)
    matches = files.glob(folder, rest := pattern[len(folder) :].lstrip("/"))
    # `**` matches a folder and its files too, which must not be read twice.
    parents = {os.path.dirname(path.rstrip("/")) for path in matches if not path.endswith("/")}
    matches = _data_among([path for path in matches if path.rstrip("/") not in parents], folder)
    if matches:
        return list(map(ordinary, matches))
    near = files.list_dir(folder) if folder and files.is_dir(folder) else []
    hint = suggest(rest.partition("/")[0], near) if near and folder != "/" else "Check the path."
    problem = "matches no file" if re.search(r"[*?[]", rest) else "does not exist"
    raise SparsefxValueError(f"{printable(pattern)} {problem}.\n  {hint}")


def fixed_folder(pattern: str) -> str:
    """The folder in which a glob starts. One such as "data [2024]" is meant as it is written."""
    scheme = pattern[: pattern.find("://") + 3] * files.is_url(pattern)
    inner = os.path.dirname(pattern.removeprefix(scheme))
    # A bucket is there or an error, and cannot be a pattern.
    while "/" in inner.lstrip("/") and not files.exists(scheme + inner):
        inner = os.path.dirname(inner)
    return scheme + (inner if scheme or files.exists(inner) else os.path.dirname(inner))


def visible_files(folder: str) -> list[str]:
    """The files under a folder, by their paths from it, without hidden ones and litter."""
    names = {files.join(folder, name): name for name in files.walk(folder) if "/." not in f"/{name}"}
    return [names[path] for path in _data_among(list(names), folder)]


def _data_among(paths: list[str], folder: str) -> list[str]:
    """Those of the paths below a folder that are neither litter nor the unfinished parts of a table."""
    names = {path: name for path in paths if not _LITTER.search(name := path[len(folder) :])}
    # Spark, Hive and Arrow hide a name that starts with `_`. Among other files it may well be data.
    shown = [path for path, name in names.items() if not _UNDERSCORED.search(name)]
    return committed(shown if any(_TABLE_PART.search(names[path]) for path in shown) else list(names))


def source_files(source: Source) -> list[str]:
    """Every file whose content matters, with folders walked."""
    paths = [path for group in source.values() for path in group] if isinstance(source, dict) else source
    listed = []
    for path, is_dir in zip(paths, files.for_each(files.is_dir, paths), strict=True):
        listed += [files.join(path, name) for name in visible_files(path)] if is_dir else [path]
    return list(map(ordinary, listed))

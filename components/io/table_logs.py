"""Tables in which a log says which files count: Delta, Hudi, Iceberg, and the sink of a Spark stream."""

import functools
import json
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator

from sparsefx.schemas.errors import SparsefxValueError

from . import files
from .stores import KeysRefused

_SINK_LOG = "_spark_metadata"
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.+)(\.gz)?\.metadata\.json")


def refuse_versioned(paths: Iterable[str], checked: set[str]) -> None:
    """Refuses a data file of a Delta, Hudi or Iceberg table. Folders in `checked` are known to be none."""
    columnar = (path for path in paths if path.endswith((".parquet", ".orc", ".avro")))
    folders = sorted({folder for path in columnar for folder in _folders_above(path)} - checked)
    for folder, kind in zip(folders, files.for_each(_kind_of_table, folders), strict=True):
        if kind:
            raise SparsefxValueError(
                f"{folder} is {kind} table, whose files hold deleted rows too.\n"
                "  Export it as Parquet to a folder outside it, and name that."
            )
    checked.update(folders)


def _folders_above(path: str) -> Iterator[str]:
    """The folders above a path, the nearest first, up to a bucket or to a folder at the top of the disk."""
    while (path := path.rpartition("/")[0]) and not path.endswith("/"):
        yield path


def _kind_of_table(folder: str) -> str | None:
    if _has_folder(folder, "_delta_log"):
        return "a Delta"
    if _has_folder(folder, ".hoodie"):
        return "a Hudi"
    metadata = files.list_dir(files.join(folder, "metadata")) if _has_folder(folder, "metadata") else []
    return "an Iceberg" if any(map(_ICEBERG_METADATA.match, metadata)) else None


def _has_folder(folder: str, name: str) -> bool:
    try:
        return files.is_dir(files.join(folder, name))
    except KeysRefused:
        # Keys may be good for the data, and not for the folders above it.
        return False


def committed(paths: list[str]) -> list[str]:
    """The paths, without the parts that a Spark stream has begun and that its log does not list."""
    folders = sorted({folder for path in paths for folder in _possible_sinks(path)})
    has_log = files.for_each(lambda folder: _has_folder(folder, _SINK_LOG), folders)
    sinks = {folder for folder, is_sink in zip(folders, has_log, strict=True) if is_sink}

    @functools.cache
    def listed(sink: str, depth: int) -> set[str]:
        # The log has absolute paths, and the folder may have been moved since.
        return {"/".join(path.split("/")[-depth:]) for path in _logged(files.join(sink, _SINK_LOG))}

    def counts(path: str) -> bool:
        sink = next((folder for folder in _possible_sinks(path) if folder in sinks), None)
        if sink is None:
            return True
        name = path[len(sink) + 1 :]
        return name in listed(sink, name.count("/") + 1) or files.is_dir(path)

    return list(filter(counts, paths)) if sinks else paths


def _possible_sinks(path: str) -> Iterator[str]:
    """The folders that may be the sink of a part: only partitions, such as `day=1/`, lie between them."""
    for folder in _folders_above(path):
        yield folder
        if "=" not in os.path.basename(folder):
            return


def _logged(log: str) -> set[str]:
    """The parts that a log lists. A file has a version, then one part a line. A compact one sums up."""
    names = [name for name in files.list_dir(log) if re.fullmatch(r"\d+(\.compact)?", name)]
    names.sort(key=lambda name: int(name.removesuffix(".compact")))
    start = max((index for index, name in enumerate(names) if name.endswith(".compact")), default=0)
    actions: dict[str, str] = {}
    for path in (files.join(log, name) for name in names[start:]):
        try:
            version, *lines = files.read_bytes(path).splitlines()
            if version != b"v1":
                raise ValueError
            actions |= {entry["path"]: entry["action"] for entry in map(json.loads, lines)}
        except (ValueError, KeyError, TypeError):
            raise SparsefxValueError(
                f"{path} is damaged, so the finished parts of the stream are not known.\n"
                "  Copy the folder again, or export the table with Spark."
            ) from None
    return {urllib.parse.unquote(path) for path, action in actions.items() if action == "add"}

"""From a source and the columns that are wanted, to parts that workers can read on their own."""

import contextlib
import dataclasses
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib

from sparsefx.components import limits
from sparsefx.components.columns.alignment import align, count_rows, cut
from sparsefx.components.columns.arrays import is_text, to_numpy
from sparsefx.components.columns.column import Batch
from sparsefx.components.io import files
from sparsefx.components.io.paths import TABLE, Source, visible_files
from sparsefx.components.io.streams import BATCH_BYTES, BATCH_ROWS, refuse_long
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, printable, quote, suggest

from .detection import detect
from .dialect import find_named_header
from .formats import Format
from .formats.folder import holds_shards
from .formats.npy import MATRIX
from .options import ReadOptions

# What the decompressors, zipfile and Arrow raise for a damaged file.
_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    UnicodeError,
    NotImplementedError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


@dataclasses.dataclass(frozen=True)
class _File:
    path: str
    format: Format
    options: ReadOptions
    columns: dict[str, str]
    """Each name that was asked for, with the file's own name for that column."""


@dataclasses.dataclass(frozen=True)
class Part:
    """Consecutive rows of a source: runs of files that are read side by side."""

    runs: tuple[tuple[_File, ...], ...]


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except SparsefxError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SparsefxValueError(
            f"{error.filename or path}: {error.strerror or 'cannot be opened'}.\n  Check the path."
        ) from None
    except _DAMAGE as error:
        cause = printable(str(error).strip()[:160]) or type(error).__name__
        raise SparsefxValueError(
            f"{path} cannot be read: {cause}\n  It may be damaged or cut short. Copy or save it again."
        ) from None


def _shards(paths: Sequence[str], options: ReadOptions) -> list[str]:
    """The paths, with a folder of shards, as Spark and TFX write one, replaced by its files."""
    found = []
    for path in paths:
        with _reading(path):
            inside = visible_files(path) if files.is_dir(path) and options.format != "folder" else []
        found += [files.join(path, name) for name in inside] if holds_shards(inside) else [path]
    return found


def _names(path: str, options: ReadOptions, thorough: bool = False) -> tuple[Format, list[str]]:
    with _reading(path):
        found = detect(path, options)
        return found, found.load().names(path, options, thorough)


def column_names(source: Source, read: ReadOptions) -> list[str]:
    """The columns of a source, going by its first file that has any."""
    if isinstance(source, dict):
        of_table = column_names(source[TABLE], read) if TABLE in source else []
        return list(dict.fromkeys(name for key in source for name in (of_table if key == TABLE else [key])))
    return next((names for path in _shards(source, read) if (names := _names(path, read)[1])), [])


def _loosely(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _matches(wanted: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if name == wanted] or [n for n in names if _loosely(n) == _loosely(wanted)]


def _match(path: str, wanted: str, names: Sequence[str]) -> str | None:
    found = _matches(wanted, names)
    if len(found) > 1:
        raise SparsefxValueError(
            f"{path} has {len(found)} columns named {quote(wanted)}.\n  Rename all but one."
        )
    return found[0] if found else None


def _refuse_column(path: str, found: Format, wanted: str, names: Sequence[str]) -> SparsefxValueError:
    hint = suggest(wanted, names)
    if found.module == "delimited" and not hint.startswith("Did"):
        hint += "\n  If that is not its header, set `header_row`, `delimiter` or `format` under `read`."
    return SparsefxValueError(f"{path} has no column {quote(wanted)}.\n  {hint}")


def _plan_table(path: str, options: ReadOptions, columns: Sequence[str], optional: Sequence[str]) -> _File:
    def has_names(names: Sequence[str]) -> bool:
        return all(_matches(wanted, names) for wanted in columns)

    found, names = _names(path, options)
    if not has_names(names):
        if found.module == "delimited":
            options = find_named_header(path, options, has_names)
        found, names = _names(path, options, thorough=True)
    matched = {wanted: name for wanted in [*columns, *optional] if (name := _match(path, wanted, names))}
    # A shard of JSON Lines or TFRecords with no rows has no names either.
    for wanted in columns if names else ():
        if wanted not in matched:
            raise _refuse_column(path, found, wanted, names)
    return _File(path, found, options, matched)


def _plan_column(path: str, options: ReadOptions, wanted: str) -> _File:
    found, names = _names(path, options)
    name = _match(path, wanted, names) or (names[0] if len(names) == 1 else _match(path, MATRIX, names))
    if name is None and names:
        raise _refuse_column(path, found, wanted, names)
    return _File(path, found, options, {wanted: name} if name else {})


def plan_source(
    source: Source, read: ReadOptions, columns: Sequence[str], optional: Sequence[str] = ()
) -> list[Part]:
    """The parts of a source in row order, from a look at the head of each file."""
    if not isinstance(source, dict):
        return [Part(((_plan_table(path, read, columns, optional),),)) for path in _shards(source, read)]
    keys = [key for key in source if key != TABLE]
    own = {wanted: key for wanted in [*columns, *optional] if (key := _match("the source", wanted, keys))}
    runs = [
        tuple(
            dataclasses.replace(
                file, columns=dict.fromkeys([wanted], *file.columns.values()) if file.columns else {}
            )
            for file in (_plan_column(path, read, key) for path in _shards(source[key], read))
        )
        for wanted, key in own.items()
    ]
    required, others = ([name for name in group if name not in own] for group in (columns, optional))
    if TABLE in source:
        table = tuple(_plan_table(path, read, required, others) for path in _shards(source[TABLE], read))
        runs += [table] if any(file.columns for file in table) else []
    elif required:
        raise SparsefxValueError(
            f"the source has no column {quote(required[0])}.\n  {suggest(required[0], keys)}"
        )
    return [Part(tuple(runs))]


def read_part(part: Part) -> Iterator[Batch]:
    """The rows in batches of about 4 MB, none of them empty, under the names that were asked for."""
    return align([(_describe(run), _read_run(run)) for run in part.runs])


def _describe(run: Sequence[_File]) -> str:
    return run[0].path + (f" (with {len(run) - 1} more files)" if len(run) > 1 else "")


def _read_run(run: Sequence[_File]) -> Iterator[Batch]:
    for file in run:
        if not file.columns:
            continue
        with _reading(file.path):
            for batch in file.format.load().batches(
                file.path, file.options, list(dict.fromkeys(file.columns.values()))
            ):
                yield from _bounded(
                    {to: dataclasses.replace(batch[own], name=to) for to, own in file.columns.items()}
                )


def _bounded(batch: Batch) -> Iterator[Batch]:
    for column in batch.values():
        if is_text(column.values.type) and column.values.nbytes > limits.CELL_BYTES:
            long = to_numpy(pc.binary_length(column.values), 0) > limits.CELL_BYTES
            if long.any():
                refuse_long(column.where(int(long.argmax())), f"the cell of column {quote(column.name)}")
    rows, size = count_rows(batch), sum(column.values.nbytes for column in batch.values())
    pieces = max(-(-rows // BATCH_ROWS), size // BATCH_BYTES, 1)
    step = max(-(-rows // pieces), 1)
    for start in range(0, rows, step):
        yield cut(batch, start, start + step)

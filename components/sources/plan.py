"""From a source and the columns that are wanted, to parts that workers can read on their own."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components import limits
from sparsefx.components.columns.alignment import align, count_rows, cut
from sparsefx.components.columns.arrays import is_text, numbered, to_numpy
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.columns.gaps import without_marks
from sparsefx.components.columns.marks import FileMarks, Marks
from sparsefx.components.io.decoding import UNDECODED
from sparsefx.components.io.paths import TABLE, Source
from sparsefx.components.io.spans import Span
from sparsefx.components.io.streams import BATCH_ROWS, batch_bytes, naming_damage, refuse_long
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.reading import LISTED_SKIPS, FileReading, Reading, SkippedRow

from .detection import detect, is_empty_part, partition_of, shards
from .dialect import Dialect
from .formats import FORMATS, MATRIX
from .input_file import InputFile, Reader, gap_marks, matcher, sift
from .options import ReadOptions
from .row_keys import RowKeys


@dataclasses.dataclass(frozen=True)
class PlannedFile:
    path: str
    source: str
    """What a message calls the file."""
    format: str
    wanted: Sequence[str]
    names: list[str]
    """The file's columns. Once it is planned, only those that are to be read."""
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each name that was asked for, with the name that the file or its partition has for that column."""
    span: Span | None = None

    @property
    def all_names(self) -> list[str]:
        return self.names + [n for n in partition_of(self.path) if self.names and n not in self.names]


@dataclasses.dataclass(frozen=True)
class Part:
    """Consecutive rows of a source: runs of files that are read side by side."""

    runs: tuple[tuple[PlannedFile, ...], ...]
    options: ReadOptions

    @property
    def only_file(self) -> PlannedFile | None:
        files = [file for run in self.runs for file in run]
        return files[0] if len(files) == 1 else None

    def only(self, columns: Collection[str]) -> "Part":
        """A part with the same rows, and only some of the columns."""
        runs = (
            tuple(_planned(file, {n: file.columns.get(n) for n in columns}, ()) for file in run)
            for run in self.runs
        )
        return Part(
            tuple(run for run in runs if any(file.columns for file in run)) or self.runs, self.options
        )


def _files(paths: Sequence[str], read: ReadOptions, wanted: Sequence[str] = ()) -> Iterator[PlannedFile]:
    checked: set[str] = set()
    for given in paths:
        with naming_damage(given):
            inside = [path for path in shards(given, read, checked) if not is_empty_part(path)]
        for path in inside:
            file = InputFile(path, read, list(itertools.filterfalse(matcher(*partition_of(path)), wanted)))
            with naming_damage(path):
                reader: Reader = FORMATS[format := detect(path, read)].load()
                names = reader.names(file)
            if file.rejected and not names:
                raise next(iter(file.rejected.values()))
            source = path if file.working_folder is None else f"data in memory ({quote(', '.join(names))})"
            yield PlannedFile(path, source, format, file.wanted, names)


def column_names(source: Source, read: ReadOptions) -> list[str]:
    """The columns of a source, going by its first file that has any."""
    if isinstance(source, dict):
        of_table = column_names(source[TABLE], read) if TABLE in source else []
        return list(dict.fromkeys(name for key in source for name in (of_table if key == TABLE else [key])))
    return next((file.all_names for file in _files(source, read) if file.names), [])


def first_table(paths: Sequence[str], read: ReadOptions) -> Dialect | None:
    """The head of the first of some files, if its format has a header."""
    file = next(_files(paths, read), None)
    if file and FORMATS[file.format].has_header:
        return FORMATS[file.format].load().dialect(InputFile(file.path, read))
    return None


def _match(source: str, wanted: Iterable[str], names: Sequence[str]) -> dict[str, str | None]:
    """For each wanted column, the one of `names` that is meant, if any."""
    match, columns = matcher(*names), {}
    for name in wanted:
        if len(candidates := match(name)) > 1:
            raise SparsefxValueError(
                f"{source} has {len(candidates)} columns named {quote(name)}.\n  Rename all but one."
            )
        columns[name] = candidates[0] if candidates else None
    return columns


def _planned(file: PlannedFile, columns: dict[str, str | None], required: Sequence[str]) -> PlannedFile:
    # A shard of JSON Lines or TFRecords with no rows has no names either.
    if file.names and (absent := [wanted for wanted in required if not columns[wanted]]):
        hint = suggest(absent[0], file.all_names)
        if has_header := FORMATS[file.format].has_header:
            hint += (
                "\n  If it has no header, name its columns with `read.columns`. If its header was not found, "
                "set `read.header_row`, `read.delimiter`, `read.quote` or `read.format`."
            )
        error = SparsefxValueError(f"{file.source} has no column {quote(absent[0])}.\n  {hint}")
        raise error.with_read_key("columns" if has_header else None)
    present = {wanted: name for wanted, name in columns.items() if name}
    # Even a partition's columns alone need the file's rows counted.
    stored = set(file.names)
    names = [name for name in dict.fromkeys(present.values()) if name in stored] or file.names[:1]
    return dataclasses.replace(file, names=names, columns=present)


def _plan_tables(paths: list[str], read: ReadOptions, columns: Sequence[str]) -> Iterator[PlannedFile]:
    for file in _files(paths, read, columns):
        yield _planned(file, _match(file.source, columns, file.all_names), columns)


def _plan_column(paths: list[str], read: ReadOptions, key: str, wanted: str) -> Iterator[PlannedFile]:
    for file in _files(paths, read):
        only = file.names[0] if len(file.names) == 1 else _match(file.source, [MATRIX], file.names)[MATRIX]
        yield _planned(file, {wanted: _match(file.source, [key], file.all_names)[key] or only}, [wanted])


def plan_source(source: Source, read: ReadOptions, columns: Sequence[str]) -> list[Part]:
    """The parts of a source in row order, from a look at the head of each file."""
    if not isinstance(source, dict):
        return [Part(((file,),), read) for file in _plan_tables(source, read, columns)]
    keys = [key for key in source if key != TABLE]
    keyed = {wanted: key for wanted, key in _match("the source", columns, keys).items() if key}
    runs = [tuple(_plan_column(source[key], read, key, wanted)) for wanted, key in keyed.items()]
    required = [name for name in columns if name not in keyed]
    if TABLE in source:
        table = tuple(_plan_tables(source[TABLE], read, required))
        runs += [table] if any(file.columns for file in table) or (required and not table) else []
    elif required:
        raise SparsefxValueError(
            f"the source has no column {quote(required[0])}.\n  {suggest(required[0], keys)}"
        )
    return [Part(tuple(runs), read)]


def read_part(part: Part) -> Iterator[Batch]:
    """A part's rows under the names that were asked for, in batches of about `batch_bytes`, none empty."""
    reader = PartReader(part)
    yield from reader.batches()
    if reader.reading.skipped:
        warn(reader.reading.warning())


class PartReader:
    """Reads a part once. The caller reports `reading`, which is complete when the batches end.

    With `keys`, each batch also has the column `ROW_KEY`. `types` are those of the columns that have one.
    """

    def __init__(self, part: Part, keys: RowKeys | None = None, types: Mapping[str, ColumnType] = {}) -> None:
        self._part, self._keys, self._types, self._marks = part, keys, types, list[FileMarks]()
        self._files, self._skipped, self._count = list[FileReading](), list[SkippedRow](), 0
        self._spaced = False
        self._bad: dict[int, BadRow] = {}
        """The bad rows by their number in the part. Nulls keep their places until the runs are aligned."""

    @property
    def reading(self) -> Reading:
        files, listed = tuple(self._files), tuple(self._skipped)
        return Reading(files=files, skipped=self._count, first_skipped=listed, spaced=self._spaced)

    @property
    def marks(self) -> list[Marks]:
        """The decimal and thousands marks that each column's numbers have been read with so far."""
        return [marks for file in self._marks for marks in file.found.values()]

    def batches(self, check: Callable[[Batch], object] | None = None) -> Iterator[Batch]:
        """As `read_part`. With `bad_rows: skip`, it also skips the rows for which `check` raises `BadRow`."""
        done, aligned = 0, align([(_describe(run), self._run(run)) for run in self._part.runs])
        for batch in map(self._keys.adder(), aligned) if self._keys else aligned:
            if self._part.options.bad_rows == "skip":
                done, batch = done + count_rows(batch), self._sound(batch, done, check)
            if count_rows(batch):
                yield batch

    def _sound(self, batch: Batch, start: int, check: Callable[[Batch], object] | None) -> Batch:
        bad = {n - start: self._bad.pop(n) for n in list(self._bad) if n < start + count_rows(batch)}
        for column in batch.values():
            if column.values.type == pa.large_string():
                for row in pc.indices_nonzero(pc.match_substring(column.values, UNDECODED)).to_pylist():
                    cause = (
                        f"column {quote(column.name)} holds bytes that are not valid in the file's encoding."
                    )
                    bad.setdefault(row, BadRow.at(column.where(row), cause, "", 0))
        rows = np.delete(np.arange(count_rows(batch)), list(bad))
        if check:
            some = {name: column.take(rows) for name, column in batch.items()} if bad else batch
            rows = rows[sift(some, check, lambda error, row: bad.update({int(rows[row]): error}))]
        listed = sorted(bad)[: LISTED_SKIPS - len(self._skipped)]
        self._skipped += [SkippedRow(place=bad[row].place, cause=bad[row].cause) for row in listed]
        self._count += len(bad)
        return {name: column.take(rows) for name, column in batch.items()} if bad else batch

    def _run(self, run: Sequence[PlannedFile]) -> Iterator[Batch]:
        done = 0
        for planned in (file for file in run if file.columns):
            file, start = InputFile(planned.path, self._part.options, planned.wanted, planned.span), done
            self._marks.append(marks := _marks_of(file, self._types, planned.format))
            with naming_damage(file.path):
                for as_read in FORMATS[planned.format].load().batches(file, planned.names):
                    batch = marks.settle(_unmarked(_as_asked(as_read, planned), file.options, self._types))
                    if file.rejected:
                        batch, rows = _with_gaps(batch, list(file.rejected))
                        rejected = zip((done + rows).tolist(), file.rejected.values(), strict=True)
                        self._bad = dict(rejected) | self._bad
                        file.rejected.clear()
                    done += count_rows(batch)
                    yield from _bounded(batch)
            path = file.path if file.working_folder is None else None
            details: dict[str, Any] = {"encoding": file.text.found} | file.found
            self._spaced |= details.pop("spaced", False)
            self._files.append(FileReading(path=path, format=planned.format, rows=done - start, **details))


def read_objects(
    source: str, objects: list[dict[str, Any]], options: ReadOptions, types: Mapping[str, ColumnType]
) -> Batch:
    """The columns of `types`, as a JSON file of these objects would give them. A message names `source`."""
    from .formats.jsonl import columns_of

    file, places = InputFile(source, options), numbered(0, len(objects))
    batch = columns_of(file, objects, Column("", pa.nulls(len(places)), source, places), list(types))
    batch = _unmarked(batch, options, types)
    numbers = {
        name: batch[name] for name, column_type in types.items() if column_type.kind not in ("text", "list")
    }
    return batch | _marks_of(file, types, "json").settle(numbers) if numbers else batch


def _marks_of(file: InputFile, types: Mapping[str, ColumnType], format: str) -> FileMarks:
    return FileMarks(file.options.decimal_mark, file.options.thousands, types, format not in ("csv", "tsv"))


def _unmarked(batch: Batch, options: ReadOptions, types: Mapping[str, ColumnType]) -> Batch:
    """The batch with null in place of each cell that `na_values` names, in the options or in the fit."""
    marks = {name: gap_marks(options, name) + getattr(types.get(name), "na_values", ()) for name in batch}
    return batch | {
        name: dataclasses.replace(column, values=without_marks(column.values, marks[name]))
        for name, column in batch.items()
        if marks[name]
    }


def _describe(run: Sequence[PlannedFile]) -> str:
    first = run[0].source if run else "an empty part"
    return first + (f" (with {len(run) - 1} more files)" if len(run) > 1 else "")


def _as_asked(as_read: Batch, planned: PlannedFile) -> Batch:
    batch, first = {}, as_read[planned.names[0]]
    for asked, name in planned.columns.items():
        if (column := as_read.get(name)) is None:
            value = pa.scalar(partition_of(planned.path)[name], pa.large_string())
            column = Column(
                asked, pa.repeat(value, len(first)), planned.path, first.positions, first.unit, True
            )
        batch[asked] = column if column.name == asked else dataclasses.replace(column, name=asked)
    return batch


def _with_gaps(batch: Batch, absent: list[int]) -> tuple[Batch, np.ndarray]:
    """The batch with a row of nulls at each of some positions, and which rows those are."""
    present = next(iter(batch.values())).positions
    positions = np.union1d(present, absent)
    rows = pa.array(np.searchsorted(present, positions), mask=np.isin(positions, absent))
    filled = {
        n: dataclasses.replace(c, values=c.values.take(rows), positions=positions) for n, c in batch.items()
    }
    return filled, np.searchsorted(positions, absent)


def _bounded(batch: Batch) -> Iterator[Batch]:
    rows, sizes = count_rows(batch), [column.values.nbytes for column in batch.values()]
    for column, size in zip(batch.values(), sizes, strict=True):
        if size > limits.CELL_BYTES and is_text(column.values.type):
            long = to_numpy(pc.binary_length(column.values), 0) > limits.CELL_BYTES
            if long.any():
                refuse_long(column.where(int(long.argmax())), f"the cell of column {quote(column.name)}")
    pieces = max(-(-rows // BATCH_ROWS), sum(sizes) // batch_bytes(len(batch)), 1)
    step = max(-(-rows // pieces), 1)
    for start in range(0, rows, step):
        yield cut(batch, start, start + step)

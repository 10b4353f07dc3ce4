"""The input as pieces: Arrow files of a few megabytes, whose rows of each split become one shard.

Cells are parsed once, here, and small files share a piece. Any worker can take any piece in a later pass.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.alignment import count_rows, cut, merged
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.kept import common_type, type_of
from sparsefx.components.columns.marks import Marks, with_marks
from sparsefx.components.columns.staging import as_batch, read_arrow, save_batch
from sparsefx.components.features.base import Feature
from sparsefx.components.features.context import FOLD_KEY, Context, Rows, types_of
from sparsefx.components.features.joins import Joins, matched
from sparsefx.components.io import files
from sparsefx.components.io.paths import source_files
from sparsefx.components.io.streams import BATCH_ROWS, batch_bytes
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.sources.dividing import Survey, divided, joined, survey
from sparsefx.components.sources.plan import Part, PartReader
from sparsefx.components.sources.row_keys import ROW_KEY, RowKeys
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings, quote, warn
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import Json, from_json, record, to_json

from .input import Input
from .notations import Notations
from .splitting import ByStratum, Splitter

PIECE_BYTES = 64 << 20
"""The most that the features of a piece may grow to, as images, padded ids and n-grams do."""

_RUN_BYTES, _FILE_BYTES = 4 << 20, 16 << 10
"""The most that one worker takes of small files, and what opening one counts for."""

_SPLIT = "\0split"
"""The first column of a piece, which has the splitter's keys."""


@dataclasses.dataclass(frozen=True)
class Piece:
    """The rows of one split in a piece's file."""

    split: str
    path: str
    rows: int
    """How many rows it has. With `rows_before` this is an estimate, and there may be none."""
    splitter: Splitter | None = None
    rows_before: int = 0
    """Where several workers read one file: its rows that the others read before, which the keys lack."""

    def load(self) -> Batch:
        rows = read_arrow(self.path)
        if self.splitter:
            assigned = self.splitter.assign(rows.column(0).to_numpy(), self.rows_before)
            is_ours = assigned == list(self.splitter.splits).index(self.split)
            rows = rows if is_ours.all() else rows.take(np.flatnonzero(is_ours))
        batch = as_batch(rows)
        if (keys := batch.pop(FOLD_KEY, None)) and self.split == "train":
            whole = pa.array(keys.values.to_numpy() + np.uint64(self.rows_before))
            batch[FOLD_KEY] = dataclasses.replace(keys, values=whole)
        return batch


@record
class _Saved:
    path: str
    rows: dict[str, int]
    """How many rows each split has in the piece."""
    scans: dict[str, Json]
    kept: dict[str, str]
    measures: list[tuple[str, tuple[str, str]]]
    """The `measure` of each parsed column that has one, with its name."""


@record
class _Read:
    saved: list[_Saved]
    readings: list[Reading]
    """How each part was read."""
    marks: list[Marks]


@dataclasses.dataclass(frozen=True)
class Staged:
    pieces: list[Piece]
    """The pieces of `train` come first, and then the other splits' by name."""
    reading: Reading
    scans: dict[str, list[Any]]
    kept: dict[str, str]
    """For each column under `keep`, the type that holds all of its rows."""
    written: Notations


@dataclasses.dataclass(frozen=True)
class Staging:
    """The pass that reads the input, in the order of its rows, and has each feature scan its columns."""

    features: Sequence[tuple[Feature, Context]]
    keep: Sequence[str]
    groups: Sequence[str] = ()
    """Other columns whose cells the pieces must have."""
    splitter: Splitter | None = None
    keys: RowKeys | None = None
    joins: Joins = dataclasses.field(default_factory=Joins)
    has_folds: bool = False

    def run(self, given: Input, runner: Runner) -> Staged:
        progress.listener().phase_started("reading", None)
        splits, wholes = [split for split, _ in given.parts], [part for _, part in given.parts]
        if isinstance(self.splitter, ByStratum):  # A row's split depends on all before it in its file.
            groups = [[part] for part in wholes]
        else:
            groups = divided(wholes, lambda ranges: runner.map("Survey", ranges, survey, Survey))
        parts = [(split, part) for split, group in zip(splits, groups, strict=True) for part in group]
        jobs = [(files.join(runner.scratch, "pieces", str(i)), *run) for i, run in enumerate(runs_of(parts))]
        read = runner.map("Read", jobs, functools.partial(self._read, self._types(parts)), _Read)
        waiting = (reading for run in read for reading in run.readings)
        readings = [joined(list(itertools.islice(waiting, len(group)))) for group in groups]
        reading, saved = Reading.of(readings), [piece for run in read for piece in run.saved]
        if self.keys and self.splitter:
            self.keys.refuse_shared_names(reading.files)
        filled = {split for (_, split, _), run in zip(jobs, read, strict=True) if run.saved}
        if split := min(given.sources.keys() - filled, default=None):
            lost = Reading.of(
                [of_part for name, of_part in zip(splits, readings, strict=True) if name == split]
            )
            where = next(iter(source_files(given.sources[split])), "its source")
            where = "data in memory" if lost.files and not lost.files[0].path else where
            fix = f"It {lost.warning()}" if lost.skipped else "Name a file with data."
            raise SparsefxValueError(f"split {quote(split)} is empty: {where} has no rows.\n  {fix}")
        scans = {
            context.name: [from_json(feature.scan_type, piece.scans[context.name]) for piece in saved]
            for feature, context in self.features
        }
        if reading.skipped:
            warn(reading.warning())
        pieces = self._pieces(read, [run for _, _, run in jobs])
        return Staged(
            sorted(pieces, key=lambda piece: (piece.split != "train", piece.split)),
            reading,
            scans,
            {name: common_type(name, (piece.kept[name] for piece in saved)) for name in self.keep},
            Notations.of(
                (marks for run in read for marks in run.marks),
                (measure for piece in saved for measure in piece.measures),
            ),
        )

    def _types(self, parts: Sequence[tuple[str, Part]]) -> dict[str, ColumnType]:
        """Workers read the parts at once, so a fit first looks at the marks with which `train` begins."""
        types = types_of(context.inputs for _, context in self.features)
        is_fitted = any(column_type.unit is not None for column_type in types.values())
        first = parts[0][1] if len(parts) > 1 and not is_fitted else None
        if not first or not any(file.format in ("csv", "tsv") for run in first.runs for file in run):
            return types
        with collecting_warnings():  # The pass itself gives the same warnings.
            next((reader := PartReader(first, types=types)).batches(), None)
        shown = {marks.column: [marks] for marks in reader.marks}
        return {name: with_marks(column_type, shown.get(name, ())) for name, column_type in types.items()}

    def _pieces(self, read: Sequence[_Read], runs: Sequence[list[Part]]) -> Iterator[Piece]:
        """The saved pieces by split. Each span of a divided file is a run, after those before it."""
        before = 0
        for run, (part, *_) in zip(read, runs, strict=True):
            for saved in run.saved:
                for split, rows in saved.rows.items():
                    if rows or before:
                        yield Piece(split, saved.path, rows, self.splitter, before)
            span = part.only_file.span if part.only_file and self.keys else None
            before = before + run.readings[0].files[0].rows if span and not span.is_last else 0

    def _read(self, types: Mapping[str, ColumnType], job: tuple[str, str, list[Part]]) -> _Read:
        prefix, split, parts = job
        saved, readers = list[_Saved](), [PartReader(part, self.keys, types) for part in parts]
        batches = itertools.chain.from_iterable(reader.batches(self._check) for reader in readers)
        for whole in merged(batches, BATCH_ROWS, batch_bytes(len(types))):
            for with_tables in map(self.joins.added, _bounded(whole, [self.joins.memory(whole)])):
                for batch in _bounded(
                    with_tables, [context.inputs.memory(with_tables) for _, context in self.features]
                ):
                    saved.append(self._save(batch, split, f"{prefix}-{len(saved)}"))
            progress.listener().advanced(count_rows(whole))
        marks = [marks for reader in readers for marks in reader.marks]
        return _Read(saved=saved, readings=[reader.reading for reader in readers], marks=marks)

    def _check(self, cells: Batch) -> None:
        self._scan(batch := self.joins.added(cells), skips=True)
        if self.splitter:
            self.splitter.keys(batch)

    def _scan(self, batch: Batch, **details: Any) -> dict[str, Json]:
        """Adds the typed columns to `batch`."""
        return {
            context.name: to_json(feature.scan(Rows(batch, context, **details)))
            for feature, context in self.features
        }

    def _save(self, cells: Batch, split: str, path: str) -> _Saved:
        batch, rows, in_train = dict(cells), {split: count_rows(cells)}, np.array(split == "train")
        if self.splitter:
            first, keys = next(iter(batch.values())), self.splitter.keys(batch)
            batch = {_SPLIT: Column(_SPLIT, pa.array(keys), first.path, first.positions)} | batch
            assigned = self.splitter.assign(keys, 0)
            rows = {
                name: int((assigned == position).sum()) for position, name in enumerate(self.splitter.splits)
            }
            in_train = assigned == list(self.splitter.splits).index("train")
        if self.has_folds:
            batch[FOLD_KEY] = batch[ROW_KEY if self.keys else _SPLIT]
        scans = self._scan(batch, in_train=in_train)
        types = (item for _, context in self.features for item in context.inputs.columns.items())
        unparsed = {
            *self.keep,
            *self.groups,
            *(name for name, column_type in types if column_type.kind == "text"),
        }
        unparsed |= set(map(matched, self.joins.entries))
        save_batch(
            path, {name: column for name, column in batch.items() if name in unparsed or name not in cells}
        )
        return _Saved(
            path=path,
            rows=rows,
            scans=scans,
            kept={name: type_of(cells[name]) for name in self.keep},
            measures=[(column.name, column.measure) for column in batch.values() if column.measure],
        )


def refuse_empty_splits(splitter: Splitter | None, rows: Iterable[tuple[str, int]]) -> None:
    """`rows` pairs a split with a number of its rows. A split may come several times, or not at all."""
    splits, counts = zip(*rows, strict=True)
    if splitter and (empty := set(splitter.splits).difference(splits)):
        raise SparsefxValueError(f"split {quote(min(empty))} is empty: {splitter.why_empty(sum(counts))}")


def runs_of(parts: list[tuple[str, Part]]) -> Iterator[tuple[str, list[Part]]]:
    """Neighbours of one split that one worker reads, since each alone would make a small piece."""
    alone = [file.path if (file := part.only_file) and not file.span else None for _, part in parts]
    paths = [path for path in alone if path]
    sizes = dict(zip(paths, files.for_each(_cost_of, paths), strict=True))
    held, total = list[Part](), 0
    for number, ((split, part), path) in enumerate(zip(parts, alone, strict=True)):
        size = sizes[path] if path else _RUN_BYTES
        if held and (total + size > _RUN_BYTES or split != parts[number - 1][0]):
            yield parts[number - 1][0], held
            held, total = [], 0
        held, total = [*held, part], total + size
    if held:
        yield parts[-1][0], held


def _cost_of(path: str) -> int:
    return _RUN_BYTES if files.is_dir(path) else files.size(path) + _FILE_BYTES


def _bounded(batch: Batch, growths: Sequence[Any]) -> Iterator[Batch]:
    """Cuts a batch into parts that grow to at most `PIECE_BYTES`. `growths` are bytes for each row."""
    rows, start = count_rows(batch), 0
    ends = np.cumsum(sum(growths, np.ones(rows, np.int64)))
    while start < rows:
        room = PIECE_BYTES + (ends[start - 1] if start else 0)
        stop = max(int(np.searchsorted(ends, room, "right")), start + 1)
        yield cut(batch, start, stop)
        start = stop

"""The rows that an exported model is asked about, from any source, in batches."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsefx.components.columns.arrays import is_list
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.kept import EMPTY, NESTED, common_type, kept_table, type_of
from sparsefx.components.config.loading import expand_source, read_for, write_source
from sparsefx.components.config.model import Patterns
from sparsefx.components.config.working import spill_folder
from sparsefx.components.io.paths import Source
from sparsefx.components.options import Options
from sparsefx.components.sources.formats import is_data_file
from sparsefx.components.sources.input_file import absent_keys, matching
from sparsefx.components.sources.options import ReadOptions, RequestReadOptions, advising_read
from sparsefx.components.sources.plan import Part, PartReader, column_names, plan_source
from sparsefx.components.sources.row_keys import RowKeys
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings, quote, warn
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import record

from .description import Description


@dataclasses.dataclass(frozen=True)
class FileName:
    """A path, a glob or a URL, marked so that it is not mistaken for a text to predict on."""

    name: str

    def __fspath__(self) -> str:
        return self.name


class _Given(Options):
    data: Patterns


@record
class Kept:
    """The types of the columns that are kept beside the answers. They add up over batches and workers."""

    types: dict[str, str]
    with_gaps: tuple[str, ...] = ()
    lists: str = pa.schema([]).serialize().hex().decode()
    """The schema of the columns of lists, in hexadecimal, since Arrow cannot parse such a type's name."""

    @classmethod
    def of(cls, batch: Batch) -> "Kept":
        def has_gaps(column: Column) -> bool:
            cells = column.values
            return cells.null_count > 0 or (column.untyped and not pc.min(pc.binary_length(cells)).as_py())

        types = {name: type_of(column) for name, column in batch.items()}
        lists = pa.schema({n: _lists(batch[n].values).type for n in types if types[n] == NESTED})
        with_gaps = tuple(name for name, column in batch.items() if has_gaps(column))
        return cls(types=types, with_gaps=with_gaps, lists=lists.serialize().hex().decode())

    def __add__(self, other: "Kept") -> "Kept":
        types = {
            name: common_type(name, [type_name, other.types[name]]) for name, type_name in self.types.items()
        }
        lists = self._schema
        for field in other._schema:
            try:
                lists = pa.unify_schemas([lists, pa.schema([field])], promote_options="permissive")
            except pa.ArrowException:
                raise SparsefxValueError(
                    f"keep: column {quote(field.name)} has lists of several types.\n  Save them one way."
                ) from None
        with_gaps = tuple(sorted({*self.with_gaps, *other.with_gaps}))
        return Kept(types=types, with_gaps=with_gaps, lists=lists.serialize().hex().decode())

    @property
    def _schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.lists)))

    def table(self, batch: Batch) -> pa.Table:
        table = kept_table(batch, self.types)
        for field in self._schema:
            values = _lists(table[field.name].combine_chunks()).cast(field.type)
            table = table.set_column(table.column_names.index(field.name), field, values)
        return table


def _lists(values: pa.Array) -> pa.Array:
    """Gives lists without any item the null type. A reader guesses text, where other batches have numbers."""
    is_void = is_list(values.type) and (items := values.flatten()).null_count == len(items)
    return pa.array(values.to_pylist(), pa.large_list(pa.null())) if is_void else values


@dataclasses.dataclass
class NewRows:
    source: Source
    read: ReadOptions
    share: Sequence[Part] = ()
    """The parts that one of several workers reads, in place of the whole source."""
    readings: list[Reading] = dataclasses.field(default_factory=list)
    """How a share's parts were read, once its batches have ended."""
    keys: RowKeys | None = None
    """Set where the batches need the keys by which `split` divides rows."""

    def parts(self, columns: Sequence[str]) -> list[Part]:
        columns = list(dict.fromkeys(columns))
        return [part.only(columns) for part in self.share] or plan_source(self.source, self.read, columns)

    def batches(
        self,
        columns: Sequence[str],
        check: Callable[[Batch], object] | None = None,
        types: Mapping[str, ColumnType] = {},
    ) -> Iterator[Batch]:
        readings = []
        for part in self.parts(columns):
            yield from (reader := PartReader(part, self.keys, types)).batches(check)
            readings.append(reader.reading)
        self.note(readings)

    def note(self, readings: list[Reading]) -> None:
        """Warns once of all skipped rows. A worker only stores its readings, to be added up later."""
        if self.share:
            self.readings = readings
        elif (reading := Reading.of(readings)).skipped:
            warn(reading.warning())

    def kept_columns(self, asked: Sequence[str] | None, fitted: Mapping[str, str]) -> Kept:
        """The columns to keep, before any row is read: those `asked` for, or else the `fitted` ones."""
        if asked is None:
            names = column_names(self.source, self.read) if fitted else []
            asked = [name for name in fitted if matching(name, names)]
            for name in fitted.keys() - set(asked):
                warn(f"keep: the data has no column {quote(name)}, so it is not kept.")
        return Kept(types={name: fitted.get(name, EMPTY) for name in asked})

    def kept_types(self, kept: Kept) -> Kept:
        """Reads the kept columns through, to find the types that hold all of their rows."""
        with collecting_warnings():  # The pass that predicts gives the same warnings.
            return sum(map(Kept.of, self.batches(list(kept.types)) if kept.types else ()), kept)


@contextlib.contextmanager
def new_rows(
    data: Any,
    description: Description,
    columns: Sequence[str],
    needed: Sequence[str] = (),
    optional: Sequence[str] = (),
    read: Mapping[str, Any] | None = None,
    shared: str | None = None,
) -> Iterator[NewRows]:
    """The model reads `columns`. The data must also have those `needed`, and may have the `optional` ones.

    `read` is as `predict` takes it, and `shared` is a folder that remote workers can reach.
    """
    options = RequestReadOptions.parse(read_for(data, description.read, read), "read")
    needed, optional = [*columns, *needed], [*optional]
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        data = _by_column(data, needed, optional)
    data = _named(data, columns, description.positions)
    with spill_folder(data, shared) as spill, advising_read():
        given = _Given.parse({"data": write_source(data, spill, needed, optional)})
        yield NewRows(expand_source(given.data), options)


def _by_column(rows: Sequence[Mapping[Any, Any]], needed: list[str], optional: list[str]) -> dict[str, Any]:
    """Rows as columns, with gaps for absent keys. They are tuples, since a list of strings may name files."""
    keys = [key for key in {key: None for row in rows for key in row} if isinstance(key, str)]
    present = [key for name in [*needed, *optional] for key in matching(name, keys)]
    names = present + absent_keys("data in memory", needed, keys)
    return {name: tuple(row.get(name) for row in rows) for name in names}


def _named(data: Any, columns: Sequence[str], positions: Mapping[str, int] | None) -> Any:
    """Gives the model's column names to data that has none, such as a list of texts."""
    if isinstance(data, str | os.PathLike | Mapping) or _are_files(data):
        return data
    names = getattr(data, "column_names", getattr(data, "columns", ()))
    if any(isinstance(name, str) for name in names):
        return data
    if positions and not scipy.sparse.issparse(data):
        cells = np.asarray(data, object)
        if cells.ndim == 2 and cells.shape[1] > max(positions.values()):
            return {name: cells[:, position] for name, position in positions.items()}
    if len(columns) > 1:
        return data
    if hasattr(data, "columns"):
        return {columns[0]: data.to_numpy()}
    return {columns[0]: tuple(data) if isinstance(data, list) else data}


def _are_files(data: Any) -> bool:
    def is_file(item: Any) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike)
        return is_data_file(item) or os.path.exists(item)

    return isinstance(data, list | tuple) and len(data) > 0 and all(map(is_file, data))

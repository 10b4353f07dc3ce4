"""The rows that an exported model is asked about, from any source, in batches."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.kept import EMPTY, common_type, type_of
from sparsefx.components.config.loading import expand_source, read_for, write_source
from sparsefx.components.config.model import Patterns
from sparsefx.components.io.paths import Source
from sparsefx.components.io.scratch import scratch_folder
from sparsefx.components.options import Options
from sparsefx.components.sources.formats import is_data_file
from sparsefx.components.sources.input_file import absent_keys, matching
from sparsefx.components.sources.options import ReadOptions, RequestReadOptions, advising_read
from sparsefx.components.sources.plan import PartReader, column_names, plan_source
from sparsefx.schemas.errors import collecting_warnings, quote, warn
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.reading import Reading

from .description import Description


@dataclasses.dataclass(frozen=True)
class FileName:
    """A path, a glob or a URL that cannot be taken for a text."""

    name: str

    def __fspath__(self) -> str:
        return self.name


class _Given(Options):
    data: Patterns


@dataclasses.dataclass(frozen=True)
class NewRows:
    source: Source
    read: ReadOptions

    def batches(
        self,
        columns: Sequence[str],
        check: Callable[[Batch], object] | None = None,
        types: Mapping[str, ColumnType] = {},
    ) -> Iterator[Batch]:
        readings = []
        for part in plan_source(self.source, self.read, list(dict.fromkeys(columns))):
            yield from (reader := PartReader(part, types=types)).batches(check)
            readings.append(reader.reading)
        if (reading := Reading.of(readings)).skipped:
            warn(reading.warning())

    def kept_types(self, asked: Sequence[str] | None, fitted: Mapping[str, str]) -> dict[str, str]:
        """For the columns `asked`, or else the `fitted` ones, the type that holds all rows. It reads them."""
        if asked is None:
            names = column_names(self.source, self.read) if fitted else []
            asked = [name for name in fitted if matching(name, names)]
            for name in fitted.keys() - set(asked):
                warn(f"keep: the data has no column {quote(name)}, so it is not kept.")
        types = {name: fitted.get(name, EMPTY) for name in asked}
        with collecting_warnings():  # The pass that predicts gives them.
            for batch in self.batches(asked) if asked else ():
                types = {
                    name: common_type(name, [kind, type_of(batch[name])]) for name, kind in types.items()
                }
        return types


@contextlib.contextmanager
def new_rows(
    data: Any,
    description: Description,
    columns: Sequence[str],
    keep: Sequence[str] | None = None,
    read: Mapping[str, Any] | None = None,
) -> Iterator[NewRows]:
    """`columns` are those that the model reads. `keep` and `read` are as `predict` takes them."""
    options = RequestReadOptions.parse(read_for(data, description.read, read), "read")
    needed, optional = [*columns, *(keep or ())], [*description.kept] if keep is None else []
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        data = _by_column(data, needed, optional)
    with scratch_folder() as spill, advising_read():
        source = write_source(_named(data, columns, description.positions), spill, needed, optional)
        given = _Given.parse({"data": source})
        yield NewRows(expand_source(given.data), options)


def _by_column(rows: Sequence[Mapping[Any, Any]], needed: list[str], optional: list[str]) -> dict[str, Any]:
    """An absent key is a gap. The columns are tuples, since a list of strings may name files."""
    keys = [key for key in {key: None for row in rows for key in row} if isinstance(key, str)]
    present = [key for name in [*needed, *optional] for key in matching(name, keys)]
    names = present + absent_keys("data in memory", needed, keys)
    return {name: tuple(row.get(name) for row in rows) for name in names}


def _named(data: Any, columns: Sequence[str], positions: Mapping[str, int] | None) -> Any:
    """Data without column names, such as a list of texts, under the model's."""
    if isinstance(data, str | os.PathLike | Mapping) or _are_files(data):
        return data
    names = getattr(data, "column_names", getattr(data, "columns", ()))
    if any(isinstance(name, str) for name in names):
        return data
    if positions and not scipy.sparse.issparse(data):
        cells = np.asarray(data, object)
        if cells.ndim == 2 and cells.shape[1] > max(positions.values()):
            return {name: cells[:, at] for name, at in positions.items()}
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

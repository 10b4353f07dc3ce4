"""What a feature gets to work with: its typed columns, and its files."""

import collections
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import is_number, is_text, to_numpy
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.types import parse, parse_plain
from sparsefx.components.io import files
from sparsefx.components.records.vocabulary import read_terms, write_terms
from sparsefx.components.text.counting import TermCounts
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.record import Json

T = TypeVar("T")

FOLD_KEY = "$fold_key"
"""A column of `train`, with a number that is the same on any runner, and for the rows of one `split_by`."""

_loading = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What a feature reads."""

    columns: Mapping[str, ColumnType]
    fix: str = ""
    """How to mend a cell that its type refuses. `{}` stands for the feature."""
    no_label: int | None = None
    """The integer that a row of new data gets if this label is a gap. None if a gap is not allowed."""
    fills_gaps: bool = False
    """Whether a gap gets a value, so that it is no row without a label."""
    features: Sequence[str] = ()
    """The other features that it is computed from."""
    label: str | None = None
    """The label that it is fitted on. In `train`, `encode` then gets that label's raw rows and `FOLD_KEY`."""
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By option, the files that encoding reads. The output keeps a copy of each, for new data."""
    row_bytes: int = 0
    growth: float = 0
    """What a row takes in memory beyond its cells: so many bytes, and so many for each byte of its text."""

    def memory(self, batch: Batch) -> Any:
        """For each row, or for all alike. It bounds the rows of a shard."""
        texts = (batch[name].values for name in self.columns if self.growth)
        sizes = (to_numpy(pc.binary_length(cells), 0) for cells in texts if is_text(cells.type))
        return np.int64(self.row_bytes + self.growth * sum(sizes))


def types_of(inputs: Iterable[Inputs]) -> dict[str, ColumnType]:
    """One type for each column. If features differ, the type of numbers wins, since it holds the marks."""
    types = [item for of_feature in inputs for item in of_feature.columns.items()]
    return dict(sorted(types, key=lambda item: item[1].kind == "number"))


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A feature as the result that a run extends has it."""

    layout: Json
    terms: list[str]
    """Its vocabulary, if it has one."""


@dataclasses.dataclass
class Context:
    name: str
    folder: str
    """Holds `vocabulary/`, `embeddings/` and `assets/`."""
    inputs: Inputs
    new_label: bool = False
    """Whether only labels read it, and the data is new, so that an empty cell is an unlabelled row."""
    parts: Sequence[Any] = ()
    """The `features` of its inputs, fitted."""
    earlier: Earlier | None = None
    """For `fit`: the ids that must keep their meaning. Workers do not get it."""
    label: Any = None
    """The `label` of its inputs, fitted, where the data has it."""
    sharers: Sequence[Any] = ()
    """For `fit`: the features that take its ids."""
    _loaded: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "earlier": None, "_loaded": {}}

    def once(self, key: str, load: Callable[[], T]) -> T:
        """What `load` gives, kept for this worker's later batches."""
        if key not in self._loaded:
            with _loading:
                if key not in self._loaded:
                    self._loaded[key] = load()
        return self._loaded[key]

    @property
    def where(self) -> str:
        return f"feature {quote(self.name)}"

    @property
    def no_label(self) -> int | None:
        """`Inputs.no_label`, if this is a label of new data."""
        return self.inputs.no_label if self.new_label else None

    @property
    def vocabulary_path(self) -> str:
        return files.join(self.folder, "vocabulary", f"{self.name}.txt")

    @property
    def vocabulary(self) -> pa.LargeStringArray:
        return self.terms_at(self.vocabulary_path)

    def terms_at(self, path: str) -> pa.LargeStringArray:
        return self.once(path, lambda: pa.array(read_terms(path), pa.large_string()))

    def write_vocabulary(self, terms: Iterable[str]) -> None:
        write_terms(self.vocabulary_path, terms)

    def asset_path(self, key: str, original: str) -> str:
        return files.join(self.folder, "assets", self.name, key + os.path.splitext(original)[1])


@dataclasses.dataclass(frozen=True)
class Rows:
    """A batch as one feature sees it."""

    batch: Batch
    context: Context
    counts: TermCounts | None = None
    """What the feature's `VocabularyFit` counted in these rows, if it did."""
    parts: Sequence[Any] = ()
    """The raw rows of the features that it is computed from, or of its label."""
    skips: bool = False
    """Whether this scan only looks for the rows that `bad_rows: skip` leaves out."""
    in_train: Any = True
    """For a scan: which rows are those of `train`, or whether all are."""

    @property
    def columns(self) -> dict[str, Column]:
        """The feature's columns by name, each parsed in its type."""
        inputs, where = self.context.inputs, self.context.where
        fix = inputs.fix.format(where)
        _parse_together(self.batch, inputs.columns)
        return {
            name: typed(self.batch, name, column_type, fix, where)
            for name, column_type in inputs.columns.items()
        }

    @property
    def column(self) -> Column:
        return next(iter(self.columns.values()))

    def read_as(self, inputs: Inputs) -> "Rows":
        return Rows(self.batch, dataclasses.replace(self.context, inputs=inputs), in_train=self.in_train)


def typed(batch: Batch, name: str, column_type: ColumnType, fix: str, reader: str) -> Column:
    """A column parsed in a type. The batch keeps the result, so that it is parsed only once."""
    if column_type.kind == "text":
        return parse(batch[name], column_type, fix)
    if (key := _key(name, column_type)) not in batch:
        batch[key] = parse(batch[name], column_type, fix, reader)
    return batch[key]


def _key(name: str, column_type: ColumnType) -> str:
    # What a fit adds to a type is what these cells showed, so they need not be parsed again for it.
    return "\0".join(
        map(
            str,
            (
                name,
                column_type.kind,
                column_type.gaps,
                column_type.format,
                column_type.last_year,
                column_type.timezone,
                column_type.separator,
            ),
        )
    )


def _parse_together(batch: Batch, types: Mapping[str, ColumnType]) -> None:
    """Adds the typed form of like columns of plain numbers. `typed` then parses or refuses the others."""
    alike = collections.defaultdict(list)
    for name, column_type in types.items():
        is_open = (
            column_type.kind == "number" and not column_type.unit and _key(name, column_type) not in batch
        )
        if is_open and ((cells := batch[name].values.type) == pa.large_string() or is_number(cells)):
            alike[cells, batch[name].decimal].append(name)
    for names in (names for names in alike.values() if len(names) > 1):
        for index, column in parse_plain([batch[name] for name in names]):
            if not column.values.null_count or types[names[index]].gaps in ("any", "words"):
                batch[_key(names[index], types[names[index]])] = column


def refuse_change(where: str, problem: str) -> NoReturn:
    raise SparsefxValueError(
        f"{where}: `extends` cannot keep its ids, since {problem}.\n"
        "  Change that back, give it a new name, or leave out `extends` and train a new model."
    )


def refuse_empty_column(context: Context) -> NoReturn:
    (column,) = context.inputs.columns
    raise SparsefxValueError(
        f"{context.where}: column {quote(column)} is empty in every row.\n  Leave it out."
    )

"""A model's outputs as a table, beside the kept columns.

With many classes a call of the model takes few rows, and Arrow and Parquet spend on each column of each
table. So scores stay matrices until a run of calls is long enough to make one table of.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.columns.alignment import count_rows
from sparsefx.components.columns.arrays import nest, offsets_of
from sparsefx.components.columns.entries import entries_of
from sparsefx.components.lazy import Tensors
from sparsefx.schemas.errors import SparsefxValueError

from .description import Target
from .exported import ExportedModel
from .new_rows import Kept, NewRows

TABLE_ROWS, OTHER_BYTES = 1 << 16, 32 << 20
"""The most that one table holds: in rows, and in bytes of all but its scores."""

Answers = dict[str | tuple[str, ...], Any]
"""An Arrow array under its column's name, or a matrix under the tuple of its columns' names."""


NO_ROWS = "the data has no rows.\n  Name a file with data."


class NoRows(SparsefxValueError):
    """There is nothing to predict, which is no mistake in one worker's share."""


def predictions(
    model: ExportedModel, rows: NewRows, kept: Kept, top_k: int | None, score_bytes: int
) -> Iterator[pa.Table]:
    """The model's answers as one or more tables of one schema, each with up to `score_bytes` of scores."""
    targets = model.description.targets
    readers = [_TargetReader(target, top_k) for target in targets]
    run: _Run | None = None
    for batch, outputs in model.answer(rows, kept.types):
        answers = {} if targets else _features(outputs["features"])
        for reader in readers:
            answers |= reader.read(outputs)
        if run and not run.has_room(count_rows(batch)):
            yield run.table(kept.with_gaps)
            run = None
        run = run or _Run(answers, count_rows(batch), score_bytes)
        run.add(kept.table(batch), answers, count_rows(batch))
    if run is None:
        raise NoRows(NO_ROWS)
    yield run.table(kept.with_gaps)


class _Run:
    """The answers of consecutive calls. Matrices go straight into the memory that the table will have."""

    def __init__(self, first: Answers, rows: int, score_bytes: int) -> None:
        matrices = {names: values for names, values in first.items() if isinstance(names, tuple)}
        row_bytes = sum(values[0].nbytes for values in matrices.values())
        self._room, self._rows, self._bytes = max(min(TABLE_ROWS, score_bytes // (row_bytes + 1)), rows), 0, 0
        self._kept: list[pa.Table] = []
        self._answers: Answers = {names: [] for names in first}
        self._answers |= {names: np.empty((len(names), self._room), x.dtype) for names, x in matrices.items()}

    def has_room(self, rows: int) -> bool:
        return self._rows + rows <= self._room and self._bytes < OTHER_BYTES

    def add(self, kept: pa.Table, answers: Answers, rows: int) -> None:
        self._kept.append(kept)
        self._bytes += kept.nbytes
        for names, values in answers.items():
            if isinstance(names, tuple):
                self._answers[names][:, self._rows : self._rows + rows] = values.T
            else:
                self._answers[names].append(values)
                self._bytes += values.nbytes
        self._rows += rows

    def table(self, with_gaps: Collection[str]) -> pa.Table:
        beside, columns = pa.concat_tables(self._kept), dict[str, Any]()
        for names, values in self._answers.items():
            if isinstance(names, tuple):
                columns |= dict(zip(names, map(pa.array, values[:, : self._rows]), strict=True))
            else:
                columns[names] = pa.concat_arrays(values)
        renamed = {name: f"kept_{name}" if name in columns else name for name in beside.column_names}
        notes = _for_pandas({renamed[name]: beside[name].type for name in with_gaps})
        return pa.table([*beside.columns, *columns.values()], [*renamed.values(), *columns], metadata=notes)


def _for_pandas(with_gaps: Mapping[str, pa.DataType]) -> dict[str, str] | None:
    """The metadata by which pandas keeps integers that have gaps. Without it, it rounds them to floats."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": str(arrow_type), "metadata": None}
        | {"numpy_type": "UInt64" if arrow_type == pa.uint64() else "Int64"}
        for name, arrow_type in with_gaps.items()
        if pa.types.is_integer(arrow_type)
    ]
    return {"pandas": json.dumps({"index_columns": [], "columns": columns})} if columns else None


class _TargetReader:
    def __init__(self, target: Target, top_k: int | None) -> None:
        self._target, self._top_k = target, top_k
        self._classes = self._typed(target.classes or [])
        self._names = tuple(f"{target.prefix}score_{name}" for name in target.classes or ())

    def _typed(self, names: Any) -> pa.Array:
        return pa.array(names, pa.string()).cast(self._target.class_type)

    def read(self, outputs: Tensors) -> Answers:
        prefix, scores = self._target.prefix, outputs[f"{self._target.prefix}scores"].numpy()
        if self._target.classes is None:
            return _numbered(f"{prefix}score", scores)
        label: Answers = {f"{prefix}label": self._label(outputs[f"{prefix}label"])}
        scores = scores.reshape(len(scores), -1)
        if scores.shape[1] != len(self._classes) or self._target.of_pairs:
            return label | _numbered(f"{prefix}score", scores)
        return label | (self._best(scores, self._top_k) if self._top_k else {self._names: scores})

    def _label(self, names: tf.Tensor) -> pa.Array:
        if not self._target.multi_label:
            return self._typed(names.numpy())
        chosen = tf.where(names != "")
        counts = np.bincount(chosen[:, 0], minlength=len(names))
        return nest(offsets_of(counts), self._classes.take(chosen[:, 1].numpy()))

    def _best(self, scores: np.ndarray, count: int) -> Answers:
        values, ids = (part.numpy() for part in tf.math.top_k(scores, min(count, scores.shape[1])))
        columns: Answers = {}
        for rank in range(ids.shape[1]):
            name = f"{self._target.prefix}top_{rank + 1}"
            columns |= {name: self._classes.take(ids[:, rank]), f"{name}_score": pa.array(values[:, rank])}
        return columns


def _features(features: Any) -> Answers:
    if not isinstance(features, tf.SparseTensor):
        return _numbered("feature", features.numpy())
    entries = entries_of(features, "features")
    return {
        "indices": nest(entries.indptr(), pa.array(entries.axes[1])),
        "values": nest(entries.indptr(), pa.array(entries.values)),
    }


def _numbered(name: str, values: np.ndarray) -> Answers:
    width = (matrix := values.reshape(len(values), -1)).shape[1]
    return {tuple(f"{name}_{i}" for i in range(width)) if width > 1 else (name,): matrix}

"""Features that read a joined table, served from its key. The graph holds the table's columns."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.columns.arrays import numbered, offsets_of
from sparsefx.components.columns.categories import WHOLE_NUMBER
from sparsefx.components.columns.column import Column
from sparsefx.components.features.base import AnyFitted, Serving
from sparsefx.components.features.context import types_of
from sparsefx.components.features.encoding import serving_of
from sparsefx.components.features.joins import Joins
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Spell
from sparsefx.components.runtime.graphs import graph_table
from sparsefx.schemas.layouts import ColumnType, Form
from sparsefx.schemas.manifest import JoinEntry

from .requests import as_form, list_items, padded

_TEXT = Form(shape=[], dtype="string", sparse=False)


def served_by_keys(fields: Iterable[AnyFitted], joins: Joins) -> dict[str, Serving]:
    """Each feature's `serving`, with a key in place of each column that a table brings."""
    fields = list(fields)
    servings = {field.name: serving_of(field) for field in fields}
    forms = {name: form for serving in servings.values() for name, form in serving.inputs.items()}
    graph = _JoinGraph(joins, types_of(field.context.inputs for field in fields))

    def key_form(key: str) -> Form:
        """Where a feature reads the key too, a request has it once, in that feature's form."""
        if key in forms and not forms[key].shape:
            return forms[key]
        are_integers = all(joins.table(join).has_integers for join in joins.entries if join.on == key)
        return dataclasses.replace(_TEXT, dtype="int64") if are_integers else _TEXT

    def by_keys(serving: Serving) -> Serving:
        joined = {name: form for name, form in serving.inputs.items() if name in joins.columns}
        inputs = {name: form for name, form in serving.inputs.items() if name not in joined}
        inputs |= {key: key_form(key) for key in joins.sources_of(list(joined))}
        for name, form in joined.items():
            graph.arrays(name, form)  # A graph that is being traced could not compute them.

        def encode(given: Tensors) -> Tensor:
            return serving.encode(
                {**given, **{name: graph.cells(given, name, form) for name, form in joined.items()}}
            )

        return dataclasses.replace(serving, inputs=inputs, encode=encode) if joined else serving

    return {name: by_keys(serving) for name, serving in servings.items()}


class _JoinGraph:
    """Looks the columns of joined tables up by key, in a graph."""

    def __init__(self, joins: Joins, types: Mapping[str, ColumnType]) -> None:
        self._joins, self._types, self._arrays = joins, types, dict[str, list[np.ndarray]]()
        self._request: Tensors | None = None
        """The columns of the trace in hand. Its features share the lookups in `_matches` and `_cells`."""
        self._matches, self._cells = dict[str, Tensor](), dict[str, Tensor]()

    def arrays(self, name: str, form: Form) -> list[np.ndarray]:
        """A table's column in a request's form, with a last row of gaps for the keys that have no match."""
        if (key := f"{name} {form}") not in self._arrays:
            join = self._joins.columns[name]
            column = self._joins.table(join).columns[name]
            values = pa.concat_arrays([column.values, pa.nulls(1, column.values.type)])
            column = dataclasses.replace(column, values=values, positions=numbered(0, len(values)))
            self._arrays[key] = _as_arrays(column, form, self._types.get(name, ColumnType(kind="text")))
            if join.on in self._joins.columns:
                self.arrays(join.on, _TEXT)
        return self._arrays[key]

    def cells(self, request: Tensors, name: str, form: Form) -> Tensor:
        """A table's column for the keys in `request`, as if the request had brought it."""
        if request is not self._request:
            self._request, self._matches, self._cells = request, {}, {}
        if (key := f"{name} {form}") not in self._cells:
            if (join := self._joins.columns[name]).file not in self._matches:
                self._matches[join.file] = self._rows(request, join)
            tables = list(map(graph_table, self.arrays(name, form)))
            self._cells[key] = _gathered(tables, self._matches[join.file], form)
        return self._cells[key]

    def _rows(self, given: Tensors, join: JoinEntry) -> Tensor:
        keys = self.cells(given, join.on, _TEXT) if join.on in self._joins.columns else given[join.on]
        if keys.dtype.is_floating:
            fractions = tf.strings.as_string(keys, 15 if keys.dtype == tf.float64 else 7, shortest=True)
            keys = tf.where(keys == tf.floor(keys), tf.strings.as_string(keys, 0), fractions)
        spellings = self._joins.table(join).keys
        return spellings.lookup.graph(spellings.in_graph(Spell([WHOLE_NUMBER]).graph(keys)))


def _as_arrays(column: Column, form: Form, column_type: ColumnType) -> list[np.ndarray]:
    """One array for rows of one shape. For lists and sparse rows, the rows' offsets and then their items."""
    if form.shape == [None]:
        return list(list_items(column, form))
    tensor = as_form(column, form, dataclasses.replace(column_type, gaps="any"))
    if not form.sparse:
        return [tensor.numpy()]
    rows, indices = tensor.indices.numpy().T
    return [
        offsets_of(np.bincount(rows, minlength=len(column))),
        indices,
        tensor.values.numpy().astype(form.dtype),
    ]


def _gathered(tables: list[Tensor], rows: Tensor, form: Form) -> Tensor:
    if len(tables) == 1:
        return tf.gather(tables[0], rows)
    offsets, *items = tables
    places = tf.ragged.range(tf.gather(offsets, rows), tf.gather(offsets, rows + 1))
    items = list(map(functools.partial(tf.gather, indices=places.values), items))
    if not form.sparse:
        return padded(places.with_values(items[0]))
    return tf.SparseTensor(
        tf.stack([places.value_rowids(), items[0]], 1), items[1], [places.nrows(), form.shape[0]]
    )

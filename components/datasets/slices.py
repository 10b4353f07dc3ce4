"""Rows in memory as tf.data. Only row numbers are shuffled, and each batch is one gather."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns import entries
from sparsefx.schemas.containers import is_pandas
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.walker import Path

from .nests import DATA, as_tensor, common_length, is_structure, name_path, named_columns
from .reading import Reading
from .records import random_order, unconverted

_UNBATCHED_ROWS, _UNBATCHED_VALUES = 256, 1 << 20


@unconverted
def from_tensor_slices(
    tensors: Any,
    name: str | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tf.data.Dataset:
    """Like `tf.data.Dataset.from_tensor_slices`, but it also takes scipy matrices and lists of sparse rows.

    Args:
        tensors: Tuples and dicts of matrices, arrays, tensors, tables and lists, all with as many rows.
        name: The name of the tf.data operation.
        batch_size: The number of rows in a batch. The last batch may have fewer. `None` gives single rows.
        shuffle: Whether all rows come in a new random order each epoch.
        seed: Makes the shuffled orders the same from run to run.

    Returns:
        A dataset in the structure of `tensors`, in which each sparse matrix is a `tf.SparseTensor`.

    Examples:
        >>> import scipy.sparse
        >>> dataset = from_tensor_slices((scipy.sparse.eye(3, 50), [0, 1, 0]), batch_size=2)
        >>> [(words.shape.as_list(), labels.numpy().tolist()) for words, labels in dataset]
        [([2, 50], [0, 1]), ([1, 50], [0])]
    """
    reading = Reading(batch_size, shuffle, seed)
    tensors = DATA.map(_as_columns, tensors)
    given = {path: leaf for path, leaf in DATA.leaves(tensors) if leaf is not None}
    if any(map(_is_foreign, given.values())):
        return _by_tensorflow(tensors, reading, name)
    leaves = {path: _leaf(leaf, name_path(path, "tensors")) for path, leaf in given.items()}
    rows = common_length({name_path(path, "tensors"): leaf.rows for path, leaf in leaves.items()})
    if not batch_size and not shuffle:
        return _in_order(tensors, leaves, rows, name)
    sparse = {path: leaf for path, leaf in leaves.items() if isinstance(leaf, _SparseLeaf)}
    # `unbatch` refuses to make sparse scalars, and gives all rows of a batch one shape.
    scalars = {path: leaf for path, leaf in sparse.items() if batch_size is None and not leaf.row_shape}
    most = 1 if any(None in leaf.row_shape for leaf in sparse.values()) else _UNBATCHED_ROWS
    row_values = sum(leaf.size for leaf in leaves.values()) // max(rows, 1) + 1
    size = int(batch_size or max(1, min(most, _UNBATCHED_VALUES // row_values)))

    @unconverted
    def gather(ids: tf.Tensor) -> Any:
        taken = {path: ids if path in scalars else leaf.take(ids) for path, leaf in leaves.items()}
        return DATA.map(lambda path, _: taken.get(path), tensors)

    def fetch_scalars(_: tf.Tensor, row: Any) -> Any:
        return DATA.map(lambda path, x: scalars[path].row(x) if path in scalars else x, row)

    dataset = _row_numbers(rows, size, reading).map(gather, tf.data.AUTOTUNE, deterministic=True, name=name)
    if not shuffle:
        return dataset
    dataset = dataset if batch_size else dataset.unbatch()
    if scalars:  # Beside its number, a row reaches the function whole even if it is a tuple.
        dataset = dataset.enumerate().map(unconverted(fetch_scalars))
    return dataset.apply(tf.data.experimental.assert_cardinality(-(-rows // (batch_size or 1))))


def _in_order(tensors: Any, leaves: Mapping[Path, Any], rows: int, name: str | None) -> tf.data.Dataset:
    """Single rows, each of which can be reached by its number, as `global_shuffle` and `at` need it."""
    if all(isinstance(leaf, _DenseLeaf) for leaf in leaves.values()):
        dense = DATA.map(lambda path, _: leaves[path].tensor if path in leaves else None, tensors)
        return tf.data.Dataset.from_tensor_slices(dense, name)

    def of_leaf(leaf: Any) -> tf.data.Dataset:
        if isinstance(leaf, _DenseLeaf):
            return tf.data.Dataset.from_tensor_slices(leaf.tensor)
        return tf.data.Dataset.range(rows).map(unconverted(leaf.row))

    datasets = {path: of_leaf(leaf) for path, leaf in leaves.items()}
    if len(datasets) == len(list(DATA.leaves(tensors))):
        return tf.data.Dataset.zip(DATA.map(lambda path, _: datasets[path], tensors), name=name)

    @unconverted
    def with_nones(*parts: Any) -> Any:
        by_path = dict(zip(datasets, parts, strict=True))
        return DATA.map(lambda path, _: by_path.get(path), tensors)

    return tf.data.Dataset.zip(tuple(datasets.values()), name=name).map(with_nones)


def _row_numbers(rows: int, size: int, reading: Reading) -> tf.data.Dataset:
    starts = tf.data.Dataset.range(0, rows, size)
    if not reading.shuffle:
        return starts.map(unconverted(lambda start: tf.range(start, tf.minimum(start + size, rows))))

    @unconverted
    def epoch(draw: tf.Tensor) -> tf.data.Dataset:
        order = random_order(tf.constant(rows, tf.int64), draw)
        order.set_shape([None])
        return starts.map(unconverted(lambda start: order[start : start + size]))

    return tf.data.Dataset.random(reading.seed, rerandomize_each_iteration=True).take(1).flat_map(epoch)


def _as_columns(path: Path, leaf: Any) -> Any:
    """A table, or a list of records, as a structure of columns, unless TensorFlow makes a matrix of it."""
    if is_pandas(leaf, "DataFrame") and (
        all(dtype.kind in "biuf" for dtype in leaf.dtypes) or _is_tensor_like(leaf.head(100).to_numpy())
    ):
        return leaf
    if (columns := named_columns(leaf)) is not None:
        return columns
    if not isinstance(leaf, list) or not leaf or not is_structure(leaf[0]) or _is_tensor_like(leaf):
        return leaf
    records = [dict(DATA.leaves(record)) for record in leaf]
    if row := next((row for row, record in enumerate(records) if record.keys() != records[0].keys()), None):
        raise SparsefxValueError(
            f"{name_path(path, 'tensors')}, {entries.name_row(row)}, has other parts than the first row.\n"
            "  Give all rows one structure."
        )
    return DATA.map(lambda inner, _: [record[inner] for record in records], leaf[0])


def _is_tensor_like(rows: Any) -> bool:
    first = rows[0] if len(rows) else ()
    if isinstance(first, Mapping) or any(entries.is_sparse(leaf) for _, leaf in DATA.leaves(tuple(first))):
        return False
    try:
        tf.convert_to_tensor(rows)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError):
        return False
    return True


def _is_foreign(leaf: Any) -> bool:
    """Whether only TensorFlow can slice it: a tensor of a graph being traced, a dataset, or a user's type."""
    leaf = leaf[0] if isinstance(leaf, list) and leaf else leaf
    if isinstance(leaf, tf.SparseTensor | tf.RaggedTensor):
        return any(map(tf.is_symbolic_tensor, tf.nest.flatten(leaf, expand_composites=True)))
    custom = hasattr(type(leaf), "__attrs_attrs__") or hasattr(type(leaf), "__tf_flatten__")
    is_composite = isinstance(leaf, tf.data.Dataset | tf.experimental.ExtensionType)
    return custom or is_composite or tf.is_symbolic_tensor(leaf)


def _by_tensorflow(tensors: Any, reading: Reading, name: str | None) -> tf.data.Dataset:
    def convert(path: Path, leaf: Any) -> Any:
        if _is_foreign(leaf):
            return tf.sparse.reorder(leaf) if isinstance(leaf, tf.SparseTensor) else leaf
        what = name_path(path, "tensors")
        return entries.entries_of(leaf, what).to_tensor() if entries.holds_sparse(leaf) else leaf

    dataset = tf.data.Dataset.from_tensor_slices(DATA.map(convert, tensors), name)
    if reading.shuffle:
        dataset = dataset.shuffle(tf.maximum(dataset.cardinality(), 1), reading.seed)
    return dataset.batch(reading.batch_size) if reading.batch_size else dataset


def _leaf(value: Any, what: str) -> "_DenseLeaf | _SparseLeaf":
    if entries.is_sparse_list(value):
        return _SparseLeaf(*entries.stack(list(value), what))
    whole = entries.entries_of(value, what) if entries.is_sparse(value) else as_tensor(value, what)
    if len(whole.shape) == 0:
        raise SparsefxValueError(f"{what} is a scalar, so it has no rows.\n  Give it a leading axis.")
    return _SparseLeaf(whole) if isinstance(whole, entries.Entries) else _DenseLeaf(whole)


class _DenseLeaf:
    """A dense or a ragged tensor."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.rows = tensor.shape[0]
        self.size = getattr(tensor, "flat_values", tensor).shape.num_elements()

    def take(self, ids: tf.Tensor) -> Any:
        return tf.gather(self.tensor, ids)


class _SparseLeaf:
    """Gathers rows of `Entries` in a graph. `shapes` has each row's shape, if the rows came one by one."""

    def __init__(self, whole: entries.Entries, shapes: np.ndarray | None = None) -> None:
        self.rows, self.size = whole.shape[0], len(whole.values)
        self._indptr = tf.constant(whole.indptr(), tf.int64)
        self._indices = tf.constant(whole.axes[1:].T)
        self._values = tf.constant(whole.values)
        even = [shapes is None or (shapes[:, axis] == n).all() for axis, n in enumerate(whole.shape[1:])]
        self.row_shape = [n if same else None for n, same in zip(whole.shape[1:], even, strict=True)]
        self._shapes = None if all(even) else tf.constant(shapes)

    def take(self, ids: tf.Tensor) -> tf.SparseTensor:
        splits, positions = tf.raw_ops.RaggedRange(
            starts=tf.gather(self._indptr, ids),
            limits=tf.gather(self._indptr, ids + 1),
            deltas=tf.constant(1, tf.int64),
        )
        # Counting the rows that have ended is several times quicker than tf.repeat or a search.
        rows = tf.cumsum(tf.scatter_nd(splits[1:, None], tf.ones_like(ids), splits[-1:] + 1))[:-1]
        batch = tf.SparseTensor(
            tf.concat([rows[:, None], tf.gather(self._indices, positions)], axis=1),
            tf.gather(self._values, positions),
            tf.concat([tf.shape(ids, tf.int64), self._shape_of(ids)], axis=0),
        )
        batch.set_shape([None, *self.row_shape])
        return batch

    def row(self, number: tf.Tensor) -> tf.SparseTensor:
        positions = tf.range(self._indptr[number], self._indptr[number + 1])
        row = tf.SparseTensor(
            tf.gather(self._indices, positions),
            tf.gather(self._values, positions),
            self._shape_of(number[None]),
        )
        row.set_shape(self.row_shape)
        return row

    def _shape_of(self, ids: tf.Tensor) -> tf.Tensor:
        if self._shapes is None:
            return tf.constant(self.row_shape, tf.int64)
        return tf.reduce_max(tf.gather(self._shapes, ids), axis=0)

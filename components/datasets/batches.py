"""A split as batches of NumPy arrays and scipy matrices, for the libraries that take no tf.data."""

import dataclasses
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.output import Output, from_output
from sparsefx.schemas.errors import SparsefxValueError

from .final_rows import FinalRows, SparseRows
from .reading import Reading, arranged


@dataclasses.dataclass(frozen=True)
class Batches:
    """What `load_batches` gives. Each iteration is an epoch, and `len` is its number of batches."""

    _rows: FinalRows
    _size: int

    def __len__(self) -> int:
        return -(-self._rows.share.rows // self._size)

    def __iter__(self) -> Iterator[Any]:
        rows, size = self._rows, self._size
        return (
            arranged(
                rows.output, {key: _copied(values[start : start + size]) for key, values in chunk.items()}
            )
            for chunk in rows.epoch(size, rows.options.seed)
            for start in range(0, len(next(iter(chunk.values()))), size)
        )


def _copied(rows: np.ndarray | SparseRows) -> Any:
    """A batch as a copy, which may be written to, and does not keep its whole chunk in memory."""
    if isinstance(rows, np.ndarray):
        return rows.copy()
    if rows.values.dtype != object:
        return rows.to_scipy()
    indices, shape = np.stack([rows.row_numbers(), *rows.axes], 1), np.array([len(rows), *rows.shape])
    return types.SimpleNamespace(indices=indices, values=rows.values.copy(), dense_shape=shape)


def load_batches(
    out: Stored,
    split: str | None = None,
    *,
    batch_size: int,
    shuffle: bool = False,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
) -> Batches:
    """Reads one split of an output folder as batches of NumPy arrays and scipy matrices.

    The batches are those of `load_dataset`, but TensorFlow is not imported. A sparse feature is a CSR matrix,
    or a `coo_array` if it has more than two axes. Strings are arrays of `bytes` objects, and sparse strings
    come as an object with `indices`, `values` and `dense_shape`.

    Args:
        out: An output folder. Under TFX, the artifact `transformed_examples`, or a Trainer's files of it.
        split: The split's name. The default is `train`, or the split that a Trainer's files belong to.
        batch_size: The number of rows in a batch. The last batch may have fewer.
        shuffle: Whether the rows come in a new random order each epoch.
        seed: Makes the shuffled orders the same from run to run.
        shard: `(index, count)`, to read only one worker's share of the rows.

    Returns:
        An iterable of batches. Each iteration over it is one epoch, and `len` gives the number of batches.

    Examples:
        >>> features, labels = next(iter(load_batches("out", batch_size=4)))
        >>> features["words"].format, labels.shape
        ('csr', (4,))
    """
    if batch_size is None:
        raise SparsefxValueError("batch_size is None.\n  Give 1 or more.")
    reading, split = Reading(batch_size, shuffle, seed, shard), split or locate(out).split

    def load(output: Output) -> Batches:
        output.require("transformed rows", "transformed_examples")
        return Batches(FinalRows(output, split, reading), int(batch_size))

    return from_output(out, load)

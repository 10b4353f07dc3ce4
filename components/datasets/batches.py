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
            arranged(rows.output, {key: _copied(values[at : at + size]) for key, values in chunk.items()})
            for chunk in rows.epoch(size, rows.options.seed)
            for at in range(0, len(next(iter(chunk.values()))), size)
        )


def _copied(rows: np.ndarray | SparseRows) -> Any:
    """A batch that is kept holds no more memory than its own, and may be written to."""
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
    """What `load_dataset` yields, as NumPy arrays and scipy's CSR. TensorFlow is not imported.

    Each iteration is an epoch. Strings are arrays of `bytes` objects, and a sparse batch with more than two
    axes is a `coo_array`. Sparse strings come as an object with `indices`, `values` and `dense_shape`.

    Args:
        out: An output folder, the artifact `transformed_examples`, or a Trainer's files of it.
        split: The split's name. By default it is `train`, or the one that a Trainer's files are of.
        batch_size: The rows of a batch, of which the last may be short.
        shuffle: Whether the rows come in a new random order each epoch.
        seed: Makes that series of orders the same from run to run.
        shard: (index, count), for one worker's share of the rows.

    Example:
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

"""A split as one scipy matrix, for the libraries that take no tf.data."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output, from_output
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import Manifest, TensorEntry

from .final_rows import Chunk, FinalRows, SparseRows, ahead
from .reading import Reading, arranged

LOADED_FITS: dict[str, set[str | None]] = {}
"""By folder, the fits whose matrices this process has loaded. An estimator does not remember its own."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns of one feature."""

    name: str
    entry: TensorEntry
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, name: str, entry: TensorEntry, names: Sequence[str] | None) -> Self:
        block = cls(name, entry)
        if entry.dtype == "string" or (None in entry.shape and not block._ids):
            raise SparsefxValueError(
                f"{quote(name)} is {entry}, which no matrix holds.\n"
                "  Make it a `text` or `category` feature, or list its column under `keep`."
            )
        return cls(name, entry, names if names and len(names) == block.width else None)

    @property
    def _ids(self) -> int | None:
        """The number of ids, if the feature's values are ids."""
        entry = self.entry
        is_one_hot = entry.sparse and entry.shape == [entry.ids]
        return entry.ids if entry.dtype == "int64" and not is_one_hot else None

    @property
    def _is_bag(self) -> bool:
        """Whether a row's ids are counted. Otherwise each of its elements has columns of its own."""
        return bool(self._ids) and (self.entry.sparse or self._is_padded)

    @property
    def _is_padded(self) -> bool:
        return self.entry.kind in ("embedding", "sequence")

    @property
    def width(self) -> int:
        return (self._ids or 1) * (1 if self._is_bag else math.prod(filter(None, self.entry.shape)))

    @property
    def dtype(self) -> type:
        return np.float64 if self.entry.dtype in ("int64", "float64") and not self._ids else np.float32

    def column_names(self) -> list[str]:
        if self.names is None and self.width == 1:
            return [self.name]
        return [f"{self.name}={name}" for name in self.names or range(self.width)]

    def matrix(self, batch: np.ndarray | SparseRows) -> scipy.sparse.csr_matrix:
        if isinstance(batch, SparseRows):
            indptr, values, axes = batch.indptr, batch.values, batch.axes
            columns = axes[0] if len(axes) == 1 or self._is_bag else np.ravel_multi_index(axes, batch.shape)
        else:
            cells = batch.reshape(len(batch), -1)
            # Padding is the id 0, and -1 is no id.
            stored = cells >= self._is_padded if self._ids else cells != 0
            if stored.all():
                columns = np.tile(np.arange(cells.shape[1], dtype=np.int32), len(cells))
                indptr, values = np.arange(len(cells) + 1) * cells.shape[1], cells.reshape(-1)
            else:
                indptr, values, columns = offsets_of(stored.sum(axis=1)), cells[stored], np.nonzero(stored)[1]
        if self._ids:
            columns, values = (
                values + (0 if self._is_bag else columns * np.int64(self._ids)),
                np.ones(len(values)),
            )
        matrix = scipy.sparse.csr_matrix((values, columns, indptr), (len(batch), self.width), self.dtype)
        if self._is_bag:
            matrix.sum_duplicates()
        return matrix

    def graph(self, batch: Tensor) -> Tensor:
        """The twin of `matrix`, in float64. Dense numbers stay dense."""
        rows, is_sparse = tf.shape(batch, tf.int64)[0], isinstance(batch, tf.SparseTensor)
        if not self._ids:
            flat = (
                batch
                if len(self.entry.shape) == 1
                else (tf.sparse if is_sparse else tf).reshape(batch, [rows, self.width])
            )
            return tf.cast(flat, tf.float64)
        if is_sparse:
            places = batch.indices[:, 0] * self.width + batch.values
        else:
            cells = tf.reshape(batch, [rows, math.prod(filter(None, self.entry.shape))])
            present = tf.where(cells >= int(self._is_padded))
            steps = np.array([self.width, 0 if self._is_bag else self._ids])
            places = tf.reduce_sum(present * steps, 1) + tf.gather_nd(cells, present)
        places, _, counts = tf.unique_with_counts(tf.sort(places) if self._is_bag else places)
        indices = tf.stack([places // self.width, places % self.width], 1)
        return tf.SparseTensor(indices, tf.cast(counts, tf.float64), [rows, self.width])


def columns_of(manifest: Manifest, names: Mapping[str, Sequence[str] | None]) -> list[Columns]:
    return [Columns.of(name, entry, names.get(name)) for name, entry in manifest.features.items()]


def side_by_side(blocks: Sequence[Columns], chunk: Chunk) -> scipy.sparse.csr_matrix:
    return scipy.sparse.hstack([block.matrix(chunk[f"features/{block.name}"]) for block in blocks], "csr")


@dataclasses.dataclass(frozen=True)
class Matrix:
    """What `load_matrix` gives."""

    X: scipy.sparse.csr_matrix
    """The features side by side, with a column for each id."""
    y: Any
    """An array, or CSR for multi-label data; a dict of those for a list of labels; or None."""
    weights: np.ndarray | None
    """The rows' sample weights, or None if the config has no `weight`."""
    _blocks: Sequence[Columns] = dataclasses.field(repr=False)
    source: str = dataclasses.field(repr=False)
    """The output folder that the matrix came from."""
    fit: str | None = dataclasses.field(repr=False)

    @functools.cached_property
    def feature_names(self) -> list[str]:
        """The names of the columns of `X`, such as `words=card`."""
        return [name for block in self._blocks for name in block.column_names()]


def load_matrix(out: Stored, split: str | None = None) -> Matrix:
    """Reads one split of an output folder into memory as `X` and `y`, for scikit-learn and the like.

    Args:
        out: An output folder. Under TFX, the artifact `transformed_examples`, or a Trainer's files of it.
        split: The split's name. The default is `train`, or the split that a Trainer's files belong to.

    Returns:
        An object with `X`, `y`, `weights` and `feature_names`, in row order. `X` is a CSR matrix of the
            features in the config's order, with ids one-hot. `y` is an array, a CSR matrix for multi-label
            data, or a dict of those for several labels. `y` and `weights` are `None` if the config has none.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> train = load_matrix("out")
        >>> model = LogisticRegression().fit(train.X, train.y, train.weights)
        >>> model.n_features_in_ == len(train.feature_names)
        True
    """
    return from_output(out, lambda output: _load(output, split or locate(out).split))


def _load(output: Output, split: str) -> Matrix:
    output.require("transformed rows", "transformed_examples")
    blocks, fit = columns_of(output.manifest, _column_names(output)), fit_of(output.manifest)
    LOADED_FITS.setdefault(output.root, set()).add(fit)

    def convert(chunk: Chunk) -> tuple[scipy.sparse.csr_matrix, Chunk]:
        rest = {key: chunk[key] for key in chunk if not key.startswith("features/")}
        return side_by_side(blocks, chunk), rest

    parts, others = zip(*ahead(convert, FinalRows(output, split, Reading()).epoch(1)), strict=True)
    whole = arranged(output, {key: _stacked([chunk[key] for chunk in others]) for key in others[0]})
    y, weights = (*whole[1:], None)[:2] if isinstance(whole, tuple) else (None, None)
    return Matrix(scipy.sparse.vstack(parts, "csr"), y, weights, blocks, output.root, fit)


def _stacked(chunks: list[Any]) -> Any:
    if not isinstance(chunks[0], SparseRows):
        return np.concatenate(chunks)
    return scipy.sparse.vstack([chunk.to_scipy() for chunk in chunks], "csr")


def _column_names(output: Output) -> dict[str, Sequence[str] | None]:
    """Each feature's column names. After a user's function, only those of a checked vocabulary are sure."""
    manifest, config = output.manifest, output.manifest.config or {}
    features, names = parse_stored(config.get("features", {})), {}
    with output.on_disk("vocabulary/") as root:
        fitted = fitted_features(features, manifest.layouts or {}, root)
        for name, entry in manifest.features.items():
            is_checked = f"vocabulary/{name}.txt" in manifest.checksums and not entry.vocabulary_outdated
            stands = name in fitted and (is_checked or not config.get("preprocessing_fn"))
            names[name] = fitted[name].column_names() if stands else None
    return names

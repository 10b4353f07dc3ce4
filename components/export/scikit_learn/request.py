"""The columns that a fitted pipeline takes, as far as it shows them without data."""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.sources.formats import MATRIX
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Form

from . import structures, transformers
from .boosters import fitted_columns
from .place import Place
from .table import DENSE_WIDTH, Block, Column, Table

_ON_TEXTS = (transformers.our_vectorizer, transformers.count_vectorizer, transformers.hashing_vectorizer)
_BY_COLUMN = (
    structures.column_transformer,
    transformers.one_hot_encoder,
    transformers.ordinal_encoder,
    transformers.target_encoder,
)


@dataclasses.dataclass
class Request:
    names: list[str]
    """The fitted columns."""
    matrix: Form | None = None
    """Set where they are one matrix."""
    is_positional: bool = False
    is_float32: bool = False
    forms: dict[str, Form] = dataclasses.field(default_factory=dict)
    """The form of each column that the steps have asked for."""

    @classmethod
    def of(cls, root: Place, sample: Any) -> "Request":
        if (first := next(structures.steps_in(root), None)) is None:
            root.refuse("it has no step.", "Give it one.")
        estimator, converter = first.estimator, first.converter()
        if converter in _ON_TEXTS:
            return cls(["text"])
        width, names = fitted_columns(estimator)
        if width is None:
            first.refuse_unfitted()
        if names is not None:
            # LightGBM keeps a name with underscores in place of its spaces.
            given = {str(name).replace(" ", "_"): str(name) for name in getattr(sample, "columns", ())}
            return cls([name if name in given.values() else given.get(name, name) for name in names])
        is_sparse = width > DENSE_WIDTH if sample is None else scipy.sparse.issparse(sample)
        fills_text = any(isinstance(fill, str) for fill in getattr(estimator, "statistics_", ()))
        if not is_sparse and (converter in _BY_COLUMN or fills_text):
            return cls([f"x{i}" for i in range(width)], is_positional=True)
        form = Form(shape=[int(width)], dtype="float64", sparse=is_sparse)
        return cls([MATRIX], form, is_float32=getattr(sample, "dtype", None) == np.float32)

    def table(self, given: Tensors | None) -> Table:
        """The request's columns as a table. For None it has no rows, and only fills `forms`."""
        if self.matrix:
            width = self.matrix.shape[0] or 0
            origins = dict.fromkeys(range(min(width, DENSE_WIDTH)), f"column {quote(MATRIX)}")
            matrix = self._cells(given, MATRIX, self.matrix)
            matrix = tf.cast(tf.cast(matrix, tf.float32), tf.float64) if self.is_float32 else matrix
            return Table([Block(matrix, width)], origins, self.matrix.sparse, self.is_float32)
        blocks = [Block(self._column(given, name), 1) for name in self.names]
        return Table(blocks, {position: f"column {quote(name)}" for position, name in enumerate(self.names)})

    def _column(self, given: Tensors | None, name: str) -> Column:
        def cells(dtype: str, gap: Any = None) -> Tensor:
            return self._cells(given, name, Form(shape=[], dtype=dtype, sparse=False))

        return Column(functools.partial(cells, "float64"), functools.partial(cells, "string"), name)

    def _cells(self, given: Tensors | None, name: str, form: Form) -> Tensor:
        if self.forms.setdefault(name, form) != form:
            raise SparsefxValueError(
                f"column {quote(name)} is read as text and as numbers.\n  Give one step a copy of it."
            )
        if given is not None:
            return given[name]
        empty = tf.zeros([0, *form.shape], form.dtype)
        return tf.sparse.from_dense(empty) if form.sparse else empty

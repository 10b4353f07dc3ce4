"""What flows between the steps of an exported pipeline: blocks of columns, to which it applies their ops."""

import dataclasses
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components import ops
from sparsefx.components.columns.arrays import is_missing
from sparsefx.components.lazy import Tensor
from sparsefx.components.ops import Affine, Bucketize, Clip, Fill, Weigh
from sparsefx.components.ops.numbers import by_element, gaps_in_graph
from sparsefx.components.runtime.graphs import graph_table, refusing, where
from sparsefx.components.text.arrays import from_strings
from sparsefx.components.text.graph import count_signed
from sparsefx.components.text.patterns import why_not_in_graph
from sparsefx.components.text.vectorizer import Vectorizer, fitted_options
from sparsefx.schemas.errors import quote

from .place import Codes, Hot, Place, refuse

DENSE_WIDTH = 1000
"""The widest matrix that a request gives as a dense one, where no sample shows its form."""

FLOAT32_NOISE, _FLOAT64_NOISE = 2.0**-22, 1e-12
"""By what share a number may be off, after arithmetic that is not scikit-learn's to the last digit."""

_ANY_COLUMN = "a column"


@dataclasses.dataclass(frozen=True)
class Column:
    """A column of the request. A pipeline does not record its type, so the step that uses it decides."""

    numbers: Callable[[], tf.Tensor]
    """Float64 `[batch]`, with NaN for a gap."""
    text: Callable[[Any], tf.Tensor]
    """Strings `[batch]`, with "" for a gap. Its argument is the fitted data's gap: NaN, None or ""."""
    name: str | None = None
    """None for a column that an earlier step computed."""

    def note_words(self, values: Iterable[Any], place: Place) -> None:
        if self.name is not None:
            place.notes.words.setdefault(self.name, set()).update(x for x in values if isinstance(x, str))

    def note_unknown(self, rows: tf.Tensor, place: Place) -> None:
        if self.name is not None:
            place.notes.unknown[self.name] = rows

    def filled(self, fill: Any, missing: Any, place: Place) -> "Column":
        def as_numbers() -> tf.Tensor:
            return _fill_numbers(fill, missing).graph(self.numbers())

        def as_text(gap: Any) -> tf.Tensor:
            values = self.text(gap)
            self.note_words([missing], place)
            # To an imputer of NaN, None and "" are values like any other. A later step has seen those.
            if is_missing(fill) or (is_missing(missing) and not isinstance(gap, float | np.floating)):
                return values
            if not isinstance(fill, str):
                place.refuse(f"it fills text with the number {fill}.", "Make `fill_value` a string.")
            return _fill_text(fill, missing).graph(values)

        return Column(as_numbers, as_text, self.name)

    def encoded(self, codes: Codes, name: str, place: Place) -> tf.Tensor:
        gap, categories = codes.gap(name), codes.categories
        if codes.are_text:
            cells = self.text(np.nan if gap is None else categories[gap])
            self.note_words(categories, place)
            positions = ops.Lookup(from_strings(["" if is_missing(x) else str(x) for x in categories])).graph(
                cells
            )
        else:
            known = np.array([np.nan if is_missing(x) else x for x in categories], np.float64)
            precision = categories.dtype.name if categories.dtype.kind == "f" else "float64"
            positions = ops.LookupNumbers(known, precision).graph(cells := self.numbers())
        self.note_unknown((positions < 0) & ~(is_empty := gaps_in_graph(cells)), place)
        positions = tf.where(is_empty, np.int64(-1 if gap is None else gap), positions)
        if codes.unknown is None:
            unknown = tf.gather(cells, where(positions < 0)[:1])
            shown = unknown if codes.are_text else tf.strings.as_string(unknown, 15, shortest=True)
            message = f'{name} holds "', tf.strings.reduce_join(shown), f'", which {place} was not fitted on.'
            positions = refusing(positions, positions < 0, tf.strings.join(message))
        return tf.gather(np.append(codes.unknown or 0, codes.outputs), positions + 1)


@dataclasses.dataclass(frozen=True)
class Block:
    values: Column | Tensor
    """A tensor is float64 `[batch, width]`, and in row-major order if it is sparse."""
    width: int

    def numbers(self) -> Tensor:
        return self.values.numbers()[:, None] if isinstance(self.values, Column) else self.values

    def take(self, columns: np.ndarray) -> "Block":
        """Only some of its columns, whose positions must ascend."""
        if len(columns) == self.width:
            return self
        return Block(ops.Pick(columns).graph(self.numbers()), len(columns))


@dataclasses.dataclass(frozen=True)
class Table:
    blocks: Sequence[Block]
    origins: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """By position, what a message calls each column that may still hold a gap of the request."""
    is_sparse: bool = False
    """Whether scikit-learn has a sparse matrix here. Ours may be sparse where its matrix is not."""
    is_float32: bool = False
    noise: Callable[[np.ndarray], Any] = lambda columns: 0.0
    """Gives the share by which some columns' numbers may differ from scikit-learn's. Trees must know that."""

    @classmethod
    def of(cls, matrix: Tensor, width: int) -> Self:
        return cls([Block(matrix, int(width))], is_sparse=is_sparse(matrix))

    @classmethod
    def stand_in(cls, width: int) -> Self:
        """A table of no rows, whose columns can be read as any type."""
        if width > DENSE_WIDTH:
            return cls.of(sparse(tf.zeros([0, width], tf.float64)), width)
        return cls(
            [Block(Column(lambda: tf.zeros([0], tf.float64), lambda _: tf.zeros([0], tf.string)), 1)] * width
        )

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> Self:
        tables = [table for table in tables if table.width]
        starts = itertools.accumulate((table.width for table in tables), initial=0)
        placed = list(zip(tables, starts, strict=False))

        def noise(columns: np.ndarray) -> np.ndarray:
            shares = np.zeros(len(columns))
            for table, start in placed:
                inside = (columns >= start) & (columns < start + table.width)
                shares[inside] = table.noise(columns[inside] - start)
            return shares

        return cls(
            [block for table in tables for block in table.blocks],
            {start + position: name for table, start in placed for position, name in table.origins.items()},
            any(table.is_sparse for table in tables),
            all(table.is_float32 for table in tables),
            noise,
        )

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def take(self, columns: Sequence[int] | np.ndarray) -> "Table":
        columns = np.asarray(columns, np.int64)
        starts = np.cumsum([0, *(block.width for block in self.blocks)])
        owners = np.searchsorted(starts, columns, "right") - 1
        edges = [0, *np.flatnonzero((np.diff(owners) != 0) | (np.diff(columns) <= 0)) + 1, len(columns)]
        blocks = [
            self.blocks[owners[start]].take(columns[start:stop] - starts[owners[start]])
            for start, stop in itertools.pairwise(edges)
            if stop > start
        ]
        named = np.flatnonzero(np.isin(columns, list(self.origins))).tolist()
        origins = {position: self.origins[columns[position]] for position in named}
        return dataclasses.replace(
            self, blocks=blocks, origins=origins, noise=lambda positions: self.noise(columns[positions])
        )

    def with_numbers(self, matrix: Tensor) -> "Table":
        """This table with other values in the same columns."""
        return dataclasses.replace(self, blocks=[Block(matrix, self.width)])

    def computed(self, matrix: Tensor, width: int) -> "Table":
        """The result of arithmetic on this table, whose last digits may not be scikit-learn's."""
        noise = FLOAT32_NOISE if self.is_float32 else _FLOAT64_NOISE
        return Table(
            [Block(self._rounded(matrix), int(width))],
            {},
            is_sparse(matrix),
            self.is_float32,
            lambda _: noise,
        )

    def bent(self, matrix: Tensor) -> "Table":
        """As `computed`, for a function of each number by itself, which may make gaps."""
        origins = {0: _ANY_COLUMN, **self.origins}
        return dataclasses.replace(
            self.computed(matrix, self.width), origins=origins, is_sparse=self.is_sparse
        )

    def _rounded(self, matrix: Tensor) -> Tensor:
        return tf.cast(tf.cast(matrix, tf.float32), tf.float64) if self.is_float32 else matrix

    def densified(self) -> "Table":
        blocks = [Block(dense(b.values, b.width), b.width) if is_sparse(b.values) else b for b in self.blocks]
        return dataclasses.replace(self, blocks=blocks, is_sparse=False)

    def numbers(self) -> Tensor:
        """One matrix, which is sparse if the table or any block is."""
        parts = [block.numbers() for block in self.blocks]
        if self.is_sparse or any(map(is_sparse, parts)):
            return tf.sparse.concat(1, list(map(sparse, parts))) if len(parts) > 1 else sparse(parts[0])
        return tf.concat(parts, 1) if len(parts) > 1 else parts[0]

    def finite(self, step: str) -> Tensor:
        """The `numbers`, with NaN and infinity refused, as scikit-learn's `step` refuses them."""
        matrix = self.numbers()
        if not self.origins:
            return matrix
        values = matrix.values if is_sparse(matrix) else matrix
        wrong = tf.where(~tf.math.is_finite(values))[:1, -1]
        columns = tf.gather(matrix.indices[:, 1], wrong) if is_sparse(matrix) else wrong
        known = np.array(sorted(self.origins))
        positions = ops.LookupNumbers(known).graph(columns)
        names = tf.gather([_ANY_COLUMN, *map(self.origins.get, known)], positions + 1)
        message = tf.strings.reduce_join(names) + f" is empty or not finite, which {step} does not take."
        return by_element(matrix, lambda values: refusing(values, wrong >= 0, message))

    def column(self, position: int) -> Column:
        """One column, whether it comes from the request or from an earlier step."""
        block = self.take([position]).densified().blocks[0]
        if isinstance(block.values, Column):
            return block.values
        problem = f"it reads its column {position} as text, and gets numbers."
        return Column(lambda: block.numbers()[:, 0], lambda gap: refuse(problem, "Give it the text itself."))

    # `Recipes` has the methods below too, so that one converter serves both.

    def stored(self, as_sparse: bool) -> "Table":
        return dataclasses.replace(self, is_sparse=True) if as_sparse else self.densified()

    def weighted(self, weight: Any) -> "Table":
        return self.scaled(Affine(factor=weight))

    def scaled(self, affine: Affine, clip: Clip | None = None) -> "Table":
        keeps_zeros = affine.center is None and affine.offset is None
        values = (table := self if keeps_zeros else self.densified()).numbers()
        if table.is_sparse and affine.spread is not None:  # As scikit-learn does, to the last digit.
            affine = Affine(factor=1 / affine.spread)
        for step, constants in vars(affine).items():
            values = values if constants is None else self._rounded(Affine(**{step: constants}).graph(values))
        return table.with_numbers(clip.graph(values) if clip else values)

    def filled(self, fills: np.ndarray, missing: Any, place: Place) -> "Table":
        table = self._with_marks_stored(missing)
        if fills.dtype != object or not all(isinstance(block.values, Column) for block in table.blocks):
            return table.with_numbers(_fill_numbers(fills, missing).graph(table.numbers()))
        columns = (table.column(i).filled(fill, missing, place) for i, fill in enumerate(fills))
        return Table([Block(column, 1) for column in columns], table.origins)

    def flags(self, fills: np.ndarray, missing: Any, place: Place) -> "Table":
        """1 for each cell that an imputer would fill."""
        table = self._with_marks_stored(missing)

        def flag(cells: tf.Tensor) -> tf.Tensor:
            fill = _fill_text("", missing) if cells.dtype == tf.string else _fill_numbers(0, missing)
            return tf.cast(fill.finds(cells), tf.float64)

        if not any(isinstance(fill, str) for fill in fills):
            return dataclasses.replace(table.with_numbers(by_element(table.numbers(), flag)), origins={})
        columns = [(table.column(i), isinstance(fill, str)) for i, fill in enumerate(fills)]
        cells = [column.text(missing) if is_text else column.numbers() for column, is_text in columns]
        return Table.of(tf.stack(list(map(flag, cells)), 1), self.width)

    def _with_marks_stored(self, missing: Any) -> "Table":
        """The table made dense if an imputer's mark is 0, since a sparse matrix does not store that."""
        return self.densified() if not is_missing(missing) and missing == 0 else self

    def bucketized(self, by_column: Sequence[Bucketize], hot: Hot | None, place: Place) -> "Table":
        values = self.densified().finite(str(place))
        ids = tf.stack([op.graph(values[:, i]) for i, op in enumerate(by_column)], 1)
        return _one_hot(ids, hot) if hot else Table.of(tf.cast(ids, tf.float64), self.width)

    def encoded(self, codes: Sequence[Codes], hot: Hot | None, place: Place) -> "Table":
        names = [self.origins.get(i, f"its column {i}") for i in range(self.width)]
        outputs = tf.stack([self.column(i).encoded(codes[i], name, place) for i, name in enumerate(names)], 1)
        return _one_hot(outputs, hot) if hot else Table([Block(outputs, self.width)], self.origins)

    def vectorized(self, vectorizer: Vectorizer, place: Place, signed: bool = False) -> "Table":
        if reason := why_not_in_graph(options := fitted_options(vectorizer)):
            refuse(f"{reason}.", "Use the built-in options, and fit again.")
        if self.width != 1:
            refuse(f"it gets {self.width:,} columns.", "Give it the name of one, not a list.")
        terms = ops.Tokenize(options).graph(texts := self.column(0).text(np.nan))
        if width := options.hash_buckets:
            unsigned = ops.CountTerms(ops.Hash(width), width, options.binary)
            counts = count_signed(terms, width) if signed else unsigned.graph(terms)
        else:
            width = len(vocabulary := from_strings(vectorizer.get_feature_names_out().tolist()))
            counts = ops.CountTerms(ops.Lookup(vocabulary), width, options.binary).graph(terms)
            known = tf.math.unsorted_segment_sum(counts.values, counts.indices[:, 0], counts.dense_shape[0])
            self.column(0).note_unknown((known == 0) & (texts != ""), place)
        weigh = Weigh(options, vectorizer.idf_, vectorizer.mean_length_)
        matrix = ops.Chain(weigh, ops.Cast("float64")).graph(counts)
        is_float32 = np.dtype(place.estimator.dtype) == np.float32
        table = dataclasses.replace(Table.of(matrix, width), is_float32=is_float32)
        return table if options.weighting == "count" else table.computed(matrix, width)

    def weighed(self, weigh: Weigh, place: Place) -> "Table":
        return self.computed(weigh.graph(sparse(self.finite(str(place)))), self.width)


def _fill_numbers(fills: Any, missing: Any) -> Fill:
    for value in (missing, *np.atleast_1d(np.array(fills, object))):
        if not is_missing(value) and not isinstance(value, numbers.Real | np.bool_):
            problem = f"it has {quote(value)} for a column of numbers."
            refuse(problem, "Give such columns an imputer of their own.")
    return Fill(fills, None if is_missing(missing) else np.float64(missing))


def _fill_text(fill: str, missing: Any) -> Fill:
    return Fill(str(fill), None if is_missing(missing) else str(missing))


def _one_hot(ids: tf.Tensor, hot: Hot) -> Table:
    *starts, width = np.cumsum([0, *hot.widths]).tolist()
    matrix = ops.OneHot(width, "float64").graph(tf.where(ids < 0, ids, ids + starts))
    return Table.of(matrix if hot.is_sparse else dense(matrix, width), width) if width else Table([])


def fitted(values: Any) -> tf.Tensor:
    """A model's numbers as float64."""
    return graph_table(values.toarray() if scipy.sparse.issparse(values) else values, np.float64)


def product(matrix: Tensor, weights: Any) -> tf.Tensor:
    multiply = tf.sparse.sparse_dense_matmul if is_sparse(matrix) else tf.matmul
    return tf.ensure_shape(multiply(matrix, fitted(weights)), [None, weights.shape[1]])


def is_sparse(matrix: Any) -> bool:
    return isinstance(matrix, tf.SparseTensor)


def sparse(matrix: Tensor) -> tf.SparseTensor:
    return matrix if is_sparse(matrix) else tf.sparse.from_dense(matrix)


def dense(matrix: Tensor, width: int) -> tf.Tensor:
    return tf.ensure_shape(tf.sparse.to_dense(matrix), [None, width]) if is_sparse(matrix) else matrix

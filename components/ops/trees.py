"""Decision trees of any library, as flat arrays that all rows descend together, a level at a time.

Each number is first replaced by its rank among the thresholds, and each test of categories by its result. So
a level is two gathers and one comparison of integers, whatever a node asks.
"""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, graph_table

from .ids import LookupNumbers, Pick

ZERO = float(np.float32(1e-35))
"""A number whose magnitude is at most this counts as zero, where zeros are gaps."""

NEGATIVE_FRACTION, _GAP, _NO_CATEGORY = -1, -2, -3
"""A category is a number without its fraction. `NEGATIVE_FRACTION` is that of those between -1 and 0."""

_CATEGORIES, _LAST = 2**32, np.iinfo(np.int32).max
_UNROLLED = 16
"""In deeper trees, the rows that have reached their leaves drop out after every few levels."""


@dataclasses.dataclass(frozen=True)
class Tree:
    """One decision tree. Each array has an item for each node, and the root is the first."""

    left: np.ndarray
    """Each node's left child, or -1 at a leaf."""
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    """The highest float64 that goes left."""
    gap_left: np.ndarray
    values: np.ndarray
    """`[nodes, outputs]`, of which only the leaves' are read. They add up in their own type."""
    zero_is_gap: np.ndarray | bool = False
    categories: Mapping[int, Sequence[int] | np.ndarray] = dataclasses.field(default_factory=dict)
    """For each node that tests categories in place of a threshold, the categories that go left."""

    @classmethod
    def leaf(cls, values: np.ndarray) -> "Tree":
        nothing = np.zeros(1, int)
        return cls(nothing - 1, nothing - 1, nothing, np.zeros(1), np.zeros(1, bool), values.reshape(1, -1))


def rounding_to(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the highest float64 whose float32 is not above it."""
    with np.errstate(over="ignore"):
        near = thresholds.astype(np.float32)
        below = np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)
        middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def _ordered(bits: Any, library: Any) -> Any:
    """Floats' bits as integers that sort as they do. Among floats, TensorFlow takes the tiniest for 0."""
    return library.where(bits < 0, np.int64(-(2**63)) - bits, bits)


class Trees:
    """From a float64 matrix to `[groups, rows, outputs]`: each group's sum of leaves, in the trees' order.

    An entry that a sparse matrix leaves out is `absent`, which is 0 or NaN.
    """

    def __init__(self, trees: Sequence[Tree], groups: Any = 0, absent: float = 0.0) -> None:
        self._groups, self._absent = np.broadcast_to(groups, len(trees)), absent
        starts = offsets_of(np.array([len(tree.left) for tree in trees]))

        def joined(name: str) -> np.ndarray:
            return np.concatenate([np.broadcast_to(getattr(tree, name), tree.left.shape) for tree in trees])

        inner, column, gap_left = (
            np.flatnonzero(joined("left") >= 0),
            joined("column"),
            joined("gap_left") > 0,
        )
        sets = {
            start + node: [*listed, *[_GAP] * int(tree.gap_left[node])]
            for start, tree in zip(starts, trees, strict=False)
            for node, listed in tree.categories.items()
        }
        # The table has the roots, and then each node's two children side by side. A leaf is its own child.
        children = (
            np.stack([joined("left"), joined("right")], 1) + np.repeat(starts[:-1], np.diff(starts))[:, None]
        )
        nodes = np.concatenate([starts[:-1], children[inner].reshape(-1)])
        cell, rank, child = (
            np.zeros(len(column), int),
            np.full(len(column), _LAST),
            np.zeros(len(column), int),
        )
        child[nodes] = np.arange(len(nodes))
        child[inner] = len(trees) + 2 * np.arange(len(inner))

        compared = np.setdiff1d(inner, list(sets), assume_unique=True)
        bits = _ordered(joined("threshold")[compared].astype(np.float64).view(np.int64), np)
        self._thresholds, rank[compared] = np.unique(bits, return_inverse=True)
        # A column has a cell for each way in which nodes treat its gaps.
        self._ways, self._width, zero_is_gap = list[tuple[bool, bool, np.ndarray]](), 0, joined("zero_is_gap")
        for way in itertools.product([False, True], repeat=2):
            if len(some := compared[(gap_left[compared] == way[0]) & (zero_is_gap[compared] == way[1])]):
                columns, places = np.unique(column[some], return_inverse=True)
                cell[some], self._width = self._width + places, self._width + len(columns)
                self._ways.append((way[0], way[1], columns))
        # And there is one for each distinct set of categories, which is -1 for those in it.
        self._sets: dict[tuple[int, ...], int] = {}
        for node, listed in sets.items():
            cell[node] = self._width + self._sets.setdefault((column[node], *listed), len(self._sets))
            rank[node] = -1
        self._width += len(self._sets)
        self._table = np.stack([cell, rank, child], 1).astype(np.int32)[nodes]
        self._values, value_of = _distinct_leaves(trees)
        self._value_of = value_of[nodes]

    @property
    def row_bytes(self) -> int:
        return 12 * self._width + len(self._groups) * (40 + 2 * self._values[0].nbytes)

    @functools.cached_property
    def _depth(self) -> int:
        level, depth = np.arange(len(self._groups)), 0
        while len(lefts := self._table[level, 2][self._table[level, 1] < _LAST]):
            level, depth = np.concatenate([lefts, lefts + 1]), depth + 1
        return depth

    def graph(self, matrix: Tensor) -> Tensor:
        places = tf.gather_nd(graph_table(self._value_of[:, None]), self.leaves(matrix)[:, :, None])
        values = tf.gather_nd(graph_table(self._values), places)
        return tf.math.unsorted_segment_sum(values, self._groups, self._groups.max() + 1)

    def leaves(self, matrix: Tensor) -> Tensor:
        """The leaf that each row reaches in each tree, as `[trees, rows]` of numbers that no two share."""
        rows, trees = tf.shape(matrix)[0], len(self._groups)
        nodes = tf.tile(tf.range(trees)[:, None], [1, rows])
        if not self._depth:
            return nodes
        # Each pair of a tree and a row is a row of these columns. `gather_nd` is quicker than `gather`.
        table, cells = graph_table(self._table), tf.reshape(self._cells(matrix), [-1, 1])
        starts, nodes = tf.tile(tf.range(rows)[:, None] * self._width, [trees, 1]), tf.reshape(nodes, [-1, 1])

        def descend(nodes: Tensor, starts: Tensor, levels: int) -> Tensor:
            for _ in range(levels):
                cell, rank, child = tf.split(tf.gather_nd(table, nodes), 3, 1)
                nodes = child + tf.cast(tf.gather_nd(cells, starts + cell) > rank, tf.int32)
            return nodes

        if self._depth <= _UNROLLED:
            return tf.reshape(descend(nodes, starts, self._depth), [trees, rows])
        levels = int(np.clip(np.sqrt(self._depth), 1, _UNROLLED))

        def advance(reached: Tensor, places: Tensor, nodes: Tensor, starts: Tensor) -> list[Tensor]:
            nodes = descend(before := descend(nodes, starts, levels - 1), starts, 1)
            reached = tf.tensor_scatter_nd_update(reached, places, nodes)
            moving = tf.where(tf.reshape(nodes != before, [-1]))
            return [reached, *(tf.gather_nd(part, moving) for part in (places, nodes, starts))]

        reached, *_ = tf.while_loop(
            lambda reached, places, *_: tf.size(places) > 0,
            advance,
            [nodes, tf.range(rows * trees)[:, None], descend(nodes, starts, 2 * levels), starts],
            [tf.TensorShape([None, 1])] * 4,
            parallel_iterations=1,
        )
        return tf.reshape(reached, [trees, rows])

    def _cells(self, matrix: Tensor) -> Tensor:
        thresholds, parts = graph_table(self._thresholds), []
        zero = np.searchsorted(self._thresholds, 0)
        for gap_left, zero_is_gap, columns in self._ways:
            picked, gap = Pick(columns).graph(matrix), -1 if gap_left else _LAST
            is_sparse = isinstance(picked, tf.SparseTensor)
            values = picked.values if is_sparse else tf.reshape(picked, [-1])
            ranks = tf.cast(count_below(thresholds, _ordered(tf.bitcast(values, tf.int64), tf)), tf.int32)
            ranks = tf.where(~(tf.abs(values) > ZERO) if zero_is_gap else tf.math.is_nan(values), gap, ranks)
            absent = gap if zero_is_gap or np.isnan(self._absent) else int(zero)
            parts.append(
                tf.sparse.to_dense(picked.with_values(ranks), absent, validate_indices=False)
                if is_sparse
                else tf.reshape(ranks, [-1, len(columns)])
            )
        return tf.concat(parts + ([self._memberships(matrix)] if self._sets else []), 1)

    def _memberships(self, matrix: Tensor) -> Tensor:
        columns, place = np.unique([column for column, *_ in self._sets], return_inverse=True)
        sizes = [len(listed) - 1 for listed in self._sets]
        keys = np.repeat(place, sizes) * _CATEGORIES + [c for _, *listed in self._sets for c in listed]
        known, counts = np.unique(keys, return_counts=True)
        # The first list is that of a category which no set has.
        sets = tf.RaggedTensor.from_row_splits(
            graph_table(np.repeat(np.arange(len(sizes)), sizes)[np.argsort(keys)]),
            graph_table(offsets_of(np.append(0, counts))),
            validate=False,
        )
        values = Pick(columns).graph(matrix)
        if isinstance(values, tf.SparseTensor):
            values = tf.sparse.to_dense(values, np.float64(self._absent))
        categories = tf.where((values > -1) & (values < 2**31), tf.floor(values), np.float64(_NO_CATEGORY))
        categories = tf.where(tf.math.is_nan(values), np.float64(_GAP), categories)
        categories += np.arange(len(columns), dtype=np.float64) * _CATEGORIES
        listed = tf.gather(sets, LookupNumbers(known).graph(tf.reshape(categories, [-1])) + 1)
        hits = tf.stack([listed.value_rowids() // len(columns), listed.values], 1)
        return tf.scatter_nd(
            hits, tf.fill(tf.shape(hits)[:1], -1), [tf.shape(values, tf.int64)[0], len(sizes)]
        )


def _distinct_leaves(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of leaves, and each node's place among them. A classifier's mostly repeat."""
    values, places, count = [], [], 0
    for tree in trees:
        leaves = np.ascontiguousarray(tree.values[is_leaf := tree.left < 0])
        as_bytes = leaves.view(f"V{leaves[0].nbytes}")[:, 0]
        _, first, place = np.unique(as_bytes, return_index=True, return_inverse=True)
        places.append(np.zeros(len(is_leaf), np.int32))
        places[-1][is_leaf], count = count + place, count + len(first)
        values.append(leaves[first])
    return np.concatenate(values), np.concatenate(places)

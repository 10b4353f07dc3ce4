"""`stratify`: in each file, the rows of one value take turns among the splits.

They go in rounds, of 5 rows for shares of 0.8 and 0.2. A hash picks each round's order, so that no pattern in
the file lines up with it. A row's split depends only on the rows before it, so appending moves none.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import scipy

from sparsefx.components import limits
from sparsefx.components.columns.categories import distinct_values
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.hashing import hash_texts, splitmix64
from sparsefx.components.config.model import stratum_rows
from sparsefx.components.ops import Tidy
from sparsefx.components.sources.row_keys import ROW_KEY, RowKeys

SPLIT_OF_ROW = "$split"


@dataclasses.dataclass(frozen=True)
class StratumKeys(RowKeys):
    column: str
    shares: Mapping[str, float]
    seed: int

    def adder(self) -> Callable[[Batch], Batch]:
        """Also adds `SPLIT_OF_ROW`, which is each row's position in `shares`."""
        size = stratum_rows(self.shares) or 1
        add_keys, orders = super().adder(), round_orders(tuple(round(x * size) for x in self.shares.values()))
        salts, seen = dict[str, np.ndarray](), collections.defaultdict[str, dict[int, int]](dict)
        """By file: what tells it from others, and how many rows each value had so far."""

        def add(cells: Batch) -> Batch:
            column = (batch := add_keys(cells))[self.column]
            first_key = batch[ROW_KEY].values[:1].to_numpy() + splitmix64(np.array([self.seed], np.uint64))
            salt, counts = salts.setdefault(column.path, splitmix64(first_key)), seen[column.path]
            texts, places = distinct_values(column, respell=Tidy().batch)
            hashes, places = np.append(hash_texts(texts), np.uint64(0)), places % (len(texts) + 1)
            rows = np.bincount(places, minlength=len(hashes))
            before = np.array([counts.get(value, 0) for value in hashes.tolist()])
            counts.update(zip(hashes.tolist(), (before + rows).tolist(), strict=True))
            if len(counts) > limits.STRATA:
                problem = f"has over {limits.STRATA:,} values, which is the limit of `stratify`."
                column.fail(len(column) - 1, problem, "Name a column of classes.")
            (turns := np.empty(len(places), np.int64))[np.argsort(places, kind="stable")] = range(len(places))
            rounds, turns = np.divmod(turns + (before - rows.cumsum() + rows)[places], size)
            chosen = splitmix64(splitmix64(hashes + salt)[places] + rounds.astype(np.uint64)) % np.uint64(
                size
            )
            splits = pa.array(orders[chosen, turns])
            return batch | {SPLIT_OF_ROW: Column(SPLIT_OF_ROW, splits, column.path, column.positions)}

        return add


@functools.cache
def round_orders(rows: tuple[int, ...]) -> np.ndarray:
    """Orders in which a round gives each split its `rows`, and is within one row of the shares at any turn.

    Each of a split's rows is due in its own even part of the round. Together the orders give it each turn as
    often as the turn overlaps that part, so even a value's only row has the shares as its chances.
    """
    size, splits = sum(rows), np.repeat(np.arange(len(rows)), rows)
    nth, counts = np.concatenate(list(map(np.arange, rows))), np.array(rows)[splits]
    turns = np.arange(size)[:, None]
    left = np.minimum((turns + 1) * counts, (nth + 1) * size) - np.maximum(turns * counts, nth * size)
    left, orders = scipy.sparse.csr_array(left.clip(0)), []
    for number in range(size):
        # With these costs one matching is the best, so the result is the same in any release of scipy.
        costs = 1.0 + (
            splitmix64(np.arange(left.nnz, dtype=np.uint64) + np.uint64(number << 32)) >> np.uint64(24)
        )
        graph = scipy.sparse.csr_array((costs, left.indices, left.indptr), left.shape)
        turn, row = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)
        left = left - scipy.sparse.csr_array((np.ones(size, np.int64), (turn, row)), left.shape)
        orders.append(splits[row])
    return np.array(orders)

"""Which split a row falls in: by a hash that never changes, by its turn among like rows, or by its value."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefx.components.columns.categories import spell
from sparsefx.components.columns.cells import as_numbers
from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.hashing import hash_texts, splitmix64
from sparsefx.components.columns.types import numbers_in
from sparsefx.components.config.model import InputConfig
from sparsefx.components.config.sections import SplitAt
from sparsefx.components.features.base import Feature
from sparsefx.components.features.context import typed
from sparsefx.components.features.datetime import Datetime
from sparsefx.components.sources.row_keys import ROW_KEY, RowKeys
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import ColumnType

from .strata import SPLIT_OF_ROW, StratumKeys


def assign_splits(keys: np.ndarray, shares: Mapping[str, float], seed: int) -> np.ndarray:
    """For each key, the position of its split in `shares`."""
    mixed = splitmix64(keys.astype(np.uint64) + splitmix64(np.array([seed], np.uint64)))
    fractions = (mixed >> np.uint64(11)) / 2.0**53
    return np.searchsorted(np.cumsum(list(shares.values()))[:-1], fractions, side="right")


@dataclasses.dataclass(frozen=True)
class ByHash:
    column: str | None
    """The column of `split_by`. Without one, a row's key is its place in its file."""
    splits: Mapping[str, float]
    seed: int

    def keys(self, batch: Batch) -> np.ndarray:
        return hash_texts(spell(batch[self.column])) if self.column else batch[ROW_KEY].values.to_numpy()

    def assign(self, keys: np.ndarray, rows_before: int) -> np.ndarray:
        """For each row, its position in `splits`. `rows_before` is that of the rows' piece."""
        return assign_splits(keys + np.uint64(rows_before), self.splits, self.seed)

    def why_empty(self, rows: int) -> str:
        unit = f"no value of {quote(self.column)}" if self.column else "no row"
        return f"{unit} of the {rows:,} rows fell in it.\n  Give it a larger share, or try another `seed`."


@dataclasses.dataclass(frozen=True)
class ByStratum(ByHash):
    """`StratumKeys` has put each row's split into the batch."""

    def keys(self, batch: Batch) -> np.ndarray:
        return batch[SPLIT_OF_ROW].values.to_numpy()

    def assign(self, keys: np.ndarray, rows_before: int) -> np.ndarray:
        return keys


@dataclasses.dataclass(frozen=True)
class ByValue:
    column: str
    splits: list[str]
    at: SplitAt
    times: ColumnType

    def keys(self, batch: Batch) -> np.ndarray:
        column, fix = batch[self.column], "`split_at` needs a value in every row."
        if self.at.by_dates:
            values = numbers_in(typed(batch, self.column, self.times, fix, "`split_at`"))[:, 1]
        else:
            values = as_numbers(column, lenient=False, fix=f"{fix} For a column of dates, give it ISO dates.")
            if values.ndim > 1:
                column.fail(0, "holds several numbers a row.", "Give `split_at` a column with one.")
        # A float32 column's 0.7 is a little less than 0.7.
        starts = np.array(
            [*self.at.starts.values()], np.float32 if str(column.values.type) == "float" else None
        )
        return np.searchsorted(starts, values, side="right")

    def assign(self, keys: np.ndarray, rows_before: int) -> np.ndarray:
        return keys

    def why_empty(self, rows: int) -> str:
        return f"none of the {rows:,} rows has its {quote(self.column)} there.\n  Check `split_at`."


Splitter = ByHash | ByValue
"""Divides one source. Each row gets a key as it is read, which a piece keeps as a column."""


def row_keys(source: Any, splitter: Splitter | None, has_folds: bool = False) -> RowKeys | None:
    """What a reader must add to the rows of a source, for the splitter or for the folds of a `target`."""
    if isinstance(splitter, ByStratum):
        return StratumKeys(RowKeys.of(source).origins, str(splitter.column), splitter.splits, splitter.seed)
    return (
        RowKeys.of(source) if (not splitter.column if isinstance(splitter, ByHash) else has_folds) else None
    )


def splitter_of(config: InputConfig, features: Mapping[str, Feature]) -> Splitter | None:
    if config.split:
        shares = {split: config.split[split] for split in config.splits}
        return (ByStratum if config.stratify else ByHash)(
            config.stratify or config.split_by, shares, config.seed
        )
    if (split_at := config.split_at) is None:
        return None
    times = (feature for feature in features.values() if isinstance(feature, Datetime))
    feature = next((feature for feature in times if feature.column == split_at.column), Datetime())
    column_type = ColumnType(
        kind="time", gaps="none", format=split_at.format or feature.format, last_year=feature.last_year
    )
    return ByValue(split_at.column, ["train", *split_at.starts], split_at, column_type)

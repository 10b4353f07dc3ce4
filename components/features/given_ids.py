"""A `vocabulary` that is a mapping, in which several values can share an id, and a value can have none."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa


@dataclasses.dataclass(frozen=True)
class GivenIds:
    values: pa.Array
    ids: np.ndarray
    """Of each value, and -1 for none."""
    firsts: pa.Array
    """For each value, the first that has its id. It stands for them all in the raw rows."""

    @classmethod
    def of(cls, given: Mapping[str, int | None]) -> Self:
        values = pa.array(list(given), pa.large_string())
        ids = np.array([-1 if id is None else id for id in given.values()], np.int64)
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
        return cls(values, ids, values.take(first[inverse]))

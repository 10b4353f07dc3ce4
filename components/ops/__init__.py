"""Fitted ops. Each is its constants, with `batch` for NumPy and Arrow beside `graph` for TensorFlow.

The ops on times, and `Weigh`, lie in lower folders, since `parse` and `Vectorizer` need them too.
"""

# ruff: noqa: F401
from typing import Any, Protocol

from sparsefx.components.columns.times import ParseTimes, ReadClocks
from sparsefx.components.lazy import Tensor
from sparsefx.components.text.weighting import Weigh

from .ids import Combine, Hash, Lookup, LookupNumbers, OneHot, ParseNumerals, Pick, Spell, Take
from .numbers import (
    Affine,
    Bucketize,
    ByQuantiles,
    Cast,
    Clip,
    Digits,
    Fill,
    Guard,
    Interpolate,
    Log1p,
    TimeParts,
    Unmark,
)
from .text import CountTerms, Tokenize
from .tidying import Tidy
from .trees import Trees


class Op(Protocol):
    """What every op has. One that only the final rows need, as for images, may have no `batch`."""

    def graph(self, values: Tensor, /) -> Tensor: ...


class Chain:
    """Ops one after another. An op that is `None` is left out."""

    def __init__(self, *ops: Op | None) -> None:
        self.ops: list[Any] = [op for op in ops if op is not None]

    def batch(self, values: Any) -> Any:
        for op in self.ops:
            values = op.batch(values)
        return values

    def graph(self, values: Tensor) -> Tensor:
        for op in self.ops:
            values = op.graph(values)
        return values

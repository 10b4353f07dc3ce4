"""The ops on numbers. A constant is one number, or one for each element of a row.

In a graph, `Fill`, `Clip` and `Affine` also take a sparse matrix, of which they change the stored values.
"""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from sparsefx.components.columns import calendar
from sparsefx.components.columns.arrays import ABSENT, to_numpy
from sparsefx.components.columns.gaps import marked_numbers, pattern_of_marks, without_marks
from sparsefx.components.columns.types import is_gap
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import graph_table, refusing, traced_once, vector

_GRID = 2.0**40
"""Sines are rounded to multiples of 1 / this. Else a scaler would blow up the 1e-16 that is sin(π)."""


def gaps_in_graph(values: Tensor) -> Tensor:
    """The twin of `is_gap`."""
    if values.dtype.is_floating:
        return tf.math.is_nan(values)
    return tf.equal(values, "" if values.dtype == tf.string else ABSENT)


def by_element(values: Tensor, function: Callable[..., Tensor], *constants: Any) -> Tensor:
    """Applies `function` to the values, or to a sparse matrix's stored ones, and to their constants."""
    tables = [graph_table(numbers, values.dtype.as_numpy_dtype) for numbers in constants]
    if not isinstance(values, tf.SparseTensor):
        return function(values, *tables)
    tables = [tf.gather(table, values.indices[:, 1]) if table.shape.rank else table for table in tables]
    return values.with_values(function(values.values, *tables))


@dataclasses.dataclass(frozen=True)
class Cast:
    """To float32 or float64, from numbers or from what `Digits` gives. A gap stays one."""

    dtype: str

    def batch(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == self.dtype:
            return values
        values = (
            np.where(values == b"", b"nan", values).astype(np.float64) if values.dtype == object else values
        )
        with np.errstate(over="ignore"):
            floats = values.astype(self.dtype, copy=False)
        return floats if values.dtype.kind == "f" else np.where(values == ABSENT, np.nan, floats)

    def graph(self, values: Tensor) -> Tensor:
        if values.dtype == tf.string:
            values = tf.strings.to_number(tf.where(values == "", "nan", values), tf.float64)
        floats = tf.cast(values, self.dtype)
        if values.dtype.is_floating or isinstance(values, tf.SparseTensor):
            return floats
        return tf.where(values == ABSENT, tf.constant(np.nan, self.dtype), floats)


class Digits:
    """From float64 to strings that give the same numbers back, since a tf.Example has no float64."""

    def batch(self, values: np.ndarray) -> np.ndarray:
        digits = pa.array(values.reshape(-1), from_pandas=True).cast(pa.string()).cast(pa.binary())
        return to_numpy(digits, b"").reshape(values.shape)

    def graph(self, values: Tensor) -> Tensor:
        return tf.where(tf.math.is_nan(values), "", tf.strings.as_string(values, 16, scientific=True))


@dataclasses.dataclass(frozen=True)
class Fill:
    """Puts a value in place of each gap, or of each `mark`."""

    value: Any
    mark: Any = None

    def batch(self, values: np.ndarray) -> np.ndarray:
        is_missing = is_gap(values) if self.mark is None else values == self.mark
        return np.where(is_missing, np.asarray(self.value, values.dtype), values)

    def graph(self, values: Tensor) -> Tensor:
        return by_element(values, lambda x, value: tf.where(self.finds(x), value, x), self.value)

    def finds(self, values: Tensor) -> Tensor:
        return gaps_in_graph(values) if self.mark is None else values == tf.constant(self.mark, values.dtype)


@dataclasses.dataclass(frozen=True)
class Unmark:
    """Makes a gap of each number or string that is among `marks`, a data set's own ways to write a gap."""

    marks: Sequence[str]

    def batch(self, cells: pa.Array) -> pa.Array:
        return without_marks(cells, self.marks)

    def graph(self, cells: Tensor) -> Tensor:
        if cells.dtype == tf.string:
            return tf.strings.regex_replace(cells, pattern_of_marks(self.marks), "")
        if cells.dtype.is_floating:
            is_marked = cells[:, None] == np.array(marked_numbers(self.marks), cells.dtype.name)
            return tf.where(tf.reduce_any(is_marked, 1), tf.constant(np.nan, cells.dtype), cells)
        return tf.where(
            tf.strings.regex_full_match(tf.as_string(cells), pattern_of_marks(self.marks)), ABSENT, cells
        )


@dataclasses.dataclass(frozen=True)
class Clip:
    """Clips to `low` and `high`, where None is open. What is not finite stays, so that it is refused."""

    low: float | None
    high: float | None

    def batch(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(values), np.clip(values, *self._bounds(values.dtype)), values)

    def graph(self, values: Tensor) -> Tensor:
        def clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
            clipped = tf.clip_by_value(x, low, high)
            return tf.where(tf.math.is_finite(x), clipped, x) if x.dtype.is_floating else clipped

        return by_element(values, clip, *self._bounds(np.dtype(values.dtype.name)))

    def _bounds(self, dtype: np.dtype) -> np.ndarray:
        ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = ends.min if self.low is None else self.low, ends.max if self.high is None else self.high
        return np.array([low, high], dtype)


@dataclasses.dataclass(frozen=True)
class Affine:
    """`(x - center) / spread * factor + offset`, without the steps that are None.

    Two constants would do, but not to the last digit, which decides the bin of a value that is on an edge.
    """

    center: Any = None
    spread: Any = None
    factor: Any = None
    offset: Any = None

    def _steps(self) -> list[tuple[Callable[[Any, Any], Any], Any]]:
        steps = operator.sub, operator.truediv, operator.mul, operator.add
        pairs = zip(steps, (self.center, self.spread, self.factor, self.offset), strict=True)
        return [(step, numbers) for step, numbers in pairs if numbers is not None]

    def batch(self, values: Any) -> Any:
        for step, numbers in self._steps():
            values = step(values, numbers)
        return values

    def graph(self, values: Tensor) -> Tensor:
        for step, numbers in self._steps():
            values = by_element(values, step, numbers)
        return values


class Interpolate:
    """`np.interp` of each column of a matrix, between points of its own."""

    def __init__(self, given: Any, wanted: Any) -> None:
        size = max(map(len, given))
        self._given, self._wanted = (
            np.array([np.pad(points, (0, size - len(points)), "edge") for points in side], np.float64)
            for side in (given, wanted)
        )

    def batch(self, values: np.ndarray) -> np.ndarray:
        return np.stack(list(map(np.interp, values.T, self._given, self._wanted)), 1)

    def graph(self, values: Tensor) -> Tensor:
        steps, rises = (np.diff(points, append=points[:, -1:]) for points in (self._given, self._wanted))
        slopes = np.divide(rises, steps, out=np.zeros_like(steps), where=steps > 0)
        given, columns = graph_table(self._given), tf.transpose(values)
        segment = tf.maximum(tf.searchsorted(given, columns, "right") - 1, 0)
        lines = graph_table(np.stack([self._given, self._wanted, slopes], 2))
        start, height, slope = tf.unstack(tf.gather(lines, segment, batch_dims=1), 3, axis=2)
        interpolated = slope * (tf.clip_by_value(columns, given[:, :1], given[:, -1:]) - start) + height
        return tf.where(tf.math.is_nan(values), values, tf.transpose(interpolated))


@dataclasses.dataclass(frozen=True)
class ByQuantiles:
    """QuantileTransformer's numbers: where a value lies among its element's quantiles."""

    quantiles: np.ndarray
    """`[elements, shares]`."""
    shares: np.ndarray
    is_normal: bool
    """Whether it gives the share, or the normal distribution's quantile at that share."""

    @property
    def _ways(self) -> tuple[Interpolate, Interpolate]:
        """Upwards and downwards. Their mean gives equal quantiles the middle of their shares."""
        shares = np.broadcast_to(self.shares, self.quantiles.shape)
        return Interpolate(self.quantiles, shares), Interpolate(-self.quantiles[:, ::-1], -shares[:, ::-1])

    def _shares(self, values: Any, ways: Sequence[Any], ends: Sequence[Any], where: Any) -> Any:
        (up, down), (low, high) = ways, ends
        share = (up(values) - down(-values)) / 2
        share = where(values + EDGE > high if self.is_normal else values == high, np.float64(1), share)
        return where(values - EDGE < low if self.is_normal else values == low, np.float64(0), share)

    def batch(self, values: np.ndarray) -> np.ndarray:
        ways, ends = [op.batch for op in self._ways], [self.quantiles[:, end] for end in (0, -1)]
        share = self._shares(values.reshape(len(values), -1), ways, ends, np.where)
        return (scipy.special.ndtri(_INSIDE.batch(share)) if self.is_normal else share).reshape(values.shape)

    def graph(self, values: Tensor) -> Tensor:
        ends = [graph_table(self.quantiles[:, end], np.float64) for end in (0, -1)]
        matrix = tf.reshape(values, [-1, len(self.quantiles)])
        share = self._shares(matrix, [op.graph for op in self._ways], ends, tf.where)
        share = tf.math.ndtri(_INSIDE.graph(share)) if self.is_normal else share
        return tf.reshape(share, [-1, *values.shape[1:]])


EDGE = 1e-7
"""Within this of its last quantile, QuantileTransformer takes a value to be on it."""
_INSIDE = Clip(EDGE - np.spacing(1), 1 - (EDGE - np.spacing(1)))


class Log1p:
    def batch(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(values)

    def graph(self, values: Tensor) -> Tensor:
        return tf.math.log1p(values)


@dataclasses.dataclass(frozen=True)
class Bucketize:
    """From a vector of float64 to how many of the ascending boundaries are at or below each number."""

    boundaries: Sequence[float] | np.ndarray
    gap_id: int = -1
    precision: str = "float64"
    """The dtype that the numbers are rounded to before they are compared."""

    def batch(self, values: np.ndarray) -> np.ndarray:
        rounded = Cast(self.precision).batch(values).astype(np.float64)
        return np.where(np.isnan(values), self.gap_id, np.searchsorted(self.boundaries, rounded, "right"))

    def graph(self, values: Tensor) -> Tensor:
        rounded = tf.cast(tf.cast(values, self.precision), tf.float64)
        boundaries = graph_table(self.boundaries, np.float64)
        ids = tf.raw_ops.UpperBound(sorted_inputs=boundaries[None], values=rounded[None], out_type=tf.int64)
        return tf.where(tf.math.is_nan(values), np.int64(self.gap_id), ids[0])


@dataclasses.dataclass(frozen=True)
class TimeParts:
    """From microseconds since 1970 to float64 `[rows, len(names)]`, with NaN for a gap.

    Of times `[rows, 2]`, as `ReadClocks` gives them, the second is for `seconds` and the first for the rest.
    """

    parts: tuple[str, ...]
    cyclic: bool = False
    """Whether a part that repeats becomes a sine and a cosine."""

    @property
    def names(self) -> list[str]:
        waves = {part: self.cyclic and part not in ("year", "seconds") for part in self.parts}
        return [part + end for part, both in waves.items() for end in (("_sin", "_cos") if both else ("",))]

    def batch(self, times: np.ndarray) -> np.ndarray:
        clock, in_utc = times.T if times.ndim > 1 else (times, times)
        return self._numbers(clock, in_utc, np, lambda x: np.asarray(x, np.float64))

    def graph(self, times: Tensor) -> Tensor:
        return self._in_graph(*(tf.unstack(times, 2, 1) if len(times.shape) > 1 else (times, times)))

    @traced_once(vector("int64"), vector("int64"))
    def _in_graph(self, clock: Tensor, in_utc: Tensor) -> Tensor:
        return self._numbers(clock, in_utc, tf, lambda x: tf.cast(x, tf.float64))

    def _numbers(self, clock: Any, in_utc: Any, library: Any, as_float: Callable[[Any], Any]) -> Any:
        """`library` is NumPy or TensorFlow."""
        gaps = clock == ABSENT
        parts, numbers = calendar.parts_of(library.where(gaps, np.int64(0), clock)), []
        for part in self.parts:
            if part == "seconds":
                numbers.append(as_float(in_utc) / calendar.SECOND)
                continue
            value, period, first = parts[part]()
            if period is None or not self.cyclic:
                numbers.append(as_float(value))
                continue
            angle = as_float(value - first) / as_float(period) * (2 * np.pi)
            numbers += [library.round(wave(angle) * _GRID) / _GRID for wave in (library.sin, library.cos)]
        return library.where(gaps[:, None], np.float64("nan"), library.stack(numbers, 1))


@dataclasses.dataclass(frozen=True)
class Guard:
    """Fails a request that has a wrong value. A batch passes, since a file's rows were refused by name."""

    is_wrong: Callable[[Tensor], Tensor]
    problem: str

    def batch(self, values: Any) -> Any:
        return values

    def graph(self, values: Tensor) -> Tensor:
        return by_element(values, lambda x: refusing(x, self.is_wrong(x), self.problem))

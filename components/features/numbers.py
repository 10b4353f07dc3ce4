"""For the kinds whose raw rows are their columns' numbers: how those are scanned, stored and served."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsefx.components import limits
from sparsefx.components.columns.arrays import ABSENT, is_text, offsets_of
from sparsefx.components.columns.cells import as_text
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.columns.types import is_gap, numbers_in
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import Cast, Chain, Clip, Digits, Fill
from sparsefx.components.records.values import storable
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import DenseLayout, Layout
from sparsefx.schemas.record import record

from .base import Scan, Serving
from .context import Context, Rows
from .statistics import Moments

EXACT_IN_FLOAT32 = 1 << 24
_BLUR = 1e-4
"""Float32 is wrong for numbers that it moves by more than this share of their spread."""
COARSE = 1e-2
"""From this share, rounding is refused where the numbers cannot be kept in float64."""
_MEASURED = 256
"""The most elements of a column whose spread is looked at."""


@record
class NumbersScan(Scan):
    shapes: dict[str, tuple[tuple[int, ...], str]]
    """For each column in which the batch has a number: its shape, and where the batch begins."""
    words: dict[str, str]
    """For each column without a number: a cell that is no usual gap, as `Column.holding` describes it."""
    integers: bool
    fractions: bool
    range: list[float]
    elements: list[int]
    """The elements whose spread was looked at, numbered from `_MEASURED` times their column's position."""
    spread: list[list[float]]
    """For those elements, in `train`: the most that float32 moves each, and the fields of their `Moments`."""
    crosses_edge: bool = False
    """Whether float32 would move a value into another bucket."""


def scan(rows: Rows, clip: Clip | None = None) -> NumbersScan:
    columns = rows.columns
    arrays = [numbers_in(column) for column in columns.values()]
    sizes = np.array([array[0].size for array in arrays])
    values = _side_by_side([Cast("float64").batch(array.reshape(len(array), -1)) for array in arrays])
    lows, highs = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    low, high, is_filled = lows.min(initial=np.inf), highs.max(initial=-np.inf), lows <= highs
    if max(-low, high) > np.finfo(np.float32).max:
        for column, array in zip(columns.values(), arrays, strict=True):
            storable(Fill(0).batch(array), column.reject)
    starts, steps = offsets_of(sizes), np.maximum(-(-sizes // _MEASURED), 1)
    owners = np.repeat(np.arange(len(sizes)), -(-sizes // steps))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    filled = dict(zip(columns, np.diff(offsets_of(is_filled)[starts]) > 0, strict=True))
    sample = values if len(owners) == values.shape[1] else values[:, starts[owners] + ranks * steps[owners]]
    # A scale is fitted on these, so an outlier elsewhere must not hide how close together they are.
    sample = Chain(clip).batch(sample[np.broadcast_to(rows.in_train, len(sample))])
    integers = all(array.dtype.kind != "f" for array in arrays)
    return NumbersScan(
        filled=bool(is_filled.any()),
        shapes={
            name: (array.shape[1:], columns[name].where(0))
            for name, array in zip(columns, arrays, strict=True)
            if filled[name]
        },
        words={
            name: word for name in columns if not filled[name] and (word := _first_word(rows.batch[name]))
        },
        integers=integers,
        fractions=not integers and bool((values > np.floor(values)).any()),
        range=[float(low), float(high)] if is_filled.any() else [],
        elements=(_MEASURED * owners + ranks).tolist(),
        spread=np.nan_to_num([_rounding(sample), *vars(Moments.of(sample)).values()]).tolist(),
    )


def _side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.hstack(parts) if len(parts) > 1 else parts[0]


def _first_word(cells: Column) -> str | None:
    is_word = ~matches(as_text(cells).fill_null(""), GAP) if is_text(cells.values.type) else np.zeros(0, bool)
    return cells.holding(int(is_word.argmax())) if is_word.any() else None


def _rounding(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(values - values.astype(np.float32)), initial=0)


def is_blurred(values: np.ndarray) -> bool:
    """Whether float32 is wrong for the distance between the rows of `values`."""
    return _is_blurred(_rounding(values) / _BLUR, np.ptp(values, axis=0), values[0])


def are_blurred(scans: Sequence[NumbersScan], share: float = _BLUR) -> bool:
    """Whether float32 moves any element by more than a share of its deviation."""
    elements = np.unique(np.concatenate([scan.elements for scan in scans]))
    rounding, total = np.zeros(len(elements)), Moments.of(np.zeros((0, len(elements))))
    for scan in scans:
        spread = np.zeros((len(scan.spread), len(elements)))
        spread[:, np.searchsorted(elements, scan.elements)] = scan.spread
        rounding, total = np.maximum(rounding, spread[0]), total + Moments(*spread[1:])
    return _is_blurred(rounding / share, np.sqrt(total.squares / np.maximum(total.count, 1)), total.mean)


def lose_spread(moments: Moments) -> bool:
    """Whether float32 is too coarse for the deviation of any element."""
    size = np.where(moments.count > 0, np.maximum(-moments.low, moments.high), 0)
    deviation = np.sqrt(moments.squares / np.maximum(moments.count, 1))
    return _is_blurred(np.spacing(size.astype(np.float32)) / 2 / COARSE, deviation, size)


def _is_blurred(rounding: np.ndarray, spread: np.ndarray, size: np.ndarray) -> bool:
    # What differs only in float64's last digits is a constant.
    return bool(((rounding > spread) & (spread > 1e-14 * np.abs(size))).any())


def are_integers(scans: Sequence[NumbersScan]) -> bool:
    return all(scan.integers for scan in scans)


def have_fractions(scans: Sequence[NumbersScan]) -> bool:
    return any(scan.fractions for scan in scans)


def layout_of(
    scans: Sequence[NumbersScan], context: Context, dtype: str | None = None, shape: list[int] | None = None
) -> DenseLayout:
    """The layout that the scans show. `dtype` defaults to float32, or int64 for integers too large for it."""
    ends = [end for scan in scans for end in scan.range] or [0.0]
    are_large = max(map(abs, ends)) > EXACT_IN_FLOAT32
    dtype = dtype or ("int64" if are_large and are_integers(scans) else "float32")
    shapes = {name: _shape_of(name, scans) for name in context.inputs.columns}
    columns = {name: Layout(shape=shapes[name], dtype=dtype, sparse=False) for name in shapes}
    size = sum(column.size for column in columns.values())
    if not 0 < size <= limits.DENSE_ELEMENTS or (shape is not None and size != math.prod(shape)):
        bound = f"the limit of 1 to {limits.DENSE_ELEMENTS:,}" if shape is None else f"`shape: {shape}`"
        raise SparsefxValueError(
            f"{context.where}: a row has {size:,} numbers, which does not fit {bound}.\n"
            "  Check the column and `shape`."
        )
    shape = next(iter(columns.values())).shape if shape is None else shape
    return DenseLayout(shape=shape, dtype=dtype, sparse=False, columns=columns, range=(min(ends), max(ends)))


def _shape_of(name: str, scans: Sequence[NumbersScan]) -> list[int]:
    shapes = dict(scan.shapes[name] for scan in scans[::-1] if name in scan.shapes)
    if not shapes and (word := next((scan.words[name] for scan in scans if name in scan.words), None)):
        raise SparsefxValueError(
            f"{word}, and no cell of it holds a number.\n  Make it a `category` feature."
        )
    if len(shapes) > 1:
        (first, first_place), (other, other_place), *_ = shapes.items()
        raise SparsefxValueError(
            f"{other_place}: column {quote(name)} has the shape {list(other)}, but {list(first)} at "
            f"{first_place}.\n  Give every row as many numbers."
        )
    return list(next(iter(shapes), ()))


def in_type(layout: DenseLayout, dtype: str) -> DenseLayout:
    columns = {name: dataclasses.replace(column, dtype=dtype) for name, column in layout.columns.items()}
    return dataclasses.replace(layout, dtype="string" if dtype == "float64" else dtype, columns=columns)


def widened(layout: DenseLayout, context: Context, is_wrong: bool) -> DenseLayout:
    """The layout in float64, if float32 `is_wrong` for its numbers, or was in the fit that it extends."""
    was_wide = context.earlier and context.earlier.layout["dtype"] == "string"
    return in_type(layout, "float64") if layout.dtype == "float32" and (is_wrong or was_wide) else layout


def for_fractions(layout: DenseLayout) -> DenseLayout:
    """A layout of fitted integers as floats, for new data with fractions. Format 1 knew only float32."""
    low, high = layout.range
    is_wrong = layout.types and high > low and np.spacing(np.float32(max(-low, high))) > _BLUR * (high - low)
    return in_type(layout, "float64" if is_wrong else "float32")


def as_stored(values: np.ndarray, layout: DenseLayout) -> np.ndarray:
    return Digits().batch(values) if layout.dtype == "string" else values.astype(layout.dtype, copy=False)


class Numbers(NamedTuple):
    """A feature's numbers in a batch. Each array is `[rows, size]`."""

    stored: np.ndarray
    """In the type of the layout's columns."""
    exact: np.ndarray
    """As float64, without the rounding to float32."""
    gaps: np.ndarray
    """Which cells were gaps, whether or not they have been filled."""


def read(rows: Rows, layout: DenseLayout, fill: float | None = None) -> Numbers:
    """The feature's columns side by side. Integers leave their gaps open where `fill` is a fraction."""
    if fill is not None and layout.dtype == "int64" and not is_whole(np.float64(fill)):
        fill = None
    columns, where = rows.columns, rows.context.where
    values = _side_by_side([_read_column(columns[name], layout.columns[name], where) for name in columns])
    gaps, values = is_gap(values), values if fill is None else Fill(fill).batch(values)
    dtype = next(iter(layout.columns.values())).dtype
    return Numbers(values.astype(dtype, copy=False), Cast("float64").batch(values), gaps)


def _read_column(column: Column, wanted: Layout, where: str) -> np.ndarray:
    """A column's numbers `[rows, size]`, as int64 if that is wanted, and else as float64."""
    values = numbers_in(column).reshape(len(column), -1)
    if values.shape[1] != wanted.size and is_gap(values).all():
        values = np.full((len(column), wanted.size), ABSENT)
    if values.shape[1] != wanted.size:
        problem = f"has {values.shape[1]:,} numbers, and {where} was fitted on {wanted.size:,}."
        column.fail(0, problem, "Give every row as many numbers.")
    if wanted.dtype != "int64":
        return Cast("float64").batch(values)
    if values.dtype.kind != "f":
        return values
    gaps = is_gap(values)
    if (fractions := ~is_whole(values) & ~gaps).any():
        row, element = np.argwhere(fractions)[0]
        problem = f"holds {values[row, element]:g}, and {where} is stored as int64."
        column.fail(row, problem, "Round it, or fit again with fractions in that column.")
    return np.where(gaps, ABSENT, Fill(0).batch(values).astype(np.int64))


def is_whole(values: np.ndarray | np.float64) -> np.ndarray:
    """Which floats are integers that are small enough to be exact."""
    return (values == np.floor(values)) & (np.abs(values) < 2**53)


def serving(
    layout: DenseLayout, column: str | list[str], optional: bool, needs_digits: bool = True
) -> Serving:
    """A lone column is served in the feature's shape, and each of a list of them in its own.

    Unless the feature `needs_digits` beyond those of float32, a request is not widened with the raw rows.
    """
    layouts = {column: layout} if isinstance(column, str) else {name: layout.columns[name] for name in column}
    dtype = layout.dtype.replace("string", "float64" if needs_digits else "float32")
    forms = {name: dataclasses.replace(part.form, dtype=dtype) for name, part in layouts.items()}
    # Another feature may have a column served in a wider type.
    to_float = Cast("float32") if layout.dtype == "float32" else None
    to_raw = Chain(Cast("float64"), Digits()) if layout.dtype == "string" else Chain(to_float)

    def encode(inputs: Tensors) -> Tensor:
        if isinstance(column, str):
            return to_raw.graph(inputs[column])
        # A graph costs by its ops, so like neighbours share theirs.
        runs = itertools.groupby((inputs[name] for name in layouts), lambda x: (x.dtype, x.shape.as_list()))
        stacks = (to_raw.graph(tf.stack(list(tensors), 1)) for _, tensors in runs)
        flat = [tf.reshape(stack, [-1, stack.shape[1:].num_elements()]) for stack in stacks]
        return tf.reshape(tf.concat(flat, axis=1), [-1, *layout.shape])

    return Serving(forms, encode, optional)

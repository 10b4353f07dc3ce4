"""The `dense` kind: a number, or an array of them, from one column or several."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.records.values import Refuse, count_inexact, storable
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from .base import Feature, Fitted, Layout, Tensors, form
from .statistics import Moments, Tally

ABSENT = np.iinfo(np.int64).min
"""An empty cell among raw integers, where NaN cannot stand for it."""

BINS = 24


class Dense(Feature):
    """A number, or an array of them."""

    kind: Literal["dense"] = "dense"
    column: str | Annotated[list[str], pydantic.Field(min_length=1)] = ""  # type: ignore[assignment]
    """The input column, or several that make one vector. It defaults to the feature's name."""
    shape: list[Annotated[int, pydantic.Field(ge=1)]] | None = None
    """The shape of one row. It defaults to the data's."""
    scale: Literal["none", "z_score", "min_max", "log1p"] = "none"
    """StandardScaler's or MinMaxScaler's numbers for each element, or log(1 + x)."""
    missing: Literal["error", "mean"] | int | Annotated[float, pydantic.Field(gt=-3e38, lt=3e38)] = "error"
    """What fills a cell that is empty or no number, before scaling."""
    dtype: Literal["float32", "int64"] = "float32"
    """`int64` keeps whole numbers exact. It takes no scaling."""

    transform_keys: ClassVar[frozenset[str]] = frozenset({"scale"})

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.dtype == "int64" and (self.scale != "none" or not self._fills_whole):
            raise ValueError(
                "`dtype: int64` takes no `scale`, and no `missing` but a whole number. Drop one."
            )
        if math.prod(self.shape or []) > limits.DENSE_ELEMENTS:
            raise ValueError(f"shape is over the limit of {limits.DENSE_ELEMENTS:,} elements. Use `sparse`.")
        return self

    @property
    def _fills_whole(self) -> bool:
        if isinstance(self.missing, str):
            return self.missing == "error"
        return abs(self.missing) < 2**53 and self.missing == int(self.missing)

    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column

    def fix(self, fitted: Fitted) -> str:
        return f"Set `missing: mean` or `missing: 0` on {fitted.where} to fill such cells."

    def _numbers(self, column: Column, fitted: Fitted) -> np.ndarray:
        from sparsefx.components.columns.cells import as_numbers

        values = as_numbers(column, lenient=self.missing != "error", fix=self.fix(fitted))
        if values.dtype.kind == "f":
            storable(np.where(np.isnan(values), 0, values), column.fail)
        return values

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        columns = {}
        for name in self.columns():
            values = self._numbers(batch[name], fitted)
            known = values[~np.isnan(values)]
            # Integers with an empty cell among them arrive as floats.
            integers = values.dtype.kind == "i" or (known.size < values.size and _whole(known).all())
            columns[name] = {
                "where": batch[name].where(0),
                "shape": list(values.shape[1:]) if known.size else None,
                "integers": bool(integers),
                "range": [float(known.min()), float(known.max())] if known.size else [],
            }
        return columns

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        ends = [end for batch in facts for column in batch.values() for end in column["range"]] or [0.0]
        # Integers stay integers, unless float32 holds them too and the options call for fractions.
        exact = max(map(abs, ends)) > 1 << 24 or (self._fills_whole and "dtype" not in self.model_fields_set)
        columns = {}
        for name in self.columns():
            shapes = {str(f[name]["shape"]): f[name] for f in facts[::-1] if f[name]["shape"] is not None}
            if len(shapes) > 1:
                one, other, *_ = shapes.values()
                raise SparsefxValueError(
                    f"{other['where']}: column {quote(name)} has the shape {other['shape']}, but "
                    f"{one['shape']} at {one['where']}.\n  Give every row as many numbers."
                )
            integers = self.dtype == "int64" or (exact and all(f[name]["integers"] for f in facts))
            shape = next(iter(shapes.values()))["shape"] if shapes else []
            columns[name] = form(shape, "int64" if integers else "float32")
        size = sum(math.prod(column["shape"]) for column in columns.values())
        shape = columns[self.column]["shape"] if isinstance(self.column, str) else [size]
        wanted = shape if self.shape is None else self.shape
        if not 0 < size <= limits.DENSE_ELEMENTS or size != math.prod(wanted):
            bound = (
                f"the limit of 1 to {limits.DENSE_ELEMENTS:,}" if self.shape is None else f"`shape: {wanted}`"
            )
            raise SparsefxValueError(
                f"{fitted.where}: a row has {size:,} numbers, which does not fit {bound}.\n"
                "  Check the column and `shape`."
            )
        dtype = "int64" if all(column["dtype"] == "int64" for column in columns.values()) else "float32"
        if dtype == "float32":
            columns = {name: column | {"dtype": dtype} for name, column in columns.items()}
        return form(wanted, dtype) | {"columns": columns, "range": [min(ends), max(ends)]}

    def encode(self, batch: Batch, counts: Any, fitted: Fitted) -> tuple[Any, Tally]:
        layout = fitted.layout
        parts = [self._column(batch[name], layout["columns"][name], fitted) for name in self.columns()]
        stored, given, absent = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        numbers = np.where(stored == ABSENT, np.nan, stored) if stored.dtype.kind == "i" else stored
        (low, high), known = layout["range"], numbers[~np.isnan(numbers)].astype(np.float64)
        bins = np.clip((known - low) / (high - low or 1) * BINS, 0, BINS - 1).astype(np.intp)
        tally = {
            "moments": Moments.of(numbers),
            "missing": absent.sum(),
            "histogram": np.bincount(bins, minlength=BINS),
            "inexact": count_inexact(stored),
        }
        if stored.dtype.kind == "f":
            tally |= {"given": Moments.of(given), "rounding": np.nansum(np.square(given - stored), axis=0)}
        return stored.reshape(-1, *layout["shape"]), tally

    def _column(self, column: Column, wanted: Layout, fitted: Fitted) -> tuple[np.ndarray, ...]:
        """One column's values as stored and as given, and where they are missing, each `[rows, size]`."""
        values, size = self._numbers(column, fitted).reshape(len(column), -1), math.prod(wanted["shape"])
        if values.shape[1] != size and np.isnan(values).all():
            values = np.full((len(column), size), np.nan)
        if values.shape[1] != size:
            problem = f"has {values.shape[1]:,} numbers, and {fitted.where} was fitted on {size:,}."
            column.fail(0, problem, "Give every row as many numbers.")
        absent = np.isnan(values)
        if (
            not isinstance(self.missing, str)
            and absent.any()
            and (wanted["dtype"] != "int64" or self._fills_whole)
        ):
            values = np.where(absent, self.missing, values)
        if wanted["dtype"] == "float32":
            return values.astype(np.float32), values.astype(np.float64), absent
        if values.dtype.kind == "i":
            return values, values, absent
        unfilled = np.isnan(values)
        for row, at in np.argwhere(~(_whole(values) | unfilled))[:1]:
            problem = f"holds {values[row, at]:g}, and {fitted.where} is stored as int64."
            fix = "Round it, or fit with `dtype: float32`. Above 2^53, leave no cell of the column empty."
            column.fail(row, problem, fix)
        stored = np.where(unfilled, 0, values).astype(np.int64)
        stored[unfilled] = ABSENT
        return stored, values, absent

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        moments = tally["moments"]
        if tally is train and self.missing == "mean" and not moments.count.all():
            raise SparsefxValueError(
                f"{fitted.where}: `train` has no number to take the mean of.\n  Set `missing` to a number."
            )
        if 2 * tally["missing"] > max(tally["rows"], 2) * moments.count.size:
            warn(
                f"{fitted.where}: most cells of a split are empty or no number, and `missing` fills them. "
                "Check the column for units or signs, as in `$5`."
            )
        given = tally.get("given")
        if given and np.any((given.high > given.low) & (tally["rounding"] > 1e-6 * given.squares)):
            warn(
                f"{fitted.where}: rounding to float32 loses some of its spread, as its values are large "
                "and close together. Subtract a constant first, or write them as integers."
            )
        profile = {key: int(tally[key]) for key in ("missing", "inexact")}
        if not (count := moments.count.sum()):
            return profile
        mean = (moments.mean * moments.count).sum() / count
        squares = (moments.squares + moments.count * (moments.mean - mean) ** 2).sum()
        return profile | {
            "mean": float(mean),
            "std": math.sqrt(squares / count),
            "min": float(moments.low.min()),
            "max": float(moments.high.max()),
            "histogram": tally["histogram"].tolist(),
        }

    def review(self, profiles: list[dict[str, Any]], fitted: Fitted) -> None:
        if self.scale == "none" and self.dtype == "float32" and any(p["inexact"] for p in profiles):
            warn(
                f"{fitted.where}: integers above 2^24 lose digits in float32. "
                "Set `dtype: int64` to keep them, or a `scale`."
            )

    def statistic_shapes(self, fitted: Fitted) -> dict[str, list[int]]:
        needed = self.scale in ("z_score", "min_max") or self.missing == "mean"
        shape: list[int] = fitted.layout["shape"]
        return dict.fromkeys(("fill", "shift", "spread"), shape) if needed else {}

    def statistics(self, train: Tally, fitted: Fitted) -> dict[str, np.ndarray]:
        """Missing cells count as their fill, as when an imputer stands before a scaler."""
        moments, rows, eps = train["moments"], train["rows"], np.finfo(np.float64).eps
        fill = moments.mean if isinstance(self.missing, str) else np.full_like(moments.mean, self.missing)
        absent = rows - moments.count
        ends = (np.where(absent > 0, fill, end) for end in (np.inf, -np.inf))
        moments += Moments(absent, fill, np.zeros_like(fill), *ends)
        if self.scale == "min_max":
            shift, spread = moments.low, moments.high - moments.low
            constant = spread < 10 * eps
        else:
            shift, spread = moments.mean, np.sqrt(moments.squares / rows)
            constant = moments.high == moments.low
        found = {"fill": fill, "shift": shift, "spread": np.where(constant, 1.0, spread)}
        return {key: value.reshape(fitted.layout["shape"]) for key, value in found.items()}

    def check(self, raw: Any, refuse: Refuse) -> None:
        if self.scale == "log1p":
            values = np.asarray(raw).reshape(len(raw), -1)
            for row, at in np.argwhere((values <= -1) & (values != ABSENT))[:1]:
                problem = f"holds {values[row, at]:g}, and log1p is defined above -1."
                refuse(row, problem, "Choose another `scale`, or shift the values.")

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf

        if self.dtype == "int64":
            return (
                raw if isinstance(self.missing, str) else tf.where(raw == ABSENT, np.int64(self.missing), raw)
            )
        values = tf.cast(raw, tf.float64)
        if self.missing != "error":
            absent = tf.equal(raw, ABSENT) if raw.dtype.is_integer else tf.math.is_nan(raw)
            fill = statistics["fill"] if self.missing == "mean" else tf.constant(self.missing, tf.float64)
            values = tf.where(absent, fill, values)
        if self.scale == "log1p":
            values = tf.math.log1p(values)
        elif self.scale != "none":
            values = (values - statistics["shift"]) / statistics["spread"]
        return tf.cast(values, tf.float32)

    def may_be_absent(self) -> bool:
        return self.missing != "error"

    def serving_inputs(self, fitted: Fitted) -> dict[str, Layout]:
        return {self.column: fitted.raw_form} if isinstance(self.column, str) else fitted.layout["columns"]

    def serve(self, inputs: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf

        layout, parts = fitted.layout, []
        for name in self.columns():
            part = tf.reshape(inputs[name], [-1, math.prod(layout["columns"][name]["shape"])])
            if part.dtype != layout["dtype"]:  # Another feature has the column served as integers.
                part = tf.where(part == ABSENT, np.nan, tf.cast(part, tf.float32))
            parts.append(part)
        return tf.reshape(tf.concat(parts, axis=1), [-1, *layout["shape"]])


def _whole(values: np.ndarray) -> np.ndarray:
    return (values == np.floor(values)) & (np.abs(values) < 2**53)

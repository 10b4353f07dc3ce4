"""The `target` kind: for each value, the mean of the label, as TargetEncoder gives it.

A raw row is the value's id and a fold. The transform has a table for each fold, which was fitted on the other
folds, and a last one from all of `train` for every other row. So the one graph serves them all.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.hashing import splitmix64
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import Cast, Chain, Take
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.layouts import CategoryLayout
from sparsefx.schemas.profiles.values import TargetProfile
from sparsefx.schemas.record import Json

from .base import Feature, Fitted, Serving, VocabularyFit
from .category import Category, CategoryScan, CategoryStatistics, FittedCategory
from .context import FOLD_KEY, Context, Inputs, Rows
from .dense import FittedDense
from .label import FittedClasses
from .statistics import Frequencies


class Target(Feature):
    """For each value, the label's mean. A row of `train` gets that of the other folds."""

    kind: Literal["target"] = "target"
    smooth: Literal["auto"] | Annotated[int | float, pydantic.Field(ge=0)] = "auto"
    """How many rows the label's overall mean counts for in a value's mean. `auto` goes by the variances."""
    folds: Annotated[int, pydantic.Field(ge=2, le=100)] = 5
    """How many folds `train` is divided into."""
    label: str | None = None
    """Which label to average, if the config has several."""

    scan_type: ClassVar = CategoryScan
    groups_rows: ClassVar = True
    may_be_label: ClassVar = False

    @property
    def as_category(self) -> Category:
        return Category.model_construct(column=self.column, empty="own")

    def on_label(self, labels: Sequence[str]) -> Self:
        """A copy that names its label. It refuses a config in which that is absent or in doubt."""
        if not labels:
            raise ValueError("a `target` is the mean of the label, and there is no `label`. Add one.")
        if (label := self.label or labels[0]) not in labels or (len(labels) > 1 and not self.label):
            raise ValueError(
                f"its `label` must name one of the config's. {suggest(self.label or '', labels)}"
            )
        return self.model_copy(update={"label": label})

    def raw(self) -> Self:
        return self.without("smooth")

    def inputs(self, layout: CategoryLayout | None = None) -> Inputs:
        return dataclasses.replace(super().inputs(), label=self.label)

    def scan(self, rows: Rows) -> CategoryScan:
        return CategoryScan.of(rows.column)

    def fit(self, scans: Sequence[CategoryScan], context: Context) -> VocabularyFit:
        if any(scan.listed for scan in scans):
            problem = f"column {quote(self.column)} holds lists, and a `target` takes one value a row."
            raise SparsefxValueError(f"{context.where}: {problem}\n  Make it a `category`.")
        fit = self.as_category.fit([dataclasses.replace(scan, lists=None) for scan in scans], context)
        return dataclasses.replace(
            fit, finish=lambda terms: dataclasses.replace(fit.finish(terms), shape=[2], dtype="int64")
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> Any:
        return FittedTarget


@dataclasses.dataclass(frozen=True)
class TargetStatistics(CategoryStatistics):
    sums: Frequencies
    squares: Frequencies
    """The label's sums and squares in `train`, by position in a flat array of ids × folds × classes."""


class FittedTarget(Fitted[Target, CategoryLayout, TargetStatistics]):
    layout_type, statistics_type, profile_type = CategoryLayout, TargetStatistics, TargetProfile

    @property
    def _category(self) -> FittedCategory:
        """The category that gives a cell its id."""
        layout = dataclasses.replace(
            self.layout, shape=[], dtype="int64" if self.layout.integers else "string"
        )
        return FittedCategory(self.name, self.feature.as_category, layout, self.context)

    def _refuse(self, problem: str, fix: str = "Make it a `category`.") -> NoReturn:
        raise SparsefxValueError(f"{self.context.where}: {problem}\n  {fix}")

    def _label_form(self) -> tuple[int, float, bool]:
        """The feature's width, what is first subtracted from the label, and whether the label is classes."""
        label = self.context.label
        if not isinstance(label, FittedClasses | FittedDense) or label.layout.sparse or label.layout.size > 1:
            self._refuse("a `target` needs a label of one class or number a row, from a column.")
        low, high = (0, label.id_count - 1) if isinstance(label, FittedClasses) else label.layout.range
        if not label.ids:
            return 1, float(np.clip(0, low, high)), False  # Sums of squares keep their digits near 0.
        return int(high - low + 1) if high - low > 1 else 1, low, True

    @property
    def _shape(self) -> tuple[int, int, int]:
        ids, folds, width = self._category.id_count, self.feature.folds, self._label_form()[0]
        if ids * (folds + 1) * width > limits.TARGET_NUMBERS:
            problem = f"{ids:,} values, {width:,} classes and {folds} folds are over the limit"
            self._refuse(
                f"{problem} of {limits.TARGET_NUMBERS:,} numbers.",
                "Make it a `category` with `hash_buckets`.",
            )
        return ids, folds, width

    def encode(self, rows: Rows) -> tuple[np.ndarray, TargetStatistics]:
        values, of_values = self._category.encode(rows)
        ids = self._category.to_ids().batch(values)
        folds, places, labels = np.full(len(ids), self.feature.folds), np.zeros(0, np.int64), np.zeros(0)
        if FOLD_KEY in rows.batch:
            (width, origin, _), keys = self._label_form(), rows.batch[FOLD_KEY].values.to_numpy()
            # Hashed twice, since with the hash of `split` the last fold would hold only rows of `eval`.
            folds = (splitmix64(splitmix64(keys)) % np.uint64(self.feature.folds)).astype(np.int64)
            labels = Cast("float64").batch(rows.parts[0]).reshape(-1) - origin
            known = ~np.isnan(labels)
            classes, labels = (
                (labels[known].astype(np.int64), np.ones(known.sum())) if width > 1 else (0, labels[known])
            )
            places = np.ravel_multi_index((ids[known], folds[known], classes), self._shape)
        sums, squares = (Frequencies.of(places, x) for x in (labels, labels**2))
        return np.stack([ids, folds], 1), TargetStatistics(**vars(of_values), sums=sums, squares=squares)

    def content(self, raw: Any) -> Any:
        return raw[:, 0]

    def profile(
        self, measured: TargetStatistics, reference: TargetStatistics, is_train: bool
    ) -> TargetProfile:
        return TargetProfile(**vars(self._category.profile(measured, reference, is_train)))

    def transform(self, train: TargetStatistics) -> Chain:
        (ids, folds, width), (_, origin, are_classes) = self._shape, self._label_form()
        id, fold, column = np.unravel_index(train.sums.columns, self._shape)
        table = np.empty((ids, folds + 1, width))
        for held_out in range(folds + 1):
            if not (used := fold != held_out).any():
                self._refuse(
                    "all rows of `train` are in one fold.", "Give it more rows, or more values of `split_by`."
                )
            rows = np.bincount(id[used], train.sums.rows[used], ids)[:, None]
            sums, squares = (
                np.bincount((id * width + column)[used], part.totals[used], ids * width).reshape(ids, width)
                for part in (train.sums, train.squares)
            )
            means = _smoothed(rows, sums, squares, self.feature.smooth)
            table[:, held_out] = means if are_classes else means + origin
        # A scaled label's ops follow these, and need all digits.
        dtype = np.float64 if getattr(self.context.label.feature, "is_scaled", False) else np.float32
        return Chain(Take((table[..., 0] if width == 1 else table).astype(dtype)))

    def serving(self) -> Serving:
        values = self._category.serving()

        def encode(inputs: Tensors) -> Tensor:
            ids = self._category.to_ids().graph(values.encode(inputs))
            return tf.stack([ids, tf.fill(tf.shape(ids), np.int64(self.feature.folds))], 1)

        return dataclasses.replace(values, encode=encode)


def _smoothed(rows: np.ndarray, sums: np.ndarray, squares: np.ndarray, smooth: float | str) -> np.ndarray:
    """Each value's mean, drawn towards that of all rows."""
    mean = sums.sum(axis=0) / rows.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        if isinstance(smooth, str):
            overall = squares.sum(axis=0) / rows.sum() - mean**2
            weight = (squares / rows - (sums / rows) ** 2).clip(0) / overall
        else:
            weight = np.float64(smooth)
        smoothed = (sums + weight * mean) / (rows + weight)
    return np.where(np.isfinite(smoothed), smoothed, mean)

"""The column that the config names as `weight`."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from sparsefx.components.columns.types import is_gap, numbers_in
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.layouts import DenseLayout
from sparsefx.schemas.record import Json

from .context import Context, Rows
from .dense import Dense, FittedDense
from .numbers import NumbersScan, layout_of


class Weight(Dense):
    """A column of sample weights, which is stored with the rows and is no feature."""

    kind: Literal["weight"] = "weight"  # type: ignore[assignment]

    fix: ClassVar = "Give each row one `weight`, of 0 or more."

    def scan(self, rows: Rows) -> NumbersScan:
        scan, values = super().scan(rows), numbers_in(column := rows.column)
        if values.ndim > 1:
            column.fail(0, "holds several numbers a row.", self.fix)
        if (negative := (values < 0) & ~is_gap(values)).any():
            column.reject(row := int(negative.argmax()), f"holds {values[row]:g}.", self.fix)
        return scan

    def layout(self, scans: Sequence[NumbersScan], context: Context) -> DenseLayout:
        return layout_of(scans, context, "float32")

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedWeight]":
        return FittedWeight


class FittedWeight(FittedDense):
    def _warn_of_gaps(self, rows: int) -> None:
        warn(f"weight {quote(self.feature.column)}: {rows:,} rows have none. They get 0.")

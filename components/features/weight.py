"""A column of sample weights, which is stored with the rows and is neither a feature nor a label."""

from typing import Literal

import numpy as np

from sparsefx.components.columns.column import Column
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.record import Json

from .context import Context
from .dense import Dense, FittedDense


class Weight(Dense):
    kind: Literal["weight"] = "weight"  # type: ignore[assignment]

    def fix(self, context: Context) -> str:
        return "Give each row one `weight`, of 0 or more."

    def numbers(self, column: Column, context: Context) -> np.ndarray:
        values = super().numbers(column, context).astype(np.float64)
        if values.ndim > 1:
            column.fail(0, "holds several numbers a row.", self.fix(context))
        if (negative := values < 0).any():
            column.reject(row := int(negative.argmax()), f"holds {values[row]:g}.", self.fix(context))
        return values

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedWeight]":
        return FittedWeight


class FittedWeight(FittedDense):
    def warn_of_gaps(self, rows: int) -> None:
        warn(f"weight {quote(self.feature.column)}: {rows:,} rows have none. They get 0.")
